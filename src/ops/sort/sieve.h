/*
 * sieve.h
 *	  Spares a sorter the rows that are not among the first few of their group.
 *
 * All of those reach the sorter, and perhaps some others.  So the node above still
 * decides which rows count, and memory or a poor yield can end the sifting at any time.
 */
#ifndef HWC_OPS_SORT_SIEVE_H
#define HWC_OPS_SORT_SIEVE_H

#include "node/node.h"
#include "store/sort/sorter.h"

/* Each group takes room for this many rows' addresses. */
#define HWC_MAX_ROWS_PER_GROUP 128

typedef struct HwcGroupBound
{
	int rows;
	bool with_ties; /* rows that equal the last of them count too */
	int nkeys;
	int *columns; /* of the sorter's */
	struct HwcKey *keys;
} HwcGroupBound;

typedef struct HwcSieve HwcSieve;

/* In the current memory context.  "types" are those of the sorter's columns. */
extern HwcSieve *hwc_sieve_create(HwcSorter *sorter, const HwcStorage *types, int ncolumns,
								  HwcGroupBound bound, double expected_rows, HwcNodeStats *stats);

/* The sorter must have been started. */
extern void hwc_sieve_add(HwcSieve *sieve, const HwcBatch *batch);

/* Gives the sorter the rest, and makes the sieve as new.  Returns how many rows it held back. */
extern int64 hwc_sieve_finish(HwcSieve *sieve);

#endif
