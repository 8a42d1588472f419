/*
 * correlated.c
 *	  Makes a correlated subquery answer for all outer rows at once.
 *
 * It must depend on the outer row only through equalities in its WHERE clause.  Their
 * inner sides become keys: to group by where it aggregates, and to number rows by
 * where it has a LIMIT.  The equalities then join the result to the outer rows.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "expr/aggregates/aggregates.h"
#include "inspect/harm.h"
#include "node/aggrefs.h"
#include "plan/subquery/subquery.h"

static bool
is_plain_select(const Query *query)
{
	return query->setOperations == NULL && query->cteList == NIL && query->rowMarks == NIL &&
		   query->groupClause == NIL && query->groupingSets == NIL && query->havingQual == NULL &&
		   query->distinctClause == NIL && query->limitOffset == NULL && !query->hasWindowFuncs &&
		   !query->hasTargetSRFs;
}

static TargetEntry *
add_column(Query *query, Expr *expr, const char *name)
{
	query->targetList = lappend(
		query->targetList, makeTargetEntry(expr, (AttrNumber) (list_length(query->targetList) + 1),
										   pstrdup(name), false));
	return llast(query->targetList);
}

/* The argument of an equality that has the subquery's columns, if the other has the outer row's. */
static ListCell *
inner_side_of(OpExpr *test)
{
	if (!IsA(test, OpExpr) || list_length(test->args) != 2 || test->opno >= FirstGenbkiObjectId ||
		checkExprHasSubLink((Node *) test) || contain_aggs_of_level((Node *) test, 1))
		return NULL;
	for (int side = 0; side < 2; side++)
	{
		Node *inner = list_nth(test->args, side);
		Node *outer = list_nth(test->args, 1 - side);

		if (contain_vars_of_level(inner, 0) && !contain_vars_of_level(inner, 1) &&
			contain_vars_of_level(outer, 1) && !contain_vars_of_level(outer, 0))
			return list_nth_cell(test->args, side);
	}
	return NULL;
}

/* NULL unless values that fall in one group are exactly those that equal the same outer value. */
static SortGroupClause *
grouping_for(const OpExpr *test, Node *key)
{
	const TypeCacheEntry *type =
		lookup_type_cache(exprType(key), TYPECACHE_EQ_OPR | TYPECACHE_LT_OPR);
	SortGroupClause *clause = makeNode(SortGroupClause);

	if (!OidIsValid(type->lt_opr) || !op_hashjoinable(test->opno, exprType(key)) ||
		!equality_ops_are_compatible(test->opno, type->eq_opr) ||
		test->inputcollid != exprCollation(key))
		return NULL;
	clause->eqop = type->eq_opr;
	clause->sortop = type->lt_opr;
	clause->hashable = op_hashjoinable(type->eq_opr, exprType(key));
	return clause;
}

/* Moves the equalities to the result, and returns a clause for each key; NIL on failure. */
static List *
extract_keys(const Query *subquery, HwcUncorrelated *result)
{
	Query *query = (Query *) copyObject(subquery);
	List *kept = NIL;
	List *clauses = NIL;
	Index last_reference = 0;
	ListCell *cell;

	*result = (HwcUncorrelated){query};
	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst(cell);

		last_reference = Max(last_reference, entry->ressortgroupref);
		entry->resjunk = false;
		entry->resname = entry->resname ? entry->resname : "sort_key";
	}
	foreach(cell, hwc_conjuncts(query->jointree->quals))
	{
		ListCell *side = inner_side_of(lfirst(cell));
		SortGroupClause *clause = side ? grouping_for(lfirst(cell), lfirst(side)) : NULL;
		TargetEntry *key;

		if (clause == NULL)
		{
			kept = lappend(kept, lfirst(cell));
			continue;
		}
		key = add_column(query, lfirst(side), "key");
		key->ressortgroupref = clause->tleSortGroupRef = ++last_reference;
		lfirst(side) = makeVarFromTargetEntry(1, key);
		clauses = lappend(clauses, clause);
		result->conditions = lappend(result->conditions, lfirst(cell));
	}
	query->jointree->quals = kept ? (Node *) make_ands_explicit(kept) : NULL;
	return contain_vars_of_level((Node *) query, 1) ? NIL : clauses;
}

/* Of the aggregates whose order does not matter, only count() makes something of no rows. */
static Node *
aggregate_nothing(Node *node, void *context)
{
	const Aggref *aggref = (const Aggref *) node;

	if (node == NULL)
		return NULL;
	if (!IsA(node, Aggref))
		return expression_tree_mutator(node, aggregate_nothing, context);
	if (aggref->aggfnoid == F_COUNT_ || aggref->aggfnoid == F_COUNT_ANY)
		return (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(0), false,
								  true);
	return (Node *) makeNullConst(aggref->aggtype, -1, aggref->aggcollid);
}

bool
hwc_uncorrelate_aggregate(const Query *subquery, HwcUncorrelated *result)
{
	Node *value = (Node *) linitial_node(TargetEntry, subquery->targetList)->expr;
	List *keys;
	ListCell *cell;

	if (!is_plain_select(subquery) || !subquery->hasAggs || subquery->limitCount ||
		subquery->sortClause != NIL || checkExprHasSubLink(value))
		return false;
	foreach(cell, hwc_find_aggrefs(value))
		if (lfirst_node(Aggref, cell)->agglevelsup > 0 || hwc_agg_order_matters(lfirst(cell)))
			return false;

	/* The value for no rows is worked out now, even if nothing will read it. */
	fix_opfuncids(value);
	if (!hwc_expr_is_harmless(value) || (keys = extract_keys(subquery, result)) == NIL)
		return false;
	result->query->groupClause = keys;

	/* A plain column lets the planner turn the left join into an inner one. */
	value = eval_const_expressions(NULL, aggregate_nothing(value, NULL));
	IncrementVarSublevelsUp(value, -1, 1);
	if (!IsA(value, Const) || !((Const *) value)->constisnull)
		result->if_empty = (Expr *) value;
	return true;
}

/* 0 unless it is a constant. */
static int64
limit_of(const Query *query)
{
	const Const *count = (const Const *) strip_implicit_coercions(query->limitCount);

	if (count == NULL || !IsA(count, Const) || count->constisnull ||
		query->limitOption == LIMIT_OPTION_WITH_TIES)
		return 0;
	if (count->consttype == INT4OID)
		return DatumGetInt32(count->constvalue);
	return count->consttype == INT8OID ? DatumGetInt64(count->constvalue) : 0;
}

bool
hwc_uncorrelate_limit(const Query *subquery, int64 most, HwcUncorrelated *result)
{
	int64 limit = limit_of(subquery);
	WindowClause *window;
	WindowFunc *number;
	Query *query;
	List *keys;
	Oid at_most;

	if (!is_plain_select(subquery) || subquery->hasAggs || subquery->sortClause == NIL ||
		limit < 1 || limit > most || (keys = extract_keys(subquery, result)) == NIL)
		return false;

	query = result->query;
	window = makeNode(WindowClause);
	window->partitionClause = keys;
	window->orderClause = query->sortClause;
	window->frameOptions = FRAMEOPTION_DEFAULTS;
	number = makeNode(WindowFunc);
	number->winfnoid = F_ROW_NUMBER;
	number->wintype = INT8OID;
	number->winref = window->winref = 1;
	query->windowClause = list_make1(window);
	query->hasWindowFuncs = true;
	query->sortClause = NIL;
	query->limitCount = NULL;

	at_most = get_negator(get_commutator(Int8LessOperator));
	result->conditions = lappend(
		result->conditions, make_opclause(at_most, BOOLOID, false,
										  (Expr *) makeVarFromTargetEntry(
											  1, add_column(query, (Expr *) number, "number")),
										  (Expr *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
															 Int64GetDatum(limit), false, true),
										  InvalidOid, InvalidOid));
	return true;
}
