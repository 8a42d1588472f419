/*
 * level.c
 *	  Says which levels of a query are open to hwc's choice of paths.
 *
 * hwc's prices are for reading all rows once, in batches and in any order.  Core's choice stands
 * wherever that is not what will happen, and hwc's operators then adapt to the rows that arrive.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "expr/aggregates/aggregates.h"
#include "inspect/inspect.h"
#include "node/aggrefs.h"
#include "plan/cheap.h"
#include "plan/look_ups.h"
#include "plan/paths/paths.h"

/* Core expects an IN subquery to be read half way, but usually hashes all of it. */
#define ANY_SUBQUERY_FRACTION 0.5

/* An index scan that should stop after a smaller share of its rows is not worth second-guessing. */
#define MIN_STREAMED_SHARE 0.05

/* With more visits than this, core is apt to prefer a scan that takes far longer. */
#define CHEAP_VISITS (HWC_QUICK_VISITS / 2.0)

/* Core's cost takes each page of a look-up to come from disk.  This one goes by the rows. */
static Cost
look_up_cost(const Path *path, double loops)
{
	const Path *search =
		IsA(path, BitmapHeapPath) ? ((const BitmapHeapPath *) path)->bitmapqual : path;
	Cost cost = loops * path->total_cost;
	ListCell *cell;

	if (IsA(path, AppendPath))
	{
		cost = 0;
		foreach(cell, ((const AppendPath *) path)->subpaths)
			cost += look_up_cost(lfirst(cell), loops);
	}
	else if (IsA(search, IndexPath))
	{
		double entries = ((const IndexPath *) search)->indexselectivity * path->parent->tuples;
		double visits = Max(loops * (HWC_SEARCH_VISITS + entries) - HWC_SCAN_SETUP_VISITS, 0);

		cost = Min(cost, HWC_MIN_STATEMENT_COST * visits / CHEAP_VISITS);
	}
	return cost;
}

/* The path that takes least for so many rows of the relations that have been read. */
static const Path *
next_path(const HwcPlanning *planning, List *rels, Relids read, double rows, Cost *least)
{
	const Path *next = NULL;
	ListCell *rel_cell;
	ListCell *cell;

	foreach(rel_cell, rels)
	{
		const RelOptInfo *rel = lfirst(rel_cell);

		if (bms_overlap(rel->relids, read))
			continue;
		foreach(cell, rel->pathlist)
		{
			const Path *path = lfirst(cell);
			double loops = path->param_info ? rows : 1;
			Cost cost =
				planning->trusts_look_ups ? look_up_cost(path, loops) : loops * path->total_cost;

			if (bms_is_subset(PATH_REQ_OUTER(path), read) && (next == NULL || cost < *least))
			{
				next = path;
				*least = cost;
			}
		}
	}
	return next;
}

/* Short statements come by here, so this only tries the cheapest next step each time. */
static bool
has_cheap_order(const HwcPlanning *planning, List *rels)
{
	Relids read = NULL;
	double rows = 1;
	Cost total = 0;

	for (int step = 0; step < list_length(rels); step++)
	{
		Cost cost = 0;
		const Path *path = next_path(planning, rels, read, rows, &cost);

		if (path == NULL || (total += cost) >= HWC_MIN_STATEMENT_COST)
			return false;
		rows = path->param_info ? rows * path->rows : Max(rows, path->rows);
		read = bms_add_members(read, path->parent->relids);
	}
	return true;
}

static bool
has_empty_input(const PlannerInfo *root, List *rels)
{
	ListCell *cell;

	foreach(cell, root->join_info_list == NIL ? rels : NIL)
	{
		const RelOptInfo *rel = lfirst(cell);

		if (rel->rtekind == RTE_RELATION &&
			hwc_filter_matches_nothing(planner_rt_fetch(rel->relid, root)->relid,
									   extract_actual_clauses(rel->baserestrictinfo, false),
									   rel->rows))
			return true;
	}
	return false;
}

bool
hwc_level_is_cheap(const HwcPlanning *planning, const PlannerInfo *root, List *rels)
{
	return has_cheap_order(planning, rels) || has_empty_input(root, rels);
}

static bool
groups(const Query *query)
{
	return query->hasAggs || query->groupClause != NIL || query->groupingSets != NIL;
}

/* Does a condition test "column", or set an upper bound that could go together with it? */
static bool
limits_column(Node *node, const Expr *column)
{
	if (node == NULL || equal(node, column))
		return node != NULL;
	if (is_opclause(node) && get_rightop(node) != NULL)
	{
		RegProcedure estimator = get_oprrest(((const OpExpr *) node)->opno);

		if (((estimator == F_SCALARLTSEL || estimator == F_SCALARLESEL) &&
			 contain_var_clause(get_leftop(node))) ||
			((estimator == F_SCALARGTSEL || estimator == F_SCALARGESEL) &&
			 contain_var_clause(get_rightop(node))))
			return true;
	}
	return expression_tree_walker(node, limits_column, (void *) column);
}

/* Might the values of an operand's first column lie far below the largest of the other operands? */
static bool
may_end_low(const Query *operand)
{
	const RangeTblEntry *source = operand->rtable ? linitial(operand->rtable) : NULL;

	return source == NULL || source->rtekind != RTE_RELATION || operand->limitCount != NULL ||
		   operand->targetList == NIL ||
		   limits_column(operand->jointree->quals,
						 linitial_node(TargetEntry, operand->targetList)->expr);
}

static bool
only_unites(const Node *operations)
{
	const SetOperationStmt *operation = (const SetOperationStmt *) operations;

	return !IsA(operations, SetOperationStmt) ||
		   (operation->op == SETOP_UNION && only_unites(operation->larg) &&
			only_unites(operation->rarg));
}

/* An INTERSECT or an EXCEPT that merges its operands reads one only as far as the other goes. */
static bool
may_be_merged_in_part(const PlannerInfo *root)
{
	const Query *parent = root->parent_root->parse;
	ListCell *cell;

	if (only_unites(parent->setOperations))
		return false;
	foreach(cell, parent->rtable)
	{
		const Query *operand = lfirst_node(RangeTblEntry, cell)->subquery;

		if (operand != NULL && operand != root->parse && may_end_low(operand))
			return true;
	}
	return false;
}

/* Might only the first of the level's rows be read? */
static bool
may_be_stopped(const HwcPlanning *planning, const PlannerInfo *root)
{
	const PlannerInfo *parent = root->parent_root;

	if (root->parse->limitCount != NULL ||
		(root->tuple_fraction > 0 && root->tuple_fraction != ANY_SUBQUERY_FRACTION))
		return true;
	if (parent == NULL)
		return planning->reader_may_stop;

	/* A set operation that asks for an order may pass that on to its own ORDER BY. */
	if (parent->parse->setOperations != NULL && root->query_pathkeys != NIL)
		return may_be_merged_in_part(root) || may_be_stopped(planning, parent);

	/* A parent that needs an order gets it from a subquery only if that has an ORDER BY. */
	if ((groups(parent->parse) || parent->parse->sortClause != NIL) &&
		(root->parse->sortClause == NIL || parent->parse->sortClause == NIL))
		return false;
	return may_be_stopped(planning, parent);
}

/* Could the level return its first row before it has read all of these relations? */
static bool
can_stream(const PlannerInfo *root, List *rels)
{
	List *order = root->sort_pathkeys ? root->sort_pathkeys : root->query_pathkeys;
	ListCell *rel_cell;
	ListCell *cell;

	if (root->query_pathkeys == NIL)
		return !groups(root->parse) && root->parse->sortClause == NIL;
	foreach(rel_cell, rels)
		foreach(cell, ((RelOptInfo *) lfirst(rel_cell))->pathlist)
		{
			const Path *path = lfirst(cell);

			/* Where workers are allowed, core offers any order by having them sort. */
			if (IsA(path, GatherMergePath) &&
				IsA(((const GatherMergePath *) path)->subpath, SortPath))
				continue;
			if (path->param_info == NULL && path->pathkeys != NIL &&
				linitial(path->pathkeys) == linitial(order))
				return true;
		}
	return false;
}

/* Will the level run again for each row of an enclosing one, or each step of a recursion? */
static bool
is_repeated(const PlannerInfo *root)
{
	for (const PlannerInfo *level = root; level != NULL; level = level->parent_root)
		if (level->hasRecursion || (level != root && level->plan_params != NIL))
			return true;
	return false;
}

static bool
shows_input_order(const Query *query)
{
	ListCell *cell;

	foreach(cell, hwc_find_aggrefs((Node *) list_make2(query->targetList, query->havingQual)))
		if (hwc_agg_order_matters(lfirst(cell)) && lfirst_node(Aggref, cell)->aggorder == NIL)
			return true;
	return !groups(query) && query->sortClause == NIL;
}

/*
 * SQL does not promise that the rows of a sorted subquery or of a function stay in their order,
 * but in most of core's plans they do, and people rely on it.
 */
static bool
has_meaningful_order(const RelOptInfo *rel)
{
	return rel->rtekind == RTE_FUNCTION || rel->rtekind == RTE_VALUES ||
		   (rel->rtekind == RTE_SUBQUERY && rel->subroot != NULL &&
			rel->subroot->parse->sortClause != NIL);
}

/*
 * A merge join reads such a subquery only as far as its other side goes, and hwc's would read all.
 */
static bool
streams_in_order(const RelOptInfo *rel)
{
	const Path *path = rel->cheapest_total_path;

	return rel->rtekind == RTE_SUBQUERY && has_meaningful_order(rel) && path->pathkeys != NIL &&
		   path->startup_cost < MIN_STREAMED_SHARE * path->total_cost;
}

const char *
hwc_level_refusal(const HwcPlanning *planning, PlannerInfo *root, List *rels)
{
	ListCell *cell;

	if (root->parse->rowMarks != NIL || is_repeated(root))
		return "PostgreSQL planned a subquery that runs repeatedly, or that locks rows";
	if (may_be_stopped(planning, root) && can_stream(root, rels) &&
		hwc_share_of_first_groups(root, linitial(rels)) < MIN_STREAMED_SHARE)
		return "PostgreSQL planned a part that may be stopped after its first rows";
	foreach(cell, rels)
	{
		RelOptInfo *rel = lfirst(cell);

		if (IS_DUMMY_REL(rel) || !bms_is_empty(rel->lateral_relids) || rel->fdwroutine != NULL ||
			(rel->part_scheme != NULL && enable_partitionwise_join))
			return "PostgreSQL planned a join that is lateral, foreign, partitionwise or empty";
		if (hwc_uses_transaction_columns((Node *) rel->reltarget->exprs))
			return "PostgreSQL planned a part that reads xmin, xmax, cmin or cmax";
		if (has_meaningful_order(rel) && shows_input_order(root->parse))
			return "PostgreSQL planned a join whose input's order may matter";
		if (streams_in_order(rel))
			return "PostgreSQL planned a join that may read only the start of a sorted subquery";
	}
	return NULL;
}
