/*
 * measure.h
 *	  Records a run of a query in the leader and in its parallel workers.
 */
#ifndef HWC_PERF_RECORD_MEASURE_H
#define HWC_PERF_RECORD_MEASURE_H

#include "executor/execdesc.h"
#include "executor/instrument.h"

#include "perf/record/recorder.h"

typedef struct HwcMeasurement
{
	HwcCounterProblem problem;
	bool counts_faults; /* through perf_event_open, and not getrusage() */
	List *recordings;	/* the leader's, then one for each worker process that ran */
	double elapsed_ns;
	BufferUsage buffers;
	double *cold_shares; /* see findings/residence.h */
	double mapped_pages; /* that the leader touched for the first time */
} HwcMeasurement;

extern void hwc_measure_init(void);

/*
 * Measures "run", which must run the query to its end.  The executor must have been started with at
 * least INSTRUMENT_ROWS.  The result is in the current memory context.
 */
extern HwcMeasurement *hwc_measure(QueryDesc *query, void (*run)(QueryDesc *query));

#endif
