/*
 * unique_key.c
 *	  Proves from a table's indexes that some columns are unique.
 *
 * The proof lasts as long as a plan does: dropping the index or a NOT NULL, and adding the first
 * child table, all invalidate the plans that read the table.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "plan/rewrite/unique_key.h"

bool
hwc_clause_is_column_of(const Query *query, SortGroupClause *clause, int table)
{
	const Var *var = (const Var *) get_sortgroupclause_expr(clause, query->targetList);

	return IsA(var, Var) && var->varno == table && var->varlevelsup == 0 && var->varattno > 0;
}

/* An older snapshot may still see duplicates that were deleted so that the index could be made. */
static bool
is_enforced(Relation index)
{
	Form_pg_index form = index->rd_index;

	return form->indisunique && form->indimmediate && form->indisvalid &&
		   index->rd_rel->relam == BTREE_AM_OID && RelationGetIndexPredicate(index) == NIL &&
		   TransactionIdPrecedes(HeapTupleHeaderGetXmin(index->rd_indextuple->t_data),
								 TransactionXmin);
}

/* The clause that compares column k of the index in the way that the index does, or NULL. */
static SortGroupClause *
clause_for(const Query *query, List *columns, Relation index, int k)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		SortGroupClause *clause = lfirst(cell);
		const Var *var = (const Var *) get_sortgroupclause_expr(clause, query->targetList);

		if (var->varattno == index->rd_index->indkey.values[k] &&
			var->varcollid == index->rd_indcollation[k] &&
			op_in_opfamily(clause->eqop, index->rd_opfamily[k]))
			return clause;
	}
	return NULL;
}

/* A unique index allows many NULLs, which DISTINCT takes for equal. */
static List *
key_of_index(const Query *query, List *columns, Relation table, Relation index)
{
	List *key = NIL;

	for (int k = 0; k < IndexRelationGetNumberOfKeyAttributes(index); k++)
	{
		SortGroupClause *clause = clause_for(query, columns, index, k);

		if (clause == NULL ||
			!HWC_IS_NEVER_NULL(RelationGetDescr(table), index->rd_index->indkey.values[k] - 1))
			return NIL;
		key = list_append_unique_ptr(key, clause);
	}
	return key;
}

static List *
shortest_key(const Query *query, List *columns, Relation table, LOCKMODE lock)
{
	List *shortest = NIL;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), lock);
		List *key = is_enforced(index) ? key_of_index(query, columns, table, index) : NIL;

		index_close(index, NoLock);
		if (key != NIL && (shortest == NIL || list_length(key) < list_length(shortest)))
			shortest = key;
	}
	return shortest;
}

/* The transaction may have inserted a key again that another has deleted since its snapshot. */
bool
hwc_may_see_keys_twice(void)
{
	return IsolationUsesXactSnapshot() && TransactionIdIsValid(GetTopTransactionIdIfAny());
}

List *
hwc_unique_key_among(const Query *query, List *clauses, int table)
{
	const RangeTblEntry *entry = rt_fetch(table, query->rtable);
	List *columns = NIL;
	List *key = NIL;
	Relation relation;
	ListCell *cell;

	if (entry->rtekind != RTE_RELATION || entry->tablesample != NULL || hwc_may_see_keys_twice())
		return NIL;
	foreach(cell, clauses)
		if (hwc_clause_is_column_of(query, lfirst(cell), table))
			columns = lappend(columns, lfirst(cell));
	if (columns == NIL)
		return NIL;

	/* An index covers a table's partitions, but not the tables that inherit from it. */
	relation = table_open(entry->relid, NoLock);
	if (!entry->inh || !relation->rd_rel->relhassubclass ||
		entry->relkind == RELKIND_PARTITIONED_TABLE)
		key = shortest_key(query, columns, relation, entry->rellockmode);
	table_close(relation, NoLock);
	return key;
}
