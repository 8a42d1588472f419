/*
 * measure.h
 *	  What a report needs to know about the scan of an hwc_fdw table.
 */
#ifndef HWC_REMOTE_MEASURE_H
#define HWC_REMOTE_MEASURE_H

#include "nodes/execnodes.h"

#include "model/predict.h"

typedef struct HwcRemoteUsage
{
	int64 bytes;
	double wait_ns;
} HwcRemoteUsage;

/*
 * Both return false for any node but a scan of hwc_fdw's.  The first connects if need be,
 * and measures each connection once, by moving a few megabytes.  The bandwidth is that of
 * frames, from the remote encoder through the local decoder.
 */
extern bool hwc_remote_link_of(const Plan *plan, List *range_table, HwcLink *link);
extern bool hwc_remote_usage_of(const PlanState *state, HwcRemoteUsage *usage);

#endif
