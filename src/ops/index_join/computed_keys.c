/*
 * computed_keys.c
 *	  Turns index keys that are expressions of the outer row into further outer columns.
 *
 * Core evaluates such a key once for each outer row, and so does the join's input, under the usual
 * rules for working ahead.  What is left in the index's conditions is a plain parameter, which
 * cannot raise an error, suits hwc's own reader, and can be a term of the pass.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"

#include "ops/index_join/plan.h"
#include "ops/substitute.h"

static bool
is_computed(Node *operand, NestLoop *loop)
{
	while (IsA(operand, RelabelType))
		operand = (Node *) ((RelabelType *) operand)->arg;
	return !IsA(operand, Param) && hwc_uses_loop_parameters(operand, loop) &&
		   !contain_subplans(operand) && !contain_volatile_functions(operand);
}

static List *
computed_operands(List *keys, NestLoop *loop, List *operands)
{
	ListCell *cell;

	foreach(cell, keys)
	{
		const OpExpr *key = lfirst(cell);

		if (IsA(key, OpExpr) && is_computed(lsecond(key->args), loop))
			operands = list_append_unique(operands, lsecond(key->args));
	}
	return operands;
}

/* A new parameter of the loop, for the outer column that is to hold the operand. */
static Param *
add_parameter(NestLoop *loop, Node *operand, AttrNumber column, PlannedStmt *statement)
{
	Param *parameter = makeNode(Param);
	NestLoopParam *setting = makeNode(NestLoopParam);

	parameter->paramkind = PARAM_EXEC;
	parameter->paramid = setting->paramno = list_length(statement->paramExecTypes);
	parameter->paramtype = exprType(operand);
	parameter->paramtypmod = exprTypmod(operand);
	parameter->paramcollid = exprCollation(operand);
	parameter->location = -1;
	setting->paramval = makeVar(OUTER_VAR, column, parameter->paramtype, parameter->paramtypmod,
								parameter->paramcollid, 0);
	statement->paramExecTypes =
		lappend_oid(list_copy(statement->paramExecTypes), parameter->paramtype);
	loop->nestParams = lappend(list_copy(loop->nestParams), setting);
	return parameter;
}

List *
hwc_extract_computed_keys(NestLoop *loop, HwcIndexAccess *access, PlannedStmt *statement)
{
	List *operands = computed_operands(access->keys, loop, NIL);
	List *parameters = NIL;
	int ncolumns = list_length(outerPlan(loop)->targetlist);
	ListCell *cell;

	foreach(cell, access->more_keys)
		operands = computed_operands(lfirst(cell), loop, operands);
	if (operands == NIL)
		return NIL;
	foreach(cell, operands)
		parameters = lappend(parameters,
							 add_parameter(loop, lfirst(cell), (AttrNumber) ++ncolumns, statement));

	access->keys = (List *) hwc_substitute((Node *) access->keys, operands, parameters);
	access->more_keys = (List *) hwc_substitute((Node *) access->more_keys, operands, parameters);
	access->shown = (List *) hwc_substitute((Node *) access->shown, operands, parameters);
	return (List *) hwc_lift((Node *) operands, &(HwcLifting){.loop = loop});
}
