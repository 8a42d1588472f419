/*
 * hooks.c
 *	  Core's path hooks.
 *
 * A level of a query with one table gets its scan from the hook for base relations, as do the
 * members of a partitioned table.  A level with joins gets everything from the hook for the join
 * search.  Whoever else has an opinion wins: another extension's paths or search, and hints.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/geqo.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "parser/parsetree.h"
#include "utils/guc.h"

#include "compat.h"
#include "inspect/inspect.h"
#include "inspect/refusal.h"
#include "plan/citus.h"
#include "plan/for_cache.h"
#include "plan/paths/hooks.h"
#include "plan/paths/paths.h"
#include "plan/rewrite/distinct.h"
#include "settings.h"

/* Scanning a smaller table takes no time to speak of, whoever does it. */
#define MIN_AVOIDED_PAGES 100

/* Stale statistics could turn a smaller gain over an index into a loss. */
#define MIN_GAIN_NS 400000

static set_rel_pathlist_hook_type previous_scan_hook;
static set_join_pathlist_hook_type previous_join_hook;
static join_search_hook_type previous_search_hook;

/* The innermost planning, if it is open to hwc's paths */
static HwcPlanning *current;

/* NULL unless pg_hint_plan is loaded. */
static const char *
hint_table_setting(void)
{
	return GetConfigOption("pg_hint_plan.enable_hint_table", true, false);
}

static bool
may_have_hints(const char *text)
{
	const char *uses_table = hint_table_setting();

	return uses_table != NULL &&
		   (strcmp(uses_table, "on") == 0 || text == NULL || strstr(text, "/*+") != NULL);
}

static const char *
statement_refusal(const HwcPlanning *planning)
{
	if (!hwc_scan_enabled || !hwc_join_enabled)
		return "PostgreSQL chose the plan, since hwc.enable_scan or hwc.enable_join is off";

	/* A sequential scan's predicate lock covers the table, and would fail more transactions. */
	if (IsolationIsSerializable())
		return "PostgreSQL chose the plan, since the transaction is serializable";
	if (hwc_citus_is_loaded() || may_have_hints(planning->text))
		return "PostgreSQL chose the plan, since Citus or pg_hint_plan may have a say";
	return NULL;
}

static bool
is_open(PlannerInfo *root, List *rels)
{
	const char *refusal;

	if (!hwc_force && hwc_level_is_cheap(current, root, rels))
		return false;
	if ((refusal = statement_refusal(current)) != NULL ||
		(refusal = hwc_level_refusal(current, root, rels)) != NULL)
		hwc_note_choice(refusal);
	return refusal == NULL;
}

static HwcCacheView
unfilled(HwcCacheView cache)
{
	cache.moment = HWC_CACHE_AS_IT_IS;
	return cache;
}

static void
note_scan(PlannerInfo *root, const Path *path)
{
	const RelOptInfo *rel = path->parent;

	if (path->pathtype == T_SeqScan && rel->indexlist != NIL && rel->pages >= MIN_AVOIDED_PAGES)
		current->avoided_indexes =
			lappend_oid(current->avoided_indexes, planner_rt_fetch(rel->relid, root)->relid);
}

/* The fastest way to have a table's rows in the order that its level needs. */
static const HwcScanWay *
fastest_in_order(PlannerInfo *root, RelOptInfo *rel, HwcCacheView cache, double *ns)
{
	List *ways = hwc_price_scans(root, rel, cache);
	double streamed = hwc_share_of_first_groups(root, rel);
	ListCell *cell;

	foreach(cell, ways)
	{
		HwcScanWay *way = lfirst(cell);

		if (!pathkeys_contained_in(root->query_pathkeys, way->path->pathkeys))
			way->row_ns += hwc_figures()->values[HWC_FIG_BATCH_SORT_ROW];
		if (streamed > 0 && way->path->pathkeys != NIL &&
			linitial(way->path->pathkeys) == linitial(root->group_pathkeys))
		{
			way->ns *= streamed;
			way->row_ns *= streamed;
		}
		if (way->path->pathtype != T_SeqScan)
		{
			way->ns /= HWC_PRICE_MARGIN;
			way->row_ns /= HWC_PRICE_MARGIN;
		}
		else
			way->ns += MIN_GAIN_NS;
	}
	return hwc_fastest_way(ways, rel->rows, ns);
}

static bool
has_index_scan(const RelOptInfo *rel)
{
	ListCell *cell;

	foreach(cell, rel->pathlist)
		if (((Path *) lfirst(cell))->param_info == NULL &&
			((Path *) lfirst(cell))->pathtype != T_SeqScan)
			return true;
	return false;
}

/* Leaves a table only its sequential scan and its look-ups, if that scan is the fastest. */
static void
choose_scan(PlannerInfo *root, RelOptInfo *rel)
{
	HwcCacheView cache = hwc_view_cache(current);
	double ns;
	const HwcScanWay *way = fastest_in_order(root, rel, cache, &ns);
	Path *partial;
	ListCell *cell;

	if (way != NULL && way->fill_ns > 0)
	{
		double unfilled_ns;
		const HwcScanWay *other = fastest_in_order(root, rel, unfilled(cache), &unfilled_ns);

		if (!hwc_filling_pays(ns, way->fill_ns, unfilled_ns, 0))
			way = other;
	}
	if (way == NULL || way->path->pathtype != T_SeqScan)
		return;

	foreach(cell, rel->pathlist)
		if (((Path *) lfirst(cell))->param_info == NULL)
			rel->pathlist = foreach_delete_current(rel->pathlist, cell);
	add_path(rel, way->path);
	partial = hwc_partial_scan(root, rel);
	rel->partial_pathlist = partial ? list_make1(partial) : NIL;
	current->has_own_paths = true;
	note_scan(root, way->path);
	hwc_note_choice("hwc chose a sequential scan in place of an index");
}

static void
adjust_scans(PlannerInfo *root, RelOptInfo *rel, Index number, RangeTblEntry *entry)
{
	if (previous_scan_hook)
		previous_scan_hook(root, rel, number, entry);

	/* Writers that take a table's rows in different orders could deadlock. */
	if (current != NULL && entry->rtekind == RTE_RELATION && !entry->inh && has_index_scan(rel) &&
		!bms_is_member((int) number, root->all_result_relids) &&
		(IS_OTHER_REL(rel) || bms_membership(root->all_baserels) == BMS_SINGLETON) &&
		is_open(root, list_make1(rel)))
		choose_scan(root, rel);
}

static void
adjust_joins(PlannerInfo *root, RelOptInfo *joined, RelOptInfo *outer, RelOptInfo *inner,
			 JoinType type, JoinPathExtraData *extra)
{
	if (previous_join_hook)
		previous_join_hook(root, joined, outer, inner, type, extra);
	if (current != NULL)
		hwc_see_join(joined, outer, type, extra);
}

/* Core offers a whole table through an index for its order, which hwc's joins do not need. */
static List *
without_ordered_scans(List *ways)
{
	ListCell *cell;

	foreach(cell, ways)
	{
		const IndexPath *scan = (const IndexPath *) ((HwcScanWay *) lfirst(cell))->path;

		if (enable_seqscan && scan->path.pathtype == T_IndexScan && scan->indexclauses == NIL &&
			scan->indexinfo->indpred == NIL && list_length(ways) > 1)
			ways = foreach_delete_current(ways, cell);
	}
	return ways;
}

static const HwcJoinTree *
fastest_tree(HwcJoinGraph *graph, HwcCacheView cache)
{
	for (int i = 0; i < graph->ninputs; i++)
	{
		graph->inputs[i].ways =
			without_ordered_scans(hwc_price_scans(graph->root, graph->inputs[i].rel, cache));
		if (graph->inputs[i].ways == NIL)
			return NULL;
	}
	return hwc_search_joins(graph);
}

static void
note_scans(PlannerInfo *root, const HwcJoinTree *tree)
{
	if (tree->input != NULL)
		return;
	if (tree->outer_scan != NULL)
		note_scan(root, tree->outer_scan);
	if (tree->inner_scan != NULL)
		note_scan(root, tree->inner_scan);
	note_scans(root, tree->outer);
	note_scans(root, tree->inner);
}

/* NULL if the search has to be core's. */
static RelOptInfo *
choose_joins(PlannerInfo *root, List *rels)
{
	HwcJoinGraph *graph = hwc_make_join_graph(root, rels);
	HwcCacheView cache = hwc_view_cache(current);
	const HwcJoinTree *tree = graph->equalities ? fastest_tree(graph, cache) : NULL;
	RelOptInfo *joined;

	if (tree != NULL && tree->fill_ns > 0)
	{
		const HwcJoinTree *other = fastest_tree(graph, unfilled(cache));

		/* A join's last run says more than its estimates do. */
		if (other != NULL &&
			!hwc_filling_pays(tree->ns, tree->fill_ns, other->ns, current->past.ns))
			tree = other;
	}
	if (tree == NULL || tree->needs_core || (joined = hwc_build_joins(root, tree)) == NULL)
		return NULL;
	current->has_own_paths = true;
	note_scans(root, tree);
	hwc_note_choice("hwc chose the order and the methods of joins");
	return joined;
}

static RelOptInfo *
search_joins(PlannerInfo *root, int levels, List *rels)
{
	RelOptInfo *joined = NULL;

	/* pg_hint_plan has a search too, but leaves a statement without hints to core's. */
	if (current != NULL && levels <= HWC_MAX_INPUTS && enable_hashjoin && is_open(root, rels) &&
		(previous_search_hook == NULL || hint_table_setting() != NULL))
		joined = choose_joins(root, rels);
	if (joined != NULL)
		return joined;
	if (previous_search_hook)
		return previous_search_hook(root, levels, rels);
	return enable_geqo && levels >= geqo_threshold ? geqo(root, levels, rels)
												   : standard_join_search(root, levels, rels);
}

bool
hwc_may_offer_paths(const HwcPlanning *planning)
{
	return statement_refusal(planning) == NULL;
}

PlannedStmt *
hwc_plan_with_paths(planner_hook_type plan, Query *query, HwcPlanning *planning, bool offers_paths)
{
	HwcPlanning *enclosing = current;
	int options = planning->options & ~(planning->hides_workers ? CURSOR_OPT_PARALLEL_OK : 0);
	PlannedStmt *statement;

	if (!offers_paths && enclosing == NULL)
		return hwc_call_planner(plan, query, planning->text, options, planning->parameters,
								planning->explain);

	if (offers_paths && statement_refusal(planning) == NULL && hwc_simplify_distinct(query))
	{
		planning->is_rewritten = true;
		hwc_note_choice("a unique key has spared a DISTINCT the other columns");
	}

	current = offers_paths ? planning : NULL;
	PG_TRY();
	{
		statement = hwc_call_planner(plan, query, planning->text, options, planning->parameters,
									 planning->explain);
	}
	PG_FINALLY();
	{
		current = enclosing;
	}
	PG_END_TRY();
	return statement;
}

static bool
scans_by_rows(Plan *plan, List *tables, const PlannedStmt *statement)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(plan, SeqScan))
		return list_member_oid(tables,
							   rt_fetch(((Scan *) plan)->scanrelid, statement->rtable)->relid);
	foreach(cell, hwc_plan_children(plan))
		if (scans_by_rows(*(Plan **) lfirst(cell), tables, statement))
			return true;
	return false;
}

bool
hwc_paths_run_as_priced(const HwcPlanning *planning, const PlannedStmt *statement)
{
	ListCell *cell;

	if (planning->avoided_indexes == NIL)
		return true;
	foreach(cell, statement->subplans)
		if (lfirst(cell) && scans_by_rows(lfirst(cell), planning->avoided_indexes, statement))
			return false;
	return !scans_by_rows(statement->planTree, planning->avoided_indexes, statement);
}

void
hwc_paths_init(void)
{
	previous_scan_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = adjust_scans;
	previous_join_hook = set_join_pathlist_hook;
	set_join_pathlist_hook = adjust_joins;
	previous_search_hook = join_search_hook;
	join_search_hook = search_joins;
}
