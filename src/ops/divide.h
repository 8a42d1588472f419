/*
 * divide.h
 *	  How operators divide the work of a serial plan among processes.
 *
 * This comes after the walk, so the plan has hwc's nodes and those that stayed core's.  A *part* is
 * a plan that several processes run at once, and that returns each row of its serial original in
 * exactly one of them.  Its estimates are those of one process.  Only a gather may read a part for
 * a parent that is none.
 *
 * Several ways are tried for most nodes, and they share subtrees.  So no function here, and no
 * operator's divide() or gather(), changes a node that it has not just made.  A function that takes
 * a part returns NULL if that is NULL.
 */
#ifndef HWC_OPS_DIVIDE_H
#define HWC_OPS_DIVIDE_H

#include "ops/replace.h"

/* What the walk knew about a node. */
typedef struct HwcSite
{
	const Plan *node;
	Plan *original; /* core's node that it stands for, or the node itself */
	HwcPlace place;

	/* Remembered by hwc_divide() */
	Plan *part;
	int part_workers;
} HwcSite;

/* What a parent asks of a part, beyond that it has each row once. */
typedef struct HwcSplit
{
	/* Rows that are equal in all these must come out of one process.  May be NIL. */
	List *columns;	  /* IntList: resnos */
	List *operators;  /* OidList: for equality */
	List *collations; /* OidList */

	/*
	 * Without columns, each process returns its rows in the serial plan's order.  With them, that
	 * only has to hold within each set of equal rows, and rows that the serial order keeps together
	 * stay together.
	 */
	bool in_order;
} HwcSplit;

extern const HwcSplit hwc_any_split;

typedef struct HwcDivision
{
	PlannedStmt *statement;
	HwcPredictor *survey; /* of the serial plan */
	List *sites;		  /* HwcSites by plan_node_id; NULL where the walk has not been */
	double pace;		  /* the time that work really takes, over the predicted time */
	int most_workers;	  /* for any one gather */
	bool core_has_workers;
	bool may_take_risk;
	bool takes_risk;

	Bitmapset *initplan_params; /* set by the statement's initplans, other than WITH queries */
	Bitmapset *dear_params; /* those of them that take longer to compute than workers to start */
	int rescan_param;		/* every divided node depends on it */
	int partition_param;
	int next_id;

	/* For the gather that is being planned */
	int workers;
	double processes; /* by which estimates are divided */
} HwcDivision;

/* Is the statement an INSERT, UPDATE, DELETE or MERGE?  See gather/read_ahead.c. */
static inline bool
hwc_division_writes(const HwcDivision *division)
{
	return division->statement->commandType != CMD_SELECT;
}

/* NULL for a node that an operator has made for itself. */
extern HwcSite *hwc_site_of(const Plan *plan, const HwcDivision *division);

/* A part that does the work of a serial plan, or NULL if there is none. */
extern Plan *hwc_divide(Plan *plan, const HwcSplit *split, HwcDivision *division);

/* A copy of a node that may be changed, with its plan data.  It has the same id and children. */
extern Plan *hwc_copy_node(const Plan *plan);

/* Such a copy as the top of a part, with one process's share of the rows. */
extern Plan *hwc_divided_copy(const Plan *plan, HwcDivision *division);

/* The same, reading a part as its outer child. */
extern Plan *hwc_divided_above(const Plan *plan, Plan *part, HwcDivision *division);

/* Numbers a new node as the top of a part, and returns it. */
extern Plan *hwc_enter_division(Plan *plan, HwcDivision *division);

/* Is the node the top of a part? */
extern bool hwc_is_divided(const Plan *plan, const HwcDivision *division);

/*
 * Restates a split of a node's result for its outer child.  False if it computes all the columns.
 */
extern bool hwc_split_for_outer_child(const Plan *plan, const HwcSplit *split, HwcSplit *below);

/*
 * divide() for a node that makes its rows from each row of its outer child alone, in their order.
 */
extern Plan *hwc_divide_row_by_row(Plan *plan, const HwcSplit *split, HwcDivision *division);

/* Might a parent, or the client, rely on the order of this serial plan's rows? */
extern bool hwc_order_is_used(const Plan *plan, const HwcDivision *division);

/*
 * Would the node's result change with the order of its input, as a sum of floats does?  Where stock
 * runs in one process, such a result is the same in every run, and it has to stay so.
 */
extern bool hwc_needs_serial_input(const HwcSite *site, const HwcDivision *division);

/* May the processes produce all rows of this serial plan, however few of them are read? */
extern bool hwc_may_produce_ahead(const Plan *plan, HwcDivision *division);

/* hwc_take_risk() for a division.  The risk counts only if the statement gets workers. */
extern bool hwc_division_takes_risk(HwcDivision *division);

/* The nanoseconds that a part, or a plan with a gather, would take in place of a serial plan. */
extern double hwc_predict_instead(Plan *other, const Plan *serial, const HwcDivision *division);

/* Of these parts for one serial plan, some of which may be NULL, the one that the model prefers. */
extern Plan *hwc_fastest_part(List *parts, const Plan *serial, const HwcDivision *division);

/* The resnos of the plan's columns that are read in that place, as an IntList. */
extern List *hwc_used_columns(const Plan *plan, const HwcPlace *place);

/* The estimated bytes of those columns in one row. */
extern double hwc_width_of_columns(const Plan *plan, List *columns);

/*
 * exchange/plan.c.  Makes a part keep equal rows together, in no order.  "place" says which columns
 * are read.  NULL if no key can be hashed.
 */
extern Plan *hwc_add_exchange(Plan *part, const HwcPlace *place, const HwcSplit *split,
							  HwcDivision *division);

/*
 * Makes one of hwc's nodes start over for each partition.  Its children must be new exchanges with
 * matching keys, and it must return no row for no input.
 */
extern void hwc_run_by_partition(Plan *consumer, const HwcDivision *division);

/* gather/plan.c.  All rows of a part, in the leader and in no order.  NULL if that is not safe. */
extern Plan *hwc_add_gather(Plan *part, const HwcPlace *place, HwcDivision *division);

#endif
