/*
 * scan.c
 *	  Runs a remote query: the scan of a foreign table, or a join or grouping that was sent.
 *
 * To core it is a ForeignScan that returns rows.  An hwc parent takes its batches
 * instead, and the plan's filter and target list are then applied here.  The remote
 * query starts when the first row is asked for, since only then are parameters known.
 *
 * A subquery in a condition must not run before a row needs it.  So the scan first reads rows
 * without sending that condition, and only checks them.  As soon as that has run the subquery,
 * or a row has passed without it, the scan starts again with all that can be sent by then.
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

#include "inspect/inspect.h"
#include "remote/client/history.h"
#include "remote/client/pool.h"
#include "remote/fdw/bulk.h"
#include "remote/fdw/declared.h"
#include "remote/fdw/deparse.h"
#include "remote/fdw/identity.h"
#include "remote/fdw/key_ranges.h"
#include "remote/fdw/partial.h"
#include "remote/fdw/scan.h"
#include "remote/fdw/subqueries.h"
#include "remote/filter.h"

/* A fetched column of the current batch, and its place in a row */
typedef struct Field
{
	const Datum *values;
	const bool *nulls;
	int position;
} Field;

static const char *const access_names[] = {[HWC_ACCESS_CURSOR] = "binary cursor",
										   [HWC_ACCESS_COPY] = "binary COPY",
										   [HWC_ACCESS_SELECT] = "binary SELECT"};

uint64 hwc_sorted_remote_scans = 0;
uint64 hwc_batchable_remote_scans = 0;

static TupleTableSlot *next_row(ForeignScanState *state);

static HwcRemoteQuery
query_to_send(const HwcRemoteScan *scan)
{
	HwcRemoteQuery query = scan->query;
	ListCell *cell;

	if (scan->probing)
	{
		query.order = NIL;
		query.lock = LCS_NONE;
	}
	if (scan->omitted != NULL)
		query.limit = 0;
	query.conditions = NIL;
	foreach(cell, scan->query.conditions)
		if (!bms_is_member(foreach_current_index(cell), scan->omitted))
			query.conditions = lappend(query.conditions, lfirst(cell));
	return query;
}

/* Does the remote encoding have all characters of the condition, with its parameters' values? */
static bool
is_encodable(const HwcRemoteScan *scan, Node *condition, const HwcConnection *connection)
{
	HwcRemoteQuery query = {
		.tables = scan->query.tables, .varnos = scan->query.varnos, .from = scan->query.from};

	query.conditions = list_make1(condition);
	return hwc_is_encodable(hwc_deparse_query(&query, NIL, scan->state->ss.ps.ps_ExprContext),
							connection);
}

/*
 * Chooses the conditions that cannot be sent, because the databases differ or because a subquery
 * has not run yet.  Returns the parameters that such subqueries will set.
 */
static Bitmapset *
omit_conditions(HwcRemoteScan *scan, const HwcConnection *connection)
{
	EState *estate = scan->state->ss.ps.state;
	Bitmapset *omitted = NULL;
	Bitmapset *awaited = NULL;

	for (int c = 0; c < list_length(scan->query.optional); c++)
	{
		Node *condition = list_nth(scan->query.conditions, c);
		HwcOptionalCondition terms = hwc_query_optional(&scan->query, c);
		Bitmapset *parameters = terms.may_wait ? hwc_executor_parameters(condition) : NULL;
		bool suits = terms.needs <= Max(scan->met, HWC_SHIP_IF_ENCODABLE);
		bool waits = suits && hwc_subquery_is_pending(parameters, estate);

		if (waits)
			awaited = bms_join(awaited, parameters);

		/* One that is left out may be what keeps a later one from raising an error. */
		if (!suits || waits || (omitted && hwc_may_raise((Expr *) condition)) ||
			(terms.needs > scan->met && !is_encodable(scan, condition, connection)))
			omitted = bms_add_member(omitted, c);
	}

	/* Another set of conditions may use columns whose remote types are not known yet. */
	if (!bms_equal(omitted, scan->omitted))
	{
		MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

		bms_free(scan->omitted);
		scan->omitted = bms_copy(omitted);
		list_free(scan->converted);
		scan->converted = NIL;
		scan->types_known = false;
		MemoryContextSwitchTo(caller);
	}
	return awaited;
}

static HwcConnection *
connection_of(const HwcRemoteScan *scan)
{
	return hwc_connection_get(scan->plan->fs_server, scan->query.user);
}

static char *
sql_of(HwcRemoteScan *scan, const HwcRemoteQuery *query, ExprContext *econtext)
{
	if (scan->write_sql)
		return scan->write_sql(scan, econtext);
	if (scan->keys)
		return hwc_deparse_for_keys(query, scan->converted, scan->keys, econtext);
	return hwc_deparse_query(query, scan->converted, econtext);
}

static void
take_types(HwcRemoteScan *scan, const HwcReply *answer, HwcConnection *connection)
{
	HwcRemoteQuery query = query_to_send(scan);
	List *converted = hwc_declared_otherwise(&query, answer, connection);
	MemoryContext caller = MemoryContextSwitchTo(scan->state->ss.ps.state->es_query_cxt);

	list_free(scan->converted);
	scan->converted = list_copy(converted);
	scan->types_known = true;
	MemoryContextSwitchTo(caller);
}

/*
 * For a server without hwc.  A COPY is costly to take back and a range depends on its column's
 * type, so for those the question is asked at once.  Returns it if it is still to be asked.
 */
static char *
prepare_plain_query(HwcRemoteScan *scan, HwcConnection *connection, char *question)
{
	HwcRemoteQuery query = query_to_send(scan);
	const HwcReply *answer;

	scan->cursor->is_bulk = hwc_remote_scan_is_bulk(scan);
	scan->cursor->is_short = hwc_remote_scan_is_short(scan);
	hwc_remote_scan_bound_keys(scan);
	if (question == NULL ||
		((scan->cursor->is_short || !scan->cursor->is_bulk) && scan->cursor->ranges == NIL))
		return question;
	answer = hwc_connection_ask(connection, question);
	hwc_reply_check(answer, connection->server_name, sql_of(scan, &query, NULL));
	take_types(scan, answer, connection);
	return NULL;
}

/* Does a server with hwc have so few rows to find that frames would not pay? */
static bool
is_short_search(const HwcRemoteScan *scan, const HwcConnection *connection)
{
	return scan->query.searches && scan->query.work.scanned <= scan->fetch_size &&
		   scan->query.lock == LCS_NONE && scan->query.spread == NIL && !scan->query.identifies &&
		   !scan->keys && !scan->probing && !scan->cursor->was_long && !connection->pipe.rdma_ready;
}

static void
send_query(HwcRemoteScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->work);
	HwcRemoteQuery query = query_to_send(scan);
	HwcConnection *connection = connection_of(scan);
	Index varno = scan->plan->scan.scanrelid;
	int first_rows = scan->probing ? 1 : scan->fetch_size;
	char *question;

	/* With one row more than the limit, the end comes in the same packet. */
	if (query.limit > 0)
		first_rows = query.limit + 1;
	if (scan->keys)
		first_rows = PG_INT32_MAX;
	scan->cursor->is_short =
		connection->peer != HWC_PEER_PLAIN && is_short_search(scan, connection);
	scan->types_known &= !scan->types_assumed;
	scan->types_assumed = !scan->types_known && scan->cursor->is_short &&
						  hwc_history_before_query(connection) == InvalidCommandId &&
						  hwc_declared_may_be_assumed(&query);
	question = scan->types_known || scan->types_assumed ? NULL : hwc_declared_question(&query);
	if (connection->peer == HWC_PEER_PLAIN && query.lock == LCS_NONE)
		question = prepare_plain_query(scan, connection, question);
	scan->types_known = question == NULL;
	hwc_history_check(connection, query.tables,
					  ExecRelationIsTargetRelation(scan->state->ss.ps.state, varno) ? varno : 0);
	scan->cursor->locks_as = query.lock != LCS_NONE ? scan->query.user : InvalidOid;
	hwc_cursor_ask_and_open(scan->cursor, connection, question,
							sql_of(scan, &query, scan->state->ss.ps.ps_ExprContext), first_rows);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(scan->work);

	scan->started = true;
	scan->batches = 0;
	if ((scan->filter_sent = scan->cursor->uses_ranges))
		scan->filter_kind = "range";
}

/* Checks rows until the subqueries have run or a row passes.  False if the rows ran out first. */
static bool
probe(HwcRemoteScan *scan, const Bitmapset *awaited)
{
	ExprContext *econtext = scan->state->ss.ps.ps_ExprContext;
	bool yields = scan->yields;
	int64 rows = scan->rows;

	scan->probing = true;
	scan->yields = false;
	send_query(scan);
	do
	{
		ResetExprContext(econtext);
		econtext->ecxt_scantuple = next_row(scan->state);
	} while (!scan->exhausted && !ExecQual(scan->repeatable, econtext) &&
			 hwc_subquery_is_pending(awaited, econtext->ecxt_estate));

	ExecClearTuple(econtext->ecxt_scantuple);
	scan->probing = false;
	scan->yields = yields;
	scan->rows = rows;
	scan->nrows = scan->next_row = 0;
	scan->types_known = false;
	return !scan->exhausted;
}

bool
hwc_remote_scan_send_keys(HwcRemoteScan *scan)
{
	HwcRemoteQuery query = query_to_send(scan);

	if (scan->met < HWC_SHIP_IF_ENCODABLE &&
		!hwc_is_encodable(sql_of(scan, &query, scan->state->ss.ps.ps_ExprContext),
						  connection_of(scan)))
		return false;
	send_query(scan);
	scan->key_batches++;
	scan->keys_sent += scan->keys->count;
	return true;
}

static void
ask_server(HwcRemoteScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->choice);
	HwcConnection *connection = connection_of(scan);
	Bitmapset *awaited;

	scan->met = hwc_shipping_met(connection);
	hwc_shipping_require(scan->query.needs, connection);
	awaited = omit_conditions(scan, connection);
	if (awaited == NULL && scan->supplier && scan->supplier->fetch(scan->supplier))
		scan->supplied = true;
	else if (awaited == NULL || scan->repeatable == NULL)
		send_query(scan);
	else if (probe(scan, awaited))
	{
		omit_conditions(scan, connection);
		send_query(scan);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(scan->choice);
}

void
hwc_remote_scan_start(HwcRemoteScan *scan)
{
	if (scan->supplier && scan->supplier->find(scan->supplier))
		scan->started = scan->supplied = true;
	else
		ask_server(scan);
}

/*
 * The query was sent right behind the question about its columns' types, assuming that all are as
 * declared.  This reads the answer, and sends the query again if some have to be converted.
 */
static void
learn_types(HwcRemoteScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->work);
	const HwcReply *answer = hwc_cursor_answer(scan->cursor);

	take_types(scan, answer, scan->cursor->reader.connection);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(scan->work);
	if (scan->converted != NIL)
		send_query(scan);
}

/* A join's Bloom filter is sent only if it is smaller than the result, as estimated or as seen. */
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
	if (scan->supplied)
		return;
	if (!scan->types_known && !scan->cursor->ended)
		learn_types(scan);
	if (scan->filter && scan->filter->active && !scan->filter_sent && !scan->cursor->plain &&
		!scan->keys && hwc_cursor_is_open(scan->cursor))
		send_filter_if_it_pays(scan);
	hwc_cursor_await(scan->cursor);

	/* A short search has had too many rows, or an error that frames or a conversion may avoid. */
	if (!scan->cursor->ended && !hwc_cursor_is_open(scan->cursor))
	{
		send_query(scan);
		hwc_remote_scan_await(scan);
	}
}

/* A Merge Append needs a first row from every member, so the first to start starts the others. */
static void
start_merged_scans(MergeAppendState *merge)
{
	for (int m = -1; (m = bms_next_member(merge->ms_valid_subplans, m)) >= 0;)
	{
		HwcRemoteScan *scan = hwc_remote_scan_of(merge->mergeplans[m]);

		/* See hwc_rehashes_subquery(). */
		if (merge->mergeplans[m]->chgParam != NULL && merge->mergeplans[m]->subPlan != NIL)
			continue;
		if (scan && merge->mergeplans[m]->chgParam != NULL)
			ExecReScan(merge->mergeplans[m]);
		if (scan && !scan->started && hwc_connection_is_idle(connection_of(scan)))
			hwc_remote_scan_start(scan);
	}
}

static HwcBatch *
next_remote_batch(HwcRemoteScan *scan)
{
	HwcResultReader *result = scan->cursor->result;
	HwcBatch *batch = &result->batch;

	if (!scan->started)
	{
		hwc_remote_scan_start(scan);
		if (scan->merge)
			start_merged_scans(scan->merge);
	}
	if (scan->yields && !scan->supplied && hwc_cursor_would_wait(scan->cursor))
		return NULL;
	hwc_remote_scan_await(scan);

	if (scan->supplied)
		batch = scan->supplier->next_batch(scan->supplier);
	else if (!scan->replaying && (batch = hwc_cursor_next(scan->cursor)) != NULL)
	{
		hwc_partial_build_states(scan->query.states, batch, &result->scratch);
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
				   IsA(var, Var) && query->spread == NIL
					   ? get_attname(hwc_query_table(query, var->varno), var->varattno, false)
					   : "?column?");
	}
	return desc;
}

/* The leading local conditions that have no effect, if a subquery's result is among them */
static ExprState *
init_repeatable_conditions(ForeignScanState *state)
{
	List *conditions = NIL;
	ListCell *cell;

	foreach(cell, state->ss.ps.plan->qual)
	{
		if (contain_volatile_functions(lfirst(cell)) || contain_subplans(lfirst(cell)))
			break;
		conditions = lappend(conditions, lfirst(cell));
	}
	if (hwc_executor_parameters((Node *) conditions) == NULL)
		return NULL;
	return ExecInitQual(conditions, &state->ss.ps);
}

/* Can one of the query's expressions raise an error?  None in FROM can; see plan_join.c. */
static bool
computes(HwcRemoteQuery query)
{
	query.from = NULL;
	return contain_leaked_vars((Node *) hwc_query_expressions(&query));
}

int
hwc_remote_scan_width(const HwcRemoteScan *scan)
{
	return (int) (scan->fields_end - scan->fields);
}

static void
begin(ForeignScanState *state, int eflags)
{
	HwcRemoteScan *scan = state->fdw_state = palloc0(sizeof(HwcRemoteScan));
	TupleTableSlot *slot = state->ss.ss_ScanTupleSlot;
	bool of_table = state->ss.ss_currentRelation != NULL;
	TupleDesc desc = slot->tts_tupleDescriptor;
	int nfields;
	ListCell *cell;

	scan->state = state;
	scan->plan = (ForeignScan *) state->ss.ps.plan;
	scan->query = hwc_query_of_plan(scan->plan);

	/* A cursor may be read by another role than the one that opened it. */
	if (!OidIsValid(scan->query.user))
		scan->query.user = GetUserId();
	foreach(cell, scan->query.outputs)
		scan->attributes =
			lappend_int(scan->attributes, of_table ? lfirst_node(Var, cell)->varattno
												   : foreach_current_index(cell) + 1);
	nfields = list_length(of_table ? scan->attributes : scan->plan->fdw_scan_tlist);
	if (scan->query.identifies)
	{
		nfields -= 2;
		lfirst_int(list_nth_cell(scan->attributes, nfields)) = desc->natts + 1;
		llast_int(scan->attributes) = desc->natts + 2;
		desc = hwc_identity_describe(desc);
	}
	hwc_history_add_scan();
	scan->fetch_size = hwc_table_options(linitial_oid(scan->query.tables)).fetch_size;
	scan->repeatable = init_repeatable_conditions(state);
	scan->desc = of_table ? desc : describe_outputs(&scan->query);
	scan->cursor = hwc_cursor_create(scan->desc, scan->attributes);
	scan->cursor->computes = computes(scan->query);
	scan->work =
		AllocSetContextCreate(CurrentMemoryContext, "hwc remote request", ALLOCSET_DEFAULT_SIZES);
	scan->choice =
		AllocSetContextCreate(CurrentMemoryContext, "hwc remote start", ALLOCSET_SMALL_SIZES);

	/* The last outputs only go into the states of partial aggregates, or are the identity. */
	scan->fields = palloc(sizeof(Field) * nfields);
	scan->fields_end = scan->fields + nfields;
	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);
	if (scan->query.order != NIL)
		hwc_sorted_remote_scans++;
	hwc_batchable_remote_scans += scan->query.may_batch;
}

/* Takes the next batch.  This is kept out of line so that next_row() stays small. */
static pg_noinline bool
prepare_rows(HwcRemoteScan *scan)
{
	HwcResultReader *result = scan->cursor->result;
	const HwcBatch *batch = next_remote_batch(scan);

	scan->next_row = 0;
	scan->nrows = batch ? batch->nrows : 0;
	if (batch == NULL)
		return false;
	if (!scan->supplied)
		hwc_result_reader_flatten(result);
	for (int i = 0; i < scan->fields_end - scan->fields; i++)
	{
		static const bool no_nulls[HWC_BATCH_ROWS] = {false};
		int c = result->columns[i].position;
		const HwcColumn *column = &batch->columns[c];

		scan->fields[i] = (Field){.values = column->values,
								  .nulls = column->nulls ? column->nulls : no_nulls,
								  .position = c};
	}
	return true;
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
	if (unlikely(scan->query.identifies))
		return hwc_identity_attach(slot, &scan->cursor->result->batch, (int) row);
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

	/* If the result fitted in one batch and cannot have changed, return that batch again. */
	scan->started &= state->ss.ps.chgParam == NULL && scan->cursor->ended && scan->batches <= 1 &&
					 !scan->filter_sent && !scan->supplied;
	scan->supplied = false;
	scan->replaying = scan->started && scan->batches == 1;
	hwc_cursor_close(scan->cursor);
}

static void
end(ForeignScanState *state)
{
	HwcRemoteScan *scan = state->fdw_state;

	hwc_cursor_close(scan->cursor);
	hwc_totals_of(HWC_REMOTE_TOTALS)->executions += scan->cursor->sql != NULL;
	hwc_totals_of(HWC_REMOTE_TOTALS)->rows += scan->rows;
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
		ExplainPropertyText("Remote SQL", sql_of(scan, &query, NULL), es);
	if (!es->analyze || cursor->sql == NULL)
		return;
	if (cursor->plain_reason)
	{
		ExplainPropertyText("Remote Access", access_names[cursor->access], es);
		ExplainPropertyText("Remote Access Reason", cursor->plain_reason, es);
	}
	ExplainPropertyText("Transport", cursor->rdma_bytes > 0 ? "rdma" : "tcp", es);
	ExplainPropertyText("Transport Reason", cursor->transport_reason, es);
	if (scan->filter_kind)
		ExplainPropertyText("Remote Key Filter", scan->filter_kind, es);
	if (scan->key_batches > 0)
	{
		ExplainPropertyInteger("Key Batches", NULL, scan->key_batches, es);
		ExplainPropertyInteger("Keys Sent", NULL, scan->keys_sent, es);
	}
	ExplainPropertyInteger("Bytes Received", NULL, cursor->bytes, es);
	if (es->timing)
		ExplainPropertyFloat("Wait Time", "ms", cursor->reader.wait_ns / 1e6, 3, es);
}

static HwcBatch *
produce(HwcSource *source, bool eager)
{
	HwcRemoteScan *scan = (HwcRemoteScan *) source;
	HwcBatch *batch;

	scan->is_eager = eager;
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

	if (filter->stays_local)
		return false;
	foreach(cell, keys)
	{
		const TargetEntry *output =
			list_nth(scan->plan->scan.plan.targetlist, lfirst_node(Var, cell)->varattno - 1);
		int column = remote_column_of(scan, output->expr);

		if (column < 0 || scan->cursor->result->columns[column].decoder.layout > HWC_LAYOUT_BYTES)
			return false;
		scan->filter_has_strings |= type_is_collatable(lfirst_node(Var, cell)->vartype);
		scan->filter_columns = lappend_int(scan->filter_columns, column);
	}
	scan->filter = filter;
	return true;
}

HwcSource *
hwc_remote_scan_as_source(PlanState *state, bool hoist_stable)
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
	hwc_stage_precede_stage(&scan->stage);
	scan->has_stage = true;
	scan->source = (HwcSource){.accept_filter = accept_filter, .produce = produce};
	return &scan->source;
}

HwcRemoteScan *
hwc_remote_scan_of(const PlanState *state)
{
	const ForeignScanState *foreign = (const ForeignScanState *) state;

	return IsA(state, ForeignScanState) && foreign->fdwroutine->BeginForeignScan == begin
			   ? foreign->fdw_state
			   : NULL;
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
