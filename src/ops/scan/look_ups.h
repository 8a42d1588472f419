/*
 * look_ups.h
 *	  HwcScan's other way to the rows that a join wants: looking the join's keys up in an index.
 */
#ifndef HWC_OPS_SCAN_LOOK_UPS_H
#define HWC_OPS_SCAN_LOOK_UPS_H

#include "access/heap/reader.h"
#include "node/node.h"

typedef struct HwcLookUps HwcLookUps;

/* How far the pass has come, and how it goes on. */
typedef struct HwcPassProgress
{
	double pages;  /* that this process has passed */
	int processes; /* that share the pass */
	bool may_use_cache;
	bool reads_cache;
	bool eager;
} HwcPassProgress;

/* For a scan that has key filters.  They last as long as its query. */
extern HwcLookUps *hwc_look_ups_create(HwcNode *scan);

/* Is there anything new for hwc_look_ups_search() to judge?  This is cheap. */
extern bool hwc_look_ups_are_due(const HwcLookUps *look_ups, double pages, bool eager);

/* Finds the entries of a filter's keys, if they and their tuples cost less than going on. */
extern bool hwc_look_ups_search(HwcLookUps *look_ups, HwcPassProgress pass);

/* After a search that has succeeded: says which pages the pass leaves to the look-ups. */
extern void hwc_look_ups_take_over(HwcLookUps *look_ups, HwcHeapExtent extent);

/* Refills the batch with at most so many of those pages' tuples, in order.  False at the end. */
extern bool hwc_look_ups_next(HwcLookUps *look_ups, HwcHeapBatch *heap, int rows);

/* Drops the entries and the pin, and forgets which filters have been judged. */
extern void hwc_look_ups_reset(HwcLookUps *look_ups);

extern void hwc_look_ups_explain(const HwcNodeStats *stats, struct ExplainState *es);

#endif
