/*
 * rdma_push.c
 *	  Moves packets from a client into its server's ring.
 *
 * A shard pushes to all others, under one limit on locked memory.  So the pushing links of a device
 * share one pool of buffers, and with it a protection domain, in which nothing can be reached from
 * outside.  A packet is copied into the next buffers, WRITTEN, and announced with a SEND.  A buffer
 * is free again once the device has sent it, whatever the receiving backend is doing.
 *
 * Each packet belongs to a request, whose reply gives its room in the ring back.  That takes no
 * credit messages, and as a ring has one writer, no atomic operations.
 */
#include "postgres.h"

#ifdef HWC_WITH_RDMA

#include "storage/latch.h"
#include "utils/memutils.h"

#include "machine/facilities.h"
#include "remote/transport/rdma_state.h"
#include "remote/transport/wait.h"

#define BUFFERS 16
#define MIN_POOL ((Size) 64 << 10)
#define MAX_POOL ((Size) 4 << 20)
#define MEMLOCK_SHARE 8

/* The latest WRITE from a buffer */
typedef struct Buffer
{
	HwcRdma *link; /* NULL if the buffer is known to be free */
	uint64 number;
} Buffer;

struct HwcRdmaPool
{
	dlist_node node;
	int links;
	struct ibv_pd *domain;
	struct ibv_mr *region;
	int next;
	Buffer buffers[BUFFERS];
};

static dlist_head pools = DLIST_STATIC_INIT(pools);

static HwcRdmaPool *
pool_of(const struct ibv_context *device)
{
	HwcRdmaPool *pool;
	dlist_iter iter;

	dlist_foreach(iter, &pools)
	{
		pool = dlist_container(HwcRdmaPool, node, iter.cur);
		if (pool->region && pool->domain->context == device)
			return pool;
	}
	pool = MemoryContextAllocZero(TopMemoryContext, sizeof(HwcRdmaPool));
	dlist_push_head(&pools, &pool->node);
	return pool;
}

bool
hwc_rdma_join_pool(HwcRdma *link)
{
	HwcRdmaPool *pool = link->pool = pool_of(link->anchor->verbs);
	int64 memlock = hwc_detect_facilities().memlock_bytes;
	Size size = MAX_POOL;

	if (pool->links++ == 0 && (pool->domain = ibv_alloc_pd(link->anchor->verbs)) == NULL)
		return hwc_rdma_fail(link, "RDMA queues could not be created: %m");
	link->domain = pool->domain;

	while (memlock != HWC_MEMLOCK_UNLIMITED && size > MIN_POOL &&
		   size > (Size) memlock / MEMLOCK_SHARE)
		size /= 2;
	for (; pool->region == NULL && size >= MIN_POOL; size /= 2)
		pool->region = hwc_rdma_register_buffer(link, size, IBV_ACCESS_LOCAL_WRITE);
	return pool->region != NULL || hwc_rdma_fail_to_register(link);
}

void
hwc_rdma_leave_pool(HwcRdma *link)
{
	HwcRdmaPool *pool = link->pool;

	link->domain = NULL;
	for (int i = 0; i < BUFFERS; i++)
		if (pool->buffers[i].link == link)
			pool->buffers[i].link = NULL;
	if (--pool->links > 0)
		return;
	hwc_rdma_release_buffer(pool->region);
	if (pool->domain)
		ibv_dealloc_pd(pool->domain);
	dlist_delete(&pool->node);
	pfree(pool);
}

/*
 * Waits until the device has finished with a buffer.  If that link has failed, it is cut off, so
 * that it cannot send what another puts there.  Its owner finds out at its next use.
 */
static void
reclaim(Buffer *buffer, int timeout)
{
	HwcRdma *link = buffer->link;
	TimestampTz deadline = hwc_deadline_in(timeout);

	while (link && link->writes_completed <= buffer->number)
	{
		if (!hwc_rdma_poll(link))
		{
			rdma_disconnect(link->lanes[0].id);
			break;
		}
		if (link->writes_completed <= buffer->number &&
			!hwc_wait_for(link->channel->fd, WL_SOCKET_READABLE, deadline))
			hwc_rdma_fail(link, "an RDMA WRITE was not acknowledged in time");
	}
	buffer->link = NULL;
}

/* Returns how many of the bytes it has posted for this position in the ring, or 0 on failure. */
static Size
post_write(HwcRdma *link, uint64 position, const char *data, Size size, int timeout)
{
	HwcRdmaPool *pool = link->pool;
	Buffer *buffer = &pool->buffers[pool->next];
	Size room = pool->region->length / BUFFERS;
	char *memory = (char *) pool->region->addr + room * pool->next;
	Size offset = position % link->ring_size;
	Size part = Min(Min(size, link->max_message), Min(room, link->ring_size - offset));
	struct ibv_sge entry = {(uintptr_t) memory, part, pool->region->lkey};
	struct ibv_send_wr request = {.sg_list = &entry,
								  .num_sge = 1,
								  .opcode = IBV_WR_RDMA_WRITE,
								  .send_flags = IBV_SEND_SIGNALED,
								  .wr.rdma = {link->peer_address + offset, link->peer_key}};
	struct ibv_send_wr *refused;

	reclaim(buffer, timeout);
	if (link->problem[0] != '\0')
		return 0;
	memcpy(memory, data, part);
	if ((errno = ibv_post_send(link->lanes[0].id->qp, &request, &refused)) != 0)
		return hwc_rdma_fail(link, "an RDMA WRITE could not be posted: %m");
	*buffer = (Buffer){.link = link, .number = link->writes_posted++};
	pool->next = (pool->next + 1) % BUFFERS;
	return part;
}

HwcRdmaKey
hwc_rdma_ring_key(const HwcRdma *link)
{
	return (HwcRdmaKey){(uintptr_t) link->ring, link->ring_region->rkey};
}

void
hwc_rdma_aim(HwcRdma *link, HwcRdmaKey ring)
{
	link->peer_address = ring.address;
	link->peer_key = (uint32) ring.key;
}

bool
hwc_rdma_may_push(const HwcRdma *link, Size size)
{
	return link->bytes - link->freed_bytes + size <= link->ring_size &&
		   link->messages - link->taken_messages < HWC_RDMA_SLOTS;
}

uint64
hwc_rdma_push(HwcRdma *link, uint64 request, const char *packet, Size size, int timeout)
{
	HwcRdmaNote note = {.request = request, .size = size, .address = link->bytes % link->ring_size};

	Assert(hwc_rdma_may_push(link, size));
	if (!hwc_rdma_poll(link))
		return 0;
	for (Size done = 0, part; done < size; done += part)
		if ((part = post_write(link, link->bytes + done, packet + done, size - done, timeout)) == 0)
			return 0;
	if (!hwc_rdma_post_note(link, 0, note))
		return 0;
	link->bytes += size;
	return ++link->messages;
}

uint64
hwc_rdma_ask_to_skip(HwcRdma *link, uint64 request)
{
	if (link->messages - link->taken_messages < HWC_RDMA_SLOTS)
		return 0;
	link->skipping_request = request;
	return link->messages;
}

/* A request that has failed may not have taken its note, but any later one takes that too. */
void
hwc_rdma_note_reply(HwcRdma *link, uint64 request, bool succeeded)
{
	const HwcRdmaNote *note = &link->notes->out[0][link->freed_messages % HWC_RDMA_SLOTS];

	if (link->freed_messages < link->messages && note->request == request)
	{
		link->freed_bytes += note->size;
		link->freed_messages++;
	}
	else if (request != link->skipping_request)
		return;
	if (succeeded)
		link->taken_messages = link->freed_messages;
}

bool
hwc_rdma_take(HwcRdma *link, uint64 number, StringInfo packet, int timeout)
{
	TimestampTz deadline = hwc_deadline_in(timeout);
	HwcRdmaNote note = {0};
	Size first;

	while (link->lanes[0].taken < number)
	{
		if (!hwc_rdma_poll(link))
			return false;
		if (hwc_rdma_next_note(link, 0) != NULL)
		{
			note = *hwc_rdma_next_note(link, 0);
			if (!hwc_rdma_drop_note(link, 0))
				return false;
		}
		else if (!hwc_wait_for(link->channel->fd, WL_SOCKET_READABLE, deadline))
			return hwc_rdma_fail(link, "data that was sent over RDMA did not arrive");
	}
	if (packet == NULL)
		return true;
	if (note.size == 0 || note.size > link->ring_size || note.address >= link->ring_size)
		return hwc_rdma_fail(link, "the RDMA peer announced a packet of an invalid size");

	/* The peer could still change the ring, so nobody looks at the packet there. */
	first = Min(note.size, link->ring_size - note.address);
	*packet = (StringInfoData){
		.data = palloc(note.size), .len = (int) note.size, .maxlen = (int) note.size};
	memcpy(mempcpy(packet->data, link->ring + note.address, first), link->ring, note.size - first);
	return true;
}

#endif
