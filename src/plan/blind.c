/*
 * blind.c
 *	  Plans a query again without asking for the values of its stable expressions.
 *
 * Core's planner evaluates an expression such as current_setting('app.tenant')::int for its
 * estimates, even if no row will need it.  Stock plans a prepared statement once, but expiry.c,
 * quick.c and retry.c have it planned again, and by then the expression may raise an error.  So
 * such a planning is only an attempt.  If it fails, each of those expressions is put into a scalar
 * subquery, which the planner does not evaluate, and the executor only once it needs the value.
 */
#include "postgres.h"

#include "access/xact.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "plan/blind.h"
#include "plan/expiry.h"
#include "plan/retry.h"

#define NUM_SLOTS 4096

/* By a shape's hash.  Unlike the shape's own record, this is never displaced. */
static bool may_be_replanned[NUM_SLOTS];

typedef struct Hiding
{
	List *spared;	   /* TargetEntries that an expression has to go on matching */
	List *inval_items; /* for the functions that have been inlined */
} Hiding;

void
hwc_expect_replanning(const HwcShape *shape)
{
	may_be_replanned[shape->hash % NUM_SLOTS] = true;
}

bool
hwc_planning_may_add_error(const HwcPlanning *planning, const HwcShape *shape)
{
	/* A plan that is made for the values of its parameters is made each time in stock too. */
	return planning->source != NULL && planning->parameters == NULL &&
		   (may_be_replanned[shape->hash % NUM_SLOTS] || hwc_is_planning_retry()) &&
		   !IsInParallelMode() && hwc_server_allows_retry() &&
		   contain_mutable_functions((Node *) planning->source);
}

static bool
depends_on_place(Node *node, void *context)
{
	return node != NULL &&
		   (IsA(node, Var) || IsA(node, Aggref) || IsA(node, GroupingFunc) || IsA(node, SubLink) ||
			IsA(node, CaseTestExpr) || expression_tree_walker(node, depends_on_place, context));
}

static bool
is_stable_call(Node *node)
{
	return (IsA(node, FuncExpr) || IsA(node, OpExpr) || IsA(node, CoerceViaIO)) &&
		   !depends_on_place(node, NULL) && !expression_returns_set(node) &&
		   contain_mutable_functions(node) && !contain_volatile_functions(node);
}

static Node *
make_scalar_subquery(Node *value)
{
	SubLink *link = makeNode(SubLink);
	Query *query = makeNode(Query);

	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(NIL, NULL);
	query->targetList = list_make1(makeTargetEntry((Expr *) value, 1, pstrdup("value"), false));
	link->subLinkType = EXPR_SUBLINK;
	link->subselect = (Node *) query;
	link->location = -1;
	return (Node *) link;
}

/* The body of an SQL function may have such calls, which the planner would bring to light. */
static Node *
inline_call(Node *call, Hiding *hiding)
{
	List *tables;
	List *items;

	if (checkExprHasSubLink(call))
		return call;
	call = (Node *) expression_planner_with_deps((Expr *) call, &tables, &items);
	hiding->inval_items = list_concat(hiding->inval_items, items);
	return call;
}

static Node *
hide_calls(Node *node, Hiding *hiding)
{
	if (node == NULL || IsA(node, Query) || tlist_member((Expr *) node, hiding->spared))
		return node;
	if (IsA(node, FuncExpr) && !is_stable_call(node))
		node = inline_call(node, hiding);
	return is_stable_call(node) ? make_scalar_subquery(node)
								: expression_tree_mutator(node, hide_calls, hiding);
}

/* The planner estimates the rows of a function in FROM by its arguments. */
static void
hide_arguments(List *functions, Hiding *hiding)
{
	ListCell *cell;

	foreach(cell, functions)
	{
		FuncExpr *call = (FuncExpr *) lfirst_node(RangeTblFunction, cell)->funcexpr;

		if (IsA(call, FuncExpr))
			call->args = (List *) hide_calls((Node *) call->args, hiding);
	}
}

/* Changes, at all levels, the parts of a query that the planner makes estimates of. */
static bool
hide_in_queries(Node *node, Hiding *hiding)
{
	Query *query = (Query *) node;
	ListCell *cell;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, hide_in_queries, hiding);
	query_tree_walker(query, hide_in_queries, hiding, 0);

	hiding->spared = query->targetList;
	query->havingQual = hide_calls(query->havingQual, hiding);
	hiding->spared = NIL;
	query->jointree = (FromExpr *) hide_calls((Node *) query->jointree, hiding);
	query->limitCount = hide_calls(query->limitCount, hiding);
	query->limitOffset = hide_calls(query->limitOffset, hiding);
	foreach(cell, query->rtable)
	{
		RangeTblEntry *entry = lfirst(cell);

		entry->securityQuals = (List *) hide_calls((Node *) entry->securityQuals, hiding);
		hide_arguments(entry->functions, hiding);
	}
	query->hasSubLinks = true;
	return false;
}

PlannedStmt *
hwc_plan_blindly(planner_hook_type planner, const HwcPlanning *planning)
{
	Query *query = copyObject(planning->source);
	Hiding hiding = {0};
	PlannedStmt *statement;

	hide_in_queries((Node *) query, &hiding);

	/* A Gather would evaluate the subqueries for its workers in advance. */
	statement =
		hwc_call_planner(planner, query, planning->text,
						 planning->options & ~CURSOR_OPT_PARALLEL_OK, NULL, planning->explain);
	statement->invalItems = list_concat(statement->invalItems, hiding.inval_items);

	/* Its estimates are poor, so it must not outlast a run that takes any time. */
	hwc_set_expiry(statement, hwc_form_of(planning->source), 0);
	return statement;
}
