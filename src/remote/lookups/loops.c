/*
 * loops.c
 *	  Pairs each remote scan that has parameters with the nested loop that sets them.
 *
 * This is done in the executor, so that it works for any plan: also for one that hwc's planner
 * hook has left alone, or was loaded too late to see.  A recheck after a concurrent update
 * starts its own nodes, and so looks up its one key.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"

#include "inspect/parameters.h"
#include "node/operator.h"
#include "remote/fdw/subqueries.h"
#include "remote/lookups/answers.h"
#include "remote/lookups/lookups.h"

/* Where a node is in the plan */
typedef struct Place
{
	const struct Place *above; /* NULL at the top */
	PlanState *state;
	bool is_needed_whole; /* by a statement that runs to its end */
} Place;

static ExecutorStart_hook_type previous_start_hook;

static bool
is_subplan_of(const PlanState *child, const PlanState *parent)
{
	ListCell *cell;

	foreach(cell, list_concat_copy(parent->initPlan, parent->subPlan))
		if (lfirst_node(SubPlanState, cell)->planstate == child)
			return true;
	return false;
}

static bool
needs_whole_child(const Place *parent, const PlanState *child)
{
	const Plan *plan = parent->state->plan;

	if (is_subplan_of(child, parent->state))
		return false;
	switch (nodeTag(plan))
	{
		case T_Hash:
		case T_Sort:
			return true;
		case T_Agg:
			return ((const Agg *) plan)->aggstrategy == AGG_PLAIN ||
				   ((const Agg *) plan)->aggstrategy == AGG_HASHED || parent->is_needed_whole;
		case T_NestLoop:
			return parent->is_needed_whole && child == outerPlanState(parent->state);
		case T_Append:
		case T_IncrementalSort:
		case T_Material:
		case T_MergeAppend:
		case T_ModifyTable:
		case T_ProjectSet:
		case T_Result:
		case T_SubqueryScan:
		case T_Unique:
			return parent->is_needed_whole;
		case T_CustomScan:
			return hwc_kind_of(plan) == T_Sort ||
				   (hwc_kind_of(plan) == T_Agg && parent->is_needed_whole);
		default:
			return false;
	}
}

/* Does the node start its child whenever it is itself asked for a first row? */
static bool
always_runs_child(const Place *place, const HwcRemoteScan *scan)
{
	const Plan *plan = place->state->plan;

	/* A shard that is pruned for a key has no rows for it either. */
	if (IsA(plan, Append))
		return place->above != NULL && hwc_kind_of(place->above->state->plan) == T_Agg;
	return IsA(plan, SubqueryScan) || IsA(plan, Memoize) || hwc_kind_of(plan) == T_Agg ||
		   (IsA(plan, Limit) && scan->query.limit > 0 &&
			((const Limit *) plan)->limitOffset == NULL);
}

/* Only the innermost loop that sets a parameter has values that are all known ahead. */
static void
pair_with_loop(HwcRemoteScan *scan, const Place *place)
{
	Bitmapset *used = hwc_executor_parameters((Node *) scan->plan->fdw_exprs);
	bool is_always_run = true;

	for (; place->above != NULL; place = place->above)
	{
		PlanState *parent = place->above->state;
		Bitmapset *set = IsA(parent, NestLoopState) && innerPlanState(parent) == place->state
							 ? hwc_loop_parameters((NestLoop *) parent->plan)
							 : NULL;
		HwcReadAhead *ahead;

		if (!bms_overlap(used, set))
		{
			is_always_run &=
				always_runs_child(place->above, scan) && !is_subplan_of(place->state, parent);
			continue;
		}

		/* A change of one of these rescans the loop, which drops its rows. */
		if (!bms_is_subset(bms_difference(used, set), parent->plan->allParam))
			return;
		ahead = hwc_read_ahead_of((NestLoopState *) parent);
		ahead->is_needed_whole = place->above->is_needed_whole;
		hwc_supply_answers(scan, ahead, set, is_always_run);
		return;
	}
}

static bool
visit(PlanState *state, Place *above)
{
	Place place = {.above = above,
				   .state = state,
				   .is_needed_whole = above == NULL || needs_whole_child(above, state)};
	HwcRemoteScan *scan = hwc_remote_scan_of(state);

	if (scan != NULL && scan->query.may_batch && scan->supplier == NULL)
		pair_with_loop(scan, &place);
	return planstate_tree_walker(state, visit, &place);
}

static void
start_executor(QueryDesc *query, int eflags)
{
	uint64 before = hwc_batchable_remote_scans;
	MemoryContext caller;

	(previous_start_hook ? previous_start_hook : standard_ExecutorStart)(query, eflags);
	if (hwc_batchable_remote_scans == before || (eflags & EXEC_FLAG_EXPLAIN_ONLY))
		return;
	caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	visit(query->planstate, NULL);
	MemoryContextSwitchTo(caller);
}

void
hwc_lookups_init(void)
{
	previous_start_hook = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
}
