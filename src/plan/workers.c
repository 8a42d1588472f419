/*
 * workers.c
 *	  Chooses among core's workers, hwc's own, and none.
 *
 * Core gives workers only to scans, joins and partial aggregates, and at its own prices.  So hwc
 * takes them out with serial.c, and has gathers.c divide what is left.  Core's parallel plan is
 *kept if the model finds it faster all the same.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"

#include "plan/fallback.h"
#include "plan/gathers.h"
#include "plan/serial.h"
#include "plan/walk.h"
#include "plan/workers.h"
#include "settings.h"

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

PlannedStmt *
hwc_replace_and_divide(const HwcPlanning *planning, PlannedStmt *statement, int options,
					   HwcCacheView cache, HwcRisk *risk)
{
	HwcPrediction prediction = {.figures = hwc_figures(), .cache = cache};
	PlannedStmt *other = NULL;
	bool is_divided;

	if (!statement->parallelModeNeeded)
	{
		if (replace_serial(planning, statement, options, cache, risk, false))
			hwc_note_choice("hwc divided the work among workers");
		return statement;
	}

	if (may_replace_core_workers(planning, statement))
		other = hwc_copy_nodes(statement);
	hwc_replace_nodes(statement, options, cache, risk, NULL);
	if (other == NULL || !hwc_remove_workers(other))
		return statement;

	is_divided = replace_serial(planning, other, options, cache, risk, true);
	if (parallel_setup_cost == 0
			? !is_divided
			: hwc_predict(other, &prediction) >= hwc_predict(statement, &prediction))
		return statement;
	hwc_note_choice(is_divided ? "hwc divided the work among workers"
							   : "workers were left out, since they should not repay their start");
	return other;
}
