/*
 * side_store.h
 *	  Rows of one side of the join that are kept in memory, with just the columns that it reads.
 */
#ifndef HWC_OPS_INDEX_JOIN_SIDE_STORE_H
#define HWC_OPS_INDEX_JOIN_SIDE_STORE_H

#include "access/tupdesc.h"
#include "nodes/bitmapset.h"

#include "store/search/kept.h"

/* As a row's number: one whose columns are all NULL. */
#define HWC_ABSENT_ROW PG_UINT32_MAX

typedef struct HwcSideStore
{
	HwcKeptRows rows;
	int ncolumns;  /* of the side */
	int *field_of; /* for each of them; -1 if it is not kept */
	char *absent;
	HwcColumn *fields; /* while appending */
	HwcBatch batch;	   /* the latest that was read back */
	HwcScratch scratch;
} HwcSideStore;

/* In the current memory context.  "used" counts from 0. */
extern void hwc_side_store_init(HwcSideStore *store, TupleDesc desc, const Bitmapset *used);
extern void hwc_side_store_clear(HwcSideStore *store);

extern void hwc_side_store_append(HwcSideStore *store, const HwcBatch *batch,
								  const HwcRowNumber *selection, int n);

/* The rows from "first" on, as many as a batch has.  There must be one. */
extern const HwcBatch *hwc_side_store_read(HwcSideStore *store, uint32 first);

/* One of the side's columns, of the rows with these numbers. */
extern HwcColumn hwc_side_store_fetch(const HwcSideStore *store, int column, const uint32 *numbers,
									  int n, HwcScratch *scratch);

#endif
