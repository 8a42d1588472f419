/*
 * semi_join.c
 *	  Moves all tables of an inner join but one into EXISTS subqueries.
 *
 * Tables that have conditions with each other form a group, and each group becomes a subquery,
 * which core's planner turns into a semi join.  The moved tables also stay in the query's own range
 * table, unused, so that rights are checked in the same order.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "plan/rewrite/semi_join.h"

/* An inner join, whatever its syntax */
typedef struct FlatJoin
{
	Bitmapset *tables;
	List *conditions;
} FlatJoin;

static void
add_conditions(FlatJoin *join, Node *condition)
{
	ListCell *cell;

	check_stack_depth();
	if (is_andclause(condition))
		foreach(cell, ((BoolExpr *) condition)->args)
			add_conditions(join, lfirst(cell));
	else if (condition != NULL)
		join->conditions = lappend(join->conditions, condition);
}

/* False unless it is made of inner joins and whole tables. */
static bool
flatten(const Query *query, Node *item, FlatJoin *join)
{
	const RangeTblEntry *entry;
	ListCell *cell;

	check_stack_depth();
	if (IsA(item, FromExpr))
	{
		foreach(cell, ((FromExpr *) item)->fromlist)
			if (!flatten(query, lfirst(cell), join))
				return false;
		add_conditions(join, ((FromExpr *) item)->quals);
		return true;
	}
	if (IsA(item, JoinExpr))
	{
		JoinExpr *pair = (JoinExpr *) item;

		if (pair->jointype != JOIN_INNER || !flatten(query, pair->larg, join) ||
			!flatten(query, pair->rarg, join))
			return false;
		add_conditions(join, pair->quals);
		return true;
	}
	entry = rt_fetch(castNode(RangeTblRef, item)->rtindex, query->rtable);
	join->tables = bms_add_member(join->tables, ((RangeTblRef *) item)->rtindex);
	return entry->rtekind == RTE_RELATION && entry->tablesample == NULL;
}

static Bitmapset *
tables_of(Node *expr)
{
	return pull_varnos(NULL, expr);
}

/*
 * Only with equalities can a semi join also start from the subquery's side, as the inner join
 * could. It then removes that side's duplicates under their own collation.
 */
static bool
is_equality_with(Node *condition, int table)
{
	const OpExpr *equality = (const OpExpr *) condition;
	int sides_with_table = 0;
	ListCell *cell;

	if (!is_opclause(condition) || list_length(equality->args) != 2 ||
		!op_hashjoinable(equality->opno, exprType(linitial(equality->args))))
		return false;
	foreach(cell, equality->args)
	{
		Bitmapset *tables = tables_of(lfirst(cell));

		if (exprCollation(lfirst(cell)) != equality->inputcollid ||
			(bms_is_member(table, tables) && bms_membership(tables) == BMS_MULTIPLE))
			return false;
		sides_with_table += bms_is_member(table, tables);
	}
	return sides_with_table == 1;
}

static bool
may_split(const Query *query, const FlatJoin *join, int table)
{
	ListCell *cell;

	foreach(cell, join->conditions)
	{
		Node *condition = lfirst(cell);
		Bitmapset *tables = tables_of(condition);

		/* It may name a column of a join instead of a table's. */
		if (!bms_is_subset(tables, join->tables))
			return false;
		if (bms_is_subset(tables, bms_make_singleton(table)))
			continue;
		if (checkExprHasSubLink(condition) ||
			(bms_is_member(table, tables) && !is_equality_with(condition, table)))
			return false;

		/*
		 * Under a LIMIT core would run the subquery's join for each row, and could not memoize it.
		 */
		if (query->limitCount != NULL &&
			bms_membership(bms_del_member(tables, table)) == BMS_MULTIPLE)
			return false;
	}
	return true;
}

/* Takes out the tables that conditions connect with the first one, other than through "kept". */
static FlatJoin
take_group(FlatJoin *join, int kept)
{
	FlatJoin group = {.tables = bms_make_singleton(bms_next_member(join->tables, -1))};
	int before;
	ListCell *cell;

	do
	{
		before = list_length(group.conditions);
		foreach(cell, join->conditions)
		{
			Bitmapset *tables = bms_del_member(tables_of(lfirst(cell)), kept);

			if (!bms_overlap(tables, group.tables))
				continue;
			group.tables = bms_join(group.tables, tables);
			group.conditions = lappend(group.conditions, lfirst(cell));
			join->conditions = foreach_delete_current(join->conditions, cell);
		}
	} while (list_length(group.conditions) > before);
	join->tables = bms_del_members(join->tables, group.tables);
	return group;
}

/* The subquery's range table has the group's tables in their order. */
static bool
move_columns(Node *node, Bitmapset *group)
{
	Var *var = (Var *) node;

	if (node == NULL)
		return false;
	if (!IsA(node, Var))
		return expression_tree_walker(node, move_columns, group);
	if (bms_is_member(var->varno, group))
		var->varno = bms_member_index(group, var->varno) + 1;
	else
		var->varlevelsup = 1;
	var->varnosyn = var->varno;
	var->varattnosyn = var->varattno;
	return false;
}

static RangeTblRef *
reference_to(int table)
{
	RangeTblRef *reference = makeNode(RangeTblRef);

	reference->rtindex = table;
	return reference;
}

/* Row security's conditions go with the table. */
static RangeTblRef *
move_table(Query *query, int table, Query *subquery)
{
	RangeTblEntry *original = rt_fetch(table, query->rtable);
	RangeTblEntry *entry = copyObject(original);

	original->securityQuals = NIL;
	subquery->rtable = lappend(subquery->rtable, entry);
	HWC_COPY_RIGHTS(entry, query, subquery);
	ChangeVarNodes((Node *) entry->securityQuals, table, list_length(subquery->rtable), 0);
	subquery->hasSubLinks |= checkExprHasSubLink((Node *) entry->securityQuals);
	return reference_to(list_length(subquery->rtable));
}

static Node *
conjunction_of(List *conditions)
{
	return conditions != NIL ? (Node *) make_ands_explicit(conditions) : NULL;
}

static SubLink *
make_exists(Query *query, FlatJoin group)
{
	SubLink *exists = makeNode(SubLink);
	Query *subquery = makeNode(Query);
	List *conditions = copyObject(group.conditions);
	List *tables = NIL;

	subquery->commandType = CMD_SELECT;
	subquery->hasRowSecurity = query->hasRowSecurity;
	for (int table = -1; (table = bms_next_member(group.tables, table)) >= 0;)
		tables = lappend(tables, move_table(query, table, subquery));
	move_columns((Node *) conditions, group.tables);
	subquery->jointree = makeFromExpr(tables, conjunction_of(conditions));

	exists->subLinkType = EXISTS_SUBLINK;
	exists->subselect = (Node *) subquery;
	exists->location = -1;
	query->hasSubLinks = true;
	return exists;
}

bool
hwc_make_semi_joins(Query *query, int table)
{
	FlatJoin join = {0};
	List *subqueries = NIL;

	if (!flatten(query, (Node *) query->jointree, &join) || !may_split(query, &join, table))
		return false;
	join.tables = bms_del_member(join.tables, table);
	while (!bms_is_empty(join.tables))
		subqueries = lappend(subqueries, make_exists(query, take_group(&join, table)));
	query->jointree = makeFromExpr(list_make1(reference_to(table)),
								   conjunction_of(list_concat(join.conditions, subqueries)));
	return true;
}
