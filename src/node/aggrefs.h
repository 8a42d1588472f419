/*
 * aggrefs.h
 *	  For nodes whose batches have the child's columns followed by the results of Aggrefs,
 *	  and then by those of GROUPING().
 */
#ifndef HWC_NODE_AGGREFS_H
#define HWC_NODE_AGGREFS_H

#include "node/node.h"

/* The Aggrefs in an expression or a list of them, in order and with repeats. */
extern List *hwc_find_aggrefs(Node *node);

/* Those of a node, one for each result. */
extern List *hwc_node_aggrefs(HwcNode *node);

/* Likewise its GroupingFuncs. */
extern List *hwc_node_groupings(HwcNode *node);

/* A program over the node's batches.  The child must have been initialised. */
extern HwcProgram *hwc_results_program(HwcNode *node);

/* For hwc_node_init_output(): turns each of them into a Var. */
extern Node *hwc_refer_to_results(Node *expr, HwcNode *node);

/* The child's columns that the filter and the outputs read outside the Aggrefs. */
extern Bitmapset *hwc_carried_columns(HwcNode *node, const HwcProgram *program);

/* Appends an expression, unless an equal one from "first" on will do.  Returns its position. */
extern int hwc_add_input(List **inputs, int first, Expr *expr);

/* CASE WHEN condition THEN value END, which evaluates the value only where it is wanted. */
extern Expr *hwc_value_if(Expr *condition, Expr *value);

/* The arguments, which are NULL in rows that the FILTER rejects.  count(*) may gain one. */
extern List *hwc_filtered_arguments(const Aggref *aggref);

#endif
