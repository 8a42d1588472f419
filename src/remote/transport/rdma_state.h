/*
 * rdma_state.h
 *	  The state of an RDMA link, which the rdma_*.c files share.
 */
#ifndef HWC_REMOTE_TRANSPORT_RDMA_STATE_H
#define HWC_REMOTE_TRANSPORT_RDMA_STATE_H

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include "lib/ilist.h"

#include "remote/options.h"
#include "remote/transport/rdma.h"

/* Notes that a queue pair can have under way in each direction */
#define HWC_RDMA_SLOTS 32

/* Two WRITEs, where a message wraps around the ring, and a SEND */
#define HWC_RDMA_CHAIN 3

/* The only thing that is sent with SEND.  Data goes by WRITE or READ. */
typedef struct HwcRdmaNote
{
	/* From the sender or the pusher: this much more of a request's packet is in the ring. */
	uint64 request;
	uint32 size;

	/* From the reader, in its first note.  Each later one is a credit for one message. */
	uint32 key;
	uint64 address; /* from the pusher: where in the ring the packet starts */
} HwcRdmaNote;

/* One queue pair.  Note number n of either direction uses slot n % HWC_RDMA_SLOTS. */
typedef struct HwcRdmaLane
{
	struct rdma_cm_id *id;
	uint64 sent;
	uint64 completed;
	uint64 received;
	uint64 taken;
} HwcRdmaLane;

typedef struct HwcRdmaNotes
{
	HwcRdmaNote in[HWC_MAX_QUEUE_PAIRS][HWC_RDMA_SLOTS];
	HwcRdmaNote out[HWC_MAX_QUEUE_PAIRS][HWC_RDMA_SLOTS];
} HwcRdmaNotes;

typedef struct HwcRdmaPool HwcRdmaPool;

struct HwcRdma
{
	HwcRdmaRole role;
	struct rdma_event_channel *events;
	struct rdma_cm_id *anchor; /* bound to the device; the sender listens on it */
	struct ibv_pd *domain;
	struct ibv_comp_channel *channel;
	struct ibv_cq *completions;
	int descriptors; /* how many are counted against core's limit */
	HwcRdmaInvitation invitation;
	int nlanes;
	HwcRdmaLane lanes[HWC_MAX_QUEUE_PAIRS];

	/* Of these, only a reader's or receiver's ring can be reached from outside, for writing. */
	struct ibv_mr *notes_region;
	struct ibv_mr *ring_region;
	HwcRdmaNotes *notes;
	char *ring;
	Size ring_size; /* the part that both ends have */
	Size max_message;
	uint64 peer_address;
	uint32 peer_key;

	/* Message m goes over lane m % nlanes, and follows message m - 1 in the ring. */
	uint64 messages;
	uint64 bytes;
	uint64 freed_messages; /* the sender's: those that the reader has taken */
	uint64 freed_bytes;

	dlist_head grants;			   /* the sender's */
	struct ibv_mr *landing_region; /* the reader's, once it has prepared for READs */
	uint64 chains_posted;
	uint64 chains_completed;

	/* The pusher's.  Its messages are whole packets, and count as freed once they are answered. */
	HwcRdmaPool *pool;
	uint64 writes_posted;
	uint64 writes_completed;
	uint64 taken_messages; /* those whose notes the receiver is known to have taken */
	uint64 skipping_request;

	char problem[256];
};

/* Notes the first problem, and returns false. */
extern bool hwc_rdma_fail(HwcRdma *link, const char *format, ...) pg_attribute_printf(2, 3);

/* Fresh memory near the device, or NULL with errno set. */
extern struct ibv_mr *hwc_rdma_register_buffer(HwcRdma *link, Size size, int access);

/* Notes why that has failed, and returns false. */
extern bool hwc_rdma_fail_to_register(HwcRdma *link);

/* Takes NULL too. */
extern void hwc_rdma_release_buffer(struct ibv_mr *region);

/* The pool gives a pusher its protection domain.  It leaves once its queue pair has gone. */
extern bool hwc_rdma_join_pool(HwcRdma *link);
extern void hwc_rdma_leave_pool(HwcRdma *link);

extern bool hwc_rdma_post_note(HwcRdma *link, int lane, HwcRdmaNote note);

/* The oldest note that has arrived, or NULL.  Dropping it makes room for another. */
extern const HwcRdmaNote *hwc_rdma_next_note(const HwcRdma *link, int lane);
extern bool hwc_rdma_drop_note(HwcRdma *link, int lane);

/* Takes all completions off the queue, and counts them in their lanes. */
extern bool hwc_rdma_poll(HwcRdma *link);

/* Posts a receive for each slot.  This has to happen before the lane connects. */
extern bool hwc_rdma_post_receives(HwcRdma *link, int lane);

/* Once all lanes are connected, the reader sends its ring's key.  iWARP has it speak first. */
extern bool hwc_rdma_give_key(HwcRdma *link);
extern bool hwc_rdma_take_key(HwcRdma *link, TimestampTz deadline);

#endif
