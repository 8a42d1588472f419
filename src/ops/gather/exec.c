/*
 * exec.c
 *	  HwcGather: launches workers as core's Gather does, and returns their batches and its own.
 *
 * The leader takes a worker's batch whenever one is waiting, since that worker may otherwise block.
 * When none is, it runs the child itself, and only when that has ended does it sleep.
 *
 * To keep an order, it gives a merger the batches of whichever process that asks for.
 */
#include "postgres.h"

#include "executor/execParallel.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "storage/latch.h"
#include "utils/wait_event.h"

#include "node/carried.h"
#include "node/explain.h"
#include "node/parallel_room.h"
#include "ops/cte/cte.h"
#include "ops/gather/gather.h"
#include "ops/sort/bound.h"
#include "store/sort/merger.h"

typedef struct GatherNode
{
	HwcNode node;
	HwcInput input;
	HwcCarried carried;
	HwcNode *sender;				/* made at the first launch */
	ParallelExecutorInfo *parallel; /* likewise, and NULL again after the shutdown */
	HwcBatchQueue *queues;			/* by worker */
	HwcMerger *merger;				/* made at the first run, if there is an order to keep */
	List *bound_exprs;

	bool lacks_room; /* in /dev/shm */
	bool is_started;
	bool leader_has_rows;
	int64 leader_bound; /* how many more of those may be needed; negative for all */
	int launched;
	int next_queue;
} GatherNode;

uint64 hwc_gather_launches;

static void
begin(HwcNode *node, int eflags)
{
	GatherNode *gather = (GatherNode *) node;
	const HwcGatherPlan *plan = hwc_gather_plan(node);
	Plan *child = outerPlan(hwc_node_plan(node));

	outerPlanState(node) = hwc_input_init_child(node, child, eflags);
	hwc_carried_init(&gather->carried, child, plan->columns);
	hwc_carried_read(&gather->carried, &gather->input, node, NULL);
	hwc_node_init_output(
		node, hwc_node_program(node, ExecGetResultType(outerPlanState(node)), NULL), NULL);

	gather->bound_exprs = hwc_bound_init(plan->bound, &node->css.ss.ps);
	gather->queues = palloc(sizeof(HwcBatchQueue) * plan->workers);
	for (int worker = 0; worker < plan->workers; worker++)
		hwc_queue_init(&gather->queues[worker], gather->carried.ncolumns, gather->carried.types);
}

static bool
tell_if_alone(PlanState *state, bool *is_alone)
{
	HwcNode *node = hwc_node_of(state);

	if (node != NULL)
		node->runs_alone = *is_alone;
	return planstate_tree_walker(state, tell_if_alone, is_alone);
}

/* False if the workers cannot be given their rows, so that the leader has to work alone. */
static bool
copy_with_queries(GatherNode *gather)
{
	ListCell *cell;

	foreach(cell, hwc_gather_plan(&gather->node)->with_params)
		if (!hwc_copy_cte_for_workers(gather->node.css.ss.ps.state, lfirst_int(cell)))
			return false;
	return true;
}

static void
prepare_launch(GatherNode *gather)
{
	const HwcGatherPlan *plan = hwc_gather_plan(&gather->node);
	Bitmapset *parameters = NULL;
	PlanState *top;
	ListCell *cell;

	foreach(cell, plan->sent_params)
		parameters = bms_add_member(parameters, lfirst_int(cell));
	if (gather->sender == NULL)
		gather->sender = hwc_sender_create(&gather->node);
	top = &gather->sender->css.ss.ps;
	if (gather->parallel == NULL)
		gather->parallel = ExecInitParallelPlan(top, top->state, parameters, plan->workers, -1);
	else
		ExecParallelReinitialize(top, gather->parallel, parameters);
	bms_free(parameters);
}

static void
launch(GatherNode *gather, int64 bound)
{
	EState *estate = gather->node.css.ss.ps.state;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	ParallelContext *context;
	bool is_alone;

	prepare_launch(gather);
	hwc_sender_set_bound(gather->sender, bound);
	context = gather->parallel->pcxt;
	LaunchParallelWorkers(context);
	hwc_gather_launches++;
	hwc_count_launch(estate, context);

	gather->launched = context->nworkers_launched;
	for (int worker = 0; worker < gather->launched; worker++)
		gather->queues[worker].handle =
			shm_mq_attach(hwc_sender_queue(gather->sender, worker), context->seg,
						  context->worker[worker].bgwhandle);
	is_alone = gather->launched == 0;
	tell_if_alone(outerPlanState(gather), &is_alone);
	MemoryContextSwitchTo(caller);
}

/* The first answer stands, since the nodes below cannot change between sharing work and not. */
static bool
has_room(GatherNode *gather)
{
	if (gather->parallel == NULL && !gather->lacks_room)
		gather->lacks_room = !hwc_has_room_for_workers(hwc_gather_plan(&gather->node)->workers);
	return !gather->lacks_room;
}

static void
start(GatherNode *gather)
{
	int64 bound = hwc_bound_evaluate(gather->bound_exprs, &gather->node.css.ss.ps);

	ExecSetTupleBound(bound, outerPlanState(gather));
	gather->leader_bound = bound;
	gather->launched = gather->next_queue = 0;
	if (gather->node.css.ss.ps.state->es_use_parallel_mode && has_room(gather) &&
		copy_with_queries(gather))
		launch(gather, bound);
	gather->node.stats.maxima[HWC_GATHER_LAUNCHED] = gather->launched;
	gather->leader_has_rows = gather->launched == 0 || parallel_leader_participation;
	gather->is_started = true;
}

/* Workers that still have rows stop at their next batch.  This raises any worker's error. */
static void
finish_workers(GatherNode *gather)
{
	for (int worker = 0; worker < gather->launched; worker++)
		hwc_queue_detach(&gather->queues[worker]);
	if (gather->parallel != NULL)
		ExecParallelFinish(gather->parallel);
}

/* Tries each queue once.  *may_follow says whether any is still attached. */
static HwcBatch *
poll_workers(GatherNode *gather, bool *may_follow)
{
	*may_follow = false;
	for (int tried = 0; tried < gather->launched; tried++)
	{
		HwcBatchQueue *queue = &gather->queues[gather->next_queue];
		HwcBatch *batch = queue->handle ? hwc_queue_receive(queue, false) : NULL;

		if (batch != NULL)
			return batch;
		*may_follow |= queue->handle != NULL;
		gather->next_queue = (gather->next_queue + 1) % gather->launched;
	}
	return NULL;
}

static HwcBatch *
run_child(GatherNode *gather, bool eager)
{
	EState *estate = gather->node.css.ss.ps.state;
	dsa_area *enclosing = estate->es_query_dsa;
	HwcBatch *batch;

	estate->es_query_dsa = gather->parallel ? gather->parallel->area : NULL;
	batch = hwc_read_within_bound(&gather->input, &gather->leader_bound, eager);
	estate->es_query_dsa = enclosing;
	gather->leader_has_rows = batch != NULL;
	return batch;
}

/* The leader's stream is the first, so that it does its share before it waits for a worker. */
static const HwcBatch *
fetch_for_merger(void *owner, int stream, bool eager)
{
	GatherNode *gather = owner;

	if (stream == 0)
		return gather->leader_has_rows ? run_child(gather, eager) : NULL;
	if (stream > gather->launched || gather->queues[stream - 1].handle == NULL)
		return NULL;
	return hwc_queue_receive(&gather->queues[stream - 1], true);
}

static HwcMerger *
create_merger(GatherNode *gather)
{
	const HwcGatherPlan *plan = hwc_gather_plan(&gather->node);
	int ncolumns = gather->carried.ncolumns;

	return hwc_merger_create(hwc_order_clauses(&plan->order, plan->columns),
							 list_length(plan->order.columns),
							 (HwcMergeInput){.nstreams = plan->workers + 1,
											 .ncolumns = ncolumns,
											 .types = gather->carried.types,
											 .returned = bms_add_range(NULL, 0, ncolumns - 1),
											 .is_disjoint = plan->has_ranges,
											 .fetch = fetch_for_merger,
											 .owner = gather});
}

static HwcBatch *
produce_in_order(GatherNode *gather, bool eager)
{
	MemoryContext caller = MemoryContextSwitchTo(gather->node.css.ss.ps.state->es_query_cxt);
	HwcBatch *batch;

	if (gather->merger == NULL)
		gather->merger = create_merger(gather);
	if ((batch = hwc_merger_next(gather->merger, eager)) == NULL)
		finish_workers(gather);
	MemoryContextSwitchTo(caller);
	return batch ? hwc_carried_spread(&gather->carried, batch->columns, batch->nrows) : NULL;
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	GatherNode *gather = (GatherNode *) node;
	HwcBatch *batch;
	bool may_follow;

	if (!gather->is_started)
		start(gather);
	if (hwc_gather_plan(node)->order.columns != NIL)
		return produce_in_order(gather, eager);
	while ((batch = poll_workers(gather, &may_follow)) == NULL)
	{
		if (gather->leader_has_rows)
		{
			if ((batch = run_child(gather, eager)) != NULL)
				break;
			continue;
		}
		if (!may_follow)
		{
			finish_workers(gather);
			return NULL;
		}
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, 0, WAIT_EVENT_EXECUTE_GATHER);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	return hwc_carried_spread(&gather->carried, batch->columns, batch->nrows);
}

/* The next run has other rows for the leader, so no node below may keep what it has read. */
static void
rescan(HwcNode *node)
{
	GatherNode *gather = (GatherNode *) node;
	PlanState *child = outerPlanState(node);
	int parameter = hwc_gather_plan(node)->rescan_param;

	finish_workers(gather);
	gather->is_started = false;
	if (gather->merger != NULL)
		hwc_merger_reset(gather->merger);
	if (parameter >= 0)
		child->chgParam = bms_add_member(child->chgParam, parameter);
	hwc_input_rescan(&gather->input);
}

/* The nodes below have let go of the shared memory by now. */
static void
shut_down(HwcNode *node)
{
	GatherNode *gather = (GatherNode *) node;

	finish_workers(gather);
	if (gather->parallel != NULL)
		ExecParallelCleanup(gather->parallel);
	gather->parallel = NULL;
}

static void
end(HwcNode *node)
{
	if (((GatherNode *) node)->parallel != NULL)
		ExecShutdownNode(&node->css.ss.ps);
}

static void
explain_plan(HwcNode *node, List *ancestors, ExplainState *es)
{
	ExplainPropertyInteger("Workers Planned", NULL, hwc_gather_plan(node)->workers, es);
	hwc_explain_order(node, "Merge Key", &hwc_gather_plan(node)->order, ancestors, es);
}

static void
explain_run(HwcNode *node, const HwcNodeStats *stats, ExplainState *es)
{
	ExplainPropertyInteger("Workers Launched", NULL, stats->maxima[HWC_GATHER_LAUNCHED], es);
}

const HwcNodeMethods hwc_gather_methods = {
	.size = sizeof(GatherNode),
	.begin = begin,
	.produce = produce,
	.rescan = rescan,
	.end = end,
	.explain_plan = explain_plan,
	.explain_run = explain_run,
	.shared_detach = shut_down,
};
