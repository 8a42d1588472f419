/*
 * cursor.c
 *	  Asks for the packets of a remote query, ahead of the one that is being read.
 *
 * Requests start small and single, and grow as their packets are used up.  What the
 * server does in vain for a reader that stops is thus in proportion to what was read,
 * and never more than queue_depth packets.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "compat.h"
#include "remote/client/cursor.h"
#include "remote/client/handshake.h"
#include "remote/client/plain_cursor.h"
#include "remote/client/history.h"
#include "remote/client/pool.h"

#define ROWS_GROWTH 4
#define MAX_PACKET_ROWS (1 << 20)

static void
abandon(void *cursor)
{
	hwc_reader_leave(&((HwcCursor *) cursor)->reader);
}

HwcCursor *
hwc_cursor_create(TupleDesc desc, List *attributes)
{
	HwcCursor *cursor = palloc0(sizeof(HwcCursor));

	cursor->result = hwc_result_reader_create(desc, attributes);
	cursor->context =
		AllocSetContextCreate(CurrentMemoryContext, "hwc remote query", ALLOCSET_SMALL_SIZES);
	cursor->owner = CurrentResourceOwner;
	cursor->on_reset = (MemoryContextCallback){.func = abandon, .arg = cursor};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &cursor->on_reset);
	return cursor;
}

/* Calls hwc_remote_NAME() on the cursor.  "more" is SQL for the other arguments. */
static void
call(HwcCursor *cursor, const char *name, const char *more, const HwcArgument *arguments,
	 int narguments)
{
	char sql[2 * NAMEDATALEN + 128];

	snprintf(sql, sizeof(sql), "SELECT %s.hwc_remote_%s(%d%s)", cursor->reader.connection->schema,
			 name, cursor->reader.number, more);
	hwc_reader_send(&cursor->reader, sql, arguments, narguments, false);
}

static void
request_packet(HwcCursor *cursor)
{
	HwcConnection *connection = cursor->reader.connection;
	char sql[2 * NAMEDATALEN + 128];

	snprintf(sql, sizeof(sql), "SELECT %s.hwc_remote_fetch(%d, %d, %d, " UINT64_FORMAT ")",
			 connection->schema, cursor->reader.number, cursor->rows,
			 connection->options.message_size, hwc_reader_next_request(&cursor->reader));
	hwc_reader_send(&cursor->reader, sql, NULL, 0, true);
	cursor->requested++;
	cursor->rows = Min(cursor->rows * ROWS_GROWTH, MAX_PACKET_ROWS);
}

void
hwc_cursor_open(HwcCursor *cursor, HwcConnection *connection, const char *sql, int first_rows)
{
	hwc_cursor_ask_and_open(cursor, connection, NULL, sql, first_rows);
}

void
hwc_cursor_ask_and_open(HwcCursor *cursor, HwcConnection *connection, const char *question,
						const char *sql, int first_rows)
{
	const HwcResultReader *result = cursor->result;
	CommandId as_of = hwc_history_before_query(connection);
	char more[32] = ", $1, $2";
	StringInfoData types;

	hwc_cursor_close(cursor);
	cursor->plain = NULL;
	cursor->uses_ranges = false;
	MemoryContextReset(cursor->context);
	cursor->sql = MemoryContextStrdup(cursor->context, sql);
	cursor->transport_reason = MemoryContextStrdup(cursor->context, connection->transport_reason);
	cursor->ended = false;
	cursor->at = cursor->end = NULL;
	cursor->requested = cursor->window = 0;
	cursor->rows = Min(first_rows, MAX_PACKET_ROWS);
	if (OidIsValid(cursor->locks_as))
		hwc_connection_get_for_locking(connection->server, cursor->locks_as);
	if (connection->peer == HWC_PEER_PLAIN)
	{
		cursor->plain_reason = MemoryContextStrdup(cursor->context, connection->plain_reason);
		hwc_plain_cursor_open(cursor, connection, question);
		return;
	}

	/* For a few rows, one plain SELECT takes the server less time than a cursor with frames. */
	if (cursor->is_short && !cursor->was_long && as_of == InvalidCommandId)
	{
		hwc_plain_cursor_open(cursor, connection, question);
		return;
	}
	hwc_result_reader_start(cursor->result, connection->encoding);

	initStringInfo(&types);
	for (int c = 0; c < result->ncolumns; c++)
	{
		const HwcDecoder *column = &result->columns[c].decoder;
		bool as_text = hwc_result_column_needs_text(&result->columns[c], connection->same_major);

		pq_sendint32(&types, as_text ? InvalidOid : column->parser.type.type);
		pq_sendint32(&types, column->parser.type.typmod);
	}

	hwc_reader_join(&cursor->reader, connection);
	if (as_of != InvalidCommandId)
		snprintf(more, sizeof(more), ", $1, $2, %u", as_of);
	if (question)
		hwc_reader_send(&cursor->reader, question, NULL, 0, false);
	call(cursor, "open", more,
		 (HwcArgument[]){{.value = sql}, {.value = types.data, .size = types.len}}, 2);
	request_packet(cursor);
	pfree(types.data);
}

/* An overflow or a division by zero in the user's own expression reads the same wherever it ran. */
static bool
is_local_error(const HwcCursor *cursor, const HwcReply *reply)
{
	return cursor->computes && reply->is_error &&
		   ERRCODE_TO_CATEGORY(reply->error.sqlstate) == ERRCODE_DATA_EXCEPTION;
}

void
hwc_cursor_check(const HwcCursor *cursor, const HwcReply *reply)
{
	hwc_reply_check(reply, cursor->reader.connection->server_name,
					is_local_error(cursor, reply) ? NULL : cursor->sql);
}

/*
 * Waits for the next packet, passing over the replies to other requests, such as the one that
 * opened the cursor.  Then asks ahead until the window is full, and widens the window by one.
 */
static void
take_packet(HwcCursor *cursor)
{
	HwcConnection *connection = cursor->reader.connection;
	HwcReply *reply;
	int size = 0;

	if (cursor->requested == 0)
		request_packet(cursor);
	do
	{
		reply = hwc_reader_receive(&cursor->reader);
		hwc_cursor_check(cursor, reply);
	} while ((cursor->at = hwc_reply_packet(reply, &size)) == NULL);
	if (size < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_CURSOR_STATE),
				errmsg("server \"%s\" has lost the query before its end", connection->server_name));
	cursor->end = cursor->at + size;
	cursor->requested--;

	cursor->bytes += size;
	if (reply->over_rdma.data)
		cursor->rdma_bytes += size;
	else if (size > 0 && connection->pipe.rdma_ready)
	{
		hwc_connection_lose_rdma(connection);
		cursor->transport_reason = connection->transport_reason;
	}

	/* Asking ahead is not worth waiting for another reader's replies. */
	while (cursor->requested < cursor->window && hwc_reader_may_send(&cursor->reader))
		request_packet(cursor);

	/* A request that locks rows cannot be cancelled without harm, so none is made in vain. */
	if (cursor->reader.intent == HWC_INTENT_READ)
		cursor->window = Min(cursor->window + 1, connection->queue_depth);
}

static void
require_open(const HwcCursor *cursor)
{
	if (!hwc_cursor_is_open(cursor))
		ereport(ERROR, errcode(ERRCODE_INVALID_CURSOR_STATE),
				errmsg("a remote scan cannot go on after its transaction has ended"));
}

const HwcReply *
hwc_cursor_answer(HwcCursor *cursor)
{
	const HwcReply *reply;

	require_open(cursor);
	reply = hwc_reader_receive(&cursor->reader);
	hwc_reply_check(reply, cursor->reader.connection->server_name, cursor->sql);
	return reply;
}

bool
hwc_cursor_poll(HwcCursor *cursor)
{
	dlist_iter iter;
	int size;

	if (cursor->ended)
		return true;
	require_open(cursor);
	if (cursor->plain)
		return hwc_plain_cursor_poll(cursor);
	if (cursor->requested == 0 && hwc_reader_may_send(&cursor->reader))
		request_packet(cursor);
	if (!hwc_connection_poll(cursor->reader.connection))
		return true;
	dlist_foreach(iter, &cursor->reader.replies)
	{
		const HwcReply *reply = dlist_container(HwcReply, node, iter.cur);

		if (reply->is_error || hwc_reply_packet(reply, &size))
			return true;
	}
	return false;
}

void
hwc_cursor_await(HwcCursor *cursor)
{
	if (cursor->ended)
		return;
	require_open(cursor);
	if (cursor->plain)
		hwc_plain_cursor_await(cursor);
	else
		while (cursor->at == cursor->end)
			take_packet(cursor);
}

HwcBatch *
hwc_cursor_next(HwcCursor *cursor)
{
	HwcBatch *batch;

	CHECK_FOR_INTERRUPTS();
	if (cursor->ended)
		return NULL;
	hwc_cursor_await(cursor);
	batch = cursor->plain ? hwc_plain_cursor_next(cursor)
						  : hwc_result_reader_next(cursor->result, &cursor->at, cursor->end);
	if (batch == NULL)
	{
		cursor->ended = true;
		hwc_reader_leave(&cursor->reader);
	}
	return batch;
}

void
hwc_cursor_filter(HwcCursor *cursor, const StringInfoData *filter)
{
	Assert(cursor->plain == NULL);
	call(cursor, "filter", ", $1", &(HwcArgument){.value = filter->data, .size = filter->len}, 1);
}

void
hwc_cursor_close(HwcCursor *cursor)
{
	/* Otherwise the next cursor of this number, or the end of the transaction, closes it. */
	if (cursor->plain)
		hwc_plain_cursor_close(cursor);
	else if (hwc_cursor_is_open(cursor) && hwc_reader_may_send(&cursor->reader))
		call(cursor, "close", "", NULL, 0);
	hwc_reader_leave(&cursor->reader);
}

HwcCursor *
hwc_cursor_for_text(HwcConnection *connection, const char *sql, int ncolumns)
{
	TupleDesc desc = CreateTemplateTupleDesc(ncolumns);
	List *attributes = NIL;
	HwcCursor *cursor;

	for (int a = 1; a <= ncolumns; a++)
	{
		TupleDescInitEntry(desc, a, NULL, TEXTOID, -1, 0);
		attributes = lappend_int(attributes, a);
	}
	TupleDescFinalize(desc);
	cursor = hwc_cursor_create(desc, attributes);
	hwc_cursor_open(cursor, connection, sql, MAX_PACKET_ROWS);
	return cursor;
}

char *
hwc_batch_text(const HwcBatch *batch, int row, int column)
{
	const HwcColumn *values = &batch->columns[column];

	return hwc_is_null(values, row) ? NULL : TextDatumGetCString(values->values[row]);
}
