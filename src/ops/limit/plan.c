/*
 * plan.c
 *	  Decides whether a Limit becomes an HwcLimit.
 */
#include "postgres.h"

#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "ops/limit/late.h"
#include "ops/limit/limit.h"
#include "ops/limit/pushdown.h"
#include "ops/replace.h"
#include "ops/single_rows.h"
#include "settings.h"

/* Core skips fewer rows in less time than batches take to set up. */
#define MIN_SKIPPED_ROWS 256

static bool
skips_many_rows(const Limit *limit)
{
	const Const *offset = (const Const *) limit->limitOffset;

	return offset != NULL && (hwc_force || (IsA(offset, Const) && !offset->constisnull &&
											DatumGetInt64(offset->constvalue) >= MIN_SKIPPED_ROWS));
}

/* A join would stay with core in that case, and still gain from narrower rows. */
static bool
reads_single_rows(Limit *limit, const HwcPlace *place)
{
	Plan *child = outerPlan(limit);

	return (limit->limitCount != NULL || place->lazy) && !IsA(child, NestLoop) &&
		   !IsA(child, MergeJoin) && !IsA(child, HashJoin) && hwc_gives_single_rows(child);
}

static const char *
refusal_of(Limit *limit, const HwcPlace *place)
{
	Node *bounds = (Node *) list_make2(limit->limitOffset, limit->limitCount);

	if (!hwc_scan_enabled)
		return "hwc.enable_scan is off";
	if (place->cursor_reaches)
		return "a cursor may scroll it or ask for its current row";
	if (contain_subplans(bounds) || contain_volatile_functions(bounds) ||
		hwc_uses_record((Node *) limit->plan.targetlist))
		return "its count is volatile or has a correlated subquery, or it returns a record";
	if (!hwc_keys_are_harmless(&limit->plan, limit->uniqNumCols, limit->uniqColIdx,
							   limit->uniqOperators, limit->uniqCollations))
		return "comparing its ties could raise an error";
	if (!hwc_force && reads_single_rows(limit, place))
		return "its input would come one row at a time";
	return NULL;
}

static CustomScan *
make_limit(Limit *limit, List *late, const HwcPlace *place)
{
	HwcLimitPlan data = {
		.offset = (Expr *) limit->limitOffset, .count = (Expr *) limit->limitCount, .late = late};

	for (int k = 0; k < limit->uniqNumCols; k++)
	{
		data.tie_columns = lappend_int(data.tie_columns, limit->uniqColIdx[k]);
		data.tie_operators = lappend_oid(data.tie_operators, limit->uniqOperators[k]);
		data.tie_collations = lappend_oid(data.tie_collations, limit->uniqCollations[k]);
	}
	return hwc_make_node(&limit->plan, &hwc_limit_operator, &data, place);
}

static Plan *
replace(Plan *plan, const HwcPlace *place)
{
	Limit *limit = (Limit *) plan;
	const char *refusal = refusal_of(limit, place);
	List *late;

	if (refusal != NULL)
		return hwc_refuse(plan, refusal);
	if (!hwc_loops_may_be_brief(place->survey, plan) &&
		(late = hwc_defer_columns(limit, place)) != NIL)
		return &make_limit(limit, late, place)->scan.plan;
	if (!skips_many_rows(limit) && !(place->feeds_batches && hwc_may_give_batches(outerPlan(plan))))
		return hwc_refuse(plan, "it skips few rows, and does not stand between two of hwc's nodes");
	return hwc_if_faster(plan, make_limit(limit, NIL, place), place);
}

static bool
has_trait(const Plan *plan, HwcTrait trait)
{
	return trait == HWC_RESTARTS_SLOWLY ||
		   (trait == HWC_MAY_GIVE_BATCHES && hwc_may_give_batches(outerPlan(plan)));
}

static const HwcPlanField fields[] = {
	HWC_EXPR_FIELD(HwcLimitPlan, offset),
	HWC_EXPR_FIELD(HwcLimitPlan, count),
	HWC_NODE_FIELD(HwcLimitPlan, tie_columns),
	HWC_NODE_FIELD(HwcLimitPlan, tie_operators),
	HWC_NODE_FIELD(HwcLimitPlan, tie_collations),
	HWC_NODE_FIELD(HwcLimitPlan, late),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_limit_operator = {
	.custom_scan = {"HwcLimit", hwc_node_create},
	.totals = "scan",
	.methods = &hwc_limit_methods,
	.fields = fields,
	.data_size = sizeof(HwcLimitPlan),
	.replaces = {T_Limit},
	.replace = replace,
	.has_trait = has_trait,
	.predict_core = hwc_predict_core_limit,
	.prepare_statement = hwc_push_limits_down,
	.predict = hwc_predict_limit,
};
