/*
 * rdma_link.c
 *	  Sets up and closes an RDMA link, through librdmacm so that any fabric will do.
 *
 * No address is ever taken from SQL.  The sender listens at its end of the libpq
 * connection, and only until the link is made.  The reader connects to that same address.
 * Each proves with a random secret that it is the peer of the libpq connection, and only
 * then does the reader give out its key.
 *
 * A receiver and a pusher connect as a sender and a reader do.
 *
 * A link has its own protection domain, unless it pushes.  Its buffers are fresh mappings
 * outside any memory context, and go only after the queue pairs that could write to them.
 */
#include "postgres.h"

#ifdef HWC_WITH_RDMA

#include <fcntl.h>
#include <unistd.h>

#include "port/pg_bswap.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "utils/memutils.h"

#include "machine/facilities.h"
#include "remote/transport/library.h"
#include "remote/transport/rdma_state.h"
#include "remote/transport/wait.h"

#define MIN_RING ((Size) 64 << 10)
#define DEFAULT_MAX_RING ((Size) 16 << 20)
#define MAX_RING ((Size) 64 << 20)

/*
 * The limit on locked memory is per process, which may have a link to each of many shards.  The
 * rings keep to a part of it, and each new one takes a part of what is left of that.
 */
#define MEMLOCK_FOR_RINGS 0.625
#define SHARE_OF_NEW_RING 0.4

#define SET_UP_MS 10000
#define RESOLVE_MS 2000

/* With 7, some devices never give up on a dead peer. */
#define RETRIES 6

/* The event channel, the completion channel, the device and its own events */
#define DESCRIPTORS 4

/* What each end sends when it connects or accepts, to show that it is the libpq peer */
typedef struct Proof
{
	uint8 secret[HWC_RDMA_SECRET_BYTES];
} Proof;

static Size bytes_in_rings = 0;

HwcRdma *
hwc_rdma_create(void)
{
	return MemoryContextAllocZero(TopMemoryContext, sizeof(HwcRdma));
}

Size
hwc_rdma_ring_size(const HwcRdma *link)
{
	return link->ring_size;
}

void
hwc_rdma_close(HwcRdma *link)
{
	if (link == NULL)
		return;
	for (int lane = 0; lane < link->nlanes; lane++)
		if (link->lanes[lane].id->qp)
		{
			rdma_disconnect(link->lanes[lane].id);
			rdma_destroy_qp(link->lanes[lane].id);
		}
	hwc_rdma_revoke(link, NULL);
	hwc_rdma_release_buffer(link->landing_region);
	bytes_in_rings -= link->ring_region ? link->ring_region->length : 0;
	hwc_rdma_release_buffer(link->ring_region);
	hwc_rdma_release_buffer(link->notes_region);
	if (link->completions)
		ibv_destroy_cq(link->completions);
	if (link->channel)
		ibv_destroy_comp_channel(link->channel);
	if (link->pool)
		hwc_rdma_leave_pool(link);
	else if (link->domain)
		ibv_dealloc_pd(link->domain);

	/* These go last: librdmacm frees a device that has been removed along with its last id. */
	for (int lane = 0; lane < link->nlanes; lane++)
		rdma_destroy_id(link->lanes[lane].id);
	if (link->anchor)
		rdma_destroy_id(link->anchor);
	if (link->events)
		rdma_destroy_event_channel(link->events);
	while (link->descriptors-- > 0)
		ReleaseExternalFD();
	pfree(link);
}

/* One end of a TCP socket, with another port. */
static bool
address_of(HwcRdma *link, int socket, bool peer, uint16 port, struct sockaddr_storage *address)
{
	socklen_t size = sizeof(*address);

	address->ss_family = AF_UNSPEC;
	if ((peer ? getpeername(socket, (struct sockaddr *) address, &size)
			  : getsockname(socket, (struct sockaddr *) address, &size)) != 0)
		return hwc_rdma_fail(link, "the connection's address is unknown: %m");
	if (address->ss_family == AF_INET)
		((struct sockaddr_in *) address)->sin_port = pg_hton16(port);
	else if (address->ss_family == AF_INET6)
		((struct sockaddr_in6 *) address)->sin6_port = pg_hton16(port);
	else
		return hwc_rdma_fail(link, "the connection is over a Unix socket");
	return true;
}

static bool
find_device(HwcRdma *link, int socket)
{
	struct sockaddr_storage address;

	if (!address_of(link, socket, false, 0, &address))
		return false;
	if (hwc_detect_facilities().rdma_devices == 0)
		return hwc_rdma_fail(link, "there is no RDMA device");
	for (; link->descriptors < DESCRIPTORS; link->descriptors++)
		if (!AcquireExternalFD())
			return hwc_rdma_fail(link, "too many files are open");

	if ((link->events = rdma_create_event_channel()) == NULL || !pg_set_noblock(link->events->fd) ||
		rdma_create_id(link->events, &link->anchor, NULL, RDMA_PS_TCP) != 0)
		return hwc_rdma_fail(link, "the RDMA connection manager could not be opened: %m");
	if (rdma_bind_addr(link->anchor, (struct sockaddr *) &address) != 0 ||
		link->anchor->verbs == NULL)
		return hwc_rdma_fail(link, "no RDMA device has the address of this connection");
	return true;
}

static bool
create_queues(HwcRdma *link)
{
	/* After an error, requests that were not signalled complete too. */
	int entries = (link->pool ? 1 : HWC_MAX_QUEUE_PAIRS) * HWC_RDMA_SLOTS * (HWC_RDMA_CHAIN + 1);
	struct ibv_context *device = link->anchor->verbs;
	struct ibv_port_attr port;

	if ((errno = ibv_query_port(device, link->anchor->port_num, &port)) != 0 ||
		(link->domain == NULL && (link->domain = ibv_alloc_pd(device)) == NULL) ||
		(link->channel = ibv_create_comp_channel(device)) == NULL ||
		!pg_set_noblock(link->channel->fd) ||
		(link->completions = ibv_create_cq(device, entries, NULL, link->channel, 0)) == NULL ||
		(errno = ibv_req_notify_cq(link->completions, false)) != 0)
		return hwc_rdma_fail(link, "RDMA queues could not be created: %m");
	link->max_message = port.max_msg_sz > 0 ? port.max_msg_sz : MIN_RING;
	return true;
}

static bool
register_notes(HwcRdma *link)
{
	link->notes_region =
		hwc_rdma_register_buffer(link, sizeof(HwcRdmaNotes), IBV_ACCESS_LOCAL_WRITE);
	if (link->notes_region == NULL)
		return hwc_rdma_fail_to_register(link);
	link->notes = link->notes_region->addr;
	return true;
}

static Size
share_of_memlock(void)
{
	int64 memlock = hwc_detect_facilities().memlock_bytes;
	double left = (double) memlock * MEMLOCK_FOR_RINGS - (double) bytes_in_rings;

	if (memlock == HWC_MEMLOCK_UNLIMITED)
		return MAX_RING;
	return TYPEALIGN_DOWN(MIN_RING, (Size) Max(0, Min(left * SHARE_OF_NEW_RING, MAX_RING)));
}

static bool
register_ring(HwcRdma *link, Size wanted)
{
	int access =
		IBV_ACCESS_LOCAL_WRITE | (link->role == HWC_RDMA_SENDER ? 0 : IBV_ACCESS_REMOTE_WRITE);
	Size share = share_of_memlock();
	Size size = Max(MIN_RING, Min(wanted > 0 ? wanted : DEFAULT_MAX_RING, share));

	for (; link->ring_region == NULL && size >= MIN_RING; size /= 2)
		link->ring_region = hwc_rdma_register_buffer(link, size, access);
	if (link->ring_region == NULL)
		return hwc_rdma_fail_to_register(link);
	link->ring = link->ring_region->addr;
	link->ring_size = link->ring_region->length;
	bytes_in_rings += link->ring_size;
	return true;
}

bool
hwc_rdma_open(HwcRdma *link, int socket, HwcRdmaRole role, Size wanted)
{
	const char *problem = hwc_rdma_core_problem();

	if (problem)
		return hwc_rdma_fail(link, "%s", problem);
	link->role = role;
	if (!find_device(link, socket))
		return false;
	if (role != HWC_RDMA_PUSHER)
		return create_queues(link) && register_notes(link) && register_ring(link, wanted);

	/* A pusher has no ring of its own, so the receiver's may have any size. */
	link->ring_size = MAX_RING;
	return hwc_rdma_join_pool(link) && create_queues(link) && register_notes(link);
}

/* The connection manager's next event, with any proof in it.  The original is acknowledged. */
static bool
next_event(HwcRdma *link, TimestampTz deadline, struct rdma_cm_event *copy, Proof *proof)
{
	struct rdma_cm_event *event;

	while (rdma_get_cm_event(link->events, &event) != 0)
	{
		if (errno != EAGAIN)
			return hwc_rdma_fail(link, "the RDMA connection manager failed: %m");
		if (!hwc_wait_for(link->events->fd, WL_SOCKET_READABLE, deadline))
			return hwc_rdma_fail(link, "the RDMA connection was not made in time");
	}
	*copy = *event;
	*proof = (Proof){{0}};
	if (event->param.conn.private_data && event->param.conn.private_data_len >= sizeof(Proof))
		memcpy(proof, event->param.conn.private_data, sizeof(Proof));
	rdma_ack_cm_event(event);
	return true;
}

static bool
expect_event(HwcRdma *link, enum rdma_cm_event_type type, TimestampTz deadline, Proof *proof)
{
	struct rdma_cm_event event = {0};

	return next_event(link, deadline, &event, proof) &&
		   (event.event == type ||
			hwc_rdma_fail(link, "the RDMA connection could not be made: %s, status %d",
						  rdma_event_str(event.event), event.status));
}

/* Compares in constant time, so that a stranger cannot guess the secret byte by byte. */
static bool
proves(const Proof *proof, const uint8 *secret)
{
	uint8 difference = 0;

	for (int i = 0; i < HWC_RDMA_SECRET_BYTES; i++)
		difference |= proof->secret[i] ^ secret[i];
	return difference == 0;
}

/* READs go one way only, with as many under way as both devices allow. */
static struct rdma_conn_param
parameters_of(const HwcRdma *link, HwcRdmaRole role)
{
	bool reads = role == HWC_RDMA_READER;

	return (struct rdma_conn_param){.private_data = reads ? link->invitation.reader_secret
														  : link->invitation.sender_secret,
									.private_data_len = sizeof(Proof),
									.responder_resources = reads ? 0 : RDMA_MAX_RESP_RES,
									.initiator_depth = reads ? RDMA_MAX_INIT_DEPTH : 0,
									.retry_count = RETRIES,
									.rnr_retry_count = RETRIES};
}

/* Gives the newest lane its queue pair.  The lane's id must have found its device. */
static bool
create_queue_pair(HwcRdma *link)
{
	struct rdma_cm_id *id = link->lanes[link->nlanes - 1].id;
	struct ibv_qp_init_attr attributes = {.send_cq = link->completions,
										  .recv_cq = link->completions,
										  .cap = {.max_send_wr = HWC_RDMA_SLOTS * HWC_RDMA_CHAIN,
												  .max_recv_wr = HWC_RDMA_SLOTS,
												  .max_send_sge = 1,
												  .max_recv_sge = 1},
										  .qp_type = IBV_QPT_RC};

	if (id->verbs != link->anchor->verbs)
		return hwc_rdma_fail(link, "the RDMA connection leads through another device");
	if (rdma_create_qp(id, link->domain, &attributes) != 0)
		return hwc_rdma_fail(link, "a queue pair could not be created, perhaps for the memlock "
								   "limit: %m");
	return hwc_rdma_post_receives(link, link->nlanes - 1);
}

bool
hwc_rdma_listen(HwcRdma *link, HwcRdmaInvitation *invitation)
{
	HwcRdmaInvitation *own = &link->invitation;

	if (!pg_strong_random(own->reader_secret, sizeof(own->reader_secret)) ||
		!pg_strong_random(own->sender_secret, sizeof(own->sender_secret)))
		return hwc_rdma_fail(link, "no random secret could be made");
	if (rdma_listen(link->anchor, HWC_MAX_QUEUE_PAIRS) != 0)
		return hwc_rdma_fail(link, "the RDMA device could not listen: %m");
	own->port = pg_hton32(pg_ntoh16(rdma_get_src_port(link->anchor)));
	own->ring_size = pg_hton32(link->ring_size);
	*invitation = *own;
	return true;
}

bool
hwc_rdma_accept(HwcRdma *link, int queue_pairs)
{
	struct rdma_conn_param parameters = parameters_of(link, HWC_RDMA_SENDER);
	TimestampTz deadline = hwc_deadline_in(SET_UP_MS);
	struct rdma_cm_event event = {0};
	Proof proof;

	/* The reader connects one lane after the other, so both number them alike. */
	for (int established = 0; established < queue_pairs;)
	{
		if (!next_event(link, deadline, &event, &proof))
			return false;
		if (event.event == RDMA_CM_EVENT_ESTABLISHED)
			established++;
		else if (event.event != RDMA_CM_EVENT_CONNECT_REQUEST)
			return hwc_rdma_fail(link, "the RDMA connection could not be made: %s, status %d",
								 rdma_event_str(event.event), event.status);
		else if (link->nlanes == queue_pairs || !proves(&proof, link->invitation.reader_secret))
		{
			rdma_reject(event.id, NULL, 0);
			rdma_destroy_id(event.id);
		}
		else
		{
			link->lanes[link->nlanes++].id = event.id;
			if (!create_queue_pair(link))
				return false;
			if (rdma_accept(event.id, &parameters) != 0)
				return hwc_rdma_fail(link, "the RDMA connection could not be accepted: %m");
		}
	}
	rdma_destroy_id(link->anchor);
	link->anchor = NULL;
	return link->role == HWC_RDMA_RECEIVER || hwc_rdma_take_key(link, deadline);
}

static bool
connect_lane(HwcRdma *link, struct sockaddr *from, struct sockaddr *to, TimestampTz deadline)
{
	struct rdma_conn_param parameters = parameters_of(link, HWC_RDMA_READER);
	struct rdma_cm_id *id;
	Proof proof = {{0}};

	if (rdma_create_id(link->events, &id, NULL, RDMA_PS_TCP) != 0)
		return hwc_rdma_fail(link, "the RDMA connection manager failed: %m");
	link->lanes[link->nlanes++].id = id;

	/* Only the first problem is kept, so a step that notes its own is not overwritten below. */
	if (rdma_resolve_addr(id, from, to, RESOLVE_MS) != 0 ||
		!expect_event(link, RDMA_CM_EVENT_ADDR_RESOLVED, deadline, &proof) ||
		rdma_resolve_route(id, RESOLVE_MS) != 0 ||
		!expect_event(link, RDMA_CM_EVENT_ROUTE_RESOLVED, deadline, &proof) ||
		!create_queue_pair(link) || rdma_connect(id, &parameters) != 0 ||
		!expect_event(link, RDMA_CM_EVENT_ESTABLISHED, deadline, &proof))
		return hwc_rdma_fail(link, "the RDMA connection could not be made: %m");
	return proves(&proof, link->invitation.sender_secret) ||
		   hwc_rdma_fail(link, "the RDMA peer is not the server that was logged in to");
}

bool
hwc_rdma_connect(HwcRdma *link, int socket, const HwcRdmaInvitation *invitation, int queue_pairs)
{
	TimestampTz deadline = hwc_deadline_in(SET_UP_MS);
	Size ring_size = pg_ntoh32(invitation->ring_size);
	struct sockaddr_storage from;
	struct sockaddr_storage to;

	if (ring_size < MIN_RING || ring_size > link->ring_size)
		return hwc_rdma_fail(link, "the remote server asked for a ring of an invalid size");
	link->ring_size = ring_size;
	link->invitation = *invitation;

	if (!address_of(link, socket, false, 0, &from) ||
		!address_of(link, socket, true, pg_ntoh32(invitation->port), &to))
		return false;
	while (link->nlanes < queue_pairs)
		if (!connect_lane(link, (struct sockaddr *) &from, (struct sockaddr *) &to, deadline))
			return false;
	return link->role == HWC_RDMA_PUSHER || hwc_rdma_give_key(link);
}

#endif
