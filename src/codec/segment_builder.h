/*
 * segment_builder.h
 *	  Collects the values of a column, and encodes them as a segment.
 */
#ifndef HWC_CODEC_SEGMENT_BUILDER_H
#define HWC_CODEC_SEGMENT_BUILDER_H

#include "codec/segment.h"

typedef struct HwcSegmentBuilder HwcSegmentBuilder;

/* An empty builder for values of this base type.  It lives in the current memory context. */
extern HwcSegmentBuilder *hwc_segment_builder_create(Oid type, HwcStorage storage);

/* Spares an empty builder the copying and the page faults of growing to so many rows. */
extern void hwc_segment_builder_reserve(HwcSegmentBuilder *builder, int rows);

/* Copies the rows of a flat column.  The caller keeps a segment's values below 1 GB. */
extern void hwc_segment_builder_add(HwcSegmentBuilder *builder, const HwcColumn *column, int n);

/* What the values that are passed by reference take so far. */
extern Size hwc_segment_builder_bytes(const HwcSegmentBuilder *builder);

/* Chooses the encoding, and returns the segment's size.  No row may be added after this. */
extern Size hwc_segment_builder_finish(HwcSegmentBuilder *builder);

/*
 * Returns "prefix" bytes for the caller, a multiple of MAXIMUM_ALIGNOF, followed by the segment.
 * They are in the builder's memory, and the builder must be reset before it is used again.
 */
extern void *hwc_segment_builder_assemble(HwcSegmentBuilder *builder, Size prefix);

/* Empties the builder, which keeps its memory. */
extern void hwc_segment_builder_reset(HwcSegmentBuilder *builder);

#endif
