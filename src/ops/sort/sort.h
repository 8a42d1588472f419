/*
 * sort.h
 *	  HwcSort: what the planner and the executor agree on.
 */
#ifndef HWC_OPS_SORT_SORT_H
#define HWC_OPS_SORT_SORT_H

#include "node/node.h"
#include "store/sort/key.h"

/* For a parent that uses only the first rows of each group */
typedef struct HwcSievePlan
{
	int rows; /* to keep of each group; 0 if the parent uses them all */
	bool with_ties;
	List *columns;	  /* IntList: the group's keys, as resnos in the child's target list */
	List *operators;  /* OidList */
	List *collations; /* OidList */
	double groups;	  /* estimated; 0 if unknown */
} HwcSievePlan;

typedef struct HwcSortPlan
{
	List *columns;	   /* IntList: the keys, as resnos in the child's target list */
	List *operators;   /* OidList */
	List *collations;  /* OidList */
	List *nulls_first; /* IntList */
	int presorted;	   /* how many keys the child is sorted on */
	List *originals;   /* IntList: for each column of the child, the first with its values */
	List *bound;	   /* the LIMIT above and then its OFFSET, if any; NIL without a LIMIT */
	bool has_cutoff;   /* may the child drop rows by the first key, once the bound is reached? */
	bool child_is_harmless; /* only said if so */
	HwcSievePlan sieve;
} HwcSortPlan;

static inline const HwcSortPlan *
hwc_sort_plan(const HwcNode *node)
{
	return node->data;
}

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
	HWC_SORT_SPARED_ROWS /* that the sieve or the cutoff kept from the sorter; no sort has both */
} HwcSortStatistic;

extern const HwcOperator hwc_sort_operator;
extern const HwcNodeMethods hwc_sort_methods;

/* divide.c */
extern Plan *hwc_divide_sort(Plan *plan, const struct HwcSplit *split,
							 struct HwcDivision *division);
extern List *hwc_gather_sort(Plan *plan, struct HwcDivision *division);

/* cost.c */
extern void hwc_predict_core_sort(struct HwcWork *work);
extern void hwc_predict_sort(struct HwcWork *work);

/* Key k of the node's plan; its column counts the child's from 0. */
static inline HwcSortClause
hwc_sort_node_clause(const HwcNode *node, int k)
{
	const HwcSortPlan *plan = hwc_sort_plan(node);

	return (HwcSortClause){.column = list_nth_int(plan->columns, k) - 1,
						   .ordering_op = list_nth_oid(plan->operators, k),
						   .collation = list_nth_oid(plan->collations, k),
						   .nulls_first = list_nth_int(plan->nulls_first, k)};
}

/* A key of a node whose outer child has its column, as ORDER BY would name it. */
extern char *hwc_explain_sort_key(HwcNode *node, HwcSortClause clause, List *ancestors,
								  struct ExplainState *es);

extern void hwc_sort_explain_plan(HwcNode *node, List *ancestors, struct ExplainState *es);
extern void hwc_sort_explain_run(HwcNode *node, const HwcNodeStats *stats, struct ExplainState *es);

#endif
