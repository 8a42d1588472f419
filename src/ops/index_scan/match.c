/*
 * match.c
 *	  Turns comparisons of a column with a constant or a stable operand into an index's keys.
 *
 * A key is tested ahead of all other conditions, among them row security's.  So it takes only
 * built-in comparisons that are leakproof.  Its operand is evaluated even if the table has no row,
 * for which the caller has to answer.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_am.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "expr/shape.h"
#include "inspect/operands.h"
#include "ops/index_scan/match.h"

List *
hwc_whole_btrees(Oid table)
{
	Relation relation = table_open(table, NoLock);
	List *indexes = RelationGetIndexList(relation);
	ListCell *cell;

	table_close(relation, NoLock);
	foreach(cell, indexes)
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		/* A plan may be run with a snapshot that is too old for an index with "indcheckxmin". */
		if (index->rd_rel->relam != BTREE_AM_OID || !index->rd_index->indisvalid ||
			index->rd_index->indcheckxmin || RelationGetIndexPredicate(index) != NIL)
			indexes = foreach_delete_current(indexes, cell);
		index_close(index, NoLock);
	}
	return indexes;
}

static bool
is_column(Expr *expr, AttrNumber attribute)
{
	expr = hwc_strip_relabel(expr);
	return IsA(expr, Var) && ((Var *) expr)->varattno == attribute;
}

static bool
is_key(Relation index, int column, Oid operator, Oid collation, List *args)
{
	Oid sorted_by = index->rd_indcollation[column];

	return is_column(linitial(args), index->rd_index->indkey.values[column]) &&
		   (IsA(lsecond(args), Const) || hwc_operand_is_stable(lsecond(args))) &&
		   operator<FirstGenbkiObjectId && op_in_opfamily(operator, index->rd_opfamily[column]) &&
		   (!OidIsValid(sorted_by) || sorted_by == collation) &&
		   get_func_leakproof(get_opcode(operator));
}

/* The condition with the index's column on its left, or NULL if it is no key for that column. */
static Expr *
condition_on(Relation index, int column, Expr *condition)
{
	OpExpr *test = (OpExpr *) condition;
	ScalarArrayOpExpr *list = (ScalarArrayOpExpr *) condition;

	if (IsA(condition, ScalarArrayOpExpr))
		return list->useOr && is_key(index, column, list->opno, list->inputcollid, list->args)
				   ? condition
				   : NULL;
	if (!IsA(condition, OpExpr) || list_length(test->args) != 2)
		return NULL;
	if (is_column(lsecond(test->args), index->rd_index->indkey.values[column]) &&
		OidIsValid(get_commutator(test->opno)))
	{
		test = copyObject(test);
		CommuteOpExpr(test);
		set_opfuncid(test);
	}
	return is_key(index, column, test->opno, test->inputcollid, test->args) ? (Expr *) test : NULL;
}

static List *
args_of(const Expr *key)
{
	return IsA(key, OpExpr) ? ((const OpExpr *) key)->args
							: ((const ScalarArrayOpExpr *) key)->args;
}

static Expr *
key_for(const Expr *condition, int column)
{
	Expr *key = copyObjectImpl(condition);
	Var *var = (Var *) hwc_strip_relabel(linitial(args_of(key)));

	var->varno = INDEX_VAR;
	var->varattno = (AttrNumber) (column + 1);
	linitial(args_of(key)) = var;
	return key;
}

HwcIndexMatch
hwc_match_index(Relation index, int ncolumns, List *filter)
{
	HwcIndexMatch match = {.index = RelationGetRelid(index), .rest = list_copy(filter)};
	ListCell *cell;

	for (int c = 0; c < ncolumns && c == match.nfixed && index->rd_index->indkey.values[c] > 0; c++)
		foreach(cell, match.rest)
		{
			Expr *condition = condition_on(index, c, lfirst(cell));

			if (condition == NULL)
				continue;
			match.conditions = lappend(match.conditions, condition);
			match.keys = lappend(match.keys, key_for(condition, c));
			match.rest = foreach_delete_current(match.rest, cell);
			if (IsA(condition, OpExpr) && hwc_key_is_equality(index, llast(match.keys)))
				match.nfixed = c + 1;
		}
	return match;
}

AttrNumber
hwc_key_column(const Expr *key)
{
	if (IsA(key, RowCompareExpr))
		return 0;
	return castNode(Var, hwc_strip_relabel(IsA(key, NullTest) ? ((const NullTest *) key)->arg
															  : linitial(args_of(key))))
		->varattno;
}

bool
hwc_key_is_equality(Relation index, const Expr *key)
{
	Oid operator;

	if (!IsA(key, OpExpr) && !IsA(key, ScalarArrayOpExpr))
		return false;
	operator= IsA(key, OpExpr) ? ((const OpExpr *) key)->opno
							   : ((const ScalarArrayOpExpr *) key)->opno;
	return get_op_opfamily_strategy(operator, index->rd_opfamily[hwc_key_column(key) - 1]) ==
		   BTEqualStrategyNumber;
}
