/*
 * workers.c
 *	  Chooses among core's workers, hwc's own, and none.
 *
 * Core gives workers only to scans, joins and partial aggregates, and at its own prices.  So hwc
 * takes them out with serial.c, and has gathers.c divide what is left.  Core's parallel plan is
 * kept if the model finds it faster all the same.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"

#include "cost/flow.h"
#include "plan/fallback.h"
#include "plan/gathers.h"
#include "plan/serial.h"
#include "plan/walk.h"
#include "plan/workers.h"
#include "settings.h"

/* A plan that should be this many times as fast as stock's is not slower, however wrong that is. */
#define SAFE_GAIN 1.5

/* The predicted times of a statement that core would run in parallel */
typedef struct Candidates
{
	double stock_ns;
	double kept_ns;	 /* with hwc's nodes in core's workers */
	double other_ns; /* with hwc's own workers, or none */
	bool is_divided;
} Candidates;

/* Returns whether the plan has got workers. */
static bool
replace_serial(const HwcPlanning *planning, PlannedStmt *serial, int options, HwcCacheView cache,
			   HwcRisk *risk, bool core_has_workers)
{
	bool may_divide = hwc_may_place_gathers(planning, serial);
	List *sites = NIL;

	hwc_replace_nodes(serial, options, cache, risk, may_divide ? &sites : NULL);
	return may_divide && hwc_place_gathers(planning, serial, sites, cache, risk, core_has_workers);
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
		return times->kept_ns <=
			   times->other_ns * (times->is_divided ? HWC_MIN_GAIN_OF_WORKERS : 1);
	return times->kept_ns * HWC_MIN_GAIN_OF_WORKERS < times->other_ns &&
		   (times->is_divided || hwc_repays_launch(hwc_figures(), times->other_ns * pace));
}

static PlannedStmt *
replace_parallel(const HwcPlanning *planning, PlannedStmt *statement, int options,
				 HwcCacheView cache, HwcRisk *risk)
{
	HwcFigures figures = hwc_figures_at_pace(hwc_pace_of(planning));
	HwcPrediction prediction = {.figures = &figures, .cache = cache};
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
	if (parallel_setup_cost == 0 ? !times.is_divided
								 : keeps_core_workers(&times, hwc_pace_of(planning)))
		return statement;
	hwc_note_choice(times.is_divided
						? "hwc divided the work among workers"
						: "workers were left out, since they should not repay their start");
	return other;
}

PlannedStmt *
hwc_replace_and_divide(const HwcPlanning *planning, PlannedStmt *statement, int options,
					   HwcCacheView cache, HwcRisk *risk)
{
	if (statement->parallelModeNeeded)
		return replace_parallel(planning, statement, options, cache, risk);
	if (replace_serial(planning, statement, options, cache, risk, false))
		hwc_note_choice("hwc divided the work among workers");
	return statement;
}
