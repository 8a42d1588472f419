/*
 * wrapper.c
 *	  hwc_fdw_handler(), which gives each table one of two sets of callbacks.
 *
 * Core keeps a pointer to the callbacks for each relation that it plans and each scan that it
 * runs.  The first call for either points it at the set for queries or at the set for images.
 */
#include "postgres.h"

#include "parser/parsetree.h"
#include "utils/rel.h"

#include "remote/commit/transaction.h"
#include "remote/estimates/estimates.h"
#include "remote/fdw/analyze.h"
#include "remote/fdw/import.h"
#include "remote/fdw/partitionwise.h"
#include "remote/fdw/plan.h"
#include "remote/fdw/scan.h"
#include "remote/fdw/shards.h"
#include "remote/lookups/lookups.h"
#include "remote/options.h"
#include "remote/published/catalog.h"
#include "remote/published/published.h"
#include "remote/share/relation.h"
#include "remote/spread/spread.h"
#include "remote/wrapper.h"
#include "remote/write/target.h"
#include "remote/write/write.h"

PG_FUNCTION_INFO_V1(hwc_fdw_handler);

static FdwRoutine *
query_routine(void)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	hwc_foreign_planning(routine);
	hwc_foreign_scanning(routine);
	hwc_foreign_sharding(routine);
	hwc_foreign_analyzing(routine);
	hwc_foreign_importing(routine);
	hwc_foreign_modifying(routine);
	hwc_foreign_direct_modifying(routine);
	hwc_foreign_truncating(routine);
	return routine;
}

static bool
is_published(Oid table)
{
	return hwc_table_options(table).published;
}

static List *
refuse_to_modify(PlannerInfo *root, ModifyTable *plan, Index table, int subplan)
{
	hwc_target_check(planner_rt_fetch(table, root)->relid);
	return NIL;
}

static FdwRoutine *
image_routine(void)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	hwc_published_planning(routine);
	hwc_published_scanning(routine);
	routine->PlanForeignModify = refuse_to_modify;
	return routine;
}

/* Workers can divide the blocks of an image among them, but not the rows of a remote query. */
static bool
is_parallel_safe(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *entry)
{
	return is_published(entry->relid);
}

/* Both kinds of table have their size estimated in the same way. */
static void
start_planning(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	rel->fdwroutine = query_routine();
	rel->fdwroutine->GetForeignRelSize(root, rel, table);
	if (is_published(table))
		rel->fdwroutine = image_routine();
}

static void
start_scanning(ForeignScanState *state, int eflags)
{
	Relation table = state->ss.ss_currentRelation;

	state->fdwroutine =
		table && is_published(RelationGetRelid(table)) ? image_routine() : query_routine();
	state->fdwroutine->BeginForeignScan(state, eflags);
	hwc_spread_begin(state);
}

Datum
hwc_fdw_handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = query_routine();

	routine->IsForeignScanParallelSafe = is_parallel_safe;
	routine->GetForeignRelSize = start_planning;
	routine->BeginForeignScan = start_scanning;
	PG_RETURN_POINTER(routine);
}

bool
hwc_is_our_server(Oid server)
{
	return GetFdwRoutineByServerId(server)->BeginForeignScan == start_scanning;
}

static bool
is_our_scan(const Plan *plan)
{
	return IsA(plan, ForeignScan) && hwc_is_our_server(((const ForeignScan *) plan)->fs_server);
}

static HwcSource *
as_source(PlanState *state, bool hoist_stable)
{
	if (hwc_is_published_scan(state))
		return hwc_published_scan_as_source(state, hoist_stable);
	return hwc_remote_scan_as_source(state, hoist_stable);
}

void
hwc_remote_init(void)
{
	hwc_source_hook = as_source;
	hwc_plan_is_source = is_our_scan;
	hwc_image_init();
	hwc_share_relation_init();
	hwc_shards_init();
	hwc_statistics_init();
	hwc_lookups_init();
	hwc_partitionwise_init();
	hwc_spread_joins_init();
	hwc_spread_groupings_init();
	hwc_transaction_init();
}
