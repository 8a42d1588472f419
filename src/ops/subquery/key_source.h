/*
 * key_source.h
 *	  Finds a scan that gives every value which matters for one of a SubPlan's parameters.
 */
#ifndef HWC_OPS_SUBQUERY_KEY_SOURCE_H
#define HWC_OPS_SUBQUERY_KEY_SOURCE_H

#include "ops/replace.h"

/* Where a SubPlan is mentioned. */
typedef struct HwcMention
{
	SubPlan *subplan;
	List *path; /* the node whose expression it is, and then that node's ancestors */
	bool is_only_one;
} HwcMention;

typedef struct HwcKeySource
{
	Param *parameter;
	Plan *scan;	   /* harmless and sequential, with one column */
	double tuples; /* of its table */

	/*
	 * Does it lack values of rows that a later join drops?  Those get the answer for no rows, on
	 * which their node's other expressions might raise an error.
	 */
	bool needs_risk;
} HwcKeySource;

/* The best HwcKeySource for each of the parameters that has one. */
extern List *hwc_find_key_sources(const HwcMention *mention, List *parameters,
								  const HwcPlace *place);

/* The one for an expression, if that is a parameter which has one; or NULL. */
extern const HwcKeySource *hwc_key_source_for(List *sources, const Expr *value);

#endif
