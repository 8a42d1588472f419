/*
 * tree.h
 *	  Gives a report the nodes of its plan.
 */
#ifndef HWC_PERF_REPORT_TREE_H
#define HWC_PERF_REPORT_TREE_H

#include "perf/report/contents.h"

/* Fills in report->nodes and report->plan_json. */
extern void hwc_describe_plan(HwcReport *report, QueryDesc *query, const HwcRefusals *refusals);

#endif
