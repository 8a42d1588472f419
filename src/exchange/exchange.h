/*
 * exchange.h
 *	  Brings together the rows of each partition, whichever process they come from.
 *
 * An exchange has two phases.  First every participant packs its batches into a buffer for each
 * partition, and hands full buffers to the transport.  When all have finished, each claims one
 * partition after another, and reads it as batches.  There are many more partitions than
 * participants, so that a slow one simply gets fewer.
 *
 * The only wait is that between the phases.  Nobody may return a row to its parent before it: a
 * process that is blocked on returning a row would deadlock the rest.
 */
#ifndef HWC_EXCHANGE_EXCHANGE_H
#define HWC_EXCHANGE_EXCHANGE_H

#include "exchange/transport.h"
#include "store/rows/partitioner.h"

typedef struct HwcExchange
{
	HwcTransport *transport;
	const HwcRowLayout *layout;
	Size buffer_bytes;
	HwcBuffer *buffers;
	HwcPartitioner *partitioner; /* while sending */
	HwcRun unread;
	HwcScratch scratch;
} HwcExchange;

/*
 * The part of a participant's memory limit that goes to its buffers.  The transport has the rest.
 */
extern Size hwc_exchange_buffer_bytes(int npartitions, Size limit);

/* How many partitions suit so many bytes and participants, each of which has this memory limit. */
extern int hwc_exchange_fanout(double bytes, int participants, Size limit);

/* The layout is a shared one, with a hash as its header.  All lives in the current context. */
extern HwcExchange *hwc_exchange_create(HwcTransport *transport, const HwcRowLayout *layout,
										Size limit);

/* False if the others have sent everything.  The caller must then leave its own input unread. */
extern bool hwc_exchange_begin_sending(HwcExchange *exchange);

/* Sends row i to partitions[i].  Without "partitions", the rows' hashes choose. */
extern void hwc_exchange_send(HwcExchange *exchange, const HwcHashedBatch *batch,
							  const uint16 *partitions);

/* Waits for the others. */
extern void hwc_exchange_end_sending(HwcExchange *exchange);

static inline int
hwc_exchange_claim(HwcExchange *exchange)
{
	return exchange->transport->methods->claim(exchange->transport);
}

/* The partition may have been claimed from another exchange, with as many and the same keys. */
extern void hwc_exchange_open(HwcExchange *exchange, int partition);

/* The open partition's next batch, or NULL at its end. */
extern HwcHashedBatch *hwc_exchange_receive(HwcExchange *exchange);

#endif
