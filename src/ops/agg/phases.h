/*
 * phases.h
 *	  Takes a grouping apart into nodes that run in several processes.
 *
 * A phase works on the rows of one process, and leaves a smaller grouping to do.  That is finished
 * in the leader, or behind an exchange.  These functions return NULL for what cannot be done.
 */
#ifndef HWC_OPS_AGG_PHASES_H
#define HWC_OPS_AGG_PHASES_H

#include "ops/agg/agg.h"
#include "ops/divide.h"

/* A hashed or plain HwcAgg that is still to be made. */
typedef struct HwcGrouping
{
	Plan plan; /* with the estimates of the whole result, and a part as its outer child */
	HwcAggPlan data;
	const HwcPlace *place;
	Plan *serial_input;		/* that the part stands for; NULL after a phase */
	double in_order;		/* see hwc_column_order() */
	double distinct_values; /* of its DISTINCT aggregates' argument; 0 if unknown */
} HwcGrouping;

extern List *hwc_grouping_aggrefs(const HwcGrouping *grouping);

/* Equal rows of the listed keys, which are numbered from 0, as a split of the node's input. */
extern HwcSplit hwc_split_by_keys(const HwcAggPlan *data, const List *keys);

/* The keys that are in all grouping sets, if there are any sets. */
extern List *hwc_common_keys(const HwcAggPlan *data);

/* The groups that one process finds in its share of the rows. */
extern double hwc_groups_in_process(double groups, double rows, double in_order,
									const HwcDivision *division);

/* A phase that merges rows only while that pays; see early.h.  Few aggregates allow it. */
extern HwcGrouping *hwc_after_early_phase(const HwcGrouping *grouping, HwcDivision *division);

/* A phase that forms all groups of its rows, in every grouping set. */
extern HwcGrouping *hwc_after_partial_phase(const HwcGrouping *grouping, HwcDivision *division);

/*
 * The same behind an exchange, by the one column that all DISTINCT aggregates have to read.  The
 * grouping may be NULL.
 */
extern HwcGrouping *hwc_after_distinct_phase(const HwcGrouping *grouping, HwcDivision *division);

/* The same with an HwcShare in place of the exchange. */
extern HwcGrouping *hwc_after_distinct_share(const HwcGrouping *grouping, HwcDivision *division);

/* Makes the argument of its DISTINCT aggregates a column, or else returns the grouping as it is. */
extern HwcGrouping *hwc_with_distinct_column(HwcGrouping *grouping, HwcDivision *division);

/* The first has a gather inside, and the second is a part. */
extern Plan *hwc_finish_in_leader(const HwcGrouping *grouping, HwcDivision *division);
extern Plan *hwc_finish_in_workers(const HwcGrouping *grouping, HwcDivision *division);

/* A part that does all of the grouping, above an HwcShare of its serial input. */
extern Plan *hwc_group_by_shares(const HwcGrouping *grouping, HwcDivision *division);

/*
 * phase_split.c.  What the last phase has to evaluate in place of "exprs", or NIL.  The first one's
 * "outputs" are extended by what that reads.  DISTINCT is taken to mean that no two processes have
 * the same value.
 */
extern List *hwc_split_in_phases(List *exprs, List **outputs);

#endif
