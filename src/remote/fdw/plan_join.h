/*
 * plan_join.h
 *	  GetForeignJoinPaths of hwc_fdw.
 */
#ifndef HWC_REMOTE_FDW_PLAN_JOIN_H
#define HWC_REMOTE_FDW_PLAN_JOIN_H

#include "remote/fdw/plan_paths.h"

extern void hwc_plan_remote_join(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *outer,
								 RelOptInfo *inner, JoinType type, JoinPathExtraData *extra);

/* False if nothing that the sides or the server turn out to be could let the join be sent. */
extern bool hwc_join_may_be_sent(PlannerInfo *root, const RelOptInfo *rel, List *restrictions);

/* Sets *join to the query for a join of two, and returns what sending its conditions takes. */
extern HwcShipping hwc_join_remote_rels(PlannerInfo *root, const RelOptInfo *rel,
										const HwcRemoteRel *outer, const HwcRemoteRel *inner,
										JoinType type, List *restrictions, HwcRemoteRel *join);

#endif
