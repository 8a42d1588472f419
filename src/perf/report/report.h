/*
 * report.h
 *	  Makes the report on one run of a query.
 *
 * contents.h defines a report.  report.c fills it in, with tree.c for the nodes and analysis.c for
 * what follows from their figures.  The other files here only read it: commentary.c and verdict.c
 * put it into sentences, and properties.c into named values, from which every format is made.
 */
#ifndef HWC_PERF_REPORT_REPORT_H
#define HWC_PERF_REPORT_REPORT_H

#include "perf/report/contents.h"

/* Call it before ExecutorEnd().  Without a measurement, the report only predicts. */
extern HwcReport *hwc_make_report(QueryDesc *query, const HwcMeasurement *measurement,
								  const HwcRefusals *refusals, bool may_be_parallel);

/* What the nodes of a finished executor did, by plan_node_id. */
extern HwcActual *hwc_collect_actuals(PlanState *root, int nnodes);

#endif
