/*
 * distributing_hook.c
 *	  Hooks that behave as Citus's do, for plan_test.py.
 *
 * The planner hook plans each query a second time, as Citus does a subquery, and refuses
 * another extension's node on top of that plan.  The executor hook says that it was called.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "optimizer/planner.h"

#include "../src/compat.h"

PG_MODULE_MAGIC;

static bool explains_tasks = true;
static bool nested;

static PlannedStmt *
plan_query(Query *query, const char *text, int options, ParamListInfo parameters)
{
	if (!nested)
	{
		PlannedStmt *part;

		nested = true;
		part = planner(copyObject(query), text, options, parameters);
		nested = false;
		if (IsA(part->planTree, CustomScan))
			elog(ERROR, "a subplan starts with another extension's node");
	}
	return standard_planner(query, text, options, parameters);
}

static void
start_executor(QueryDesc *query, int eflags)
{
	elog(NOTICE, "executor started");
	standard_ExecutorStart(query, eflags);
}

void
_PG_init(void)
{
	DefineCustomBoolVariable("citus.explain_distributed_queries", "Stands for Citus.", NULL,
							 &explains_tasks, true, PGC_USERSET, 0, NULL, NULL, NULL);
	planner_hook = plan_query;
	ExecutorStart_hook = start_executor;
}
