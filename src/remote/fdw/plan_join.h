/*
 * plan_join.h
 *	  GetForeignJoinPaths of hwc_fdw.
 */
#ifndef HWC_REMOTE_FDW_PLAN_JOIN_H
#define HWC_REMOTE_FDW_PLAN_JOIN_H

#include "foreign/fdwapi.h"

extern void hwc_plan_remote_join(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *outer,
								 RelOptInfo *inner, JoinType type, JoinPathExtraData *extra);

/* False if nothing that the sides or the server turn out to be could let the join be sent. */
extern bool hwc_join_may_be_sent(PlannerInfo *root, const RelOptInfo *rel, List *restrictions);

#endif
