/*
 * outbox.h
 *	  Sends packets from this shard to an inbox on another.
 *
 * The other shard is known only by name.  The connection is that of this database's foreign server
 * of the same name, under the current user's mapping.
 */
#ifndef HWC_REMOTE_EXCHANGE_OUTBOX_H
#define HWC_REMOTE_EXCHANGE_OUTBOX_H

typedef struct HwcOutbox HwcOutbox;

/*
 * NULL, with a reason in *problem, if no such server or mapping is defined here, or if it does not
 * lead to the ticket's inbox.  It lasts as long as the current memory context.
 */
extern HwcOutbox *hwc_outbox_open(const char *server, const char *ticket, int sender,
								  const char **problem);

/* How large packets should be */
extern int hwc_outbox_packet_size(const HwcOutbox *outbox);

/* Copies the packet.  Waits only while too many are in flight, which is how a receiver slows us. */
extern void hwc_outbox_send(HwcOutbox *outbox, const char *packet, int size);

/* Returns once the inbox has everything. */
extern void hwc_outbox_finish(HwcOutbox *outbox);

extern bool hwc_outbox_uses_rdma(const HwcOutbox *outbox);

#endif
