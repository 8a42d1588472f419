/*
 * splitters.h
 *	  Divides an order into ranges that each have an equal share of a sample.
 */
#ifndef HWC_STORE_SORT_SPLITTERS_H
#define HWC_STORE_SORT_SPLITTERS_H

#include "store/sort/sorter.h"

typedef struct HwcSplitters HwcSplitters;

/*
 * Reads a finished sorter, whose columns are its keys and which has at least one row.  There may be
 * up to a batch of ranges.  The result lives in the current memory context.
 */
extern HwcSplitters *hwc_splitters_create(HwcSorter *sample, int64 nsamples, int nranges);

/* Finds a range for each row.  Rows that equal a splitter are spread over the ranges beside it. */
extern void hwc_splitters_assign(HwcSplitters *splitters, const HwcColumn *keys, int n,
								 uint16 *ranges);

#endif
