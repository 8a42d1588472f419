/*
 * stream.c
 *	  Sends a command's requests without waiting for each reply, and counts the changed rows.
 *
 * A function that the command calls may read from the server, and then has to see the rows so far.
 * If it does that in a subtransaction, such as an EXCEPTION block, a rollback would take the
 * command's rows with it.  So requests that are sent there stay in a queue until the command runs
 * again, and are sent once more if they were undone.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

#include "compat.h"
#include "remote/client/pool.h"
#include "remote/write/stream.h"

static bool
is_nested(const HwcWriteStream *stream)
{
	return GetCurrentSubTransactionId() != stream->subtransaction;
}

/* Raises an error again that a nested subtransaction may have caught. */
static void
check(const HwcWriteStream *stream)
{
	if (stream->failed)
		hwc_reply_check(stream->reader.current, stream->reader.connection->server_name,
						stream->summary);
}

const HwcReply *
hwc_stream_receive(HwcWriteStream *stream)
{
	const HwcReply *reply;

	check(stream);
	reply = hwc_reader_receive(&stream->reader);
	stream->unanswered--;
	stream->failed = reply->is_error;
	check(stream);
	return reply;
}

/* Waits until no more than this many requests are unanswered. */
static void
await_counts(HwcWriteStream *stream, int unanswered)
{
	check(stream);
	while (stream->unanswered > unanswered)
	{
		const HwcReply *reply = hwc_stream_receive(stream);
		const char *inserted = hwc_reply_value(reply, 0);
		const char *keeps_all = hwc_reply_value(reply, 1);

		stream->changed += inserted ? strtoi64(inserted, NULL, 10) : hwc_reply_count(reply);
		stream->keeps_all = keeps_all && keeps_all[0] == 't';
	}
}

/* Also waits for room in the connection's queue. */
static void
prepare_to_send(HwcWriteStream *stream)
{
	HwcConnection *connection = hwc_connection_get(stream->server, stream->user);

	hwc_history_catch_up(connection, stream->holder.command);

	if (!stream->marked && (hwc_history_has_scans() || stream->calls_functions))
		hwc_history_mark(connection, stream->holder.command, stream->table, stream->target);
	stream->marked = true;
	if (stream->reader.connection == NULL)
		hwc_reader_join(&stream->reader, connection);
	await_counts(stream, connection->queue_depth - 1);
	hwc_connection_get_for_writing(stream->server, stream->user);
}

static void
send_request(HwcWriteStream *stream, const char *sql, const char *packet, int size)
{
	prepare_to_send(stream);
	if (size > 0)
		hwc_reader_send_packet(&stream->reader, sql, packet, size);
	else
		hwc_reader_send(&stream->reader, sql, NULL, 0, false);
	stream->unanswered++;
}

static void
create_queue(HwcWriteStream *stream)
{
	MemoryContext caller = MemoryContextSwitchTo(stream->context);
	ResourceOwner owner = CurrentResourceOwner;
	TupleDesc desc = CreateTemplateTupleDesc(2);

	TupleDescInitEntry(desc, 1, "sql", TEXTOID, -1, 0);
	TupleDescInitEntry(desc, 2, "packet", BYTEAOID, -1, 0);
	TupleDescFinalize(desc);
	stream->queue_slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	CurrentResourceOwner = stream->owner;
	stream->queue = tuplestore_begin_heap(false, false, work_mem);
	CurrentResourceOwner = owner;
	MemoryContextSwitchTo(caller);
}

static void
enqueue(HwcWriteStream *stream, const char *sql, const char *packet, int size)
{
	Datum values[] = {CStringGetTextDatum(sql),
					  PointerGetDatum(cstring_to_text_with_len(packet, size))};

	if (stream->queue == NULL)
		create_queue(stream);
	tuplestore_putvalues(stream->queue, stream->queue_slot->tts_tupleDescriptor, values,
						 (bool[]){false, false});
}

static void
send_queue(HwcWriteStream *stream)
{
	TupleTableSlot *slot = stream->queue_slot;

	tuplestore_rescan(stream->queue);
	while (tuplestore_gettupleslot(stream->queue, true, false, slot))
	{
		char *sql;
		const char *packet;

		slot_getallattrs(slot);
		sql = TextDatumGetCString(slot->tts_values[0]);
		packet = DatumGetPointer(slot->tts_values[1]);
		send_request(stream, sql, VARDATA_ANY(packet), (int) VARSIZE_ANY_EXHDR(packet));
		pfree(sql);
		ExecClearTuple(slot);
	}
}

/*
 * Once the command runs again, what a nested subtransaction has sent is there to stay.  Otherwise
 * this sends the queue, if it must or if it may.
 */
static void
clear_queue(HwcWriteStream *stream, bool must)
{
	if (stream->queue == NULL)
		return;
	if (stream->sent_in == InvalidSubTransactionId)
	{
		if (stream->postpones && !must)
			return;
		send_queue(stream);
	}
	stream->sent_in = InvalidSubTransactionId;
	tuplestore_end(stream->queue);
	stream->queue = NULL;
	ExecDropSingleTupleTableSlot(stream->queue_slot);
}

void
hwc_stream_put(HwcWriteStream *stream, const char *sql, const StringInfoData *packet)
{
	const char *data = packet ? packet->data : "";
	int size = packet ? packet->len : 0;

	/* Only the command makes rows, so it has run since any subtransaction that sent the queue. */
	if (stream->sent_in != InvalidSubTransactionId || !is_nested(stream))
		clear_queue(stream, false);
	if (stream->postpones || is_nested(stream))
		enqueue(stream, sql, data, size);
	else
		send_request(stream, sql, data, size);
}

void
hwc_stream_settle(HwcWriteStream *stream)
{
	if (stream->flush)
		stream->flush(stream);
	if (!is_nested(stream))
		clear_queue(stream, true);
	await_counts(stream, 0);
	if (stream->queue && stream->sent_in == InvalidSubTransactionId)
	{
		stream->sent_in = GetCurrentSubTransactionId();
		stream->changed_before = stream->changed;
		send_queue(stream);
		await_counts(stream, 0);
	}
}

static void
release(HwcHolder *holder)
{
	hwc_stream_settle((HwcWriteStream *) holder);
}

static void
note_rollback(HwcHolder *holder, SubTransactionId subtransaction)
{
	HwcWriteStream *stream = (HwcWriteStream *) holder;

	/* Numbers ascend, so one that is still open and no greater than "sent_in" contains that. */
	if (subtransaction > stream->sent_in)
		return;
	hwc_reader_leave(&stream->reader);
	stream->unanswered = 0;
	stream->failed = false;
	stream->changed = stream->changed_before;
	stream->sent_in = InvalidSubTransactionId;
}

static void
abandon(void *stream)
{
	hwc_reader_leave(&((HwcWriteStream *) stream)->reader);
}

HwcConnection *
hwc_stream_begin(HwcWriteStream *stream)
{
	HwcConnection *connection;

	stream->server = GetForeignTable(stream->table)->serverid;
	stream->context = CurrentMemoryContext;
	stream->owner = CurrentResourceOwner;
	stream->subtransaction = GetCurrentSubTransactionId();
	stream->on_reset = (MemoryContextCallback){.func = abandon, .arg = stream};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &stream->on_reset);

	connection = hwc_connection_get_for_writing(stream->server, stream->user);
	connection->announced = HWC_INTENT_READ; /* nothing is sent yet */
	if (stream->flush)
	{
		stream->holder.mapping = connection->mapping;
		stream->holder.release = release;
		stream->holder.note_rollback = note_rollback;
		hwc_history_add_holder(&stream->holder);
	}
	return connection;
}

void
hwc_stream_send(HwcWriteStream *stream, const char *question, const char *sql)
{
	Assert(stream->unanswered == 0);
	prepare_to_send(stream);
	if (question)
		hwc_reader_send(&stream->reader, question, NULL, 0, false);
	hwc_reader_send(&stream->reader, sql, NULL, 0, false);
	stream->unanswered = question ? 2 : 1;
}

const HwcReply *
hwc_stream_run(HwcWriteStream *stream, const char *sql)
{
	hwc_stream_send(stream, NULL, sql);
	return hwc_stream_receive(stream);
}

void
hwc_stream_end(HwcWriteStream *stream)
{
	hwc_stream_settle(stream);
	hwc_reader_leave(&stream->reader);
}

/*
 * The list also has the marks of plan/expiry.c and plan/quick.c.  Those are items with a negative
 * number, and a made-up function may follow each.
 */
bool
hwc_calls_user_functions(const PlannedStmt *statement)
{
	bool follows_mark = false;
	ListCell *cell;

	foreach(cell, statement->invalItems)
	{
		bool is_mark = lfirst_node(PlanInvalItem, cell)->cacheId < 0;

		if (!is_mark && !follows_mark)
			return true;
		follows_mark = is_mark;
	}
	return false;
}
