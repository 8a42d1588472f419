/*
 * queue.h
 *	  Batches as messages in one of core's shared memory queues, from a worker to its leader.
 *
 * A batch travels column by column and keeps its forms, so the receiver has next to nothing to do.
 * Both ends know the columns' types.
 */
#ifndef HWC_EXCHANGE_QUEUE_H
#define HWC_EXCHANGE_QUEUE_H

#include "storage/shm_mq.h"

#include "vector/batch.h"

#define HWC_MAX_QUEUE_BYTES ((Size) 1 << 20)

typedef struct HwcBatchQueue
{
	shm_mq_handle *handle; /* NULL once detached */
	int ncolumns;
	const HwcStorage *types;
	HwcScratch scratch;
	HwcBatch batch;
} HwcBatchQueue;

/* The caller sets "handle". */
extern void hwc_queue_init(HwcBatchQueue *queue, int ncolumns, const HwcStorage *types);

/*
 * Waits for room.  The receiver is woken once a part of the queue is full, or now if "flush".
 * Returns false if it has detached.
 */
extern bool hwc_queue_send(HwcBatchQueue *queue, const HwcBatch *batch, bool flush);

/*
 * The next batch, which lasts until the next call.  NULL if there is none yet, or if the sender has
 * ended, in which case the queue is detached.
 */
extern HwcBatch *hwc_queue_receive(HwcBatchQueue *queue, bool wait);

extern void hwc_queue_detach(HwcBatchQueue *queue);

#endif
