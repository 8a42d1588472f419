/*
 * observer.c
 *	  Keeps track of which node is running, at the cost of a few instructions a row.
 *
 * Each node's ExecProcNode is replaced by a wrapper that notes the node for the recorder's samples,
 * and counts the row.  The recorder is also told where each batch, each phase and each node's first
 * call begins and ends, so that it can measure those exactly.
 *
 * Some nodes are "hidden" from the wrappers.  Core calls Hash, the bitmap nodes and asynchronous
 * scans directly, and replaces a Parallel Hash Join's ExecProcNode when it starts workers.  Those
 * nodes get core's own timer instead, and a sample knows that they are running by its start time.
 *
 * All memory is in the executor's context.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/wait_event.h"

#include "compat.h"
#include "inspect/inspect.h"
#include "node/node.h"
#include "perf/record/observer.h"

typedef struct Observed
{
	PlanState *state;
	bool batched;
	bool gathers;
	bool alone; /* does no other node run in its regions? */
	HwcPhase phase;
	List *hidden_children;

	/* The position and the region to restore when this node's batch ends */
	PlanState *outer_position;
	struct Observed *outer_region;
} Observed;

static Observed *observed; /* by plan_node_id */
static int nobserved;
static List *parallel_hash_joins;
static Observed *gather;			 /* the node that launched workers last */
static PlanState *volatile position; /* the node that is running */
static Observed *region;			 /* the node whose region the recorder is in */

static inline Observed *
observed_of(const PlanState *state)
{
	return &observed[state->plan->plan_node_id];
}

static inline int
site_of(const Observed *node)
{
	return HWC_SITE((int) (node - observed), node->phase);
}

static const Observed *
running_within(const Observed *node)
{
	ListCell *cell;

	foreach(cell, node->hidden_children)
	{
		const Observed *child = lfirst(cell);

		if (!INSTR_TIME_IS_ZERO(HWC_NODE_TIMER(child->state->instrument)->starttime))
			return running_within(child);
	}
	return node;
}

static int
locate(void)
{
	/* The wait for workers to exit comes after the top node has returned, but is the Gather's. */
	if (gather && *my_wait_event_info == WAIT_EVENT_BGWORKER_SHUTDOWN)
		return site_of(gather);
	return site_of(running_within(observed_of(position)));
}

static void
enter_region(Observed *node, HwcReadClock read_clock)
{
	region = node;
	hwc_recorder_enter(site_of(node), node->alone, read_clock);
}

/* Does what InstrStopNode() would, in a fraction of its time. */
static TupleTableSlot *
run_and_count(PlanState *state)
{
	PlanState *outer = position;
	TupleTableSlot *slot;

	position = state;
	slot = state->ExecProcNodeReal(state);
	position = outer;
	state->instrument->running = true;
	if (!TupIsNull(slot))
		state->instrument->tuplecount++;
	return slot;
}

static TupleTableSlot *
run_instrumented(PlanState *state)
{
	PlanState *outer = position;
	TupleTableSlot *slot;

	position = state;
	InstrStartNode(state->instrument);
	slot = state->ExecProcNodeReal(state);
	InstrStopNode(state->instrument, TupIsNull(slot) ? 0 : 1);
	position = outer;
	return slot;
}

static void
wrap(PlanState *state)
{
	bool wants_more = (state->state->es_instrument &
					   (INSTRUMENT_TIMER | INSTRUMENT_BUFFERS | INSTRUMENT_WAL)) != 0;

	state->ExecProcNode = wants_more ? run_instrumented : run_and_count;
}

static TupleTableSlot *
run_first_call(PlanState *state)
{
	Observed *outer = region;
	TupleTableSlot *slot;
	ListCell *cell;

	check_stack_depth();

	/*
	 * Core removes a Parallel Hash Join's wrapper when it starts workers.  This node may be below
	 * such a join and be the first to be called since, so put the wrappers back.
	 */
	foreach(cell, parallel_hash_joins)
		wrap(lfirst(cell));
	wrap(state);
	if (observed_of(state)->gathers)
		gather = observed_of(state);

	enter_region(observed_of(state), HWC_READ_ALWAYS);
	slot = state->ExecProcNode(state);
	enter_region(outer, HWC_READ_ALWAYS);
	return slot;
}

static void
note_batch(HwcNode *batched, bool begins)
{
	Observed *node = observed_of(&batched->css.ss.ps);

	if (begins)
	{
		node->outer_position = position;
		node->outer_region = region;
		gather = node->gathers ? node : gather;
	}
	position = begins ? node->state : node->outer_position;
	enter_region(begins ? node : node->outer_region,
				 batched->stats.rows == 0 && !begins ? HWC_READ_ALWAYS : HWC_READ_WITHIN_BUDGET);
}

static void
note_phase(HwcPhase phase)
{
	Observed *node;

	if (!hwc_recorder_is_running())
	{
		hwc_phase_hook = NULL;
		return;
	}
	node = observed_of(position);
	if (node == region && node->batched && node->phase != phase)
	{
		node->phase = phase;
		enter_region(node, HWC_READ_WITHIN_BUDGET);
	}
}

static bool
is_hidden(const PlanState *state)
{
	return IsA(state, HashState) || IsA(state, BitmapIndexScanState) ||
		   IsA(state, BitmapAndState) || IsA(state, BitmapOrState) || state->async_capable ||
		   (IsA(state, HashJoinState) && state->plan->parallel_aware);
}

static bool
attach(PlanState *state, Observed *parent)
{
	HwcNode *batched = hwc_node_of(state);
	Observed *node;

	if (parent)
		parent->alone &= parent->batched && batched != NULL;

	/* A subplan may be met twice, and another extension may not have numbered its nodes. */
	if (state->plan->plan_node_id >= nobserved || observed_of(state)->state != NULL)
		return false;
	node = observed_of(state);
	*node = (Observed){.state = state,
					   .batched = batched != NULL,
					   .gathers = hwc_planned_workers(state->plan) > 0,
					   .alone = true};

	state->ExecProcNode = run_first_call;
	if (batched)
		batched->observer = note_batch;
	if (parent && is_hidden(state))
	{
		HWC_NODE_TIMER(state->instrument)->need_timer = true;
		parent->hidden_children = lappend(parent->hidden_children, node);
		if (IsA(state, HashJoinState))
			parallel_hash_joins = lappend(parallel_hash_joins, state);
	}
	return planstate_tree_walker(state, attach, node);
}

static bool
count_initialized_ids(PlanState *state, int *count)
{
	*count = Max(*count, state->plan->plan_node_id + 1);
	return planstate_tree_walker(state, count_initialized_ids, count);
}

/*
 * The plan and the executor are both consulted: pruning leaves planned nodes out of the executor,
 * and another extension's node may add some to it.
 */
int
hwc_count_node_ids(const QueryDesc *query)
{
	int count = hwc_count_planned_ids(query->plannedstmt);

	count_initialized_ids(query->planstate, &count);
	return count;
}

void
hwc_observe(PlanState *root, const HwcRecorderSetup *setup)
{
	MemoryContext caller = MemoryContextSwitchTo(root->state->es_query_cxt);

	nobserved = HWC_SITE_NODE(setup->nsites);
	observed = palloc0(sizeof(Observed) * nobserved);
	parallel_hash_joins = NIL;
	gather = NULL;
	attach(root, NULL);
	position = root;
	region = observed_of(root);
	hwc_phase_hook = note_phase;
	hwc_recorder_start(setup, site_of(region), locate);
	MemoryContextSwitchTo(caller);
}

static bool
detach(PlanState *state, void *context)
{
	ExecSetExecProcNode(state, state->ExecProcNodeReal);
	if (hwc_node_of(state))
		hwc_node_of(state)->observer = NULL;
	return planstate_tree_walker(state, detach, context);
}

void
hwc_stop_observing(PlanState *root)
{
	detach(root, NULL);
}
