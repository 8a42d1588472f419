/*
 * scans.c
 *	  Prices core's paths for one relation as hwc would run them.
 *
 * A sequential scan is priced by what the column cache holds.  Its columns are loaded only for the
 * rows that pass a join's key filter, so that part of the price is kept apart.  indexes.c prices
 * the paths that search an index.
 */
#include "postgres.h"

#include <math.h>

#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"

#include "expr/expr.h"
#include "inspect/operands.h"
#include "model/walk.h"
#include "ops/limit/late.h"
#include "plan/paths/prices.h"

/* A subquery's results are kept, or computed for all rows at once, so no row takes longer. */
#define MAX_SUBQUERY_NS 1000

/* A page that is in no cache at all, from a fast disk */
#define COLD_PAGE_NS 7000

/* Stock takes at least this many times as long as hwc does over a plan that reads the heap. */
#define STOCK_RATIO 2.5

double
hwc_price_condition(PlannerInfo *root, Node *condition)
{
	QualCost cost;
	QualCost once;
	double ns;
	ListCell *cell;

	cost_qual_eval_node(&cost, condition, root);
	if (contain_subplans(condition))
		return Min(cost.per_tuple * HWC_ROW_COST_NS, MAX_SUBQUERY_NS);

	/* hwc evaluates these once. */
	cost_qual_eval(&once, hwc_stable_operands(list_make1(condition)), root);
	cost.per_tuple -= once.per_tuple;
	fix_opfuncids(condition);
	if (!hwc_runs_in_batches(condition))
		return FIGURE(ROW) + cost.per_tuple * HWC_ROW_COST_NS;

	ns = cost.per_tuple * HWC_BATCH_COST_NS;
	foreach(cell, pull_var_clause(condition, PVC_RECURSE_PLACEHOLDERS))
		if (hwc_operation_on(exprType(lfirst(cell))) == HWC_OPERATION_STRING)
			ns += FIGURE(BATCH_TEXT);
	return ns;
}

/*
 * For one row.  Only what all conditions let through is known, so each has an equal part in that.
 */
static double
conditions_ns(PlannerInfo *root, const HwcScanNeeds *needs, bool are_cached)
{
	double passed = pow(needs->passed, 1.0 / Max(list_length(needs->conditions), 1));
	double left = 1;
	double encoded_ns = 0;
	List *decoded = NIL;
	ListCell *cell;

	foreach(cell, needs->conditions)
		if (are_cached && hwc_is_tested_encoded(lfirst(cell), needs->table.id))
		{
			encoded_ns += FIGURE(CACHED_VALUE);
			left *= passed;
		}
		else
			decoded = lappend(decoded, lfirst(cell));
	foreach(cell, decoded)
	{
		encoded_ns += left * (FIGURE(BATCH_COLUMN) + hwc_price_condition(root, lfirst(cell)));
		left *= passed;
	}
	return encoded_ns;
}

/* What a page takes, on average, beyond one in shared buffers. */
static double
page_read_ns(const RelOptInfo *rel)
{
	return (1 - hwc_share(NBuffers, rel->pages)) * BLCKSZ / FIGURE(FILE_READ) +
		   (1 - hwc_share(effective_cache_size, rel->pages)) * COLD_PAGE_NS;
}

static double
heap_scan_ns(PlannerInfo *root, const RelOptInfo *rel, const HwcScanNeeds *needs)
{
	return needs->table.pages * (2 * BLCKSZ / FIGURE(SEQUENTIAL) + page_read_ns(rel)) +
		   needs->table.tuples *
			   (FIGURE(BATCH_SCAN_ROW) + FIGURE(BATCH_COLUMN) + conditions_ns(root, needs, false));
}

double
hwc_price_fetch(const RelOptInfo *rel, double clustered)
{
	double missed = hwc_share(rel->pages, FIGURE(LLC_SIZE) / BLCKSZ);

	return FIGURE(BATCH_INDEX_ROW) +
		   (1 - clustered) * (FIGURE(BUFFER) + missed * FIGURE(MEMORY_LATENCY) + page_read_ns(rel));
}

static double
cached_scan_ns(PlannerInfo *root, const HwcScanNeeds *needs, const HwcCachedFigures *cached)
{
	HwcCachedFigures without_fetches = *cached;
	HwcFormula formula;

	without_fetches.fetched = 0;
	hwc_formula_init(&formula, hwc_figures());
	hwc_cost_cached_scan(&formula, &(HwcScanFigures){.batched = true, .buffers = NBuffers},
						 &needs->table, &without_fetches, needs->table.tuples);
	return hwc_formula_ns(&formula) + needs->table.tuples * cached->share * (1 - cached->skipped) *
										  conditions_ns(root, needs, true);
}

static HwcScanWay
price_sequential_scan(PlannerInfo *root, Path *path, const HwcScanNeeds *needs, HwcCacheView cache)
{
	const RelOptInfo *rel = path->parent;
	HwcCachedFigures cached = hwc_cached_figures(cache, needs);
	double heap_ns = heap_scan_ns(root, rel, needs);
	HwcScanWay way = {.path = path,
					  .ns = HWC_BATCH_SETUP_ROWS * FIGURE(ROW) + (1 - cached.share) * heap_ns,
					  .row_ns = list_length(rel->reltarget->exprs) * FIGURE(BATCH_COLUMN)};

	if (cached.share == 0)
		return way;
	way.ns += cached_scan_ns(root, needs, &cached);

	/* Columns that few rows need are not cached, but fetched from the heap. */
	if (cached.fetched > 0)
		way.row_ns += cached.share * hwc_price_fetch(rel, 0);

	if (cache.moment == HWC_CACHE_FILLED)
	{
		HwcCachedFigures next;

		cache.moment = HWC_CACHE_FILLING;
		next = hwc_cached_figures(cache, needs);
		way.fill_ns = (cached.share - next.share) * heap_ns +
					  next.filled_values * needs->table.tuples * FIGURE(CACHE_FILL);
	}
	return way;
}

static List *
add_way(List *ways, HwcScanWay way)
{
	return lappend(ways, memcpy(palloc(sizeof(way)), &way, sizeof(way)));
}

/* The columns that a level sorts by or computes with, as opposed to those that it only returns. */
static List *
worked_columns(const PlannerInfo *root)
{
	List *worked = NIL;
	ListCell *cell;

	foreach(cell, root->processed_tlist)
	{
		TargetEntry *entry = lfirst(cell);

		if (entry->ressortgroupref != 0 || !IsA(entry->expr, Var))
			worked = list_concat(worked,
								 pull_var_clause((Node *) entry->expr, PVC_RECURSE_PLACEHOLDERS));
	}
	return worked;
}

/* What a table's scan returns, without the columns that a Limit is going to fetch itself. */
static List *
outputs_of(const PlannerInfo *root, const RelOptInfo *rel, Oid table)
{
	const Const *count = (const Const *) root->parse->limitCount;
	HwcPageFigures page = {.carried = rel->rows, .table_pages = rel->pages};
	List *worked;
	List *outputs = NIL;
	ListCell *cell;

	/* Core sets limit_tuples only for constant bounds right above the sort. */
	if (root->limit_tuples <= 0 || root->parse->hasSubLinks || rel->reloptkind != RELOPT_BASEREL ||
		bms_membership(root->all_baserels) != BMS_SINGLETON || !IsA(count, Const))
		return rel->reltarget->exprs;

	page.fetched = (double) DatumGetInt64(count->constvalue);
	worked = worked_columns(root);
	foreach(cell, rel->reltarget->exprs)
	{
		Var *column = lfirst(cell);

		if (!IsA(column, Var) || column->varattno <= 0 || list_member(worked, column))
			outputs = lappend(outputs, column);
		else
			page.width += hwc_carried_width(table, column);
	}
	return hwc_fetching_last_pays(page) ? outputs : rel->reltarget->exprs;
}

static HwcScanNeeds
needs_of(PlannerInfo *root, const RelOptInfo *rel, HwcCacheView cache)
{
	Oid table = planner_rt_fetch(rel->relid, root)->relid;

	return (HwcScanNeeds){
		.table = {.id = table, .tuples = Max(rel->tuples, 1), .pages = Max(rel->pages, 1)},
		.varno = rel->relid,
		.conditions = hwc_with_cached_results(cache, table,
											  extract_actual_clauses(rel->baserestrictinfo, false)),
		.outputs = outputs_of(root, rel, table),
		.passed = hwc_share(rel->rows, rel->tuples),
		.kept = 1};
}

double
hwc_price_filter(PlannerInfo *root, const RelOptInfo *rel)
{
	HwcScanNeeds needs = needs_of(root, rel, (HwcCacheView){0});

	return conditions_ns(root, &needs, false);
}

/* The columns that join conditions read. */
static List *
join_keys(const RelOptInfo *rel)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, rel->reltarget->exprs)
	{
		const Var *column = lfirst(cell);

		if (rel->reloptkind == RELOPT_BASEREL && IsA(column, Var) &&
			bms_next_member(rel->attr_needed[column->varattno - rel->min_attr], 0) > 0)
			keys = lappend(keys, lfirst(cell));
	}
	return keys;
}

/* With all columns from the cache, and with only those that a key filter tests. */
static List *
add_sequential_scans(List *ways, PlannerInfo *root, RelOptInfo *rel, HwcCacheView cache)
{
	Path *path = create_seqscan_path(root, rel, NULL, 0);
	HwcScanNeeds needs = needs_of(root, rel, cache);

	ways = add_way(ways, price_sequential_scan(root, path, &needs, cache));
	needs.keys = join_keys(rel);
	needs.kept = 1 / needs.table.tuples;
	if (needs.keys == NIL || list_length(needs.keys) == list_length(needs.outputs))
		return ways;
	return add_way(ways, price_sequential_scan(root, path, &needs, cache));
}

static bool
is_plain_table(PlannerInfo *root, const RelOptInfo *rel)
{
	const RangeTblEntry *entry = IS_SIMPLE_REL(rel) ? planner_rt_fetch(rel->relid, root) : NULL;

	return entry != NULL && entry->rtekind == RTE_RELATION && !entry->inh &&
		   entry->tablesample == NULL && rel->fdwroutine == NULL;
}

/* Any path without parameters.  Its time is negative if it is another extension's. */
static HwcScanWay
price_path(PlannerInfo *root, Path *path, HwcCacheView cache)
{
	HwcScanWay way = {.path = path,
					  .row_ns = list_length(path->pathtarget->exprs) * FIGURE(BATCH_COLUMN)};
	ListCell *cell;

	if (IsA(path, CustomPath) || IsA(path, ForeignPath))
		return (HwcScanWay){.ns = -1};
	if (path->pathtype == T_SeqScan)
	{
		HwcScanNeeds needs = needs_of(root, path->parent, cache);

		return price_sequential_scan(root, path, &needs, cache);
	}
	if (!IsA(path, AppendPath))
	{
		way.ns = is_plain_table(root, path->parent) ? hwc_price_index_scan(root, path) : -1;
		if (way.ns < 0)
			way.ns = path->total_cost * HWC_PLAN_COST_NS;
		return way;
	}

	foreach(cell, ((AppendPath *) path)->subpaths)
	{
		HwcScanWay member = price_path(root, lfirst(cell), cache);

		if (member.ns < 0)
			return member;
		way.ns += member.ns;
		way.fill_ns += member.fill_ns;
	}
	return way;
}

List *
hwc_price_scans(PlannerInfo *root, RelOptInfo *rel, HwcCacheView cache)
{
	bool is_table = is_plain_table(root, rel);
	bool offers_scan = is_table && enable_seqscan;
	List *ways = NIL;
	ListCell *cell;

	/* The list is sorted by core's costs, which choose among the paths of anything but a table. */
	foreach(cell, rel->pathlist)
	{
		Path *path = lfirst(cell);
		HwcScanWay way;

		if (path->param_info != NULL || hwc_path_is_disabled(path) ||
			(is_table && (IsA(path, GatherPath) || IsA(path, GatherMergePath))) ||
			(rel->rtekind != RTE_SUBQUERY && IsA(path, GatherPath)))
			continue;
		if (path->pathtype == T_SeqScan)
		{
			ways = add_sequential_scans(ways, root, rel, cache);
			offers_scan = false;
			continue;
		}
		if ((way = price_path(root, path, cache)).ns < 0)
			return NIL;
		ways = add_way(ways, way);
		if (!is_table || (list_length(ways) == 1 && !hwc_searches_only_btrees(root, path)))
			return ways;
	}
	return offers_scan ? add_sequential_scans(ways, root, rel, cache) : ways;
}

const HwcScanWay *
hwc_fastest_way(List *ways, double rows, double *ns)
{
	const HwcScanWay *fastest = NULL;
	ListCell *cell;

	foreach(cell, ways)
	{
		const HwcScanWay *way = lfirst(cell);
		double price = way->ns + rows * way->row_ns;

		if (fastest == NULL || price < *ns)
		{
			fastest = way;
			*ns = price;
		}
	}
	return fastest;
}

Path *
hwc_partial_scan(PlannerInfo *root, RelOptInfo *rel)
{
	int workers = rel->consider_parallel ? compute_parallel_worker(rel, rel->pages, -1,
																   max_parallel_workers_per_gather)
										 : 0;

	return workers > 0 ? create_seqscan_path(root, rel, NULL, workers) : NULL;
}

bool
hwc_filling_pays(double ns, double fill_ns, double unfilled_ns, double known_ns)
{
	return ns * HWC_PRICE_MARGIN < unfilled_ns &&
		   ns + fill_ns <= Max(STOCK_RATIO * unfilled_ns, known_ns);
}
