/*
 * plan_data.h
 *	  What the planner leaves in one of hwc's nodes for the executor and the model.
 *
 * There are two structs: an HwcCommonPlan, and the operator's own, whose fields its descriptor
 * lists.  Only plan_data.c knows how they lie in custom_private and custom_exprs.
 */
#ifndef HWC_NODE_PLAN_DATA_H
#define HWC_NODE_PLAN_DATA_H

#include "nodes/plannodes.h"

/* Would stock PostgreSQL read all of a node's rows once it has read the first? */
typedef enum HwcDemand
{
	HWC_DEMAND_SOME,
	HWC_DEMAND_CLIENT, /* yes, if the executor is run without a row limit */
	HWC_DEMAND_ALL
} HwcDemand;

typedef struct HwcCommonPlan
{
	HwcDemand demand;
	bool hoist_stable;	 /* see HwcProgram */
	bool counts_workers; /* do parallel workers send their statistics to the leader? */
	int partitions;		 /* if not 0, it starts over for each partition of the exchanges below it */
	List *filter;		 /* the replaced node's qual */
	List *overtakable;	 /* IntList: the filter's harmless conditions; see expr/condition_order.h */
	List *unused;		 /* IntList: resnos of the outputs that the parent never reads */

	/* Set in at most one node of a statement; see plan/fallback.c. */
	PlannedStmt *fallback;
	bool may_fall_back; /* if not, that plan is only for plan/recheck.c */
	int fallback_key;
} HwcCommonPlan;

/* Stores both structs in a node whose methods are set.  "data" is the operator's, if it has one. */
extern void hwc_store_plan_data(CustomScan *node, const HwcCommonPlan *common, const void *data);
extern void hwc_update_common_plan(CustomScan *node, const HwcCommonPlan *common);
extern void hwc_update_operator_data(Plan *plan, const void *data);

/* These take one of hwc's nodes.  The operator's struct is made in the current memory context. */
extern HwcCommonPlan hwc_common_plan(const Plan *plan);
extern void *hwc_operator_data(const Plan *plan);

#endif
