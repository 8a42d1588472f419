/*
 * join.h
 *	  HwcRadixJoin, which replaces Hash Join and its Hash node.
 */
#ifndef HWC_OPS_JOIN_JOIN_H
#define HWC_OPS_JOIN_JOIN_H

#include "node/node.h"

/* What each process of a parallel join adds to its pool, out of the memory for tables. */
#define HWC_JOIN_POOL_MEMORY(limit) ((limit) / 3 * 2)

/*
 * A swapped semi or anti join cannot stop at a probe's first match, and so takes longer the more
 * rows of its table share a key.
 */
#define HWC_MAX_SWAPPED_ROWS_PER_KEY 64

typedef struct HwcJoinPlan
{
	JoinType type;
	bool inner_unique;
	bool outer_first;	  /* does the outer side start sooner than the inner ends? */
	bool builds_first;	  /* is the table built before the outer side starts, whatever core does? */
	bool outer_harmless;  /* see HwcInput */
	bool may_skip;		  /* may it leave out, or add, any work on the rows of either side? */
	bool is_read_through; /* is the parent expected to read all rows, even if it first asks for one?
						   */
	bool is_steady;		  /* are the inner rows the same after every rescan? */
	bool may_keep_outer;  /* might only the inner rows change?  See swap.c. */
	bool exchanges; /* if parallel-aware: are both sides exchanged, even if a table would fit? */
	bool one_reads_inner;	 /* likewise: does the inner side give any process all its rows? */
	bool builds_on_outer;	 /* likewise: are the sides swapped from the start? */
	double early_outer_rows; /* to read before the inner side starts, in the hope of a swap */
	double inner_rows;		 /* estimated, in all processes */
	List *build_params;		 /* IntList: the parameters that the table depends on */
	List *clauses;			 /* OpExprs, each with the outer key on the left */
	List *conditions;		 /* what else a pair needs to match */
} HwcJoinPlan;

static inline const HwcJoinPlan *
hwc_join_plan(const HwcNode *node)
{
	return node->data;
}

extern const HwcOperator hwc_join_operator;
extern const HwcNodeMethods hwc_join_methods;

/* cost.c */
extern void hwc_predict_core_join(struct HwcWork *work);
extern void hwc_predict_join(struct HwcWork *work);

/* divide.c */
extern Plan *hwc_divide_join(Plan *plan, const struct HwcSplit *split,
							 struct HwcDivision *division);

#endif
