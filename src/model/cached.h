/*
 * cached.h
 *	  What a sequential scan can expect of the column cache.
 */
#ifndef HWC_MODEL_CACHED_H
#define HWC_MODEL_CACHED_H

#include "nodes/plannodes.h"

#include "cache/outlook.h"
#include "cost/scans.h"

/* Which run of a query is being priced. */
typedef enum HwcCacheMoment
{
	HWC_CACHE_AS_IT_IS,
	HWC_CACHE_FILLING, /* the next run, which fills in what its scans lack */
	HWC_CACHE_FILLED   /* the runs after that */
} HwcCacheMoment;

typedef struct HwcCacheView
{
	HwcOutlook *outlook; /* NULL if the statement must not use the cache */
	HwcCacheMoment moment;
	double fill_limit_ns; /* a table that would take longer to fill stays as it is */
	bool announces_fill;  /* tell the cache which columns a run that is HWC_CACHE_FILLING wants? */
} HwcCacheView;

/* What a sequential scan is to do.  The expressions come from hwc_with_cached_results(). */
typedef struct HwcScanNeeds
{
	HwcRelationSize table;
	Index varno;
	List *conditions;
	List *outputs;
	List *keys;	   /* those of them that a join's key filter tests */
	double passed; /* the share of the rows that pass the conditions */
	double kept;   /* the share of those that pass the key filter */
} HwcScanNeeds;

/* Such a statement must read the heap. */
extern bool hwc_could_tell_cached_values(const PlannedStmt *statement);

/* A new outlook, or NULL if the statement must read the heap. */
extern HwcOutlook *hwc_outlook_for(const PlannedStmt *statement);

/* A scan's expressions, with a Var in place of each part whose results are cached. */
extern List *hwc_with_cached_results(HwcCacheView view, Oid table, List *exprs);

/* The share of the pages that it takes from the cache is 0 if the cache is of no use to it. */
extern HwcCachedFigures hwc_cached_figures(HwcCacheView view, const HwcScanNeeds *needs);

/* Filling one of the scan's columns takes as long as filling so many integers, on average. */
extern double hwc_values_to_fill(const HwcScanNeeds *needs);

/* Is the condition tested on a column's narrow values or its dictionary, without decoding it? */
extern bool hwc_is_tested_encoded(const Node *condition, Oid table);

#endif
