/*
 * local.c
 *	  Finds out whether the local transaction has changed anything that outlasts a crash.
 *
 * Having a transaction id says too little, since a row lock takes one too.  But the cumulative
 * statistics list each table, catalogs included, in which a live subtransaction has changed rows.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "utils/pgstat_internal.h"
#include "utils/syscache.h"

#include "compat.h"
#include "remote/commit/local.h"

/* A table that has been dropped is not, but then a catalog has changed. */
static bool
is_lasting(Oid table)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(table));
	bool lasting;

	if (!HeapTupleIsValid(tuple))
		return false;
	lasting = ((Form_pg_class) GETSTRUCT(tuple))->relpersistence != RELPERSISTENCE_TEMP;
	ReleaseSysCache(tuple);
	return lasting;
}

bool
hwc_has_written_locally(void)
{
	const PgStat_SubXactStatus *level;

	if (!TransactionIdIsValid(GetTopTransactionIdIfAny()))
		return false;
	if (!pgstat_track_counts)
		return true;
	for (level = pgstat_get_xact_stack_level(GetCurrentTransactionNestLevel()); level;
		 level = level->prev)
		for (const PgStat_TableXactStatus *table = level->first; table; table = table->next)
			if (is_lasting(HWC_COUNTED_TABLE(table->parent)))
				return true;
	return false;
}
