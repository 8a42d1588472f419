/*
 * choose.c
 *	  Searches for a plan that should be faster than core's first.
 *
 * Replacing nodes cannot turn a nested loop into a hash join, or an index scan into a scan of the
 * cache.  So core is asked to plan the query with each of its subqueries as a join, and then with
 * its costs leaning one way or another.  candidate.c judges each of those plans.  The search goes
 * on only while planning takes a small share of the query's predicted time.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "plan/choice.h"
#include "plan/choose.h"
#include "plan/fallback.h"
#include "plan/serial.h"
#include "plan/subquery/subquery.h"
#include "settings.h"

/* Planning takes about this long, times the square of the number of tables. */
#define PLANNING_NS 25000

static int
affordable_plannings(const HwcChoice *choice, double price)
{
	return (int) Min(Min(price * HWC_PLANNING_SHARE / choice->planning_ns,
						 price * HWC_MAX_PLANNING_SHARE / (double) choice->planning->first_ns),
					 choice->safe_budget);
}

/*
 * Turns one subquery after another into a join, and plans the query each time.  A join that makes
 * the plan faster is kept for the later attempts, so n subqueries take n plannings.  Only the last
 * such plan has to beat the first by the full margin.
 */
static void
try_joins(HwcChoice *choice)
{
	const HwcPlanning *planning = choice->planning;
	int count = hwc_rewrite_subqueries(copyObject(planning->query), choice->scanned, NULL);
	Bitmapset *joined = NULL;
	HwcCandidate fastest = choice->first;
	Query *fastest_query = NULL;

	for (int s = 0; s < count && choice->budget > 0; s++, choice->budget--)
	{
		Bitmapset *chosen = bms_add_member(bms_copy(joined), s);
		Query *query = copyObject(planning->query);
		PlannedStmt *statement;
		HwcCandidate candidate;

		hwc_rewrite_subqueries(query, choice->scanned, chosen);
		statement = hwc_plan_with(planning, query, &(HwcLeaning){.costs = HWC_COSTS_AS_SET});
		if (!hwc_statement_is_movable(statement, true))
			continue;
		candidate = hwc_make_candidate(choice, statement);
		if (hwc_force ||
			(candidate.price < fastest.price && hwc_copes_with_few_rows(choice, candidate)))
		{
			fastest = candidate;
			fastest_query = query;
			joined = chosen;
		}
	}
	if (joined == NULL || !hwc_may_start_late(fastest, choice->first))
		return;

	if (hwc_force)
		choice->best = fastest;
	if (hwc_consider(choice, fastest, HWC_WITH_JOINS))
		choice->query = fastest_query;
}

static void
try_leanings(HwcChoice *choice)
{
	const Query *query = choice->query;

	if (hwc_has_choice_of_joins(&choice->survey))
	{
		if (choice->budget-- > 0)
			hwc_try_leaning(choice, query, (HwcLeaning){.costs = HWC_COSTS_FOR_HASH_JOINS},
							"for hash joins");
		if (choice->budget-- > 0)
			hwc_try_leaning(choice, query, (HwcLeaning){.costs = HWC_COSTS_FOR_INDEX_JOINS},
							"for index joins");
	}
	if (choice->budget-- > 0 && choice->best.statement->parallelModeNeeded &&
		hwc_may_drop_workers(choice->best.statement))
		hwc_try_leaning(choice, query, (HwcLeaning){.serial = true}, "without workers");
}

/* This needs no planning, and so is open to any query.  It is for what the cache has made short. */
static void
try_without_gathers(HwcChoice *choice)
{
	PlannedStmt *statement;
	HwcCandidate candidate;

	if (choice->largest_table == 0 || !choice->stock->parallelModeNeeded ||
		!hwc_may_drop_workers(choice->stock) ||
		hwc_may_stop_a_scan(choice->stock->planTree, hwc_reader_may_stop()))
		return;
	statement = hwc_copy_nodes(choice->stock);
	if (!hwc_remove_workers(statement))
		return;
	hwc_adopt_cost(statement, choice->stock);
	if (choice->scarce_limit == 0)
		hwc_limit_risk(choice);
	candidate = hwc_make_candidate(choice, statement);
	candidate.has_first_nodes = true;
	hwc_consider(choice, candidate, "without workers");
}

static bool
uses_index(Plan *plan)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, hwc_plan_children(plan))
		if (uses_index(*(Plan **) lfirst(cell)))
			return true;
	return IsA(plan, IndexScan) || IsA(plan, IndexOnlyScan) || IsA(plan, BitmapIndexScan);
}

/* May another plan be faster, and would nobody notice the search for it? */
static bool
has_alternatives(const HwcChoice *choice)
{
	const PlannedStmt *stock = choice->stock;

	/* A serial scan of the only table cannot be bettered, and its float sums must not change. */
	if (!hwc_has_choice_of_joins(&choice->survey) &&
		(choice->largest_table == 0 || !(stock->parallelModeNeeded || uses_index(stock->planTree))))
		return false;

	/* A join with an empty input ends at once, and any further planning would show. */
	return (hwc_force || (!choice->first.scarcity->may_be_empty &&
						  choice->planning_ns < HWC_MAX_PLANNING_SHARE * choice->stock_ns)) &&
		   hwc_statement_is_movable(stock, true) &&
		   !hwc_planning_could_be_noticed(choice->planning->query);
}

static void
search(HwcChoice *choice)
{
	bool stock_is_movable;

	hwc_limit_risk(choice);
	if (choice->safe_budget < 1)
		return;
	choice->budget =
		hwc_force ? HWC_MAX_PLANNINGS : affordable_plannings(choice, choice->first.price);

	/* The cache has shortened the query, but not its subqueries' look-ups. */
	if (choice->budget == 0 && choice->largest_table > 0 && choice->stock->subplans != NIL &&
		choice->planning_ns < HWC_MAX_PLANNING_SHARE * choice->first.price)
		choice->budget = Min(affordable_plannings(choice, choice->stock_ns), 1);
	if (choice->budget > 0 && hwc_has_choice_of_joins(&choice->survey))
	{
		choice->scanned = hwc_scanned_tables(choice->stock);
		try_joins(choice);
	}

	stock_is_movable = hwc_statement_is_movable(choice->stock, false);
	hwc_try_cache(choice, stock_is_movable);
	choice->budget = Min(choice->budget, affordable_plannings(choice, choice->best.price));

	/* The other leanings only approximate what the costs for the cache say outright. */
	if (!choice->prices.counts_on_cache &&
		(choice->query != choice->planning->query || stock_is_movable))
		try_leanings(choice);
}

/* A partition adds to the time of planning, and a table that is joined multiplies it. */
static double
usual_planning_ns(const PlannedStmt *statement, int tables)
{
	double relations = 0;
	ListCell *cell;

	foreach(cell, statement->rtable)
		relations += lfirst_node(RangeTblEntry, cell)->rtekind == RTE_RELATION;
	return PLANNING_NS * Max(relations * Min(tables, relations), 1);
}

PlannedStmt *
hwc_choose_plan(const HwcPlanning *planning, PlannedStmt *first, PlannedStmt *stock)
{
	HwcPrediction as_it_is = {.figures = hwc_figures(), .cache.outlook = planning->outlook};
	HwcChoice choice = {.planning = planning,
						.survey = hwc_survey_query(planning->query),
						.query = planning->query,
						.stock = stock,
						.stock_ns = hwc_predict(stock, &as_it_is)};

	choice.planning_ns = usual_planning_ns(stock, choice.survey.tables);
	hwc_view_cache(&choice);
	choice.first = choice.best = hwc_make_candidate(&choice, first);
	choice.prices.first_ns = choice.first.price;
	if (has_alternatives(&choice))
		search(&choice);
	if (choice.best.statement == first)
		try_without_gathers(&choice);
	hwc_note_prices(choice.best.statement, choice.prices);
	if (choice.largest_table > 0)
		hwc_commit_to_cache(&choice);
	return choice.best.statement;
}
