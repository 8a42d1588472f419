/*
 * modify.c
 *	  Takes the rows that core inserts, updates or deletes.
 *
 * If core needs to know what became of a row, for RETURNING, a check option or an AFTER trigger,
 * the row is written at once.  Otherwise it is held back and reported as done, and the count is put
 * right when the replies are in.  For that the table joins core's list of those with pending
 * inserts, which core settles before any BEFORE ROW trigger and at the end of the command.
 *
 * COPY has no such list, and keeps its count to itself.  So it waits for each of its batches, until
 * the server has promised that all rows will count.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "commands/explain.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/rel.h"

#include "remote/fdw/identity.h"
#include "remote/fdw/table.h"
#include "remote/options.h"
#include "remote/write/returned.h"
#include "remote/write/versions.h"
#include "remote/write/write.h"
#include "remote/write/writer.h"

/* The most rows that core's COPY gathers */
#define COPY_BATCH_ROWS 1000

/* One kind of change to one table */
typedef struct Change
{
	HwcRowWriter writer;
	bool one_by_one;
	bool checks_partition;
	AttrNumber junk[HWC_SENT_IDENTITY];
	int64 counted; /* the rows that core takes for changed */
	char *returning;
	HwcReturned returned;
	HTAB *versions; /* or NULL if there is no need; see versions.h */
} Change;

/* A table's ri_FdwState.  An UPDATE may also insert rows that it moves from a local partition. */
typedef struct Modify
{
	ModifyTableState *parent;
	Change *own; /* this and the next are made for their first row */
	Change *moved;
	bool is_pending;
} Modify;

static bool
is_copy(const Modify *modify)
{
	return modify->parent->ps.plan == NULL;
}

static bool
has_after_row_trigger(const ResultRelInfo *result, CmdType operation)
{
	const TriggerDesc *triggers = result->ri_TrigDesc;

	return triggers && (operation == CMD_INSERT	  ? triggers->trig_insert_after_row
						: operation == CMD_UPDATE ? triggers->trig_update_after_row
												  : triggers->trig_delete_after_row);
}

static bool
needs_whole_row(const Modify *modify, const ResultRelInfo *result, CmdType operation)
{
	return has_after_row_trigger(result, operation) || result->ri_WithCheckOptions != NIL ||
		   modify->parent->mt_transition_capture != NULL;
}

static List *
attributes_to_return(const Modify *modify, const ResultRelInfo *result, CmdType operation)
{
	List *vars = pull_var_clause((Node *) result->ri_returningList, PVC_RECURSE_PLACEHOLDERS);
	ListCell *cell;

	foreach(cell, vars)
		if (lfirst_node(Var, cell)->varno == OUTER_VAR)
			vars = foreach_delete_current(vars, cell);

	/* The triggers of a DELETE get the row from the scan. */
	if (operation != CMD_DELETE && needs_whole_row(modify, result, operation))
		vars = lappend(vars, makeVar(1, InvalidAttrNumber, RECORDOID, -1, InvalidOid, 0));
	return hwc_returned_attributes(result->ri_RelationDesc, vars);
}

/* Core leaves a foreign partition's bounds to its server, which does not know them. */
static bool
may_leave_partition(const ResultRelInfo *result, CmdType operation)
{
	bool is_routed = operation == CMD_INSERT && result->ri_RootResultRelInfo != NULL;

	return result->ri_RelationDesc->rd_rel->relispartition && operation != CMD_DELETE &&
		   (!is_routed || (result->ri_TrigDesc && result->ri_TrigDesc->trig_insert_before_row));
}

/* Could the command start a scan of the table after it has begun to write? */
static bool
may_read_table(const Modify *modify, Oid table)
{
	int uses = 0;
	ListCell *cell;

	if (modify->parent->operation != CMD_INSERT)
		return true;
	foreach(cell, modify->parent->ps.state->es_range_table)
		uses += lfirst_node(RangeTblEntry, cell)->relid == table;
	return hwc_history_has_scans() &&
		   uses > (RelationGetRelid(modify->parent->resultRelInfo->ri_RelationDesc) == table);
}

static pg_noinline Change *
create_change(Modify *modify, ResultRelInfo *result, CmdType operation)
{
	EState *estate = modify->parent->ps.state;
	const ModifyTable *plan = (const ModifyTable *) modify->parent->ps.plan;
	Oid table = RelationGetRelid(result->ri_RelationDesc);
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	Change *change = palloc0(sizeof(Change));
	HwcRowWriter *writer = &change->writer;

	writer->target = hwc_target_describe(result, estate, operation);
	writer->target.skips_conflicts = plan && plan->onConflictAction == ONCONFLICT_NOTHING;
	writer->wants_promise = is_copy(modify);
	writer->stream.table = table;
	writer->stream.user = hwc_target_user(result, estate);
	writer->stream.holder.command = plan ? estate->es_output_cid : GetCurrentCommandId(true);
	writer->stream.calls_functions =
		plan == NULL || hwc_calls_user_functions(estate->es_plannedstmt);
	hwc_writer_begin(writer);

	/* Only a server with this hwc can hide the command's changes from its later scans. */
	writer->stream.postpones =
		plan && writer->connection->peer < HWC_PEER_FULL && may_read_table(modify, table);

	change->checks_partition = may_leave_partition(result, operation);
	change->one_by_one = result->ri_projectReturning ||
						 needs_whole_row(modify, result, operation) ||
						 (operation == CMD_UPDATE && result->ri_TrigDesc &&
						  result->ri_TrigDesc->trig_update_before_row);
	if (change->one_by_one)
	{
		List *attributes = attributes_to_return(modify, result, operation);

		change->returning = hwc_returned_clause(table, attributes);
		change->returned =
			hwc_returned_create(RelationGetDescr(result->ri_RelationDesc), attributes);
	}
	if (change->one_by_one && operation == CMD_UPDATE && writer->connection->peer < HWC_PEER_FULL)
	{
		change->versions = hwc_versions_create();
		change->returning = psprintf("%s%s tableoid, ctid", change->returning,
									 change->returning[0] ? "," : " RETURNING");
	}

	/* A row that the command's own scan no longer finds would have been skipped anyway. */
	if (operation == CMD_DELETE || change->versions)
		writer->stream.target = result->ri_RangeTableIndex;
	if (plan && operation != CMD_INSERT)
	{
		List *targetlist = outerPlan(plan)->targetlist;

		change->junk[HWC_SENT_TABLE] = ExecFindJunkAttributeInTlist(targetlist, HWC_JUNK_TABLE);
		change->junk[HWC_SENT_CTID] = ExecFindJunkAttributeInTlist(targetlist, HWC_JUNK_CTID);
	}
	MemoryContextSwitchTo(caller);
	return change;
}

static Change *
change_for(ResultRelInfo *result, CmdType operation)
{
	Modify *modify = result->ri_FdwState;
	Change **change = operation == modify->parent->operation ? &modify->own : &modify->moved;

	if (unlikely(*change == NULL))
		*change = create_change(modify, result, operation);
	return *change;
}

static void
check_partition(const Change *change, ResultRelInfo *result, TupleTableSlot *slot, EState *estate)
{
	bool is_insert = change->writer.target.operation == CMD_INSERT;

	if (change->checks_partition && !ExecPartitionCheck(result, slot, estate, is_insert))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot move a row out of foreign partition \"%s\"",
					   RelationGetRelationName(result->ri_RelationDesc)),
				errhint("Delete the row, and insert it with its new key."));
}

static void
become_pending(Modify *modify, ResultRelInfo *result, EState *estate)
{
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

	estate->es_insert_pending_result_relations =
		lappend(estate->es_insert_pending_result_relations, result);
	estate->es_insert_pending_modifytables =
		lappend(estate->es_insert_pending_modifytables, modify->parent);
	modify->is_pending = true;
	MemoryContextSwitchTo(caller);
}

/* If the remote table is a foreign table itself, its rows may share an identity. */
static void
check_count(const Change *change, int64 changed, int64 sent)
{
	if (change->writer.target.operation != CMD_INSERT && changed > sent)
		ereport(ERROR, errcode(ERRCODE_CARDINALITY_VIOLATION),
				errmsg("remote table %s has several rows with the same tableoid and ctid",
					   change->writer.target.name));
}

static void
settle_pending(Modify *modify, EState *estate)
{
	Change *changes[] = {modify->own, modify->moved};

	modify->is_pending = false;
	for (int c = 0; c < (int) lengthof(changes); c++)
	{
		Change *change = changes[c];

		if (change == NULL || change->one_by_one)
			continue;
		hwc_stream_settle(&change->writer.stream);
		check_count(change, change->writer.stream.changed, change->counted);
		if (modify->parent->canSetTag)
			estate->es_processed += change->writer.stream.changed - change->counted;
		change->counted = change->writer.stream.changed;
	}
}

/* Returns how many of COPY's rows count. */
static int
copy_rows(ResultRelInfo *result, TupleTableSlot **slots, int n)
{
	Change *change = change_for(result, CMD_INSERT);
	HwcWriteStream *stream = &change->writer.stream;
	int64 before = stream->changed;

	for (int row = 0; row < n; row++)
		hwc_writer_add(&change->writer, slots[row], NULL);
	if (stream->keeps_all)
		return n;
	hwc_stream_settle(stream);
	return (int) Min(stream->changed - before, n);
}

static TupleTableSlot *
write_at_once(Change *change, EState *estate, TupleTableSlot *slot, const Datum *identity)
{
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));
	const HwcReply *reply = hwc_writer_run(&change->writer, slot, identity, change->returning);

	check_count(change, hwc_reply_count(reply), 1);
	if (change->versions)
		hwc_versions_add(change->versions, reply, list_length(change->returned.attributes));
	if (change->returned.attributes == NIL)
		slot = hwc_reply_count(reply) > 0 ? slot : NULL;
	else
		slot = hwc_reply_count_rows(reply) > 0 ? hwc_returned_row(&change->returned, reply, 0, 0)
											   : NULL;
	MemoryContextSwitchTo(caller);
	return slot;
}

static TupleTableSlot *
write_row(EState *estate, ResultRelInfo *result, CmdType operation, TupleTableSlot *slot,
		  TupleTableSlot *plan_slot)
{
	Modify *modify = result->ri_FdwState;
	Change *change = change_for(result, operation);
	Datum identity[HWC_SENT_IDENTITY] = {0};

	for (int c = 0; operation != CMD_INSERT && c < HWC_SENT_IDENTITY; c++)
	{
		bool isnull;

		identity[c] = ExecGetJunkAttribute(plan_slot, change->junk[c], &isnull);
		if (isnull)
			elog(ERROR, "the identity of a remote row is NULL");
	}
	if (change->versions && hwc_versions_include(change->versions, identity))
		return NULL;
	if (!is_copy(modify))
		check_partition(change, result, slot, estate);

	if (change->one_by_one)
		return write_at_once(change, estate, slot, identity);
	if (is_copy(modify))
		return copy_rows(result, &slot, 1) > 0 ? slot : NULL;
	if (!modify->is_pending)
		become_pending(modify, result, estate);
	hwc_writer_add(&change->writer, slot, identity);
	change->counted++;
	return slot;
}

static TupleTableSlot *
insert_row(EState *estate, ResultRelInfo *result, TupleTableSlot *slot, TupleTableSlot *plan_slot)
{
	return write_row(estate, result, CMD_INSERT, slot, plan_slot);
}

static TupleTableSlot *
update_row(EState *estate, ResultRelInfo *result, TupleTableSlot *slot, TupleTableSlot *plan_slot)
{
	return write_row(estate, result, CMD_UPDATE, slot, plan_slot);
}

static TupleTableSlot *
delete_row(EState *estate, ResultRelInfo *result, TupleTableSlot *slot, TupleTableSlot *plan_slot)
{
	return write_row(estate, result, CMD_DELETE, slot, plan_slot);
}

/* Takes a batch of COPY's.  Any other command calls without rows, to settle its pending ones. */
static TupleTableSlot **
insert_batch(EState *estate, ResultRelInfo *result, TupleTableSlot **slots,
			 TupleTableSlot **plan_slots, int *n)
{
	if (is_copy(result->ri_FdwState))
		*n = copy_rows(result, slots, *n);
	else
		settle_pending(result->ri_FdwState, estate);
	return slots;
}

static int
batch_size(ResultRelInfo *result)
{
	const Modify *modify = result->ri_FdwState;

	if (modify == NULL || !is_copy(modify) || needs_whole_row(modify, result, CMD_INSERT))
		return 1;
	return Min(hwc_table_options(RelationGetRelid(result->ri_RelationDesc)).batch_size,
			   COPY_BATCH_ROWS);
}

static void
begin_insert(ModifyTableState *parent, ResultRelInfo *result)
{
	Modify *modify;

	hwc_target_check(RelationGetRelid(result->ri_RelationDesc));

	/* The statement that is sent whole might update the moved rows again. */
	if (result->ri_usesFdwDirectModify)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot move a row into foreign partition \"%s\", which is being updated",
					   RelationGetRelationName(result->ri_RelationDesc)));
	if (result->ri_FdwState)
		return;
	modify = result->ri_FdwState = palloc0(sizeof(Modify));
	modify->parent = parent;
}

static void
begin_modify(ModifyTableState *parent, ResultRelInfo *result, List *private, int subplan,
			 int eflags)
{
	begin_insert(parent, result);
}

static void
end_modify(EState *estate, ResultRelInfo *result)
{
	const Modify *modify = result->ri_FdwState;

	if (modify->own)
		hwc_writer_end(&modify->own->writer);
	if (modify->moved)
		hwc_writer_end(&modify->moved->writer);
}

static void
explain(ModifyTableState *parent, ResultRelInfo *result, List *private, int subplan,
		ExplainState *es)
{
	const Modify *modify = result->ri_FdwState;
	const char *name = hwc_remote_name_of(RelationGetRelid(result->ri_RelationDesc));

	if (es->verbose || es->analyze)
		ExplainPropertyText("Remote SQL", hwc_target_summary(parent->operation, name), es);
	if (es->analyze && modify->own)
		ExplainPropertyText("Rows Sent",
							modify->own->one_by_one		 ? "one by one"
							: modify->own->writer.frames ? "in frames"
														 : "in statements",
							es);
}

static int
allowed_commands(Relation table)
{
	if (!hwc_table_options(RelationGetRelid(table)).updatable)
		return 0;
	return (1 << CMD_INSERT) | (1 << CMD_UPDATE) | (1 << CMD_DELETE);
}

void
hwc_foreign_modifying(FdwRoutine *routine)
{
	routine->IsForeignRelUpdatable = allowed_commands;
	routine->AddForeignUpdateTargets = hwc_identity_add_junk;
	routine->BeginForeignModify = begin_modify;
	routine->BeginForeignInsert = begin_insert;
	routine->GetForeignModifyBatchSize = batch_size;
	routine->ExecForeignInsert = insert_row;
	routine->ExecForeignBatchInsert = insert_batch;
	routine->ExecForeignUpdate = update_row;
	routine->ExecForeignDelete = delete_row;
	routine->EndForeignModify = end_modify;
	routine->EndForeignInsert = end_modify;
	routine->ExplainForeignModify = explain;
}
