/*
 * writer.c
 *	  Holds rows until they fill a request: a packet of frames, or a statement.
 *
 * Frames are for inserting more than a few rows on a server that takes them.  Each packet stands by
 * itself, so the server keeps nothing between two of them; see server/insert.c.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "codec/pinning.h"
#include "remote/write/writer.h"

/* Fewer rows are quicker as a statement. */
#define MIN_FRAMED_ROWS 16

/* If more rows are written one by one, preparing their statement is worth two round trips. */
#define MAX_UNPREPARED_ROWS 16

static bool
may_use_frames(const HwcRowWriter *writer)
{
	return writer->target.operation == CMD_INSERT && writer->target.ncolumns > 0 &&
		   writer->connection->peer == HWC_PEER_FULL;
}

/* Another major version could misread a binary value, and only built-in types have known OIDs. */
static HwcColumnType
type_to_send(const HwcRowWriter *writer, HwcColumnType type)
{
	HwcFrameLayout layout = hwc_layout_of(type.type);

	if (layout == HWC_LAYOUT_TEXT ||
		(layout == HWC_LAYOUT_BINARY && !writer->connection->same_major))
		type.type = InvalidOid;
	return type;
}

static void
prepare_frames(HwcRowWriter *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->stream.context);
	const HwcWriteTarget *target = &writer->target;
	HwcColumnType *ours = palloc(sizeof(HwcColumnType) * target->ncolumns);
	HwcColumnType *sent = palloc(sizeof(HwcColumnType) * target->ncolumns);
	StringInfoData names;
	StringInfoData types;

	initStringInfo(&names);
	initStringInfo(&types);
	for (int c = 0; c < target->ncolumns; c++)
	{
		ours[c] = target->columns[c].type;
		sent[c] = type_to_send(writer, ours[c]);
		appendStringInfo(&names, "%s%s", c > 0 ? "," : "", target->columns[c].name);
		appendStringInfo(&types, "%s%u", c > 0 ? " " : "", sent[c].type);
	}
	writer->call = psprintf("SELECT * FROM %s.hwc_remote_insert($1, $2, %s, %s, '%s', '%s', %s)",
							writer->connection->schema, quote_literal_cstr(target->name),
							quote_literal_cstr(names.data), types.data, GetDatabaseEncodingName(),
							target->skips_conflicts ? "true" : "false");
	writer->frames = hwc_result_writer_create(ours, sent, target->ncolumns);
	initStringInfo(&writer->packet);
	writer->frames->packet = &writer->packet;
	MemoryContextSwitchTo(caller);
}

static void
forget_held(HwcRowWriter *writer)
{
	writer->held.nrows = 0;
	writer->held_bytes = 0;
	hwc_scratch_reset(&writer->values);
}

static void
frame_held(HwcRowWriter *writer)
{
	int level = writer->target.depends_on_session ? hwc_pin_output_settings() : 0;

	if (writer->frames == NULL)
		prepare_frames(writer);
	for (int row = 0; row < writer->held.nrows;)
		row += hwc_result_writer_add(writer->frames, &writer->held, row);
	hwc_result_writer_flush(writer->frames);
	if (level > 0)
		AtEOXact_GUC(true, level);
	forget_held(writer);
}

static int
framed_rows(const HwcRowWriter *writer)
{
	return writer->frames ? (int) writer->frames->rows : 0;
}

static void
send_packet(HwcRowWriter *writer)
{
	hwc_result_writer_finish(writer->frames);
	hwc_stream_put(&writer->stream, writer->call, &writer->packet);
	resetStringInfo(&writer->packet);
	writer->frames->rows = writer->frames->written = 0;
}

void
hwc_writer_flush(HwcRowWriter *writer)
{
	int rows = framed_rows(writer) + writer->held.nrows;
	MemoryContext caller;

	if (rows == 0)
		return;
	caller = MemoryContextSwitchTo(writer->work);
	if (may_use_frames(writer) &&
		(rows >= MIN_FRAMED_ROWS || framed_rows(writer) > 0 || writer->wants_promise))
	{
		frame_held(writer);
		send_packet(writer);
	}
	else
	{
		hwc_stream_put(&writer->stream, hwc_target_statement(&writer->target, &writer->held).data,
					   NULL);
		forget_held(writer);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(writer->work);
}

static void
flush_for_stream(HwcWriteStream *stream)
{
	hwc_writer_flush((HwcRowWriter *) stream);
}

/* The arrays start small: most commands write one row, and a table may have many shards. */
static pg_noinline void
enlarge_held(HwcRowWriter *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->stream.context);

	writer->capacity = writer->capacity == 0 ? MIN_FRAMED_ROWS : HWC_BATCH_ROWS;
	for (int c = 0; c < writer->target.ncolumns; c++)
	{
		HwcColumn *column = &writer->held.columns[c];
		Size n = writer->capacity;

		column->values = column->values ? repalloc(column->values, sizeof(Datum) * n)
										: palloc(sizeof(Datum) * n);
		column->nulls = column->nulls ? repalloc(column->nulls, n) : palloc(n);
	}
	MemoryContextSwitchTo(caller);
}

static void
hold(HwcRowWriter *writer, TupleTableSlot *slot, const Datum *identity)
{
	int row = writer->held.nrows;

	if (unlikely(row == writer->capacity))
		enlarge_held(writer);
	if (writer->target.operation != CMD_DELETE)
		slot_getallattrs(slot);
	for (int c = 0; c < writer->target.ncolumns; c++)
	{
		const HwcSentColumn *column = &writer->target.columns[c];
		int a = column->attribute - 1;
		bool isnull = a >= 0 && slot->tts_isnull[a];
		Datum value = a >= 0 ? slot->tts_values[a] : identity[c];

		if (column->storage.by_value)
			value = hwc_sign_extend(value, column->storage.length);
		else if (!isnull)
		{
			if (unlikely(column->storage.length == -1 && hwc_is_toasted(value)))
				writer->held_bytes += toast_raw_datum_size(value);
			value = hwc_value_import(value, column->storage, &writer->values);
		}
		writer->held.columns[c].values[row] = value;
		writer->held.columns[c].nulls[row] = isnull;
	}
	writer->held.nrows++;
}

void
hwc_writer_add(HwcRowWriter *writer, TupleTableSlot *row, const Datum *identity)
{
	int message_size = writer->connection->options.message_size;

	hold(writer, row, identity);
	if (framed_rows(writer) + writer->held.nrows >= writer->batch_size)
		hwc_writer_flush(writer);
	else if (writer->held.nrows == HWC_BATCH_ROWS ||
			 writer->held_bytes + writer->values.used >= (Size) message_size)
	{
		if (may_use_frames(writer))
			frame_held(writer);
		if (framed_rows(writer) == 0 || writer->packet.len >= message_size)
			hwc_writer_flush(writer);
	}
}

/* The statement lasts only as long as the command, since it fixes the remote columns' types. */
static void
prepare_statement(HwcRowWriter *writer, const char *returning)
{
	HwcConnection *connection = writer->connection;
	char *name = psprintf("hwc_row_" UINT64_FORMAT, connection->pipe.sent);

	connection->nprepared++;
	hwc_stream_run(&writer->stream, psprintf("PREPARE %s AS %s%s", name,
											 hwc_target_template(&writer->target), returning));
	writer->prepared = MemoryContextStrdup(writer->stream.context, name);
}

const HwcReply *
hwc_writer_run(HwcRowWriter *writer, TupleTableSlot *row, const Datum *identity,
			   const char *returning)
{
	StringInfoData sql;

	if (writer->prepared == NULL && writer->unprepared_rows++ == MAX_UNPREPARED_ROWS)
		prepare_statement(writer, returning);
	hold(writer, row, identity);
	if (writer->prepared)
		sql.data = hwc_target_execution(&writer->target, writer->prepared, &writer->held);
	else
	{
		sql = hwc_target_statement(&writer->target, &writer->held);
		appendStringInfoString(&sql, returning);
	}
	forget_held(writer);
	return hwc_stream_run(&writer->stream, sql.data);
}

void
hwc_writer_begin(HwcRowWriter *writer)
{
	writer->stream.flush = flush_for_stream;
	writer->stream.summary = hwc_target_summary(writer->target.operation, writer->target.name);
	writer->batch_size = hwc_table_options(writer->stream.table).batch_size;
	writer->work =
		AllocSetContextCreate(CurrentMemoryContext, "hwc remote write", ALLOCSET_DEFAULT_SIZES);
	writer->held.columns = palloc0(sizeof(HwcColumn) * writer->target.ncolumns);
	hwc_scratch_init(&writer->values);
	writer->connection = hwc_stream_begin(&writer->stream);
}

void
hwc_writer_end(HwcRowWriter *writer)
{
	if (writer->prepared)
	{
		hwc_stream_run(&writer->stream, psprintf("DEALLOCATE %s", writer->prepared));
		writer->connection->nprepared--;
	}
	hwc_stream_end(&writer->stream);
}
