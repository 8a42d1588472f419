/*
 * log.h
 *	  The table hwc_commit_log, which holds the fate of each prepared remote transaction.
 */
#ifndef HWC_REMOTE_COMMIT_LOG_H
#define HWC_REMOTE_COMMIT_LOG_H

#include "nodes/pg_list.h"
#include "storage/itemptr.h"
#include "utils/uuid.h"

/* One server's part in a local transaction */
typedef struct HwcLogEntry
{
	pg_uuid_t id; /* random, and the name of the prepared transaction */
	TransactionId local_xid;
	Oid server;
	Oid user;		/* whose mapping has prepared it */
	bool committed; /* has the local transaction committed? */

	/* These find the remote backend while it may still be preparing. */
	int32 remote_pid;
	TransactionId remote_xid;
	int64 remote_start; /* of the transaction, in microseconds since 1970 */

	ItemPointerData row;
} HwcLogEntry;

/* InvalidOid if this database has no hwc, or one of SQL version 1.0 */
extern Oid hwc_log_table(void);

/* The name of the prepared transaction.  It needs no escaping. */
extern char *hwc_log_gid(const HwcLogEntry *entry);

/*
 * Names the entries and records them durably.  They will read as committed if the current
 * transaction commits, which it will then do durably, and otherwise as not committed.
 */
extern void hwc_log_record(Oid table, List *entries);

/* Counts the rows of running transactions too. */
extern bool hwc_log_is_empty(Oid table);

/* The entries of the local transactions that have ended, whose fate is therefore final */
extern List *hwc_log_read(Oid table);

/* Returns once what has been read would survive a fail-over to a synchronous standby. */
extern void hwc_log_await_standbys(void);

extern void hwc_log_forget(Oid table, HwcLogEntry *entry);

#endif
