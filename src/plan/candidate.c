/*
 * candidate.c
 *	  Prices another plan of a query, and decides whether it takes the best one's place.
 *
 * A different plan evaluates conditions on different rows.  It is considered only if neither plan
 * evaluates anything that could raise an error or have an effect, except on rows that every plan
 * must produce.
 *
 * Estimates are wrong in both directions.  So another plan must also hold its own if nested loops
 * get far more rows than expected, and if every guessed estimate is far too high.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/optimizer.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "node/operator.h"
#include "plan/choice.h"
#include "plan/walk.h"
#include "settings.h"

/* Another plan must be this much faster, and no slower if nested loops get DOUBT times the rows. */
#define MARGIN 1.25
#define DOUBT 8

/*
 * If guessed estimates are far too high, another plan must be no slower than the first, or else
 * still this much faster than stock.
 */
#define SCARCE_MARGIN 2

/* The estimates are no longer in doubt if the last run took this share of the predicted time. */
#define CONFIRMING_SHARE 0.33

/* Joins for subqueries, or a scan of one cached table, may start later if this much faster. */
#define LATE_START_MARGIN 4

/* Pages beyond so many times the first plan's are priced as reads from a fast disk. */
#define PAGES_MARGIN 1.5
#define COLD_PAGE_NS 7000

HwcCacheView
hwc_next_run(HwcCacheView cache)
{
	if (cache.moment == HWC_CACHE_FILLED)
		cache.moment = HWC_CACHE_FILLING;
	return cache;
}

static double
price_in_doubt(const HwcChoice *choice, PlannedStmt *statement)
{
	return hwc_predict(
		statement,
		&(HwcPrediction){.figures = hwc_figures(), .cache = choice->cache, .doubt = DOUBT});
}

HwcCandidate
hwc_make_candidate(const HwcChoice *choice, PlannedStmt *statement)
{
	HwcCandidate candidate = {.statement = statement, .scarcity = hwc_find_scarcity(statement)};

	hwc_replace_nodes(statement, choice->planning->options, choice->cache);
	candidate.price = candidate.next_price =
		hwc_predict(statement, &(HwcPrediction){.figures = hwc_figures(),
												.cache = hwc_next_run(choice->cache),
												.pages = &candidate.pages});
	if (choice->cache.moment == HWC_CACHE_FILLED)
		candidate.price = hwc_predict(
			statement, &(HwcPrediction){.figures = hwc_figures(), .cache = choice->cache});
	return candidate;
}

bool
hwc_fills_cache(HwcCandidate candidate)
{
	return candidate.next_price > candidate.price * MARGIN;
}

bool
hwc_copes_with_few_rows(const HwcChoice *choice, HwcCandidate candidate)
{
	return hwc_predict_scarce(candidate.statement, candidate.scarcity, choice->cache) <=
		   (candidate.has_raised_estimates ? choice->scarce_stock_ns : choice->scarce_limit);
}

/* Where core has expected too few rows, the query's last run says more of stock than the model. */
static double
stock_ns_for(const HwcChoice *choice, HwcCandidate candidate)
{
	return Max(choice->stock_ns, candidate.has_raised_estimates ? choice->last_run_ns : 0);
}

/* The model takes pages to be in memory, but the further ones that a plan needs may not be. */
static bool
copes_with_cold_pages(const HwcChoice *choice, HwcCandidate candidate)
{
	double further = candidate.pages - PAGES_MARGIN * choice->first.pages;

	return further <= 0 ||
		   candidate.next_price + further * COLD_PAGE_NS <= stock_ns_for(choice, candidate);
}

/* Is the run that fills the cache no slower than stock, or at least than the first plan? */
static bool
copes_with_filling(const HwcChoice *choice, HwcCandidate candidate)
{
	if (!hwc_fills_cache(candidate) || candidate.next_price <= choice->first.next_price)
		return true;
	return candidate.next_price <= stock_ns_for(choice, candidate) &&
		   (choice->last_run_ns >= CONFIRMING_SHARE * choice->first.price ||
			hwc_predict_scarce(candidate.statement, candidate.scarcity,
							   hwc_next_run(choice->cache)) <= choice->scarce_stock_ns);
}

/*
 * A plan that expects more rows than core does cannot be compared with the first plan's price.  It
 * must be well ahead of what stock would take if core's estimates were right, or else level with
 * that and ahead of the best plan in doubt.
 */
static bool
is_faster(const HwcChoice *choice, HwcCandidate candidate)
{
	if (candidate.has_first_nodes)
		return candidate.price < choice->best.price;
	if (choice->best.has_raised_estimates)
		return candidate.has_raised_estimates && candidate.price < choice->best.price;
	if (candidate.has_raised_estimates)
		return candidate.price * SCARCE_MARGIN <= choice->stock_ns ||
			   (candidate.price <= choice->stock_ns &&
				candidate.price * MARGIN < price_in_doubt(choice, choice->best.statement));
	return candidate.price * MARGIN < choice->first.price && candidate.price < choice->best.price;
}

bool
hwc_consider(HwcChoice *choice, HwcCandidate candidate, const char *name)
{
	bool wins = is_faster(choice, candidate) && copes_with_cold_pages(choice, candidate) &&
				copes_with_filling(choice, candidate);

	if (wins && choice->first_in_doubt == 0)
		choice->first_in_doubt = price_in_doubt(choice, choice->first.statement);
	if (wins &&
		(candidate.has_raised_estimates ||
		 price_in_doubt(choice, candidate.statement) <= choice->first_in_doubt) &&
		hwc_copes_with_few_rows(choice, candidate))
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

void
hwc_limit_risk(HwcChoice *choice)
{
	const HwcScarcity *scarcity = choice->first.scarcity;
	double stock_ns = hwc_predict_scarce(choice->stock, scarcity, choice->cache);
	double first_ns = hwc_predict_scarce(choice->first.statement, scarcity, choice->cache);
	double spare_ns = stock_ns * HWC_PLANNING_SHARE + Max(stock_ns - first_ns, 0) / 2;

	/* A guarded subquery may never run, and then a join would read its table for nothing. */
	choice->scarce_limit =
		scarcity->has_guarded_subplan ? first_ns : Max(first_ns, stock_ns / SCARCE_MARGIN);
	choice->scarce_stock_ns = stock_ns;
	choice->safe_budget =
		hwc_force ? HWC_MAX_PLANNINGS
				  : (int) Min(spare_ns / (double) choice->planning->first_ns, HWC_MAX_PLANNINGS);
}

/* Would a client that stops after the first rows of a streaming plan wait longer for them? */
static bool
starts_late(const PlannedStmt *statement, const PlannedStmt *first)
{
	return statement->commandType == CMD_SELECT &&
		   statement->planTree->startup_cost > 2 * first->planTree->startup_cost;
}

bool
hwc_may_start_late(HwcCandidate candidate, HwcCandidate first)
{
	return hwc_force || !starts_late(candidate.statement, first.statement) ||
		   (!hwc_reader_may_stop() && candidate.price * LATE_START_MARGIN <= first.price);
}

/* Estimates cannot tell how soon a scan that is stopped early finds enough rows. */
bool
hwc_may_stop_a_scan(Plan *plan, bool may_stop)
{
	List *children = hwc_plan_children(plan);
	ListCell *cell;

	check_stack_depth();
	if (hwc_has_trait(plan, HWC_READS_ALL_INPUT))
		return false;
	foreach(cell, children)
		if (hwc_may_stop_a_scan(*(Plan **) lfirst(cell), may_stop || IsA(plan, Limit)))
			return true;
	return may_stop && children == NIL;
}

/* parallel_setup_cost = 0 asks for a parallel plan. */
bool
hwc_may_drop_workers(const PlannedStmt *statement)
{
	return !statement->parallelModeNeeded || parallel_setup_cost > 0;
}

HwcCandidate
hwc_try_leaning(HwcChoice *choice, const Query *query, HwcLeaning leaning, const char *name)
{
	bool is_original = query == choice->planning->query;
	const PlannedStmt *base = is_original ? choice->first.statement : choice->best.statement;
	bool is_for_cache = leaning.costs == HWC_COSTS_FOR_CACHE;
	bool is_one_cached_table = is_for_cache && choice->survey.tables == 1;
	PlannedStmt *statement = hwc_plan_with(choice->planning, query, &leaning);
	HwcCandidate candidate;

	hwc_adopt_cost(statement, base);
	if (!hwc_statement_is_movable(statement, false) ||
		(!is_one_cached_table && starts_late(statement, base)) ||
		(is_for_cache && hwc_may_stop_a_scan(statement->planTree, false)))
		return (HwcCandidate){0};
	candidate = hwc_make_candidate(choice, statement);
	candidate.has_raised_estimates = leaning.has_raised_estimates;
	if ((!is_one_cached_table || hwc_may_start_late(candidate, choice->first)) &&
		hwc_consider(choice, candidate, is_original ? name : HWC_WITH_JOINS))
	{
		choice->query = query;
		choice->prices.counts_on_cache = is_for_cache;
	}
	return candidate;
}
