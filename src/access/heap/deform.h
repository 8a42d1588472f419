/*
 * deform.h
 *	  Heap tuples as a batch whose columns are extracted on demand.
 */
#ifndef HWC_ACCESS_HEAP_DEFORM_H
#define HWC_ACCESS_HEAP_DEFORM_H

#include "access/htup.h"
#include "access/tupdesc.h"
#include "nodes/bitmapset.h"
#include "storage/itemptr.h"

#include "vector/batch.h"
#include "vector/system_columns.h"

typedef struct HwcAttribute
{
	HwcStorage type;
	bool wanted;
	int offset; /* if no earlier attribute is NULL; -1 after one of variable length */
} HwcAttribute;

typedef struct HwcHeapBatch
{
	HwcBatch batch;
	HeapTupleHeader *tuples; /* the caller fills these in, and batch.nrows */

	TupleDesc desc;
	int nattributes; /* up to the last that is wanted */
	HwcAttribute *attributes;
	int reach; /* bytes of each tuple that are likely to be read */
	HwcScratch scratch;

	/* Optional: the attribute to load for each column that comes after the system columns */
	int *sources;

	/*
	 * If "wants_ctid" is set, whoever adds tuples says where they are.  A copy of a tuple has that
	 * in its t_ctid.  Tuples that still lie in their pages have it in "places".
	 */
	bool wants_ctid;
	ItemPointerData *places; /* NULL for copies */
	int capacity;

	/* What is known about the current tuples */
	char **data;	/* where each one's attributes start; NULL until inspected */
	uint64 present; /* bit a: attribute a is in all of them and never NULL */
	bool complete;	/* the same holds for all attributes */
	int nfixed;		/* attributes whose offset is the same in all */
	char **cursors; /* the end of attribute "walked - 1" in each */
	int walked;
} HwcHeapBatch;

extern void hwc_heap_batch_init(HwcHeapBatch *heap, TupleDesc desc, const Bitmapset *wanted);

/* Forgets the previous tuples and makes room for "capacity" new ones. */
extern void hwc_heap_batch_start(HwcHeapBatch *heap, int capacity);

#endif
