/*
 * observer.h
 *	  Records one process's run of a plan, node by node.
 */
#ifndef HWC_PERF_RECORD_OBSERVER_H
#define HWC_PERF_RECORD_OBSERVER_H

#include "executor/execdesc.h"

#include "perf/record/recorder.h"

/* One more than the highest plan_node_id of the statement. */
extern int hwc_count_node_ids(const QueryDesc *query);

/*
 * Starts the recorder on an executor that was started with INSTRUMENT_ROWS and has not run yet.
 * hwc_recorder_finish() or hwc_recorder_abandon() ends the recording.
 */
extern void hwc_observe(PlanState *root, const HwcRecorderSetup *setup);

/* Gives the nodes their own functions back, since the executor may yet have work to finish. */
extern void hwc_stop_observing(PlanState *root);

#endif
