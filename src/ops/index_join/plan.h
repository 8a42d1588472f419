/*
 * plan.h
 *	  What the files that plan an HwcIndexJoin share.
 */
#ifndef HWC_OPS_INDEX_JOIN_PLAN_H
#define HWC_OPS_INDEX_JOIN_PLAN_H

#include "ops/index_join/index_join.h"
#include "ops/index_scan/plan.h"

typedef struct HwcLifting
{
	const NestLoop *loop;
	List **inner_targetlist; /* gets the columns that it lacks */
} HwcLifting;

extern bool hwc_uses_loop_parameters(Node *node, NestLoop *loop);

/* Rewrites one of the inner scan's expressions for the join, with outer columns for parameters. */
extern Node *hwc_lift(Node *node, HwcLifting *lifting);

/*
 * Returns the index's keys that are expressions of the outer row, and puts new parameters of the
 * loop in their place.  Those stand for columns after the outer child's own.
 */
extern List *hwc_extract_computed_keys(NestLoop *loop, HwcIndexAccess *access,
									   PlannedStmt *statement);

/*
 * It has no scan if the join has to keep to look-ups.  "access" still has its whole filter.  The
 * scan may evaluate these "operands" for any row.
 */
extern HwcPassPlan hwc_plan_pass(const NestLoop *loop, const HwcIndexAccess *access, List *operands,
								 HwcLifting *lifting, const HwcPlace *place);

#endif
