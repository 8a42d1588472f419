/*
 * look_ups.c
 *	  Estimates the work of a plan that finds its rows through indexes.
 *
 * Core's cost takes each page of a look-up to come from disk, so a few dozen cost as much as a scan
 * of ten thousand rows, which takes ten times as long.  This count goes by the rows instead.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "inspect/inspect.h"
#include "plan/cheap.h"
#include "plan/look_ups.h"

/* For a unit of core's cost, where that is spent on rows that lie side by side */
#define VISITS_PER_COST ((double) HWC_QUICK_VISITS / HWC_MIN_STATEMENT_COST)

/* For a row that a node passes on */
#define ROW_VISITS 0.2

/* For an entry that goes into a bitmap, and whose tuple is never fetched */
#define ENTRY_VISITS 0.1

/* That of a scan of a few hundred rows, which may be repeated. */
#define TINY_SCAN_COST 10

typedef struct Tally
{
	double visits;
	double most_rows; /* that any node returns */
	bool has_search;
	double *calls; /* of each subplan by target lists; NULL if there are no subplans */
} Tally;

/* How a node is run */
typedef struct Use
{
	double loops;
	double share;	  /* of its rows that are read each time */
	bool is_repeated; /* even if only one loop is expected */
} Use;

/* The plan does not say how many rows a filter drops, but a small cost is mostly their pages. */
static double
index_scan_visits(const Plan *plan, double share)
{
	Cost cost = share * plan->total_cost;

	if (plan->qual == NIL)
		return share * plan->plan_rows;
	return cost < 2 * HWC_MIN_STATEMENT_COST ? cost / Max(random_page_cost, 1)
											 : cost * VISITS_PER_COST;
}

/* For one run of a node without children. */
static double
leaf_visits(const Plan *plan, Use use, Tally *tally)
{
	switch (nodeTag(plan))
	{
		case T_IndexScan:
		case T_IndexOnlyScan:
		case T_BitmapIndexScan:
			tally->has_search = true;
			if (IsA(plan, BitmapIndexScan) || use.share < 1 ||
				(IsA(plan, IndexScan) ? ((const IndexScan *) plan)->indexqual
									  : ((const IndexOnlyScan *) plan)->indexqual) != NIL)
				return HWC_SEARCH_VISITS + index_scan_visits(plan, use.share);
			break;
		case T_Result:
			return 0;
		case T_SeqScan:
			break;
		case T_CteScan:
		case T_FunctionScan:
		case T_ValuesScan:
			if (use.is_repeated)
				return INFINITY;
			break;
		default:
			return INFINITY;
	}
	return plan->total_cost < (use.is_repeated ? TINY_SCAN_COST : HWC_MIN_STATEMENT_COST)
			   ? plan->total_cost * VISITS_PER_COST
			   : INFINITY;
}

static Use
use_of_child(const Plan *plan, const Plan *child, Use use)
{
	if (IsA(plan, NestLoop) && child == innerPlan(plan))
		return (Use){.loops = Max(use.loops * use.share * outerPlan(plan)->plan_rows, 1),
					 .share = 1,
					 .is_repeated = true};
	if (IsA(plan, Material) && bms_is_empty(plan->extParam))
		use.loops = 1;
	if (IsA(plan, Limit) && plan->total_cost < child->total_cost)
		use.share *= (plan->total_cost - child->startup_cost) /
					 Max(child->total_cost - child->startup_cost, 1);
	else if (IsA(plan, BitmapHeapScan))
		use.share = Max(use.share, ENTRY_VISITS);
	else if (plan->startup_cost >= child->total_cost)
		use.share = 1;
	return use;
}

/* Does a nested loop compare all pairs of two inputs that may be far larger than expected? */
static bool
compares_all_pairs(const Plan *plan)
{
	return IsA(plan, NestLoop) && ((const NestLoop *) plan)->nestParams == NIL &&
		   Min(outerPlan(plan)->total_cost, innerPlan(plan)->total_cost) >= HWC_SIZEABLE_INPUT_COST;
}

typedef struct Projection
{
	double rows;
	Tally *tally;
} Projection;

static bool
count_calls(Node *node, Projection *projection)
{
	if (node != NULL && IsA(node, SubPlan))
		projection->tally->calls[((SubPlan *) node)->plan_id - 1] += projection->rows;
	return node != NULL && expression_tree_walker(node, count_calls, projection);
}

static void
count_node(Plan *plan, Use use, Tally *tally)
{
	List *children = hwc_plan_children(plan);
	double rows = use.loops * use.share * plan->plan_rows;
	ListCell *cell;

	check_stack_depth();
	tally->most_rows = Max(tally->most_rows, rows);
	if (tally->calls != NULL)
		count_calls((Node *) plan->targetlist, &(Projection){.rows = rows, .tally = tally});
	if (children == NIL)
		tally->visits += Max(use.loops * leaf_visits(plan, use, tally) - HWC_SCAN_SETUP_VISITS, 0);
	else
		tally->visits += compares_all_pairs(plan) ? INFINITY : rows * ROW_VISITS;
	foreach(cell, children)
	{
		Plan *child = *(Plan **) lfirst(cell);

		if (isfinite(tally->visits))
			count_node(child, use_of_child(plan, child, use), tally);
	}
}

double
hwc_count_visits(const PlannedStmt *statement)
{
	Use once = {.loops = 1, .share = 1};
	Tally tally = {0};
	double most_rows;
	ListCell *cell;

	if (statement->parallelModeNeeded)
		return INFINITY;
	if (statement->subplans != NIL)
		tally.calls = palloc0(sizeof(double) * list_length(statement->subplans));
	count_node(statement->planTree, once, &tally);
	most_rows = tally.most_rows;
	foreach(cell, statement->subplans)
	{
		Plan *subplan = lfirst(cell);
		double calls = tally.calls[foreach_current_index(cell)];

		/* The plan does not say how many rows reach a subquery in a condition. */
		Use for_each_row = {
			.loops = calls > 0 ? calls : most_rows, .share = 1, .is_repeated = true};

		if (subplan != NULL)
			count_node(subplan, bms_is_empty(subplan->extParam) ? once : for_each_row, &tally);
	}
	return tally.has_search ? tally.visits : INFINITY;
}
