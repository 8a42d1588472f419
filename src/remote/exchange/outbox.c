/*
 * outbox.c
 *	  Sends each packet as a call of hwc_remote_deliver(), with several under way.
 *
 * The calls run outside any remote transaction.  The ticket is a parameter, so that it does not
 * show in pg_stat_activity.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "remote/exchange/neighbour.h"
#include "remote/exchange/outbox.h"

struct HwcOutbox
{
	MemoryContextCallback on_reset;
	HwcReader reader;
	char *server;
	char *sql;
	HwcArgument address[2]; /* the ticket and the sender */
	int packet_size;
	bool uses_rdma;
	int unanswered;
};

static void
leave(void *reader)
{
	hwc_reader_leave(reader);
}

static bool
leads_to_inbox(HwcOutbox *outbox)
{
	const char *answer;

	hwc_reader_send(
		&outbox->reader,
		psprintf("SELECT %s.hwc_remote_has_inbox($1)", outbox->reader.connection->schema),
		outbox->address, 1, false);
	answer = hwc_reply_value(hwc_reader_receive(&outbox->reader), 0);
	return answer && answer[0] == 't';
}

HwcOutbox *
hwc_outbox_open(const char *server, const char *ticket, int sender, const char **problem)
{
	HwcConnection *connection = hwc_neighbour_connect(server, problem);
	HwcOutbox *outbox;

	if (connection == NULL)
		return NULL;
	outbox = palloc(sizeof(HwcOutbox));
	*outbox = (HwcOutbox){
		.on_reset = {.func = leave, .arg = &outbox->reader},
		.server = pstrdup(server),
		.sql = psprintf("SELECT %s.hwc_remote_deliver($1, $2, $3, $4)", connection->schema),
		.address = {{.value = pstrdup(ticket)}, {.value = psprintf("%d", sender)}},
		.packet_size = connection->options.message_size,
		.uses_rdma = connection->pipe.push_ready};

	/* Packets may be somewhat larger than asked for, and several should fit the ring. */
	if (outbox->uses_rdma)
		outbox->packet_size =
			Min(outbox->packet_size, (int) hwc_rdma_ring_size(connection->pipe.push) / 4);
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &outbox->on_reset);
	hwc_reader_join(&outbox->reader, connection);
	if (leads_to_inbox(outbox))
		return outbox;

	hwc_reader_leave(&outbox->reader);
	*problem =
		psprintf("server \"%s\" leads to another database or role than on the coordinator", server);
	return NULL;
}

int
hwc_outbox_packet_size(const HwcOutbox *outbox)
{
	return outbox->packet_size;
}

bool
hwc_outbox_uses_rdma(const HwcOutbox *outbox)
{
	return outbox->uses_rdma;
}

static HwcConnection *
connection_of(const HwcOutbox *outbox)
{
	if (outbox->reader.connection == NULL)
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("lost the connection to server \"%s\"", outbox->server));
	return outbox->reader.connection;
}

static void
await_replies(HwcOutbox *outbox, int may_remain)
{
	hwc_connection_check(connection_of(outbox));
	while (outbox->unanswered > may_remain)
	{
		const HwcReply *reply = hwc_reader_receive(&outbox->reader);

		outbox->unanswered--;

		/* A backend that is told to end says so in place of a reply, which names no server. */
		if (reply->is_error && (reply->error.sqlstate == ERRCODE_ADMIN_SHUTDOWN ||
								reply->error.sqlstate == ERRCODE_CRASH_SHUTDOWN ||
								reply->error.sqlstate == ERRCODE_CONNECTION_FAILURE))
			hwc_pipe_fail(&connection_of(outbox)->pipe, reply->error.report);
		hwc_connection_check(connection_of(outbox));
		hwc_reply_check(reply, outbox->server, outbox->sql);
	}
}

void
hwc_outbox_send(HwcOutbox *outbox, const char *packet, int size)
{
	await_replies(outbox, connection_of(outbox)->queue_depth - 1);
	hwc_reader_send_packet_with(&outbox->reader, outbox->sql, packet, size, outbox->address,
								lengthof(outbox->address));
	outbox->unanswered++;
}

void
hwc_outbox_finish(HwcOutbox *outbox)
{
	await_replies(outbox, 0);
}
