/*
 * inputs.c
 *	  Keeps inputs in a plan, and rewrites a query to read their columns.
 *
 * A column that is an aggregate holds its result for part of a group.  One shard hands those to
 * another as ordinary values, so they are merged in SQL, to the digits that core would give.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "remote/spread/inputs.h"

const HwcPlanField hwc_spread_input_fields[] = {
	HWC_NODE_FIELD(HwcSpreadInput, columns),	HWC_NODE_FIELD(HwcSpreadInput, servers),
	HWC_NODE_FIELD(HwcSpreadInput, queries),	HWC_NODE_FIELD(HwcSpreadInput, inputs),
	HWC_SCALAR_FIELD(HwcSpreadInput, movement), HWC_NODE_FIELD(HwcSpreadInput, keys),
	HWC_SCALAR_FIELD(HwcSpreadInput, may_copy), HWC_SCALAR_FIELD(HwcSpreadInput, may_filter),
	HWC_SCALAR_FIELD(HwcSpreadInput, rows),		HWC_END_OF_FIELDS,
};

const HwcPlanField hwc_spread_plan_fields[] = {
	HWC_SCALAR_FIELD(HwcSpreadPlan, position),
	HWC_NODE_FIELD(HwcSpreadPlan, servers),
	HWC_NODE_FIELD(HwcSpreadPlan, inputs),
	HWC_SCALAR_FIELD(HwcSpreadPlan, network),
	HWC_END_OF_FIELDS,
};

HwcSpreadInput
hwc_spread_input_of(const List *packed)
{
	HwcSpreadInput input;

	hwc_unpack_fields(hwc_spread_input_fields, packed, NIL, &input);
	return input;
}

HwcSpreadPlan
hwc_spread_plan_of(const HwcRemoteQuery *query)
{
	HwcSpreadPlan plan;

	hwc_unpack_fields(hwc_spread_plan_fields, query->spread, NIL, &plan);
	return plan;
}

/* From PostgreSQL 16, the Vars of one column differ by the outer joins that are below them. */
int
hwc_column_position(List *columns, const Expr *expr)
{
	const Var *var = (const Var *) expr;
	ListCell *cell;

	foreach(cell, columns)
	{
		const Var *column = lfirst(cell);

		if (IsA(var, Var) && IsA(column, Var)
				? column->varno == var->varno && column->varattno == var->varattno
				: equal(column, expr))
			return foreach_current_index(cell);
	}
	return -1;
}

List *
hwc_columns_with(List *columns, Expr *expr)
{
	return hwc_column_position(columns, expr) < 0 ? lappend(list_copy(columns), expr) : columns;
}

static Aggref *
with_function(const Aggref *original, Oid function)
{
	Aggref *aggregate = copyObject((Aggref *) original);

	aggregate->aggfnoid = function;
	aggregate->aggtype = get_func_rettype(function);
	return aggregate;
}

/* Is its result for the results of the parts that for the whole? */
static bool
merges_itself(const Aggref *aggregate)
{
	static const char *const names[] = {"bit_and", "bit_or", "bit_xor", "bool_and", "bool_or",
										"every",   "max",	 "min",		"sum"};
	const char *name = get_func_name(aggregate->aggfnoid);

	for (int n = 0; n < (int) lengthof(names); n++)
		if (strcmp(name, names[n]) == 0)
			return true;
	return false;
}

static List *
sum_and_count(const Aggref *average, Oid sum)
{
	return list_make2(with_function(average, sum), with_function(average, F_COUNT_ANY));
}

List *
hwc_parts_of_aggregate(const Aggref *aggregate)
{
	switch (aggregate->aggfnoid)
	{
		case F_AVG_INT2:
			return sum_and_count(aggregate, F_SUM_INT2);
		case F_AVG_INT4:
			return sum_and_count(aggregate, F_SUM_INT4);
		case F_AVG_INT8:
			return sum_and_count(aggregate, F_SUM_INT8);
		case F_AVG_NUMERIC:
			return sum_and_count(aggregate, F_SUM_NUMERIC);
		case F_COUNT_:
		case F_COUNT_ANY:
			return list_make1((Aggref *) aggregate);
		default:
			return merges_itself(aggregate) ? list_make1((Aggref *) aggregate) : NIL;
	}
}

/* The Var for a column of the input with this number, or NULL if it has no such column */
static Var *
column_for(Node *expr, List *columns, int number)
{
	int position = hwc_column_position(columns, (Expr *) expr);

	if (position < 0)
		return NULL;
	return makeVar(number, (AttrNumber) (position + 1), exprType(expr), exprTypmod(expr),
				   exprCollation(expr), 0);
}

static Node *
call(Oid function, List *arguments)
{
	return (Node *) makeFuncExpr(function, get_func_rettype(function), arguments, InvalidOid,
								 InvalidOid, COERCE_EXPLICIT_CALL);
}

/* Merges a part's column.  The sum of integers comes out as a numeric. */
static Node *
merge_part(Aggref *part, List *columns)
{
	Aggref *merged = copyObject(part);
	Var *column = column_for((Node *) part, columns, 1);

	if (part->aggfnoid == F_COUNT_ || part->aggfnoid == F_COUNT_ANY ||
		part->aggfnoid == F_SUM_INT2 || part->aggfnoid == F_SUM_INT4)
		merged = with_function(part, F_SUM_INT8);
	else if (part->aggfnoid == F_SUM_INT8)
		merged = with_function(part, F_SUM_NUMERIC);
	merged->args = list_make1(makeTargetEntry((Expr *) column, 1, NULL, false));
	merged->aggargtypes = list_make1_oid(column->vartype);
	merged->aggdistinct = NIL;
	merged->aggfilter = NULL;
	merged->aggstar = false;
	return (Node *) merged;
}

/* NULL unless the columns have the aggregate's parts */
static Node *
merge(const Aggref *aggregate, List *columns)
{
	List *parts = hwc_parts_of_aggregate(aggregate);
	CoalesceExpr *count;
	Node *merged;

	if (parts == NIL || hwc_column_position(columns, linitial(parts)) < 0)
		return NULL;
	merged = merge_part(linitial(parts), columns);
	if (list_length(parts) > 1)
		return call(F_NUMERIC_DIV, list_make2(merged, merge_part(lsecond(parts), columns)));
	if (exprType(merged) != aggregate->aggtype)
		merged = call(F_INT8_NUMERIC, list_make1(merged));
	if (aggregate->aggfnoid != F_COUNT_ && aggregate->aggfnoid != F_COUNT_ANY)
		return merged;

	/* A server may have got no part at all. */
	count = makeNode(CoalesceExpr);
	count->coalescetype = INT8OID;
	count->args = list_make2(merged, makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
											   Int64GetDatum(0), false, FLOAT8PASSBYVAL));
	return (Node *) count;
}

/* "inputs" has a list of columns for each. */
static Node *
read_inputs(Node *node, List *inputs)
{
	Node *found = NULL;
	ListCell *cell;

	if (node == NULL)
		return NULL;

	/* An outer join would turn a computed column to NULL, where the expression may not be. */
	if (IsA(node, Aggref) && list_length(inputs) == 1)
		found = merge((Aggref *) node, linitial(inputs));
	else if (IsA(node, Var) || list_length(inputs) == 1)
		foreach(cell, inputs)
			if (found == NULL)
				found = (Node *) column_for(node, lfirst(cell), foreach_current_index(cell) + 1);
	if (found == NULL && IsA(node, Var))
		elog(ERROR, "a column is missing from the inputs of a remote query");
	return found ? found : expression_tree_mutator(node, read_inputs, inputs);
}

HwcRemoteQuery
hwc_query_over_inputs(HwcRemoteQuery query, List *inputs)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, inputs)
		columns = lappend(columns, hwc_spread_input_of(lfirst(cell)).columns);
	query.outputs = (List *) read_inputs((Node *) query.outputs, columns);
	query.from = read_inputs(query.from, columns);
	query.conditions = (List *) read_inputs((Node *) query.conditions, columns);
	query.having = (List *) read_inputs((Node *) query.having, columns);
	query.order = copyObject(query.order);
	foreach(cell, query.order)
		lfirst_node(SortBy, cell)->node = read_inputs(lfirst_node(SortBy, cell)->node, columns);
	return query;
}
