/*
 * first_rows.c
 *	  HwcFirstRows: returns the rows that a picker finds for the current parameters.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"

#include "node/input.h"
#include "ops/lateral/picker.h"

typedef struct FirstRows
{
	HwcNode node;
	Oid role; /* that started the executor */
	HwcPicker *picker;
	bool is_started;
	bool is_finished;

	ProjectionInfo *projection; /* for single rows */
	Bitmapset *wanted;			/* for batches */
	HwcBatch batch;
} FirstRows;

static void
prepare_batches(void *argument)
{
	FirstRows *first = argument;
	HwcNode *node = &first->node;
	MemoryContext caller = MemoryContextSwitchTo(node->css.ss.ps.state->es_query_cxt);
	HwcProgram *program = hwc_node_program(node, ExecGetResultType(outerPlanState(node)), NULL);

	first->wanted = hwc_program_columns(program, (Node *) hwc_node_output_exprs(node));
	hwc_node_init_output(node, program, NULL);
	MemoryContextSwitchTo(caller);
}

static void
begin(HwcNode *node, int eflags)
{
	FirstRows *first = (FirstRows *) node;
	PlanState *state = &node->css.ss.ps;
	const HwcFirstRowsPlan *plan = node->data;

	first->role = GetUserId();
	outerPlanState(node) = hwc_input_init_child(node, outerPlan(state->plan), eflags);
	first->picker = hwc_picker_create(node, &plan->picker, outerPlanState(node), eflags);
	node->before_batches = plan->gives_rows;
	if (plan->gives_rows)
		first->projection = ExecBuildProjectionInfo(hwc_node_plan(node)->custom_scan_tlist,
													state->ps_ExprContext, node->slot, NULL, NULL);
	else
		prepare_batches(first);
}

static void
start(FirstRows *first)
{
	if (!first->is_started)
		hwc_picker_start(first->picker, NULL, 0, 1);
	first->is_started = true;
}

static bool
produce_row(HwcNode *node)
{
	FirstRows *first = (FirstRows *) node;
	ExprContext *econtext = node->css.ss.ps.ps_ExprContext;

	start(first);
	ResetExprContext(econtext);
	econtext->ecxt_outertuple = hwc_picker_next_row(first->picker);
	first->is_finished = econtext->ecxt_outertuple == NULL;
	node->stats.produced += !first->is_finished;
	return !first->is_finished && ExecProject(first->projection) != NULL;
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	FirstRows *first = (FirstRows *) node;
	const HwcPicked *picked;

	if (first->is_finished)
		return NULL;
	if (node->output.program == NULL)
		hwc_compile_as(first->role, prepare_batches, first);
	start(first);
	if ((picked = hwc_picker_next(first->picker, first->wanted, false)) == NULL)
		return NULL;
	first->batch = (HwcBatch){.nrows = picked->nrows, .columns = picked->columns};
	return &first->batch;
}

static void
rescan(HwcNode *node)
{
	FirstRows *first = (FirstRows *) node;

	first->is_started = first->is_finished = false;
	node->before_batches = node->output.program == NULL;
	hwc_picker_rescan(first->picker);
}

static void
end(HwcNode *node)
{
	hwc_picker_end(((FirstRows *) node)->picker);
}

static void
explain_plan(HwcNode *node, List *ancestors, struct ExplainState *es)
{
	hwc_explain_picker(node, &((const HwcFirstRowsPlan *) node->data)->picker, ancestors, es);
}

const HwcNodeMethods hwc_first_rows_methods = {
	.size = sizeof(FirstRows),
	.begin = begin,
	.produce = produce,
	.produce_row = produce_row,
	.rescan = rescan,
	.end = end,
	.explain_plan = explain_plan,
	.explain_run = hwc_explain_picking,
};
