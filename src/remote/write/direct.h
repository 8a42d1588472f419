/*
 * direct.h
 *	  An INSERT ... SELECT, UPDATE or DELETE that is sent to the server as one statement.
 */
#ifndef HWC_REMOTE_WRITE_DIRECT_H
#define HWC_REMOTE_WRITE_DIRECT_H

#include "nodes/pathnodes.h"

#include "remote/fdw/query.h"

typedef struct HwcDirect
{
	/* The rows to write.  Its outputs are the values for "assigned". */
	HwcRemoteQuery query;
	Oid table;
	Index varno;	/* the table's number in the query, unless this is an INSERT */
	List *assigned; /* IntList: the attributes that get a value */
	List *nulled;	/* and those that are set to NULL */
	List *returned; /* and those that RETURNING needs */
	List *carried;	/* the Vars of other tables that it needs, which make the scan's tuple */
	bool skips_conflicts;
	bool sets_count;
} HwcDirect;

/* The PlanDirectModify callback */
extern bool hwc_direct_plan(PlannerInfo *root, ModifyTable *plan, Index varno, int position);

extern HwcDirect hwc_direct_of_plan(const ForeignScan *plan);

#endif
