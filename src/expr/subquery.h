/*
 * subquery.h
 *	  Subqueries whose plan can answer for a batch of rows at once.
 *
 * The SubPlan stays as core made it, and core's evaluator can always run it.  The top node of its
 * plan may also offer the methods below, which an expression of hwc's then prefers.
 */
#ifndef HWC_EXPR_SUBQUERY_H
#define HWC_EXPR_SUBQUERY_H

#include "expr/expr.h"

typedef enum HwcReadiness
{
	HWC_SUBQUERY_UNREADY, /* the next row has to go through core's SubPlan */
	HWC_SUBQUERY_READY,

	/* These two are said of an uncorrelated ANY or ALL, which is then ready too. */
	HWC_SUBQUERY_HAS_NO_ROWS,
	HWC_SUBQUERY_HAS_ROWS /* so core would evaluate what is sought for every row */
} HwcReadiness;

typedef struct HwcSubquery
{
	/* Unless "speculative", a row needs the subquery now, and this may do the work to get ready. */
	HwcReadiness (*prepare)(struct HwcSubquery *subquery, bool speculative);

	/*
	 * "inputs" are flat, and hold the values that the SubPlan seeks and then its arguments.  Makes
	 * the result in "scratch".  Lists the rows that it leaves to core, in ascending order, and
	 * returns how many.  If that is all n, the result need not be set.
	 */
	int (*answer)(struct HwcSubquery *subquery, HwcColumn *inputs, int n, bool speculative,
				  HwcScratch *scratch, HwcColumn *result, HwcRowNumber *left);
} HwcSubquery;

/* The methods of a subplan's top node, or NULL. */
extern HwcSubquery *(*hwc_subquery_hook)(PlanState *top);

/*
 * The binary operators of an ANY or an ALL, whose left sides are the values that it seeks.  NIL for
 * another kind of subquery, or if its test is anything but a conjunction of those.
 */
extern List *hwc_subquery_tests(const SubPlan *subplan);

/* The values that the SubPlan seeks, and then its arguments. */
extern List *hwc_subquery_inputs(const SubPlan *subplan);

/* Is it of a kind that a plan node may answer in batches? */
extern bool hwc_subquery_suits_batches(const SubPlan *subplan);

#endif
