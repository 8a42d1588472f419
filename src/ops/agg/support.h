/*
 * support.h
 *	  What HwcAgg can run, and how.
 */
#ifndef HWC_OPS_AGG_SUPPORT_H
#define HWC_OPS_AGG_SUPPORT_H

#include "nodes/plannodes.h"

/* Could an HwcAgg run this node, by hashing? */
extern bool hwc_agg_is_supported(const Agg *agg);

/* Does the node put this aggregate's values in order? */
extern bool hwc_agg_sorts_values(const Aggref *aggref, AggStrategy strategy);

/* Might its result depend on an order of the rows that it has not asked for? */
extern bool hwc_agg_shows_row_order(const Aggref *aggref);

/* Key k, as a Var of the child. */
extern Var *hwc_agg_key(const Agg *agg, int k);

/* If so, its groups may be far fewer than estimated: date_trunc('day', t) counts as t does. */
extern bool hwc_has_computed_key(const Agg *agg);

/* Do the node's rows come from another extension's scan, with no join or grouping in between? */
extern bool hwc_reads_other_extension(Plan *plan);

/* Gives the aggregate the number of an equal one in the list, or else appends it. */
extern Aggref *hwc_number_aggregate(Aggref *aggref, List **aggrefs);

#endif
