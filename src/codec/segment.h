/*
 * segment.h
 *	  One column of many rows, in bytes that never change and that can be read from any row on.
 *
 *	 segment = HwcSegment, bounds of each zone, [a bit for each row: is it NULL],
 *			   a packed integer for each row, [where each dictionary entry starts], [values]
 *
 * vector/stored.h says what the integers stand for, except that a pointer is stored as an offset
 * into the values.  Those are the Datums' own bytes, aligned as in a tuple, so reading them copies
 * nothing.  A segment and each of its parts start at a multiple of 8.
 *
 * Published tables send segments to other servers.  So a change to this format needs a new
 * HWC_IMAGE_VERSION, and segment_check.c has to know of it.
 */
#ifndef HWC_CODEC_SEGMENT_H
#define HWC_CODEC_SEGMENT_H

#include "vector/stored.h"

/* A zone is this many rows, which share their bounds. */
#define HWC_ZONE_ROWS 256

typedef struct HwcSegment
{
	uint32 size;
	uint32 nrows;
	uint32 nentries; /* of the dictionary */
	uint8 form;		 /* an HwcStoredForm */
	uint8 scale;
	uint8 width; /* of the integers */
	uint8 has_nulls;
	int64 base;

	/* Where the parts start */
	uint32 nulls;
	uint32 integers;
	uint32 entries;
	uint32 values;
	HwcBounds zones[FLEXIBLE_ARRAY_MEMBER];
} HwcSegment;

/* What a process keeps while it reads a segment */
typedef struct HwcSegmentReader
{
	const HwcSegment *segment;
	HwcDictionary dictionary; /* without entries until a row is read */
	HwcScratch memory;
} HwcSegmentReader;

/* In the current memory context. */
extern void hwc_segment_reader_init(HwcSegmentReader *reader);

/* Starts on another segment, or on none.  What was read from the last is no longer valid. */
extern void hwc_segment_reader_open(HwcSegmentReader *reader, const HwcSegment *segment);

/* At least one row and at most a batch of them.  The result points into the segment. */
extern HwcStoredColumn hwc_segment_read(HwcSegmentReader *reader, uint32 first, int n,
										HwcScratch *scratch);

/* Asks for the memory of some rows of a batch that starts at row "first". */
extern void hwc_segment_prefetch(const HwcSegment *segment, uint32 first, const HwcRowNumber *rows,
								 int n);

#endif
