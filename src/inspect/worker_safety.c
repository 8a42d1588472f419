/*
 * worker_safety.c
 *	  Applies the planner's rules for parallel workers to a finished plan.
 *
 * These are the rules of max_parallel_hazard() and set_rel_consider_parallel().  The caller has
 * made sure that the statement has nothing that is parallel unsafe.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "inspect/inspect.h"
#include "inspect/parameters.h"
#include "inspect/worker_safety.h"
#include "node/operator.h"

/* How a tree is run.  A node that depends on order must run once, or read one of "parameters". */
typedef struct Use
{
	bool runs_once;
	const Bitmapset *parameters;
	bool is_subplan;
} Use;

static bool may_run_tree(Plan *plan, Use use, const PlannedStmt *statement);

static Node *
expressions_of(Plan *plan)
{
	List *expressions = hwc_plan_expressions(plan);

	if (IsA(plan, CustomScan))
		expressions = lappend(expressions, ((CustomScan *) plan)->custom_scan_tlist);
	else if (IsA(plan, BitmapIndexScan))
		expressions = lappend(expressions, ((BitmapIndexScan *) plan)->indexqual);
	else if (IsA(plan, Memoize))
		expressions = lappend(expressions, ((Memoize *) plan)->param_exprs);
	return (Node *) expressions;
}

static Plan *
plan_of(const SubPlan *call, const PlannedStmt *statement)
{
	return list_nth(statement->subplans, call->plan_id - 1);
}

static bool
is_restricted_function(Oid function, void *context)
{
	return func_parallel(function) != PROPARALLEL_SAFE;
}

static bool
is_restricted(Node *node, void *statement)
{
	if (node == NULL)
		return false;

	/* A domain's constraints may call anything. */
	if (check_functions_in_node(node, is_restricted_function, NULL) || IsA(node, CoerceToDomain) ||
		IsA(node, NextValueExpr) || IsA(node, CurrentOfExpr))
		return true;
	if (IsA(node, SubPlan) &&
		(((SubPlan *) node)->subLinkType == MULTIEXPR_SUBLINK ||
		 !may_run_tree(plan_of((SubPlan *) node, statement), (Use){.is_subplan = true}, statement)))
		return true;
	return expression_tree_walker(node, is_restricted, statement);
}

bool
hwc_worker_may_evaluate(Node *node, const PlannedStmt *statement)
{
	return !is_restricted(node, unconstify(PlannedStmt *, statement));
}

static bool
is_temporary(const Scan *scan, const PlannedStmt *statement)
{
	return scan->scanrelid > 0 &&
		   get_rel_persistence(rt_fetch(scan->scanrelid, statement->rtable)->relid) ==
			   RELPERSISTENCE_TEMP;
}

static bool
needs_leader(const Plan *plan, const PlannedStmt *statement)
{
	switch (hwc_kind_of(plan))
	{
		case T_CteScan:
			return !hwc_is_batched(plan); /* hwc's reads a copy of the leader's rows */
		case T_CustomScan:
		case T_ForeignScan:
		case T_LockRows:
		case T_ModifyTable:
		case T_NamedTuplestoreScan:
		case T_RecursiveUnion:
		case T_SampleScan:
		case T_TableFuncScan:
		case T_WorkTableScan:
			return true;
		case T_BitmapHeapScan:
		case T_IndexOnlyScan:
		case T_IndexScan:
		case T_SeqScan:
		case T_TidRangeScan:
		case T_TidScan:
			return is_temporary((const Scan *) plan, statement);
		default:
			return hwc_planned_workers(plan) > 0 ||
				   (hwc_is_batched(plan) && is_temporary((const Scan *) plan, statement));
	}
}

bool
hwc_worker_may_run(Plan *plan, const PlannedStmt *statement)
{
	return !needs_leader(plan, statement) &&
		   hwc_worker_may_evaluate(expressions_of(plan), statement);
}

/* Which rows it returns, or what it adds to them, depends on an order that may have ties. */
static bool
depends_on_order(const Plan *plan)
{
	NodeTag kind = hwc_kind_of(plan);

	if (IsA(plan, Unique))
		return ((const Unique *) plan)->numCols < list_length(plan->targetlist);
	return kind == T_Limit || kind == T_Unique || kind == T_WindowAgg;
}

/* The leader runs an initplan for the workers, once.  Only those below its gather are found. */
static bool
leader_may_run_initplans(const Plan *plan, Use use, const PlannedStmt *statement)
{
	ListCell *cell;

	foreach(cell, plan->initPlan)
	{
		const Plan *query = plan_of(lfirst(cell), statement);

		if (use.is_subplan || query == NULL || !bms_is_empty(query->extParam))
			return false;
	}
	return true;
}

static bool
may_run_tree(Plan *plan, Use use, const PlannedStmt *statement)
{
	ListCell *cell;

	check_stack_depth();
	if (plan == NULL || !leader_may_run_initplans(plan, use, statement) ||
		!hwc_worker_may_run(plan, statement) ||
		(depends_on_order(plan) && !use.runs_once && !bms_overlap(plan->extParam, use.parameters)))
		return false;
	foreach(cell, hwc_plan_children(plan))
		if (!may_run_tree(*(Plan **) lfirst(cell), use, statement))
			return false;
	return true;
}

bool
hwc_one_worker_may_run(Plan *plan, const PlannedStmt *statement)
{
	return may_run_tree(plan, (Use){.runs_once = true}, statement);
}

bool
hwc_workers_may_repeat(Plan *plan, const PlannedStmt *statement)
{
	return may_run_tree(plan, (Use){0}, statement);
}

bool
hwc_workers_may_repeat_for(Plan *plan, const Bitmapset *parameters, const PlannedStmt *statement)
{
	return may_run_tree(plan, (Use){.parameters = parameters}, statement);
}

static bool
find_calls(Node *node, List **calls)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubPlan))
		*calls = lappend(*calls, node);
	return expression_tree_walker(node, find_calls, calls);
}

List *
hwc_subplans_called_by(Plan *plan, const PlannedStmt *statement)
{
	List *found = NIL;
	ListCell *cell;

	find_calls(expressions_of(plan), &found);
	foreach(cell, found)
		lfirst(cell) = plan_of(lfirst(cell), statement);
	return found;
}

/* allParam lacks those of the initplans that hwc has made, but has those of hidden plans. */
Bitmapset *
hwc_parameters_read_in(Plan *plan, const PlannedStmt *statement)
{
	Bitmapset *parameters =
		bms_add_members(hwc_expr_parameters(expressions_of(plan), NULL), plan->allParam);
	ListCell *cell;

	check_stack_depth();
	foreach(cell, statement->subplans ? hwc_subplans_called_by(plan, statement) : NIL)
		parameters = bms_join(parameters, hwc_parameters_read_in(lfirst(cell), statement));
	foreach(cell, hwc_plan_children(plan))
		parameters =
			bms_join(parameters, hwc_parameters_read_in(*(Plan **) lfirst(cell), statement));
	return parameters;
}

static bool
has_gather(Plan *plan)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, hwc_plan_children(plan))
		if (has_gather(*(Plan **) lfirst(cell)))
			return true;
	return hwc_planned_workers(plan) > 0;
}

bool
hwc_statement_has_workers(const PlannedStmt *statement)
{
	ListCell *cell;

	if (statement->commandType == CMD_SELECT)
		return statement->parallelModeNeeded;
	foreach(cell, statement->subplans)
		if (lfirst(cell) != NULL && has_gather(lfirst(cell)))
			return true;
	return has_gather(statement->planTree);
}

static bool
find_optional_parameters(Node *node, Bitmapset **parameters)
{
	if (node == NULL)
		return false;
	if (!IsA(node, CaseExpr) && !IsA(node, CoalesceExpr) && !is_orclause(node))
		return expression_tree_walker(node, find_optional_parameters, parameters);
	*parameters = bms_join(*parameters, pull_paramids((Expr *) node));
	return false;
}

Bitmapset *
hwc_optional_parameters_in(Plan *plan)
{
	Bitmapset *parameters = NULL;
	ListCell *cell;

	check_stack_depth();
	find_optional_parameters(expressions_of(plan), &parameters);
	foreach(cell, hwc_plan_children(plan))
		parameters = bms_join(parameters, hwc_optional_parameters_in(*(Plan **) lfirst(cell)));
	return parameters;
}
