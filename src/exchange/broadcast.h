/*
 * broadcast.h
 *	  A copy of a complete spool, which every process of a parallel query can read.
 */
#ifndef HWC_EXCHANGE_BROADCAST_H
#define HWC_EXCHANGE_BROADCAST_H

#include "storage/dsm.h"

#include "store/spill/spool.h"

typedef struct HwcBroadcastReader HwcBroadcastReader;

/*
 * Copies a rewindable spool.  The copy lasts until all have detached from the segment.  Returns
 * NULL if the server has run out of segments.
 */
extern dsm_segment *hwc_broadcast_create(HwcSpool *spool);

/* Finds such a segment.  A worker attaches to it at the first call, until it exits. */
extern dsm_segment *hwc_broadcast_attach(dsm_handle handle);

/* A reader in the current memory context, which stands before the first record. */
extern HwcBroadcastReader *hwc_broadcast_open(dsm_segment *segment);
extern void hwc_broadcast_close(HwcBroadcastReader *reader);

/*
 * The record with this number, from 0, or NULL if there are not that many.  It lasts until the next
 * call.  Reading is fastest in ascending order.
 */
extern HwcSpoolRecord *hwc_broadcast_read(HwcBroadcastReader *reader, uint64 number);

#endif
