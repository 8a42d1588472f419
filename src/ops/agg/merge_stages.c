/*
 * merge_stages.c
 *	  Makes one aggregation of a final and a partial stage that no Gather separates any more.
 *
 * Where plan/serial.c has taken the workers out, each partial state is complete.  Serialising it,
 * sorting it and combining it with nothing can take longer than the aggregation itself.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "ops/agg/regroup.h"

static Node *
output_of(const Plan *plan, AttrNumber column)
{
	return (Node *) list_nth_node(TargetEntry, plan->targetlist, column - 1)->expr;
}

/* Turns an expression of the final stage into one on the partial stage's input. */
static Node *
merge(Node *node, Plan *partial)
{
	Aggref *whole;

	if (node == NULL)
		return NULL;
	if (IsA(node, Var))
		return copyObject(output_of(partial, ((Var *) node)->varattno));
	if (!IsA(node, Aggref))
		return expression_tree_mutator(node, merge, partial);

	whole = castNode(
		Aggref, merge((Node *) linitial_node(TargetEntry, ((Aggref *) node)->args)->expr, partial));
	whole->aggsplit = AGGSPLIT_SIMPLE;
	whole->aggtype = ((Aggref *) node)->aggtype;
	return (Node *) whole;
}

/* The same Sort for the partial stage's input, or NULL if one of its keys is computed. */
static Sort *
sort_of_input(const Sort *sort, const Plan *partial)
{
	Sort *result = makeNode(Sort);

	*result = *sort;
	result->sortColIdx = palloc(sizeof(AttrNumber) * sort->numCols);
	for (int k = 0; k < sort->numCols; k++)
	{
		const Node *key = output_of(partial, sort->sortColIdx[k]);

		if (!IsA(key, Var))
			return NULL;
		result->sortColIdx[k] = ((const Var *) key)->varattno;
	}
	return result;
}

static bool
is_stage(const Plan *plan, AggSplit split)
{
	return IsA(plan, Agg) && ((const Agg *) plan)->aggsplit == split &&
		   ((const Agg *) plan)->groupingSets == NIL;
}

Plan *
hwc_merge_stages(Plan *plan, const HwcPlace *place)
{
	Plan *child = outerPlan(plan);
	Plan *partial;
	Sort *sort;
	Agg *agg;

	if (!is_stage(plan, AGGSPLIT_FINAL_DESERIAL) || child->initPlan != NIL ||
		place->cursor_reaches || place->effects.calls > 0)
		return plan;
	partial = IsA(child, Sort) ? outerPlan(child) : child;
	if (!is_stage(partial, AGGSPLIT_INITIAL_SERIAL) || partial->initPlan != NIL ||
		((Agg *) partial)->numCols != ((Agg *) plan)->numCols)
		return plan;

	agg = makeNode(Agg);
	*agg = *(Agg *) partial;
	agg->plan = *plan;
	agg->plan.lefttree = outerPlan(partial);
	agg->plan.targetlist = (List *) merge((Node *) plan->targetlist, partial);
	agg->plan.qual = (List *) merge((Node *) plan->qual, partial);
	agg->aggsplit = AGGSPLIT_SIMPLE;
	agg->aggParams = plan->allParam;
	agg->numGroups = ((Agg *) plan)->numGroups;
	if (partial == child)
		return &agg->plan;

	/* The groups that a reader never asks for would now be other ones, or none. */
	if ((hwc_may_be_stopped(place) || place->lazy) &&
		!hwc_expr_is_harmless_in((Node *) hwc_plan_expressions(&agg->plan), &agg->plan))
		return plan;
	if (place->is_reordered || place->ignores_order)
		return &agg->plan;
	if ((sort = sort_of_input((Sort *) child, partial)) == NULL ||
		(sort = hwc_sort_groups(sort, agg)) == NULL)
		return plan;
	return &sort->plan;
}
