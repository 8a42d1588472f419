/*
 * jit.c
 *	  Decides how much JIT compilation a plan is still worth once hwc has replaced its nodes.
 *
 * Core decides from the cost of the whole plan, and may spend a second on one that hwc runs in a
 * few milliseconds.  hwc's nodes have nothing compiled (see expr/interpreted.h), so only the nodes
 * that stay core's can gain.  The model predicts the time in which they execute instructions, and
 * that is held against the user's jit_*_cost settings as core holds the plan's cost.
 *
 * Flags are only ever taken away, so no plan is compiled more than core meant it to be.
 */
#include "postgres.h"

#include "jit/jit.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/planmain.h"

#include "inspect/inspect.h"
#include "model/walk.h"
#include "plan/jit.h"

typedef struct Remainder
{
	const HwcNodePrediction *nodes; /* by plan_node_id */
	bool has_batched_nodes;
	double ns; /* in one process, since each compiles for itself */
} Remainder;

static void
add_up_remainder(Plan *plan, Remainder *remainder)
{
	const HwcNodePrediction *node = &remainder->nodes[plan->plan_node_id];
	ListCell *cell;

	check_stack_depth();

	/* A node that cannot project, such as a Sort, only moves tuples around. */
	if (hwc_is_batched(plan))
		remainder->has_batched_nodes = true;
	else if (is_projection_capable_plan(plan))
		remainder->ns += node->elapsed_ns * hwc_share(node->formula.ns[HWC_CAUSE_EXECUTING],
													  hwc_formula_ns(&node->formula));

	foreach(cell, hwc_plan_children(plan))
		add_up_remainder(*(Plan **) lfirst(cell), remainder);
}

static Remainder
predict_remainder(PlannedStmt *statement, const HwcFigures *figures)
{
	int nnodes = hwc_count_planned_ids(statement);
	HwcNodePrediction *nodes = palloc0(sizeof(HwcNodePrediction) * nnodes);
	Remainder remainder = {.nodes = nodes};
	ListCell *cell;

	hwc_predict(statement, &(HwcPrediction){.figures = figures, .nnodes = nnodes, .nodes = nodes});
	add_up_remainder(statement->planTree, &remainder);
	foreach(cell, statement->subplans)
		if (lfirst(cell) != NULL)
			add_up_remainder(lfirst(cell), &remainder);
	pfree(nodes);
	return remainder;
}

void
hwc_limit_jit(PlannedStmt *statement)
{
	const HwcFigures *figures;
	Remainder remainder;
	Cost cost;

	if (statement->jitFlags == PGJIT_NONE)
		return;
	figures = hwc_figures();
	remainder = predict_remainder(statement, figures);
	if (!remainder.has_batched_nodes)
		return;

	/* The model and core's planner both have a price for a simple operator. */
	cost = remainder.ns / figures->values[HWC_FIG_OPERATOR] * cpu_operator_cost;
	if (cost <= jit_optimize_above_cost)
		statement->jitFlags &= ~PGJIT_OPT3;
	if (cost <= jit_inline_above_cost)
		statement->jitFlags &= ~PGJIT_INLINE;
	if (cost <= jit_above_cost)
		statement->jitFlags = PGJIT_NONE;
}
