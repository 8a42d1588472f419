/*
 * segment_check.h
 *	  Checks a segment that another server has made, so that segment.c can trust it.
 */
#ifndef HWC_CODEC_SEGMENT_CHECK_H
#define HWC_CODEC_SEGMENT_CHECK_H

#include "codec/segment.h"

typedef struct HwcSegmentCheck
{
	/* What the segment has to hold */
	const HwcType *type; /* one whose encoding is native */
	HwcStorage storage;
	int nrows; /* one batch at most */

	/* Counts the leading bytes that are valid text here.  NULL if only ASCII can be. */
	int (*verify_text)(const unsigned char *text, int length);

	/* Set by the check: is there text that needs a conversion, or that has no valid one? */
	bool has_foreign_text;
} HwcSegmentCheck;

/*
 * Returns NULL, or what is wrong with the segment, which is aligned and which nobody else can
 * change.  The bounds of its zones are replaced with ones that are known to hold.
 */
extern const char *hwc_segment_check(HwcSegment *segment, Size size, HwcSegmentCheck *check);

#endif
