/*
 * backlog.h
 *	  A queue of byte strings, within work_mem and then on disk.
 */
#ifndef HWC_REMOTE_CLIENT_BACKLOG_H
#define HWC_REMOTE_CLIENT_BACKLOG_H

#include "executor/tuptable.h"
#include "lib/stringinfo.h"
#include "utils/resowner.h"
#include "utils/tuplestore.h"

typedef struct HwcBacklog
{
	MemoryContext context;
	ResourceOwner owner;
	Tuplestorestate *store; /* NULL while it is empty */
	TupleTableSlot *slot;
	int64 length;
	bool is_damaged; /* an error has kept a string from being added */
} HwcBacklog;

/* Whoever adds to it later, it belongs to this owner and to the current memory context. */
extern void hwc_backlog_init(HwcBacklog *backlog, ResourceOwner owner);

extern void hwc_backlog_add(HwcBacklog *backlog, const StringInfoData *string);

/* Replaces the contents of "string" with the oldest one.  The backlog must not be empty. */
extern void hwc_backlog_take(HwcBacklog *backlog, StringInfo string);

extern void hwc_backlog_clear(HwcBacklog *backlog);

#endif
