/*
 * plan_group.h
 *	  GetForeignUpperPaths of hwc_fdw.
 */
#ifndef HWC_REMOTE_FDW_PLAN_GROUP_H
#define HWC_REMOTE_FDW_PLAN_GROUP_H

#include "foreign/fdwapi.h"

extern void hwc_plan_remote_grouping(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
									 RelOptInfo *rel, void *extra);

#endif
