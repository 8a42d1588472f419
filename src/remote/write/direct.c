/*
 * direct.c
 *	  Writes and runs a statement that is sent whole.
 *
 * An UPDATE or DELETE of one table goes as the user wrote it.  Any other statement takes its rows
 * from a subquery, which fdw/deparse.c writes as it would for a scan.  UPDATE and DELETE then join
 * their table to that by the rows' identity.
 */
#include "postgres.h"

#include "commands/explain.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "compat.h"
#include "remote/fdw/deparse.h"
#include "remote/fdw/identity.h"
#include "remote/fdw/table.h"
#include "remote/options.h"
#include "remote/write/returned.h"
#include "remote/write/target.h"
#include "remote/write/types.h"
#include "remote/write/write.h"

typedef struct Run
{
	HwcDirect direct;
	CmdType operation;
	HwcWriteStream stream;
	HwcRemoteTypes types;
	const HwcReply *reply; /* NULL until the statement has run */
	int64 nrows;
	int next_row;
	HwcReturned returned;
	HwcReturned carried;
} Run;

/* The columns of the subquery are hwc_1, hwc_2, ...: values, carried Vars, and the identity. */
static char *
subquery_sql(const Run *run, ExprContext *econtext)
{
	HwcRemoteQuery query = run->direct.query;
	StringInfoData sql;

	query.outputs = list_concat_copy(query.outputs, run->direct.carried);
	if (run->operation != CMD_INSERT)
		query.outputs = list_concat(query.outputs, hwc_identity_columns(run->direct.varno));
	initStringInfo(&sql);
	appendStringInfo(&sql, "(%s) s", hwc_deparse_query(&query, run->types.converted, econtext));
	for (int c = 1, n = list_length(query.outputs); c <= n; c++)
		appendStringInfo(&sql, "%shwc_%d%s", c > 1 ? ", " : " (", c, c == n ? ")" : "");
	return sql.data;
}

/*
 * The SQL for each assigned and nulled column, from that of the query's outputs if there is no
 * subquery.  A value goes to a column of another type through its text, as it would from here.
 */
static List *
values_sql(const Run *run, List *outputs)
{
	List *values = NIL;

	for (int c = 0; c < list_length(run->direct.assigned); c++)
	{
		char *value = outputs ? list_nth(outputs, c) : psprintf("s.hwc_%d", c + 1);
		const char *cast = run->types.casts ? list_nth(run->types.casts, c) : NULL;

		if (cast)
			value =
				psprintf("CASE WHEN num_nulls(%s) = 0 THEN concat(%s) END::%s", value, value, cast);
		values = lappend(values, value);
	}
	for (int c = 0; c < list_length(run->direct.nulled); c++)
		values = lappend(values, "NULL");
	return values;
}

static const char *
column_sql(const HwcDirect *direct, int position)
{
	int nassigned = list_length(direct->assigned);
	int attribute = position < nassigned ? list_nth_int(direct->assigned, position)
										 : list_nth_int(direct->nulled, position - nassigned);

	return quote_identifier(hwc_remote_column_name(direct->table, (AttrNumber) attribute));
}

static void
write_insert(StringInfo sql, const Run *run, ExprContext *econtext)
{
	List *values = values_sql(run, NIL);

	for (int c = 0; c < list_length(values); c++)
		appendStringInfo(sql, "%s%s", c > 0 ? ", " : " (", column_sql(&run->direct, c));
	for (int c = 0; c < list_length(values); c++)
		appendStringInfo(sql, "%s%s", c > 0 ? ", " : ") SELECT ", (char *) list_nth(values, c));
	appendStringInfo(sql, " FROM %s%s", subquery_sql(run, econtext),
					 run->direct.skips_conflicts ? " ON CONFLICT DO NOTHING" : "");
}

static void
write_assignments(StringInfo sql, const Run *run, List *outputs)
{
	List *values = values_sql(run, outputs);

	for (int c = 0; c < list_length(values); c++)
		appendStringInfo(sql, "%s%s = %s", c > 0 ? ", " : " SET ", column_sql(&run->direct, c),
						 (char *) list_nth(values, c));
}

static char *
statement_sql(const Run *run, ExprContext *econtext)
{
	const HwcDirect *direct = &run->direct;
	int nvalues = list_length(direct->assigned);
	int identity = nvalues + list_length(direct->carried) + 1;
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfoString(&sql,
						   hwc_target_summary(run->operation, hwc_remote_name_of(direct->table)));
	if (run->operation == CMD_INSERT)
		write_insert(&sql, run, econtext);
	else if (list_length(direct->query.tables) == 1 && run->types.converted == NIL)
	{
		List *outputs;
		char *where = hwc_deparse_parts(&direct->query, econtext, &outputs);

		write_assignments(&sql, run, outputs);
		appendStringInfoString(&sql, where);
		if (run->types.guard && econtext)
			appendStringInfo(&sql, " %s %s", where[0] ? "AND" : "WHERE", run->types.guard);
	}
	else
	{
		appendStringInfoString(&sql, " r");
		write_assignments(&sql, run, NIL);
		appendStringInfo(&sql, " %s %s WHERE r.tableoid = s.hwc_%d AND r.ctid = s.hwc_%d",
						 run->operation == CMD_UPDATE ? "FROM" : "USING",
						 subquery_sql(run, econtext), identity, identity + 1);
	}

	appendStringInfoString(&sql, hwc_returned_clause(direct->table, direct->returned));
	for (int c = 0; c < list_length(direct->carried); c++)
		appendStringInfo(&sql, "%ss.hwc_%d", c > 0 || direct->returned ? ", " : " RETURNING ",
						 nvalues + c + 1);
	return sql.data;
}

static void
execute(Run *run, ForeignScanState *state)
{
	EState *estate = state->ss.ps.state;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	HwcWriteStream *stream = &run->stream;
	HwcConnection *connection;

	stream->table = run->direct.table;
	stream->user = OidIsValid(run->direct.query.user) ? run->direct.query.user : GetUserId();
	stream->holder.command = estate->es_output_cid;
	stream->calls_functions = hwc_calls_user_functions(estate->es_plannedstmt);
	connection = hwc_stream_begin(stream);
	hwc_shipping_require(run->direct.query.needs, connection);
	hwc_history_check(connection, run->direct.query.tables, 0);

	do
	{
		run->types = hwc_types_find(&run->direct, connection);
		stream->summary = statement_sql(run, state->ss.ps.ps_ExprContext);
		hwc_stream_send(stream, run->types.needs_confirming ? run->types.question : NULL,
						stream->summary);
		if (run->types.needs_confirming)
			hwc_types_confirm(&run->types, &run->direct, stream);
		run->reply = hwc_stream_receive(stream);
		run->nrows = hwc_reply_count(run->reply);
	} while (run->types.guard && !hwc_types_guard_held(&run->types, connection, run->nrows));

	if (run->direct.sets_count)
		estate->es_processed += run->nrows;
	MemoryContextSwitchTo(caller);
}

/* Core computes RETURNING from the scan's tuple, and from the table's row that is set here. */
static TupleTableSlot *
next_row(ForeignScanState *state)
{
	Run *run = state->fdw_state;
	const ProjectionInfo *returning = state->resultRelInfo->ri_projectReturning;
	TupleTableSlot *slot = state->ss.ss_ScanTupleSlot;
	TupleTableSlot *row;

	if (run->reply == NULL)
		execute(run, state);
	if (returning == NULL && state->ss.ps.instrument)
		InstrUpdateTupleCount(state->ss.ps.instrument, (double) run->nrows);
	if (returning == NULL || run->next_row >= run->nrows)
		return ExecClearTuple(slot);

	row = hwc_returned_row(&run->returned, run->reply, run->next_row, 0);
	row->tts_tableOid = run->direct.table;
	returning->pi_exprContext->ecxt_scantuple = row;
	if (run->direct.carried == NIL)
		ExecStoreAllNullTuple(slot);
	else
		ExecCopySlot(slot, hwc_returned_row(&run->carried, run->reply, run->next_row,
											list_length(run->direct.returned)));
	run->next_row++;
	return slot;
}

static void
begin(ForeignScanState *state, int eflags)
{
	const ForeignScan *plan = (const ForeignScan *) state->ss.ps.plan;
	Run *run = state->fdw_state = palloc0(sizeof(Run));
	List *attributes = NIL;

	run->direct = hwc_direct_of_plan(plan);
	run->operation = plan->operation;
	hwc_target_check(run->direct.table);
	run->returned =
		hwc_returned_create(RelationGetDescr(state->ss.ss_currentRelation), run->direct.returned);
	for (int a = 1; a <= list_length(run->direct.carried); a++)
		attributes = lappend_int(attributes, a);
	if (attributes != NIL)
		run->carried =
			hwc_returned_create(state->ss.ss_ScanTupleSlot->tts_tupleDescriptor, attributes);
}

static void
end(ForeignScanState *state)
{
	hwc_stream_end(&((Run *) state->fdw_state)->stream);
}

static void
explain(ForeignScanState *state, ExplainState *es)
{
	ExplainPropertyText("Remote SQL", statement_sql(state->fdw_state, NULL), es);
}

void
hwc_foreign_direct_modifying(FdwRoutine *routine)
{
	routine->PlanDirectModify = hwc_direct_plan;
	routine->BeginDirectModify = begin;
	routine->IterateDirectModify = next_row;
	routine->EndDirectModify = end;
	routine->ExplainDirectModify = explain;
}
