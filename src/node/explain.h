/*
 * explain.h
 *	  EXPLAIN lines that several operators print.
 */
#ifndef HWC_NODE_EXPLAIN_H
#define HWC_NODE_EXPLAIN_H

#include "commands/explain.h"

#include "node/node.h"

/* An expression of the node, as SQL. */
extern char *hwc_explain_deparse(HwcNode *node, Node *expr, List *ancestors, ExplainState *es);

/* Prints nothing for an empty list. */
extern void hwc_explain_conditions(HwcNode *node, const char *label, List *conditions,
								   List *ancestors, ExplainState *es);

/* A count over all loops, shown per loop as core does. */
extern void hwc_explain_removed(HwcNode *node, const char *label, double rows, ExplainState *es);

/* For a sentence: "1 key", or "12 keys". */
extern char *hwc_explain_count(int64 count, const char *noun);

extern void hwc_explain_join_type(JoinType type, ExplainState *es);

/* Peak memory, spills and disk usage. */
extern void hwc_explain_resources(const HwcNodeStats *stats, ExplainState *es);

#endif
