/*
 * lateral.h
 *	  HwcFirstRows and HwcLateralJoin: the first rows of a table for each outer row.
 *
 * HwcFirstRows replaces the Limit of a subquery such as
 *
 *		SELECT ... FROM b WHERE b.k = a.k AND b.t <= a.t ORDER BY b.t DESC LIMIT n
 *
 * and HwcLateralJoin a Nested Loop over one.  Both leave the work to a "picker".  Their last child
 * is its "source": a scan of the whole table, without the conditions that depend on the outer row.
 */
#ifndef HWC_OPS_LATERAL_LATERAL_H
#define HWC_OPS_LATERAL_LATERAL_H

#include "node/node.h"

typedef struct HwcPickerPlan
{
	int64 count; /* the LIMIT */

	/* The conditions that depend on the outer row, on the source's columns */
	List *equalities; /* OpExprs between a column and an operand without Vars */
	List *bounds;	  /* likewise, for inequalities on the first ordering column */
	List *others;
	List *shown; /* all of them, for EXPLAIN */

	List *order;	   /* IntList: source columns, from 0 */
	List *operators;   /* OidList */
	List *collations;  /* OidList */
	List *nulls_first; /* IntList */
	bool reverses_ties;

	/*
	 * Optional plans that return the source's columns.  They are no children, since EXPLAIN could
	 * not tell where their parameters come from.
	 */
	Plan *look_up;		 /* core's plan for one outer row, perhaps without its Limit */
	Plan *batch_look_up; /* an HwcIndexScan that finds all rows that meet the equalities */
	Oid index;			 /* that they use, if it is one */

	List *parameters;  /* IntList: those that a batch of outer rows has values for */
	double table_rows; /* 0 if searching them must not take the place of look-ups */
} HwcPickerPlan;

typedef struct HwcFirstRowsPlan
{
	bool gives_rows; /* does its parent read rows? */
	HwcPickerPlan picker;
} HwcFirstRowsPlan;

typedef struct HwcLateralJoinPlan
{
	JoinType type;		 /* inner or left */
	bool outer_harmless; /* see HwcInput */
	List *arguments;	 /* the outer Var for each of the picker's parameters */
	HwcPickerPlan picker;
} HwcLateralJoinPlan;

extern const HwcOperator hwc_first_rows_operator;
extern const HwcNodeMethods hwc_first_rows_methods;
extern const HwcOperator hwc_lateral_join_operator;
extern const HwcNodeMethods hwc_lateral_join_methods;

/* cost.c */
extern void hwc_predict_first_rows(struct HwcWork *work);
extern void hwc_predict_lateral_join(struct HwcWork *work);

extern double hwc_picker_rows_in_memory(int width);

/* The nanoseconds that it takes to keep a table's rows, and then to search them once. */
extern double hwc_picker_keeping_ns(double rows, int width);
extern double hwc_picker_search_ns(double rows, int width);

#endif
