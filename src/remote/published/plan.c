/*
 * plan.c
 *	  Plans the scan of a published table.
 */
#include "postgres.h"

#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"

#include "compat.h"
#include "codec/prune.h"
#include "inspect/inspect.h"
#include "remote/fdw/plan_paths.h"
#include "remote/fdw/table.h"
#include "remote/options.h"
#include "remote/published/published.h"

/* What core expects a worker to take off the leader's own share */
#define LEADER_SHARE_PER_WORKER 0.3

/* An image is read about this much faster than the heap that core sizes its teams for. */
#define SPEED_OVER_HEAP 8

static Path *
make_path(PlannerInfo *root, RelOptInfo *rel, const HwcRemoteOptions *options, int workers)
{
	double processes = workers;
	Cost startup = options->startup_cost * (1 + workers) + rel->baserestrictcost.startup;
	Cost run = (cpu_tuple_cost + rel->baserestrictcost.per_tuple) * rel->tuples +
			   (options->tuple_cost + rel->reltarget->cost.per_tuple) * rel->rows;
	Path *path;

	if (workers == 0 || parallel_leader_participation)
		processes += Max(1 - LEADER_SHARE_PER_WORKER * workers, 0);
	path = (Path *) hwc_foreign_path(root, rel, startup, startup + run / processes);
	path->rows = clamp_row_est(rel->rows / processes);
	path->parallel_workers = workers;

	/* Only a scan with shared state can tell its workers which image the leader has. */
	path->parallel_aware = path->parallel_safe = workers > 0;
	return path;
}

/*
 * Statistics cannot tell how many blocks will be skipped.  The costs assume that none is.  But
 * each worker has to log in, so their number assumes that only blocks with matching rows are read.
 */
static int
choose_workers(PlannerInfo *root, RelOptInfo *rel)
{
	List *pruning = NIL;
	double share;
	ListCell *cell;

	foreach(cell, rel->baserestrictinfo)
	{
		Node *condition = (Node *) lfirst_node(RestrictInfo, cell)->clause;

		if (hwc_published_suits_batches(condition) && hwc_condition_may_prune(condition))
			pruning = lappend(pruning, lfirst(cell));
	}
	share = clauselist_selectivity(root, pruning, (int) rel->relid, JOIN_INNER, NULL);
	return compute_parallel_worker(rel, rel->pages * share / SPEED_OVER_HEAP, -1,
								   max_parallel_workers_per_gather);
}

static void
add_paths(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	HwcRemoteOptions options = hwc_table_options(table);
	int workers = 0;

	add_path(rel, make_path(root, rel, &options, 0));
	if (rel->consider_parallel && bms_is_empty(rel->lateral_relids))
		workers = choose_workers(root, rel);
	if (workers > 0)
		add_partial_path(rel, make_path(root, rel, &options, workers));
}

bool
hwc_published_suits_batches(Node *exprs)
{
	return !contain_volatile_functions(exprs) && !contain_subplans(exprs) &&
		   !hwc_uses_special_columns(exprs);
}

/* Batches evaluate a stable function ahead, so it would miss what a volatile call does later. */
static bool
may_run_ahead(const PlannerInfo *root, Node *condition)
{
	return hwc_published_suits_batches(condition) &&
		   !(contain_mutable_functions(condition) && hwc_statement_makes_volatile_calls(root));
}

static ForeignScan *
make_plan(PlannerInfo *root, RelOptInfo *rel, Oid table, ForeignPath *path, List *targetlist,
		  List *restrictions, Plan *outer)
{
	List *conditions = extract_actual_clauses(restrictions, false);
	List *leading = NIL;

	/* Only a prefix can run ahead, since a condition may hide rows from the next. */
	for (; conditions != NIL && may_run_ahead(root, linitial(conditions));
		 conditions = list_delete_first(conditions))
		leading = lappend(leading, linitial(conditions));
	return make_foreignscan(targetlist, conditions, rel->relid, leading,
							hwc_attributes_to_fetch(root, rel, table, conditions), NIL,
							copyObject(leading), outer);
}

void
hwc_published_planning(FdwRoutine *routine)
{
	routine->GetForeignPaths = add_paths;
	routine->GetForeignPlan = make_plan;
}
