/*
 * subquery.c
 *	  Finds the subqueries that can become joins, and joins their rewritten forms to the query.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "expr/aggregates/aggregates.h"
#include "node/aggrefs.h"
#include "plan/subquery/subquery.h"

typedef struct Rewriting
{
	const Bitmapset *scanned;
	const Bitmapset *chosen;
	int count;
	List *ctes; /* of all levels so far */
	Query *query;
	bool sees_rows; /* is the expression evaluated for each row of the FROM clause? */
} Rewriting;

/* Gives a subquery that may be rewritten the next number.  Is that among the chosen ones? */
static bool
is_chosen(Rewriting *rewriting, Node *original)
{
	return hwc_was_planned(original, rewriting->scanned, rewriting->ctes) &&
		   bms_is_member(rewriting->count++, rewriting->chosen);
}

/* A column of the right side of a left join, as seen from above it. */
static Expr *
joined_column(const JoinExpr *join, TargetEntry *entry)
{
	Var *column = makeVarFromTargetEntry(((const RangeTblRef *) join->rarg)->rtindex, entry);

	hwc_mark_nullable(column, join->rtindex);
	return (Expr *) column;
}

/* Left joins the subquery to all of the FROM clause, and returns what stands for its value. */
static Node *
join_scalar(Query *query, const HwcUncorrelated *scalar)
{
	Node *conditions = (Node *) make_ands_explicit(scalar->conditions);
	RangeTblRef *right = hwc_add_subquery(query, scalar->query, "subquery");
	RangeTblEntry *entry = makeNode(RangeTblEntry);
	JoinExpr *join = makeNode(JoinExpr);
	NullTest *missing = makeNode(NullTest);
	CaseWhen *when = makeNode(CaseWhen);
	CaseExpr *choice = makeNode(CaseExpr);

	ChangeVarNodes(conditions, 1, right->rtindex, 0);
	IncrementVarSublevelsUp(conditions, -1, 1);
	entry->rtekind = RTE_JOIN;
	entry->jointype = join->jointype = JOIN_LEFT;
	entry->eref = makeAlias("unnamed_join", NIL);
	query->rtable = lappend(query->rtable, entry);
	join->rtindex = list_length(query->rtable);
	join->larg = (Node *) makeFromExpr(query->jointree->fromlist, NULL);
	join->rarg = (Node *) right;
	join->quals = conditions;
	query->jointree->fromlist = list_make1(join);

	choice->defresult = joined_column(join, linitial(scalar->query->targetList));
	if (scalar->if_empty == NULL)
		return (Node *) choice->defresult;

	/* The last column is a key, which is NULL only where nothing matched. */
	missing->arg = joined_column(join, llast(scalar->query->targetList));
	missing->nulltesttype = IS_NULL;
	when->expr = (Expr *) missing;
	when->result = scalar->if_empty;
	choice->casetype = exprType((Node *) choice->defresult);
	choice->casecollid = exprCollation((Node *) choice->defresult);
	choice->args = list_make1(when);
	return (Node *) choice;
}

static Node *
rewrite_scalars(Node *node, Rewriting *rewriting)
{
	const SubLink *link = (const SubLink *) node;
	bool saw_rows = rewriting->sees_rows;
	HwcUncorrelated scalar;

	if (node == NULL || IsA(node, Query) || IsA(node, GroupingFunc))
		return node;
	if (IsA(node, SubLink) && link->subLinkType == EXPR_SUBLINK && rewriting->sees_rows &&
		(hwc_uncorrelate_aggregate((Query *) link->subselect, &scalar) ||
		 hwc_uncorrelate_limit((Query *) link->subselect, 1, &scalar)))
		return is_chosen(rewriting, node) ? join_scalar(rewriting->query, &scalar) : node;

	if (IsA(node, Aggref))
		rewriting->sees_rows =
			((Aggref *) node)->aggkind == AGGKIND_NORMAL && ((Aggref *) node)->agglevelsup == 0;
	node = expression_tree_mutator(node, rewrite_scalars, rewriting);
	rewriting->sees_rows = saw_rows;
	return node;
}

static void
rewrite_expressions(Query *query, Rewriting *rewriting)
{
	List *conditions = hwc_conjuncts(query->jointree->quals);
	ListCell *cell;

	rewriting->query = query;
	rewriting->sees_rows = true;
	foreach(cell, conditions)
	{
		Node *anti_join = hwc_not_in_as_anti_join(lfirst(cell), rewriting->ctes);

		if (anti_join == NULL)
			lfirst(cell) = rewrite_scalars(lfirst(cell), rewriting);
		else if (is_chosen(rewriting, lfirst(cell)))
			lfirst(cell) = anti_join;
	}
	query->jointree->quals = conditions ? (Node *) make_ands_explicit(conditions) : NULL;

	rewriting->sees_rows = !query->hasAggs && query->groupClause == NIL &&
						   query->groupingSets == NIL && query->havingQual == NULL;
	query->targetList = (List *) rewrite_scalars((Node *) query->targetList, rewriting);
}

/*
 * SQL does not promise that the rows of a sorted subquery or of a function stay in their order,
 * but in a nested loop they do, and people rely on it.  "skipped" is an entry not to look at.
 */
static bool
reads_ordered_rows(const Query *query, const RangeTblEntry *skipped, List *ctes)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, query->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_FUNCTION || entry->rtekind == RTE_VALUES ||
			(entry->rtekind == RTE_SUBQUERY && entry != skipped &&
			 (entry->subquery->sortClause || reads_ordered_rows(entry->subquery, NULL, ctes))))
			return true;
		for (int c = 0; entry->rtekind == RTE_CTE && c < list_length(ctes); c++)
		{
			const Query *cte = (const Query *) list_nth_node(CommonTableExpr, ctes, c)->ctequery;

			if (cte->sortClause || reads_ordered_rows(cte, NULL, NIL))
				return true;
		}
	}
	return false;
}

/*
 * Does the order of the query's input not show in its result?  That holds if its aggregates ignore
 * order, or if it sorts its rows.  Unless "relation" is 0, it must sort by a column of that one.
 */
static bool
ignores_order_of(Query *query, int relation)
{
	List *aggrefs = hwc_find_aggrefs((Node *) list_make2(query->targetList, query->havingQual));
	List *keys = get_sortgrouplist_exprs(query->sortClause, query->targetList);
	ListCell *cell;

	foreach(cell, aggrefs)
		if (hwc_agg_order_matters(lfirst(cell)) && lfirst_node(Aggref, cell)->aggorder == NIL)
			return false;
	if (query->hasAggs)
		return true;
	return !query->hasWindowFuncs && keys != NIL &&
		   (relation == 0 || rangeTableEntry_used((Node *) keys, relation, 0));
}

static bool
may_reorder(Query *query, const RangeTblEntry *skipped, const Rewriting *rewriting)
{
	return query->commandType == CMD_SELECT && query->rowMarks == NIL &&
		   (!reads_ordered_rows(query, skipped, rewriting->ctes) || ignores_order_of(query, 0));
}

/* The result is still LATERAL, but so simple that the planner merges it into the query. */
static void
rewrite_lateral(RangeTblEntry *entry, bool order_is_free, Rewriting *rewriting)
{
	HwcUncorrelated ranked;
	Query *picking;
	ListCell *cell;

	if (!hwc_uncorrelate_limit(entry->subquery, order_is_free ? PG_INT32_MAX : 1, &ranked) ||
		!is_chosen(rewriting, (Node *) entry->subquery))
		return;
	picking = hwc_select_from(ranked.query, entry->eref->aliasname);
	picking->jointree->quals = (Node *) make_ands_explicit(ranked.conditions);
	foreach(cell, entry->subquery->targetList)
	{
		TargetEntry *output = lfirst(cell);

		if (!output->resjunk)
			picking->targetList = lappend(
				picking->targetList, makeTargetEntry((Expr *) makeVarFromTargetEntry(1, output),
													 output->resno, output->resname, false));
	}
	entry->subquery = picking;
}

static void
rewrite_query(Query *query, Rewriting *rewriting)
{
	ListCell *cell;

	check_stack_depth();

	/* A join may change the order of the rows, and so which of them such a LIMIT returns. */
	if ((query->limitCount || query->limitOffset) && query->sortClause == NIL)
		return;

	rewriting->ctes = list_concat(rewriting->ctes, query->cteList);
	foreach(cell, query->cteList)
		if (!lfirst_node(CommonTableExpr, cell)->cterecursive)
			rewrite_query((Query *) lfirst_node(CommonTableExpr, cell)->ctequery, rewriting);
	foreach(cell, query->rtable)
	{
		RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_SUBQUERY)
			rewrite_query(entry->subquery, rewriting);
		if (entry->rtekind == RTE_SUBQUERY && entry->lateral &&
			may_reorder(query, entry, rewriting))
			rewrite_lateral(entry, ignores_order_of(query, foreach_current_index(cell) + 1),
							rewriting);
	}
	if (query->hasSubLinks && query->jointree->fromlist != NIL &&
		may_reorder(query, NULL, rewriting))
		rewrite_expressions(query, rewriting);
}

int
hwc_rewrite_subqueries(Query *query, const Bitmapset *scanned, const Bitmapset *chosen)
{
	Rewriting rewriting = {.scanned = scanned, .chosen = chosen};

	rewrite_query(query, &rewriting);
	return rewriting.count;
}
