/*
 * calls.h
 *	  Times a query's costly functions on a sample of its tables' rows.
 */
#ifndef HWC_PERF_FINDINGS_CALLS_H
#define HWC_PERF_FINDINGS_CALLS_H

#include "model/predict.h"

/* For a statement that has just run in so much time, and whose executor has not ended yet. */
extern HwcCallTimer *hwc_make_call_timer(const PlannedStmt *statement, double execution_ns);

#endif
