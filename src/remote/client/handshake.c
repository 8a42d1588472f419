/*
 * handshake.c
 *	  Logs in, sees whether the server has a matching hwc, and chooses the transport.
 *
 * What it finds is kept in the connection's memory.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "kernel/frame.h"
#include "remote/client/handshake.h"
#include "remote/server/peer.h"
#include "remote/transport/wait.h"

#define TCP_QUEUE_DEPTH 8
#define MAX_RDMA_QUEUE_DEPTH 64

/* Sets all that affects the text of values, and finds hwc's schema and the backend. */
static const char *const greeting =
	"SELECT (SELECT extnamespace::pg_catalog.regnamespace FROM pg_catalog.pg_extension "
	"        WHERE extname OPERATOR(pg_catalog.=) 'hwc'), "
	"  pid, EXTRACT(epoch FROM backend_start), "
	"  (SELECT extversion FROM pg_catalog.pg_extension "
	"   WHERE extname OPERATOR(pg_catalog.=) 'hwc'), "
	"  pg_catalog.current_setting('max_prepared_transactions'), "
	"  EXTRACT(epoch FROM pg_catalog.current_setting('lock_timeout')::interval), "
	"  pg_catalog.set_config('search_path', 'pg_catalog', false), "
	"  pg_catalog.set_config('timezone', 'GMT', false), "
	"  pg_catalog.set_config('datestyle', 'ISO', false), "
	"  pg_catalog.set_config('intervalstyle', 'postgres', false), "
	"  pg_catalog.set_config('extra_float_digits', '3', false), "
	"  pg_catalog.set_config('standard_conforming_strings', 'on', false), "
	"  pg_catalog.set_config('array_nulls', 'on', false), "
	"  CASE WHEN pg_catalog.current_setting('client_connection_check_interval', true) IS NOT NULL "
	"    THEN pg_catalog.set_config('client_connection_check_interval', '100', false) END "
	"FROM " HWC_ACTIVITY_OF("pg_catalog.pg_backend_pid()");

/*
 * Gives what hwc_database_locale() would, in any version of PostgreSQL.  A query that is replayed
 * has to read a table from the same page as before; see plain_cursor.c.
 */
static const char *const plain_greeting =
	"SELECT concat(coalesce(d ->> 'datlocprovider', 'c') || ';', d ->> 'datcollate' || ';', "
	"    d ->> 'datctype' || ';', d ->> 'daticulocale' || ';', d ->> 'datlocale' || ';', "
	"    d ->> 'daticurules' || ';', d ->> 'datcollversion' || ';'), "
	"  set_config('synchronize_seqscans', 'off', false) "
	"FROM pg_database, to_jsonb(pg_database) d WHERE datname = current_database()";

static void
require_password(bool given, const char *detail)
{
	if (!given)
		ereport(ERROR, errcode(ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED),
				errmsg("password is required"), errdetail_internal("%s", detail),
				errhint("A superuser can set password_required to false in the user mapping."));
}

static void
require_password_in_mapping(const HwcConnection *connection)
{
	require_password(hwc_option_value(connection->options.libpq, "password", "")[0] != '\0',
					 "Those who are not superusers must give a password in the user mapping.");
}

void
hwc_connection_check_password(const HwcConnection *connection)
{
	require_password_in_mapping(connection);
	require_password(connection->pipe.login.used_password,
					 "Those who are not superusers cannot use a server that asks for no password.");
}

static void
log_in(HwcConnection *connection, bool needs_password)
{
	List *options = connection->options.libpq;
	const char *seconds = hwc_option_value(options, "connect_timeout", NULL);
	int64 timeout = seconds ? Min(strtol(seconds, NULL, 10), PG_INT32_MAX) * 1000
							: connection->options.probe_timeout;

	if (connection->login_timeout > 0)
		timeout = timeout > 0 ? Min(timeout, connection->login_timeout) : connection->login_timeout;
	if (needs_password)
		require_password_in_mapping(connection);
	hwc_pipe_connect(&connection->pipe, options, hwc_deadline_in(timeout));
	if (hwc_pipe_is_broken(&connection->pipe))
		ereport(ERROR, errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
				errmsg("could not connect to server \"%s\"", connection->server_name),
				errdetail_internal("%s", connection->pipe.problem));
	if (needs_password)
		hwc_connection_check_password(connection);
}

static char *
value_or_empty(const HwcReply *reply, int field)
{
	const char *value = hwc_reply_value(reply, field);

	return pstrdup(value ? value : "");
}

static void
do_without_hwc(HwcConnection *connection, const char *reason)
{
	connection->peer = HWC_PEER_PLAIN;
	connection->plain_reason = reason;
}

static void
find_extension(HwcConnection *connection)
{
	HwcReply *reply = hwc_connection_ask(connection, greeting);

	hwc_reply_check(reply, connection->server_name, "the set-up of the session");
	connection->schema = value_or_empty(reply, 0);
	connection->peer = connection->schema[0] == '\0'				  ? HWC_PEER_PLAIN
					   : strcmp(value_or_empty(reply, 3), "1.0") == 0 ? HWC_PEER_READS
																	  : HWC_PEER_FULL;
	connection->can_prepare = strcmp(value_or_empty(reply, 4), "0") != 0;
	connection->own_lock_timeout = strtod(value_or_empty(reply, 5), NULL) * 1000;
	connection->identity = psprintf(
		"FROM " HWC_ACTIVITY_OF(
			"%s::pg_catalog.int4") " WHERE "
								   "EXTRACT(epoch FROM backend_start) OPERATOR(pg_catalog.=) %s",
		quote_literal_cstr(value_or_empty(reply, 1)), quote_literal_cstr(value_or_empty(reply, 2)));
	if (connection->schema[0] == '\0')
		do_without_hwc(connection, "hwc is not installed in the remote database");
	else if (!connection->options.use_remote_hwc)
		do_without_hwc(connection, "the option \"use_remote_hwc\" is off");
}

/* Returns the remote locale, or NULL if the remote user may not use hwc. */
static char *
greet_hwc(HwcConnection *connection)
{
	const char *schema = connection->schema;
	HwcReply *reply = hwc_connection_ask(
		connection, psprintf("SELECT %s.hwc_remote_version(), %s.hwc_remote_locale(), "
							 "  bool_and(has_function_privilege(oid, 'EXECUTE')) "
							 "FROM pg_proc WHERE pronamespace = %s::regnamespace AND proname IN "
							 "  ('hwc_remote_open', 'hwc_remote_fetch', 'hwc_remote_filter', "
							 "   'hwc_remote_close')",
							 schema, schema, quote_literal_cstr(schema)));

	if ((reply->is_error && reply->error.sqlstate == ERRCODE_INSUFFICIENT_PRIVILEGE) ||
		value_or_empty(reply, 2)[0] == 'f')
	{
		do_without_hwc(connection, "the remote user may not call hwc's functions");
		return NULL;
	}
	if (strcmp(value_or_empty(reply, 0), CppAsString2(HWC_FRAME_VERSION)) != 0)
		ereport(
			ERROR, errcode(ERRCODE_FDW_UNABLE_TO_ESTABLISH_CONNECTION),
			errmsg("extension \"hwc\" on server \"%s\" cannot serve this one",
				   connection->server_name),
			reply->is_error
				? errdetail_internal("%s", reply->error.message)
				: errdetail("Its wire format has version %s, and this server's has version %d.",
							value_or_empty(reply, 0), HWC_FRAME_VERSION),
			errhint("Install the same version of hwc on both servers, or set the server's option "
					"\"use_remote_hwc\" to off."));
	return value_or_empty(reply, 1);
}

/* Returns the remote locale. */
static char *
greet_plain_server(HwcConnection *connection)
{
	HwcReply *reply = hwc_connection_ask(connection, plain_greeting);

	hwc_reply_check(reply, connection->server_name, "the set-up of the session");
	return value_or_empty(reply, 0);
}

static void
compare_servers(HwcConnection *connection)
{
	const HwcLogin *login = &connection->pipe.login;
	const char *locale = connection->peer == HWC_PEER_PLAIN ? NULL : greet_hwc(connection);

	if (locale == NULL)
		locale = greet_plain_server(connection);
	connection->encoding = login->server_encoding;
	if (!PG_VALID_BE_ENCODING(connection->encoding))
		ereport(ERROR, errcode(ERRCODE_FDW_UNABLE_TO_ESTABLISH_CONNECTION),
				errmsg("server \"%s\" has an unknown encoding", connection->server_name));
	connection->same_locale =
		connection->encoding == GetDatabaseEncoding() && strcmp(locale, hwc_database_locale()) == 0;
	connection->same_major = login->server_version / 10000 == PG_VERSION_NUM / 10000;
}

/*
 * Returns NULL, or why there is no RDMA link.  Each end takes the other's address from the libpq
 * connection, and only a port from SQL.
 */
static const char *
connect_rdma(HwcConnection *connection)
{
	const HwcRemoteOptions *options = &connection->options;
	HwcPipe *pipe = &connection->pipe;
	HwcRdmaInvitation invitation;
	const char *text;
	HwcReply *reply;
	bool connected;

	pipe->rdma = hwc_rdma_create();
	if (!hwc_rdma_open(pipe->rdma, pipe->login.socket, HWC_RDMA_READER,
					   (Size) options->message_size * options->queue_depth))
		return psprintf("on this server, %s", hwc_rdma_problem(pipe->rdma));

	reply = hwc_connection_ask(connection,
							   psprintf("SELECT encode(%s.hwc_remote_listen(%zu), 'hex')",
										connection->schema, hwc_rdma_ring_size(pipe->rdma)));
	if (reply->is_error)
		return psprintf("on the remote server, %s", reply->error.message);
	text = value_or_empty(reply, 0);
	if (strlen(text) != 2 * sizeof(invitation) ||
		hex_decode(text, strlen(text), (char *) &invitation) != sizeof(invitation))
		return "the remote server's invitation was not understood";

	hwc_reader_send(
		&connection->own,
		psprintf("SELECT %s.hwc_remote_accept(%d)", connection->schema, options->queue_pairs), NULL,
		0, false);
	connected = hwc_rdma_connect(pipe->rdma, pipe->login.socket, &invitation, options->queue_pairs);

	/* A server that is still waiting for us gets cancelled before the next request. */
	if (connected || hwc_connection_drain_briefly(connection))
	{
		reply = hwc_reader_receive(&connection->own);
		if (reply->is_error)
			return psprintf("on the remote server, %s", reply->error.message);
	}
	if (!connected)
		return psprintf("on this server, %s", hwc_rdma_problem(pipe->rdma));
	hwc_pipe_use_rdma(pipe);
	return NULL;
}

void
hwc_connection_refuse_tcp(const HwcConnection *connection, const char *reason)
{
	if (connection->options.transport == HWC_TRANSPORT_RDMA)
		ereport(ERROR, errcode(ERRCODE_FDW_UNABLE_TO_ESTABLISH_CONNECTION),
				errmsg("could not use RDMA with server \"%s\"", connection->server_name),
				errdetail("The reason is that %s.", reason),
				errhint("Both servers need an RDMA device at their address of this connection and "
						"memory that they may lock, and the remote one needs hwc.allow_rdma.  Or "
						"set the option \"transport\" to auto."));
}

static void
choose_transport(HwcConnection *connection)
{
	const HwcRemoteOptions *options = &connection->options;
	HwcPipe *pipe = &connection->pipe;
	const char *reason;

	if (options->transport == HWC_TRANSPORT_TCP)
		reason = "the option \"transport\" is tcp";
	else if (connection->peer == HWC_PEER_PLAIN)
		reason = connection->plain_reason;
	else if (options->transport == HWC_TRANSPORT_AUTO && pipe->login.is_encrypted)
		reason = "the connection is encrypted, and RDMA would not be";
	else if (connection->only_sends)
		reason = hwc_reader_prepare_pushing(&connection->own);
	else
		reason = connect_rdma(connection);

	if (reason)
	{
		hwc_connection_refuse_tcp(connection, reason);
		hwc_rdma_close(pipe->rdma);
		pipe->rdma = NULL;
	}
	else if (options->transport == HWC_TRANSPORT_RDMA)
		reason = "the option \"transport\" is rdma";
	else
		reason = "both servers have a device, and the connection is not encrypted";
	connection->transport_reason = pstrdup(reason);

	if (options->queue_depth > 0)
		connection->queue_depth = options->queue_depth;
	else if (pipe->rdma)
		connection->queue_depth = (int) Max(
			2, Min(hwc_rdma_ring_size(pipe->rdma) / options->message_size, MAX_RDMA_QUEUE_DEPTH));
	else
		connection->queue_depth = TCP_QUEUE_DEPTH;
}

void
hwc_connection_open(HwcConnection *connection, bool needs_password)
{
	MemoryContext caller = MemoryContextSwitchTo(connection->context);

	log_in(connection, needs_password);
	find_extension(connection);
	compare_servers(connection);
	connection->identified = true;

	/* A plan that is made for the parameters' values would copy each packet twice more. */
	if (connection->only_sends)
		hwc_connection_ask(connection, "SET plan_cache_mode = force_generic_plan");
	choose_transport(connection);
	MemoryContextSwitchTo(caller);
	connection->ready = true;
}

void
hwc_connection_lose_rdma(HwcConnection *connection)
{
	connection->stale = true;
	connection->transport_reason = "the remote server has stopped using RDMA";
	hwc_connection_refuse_tcp(connection, connection->transport_reason);
}
