/*
 * plan.c
 *	  Makes an HwcShare above a serial plan.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "inspect/worker_safety.h"
#include "model/groups.h"
#include "ops/share/share.h"
#include "types/type.h"

/* Shares are about equal if each is so many times as large as the largest group. */
#define MIN_GROUPS_PER_SHARE 32

/* A grouping could give each process other values, such as those of its groups' first rows. */
static bool
has_grouping(Plan *plan)
{
	NodeTag kind = hwc_kind_of(plan);
	ListCell *cell;

	check_stack_depth();
	foreach(cell, hwc_plan_children(plan))
		if (has_grouping(*(Plan **) lfirst(cell)))
			return true;
	return kind == T_Agg || kind == T_Group || kind == T_SetOp || kind == T_Unique;
}

/* Rows that are equal in all keys are equal in one, and the hash of one is the quickest. */
static HwcSharePlan
choose_key(const Plan *original, const HwcSplit *split, const HwcDivision *division)
{
	HwcSharePlan data = {.nshares = division->workers + parallel_leader_participation};
	double smallest = original->plan_rows / (MIN_GROUPS_PER_SHARE * data.nshares);

	for (int k = 0; k < list_length(split->columns); k++)
	{
		AttrNumber column = (AttrNumber) list_nth_int(split->columns, k);
		Var *key = makeVarFromTargetEntry(OUTER_VAR, list_nth(original->targetlist, column - 1));
		Oid equality = list_nth_oid(split->operators, k);
		Oid collation = list_nth_oid(split->collations, k);
		double largest =
			hwc_estimate_largest_group(division->survey, original, bms_make_singleton(column));

		if (largest >= smallest || !hwc_can_hash(equality, key->vartype) ||
			!hwc_keys_are_harmless(original, 1, &column, &equality, &collation))
			continue;
		smallest = largest;
		data.key = key;
		data.equality = equality;
		data.collation = collation;
	}
	return data;
}

Plan *
hwc_add_share(Plan *serial, const HwcPlace *place, const HwcSplit *split, HwcDivision *division)
{
	const HwcSite *site = hwc_site_of(serial, division);
	HwcSharePlan data;
	Plan like;

	if (site == NULL || !hwc_workers_may_repeat(serial, division->statement) ||
		has_grouping(serial) || (data = choose_key(site->original, split, division)).key == NULL)
		return NULL;
	like = hwc_plan_above(serial, T_CustomScan);
	like.parallel_aware = true;
	like.plan_rows /= division->processes;
	return hwc_enter_division(&hwc_make_node(&like, &hwc_share_operator, &data, place)->scan.plan,
							  division);
}

static const HwcPlanField fields[] = {
	HWC_EXPR_FIELD(HwcSharePlan, key),
	HWC_SCALAR_FIELD(HwcSharePlan, equality),
	HWC_SCALAR_FIELD(HwcSharePlan, collation),
	HWC_SCALAR_FIELD(HwcSharePlan, nshares),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_share_operator = {
	.custom_scan = {"HwcShare", hwc_node_create},
	.totals = HWC_EXCHANGE_TOTALS,
	.methods = &hwc_share_methods,
	.fields = fields,
	.data_size = sizeof(HwcSharePlan),
	.predict = hwc_predict_share,
};
