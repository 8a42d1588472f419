/*
 * subquery.h
 *	  HwcSubquery, which stands on top of a SubPlan's plan and computes it for all keys when
 *	  that pays.
 *
 * Its outer child is the plan that core made, which answers one call.  Its inner child is the
 * "pass", which gives the rows for all keys.  A subquery that core hashes has no parameters and
 * runs once anyway, so its outer child is the pass, and there is no other.
 */
#ifndef HWC_OPS_SUBQUERY_SUBQUERY_H
#define HWC_OPS_SUBQUERY_SUBQUERY_H

#include "expr/subquery.h"
#include "node/node.h"

typedef struct HwcSubqueryPlan
{
	SubLinkType type;
	bool null_is_false; /* may an ANY return false in place of NULL? */
	List *parameters;	/* the Params that each call sets */
	Param *sought;		/* optional: one through which core's SubPlan says what an ANY seeks */

	/*
	 * What is kept of each row of the pass, as expressions of its columns: the keys, and then the
	 * values.  The keys that correlate the subquery come first, and those that an ANY seeks follow.
	 */
	List *columns;
	List *operators; /* OidList: the equality for each key */
	List *collations;

	/* These read a batch of the parameters followed by the values, which are NULL for no row. */
	List *call_keys; /* what a call's correlating keys are */
	Expr *result;	 /* of a scalar subquery */

	bool call_reads_all; /* has a call that ran to its end read all that the pass would? */
	bool may_be_endless; /* might the rows that the pass reads have no end? */

	bool is_indexed; /* does a call read only the rows of its key? */
	double call_ns;	 /* predicted */
	double pass_ns;
	double expected_calls;
} HwcSubqueryPlan;

static inline const HwcSubqueryPlan *
hwc_subquery_plan(const HwcNode *node)
{
	return node->data;
}

extern const HwcOperator hwc_subquery_operator;
extern const HwcNodeMethods hwc_subquery_methods;

/* For hwc_subquery_hook. */
extern HwcSubquery *hwc_subquery_of(PlanState *top);

extern void hwc_predict_subquery(struct HwcWork *work);

/* The time that keeping the results of a pass adds to it. */
extern double hwc_keeping_ns(const HwcSubqueryPlan *data, const Plan *pass);

#endif
