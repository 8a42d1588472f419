/*
 * inbox.h
 *	  Where the packets of an exchange wait for the backend that will read them.
 *
 * The backend that serves the coordinator owns an inbox for each exchange.  Other shards connect
 * to backends of their own on this server, which deliver into it.  Delivering never waits for the
 * owner: what does not fit the memory limit goes to disk.  So no cycle of shards can deadlock.
 */
#ifndef HWC_REMOTE_EXCHANGE_INBOX_H
#define HWC_REMOTE_EXCHANGE_INBOX_H

#include "lib/stringinfo.h"

typedef struct HwcInbox HwcInbox;

/*
 * For this many senders, numbered from 0, and so many bytes of memory.  It lasts as long as the
 * current memory context.
 */
extern HwcInbox *hwc_inbox_create(int nsenders, Size limit);

/* A secret.  With it, a backend of the same role and database may deliver, but not read. */
extern char *hwc_inbox_ticket(const HwcInbox *inbox);

/* For what the owner keeps of its own rows, and for what the coordinator sends. */
extern void hwc_inbox_deliver(HwcInbox *inbox, int sender, const char *packet, int size);

/* Once all have been delivered: turns to the first of a sender's packets, as often as wanted. */
extern void hwc_inbox_open(HwcInbox *inbox, int sender);

/* That sender's next packet, which lasts until the next call.  False after its last. */
extern bool hwc_inbox_next(HwcInbox *inbox, const char **packet, int *size);

extern int64 hwc_inbox_bytes_on_disk(const HwcInbox *inbox);

#endif
