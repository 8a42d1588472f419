/*
 * relation.h
 *	  hwc_remote_share(): a shard's share of an input of a shuffle, as an item of a FROM clause.
 */
#ifndef HWC_REMOTE_SHARE_RELATION_H
#define HWC_REMOTE_SHARE_RELATION_H

#include "nodes/pg_list.h"

/* Its arguments.  The counts are only for the planner. */
typedef struct HwcShareCall
{
	Oid function;
	int shuffle;
	int input;
	int64 rows;
	int64 keys;
} HwcShareCall;

/* Are these RangeTblFunctions one call of it with constants, in a session that has shares? */
extern bool hwc_is_share_call(List *functions, HwcShareCall *call);

/* Installs the hook that tells the planner about a share's keys. */
extern void hwc_share_relation_init(void);

/* scan.c.  Registers HwcInboxScan, which reads such a call's rows as batches. */
extern void hwc_share_scan_init(void);

#endif
