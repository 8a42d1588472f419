/*
 * log.c
 *	  Records which remote transactions are about to be prepared, and whether to commit them.
 *
 * Before a server is asked to prepare, its entry is inserted frozen, so that it stays whatever
 * becomes of the local transaction, and is flushed.  The local transaction then replaces that row
 * by one that says "committed".  So the local commit is the decision, and it is kept in an ordinary
 * table: it reaches the standbys, and does not depend on pg_xact, which is truncated.
 *
 * Only transactions that have an entry are ever resolved, and their names are random.  Another
 * cluster, or a restored copy of this one, has no entry for those that this one prepares later.
 * pg_dump leaves the rows out, and so does logical decoding.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "commands/extension.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "replication/syncrep.h"
#include "storage/lock.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "remote/commit/log.h"

typedef enum Column
{
	COLUMN_ID,
	COLUMN_LOCAL_XID,
	COLUMN_SERVER,
	COLUMN_USER,
	COLUMN_COMMITTED,
	COLUMN_REMOTE_PID,
	COLUMN_REMOTE_XID,
	COLUMN_REMOTE_START,
	NCOLUMNS
} Column;

/* The extension can be moved, and under version 1.0 anybody may have a table of this name. */
Oid
hwc_log_table(void)
{
	Oid extension = get_extension_oid("hwc", true);
	Oid table = InvalidOid;
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_class_relname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum("hwc_commit_log"));
	scan = systable_beginscan(catalog, ClassNameNspIndexId, true, NULL, 1, &key);
	while (OidIsValid(extension) && HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Oid candidate = ((Form_pg_class) GETSTRUCT(tuple))->oid;

		if (getExtensionOfObject(RelationRelationId, candidate) == extension)
			table = candidate;
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return table;
}

static Relation
open_log(Oid table, LOCKMODE mode)
{
	Relation log = table_open(table, mode);

	if (RelationGetDescr(log)->natts != NCOLUMNS || log->rd_tableam != GetHeapamTableAmRoutine())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table \"%s\" has been altered", RelationGetRelationName(log)));
	return log;
}

char *
hwc_log_gid(const HwcLogEntry *entry)
{
	return psprintf("hwc_%s",
					DatumGetCString(DirectFunctionCall1(uuid_out, PointerGetDatum(&entry->id))));
}

static void
insert_row(Relation log, HwcLogEntry *entry, int options)
{
	Datum values[NCOLUMNS] = {[COLUMN_ID] = PointerGetDatum(&entry->id),
							  [COLUMN_LOCAL_XID] = TransactionIdGetDatum(entry->local_xid),
							  [COLUMN_SERVER] = ObjectIdGetDatum(entry->server),
							  [COLUMN_USER] = ObjectIdGetDatum(entry->user),
							  [COLUMN_COMMITTED] = BoolGetDatum(entry->committed),
							  [COLUMN_REMOTE_PID] = Int32GetDatum(entry->remote_pid),
							  [COLUMN_REMOTE_XID] = TransactionIdGetDatum(entry->remote_xid),
							  [COLUMN_REMOTE_START] = Int64GetDatum(entry->remote_start)};
	bool nulls[NCOLUMNS] = {false};
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(log), values, nulls);

	heap_insert(log, tuple, GetCurrentCommandId(true), options | HEAP_INSERT_NO_LOGICAL, NULL);
	entry->row = tuple->t_self;
}

static HwcLogEntry *
entry_of(TupleTableSlot *slot)
{
	HwcLogEntry *entry = palloc(sizeof(HwcLogEntry));
	const Datum *values = slot->tts_values;

	slot_getallattrs(slot);
	if (memchr(slot->tts_isnull, true, NCOLUMNS))
		elog(ERROR, "hwc_commit_log has a null value");
	*entry = (HwcLogEntry){.id = *DatumGetUUIDP(values[COLUMN_ID]),
						   .local_xid = DatumGetTransactionId(values[COLUMN_LOCAL_XID]),
						   .server = DatumGetObjectId(values[COLUMN_SERVER]),
						   .user = DatumGetObjectId(values[COLUMN_USER]),
						   .committed = DatumGetBool(values[COLUMN_COMMITTED]),
						   .remote_pid = DatumGetInt32(values[COLUMN_REMOTE_PID]),
						   .remote_xid = DatumGetTransactionId(values[COLUMN_REMOTE_XID]),
						   .remote_start = DatumGetInt64(values[COLUMN_REMOTE_START]),
						   .row = slot->tts_tid};
	return entry;
}

/* Also raises synchronous_commit for the rest of the transaction, and so for its commit. */
static void
make_durable(XLogRecPtr position)
{
	if (synchronous_commit < SYNCHRONOUS_COMMIT_REMOTE_FLUSH)
		set_config_option("synchronous_commit", "on", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL,
						  true, 0, false);
	XLogFlush(position);
	HOLD_INTERRUPTS();
	SyncRepWaitForLSN(position, false);
	RESUME_INTERRUPTS();
}

void
hwc_log_record(Oid table, List *entries)
{
	Relation log = open_log(table, RowExclusiveLock);
	ListCell *cell;

	foreach(cell, entries)
	{
		HwcLogEntry *entry = lfirst(cell);

		entry->id = *DatumGetUUIDP(OidFunctionCall0(F_GEN_RANDOM_UUID));
		entry->local_xid = GetTopTransactionId();
		entry->committed = false;
		insert_row(log, entry, HEAP_INSERT_FROZEN);
		simple_heap_delete(log, &entry->row);
		entry->committed = true;
		insert_row(log, entry, 0);
	}
	table_close(log, NoLock);
	make_durable(XactLastRecEnd);
}

bool
hwc_log_is_empty(Oid table)
{
	Relation log = open_log(table, AccessShareLock);
	SnapshotData dirty;
	TableScanDesc scan;
	bool is_empty;

	InitDirtySnapshot(dirty);
	scan = hwc_table_beginscan(log, &dirty);
	is_empty = heap_getnext(scan, ForwardScanDirection) == NULL;
	table_endscan(scan);
	table_close(log, AccessShareLock);
	return is_empty;
}

/*
 * A transaction holds this lock until it has told the servers its outcome.  If its id has come
 * round again, the entry merely waits for that other transaction.
 */
static bool
has_ended(TransactionId xid)
{
	LOCKTAG tag;

	SET_LOCKTAG_TRANSACTION(tag, xid);
	if (LockAcquire(&tag, ShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	LockRelease(&tag, ShareLock, false);
	return true;
}

List *
hwc_log_read(Oid table)
{
	Relation log = open_log(table, AccessShareLock);
	TableScanDesc scan = hwc_table_beginscan(log, SnapshotSelf);
	TupleTableSlot *slot = table_slot_create(log, NULL);
	List *entries = NIL;

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		HwcLogEntry *entry = entry_of(slot);

		/* The transaction may have committed, and so replaced the row, since the scan saw it. */
		if (has_ended(entry->local_xid) &&
			table_tuple_fetch_row_version(log, &entry->row, SnapshotSelf, slot))
			entries = lappend(entries, entry);
	}
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);

	/* The lock keeps VACUUM FULL from moving the rows. */
	table_close(log, NoLock);
	return entries;
}

void
hwc_log_await_standbys(void)
{
	make_durable(GetFlushRecPtr(NULL));
}

void
hwc_log_forget(Oid table, HwcLogEntry *entry)
{
	Relation log = open_log(table, RowExclusiveLock);

	simple_heap_delete(log, &entry->row);
	table_close(log, NoLock);
}
