/*
 * choose.c
 *	  Chooses among plans by their predicted time.
 *
 * Replacing nodes cannot turn a nested loop into a hash join, or an index scan into a scan of
 * the cache.  So core is asked for further plans, with its costs leaning one way or another.
 * Before that, it is asked to plan the query with each of its subqueries as a join.
 *
 * A different plan evaluates conditions on different rows.  It is considered only
 * if neither plan evaluates anything that could raise an error or have an effect,
 * except on rows that every plan must produce.
 *
 * Estimates are wrong in both directions.  So another plan must also hold its own if nested
 * loops get far more rows than expected, and if every guessed estimate is far too high.
 *
 * Only a sequential scan fills the cache.  So for a query that has run before, plans are priced as
 * if their scans had filled it.  The run that does so must still be no slower than stock.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "utils/rel.h"

#include "cache/reader.h"
#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "inspect/refusal.h"
#include "model/predict.h"
#include "model/scarcity.h"
#include "node/operator.h"
#include "plan/choose.h"
#include "plan/expiry.h"
#include "plan/shape.h"
#include "plan/subquery/subquery.h"
#include "plan/walk.h"
#include "settings.h"

/* Planning takes about this long, times the square of the number of tables. */
#define PLANNING_NS 25000

/*
 * Further planning may take a share of the query's predicted time.  The first holds for the time
 * that PLANNING_NS suggests, and the second for what the first planning actually took.
 */
#define PLANNING_SHARE 0.03
#define MAX_PLANNING_SHARE 0.1

/* Planning for the cache gains more often, so it may take this share of the best plan's time. */
#define CACHE_PLANNING_SHARE 0.25

/* A plan that depends on the cache is made again once it has run this many times as long. */
#define PLANNINGS_IN_LIFETIME 100

/* Workers are tried only beside a serial plan that takes this many times as long as their start. */
#define WORKER_STARTS_TO_GAIN 3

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

/* The estimates are no longer in doubt if the last run took this share of the predicted time. */
#define CONFIRMING_SHARE 0.33

/* Pages beyond so many times the first plan's are priced as reads from a fast disk. */
#define PAGES_MARGIN 1.5
#define COLD_PAGE_NS 7000

#define MAX_PLANNINGS 12

#define JOINS "with joins for subqueries"

typedef struct Candidate
{
	PlannedStmt *statement;
	const HwcScarcity *scarcity;
	bool has_raised_estimates;
	double price; /* once it has filled the cache, if it is going to */

	/* Of its next run */
	double next_price;
	double pages;
} Candidate;

typedef struct Choice
{
	const HwcPlanning *planning;
	HwcQuerySurvey survey;
	const Query *query; /* as the best plan has it */
	Bitmapset *scanned; /* the tables that the first plan reads */
	PlannedStmt *stock; /* the first plan with core's nodes */
	double stock_ns;
	double planning_ns; /* what one planning should take */

	HwcCacheView cache;
	double largest_table; /* in pages, of those that the cache may take; 0 if it plays no part */
	double last_run_ns;	  /* 0 if the query is not known to have run */

	Candidate first;
	Candidate best;
	double first_in_doubt; /* 0 until it is needed */
	double scarce_limit;   /* what another plan may take if rows are scarce */
	double scarce_stock_ns;
	int budget;		 /* further plannings */
	int safe_budget; /* those that are repaid even if rows are scarce */
	HwcPrices prices;
} Choice;

static HwcCacheView
next_run(HwcCacheView cache)
{
	if (cache.moment == HWC_CACHE_FILLED)
		cache.moment = HWC_CACHE_FILLING;
	return cache;
}

static double
price_in_doubt(const Choice *choice, PlannedStmt *statement)
{
	return hwc_predict(
		statement,
		&(HwcPrediction){.figures = hwc_figures(), .cache = choice->cache, .doubt = DOUBT});
}

/* Replaces the nodes of one of core's plans, and prices it. */
static Candidate
make_candidate(const Choice *choice, PlannedStmt *statement)
{
	Candidate candidate = {.statement = statement, .scarcity = hwc_find_scarcity(statement)};

	hwc_replace_nodes(statement, choice->planning->options, choice->cache);
	candidate.price = candidate.next_price =
		hwc_predict(statement, &(HwcPrediction){.figures = hwc_figures(),
												.cache = next_run(choice->cache),
												.pages = &candidate.pages});
	if (choice->cache.moment == HWC_CACHE_FILLED)
		candidate.price = hwc_predict(
			statement, &(HwcPrediction){.figures = hwc_figures(), .cache = choice->cache});
	return candidate;
}

static bool
fills_cache(Candidate candidate)
{
	return candidate.next_price > candidate.price * MARGIN;
}

static bool
copes_with_few_rows(const Choice *choice, Candidate candidate)
{
	return hwc_predict_scarce(candidate.statement, candidate.scarcity, choice->cache) <=
		   (candidate.has_raised_estimates ? choice->scarce_stock_ns : choice->scarce_limit);
}

/* The model takes pages to be in memory, but the further ones that a plan needs may not be. */
static bool
copes_with_cold_pages(const Choice *choice, Candidate candidate)
{
	double further = candidate.pages - PAGES_MARGIN * choice->first.pages;

	return further <= 0 || candidate.next_price + further * COLD_PAGE_NS <= choice->stock_ns;
}

/* Is the run that fills the cache no slower than stock, or at least than the first plan? */
static bool
copes_with_filling(const Choice *choice, Candidate candidate)
{
	if (!fills_cache(candidate) || candidate.next_price <= choice->first.next_price)
		return true;
	return candidate.next_price <= choice->stock_ns &&
		   (choice->last_run_ns >= CONFIRMING_SHARE * choice->first.price ||
			hwc_predict_scarce(candidate.statement, candidate.scarcity, next_run(choice->cache)) <=
				choice->scarce_stock_ns);
}

static int
affordable_plannings(const Choice *choice, double price)
{
	return (int) Min(Min(price * PLANNING_SHARE / choice->planning_ns,
						 price * MAX_PLANNING_SHARE / (double) choice->planning->first_ns),
					 choice->safe_budget);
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

/*
 * A plan that expects more rows than core does cannot be compared with the first plan's price.  It
 * must beat what that takes in doubt, and be no slower than stock if core's estimates were right.
 */
static bool
is_faster(const Choice *choice, Candidate candidate)
{
	if (choice->best.has_raised_estimates)
		return candidate.has_raised_estimates && candidate.price < choice->best.price;
	if (candidate.has_raised_estimates)
		return candidate.price <= choice->stock_ns &&
			   candidate.price * MARGIN < price_in_doubt(choice, choice->best.statement);
	return candidate.price * MARGIN < choice->first.price && candidate.price < choice->best.price;
}

/* Makes the candidate the best if it is, by a safe margin.  Returns whether it did. */
static bool
consider(Choice *choice, Candidate candidate, const char *name)
{
	bool wins = is_faster(choice, candidate) && copes_with_cold_pages(choice, candidate) &&
				copes_with_filling(choice, candidate);

	if (wins && choice->first_in_doubt == 0)
		choice->first_in_doubt = price_in_doubt(choice, choice->first.statement);
	if (wins && price_in_doubt(choice, candidate.statement) <= choice->first_in_doubt &&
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
		statement = hwc_plan_with(planning, query, &(HwcLeaning){.costs = HWC_COSTS_AS_SET});
		if (!hwc_statement_is_movable(statement, true))
			continue;
		candidate = make_candidate(choice, statement);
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

/* Estimates cannot tell how soon a scan that is stopped early finds enough rows. */
static bool
may_stop_a_scan(Plan *plan, bool may_stop)
{
	List *children = hwc_plan_children(plan);
	ListCell *cell;

	check_stack_depth();
	if (hwc_has_trait(plan, HWC_READS_ALL_INPUT))
		return false;
	foreach(cell, children)
		if (may_stop_a_scan(*(Plan **) lfirst(cell), may_stop || IsA(plan, Limit)))
			return true;
	return may_stop && children == NIL;
}

/* Returns the candidate, whose statement is NULL if it could not be considered. */
static Candidate
try_leaning(Choice *choice, const Query *query, HwcLeaning leaning, const char *name)
{
	bool is_original = query == choice->planning->query;
	const PlannedStmt *base = is_original ? choice->first.statement : choice->best.statement;
	bool is_for_cache = leaning.costs == HWC_COSTS_FOR_CACHE;
	PlannedStmt *statement = hwc_plan_with(choice->planning, query, &leaning);
	Candidate candidate;

	hwc_adopt_cost(statement, base);
	if (!hwc_statement_is_movable(statement, false) || starts_late(statement, base) ||
		(is_for_cache && may_stop_a_scan(statement->planTree, false)))
		return (Candidate){0};
	candidate = make_candidate(choice, statement);
	candidate.has_raised_estimates = leaning.has_raised_estimates;
	if (consider(choice, candidate, is_original ? name : JOINS))
	{
		choice->query = query;
		choice->prices.counts_on_cache = is_for_cache;
	}
	return candidate;
}

/* parallel_setup_cost = 0 asks for a parallel plan. */
static bool
may_drop_workers(const PlannedStmt *statement)
{
	return !statement->parallelModeNeeded || parallel_setup_cost > 0;
}

static void
try_leanings(Choice *choice)
{
	const Query *query = choice->query;

	if (hwc_has_choice_of_joins(&choice->survey))
	{
		if (choice->budget-- > 0)
			try_leaning(choice, query, (HwcLeaning){.costs = HWC_COSTS_FOR_HASH_JOINS},
						"for hash joins");
		if (choice->budget-- > 0)
			try_leaning(choice, query, (HwcLeaning){.costs = HWC_COSTS_FOR_INDEX_JOINS},
						"for index joins");
	}
	if (choice->budget-- > 0 && choice->best.statement->parallelModeNeeded &&
		may_drop_workers(choice->best.statement))
		try_leaning(choice, query, (HwcLeaning){.serial = true}, "without workers");
}

/* Takes one planning for the cache out of the budget, if there is one left that may pay. */
static bool
take_cache_planning(Choice *choice, int *budget)
{
	if (*budget < 1 || choice->planning_ns > CACHE_PLANNING_SHARE * choice->best.price)
		return false;
	(*budget)--;
	choice->budget--;
	return true;
}

static void
try_cache_for(Choice *choice, const Query *query, int *budget)
{
	const char *name = choice->survey.tables > 1 ? "for hash joins" : "for a sequential scan";
	HwcLeaning leaning = {.costs = HWC_COSTS_FOR_CACHE,
						  .serial = may_drop_workers(choice->stock),
						  .cache = choice->cache,
						  .largest_table = choice->largest_table};
	Candidate candidate;

	if (!take_cache_planning(choice, budget))
		return;
	candidate = try_leaning(choice, query, leaning, name);
	if (candidate.statement == NULL)
		return;

	/* If filling was too much to ask, what is cached already may still help. */
	if (candidate.statement != choice->best.statement && candidate.next_price > choice->stock_ns &&
		fills_cache(candidate) && take_cache_planning(choice, budget))
	{
		leaning.cache.moment = HWC_CACHE_AS_IT_IS;
		candidate = try_leaning(choice, query, leaning, name);
	}
	if (leaning.serial && choice->stock->parallelModeNeeded &&
		candidate.price > WORKER_STARTS_TO_GAIN * hwc_figures()->values[HWC_FIG_WORKER_START] &&
		take_cache_planning(choice, budget))
	{
		leaning.serial = false;
		try_leaning(choice, query, leaning, name);
	}
}

/* Is a table cached, or might this run fill one? */
static bool
cache_has_anything(const Choice *choice)
{
	ListCell *cell;

	if (choice->cache.moment == HWC_CACHE_FILLED)
		return true;
	foreach(cell, choice->stock->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);
		const HwcTableOutlook *table = entry->rtekind == RTE_RELATION
										   ? hwc_outlook_table(choice->cache.outlook, entry->relid)
										   : NULL;

		if (table != NULL && hwc_outlook_share(table, 0) > 0)
			return true;
	}
	return false;
}

static void
try_cache(Choice *choice, bool stock_is_movable)
{
	const Query *original = choice->planning->query;
	const Query *rewritten = choice->query;
	double planning_ns = Max(choice->planning_ns, (double) choice->planning->first_ns);
	int budget =
		(int) Min(choice->stock_ns * MAX_PLANNING_SHARE / planning_ns, choice->safe_budget);

	/* A sequential scan's predicate lock is on the whole table, and would fail more transactions.
	 */
	if (choice->largest_table == 0 || !hwc_scan_enabled || IsolationIsSerializable() ||
		may_stop_a_scan(choice->stock->planTree,
						choice->stock->commandType == CMD_SELECT && hwc_reader_may_stop()) ||
		!cache_has_anything(choice))
		return;
	if (rewritten != original)
		try_cache_for(choice, rewritten, &budget);
	if (stock_is_movable)
		try_cache_for(choice, original, &budget);
}

/* Sets the limits that keep the statement from losing to stock if rows turn out to be scarce. */
static void
limit_risk(Choice *choice)
{
	const HwcScarcity *scarcity = choice->first.scarcity;
	double stock_ns = hwc_predict_scarce(choice->stock, scarcity, choice->cache);
	double first_ns = hwc_predict_scarce(choice->first.statement, scarcity, choice->cache);
	double spare_ns = stock_ns * PLANNING_SHARE + Max(stock_ns - first_ns, 0) / 2;

	/* A guarded subquery may never run, and then a join would read its table for nothing. */
	choice->scarce_limit =
		scarcity->has_guarded_subplan ? first_ns : Max(first_ns, stock_ns / SCARCE_MARGIN);
	choice->scarce_stock_ns = stock_ns;
	choice->safe_budget =
		hwc_force ? MAX_PLANNINGS
				  : (int) Min(spare_ns / (double) choice->planning->first_ns, MAX_PLANNINGS);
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
has_alternatives(const Choice *choice)
{
	const PlannedStmt *stock = choice->stock;

	/* A serial scan of the only table is as good as it gets, and its float sums must stay the same.
	 */
	if (!hwc_has_choice_of_joins(&choice->survey) &&
		(choice->largest_table == 0 || !(stock->parallelModeNeeded || uses_index(stock->planTree))))
		return false;

	/* A join with an empty input ends at once, and any further planning would show. */
	return (hwc_force || (!choice->first.scarcity->may_be_empty &&
						  choice->planning_ns < MAX_PLANNING_SHARE * choice->stock_ns)) &&
		   hwc_statement_is_movable(stock, true) &&
		   !hwc_planning_could_be_noticed(choice->planning->query);
}

static void
search(Choice *choice)
{
	bool stock_is_movable;

	limit_risk(choice);
	if (choice->safe_budget < 1)
		return;
	choice->budget = hwc_force ? MAX_PLANNINGS : affordable_plannings(choice, choice->first.price);
	if (choice->budget > 0 && hwc_has_choice_of_joins(&choice->survey))
	{
		choice->scanned = hwc_scanned_tables(choice->stock);
		try_joins(choice);
	}

	stock_is_movable = hwc_statement_is_movable(choice->stock, false);
	try_cache(choice, stock_is_movable);
	choice->budget = Min(choice->budget, affordable_plannings(choice, choice->best.price));

	/* The other leanings only approximate what the costs for the cache say outright. */
	if (!choice->prices.counts_on_cache &&
		(choice->query != choice->planning->query || stock_is_movable))
		try_leanings(choice);
	hwc_note_prices(choice->best.statement, choice->prices);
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

static double
largest_cacheable_table(const PlannedStmt *statement)
{
	double largest = 0;
	ListCell *cell;

	foreach(cell, statement->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);
		Relation table =
			entry->rtekind == RTE_RELATION ? RelationIdGetRelation(entry->relid) : NULL;

		if (table == NULL)
			continue;
		if (table->rd_rel->relpages >= HWC_MIN_CACHED_PAGES && RelationIsPermanent(table))
			largest = Max(largest, table->rd_rel->relpages);
		RelationClose(table);
	}
	return largest;
}

/* Decides whether the plans count on the cache as it is, or as this query is going to fill it. */
static void
view_cache(Choice *choice)
{
	choice->cache =
		(HwcCacheView){.outlook = choice->planning->outlook, .fill_limit_ns = choice->stock_ns};
	if (choice->cache.outlook == NULL || !hwc_cache_enabled || hwc_cache_size == 0 || hwc_force ||
		choice->planning_ns > MAX_PLANNING_SHARE * choice->stock_ns)
		return;
	choice->largest_table = largest_cacheable_table(choice->stock);
	if (choice->largest_table > 0 &&
		(choice->last_run_ns = hwc_last_run_ns(choice->survey.hash)) > 0)
		choice->cache.moment = HWC_CACHE_FILLED;
}

/* Sees to it that the best plan fills what it counts on, and is made again when that changes. */
static void
commit_to_cache(const Choice *choice)
{
	Candidate best = choice->best;
	HwcCacheView announcing = next_run(choice->cache);
	bool is_settled = choice->last_run_ns > 0 && !fills_cache(best);

	announcing.announces_fill = true;
	if (best.next_price > best.price)
		hwc_predict(best.statement,
					&(HwcPrediction){.figures = hwc_figures(), .cache = announcing});
	if (!hwc_planning_could_be_noticed(choice->planning->query))
		hwc_set_expiry(best.statement, choice->survey.hash,
					   is_settled ? PLANNINGS_IN_LIFETIME * choice->planning_ns : 0);
}

PlannedStmt *
hwc_choose_plan(const HwcPlanning *planning, PlannedStmt *first, PlannedStmt *stock)
{
	Choice choice = {.planning = planning,
					 .survey = hwc_survey_query(planning->query),
					 .query = planning->query,
					 .stock = stock,
					 .stock_ns = hwc_predict(stock, &(HwcPrediction){.figures = hwc_figures()})};

	choice.planning_ns = usual_planning_ns(stock, choice.survey.tables);
	view_cache(&choice);
	choice.first = choice.best = make_candidate(&choice, first);
	choice.prices.first_ns = choice.first.price;
	if (has_alternatives(&choice))
		search(&choice);
	if (choice.largest_table > 0)
		commit_to_cache(&choice);
	return choice.best.statement;
}
