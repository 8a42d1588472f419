/*
 * postpone.c
 *	  Moves the target list of a Limit's child into a Result above the Limit.
 *
 * Core computes every output, subqueries included, for the rows that it then skips.  Afterwards the
 * child returns only the columns that the outputs are made of.
 */
#include "postgres.h"

#include "optimizer/tlist.h"

#include "compat.h"
#include "inspect/inspect.h"
#include "ops/limit/postpone.h"
#include "ops/single_rows.h"
#include "ops/split.h"
#include "ops/subquery/nodes.h"

static bool
projects_rows(const Plan *plan)
{
	return hwc_is_table_scan(plan) || IsA(plan, NestLoop) || IsA(plan, MergeJoin) ||
		   IsA(plan, HashJoin) || (IsA(plan, Result) && outerPlan(plan) != NULL);
}

/* An OFFSET that is not known yet is taken to be a page's. */
static bool
skips_most_rows(const Limit *limit)
{
	const Const *offset = (const Const *) limit->limitOffset;

	if (offset == NULL || !IsA(offset, Const))
		return offset != NULL && limit->limitCount != NULL;
	return !offset->constisnull &&
		   (double) DatumGetInt64(offset->constvalue) >= limit->plan.plan_rows;
}

/* A whole row may have no kernel either, but it could not move. */
static bool
has_slow_output(const Plan *plan)
{
	ListCell *cell;

	foreach(cell, plan->targetlist)
	{
		Node *output = (Node *) lfirst_node(TargetEntry, cell)->expr;

		if (!IsA(output, Var) && hwc_takes_single_rows(output))
			return true;
	}
	return false;
}

bool
hwc_postponing_pays(const Limit *limit)
{
	const Plan *child = outerPlan(limit);

	return skips_most_rows(limit) && projects_rows(child) && child->initPlan == NIL &&
		   HWC_DISABLED_NODES(child) == 0 && !hwc_uses_record((Node *) child->targetlist) &&
		   has_slow_output(child);
}

/* The Result takes the Limit's initplans, since either node may use them. */
Plan *
hwc_postpone_outputs(Limit *limit, HwcPredictor *survey)
{
	Plan *child = outerPlan(limit);
	Result *result = makeNode(Result);
	List *columns = NIL;

	result->plan = limit->plan;
	NodeSetTag(result, T_Result);
	hwc_survey_insert(survey, &result->plan, &limit->plan);
	result->plan.lefttree = &limit->plan;
	result->plan.targetlist = (List *) hwc_name_columns((Node *) child->targetlist, NIL, &columns);
	apply_tlist_labeling(result->plan.targetlist, limit->plan.targetlist);

	child->targetlist = columns;
	limit->plan.targetlist = hwc_references_to(columns, OUTER_VAR);
	limit->plan.initPlan = NIL;
	limit->plan.extParam = limit->plan.allParam = bms_union(limit->plan.allParam, child->allParam);
	return &result->plan;
}
