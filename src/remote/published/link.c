/*
 * link.c
 *	  The reader's side of serve.c.
 *
 * With keys, extents are read without the remote backend.  Without, it is asked for them
 * and sends them like the packets of a query: over RDMA if there is a link, or else over TCP.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "machine/clock.h"
#include "remote/client/handshake.h"
#include "remote/published/image_reader.h"
#include "remote/published/link.h"

static void
abandon(void *link)
{
	hwc_reader_leave(&((HwcImageLink *) link)->reader);
}

void
hwc_image_link_init(HwcImageLink *link, const char *table, List *column_names)
{
	StringInfoData columns;
	ListCell *cell;

	initStringInfo(&columns);
	foreach(cell, column_names)
		appendStringInfo(&columns, "%s%s", columns.len > 0 ? ", " : "",
						 quote_literal_cstr(lfirst(cell)));
	*link = (HwcImageLink){.context = CurrentMemoryContext,
						   .on_reset = {.func = abandon, .arg = link},
						   .table = pstrdup(table),
						   .columns = columns.data,
						   .ncolumns = list_length(column_names),
						   .keys = palloc(sizeof(HwcRdmaKey) * list_length(column_names))};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &link->on_reset);
}

static const char *
receive_packet(HwcImageLink *link, int *size)
{
	HwcConnection *connection = link->reader.connection;
	HwcReply *reply = hwc_reader_receive(&link->reader);
	const char *packet;

	if (reply->is_error)
	{
		if (reply->error.sqlstate == ERRCODE_UNDEFINED_FUNCTION)
			ereport(ERROR, errcode(ERRCODE_FDW_UNABLE_TO_ESTABLISH_CONNECTION),
					errmsg("extension \"hwc\" on server \"%s\" cannot publish tables",
						   connection->server_name),
					errhint("Install the same version of hwc on both servers."));
		hwc_reply_check(reply, connection->server_name,
						psprintf("a scan of the image of %s", link->table));
	}
	if ((packet = hwc_reply_packet(reply, size)) == NULL || *size < 0)
		hwc_image_refuse_if("the server sent none");
	link->bytes += *size;
	return packet;
}

/* Checks the image's header at the start of a reply, keeps it, and returns its size. */
static Size
take_header(HwcImageLink *link, const char *reply, Size size)
{
	HwcImage fixed = {0};
	HwcImage *image;
	uint64 nrows = 0;

	memcpy(&fixed, reply, Min(size, offsetof(HwcImage, columns)));
	if (fixed.magic != HWC_IMAGE_MAGIC)
		hwc_image_refuse_if("its magic number is wrong, or in another byte order");
	if (fixed.version != HWC_IMAGE_VERSION)
		hwc_image_refuse_if(psprintf("it has version %u, and this server reads version %d",
									 fixed.version, HWC_IMAGE_VERSION));
	if (fixed.ncolumns != link->ncolumns || !PG_VALID_BE_ENCODING(fixed.encoding) ||
		!IS_VALID_TIMESTAMP(fixed.snapshot_time) ||
		hwc_image_header_size(fixed.ncolumns, fixed.nblocks) > size)
		hwc_image_refuse_if("its header does not suit the request");
	size = hwc_image_header_size(fixed.ncolumns, fixed.nblocks);
	if (link->image)
	{
		if (size != hwc_image_header_size(link->ncolumns, link->image->nblocks) ||
			memcmp(link->image, reply, size) != 0)
			hwc_image_refuse_if("it has changed");
		return size;
	}

	image = memcpy(MemoryContextAlloc(link->context, size), reply, size);
	for (uint32 b = 0; b < image->nblocks; b++)
	{
		uint16 rows = hwc_image_block_rows(image)[b];

		if (rows == 0 || rows > HWC_BATCH_ROWS)
			hwc_image_refuse_if("a block's number of rows is out of range");
		nrows += rows;
	}
	if (nrows != image->nrows)
		hwc_image_refuse_if("its blocks do not add up");
	link->image = image;
	return size;
}

/* Returns NULL, or why the server gave no keys. */
static const char *
take_keys(HwcImageLink *link, const char *reply, Size size)
{
	if (size > 0 && reply[0] != '\0')
		return psprintf("on the remote server, %s",
						pg_any_to_server(pnstrdup(reply, size), (int) size, link->image->encoding));
	if (size != 1 + sizeof(HwcRdmaKey) * link->ncolumns)
		hwc_image_refuse_if("its keys are cut short");
	memcpy(link->keys, reply + 1, size - 1);
	return NULL;
}

static void
note_transport(HwcImageLink *link, const char *reason)
{
	if (link->transport_reason == NULL || strcmp(link->transport_reason, reason) != 0)
		link->transport_reason = MemoryContextStrdup(link->context, reason);
}

void
hwc_image_link_open(HwcImageLink *link, HwcConnection *connection, uint64 id)
{
	HwcPipe *pipe = &connection->pipe;
	const char *problem = pipe->rdma_ready ? hwc_rdma_prepare_reads(pipe->rdma) : NULL;
	bool wants_keys = pipe->rdma_ready && problem == NULL;
	const char *reply;
	Size header_size;
	int size;

	if (connection->peer == HWC_PEER_PLAIN)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a published table needs hwc on server \"%s\"", connection->server_name),
				errdetail("It cannot be used, since %s.", connection->plain_reason),
				errhint("Without the option \"published\", the table itself is read."));
	link->one_sided = false;
	link->requested = 0;
	link->message_size = connection->options.message_size;
	link->queue_depth = connection->queue_depth;
	hwc_reader_join(&link->reader, connection);
	hwc_reader_send(
		&link->reader,
		psprintf("SELECT %s.hwc_remote_image_open(%d, %d, $1, ARRAY[%s]::text[], '%lld', %s)",
				 connection->schema, link->reader.number, HWC_IMAGE_VERSION, link->columns,
				 (long long) (link->image ? link->image->id : id), wants_keys ? "true" : "false"),
		&(HwcArgument){.value = link->table}, 1, true);
	reply = receive_packet(link, &size);
	header_size = take_header(link, reply, size);

	if (wants_keys)
		problem = take_keys(link, reply + header_size, size - header_size);
	else if (problem)
		problem = psprintf("on this server, %s", problem);
	link->one_sided = wants_keys && problem == NULL;
	link->used_rdma |= link->one_sided;
	note_transport(link, problem ? problem : connection->transport_reason);
}

static HwcConnection *
connection_of(const HwcImageLink *link)
{
	if (!hwc_image_link_is_open(link))
		ereport(ERROR, errcode(ERRCODE_INVALID_CURSOR_STATE),
				errmsg("a remote scan cannot go on after its transaction has ended"));
	return link->reader.connection;
}

bool
hwc_image_link_may_request(const HwcImageLink *link)
{
	return !link->one_sided && hwc_reader_may_send(&link->reader);
}

void
hwc_image_link_request(HwcImageLink *link, const HwcRdmaExtent *extents, int n)
{
	HwcConnection *connection = connection_of(link);
	char sql[2 * NAMEDATALEN + 128];

	if (link->one_sided || n == 0)
		return;
	snprintf(sql, sizeof(sql), "SELECT %s.hwc_remote_image_read(%d, $1, " UINT64_FORMAT ")",
			 connection->schema, link->reader.number, hwc_reader_next_request(&link->reader));
	hwc_reader_send(
		&link->reader, sql,
		&(HwcArgument){.value = (const char *) extents, .size = (int) sizeof(HwcRdmaExtent) * n}, 1,
		true);
	link->requested++;
}

static const char *
read_one_sided(HwcImageLink *link, const HwcRdmaExtent *extents, int n, Size size)
{
	HwcConnection *connection = connection_of(link);
	HwcPipe *pipe = &connection->pipe;
	int64 start = hwc_now();

	hwc_connection_check(connection);
	if (size > link->buffer_size)
	{
		if (link->buffer)
			pfree(link->buffer);
		link->buffer = MemoryContextAlloc(link->context, size);
		link->buffer_size = size;
	}
	if (!hwc_rdma_read(pipe->rdma, link->keys, extents, n, link->buffer,
					   connection->options.probe_timeout))
		hwc_pipe_fail(pipe, hwc_rdma_problem(pipe->rdma));
	hwc_connection_check(connection);
	link->reader.wait_ns += (double) (hwc_now() - start);
	link->bytes += (int64) size;
	return link->buffer;
}

const char *
hwc_image_link_receive(HwcImageLink *link, const HwcRdmaExtent *extents, int n)
{
	HwcConnection *connection = connection_of(link);
	const char *packet;
	Size expected = 0;
	int size;

	if (n == 0)
		return NULL;
	for (int i = 0; i < n; i++)
		expected += extents[i].size;
	if (link->one_sided)
		return read_one_sided(link, extents, n, expected);

	packet = receive_packet(link, &size);
	link->requested--;
	if ((Size) size != expected)
		hwc_image_refuse_if("the server sent other bytes than were asked for");
	if (link->reader.current->over_rdma.data)
		link->used_rdma = true;
	else if (connection->pipe.rdma_ready)
	{
		hwc_connection_lose_rdma(connection);
		note_transport(link, connection->transport_reason);
	}
	return packet;
}

void
hwc_image_link_forget(HwcImageLink *link)
{
	for (int size; hwc_image_link_is_open(link) && link->requested > 0; link->requested--)
		receive_packet(link, &size);
}

void
hwc_image_link_close(HwcImageLink *link)
{
	HwcConnection *connection = link->reader.connection;
	char sql[2 * NAMEDATALEN + 128];

	/* Revoking keys is worth waiting for our turn.  Otherwise the transaction's end will do. */
	if (connection && !hwc_pipe_is_broken(&connection->pipe) &&
		(link->one_sided || hwc_reader_may_send(&link->reader)))
	{
		snprintf(sql, sizeof(sql), "SELECT %s.hwc_remote_image_close(%d)", connection->schema,
				 link->reader.number);
		hwc_reader_send(&link->reader, sql, NULL, 0, false);
	}
	hwc_reader_leave(&link->reader);
}
