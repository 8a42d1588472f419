/*
 * plan.c
 *	  Gives a scan its other way: a pass beside an index, or a bitmap beside a pass.
 *
 * A pass in place of an index tests the index's conditions first, and so the rest of the filter
 * sees the rows that it would in stock.  Their operands have been evaluated for the count, as the
 * index would have.  So this way needs no second attempt, and suits any statement.
 */
#include "postgres.h"

#include "access/genam.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/rel.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "inspect/operands.h"
#include "inspect/overflow.h"
#include "inspect/parameters.h"
#include "model/walk.h"
#include "ops/adaptive_scan/adaptive_scan.h"
#include "ops/divide.h"
#include "ops/index_scan/match.h"
#include "ops/index_scan/plan.h"
#include "ops/scan/scan.h"
#include "ops/split.h"
#include "settings.h"

/* A pass over fewer pages gains or loses too little to repay a second child. */
#define MIN_PAGES 256

/* Core gives up on an intersection once it is empty, which cannot be told for further inputs. */
#define COUNTED_INPUTS 2

typedef struct Draft
{
	const HwcPlace *place;
	HwcRelationSize table;
	HwcAdaptiveScanPlan data;
	Plan *by_index;
	Scan pass;		  /* its filter lacks the index's conditions */
	List *conditions; /* those */
	double entries;	  /* estimated */
	double most;	  /* that the parameters' values could have */
} Draft;

/* Could the operands have quite other values than the planner has seen? */
static bool
may_vary(List *conditions)
{
	ListCell *cell;

	foreach(cell, hwc_stable_operands(conditions))
		if (!hwc_moment_is_near(lfirst(cell)))
			return true;
	return false;
}

/* Core gives the rows of a parallel scan for each process. */
static double
rows_of(const Plan *scan)
{
	return scan->plan_rows * (scan->parallel_aware ? max_parallel_workers_per_gather + 1 : 1);
}

/*
 * Adds a search that is expected to find so many entries.  False unless it goes through no others,
 * since counting would then take as long as the scan.
 */
static bool
add_search(Draft *draft, Oid id, List *keys, double entries)
{
	double most = hwc_has_parameter((Node *) keys) ? draft->table.tuples : entries;
	int nfixed = 0;
	Relation index;
	ListCell *cell;

	if (!list_member_oid(hwc_whole_btrees(draft->table.id), id))
		return false;
	index = index_open(id, NoLock);
	foreach(cell, keys)
	{
		AttrNumber column = hwc_key_column(lfirst(cell));
		AttrNumber attribute;

		if (column == 0 || column > nfixed + 1)
			break;
		if (!hwc_key_is_equality(index, lfirst(cell)))
			continue;
		nfixed = column;
		attribute = index->rd_index->indkey.values[column - 1];
		if (IsA(lfirst(cell), OpExpr))
			most = Min(most, draft->table.tuples *
								 hwc_share_of_commonest_value(draft->table.id, attribute));
	}
	index_close(index, NoLock);

	draft->data.indexes = lappend_oid(draft->data.indexes, id);
	draft->data.keys = lappend(draft->data.keys, keys);
	draft->entries += entries;
	draft->most += Max(most, entries);
	return cell == NULL;
}

/* The conditions to recheck will not do, since they lack any that core has kept in the filter. */
static bool
describe_bitmap(Draft *draft, BitmapHeapScan *scan)
{
	Plan *bitmap = outerPlan(scan);
	List *searches = IsA(bitmap, BitmapIndexScan) ? list_make1(&bitmap) : hwc_plan_children(bitmap);
	List *arms = NIL;
	ListCell *cell;

	draft->data.use = IsA(bitmap, BitmapAnd) ? HWC_USE_INTERSECTION : HWC_USE_UNION;
	draft->pass = scan->scan;
	if (IsA(bitmap, BitmapAnd) && list_length(searches) > COUNTED_INPUTS)
		return false;
	foreach(cell, searches)
	{
		const BitmapIndexScan *search = *(BitmapIndexScan **) lfirst(cell);

		if (!IsA(search, BitmapIndexScan) ||
			!add_search(draft, search->indexid, search->indexqual, search->scan.plan.plan_rows))
			return false;
		arms = lappend(arms, make_ands_explicit(search->indexqualorig));
		draft->conditions = list_concat(draft->conditions, search->indexqualorig);
	}
	if (IsA(bitmap, BitmapOr))
		draft->conditions = list_make1(make_orclause(arms));
	return true;
}

static bool
describe_index_scan(Draft *draft, Plan *plan)
{
	HwcIndexAccess access;

	if (!draft->place->ignores_order ||
		hwc_describe_index_access(plan, draft->place, &access) != NULL || access.finds_one)
		return false;
	draft->data.use = access.columns ? HWC_USE_ENTRIES : HWC_USE_TUPLES;
	draft->pass = access.scan;
	draft->conditions = access.shown;
	return add_search(draft, access.index, access.keys, rows_of(plan));
}

static bool
plan_pass(Draft *draft, Plan *plan)
{
	if (!enable_seqscan ||
		!(IsA(plan, BitmapHeapScan) ? describe_bitmap(draft, (BitmapHeapScan *) plan)
									: describe_index_scan(draft, plan)) ||
		draft->conditions == NIL ||
		!hwc_expr_is_harmless_after((Node *) draft->conditions, NULL, hwc_key_operands(plan)) ||
		!hwc_runs_in_batches((Node *) draft->conditions))
		return false;
	draft->by_index = plan;
	return true;
}

/* Of the indexes that have a key which may vary, the one with most keys. */
static HwcIndexMatch
best_match(Oid table, List *filter)
{
	HwcIndexMatch best = {0};
	ListCell *cell;

	foreach(cell, hwc_whole_btrees(table))
	{
		Relation index = index_open(lfirst_oid(cell), NoLock);
		HwcIndexMatch match =
			hwc_match_index(index, IndexRelationGetNumberOfKeyAttributes(index), filter);

		if (may_vary(match.conditions) && list_length(match.keys) > list_length(best.keys))
			best = match;
		index_close(index, NoLock);
	}
	return best;
}

static Plan *
make_bitmap_scan(const Scan *scan, const HwcIndexMatch *match, const HwcPlace *place)
{
	BitmapHeapScan *heap = makeNode(BitmapHeapScan);
	BitmapIndexScan *search = makeNode(BitmapIndexScan);
	Plan *bitmap = &search->scan.plan;

	heap->scan = search->scan = *scan;
	NodeSetTag(heap, T_BitmapHeapScan);
	heap->scan.plan.qual = match->rest;
	heap->bitmapqualorig = match->conditions;
	outerPlan(heap) = bitmap;

	NodeSetTag(search, T_BitmapIndexScan);
	bitmap->targetlist = bitmap->qual = bitmap->initPlan = NIL;
	bitmap->extParam = bitmap->allParam;
	bitmap->plan_rows = rows_of(&scan->plan);
	bitmap->plan_width = 0;
	bitmap->parallel_aware = false;
	search->isshared = scan->plan.parallel_aware;
	search->indexid = match->index;
	search->indexqual = match->keys;
	search->indexqualorig = match->conditions;
	hwc_survey_insert(place->survey, bitmap, &scan->plan);
	return &heap->scan.plan;
}

/*
 * hwc may have chosen the pass for the values that the planner saw, where stock has an index.  The
 * statement can then start over, which also covers operands that no row would have needed.
 */
static bool
plan_bitmap(Draft *draft, Scan *scan)
{
	HwcIndexMatch match;

	if (!enable_bitmapscan || !draft->place->risk->is_taken || !may_vary(scan->plan.qual) ||
		(match = best_match(draft->table.id, scan->plan.qual)).keys == NIL)
		return false;
	draft->data.use = HWC_USE_UNION;
	draft->data.indexes = list_make1_oid(match.index);
	draft->data.keys = list_make1(match.keys);
	draft->data.planned_rows = Max(rows_of(&scan->plan), 1);
	draft->by_index = make_bitmap_scan(scan, &match, draft->place);
	draft->pass = *scan;
	draft->pass.plan.qual = match.rest;
	draft->conditions = match.conditions;
	return true;
}

static double
decoding_ns(const Draft *draft)
{
	Node *first = linitial(draft->conditions);
	double ns = 0;
	ListCell *cell;

	foreach(cell, is_orclause(first) ? ((const BoolExpr *) first)->args : list_make1(first))
		if (!hwc_is_tested_encoded(lfirst(cell), draft->table.id))
			ns += hwc_figures()->values[HWC_FIG_BATCH_TEXT];
	return ns;
}

static double
index_ns(const Draft *draft, const HwcAdaptivePrices *prices, double entries)
{
	double scattered = 1 - hwc_index_order(linitial_oid(draft->data.indexes), &draft->table);

	return hwc_adaptive_index_ns(
		prices, (HwcEntryCount){.entries = entries,
								.runs = entries *
										Max(scattered, draft->table.pages / draft->table.tuples)});
}

static Plan *
make_pass(Draft *draft, Plan *plan)
{
	HwcPlace below = *draft->place;
	Scan scan = draft->pass;

	outerPlan(&scan) = NULL;
	scan.plan.initPlan = NIL;
	scan.plan.extParam = scan.plan.allParam;
	scan.plan.qual = list_concat_copy(draft->conditions, scan.plan.qual);
	hwc_survey_insert(below.survey, &scan.plan, plan);
	below.feeds_batches = true;
	return &hwc_make_table_scan(&scan, &below)->scan.plan;
}

static bool
expects_pass(const Draft *draft, const HwcAdaptivePrices *prices, const Plan *pass)
{
	HwcCacheView as_it_is = {.outlook = draft->place->cache.outlook};
	double cached = hwc_adaptive_cached_share(prices, pass, as_it_is);

	return cached > 0 &&
		   hwc_adaptive_pass_ns(prices, cached) < index_ns(draft, prices, draft->entries);
}

static Plan *
make_node(Draft *draft, Plan *plan, const HwcAdaptivePrices *prices)
{
	const HwcPlace *place = draft->place;
	Scan shell = *(Scan *) plan;
	Plan *by_index = hwc_variant_of(draft->by_index, draft->by_index->qual, plan->targetlist);
	Plan *pass = make_pass(draft, plan);

	hwc_survey_insert(place->survey, by_index, plan);
	shell.plan.qual = NIL;
	shell.plan.targetlist = hwc_references_to(plan->targetlist, OUTER_VAR);
	outerPlan(&shell) = by_index;
	innerPlan(&shell) = pass;

	draft->data.filter_gain_ns = hwc_filter_gain_ns(&draft->pass.plan, place);
	draft->data.has_run_before = place->cache.moment == HWC_CACHE_FILLED;
	draft->data.harmless = hwc_plan_is_harmless(plan);
	draft->data.expects_pass = IsA(plan, SeqScan) || expects_pass(draft, prices, pass);
	return &hwc_make_scan(&shell, &hwc_adaptive_scan_operator, &draft->data, place)->scan.plan;
}

/* The choice is made for all rows, and is not worth making again and again. */
static bool
is_read_once(Plan *plan, const HwcPlace *place)
{
	int processes = place->under_gather ? max_parallel_workers_per_gather + 1 : 1;

	return !place->lazy && hwc_surveyed_loops(place->survey, plan) <= processes &&
		   !hwc_reads_varying_parameter(plan, place->statement);
}

static bool
may_adapt(Plan *plan, const HwcPlace *place)
{
	return (IsA(plan, SeqScan) || IsA(plan, BitmapHeapScan) || IsA(plan, IndexScan) ||
			IsA(plan, IndexOnlyScan)) &&
		   hwc_replan_enabled && hwc_index_enabled && hwc_cache_enabled && place->feeds_batches &&
		   !place->serves_search && place->cache.outlook != NULL && place->effects.calls == 0 &&
		   !place->effects.visible && HWC_DISABLED_NODES(plan) == 0 && is_read_once(plan, place);
}

static Plan *
take_over(Plan *plan, const HwcPlace *place)
{
	Draft draft = {.place = place};
	HwcAdaptivePrices prices;

	if (!may_adapt(plan, place))
		return NULL;
	draft.table = hwc_table_size(place->survey, ((Scan *) plan)->scanrelid);

	/* Both children set the expressions up, which a subplan does not allow. */
	if (draft.table.pages < MIN_PAGES || contain_subplans((Node *) hwc_plan_expressions(plan)) ||
		hwc_table_refusal((Scan *) plan, place) != NULL ||
		!(IsA(plan, SeqScan) ? plan_bitmap(&draft, (Scan *) plan) : plan_pass(&draft, plan)))
		return NULL;

	draft.data.test_ns = decoding_ns(&draft);
	prices = hwc_adaptive_prices(&draft.data, draft.table);
	if (!IsA(plan, SeqScan) &&
		(index_ns(&draft, &prices, draft.most) <= hwc_adaptive_pass_ns(&prices, 1) ||
		 hwc_outlook_table(place->cache.outlook, draft.table.id) == NULL))
		return NULL;
	return make_node(&draft, plan, &prices);
}

static void
place_child(Plan *parent, const Plan *child, const HwcPlace *above, HwcPlace *place)
{
	place->demand = above->demand;
	place->all_used = above->all_used;
	place->used = above->used;
	place->serves_search = true;
}

static Plan *
divide(Plan *plan, const HwcSplit *split, HwcDivision *division)
{
	Plan *by_index = split->columns == NIL ? hwc_divide(outerPlan(plan), split, division) : NULL;
	Plan *part = by_index != NULL ? hwc_divide_scan(plan, split, division) : NULL;

	if (part == NULL)
		return NULL;
	outerPlan(part) = by_index;
	innerPlan(part) = hwc_divide_scan(innerPlan(plan), split, division);
	return part;
}

static const HwcPlanField fields[] = {
	HWC_NODE_FIELD(HwcAdaptiveScanPlan, indexes),
	HWC_EXPR_FIELD(HwcAdaptiveScanPlan, keys),
	HWC_SCALAR_FIELD(HwcAdaptiveScanPlan, use),
	HWC_SCALAR_FIELD(HwcAdaptiveScanPlan, test_ns),
	HWC_SCALAR_FIELD(HwcAdaptiveScanPlan, filter_gain_ns),
	HWC_SCALAR_FIELD(HwcAdaptiveScanPlan, planned_rows),
	HWC_SCALAR_FIELD(HwcAdaptiveScanPlan, expects_pass),
	HWC_SCALAR_FIELD(HwcAdaptiveScanPlan, has_run_before),
	HWC_SCALAR_FIELD(HwcAdaptiveScanPlan, harmless),
	HWC_END_OF_FIELDS,
};

const HwcOperator hwc_adaptive_scan_operator = {
	.custom_scan = {"HwcAdaptiveScan", hwc_node_create},
	.totals = "scan",
	.methods = &hwc_adaptive_scan_methods,
	.fields = fields,
	.data_size = sizeof(HwcAdaptiveScanPlan),
	.take_over = take_over,
	.place_child = place_child,
	.divide = divide,
	.predict = hwc_predict_adaptive_scan,
	.makes_inner_child = true,
	.takes_key_filter = true,
};
