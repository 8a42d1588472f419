/*
 * run.h
 *	  Plans and runs a statement for its measurements alone.
 */
#ifndef HWC_RUN_H
#define HWC_RUN_H

#include "perf/report.h"

#define HWC_MAX_RUNS 100

/* Calls "work" in a subtransaction that is rolled back, with a memory context that goes too. */
extern void hwc_roll_back_after(void (*work)(void *arg), void *arg);

/* Sets a setting until the subtransaction ends, whoever the user is. */
extern void hwc_set_locally(const char *name, const char *value);

/* The one statement in "text", parsed and rewritten; raises an error if it has no plan. */
extern Query *hwc_parse_one_query(const char *text);

/* Starts an executor whose rows go nowhere, under a snapshot of its own.  The other ends it. */
extern QueryDesc *hwc_start_query(PlannedStmt *statement, const char *text, int instrument,
								  int eflags);
extern void hwc_run_to_end(QueryDesc *query);
extern void hwc_end_query(QueryDesc *query);

/* Returns a list of HwcSeries.  With no runs, each holds one report of the plan. */
extern List *hwc_run_for_reports(const char *text, int runs, bool compare);

#endif
