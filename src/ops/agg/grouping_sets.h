/*
 * grouping_sets.h
 *	  An Agg's grouping sets, which the plan spreads over a chain of nodes, in one place.
 */
#ifndef HWC_OPS_AGG_GROUPING_SETS_H
#define HWC_OPS_AGG_GROUPING_SETS_H

#include "nodes/plannodes.h"

typedef struct HwcGroupingSets
{
	Agg *keys;			  /* a new node with the child, and the keys of all sets */
	List *sets;			  /* an IntList of positions among those for each; NIL without sets */
	double groups;		  /* estimated, of all sets */
	double finest_groups; /* by all keys together */
	bool need_order;	  /* does core's node rely on the order of its input? */
} HwcGroupingSets;

extern HwcGroupingSets hwc_grouping_sets(const Agg *agg);

#endif
