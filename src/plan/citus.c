/*
 * citus.c
 *	  Keeps hwc out of Citus's way.
 *
 * Citus plans a CTE or subquery that it cannot push down as a statement of its own, by
 * calling the planner again.  Under EXPLAIN ANALYZE it takes any custom scan near the top
 * of such a plan for its own node, and would crash on one of ours.
 */
#include "postgres.h"

#include "optimizer/planner.h"
#include "utils/guc.h"

#include "compat.h"
#include "plan/citus.h"

#define EXPLAINS_TASKS "citus.explain_distributed_queries"

static planner_hook_type citus_planner_hook;
static int planning_depth;

bool
hwc_citus_is_loaded(void)
{
	return planner_hook != NULL && GetConfigOption(EXPLAINS_TASKS, true, false) != NULL;
}

static PlannedStmt *
plan_with_citus(HWC_PLANNER_PARAMS)
{
	PlannedStmt *statement;

	planning_depth++;
	PG_TRY();
	{
		statement = citus_planner_hook(HWC_PLANNER_ARGS);
	}
	PG_FINALLY();
	{
		planning_depth--;
	}
	PG_END_TRY();
	return statement;
}

bool
hwc_citus_owns_statement(void)
{
	return planning_depth > 0;
}

/* Outside the EXPLAIN command, Citus gives their plans as text whatever the format. */
void
hwc_citus_hide_tasks(void)
{
	if (hwc_citus_is_loaded())
		set_config_option(EXPLAINS_TASKS, "off", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true,
						  0, false);
}

/* Citus insists on being loaded before any other hook. */
void
hwc_citus_init(void)
{
	if (!hwc_citus_is_loaded())
		return;
	citus_planner_hook = planner_hook;
	planner_hook = plan_with_citus;
}
