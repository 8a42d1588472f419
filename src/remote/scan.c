/*
 * scan.c
 *	  Runs a remote query: the scan of a foreign table, or a join or grouping that was sent.
 *
 * To core it is a ForeignScan that returns rows.  An hwc parent takes its batches
 * instead, and the plan's filter and target list are then applied here.  The remote
 * query starts when the first row is asked for, since only then are parameters known.
 */
#include "postgres.h"

#include "commands/explain.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/plancache.h"

#include "plan/inspect.h"
#include "remote/declared.h"
#include "remote/deparse.h"
#include "remote/filter.h"
#include "remote/measure.h"
#include "remote/partial.h"
#include "remote/scan.h"
#include "remote/wrapper.h"

/* A fetched column of the current batch, and its place in a row */
typedef struct Field
{
	const Datum *values;
	const bool *nulls;
	int position;
} Field;

/* Without the conditions that the server does not suit */
static HwcRemoteQuery
query_to_send(const HwcRemoteScan *scan)
{
	HwcRemoteQuery query = scan->query;
	ListCell *condition;
	ListCell *needs;

	if (query.optional == NIL)
		return query;
	query.conditions = NIL;
	forboth(condition, scan->query.conditions, needs, query.optional)
		if (lfirst_int(needs) <= (int) scan->met)
			query.conditions = lappend(query.conditions, lfirst(condition));
	return query;
}

HwcConnection *
hwc_remote_scan_connection(const HwcRemoteScan *scan)
{
	return hwc_connection_get(scan->plan->fs_server,
							  OidIsValid(scan->query.user) ? scan->query.user : GetUserId());
}

static void
require_needs_met(const HwcRemoteScan *scan, const HwcConnection *connection)
{
	if (scan->met >= scan->query.needs)
		return;
	ResetPlanCache();
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("the encoding or locale of server \"%s\" has changed since the query was planned",
			   connection->server_name),
		errhint("Run the query again."));
}

void
hwc_remote_scan_start(HwcRemoteScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->work);
	HwcConnection *connection = hwc_remote_scan_connection(scan);
	HwcRemoteQuery query;
	char *question;

	scan->met = hwc_shipping_met(connection);
	require_needs_met(scan, connection);
	query = query_to_send(scan);
	question = scan->types_known ? NULL : hwc_declared_question(&query);
	scan->types_known = question == NULL;

	/* With one row more than the limit, the end comes in the same packet. */
	hwc_cursor_ask_and_open(
		scan->cursor, connection, question,
		hwc_deparse_query(&query, scan->converted, scan->state->ss.ps.ps_ExprContext),
		query.limit > 0 ? query.limit + 1 : scan->fetch_size);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(scan->work);

	scan->started = true;
	scan->batches = 0;
	scan->filter_sent = false;
}

/* The query went out in the hope that all types are as declared. */
static void
learn_types(HwcRemoteScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->state->ss.ps.state->es_query_cxt);
	HwcRemoteQuery query = query_to_send(scan);
	const HwcReply *answer = hwc_cursor_answer(scan->cursor);

	scan->converted = hwc_declared_otherwise(&query, answer, scan->cursor->reader.connection);
	scan->types_known = true;
	MemoryContextSwitchTo(caller);
	if (scan->converted != NIL)
		hwc_remote_scan_start(scan);
}

/* A Bloom filter has to be smaller than the rows, expected or seen, of which it saves some. */
static void
send_filter_if_it_pays(HwcRemoteScan *scan)
{
	const HwcKeyFilter *filter = scan->filter;
	const Plan *plan = &scan->plan->scan.plan;
	double size = filter->bloom ? (double) filter->bloom_words * sizeof(uint64) : 0;
	MemoryContext caller;
	StringInfoData bytes;

	/* Equal strings hash differently in another encoding. */
	if (scan->filter_has_strings && scan->met < HWC_SHIP_IF_SAME_ENCODING)
		return;
	if (size > Max(plan->plan_rows * plan->plan_width, (double) scan->cursor->bytes) ||
		size > (double) MaxAllocSize / 4)
		return;
	caller = MemoryContextSwitchTo(scan->work);
	initStringInfo(&bytes);
	hwc_filter_write(&bytes, filter, scan->filter_columns);
	hwc_cursor_filter(scan->cursor, &bytes);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(scan->work);

	scan->filter_sent = true;
	scan->filter_kind = filter->bloom ? "bloom" : "range";
}

void
hwc_remote_scan_await(HwcRemoteScan *scan)
{
	if (!scan->types_known)
		learn_types(scan);
	if (scan->filter && scan->filter->active && !scan->filter_sent &&
		hwc_cursor_is_open(scan->cursor))
		send_filter_if_it_pays(scan);
	hwc_cursor_await(scan->cursor);
}

static HwcBatch *
next_remote_batch(HwcRemoteScan *scan)
{
	HwcDecoder *decoder = scan->cursor->decoder;
	HwcBatch *batch = &decoder->batch;

	if (!scan->started)
	{
		hwc_remote_scan_start(scan);
		if (scan->merge)
			hwc_shards_start_merged(scan->merge);
	}
	if (scan->yields && hwc_cursor_would_wait(scan->cursor))
		return NULL;
	hwc_remote_scan_await(scan);

	if (!scan->replaying && (batch = hwc_cursor_next(scan->cursor)) != NULL)
	{
		hwc_partial_build_states(scan->query.states, batch, &decoder->scratch);
		scan->batches++;
	}
	scan->replaying = false;
	scan->exhausted = batch == NULL;
	scan->rows += batch ? batch->nrows : 0;
	return batch;
}

/* The columns of a join or grouping as they are sent */
static TupleDesc
describe_outputs(const HwcRemoteQuery *query)
{
	TupleDesc desc = ExecTypeFromExprList(query->outputs);
	ListCell *cell;

	foreach(cell, query->outputs)
	{
		const Var *var = lfirst(cell);

		namestrcpy(&TupleDescAttr(desc, foreach_current_index(cell))->attname,
				   IsA(var, Var)
					   ? get_attname(hwc_query_table(query, var->varno), var->varattno, false)
					   : "?column?");
	}
	return desc;
}

static void
begin(ForeignScanState *state, int eflags)
{
	HwcRemoteScan *scan = state->fdw_state = palloc0(sizeof(HwcRemoteScan));
	TupleTableSlot *slot = state->ss.ss_ScanTupleSlot;
	bool of_table = state->ss.ss_currentRelation != NULL;
	int nfields;
	ListCell *cell;

	scan->state = state;
	scan->plan = (ForeignScan *) state->ss.ps.plan;
	scan->query = hwc_query_unpack(scan->plan->fdw_private);
	foreach(cell, scan->query.outputs)
		scan->attributes =
			lappend_int(scan->attributes, of_table ? lfirst_node(Var, cell)->varattno
												   : foreach_current_index(cell) + 1);
	scan->fetch_size = hwc_table_options(linitial_oid(scan->query.tables)).fetch_size;
	scan->met = HWC_SHIP_IF_SAME_LOCALE;
	scan->cursor = hwc_cursor_create(
		of_table ? slot->tts_tupleDescriptor : describe_outputs(&scan->query), scan->attributes);
	scan->work =
		AllocSetContextCreate(CurrentMemoryContext, "hwc remote request", ALLOCSET_DEFAULT_SIZES);

	/* The last outputs only go into the states of partial aggregates. */
	nfields = list_length(scan->attributes) - list_length(scan->query.states);
	scan->fields = palloc(sizeof(Field) * nfields);
	scan->fields_end = scan->fields + nfields;
	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);
	if (scan->query.order != NIL)
		hwc_shards_note_sorted_scan();
}

/* All that is rare, kept apart so that next_row() stays small. */
static pg_noinline bool
prepare_rows(HwcRemoteScan *scan)
{
	const HwcDecoder *decoder = scan->cursor->decoder;
	const HwcBatch *batch = next_remote_batch(scan);

	scan->next_row = 0;
	scan->nrows = batch ? batch->nrows : 0;
	for (int i = 0; batch && i < scan->fields_end - scan->fields; i++)
	{
		static const bool no_nulls[HWC_BATCH_ROWS] = {false};
		int c = decoder->columns[i].position;
		const HwcColumn *column = &batch->columns[c];

		scan->fields[i] = (Field){column->values, column->nulls ? column->nulls : no_nulls, c};
	}
	return batch != NULL;
}

static TupleTableSlot *
next_row(ForeignScanState *state)
{
	HwcRemoteScan *scan = state->fdw_state;
	TupleTableSlot *slot = state->ss.ss_ScanTupleSlot;
	Datum *values = slot->tts_values;
	bool *nulls = slot->tts_isnull;
	Size row;

	/* Someone may have materialised the previous row. */
	if (unlikely(TTS_SHOULDFREE(slot)))
		ExecClearTuple(slot);
	if (unlikely(scan->next_row == scan->nrows) && !prepare_rows(scan))
		return ExecClearTuple(slot);

	row = scan->next_row++;
	for (const Field *field = scan->fields, *end = scan->fields_end; field < end; field++)
	{
		Size position = field->position;

		values[position] = field->values[row];
		nulls[position] = field->nulls[row];
	}
	slot->tts_flags &= ~TTS_FLAG_EMPTY;
	slot->tts_nvalid = (AttrNumber) slot->tts_tupleDescriptor->natts;
	return slot;
}

static void
rescan(ForeignScanState *state)
{
	HwcRemoteScan *scan = state->fdw_state;

	scan->nrows = scan->next_row = 0;
	scan->exhausted = false;
	if (scan->has_stage)
		hwc_stage_reset(&scan->stage);

	/* A whole result in one batch is still at hand. */
	scan->started &= state->ss.ps.chgParam == NULL && scan->cursor->ended && scan->batches <= 1 &&
					 !scan->filter_sent;
	scan->replaying = scan->started && scan->batches == 1;
	hwc_cursor_close(scan->cursor);
}

static void
end(ForeignScanState *state)
{
	HwcRemoteScan *scan = state->fdw_state;

	hwc_cursor_close(scan->cursor);
	hwc_totals[HWC_OP_REMOTE].executions += scan->cursor->sql != NULL;
	hwc_totals[HWC_OP_REMOTE].rows += scan->rows;
}

static void
explain(ForeignScanState *state, ExplainState *es)
{
	HwcRemoteScan *scan = state->fdw_state;
	const HwcCursor *cursor = scan->cursor;
	HwcRemoteQuery query = query_to_send(scan);
	bool of_table = state->ss.ss_currentRelation != NULL;

	/* Core names no table for a join or grouping. */
	if (!of_table)
		ExplainPropertyText("Server", GetForeignServer(scan->plan->fs_server)->servername, es);
	if (es->verbose || es->analyze || !of_table || query.order != NIL)
		ExplainPropertyText("Remote SQL", hwc_deparse_query(&query, scan->converted, NULL), es);
	if (!es->analyze || cursor->sql == NULL)
		return;
	ExplainPropertyText("Transport", cursor->rdma_bytes > 0 ? "rdma" : "tcp", es);
	ExplainPropertyText("Transport Reason", cursor->transport_reason, es);
	if (scan->filter_kind)
		ExplainPropertyText("Remote Key Filter", scan->filter_kind, es);
	ExplainPropertyInteger("Bytes Received", NULL, cursor->bytes, es);
	if (es->timing)
		ExplainPropertyFloat("Wait Time", "ms", cursor->reader.wait_ns / 1e6, 3, es);
}

static HwcBatch *
produce(HwcSource *source, bool eager)
{
	HwcRemoteScan *scan = (HwcRemoteScan *) source;
	HwcBatch *batch;

	while ((batch = hwc_stage_next(&scan->stage, eager)) == NULL &&
		   (batch = next_remote_batch(scan)) != NULL)
		hwc_stage_feed(&scan->stage, batch);
	InstrCountFiltered1(scan->state, scan->stage.removed);
	scan->stage.removed = 0;
	return batch;
}

/* Where an output of the scan is among the remote query's columns, or -1. */
static int
remote_column_of(const HwcRemoteScan *scan, const Expr *output)
{
	ListCell *cell;

	foreach(cell, scan->attributes)
		if (IsA(output, Var) && ((const Var *) output)->varattno == lfirst_int(cell))
			return foreach_current_index(cell);
	return -1;
}

static bool
accept_filter(HwcSource *source, HwcKeyFilter *filter, List *keys)
{
	HwcRemoteScan *scan = (HwcRemoteScan *) source;
	ListCell *cell;

	foreach(cell, keys)
	{
		const TargetEntry *output =
			list_nth(scan->plan->scan.plan.targetlist, lfirst_node(Var, cell)->varattno - 1);
		int column = remote_column_of(scan, output->expr);

		if (column < 0 || scan->cursor->decoder->columns[column].form > HWC_FORM_BYTES)
			return false;
		scan->filter_has_strings |= type_is_collatable(lfirst_node(Var, cell)->vartype);
		scan->filter_columns = lappend_int(scan->filter_columns, column);
	}
	scan->filter = filter;
	return true;
}

static HwcSource *
as_source(PlanState *state, bool hoist_stable)
{
	Node *exprs = (Node *) list_make2(state->plan->targetlist, state->plan->qual);
	List *outputs = NIL;
	HwcRemoteScan *scan = hwc_remote_scan_of(state);
	ListCell *cell;

	/* Core has already set up any subplan, and would run volatile calls in another order. */
	if (scan == NULL || hwc_uses_special_columns(exprs) || contain_subplans(exprs) ||
		contain_volatile_functions(exprs))
		return NULL;

	/* The target list may name every column of the table, fetched or not. */
	foreach(cell, state->plan->targetlist)
	{
		Expr *output = lfirst_node(TargetEntry, cell)->expr;

		outputs = lappend(outputs,
						  IsA(output, Var) && remote_column_of(scan, output) < 0 ? NULL : output);
	}
	hwc_stage_init(&scan->stage,
				   hwc_program_create(state, scan->state->ss.ss_ScanTupleSlot->tts_tupleDescriptor,
									  NULL, hoist_stable),
				   state->plan->qual, outputs);
	scan->has_stage = true;
	scan->source = (HwcSource){accept_filter, produce};
	return &scan->source;
}

static bool
is_our_scan(const Plan *plan)
{
	return IsA(plan, ForeignScan) && hwc_is_our_server(((const ForeignScan *) plan)->fs_server);
}

HwcRemoteScan *
hwc_remote_scan_of(const PlanState *state)
{
	const ForeignScanState *foreign = (const ForeignScanState *) state;

	return IsA(state, ForeignScanState) && foreign->fdwroutine->BeginForeignScan == begin
			   ? foreign->fdw_state
			   : NULL;
}

bool
hwc_remote_usage_of(const PlanState *state, HwcRemoteUsage *usage)
{
	const HwcRemoteScan *scan = hwc_remote_scan_of(state);

	if (scan)
		*usage = (HwcRemoteUsage){scan->cursor->bytes, scan->cursor->reader.wait_ns};
	return scan != NULL;
}

void
hwc_foreign_scanning(FdwRoutine *routine)
{
	routine->BeginForeignScan = begin;
	routine->IterateForeignScan = next_row;
	routine->ReScanForeignScan = rescan;
	routine->EndForeignScan = end;
	routine->ExplainForeignScan = explain;
}

void
hwc_foreign_scan_init(void)
{
	hwc_source_hook = as_source;
	hwc_plan_is_source = is_our_scan;
	hwc_shards_init();
}
