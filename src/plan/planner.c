/*
 * planner.c
 *	  The planner hook.
 *
 * Core plans as usual.  Unless the statement is too cheap or of a kind that stays with core,
 * walk.c then replaces nodes of the plan.  For an expensive query choose.c does that to several
 * plans and keeps one, and for any other fallback.c keeps core's nodes at hand.
 */
#include "postgres.h"

#include "fmgr.h"
#include "optimizer/planner.h"

#include "inspect/refusal.h"
#include "machine/clock.h"
#include "plan/cheap.h"
#include "plan/choose.h"
#include "plan/citus.h"
#include "plan/fallback.h"
#include "plan/planner.h"
#include "plan/shape.h"
#include "plan/subquery/subquery.h"
#include "plan/walk.h"
#include "settings.h"

/*
 * Copying a query for a second planning adds several percent to a short join.  After so many cheap
 * plans in a row for one shape of query, the next is expected to be cheap too.
 */
#define CHEAP_PLANS_TO_SKIP_COPY 8

static planner_hook_type previous_planner_hook;

/* Plans that may be rechecked row by row after a concurrent update stay with core. */
static bool
may_rewrite(const PlannedStmt *statement)
{
	return (statement->commandType == CMD_SELECT || statement->commandType == CMD_INSERT) &&
		   statement->rowMarks == NIL && !statement->hasModifyingCTE;
}

static PlannedStmt *plan_query(Query *query, const char *text, int options,
							   ParamListInfo parameters);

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

/* A second planning, and a plan kept aside, would both bypass what another hook does. */
static bool
hooks_leave_plans_alone(void)
{
	return (previous_planner_hook == NULL && planner_hook == plan_query) ||
		   other_hooks_only_observe();
}

/* A report is about hwc's nodes, and hwc_fdw's server puts one of its own on top. */
static bool
may_run_core_nodes(const HwcPlanning *planning)
{
	return !hwc_force && planning->text != NULL && !hwc_refusals_are_heard() &&
		   !(planning->options & HWC_CURSOR_OPT_BATCHES);
}

/* Only a plan that is used once is given the values of its parameters. */
static bool
is_expected_brief(const HwcPlanning *planning, const PlannedStmt *statement)
{
	return planning->parameters && may_run_core_nodes(planning) &&
		   hwc_expect_brief(statement, planning->text);
}

/* Replaces the nodes of core's plan, or of a better one. */
static PlannedStmt *
accelerate(HwcPlanning *planning, PlannedStmt *first)
{
	bool may_fall_back = may_run_core_nodes(planning) && hooks_leave_plans_alone();
	PlannedStmt *chosen = first;
	PlannedStmt *stock;

	planning->outlook = hwc_outlook_for(first);
	stock = may_fall_back || planning->query ? hwc_copy_nodes(first) : NULL;
	if (planning->query)
		chosen = hwc_choose_plan(planning, first, stock);
	else
		hwc_replace_nodes(first, planning->options, (HwcCacheView){.outlook = planning->outlook});
	if (may_fall_back && chosen == first)
		hwc_keep_fallback(first, stock, planning->text);
	return chosen;
}

/* One planning that was slow by chance must not cost a query its better plan. */
static int64
least_planning_ns(HwcShape *shape, int64 start)
{
	int64 ns = hwc_read_clock(CLOCK_THREAD_CPUTIME_ID) - start;

	if (shape->planning_ns == 0 || ns < shape->planning_ns)
		shape->planning_ns = ns;
	return shape->planning_ns;
}

static PlannedStmt *
plan_query(Query *query, const char *text, int options, ParamListInfo parameters)
{
	HwcPlanning planning = {.text = text, .options = options, .parameters = parameters};
	HwcShape *shape = hwc_enabled ? hwc_shape_to_plan_again(query, options) : NULL;
	PlannedStmt *statement;
	bool is_cheap;

	/* The planner scribbles on its query. */
	if (shape && (shape->cheap_plans < CHEAP_PLANS_TO_SKIP_COPY || hwc_force) &&
		hooks_leave_plans_alone())
	{
		hwc_number_tables(query);
		planning.query = copyObject(query);
		planning.first_ns = hwc_read_clock(CLOCK_THREAD_CPUTIME_ID);
	}
	statement = (previous_planner_hook ? previous_planner_hook
									   : standard_planner)(query, text, options, parameters);

	is_cheap = hwc_enabled && !hwc_force &&
			   (hwc_is_too_cheap(statement) || is_expected_brief(&planning, statement));
	if (shape)
		shape->cheap_plans = is_cheap ? Min(shape->cheap_plans + 1, CHEAP_PLANS_TO_SKIP_COPY) : 0;

	if (!hwc_enabled)
		hwc_refuse_tree(statement->planTree, "hwc.enable is off");
	else if (is_cheap)
		hwc_refuse_tree(statement->planTree, "the statement is too cheap to gain");
	else if (hwc_citus_owns_statement())
		hwc_refuse_tree(statement->planTree, "it is part of a plan that Citus is making");
	else if (!may_rewrite(statement))
		hwc_refuse_tree(statement->planTree, "the statement updates, deletes or locks rows");
	else
	{
		if (shape && planning.query)
			planning.first_ns = least_planning_ns(shape, planning.first_ns);
		statement = accelerate(&planning, statement);
	}
	return statement;
}

void
hwc_planner_init(void)
{
	hwc_fallback_init();
	hwc_leaning_init();
	hwc_citus_init();
	previous_planner_hook = planner_hook;
	planner_hook = plan_query;
}
