/*
 * answers.c
 *	  Runs a scan's query for a batch of keys, and hands out the rows key by key.
 *
 * The server joins the list of keys with the query, as a LATERAL subquery, and tags each row with
 * the number of its key.  So nothing here compares a key with a column, and any condition will do.
 * The remote planner is free to hash the keys and scan the table, if there are many for its size.
 *
 * The rows of one request are kept in work_mem.  If they do not fit, the next takes fewer keys,
 * down to one, which the scan streams as it always does.  The cause may have been a single
 * common key, so requests slowly grow again.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "compat.h"
#include "inspect/harm.h"
#include "plan/retry.h"
#include "remote/fdw/outer_values.h"
#include "remote/fdw/partial.h"
#include "remote/fdw/subqueries.h"
#include "remote/lookups/answers.h"

/* By how much a request shrinks after one whose rows did not fit */
#define SHRINKAGE 8

/* Requests double after so many have fitted, which together cost about as much as one that fails.
 */
#define REQUESTS_TO_GROW 64

typedef struct Row
{
	struct Row *next; /* of the same key */
	NullableDatum fields[FLEXIBLE_ARRAY_MEMBER];
} Row;

typedef struct Answer
{
	Row *first;
	Row *last;
} Answer;

/* One of the values that the query takes from an outer row */
typedef struct KeyPart
{
	ExprState *expr;
	Oid type;
	int16 length;
	bool by_value;
	char alignment;
	Datum *values; /* of each distinct key */
	bool *nulls;
} KeyPart;

typedef struct Answers
{
	HwcRowSupplier supplier;
	HwcRemoteScan *scan;
	HwcReadAhead *ahead;
	const Bitmapset *parameters;
	bool is_always_run;
	int span;	  /* the most outer rows for a request; 0 if keys cannot be batched at all */
	int requests; /* since that changed */
	bool has_shrunk;

	/* Set up at the first request */
	List *keys;
	KeyPart *parts;
	bool may_raise;			 /* for a key that would not have been looked up */
	HwcResultReader *tagged; /* reads the scan's columns, and then the key's number */
	int nfields;
	HwcBatch batch;
	MemoryContext context;

	/* The last request was for the rows up to "end" of this batch of the loop's. */
	uint64 outer_batch;
	int end;
	int *key_of_row;
	Answer *answers;
	Size size; /* of their rows */
	const Row *next;
} Answers;

static bool
find_keys(Node *node, Answers *answers)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Param) && !hwc_is_computed_key(node))
		return expression_tree_walker(node, find_keys, answers);
	if (bms_overlap(hwc_executor_parameters(node), answers->parameters))
		answers->keys = list_append_unique(answers->keys, node);
	return false;
}

/* The server may evaluate a condition on other rows than it would for a single key. */
static bool
may_join_with_keys(const HwcRemoteQuery *query, const Bitmapset *parameters)
{
	HwcRemoteQuery rest = *query;
	ListCell *cell;

	foreach(cell, query->conditions)
		if (!IsA(lfirst(cell), JoinExpr) && hwc_may_raise(lfirst(cell)))
			return false;

	/* An aggregate of nothing but keys would belong to the query around this one. */
	rest.conditions = NIL;
	rest.from = NULL;
	return !bms_overlap(hwc_executor_parameters((Node *) hwc_query_expressions(&rest)), parameters);
}

static HwcResultReader *
create_tagged_reader(const HwcRemoteScan *scan)
{
	int natts = scan->desc->natts;
	TupleDesc desc = CreateTemplateTupleDesc(natts + 1);

	for (int a = 1; a <= natts; a++)
		TupleDescCopyEntry(desc, (AttrNumber) a, scan->desc, (AttrNumber) a);
	TupleDescInitEntry(desc, (AttrNumber) (natts + 1), "key", INT8OID, -1, 0);
	TupleDescFinalize(desc);
	return hwc_result_reader_create(desc, lappend_int(list_copy(scan->attributes), natts + 1));
}

/* Returns false if the query cannot be run for a list of keys. */
static bool
set_up(Answers *answers)
{
	HwcRemoteScan *scan = answers->scan;
	HwcRemoteQuery rest = scan->query;
	Node *evaluated;
	ListCell *cell;

	find_keys((Node *) hwc_query_expressions(&scan->query), answers);
	answers->parts = palloc(sizeof(KeyPart) * list_length(answers->keys));
	foreach(cell, answers->keys)
	{
		KeyPart *part = &answers->parts[foreach_current_index(cell)];

		*part = (KeyPart){.expr = ExecInitExpr(lfirst(cell), &scan->state->ss.ps),
						  .type = exprType(lfirst(cell))};
		get_typlenbyvalalign(part->type, &part->length, &part->by_value, &part->alignment);
		if (!OidIsValid(get_array_type(part->type)))
			return false;
	}
	rest.conditions = answers->keys;
	rest.from = NULL;
	evaluated = (Node *) hwc_query_expressions(&rest);
	answers->may_raise = !hwc_expr_is_harmless_given(evaluated, hwc_executor_parameters(evaluated));

	answers->tagged = create_tagged_reader(scan);
	answers->nfields = hwc_remote_scan_width(scan);
	answers->batch.columns = palloc0(sizeof(HwcColumn) * scan->desc->natts);
	for (int f = 0; f < answers->nfields; f++)
		answers->batch.columns[answers->tagged->columns[f].position] =
			(HwcColumn){.values = palloc(sizeof(Datum) * HWC_BATCH_ROWS),
						.nulls = palloc(sizeof(bool) * HWC_BATCH_ROWS)};
	answers->context =
		AllocSetContextCreate(CurrentMemoryContext, "hwc look-ups", ALLOCSET_DEFAULT_SIZES);
	return may_join_with_keys(&scan->query, answers->parameters);
}

/* Evaluates the key of the row that the parameters are set for.  Returns its hash. */
static uint32
evaluate_key(const Answers *answers, int key)
{
	uint32 hash = 0;

	for (int p = 0; p < list_length(answers->keys); p++)
	{
		KeyPart *part = &answers->parts[p];
		Datum value =
			ExecEvalExpr(part->expr, answers->scan->state->ss.ps.ps_ExprContext, &part->nulls[key]);

		if (part->nulls[key])
			continue;
		part->values[key] = datumCopy(value, part->by_value, part->length);
		hash = hash_combine(hash, datum_image_hash(value, part->by_value, part->length));
	}
	return hash;
}

static bool
are_same_key(const Answers *answers, int a, int b)
{
	for (int p = 0; p < list_length(answers->keys); p++)
	{
		const KeyPart *part = &answers->parts[p];

		if (part->nulls[a] != part->nulls[b] ||
			(!part->nulls[a] &&
			 !datum_image_eq(part->values[a], part->values[b], part->by_value, part->length)))
			return false;
	}
	return true;
}

/* Numbers the distinct keys of the outer rows from the current one to "end", and counts them. */
static int
collect_keys(Answers *answers, int end)
{
	const HwcReadAhead *ahead = answers->ahead;
	int nrows = end - ahead->current;
	uint32 nslots = 2 * nrows;
	int *slots = palloc0(sizeof(int) * nslots); /* a key's number plus one */
	int nkeys = 0;

	for (int p = 0; p < list_length(answers->keys); p++)
	{
		answers->parts[p].values = palloc0(sizeof(Datum) * nrows);
		answers->parts[p].nulls = palloc(sizeof(bool) * nrows);
	}
	answers->key_of_row = palloc(sizeof(int) * end);
	for (int row = ahead->current; row < end; row++)
	{
		uint32 slot;

		hwc_read_ahead_set_parameters(ahead, row);
		slot = evaluate_key(answers, nkeys) % nslots;
		while (slots[slot] > 0 && !are_same_key(answers, slots[slot] - 1, nkeys))
			slot = (slot + 1) % nslots;
		if (slots[slot] == 0)
			slots[slot] = ++nkeys;
		answers->key_of_row[row] = slots[slot] - 1;
	}
	hwc_read_ahead_set_parameters(ahead, ahead->current);
	return nkeys;
}

static HwcKeyBatch
as_arrays(const Answers *answers, int nkeys)
{
	HwcKeyBatch batch = {.keys = answers->keys, .count = nkeys};

	for (int p = 0; p < list_length(answers->keys); p++)
	{
		const KeyPart *part = &answers->parts[p];
		ArrayType *array =
			construct_md_array(part->values, part->nulls, 1, &nkeys, (int[]){1}, part->type,
							   part->length, part->by_value, part->alignment);

		batch.arrays = lappend(batch.arrays, makeConst(get_array_type(part->type), -1,
													   get_typcollation(part->type), -1,
													   PointerGetDatum(array), false, false));
	}
	return batch;
}

static void
keep_row(Answers *answers, const HwcBatch *batch, int r, int nkeys)
{
	TupleDesc desc = answers->scan->state->ss.ss_ScanTupleSlot->tts_tupleDescriptor;
	const HwcColumn *tags = &batch->columns[answers->scan->desc->natts];
	int64 tag = hwc_is_null(tags, r) ? 0 : DatumGetInt64(tags->values[r]);
	Row *row = palloc(offsetof(Row, fields) + sizeof(NullableDatum) * answers->nfields);
	Answer *answer;

	if (tag < 1 || tag > nkeys)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("the remote server has sent a row for a key that it was not given"));
	row->next = NULL;
	for (int f = 0; f < answers->nfields; f++)
	{
		int position = answers->tagged->columns[f].position;
		const HwcColumn *column = &batch->columns[position];
		const FormData_pg_attribute *attribute = TupleDescAttr(desc, position);

		row->fields[f] = (NullableDatum){.isnull = hwc_is_null(column, r)};
		if (!row->fields[f].isnull)
			row->fields[f].value =
				datumCopy(column->values[r], attribute->attbyval, attribute->attlen);
	}
	answer = &answers->answers[tag - 1];
	*(answer->last ? &answer->last->next : &answer->first) = row;
	answer->last = row;
}

/* Stops early if the rows do not fit. */
static void
receive_rows(void *argument)
{
	Answers *answers = argument;
	HwcRemoteScan *scan = answers->scan;
	Size before = MemoryContextMemAllocated(answers->context, false);

	for (answers->size = 0; answers->size <= (Size) work_mem * 1024;)
	{
		HwcBatch *batch;
		MemoryContext caller;

		hwc_remote_scan_await(scan);
		if ((batch = hwc_cursor_next(scan->cursor)) == NULL)
			return;
		hwc_partial_build_states(scan->query.states, batch, &answers->tagged->scratch);
		hwc_result_reader_flatten(answers->tagged);
		caller = MemoryContextSwitchTo(answers->context);
		for (int r = 0; r < batch->nrows; r++)
			keep_row(answers, batch, r, scan->keys->count);
		MemoryContextSwitchTo(caller);
		answers->size = MemoryContextMemAllocated(answers->context, false) - before;
	}
}

static bool
can_catch_errors(void)
{
	return !IsInParallelMode() && hwc_server_allows_retry();
}

/*
 * Returns false if the rows do not fit, if the server's encoding lacks a character of some key, or
 * after an error.  That may come from a remote view, for a key that the loop will never get to.
 */
static bool
request_rows(Answers *answers, const HwcKeyBatch *keys)
{
	HwcRemoteScan *scan = answers->scan;
	HwcResultReader *plain = scan->cursor->result;
	bool succeeded;

	scan->cursor->result = answers->tagged;
	scan->keys = keys;
	succeeded = hwc_remote_scan_send_keys(scan);
	if (succeeded && can_catch_errors())
		succeeded = hwc_attempt(receive_rows, answers) == NULL;
	else if (succeeded)
		receive_rows(answers);
	hwc_cursor_close(scan->cursor);
	scan->cursor->result = plain;
	scan->keys = NULL;
	return succeeded && answers->size <= (Size) work_mem * 1024;
}

static bool
find(HwcRowSupplier *supplier)
{
	Answers *answers = (Answers *) supplier;
	const HwcReadAhead *ahead = answers->ahead;

	if (answers->outer_batch != ahead->batch || ahead->current >= answers->end)
		return false;
	answers->next = answers->answers[answers->key_of_row[ahead->current]].first;
	return true;
}

static void
set_span(Answers *answers, int span)
{
	answers->span = span;
	answers->requests = 0;
}

static bool
fetch(HwcRowSupplier *supplier)
{
	Answers *answers = (Answers *) supplier;
	const HwcReadAhead *ahead = answers->ahead;
	MemoryContext caller = CurrentMemoryContext;
	HwcKeyBatch keys;
	int nrows;

	if (++answers->requests > REQUESTS_TO_GROW)
		set_span(answers, Min(answers->span * 2, HWC_MAX_ROWS_AHEAD));
	nrows = Min(answers->span, ahead->nrows - ahead->current);
	if (nrows > 1 && answers->parts == NULL)
	{
		MemoryContextSwitchTo(answers->scan->state->ss.ps.state->es_query_cxt);
		if (!set_up(answers))
			nrows = answers->span = 0;
		MemoryContextSwitchTo(caller);
	}
	if (nrows <= 1 || (!can_catch_errors() && !hwc_loop_reaches_all(ahead)) ||
		(answers->may_raise && !(answers->is_always_run && hwc_loop_reaches_all(ahead))))
		return false;

	answers->end = 0;
	MemoryContextReset(answers->context);
	MemoryContextSwitchTo(answers->context);
	keys = as_arrays(answers, collect_keys(answers, ahead->current + nrows));
	answers->answers = palloc0(sizeof(Answer) * keys.count);
	MemoryContextSwitchTo(caller);
	if (!request_rows(answers, &keys))
	{
		set_span(answers, Max(nrows / SHRINKAGE, 1));
		answers->has_shrunk = true;
		return false;
	}

	/* With many keys the server may scan its table for each request, so those had better be few. */
	if (!answers->has_shrunk && nrows == answers->span &&
		answers->size * HWC_AHEAD_GROWTH <= (Size) work_mem * 1024)
		set_span(answers, Min(nrows * HWC_AHEAD_GROWTH, HWC_MAX_ROWS_AHEAD));
	answers->outer_batch = ahead->batch;
	answers->end = ahead->current + nrows;
	return find(supplier);
}

static HwcBatch *
next_batch(HwcRowSupplier *supplier)
{
	Answers *answers = (Answers *) supplier;
	int n = 0;

	for (; answers->next != NULL && n < HWC_BATCH_ROWS; answers->next = answers->next->next, n++)
		for (int f = 0; f < answers->nfields; f++)
		{
			HwcColumn *column = &answers->batch.columns[answers->tagged->columns[f].position];

			/* A reader may have left another form of the last batch here. */
			column->decimals = NULL;
			column->values[n] = answers->next->fields[f].value;
			column->nulls[n] = answers->next->fields[f].isnull;
		}
	answers->batch.nrows = n;
	return n > 0 ? &answers->batch : NULL;
}

void
hwc_supply_answers(HwcRemoteScan *scan, HwcReadAhead *ahead, const Bitmapset *parameters,
				   bool is_always_run)
{
	Answers *answers = palloc(sizeof(Answers));

	*answers = (Answers){.supplier = {.find = find, .fetch = fetch, .next_batch = next_batch},
						 .scan = scan,
						 .ahead = ahead,
						 .parameters = parameters,
						 .is_always_run = is_always_run,
						 .span = HWC_USUAL_ROWS_AHEAD};
	scan->supplier = &answers->supplier;
}
