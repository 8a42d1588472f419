/*
 * plan.h
 *	  What the planner's walk does to put an HwcSubquery on top of a subplan.
 */
#ifndef HWC_OPS_SUBQUERY_PLAN_H
#define HWC_OPS_SUBQUERY_PLAN_H

#include "ops/replace.h"
#include "ops/subquery/subquery.h"

/* What is known of a subplan while all nodes are still core's. */
typedef struct HwcSubqueryDraft
{
	bool runs_once;
	bool is_read_whole; /* whenever it is started */
	bool is_hashed;		/* by core, so that its own plan is the pass */
	Plan *pass;			/* for the walk to replace nodes in; NULL if it gets no HwcSubquery */
	Bitmapset *used;	/* the columns of the pass that are read */
	HwcSubqueryPlan data;
} HwcSubqueryDraft;

/* One for each of the statement's subplans, by plan_id - 1. */
extern HwcSubqueryDraft *hwc_draft_subqueries(const HwcPlace *root);

/* The subplan's new top, given its plan for one call after the walk; NULL for a hashed one. */
extern Plan *hwc_make_subquery(HwcSubqueryDraft *draft, Plan *call, const HwcPlace *place);

#endif
