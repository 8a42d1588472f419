/*
 * sort.h
 *	  HwcSort: what the planner and the executor agree on.
 */
#ifndef HWC_OPS_SORT_SORT_H
#define HWC_OPS_SORT_SORT_H

#include "node/node.h"

/* The operator's items in custom_private.  The first four have an element per key. */
typedef enum HwcSortPrivateItem
{
	HWC_SORT_COLUMNS,	  /* IntList: resnos in the child's target list */
	HWC_SORT_OPERATORS,	  /* OidList */
	HWC_SORT_COLLATIONS,  /* OidList */
	HWC_SORT_NULLS_FIRST, /* IntList */
	HWC_SORT_PRESORTED,	  /* Integer: how many keys the child is sorted on */
	HWC_SORT_ORIGINALS,	  /* IntList: for each column of the child, the first with its values */
	HWC_SORT_FIRST_ROWS	  /* List, or NIL if all rows of a group are used */
} HwcSortPrivateItem;

/* Positions in HWC_SORT_FIRST_ROWS */
typedef enum HwcFirstRowsItem
{
	HWC_FIRST_ROWS_COUNT,	   /* Integer */
	HWC_FIRST_ROWS_WITH_TIES,  /* Boolean */
	HWC_FIRST_ROWS_COLUMNS,	   /* IntList: the group's keys, as resnos in the child's target list */
	HWC_FIRST_ROWS_OPERATORS,  /* OidList */
	HWC_FIRST_ROWS_COLLATIONS, /* OidList */
	HWC_FIRST_ROWS_GROUPS	   /* Float: estimated; 0 if unknown */
} HwcFirstRowsItem;

/* The operator's items in custom_exprs. */
typedef enum HwcSortExprsItem
{
	HWC_SORT_BOUND /* List: the LIMIT above and then its OFFSET, if any; NIL without a LIMIT */
} HwcSortExprsItem;

/* Positions in HwcNodeStats.sums */
typedef enum HwcSortStatistic
{
	HWC_SORT_INPUT_ROWS,
	HWC_SORT_IN_MEMORY, /* this and the next two count sorts by their method */
	HWC_SORT_TOP_N,
	HWC_SORT_EXTERNAL,
	HWC_SORT_RUNS,
	HWC_SORT_RANKED_VALUES,
	HWC_SORT_COMPARED_ROWS,
	HWC_SORT_SIFTED_OUT
} HwcSortStatistic;

/* With less work_mem than this, a merge takes few runs and few rows at a time. */
#define HWC_SORT_MIN_AMPLE_KB 256

extern const HwcNodeMethods hwc_sort_methods;

/* Key k of the node's plan; its column counts the child's from 0. */
extern struct HwcSortClause hwc_sort_node_clause(HwcNode *node, int k);

extern void hwc_sort_explain_plan(HwcNode *node, List *ancestors, struct ExplainState *es);
extern void hwc_sort_explain_run(HwcNode *node, const HwcNodeStats *stats, struct ExplainState *es);

#endif
