/*
 * packets.c
 *	  Sends packets to a server: inside the request, or ahead of it over RDMA.
 *
 * A request has two parameters for its packet.  The first is the packet, or is empty if that was
 * pushed.  The second is 0, or the number of the last pushed packet that the server has to take.
 * The link for pushing is made when it is first needed, since most connections only read.
 */
#include "postgres.h"

#include "port/pg_bswap.h"
#include "utils/builtins.h"

#include "remote/client/handshake.h"

/* Since a request goes through libpq in any case, a small packet is quickest inside it. */
#define MIN_PUSHED_BYTES 4096

/* The server's ring has room for so many messages, if it may lock that much. */
#define RING_MESSAGES 8

/* Waits for the reply to the reader's latest request, and leaves the earlier ones for the reader.
 */
static HwcReply *
latest_reply(HwcReader *reader)
{
	HwcReply *reply;

	hwc_connection_drain(reader->connection);
	hwc_connection_check(reader->connection);
	reply = dlist_tail_element(HwcReply, node, &reader->replies);
	dlist_delete(&reply->node);
	return reply;
}

/* Decodes what a function of server/receiver.c has answered.  Returns NULL or its problem. */
static const char *
receive_answer(HwcReader *reader, void *answer, Size size)
{
	HwcReply *reply = latest_reply(reader);
	const char *digits = hwc_reply_value(reply, 0);
	const char *problem = reply->is_error ? reply->error.message : hwc_reply_value(reply, 1);

	if (problem)
		problem = psprintf("on the remote server, %s", problem);
	else if (digits && strlen(digits) == 2 * size && strspn(digits, "0123456789abcdef") == 2 * size)
		hex_decode(digits, 2 * size, answer);
	else
		problem = "the remote server's answer was not understood";
	hwc_reply_free(reply);
	return problem;
}

static const char *
connect_for_pushing(HwcReader *reader)
{
	HwcConnection *connection = reader->connection;
	HwcPipe *pipe = &connection->pipe;
	HwcRdmaInvitation invitation;
	HwcRdmaKey ring = {0};
	const char *problem;
	bool connected;

	hwc_rdma_close(pipe->push);
	pipe->push = NULL;
	pipe->push = hwc_rdma_create();
	if (!hwc_rdma_open(pipe->push, pipe->login.socket, HWC_RDMA_PUSHER, 0))
		return psprintf("on this server, %s", hwc_rdma_problem(pipe->push));

	hwc_reader_send(reader,
					psprintf("SELECT * FROM %s.hwc_remote_listen_for_packets(%d)",
							 connection->schema, connection->options.message_size * RING_MESSAGES),
					NULL, 0, false);
	if ((problem = receive_answer(reader, &invitation, sizeof(invitation))) != NULL)
		return problem;
	hwc_reader_send(reader,
					psprintf("SELECT * FROM %s.hwc_remote_accept_packets()", connection->schema),
					NULL, 0, false);
	connected = hwc_rdma_connect(pipe->push, pipe->login.socket, &invitation, 1);

	/* A server that still waits for us can be cancelled, unless that aborts a transaction. */
	if (!connected && reader == &connection->own && !connection->in_transaction)
		hwc_reader_leave(reader);
	else
		problem = receive_answer(reader, &ring, sizeof(ring));
	if (!connected)
		return psprintf("on this server, %s", hwc_rdma_problem(pipe->push));
	hwc_rdma_aim(pipe->push, (HwcRdmaKey){pg_ntoh64(ring.address), pg_ntoh64(ring.key)});
	return problem;
}

const char *
hwc_reader_prepare_pushing(HwcReader *reader)
{
	HwcPipe *pipe = &reader->connection->pipe;
	const char *problem = connect_for_pushing(reader);

	pipe->push_ready = problem == NULL;
	if (problem)
	{
		hwc_rdma_close(pipe->push);
		pipe->push = NULL;
	}
	return problem;
}

/* Makes the link if reads use RDMA too.  An aborted remote transaction could not take part. */
static bool
can_push(HwcReader *reader)
{
	HwcConnection *connection = reader->connection;
	const HwcRemoteTransaction *transaction = &connection->transaction;
	const char *problem;

	if (connection->pipe.push_ready || !connection->pipe.rdma_ready || connection->cannot_push ||
		connection->peer < HWC_PEER_FULL)
		return connection->pipe.push_ready;
	if (!hwc_connection_drain(connection) ||
		(connection->in_transaction && (transaction->read_failed || transaction->write_error)))
		return false;
	if ((problem = hwc_reader_prepare_pushing(reader)) == NULL)
		return true;
	hwc_connection_refuse_tcp(connection, problem);
	connection->cannot_push = true;
	return false;
}

/* Waits for replies until the ring has room.  Returns the packet's number, or 0 if it stays here.
 */
static uint64
push(HwcReader *reader, const char *packet, int size)
{
	HwcConnection *connection = reader->connection;
	HwcPipe *pipe = &connection->pipe;
	uint64 number;

	if ((Size) size > hwc_rdma_ring_size(pipe->push))
		return 0;
	while (!hwc_rdma_may_push(pipe->push, size))
		if (hwc_pipe_pending(pipe) == 0 || !hwc_connection_await(connection))
			return 0;

	/* This sends any commands that must not come between the packet and its request. */
	hwc_reader_next_request(reader);
	number =
		hwc_rdma_push(pipe->push, pipe->sent + 1, packet, size, connection->options.probe_timeout);
	if (number == 0)
		hwc_pipe_fail(pipe, hwc_rdma_problem(pipe->push));
	return number;
}

void
hwc_reader_send_packet_with(HwcReader *reader, const char *sql, const char *packet, int size,
							const HwcArgument *more, int nmore)
{
	HwcPipe *pipe = &reader->connection->pipe;
	char digits[MAXINT8LEN + 1];
	HwcArgument arguments[4] = {{.value = ""}, {.value = digits}};
	uint64 number = 0;

	hwc_reader_next_request(reader);
	if (size >= MIN_PUSHED_BYTES && can_push(reader))
		number = push(reader, packet, size);
	hwc_connection_check(reader->connection);

	if (number == 0 && size > 0)
	{
		arguments[0] = (HwcArgument){.value = packet, .size = size};
		number = pipe->push_ready ? hwc_rdma_ask_to_skip(pipe->push, pipe->sent + 1) : 0;
	}
	pg_lltoa((int64) number, digits);
	for (int i = 0; i < nmore; i++)
		arguments[2 + i] = more[i];
	hwc_reader_send(reader, sql, arguments, 2 + nmore, false);
}

void
hwc_reader_send_packet(HwcReader *reader, const char *sql, const char *packet, int size)
{
	hwc_reader_send_packet_with(reader, sql, packet, size, NULL, 0);
}
