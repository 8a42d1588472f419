/*
 * read_ahead.h
 *	  Returns the pages of a bitmap, and reads ahead where they are not in shared buffers.
 */
#ifndef HWC_ACCESS_HEAP_READ_AHEAD_H
#define HWC_ACCESS_HEAP_READ_AHEAD_H

#include "lib/ilist.h"
#include "storage/buf.h"
#include "utils/relcache.h"

#include "compat.h"

typedef struct HwcReadAhead HwcReadAhead;

typedef struct HwcBitmapPage
{
	dlist_node link;
	BlockNumber block;
	Buffer buffer; /* pinned, or else the page was in shared buffers a moment ago */
	bool recheck;
	int noffsets; /* -1 if it is lossy */
	OffsetNumber offsets[FLEXIBLE_ARRAY_MEMBER];
} HwcBitmapPage;

extern HwcReadAhead *hwc_read_ahead_create(Relation table);

/* Takes the iterator over.  Its bitmap must be complete. */
extern void hwc_read_ahead_start(HwcReadAhead *ahead, HwcBitmapIterator iterator);

/* The next page, or NULL at the end.  The caller frees it, and takes over its pin. */
extern HwcBitmapPage *hwc_read_ahead_next(HwcReadAhead *ahead);

/* Ends the iterator, and lets go of all pins. */
extern void hwc_read_ahead_stop(HwcReadAhead *ahead);

#endif
