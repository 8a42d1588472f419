/*
 * exec.c
 *	  HwcUnique: selects the first row of each group of a sorted input.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"

#include "expr/changes.h"
#include "node/explain.h"
#include "node/input.h"
#include "ops/unique/unique.h"

typedef struct UniqueNode
{
	HwcNode node;
	HwcInput input;
	HwcChanges *changes; /* one for each key */
	bool has_begun;		 /* has a row been read since the last restart? */
	HwcBatch batch;
	HwcRowNumber first_rows[HWC_BATCH_ROWS];
} UniqueNode;

static void
begin(HwcNode *node, int eflags)
{
	UniqueNode *unique = (UniqueNode *) node;
	const HwcUniquePlan *plan = hwc_unique_plan(node);
	HwcProgram *program;
	Bitmapset *keys;
	Bitmapset *outputs;
	ListCell *cell;

	outerPlanState(node) = hwc_input_init_child(node, outerPlan(hwc_node_plan(node)), eflags);
	program = hwc_node_program(node, ExecGetResultType(outerPlanState(node)), NULL);
	keys = hwc_program_columns(program, (Node *) plan->keys);
	outputs = hwc_program_columns(program, (Node *) hwc_node_output_exprs(node));
	hwc_input_init_columns(&unique->input, node, bms_union(keys, outputs));
	hwc_stage_keep_forms(&unique->input.stage, keys);
	unique->input.harmless = plan->harmless;
	hwc_node_init_output(node, program, NULL);

	unique->changes = palloc(sizeof(HwcChanges) * list_length(plan->keys));
	foreach(cell, plan->keys)
	{
		int k = foreach_current_index(cell);

		hwc_changes_init(&unique->changes[k], list_nth_oid(plan->operators, k),
						 list_nth_oid(plan->collations, k), lfirst_node(Var, cell)->vartype);
	}
}

/* Lists the rows that start a group, and returns how many. */
static int
find_first_rows(UniqueNode *unique, const HwcBatch *rows)
{
	List *keys = hwc_unique_plan(&unique->node)->keys;
	bool starts[HWC_BATCH_ROWS];
	int n = 0;

	memset(starts, false, rows->nrows);
	starts[0] = !unique->has_begun;
	unique->has_begun = true;

	/* The last key changes most often, which spares comparing the others. */
	for (int k = list_length(keys) - 1; k >= 0; k--)
		hwc_changes_find(&unique->changes[k],
						 &rows->columns[list_nth_node(Var, keys, k)->varattno - 1], rows->nrows,
						 starts);
	for (int i = 0; i < rows->nrows; i++)
	{
		unique->first_rows[n] = i;
		n += starts[i];
	}
	return n;
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	UniqueNode *unique = (UniqueNode *) node;
	const HwcBatch *rows;

	while ((rows = hwc_input_next(&unique->input, eager)) != NULL)
	{
		int n = find_first_rows(unique, rows);

		if (n > 0)
		{
			unique->batch = (HwcBatch){.nrows = n,
									   .columns = rows->columns,
									   .selection = n < rows->nrows ? unique->first_rows : NULL};
			return &unique->batch;
		}
		CHECK_FOR_INTERRUPTS();
	}
	return NULL;
}

static bool
pass_filter_on(HwcNode *node, struct HwcKeyFilter *filter, List *keys)
{
	const HwcUniquePlan *plan = hwc_unique_plan(node);

	if (!hwc_filter_keeps_groups_whole(filter, keys, plan->keys, plan->operators, plan->collations))
		return false;
	hwc_input_pass_filter(&((UniqueNode *) node)->input, filter, keys);
	return true;
}

static void
rescan(HwcNode *node)
{
	UniqueNode *unique = (UniqueNode *) node;

	unique->has_begun = false;
	hwc_input_rescan(&unique->input);
}

static void
explain_plan(HwcNode *node, List *ancestors, ExplainState *es)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, hwc_unique_plan(node)->keys)
		keys = lappend(keys, hwc_explain_deparse(node, lfirst(cell), ancestors, es));
	if (keys != NIL)
		ExplainPropertyList("Group Key", keys, es);
}

const HwcNodeMethods hwc_unique_methods = {
	.size = sizeof(UniqueNode),
	.begin = begin,
	.produce = produce,
	.pass_filter_on = pass_filter_on,
	.rescan = rescan,
	.explain_plan = explain_plan,
};
