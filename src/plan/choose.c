/*
 * choose.c
 *	  Chooses among plans by their predicted time.
 *
 * Replacing nodes cannot turn a nested loop into a hash join, or the reverse.  So
 * core is asked for further plans, with its costs leaning one way or the other.
 * Only costs are changed, so the user's enable_* settings hold as they are.
 *
 * A different plan evaluates conditions on different rows.  It is considered only
 * if neither plan evaluates anything that could raise an error or have an effect,
 * except on rows that every plan must produce.
 */
#include "postgres.h"

#include "access/transam.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/rel.h"

#include "machine/clock.h"
#include "plan/choose.h"
#include "plan/harm.h"
#include "plan/inspect.h"
#include "plan/predict.h"
#include "plan/refusal.h"
#include "settings.h"

/* With no table of this size, no plan takes long enough to repay planning again. */
#define MIN_PAGES 500

/* Planning takes about this long, times the square of the number of tables. */
#define PLANNING_NS 25000

/* The share of the predicted time that further planning may take: as expected, and at worst. */
#define PLANNING_SHARE 0.03
#define MAX_PLANNING_SHARE 0.1

/* Another plan must be this much faster, and no slower if nested loops get DOUBT times the rows. */
#define MARGIN 1.25
#define DOUBT 8

/* By how much a leaning raises the cost of what it leans away from. */
#define LEANING 6

typedef struct Leaning
{
	const char *name;
	double scans; /* factors on the costs of reading in order, and of using an index */
	double indexes;
	bool serial;
} Leaning;

static const Leaning leanings[] = {{"for hash joins", 1, LEANING, false},
								   {"for index joins", LEANING, 1, false},
								   {"without workers", 1, 1, true}};

typedef struct Survey
{
	int tables;
	bool any_large;
} Survey;

static bool
is_users_function(Oid function, void *context)
{
	return function >= FirstNormalObjectId;
}

/* The planner runs functions and asks foreign servers, and neither should notice a second time. */
static bool
could_be_noticed(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, could_be_noticed, context,
								 QTW_EXAMINE_RTES_BEFORE);
	if (IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->relkind == RELKIND_FOREIGN_TABLE;
	return check_functions_in_node(node, is_users_function, NULL) ||
		   expression_tree_walker(node, could_be_noticed, context);
}

static bool
survey_tables(Node *node, Survey *survey)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, survey_tables, survey,
								 QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, survey_tables, survey);

	if (((RangeTblEntry *) node)->rtekind == RTE_RELATION)
	{
		Relation table = RelationIdGetRelation(((RangeTblEntry *) node)->relid);

		if (table == NULL)
			return false;
		survey->tables++;
		survey->any_large |= table->rd_rel->relpages >= MIN_PAGES || table->rd_rel->relhassubclass;
		RelationClose(table);
	}
	return false;
}

/* A hook hides those that were installed before it, so every loaded library has to be known. */
static bool
other_hooks_only_observe(void)
{
	static const char *const known[] = {"hwc",		  "auto_explain",		"pg_buffercache",
										"pg_prewarm", "pg_stat_statements", "plpgsql",
										"llvmjit",	  "dict_snowball"};
	Size size = EstimateLibraryStateSpace();
	char *paths = palloc(size);

	SerializeLibraryState(size, paths);
	for (char *path = paths; *path; path += strlen(path) + 1)
	{
		const char *name = last_dir_separator(path) ? last_dir_separator(path) + 1 : path;
		bool is_known = false;

		for (int k = 0; k < (int) lengthof(known); k++)
			is_known |= strcspn(name, ".") == strlen(known[k]) &&
						strncmp(name, known[k], strlen(known[k])) == 0;
		if (!is_known)
			return false;
	}
	return true;
}

bool
hwc_may_plan_again(Query *query, int options, bool alone)
{
	Survey survey = {0};

	if (!hwc_replan_enabled || (options & (CURSOR_OPT_FAST_PLAN | CURSOR_OPT_SCROLL)) ||
		(query->commandType != CMD_SELECT && query->commandType != CMD_INSERT))
		return false;
	if (list_length(query->rtable) < 2 && !query->hasSubLinks &&
		(query->rtable == NIL ||
		 linitial_node(RangeTblEntry, query->rtable)->rtekind == RTE_RELATION))
		return false;
	survey_tables((Node *) query, &survey);
	return survey.tables > 1 && survey.any_large && (alone || other_hooks_only_observe());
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
static void
adopt_cost(PlannedStmt *statement, const PlannedStmt *first)
{
	double factor = first->planTree->total_cost / Max(statement->planTree->total_cost, 1);
	ListCell *cell;

	scale_costs(statement->planTree, factor);
	foreach(cell, statement->subplans)
		if (lfirst(cell))
			scale_costs(lfirst(cell), factor);
	statement->jitFlags = first->jitFlags;
}

static PlannedStmt *
plan_with(const HwcPlanning *planning, const Leaning *leaning)
{
	double *const costs[] = {&seq_page_cost, &random_page_cost, &cpu_index_tuple_cost};
	const double saved[] = {seq_page_cost, random_page_cost, cpu_index_tuple_cost};
	int options = planning->options & ~(leaning->serial ? CURSOR_OPT_PARALLEL_OK : 0);
	PlannedStmt *statement;

	if (leaning->indexes > 1)
		random_page_cost = Max(random_page_cost, seq_page_cost) * leaning->indexes;
	seq_page_cost *= leaning->scans;
	cpu_index_tuple_cost *= leaning->indexes;
	PG_TRY();
	{
		statement = standard_planner(copyObject(planning->query), planning->text, options,
									 planning->parameters);
	}
	PG_FINALLY();
	{
		for (int c = 0; c < (int) lengthof(costs); c++)
			*costs[c] = saved[c];
	}
	PG_END_TRY();
	return statement;
}

static double
price_in_doubt(PlannedStmt *statement)
{
	return HWC_NS_PER_SECOND *
		   hwc_predict(statement, &(HwcPrediction){hwc_figures(), .doubt = DOUBT});
}

static int
affordable_plannings(const HwcPlanning *planning, const PlannedStmt *first, double price)
{
	double tables = 0;
	ListCell *cell;

	foreach(cell, first->rtable)
		tables += lfirst_node(RangeTblEntry, cell)->rtekind == RTE_RELATION;
	return (int) Min(Min(price * PLANNING_SHARE / (PLANNING_NS * tables * tables),
						 price * MAX_PLANNING_SHARE / (double) planning->first_ns),
					 lengthof(leanings));
}

/* A client that stops after the first rows of a streaming plan must not wait longer for them. */
static bool
starts_late(const PlannedStmt *statement, const PlannedStmt *first)
{
	return statement->commandType == CMD_SELECT &&
		   statement->planTree->startup_cost > 2 * first->planTree->startup_cost;
}

PlannedStmt *
hwc_choose_plan(const HwcPlanning *planning, PlannedStmt *first)
{
	bool movable = hwc_statement_is_movable(first);
	double first_price = planning->rewrite(first, planning->options);
	int budget = affordable_plannings(planning, first, first_price);
	HwcPrices prices = {first_price};
	PlannedStmt *best = first;

	if (!movable || budget < 1 || could_be_noticed((Node *) planning->query, NULL))
		return first;
	for (const Leaning *leaning = leanings; leaning < leanings + lengthof(leanings); leaning++)
	{
		PlannedStmt *statement;
		double price;

		/* Whoever makes workers free wants them. */
		if (leaning->serial && (!first->parallelModeNeeded || parallel_setup_cost == 0))
			continue;
		if (budget-- == 0)
			break;
		statement = plan_with(planning, leaning);
		adopt_cost(statement, first);
		if (starts_late(statement, first) || !hwc_statement_is_movable(statement))
			continue;

		price = planning->rewrite(statement, planning->options);
		if (price * MARGIN < first_price && (best == first || price < prices.other_ns) &&
			price_in_doubt(statement) <= price_in_doubt(first))
			best = statement;
		if (best == statement ||
			(best == first && (prices.other == NULL || price < prices.other_ns)))
			prices = (HwcPrices){first_price, leaning->name, price, best == statement};
	}
	hwc_note_prices(best, prices);
	return best;
}
