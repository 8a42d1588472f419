/*
 * cost.c
 *	  The figures of Index Scan, Index Only Scan and HwcIndexScan.
 */
#include "postgres.h"

#include <math.h>

#include "access/nbtree.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"

#include "inspect/inspect.h"
#include "model/walk.h"
#include "ops/index_scan/index_scan.h"
#include "types/type.h"

#define ROWS_WORTH_A_SAMPLE 10000

/* The entries that the index conditions select, which the plan gives only after the filter. */
static double
count_entries(const HwcWork *work, Oid index, const HwcRelationSize *table, List *conditions)
{
	const Plan *plan = work->plan;
	double matches;
	double affordable;

	if (work->actual || hwc_work_filter(work) == NIL)
		return hwc_predict_examined(work);
	matches = hwc_index_matches(index, table, conditions);
	if (matches >= 0)
		return Max(work->rows, hwc_scan_passes(work) * work->request.fraction * matches);

	/* The planner charged cpu_tuple_cost for each entry, so its cost bounds their number. */
	affordable = (plan->total_cost - plan->startup_cost) / Max(cpu_tuple_cost, 1e-6);
	return Max(work->rows, Min(hwc_predict_examined(work),
							   work->request.loops * work->request.fraction * affordable));
}

/* The catalog does not know of the changes since the last VACUUM, but the cache's sample does. */
static double
all_visible_share(const HwcWork *work, const HwcRelationSize *table)
{
	HwcOutlook *outlook = work->predictor->prediction->cache.outlook;
	const HwcTableOutlook *sampled =
		outlook && work->rows >= ROWS_WORTH_A_SAMPLE ? hwc_outlook_table(outlook, table->id) : NULL;

	return sampled ? Min(sampled->all_visible, table->all_visible) : table->all_visible;
}

/* A list of values is searched for one by one. */
static double
searches_per_loop(List *conditions)
{
	double searches = 1;
	ListCell *cell;

	foreach(cell, conditions)
	{
		const ScalarArrayOpExpr *search = lfirst(cell);
		const Const *list = IsA(search, ScalarArrayOpExpr) ? lsecond(search->args) : NULL;

		if (list != NULL && IsA(list, Const) && !list->constisnull)
		{
			ArrayType *values = DatumGetArrayTypeP(list->constvalue);

			searches = fmax(searches, ArrayGetNItems(ARR_NDIM(values), ARR_DIMS(values)));
		}
	}
	return searches;
}

/* A search tests and saves all matches in its leaf, also if a LIMIT then takes only the first. */
static void
predict_unused_entries(HwcWork *work, const HwcIndexFigures *visits, List *conditions)
{
	double in_leaf = Min(work->plan->plan_rows, visits->index.tuples / visits->index.pages / 2);
	double unused = work->request.loops * in_leaf - visits->entries;

	if (work->request.fraction >= 1 || unused <= 0)
		return;
	hwc_formula_execute(work->formula, unused, "unused entries", HWC_FIG_OPERATOR);
	hwc_predict_expression(work, (Node *) conditions, unused);
}

/*
 * Without a condition on its first column, a search tests the whole index.  PostgreSQL 18 may
 * instead search once for each value of that column.
 */
static void
predict_skipping(HwcWork *work, const HwcIndexFigures *visits, List *conditions)
{
	const double *figures = work->formula->figures;
	Bitmapset *columns = hwc_attributes_of((Node *) conditions, INDEX_VAR);
	double loops = work->request.loops * work->request.fraction;
	double searches = 0;

	if (bms_is_empty(columns) || bms_is_member(1, columns))
		return;
#ifdef SK_BT_SKIP
	searches = hwc_index_first_values(visits->index.id, &visits->table);
#endif
	if (searches > 0 &&
		searches * figures[HWC_FIG_INDEX_SEARCH] < visits->index.tuples * figures[HWC_FIG_OPERATOR])
	{
		HwcScanFigures skips = hwc_scan_figures(work);

		skips.loops = loops * searches;
		skips.keys_in_order = 0;
		skips.pages_read = 0;
		hwc_cost_bitmap_index_scan(work->formula, &skips, &visits->index, 0);
	}
	else
		hwc_formula_execute(work->formula, loops * visits->index.tuples, "unused entries",
							HWC_FIG_OPERATOR);
}

/* The caller has set "index_only" and "access". */
static void
predict_visits(HwcWork *work, Oid index, List *conditions, HwcIndexFigures visits)
{
	HwcScanFigures scan = hwc_scan_figures(work);

	visits.table = hwc_table_size(work->predictor, ((Scan *) work->plan)->scanrelid);
	visits.index = hwc_index_size(index, &visits.table);
	visits.clustered = hwc_index_order(index, &visits.table);
	visits.fetches = visits.entries = count_entries(work, index, &visits.table, conditions);
	if (visits.index_only && !work->actual)
		visits.table.all_visible = all_visible_share(work, &visits.table);
	if (visits.index_only)
		visits.fetches = work->actual ? work->actual->heap_fetches
									  : visits.entries * (1 - visits.table.all_visible);

	hwc_predict_expression(work, (Node *) conditions, scan.loops);
	if (hwc_is_for_report(work))
	{
		double searches = searches_per_loop(conditions);

		predict_skipping(work, &visits, conditions);
		if (!work->batched)
			predict_unused_entries(work, &visits, conditions);
		scan.loops *= searches;
		scan.keys_in_order = searches > 1 ? 0 : scan.keys_in_order;
	}
	hwc_cost_index_scan(work->formula, &scan, &visits);
	hwc_predict_tuples(work, visits.entries);
}

void
hwc_predict_core_index_scan(HwcWork *work)
{
	const IndexScan *plain = (const IndexScan *) work->plan;
	const IndexOnlyScan *only = (const IndexOnlyScan *) work->plan;
	HwcIndexFigures visits = {.index_only = IsA(work->plan, IndexOnlyScan),
							  .access = HWC_ACCESS_DEPENDENT};

	if (visits.index_only)
		predict_visits(work, only->indexid, only->indexqual, visits);
	else
		predict_visits(work, plain->indexid, plain->indexqual, visits);
}

/* Does a join look up keys that hwc's own reader handles?  This does not check the index. */
static bool
has_direct_keys(const HwcIndexScanPlan *data)
{
	ListCell *cell;

	foreach(cell, data->keys)
		if (!IsA(lfirst(cell), OpExpr) ||
			!hwc_is_integer_equality(((OpExpr *) lfirst(cell))->opfuncid))
			return false;
	return data->params != NIL;
}

/* It makes the same visits as core's scan, but the cache misses of a batch overlap. */
void
hwc_predict_index_scan(HwcWork *work)
{
	const HwcIndexScanPlan *data = work->data;
	HwcIndexFigures visits = {.index_only = data->columns != NIL,
							  .access = has_direct_keys(data) ? HWC_ACCESS_PREFETCHED
															  : HWC_ACCESS_DEPENDENT};
	HwcScanFigures scan = hwc_scan_figures(work);
	ListCell *cell;

	predict_visits(work, data->index, data->keys, visits);
	foreach(cell, data->more_indexes)
	{
		HwcRelationSize table = hwc_table_size(work->predictor, ((Scan *) work->plan)->scanrelid);
		HwcRelationSize index = hwc_index_size(lfirst_oid(cell), &table);

		hwc_cost_bitmap_index_scan(work->formula, &scan, &index, 0);
	}
}
