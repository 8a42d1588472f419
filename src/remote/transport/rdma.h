/*
 * rdma.h
 *	  A reliable RDMA link that carries packets from a sender to a reader, or from a pusher to a
 *	  receiver.  The reader and the pusher are the client of a libpq connection.
 *
 *	 rdma_link.c	 finds the device, registers memory, connects and closes
 *	 rdma_ring.c	 moves the data
 *	 rdma_read.c	 lets the reader fetch memory without the sender
 *	 rdma_push.c	 moves data towards the server
 *	 rdma_absent.c	 stands in for them in a build without rdma-core
 *
 * A function that returns false has left a reason for hwc_rdma_problem().  Those that wait
 * can also be cancelled, so a link needs an owner who closes it in any case.
 */
#ifndef HWC_REMOTE_TRANSPORT_RDMA_H
#define HWC_REMOTE_TRANSPORT_RDMA_H

#include "datatype/timestamp.h"
#include "lib/stringinfo.h"

#define HWC_RDMA_SECRET_BYTES 16

/* Linux's default limit on locked memory, which is enough */
#define HWC_RDMA_AMPLE_MEMLOCK (8 << 20)

typedef struct HwcRdma HwcRdma;

typedef enum HwcRdmaRole
{
	HWC_RDMA_READER,
	HWC_RDMA_SENDER,
	HWC_RDMA_PUSHER,
	HWC_RDMA_RECEIVER
} HwcRdmaRole;

/* Reaches the reader through its authenticated libpq connection.  In network byte order. */
typedef struct HwcRdmaInvitation
{
	uint8 reader_secret[HWC_RDMA_SECRET_BYTES];
	uint8 sender_secret[HWC_RDMA_SECRET_BYTES];
	uint32 ring_size;
	uint32 port;
} HwcRdmaInvitation;

/* Lets the reader read one area of the sender's memory. */
typedef struct HwcRdmaKey
{
	uint64 address;
	uint64 key;
} HwcRdmaKey;

/* A part of one of several areas.  Without keys, the reader sends these as they are. */
typedef struct HwcRdmaExtent
{
	uint32 area;
	uint32 size;
	uint64 offset;
} HwcRdmaExtent;

/* The most that the extents of one request may add up to */
#define HWC_MAX_EXTENT_BYTES ((Size) 768 << 20)

extern HwcRdma *hwc_rdma_create(void);

/* Takes NULL too. */
extern void hwc_rdma_close(HwcRdma *link);
extern const char *hwc_rdma_problem(const HwcRdma *link);

/*
 * Opens the device that has the socket's local address, and registers a ring of up to
 * "wanted" bytes.  With 0, the size follows the limit on locked memory.
 */
extern bool hwc_rdma_open(HwcRdma *link, int socket, HwcRdmaRole role, Size wanted);
extern Size hwc_rdma_ring_size(const HwcRdma *link);

/* The server listens and then accepts, while the client connects to the socket's peer. */
extern bool hwc_rdma_listen(HwcRdma *link, HwcRdmaInvitation *invitation);
extern bool hwc_rdma_accept(HwcRdma *link, int queue_pairs);
extern bool hwc_rdma_connect(HwcRdma *link, int socket, const HwcRdmaInvitation *invitation,
							 int queue_pairs);

/* Returns once the device has the packet.  Waits only if the ring is full. */
extern bool hwc_rdma_send(HwcRdma *link, uint64 request, const char *packet, Size size);

/*
 * Appends what has arrived for this request to "packet", which starts as zeros and is
 * allocated in TopMemoryContext.  Drops it if that is NULL, and anything older.  Never waits.
 */
extern bool hwc_rdma_receive(HwcRdma *link, uint64 request, StringInfo packet);

/* Becomes readable when hwc_rdma_receive() may have more to do. */
extern int hwc_rdma_descriptor(const HwcRdma *link);

/*
 * The sender grants memory and revokes it by owner, or all of it for NULL.  The reader prepares
 * before it reads.  Granting and preparing return NULL or a problem, after which the link is
 * still of use.
 */
extern const char *hwc_rdma_grant(HwcRdma *link, const void *owner, const char *memory, Size size,
								  HwcRdmaKey *key);
extern void hwc_rdma_revoke(HwcRdma *link, const void *owner);
extern const char *hwc_rdma_prepare_reads(HwcRdma *link);

/* Puts the extents one after the other.  "keys" is by area, and the timeout is for each chain. */
extern bool hwc_rdma_read(HwcRdma *link, const HwcRdmaKey *keys, const HwcRdmaExtent *extents,
						  int n, char *to, int timeout);

/* The receiver's key reaches the pusher through libpq. */
extern HwcRdmaKey hwc_rdma_ring_key(const HwcRdma *link);
extern void hwc_rdma_aim(HwcRdma *link, HwcRdmaKey ring);

/* Has the receiver room?  Replies make more, once they are noted in the order of their requests. */
extern bool hwc_rdma_may_push(const HwcRdma *link, Size size);
extern void hwc_rdma_note_reply(HwcRdma *link, uint64 request, bool succeeded);

/* Returns once the device has the packet: its number, counting from 1, or 0 on failure. */
extern uint64 hwc_rdma_push(HwcRdma *link, uint64 request, const char *packet, Size size,
							int timeout);

/*
 * If the packets of failed requests have filled the receiver's queue: the number of the last, which
 * this request has to skip.  Otherwise 0.
 */
extern uint64 hwc_rdma_ask_to_skip(HwcRdma *link, uint64 request);

/* Skips earlier packets, and copies this one to the current context unless "packet" is NULL. */
extern bool hwc_rdma_take(HwcRdma *link, uint64 number, StringInfo packet, int timeout);

#endif
