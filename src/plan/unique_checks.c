/*
 * unique_checks.c
 *	  Tells whether a statement could pass a unique value from one row to another.
 *
 * A unique or exclusion constraint is checked after each row.  So whether SET position =
 * position + 1 fails depends on the order of the rows, and the same goes for a MERGE that inserts
 * a value which it also deletes.  Such a statement gets its rows in core's order.
 *
 * Sets of columns hold positive attribute numbers.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "plan/unique_checks.h"

bool
hwc_has_index(const RangeTblEntry *entry, HwcIndexTest test, const Bitmapset *columns)
{
	Relation table = table_open(entry->relid, NoLock);
	bool found = false;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), entry->rellockmode);

		found |= test(index, columns);
		index_close(index, NoLock);
	}
	table_close(table, NoLock);
	return found;
}

static bool
is_constraint(Relation index, const Bitmapset *columns)
{
	return index->rd_index->indisunique || index->rd_index->indisexclusion;
}

/* Is it one that the parent table does not have? */
static bool
is_local_constraint(Relation index, const Bitmapset *columns)
{
	return is_constraint(index, NULL) && !index->rd_rel->relispartition;
}

static Bitmapset *
key_columns_of(Relation index)
{
	Bitmapset *key = NULL;

	for (int k = 0; k < index->rd_index->indnkeyatts; k++)
		key = bms_add_member(key, index->rd_index->indkey.values[k]);
	return key;
}

static bool
constrains_any(Relation index, const Bitmapset *columns)
{
	Bitmapset *read = NULL;

	if (!is_constraint(index, NULL))
		return false;
	pull_varattnos(
		(Node *) list_make2(RelationGetIndexExpressions(index), RelationGetIndexPredicate(index)),
		1, &read);
	for (int c = -1; (c = bms_next_member(columns, c)) >= 0;)
		if (bms_is_member(c - FirstLowInvalidHeapAttributeNumber, read))
			return true;
	return bms_overlap(key_columns_of(index), columns);
}

/* Could two rows conflict in it without agreeing on all of the columns?  NULL proves nothing. */
static bool
constrains_across(Relation index, const Bitmapset *columns)
{
	return index->rd_index->indisexclusion ||
		   (index->rd_index->indisunique &&
			(columns == NULL || !bms_is_subset(columns, key_columns_of(index))));
}

static bool
has_action(List *actions, CmdType command)
{
	ListCell *cell;

	foreach(cell, actions)
		if (lfirst_node(MergeAction, cell)->commandType == command)
			return true;
	return false;
}

static bool
deletes_and_inserts(List *actions)
{
	return has_action(actions, CMD_DELETE) && has_action(actions, CMD_INSERT);
}

/* The target's column that "side" is, if each INSERT gives it that value, or else 0. */
static AttrNumber
column_inserted_as(const Query *query, Node *side, Node *value)
{
	const Var *column = (const Var *) strip_implicit_coercions(side);
	ListCell *cell;

	if (!IsA(column, Var) || column->varno != query->resultRelation || column->varattno <= 0)
		return InvalidAttrNumber;
	foreach(cell, query->mergeActionList)
	{
		const MergeAction *action = lfirst(cell);
		const TargetEntry *given = get_tle_by_resno(action->targetList, column->varattno);

		if (action->commandType == CMD_INSERT &&
			(given == NULL || !equal(strip_implicit_coercions((Node *) given->expr),
									 strip_implicit_coercions(value))))
			return InvalidAttrNumber;
	}
	return column->varattno;
}

/*
 * Columns in which an inserted row differs from each old one, since it would otherwise have been
 * matched.  NULL if the join condition does not prove that.
 */
static Bitmapset *
columns_with_new_values(const Query *query)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, make_ands_implicit((Expr *) HWC_MERGE_JOIN_CONDITION(query)))
	{
		const OpExpr *test = lfirst(cell);
		AttrNumber column;

		if (!is_opclause(test) || !op_mergejoinable(test->opno, exprType(linitial(test->args))))
			return NULL;
		column = column_inserted_as(query, linitial(test->args), lsecond(test->args));
		if (column == InvalidAttrNumber)
			column = column_inserted_as(query, lsecond(test->args), linitial(test->args));
		if (column == InvalidAttrNumber)
			return NULL;
		columns = bms_add_member(columns, column);
	}
	return columns;
}

bool
hwc_may_reinsert_unique_value(const Query *query)
{
	return deletes_and_inserts(query->mergeActionList) &&
		   hwc_has_index(rt_fetch(query->resultRelation, query->rtable), constrains_across,
						 columns_with_new_values(query));
}

/* The assigned columns, and the generated ones, which may follow from them. */
static Bitmapset *
changed_columns(Oid relid, List *assigned)
{
	Relation table = table_open(relid, NoLock);
	Bitmapset *columns = NULL;

	for (int a = 1; a <= RelationGetNumberOfAttributes(table); a++)
		if (list_member_int(assigned, a) ||
			TupleDescAttr(RelationGetDescr(table), a - 1)->attgenerated)
			columns = bms_add_member(columns, a);
	table_close(table, NoLock);
	return columns;
}

static bool
moves_value_in(const ModifyTable *write, int target, const PlannedStmt *statement)
{
	Index relation = list_nth_int(write->resultRelations, target);
	const RangeTblEntry *entry = rt_fetch(relation, statement->rtable);
	List *actions = write->mergeActionLists ? list_nth(write->mergeActionLists, target) : NIL;
	List *assigned = write->updateColnosLists ? list_nth(write->updateColnosLists, target) : NIL;
	ListCell *cell;

	if (HWC_IS_FOR_PORTION(write))
		return true;
	foreach(cell, actions)
		assigned = list_concat_copy(assigned, lfirst_node(MergeAction, cell)->updateColnos);

	/* A row that enters a partition may meet one that is about to leave it. */
	if (relation != write->nominalRelation &&
		(HWC_MAY_MOVE_ROWS(write) || deletes_and_inserts(actions)) &&
		hwc_has_index(entry, is_local_constraint, NULL))
		return true;
	return assigned != NIL &&
		   hwc_has_index(entry, constrains_any, changed_columns(entry->relid, assigned));
}

bool
hwc_may_move_unique_value(const PlannedStmt *statement)
{
	ListCell *cell;

	foreach(cell, lappend(list_copy(statement->subplans), statement->planTree))
	{
		const ModifyTable *write = lfirst(cell);

		if (write == NULL || !IsA(write, ModifyTable))
			continue;
		for (int target = 0; target < list_length(write->resultRelations); target++)
			if (moves_value_in(write, target, statement))
				return true;
	}
	return false;
}
