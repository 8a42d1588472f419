/*
 * exec.c
 *	  HwcLimit: skips and counts its child's rows a batch at a time.
 *
 * The rows that it returns are a range of one of the child's batches, and are not copied.  Unless
 * there is no count, the child is asked lazily, so nothing that could show runs ahead of core.
 *
 * The node's batches have the child's columns, followed by those that are fetched late.
 */
#include "postgres.h"

#include "common/int.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"

#include "expr/interpreted.h"
#include "node/explain.h"
#include "node/input.h"
#include "ops/limit/fetcher.h"
#include "ops/limit/limit.h"
#include "ops/limit/ties.h"

#define NO_COUNT (-1)

typedef struct LimitNode
{
	HwcNode node;
	HwcInput input;
	int ncolumns; /* of the child */
	ExprState *offset_expr;
	ExprState *count_expr;
	HwcTies *ties;			 /* or NULL */
	HwcLateFetcher *fetcher; /* or NULL */

	bool has_bounds; /* have the expressions been evaluated? */
	int64 to_skip;
	int64 to_return; /* or NO_COUNT */
	bool takes_ties; /* has the count been reached, and no row with other keys since? */

	/* The rows of the child's last batch that are still to be returned */
	int first;
	int end;
	HwcBatch output;
} LimitNode;

/* The outputs name the late columns as their tables', for EXPLAIN.  Here they become inner ones. */
static TupleDesc
rename_late_outputs(HwcNode *node)
{
	List *targetlist = hwc_node_plan(node)->custom_scan_tlist;
	List *late = NIL;
	ListCell *table;
	ListCell *cell;

	foreach(table, hwc_limit_plan(node)->late)
		foreach(cell, hwc_late_columns(lfirst(table)).outputs)
		{
			Var *var = copyObject(
				(Var *) list_nth_node(TargetEntry, targetlist, lfirst_int(cell) - 1)->expr);
			ListCell *output = list_nth_cell(node->outputs, lfirst_int(cell) - 1);

			late = lappend(late, var);
			var->varno = INNER_VAR;
			var->varattno = (AttrNumber) list_length(late);
			if (lfirst(output) != NULL)
				lfirst(output) = var;
		}
	return ExecTypeFromExprList(late);
}

/* Those of the child's columns that the node reads itself, counted from 0. */
static Bitmapset *
own_columns(const HwcLimitPlan *plan)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, plan->tie_columns)
		columns = bms_add_member(columns, lfirst_int(cell) - 1);
	foreach(cell, plan->late)
	{
		HwcLateColumns late = hwc_late_columns(lfirst(cell));

		columns = bms_add_member(columns, late.locator - 1);
		if (late.scan > 0)
			columns = bms_add_member(columns, late.scan - 1);
	}
	return columns;
}

static void
begin(HwcNode *node, int eflags)
{
	LimitNode *limit = (LimitNode *) node;
	const HwcLimitPlan *plan = hwc_limit_plan(node);
	PlanState *state = &node->css.ss.ps;
	TupleDesc late = rename_late_outputs(node);
	Bitmapset *own = own_columns(plan);
	TupleDesc desc;
	HwcProgram *program;

	/* The node keeps no rows, so a child that can replay its own is told of rescans. */
	outerPlanState(node) = ExecInitNode(outerPlan(state->plan), state->state, eflags);
	desc = ExecGetResultType(outerPlanState(node));
	program = hwc_node_program(node, desc, late);
	hwc_input_init_columns(
		&limit->input, node,
		bms_union(own, hwc_program_columns(program, (Node *) hwc_node_output_exprs(node))));
	hwc_stage_keep_forms(&limit->input.stage, own);
	hwc_node_init_output(node, program, NULL);

	limit->ncolumns = desc->natts;
	limit->output.columns = palloc0(sizeof(HwcColumn) * (desc->natts + late->natts));
	limit->offset_expr = hwc_init_interpreted(plan->offset, state);
	limit->count_expr = hwc_init_interpreted(plan->count, state);
	if (plan->tie_columns != NIL)
		limit->ties = hwc_ties_create(plan, desc);
	if (plan->late != NIL)
		limit->fetcher = hwc_late_fetcher_create(node, &limit->output, desc->natts);
}

/* False if there is no expression, or it is NULL. */
static bool
evaluate(LimitNode *limit, ExprState *expr, int64 *rows)
{
	ExprContext *context = limit->node.css.ss.ps.ps_ExprContext;
	bool isnull = true;

	if (expr != NULL)
		*rows = DatumGetInt64(ExecEvalExprSwitchContext(expr, context, &isnull));
	ResetExprContext(context);
	return !isnull;
}

/* As in core, this comes before the child's rescan, at which a sort compares its old bound. */
static void
compute_bounds(LimitNode *limit)
{
	int64 needed;

	if (!evaluate(limit, limit->offset_expr, &limit->to_skip))
		limit->to_skip = 0;
	else if (limit->to_skip < 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_ROW_COUNT_IN_RESULT_OFFSET_CLAUSE),
						errmsg("OFFSET must not be negative")));

	if (!evaluate(limit, limit->count_expr, &limit->to_return))
		limit->to_return = NO_COUNT;
	else if (limit->to_return < 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_ROW_COUNT_IN_LIMIT_CLAUSE),
						errmsg("LIMIT must not be negative")));

	if (limit->to_return == NO_COUNT || limit->ties != NULL ||
		pg_add_s64_overflow(limit->to_skip, limit->to_return, &needed))
		needed = -1;
	ExecSetTupleBound(needed, outerPlanState(limit));
	limit->has_bounds = true;
}

/* Rows of core's that are skipped need not be taken apart.  False if the child has ended. */
static bool
skip_core_rows(LimitNode *limit)
{
	PlanState *child = outerPlanState(limit);

	if (limit->input.node != NULL || limit->input.sources != NIL || IsA(child, AppendState))
		return true;
	for (; limit->to_skip > 0; limit->to_skip--)
	{
		TupleTableSlot *slot = ExecProcNode(child);

		if (TupIsNull(slot))
			return false;
	}
	return true;
}

static HwcBatch *
read_child(LimitNode *limit, bool eager)
{
	int64 sure = eager ? Max(limit->to_return, 1) : 1;

	/* One of core's nodes is asked for just the rows that core would be sure to read. */
	limit->input.lazy_rows =
		(int) Min(Min(limit->to_skip, HWC_BATCH_ROWS) + Min(sure, HWC_BATCH_ROWS), HWC_BATCH_ROWS);
	return hwc_input_next(&limit->input, eager && limit->to_return == NO_COUNT);
}

/* Finds the range of the batch's rows that are returned, which may be empty. */
static void
choose_rows(LimitNode *limit, const HwcBatch *batch)
{
	limit->first = (int) Min(limit->to_skip, batch->nrows);
	limit->to_skip -= limit->first;
	limit->end = batch->nrows;
	if (limit->to_return == NO_COUNT)
		return;

	limit->end = limit->first + (int) Min(limit->to_return, batch->nrows - limit->first);
	limit->to_return -= limit->end - limit->first;
	if (limit->ties == NULL || limit->to_return > 0)
		return;

	if (!limit->takes_ties)
		hwc_ties_remember(limit->ties, batch, limit->end - 1);
	limit->end = hwc_ties_end(limit->ties, batch, limit->end);
	limit->takes_ties = limit->end == batch->nrows;
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	LimitNode *limit = (LimitNode *) node;
	int end;

	if (!limit->has_bounds)
		compute_bounds(limit);
	while (limit->first == limit->end)
	{
		HwcBatch *batch;

		CHECK_FOR_INTERRUPTS();
		if ((limit->to_return == 0 && !limit->takes_ties) || !skip_core_rows(limit) ||
			(batch = read_child(limit, eager)) == NULL)
			return NULL;
		choose_rows(limit, batch);
		memcpy(limit->output.columns, batch->columns, sizeof(HwcColumn) * limit->ncolumns);
	}

	end = limit->fetcher ? hwc_late_fetch(limit->fetcher, limit->first, limit->end) : limit->end;
	limit->output.selection = hwc_all_rows + limit->first;
	limit->output.nrows = end - limit->first;
	limit->first = end;
	return &limit->output;
}

static void
rescan(HwcNode *node)
{
	LimitNode *limit = (LimitNode *) node;

	limit->first = limit->end = 0;
	limit->takes_ties = false;
	compute_bounds(limit);
	hwc_input_rescan(&limit->input);
}

static void
explain_plan(HwcNode *node, List *ancestors, ExplainState *es)
{
	List *targetlist = hwc_node_plan(node)->custom_scan_tlist;
	List *names = NIL;
	ListCell *table;
	ListCell *cell;

	foreach(table, hwc_limit_plan(node)->late)
		foreach(cell, hwc_late_columns(lfirst(table)).outputs)
		{
			const TargetEntry *output = list_nth(targetlist, lfirst_int(cell) - 1);

			names = lappend(names, hwc_explain_deparse(node, (Node *) output->expr, ancestors, es));
		}
	if (names != NIL)
		ExplainPropertyList("Fetched Last", names, es);
}

const HwcNodeMethods hwc_limit_methods = {
	.size = sizeof(LimitNode),
	.begin = begin,
	.produce = produce,
	.rescan = rescan,
	.explain_plan = explain_plan,
};
