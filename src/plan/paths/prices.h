/*
 * prices.h
 *	  What scans.c and indexes.c share.
 */
#ifndef HWC_PLAN_PATHS_PRICES_H
#define HWC_PLAN_PATHS_PRICES_H

#include "optimizer/cost.h"

#include "compat.h"
#include "model/walk.h"
#include "plan/paths/paths.h"

/* What one unit of core's costs takes: in kernels, a row at a time, and in a whole plan of hwc's */
#define HWC_BATCH_COST_NS 400
#define HWC_ROW_COST_NS 5000
#define HWC_PLAN_COST_NS 1000

#define FIGURE(name) (hwc_figures()->values[HWC_FIG_##name])

static inline bool
hwc_path_is_disabled(const Path *path)
{
	return HWC_DISABLED_NODES(path) > 0 || path->startup_cost >= disable_cost;
}

/* scans.c.  A tuple that an index or the cache points to, and a table's conditions on one row. */
extern double hwc_price_fetch(const RelOptInfo *rel, double clustered);
extern double hwc_price_filter(PlannerInfo *root, const RelOptInfo *rel);

/* indexes.c.  The price is -1 unless the path searches only B-trees. */
extern bool hwc_searches_only_btrees(PlannerInfo *root, const Path *path);
extern double hwc_price_index_scan(PlannerInfo *root, const Path *path);

#endif
