/*
 * cost.c
 *	  The prices of HwcAdaptiveScan's two ways, and its figures.
 */
#include "postgres.h"

#include <math.h>

#include "model/walk.h"
#include "ops/adaptive_scan/adaptive_scan.h"

/* Looking at the cache and starting its reader take about this long. */
#define PASS_SETUP_NS 200000.0

HwcAdaptivePrices
hwc_adaptive_prices(const HwcAdaptiveScanPlan *plan, HwcRelationSize table)
{
	HwcRelationSize index = hwc_index_size(linitial_oid(plan->indexes), &table);

	return (HwcAdaptivePrices){.plan = plan,
							   .table = table,
							   .look_ups = hwc_price_look_ups(&table, &index, false, NBuffers)};
}

static double
fetching_ns(const HwcAdaptivePrices *prices, double tuples, double pages)
{
	return tuples * prices->look_ups.tuple + pages * prices->look_ups.page;
}

double
hwc_adaptive_index_ns(const HwcAdaptivePrices *prices, HwcEntryCount count)
{
	const double *figures = hwc_figures()->values;
	double pages = prices->table.pages;
	double reading_ns = count.entries * prices->look_ups.entry;
	double bitmap_ns = count.entries * figures[HWC_FIG_GROUP_ROW];

	switch (prices->plan->use)
	{
		case HWC_USE_TUPLES:
			return reading_ns + fetching_ns(prices, count.entries, count.runs);
		case HWC_USE_ENTRIES:
			return count.entries * figures[HWC_FIG_INDEX_ROW] / 2 +
				   (1 - prices->table.all_visible) * fetching_ns(prices, count.entries, count.runs);
		case HWC_USE_UNION:
			return reading_ns + bitmap_ns +
				   fetching_ns(prices, count.entries, -pages * expm1(-count.runs / pages));
		case HWC_USE_INTERSECTION:
			break;
	}

	/* An intersection may leave no tuple to fetch. */
	return reading_ns + bitmap_ns;
}

double
hwc_adaptive_pass_ns(const HwcAdaptivePrices *prices, double cached_share)
{
	return PASS_SETUP_NS + hwc_price_pass(&prices->table, cached_share, NBuffers) +
		   prices->table.tuples * prices->plan->test_ns;
}

double
hwc_adaptive_cached_share(const HwcAdaptivePrices *prices, const Plan *pass, HwcCacheView cache)
{
	HwcWork work = {
		.plan = unconstify(Plan *, pass), .batched = true, .common = hwc_common_plan(pass)};
	Oid table = prices->table.id;
	HwcScanNeeds needs = {.table = prices->table,
						  .varno = ((const Scan *) pass)->scanrelid,
						  .conditions =
							  hwc_with_cached_results(cache, table, hwc_work_filter(&work)),
						  .outputs = hwc_with_cached_results(cache, table, hwc_work_outputs(&work)),
						  .passed = 1,
						  .kept = 1};

	return hwc_cached_figures(cache, &needs).share;
}

/* Only a report needs figures for the child that is not expected to run. */
void
hwc_predict_adaptive_scan(HwcWork *work)
{
	bool passes = ((const HwcAdaptiveScanPlan *) work->data)->expects_pass;

	hwc_predict_child(work, passes ? innerPlan(work->plan) : outerPlan(work->plan), work->request);
	if (work->predictor->prediction->nodes != NULL)
		hwc_predict_child(work, passes ? outerPlan(work->plan) : innerPlan(work->plan),
						  hwc_request(work, 0, 1));
}
