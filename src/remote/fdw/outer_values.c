/*
 * outer_values.c
 *	  Prepares a condition for a server that has only the scanned table's columns.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/paramassign.h"

#include "remote/estimates/estimates.h"
#include "remote/fdw/outer_values.h"
#include "remote/fdw/subqueries.h"

typedef struct Scanned
{
	PlannerInfo *root;
	const RelOptInfo *rel;
} Scanned;

static Node *
replace_outer_columns(Node *node, Scanned *scanned)
{
	Var *column = (Var *) node;
	Param *stand_in;

	if (node == NULL || IsA(node, PlaceHolderVar))
		return node;
	if (!IsA(node, Var) || column->varno == (int) scanned->rel->relid)
		return expression_tree_mutator(node, replace_outer_columns, scanned);
	if (bms_is_member(column->varno, scanned->root->curOuterRels))
		return (Node *) replace_nestloop_param_var(scanned->root, column);

	stand_in = makeNode(Param);
	stand_in->paramkind = PARAM_EXTERN;
	stand_in->paramtype = column->vartype;
	stand_in->paramtypmod = column->vartypmod;
	stand_in->paramcollid = column->varcollid;
	return (Node *) stand_in;
}

static bool
can_be_computed(PlannerInfo *root, Node *operand)
{
	const Node *bare =
		IsA(operand, RelabelType) ? (Node *) ((RelabelType *) operand)->arg : operand;

	return !IsA(bare, Param) && !IsA(bare, Const) && !contain_var_clause(operand) &&
		   hwc_parameters_in(operand) != NIL && !hwc_uses_subquery(root, operand) &&
		   !contain_subplans(operand) && !contain_volatile_functions(operand);
}

Expr *
hwc_condition_to_send(PlannerInfo *root, RelOptInfo *rel, RestrictInfo *condition)
{
	Node *sent = (Node *) condition->clause;

	if (!bms_is_subset(condition->clause_relids, rel->relids))
		sent = replace_outer_columns(sent, &(Scanned){.root = root, .rel = rel});
	for (int side = 0; IsA(sent, OpExpr) && side < list_length(((OpExpr *) sent)->args); side++)
	{
		Node *operand = list_nth(((OpExpr *) sent)->args, side);

		if (can_be_computed(root, operand) &&
			hwc_cost_of_search(root, rel, list_make1(condition), 1) >= 0)
		{
			sent = copyObject(sent);
			lfirst(list_nth_cell(((OpExpr *) sent)->args, side)) =
				makeRelabelType((Expr *) operand, exprType(operand), exprTypmod(operand),
								exprCollation(operand), COERCE_SQL_SYNTAX);
		}
	}
	return (Expr *) sent;
}
