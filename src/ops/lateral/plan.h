/*
 * plan.h
 *	  What the files that plan HwcFirstRows and HwcLateralJoin share.
 */
#ifndef HWC_OPS_LATERAL_PLAN_H
#define HWC_OPS_LATERAL_PLAN_H

#include "ops/lateral/lateral.h"
#include "ops/replace.h"

typedef struct HwcPicking
{
	HwcPickerPlan picker;
	Plan *source;
	List *outputs;	  /* the subquery's target list, on the source's columns */
	bool is_harmless; /* can picking raise no error, whatever rows it is done for? */
} HwcPicking;

/*
 * describe.c.  "top" is a Limit, or a Memoize over one.  "parameters" are an IntList of those that
 * will come in batches, and "varno" is how the new node names its source.  Returns false for any
 * other subquery.
 */
extern bool hwc_describe_picking(Plan *top, List *parameters, int varno, const HwcPlace *place,
								 HwcPicking *picking);

extern NestLoopParam *hwc_loop_parameter(int number, Var *value);

/* plan.c.  "shell" has the join's expressions and outer child.  "parameters" are NestLoopParams. */
extern Plan *hwc_make_lateral_join(Plan *shell, JoinType type, List *parameters,
								   const HwcPicking *picking, const HwcPlace *place);

/* scalar.c.  Returns NULL if the node calls no subquery that should become a join. */
extern Plan *hwc_join_scalar_subquery(Plan *plan, const HwcPlace *place);

/*
 * The same for one that collects its rows, which goes to hwc_group_calls().  NULL if there is none.
 */
extern Plan *hwc_group_scalar_subquery(Plan *plan, const HwcPlace *place);

/* plan.c.  May the calls of a subquery in this node be made in another way? */
extern bool hwc_may_pick_at(const Plan *plan, const HwcPlace *place);

/* aggregate.c.  Does the place allow the following, and would so many outer rows repay it? */
extern bool hwc_may_group_calls(const Plan *plan, double outer_rows, const HwcPlace *place);

/* An Agg with the rows of a loop over a plain aggregate, or NULL. */
extern Plan *hwc_group_calls(const NestLoop *loop, const HwcPlace *place);

#endif
