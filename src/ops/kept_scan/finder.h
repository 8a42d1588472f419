/*
 * finder.h
 *	  The rows that an HwcKeptScan has kept, and the search among them for the current parameters.
 */
#ifndef HWC_OPS_KEPT_SCAN_FINDER_H
#define HWC_OPS_KEPT_SCAN_FINDER_H

#include "node/input.h"
#include "store/rows/rows.h"

typedef struct HwcFinder HwcFinder;

typedef enum HwcKeeping
{
	HWC_KEPT_IN_MEMORY,
	HWC_KEPT_ON_DISK,
	HWC_KEEPING_TOO_LARGE, /* for the memory, and the conditions do not suit the disk */
	HWC_KEEPING_TOO_SLOW
} HwcKeeping;

/* It lives in the current memory context. */
extern HwcFinder *hwc_finder_create(HwcNode *node);

/* Reads the source from its start.  It gives up once hwc_now() has passed the deadline. */
extern HwcKeeping hwc_finder_keep(HwcFinder *finder, HwcInput *source, int64 deadline);
extern int64 hwc_finder_rows(const HwcFinder *finder);
extern void hwc_finder_clear(HwcFinder *finder);

/* Evaluates the operands and starts a search.  "eager" says that all its rows will be read. */
extern void hwc_finder_seek(HwcFinder *finder, bool eager);

/*
 * Up to "most" further rows that may match, in the source's order; 0 at the end.  They are valid
 * until the next call, and their layout's first fields are the source's columns.
 */
extern int hwc_finder_next(HwcFinder *finder, int most, char **rows, const HwcRowLayout **layout);

#endif
