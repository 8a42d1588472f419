/*
 * table.h
 *	  What scans of queries and of published images both need to know about a foreign table.
 */
#ifndef HWC_REMOTE_FDW_TABLE_H
#define HWC_REMOTE_FDW_TABLE_H

#include "nodes/pathnodes.h"
#include "utils/relcache.h"

#include "remote/options.h"

/* The numbers of all attributes that are not dropped. */
extern List *hwc_table_attributes(Relation table);

/* Those that the target list and these conditions use.  Refuses what the table lacks. */
extern List *hwc_attributes_to_fetch(PlannerInfo *root, RelOptInfo *rel, Oid table,
									 List *conditions);

#endif
