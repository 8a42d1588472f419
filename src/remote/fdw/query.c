/*
 * query.c
 *	  Keeps a remote query in a plan, as nodes that core can copy.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "ops/replace.h"
#include "remote/fdw/query.h"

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
hwc_query_pack(const HwcRemoteQuery *query)
{
	const HwcServerWork *work = &query->work;

	return list_make5(
		list_make4(query->tables, query->varnos, list_make1_oid(query->user), query->from),
		list_make4(query->conditions, query->optional, query->having, query->order),
		list_make2(query->outputs, query->states),
		list_make3_int(query->needs, query->ngroup_keys, query->limit),
		list_make5(hwc_make_estimate(work->pages), hwc_make_estimate(work->scanned),
				   hwc_make_estimate(work->joined), hwc_make_estimate(work->grouped),
				   hwc_make_estimate(work->sorted)));
}

HwcRemoteQuery
hwc_query_unpack(List *packed)
{
	List *source = linitial(packed);
	List *clauses = lsecond(packed);
	List *result = lthird(packed);
	List *numbers = lfourth(packed);
	List *work = llast(packed);

	return (HwcRemoteQuery){.tables = linitial(source),
							.varnos = lsecond(source),
							.user = linitial_oid((List *) lthird(source)),
							.from = lfourth(source),
							.conditions = linitial(clauses),
							.optional = lsecond(clauses),
							.having = lthird(clauses),
							.order = lfourth(clauses),
							.outputs = linitial(result),
							.states = lsecond(result),
							.needs = linitial_int(numbers),
							.ngroup_keys = lsecond_int(numbers),
							.limit = lthird_int(numbers),
							.work = {floatVal(linitial(work)), floatVal(lsecond(work)),
									 floatVal(lthird(work)), floatVal(lfourth(work)),
									 floatVal(llast(work))}};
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
