/*
 * not_in.c
 *	  NOT IN as an anti join that knows about NULLs.
 *
 * "x NOT IN (SELECT y ...)" keeps a row if no y equals x, no y is NULL, and x is
 * not NULL unless there is no y at all.  The planner makes an anti join of the first,
 * and the others are evaluated once.  The result is false where NOT IN gives NULL, which only a
 * WHERE clause cannot tell apart.
 */
#include "postgres.h"

#include "access/transam.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "plan/subquery/subquery.h"

/* Could two evaluations pick different rows among ties? */
static bool
picks_rows(Node *node, List *ctes)
{
	const Query *query = (const Query *) node;

	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->rtekind == RTE_CTE && picks_rows((Node *) ctes, NIL);
	if (!IsA(node, Query))
		return expression_tree_walker(node, picks_rows, ctes);
	return query->limitCount || query->limitOffset || query->hasDistinctOn ||
		   query->hasWindowFuncs ||
		   query_tree_walker((Query *) node, picks_rows, ctes, QTW_EXAMINE_RTES_BEFORE);
}

static Node *
refer_to_column(Node *node, TargetEntry *column)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_SUBLINK)
		return (Node *) makeVarFromTargetEntry(1, column);
	return expression_tree_mutator(node, refer_to_column, column);
}

static Expr *
null_test(Node *value, NullTestType type)
{
	NullTest *test = makeNode(NullTest);

	test->arg = (Expr *) copyObject(value);
	test->nulltesttype = type;
	return (Expr *) test;
}

static Expr *
not_exists(const SubLink *original, Expr *condition)
{
	SubLink *link = makeNode(SubLink);
	Query *query = hwc_select_from((Query *) copyObject(original->subselect), "subquery");

	query->jointree->quals = (Node *) condition;
	link->subLinkType = EXISTS_SUBLINK;
	link->subselect = (Node *) query;
	return make_notclause((Expr *) link);
}

/* Core's hashable operators return NULL only for NULL. */
static OpExpr *
equality_of(const SubLink *link)
{
	OpExpr *test = (OpExpr *) copyObject(link->testexpr);

	if (!IsA(test, OpExpr) || checkExprHasSubLink((Node *) test))
		return NULL;
	if (link->subLinkType == ALL_SUBLINK)
	{
		test->opno = get_negator(test->opno);
		test->opfuncid = get_opcode(test->opno);
	}
	if (test->opno >= FirstGenbkiObjectId || !OidIsValid(test->opno) ||
		!op_hashjoinable(test->opno, exprType(linitial(test->args))))
		return NULL;
	return test;
}

Node *
hwc_not_in_as_anti_join(Node *condition, List *ctes)
{
	bool negated = is_notclause(condition);
	SubLink *link = (SubLink *) (negated ? (Node *) get_notclausearg(condition) : condition);
	OpExpr *equality;
	Expr *has_value;

	if (!IsA(link, SubLink) || link->subLinkType != (negated ? ANY_SUBLINK : ALL_SUBLINK) ||
		(equality = equality_of(link)) == NULL || picks_rows(link->subselect, ctes))
		return NULL;

	has_value = null_test(linitial(equality->args), IS_NOT_NULL);
	IncrementVarSublevelsUp((Node *) equality, 1, 0);
	equality = (OpExpr *) refer_to_column((Node *) equality,
										  linitial(((Query *) link->subselect)->targetList));
	return (Node *) make_andclause(
		list_make3(not_exists(link, null_test(lsecond(equality->args), IS_NULL)),
				   make_orclause(list_make2(has_value, not_exists(link, NULL))),
				   not_exists(link, (Expr *) equality)));
}
