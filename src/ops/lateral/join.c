/*
 * join.c
 *	  HwcLateralJoin: has a picker find the inner rows for a batch of outer rows at a time.
 *
 * The rows come in a nested loop's order.  The node's filter has the join's conditions.
 * Where the picker wants to know many outer rows in advance, they wait in a spool.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"

#include "node/explain.h"
#include "node/input.h"
#include "node/pace.h"
#include "ops/lateral/picker.h"
#include "store/spill/spool.h"

/* The picker can change its way only between steps, so even eager ones start small. */
#define FIRST_EAGER_STEP 64

typedef struct LateralJoin
{
	HwcNode node;
	const HwcLateralJoinPlan *plan;
	HwcInput input;
	HwcPicker *picker;
	int outer_columns;
	Bitmapset *used_outer;
	Bitmapset *used_inner;

	/* The outer batch, of which the rows up to "end" have been given to the picker */
	const HwcBatch *outer;
	HwcBatch arguments;
	int end;
	int eager_step;
	HwcPace pace;

	/* The outer rows that have been announced to the picker */
	HwcSpool spool;
	HwcSpoolCursor cursor;
	HwcBatch spooled;

	HwcBatch result;
	HwcScratch scratch;
} LateralJoin;

static void
init_spool(LateralJoin *join)
{
	TupleDesc desc = ExecGetResultType(outerPlanState(join));
	HwcStorage *types = palloc(sizeof(HwcStorage) * desc->natts);

	for (int c = 0; c < desc->natts; c++)
		types[c] = hwc_storage_of(TupleDescAttr(desc, c)->atttypid);
	hwc_spool_init(&join->spool, get_hash_memory_limit() / HWC_ANNOUNCED_SHARE);
	join->spool.types = types;
	join->spool.ncolumns = desc->natts;
	hwc_spool_add_cursor(&join->spool, &join->cursor);
}

static void
begin(HwcNode *node, int eflags)
{
	LateralJoin *join = (LateralJoin *) node;
	Plan *plan = node->css.ss.ps.plan;
	HwcProgram *program;
	Bitmapset *used;
	Bitmapset *arguments;

	join->plan = node->data;
	outerPlanState(node) = hwc_input_init_child(node, outerPlan(plan), eflags);
	innerPlanState(node) = hwc_input_init_child(node, innerPlan(plan), eflags);
	join->picker = hwc_picker_create(node, &join->plan->picker, innerPlanState(node), eflags);
	join->outer_columns = list_length(outerPlan(plan)->targetlist);
	program = hwc_node_program(node, ExecGetResultType(outerPlanState(node)),
							   ExecGetResultType(innerPlanState(node)));

	used = hwc_program_columns(program, (Node *) hwc_node_output_exprs(node));
	for (int c = -1; (c = bms_next_member(used, c)) >= 0;)
		if (c < join->outer_columns)
			join->used_outer = bms_add_member(join->used_outer, c);
		else
			join->used_inner = bms_add_member(join->used_inner, c - join->outer_columns);
	arguments = hwc_program_columns(program, (Node *) join->plan->arguments);
	hwc_input_init_columns(&join->input, node, bms_union(join->used_outer, arguments));
	hwc_stage_keep_forms(&join->input.stage, arguments);
	join->input.harmless = join->plan->outer_harmless;
	hwc_node_init_output(node, program, NULL);

	join->arguments.columns = palloc(sizeof(HwcColumn) * list_length(join->plan->arguments));
	join->result.columns = palloc0(
		sizeof(HwcColumn) * (join->outer_columns + list_length(innerPlan(plan)->targetlist)));
	join->eager_step = FIRST_EAGER_STEP;
	hwc_scratch_init(&join->scratch);
	init_spool(join);
}

static void
find_arguments(LateralJoin *join, const HwcBatch *outer)
{
	ListCell *cell;

	foreach(cell, join->plan->arguments)
		join->arguments.columns[foreach_current_index(cell)] =
			outer->columns[lfirst_node(Var, cell)->varattno - 1];
	join->arguments.nrows = outer->nrows;
}

static void
announce_outer_rows(LateralJoin *join)
{
	const HwcBatch *batch;

	hwc_spool_clear(&join->spool);
	while ((batch = hwc_input_next(&join->input, true)) != NULL)
	{
		hwc_spool_append(&join->spool, batch->columns, batch->nrows);
		find_arguments(join, batch);
		if (!hwc_picker_announce(join->picker, &join->arguments))
			break;
	}
	hwc_picker_settle(join->picker);
}

static bool
fetch_outer_batch(LateralJoin *join, bool eager)
{
	HwcSpoolCursor *cursor = &join->cursor;

	if (cursor->end == join->spool.nrows && hwc_picker_wants_owners(join->picker, eager))
		announce_outer_rows(join);
	if (cursor->end < join->spool.nrows)
	{
		hwc_spool_seek(&join->spool, cursor, cursor->end);
		join->spooled =
			(HwcBatch){.nrows = (int) (cursor->end - cursor->first), .columns = cursor->columns};
		join->outer = &join->spooled;
	}
	else if ((join->outer = hwc_input_next(&join->input, eager)) == NULL)
		return false;
	find_arguments(join, join->outer);
	join->end = 0;
	return true;
}

static bool
start_step(LateralJoin *join, bool eager)
{
	int step = hwc_pace_next(&join->pace, eager);
	int first;

	if ((join->outer == NULL || join->end == join->outer->nrows) && !fetch_outer_batch(join, eager))
		return false;
	first = join->end;
	join->end = Min(join->outer->nrows, first + Min(step, join->eager_step));
	join->pace.last_step = join->end - first;
	join->eager_step = Min(2 * join->eager_step, HWC_BATCH_ROWS);
	hwc_picker_start(join->picker, &join->arguments, first, join->end);
	return true;
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	LateralJoin *join = (LateralJoin *) node;
	HwcColumn *columns = join->result.columns;
	const HwcPicked *picked;

	while ((picked = hwc_picker_next(join->picker, join->used_inner,
									 join->plan->type == JOIN_LEFT)) == NULL)
	{
		CHECK_FOR_INTERRUPTS();
		if (!start_step(join, eager))
			return NULL;
	}
	hwc_scratch_reset(&join->scratch);
	for (int c = -1; (c = bms_next_member(join->used_outer, c)) >= 0;)
		columns[c] = hwc_column_gather(&join->outer->columns[c], picked->owners, picked->nrows,
									   &join->scratch);
	for (int c = -1; (c = bms_next_member(join->used_inner, c)) >= 0;)
		columns[join->outer_columns + c] = picked->columns[c];
	join->result.nrows = picked->nrows;
	return &join->result;
}

static void
rescan(HwcNode *node)
{
	LateralJoin *join = (LateralJoin *) node;

	join->outer = NULL;
	hwc_pace_stop(&join->pace);
	hwc_spool_clear(&join->spool);
	hwc_picker_rescan(join->picker);
	hwc_input_rescan(&join->input);
}

static void
end(HwcNode *node)
{
	LateralJoin *join = (LateralJoin *) node;

	hwc_spool_clear(&join->spool);
	hwc_picker_end(join->picker);
}

static void
explain_plan(HwcNode *node, List *ancestors, ExplainState *es)
{
	const HwcLateralJoinPlan *plan = node->data;

	hwc_explain_join_type(plan->type, es);
	hwc_explain_picker(node, &plan->picker, ancestors, es);
}

const HwcNodeMethods hwc_lateral_join_methods = {
	.size = sizeof(LateralJoin),
	.begin = begin,
	.produce = produce,
	.rescan = rescan,
	.end = end,
	.explain_plan = explain_plan,
	.explain_run = hwc_explain_picking,
};
