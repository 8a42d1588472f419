/*
 * plan.c
 *	  Decides whether a Bitmap Heap Scan becomes an HwcBitmapScan.
 */
#include "postgres.h"

#include "inspect/harm.h"
#include "inspect/operands.h"
#include "ops/bitmap_scan/bitmap_scan.h"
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
	.predict = hwc_predict_bitmap_scan,
};
