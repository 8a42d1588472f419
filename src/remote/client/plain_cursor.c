/*
 * plain_cursor.c
 *	  Reads a query from a server without hwc, as rows in the format of binary COPY.
 *
 * COPY is the fastest way, and may get a parallel plan.  But it cannot be paused: if another
 * reader needs the connection, all remaining rows go to a backlog, and stopping it takes a
 * cancel.  So it is used only for a result that will be read to its end.  Any other is fetched
 * from a remote cursor, in requests that start small and grow, unless it is so short that a
 * SELECT will do.
 *
 * A column that cannot travel in its binary form is turned into text by the query.  COPY does not
 * name its types, so they are asked for beforehand.  A remote cursor is declared on the assumption
 * that they are the local ones, and declared again if its first reply shows otherwise.
 *
 * A FETCH that fails loses the good rows before the error, and the local query might have needed no
 * more than those.  The query is then "replayed" through COPY, which does send them.  That counts
 * only if it begins with the very rows that were read already.  Otherwise the error stands.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_crc32c.h"

#include "codec/layout.h"
#include "kernel/copy_rows.h"
#include "remote/client/plain_cursor.h"
#include "remote/client/backlog.h"

#define ROWS_GROWTH 4
#define MAX_FIRST_ROWS 1024

/* Another kind of request among the FETCHes, which are known by their number of rows */
#define CLOSE_REQUEST (-1)
#define DECLARE_REQUEST 0

typedef struct HwcPlainCursor
{
	StringInfoData buffer; /* for rows that do not lie in a reply as they are needed */
	HwcBacklog backlog;
	char *conditions;  /* a WHERE clause for the cursor's ranges, or empty */
	uint64 writes;	   /* the connection's, when the query was sent */
	bool is_described; /* are the remote types known? */

	/* For FETCH */
	List *requests;		   /* those that are unanswered, oldest first */
	const HwcReply *reply; /* the one whose rows are being read, or NULL */
	int next_row;
	bool is_last_reply;
	int64 rows_fetched;
	int64 bytes_fetched;
	int64 row_size;		/* on average, of the latest rows; 0 before the first */
	pg_crc32c checksum; /* of those bytes */

	/* For COPY */
	bool awaits_header;
	bool is_replay;
	HwcReply failure;	/* the error that led to the replay */
	int64 rows_allowed; /* the replay must fail within these */
} HwcPlainCursor;

static void
refuse(const char *problem)
{
	ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
			errmsg("invalid rows from the remote server: %s", problem));
}

/* Gives up the requests so far.  The next one waits for them, and undoes their error. */
static void
start_over(HwcCursor *cursor, HwcConnection *connection)
{
	HwcPlainCursor *plain = cursor->plain;
	HwcIntent intent = cursor->reader.intent;

	hwc_reader_leave(&cursor->reader);
	hwc_reader_join(&cursor->reader, connection);
	cursor->reader.intent = intent;
	plain->requests = NIL;
	plain->reply = NULL;
	cursor->requested = 0;
}

/* Takes the remote types from a reply.  Returns whether the query has to change for them. */
static bool
learn_types(HwcCursor *cursor, const HwcReply *reply)
{
	bool changed = false;

	for (int c = 0; c < cursor->result->ncolumns; c++)
	{
		HwcResultColumn *column = &cursor->result->columns[c];
		HwcColumnType remote;

		remote.type = hwc_reply_type(reply, c, &remote.typmod);
		if (!column->is_sent_as_text)
			changed |= !hwc_result_column_expect(column, remote);
	}
	cursor->plain->is_described = true;
	return changed;
}

/* Unlike a cast, concat() always calls the type's output function. */
static char *
query_with_conversions(const HwcCursor *cursor)
{
	StringInfoData outputs;
	StringInfoData names;
	bool converts = false;

	initStringInfo(&outputs);
	initStringInfo(&names);
	for (int c = 0; c < cursor->result->ncolumns; c++)
	{
		const char *comma = c > 0 ? ", " : "";

		appendStringInfo(&names, "%sc%d", comma, c);
		if (cursor->result->columns[c].is_sent_as_text)
			appendStringInfo(&outputs, "%sCASE WHEN num_nulls(c%d) = 0 THEN concat(c%d) END", comma,
							 c, c);
		else
			appendStringInfo(&outputs, "%sc%d", comma, c);
		converts |= cursor->result->columns[c].is_sent_as_text;
	}
	if (!converts && !cursor->uses_ranges)
		return cursor->sql;
	return psprintf("SELECT %s FROM (%s) q (%s)%s", outputs.data, cursor->sql, names.data,
					cursor->plain->conditions);
}

/* Asks for the remote types, and waits for them.  Returns whether the query has to change. */
static bool
describe(HwcCursor *cursor)
{
	const HwcReply *reply;

	hwc_reader_send(&cursor->reader, psprintf("SELECT * FROM (%s) q WHERE false", cursor->sql),
					NULL, 0, false);
	reply = hwc_reader_receive(&cursor->reader);
	hwc_cursor_check(cursor, reply);
	return learn_types(cursor, reply);
}

/* A column of another remote type could compare differently there, so it gets no condition. */
static void
write_conditions(HwcCursor *cursor)
{
	HwcPlainCursor *plain = cursor->plain;
	ListCell *cell;

	foreach(cell, cursor->ranges)
	{
		const HwcColumnRange *range = lfirst(cell);

		if (cursor->result->columns[range->column].is_sent_as_text)
			continue;
		plain->conditions =
			psprintf("%s %s c%d BETWEEN %s AND %s", plain->conditions,
					 cursor->uses_ranges ? "AND" : "WHERE", range->column, range->min, range->max);
		cursor->uses_ranges = true;
	}
}

/* Only the piece that is needed next stays in its reply. */
static bool
set_aside(HwcReader *reader, const HwcReply *piece)
{
	HwcBacklog *backlog = &((HwcCursor *) reader)->plain->backlog;

	if (backlog->length == 0 && dlist_is_empty(&reader->replies))
		return false;
	hwc_backlog_add(backlog, &piece->copied);
	return true;
}

/* The connection must be idle, as it is after describe(). */
static void
start_copy(HwcCursor *cursor)
{
	cursor->access = HWC_ACCESS_COPY;
	cursor->plain->awaits_header = true;
	cursor->reader.set_aside = set_aside;
	hwc_pipe_send_copy(
		&cursor->reader.connection->pipe,
		psprintf("COPY (%s) TO STDOUT (FORMAT binary)", query_with_conversions(cursor)));
}

/* The number in the name of the remote cursor that a reader of this number has left open, or 0 */
static int *
portal_of(const HwcReader *reader)
{
	HwcConnection *connection = reader->connection;
	MemoryContext caller = MemoryContextSwitchTo(connection->context);

	while (list_length(connection->portals) <= reader->number)
		connection->portals = lappend_int(connection->portals, 0);
	MemoryContextSwitchTo(caller);
	return &lfirst_int(list_nth_cell(connection->portals, reader->number));
}

static void
send_request(HwcCursor *cursor, const char *sql, int kind)
{
	MemoryContext caller;

	hwc_reader_send(&cursor->reader, sql, NULL, 0, kind > 0);
	caller = MemoryContextSwitchTo(cursor->context);
	cursor->plain->requests = lappend_int(cursor->plain->requests, kind);
	MemoryContextSwitchTo(caller);
}

static void
close_portal(HwcCursor *cursor)
{
	char sql[64];

	if (*portal_of(&cursor->reader) == 0)
		return;
	snprintf(sql, sizeof(sql), "CLOSE hwc_%d", *portal_of(&cursor->reader));
	send_request(cursor, sql, CLOSE_REQUEST);
	*portal_of(&cursor->reader) = 0;
}

/* Requests grow until their rows, to judge by the latest, fill a message. */
static void
request_rows(HwcCursor *cursor)
{
	const HwcPlainCursor *plain = cursor->plain;
	char sql[64];

	if (plain->row_size > 0)
	{
		int64 fitting = cursor->reader.connection->options.message_size / plain->row_size;

		cursor->rows = (int) Max(1, Min((int64) cursor->rows * ROWS_GROWTH, fitting));
	}
	snprintf(sql, sizeof(sql), "FETCH %d FROM hwc_%d", cursor->rows, *portal_of(&cursor->reader));
	send_request(cursor, sql, cursor->rows);
	cursor->requested++;
}

static bool
only_reads(const HwcCursor *cursor)
{
	return Max(cursor->reader.intent, cursor->reader.connection->announced) == HWC_INTENT_READ;
}

static void
declare(HwcCursor *cursor)
{
	static int last_portal = 0;

	cursor->access = HWC_ACCESS_CURSOR;

	/* That CLOSE may fail, which only a request that reads can do without harm. */
	if (only_reads(cursor))
		close_portal(cursor);
	*portal_of(&cursor->reader) = last_portal = last_portal % PG_INT32_MAX + 1;
	send_request(cursor,
				 psprintf("DECLARE hwc_%d NO SCROLL CURSOR FOR %s", last_portal,
						  query_with_conversions(cursor)),
				 DECLARE_REQUEST);
	request_rows(cursor);
}

static void
start_long_query(HwcCursor *cursor)
{
	if (!cursor->is_bulk || !only_reads(cursor))
	{
		declare(cursor);
		return;
	}
	if (!cursor->plain->is_described)
		describe(cursor);
	start_copy(cursor);
}

/* A short result needs no cursor.  If it fills the limit after all, it is read again. */
static void
select_at_once(HwcCursor *cursor)
{
	cursor->access = HWC_ACCESS_SELECT;
	send_request(
		cursor,
		psprintf("SELECT * FROM (%s) q LIMIT %d", query_with_conversions(cursor), MAX_FIRST_ROWS),
		MAX_FIRST_ROWS);
	cursor->requested++;
}

void
hwc_plain_cursor_open(HwcCursor *cursor, HwcConnection *connection, const char *question)
{
	MemoryContext caller = MemoryContextSwitchTo(cursor->context);
	HwcPlainCursor *plain = cursor->plain = palloc0(sizeof(HwcPlainCursor));

	initStringInfo(&plain->buffer);
	hwc_backlog_init(&plain->backlog, cursor->owner);
	INIT_CRC32C(plain->checksum);
	plain->writes = connection->writes;
	cursor->rows = Min(cursor->rows, MAX_FIRST_ROWS);
	plain->conditions = "";
	hwc_result_reader_start_rows(cursor->result, connection->same_major);

	hwc_reader_join(&cursor->reader, connection);
	if (question)
		hwc_reader_send(&cursor->reader, question, NULL, 0, false);
	else if (cursor->ranges != NIL && only_reads(cursor))
	{
		describe(cursor);
		write_conditions(cursor);
	}
	cursor->ranges = NIL;

	if (cursor->is_short && !cursor->was_long && only_reads(cursor))
		select_at_once(cursor);
	else if (question)
		declare(cursor);
	else
		start_long_query(cursor);
	MemoryContextSwitchTo(caller);
}

/* Is it about the statement, the transaction or the server, rather than about a row? */
static bool
is_general_error(const HwcRemoteError *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlstate);

	return category == ERRCODE_CONNECTION_EXCEPTION || category == ERRCODE_TRANSACTION_ROLLBACK ||
		   category == ERRCODE_OPERATOR_INTERVENTION || category == ERRCODE_INVALID_CURSOR_NAME ||
		   category == ERRCODE_INSUFFICIENT_RESOURCES ||
		   category == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE ||
		   category == ERRCODE_INVALID_TRANSACTION_STATE;
}

static const char *
copy_of(const char *string)
{
	return string ? pstrdup(string) : NULL;
}

/* Deals with the error of a FETCH of this many rows. */
static void
recover(HwcCursor *cursor, const HwcReply *reply, int rows)
{
	HwcPlainCursor *plain = cursor->plain;
	const HwcRemoteError *error = &reply->error;

	if (is_general_error(error) || cursor->reader.intent != HWC_INTENT_READ)
		hwc_cursor_check(cursor, reply);
	plain->failure = (HwcReply){.is_error = true,
								.error = {.sqlstate = error->sqlstate,
										  .message = copy_of(error->message),
										  .detail = copy_of(error->detail),
										  .hint = copy_of(error->hint),
										  .context = copy_of(error->context)}};

	/* The cause may be a remote type that has no binary form. */
	start_over(cursor, cursor->reader.connection);
	if (describe(cursor) && plain->rows_fetched == 0)
	{
		declare(cursor);
		return;
	}

	/* A replay would see what has been written since. */
	if (rows == 1 || cursor->reader.connection->writes != plain->writes)
		hwc_cursor_check(cursor, &plain->failure);
	plain->is_replay = true;
	plain->rows_allowed = rows;
	start_copy(cursor);
}

/* Receives the reply to the oldest request, and keeps it if it has rows to read. */
static void
take_reply(HwcCursor *cursor)
{
	HwcPlainCursor *plain = cursor->plain;
	HwcConnection *connection = cursor->reader.connection;
	const HwcReply *reply;
	int kind;

	if (cursor->requested == 0)
		request_rows(cursor);
	reply = hwc_reader_receive(&cursor->reader);
	kind = linitial_int(plain->requests);
	plain->requests = list_delete_first(plain->requests);
	if (kind == DECLARE_REQUEST)
	{
		if (reply->is_error)
			*portal_of(&cursor->reader) = 0;
		hwc_cursor_check(cursor, reply);
	}
	else if (kind == CLOSE_REQUEST)
	{
		/* A rollback has closed the cursor that an earlier reader left behind. */
		if (!reply->is_error)
			return;
		if (reply->error.sqlstate != ERRCODE_UNDEFINED_CURSOR)
			hwc_cursor_check(cursor, reply);
		*portal_of(&cursor->reader) = 0;
		start_over(cursor, connection);
		declare(cursor);
	}
	else if (cursor->access == HWC_ACCESS_SELECT &&
			 (reply->is_error ? !is_general_error(&reply->error)
							  : hwc_reply_count_rows(reply) >= kind))
	{
		cursor->was_long = true;
		plain->is_described = false;
		if (connection->peer != HWC_PEER_PLAIN)
		{
			hwc_reader_leave(&cursor->reader);
			return;
		}
		start_over(cursor, connection);
		start_long_query(cursor);
	}
	else if (reply->is_error)
		recover(cursor, reply, kind);
	else if (!plain->is_described && learn_types(cursor, reply))
	{
		start_over(cursor, connection);
		if (cursor->access == HWC_ACCESS_SELECT)
			select_at_once(cursor);
		else
			declare(cursor);
	}
	else
	{
		cursor->requested--;
		plain->reply = reply;
		plain->next_row = 0;
		plain->is_last_reply = hwc_reply_count_rows(reply) < kind;
	}
}

/* Puts more of the reply's rows at hand.  At its start, asks ahead and widens the window by one. */
static void
take_fetched_rows(HwcCursor *cursor)
{
	HwcPlainCursor *plain = cursor->plain;
	HwcConnection *connection = cursor->reader.connection;
	StringInfo buffer = &plain->buffer;
	int first = plain->next_row;

	resetStringInfo(buffer);
	plain->next_row = hwc_reply_copy_rows(plain->reply, first, buffer);
	plain->rows_fetched += plain->next_row - first;
	plain->bytes_fetched += buffer->len;
	plain->row_size = buffer->len / Max(plain->next_row - first, 1);
	COMP_CRC32C(plain->checksum, buffer->data, buffer->len);
	cursor->bytes += buffer->len;

	if (plain->next_row == hwc_reply_count_rows(plain->reply))
	{
		plain->reply = NULL;
		if (plain->is_last_reply)
			appendBinaryStringInfo(buffer, HWC_COPY_TRAILER, HWC_COPY_TRAILER_SIZE);
	}
	cursor->at = buffer->data;
	cursor->end = buffer->data + buffer->len;

	if (first > 0 || plain->is_last_reply)
		return;
	while (cursor->requested < cursor->window && hwc_reader_may_send(&cursor->reader))
		request_rows(cursor);
	if (only_reads(cursor))
		cursor->window = Min(cursor->window + 1, connection->queue_depth);
}

/* The next piece of the COPY, or NULL at its successful end */
static const StringInfoData *
receive_piece(HwcCursor *cursor)
{
	HwcPlainCursor *plain = cursor->plain;
	dlist_head *replies = &cursor->reader.replies;
	const HwcReply *reply;

	if (plain->backlog.is_damaged)
		ereport(ERROR, errcode(ERRCODE_INVALID_CURSOR_STATE),
				errmsg("a remote scan cannot go on after an error in setting its rows aside"));
	if (plain->backlog.length > 0 &&
		(dlist_is_empty(replies) || !dlist_head_element(HwcReply, node, replies)->is_piece))
	{
		hwc_backlog_take(&plain->backlog, &plain->buffer);
		return &plain->buffer;
	}
	reply = hwc_reader_receive(&cursor->reader);
	hwc_cursor_check(cursor, reply);
	return reply->is_piece ? &reply->copied : NULL;
}

static void
take_piece(HwcCursor *cursor)
{
	const StringInfoData *piece = receive_piece(cursor);

	if (piece == NULL && cursor->plain->is_replay)
		hwc_cursor_check(cursor, &cursor->plain->failure);
	if (piece == NULL)
		refuse("they have no end");
	cursor->at = piece->data;
	cursor->end = piece->data + piece->len;
	cursor->bytes += piece->len;
	if (!cursor->plain->awaits_header)
		return;
	if (piece->len < (int) HWC_COPY_HEADER_SIZE ||
		memcmp(piece->data, HWC_COPY_HEADER, HWC_COPY_HEADER_SIZE) != 0)
		refuse("they have no header");
	cursor->at += HWC_COPY_HEADER_SIZE;
	cursor->plain->awaits_header = false;
}

/* Passes over the rows that were fetched before the replay, and checks that they are the same. */
static void
skip_fetched_rows(HwcCursor *cursor)
{
	HwcPlainCursor *plain = cursor->plain;
	pg_crc32c checksum;

	INIT_CRC32C(checksum);
	for (int64 left = plain->bytes_fetched; left > 0;)
	{
		int64 size;

		CHECK_FOR_INTERRUPTS();
		take_piece(cursor);
		size = Min(left, cursor->end - cursor->at);
		COMP_CRC32C(checksum, cursor->at, size);
		cursor->at += size;
		left -= size;
	}
	if (!EQ_CRC32C(checksum, plain->checksum))
		hwc_cursor_check(cursor, &plain->failure);
}

void
hwc_plain_cursor_await(HwcCursor *cursor)
{
	MemoryContext caller = MemoryContextSwitchTo(cursor->context);
	HwcPlainCursor *plain = cursor->plain;

	while (cursor->at == cursor->end && hwc_cursor_is_open(cursor))
	{
		if (cursor->access == HWC_ACCESS_COPY)
			take_piece(cursor);
		else if (plain->reply)
			take_fetched_rows(cursor);
		else
		{
			take_reply(cursor);
			if (plain->is_replay)
				skip_fetched_rows(cursor);
		}
	}
	MemoryContextSwitchTo(caller);
}

static bool
has_rows_waiting(const HwcCursor *cursor)
{
	const HwcPlainCursor *plain = cursor->plain;
	int position = 0;
	dlist_iter iter;

	if (plain->reply || plain->backlog.length > 0)
		return true;
	dlist_foreach(iter, (dlist_head *) &cursor->reader.replies)
		if (cursor->access == HWC_ACCESS_COPY ||
			dlist_container(HwcReply, node, iter.cur)->is_error ||
			list_nth_int(plain->requests, position++) > 0)
			return true;
	return false;
}

bool
hwc_plain_cursor_poll(HwcCursor *cursor)
{
	if (has_rows_waiting(cursor))
		return true;
	if (cursor->access == HWC_ACCESS_CURSOR && cursor->requested == 0 &&
		hwc_reader_may_send(&cursor->reader))
		request_rows(cursor);
	return !hwc_connection_poll(cursor->reader.connection) || has_rows_waiting(cursor);
}

HwcBatch *
hwc_plain_cursor_next(HwcCursor *cursor)
{
	HwcPlainCursor *plain = cursor->plain;
	HwcBatch *batch = hwc_result_reader_next_rows(cursor->result, &cursor->at, cursor->end);

	if (plain->is_replay && (batch == NULL || (plain->rows_allowed -= batch->nrows) <= 0))
		hwc_cursor_check(cursor, &plain->failure);
	if (batch)
		return batch;
	if (cursor->end - cursor->at != HWC_COPY_TRAILER_SIZE ||
		(cursor->access == HWC_ACCESS_COPY && receive_piece(cursor) != NULL))
		refuse("more follow their end");
	hwc_plain_cursor_close(cursor);
	return NULL;
}

/* A remote cursor that cannot be closed now is left to the next reader of this number. */
void
hwc_plain_cursor_close(HwcCursor *cursor)
{
	hwc_backlog_clear(&cursor->plain->backlog);
	if (cursor->access == HWC_ACCESS_CURSOR && hwc_cursor_is_open(cursor) &&
		hwc_reader_may_send(&cursor->reader))
		close_portal(cursor);
}
