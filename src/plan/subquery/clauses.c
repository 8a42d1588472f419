/*
 * clauses.c
 *	  Builds FROM clauses and takes WHERE clauses apart, for all the rewrites.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteManip.h"

#include "plan/subquery/subquery.h"

RangeTblRef *
hwc_add_subquery(Query *query, Query *subquery, const char *name)
{
	RangeTblRef *reference = makeNode(RangeTblRef);
	ParseNamespaceItem *item = addRangeTableEntryForSubquery(make_parsestate(NULL), subquery,
															 makeAlias(name, NIL), false, true);

	query->rtable = lappend(query->rtable, item->p_rte);
	reference->rtindex = list_length(query->rtable);
	return reference;
}

Query *
hwc_select_from(Query *subquery, const char *name)
{
	Query *query = makeNode(Query);

	IncrementVarSublevelsUp((Node *) subquery, 1, 1);
	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(list_make1(hwc_add_subquery(query, subquery, name)), NULL);
	return query;
}

List *
hwc_conjuncts(Node *condition)
{
	List *conjuncts = NIL;
	ListCell *cell;

	check_stack_depth();
	if (!is_andclause(condition))
		return condition ? list_make1(condition) : NIL;
	foreach(cell, ((BoolExpr *) condition)->args)
		conjuncts = list_concat(conjuncts, hwc_conjuncts(lfirst(cell)));
	return conjuncts;
}
