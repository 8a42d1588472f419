/*
 * look_ups.h
 *	  Estimates the work of a plan that finds its rows through indexes.
 */
#ifndef HWC_PLAN_LOOK_UPS_H
#define HWC_PLAN_LOOK_UPS_H

#include "nodes/plannodes.h"

/* A visit is the fetch of one tuple from a page in memory.  A descent counts as several. */
#define HWC_SEARCH_VISITS 4

/* Planning and starting a scan of hwc's takes as long as so many, which therefore do not count. */
#define HWC_SCAN_SETUP_VISITS 20

/* So many take about half a millisecond, and batches save less on them than they take to set up. */
#define HWC_QUICK_VISITS 1000

/* Infinite if the plan scans more than a small input, or might scan one over and over. */
extern double hwc_count_visits(const PlannedStmt *statement);

#endif
