/*
 * index_join.h
 *	  HwcIndexJoin, which replaces a Nested Loop over an index scan.
 *
 * Its inner child is always an HwcIndexScan.
 */
#ifndef HWC_OPS_INDEX_INDEX_JOIN_H
#define HWC_OPS_INDEX_INDEX_JOIN_H

#include "node/node.h"

/* The operator's items in custom_private */
typedef enum HwcIndexJoinPrivate
{
	HWC_INDEX_JOIN_TYPE,		  /* Integer: inner, left, semi or anti */
	HWC_INDEX_JOIN_INNER_UNIQUE,  /* Boolean: does an outer row stop at its first match? */
	HWC_INDEX_JOIN_OUTER_HARMLESS /* Boolean: see HwcInput */
} HwcIndexJoinPrivate;

/* And in custom_exprs */
typedef enum HwcIndexJoinExprs
{
	HWC_INDEX_JOIN_SHOWN,	  /* List: the index's conditions, for EXPLAIN */
	HWC_INDEX_JOIN_CONDITIONS /* List: what else a pair needs to match */
} HwcIndexJoinExprs;

extern const HwcNodeMethods hwc_index_join_methods;

#endif
