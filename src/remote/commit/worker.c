/*
 * worker.c
 *	  Starts and runs a database's resolver.
 *
 * It is a dynamic worker, so hwc need not be preloaded.  It is started before anything is prepared,
 * and the postmaster starts it again after a backend's crash.  After a restart of the whole server
 * it is started by the first session that loads hwc or logs in to a foreign server.  It goes
 * through the log once a second, and exits when that is empty.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "remote/client/pool.h"
#include "remote/commit/log.h"
#include "remote/commit/resolver.h"
#include "remote/commit/worker.h"
#include "remote/transport/wait.h"

#define PAUSE_MS 1000
#define AFTER_START_MS (5 * 60 * 1000)

/* In rounds: how often a lasting problem is logged, and how long the worker goes on in vain */
#define LOG_INTERVAL 60
#define MAX_IDLE_ROUNDS 3600

PGDLLEXPORT void hwc_worker_main(Datum database);

static bool is_worker = false;

static LOCKTAG
worker_lock(Oid table)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, table, HWC_LOCK_OF_WORKER);
	return tag;
}

/* The lock outlasts the transaction. */
static bool
try_lock(Oid table, LOCKMODE mode)
{
	LOCKTAG tag = worker_lock(table);

	return LockAcquire(&tag, mode, true, true) != LOCKACQUIRE_NOT_AVAIL;
}

static void
unlock(Oid table, LOCKMODE mode)
{
	LOCKTAG tag = worker_lock(table);

	LockRelease(&tag, mode, true);
}

void
hwc_worker_ensure(Oid table)
{
	static bool has_complained = false;
	BackgroundWorker worker = {.bgw_name = "hwc resolver",
							   .bgw_type = "hwc resolver",
							   .bgw_flags =
								   BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
							   .bgw_start_time = BgWorkerStart_RecoveryFinished,
							   .bgw_restart_time = 1,
							   .bgw_library_name = "hwc",
							   .bgw_function_name = "hwc_worker_main",
							   .bgw_main_arg = ObjectIdGetDatum(MyDatabaseId)};

	if (!try_lock(table, ShareLock))
		return;
	unlock(table, ShareLock);
	if (!RegisterDynamicBackgroundWorker(&worker, NULL) && !has_complained)
	{
		has_complained = true;
		ereport(LOG, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("could not start hwc's resolver of prepared transactions"),
				errhint("Raise max_worker_processes, or call hwc_resolve() regularly."));
	}
}

void
hwc_worker_resume(void)
{
	Oid table;

	if (is_worker || IsParallelWorker() || RecoveryInProgress())
		return;
	table = hwc_log_table();
	if (OidIsValid(table) && !hwc_log_is_empty(table))
		hwc_worker_ensure(table);
}

/* The time limit spares all later sessions the look-up. */
void
hwc_worker_resume_at_load(void)
{
	if (IsUnderPostmaster && MyBackendType == B_BACKEND && IsTransactionState() &&
		OidIsValid(MyDatabaseId) &&
		!TimestampDifferenceExceeds(PgStartTime, GetCurrentTimestamp(), AFTER_START_MS))
		hwc_worker_resume();
}

static void
begin(void)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
}

static void
commit(void)
{
	PopActiveSnapshot();
	CommitTransactionCommand();
	pgstat_report_stat(false);
}

static void
report(const HwcResolution *resolution)
{
	const char *server = resolution->server ? resolution->server : "?";
	const char *command = resolution->commit ? "COMMIT" : "ROLLBACK";

	if (resolution->problem)
		ereport(LOG,
				errmsg("could not make sure of %s PREPARED '%s' on server \"%s\"", command,
					   resolution->gid, server),
				errdetail_internal("%s", resolution->problem));
	else
		ereport(LOG, errmsg("resolved a transaction with %s PREPARED '%s' on server \"%s\"",
							command, resolution->gid, server));
}

/* Returns whether any entry was removed. */
static bool
run_round(Oid table, bool log_problems)
{
	int nremoved;
	List *resolutions = hwc_resolve_log(table, hwc_connection_get_idle, &nremoved);
	ListCell *cell;

	foreach(cell, resolutions)
	{
		const HwcResolution *resolution = lfirst(cell);

		if (log_problems || resolution->problem == NULL || resolution->server == NULL)
			report(resolution);
	}
	return nremoved > 0;
}

static void
rest(void)
{
	TimestampTz end = hwc_deadline_in(PAUSE_MS);

	while (hwc_time_left(end) > 0)
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 hwc_time_left(end), PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
}

/* Any other status would have the worker started again and again, even if its database is gone. */
static void
exit_for_good(int status, Datum argument)
{
	if (status != 0)
		proc_exit(0);
}

/* Core frees only advisory locks at exit.  If ours stayed, no other resolver would ever start. */
static void
unlock_at_exit(int status, Datum argument)
{
	AbortOutOfAnyTransaction();
	LockReleaseSession(DEFAULT_LOCKMETHOD);
}

/*
 * A backend adds its entries and then looks for the lock.  So the worker lets go of the lock and
 * then looks for entries: one of them will see the other.
 */
static bool
should_go_on(Oid table)
{
	if (hwc_log_table() != table)
		return false;
	if (!hwc_log_is_empty(table))
		return true;
	unlock(table, ExclusiveLock);
	return !hwc_log_is_empty(table) && try_lock(table, ExclusiveLock);
}

void
hwc_worker_main(Datum database)
{
	int idle_rounds = 0;
	Oid table;

	is_worker = true;
	on_proc_exit(exit_for_good, 0);
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(database), InvalidOid, 0);
	before_shmem_exit(unlock_at_exit, 0);

	/* The database's defaults are meant for its users. */
	SetConfigOption("default_transaction_isolation", "read committed", PGC_SUSET, PGC_S_OVERRIDE);
	SetConfigOption("lock_timeout", "0", PGC_SUSET, PGC_S_OVERRIDE);
	(void) set_config_option("transaction_timeout", "0", PGC_SUSET, PGC_S_OVERRIDE, GUC_ACTION_SET,
							 true, DEBUG1, false);

	begin();
	table = hwc_log_table();
	if (!OidIsValid(table) || !try_lock(table, ExclusiveLock))
		return;
	for (uint64 round = 0; idle_rounds < MAX_IDLE_ROUNDS && should_go_on(table); round++)
	{
		idle_rounds = run_round(table, round % LOG_INTERVAL == 1) ? 0 : idle_rounds + 1;
		commit();
		rest();
		begin();
	}
	commit();
}
