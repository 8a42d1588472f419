/*
 * harm.h
 *	  Whether evaluating something for rows that stock would not reach could show.
 */
#ifndef HWC_INSPECT_HARM_H
#define HWC_INSPECT_HARM_H

#include "nodes/plannodes.h"

/* Can an expression, or a list of them, neither raise an error nor have an effect? */
extern bool hwc_expr_is_harmless(Node *node);

/* The same where these executor parameters have been set. */
extern bool hwc_expr_is_harmless_given(Node *node, const Bitmapset *ready);

/* The same where these operands have been evaluated too: see operands.h. */
extern bool hwc_expr_is_harmless_after(Node *node, const Bitmapset *ready, List *operands);

/* The same for one of this node's expressions, whose columns can be traced to their source. */
extern bool hwc_expr_is_harmless_in(Node *node, const Plan *plan);

/* Can rows be sorted, grouped or hashed by these columns of "input" without an error? */
extern bool hwc_keys_are_harmless(const Plan *input, int count, const AttrNumber *columns,
								  const Oid *operators, const Oid *collations);

/* Is all that a node does harmless, apart from what its children do? */
extern bool hwc_node_is_harmless(Plan *plan);

/* Is it a plain aggregate, or a LIMIT 1? */
extern bool hwc_plan_returns_one_row(const Plan *plan);

/* Once the plan has returned a row, is fetching more of them harmless too? */
extern bool hwc_plan_is_harmless(Plan *plan);

/* Is all that it does harmless, from the start and in all its children? */
extern bool hwc_plan_cannot_fail(Plan *plan);

/* Does the plan evaluate only what is harmless on rows that another plan might not have? */
extern bool hwc_statement_is_movable(const PlannedStmt *statement, bool reader_may_stop);

#endif
