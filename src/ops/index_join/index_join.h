/*
 * index_join.h
 *	  HwcIndexJoin, which replaces a Nested Loop over an index scan.
 *
 * Its inner child is always an HwcIndexScan.  If the look-ups prove dear, it gets the inner rows
 * from a pass over their table instead.
 */
#ifndef HWC_OPS_INDEX_JOIN_INDEX_JOIN_H
#define HWC_OPS_INDEX_JOIN_INDEX_JOIN_H

#include "node/node.h"

typedef struct HwcPassPlan
{
	Plan *scan; /* an HwcScan with the inner child's columns; NULL if there is to be no pass */
	List *conditions; /* that a pair needs to match, with the index's */
	List *terms;	  /* those of them that the kept rows are searched by */
	List *arms;		  /* for an OR among them: a List of further terms for each of its arms */
	List *tested;	  /* IntList: the table's columns that the scan needs of all rows */
	double filter_ns; /* that the scan's conditions take for a row */
	int width;		  /* of a kept row, estimated */
	bool is_sorted;	  /* is a term no equality? */
	bool needs_eager; /* could another order of an outer row's matches reach an error? */
	bool keys_repeat; /* does it stand in for a Memoize? */
	bool may_sweep;	  /* does the join return all pairs, in any order? */
} HwcPassPlan;

typedef struct HwcIndexJoinPlan
{
	JoinType type;		  /* inner, left, semi or anti */
	bool inner_unique;	  /* does an outer row stop at its first match? */
	bool outer_harmless;  /* see HwcInput */
	List *shown;		  /* the index's conditions, for EXPLAIN */
	List *conditions;	  /* what else a pair needs to match */
	List *computed_keys;  /* of the outer row; they count as its columns after the child's own */
	double distinct_keys; /* that core's Memoize expected; 0 without one */
	HwcPassPlan pass;
} HwcIndexJoinPlan;

/* The operator's sums in HwcNodeStats */
enum
{
	HWC_INDEX_JOIN_STAT_CONDITION_REMOVED,
	HWC_INDEX_JOIN_STAT_OUTER_ROWS,
	HWC_INDEX_JOIN_STAT_LOOK_UPS, /* those of them that were looked up */
	HWC_INDEX_JOIN_STAT_WHOLE_PASSES,
	HWC_INDEX_JOIN_STAT_BACKLOG_PASSES,
	HWC_INDEX_JOIN_STAT_BACKLOG_ROWS, /* that those have served */
	HWC_INDEX_JOIN_STAT_FAILED_PASSES,
	HWC_INDEX_JOIN_STAT_SWEEPS
};

static inline const HwcIndexJoinPlan *
hwc_index_join_plan(const HwcNode *node)
{
	return node->data;
}

extern const HwcOperator hwc_index_join_operator;
extern const HwcNodeMethods hwc_index_join_methods;

/* exec.c.  The outer child's columns, and then the computed keys. */
extern TupleDesc hwc_index_join_outer_columns(const HwcNode *node);

/* pass_plan.c.  The column that an operand is, or that a term has of one side; or NULL. */
extern const Var *hwc_operand_column(const Expr *operand);
extern const Var *hwc_term_column(const OpExpr *term, int varno);

/* Is it an equality that a key filter can test? */
extern bool hwc_term_is_key(const OpExpr *term);

/* cost.c */
extern void hwc_predict_nested_loop(struct HwcWork *work);
extern void hwc_predict_index_join(struct HwcWork *work);

#endif
