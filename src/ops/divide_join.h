/*
 * divide_join.h
 *	  What the divide() of all joins share.
 *
 * If each process reads all of one side, the other can be divided in any way.  But only the divided
 * side may have rows that the join returns for having, or for lacking, a match: every process would
 * return those of the repeated side.  A repeated side belongs to its process, so it may get key
 * filters that know only that process's keys.
 */
#ifndef HWC_OPS_DIVIDE_JOIN_H
#define HWC_OPS_DIVIDE_JOIN_H

#include "ops/divide.h"

/* A part that joins a share of the outer rows with all inner rows, or NULL. */
extern Plan *hwc_divide_outer_side(Plan *join, JoinType type, const HwcSplit *split,
								   HwcDivision *division);

/* A part for the inner child, which may be core's Hash.  That one is a new copy. */
extern Plan *hwc_divide_inner_child(Plan *join, HwcDivision *division);

/* A share of the inner rows with all outer rows.  The join must read its inner side only once. */
extern Plan *hwc_divide_inner_side(Plan *join, JoinType type, HwcDivision *division);

/* May each process read some rows of a side, although the serial join might stop before them? */
extern bool hwc_may_read_ahead(const Plan *side, HwcDivision *division);

#endif
