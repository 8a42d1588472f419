/*
 * plan.h
 *	  What the planning of HwcIndexJoin shares with that of its pass.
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

/* Rewrites one of the inner scan's expressions for the join, with outer columns for parameters. */
extern Node *hwc_lift(Node *node, HwcLifting *lifting);

/* It has no scan if the join has to keep to look-ups.  "access" is as core planned it. */
extern HwcPassPlan hwc_plan_pass(const NestLoop *loop, const HwcIndexAccess *access,
								 HwcLifting *lifting, const HwcPlace *place);

#endif
