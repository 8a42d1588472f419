/*
 * merge_append.h
 *	  HwcMergeAppend, which merges the batches of sorted members.
 *
 * Its child is one of core's Appends, which is never asked for a row.  That starts, prunes, rescans
 * and ends the members, and shows them in EXPLAIN.
 */
#ifndef HWC_OPS_MERGE_APPEND_MERGE_APPEND_H
#define HWC_OPS_MERGE_APPEND_MERGE_APPEND_H

#include "node/node.h"

typedef struct HwcMergeAppendPlan
{
	List *columns;	   /* IntList: the keys, as resnos in the members' target lists */
	List *operators;   /* OidList */
	List *collations;  /* OidList */
	List *nulls_first; /* IntList */
	bool harmless;	   /* see HwcInput */
} HwcMergeAppendPlan;

extern const HwcOperator hwc_merge_append_operator;
extern const HwcNodeMethods hwc_merge_append_methods;

#endif
