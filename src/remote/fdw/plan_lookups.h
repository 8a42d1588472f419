/*
 * plan_lookups.h
 *	  Plans scans that look up the keys of a nested loop in a remote index.
 */
#ifndef HWC_REMOTE_FDW_PLAN_LOOKUPS_H
#define HWC_REMOTE_FDW_PLAN_LOOKUPS_H

#include "remote/fdw/plan_paths.h"

/* Adds parameterised paths to a table.  "scan" is its plain one, which sends "shipped". */
extern void hwc_add_lookup_paths(PlannerInfo *root, RelOptInfo *rel, const HwcRemoteRel *scan,
								 List *shipped);

/* What it would cost a server to look up each row of "outer" in "inner", or -1 */
extern Cost hwc_cost_of_remote_lookups(const RelOptInfo *outer, const RelOptInfo *inner);

/* May the statement's scans be run for several values of their parameters at once? */
extern bool hwc_statement_allows_batches(PlannerInfo *root);

#endif
