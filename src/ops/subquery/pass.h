/*
 * pass.h
 *	  Derives from a subquery's plan the one that computes it for all keys.
 */
#ifndef HWC_OPS_SUBQUERY_PASS_H
#define HWC_OPS_SUBQUERY_PASS_H

#include "ops/subquery/key_source.h"
#include "ops/subquery/subquery.h"

/*
 * Returns the pass, of core's nodes, and fills in all of the plan data but the times.  For a
 * subquery that core hashes that is its own plan, and otherwise a new one.  NULL if there is none.
 */
extern Plan *hwc_derive_pass(const HwcMention *mention, const HwcPlace *place,
							 HwcSubqueryPlan *data);

#endif
