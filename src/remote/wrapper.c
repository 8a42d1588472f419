/*
 * wrapper.c
 *	  hwc_fdw_handler(), which gives each table one of two sets of callbacks.
 *
 * Core keeps a pointer to the callbacks for each relation that it plans and each scan that it
 * runs.  The first call for either points it at the set for queries or at the set for images.
 */
#include "postgres.h"

#include "access/table.h"
#include "optimizer/optimizer.h"
#include "optimizer/prep.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "remote/options.h"
#include "remote/published/published.h"
#include "remote/wrapper.h"

PG_FUNCTION_INFO_V1(hwc_fdw_handler);

static List *
refuse_to_modify(PlannerInfo *root, ModifyTable *plan, Index table, int subplan)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot change foreign table \"%s\"",
				   get_rel_name(planner_rt_fetch(table, root)->relid)),
			errdetail("hwc_fdw is read-only."), errhint("Use postgres_fdw to write."));
}

static FdwRoutine *
query_routine(void)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	hwc_foreign_planning(routine);
	hwc_foreign_scanning(routine);
	hwc_foreign_sharding(routine);
	hwc_foreign_analyzing(routine);
	hwc_foreign_importing(routine);
	routine->PlanForeignModify = refuse_to_modify;
	return routine;
}

static bool
is_published(Oid table)
{
	return hwc_table_options(table).published;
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

/* A query's rows cannot be shared out. */
static bool
is_parallel_safe(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *entry)
{
	return is_published(entry->relid);
}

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

List *
hwc_table_attributes(Relation table)
{
	List *attributes = NIL;

	for (int a = 0; a < RelationGetNumberOfAttributes(table); a++)
		if (!TupleDescAttr(RelationGetDescr(table), a)->attisdropped)
			attributes = lappend_int(attributes, a + 1);
	return attributes;
}

static void
refuse(Oid table, const char *what, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot %s foreign table \"%s\"", what, get_rel_name(table)),
			errdetail_internal("%s", detail));
}

List *
hwc_attributes_to_fetch(PlannerInfo *root, RelOptInfo *rel, Oid table, List *conditions)
{
	const PlanRowMark *mark = get_plan_rowmark(root->rowMarks, rel->relid);
	Relation relation = table_open(table, NoLock);
	List *attributes = hwc_table_attributes(relation);
	Bitmapset *used = NULL;
	ListCell *cell;

	table_close(relation, NoLock);
	pull_varattnos((Node *) list_make2(rel->reltarget->exprs, conditions), rel->relid, &used);
#define IS_USED(attribute) bms_is_member((attribute) -FirstLowInvalidHeapAttributeNumber, used)
	if (mark && mark->strength != LCS_NONE)
		refuse(table, "lock rows in", "hwc_fdw is read-only.");

	/* Core asks every member of an inheritance tree for its ctid, but never looks at ours. */
	if (mark == NULL && !bms_is_member((int) rel->relid, root->all_result_relids))
		for (int a = SelfItemPointerAttributeNumber; a > TableOidAttributeNumber; a--)
			if (IS_USED(a))
				refuse(table, "read this system column of", "hwc_fdw provides only tableoid.");

	foreach(cell, attributes)
		if (!IS_USED(lfirst_int(cell)) && !IS_USED(InvalidAttrNumber))
			attributes = foreach_delete_current(attributes, cell);
#undef IS_USED
	return attributes;
}
