/*
 * statement.h
 *	  The steps of running a statement only to measure it, for reports and for calibration.
 */
#ifndef HWC_PERF_STATEMENT_H
#define HWC_PERF_STATEMENT_H

#include "executor/execdesc.h"

/* Calls "work" in a subtransaction, and then rolls that back and frees its memory context. */
extern void hwc_roll_back_after(void (*work)(void *arg), void *arg);

/* Like SET LOCAL, but with a superuser's rights. */
extern void hwc_set_locally(const char *name, const char *value);

/* Raises an error unless "text" holds exactly one statement. */
extern RawStmt *hwc_parse_one_statement(const char *text);

/* One of hwc's own queries, parsed and rewritten.  A user's goes through hwc_prepare(). */
extern Query *hwc_parse_one_query(const char *text);

/* Starts an executor that discards its rows.  It pushes a snapshot, which hwc_end_query() pops. */
extern QueryDesc *hwc_start_query(PlannedStmt *statement, const char *text, int instrument,
								  int eflags);

/* The same, with parameters and a place for the rows. */
extern QueryDesc *hwc_start_query_into(DestReceiver *receiver, PlannedStmt *statement,
									   const char *text, ParamListInfo parameters, int instrument,
									   int eflags);
extern void hwc_run_to_end(QueryDesc *query);
extern void hwc_end_query(QueryDesc *query);

#endif
