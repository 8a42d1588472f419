/*
 * rewriting_hook.c
 *	  A planner hook that changes what a query means, for plan_test.py: 4242 becomes 0.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fmgr.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planner.h"

#include "../src/compat.h"

PG_MODULE_MAGIC;

static planner_hook_type previous_hook;

static bool
rewrite(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Const) && ((Const *) node)->consttype == INT4OID &&
		DatumGetInt32(((Const *) node)->constvalue) == 4242)
		((Const *) node)->constvalue = Int32GetDatum(0);
	return expression_tree_walker(node, rewrite, context);
}

static PlannedStmt *
plan_query(Query *query, const char *text, int options, ParamListInfo parameters)
{
	query_tree_walker(query, rewrite, NULL, 0);
	return (previous_hook ? previous_hook : standard_planner)(query, text, options, parameters);
}

void
_PG_init(void)
{
	previous_hook = planner_hook;
	planner_hook = plan_query;
}
