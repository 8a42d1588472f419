/*
 * leaning.h
 *	  Has core plan a query with other costs than the user's.
 */
#ifndef HWC_PLAN_LEANING_H
#define HWC_PLAN_LEANING_H

#include "nodes/params.h"
#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

#include "model/cached.h"

/* A call of the planner. */
typedef struct HwcPlanning
{
	Query *query; /* an untouched copy */
	const char *text;
	int options;
	ParamListInfo parameters;
	int64 first_ns;		 /* the CPU time of the first planning */
	HwcOutlook *outlook; /* NULL if the statement must not use the cache */
} HwcPlanning;

typedef enum HwcCosts
{
	HWC_COSTS_AS_SET,
	HWC_COSTS_FOR_HASH_JOINS,
	HWC_COSTS_FOR_INDEX_JOINS,
	HWC_COSTS_FOR_CACHE
} HwcCosts;

typedef struct HwcLeaning
{
	HwcCosts costs;
	bool serial;

	/* For HWC_COSTS_FOR_CACHE */
	HwcCacheView cache;
	double largest_table; /* in pages */
	bool
		has_raised_estimates; /* set by the planning, if it expects more rows of a join than core */
} HwcLeaning;

/* Plans a copy of the query.  The result has core's nodes, and costs in the leaning's terms. */
extern PlannedStmt *hwc_plan_with(const HwcPlanning *planning, const Query *query,
								  HwcLeaning *leaning);

/* Scales a plan's costs to the total of another's. */
extern void hwc_adopt_cost(PlannedStmt *statement, const PlannedStmt *other);

extern void hwc_leaning_init(void);

#endif
