/*
 * measure.h
 *	  What a report needs to know about the scan of an hwc_fdw table.
 */
#ifndef HWC_MEASURE_H
#define HWC_MEASURE_H

#include "nodes/execnodes.h"

typedef struct HwcRemoteLink
{
	double round_trip_ns;
	double bytes_per_second; /* of frames, from the remote encoder through the local decoder */
	bool over_rdma;
} HwcRemoteLink;

typedef struct HwcRemoteUsage
{
	int64 bytes;
	double wait_ns;
} HwcRemoteUsage;

/*
 * Both return false for any node but a scan of hwc_fdw's.  The first connects if need be,
 * and measures each connection once, by moving a few megabytes.
 */
extern bool hwc_remote_link_of(const Plan *plan, List *range_table, HwcRemoteLink *link);
extern bool hwc_remote_usage_of(const PlanState *state, HwcRemoteUsage *usage);

#endif
