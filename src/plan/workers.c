/*
 * workers.c
 *	  Chooses among core's workers, hwc's own, and none.
 *
 * Core gives workers only to scans, joins and partial aggregates, and at its own prices.  It also
 * shapes a plan for them, with sorts and merges that are dear to hwc.  So core is first asked for a
 * serial plan, which gathers.c divides.  That is the end of it if the result is short, or clearly
 * faster than stock could be with workers.
 *
 * Otherwise core plans with workers.  serial.c takes them out of a copy, gathers.c divides what is
 * left, and the model chooses among all three.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"

#include "compat.h"
#include "cost/flow.h"
#include "plan/fallback.h"
#include "plan/gathers.h"
#include "plan/paths/hooks.h"
#include "plan/serial.h"
#include "plan/walk.h"
#include "plan/workers.h"
#include "settings.h"

/* A plan that should be this many times as fast as stock's is not slower, however wrong that is. */
#define SAFE_GAIN 1.5

/* The model cannot tell two plans apart that differ by less. */
#define CLEAR_GAIN 1.15

/* A second planning must leave room for a gain of this many times its own length. */
#define MIN_PLANNINGS_TO_GAIN 2

/* Nobody notices a second planning of a query that runs this many times as long. */
#define UNNOTICED_PLANNINGS 30

/* The predicted times of a statement that core would run in parallel */
typedef struct Candidates
{
	double stock_ns;
	double kept_ns;	 /* with hwc's nodes in core's workers */
	double other_ns; /* with hwc's own workers, or none */
	bool is_divided;
} Candidates;

/*
 * Joins and scans are chosen for the runs that find the cache filled.  But the run that fills it
 * reads the heap, and without workers it would be slower than stock's with them.
 */
static HwcCacheView
for_next_run(HwcCacheView cache)
{
	if (cache.moment == HWC_CACHE_FILLED)
		cache.moment = HWC_CACHE_FILLING;
	return cache;
}

/* Returns whether the plan has got workers. */
static bool
replace_serial(const HwcPlanning *planning, PlannedStmt *serial, int options, HwcCacheView cache,
			   HwcRisk *risk, bool core_has_workers)
{
	bool may_divide = hwc_may_place_gathers(planning, serial);
	List *sites = NIL;

	hwc_replace_nodes(serial, options, cache, risk, may_divide ? &sites : NULL);
	return may_divide &&
		   hwc_place_gathers(planning, serial, sites, for_next_run(cache), risk, core_has_workers);
}

/* parallel_setup_cost = 0 asks for a parallel plan, and hwc.force for core's with hwc's nodes. */
static bool
may_replace_core_workers(const HwcPlanning *planning, const PlannedStmt *statement)
{
	if (parallel_setup_cost == 0 ? !hwc_may_place_gathers(planning, statement) : hwc_force)
		return false;
	return planning->unplanned != NULL && !hwc_workers_may_be_stopped(statement);
}

/*
 * Core's workers have to gain as clearly as hwc's own would.  But where hwc's nodes gain little,
 * the plan that is most like stock's is the safe one.
 */
static bool
keeps_core_workers(const Candidates *times, double pace)
{
	if (times->other_ns * SAFE_GAIN > times->stock_ns)
		return times->kept_ns <= times->other_ns * (times->is_divided ? CLEAR_GAIN : 1);
	return times->kept_ns * CLEAR_GAIN < times->other_ns &&
		   (times->is_divided || hwc_repays_launch(hwc_figures(), times->other_ns * pace));
}

static PlannedStmt *
replace_parallel(const HwcPlanning *planning, PlannedStmt *statement, int options,
				 HwcCacheView cache, HwcRisk *risk)
{
	HwcFigures figures = hwc_figures_at_pace(hwc_pace_of(planning));
	HwcPrediction prediction = {.figures = &figures, .cache = for_next_run(cache)};
	PlannedStmt *other = NULL;
	Candidates times = {0};

	if (may_replace_core_workers(planning, statement))
	{
		other = hwc_copy_nodes(statement);
		times.stock_ns = hwc_predict(statement, &prediction);
	}
	hwc_replace_nodes(statement, options, cache, risk, NULL);
	if (other == NULL || !hwc_remove_workers(other))
		return statement;

	times.is_divided = replace_serial(planning, other, options, cache, risk, true);
	times.kept_ns = hwc_predict(statement, &prediction);
	times.other_ns = hwc_predict(other, &prediction);
	if (!times.is_divided)
		times.kept_ns *= hwc_slowdown_with_workers(planning);
	if (parallel_setup_cost == 0 ? !times.is_divided
								 : keeps_core_workers(&times, hwc_pace_of(planning)))
		return statement;
	hwc_note_choice(times.is_divided
						? "hwc divided the work among workers"
						: "workers were left out, since they should not repay their start");
	return other;
}

PlannedStmt *
hwc_replace_and_divide(HwcPlanning *planning, PlannedStmt *statement, int options,
					   HwcCacheView cache, HwcRisk *risk)
{
	if (planning->hides_workers && statement->planTree->total_cost > parallel_setup_cost)
	{
		planning->core_ns = hwc_predict(statement, &(HwcPrediction){.figures = hwc_figures()});
		planning->may_end_early = !planning->has_own_paths && hwc_scans_may_be_stopped(statement);
	}
	if (statement->parallelModeNeeded)
		return replace_parallel(planning, statement, options, cache, risk);
	if (replace_serial(planning, statement, options, cache, risk, false))
		hwc_note_choice("hwc divided the work among workers");
	return statement;
}

bool
hwc_may_hide_workers(const HwcPlanning *planning, const Query *query)
{
	return hwc_parallel_enabled && max_parallel_workers_per_gather > 0 && parallel_setup_cost > 0 &&
		   !hwc_force && !hwc_forces_parallel_mode() &&
		   (planning->options & CURSOR_OPT_PARALLEL_OK) && query->commandType == CMD_SELECT &&
		   IsUnderPostmaster && !IsParallelWorker() && hwc_may_offer_paths(planning);
}

/* In real time, as far as earlier runs tell. */
static double
time_of(const HwcPlanning *planning, PlannedStmt *statement)
{
	HwcFigures figures = hwc_figures_at_pace(hwc_pace_of(planning));
	HwcPrediction prediction = {.figures = &figures, .cache = for_next_run(planning->cache)};

	return hwc_predict(statement, &prediction) * hwc_pace_of(planning) *
		   (statement->parallelModeNeeded ? hwc_slowdown_with_workers(planning) : 1);
}

/* With as many workers as it may have, and none of its work left to the leader. */
static double
best_time_of_stock(const HwcPlanning *planning)
{
	const double *figures = hwc_figures()->values;
	double processes = Min(max_parallel_workers_per_gather + 1, figures[HWC_FIG_CORES]);

	return planning->core_ns * hwc_pace_of(planning) / processes + figures[HWC_FIG_WORKER_START];
}

static bool
is_safe(const HwcPlanning *planning, double ns)
{
	return ns * SAFE_GAIN < best_time_of_stock(planning);
}

bool
hwc_may_miss_core_workers(const HwcPlanning *planning, PlannedStmt *statement, double planning_ns)
{
	double ns;

	if (planning->core_ns == 0 || planning->may_end_early)
		return planning->may_end_early;
	ns = time_of(planning, statement);
	if (ns < hwc_figures()->values[HWC_FIG_WORKER_START] + MIN_PLANNINGS_TO_GAIN * planning_ns)
		return false;
	return !is_safe(planning, ns) ||
		   (!statement->parallelModeNeeded && hwc_repays_launch(hwc_figures(), ns) &&
			ns > UNNOTICED_PLANNINGS * planning_ns);
}

/* Core's estimates for joins are often far below hwc's, so plans from both are hard to compare. */
bool
hwc_prefers_second_plan(const HwcPlanning *planning, PlannedStmt *first, PlannedStmt *second,
						bool has_lost_paths)
{
	double first_ns = time_of(planning, first);
	double second_ns = time_of(planning, second);

	if (planning->may_end_early)
		return true;
	if (!is_safe(planning, first_ns))
		return second_ns <= first_ns * CLEAR_GAIN;
	return second->parallelModeNeeded && !has_lost_paths && second_ns * CLEAR_GAIN < first_ns;
}

bool
hwc_should_end_soon(const HwcPlanning *planning, PlannedStmt *statement)
{
	return !hwc_repays_launch(hwc_figures(), time_of(planning, statement));
}
