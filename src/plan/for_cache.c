/*
 * for_cache.c
 *	  The column cache's part in planning.
 *
 * Only a sequential scan fills the cache, and a query that always gets an index plan would never
 * have one.  So a query that has run before is priced as if its scans had filled it.  A query that
 * runs once counts only on what is there, and so evicts nothing.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "utils/rel.h"

#include "cache/reader.h"
#include "inspect/worker_safety.h"
#include "model/walk.h"
#include "plan/expiry.h"
#include "plan/for_cache.h"
#include "plan/shape.h"
#include "settings.h"

/* Planning takes about this long, times the square of the number of tables. */
#define PLANNING_NS 25000

/* A plan that depends on the cache is made again once it has run this many times as long. */
#define PLANNINGS_IN_LIFETIME 100

/* A run fills the cache if it should take this many times as long as the later ones. */
#define FILLING_RATIO 1.25

static bool
may_count_on_filling(const HwcPlanning *planning)
{
	return planning->source != NULL && hwc_cache_is_on() && !hwc_force;
}

HwcCacheView
hwc_view_cache(HwcPlanning *planning)
{
	if (planning->cache.outlook != NULL)
		return planning->cache;
	planning->cache =
		(HwcCacheView){.outlook = hwc_outlook_create(), .fill_limit_ns = HWC_MAX_ROWS};
	if (may_count_on_filling(planning))
	{
		planning->form = hwc_form_of(planning->source);
		planning->past = hwc_last_run(planning->form);
	}
	if (planning->past.ns > 0)
		planning->cache.moment = HWC_CACHE_FILLED;
	return planning->cache;
}

static int
count_tables(const PlannedStmt *statement, int min_pages)
{
	int count = 0;
	ListCell *cell;

	foreach(cell, statement->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);
		Relation table =
			entry->rtekind == RTE_RELATION ? RelationIdGetRelation(entry->relid) : NULL;

		if (table == NULL)
			continue;
		count += table->rd_rel->relpages >= min_pages && RelationIsPermanent(table);
		RelationClose(table);
	}
	return count;
}

HwcCacheView
hwc_view_cache_for(HwcPlanning *planning, PlannedStmt *statement)
{
	HwcCacheView cache;
	int processes = statement->parallelModeNeeded ? max_parallel_workers_per_gather + 1 : 1;
	double core_ns;

	if (hwc_could_tell_cached_values(statement))
		return (HwcCacheView){0};
	cache = hwc_view_cache(planning);
	if (cache.moment == HWC_CACHE_AS_IT_IS)
		return cache;

	/* The run that fills a table must be no slower than core's nodes. */
	core_ns = hwc_predict(statement, &(HwcPrediction){.figures = hwc_figures(), .cache = cache});
	cache.fill_limit_ns = Max(core_ns * processes, planning->past.ns);
	return cache;
}

static void
set_forecast(PlannedStmt *statement, HwcCacheView cache, double ns)
{
	double work_ns = ns;

	if (hwc_statement_has_workers(statement))
	{
		HwcFigures figures = *hwc_figures();

		figures.values[HWC_FIG_WORKER_START] = 0;
		work_ns = hwc_predict(statement, &(HwcPrediction){.figures = &figures, .cache = cache});
	}
	hwc_set_forecast(statement, work_ns, Max(ns - work_ns, 0));
}

/* Announces the columns that the next run is to fill, and returns whether they are many. */
static bool
announce_filling(PlannedStmt *statement, HwcCacheView cache)
{
	HwcPrediction later = {.figures = hwc_figures(), .cache = cache};
	HwcPrediction next = later;
	double next_ns;
	double later_ns;

	next.cache.moment = HWC_CACHE_FILLING;
	next.cache.announces_fill = true;
	next_ns = hwc_predict(statement, &next);
	later_ns = hwc_predict(statement, &later);
	set_forecast(statement, cache, later_ns);
	return next_ns > FILLING_RATIO * later_ns;
}

void
hwc_commit_to_cache(const HwcPlanning *planning, PlannedStmt *statement, HwcCacheView cache)
{
	bool is_settled;
	double tables;

	if (cache.outlook == NULL || !may_count_on_filling(planning) ||
		count_tables(statement, HWC_MIN_CACHED_PAGES) == 0)
		return;
	is_settled = cache.moment == HWC_CACHE_FILLED && !announce_filling(statement, cache);
	tables = count_tables(statement, 0);
	hwc_set_expiry(statement, planning->form,
				   is_settled ? PLANNINGS_IN_LIFETIME * PLANNING_NS * tables * tables : 0);
}
