/*
 * distinct.c
 *	  Simplifies the SELECT DISTINCT t.* with which ORMs undo the duplicates of a join.
 *
 * Core sorts or hashes such rows on every column.  But rows that agree on a unique key of a table
 * are the same row of it, so its other columns need no comparing.  If the query returns nothing but
 * that table, its joins become semi joins, and there are no duplicates to remove.
 *
 * This looks at the statement, and at subqueries in FROM and WITH that refer to no enclosing query.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/optimizer.h"

#include "plan/rewrite/distinct.h"
#include "plan/rewrite/semi_join.h"
#include "plan/rewrite/unique_key.h"

static bool
has_plain_distinct(const Query *query)
{
	return query->distinctClause != NIL && !query->hasDistinctOn && !query->hasAggs &&
		   !query->hasWindowFuncs && !query->hasTargetSRFs && query->groupClause == NIL &&
		   query->groupingSets == NIL && query->havingQual == NULL;
}

/* A row that is locked or changed may be checked again, and a DISTINCT keeps that out. */
static List *
find_candidates(Query *query, List *found)
{
	ListCell *cell;

	check_stack_depth();
	if ((query->commandType != CMD_SELECT && query->commandType != CMD_INSERT) ||
		query->rowMarks != NIL)
		return found;
	foreach(cell, query->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_SUBQUERY && !entry->lateral)
			found = find_candidates(entry->subquery, found);
	}
	foreach(cell, query->cteList)
		found =
			find_candidates(castNode(Query, lfirst_node(CommonTableExpr, cell)->ctequery), found);
	return has_plain_distinct(query) ? lappend(found, query) : found;
}

static bool
is_compared(const TargetEntry *entry, List *clauses)
{
	return get_sortgroupref_clause_noerr(entry->ressortgroupref, clauses) != NULL;
}

/* Core computes an output that has a reference even if the enclosing query does not read it. */
static void
clear_unused_references(Query *query)
{
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst(cell);

		if (!is_compared(entry, query->sortClause) && !is_compared(entry, query->distinctClause) &&
			!is_compared(entry, query->groupClause))
			entry->ressortgroupref = 0;
	}
}

static bool
drop_distinct(Query *query)
{
	int table;

	if (!bms_get_singleton_member(pull_varnos(NULL, (Node *) query->targetList), &table) ||
		hwc_unique_key_among(query, query->distinctClause, table) == NIL ||
		!hwc_make_semi_joins(query, table))
		return false;
	query->distinctClause = NIL;
	return true;
}

/* The keys of ORDER BY stay, so that one sort or index can still serve both. */
static void
drop_determined_columns(Query *query, int table)
{
	List *key = hwc_unique_key_among(query, query->distinctClause, table);
	ListCell *cell;

	if (key == NIL)
		return;
	foreach(cell, query->distinctClause)
	{
		SortGroupClause *clause = lfirst(cell);

		if (hwc_clause_is_column_of(query, clause, table) && !list_member_ptr(key, clause) &&
			get_sortgroupref_clause_noerr(clause->tleSortGroupRef, query->sortClause) == NULL)
			query->distinctClause = foreach_delete_current(query->distinctClause, cell);
	}
}

static bool
shorten_distinct(Query *query)
{
	int before = list_length(query->distinctClause);

	for (int table = 1; table <= list_length(query->rtable); table++)
		drop_determined_columns(query, table);
	if (list_length(query->distinctClause) == before)
		return false;

	/* Core leaves out the unread outputs of a grouping, but never those of a DISTINCT. */
	if (query->sortClause == NIL)
	{
		query->groupClause = query->distinctClause;
		query->distinctClause = NIL;
	}
	return true;
}

bool
hwc_simplify_distinct(Query *statement)
{
	List *candidates = find_candidates(statement, NIL);
	bool has_changed = false;
	ListCell *cell;

	/* Without its DISTINCT, a subquery may be merged into a query that makes such a call. */
	if (candidates == NIL || contain_volatile_functions((Node *) statement))
		return false;
	foreach(cell, candidates)
		if (drop_distinct(lfirst(cell)) || shorten_distinct(lfirst(cell)))
		{
			clear_unused_references(lfirst(cell));
			has_changed = true;
		}
	return has_changed;
}
