/*
 * choose.c
 *	  Chooses among plans by their predicted time.
 *
 * Replacing nodes cannot turn a nested loop into a hash join, or the reverse.  So
 * core is asked for further plans, with its costs leaning one way or the other.
 * Only costs are changed, so the user's enable_* settings hold as they are.  Before
 * that, it is asked to plan the query with each of its subqueries as a join.
 *
 * A different plan evaluates conditions on different rows.  It is considered only
 * if neither plan evaluates anything that could raise an error or have an effect,
 * except on rows that every plan must produce.
 *
 * Estimates are wrong in both directions.  So another plan must also hold its own if nested
 * loops get far more rows than expected, and if every guessed estimate is far too high.
 */
#include "postgres.h"

#include "access/transam.h"
#include "common/hashfn.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/rel.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "inspect/refusal.h"
#include "model/predict.h"
#include "model/scarcity.h"
#include "plan/choose.h"
#include "plan/subquery/subquery.h"
#include "plan/walk.h"
#include "settings.h"

/* With no table of this size, no plan takes long enough to repay planning again. */
#define MIN_PAGES 500

/* Planning takes about this long, times the square of the number of tables. */
#define PLANNING_NS 25000

/*
 * Further planning may take a share of the query's predicted time.  The first holds for the time
 * that PLANNING_NS suggests, and the second for what the first planning actually took.
 */
#define PLANNING_SHARE 0.03
#define MAX_PLANNING_SHARE 0.1

/* Another plan must be this much faster, and no slower if nested loops get DOUBT times the rows. */
#define MARGIN 1.25
#define DOUBT 8

/* A plan with joins for subqueries may return its first row later if it is this much faster. */
#define LATE_START_MARGIN 4

/*
 * If guessed estimates are far too high, another plan must be no slower than the first, or else
 * still this much faster than stock.
 */
#define SCARCE_MARGIN 2

/* Pages beyond so many times the first plan's are priced as reads from a fast disk. */
#define PAGES_MARGIN 1.5
#define COLD_PAGE_NS 7000

#define MAX_PLANNINGS 12

#define NUM_SHAPES 512

/* A leaning steers core away from scans, or from indexes, by raising their costs so many times. */
#define LEANING 6

typedef struct Leaning
{
	const char *name;
	double scans; /* factors on the costs of reading in order, and of using an index */
	double indexes;
	bool serial;
} Leaning;

static const Leaning leanings[] = {
	{.name = "for hash joins", .scans = 1, .indexes = LEANING},
	{.name = "for index joins", .scans = LEANING, .indexes = 1},
	{.name = "without workers", .scans = 1, .indexes = 1, .serial = true},
};

#define JOINS "with joins for subqueries"

typedef struct Candidate
{
	PlannedStmt *statement;
	double price;
	double pages;
	const HwcScarcity *scarcity;
} Candidate;

typedef struct Choice
{
	const HwcPlanning *planning;
	const Query *query; /* as the best plan has it */
	Bitmapset *scanned; /* the tables that the first plan reads */
	PlannedStmt *stock; /* the first plan with core's nodes */
	Candidate first;
	Candidate best;
	double first_in_doubt; /* 0 until it is needed */
	double scarce_limit;   /* what another plan may take if rows are scarce */
	int budget;			   /* further plannings */
	HwcPrices prices;
} Choice;

typedef struct Survey
{
	int tables;
	bool any_large;
	bool any_ordered; /* might an index be read whole, just for its order? */
	uint32 hash;
} Survey;

static bool
is_users_function(Oid function, void *context)
{
	return function >= FirstNormalObjectId;
}

/* Planning may call a user's function or ask a foreign server, which must not happen twice. */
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
needs_order(const Query *query)
{
	return query->hasWindowFuncs || query->hasDistinctOn;
}

static bool
survey_tables(Node *node, Survey *survey)
{
	if (node == NULL)
		return false;
	survey->hash = hash_combine(survey->hash, IsA(node, Var)	  ? ((Var *) node)->varattno
											  : IsA(node, OpExpr) ? ((OpExpr *) node)->opno
																  : nodeTag(node));
	if (IsA(node, Query))
	{
		survey->any_ordered |= needs_order((Query *) node);
		return query_tree_walker((Query *) node, survey_tables, survey,
								 QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
	}
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, survey_tables, survey);

	if (((RangeTblEntry *) node)->rtekind == RTE_RELATION)
	{
		Relation table = RelationIdGetRelation(((RangeTblEntry *) node)->relid);

		if (table == NULL)
			return false;
		survey->tables++;
		survey->hash = hash_combine(survey->hash, RelationGetRelid(table));
		survey->any_large |=
			hwc_force || table->rd_rel->relpages >= MIN_PAGES || table->rd_rel->relhassubclass;
		RelationClose(table);
	}
	return false;
}

/* A hook hides those that were installed before it, so every loaded library has to be known. */
bool
hwc_other_hooks_only_observe(void)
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

HwcShape *
hwc_shape_to_plan_again(Query *query, int options)
{
	static HwcShape shapes[NUM_SHAPES];
	Survey survey = {0};
	HwcShape *shape;

	if (!hwc_replan_enabled || (options & (CURSOR_OPT_FAST_PLAN | CURSOR_OPT_SCROLL)) ||
		(query->commandType != CMD_SELECT && query->commandType != CMD_INSERT))
		return NULL;
	if (list_length(query->rtable) < 2 && !query->hasSubLinks && !needs_order(query) &&
		(query->rtable == NIL ||
		 linitial_node(RangeTblEntry, query->rtable)->rtekind == RTE_RELATION))
		return NULL;
	survey_tables((Node *) query, &survey);
	if (!survey.any_large || (survey.tables < 2 && !survey.any_ordered))
		return NULL;

	shape = &shapes[murmurhash32(survey.hash) % NUM_SHAPES];
	if (shape->hash != survey.hash)
		*shape = (HwcShape){.hash = survey.hash};
	return shape;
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
plan_with(const HwcPlanning *planning, const Query *query, const Leaning *leaning)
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
		statement = standard_planner((Query *) copyObject(query), planning->text, options,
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
	return hwc_predict(statement, &(HwcPrediction){.figures = hwc_figures(), .doubt = DOUBT});
}

/* Replaces the nodes of one of core's plans, and prices it. */
static Candidate
make_candidate(const HwcPlanning *planning, PlannedStmt *statement)
{
	Candidate candidate = {.statement = statement, .scarcity = hwc_find_scarcity(statement)};

	hwc_replace_nodes(statement, planning->options);
	candidate.price = hwc_predict(
		statement, &(HwcPrediction){.figures = hwc_figures(), .pages = &candidate.pages});
	return candidate;
}

static bool
copes_with_few_rows(const Choice *choice, Candidate candidate)
{
	return hwc_predict_scarce(candidate.statement, candidate.scarcity) <= choice->scarce_limit;
}

/* The model takes pages to be in memory, but the further ones that a plan needs may not be. */
static bool
copes_with_cold_pages(const Choice *choice, Candidate candidate)
{
	double further = candidate.pages - PAGES_MARGIN * choice->first.pages;

	return further <= 0 ||
		   candidate.price + further * COLD_PAGE_NS <=
			   hwc_predict(choice->stock, &(HwcPrediction){.figures = hwc_figures()});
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
					 MAX_PLANNINGS);
}

/* A client that stops after the first rows of a streaming plan must not wait longer for them. */
static bool
starts_late(const PlannedStmt *statement, const PlannedStmt *first)
{
	return statement->commandType == CMD_SELECT &&
		   statement->planTree->startup_cost > 2 * first->planTree->startup_cost;
}

static bool
may_start_late(Candidate candidate, Candidate first)
{
	return hwc_force || !starts_late(candidate.statement, first.statement) ||
		   (!hwc_reader_may_stop() && candidate.price * LATE_START_MARGIN <= first.price);
}

/* Makes the candidate the best if it is, by a safe margin.  Returns whether it did. */
static bool
consider(Choice *choice, Candidate candidate, const char *name)
{
	bool wins = candidate.price * MARGIN < choice->first.price &&
				candidate.price < choice->best.price && copes_with_cold_pages(choice, candidate);

	if (wins && choice->first_in_doubt == 0)
		choice->first_in_doubt = price_in_doubt(choice->first.statement);
	if (wins && price_in_doubt(candidate.statement) <= choice->first_in_doubt &&
		copes_with_few_rows(choice, candidate))
		choice->best = candidate;

	wins = choice->best.statement == candidate.statement;
	if (wins || (!choice->prices.other_chosen &&
				 (choice->prices.other == NULL || candidate.price < choice->prices.other_ns)))
		choice->prices = (HwcPrices){.first_ns = choice->first.price,
									 .other = name,
									 .other_ns = candidate.price,
									 .other_chosen = wins};
	return wins;
}

/*
 * Turns one subquery after another into a join, and plans the query each time.  A join that makes
 * the plan faster is kept for the later attempts, so n subqueries take n plannings.  Only the last
 * such plan has to beat the first by the full margin.
 */
static void
try_joins(Choice *choice)
{
	const HwcPlanning *planning = choice->planning;
	int count = hwc_rewrite_subqueries(copyObject(planning->query), choice->scanned, NULL);
	Bitmapset *joined = NULL;
	Candidate fastest = choice->first;
	Query *fastest_query = NULL;

	for (int s = 0; s < count && choice->budget > 0; s++, choice->budget--)
	{
		Bitmapset *chosen = bms_add_member(bms_copy(joined), s);
		Query *query = copyObject(planning->query);
		PlannedStmt *statement;
		Candidate candidate;

		hwc_rewrite_subqueries(query, choice->scanned, chosen);
		statement = standard_planner(copyObject(query), planning->text, planning->options,
									 planning->parameters);
		if (!hwc_statement_is_movable(statement, true))
			continue;
		candidate = make_candidate(planning, statement);
		if (hwc_force ||
			(candidate.price < fastest.price && copes_with_few_rows(choice, candidate)))
		{
			fastest = candidate;
			fastest_query = query;
			joined = chosen;
		}
	}
	if (joined == NULL || !may_start_late(fastest, choice->first))
		return;

	if (hwc_force)
		choice->best = fastest;
	if (consider(choice, fastest, JOINS))
		choice->query = fastest_query;
}

static void
try_leanings(Choice *choice)
{
	const HwcPlanning *planning = choice->planning;
	const PlannedStmt *base = choice->best.statement;

	for (const Leaning *leaning = leanings; leaning < leanings + lengthof(leanings); leaning++)
	{
		PlannedStmt *statement;

		/* parallel_setup_cost = 0 asks for a parallel plan, so do not try a serial one. */
		if (leaning->serial && (!base->parallelModeNeeded || parallel_setup_cost == 0))
			continue;
		if (choice->budget-- <= 0)
			break;
		statement = plan_with(planning, choice->query, leaning);
		adopt_cost(statement, base);
		if (!starts_late(statement, base) && hwc_statement_is_movable(statement, false))
			consider(choice, make_candidate(planning, statement),
					 choice->query == planning->query ? leaning->name : JOINS);
	}
}

/* Sets the limits that keep the statement from losing to stock if rows turn out to be scarce. */
static void
limit_risk(Choice *choice)
{
	double stock_ns = hwc_predict_scarce(choice->stock, choice->first.scarcity);
	double first_ns = hwc_predict_scarce(choice->first.statement, choice->first.scarcity);
	double spare_ns = stock_ns * PLANNING_SHARE + Max(stock_ns - first_ns, 0) / 2;

	/* A guarded subquery may never run, and then a join would read its table for nothing. */
	choice->scarce_limit = choice->first.scarcity->has_guarded_subplan
							   ? first_ns
							   : Max(first_ns, stock_ns / SCARCE_MARGIN);
	if (!hwc_force)
		choice->budget = (int) Min(choice->budget, spare_ns / (double) choice->planning->first_ns);
}

PlannedStmt *
hwc_choose_plan(const HwcPlanning *planning, PlannedStmt *first, PlannedStmt *stock)
{
	Choice choice = {.planning = planning, .query = planning->query, .stock = stock};

	choice.first = choice.best = make_candidate(planning, first);
	choice.prices.first_ns = choice.first.price;
	choice.budget =
		hwc_force ? MAX_PLANNINGS : affordable_plannings(planning, first, choice.first.price);

	/* A join with an empty input ends at once, and any further planning would show. */
	if (choice.budget < 1 || (choice.first.scarcity->may_be_empty && !hwc_force) ||
		!hwc_statement_is_movable(stock, true) || could_be_noticed((Node *) planning->query, NULL))
		return first;
	limit_risk(&choice);
	if (choice.budget < 1)
		return first;

	choice.scanned = hwc_scanned_tables(stock);
	try_joins(&choice);
	choice.budget = Min(choice.budget, affordable_plannings(planning, first, choice.best.price));
	if (choice.query != planning->query || hwc_statement_is_movable(stock, false))
		try_leanings(&choice);
	hwc_note_prices(choice.best.statement, choice.prices);
	return choice.best.statement;
}
