/*
 * gathers.c
 *	  Searches a serial plan for the places where a gather saves the most time.
 *
 * Each node that runs once, and for long enough, has these choices:
 *
 *	 - it stays in the leader, and each of its children makes its own best choice;
 *	 - it is divided, and a gather collects its rows;
 *	 - its operator knows a way to do most of its work below a gather, and the rest above.
 *
 * The model prices them all.  The plan is changed only at the end, so that the search has the
 * serial plan to itself.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "cost/flow.h"
#include "inspect/domains.h"
#include "inspect/inspect.h"
#include "model/walk.h"
#include "ops/cte/cte.h"
#include "ops/gather/parameters.h"
#include "ops/gather/read_ahead.h"
#include "ops/subquery/subquery.h"
#include "plan/gathers.h"
#include "settings.h"

/*
 * Processes that share memory and its bandwidth each run slower than one alone, and do not end at
 * once.  The model knows neither, and a smaller gain than this has often turned out to be a loss.
 */
#define MIN_GAIN 1.35

/* The same once earlier runs have shown how much slower they are. */
#define MIN_PROVED_GAIN 1.15

/*
 * If a query is slower than predicted with workers, only a run without them tells whether they are
 * to blame.  A longer one is not tried, since it could take many times as long.
 */
#define MAX_TRIAL_NS 100e6

typedef struct Edit
{
	Plan **link;
	Plan *plan;
} Edit;

typedef struct Choice
{
	List *edits;
	double saved_ns;
} Choice;

/* parallel_setup_cost = 0 asks for a parallel plan, however little that gains. */
static bool
wants_workers(void)
{
	return parallel_setup_cost == 0;
}

/* That setting scales what a launch is taken to cost. */
static int
workers_for(double ns, const HwcDivision *division)
{
	if (wants_workers())
		return division->most_workers;
	return hwc_useful_workers(
		hwc_figures(), ns * division->pace * DEFAULT_PARALLEL_SETUP_COST / parallel_setup_cost,
		Min(division->most_workers, max_parallel_workers), parallel_leader_participation);
}

/*
 * As in core, a table's parallel_workers comes before min_parallel_table_scan_size.  That is
 * compared with all tables together, since the one that is divided may be a small one that leads to
 * the others.  A scan whose table allows no worker is never divided.
 */
static int
workers_allowed_by_tables(const PlannedStmt *statement)
{
	int workers = max_parallel_workers_per_gather;
	bool is_enough = wants_workers();
	double pages = 0;
	ListCell *cell;

	foreach(cell, statement->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);
		Relation table =
			entry->rtekind == RTE_RELATION ? RelationIdGetRelation(entry->relid) : NULL;

		if (table == NULL)
			continue;
		if (table->rd_rel->relkind == RELKIND_RELATION || table->rd_rel->relkind == RELKIND_MATVIEW)
		{
			if (RelationGetParallelWorkers(table, -1) > 0)
			{
				workers = Min(workers, RelationGetParallelWorkers(table, -1));
				is_enough = true;
			}
			if (!is_enough && pages < min_parallel_table_scan_size)
				pages += RelationGetNumberOfBlocks(table);
		}
		RelationClose(table);
	}
	return is_enough || pages >= min_parallel_table_scan_size ? workers : 0;
}

/* Its processes need no parameter but the results of initplans.  They start once, unless free. */
static bool
may_hold_gather(const Plan *plan, const HwcSite *site, const HwcDivision *division)
{
	bool runs_once =
		!site->place.effects.repeated && hwc_surveyed_loops(division->survey, plan) <= 1;

	return (runs_once || (wants_workers() && bms_is_empty(plan->extParam))) &&
		   !site->place.may_be_marked && !site->place.serves_search && !site->place.keeps_order;
}

static List *
ways_to_gather(Plan *plan, const HwcSite *site, HwcDivision *division)
{
	const HwcOperator *op = hwc_operator_in_charge(plan);
	List *ways = op != NULL && op->gather != NULL ? op->gather(plan, division) : NIL;

	if (!hwc_order_is_used(plan, division) && hwc_may_produce_ahead(plan, division))
		ways = lappend(ways, hwc_add_gather(hwc_divide(plan, &hwc_any_split, division),
											&site->place, division));
	for (int w = 0; hwc_division_writes(division) && w < list_length(ways); w++)
		lfirst(list_nth_cell(ways, w)) = hwc_add_read_ahead(list_nth(ways, w), plan, division);
	return ways;
}

static Choice
choose_for_node(Plan **link, const HwcSite *site, HwcDivision *division)
{
	double serial_ns = hwc_predict_instead(*link, *link, division);
	Choice best = {0};
	ListCell *cell;

	if ((division->workers = workers_for(serial_ns, division)) == 0)
		return best;
	division->processes = hwc_processes_in_estimates(division->workers);
	foreach(cell, ways_to_gather(*link, site, division))
	{
		double ns = lfirst(cell) ? hwc_predict_instead(lfirst(cell), *link, division) : 0;
		Edit *edit;

		if (lfirst(cell) == NULL || (!wants_workers() && ns * MIN_GAIN > serial_ns) ||
			(best.edits != NIL && serial_ns - ns <= best.saved_ns))
			continue;
		edit = palloc(sizeof(Edit));
		*edit = (Edit){.link = link, .plan = lfirst(cell)};
		best = (Choice){.edits = list_make1(edit), .saved_ns = serial_ns - ns};
	}
	return best;
}

static void
add_choice(Choice *sum, Choice choice)
{
	sum->edits = list_concat(sum->edits, choice.edits);
	sum->saved_ns += choice.saved_ns;
}

/*
 * Before PostgreSQL 18, a hashed SetOp reads its operands from one Append, and needs all rows of
 * the first before any of the second.  So each has to have its own gather.
 */
static List *
inputs_of(Plan *plan)
{
	if (IsA(plan, SetOp) && innerPlan(plan) == NULL && IsA(outerPlan(plan), Append))
		return hwc_plan_children(outerPlan(plan));
	return hwc_plan_children(plan);
}

static Choice
choose(Plan **link, HwcDivision *division)
{
	Plan *plan = *link;
	const HwcSite *site = hwc_site_of(plan, division);
	Choice own;
	Choice below = {0};
	ListCell *cell;

	check_stack_depth();
	if (site == NULL || !may_hold_gather(plan, site, division) ||
		hwc_needs_serial_input(site, division))
		return below;

	own = choose_for_node(link, site, division);
	if (division->workers == 0 || (hwc_force && own.edits != NIL))
		return own;
	foreach(cell, inputs_of(plan))
		add_choice(&below, choose(lfirst(cell), division));
	return own.edits != NIL && (below.edits == NIL || own.saved_ns >= below.saved_ns) ? own : below;
}

/* ARRAY(SELECT ...) shows the order of its rows, as array_agg() does. */
static void
keep_order_of_array(const Plan *query, HwcDivision *division)
{
	HwcSite *site = hwc_site_of(query, division);

	if (site != NULL && !division->core_has_workers && hwc_kind_of(query) != T_Sort)
		site->place.keeps_order = true;
}

static void
note_parameter(int parameter, const Plan *initplan, HwcDivision *division)
{
	division->initplan_params = bms_add_member(division->initplan_params, parameter);
	if (initplan != NULL &&
		hwc_surveyed_ns(division->survey, initplan) > hwc_figures()->values[HWC_FIG_WORKER_START])
		division->dear_params = bms_add_member(division->dear_params, parameter);
}

/* Tells the division about the tree's initplans, and returns their plan_ids. */
static Bitmapset *
find_initplans(Plan *plan, HwcDivision *division)
{
	Bitmapset *ids = NULL;
	ListCell *cell;
	ListCell *parameter;

	check_stack_depth();
	foreach(cell, plan->initPlan)
	{
		const SubPlan *initplan = lfirst(cell);
		Plan *query = list_nth(division->statement->subplans, initplan->plan_id - 1);

		ids = bms_add_member(ids, initplan->plan_id);
		if (query != NULL)
			ids = bms_join(ids, find_initplans(query, division));
		if (query != NULL && initplan->subLinkType == CTE_SUBLINK)
			hwc_note_cte_scans(initplan->plan_id, division);
		if (query != NULL && initplan->subLinkType == ARRAY_SUBLINK)
			keep_order_of_array(query, division);
		foreach(parameter, initplan->subLinkType != CTE_SUBLINK ? initplan->setParam : NIL)
			note_parameter(lfirst_int(parameter), query, division);
	}
	foreach(cell, hwc_plan_children(plan))
		ids = bms_join(ids, find_initplans(*(Plan **) lfirst(cell), division));
	return ids;
}

static int
new_parameter(PlannedStmt *statement)
{
	statement->paramExecTypes = lappend_oid(list_copy(statement->paramExecTypes), InvalidOid);
	return list_length(statement->paramExecTypes) - 1;
}

/* For a part of the tree "top", and for that tree's initplans */
static Choice
choose_with_initplans(Plan **link, Plan *top, HwcDivision *division)
{
	Bitmapset *initplans = find_initplans(top, division);
	Choice choice = choose(link, division);

	for (int id = -1; (id = bms_next_member(initplans, id)) >= 0;)
	{
		link = (Plan **) &lfirst(list_nth_cell(division->statement->subplans, id - 1));
		if (*link != NULL)
			add_choice(&choice, choose(link, division));
	}
	return choice;
}

static List *
subplans_of_workers(Choice choice, const HwcDivision *division)
{
	List *subplans = NIL;
	ListCell *cell;

	foreach(cell, choice.edits)
		subplans = list_concat(
			subplans, hwc_subplans_of_workers(((Edit *) lfirst(cell))->plan, division->statement));
	return subplans;
}

/*
 * Adds gathers in the passes of the HwcSubqueries that no worker calls.  A subplan has a higher
 * number than those that it calls.
 */
static Choice
add_passes(Choice choice, HwcDivision *division)
{
	List *subplans = division->statement->subplans;

	for (int s = list_length(subplans) - 1; s >= 0; s--)
	{
		Plan *top = list_nth(subplans, s);

		if (top != NULL && hwc_operator_of(top) == &hwc_subquery_operator &&
			!list_member_ptr(subplans_of_workers(choice, division), top))
			add_choice(&choice,
					   choose_with_initplans(llast(hwc_plan_children(top)), top, division));
	}
	return choice;
}

/* Each process that calls a subquery makes its own pass.  Dividing the pass may gain more. */
static Choice
search(HwcDivision *division)
{
	Plan **root = &division->statement->planTree;
	Choice callers = choose_with_initplans(root, *root, division);
	Choice passes = {0};

	if (!hwc_force && subplans_of_workers(callers, division) != NIL)
		passes = add_passes(passes, division);
	callers = add_passes(callers, division);
	return passes.edits != NIL && passes.saved_ns > callers.saved_ns ? passes : callers;
}

/* A run with workers may be slow just because of them, so it can only lower the pace. */
double
hwc_pace_of(const HwcPlanning *planning)
{
	const HwcRunHistory *past = &planning->past;
	double pace = past->pace > 0 ? past->pace : 1;

	if (wants_workers())
		return 1;
	return past->parallel_pace > 0 ? Min(pace, past->parallel_pace) : pace;
}

double
hwc_slowdown_with_workers(const HwcPlanning *planning)
{
	const HwcRunHistory *past = &planning->past;

	if (wants_workers() || (past->pace == 0 && past->ns > MAX_TRIAL_NS))
		return 1;
	return Max(past->parallel_pace / (past->pace > 0 ? past->pace : 1), 1);
}

HwcFigures
hwc_figures_at_pace(double pace)
{
	HwcFigures figures = *hwc_figures();

	figures.values[HWC_FIG_WORKER_START] /= pace;
	return figures;
}

/* Does it make a volatile call, or fire a trigger between its rows? */
static bool
has_effects(const PlannedStmt *statement)
{
	HwcEffects effects = hwc_statement_effects(statement, false);

	return effects.calls > 0 || effects.visible;
}

bool
hwc_may_place_gathers(const HwcPlanning *planning, const PlannedStmt *statement)
{
	return hwc_parallel_enabled && max_parallel_workers_per_gather > 0 &&
		   statement->planTree->total_cost >= parallel_setup_cost &&
		   (planning->options & CURSOR_OPT_PARALLEL_OK) && planning->unplanned != NULL &&
		   IsUnderPostmaster && !IsParallelWorker() && !statement->hasModifyingCTE &&
		   (!hwc_force || wants_workers());
}

bool
hwc_place_gathers(const HwcPlanning *planning, PlannedStmt *statement, List *sites,
				  HwcCacheView cache, HwcRisk *risk, bool core_has_workers)
{
	HwcFigures figures = hwc_figures_at_pace(hwc_pace_of(planning));
	HwcPrediction prediction = {.figures = &figures, .cache = cache};
	HwcDivision division = {.statement = statement,
							.sites = sites,
							.pace = hwc_pace_of(planning),
							.most_workers = max_parallel_workers_per_gather,
							.core_has_workers = core_has_workers,
							.may_take_risk = risk->is_allowed};
	double serial_ns = hwc_predict(statement, &prediction);
	double slowdown = hwc_slowdown_with_workers(planning);
	Choice choice;
	ListCell *cell;

	if (workers_for(serial_ns, &division) == 0 ||
		(division.most_workers = workers_allowed_by_tables(statement)) == 0 ||
		has_effects(statement) || max_parallel_hazard(planning->unplanned) == PROPARALLEL_UNSAFE ||
		hwc_checks_unsafe_domain(planning->unplanned))
		return false;

	division.rescan_param = new_parameter(statement);
	division.partition_param = new_parameter(statement);
	division.next_id = hwc_count_planned_ids(statement);
	division.survey = hwc_survey_plan(statement, cache);
	division.survey->prediction = &prediction;
	choice = search(&division);
	if (choice.edits == NIL ||
		(slowdown > 1 && (serial_ns - choice.saved_ns) * slowdown * MIN_PROVED_GAIN > serial_ns))
		return false;

	foreach(cell, choice.edits)
		*((Edit *) lfirst(cell))->link = ((Edit *) lfirst(cell))->plan;
	hwc_supply_workers(&division);
	statement->parallelModeNeeded = !hwc_division_writes(&division);
	risk->is_taken |= division.takes_risk;
	return true;
}
