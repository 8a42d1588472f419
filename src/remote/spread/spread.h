/*
 * spread.h
 *	  Joins and groupings that the shards run after moving rows among themselves.
 *
 * The plan is an Append or a Merge Append of ordinary remote scans, its "members", one for each
 * server that takes part.  All send the same query, whose FROM clause has "inputs" in place of
 * tables.  An input is the result of queries on the shards' tables, of another query over inputs,
 * or of a local plan.  Whichever member starts first runs the shuffles that bring them into place.
 *
 *	 placement.c  where the rows of a relation are, and what it costs to have them there
 *	 join.c       exchanges and broadcasts for a join
 *	 group.c      exchanges for GROUP BY and for DISTINCT aggregates
 *	 members.c    the paths
 *	 inputs.c     inputs in a plan, and rewriting a query to read them
 *	 local.c      batches of a local plan's rows
 *	 run.c        running the shuffles
 *	 explain.c    showing them
 */
#ifndef HWC_REMOTE_SPREAD_SPREAD_H
#define HWC_REMOTE_SPREAD_SPREAD_H

#include "nodes/execnodes.h"

/* Each installs a hook of the planner's. */
extern void hwc_spread_joins_init(void);
extern void hwc_spread_groupings_init(void);

/* Sees each remote scan once it has begun, and takes charge of it if it is a member. */
extern void hwc_spread_begin(ForeignScanState *state);

/* The HwcShuffleFigures of the shuffles that have run, if the node is a first member */
extern List *hwc_spread_figures(const PlanState *state);

#endif
