/*
 * derived.h
 *	  The expressions of a scan whose results it takes from the cache, where they are there.
 */
#ifndef HWC_CACHE_DERIVED_H
#define HWC_CACHE_DERIVED_H

#include "cache/derivation.h"
#include "cache/key.h"
#include "expr/expr.h"

typedef struct HwcDerivedColumn
{
	HwcCacheKey *key;
	int position; /* in the batch */
	int source;	  /* the position of the column that it is computed from */
	Oid type;
	double row_ns;
	double gained_ns;
	HwcExpr *computation;
} HwcDerivedColumn;

typedef struct HwcDerivedColumns
{
	HwcStoredResults results; /* for the compiler */
	HwcProgram *program;
	Relation table;
	bool takes_all; /* also those that no scan has met before? */
	List *columns;	/* HwcDerivedColumn */
	List *new_keys; /* of the others, for the history */
} HwcDerivedColumns;

/* Collects them while the program compiles expressions over the table's columns. */
extern HwcDerivedColumns *hwc_derived_columns_watch(HwcProgram *program, Relation table,
													bool takes_all);

/* Stops that, and returns the source of each. */
extern int *hwc_derived_columns_settle(HwcDerivedColumns *derived);

/*
 * Computes up to n rows of a batch, from "first" on.  They last until the scratch is reset.
 * Returns how many, or 0 if one of them raises an error that depends on its value.
 */
extern int hwc_derive(const HwcDerivedColumns *derived, const HwcDerivedColumn *column,
					  const HwcBatch *batch, int first, int n, HwcColumn *result,
					  HwcScratch *scratch);

#endif
