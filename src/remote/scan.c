/*
 * scan.c
 *	  Runs the scan of a foreign table.
 *
 * To core it is a ForeignScan that returns rows.  An hwc parent takes its batches
 * instead, and the plan's filter and target list are then applied here.  The remote
 * query starts when the first row is asked for, since only then are parameters known.
 */
#include "postgres.h"

#include "commands/explain.h"
#include "executor/executor.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "exec/input.h"
#include "plan/inspect.h"
#include "remote/cursor.h"
#include "remote/deparse.h"
#include "remote/filter.h"
#include "remote/measure.h"
#include "remote/shipping.h"
#include "remote/wrapper.h"

/* A fetched column of the current batch, and its place in a row */
typedef struct Field
{
	const Datum *values;
	const bool *nulls;
	int position;
} Field;

typedef struct RemoteScan
{
	HwcSource source;
	ForeignScanState *state;
	ForeignScan *plan;
	List *attributes;
	int limit;
	int fetch_size;
	HwcCursor *cursor;
	MemoryContext work; /* for making one request */
	bool started;
	int64 batches;	 /* since the query was opened */
	bool replaying;	 /* its only batch is to be returned again */
	HwcShipping met; /* what the two databases have in common */
	int64 rows;

	/* For a parent that reads rows */
	Field *fields;
	Field *fields_end;
	int nrows;
	int next_row;

	/* For one that reads batches */
	bool has_stage;
	HwcStage stage;
	HwcKeyFilter *filter;
	List *filter_columns;
	bool filter_has_strings;
	bool filter_sent;
	const char *filter_kind; /* of the last that was */
} RemoteScan;

static char *
remote_sql(const RemoteScan *scan, ExprContext *econtext)
{
	List *conditions = NIL;
	ListCell *condition;
	ListCell *shipping;

	forboth(condition, scan->plan->fdw_exprs, shipping,
			list_nth(scan->plan->fdw_private, HWC_FOREIGN_SHIPPING))
		if (lfirst_int(shipping) <= (int) scan->met)
			conditions = lappend(conditions, lfirst(condition));
	return hwc_deparse_select(scan->state->ss.ss_currentRelation, scan->attributes, conditions,
							  scan->limit, econtext);
}

static void
start_query(RemoteScan *scan)
{
	PlanState *state = &scan->state->ss.ps;
	MemoryContext caller = MemoryContextSwitchTo(scan->work);
	Oid user = HWC_FOREIGN_SCAN_USER(scan->plan, state->state->es_range_table);
	HwcConnection *connection =
		hwc_connection_get(scan->plan->fs_server, OidIsValid(user) ? user : GetUserId());

	if (connection->same_locale)
		scan->met = HWC_SHIP_IF_SAME_LOCALE;
	else if (connection->encoding == GetDatabaseEncoding())
		scan->met = HWC_SHIP_IF_SAME_ENCODING;
	else
		scan->met = HWC_SHIP_ALWAYS;

	/* With one row more than the limit, the end comes in the same packet. */
	hwc_cursor_open(scan->cursor, connection, remote_sql(scan, state->ps_ExprContext),
					scan->limit > 0 ? scan->limit + 1 : scan->fetch_size);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(scan->work);

	scan->started = true;
	scan->batches = 0;
	scan->filter_sent = false;
}

/* A Bloom filter has to be smaller than the rows, expected or seen, of which it saves some. */
static void
send_filter_if_it_pays(RemoteScan *scan)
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

static HwcBatch *
next_remote_batch(RemoteScan *scan)
{
	HwcBatch *batch = &scan->cursor->decoder->batch;

	if (!scan->started)
		start_query(scan);
	if (scan->filter && scan->filter->active && !scan->filter_sent &&
		hwc_cursor_is_open(scan->cursor))
		send_filter_if_it_pays(scan);

	if (!scan->replaying && (batch = hwc_cursor_next(scan->cursor)) != NULL)
		scan->batches++;
	scan->replaying = false;
	scan->rows += batch ? batch->nrows : 0;
	return batch;
}

static void
begin(ForeignScanState *state, int eflags)
{
	RemoteScan *scan = state->fdw_state = palloc0(sizeof(RemoteScan));
	Relation table = state->ss.ss_currentRelation;
	TupleTableSlot *slot = state->ss.ss_ScanTupleSlot;

	scan->state = state;
	scan->plan = (ForeignScan *) state->ss.ps.plan;
	scan->attributes = list_nth(scan->plan->fdw_private, HWC_FOREIGN_ATTRIBUTES);
	scan->limit = intVal(list_nth(scan->plan->fdw_private, HWC_FOREIGN_LIMIT));
	scan->fetch_size = hwc_table_options(RelationGetRelid(table)).fetch_size;
	scan->met = HWC_SHIP_IF_SAME_LOCALE;
	scan->cursor = hwc_cursor_create(RelationGetDescr(table), scan->attributes);
	scan->work =
		AllocSetContextCreate(CurrentMemoryContext, "hwc remote request", ALLOCSET_DEFAULT_SIZES);
	scan->fields = palloc(sizeof(Field) * list_length(scan->attributes));
	scan->fields_end = scan->fields + list_length(scan->attributes);
	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);
}

/* All that is rare, kept apart so that next_row() stays small. */
static pg_noinline bool
prepare_rows(RemoteScan *scan)
{
	const HwcDecoder *decoder = scan->cursor->decoder;
	const HwcBatch *batch = next_remote_batch(scan);

	scan->next_row = 0;
	scan->nrows = batch ? batch->nrows : 0;
	for (int i = 0; batch && i < decoder->ncolumns; i++)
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
	RemoteScan *scan = state->fdw_state;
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
	RemoteScan *scan = state->fdw_state;

	scan->nrows = scan->next_row = 0;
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
	RemoteScan *scan = state->fdw_state;

	hwc_cursor_close(scan->cursor);
	hwc_totals[HWC_OP_REMOTE].executions += scan->cursor->sql != NULL;
	hwc_totals[HWC_OP_REMOTE].rows += scan->rows;
}

static void
explain(ForeignScanState *state, ExplainState *es)
{
	RemoteScan *scan = state->fdw_state;
	const HwcCursor *cursor = scan->cursor;

	if (es->verbose || es->analyze)
		ExplainPropertyText("Remote SQL", remote_sql(scan, NULL), es);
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

/* ExecProcNode for batches */
static HwcBatch *
next_batch(HwcSource *source, bool eager)
{
	RemoteScan *scan = (RemoteScan *) source;
	PlanState *state = &scan->state->ss.ps;
	HwcBatch *batch;

	if (state->chgParam != NULL)
		ExecReScan(state);
	if (state->instrument)
		InstrStartNode(state->instrument);
	while ((batch = hwc_stage_next(&scan->stage, eager)) == NULL &&
		   (batch = next_remote_batch(scan)) != NULL)
		hwc_stage_feed(&scan->stage, batch);
	InstrCountFiltered1(state, scan->stage.removed);
	scan->stage.removed = 0;
	if (state->instrument)
		InstrStopNode(state->instrument, batch ? batch->nrows : 0);
	return batch;
}

/* Where an output of the scan is among the remote query's columns, or -1. */
static int
remote_column_of(const RemoteScan *scan, const Expr *output)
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
	RemoteScan *scan = (RemoteScan *) source;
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
	RemoteScan *scan;
	ListCell *cell;

	/* Core has already set up any subplan, and would run volatile calls in another order. */
	if (!IsA(state, ForeignScanState) ||
		!hwc_is_our_wrapper(((ForeignScanState *) state)->fdwroutine) ||
		hwc_uses_special_columns(exprs) || contain_subplans(exprs) ||
		contain_volatile_functions(exprs))
		return NULL;
	scan = ((ForeignScanState *) state)->fdw_state;

	/* The target list may name every column of the table, fetched or not. */
	foreach(cell, state->plan->targetlist)
	{
		Expr *output = lfirst_node(TargetEntry, cell)->expr;

		outputs = lappend(outputs,
						  IsA(output, Var) && remote_column_of(scan, output) < 0 ? NULL : output);
	}
	hwc_stage_init(&scan->stage,
				   hwc_program_create(state, RelationGetDescr(scan->state->ss.ss_currentRelation),
									  NULL, hoist_stable),
				   state->plan->qual, outputs);
	scan->has_stage = true;
	scan->source = (HwcSource){next_batch, accept_filter};
	return &scan->source;
}

bool
hwc_is_our_wrapper(const FdwRoutine *routine)
{
	return routine->BeginForeignScan == begin;
}

bool
hwc_remote_usage_of(const PlanState *state, HwcRemoteUsage *usage)
{
	const ForeignScanState *foreign = (const ForeignScanState *) state;
	const HwcCursor *cursor;

	if (!IsA(state, ForeignScanState) || !hwc_is_our_wrapper(foreign->fdwroutine))
		return false;
	cursor = ((const RemoteScan *) foreign->fdw_state)->cursor;
	*usage = (HwcRemoteUsage){cursor->bytes, cursor->reader.wait_ns};
	return true;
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
}
