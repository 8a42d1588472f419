/*
 * partitionwise.h
 *	  Has core offer joins and groupings to the shards, without the user's asking.
 */
#ifndef HWC_REMOTE_FDW_PARTITIONWISE_H
#define HWC_REMOTE_FDW_PARTITIONWISE_H

#include "nodes/pathnodes.h"

/* For the grouping of a shard, "rel", that its server cannot take on. */
extern void hwc_charge_local_grouping(PlannerInfo *root, const RelOptInfo *shard, RelOptInfo *rel);

/* Installs the hooks. */
extern void hwc_partitionwise_init(void);

#endif
