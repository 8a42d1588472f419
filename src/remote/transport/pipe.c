/*
 * pipe.c
 *	  A libpq connection in pipeline mode, with an RDMA link beside it.
 *
 * Every request goes through libpq and gets its reply there.  A packet is either in
 * that reply, or comes over RDMA while the reply gives its size.  Nothing blocks but
 * the wait for the latch, the socket and the completion channel together.
 */
#include "postgres.h"

#ifdef HWC_WITH_LIBPQ

#include <poll.h>

#include "commands/defrem.h"
#include "libpq-fe.h"
#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "compat.h"
#include "kernel/bytes.h"
#include "remote/transport/library.h"
#include "remote/transport/pipe.h"
#include "remote/transport/wait.h"

#define MAX_ARGUMENTS 4
#define SOCKET_EVENT 0

/* Rows are handed on in pieces of about this size, which stay in the cache. */
#define PIECE_SIZE (128 << 10)

/* See nap_for_rows(). */
#define NAP_US 250

void
hwc_pipe_fail(HwcPipe *pipe, const char *problem)
{
	int size = pg_mbcliplen(problem, (int) strlen(problem), sizeof(pipe->problem) - 1);

	while (size > 0 && problem[size - 1] == '\n')
		size--;
	if (!hwc_pipe_is_broken(pipe))
		snprintf(pipe->problem, sizeof(pipe->problem), "%.*s", size > 0 ? size : PG_INT32_MAX,
				 size > 0 ? problem : "the reply was not understood");
}

static void
start_login(HwcPipe *pipe, List *options)
{
	const char **keywords = palloc0(sizeof(char *) * (list_length(options) + 4));
	const char **values = palloc0(sizeof(char *) * (list_length(options) + 4));
	const char *problem = hwc_libpq_problem();
	int n = 0;
	ListCell *cell;

	/* A host that has restarted in silence answers a keepalive with a reset. */
	keywords[n] = "keepalives_idle";
	values[n++] = "30";
	foreach(cell, options)
	{
		keywords[n] = lfirst_node(DefElem, cell)->defname;
		values[n++] = defGetString(lfirst(cell));
	}
	keywords[n] = "fallback_application_name";
	values[n++] = "hwc_fdw";
	keywords[n] = "client_encoding";
	values[n] = GetDatabaseEncodingName();

	if (problem)
		hwc_pipe_fail(pipe, problem);
	else if (!AcquireExternalFD())
		hwc_pipe_fail(pipe, "too many files are open on this server");
	else if ((pipe->pg = PQconnectStartParams(keywords, values, false)) == NULL)
	{
		ReleaseExternalFD();
		hwc_pipe_fail(pipe, "out of memory");
	}
}

static HwcLogin
describe_login(PGconn *pg)
{
	const char *encoding = PQparameterStatus(pg, "server_encoding");

	return (HwcLogin){.host = PQhost(pg),
					  .address = PQhostaddr(pg),
					  .port = PQport(pg),
					  .database = PQdb(pg),
					  .socket = PQsocket(pg),
					  .server_version = PQserverVersion(pg),
					  .server_encoding = encoding ? pg_char_to_encoding(encoding) : -1,
					  .used_password = PQconnectionUsedPassword(pg),
					  .is_encrypted = PQsslInUse(pg) || PQgssEncInUse(pg)};
}

void
hwc_pipe_connect(HwcPipe *pipe, List *libpq_options, TimestampTz deadline)
{
	PostgresPollingStatusType state = PGRES_POLLING_WRITING;

	start_login(pipe, libpq_options);
	if (pipe->pg == NULL)
		return;
	while (state != PGRES_POLLING_OK && PQstatus(pipe->pg) != CONNECTION_BAD)
	{
		int event = state == PGRES_POLLING_READING ? WL_SOCKET_READABLE : WL_SOCKET_WRITEABLE;

		if ((pipe->timed_out = !hwc_wait_for(PQsocket(pipe->pg), event, deadline)))
		{
			hwc_pipe_fail(pipe, "the server did not answer in time");
			return;
		}
		state = PQconnectPoll(pipe->pg);
	}
	if (state != PGRES_POLLING_OK || PQsetnonblocking(pipe->pg, true) != 0 ||
		!PQenterPipelineMode(pipe->pg))
	{
		hwc_pipe_fail(pipe, PQerrorMessage(pipe->pg));
		return;
	}

	pipe->login = describe_login(pipe->pg);
	pipe->events = hwc_create_lasting_wait_set(4);
	AddWaitEventToSet(pipe->events, WL_SOCKET_READABLE, PQsocket(pipe->pg), NULL, NULL);
	AddWaitEventToSet(pipe->events, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
	if (IsUnderPostmaster)
		AddWaitEventToSet(pipe->events, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL, NULL);
}

void
hwc_pipe_use_rdma(HwcPipe *pipe)
{
	AddWaitEventToSet(pipe->events, WL_SOCKET_READABLE, hwc_rdma_descriptor(pipe->rdma), NULL,
					  NULL);
	pipe->rdma_ready = true;
}

void
hwc_pipe_close(HwcPipe *pipe)
{
	if (pipe->events)
		FreeWaitEventSet(pipe->events);
	if (pipe->pg)
	{
		PQfinish(pipe->pg);
		ReleaseExternalFD();
	}
	hwc_rdma_close(pipe->rdma);
	hwc_rdma_close(pipe->push);
	hwc_reply_free(pipe->reply);
	pipe->events = NULL;
	pipe->pg = NULL;
	pipe->rdma = pipe->push = NULL;
	pipe->push_ready = false;
	pipe->reply = NULL;
	hwc_pipe_fail(pipe, "the connection was closed");
}

void
hwc_pipe_send(HwcPipe *pipe, const char *sql, const HwcArgument *arguments, int narguments,
			  bool for_packet)
{
	const char *values[MAX_ARGUMENTS];
	int sizes[MAX_ARGUMENTS];
	int formats[MAX_ARGUMENTS];

	Assert(narguments <= MAX_ARGUMENTS);
	for (int i = 0; i < narguments; i++)
	{
		values[i] = arguments[i].value;
		sizes[i] = arguments[i].size;
		formats[i] = arguments[i].size > 0;
	}
	pipe->sent++;
	if (!hwc_pipe_is_broken(pipe) &&
		!(PQsendQueryParams(pipe->pg, sql, narguments, NULL, values, sizes, formats, for_packet) &&
		  PQpipelineSync(pipe->pg)))
		hwc_pipe_fail(pipe, PQerrorMessage(pipe->pg));
}

void
hwc_pipe_queue(HwcPipe *pipe, const char *sql)
{
	if (!hwc_pipe_is_broken(pipe) &&
		!PQsendQueryParams(pipe->pg, sql, 0, NULL, NULL, NULL, NULL, 0))
		hwc_pipe_fail(pipe, PQerrorMessage(pipe->pg));
}

/* Pipeline mode does not allow COPY. */
void
hwc_pipe_send_copy(HwcPipe *pipe, const char *sql)
{
	Assert(hwc_pipe_pending(pipe) == 0);
	pipe->sent++;
	pipe->is_copying = true;
	if (!hwc_pipe_is_broken(pipe) &&
		!(PQexitPipelineMode(pipe->pg) &&
		  PQsendQueryParams(pipe->pg, sql, 0, NULL, NULL, NULL, NULL, 0)))
		hwc_pipe_fail(pipe, PQerrorMessage(pipe->pg));
}

/* An error that libpq itself has made up has neither a code nor separate fields. */
static HwcRemoteError
error_of(const PGresult *result)
{
	const char *code = PQresultErrorField(result, PG_DIAG_SQLSTATE);
	const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);

	return (HwcRemoteError){.sqlstate =
								code && strlen(code) == 5
									? MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4])
									: ERRCODE_CONNECTION_FAILURE,
							.message = message ? message : PQresultErrorMessage(result),
							.detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL),
							.hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT),
							.context = PQresultErrorField(result, PG_DIAG_CONTEXT),
							.report = PQresultErrorMessage(result)};
}

/*
 * For each request, libpq gives a result, then NULL, then the mark of the request's end.  An error
 * can follow the result, as when the commit fails, and then replaces it.  So does a request's
 * result replace those of the statements that were queued before it.  Anything else means that
 * requests and replies are out of step, which breaks the pipe.
 */
static void
take_results(HwcPipe *pipe)
{
	HwcReply *reply = pipe->reply;
	int nulls = 0;

	while (!pipe->has_result && !hwc_pipe_is_broken(pipe) && !PQisBusy(pipe->pg))
	{
		PGresult *result = PQgetResult(pipe->pg);
		ExecStatusType status = PQresultStatus(result);

		if (result == NULL && nulls++ == 0)
			continue;
		if (result && status == PGRES_PIPELINE_SYNC && reply->result)
			pipe->has_result = true;
		else if (result &&
				 (status == PGRES_FATAL_ERROR || status == PGRES_TUPLES_OK ||
				  status == PGRES_COMMAND_OK || status == PGRES_EMPTY_QUERY) &&
				 !reply->is_error)
		{
			PQclear(reply->result);
			reply->result = result;
			if ((reply->is_error = status == PGRES_FATAL_ERROR))
				reply->error = error_of(result);
			nulls = 0;
			continue;
		}
		else
			hwc_pipe_fail(pipe, reply->is_error ? reply->error.report : PQerrorMessage(pipe->pg));
		PQclear(result);
	}
}

static bool
make_room(StringInfo piece, int more)
{
	Size size = (Size) piece->len + more + 1;
	char *larger = AllocSizeIsValid(size)
					   ? MemoryContextAllocExtended(TopMemoryContext, size, MCXT_ALLOC_NO_OOM)
					   : NULL;

	if (larger == NULL)
		return false;
	memcpy(larger, piece->data, piece->len);
	pfree(piece->data);
	piece->data = larger;
	piece->maxlen = (int) size;
	return true;
}

/* Takes the rows that have arrived.  Returns true once they make a piece. */
static bool
take_copy_data(HwcPipe *pipe, bool keep)
{
	StringInfo piece = &pipe->reply->copied;
	char *row;
	int size;

	if (keep && piece->data == NULL)
		*piece = (StringInfoData){.data = MemoryContextAlloc(TopMemoryContext, 2 * PIECE_SIZE),
								  .maxlen = 2 * PIECE_SIZE};
	while ((size = PQgetCopyData(pipe->pg, &row, true)) > 0)
	{
		/* This must raise no error, which would lose the row. */
		if (keep && unlikely(size >= piece->maxlen - piece->len) && !make_room(piece, size))
		{
			hwc_pipe_fail(pipe, "a row is too large for this server's memory");
			keep = false;
		}
		if (keep)
		{
			memcpy(piece->data + piece->len, row, size);
			piece->len += size;
		}
		PQfreemem(row);
		if (keep && piece->len >= PIECE_SIZE)
			return true;
	}
	if (size < -1)
		hwc_pipe_fail(pipe, PQerrorMessage(pipe->pg));
	pipe->has_copy_data = size == 0;
	return keep && size == -1 && piece->len > 0;
}

/*
 * libpq announces a COPY, gives its rows, then its result and then NULL.  Returns whether the reply
 * is now a piece, or complete.
 */
static bool
assemble_copy(HwcPipe *pipe, bool keep)
{
	HwcReply *reply = pipe->reply;

	while (!hwc_pipe_is_broken(pipe))
	{
		PGresult *result;

		if (pipe->has_copy_data && (reply->is_piece = take_copy_data(pipe, keep)))
			return true;
		if (pipe->has_copy_data || PQisBusy(pipe->pg))
			return false;
		if ((result = PQgetResult(pipe->pg)) == NULL)
		{
			pipe->is_copying = false;
			if (reply->result == NULL || !PQenterPipelineMode(pipe->pg))
				hwc_pipe_fail(pipe, PQerrorMessage(pipe->pg));
			return true;
		}
		PQclear(reply->result);
		reply->result = result;
		pipe->has_copy_data = PQresultStatus(result) == PGRES_COPY_OUT;
		if ((reply->is_error = PQresultStatus(result) == PGRES_FATAL_ERROR))
			reply->error = error_of(result);
		if (PQstatus(pipe->pg) == CONNECTION_BAD ||
			!(pipe->has_copy_data || reply->is_error || PQresultStatus(result) == PGRES_COMMAND_OK))
			hwc_pipe_fail(pipe, PQerrorMessage(pipe->pg));
	}
	return false;
}

static bool
has_binary_value(const HwcReply *reply)
{
	return hwc_reply_value(reply, 0) != NULL && PQfformat(reply->result, 0) == 1;
}

/* The size of a packet that goes over RDMA, or 0.  No packet is as short as a size. */
static uint64
announced_size(const HwcReply *reply)
{
	if (!has_binary_value(reply) || PQgetlength(reply->result, 0, 0) != sizeof(uint64))
		return 0;
	return pg_ntoh64(HWC_LOAD_AS(uint64, PQgetvalue(reply->result, 0, 0)));
}

/* Takes in what has arrived, and says whether the reply is now complete. */
static bool
assemble(HwcPipe *pipe, bool keep)
{
	StringInfo packet = &pipe->reply->over_rdma;

	if (pipe->is_copying)
		return assemble_copy(pipe, keep);
	take_results(pipe);
	if (pipe->rdma_ready && !hwc_rdma_receive(pipe->rdma, pipe->answered + 1, keep ? packet : NULL))
		hwc_pipe_fail(pipe, hwc_rdma_problem(pipe->rdma));
	if (!pipe->has_result || !keep || pipe->reply->is_error || !pipe->rdma_ready)
		return pipe->has_result;

	if ((uint64) packet->len > announced_size(pipe->reply))
		hwc_pipe_fail(pipe, "a packet does not have the size that was announced");
	return (uint64) packet->len == announced_size(pipe->reply);
}

/* Returns false at the deadline. */
static bool
wait_for_input(HwcPipe *pipe, TimestampTz deadline)
{
	int unsent = PQflush(pipe->pg);
	WaitEvent event;

	/* Flushing reads too, and the socket will not announce that input again. */
	if (unsent >= 0 && (pipe->has_result || pipe->has_copy_data || PQisBusy(pipe->pg)))
	{
		ModifyWaitEvent(pipe->events, SOCKET_EVENT,
						WL_SOCKET_READABLE | (unsent ? WL_SOCKET_WRITEABLE : 0), NULL);
		if (WaitEventSetWait(pipe->events, hwc_time_left(deadline), &event, 1, PG_WAIT_EXTENSION) ==
			0)
			return false;
		if (event.events & WL_LATCH_SET)
			ResetLatch(MyLatch);
	}
	CHECK_FOR_INTERRUPTS();
	if (unsent < 0 || !PQconsumeInput(pipe->pg))
		hwc_pipe_fail(pipe, PQerrorMessage(pipe->pg));
	return true;
}

bool
hwc_pipe_stirs(HwcPipe *pipe, TimestampTz deadline)
{
	return wait_for_input(pipe, deadline);
}

/*
 * A server sends a COPY 8 kB at a time, and waking us for each would take a fifth of its time.  So
 * let some pile up before waiting on the socket.
 */
static void
nap_for_rows(HwcPipe *pipe, TimestampTz deadline)
{
	struct pollfd input = {.fd = pipe->login.socket, .events = POLLIN};

	if (poll(&input, 1, 0) == 0 && hwc_time_left(deadline) != 0)
		pg_usleep(NAP_US);
}

HwcReply *
hwc_pipe_receive(HwcPipe *pipe, TimestampTz deadline, bool keep)
{
	HwcReply *reply;

	Assert(hwc_pipe_pending(pipe) > 0);
	if (pipe->reply == NULL)
		pipe->reply = MemoryContextAllocZero(TopMemoryContext, sizeof(HwcReply));
	while (!hwc_pipe_is_broken(pipe) && !assemble(pipe, keep))
	{
		/* An unwanted COPY is never silent. */
		if (pipe->has_copy_data && !keep && hwc_time_left(deadline) == 0)
			return NULL;
		if (pipe->has_copy_data)
			nap_for_rows(pipe, deadline);
		if (!hwc_pipe_is_broken(pipe) && !wait_for_input(pipe, deadline))
			return NULL;
	}
	if (hwc_pipe_is_broken(pipe))
		return NULL;

	reply = pipe->reply;
	pipe->reply = NULL;
	pipe->has_result = false;
	pipe->answered += !reply->is_piece;
	if (pipe->push_ready && !reply->is_piece)
		hwc_rdma_note_reply(pipe->push, pipe->answered, !reply->is_error);
	return reply;
}

const char *
hwc_reply_value(const HwcReply *reply, int field)
{
	const PGresult *result = reply->result;

	if (PQntuples(result) != 1 || field >= PQnfields(result) || PQgetisnull(result, 0, field))
		return NULL;
	return PQgetvalue(result, 0, field);
}

const char *
hwc_reply_field(const HwcReply *reply, int row, int field)
{
	/* libpq takes a field that is out of range for NULL. */
	return PQgetisnull(reply->result, row, field) ? NULL : PQgetvalue(reply->result, row, field);
}

int64
hwc_reply_count(const HwcReply *reply)
{
	return strtoi64(PQcmdTuples(reply->result), NULL, 10);
}

Oid
hwc_reply_type(const HwcReply *reply, int field, int32 *typmod)
{
	*typmod = PQfmod(reply->result, field);
	return PQftype(reply->result, field);
}

const char *
hwc_reply_packet(const HwcReply *reply, int *size)
{
	if (PQnfields(reply->result) == 0 || PQfformat(reply->result, 0) != 1)
		return NULL;
	if (reply->over_rdma.data)
	{
		*size = reply->over_rdma.len;
		return reply->over_rdma.data;
	}
	*size = has_binary_value(reply) ? PQgetlength(reply->result, 0, 0) : -1;
	return *size > 0 ? PQgetvalue(reply->result, 0, 0) : "";
}

int
hwc_reply_count_rows(const HwcReply *reply)
{
	return PQntuples(reply->result);
}

int
hwc_reply_copy_rows(const HwcReply *reply, int row, StringInfo out)
{
	const PGresult *result = reply->result;
	int nrows = PQntuples(result);
	int nfields = PQnfields(result);

	for (; row < nrows && out->len < PIECE_SIZE; row++)
	{
		pq_sendint16(out, nfields);
		for (int field = 0; field < nfields; field++)
		{
			int length = PQgetlength(result, row, field);

			if (unlikely(length + (int) sizeof(int32) >= out->maxlen - out->len))
				enlargeStringInfo(out, length + (int) sizeof(int32));
			pq_writeint32(out, length == 0 && PQgetisnull(result, row, field) ? -1 : length);
			hwc_copy_bytes(out->data + out->len, PQgetvalue(result, row, field), length);
			out->len += length;
		}
	}
	return row;
}

void
hwc_reply_free(HwcReply *reply)
{
	if (reply == NULL)
		return;
	PQclear(reply->result);
	if (reply->copied.data)
		pfree(reply->copied.data);
	if (reply->over_rdma.data)
		pfree(reply->over_rdma.data);
	pfree(reply);
}

#endif
