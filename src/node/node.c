/*
 * node.c
 *	  Adapts an operator's methods to core's CustomScan interface.
 *
 * Everything here lives in the query's memory context.  The shared part of a
 * node is in the parallel query's segment, which goes away right after the
 * leader's shutdown callback.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "executor/executor.h"
#include "miscadmin.h"

#include "cache/upkeep.h"
#include "node/command_id.h"
#include "node/explain.h"
#include "node/node.h"
#include "node/parallel_room.h"
#include "node/running.h"
#include "node/usage.h"
#include "settings.h"

uint64 hwc_nodes_begun;
HwcUsage hwc_usage;

static ExecutorRun_hook_type previous_run_hook;

/*
 * The innermost running executor, if it was asked for all rows.  An error leaves
 * a stale value, which matches no executor that is still running; such
 * executors are then lazy, which is always right.
 */
static const EState *running_to_end;

static void
run_executor(HWC_EXECUTOR_RUN_PARAMS)
{
	const EState *enclosing = running_to_end;

	if (unlikely(hwc_cache_size_is_new))
	{
		hwc_cache_trim();
		hwc_cache_size_is_new = false;
	}
	if (unlikely(query->plannedstmt->parallelModeNeeded) && count == 0)
	{
		hwc_make_parallel_room(query->planstate);
		if (hwc_enabled)
			hwc_leave_command_id_of(query->dest);
	}

	running_to_end = count == 0 ? query->estate : NULL;
	(previous_run_hook ? previous_run_hook : standard_ExecutorRun)(HWC_EXECUTOR_RUN_ARGS);
	running_to_end = enclosing;
}

bool
hwc_runs_to_end(const EState *estate)
{
	return running_to_end == estate;
}

void
hwc_node_init(void)
{
	previous_run_hook = ExecutorRun_hook;
	ExecutorRun_hook = run_executor;
}

HwcProgram *
hwc_node_program(HwcNode *node, TupleDesc first, TupleDesc inner)
{
	return hwc_program_create(&node->css.ss.ps, first, inner, node->common.hoist_stable);
}

List *
hwc_node_output_exprs(HwcNode *node)
{
	return list_concat_copy(hwc_node_filter(node), node->outputs);
}

void
hwc_node_init_output(HwcNode *node, HwcProgram *program, Node *(*rewrite)(Node *, HwcNode *) )
{
	List *filter = hwc_node_filter(node);
	List *harmless = node->common.overtakable;

	if (rewrite)
	{
		filter = (List *) rewrite((Node *) filter, node);
		node->outputs = (List *) rewrite((Node *) node->outputs, node);
	}
	hwc_stage_init(&node->output, program, filter, node->outputs);
	if (harmless != NIL)
		node->output.order = hwc_order_create(filter, harmless, node->css.ss.ps.state);
}

static void
reset_output(HwcNode *node)
{
	if (node->output.program != NULL)
		hwc_stage_reset(&node->output);
}

/* The node's children are exchanges.  If there are two, both turn to the same partition. */
static bool
begin_next_partition(HwcNode *node)
{
	HwcNode *outer = (HwcNode *) outerPlanState(node);
	HwcNode *inner = (HwcNode *) innerPlanState(node);
	int partition = outer->methods->claim_partition(outer);

	if (partition < 0)
		return false;
	outer->methods->turn_to_partition(outer, partition);
	if (inner != NULL)
		inner->methods->turn_to_partition(inner, partition);
	node->methods->rescan(node);
	return true;
}

/*
 * The output stage applies the filter and the target list, and may cut one of the operator's
 * batches into several.  So it is asked first, and the operator only when the stage is empty.
 * That repeats until a row passes the filter or the operator has no more.
 */
static HwcBatch *
next_batch(HwcNode *node, bool eager)
{
	HwcBatch *batch;

	if (unlikely(node->observer != NULL))
		node->observer(node, true);
	node->stats.executions = 1;
	while ((batch = hwc_stage_next(&node->output, eager)) == NULL && !node->finished)
	{
		CHECK_FOR_INTERRUPTS();
		batch = node->methods->produce(node, eager);
		if (batch)
		{
			node->stats.produced += batch->nrows;
			hwc_stage_feed(&node->output, batch);
		}
		else if (node->resumes)
			break;
		else
		{
			reset_output(node);
			node->finished = node->common.partitions == 0 || !begin_next_partition(node);
		}
	}
	InstrCountFiltered1(node, node->output.removed);
	node->output.removed = 0;
	if (unlikely(node->observer != NULL))
		node->observer(node, false);
	return batch;
}

HwcBatch *
hwc_node_produce(HwcNode *node, bool eager)
{
	HwcBatch *batch = next_batch(node, eager);

	node->stats.rows += batch ? batch->nrows : 0;
	return batch;
}

HwcBatch *
hwc_node_next_batch(HwcNode *node, bool eager)
{
	PlanState *state = &node->css.ss.ps;
	HwcBatch *batch;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (state->chgParam != NULL)
		ExecReScan(state);

	if (state->instrument)
		InstrStartNode(state->instrument);
	batch = hwc_node_produce(node, eager);
	if (state->instrument)
		InstrStopNode(state->instrument, batch ? batch->nrows : 0);
	return batch;
}

static inline TupleTableSlot *
store_next_row(HwcNode *node)
{
	TupleTableSlot *slot = node->slot;
	const HwcColumn *column = node->batch->columns;
	Size natts = slot->tts_tupleDescriptor->natts;
	Datum *values = slot->tts_values;
	bool *nulls = slot->tts_isnull;
	Size row = node->next_row++;

	node->stats.rows++;
	slot->tts_flags &= ~TTS_FLAG_EMPTY;
	slot->tts_nvalid = (AttrNumber) natts;
	for (Size c = 0; c < natts; c++, column++)
	{
		values[c] = column->values[row];
		nulls[c] = column->nulls ? column->nulls[row] : false;
	}
	return slot;
}

static bool
row_before_batches(HwcNode *node)
{
	bool found;

	if (unlikely(node->observer != NULL))
		node->observer(node, true);
	node->stats.executions = 1;
	found = node->methods->produce_row(node);
	node->stats.rows += found;
	if (unlikely(node->observer != NULL))
		node->observer(node, false);
	return found;
}

/* The rare cases, kept out of line so that next_row() has no registers to save. */
static pg_noinline TupleTableSlot *
prepare_next_row(HwcNode *node)
{
	PlanState *state = &node->css.ss.ps;

	CHECK_FOR_INTERRUPTS();

	/* The parent may have materialised the previous row. */
	ExecClearTuple(node->slot);
	if (node->batch == NULL || node->next_row == node->batch->nrows)
	{
		bool eager = node->common.demand == HWC_DEMAND_ALL ||
					 (node->common.demand == HWC_DEMAND_CLIENT && running_to_end == state->state);

		if (node->before_batches && !eager && row_before_batches(node))
			return node->slot;
		node->before_batches = false;
		node->next_row = 0;
		node->batch_number++;
		node->batch = next_batch(node, eager);
		if (node->batch == NULL)
			return node->slot;
	}
	return store_next_row(node);
}

static TupleTableSlot *
next_row(PlanState *state)
{
	HwcNode *node = (HwcNode *) state;

	if (unlikely(node->batch == NULL || node->next_row == node->batch->nrows ||
				 TTS_SHOULDFREE(node->slot) || INTERRUPTS_PENDING_CONDITION()))
		return prepare_next_row(node);
	return store_next_row(node);
}

static TupleTableSlot *
exec_node(CustomScanState *css)
{
	return next_row(&css->ss.ps);
}

static void
begin_node(CustomScanState *css, EState *estate, int eflags)
{
	HwcNode *node = (HwcNode *) css;
	CustomScan *plan = hwc_node_plan(node);
	List *unused = node->common.unused;
	ListCell *cell;

	if (estate->es_epq_active != NULL)
		elog(ERROR, "%s cannot recheck a concurrently updated row", plan->methods->CustomName);
	hwc_nodes_begun++;

	/* After a recheck, the parent gets the row in whatever slot core's node has. */
	if (hwc_may_be_rechecked(estate->es_plannedstmt))
		css->ss.ps.resultopsfixed = false;

	foreach(cell, plan->custom_scan_tlist)
	{
		TargetEntry *entry = lfirst(cell);

		node->outputs =
			lappend(node->outputs, list_member_int(unused, entry->resno) ? NULL : entry->expr);
	}

	/* WHERE CURRENT OF looks at the scan slot: a row there gets an error, not a silent miss. */
	node->slot = node->outputs ? css->ss.ss_ScanTupleSlot : css->ss.ps.ps_ResultTupleSlot;
	css->ss.ps.ExecProcNode = next_row;

	/* Core's evaluator gets its input from us in virtual slots, whatever the children return. */
	css->ss.ps.outeropsset = css->ss.ps.outeropsfixed = true;
	css->ss.ps.inneropsset = css->ss.ps.inneropsfixed = true;
	css->ss.ps.outerops = css->ss.ps.innerops = &TTSOpsVirtual;

	node->methods->begin(node, eflags);
}

static void
drop_pending_rows(HwcNode *node)
{
	ExecClearTuple(node->slot);
	node->batch = NULL;
	node->finished = false;
	reset_output(node);
}

static void
rescan_node(CustomScanState *css)
{
	HwcNode *node = (HwcNode *) css;

	drop_pending_rows(node);
	node->methods->rescan(node);
}

static void
mark_node(CustomScanState *css)
{
	HwcNode *node = (HwcNode *) css;

	node->marked_batch = node->batch_number;
	node->marked_row = node->batch ? node->next_row : 0;
	node->methods->mark(node, node->marked_row);
}

static void
restore_node(CustomScanState *css)
{
	HwcNode *node = (HwcNode *) css;

	if (node->batch != NULL && node->marked_batch == node->batch_number)
	{
		node->next_row = node->marked_row;
		return;
	}
	drop_pending_rows(node);
	node->methods->restore(node);
	node->marked_batch = node->batch_number + 1;
	node->marked_row = 0;
}

void
hwc_merge_stats(HwcNodeStats *into, const HwcNodeStats *from)
{
	into->executions = Max(into->executions, from->executions);
	into->rows += from->rows;
	into->produced += from->produced;
	into->spills += from->spills;
	into->peak_memory = Max(into->peak_memory, from->peak_memory);
	into->disk_bytes += from->disk_bytes;
	for (int i = 0; i < HWC_OPERATOR_STATS; i++)
	{
		into->sums[i] += from->sums[i];
		into->maxima[i] = Max(into->maxima[i], from->maxima[i]);
	}
}

HwcNodeStats
hwc_node_total_stats(const HwcNode *node)
{
	HwcNodeStats total = node->stats;

	hwc_merge_stats(&total, &node->workers);
	return total;
}

static void
end_node(CustomScanState *css)
{
	HwcNode *node = (HwcNode *) css;
	HwcTotals *totals = hwc_totals_of(node->op->totals);
	HwcNodeStats stats = hwc_node_total_stats(node);

	totals->executions += stats.executions;
	totals->rows += stats.rows;
	totals->spills += stats.spills;
	hwc_usage.nodes += stats.executions;
	hwc_usage.spills += stats.spills;

	if (node->methods->end)
		node->methods->end(node);
	ExecEndNode(outerPlanState(css));
	ExecEndNode(innerPlanState(css));
}

static Size
estimate_shared(CustomScanState *css, ParallelContext *pcxt)
{
	HwcNode *node = (HwcNode *) css;

	return node->methods->shared_size(node, pcxt->nworkers);
}

static void
init_shared(CustomScanState *css, ParallelContext *pcxt, void *shared)
{
	HwcNode *node = (HwcNode *) css;

	node->methods->shared_init(node, shared, pcxt->seg, pcxt->nworkers);
}

static void
reset_shared(CustomScanState *css, ParallelContext *pcxt, void *shared)
{
	HwcNode *node = (HwcNode *) css;

	node->methods->shared_reset(node, shared);
}

static void
attach_shared(CustomScanState *css, shm_toc *toc, void *shared)
{
	HwcNode *node = (HwcNode *) css;

	node->methods->shared_attach(node, shared);
}

/* Core also calls this after each fetch from a cursor, whose nodes share nothing. */
static void
shutdown_node(CustomScanState *css)
{
	HwcNode *node = (HwcNode *) css;

	if (node->methods->shared_detach)
		node->methods->shared_detach(node);
}

static void
explain_node(CustomScanState *css, List *ancestors, ExplainState *es)
{
	HwcNode *node = (HwcNode *) css;
	HwcNodeStats stats = hwc_node_total_stats(node);

	if (node->methods->explain_plan)
		node->methods->explain_plan(node, ancestors, es);
	hwc_explain_conditions(node, "Filter", hwc_node_filter(node), ancestors, es);
	if (hwc_node_filter(node) != NIL && css->ss.ps.instrument)
		hwc_explain_removed(node, "Rows Removed by Filter", css->ss.ps.instrument->nfiltered1, es);
	if (es->analyze && stats.executions > 0 && node->methods->explain_run)
		node->methods->explain_run(node, &stats, es);
}

static const CustomExecMethods exec_methods = {
	.CustomName = "hwc",
	.BeginCustomScan = begin_node,
	.ExecCustomScan = exec_node,
	.EndCustomScan = end_node,
	.ReScanCustomScan = rescan_node,
	.MarkPosCustomScan = mark_node,
	.RestrPosCustomScan = restore_node,
	.EstimateDSMCustomScan = estimate_shared,
	.InitializeDSMCustomScan = init_shared,
	.ReInitializeDSMCustomScan = reset_shared,
	.InitializeWorkerCustomScan = attach_shared,
	.ShutdownCustomScan = shutdown_node,
	.ExplainCustomScan = explain_node,
};

Node *
hwc_node_create(CustomScan *plan)
{
	const HwcOperator *op = (const HwcOperator *) plan->methods;
	HwcNode *node = palloc0(op->methods->size);

	NodeSetTag(node, T_CustomScanState);
	node->css.methods = &exec_methods;
	node->op = op;
	node->methods = op->methods;
	node->common = hwc_common_plan(&plan->scan.plan);
	node->data = hwc_operator_data(&plan->scan.plan);
	return (Node *) node;
}

HwcNode *
hwc_node_of(PlanState *state)
{
	if (IsA(state, CustomScanState) && ((CustomScanState *) state)->methods == &exec_methods)
		return (HwcNode *) state;
	return NULL;
}
