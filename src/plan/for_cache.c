/*
 * for_cache.c
 *	  The column cache's part in the choice of a plan.
 *
 * Only a sequential scan fills the cache, and a query that always gets an index plan would never
 * have one.  So the plans of a query that has run before are priced as if their scans had filled
 * it, though the run that does so must still be no slower than stock.  A query that runs once
 * counts only on what is there, and so evicts nothing.
 */
#include "postgres.h"

#include "access/xact.h"
#include "optimizer/cost.h"
#include "utils/rel.h"

#include "cache/reader.h"
#include "inspect/inspect.h"
#include "plan/choice.h"
#include "plan/expiry.h"
#include "settings.h"

/* Planning for the cache gains more often, so it may take this share of the best plan's time. */
#define CACHE_PLANNING_SHARE 0.25

/* A plan that depends on the cache is made again once it has run this many times as long. */
#define PLANNINGS_IN_LIFETIME 100

/* Workers are tried only beside a serial plan that takes this many times as long as their start. */
#define WORKER_STARTS_TO_GAIN 3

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

void
hwc_view_cache(HwcChoice *choice)
{
	int processes = choice->stock->parallelModeNeeded ? max_parallel_workers_per_gather + 1 : 1;

	choice->cache = (HwcCacheView){.outlook = choice->planning->outlook,
								   .fill_limit_ns = choice->stock_ns * processes};
	if (choice->cache.outlook == NULL || !hwc_cache_enabled || hwc_cache_size == 0 || hwc_force ||
		choice->planning_ns > HWC_MAX_PLANNING_SHARE * choice->stock_ns)
		return;
	choice->largest_table = largest_cacheable_table(choice->stock);
	if (choice->largest_table > 0 &&
		(choice->last_run_ns = hwc_last_run_ns(choice->survey.hash)) > 0)
		choice->cache.moment = HWC_CACHE_FILLED;
	choice->cache.fill_limit_ns = Max(choice->cache.fill_limit_ns, choice->last_run_ns);
}

/* Takes one planning for the cache out of the budget, if there is one left that may pay. */
static bool
take_cache_planning(HwcChoice *choice, int *budget)
{
	if (*budget < 1 || choice->planning_ns > CACHE_PLANNING_SHARE * choice->best.price)
		return false;
	(*budget)--;
	choice->budget--;
	return true;
}

static void
try_cache_for(HwcChoice *choice, const Query *query, int *budget)
{
	const char *name = choice->survey.tables > 1 ? "for hash joins" : "for a sequential scan";
	HwcLeaning leaning = {.costs = HWC_COSTS_FOR_CACHE,
						  .serial = hwc_may_drop_workers(choice->stock),
						  .cache = choice->cache,
						  .largest_table = choice->largest_table};
	HwcCandidate candidate;
	bool is_too_slow_to_fill;

	if (!take_cache_planning(choice, budget))
		return;
	candidate = hwc_try_leaning(choice, query, leaning, name);
	if (candidate.statement == NULL)
		return;

	is_too_slow_to_fill = candidate.statement != choice->best.statement &&
						  hwc_fills_cache(candidate) && candidate.next_price > choice->stock_ns;

	/* Workers may pay in a long plan, or else in the run that fills the cache. */
	if (leaning.serial && choice->stock->parallelModeNeeded &&
		(is_too_slow_to_fill ||
		 candidate.price > WORKER_STARTS_TO_GAIN * hwc_figures()->values[HWC_FIG_WORKER_START]) &&
		take_cache_planning(choice, budget))
	{
		HwcLeaning parallel = leaning;

		parallel.serial = false;
		hwc_try_leaning(choice, query, parallel, name);
	}

	/* If filling was too much to ask, what is cached already may still help. */
	if (is_too_slow_to_fill && !choice->prices.counts_on_cache &&
		take_cache_planning(choice, budget))
	{
		leaning.cache.moment = HWC_CACHE_AS_IT_IS;
		hwc_try_leaning(choice, query, leaning, name);
	}
}

/* Is a table cached, or might this run fill one? */
static bool
cache_has_anything(const HwcChoice *choice)
{
	double reading_ns = choice->largest_table * BLCKSZ / hwc_figures()->values[HWC_FIG_SEQUENTIAL];
	ListCell *cell;

	if (choice->cache.moment == HWC_CACHE_FILLED &&
		(choice->survey.tables > 1 || reading_ns < choice->cache.fill_limit_ns))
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

void
hwc_try_cache(HwcChoice *choice, bool stock_is_movable)
{
	const Query *original = choice->planning->query;
	const Query *rewritten = choice->query;
	int budget = (int) Min(choice->stock_ns * HWC_MAX_PLANNING_SHARE / choice->planning_ns,
						   choice->safe_budget);

	/* A sequential scan's predicate lock covers the table, and would fail more transactions. */
	if (choice->largest_table == 0 || !hwc_scan_enabled || IsolationIsSerializable() ||
		hwc_may_stop_a_scan(choice->stock->planTree,
							choice->stock->commandType == CMD_SELECT && hwc_reader_may_stop()) ||
		!cache_has_anything(choice))
		return;
	if (rewritten != original)
		try_cache_for(choice, rewritten, &budget);
	if (stock_is_movable)
		try_cache_for(choice, original, &budget);
}

void
hwc_commit_to_cache(const HwcChoice *choice)
{
	HwcCandidate best = choice->best;
	HwcCacheView announcing = hwc_next_run(choice->cache);
	bool is_settled = choice->last_run_ns > 0 && !hwc_fills_cache(best);

	announcing.announces_fill = true;
	if (best.next_price > best.price)
		hwc_predict(best.statement,
					&(HwcPrediction){.figures = hwc_figures(), .cache = announcing});
	if (!hwc_planning_could_be_noticed(choice->planning->query))
		hwc_set_expiry(best.statement, choice->survey.hash,
					   is_settled ? PLANNINGS_IN_LIFETIME * choice->planning_ns : 0);
}
