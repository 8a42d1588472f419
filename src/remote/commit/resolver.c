/*
 * resolver.c
 *	  Brings each server into line with hwc_commit_log, and hwc_resolve().
 *
 * It logs in as the user who wrote, under that user's mapping and password rules.  Only that remote
 * role may finish the transaction, and nobody gains a right by it.  It needs no hwc on the server.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_class.h"
#include "funcapi.h"
#include "storage/lmgr.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

#include "compat.h"
#include "inspect/caught.h"
#include "remote/client/handshake.h"
#include "remote/client/pool.h"
#include "remote/commit/log.h"
#include "remote/commit/resolver.h"
#include "remote/commit/worker.h"
#include "remote/transport/wait.h"

/* One server that hangs must not keep the others in doubt. */
#define ANSWER_TIMEOUT_MS 10000

typedef struct Task
{
	HwcLogEntry *entry;
	bool done;
	bool was_prepared;
	const char *problem;
} Task;

PG_FUNCTION_INFO_V1(hwc_resolve);

static const HwcReply *
ask(HwcConnection *connection, const char *sql)
{
	hwc_reader_leave(&connection->own);
	hwc_reader_join(&connection->own, connection);
	hwc_reader_send(&connection->own, sql, NULL, 0, false);
	if (!hwc_connection_drain_until(connection, hwc_deadline_in(ANSWER_TIMEOUT_MS)))
		hwc_pipe_fail(&connection->pipe, "the server did not answer in time");
	hwc_connection_check(connection);
	return hwc_reader_receive(&connection->own);
}

/*
 * PREPARE may still be running, or on its way, although its sender has gone.  Finding nothing
 * prepared proves nothing until the remote backend has left that transaction, so it is ended.
 */
static void
stop_preparing(HwcConnection *connection, Task *task)
{
	const HwcLogEntry *entry = task->entry;
	TimestampTz deadline = hwc_deadline_in(ANSWER_TIMEOUT_MS);
	const char *sql = psprintf(
		"SELECT pg_terminate_backend(pid), pg_sleep(0.01) FROM " HWC_ACTIVITY_OF(
			"%d") " "
				  "WHERE backend_xid = '%u' AND "
				  "(EXTRACT(epoch FROM backend_start) * 1000000 <= " INT64_FORMAT ") IS NOT FALSE",
		entry->remote_pid, entry->remote_xid, entry->remote_start);
	const HwcReply *reply;

	do
		reply = ask(connection, sql);
	while (hwc_reply_value(reply, 0) && hwc_time_left(deadline) > 0);

	if (reply->is_error)
		task->problem = pstrdup(reply->error.message);
	else if (hwc_reply_value(reply, 0))
		task->problem = "the remote backend may still be preparing it";
}

/* A standby might not have heard of a transaction yet. */
static char *
list_prepared(HwcConnection *connection)
{
	const char *sql = "SELECT string_agg(gid, ' '), NULLIF(pg_is_in_recovery(), false) "
					  "FROM pg_prepared_xacts WHERE gid LIKE 'hwc%'";
	const HwcReply *reply = ask(connection, sql);

	hwc_reply_check(reply, connection->server_name, sql);
	if (hwc_reply_value(reply, 1))
		ereport(ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
				errmsg("server \"%s\" is in recovery", connection->server_name));
	return pstrdup(hwc_reply_value(reply, 0) ? hwc_reply_value(reply, 0) : "");
}

static void
finish(HwcConnection *connection, Task *task, const char *gid)
{
	const HwcReply *reply;

	if (task->entry->committed)
		hwc_log_await_standbys();
	reply = ask(connection,
				psprintf("%s PREPARED '%s'", task->entry->committed ? "COMMIT" : "ROLLBACK", gid));
	if (reply->is_error && reply->error.sqlstate != ERRCODE_UNDEFINED_OBJECT)
		task->problem = pstrdup(reply->error.message);
}

static void
resolve_on(HwcConnection *connection, List *tasks)
{
	char *prepared;
	ListCell *cell;

	foreach(cell, tasks)
		if (!((Task *) lfirst(cell))->entry->committed)
			stop_preparing(connection, lfirst(cell));
	prepared = list_prepared(connection);
	foreach(cell, tasks)
	{
		Task *task = lfirst(cell);
		char *gid = hwc_log_gid(task->entry);

		task->was_prepared = strstr(prepared, gid) != NULL;
		if (task->was_prepared && task->problem == NULL)
			finish(connection, task, gid);
		task->done = task->problem == NULL;
	}
}

/* Tasks that are all for one server and user */
typedef struct Errand
{
	List *tasks;
	HwcConnector connect;
} Errand;

static void
connect_and_resolve(void *argument)
{
	const Errand *errand = argument;
	const HwcLogEntry *first = ((Task *) linitial(errand->tasks))->entry;

	resolve_on(errand->connect(first->server, first->user), errand->tasks);
}

/* Returns the error that has stopped them, or NULL. */
static const char *
try_to_resolve(List *tasks, HwcConnector connect)
{
	ErrorData *error =
		hwc_catch_error(connect_and_resolve, &(Errand){.tasks = tasks, .connect = connect});

	if (error && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	if (error && error->detail)
		return psprintf("%s: %s", error->message, error->detail);
	return error ? error->message : NULL;
}

/* Takes the entries for the first one's server and user off the list. */
static List *
take_tasks(List **entries)
{
	const HwcLogEntry *first = linitial(*entries);
	List *tasks = NIL;
	List *others = NIL;
	ListCell *cell;

	foreach(cell, *entries)
	{
		HwcLogEntry *entry = lfirst(cell);
		Task *task;

		if (entry->server != first->server || entry->user != first->user)
		{
			others = lappend(others, entry);
			continue;
		}
		task = palloc0(sizeof(Task));
		task->entry = entry;
		tasks = lappend(tasks, task);
	}
	*entries = others;
	return tasks;
}

List *
hwc_resolve_log(Oid table, HwcConnector connect, int *nremoved)
{
	List *resolutions = NIL;
	List *entries;

	LockDatabaseObject(RelationRelationId, table, HWC_LOCK_OF_RESOLVING, ExclusiveLock);
	entries = hwc_log_read(table);
	*nremoved = 0;
	while (entries)
	{
		Oid id = ((HwcLogEntry *) linitial(entries))->server;
		const ForeignServer *server = GetForeignServerExtended(id, FSV_MISSING_OK);
		List *tasks = take_tasks(&entries);
		const char *error = server ? try_to_resolve(tasks, connect)
								   : "the server has been dropped, so this is not tried again";
		ListCell *cell;

		foreach(cell, tasks)
		{
			const Task *task = lfirst(cell);
			HwcResolution *resolution;

			if (task->done || server == NULL)
			{
				hwc_log_forget(table, task->entry);
				(*nremoved)++;
			}
			if (task->done && !task->was_prepared)
				continue;
			resolution = palloc(sizeof(HwcResolution));
			*resolution =
				(HwcResolution){.server = server ? server->servername : NULL,
								.gid = hwc_log_gid(task->entry),
								.commit = task->entry->committed,
								.problem = task->problem || task->done ? task->problem : error};
			resolutions = lappend(resolutions, resolution);
		}
	}
	return resolutions;
}

static Datum
text_or_null(const char *string, bool *is_null)
{
	*is_null = string == NULL;
	return string ? CStringGetTextDatum(string) : (Datum) 0;
}

Datum
hwc_resolve(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Oid table = hwc_log_table();
	List *resolutions = NIL;
	int nremoved;
	ListCell *cell;

	PreventCommandIfReadOnly("hwc_resolve()");
	InitMaterializedSRF(fcinfo, 0);
	if (OidIsValid(table))
		resolutions = hwc_resolve_log(table, hwc_connection_get_private, &nremoved);
	foreach(cell, resolutions)
	{
		const HwcResolution *resolution = lfirst(cell);
		bool nulls[5] = {false};
		Datum values[5] = {text_or_null(resolution->server, &nulls[0]),
						   CStringGetTextDatum(resolution->gid),
						   CStringGetTextDatum(resolution->commit ? "commit" : "rollback"),
						   BoolGetDatum(resolution->problem == NULL),
						   text_or_null(resolution->problem, &nulls[4])};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}
