/*
 * identity.h
 *	  Which remote row a scanned row is.
 *
 * A ctid is unique only within one table, and the remote table may have partitions or children.  So
 * a row is known by its remote tableoid too.  The local tableoid has a meaning of its own, and
 * therefore the remote one travels through the plan as the row's cmin.
 */
#ifndef HWC_REMOTE_FDW_IDENTITY_H
#define HWC_REMOTE_FDW_IDENTITY_H

#include "foreign/fdwapi.h"

#include "remote/fdw/query.h"
#include "vector/batch.h"

/* The junk columns by which UPDATE and DELETE get the identity */
#define HWC_JUNK_CTID "ctid"
#define HWC_JUNK_TABLE "remote_tableoid"

/* The AddForeignUpdateTargets callback */
extern void hwc_identity_add_junk(PlannerInfo *root, Index varno, RangeTblEntry *entry,
								  Relation table);

/* Vars for the remote tableoid and ctid, as a remote query names them */
extern List *hwc_identity_columns(Index varno);

/* Makes a table's query end its outputs with those, and lock its rows, as far as the plan needs. */
extern void hwc_identity_plan(PlannerInfo *root, RelOptInfo *rel, List *conditions,
							  HwcRemoteQuery *query);

/* The table's columns, followed by those two */
extern TupleDesc hwc_identity_describe(TupleDesc table);

/* Turns the values in a scan's slot into a tuple, with the identity from a row of such a batch. */
extern TupleTableSlot *hwc_identity_attach(TupleTableSlot *slot, const HwcBatch *batch, int row);

#endif
