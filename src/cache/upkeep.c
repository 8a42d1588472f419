/*
 * upkeep.c
 *	  Compares the cache with the catalogs, and with its limit.
 *
 * Nothing here is needed for right answers: a column that was dropped, rewritten or redefined has
 * another key, and is never read again.  Only its memory is at stake.  Whoever alters a table may
 * not have hwc loaded, so scans that want room look for such columns too, a few at a time.
 *
 * No table is locked, so no DDL waits for a sweep, nor a sweep for DDL.  A process can judge only
 * its own database's tables, and whether the other databases exist.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/syscache.h"

#include "cache/arena.h"
#include "cache/directory.h"
#include "cache/history.h"
#include "cache/limit.h"
#include "cache/upkeep.h"

#define COLUMNS_PER_TURN 64

/* What this transaction has done to the cache's tables.  The list is in its memory context. */
static List *altered_tables;
static bool has_dropped_database;

/* Our own changes may yet be rolled back. */
static bool
is_outdated(const HwcCacheKey *key)
{
	if (key->database != MyDatabaseId)
		return !SearchSysCacheExists1(DATABASEOID, ObjectIdGetDatum(key->database));
	return !hwc_cache_key_is_current(key) && !list_member_oid(altered_tables, key->table);
}

/* With its proofs a table goes as a whole, and must no longer count as wanting room. */
static void
drop_column(const HwcCacheKey *key)
{
	hwc_directory_drop(key);
	if (key->attribute == 0)
		hwc_history_forget(key->database, key->table);
}

/* Frees the list. */
static void
drop_outdated(List *listings)
{
	ListCell *cell;

	/* After the listing, so that the catalogs are at least as new as its keys. */
	AcceptInvalidationMessages();
	foreach(cell, listings)
	{
		HwcCacheListing *listing = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (is_outdated(listing->key))
			drop_column(listing->key);
		pfree(listing->key);
	}
	list_free_deep(listings);
}

void
hwc_cache_sweep_table(Oid table)
{
	if (hwc_arena_attach())
		drop_outdated(hwc_directory_list(table));
}

void
hwc_cache_sweep_some(void)
{
	if (hwc_arena_attach())
		drop_outdated(hwc_directory_sample(COLUMNS_PER_TURN));
}

void
hwc_cache_sweep(void)
{
	hwc_cache_sweep_table(InvalidOid);
}

static void
shrink_to(uint64 bytes)
{
	if (hwc_arena_used() <= bytes)
		return;
	hwc_cache_sweep_some();
	hwc_directory_trim(bytes);
}

void
hwc_cache_trim(void)
{
	if (hwc_arena_attach())
		shrink_to(hwc_cache_limit());
}

void
hwc_cache_yield(void)
{
	if (hwc_arena_attach())
		shrink_to(hwc_cache_unreserved_bytes());
}

void
hwc_cache_drop(Oid table)
{
	ListCell *cell;

	if (!hwc_arena_attach())
		return;
	foreach(cell, hwc_directory_list(table))
	{
		const HwcCacheListing *listing = lfirst(cell);

		if (listing->key->database == MyDatabaseId)
			hwc_directory_drop(listing->key);
	}
	hwc_history_forget(MyDatabaseId, table);

	/* A query that is known to recur would fill the table again at once. */
	hwc_history_forget_runs();
	ResetPlanCache();
}

/* The catalogs cannot be read after the commit.  If that fails, the columns are filled again. */
static void
on_transaction_event(XactEvent event, void *argument)
{
	List *tables = altered_tables;
	bool sweeps_all = has_dropped_database;
	ListCell *cell;

	altered_tables = NIL;
	has_dropped_database = false;
	if (event != XACT_EVENT_PRE_COMMIT || (tables == NIL && !sweeps_all))
		return;

	CommandCounterIncrement();
	if (sweeps_all)
		hwc_cache_sweep();
	foreach(cell, tables)
		hwc_cache_sweep_table(lfirst_oid(cell));
}

static void
await_commit(void)
{
	static bool is_registered;

	if (!is_registered)
		RegisterXactCallback(on_transaction_event, NULL);
	is_registered = true;
}

void
hwc_cache_note_altered_table(Oid table)
{
	MemoryContext caller;

	if (!hwc_arena_attach() || hwc_directory_list(table) == NIL)
		return;
	await_commit();
	caller = MemoryContextSwitchTo(TopTransactionContext);
	altered_tables = list_append_unique_oid(altered_tables, table);
	MemoryContextSwitchTo(caller);
}

void
hwc_cache_note_dropped_database(void)
{
	await_commit();
	has_dropped_database = true;
}
