/*
 * rdma_ring.c
 *	  Moves packets through the reader's ring.
 *
 * The sender cuts a packet into messages.  It copies each into its own ring, WRITEs it to
 * the same place in the reader's, and announces it with a SEND.  Those go in one chain, of
 * which only the SEND is signalled.  The device then works while the next packet is encoded.
 *
 * The reader copies a message out before anyone looks at it, since the peer could still
 * change the ring, and SENDs a credit.  Credits also guarantee that every SEND finds a
 * receive posted, without which iWARP would drop the connection.
 */
#include "postgres.h"

#ifdef HWC_WITH_RDMA

#include "storage/latch.h"
#include "utils/memutils.h"

#include "remote/transport/rdma_state.h"
#include "remote/transport/wait.h"

/* The reader's first note takes a slot too. */
#define MAX_MESSAGES_UNDER_WAY (HWC_RDMA_SLOTS - 1)

static struct ibv_sge
note_entry(const HwcRdma *link, const HwcRdmaNote *note)
{
	return (struct ibv_sge){(uintptr_t) note, sizeof(*note), link->notes_region->lkey};
}

static bool
post_receive(HwcRdma *link, int lane, uint64 number)
{
	struct ibv_sge entry = note_entry(link, &link->notes->in[lane][number % HWC_RDMA_SLOTS]);
	struct ibv_recv_wr request = {.wr_id = lane, .sg_list = &entry, .num_sge = 1};
	struct ibv_recv_wr *refused;

	errno = ibv_post_recv(link->lanes[lane].id->qp, &request, &refused);
	return errno == 0 || hwc_rdma_fail(link, "an RDMA receive could not be posted: %m");
}

bool
hwc_rdma_post_receives(HwcRdma *link, int lane)
{
	for (int slot = 0; slot < HWC_RDMA_SLOTS; slot++)
		if (!post_receive(link, lane, slot))
			return false;
	return true;
}

/* Appends a note to the first n requests of a chain, and posts it. */
static bool
post_chain(HwcRdma *link, int lane, struct ibv_send_wr *chain, int n, HwcRdmaNote note)
{
	HwcRdmaNote *slot = &link->notes->out[lane][link->lanes[lane].sent++ % HWC_RDMA_SLOTS];
	struct ibv_sge entry = note_entry(link, slot);
	struct ibv_send_wr *refused;

	*slot = note;
	chain[n] = (struct ibv_send_wr){.wr_id = lane,
									.sg_list = &entry,
									.num_sge = 1,
									.opcode = IBV_WR_SEND,
									.send_flags = IBV_SEND_SIGNALED};
	for (int i = 0; i < n; i++)
		chain[i].next = &chain[i + 1];
	errno = ibv_post_send(link->lanes[lane].id->qp, chain, &refused);
	return errno == 0 || hwc_rdma_fail(link, "an RDMA request could not be posted: %m");
}

bool
hwc_rdma_post_note(HwcRdma *link, int lane, HwcRdmaNote note)
{
	struct ibv_send_wr request;

	return post_chain(link, lane, &request, 0, note);
}

const HwcRdmaNote *
hwc_rdma_next_note(const HwcRdma *link, int lane)
{
	const HwcRdmaLane *state = &link->lanes[lane];

	return state->taken < state->received ? &link->notes->in[lane][state->taken % HWC_RDMA_SLOTS]
										  : NULL;
}

bool
hwc_rdma_drop_note(HwcRdma *link, int lane)
{
	return post_receive(link, lane, link->lanes[lane].taken++);
}

/* The channel is armed before the queue is polled, so that no completion can go unannounced. */
bool
hwc_rdma_poll(HwcRdma *link)
{
	struct ibv_wc done[16];
	struct ibv_cq *queue;
	void *context;
	int n;

	if (link->problem[0] != '\0')
		return false;
	if (ibv_get_cq_event(link->channel, &queue, &context) == 0)
	{
		ibv_ack_cq_events(queue, 1);
		if ((errno = ibv_req_notify_cq(queue, false)) != 0)
			return hwc_rdma_fail(link, "the RDMA completion channel could not be armed: %m");
	}
	else if (errno != EAGAIN)
		/* As when the device is removed.  The channel stays readable, so waiting would spin. */
		return hwc_rdma_fail(link, "the RDMA completion channel failed: %m");
	while ((n = ibv_poll_cq(link->completions, lengthof(done), done)) > 0)
		for (int i = 0; i < n; i++)
		{
			if (done[i].status != IBV_WC_SUCCESS)
				return hwc_rdma_fail(link, "an RDMA request failed: %s",
									 ibv_wc_status_str(done[i].status));
			if (done[i].opcode == IBV_WC_SEND)
				link->lanes[done[i].wr_id].completed++;
			else if (done[i].opcode == IBV_WC_RDMA_WRITE)
				link->writes_completed++;
			else if (done[i].opcode == IBV_WC_RDMA_READ)
				link->chains_completed++;
			else if (done[i].opcode == IBV_WC_RECV && done[i].byte_len == sizeof(HwcRdmaNote))
				link->lanes[done[i].wr_id].received++;
			else
				return hwc_rdma_fail(link, "the RDMA peer sent an invalid note");
		}
	return n == 0 || hwc_rdma_fail(link, "the RDMA completion queue could not be polled");
}

int
hwc_rdma_descriptor(const HwcRdma *link)
{
	return link->channel->fd;
}

bool
hwc_rdma_give_key(HwcRdma *link)
{
	HwcRdmaNote note = {.key = link->ring_region->rkey, .address = (uintptr_t) link->ring};

	for (int lane = 0; lane < link->nlanes; lane++)
		if (!hwc_rdma_post_note(link, lane, note))
			return false;
	return true;
}

bool
hwc_rdma_take_key(HwcRdma *link, TimestampTz deadline)
{
	for (int lane = 0; lane < link->nlanes; lane++)
	{
		const HwcRdmaNote *note = NULL;

		while (hwc_rdma_poll(link) && (note = hwc_rdma_next_note(link, lane)) == NULL)
			if (!hwc_wait_for(link->channel->fd, WL_SOCKET_READABLE, deadline))
				return hwc_rdma_fail(link, "nothing arrived over the new RDMA connection");
		if (note == NULL)
			return false;
		link->peer_key = note->key;
		link->peer_address = note->address;
		if (!hwc_rdma_drop_note(link, lane))
			return false;
	}
	return true;
}

/* A message's place is free once our device has sent it and the reader has taken it. */
static bool
take_credits(HwcRdma *link)
{
	if (!hwc_rdma_poll(link))
		return false;
	while (link->freed_messages < link->messages)
	{
		int lane = (int) (link->freed_messages % link->nlanes);
		uint64 number = link->freed_messages / link->nlanes;

		if (link->lanes[lane].completed <= number || hwc_rdma_next_note(link, lane) == NULL)
			break;
		link->freed_bytes += link->notes->out[lane][number % HWC_RDMA_SLOTS].size;
		link->freed_messages++;
		if (!hwc_rdma_drop_note(link, lane))
			return false;
	}
	return true;
}

static bool
post_message(HwcRdma *link, uint64 request, const char *data, Size size)
{
	int lane = (int) (link->messages++ % link->nlanes);
	struct ibv_send_wr chain[HWC_RDMA_CHAIN];
	struct ibv_sge entries[HWC_RDMA_CHAIN];
	int n = 0;

	for (Size done = 0; done < size; n++)
	{
		Size offset = link->bytes % link->ring_size;
		Size part = Min(size - done, link->ring_size - offset);

		memcpy(link->ring + offset, data + done, part);
		entries[n] =
			(struct ibv_sge){(uintptr_t) link->ring + offset, part, link->ring_region->lkey};
		chain[n] = (struct ibv_send_wr){.wr_id = lane,
										.sg_list = &entries[n],
										.num_sge = 1,
										.opcode = IBV_WR_RDMA_WRITE,
										.wr.rdma = {link->peer_address + offset, link->peer_key}};
		link->bytes += part;
		done += part;
	}
	return post_chain(link, lane, chain, n, (HwcRdmaNote){request, size});
}

/*
 * Cuts the packet into messages of at most half the ring, so that the reader can copy one while the
 * next is written.  Before each, it waits for credits until there is a free slot and room.
 */
bool
hwc_rdma_send(HwcRdma *link, uint64 request, const char *packet, Size size)
{
	while (size > 0)
	{
		Size part = Min(size, Min(link->ring_size / 2, link->max_message));

		if (!take_credits(link))
			return false;
		if (link->messages - link->freed_messages == MAX_MESSAGES_UNDER_WAY ||
			link->bytes - link->freed_bytes + part > link->ring_size)
		{
			/* The reader may pause for any time.  If it dies, its libpq connection tells. */
			hwc_wait_for(link->channel->fd, WL_SOCKET_READABLE, HWC_NO_DEADLINE);
			continue;
		}
		if (!post_message(link, request, packet, part))
			return false;
		packet += part;
		size -= part;
	}
	return true;
}

static void
copy_message(const HwcRdma *link, Size size, StringInfo packet)
{
	Size offset = link->bytes % link->ring_size;
	Size first = Min(size, link->ring_size - offset);

	if (packet->data == NULL)
		*packet = (StringInfoData){.data = MemoryContextAlloc(TopMemoryContext, size + 1),
								   .maxlen = (int) size + 1};
	appendBinaryStringInfo(packet, link->ring + offset, (int) first);
	appendBinaryStringInfo(packet, link->ring, (int) (size - first));
}

/*
 * Takes messages in the order in which they were sent, and answers each with a credit.  It stops
 * at one that has not arrived, that is for a later request, or whose credit has no free slot.
 */
bool
hwc_rdma_receive(HwcRdma *link, uint64 request, StringInfo packet)
{
	if (!hwc_rdma_poll(link))
		return false;
	for (;;)
	{
		int lane = (int) (link->messages % link->nlanes);
		const HwcRdmaNote *note = hwc_rdma_next_note(link, lane);

		if (note == NULL || note->request > request ||
			link->lanes[lane].sent - link->lanes[lane].completed == HWC_RDMA_SLOTS)
			return true;
		if (note->size == 0 || note->size > link->ring_size)
			return hwc_rdma_fail(link, "the RDMA peer announced a message of an invalid size");
		if (packet && note->request == request)
			copy_message(link, note->size, packet);
		link->bytes += note->size;
		link->messages++;
		if (!hwc_rdma_drop_note(link, lane) || !hwc_rdma_post_note(link, lane, (HwcRdmaNote){0}))
			return false;
	}
}

#endif
