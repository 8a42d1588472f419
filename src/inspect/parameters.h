/*
 * parameters.h
 *	  Which executor parameters a part of a plan reads, and how it compares its columns with them.
 */
#ifndef HWC_INSPECT_PARAMETERS_H
#define HWC_INSPECT_PARAMETERS_H

#include "nodes/plannodes.h"

/* Those of an expression or a list of them, with its subplans. */
extern Bitmapset *hwc_expr_parameters(Node *node, const PlannedStmt *statement);

/* Those of a node's expressions, its children, and the WITH query that it scans. */
extern Bitmapset *hwc_node_parameters(Plan *plan, const PlannedStmt *statement);

/* Those that the loop sets for its inner side. */
extern Bitmapset *hwc_loop_parameters(const NestLoop *loop);

/* Those of the node's that a nested loop or a subplan's caller sets before each restart. */
extern Bitmapset *hwc_varying_parameters(const Plan *plan, const PlannedStmt *statement);

/* Does it read one of those?  The parameter by which a Gather restarts it does not count. */
extern bool hwc_reads_varying_parameter(Plan *plan, const PlannedStmt *statement);

/*
 * Does the node get this value from its input or its own work, rather than compute it from those?
 */
extern bool hwc_is_column(const Node *node);

/*
 * If the condition is an operator between an expression on columns alone and one without columns
 * that reads a varying parameter, returns which argument the former is.  Otherwise -1.
 */
extern int hwc_column_side(Node *condition, const Bitmapset *varying);

/* A Var for the target list's entry with this expression, which is added if there is none. */
extern Var *hwc_column_for(Node *expr, List **targetlist, int varno);

#endif
