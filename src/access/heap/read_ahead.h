/*
 * read_ahead.h
 *	  Reads ahead for a bitmap scan, where its pages are not in shared buffers.
 */
#ifndef HWC_ACCESS_HEAP_READ_AHEAD_H
#define HWC_ACCESS_HEAP_READ_AHEAD_H

#include "nodes/tidbitmap.h"
#include "storage/buf.h"
#include "utils/relcache.h"

typedef struct HwcReadAhead HwcReadAhead;

extern HwcReadAhead *hwc_read_ahead_create(Relation table);

/* Starts on the bitmap's pages before block "end". */
extern void hwc_read_ahead_start(HwcReadAhead *ahead, TIDBitmap *bitmap, BlockNumber end);

/*
 * To be called once for each of those pages, in order.  Returns it pinned, or InvalidBuffer
 * for a page that was in shared buffers a moment ago and is left to the caller.
 */
extern Buffer hwc_read_ahead_next(HwcReadAhead *ahead);

/* Lets go of the bitmap and of all pins. */
extern void hwc_read_ahead_stop(HwcReadAhead *ahead);

#endif
