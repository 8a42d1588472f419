/*
 * exec.c
 *	  HwcMergeAppend: gives a merger the batches of those members that are not pruned.
 */
#include "postgres.h"

#include "executor/execPartition.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "compat.h"
#include "node/input.h"
#include "ops/merge_append/merge_append.h"
#include "store/sort/merger.h"

typedef struct MergeNode
{
	HwcNode node;
	int nmembers;
	HwcInput *members;
	HwcMerger *merger;

	bool is_started;
	bool prunes;
	Bitmapset *matching; /* if so, the members that are left */
} MergeNode;

/* The Append counts the rows and the time as if it had passed them on. */
static const HwcBatch *
fetch(void *owner, int member, bool eager)
{
	MergeNode *merge = owner;
	NodeInstrumentation *instrument = outerPlanState(merge)->instrument;
	const HwcBatch *batch;

	if (merge->prunes && !bms_is_member(member, merge->matching))
		return NULL;
	if (instrument)
		InstrStartNode(instrument);
	batch = hwc_input_next(&merge->members[member], eager);
	if (instrument)
		InstrStopNode(instrument, batch ? batch->nrows : 0);
	return batch;
}

static HwcMerger *
create_merger(MergeNode *merge, List *columns, const Bitmapset *used)
{
	const HwcOrderPlan *order = &((const HwcMergeAppendPlan *) merge->node.data)->order;
	HwcStorage *types = palloc(sizeof(HwcStorage) * list_length(columns));
	ListCell *cell;

	foreach(cell, columns)
		types[foreach_current_index(cell)] =
			hwc_storage_of(exprType((Node *) lfirst_node(TargetEntry, cell)->expr));
	return hwc_merger_create(hwc_order_clauses(order, NIL), list_length(order->columns),
							 (HwcMergeInput){.nstreams = merge->nmembers,
											 .ncolumns = list_length(columns),
											 .types = types,
											 .returned = used,
											 .fetch = fetch,
											 .owner = merge});
}

static void
begin(HwcNode *node, int eflags)
{
	MergeNode *merge = (MergeNode *) node;
	const HwcMergeAppendPlan *plan = node->data;
	AppendState *append =
		castNode(AppendState, hwc_input_init_child(node, outerPlan(hwc_node_plan(node)), eflags));
	HwcProgram *program = hwc_node_program(node, ExecGetResultType(&append->ps), NULL);
	List *outputs = NIL;
	Bitmapset *used;
	ListCell *cell;

	outerPlanState(node) = &append->ps;
	hwc_node_init_output(node, program, NULL);
	used = hwc_stage_columns(&node->output);
	foreach(cell, append->ps.plan->targetlist)
	{
		int c = foreach_current_index(cell);
		bool is_read = bms_is_member(c, used) || list_member_int(plan->order.columns, c + 1);

		outputs =
			lappend(outputs, is_read ? makeVarFromTargetEntry(OUTER_VAR, lfirst(cell)) : NULL);
	}

	merge->nmembers = append->as_nplans;
	merge->members = palloc0(sizeof(HwcInput) * merge->nmembers);
	for (int m = 0; m < merge->nmembers; m++)
	{
		hwc_input_init(&merge->members[m], node, append->appendplans[m], NIL, outputs);
		merge->members[m].harmless = plan->harmless;
	}
	merge->merger = create_merger(merge, append->ps.plan->targetlist, used);
}

static void
start(MergeNode *merge)
{
	PartitionPruneState *pruning = ((AppendState *) outerPlanState(merge))->as_prune_state;
	MemoryContext caller = MemoryContextSwitchTo(merge->node.css.ss.ps.state->es_query_cxt);

	bms_free(merge->matching);
	merge->prunes = merge->nmembers > 0 && pruning != NULL && pruning->do_exec_prune;
	merge->matching = merge->prunes ? hwc_matching_subplans(pruning) : NULL;
	merge->is_started = true;
	MemoryContextSwitchTo(caller);
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	MergeNode *merge = (MergeNode *) node;

	if (!merge->is_started)
		start(merge);
	return hwc_merger_next(merge->merger, eager);
}

static bool
pass_filter_on(HwcNode *node, struct HwcKeyFilter *filter, List *keys)
{
	MergeNode *merge = (MergeNode *) node;

	for (int m = 0; m < merge->nmembers; m++)
		hwc_input_pass_filter(&merge->members[m], filter, keys);
	return true;
}

static void
rescan(HwcNode *node)
{
	MergeNode *merge = (MergeNode *) node;

	/* This hands the changed parameters to the members. */
	ExecReScan(outerPlanState(node));
	for (int m = 0; m < merge->nmembers; m++)
		hwc_input_forget(&merge->members[m]);
	hwc_merger_reset(merge->merger);
	merge->is_started = false;
}

static void
explain_plan(HwcNode *node, List *ancestors, ExplainState *es)
{
	hwc_explain_order(node, "Sort Key", &((const HwcMergeAppendPlan *) node->data)->order,
					  ancestors, es);
}

const HwcNodeMethods hwc_merge_append_methods = {
	.size = sizeof(MergeNode),
	.begin = begin,
	.produce = produce,
	.pass_filter_on = pass_filter_on,
	.rescan = rescan,
	.explain_plan = explain_plan,
};
