/*
 * recheck.c
 *	  Has core's own nodes recheck a row that another transaction has updated.
 *
 * When a ModifyTable or a LockRows meets such a row, EvalPlanQual starts a second executor.  That
 * runs the node's child again, with each scan returning just the row in question, and it
 * initialises all of the statement's subplans.  hwc's nodes know nothing of this.  So a statement
 * that may be rechecked always keeps core's plan (see fallback.c), and once its executor has
 * started, the rechecks are pointed at that.  Both plans come from one planning, so they agree on
 * the child's columns, the row marks and the parameters.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/execPartition.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "compat.h"
#include "inspect/inspect.h"
#include "inspect/writers.h"
#include "node/node.h"
#include "plan/fallback.h"
#include "plan/recheck.h"

static ExecutorStart_hook_type previous_start_hook;

static List *
add_nodes(List *nodes, Plan *plan)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, hwc_plan_children(plan))
		nodes = add_nodes(nodes, *(Plan **) lfirst(cell));
	return lappend(nodes, plan);
}

static List *
nodes_of(const PlannedStmt *statement)
{
	List *nodes = add_nodes(NIL, statement->planTree);
	ListCell *cell;

	foreach(cell, statement->subplans)
		if (lfirst(cell))
			nodes = add_nodes(nodes, lfirst(cell));
	return nodes;
}

static Plan *
core_child_of(const Plan *writer, List *core_nodes)
{
	ListCell *cell;

	foreach(cell, core_nodes)
		if (hwc_is_writer(lfirst(cell)) &&
			((Plan *) lfirst(cell))->plan_node_id == writer->plan_node_id)
			return outerPlan(lfirst(cell));
	elog(ERROR, "plan node %d is missing from PostgreSQL's own plan", writer->plan_node_id);
}

static bool
redirect_writers(PlanState *state, List *core_nodes)
{
	if (IsA(state, ModifyTableState))
		((ModifyTableState *) state)->mt_epqstate.plan = core_child_of(state->plan, core_nodes);
	else if (IsA(state, LockRowsState))
		((LockRowsState *) state)->lr_epqstate.plan = core_child_of(state->plan, core_nodes);
	return planstate_tree_walker(state, redirect_writers, core_nodes);
}

/*
 * PostgreSQL 18 prunes a recheck's partitions by the parameters of the main executor.  Core's nodes
 * have mostly just set those for the same row, but hwc's read ahead or set none.  So a recheck gets
 * states that prune nothing more.  The nodes that have begun keep the ones that they hold.
 */
static void
stop_pruning_in_rechecks(EState *estate)
{
#ifdef HWC_RECHECKS_SHARE_PRUNING
	ListCell *cell;

	foreach(cell, estate->es_part_prune_states)
	{
		PartitionPruneState *state = palloc0(sizeof(PartitionPruneState));

		state->do_initial_prune = ((PartitionPruneState *) lfirst(cell))->do_initial_prune;
		lfirst(cell) = state;
	}
#endif
}

static void
redirect_rechecks(QueryDesc *query)
{
	MemoryContext caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	PlannedStmt *core = hwc_core_plan_of(query->plannedstmt);

	if (core != NULL)
	{
		List *core_nodes = nodes_of(core);
		ListCell *cell;

		redirect_writers(query->planstate, core_nodes);
		foreach(cell, query->estate->es_subplanstates)
			if (lfirst(cell))
				redirect_writers(lfirst(cell), core_nodes);

		/* A recheck takes its subplans from here.  HwcReadAhead has kept hwc's for workers. */
		query->estate->es_plannedstmt = core;
		stop_pruning_in_rechecks(query->estate);
	}
	MemoryContextSwitchTo(caller);
}

/*
 * Under SERIALIZABLE, fetching a row by its address takes a predicate lock on it, and writing the
 * row gives that lock up.  Rows that are fetched ahead would have theirs merged into locks on
 * pages, which stay, and make other transactions fail.
 */
static bool
fetches_rows_to_write(const PlannedStmt *statement)
{
	List *targets = NIL;
	ListCell *cell;

	foreach(cell, statement->rtable)
		if (HWC_WRITES_TO(statement, foreach_current_index(cell) + 1))
			targets = lappend_oid(targets, lfirst_node(RangeTblEntry, cell)->relid);
	foreach(cell, nodes_of(statement))
	{
		const Scan *scan = lfirst(cell);

		if ((IsA(scan, IndexScan) || IsA(scan, IndexOnlyScan) || IsA(scan, BitmapHeapScan) ||
			 IsA(scan, TidScan)) &&
			list_member_oid(targets, rt_fetch(scan->scanrelid, statement->rtable)->relid))
			return true;
	}
	return false;
}

static void
start_executor(QueryDesc *query, int eflags)
{
	bool may_recheck = hwc_may_be_rechecked(query->plannedstmt);
	uint64 nodes_before = hwc_nodes_begun;

	if (may_recheck && IsolationIsSerializable())
	{
		PlannedStmt *core = hwc_core_plan_of(query->plannedstmt);

		if (core != NULL && fetches_rows_to_write(core))
			query->plannedstmt = core;
	}
	(previous_start_hook ? previous_start_hook : standard_ExecutorStart)(query, eflags);

	/* Short writes and the checks of foreign keys are spared a look at their plans. */
	if (may_recheck && hwc_nodes_begun != nodes_before)
		redirect_rechecks(query);
}

void
hwc_recheck_init(void)
{
	previous_start_hook = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
}
