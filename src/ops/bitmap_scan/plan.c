/*
 * plan.c
 *	  Decides whether a Bitmap Heap Scan becomes an HwcBitmapScan.
 */
#include "postgres.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "inspect/operands.h"
#include "inspect/worker_safety.h"
#include "ops/bitmap_scan/bitmap_scan.h"
#include "ops/divide.h"
#include "ops/index_scan/plan.h"
#include "ops/scan/scan.h"

static Plan *
replace(Plan *plan, const HwcPlace *place)
{
	BitmapHeapScan *bitmap = (BitmapHeapScan *) plan;
	const char *refusal = hwc_index_refusal_at(place);
	CustomScan *node;

	if (refusal || (refusal = hwc_table_refusal(&bitmap->scan, place)) != NULL)
		return hwc_refuse(plan, refusal);
	if (!hwc_expr_is_harmless_after((Node *) bitmap->bitmapqualorig, NULL,
									hwc_key_operands(plan)) ||
		!hwc_runs_in_batches((Node *) bitmap->bitmapqualorig))
		return hwc_refuse(plan, "its index conditions cannot be checked in batches");

	node = hwc_make_scan(&bitmap->scan, &hwc_bitmap_scan_operator,
						 &(HwcBitmapScanPlan){.recheck = bitmap->bitmapqualorig}, place);
	return hwc_if_faster(plan, node, place);
}

static bool
has_trait(const Plan *plan, HwcTrait trait)
{
	return trait == HWC_MAY_GIVE_BATCHES;
}

/* The first input of an AND or an OR makes the bitmap that the others are merged into. */
static Plan *
in_shared_memory(const Plan *bitmap)
{
	Plan *copy = hwc_copy_node(bitmap);
	Plan **first;

	if (IsA(copy, BitmapIndexScan))
	{
		((BitmapIndexScan *) copy)->isshared = true;
		return copy;
	}
	if (IsA(copy, BitmapOr))
		((BitmapOr *) copy)->isshared = true;
	first = linitial(hwc_plan_children(copy));
	*first = in_shared_memory(*first);
	return copy;
}

static Plan *
divide(Plan *plan, const HwcSplit *split, HwcDivision *division)
{
	Plan *part = hwc_divide_scan(plan, split, division);

	if (part == NULL || !hwc_one_worker_may_run(outerPlan(plan), division->statement))
		return NULL;
	outerPlan(part) = in_shared_memory(outerPlan(plan));
	return part;
}

static const HwcPlanField fields[] = {
	HWC_EXPR_FIELD(HwcBitmapScanPlan, recheck),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_bitmap_scan_operator = {
	.custom_scan = {"HwcBitmapScan", hwc_node_create},
	.totals = "scan",
	.methods = &hwc_bitmap_scan_methods,
	.fields = fields,
	.data_size = sizeof(HwcBitmapScanPlan),
	.replaces = {T_BitmapHeapScan},
	.replace = replace,
	.has_trait = has_trait,
	.predict_core = hwc_predict_bitmap_scan,
	.divide = divide,
	.predict = hwc_predict_bitmap_scan,
};
