/*
 * join.h
 *	  HwcRadixJoin, which replaces Hash Join and its Hash node.
 */
#ifndef HWC_OPS_JOIN_JOIN_H
#define HWC_OPS_JOIN_JOIN_H

#include "node/node.h"

/* The operator's items in custom_private */
typedef enum HwcJoinPrivate
{
	HWC_JOIN_TYPE,			 /* Integer */
	HWC_JOIN_INNER_UNIQUE,	 /* Boolean */
	HWC_JOIN_SHARED,		 /* Boolean: does each process see only a part of the inner rows? */
	HWC_JOIN_OUTER_FIRST,	 /* Boolean: does the outer side start sooner than the inner ends? */
	HWC_JOIN_OUTER_HARMLESS, /* Boolean: see HwcInput */
	HWC_JOIN_INNER_ROWS,	 /* Float: estimated, in all processes */
	HWC_JOIN_BUILD_PARAMS	 /* IntList: the parameters that the table depends on */
} HwcJoinPrivate;

/* And in custom_exprs */
typedef enum HwcJoinExprs
{
	HWC_JOIN_CLAUSES,	/* List of OpExpr, each with the outer key on the left */
	HWC_JOIN_CONDITIONS /* List: what else a pair needs to match */
} HwcJoinExprs;

extern const HwcNodeMethods hwc_join_methods;

#endif
