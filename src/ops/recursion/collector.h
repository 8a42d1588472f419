/*
 * collector.h
 *	  Copies the rows of small batches into one flat batch.
 */
#ifndef HWC_OPS_RECURSION_COLLECTOR_H
#define HWC_OPS_RECURSION_COLLECTOR_H

#include "vector/batch.h"

/* A larger batch is worth passing on by itself. */
#define HWC_MAX_COLLECTED_ROWS 128

typedef struct HwcCollector
{
	const HwcStorage *types;
	int ncolumns;
	HwcBatch batch; /* of the rows so far, which may be none */
	bool *nulls;	/* room for the flags of all columns */
	HwcScratch scratch;
} HwcCollector;

/* It takes its memory from the current context. */
extern void hwc_collector_init(HwcCollector *collector, const HwcStorage *types, int ncolumns);

/* Takes a small batch, and must not be full. */
extern void hwc_collector_add(HwcCollector *collector, const HwcBatch *rows);
extern bool hwc_collector_is_full(const HwcCollector *collector);
extern void hwc_collector_clear(HwcCollector *collector);

#endif
