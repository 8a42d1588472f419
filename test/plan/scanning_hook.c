/*
 * scanning_hook.c
 *	  Hooks that behave as TimescaleDB's do, for plan_test.py.
 *
 * Every table gets a custom scan, which can be explained but not run.  The planner hook then looks
 * in the finished plan for an Agg over such a scan, and says if it finds one.
 */
#include "postgres.h"

#include "fmgr.h"
#include "nodes/extensible.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"

#include "../src/compat.h"

PG_MODULE_MAGIC;

static planner_hook_type previous_hook;

static void
begin_scan(CustomScanState *state, EState *estate, int eflags)
{
}

static void
end_scan(CustomScanState *state)
{
}

static const CustomExecMethods exec_methods = {
	.CustomName = "Other", .BeginCustomScan = begin_scan, .EndCustomScan = end_scan};

static Node *
create_state(CustomScan *scan)
{
	CustomScanState *state = makeNode(CustomScanState);

	state->methods = &exec_methods;
	return (Node *) state;
}

static const CustomScanMethods scan_methods = {"Other", create_state};

static Plan *
plan_scan(PlannerInfo *root, RelOptInfo *table, CustomPath *path, List *targetlist, List *clauses,
		  List *children)
{
	CustomScan *scan = makeNode(CustomScan);

	scan->scan.plan.targetlist = targetlist;
	scan->scan.scanrelid = table->relid;
	scan->methods = &scan_methods;
	return &scan->scan.plan;
}

static const CustomPathMethods path_methods = {"Other", plan_scan};

static void
replace_paths(PlannerInfo *root, RelOptInfo *table, Index number, RangeTblEntry *entry)
{
	CustomPath *path = makeNode(CustomPath);

	path->path = *(Path *) linitial(table->pathlist);
	NodeSetTag(path, T_CustomPath);
	path->path.pathtype = T_CustomScan;
	path->methods = &path_methods;
	table->pathlist = list_make1(path);
}

static PlannedStmt *
plan_query(Query *query, const char *text, int options, ParamListInfo parameters)
{
	PlannedStmt *statement =
		(previous_hook ? previous_hook : standard_planner)(query, text, options, parameters);
	bool under_agg = false;

	for (const Plan *plan = statement->planTree; plan != NULL; plan = outerPlan(plan))
	{
		under_agg |= IsA(plan, Agg);
		if (under_agg && IsA(plan, CustomScan) && ((CustomScan *) plan)->methods == &scan_methods)
			elog(NOTICE, "found an Agg over our scan");
	}
	return statement;
}

void
_PG_init(void)
{
	set_rel_pathlist_hook = replace_paths;
	previous_hook = planner_hook;
	planner_hook = plan_query;
}
