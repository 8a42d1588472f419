/*
 * finding.h
 *	  A reason why a query is slow, with the time that it explains and what would help.
 *
 * Times here are "own" times: added up over processes, and without the waits for a free processor
 * or for the query's other processes.  So a busy machine does not change the verdict.
 */
#ifndef HWC_PERF_VERDICT_FINDING_H
#define HWC_PERF_VERDICT_FINDING_H

#include "perf/report/contents.h"

typedef struct HwcFinding
{
	const char *name;		   /* programs rely on it; docs/perf.md lists them all */
	double ns;				   /* an estimate of the time that it explains */
	const HwcNodeReport *node; /* NULL if it concerns the whole statement */
	const char *evidence;	   /* a clause about the node, or else a noun phrase */
	const char *advice;		   /* sentences, without the last one's full stop */
	const char *sql;		   /* statements that follow the advice, or NULL */
} HwcFinding;

/* What is known when the causes are looked for.  The executor is still there. */
typedef struct HwcCase
{
	const HwcReport *report;
	const PlannedStmt *statement;
	EState *estate;
	double jit_ns;
	double jit_functions;
} HwcCase;

/* Each fills in all but the name and the node, and returns false if the cause does not apply. */
typedef bool HwcFinder(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding);

/* estimates.c */
extern HwcFinder hwc_find_stale_statistics;
extern HwcFinder hwc_find_correlated_columns;

/* expressions.c */
extern HwcFinder hwc_find_function;
extern HwcFinder hwc_find_detoasting;
extern HwcFinder hwc_find_regex;
extern HwcFinder hwc_find_collation;

/* memory.c */
extern HwcFinder hwc_find_spill;
extern HwcFinder hwc_find_lossy_bitmap;
extern HwcFinder hwc_find_cold_reads;
extern HwcFinder hwc_find_uncached_table;

/* scans.c */
extern HwcFinder hwc_find_hidden_column;
extern HwcFinder hwc_find_missing_index;
extern HwcFinder hwc_find_heap_fetches;
extern HwcFinder hwc_find_bloat;

/* shapes.c */
extern HwcFinder hwc_find_not_in;
extern HwcFinder hwc_find_correlated_subquery;
extern HwcFinder hwc_find_join_filter;
extern HwcFinder hwc_find_offset;

/* statement.c.  These get the top node. */
extern HwcFinder hwc_find_jit;
extern HwcFinder hwc_find_planning;
extern HwcFinder hwc_find_unindexed_foreign_key;
extern HwcFinder hwc_find_triggers;

/* waits.c */
extern HwcFinder hwc_find_lock_wait;
extern HwcFinder hwc_find_sleep;
extern HwcFinder hwc_find_other_wait;
extern HwcFinder hwc_find_remote_server;
extern HwcFinder hwc_find_missing_workers;

#endif
