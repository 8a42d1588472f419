/*
 * exec.c
 *	  HwcProject: a node's filter and target list, on its child's batches.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "node/input.h"
#include "ops/project/project.h"
#include "vector/key_filter.h"

typedef struct ProjectNode
{
	HwcNode node;
	HwcInput input;
} ProjectNode;

static void
begin(HwcNode *node, int eflags)
{
	HwcInput *input = &((ProjectNode *) node)->input;
	HwcProgram *program;

	outerPlanState(node) = hwc_input_init_child(node, outerPlan(hwc_node_plan(node)), eflags);
	program = hwc_node_program(node, ExecGetResultType(outerPlanState(node)), NULL);
	hwc_input_init_columns(input, node,
						   hwc_program_columns(program, (Node *) hwc_node_output_exprs(node)));
	hwc_stage_keep_forms(&input->stage, NULL);
	input->harmless = hwc_project_plan(node)->harmless;
	hwc_node_init_output(node, program, NULL);
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	return hwc_input_next(&((ProjectNode *) node)->input, eager);
}

/* A sort's cutoff achieves more where no node can drop the rows that pass it. */
static bool
pass_filter_on(HwcNode *node, HwcKeyFilter *filter, List *keys)
{
	if (filter->cutoff)
		return false;
	hwc_input_pass_filter(&((ProjectNode *) node)->input, filter, keys);
	return true;
}

static void
rescan(HwcNode *node)
{
	hwc_input_rescan(&((ProjectNode *) node)->input);
}

const HwcNodeMethods hwc_project_methods = {
	.size = sizeof(ProjectNode),
	.begin = begin,
	.produce = produce,
	.pass_filter_on = pass_filter_on,
	.rescan = rescan,
};
