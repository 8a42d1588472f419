/*
 * query.c
 *	  Keeps a remote query in a plan, and answers questions about its parts.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "remote/fdw/query.h"

const HwcPlanField hwc_query_fields[] = {
	HWC_NODE_FIELD(HwcRemoteQuery, tables),
	HWC_NODE_FIELD(HwcRemoteQuery, varnos),
	HWC_SCALAR_FIELD(HwcRemoteQuery, user),
	HWC_NODE_FIELD(HwcRemoteQuery, from),
	HWC_NODE_FIELD(HwcRemoteQuery, conditions),
	HWC_NODE_FIELD(HwcRemoteQuery, optional),
	HWC_SCALAR_FIELD(HwcRemoteQuery, needs),
	HWC_NODE_FIELD(HwcRemoteQuery, outputs),
	HWC_SCALAR_FIELD(HwcRemoteQuery, ngroup_keys),
	HWC_NODE_FIELD(HwcRemoteQuery, having),
	HWC_NODE_FIELD(HwcRemoteQuery, order),
	HWC_SCALAR_FIELD(HwcRemoteQuery, limit),
	HWC_NODE_FIELD(HwcRemoteQuery, states),
	HWC_SCALAR_FIELD(HwcRemoteQuery, work),
	HWC_SCALAR_FIELD(HwcRemoteQuery, searches),
	HWC_SCALAR_FIELD(HwcRemoteQuery, may_batch),
	HWC_NODE_FIELD(HwcRemoteQuery, spread),
	HWC_NODE_FIELD(HwcRemoteQuery, spread_parameters),
	HWC_SCALAR_FIELD(HwcRemoteQuery, identifies),
	HWC_SCALAR_FIELD(HwcRemoteQuery, lock),
	HWC_SCALAR_FIELD(HwcRemoteQuery, lock_wait),
	HWC_END_OF_FIELDS,
};

static const HwcPlanField optional_fields[] = {
	HWC_SCALAR_FIELD(HwcOptionalCondition, needs),
	HWC_SCALAR_FIELD(HwcOptionalCondition, may_wait),
	HWC_END_OF_FIELDS,
};

HwcRemoteQuery
hwc_query_of_plan(const ForeignScan *plan)
{
	HwcRemoteQuery query;

	hwc_unpack_fields(hwc_query_fields, plan->fdw_private, NIL, &query);
	return query;
}

void
hwc_query_add_optional(HwcRemoteQuery *query, Expr *condition, HwcOptionalCondition terms)
{
	query->conditions = lappend(query->conditions, condition);
	query->optional = lappend(query->optional, hwc_pack_fields(optional_fields, &terms, NULL));
}

HwcOptionalCondition
hwc_query_optional(const HwcRemoteQuery *query, int position)
{
	HwcOptionalCondition terms;

	hwc_unpack_fields(optional_fields, list_nth(query->optional, position), NIL, &terms);
	return terms;
}

HwcRemoteQuery
hwc_query_of_table(Oid table, Index varno, List *attributes)
{
	RangeTblRef *from = makeNode(RangeTblRef);
	HwcRemoteQuery query = {
		.tables = list_make1_oid(table), .varnos = list_make1_int(varno), .from = (Node *) from};
	ListCell *cell;

	from->rtindex = (int) varno;
	foreach(cell, attributes)
	{
		Var *column = makeVar((int) varno, (AttrNumber) lfirst_int(cell), InvalidOid, -1, 0, 0);

		get_atttypetypmodcoll(table, column->varattno, &column->vartype, &column->vartypmod,
							  &column->varcollid);
		query.outputs = lappend(query.outputs, column);
	}
	return query;
}

List *
hwc_query_expressions(const HwcRemoteQuery *query)
{
	List *expressions = list_make4(query->outputs, query->from, query->conditions, query->having);
	ListCell *cell;

	foreach(cell, query->order)
		expressions = lappend(expressions, lfirst_node(SortBy, cell)->node);
	return expressions;
}

int
hwc_query_position(const HwcRemoteQuery *query, int varno)
{
	ListCell *cell;

	foreach(cell, query->varnos)
		if (lfirst_int(cell) == varno)
			return foreach_current_index(cell);
	elog(ERROR, "relation %d is not part of the remote query", varno);
}

static bool
find_ungrouped(Node *node, List *keys)
{
	if (node == NULL || IsA(node, Aggref) || list_member(keys, node))
		return false;
	if (IsA(node, Var) || IsA(node, PlaceHolderVar) || IsA(node, GroupingFunc))
		return true;
	return expression_tree_walker(node, find_ungrouped, keys);
}

bool
hwc_follows_from_groups(Node *expr, const HwcRemoteQuery *query)
{
	return !find_ungrouped(expr, list_truncate(list_copy(query->outputs), query->ngroup_keys));
}
