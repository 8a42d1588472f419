/*
 * returned.h
 *	  The rows that a remote RETURNING gives back.
 */
#ifndef HWC_REMOTE_WRITE_RETURNED_H
#define HWC_REMOTE_WRITE_RETURNED_H

#include "executor/tuptable.h"
#include "utils/relcache.h"

#include "codec/parser.h"
#include "remote/transport/pipe.h"

typedef struct HwcReturned
{
	List *attributes; /* of the slot, for each field of a reply; it may have the ctid */
	HwcParser *parsers;
	TupleTableSlot *slot;
} HwcReturned;

/* The attributes of a table that these Vars of it need, in order */
extern List *hwc_returned_attributes(Relation table, List *vars);

/* " RETURNING ..." for those, or nothing if there are none */
extern char *hwc_returned_clause(Oid table, List *attributes);

extern HwcReturned hwc_returned_create(TupleDesc desc, List *attributes);

/* A row from the given field on, with NULL in other attributes, in the current memory context */
extern TupleTableSlot *hwc_returned_row(HwcReturned *returned, const HwcReply *reply, int row,
										int field);

#endif
