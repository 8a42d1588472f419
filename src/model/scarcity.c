/*
 * scarcity.c
 *	  Finds the estimates of a plan that rest on guesses, and prices it with few rows there.
 *
 * A look-up for each row beats reading a whole table if few rows arrive, and the planner often
 * expects far too many: a third of a table for "ended < began", all of it for a subquery in a CASE
 * arm.  An estimate is trusted only if it compares one analysed column with constants, or joins
 * plain columns by equality.  Any other condition is taken to pass next to nothing.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "inspect/inspect.h"
#include "inspect/overflow.h"
#include "model/scarcity.h"
#include "model/walk.h"

/* The share of its estimated rows that a guess leaves. */
#define GUESS 1e-4

/* A column is skewed if its rare values have less than this share of the average value's rows. */
#define SKEWED 0.25

/* A guess leaves at least so many rows, since even a few repay a join if each costs core a scan. */
#define FEW_ROWS 10

/* What the conditions of one scan have been found to test. */
typedef struct Tested
{
	const HwcScarcity *scarcity;
	const Plan *scan;
	const Var *column; /* compared with constants */
	const Var *joined; /* compared with an outer row's */
} Tested;

static const Node *
strip_relabel(const Node *node)
{
	return IsA(node, RelabelType) ? (const Node *) ((const RelabelType *) node)->arg : node;
}

/* The table's column that an operand is, or NULL. */
static const Var *
column_of(const Node *operand, const Plan *scan)
{
	const Var *column = (const Var *) strip_relabel(operand);

	if (IsA(column, Var) && column->varno == INDEX_VAR && IsA(scan, IndexOnlyScan))
		column = (const Var *) list_nth_node(
					 TargetEntry, ((const IndexOnlyScan *) scan)->indextlist, column->varattno - 1)
					 ->expr;
	return IsA(column, Var) && !IS_SPECIAL_VARNO(column->varno) ? column : NULL;
}

/* As in pg_statistic: negative for a share of the rows, and 0 if unknown. */
static double
distinct_of(const Var *column, const HwcScarcity *scarcity)
{
	const RangeTblEntry *table = rt_fetch(column->varno, scarcity->statement->rtable);

	return table->rtekind == RTE_RELATION ? hwc_stated_distinct(table->relid, column->varattno) : 0;
}

/* The planner takes columns to be independent, so a second one makes the estimate a guess. */
static bool
tests_only_column(const Node *operand, Tested *tested)
{
	const Var *column = column_of(operand, tested->scan);

	if (column == NULL)
		return false;
	if (tested->column != NULL)
		return column->varattno == tested->column->varattno;
	tested->column = column;
	return distinct_of(column, tested->scarcity) != 0;
}

static bool
is_solid_comparison(Oid operator, List * args, Tested *tested)
{
	int side = column_of(linitial(args), tested->scan) ? 0 : 1;
	const Node *value;

	if (list_length(args) != 2)
		return false;
	value = strip_relabel(list_nth(args, 1 - side));
	if (IsA(value, Param) && ((const Param *) value)->paramkind == PARAM_EXEC &&
		!bms_is_member(((const Param *) value)->paramid, tested->scarcity->initplan_params))
	{
		tested->joined = column_of(list_nth(args, side), tested->scan);
		return get_oprrest(operator) == F_EQSEL && tested->joined != NULL;
	}
	switch (get_oprrest(operator))
	{
		case F_EQSEL:
		case F_NEQSEL:
		case F_SCALARLTSEL:
		case F_SCALARLESEL:
		case F_SCALARGTSEL:
		case F_SCALARGESEL:
		case F_LIKESEL:
		case F_NLIKESEL:
			return (IsA(value, Const) || hwc_moment_is_near(value)) &&
				   tests_only_column(list_nth(args, side), tested);
		default:
			return false;
	}
}

/* Is the planner's estimate for this condition taken from statistics, and no guess? */
static bool
is_solid(const Node *node, Tested *tested)
{
	bool solid = true;
	ListCell *cell;

	check_stack_depth();
	if (node == NULL)
		return true;
	switch (nodeTag(node))
	{
		case T_List:
			foreach(cell, (const List *) node)
				solid &= is_solid(lfirst(cell), tested);
			return solid;
		case T_BoolExpr:
			return is_solid((const Node *) ((const BoolExpr *) node)->args, tested);
		case T_Var:
			return tests_only_column(node, tested);
		case T_NullTest:
			return tests_only_column((const Node *) ((const NullTest *) node)->arg, tested);
		case T_BooleanTest:
			return tests_only_column((const Node *) ((const BooleanTest *) node)->arg, tested);
		case T_OpExpr:
			return is_solid_comparison(((const OpExpr *) node)->opno, ((const OpExpr *) node)->args,
									   tested);
		case T_ScalarArrayOpExpr:
			return is_solid_comparison(((const ScalarArrayOpExpr *) node)->opno,
									   ((const ScalarArrayOpExpr *) node)->args, tested);
		default:
			return false;
	}
}

/* "conditions" include the index's. */
static double
share_of_scan(Plan *scan, List *conditions, HwcScarcity *scarcity)
{
	Tested tested = {.scarcity = scarcity, .scan = scan};
	bool solid = is_solid((Node *) conditions, &tested);

	/* A look-up is expected to find the average, but the outer rows may have only rare keys. */
	if (solid && tested.joined != NULL && distinct_of(tested.joined, scarcity) != 0)
	{
		double rare = hwc_share_of_rare_values(
			rt_fetch(tested.joined->varno, scarcity->statement->rtable)->relid,
			tested.joined->varattno);

		if (rare < SKEWED)
			return Max(rare, GUESS);
	}
	return solid ? 1 : GUESS;
}

static bool
are_equalities_of_columns(List *conditions)
{
	ListCell *cell;

	foreach(cell, conditions)
	{
		const OpExpr *test = lfirst(cell);

		if (!IsA(test, OpExpr) || get_oprrest(test->opno) != F_EQSEL ||
			!IsA(strip_relabel(linitial(test->args)), Var) ||
			!IsA(strip_relabel(llast(test->args)), Var))
			return false;
	}
	return true;
}

static double
share_of_join(const Join *join, const HwcScarcity *scarcity)
{
	double outer = scarcity->shares[outerPlan(join)->plan_node_id];
	double inner = scarcity->shares[innerPlan(join)->plan_node_id];
	List *keys = IsA(join, HashJoin)	? ((const HashJoin *) join)->hashclauses
				 : IsA(join, MergeJoin) ? ((const MergeJoin *) join)->mergeclauses
										: NIL;
	bool solid = are_equalities_of_columns(keys) && are_equalities_of_columns(join->joinqual);

	/* How many rows find no match is always a guess. */
	if (join->jointype == JOIN_ANTI)
		return outer * GUESS;
	if (HWC_IS_RIGHT_ANTI(join->jointype))
		return inner * GUESS;
	if (join->jointype == JOIN_LEFT)
		return outer;
	if (join->jointype == JOIN_RIGHT)
		return inner;
	if (join->jointype == JOIN_FULL)
		return Max(outer, inner);
	return outer * inner * (solid ? 1 : GUESS);
}

static double
scarce_rows(double rows, double share)
{
	return Max(rows * share, Min(rows, FEW_ROWS));
}

/* Calls of subplans that only some rows get to, because they come after a test. */
typedef struct Reach
{
	HwcScarcity *scarcity;
	double most_calls;
} Reach;

static bool limit_calls(Node *node, Reach *reach);

/* Only the first of the expressions is sure to be evaluated. */
static void
limit_later_calls(List *exprs, const Reach *reach, double most_calls)
{
	Reach later = {reach->scarcity, Min(reach->most_calls, most_calls)};
	Reach first = *reach;
	ListCell *cell;

	foreach(cell, exprs)
		limit_calls(lfirst(cell), foreach_current_index(cell) == 0 ? &first : &later);
}

static bool
limit_calls(Node *node, Reach *reach)
{
	List *arms;

	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_SubPlan:
			reach->scarcity->most_calls[((SubPlan *) node)->plan_id - 1] = Max(
				reach->scarcity->most_calls[((SubPlan *) node)->plan_id - 1], reach->most_calls);
			return expression_tree_walker(node, limit_calls, reach);
		case T_BoolExpr:
			arms = ((BoolExpr *) node)->args;
			break;
		case T_CoalesceExpr:
			arms = ((CoalesceExpr *) node)->args;
			break;
		case T_CaseExpr:
			limit_calls((Node *) ((CaseExpr *) node)->arg, reach);
			arms = lappend(list_copy(((CaseExpr *) node)->args), ((CaseExpr *) node)->defresult);
			break;
		case T_CaseWhen:
			arms = list_make2(((CaseWhen *) node)->expr, ((CaseWhen *) node)->result);
			break;
		case T_Aggref:
			if (((Aggref *) node)->aggfilter == NULL)
				return expression_tree_walker(node, limit_calls, reach);
			arms = list_make2(((Aggref *) node)->aggfilter, ((Aggref *) node)->args);
			break;
		default:
			return expression_tree_walker(node, limit_calls, reach);
	}
	limit_later_calls(arms, reach, 0);
	return false;
}

static bool
is_join(const Plan *plan)
{
	return IsA(plan, NestLoop) || IsA(plan, MergeJoin) || IsA(plan, HashJoin);
}

static void
limit_subplans(Plan *plan, double share, HwcScarcity *scarcity)
{
	Reach all = {scarcity, INFINITY};
	List *conditions = plan->qual;
	List *others = list_delete_ptr(hwc_plan_expressions(plan), plan->qual);

	if (is_join(plan))
	{
		conditions = list_concat_copy(((Join *) plan)->joinqual, conditions);
		others =
			list_make2(plan->targetlist, IsA(plan, HashJoin)	? ((HashJoin *) plan)->hashclauses
										 : IsA(plan, MergeJoin) ? ((MergeJoin *) plan)->mergeclauses
																: NIL);
	}
	limit_calls((Node *) others, &all);

	/* All that is certain of a later condition is that the node's own rows have passed it. */
	limit_later_calls(conditions, &all, scarce_rows(plan->plan_rows, share));
}

static double
share_of_node(Plan *plan, double input, double scarce_input, HwcScarcity *scarcity)
{
	double filter = plan->qual == NIL && !hwc_has_trait(plan, HWC_GUESSES_ROWS) ? 1 : GUESS;

	switch (nodeTag(plan))
	{
		case T_SeqScan:
		case T_IndexScan:
		case T_IndexOnlyScan:
		case T_BitmapHeapScan:
			return share_of_scan(plan, list_delete_first(hwc_plan_expressions(plan)), scarcity);
		case T_BitmapIndexScan:
			return share_of_scan(plan, ((BitmapIndexScan *) plan)->indexqualorig, scarcity);
		case T_CteScan:
		{
			Plan *query =
				list_nth(scarcity->statement->subplans, ((CteScan *) plan)->ctePlanId - 1);

			return filter * scarcity->shares[query->plan_node_id];
		}
		case T_NestLoop:
		case T_MergeJoin:
		case T_HashJoin:
			return filter * share_of_join((Join *) plan, scarcity);
		case T_Agg:
		case T_Group:
		case T_Unique:
			return filter * hwc_share(scarce_input, plan->plan_rows);
		case T_Limit:
			if (((Limit *) plan)->limitCount && !IsA(((Limit *) plan)->limitCount, Const))
				return GUESS;
			return hwc_share(scarce_input, plan->plan_rows);
		case T_FunctionScan:
			return bms_is_empty(plan->extParam) ? filter : GUESS;
		case T_SetOp:
			return GUESS;
		default:
			return filter * hwc_share(scarce_input, input);
	}
}

/*
 * Works out, from the leaves up, which share of each node's estimated rows is left if every guess
 * at or below it is far too high.  On the way it limits how often each subplan would be called.
 */
static void
find_shares(Plan *plan, HwcScarcity *scarcity)
{
	double input = 0;
	double scarce_input = 0;
	double share;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, plan->initPlan)
	{
		const SubPlan *initplan = lfirst(cell);

		scarcity->most_calls[initplan->plan_id - 1] = INFINITY;
		for (int p = 0; p < list_length(initplan->setParam); p++)
			scarcity->initplan_params =
				bms_add_member(scarcity->initplan_params, list_nth_int(initplan->setParam, p));
	}
	foreach(cell, hwc_plan_children(plan))
	{
		Plan *child = *(Plan **) lfirst(cell);

		/* One empty partition leaves the others. */
		find_shares(child, scarcity);
		input += child->plan_rows;
		scarce_input += child->plan_rows * scarcity->shares[child->plan_node_id];
	}
	share = share_of_node(plan, input, scarce_input, scarcity);
	scarcity->shares[plan->plan_node_id] = share;
	if (scarcity->statement->subplans != NIL)
		limit_subplans(plan, share, scarcity);
}

HwcScarcity *
hwc_find_scarcity(const PlannedStmt *statement)
{
	HwcScarcity *scarcity = palloc0(sizeof(HwcScarcity));
	ListCell *cell;

	scarcity->statement = statement;
	scarcity->nnodes = hwc_count_planned_ids(statement);
	scarcity->shares = palloc0(sizeof(double) * scarcity->nnodes);
	scarcity->most_calls = palloc0(sizeof(double) * list_length(statement->subplans));

	/* A WITH query has a lower number than the subplans that read it. */
	foreach(cell, statement->subplans)
		if (lfirst(cell))
			find_shares(lfirst(cell), scarcity);
	find_shares(statement->planTree, scarcity);
	return scarcity;
}

typedef struct Estimate
{
	Plan *plan;
	double rows;
} Estimate;

/* Lowers the estimates in place, and adds what they were to the list. */
static List *
lower_estimates(Plan *plan, const HwcScarcity *scarcity, List *lowered)
{
	ListCell *cell;

	check_stack_depth();
	if (plan->plan_node_id < scarcity->nnodes && scarcity->shares[plan->plan_node_id] < 1)
	{
		Estimate *estimate = palloc(sizeof(Estimate));

		*estimate = (Estimate){plan, plan->plan_rows};
		lowered = lappend(lowered, estimate);
		plan->plan_rows = scarce_rows(plan->plan_rows, scarcity->shares[plan->plan_node_id]);
	}
	foreach(cell, hwc_plan_children(plan))
		lowered = lower_estimates(*(Plan **) lfirst(cell), scarcity, lowered);
	return lowered;
}

void
hwc_walk_scarce(HwcPredictor *predictor, const HwcScarcity *scarcity)
{
	PlannedStmt *statement = predictor->statement;
	List *lowered = lower_estimates(statement->planTree, scarcity, NIL);
	ListCell *cell;

	foreach(cell, statement->subplans)
		if (lfirst(cell))
			lowered = lower_estimates(lfirst(cell), scarcity, lowered);
	hwc_predict_statement(predictor);
	foreach(cell, lowered)
		((Estimate *) lfirst(cell))->plan->plan_rows = ((Estimate *) lfirst(cell))->rows;
}
