/*
 * cost.c
 *	  The figures of Seq Scan and HwcScan.
 *
 * HwcScan's rows come partly from the heap and partly from the cache, and each part is priced as a
 * scan of its own.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"

#include "inspect/inspect.h"
#include "model/walk.h"
#include "ops/replace.h"
#include "ops/scan/scan.h"

static HwcScanNeeds
needs_of(const HwcWork *work, const HwcRelationSize *table)
{
	HwcCacheView cache = work->predictor->prediction->cache;
	double sharers = work->plan->parallel_aware ? work->request.processes : 1;
	HwcScanNeeds needs = {
		.table = *table,
		.varno = ((const Scan *) work->plan)->scanrelid,
		.conditions = hwc_with_cached_results(cache, table->id, hwc_work_filter(work)),
		.outputs = hwc_with_cached_results(cache, table->id, hwc_work_outputs(work)),
		.passed = hwc_share(work->plan->plan_rows * sharers, table->tuples),
		.kept = work->request.kept};
	ListCell *cell;

	foreach(cell, needs.outputs)
		if (bms_is_member(lfirst_node(TargetEntry, cell)->resno, work->request.filtered_columns))
			needs.keys = lappend(needs.keys, lfirst(cell));
	return needs;
}

/* After a run, the counts of pages replace the estimates. */
static HwcCachedFigures
cached_figures(const HwcWork *work, const HwcScanNeeds *needs)
{
	const HwcActual *actual = work->actual;
	HwcCachedFigures cached = hwc_cached_figures(work->predictor->prediction->cache, needs);

	if (actual != NULL)
	{
		double served = actual->cached_pages + actual->skipped_pages;

		cached.share = served / Max(served + actual->heap_pages, 1);
		cached.skipped = actual->skipped_pages / Max(served, 1);
		cached.fetched = 0;
		if (actual->filled_pages > 0)
			cached.filled_values = actual->filled_pages / Max(served + actual->heap_pages, 1) *
								   hwc_values_to_fill(needs);
	}
	return cached;
}

static int
count_columns(List *exprs, const HwcScanNeeds *needs)
{
	return bms_num_members(hwc_attributes_of((Node *) exprs, (int) needs->varno));
}

static int
count_numerics(List *outputs)
{
	int count = 0;
	ListCell *cell;

	foreach(cell, outputs)
		count += exprType((Node *) lfirst_node(TargetEntry, cell)->expr) == NUMERICOID;
	return count;
}

/* The conditions and the outputs, for so many tuples from the cache. */
static void
predict_cached_values(HwcWork *work, const HwcScanNeeds *needs, double tuples)
{
	List *outputs = needs->outputs;
	double passed = Min(work->actual ? work->rows : work->rows / work->request.kept, tuples);
	List *decoded = NIL;
	double encoded = 0;
	double left;
	ListCell *cell;

	foreach(cell, needs->conditions)
		if (hwc_is_tested_encoded(lfirst(cell), needs->table.id))
			encoded++;
		else
			decoded = lappend(decoded, lfirst(cell));
	left =
		tuples * pow(hwc_share(passed, tuples), encoded / Max(list_length(needs->conditions), 1));

	hwc_formula_execute(work->formula,
						tuples * encoded + left * count_columns(decoded, needs) +

							work->rows * count_columns(outputs, needs),
						"cached values", HWC_FIG_CACHED_VALUE);
	if (hwc_is_for_report(work) && work->rows < tuples / 2)
		hwc_cost_scattered_values(work->formula, work->rows, tuples, count_columns(outputs, needs));
	hwc_predict_conditions(work, decoded, left, passed);
	hwc_predict_expression(work, (Node *) outputs, work->rows);

	/* The cache has numerics as scaled integers, and a parent that reads rows needs them whole. */
	if (!work->request.feeds_batches)
		hwc_cost_operations(work->formula, HWC_OPERATION_NUMERIC,
							work->rows * count_numerics(outputs) / 2, false);
	if (work->request.packed && hwc_returns_whole_tuples(work->predictor, work->plan))
		hwc_formula_execute(work->formula, 2 * work->rows * list_length(outputs), "columns",
							HWC_FIG_COLUMN);
}

void
hwc_predict_scan(HwcWork *work)
{
	HwcRelationSize table = hwc_table_size(work->predictor, ((Scan *) work->plan)->scanrelid);
	HwcScanFigures scan = hwc_scan_figures(work);
	double tuples = work->actual ? work->actual->examined
								 : hwc_scan_passes(work) * work->request.fraction * table.tuples;
	HwcWork from_heap = *work;

	if (work->batched)
	{
		HwcScanNeeds needs = needs_of(work, &table);
		HwcCachedFigures cached = cached_figures(work, &needs);
		HwcWork from_cache = *work;

		work->formula->has_encoded_values = hwc_is_for_report(work) && cached.share > 0.5;
		from_cache.rows *= cached.share;
		from_heap.rows -= from_cache.rows;
		hwc_cost_cached_scan(work->formula, &scan, &table, &cached, tuples);
		if (cached.share > 0)
			predict_cached_values(&from_cache, &needs,
								  tuples * cached.share * (1 - cached.skipped));
		tuples *= 1 - cached.share;
	}
	hwc_cost_table_scan(work->formula, &scan, &table, tuples);
	if (hwc_is_for_report(work) && !work->batched)
		hwc_cost_wide_tuples(work->formula, &table, tuples);
	hwc_predict_tuples(&from_heap, tuples);
}

/* How many rows each condition drops is not known, so half are taken to pass them all. */
static double
price_filter(Plan *scan, const HwcPlace *place, bool batched)
{
	HwcFormula formula;

	hwc_formula_init(&formula, hwc_figures());
	hwc_predict_conditions(
		&(HwcWork){
			.predictor = place->survey, .plan = scan, .batched = batched, .formula = &formula},
		scan->qual, 1, 0.5);
	return hwc_formula_ns(&formula);
}

double
hwc_price_scan_filter(Plan *scan, const HwcPlace *place)
{
	return price_filter(scan, place, true);
}

double
hwc_filter_gain_ns(Plan *scan, const HwcPlace *place)
{
	return Max(price_filter(scan, place, false) - price_filter(scan, place, true), 0);
}
