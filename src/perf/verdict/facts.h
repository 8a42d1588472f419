/*
 * facts.h
 *	  What the finders ask about a node, whether it is core's or hwc's.
 */
#ifndef HWC_PERF_VERDICT_FACTS_H
#define HWC_PERF_VERDICT_FACTS_H

#include "utils/rel.h"

#include "perf/verdict/finding.h"

/* Fewer rows or loops than this are never the reason for anything. */
#define HWC_MANY_ROWS 1000
#define HWC_MANY_LOOPS 10

/* A key of the node in EXPLAIN's JSON; 0 or NULL if it has none. */
extern double hwc_explained_number(const HwcNodeReport *node, const char *key);
extern char *hwc_explained_text(const HwcNodeReport *node, const char *key);

/* The time of which findings explain a share: planning and execution. */
static inline double
hwc_whole_ns(const HwcReport *report)
{
	return Max(report->own_ns + report->planning_cpu_ns, 1);
}

/* Do two findings explain the same time? */
static inline bool
hwc_findings_overlap(const HwcReport *report, const HwcFinding *a, const HwcFinding *b)
{
	return a->node == b->node || a->ns + b->ns > hwc_whole_ns(report);
}

extern HwcNodeReport *hwc_slowest_node(const HwcReport *report);

/* Is it a wait of the leader or a worker for the others?  That time is theirs. */
extern bool hwc_waits_for_own_processes(uint32 event);

/* The own time of a node with all that is below it. */
extern double hwc_tree_ns(const HwcNodeReport *node);

/* The same for only those nodes that run again and again, as on a loop's inner side. */
extern double hwc_repeated_ns(const HwcNodeReport *node);

/* The part of a node's own time that it spent on the processor. */
extern double hwc_working_ns(const HwcNodeReport *node);

/* The child on the outer side (0) or the inner side (1), or NULL. */
extern const HwcNodeReport *hwc_input_of(const HwcNodeReport *node, int side);

/* The rows that the node read, from its table or its children. */
extern double hwc_rows_read(const HwcNodeReport *node);

/* All expressions that the node evaluates. */
extern List *hwc_expressions_of(const HwcNodeReport *node);

/* The table or materialized view that the node scans, or NULL. */
extern Relation hwc_table_of(const HwcNodeReport *node);

/* As SQL would name it. */
extern char *hwc_name_of_table(Oid table);

/* The same, but for a partition it is the partitioned table at the top. */
extern char *hwc_name_of_whole_table(Relation table);

/* The start of a long text, on one line. */
extern char *hwc_abridge(const char *text);

/* "a, b, c" from a list of strings. */
extern char *hwc_join_words(List *words, const char *separator);

#endif
