/*
 * backlog.c
 *	  Keeps each string as a row of a tuplestore.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/tuplestore.h"

#include "compat.h"
#include "remote/client/backlog.h"

void
hwc_backlog_init(HwcBacklog *backlog, ResourceOwner owner)
{
	*backlog = (HwcBacklog){.context = CurrentMemoryContext, .owner = owner};
}

static void
create_store(HwcBacklog *backlog)
{
	ResourceOwner caller = CurrentResourceOwner;

	if (backlog->slot == NULL)
	{
		TupleDesc desc = CreateTemplateTupleDesc(1);

		TupleDescInitEntry(desc, 1, NULL, BYTEAOID, -1, 0);
		TupleDescFinalize(desc);
		backlog->slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	}
	CurrentResourceOwner = backlog->owner;
	backlog->store = tuplestore_begin_heap(false, false, work_mem);
	CurrentResourceOwner = caller;
}

void
hwc_backlog_add(HwcBacklog *backlog, const StringInfoData *string)
{
	MemoryContext caller;
	bytea *value;

	if (backlog->is_damaged)
		return;
	backlog->is_damaged = true;
	caller = MemoryContextSwitchTo(backlog->context);
	if (backlog->store == NULL)
		create_store(backlog);
	value = palloc(VARHDRSZ + string->len);
	SET_VARSIZE(value, VARHDRSZ + string->len);
	memcpy(VARDATA(value), string->data, string->len);
	tuplestore_putvalues(backlog->store, backlog->slot->tts_tupleDescriptor,
						 (Datum[]){PointerGetDatum(value)}, (bool[]){false});
	pfree(value);
	MemoryContextSwitchTo(caller);
	backlog->length++;
	backlog->is_damaged = false;
}

void
hwc_backlog_take(HwcBacklog *backlog, StringInfo string)
{
	const bytea *value;
	bool is_null;

	if (!tuplestore_gettupleslot(backlog->store, true, false, backlog->slot))
		elog(ERROR, "the backlog of a remote scan has ended early");
	value = (const bytea *) DatumGetPointer(slot_getattr(backlog->slot, 1, &is_null));
	resetStringInfo(string);
	appendBinaryStringInfo(string, VARDATA_ANY(value), (int) VARSIZE_ANY_EXHDR(value));
	ExecClearTuple(backlog->slot);
	if (--backlog->length == 0)
		hwc_backlog_clear(backlog);
}

void
hwc_backlog_clear(HwcBacklog *backlog)
{
	if (backlog->store)
		tuplestore_end(backlog->store);
	backlog->store = NULL;
	backlog->length = 0;
	backlog->is_damaged = false;
}
