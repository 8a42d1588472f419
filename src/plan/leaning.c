/*
 * leaning.c
 *	  Changes core's costs for the length of one planning.
 *
 * Two leanings merely make indexes, or reading in order, dearer.  The one for the cache sets each
 * cost to about what hwc's operators take, and offers every table that is cached as a sequential
 * scan at the model's price.  Hashing a row then costs ten times as much as probing with one, as it
 * does behind a key filter, so core also puts the large cached table on the probe side.
 *
 * Only costs are changed, so the user's enable_* settings hold as they are.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "optimizer/restrictinfo.h"

#include "inspect/inspect.h"
#include "model/walk.h"
#include "plan/composite_keys.h"
#include "plan/leaning.h"

/* A leaning steers core away from scans, or from indexes, by raising their costs so many times. */
#define LEANING 6

/* The unit of the costs for the cache.  In it, the default cpu_operator_cost is about right. */
#define COST_NS 400

/* Set during a planning for the cache */
static HwcLeaning *cache_leaning;

static set_rel_pathlist_hook_type previous_pathlist_hook;

/* The nanoseconds of a condition that is tested on decoded values, with its subqueries. */
static double
decoded_test_ns(PlannerInfo *root, Node *condition)
{
	const double *figures = hwc_figures()->values;
	QualCost cost;
	double ns;
	ListCell *cell;

	cost_qual_eval_node(&cost, condition, root);
	ns = cost.per_tuple * COST_NS;
	foreach(cell, pull_var_clause(condition, PVC_RECURSE_PLACEHOLDERS))
		if (hwc_operation_on(exprType(lfirst(cell))) == HWC_OPERATION_STRING)
			ns += figures[HWC_FIG_BATCH_TEXT];
	return ns;
}

/* The nanoseconds of a scan, apart from the pages that it takes from the heap. */
static double
cached_scan_ns(PlannerInfo *root, const HwcScanNeeds *needs, const HwcCachedFigures *cached)
{
	double tuples = needs->table.tuples * cached->share * (1 - cached->skipped);
	double left = tuples;
	double decoded_ns = 0;
	HwcFormula formula;
	ListCell *cell;

	hwc_formula_init(&formula, hwc_figures());
	hwc_formula_execute(&formula, HWC_BATCH_SETUP_ROWS, "setup", HWC_FIG_ROW);
	hwc_cost_cached_scan(&formula, &(HwcScanFigures){.batched = true, .buffers = NBuffers},
						 &needs->table, cached, needs->table.tuples);
	foreach(cell, needs->conditions)
		if (hwc_is_tested_encoded(lfirst(cell), needs->table.id))
		{
			hwc_formula_execute(&formula, tuples, "cached values", HWC_FIG_CACHED_VALUE);
			left *= pow(needs->passed, 1.0 / list_length(needs->conditions));
		}
		else
			decoded_ns += decoded_test_ns(root, lfirst(cell));
	return hwc_formula_ns(&formula) + left * decoded_ns;
}

static Path *
cached_path(PlannerInfo *root, RelOptInfo *rel, int workers, double share, double ns)
{
	Path *path = create_seqscan_path(root, rel, NULL, workers);

	path->total_cost = path->startup_cost + (path->total_cost - path->startup_cost) * (1 - share) +
					   ns / COST_NS / Max(workers, 1);
	return path;
}

static void
offer_cached_scan(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	HwcScanNeeds needs = {
		.table = {.id = table, .tuples = Max(rel->tuples, 1), .pages = Max(rel->pages, 1)},
		.varno = rel->relid,
		.conditions = hwc_with_cached_results(cache_leaning->cache, table,
											  extract_actual_clauses(rel->baserestrictinfo, false)),
		.outputs = rel->reltarget->exprs,
		.passed = hwc_share(rel->rows, rel->tuples),
		.kept = 1};
	HwcCachedFigures cached;
	double ns;
	int workers;

	if (hwc_uses_special_columns((Node *) list_make2(needs.conditions, needs.outputs)) ||
		(cached = hwc_cached_figures(cache_leaning->cache, &needs)).share == 0)
		return;
	ns = cached_scan_ns(root, &needs, &cached);
	add_path(rel, cached_path(root, rel, 0, cached.share, ns));
	if (rel->consider_parallel && (workers = compute_parallel_worker(
									   rel, rel->pages, -1, max_parallel_workers_per_gather)) > 0)
		add_partial_path(rel, cached_path(root, rel, workers, cached.share, ns));
}

static void
adjust_paths(PlannerInfo *root, RelOptInfo *rel, Index rti, RangeTblEntry *entry)
{
	if (cache_leaning != NULL && entry->rtekind == RTE_RELATION && !IS_DUMMY_REL(rel))
	{
		cache_leaning->has_raised_estimates |= hwc_assume_foreign_keys(root, rel);
		hwc_doubt_composite_look_ups(rel, entry->relid);
		if (enable_seqscan && !entry->inh && entry->tablesample == NULL &&
			bms_is_empty(rel->lateral_relids))
			offer_cached_scan(root, rel, entry->relid);
	}
	if (previous_pathlist_hook)
		previous_pathlist_hook(root, rel, rti, entry);
}

static void
set_costs_for_cache(const HwcLeaning *leaning)
{
	const double *figures = hwc_figures()->values;
	double read_ns =
		(1 - hwc_share(NBuffers, leaning->largest_table)) * BLCKSZ / figures[HWC_FIG_FILE_READ];

	cpu_tuple_cost = figures[HWC_FIG_BATCH_BUILD_ROW] / COST_NS;
	cpu_operator_cost = cpu_tuple_cost / 10;

	/* Core charges for a page only once in many look-ups, so the entries bear the cache misses. */
	cpu_index_tuple_cost = (figures[HWC_FIG_INDEX_ROW] + read_ns / 10) / COST_NS;
	random_page_cost = (4 * figures[HWC_FIG_MEMORY_LATENCY] + read_ns) / COST_NS;
	seq_page_cost = (2 * BLCKSZ / figures[HWC_FIG_SEQUENTIAL] + read_ns) / COST_NS;
}

static void
set_costs(HwcLeaning *leaning)
{
	switch (leaning->costs)
	{
		case HWC_COSTS_AS_SET:
			break;
		case HWC_COSTS_FOR_HASH_JOINS:
			random_page_cost = Max(random_page_cost, seq_page_cost) * LEANING;
			cpu_index_tuple_cost *= LEANING;
			break;
		case HWC_COSTS_FOR_INDEX_JOINS:
			seq_page_cost *= LEANING;
			break;
		case HWC_COSTS_FOR_CACHE:
			set_costs_for_cache(leaning);
			cache_leaning = leaning;
			break;
	}
}

PlannedStmt *
hwc_plan_with(const HwcPlanning *planning, const Query *query, HwcLeaning *leaning)
{
	double *const costs[] = {&seq_page_cost, &random_page_cost, &cpu_tuple_cost,
							 &cpu_index_tuple_cost, &cpu_operator_cost};
	double saved[lengthof(costs)];
	int options = planning->options & ~(leaning->serial ? CURSOR_OPT_PARALLEL_OK : 0);
	PlannedStmt *statement;

	for (int c = 0; c < (int) lengthof(costs); c++)
		saved[c] = *costs[c];
	PG_TRY();
	{
		set_costs(leaning);
		statement = standard_planner((Query *) copyObject(query), planning->text, options,
									 planning->parameters);
	}
	PG_FINALLY();
	{
		cache_leaning = NULL;
		for (int c = 0; c < (int) lengthof(costs); c++)
			*costs[c] = saved[c];
	}
	PG_END_TRY();
	return statement;
}

static void
scale_costs(Plan *plan, double factor)
{
	ListCell *cell;

	check_stack_depth();
	plan->startup_cost *= factor;
	plan->total_cost *= factor;
	foreach(cell, hwc_plan_children(plan))
		scale_costs(*(Plan **) lfirst(cell), factor);
}

/* JIT and the plan cache go by costs, so a leaning must not show in them. */
void
hwc_adopt_cost(PlannedStmt *statement, const PlannedStmt *other)
{
	double factor = other->planTree->total_cost / Max(statement->planTree->total_cost, 1);
	ListCell *cell;

	scale_costs(statement->planTree, factor);
	foreach(cell, statement->subplans)
		if (lfirst(cell))
			scale_costs(lfirst(cell), factor);
	statement->jitFlags = other->jitFlags;
}

void
hwc_leaning_init(void)
{
	previous_pathlist_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = adjust_paths;
}
