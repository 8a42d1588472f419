/*
 * sources.c
 *	  Follows the columns of an expression down a finished plan, to the scans that read them.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "inspect/inspect.h"
#include "model/sources.h"
#include "node/operator.h"

typedef struct Descent
{
	const PlannedStmt *statement;
	const Plan *plan; /* whose expression is being rewritten */
	bool *failed;
} Descent;

/* The node whose outputs the Var refers to, or NULL.  Any member stands for a whole Append. */
static const Plan *
child_for(const Descent *descent, const Var *var)
{
	const Plan *plan = descent->plan;

	if (var->varno == INNER_VAR)
		return innerPlan(plan);
	if (var->varno == OUTER_VAR && IsA(plan, Append) && ((const Append *) plan)->appendplans)
		return llast(((const Append *) plan)->appendplans);
	if (var->varno == OUTER_VAR)
		return outerPlan(plan);
	if (IsA(plan, SubqueryScan))
		return ((const SubqueryScan *) plan)->subplan;
	if (IsA(plan, CteScan))
		return list_nth(descent->statement->subplans, ((const CteScan *) plan)->ctePlanId - 1);
	return NULL;
}

/* The list that the Var points into, or NIL.  Moves "descent" to the node which has that list. */
static List *
descend(Descent *descent, const Var *var)
{
	const Plan *plan = descent->plan;

	if (var->varno == INDEX_VAR && IsA(plan, IndexOnlyScan))
		return ((const IndexOnlyScan *) plan)->indextlist;
	if (var->varno == INDEX_VAR)
		return hwc_is_batched(plan) ? ((const CustomScan *) plan)->custom_scan_tlist : NIL;
	descent->plan = child_for(descent, var);
	return descent->plan ? descent->plan->targetlist : NIL;
}

static Node *rewrite(Node *node, Descent *descent);

/* Returns NULL if the column has no such source. */
static Node *
rewrite_column(Var *var, Descent descent)
{
	List *sources;
	Node *source;

	if (var->varattno <= 0)
		return NULL;
	if (!IS_SPECIAL_VARNO(var->varno) &&
		rt_fetch(var->varno, descent.statement->rtable)->rtekind == RTE_RELATION)
		return (Node *) copyObject(var);
	sources = descend(&descent, var);
	if (var->varattno > list_length(sources))
		return NULL;
	source = (Node *) list_nth_node(TargetEntry, sources, var->varattno - 1)->expr;
	if (exprType(source) != var->vartype ||
		(var->varno == INDEX_VAR && hwc_attributes_of(source, INDEX_VAR) != NULL))
		return NULL;
	return rewrite(source, &descent);
}

static Node *
rewrite(Node *node, Descent *descent)
{
	Node *result = NULL;

	if (node == NULL || *descent->failed)
		return node;
	switch (nodeTag(node))
	{
		case T_Var:
			result = rewrite_column((Var *) node, *descent);
			break;
		case T_ArrayExpr:
		case T_BoolExpr:
		case T_CaseExpr:
		case T_CaseWhen:
		case T_CoalesceExpr:
		case T_CoerceViaIO:
		case T_Const:
		case T_DistinctExpr:
		case T_FuncExpr:
		case T_List:
		case T_MinMaxExpr:
		case T_NullIfExpr:
		case T_NullTest:
		case T_OpExpr:
		case T_RelabelType:
		case T_ScalarArrayOpExpr:
			result = expression_tree_mutator(node, rewrite, descent);
			break;
		default:
			break;
	}
	*descent->failed |= result == NULL;
	return result ? result : node;
}

Node *
hwc_in_terms_of_tables(const PlannedStmt *statement, const Plan *plan, Node *expr)
{
	bool failed = false;

	expr = rewrite(expr, &(Descent){.statement = statement, .plan = plan, .failed = &failed});
	return failed || expression_returns_set(expr) || contain_volatile_functions(expr) ? NULL : expr;
}
