/*
 * collection.h
 *	  What the kernels share whose result holds all of a group's values.
 *
 * Core gives each group a kilobyte or so, and builds the result from it at the end.  Here a group's
 * bytes start small, and grow in the form that they have in the result.  They live in the states'
 * memory, where a result may stay.  Such a state cannot be exported.
 */
#ifndef HWC_EXPR_AGGREGATES_COLLECTION_H
#define HWC_EXPR_AGGREGATES_COLLECTION_H

#include "lib/stringinfo.h"

#include "expr/aggregates/aggregates.h"

extern void hwc_collection_grow(const HwcTransition *transition, StringInfo bytes, Size more);

/* Makes room at the end of a group's bytes, which are all zeros at first, and points there. */
static inline char *
hwc_collection_reserve(const HwcTransition *transition, StringInfo bytes, Size more)
{
	if (unlikely(bytes->len + more >= (Size) bytes->maxlen))
		hwc_collection_grow(transition, bytes, more);
	return bytes->data + bytes->len;
}

#endif
