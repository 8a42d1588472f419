/*
 * nodes.h
 *	  Makes core's plan nodes and their expressions, in the form that a finished plan has.
 */
#ifndef HWC_OPS_SUBQUERY_NODES_H
#define HWC_OPS_SUBQUERY_NODES_H

#include "nodes/plannodes.h"

/* A copy in which OUTER_VAR and INNER_VAR have changed places. */
extern Node *hwc_swap_sides(Node *expr);

/* Makes the node return an expression, unless it does already.  Gives an OUTER_VAR for that. */
extern Var *hwc_output_column(Plan *plan, Expr *expr);

/*
 * A copy of a binary operator's call with its arguments swapped, or NULL if it has no commutator.
 */
extern OpExpr *hwc_commute(const OpExpr *call);

/* Is it a strict equality that can be hashed? */
extern bool hwc_is_hashed_equality(const Expr *expr);

/* Is it a sequential, index, index-only or bitmap scan? */
extern bool hwc_is_table_scan(const Plan *plan);

/*
 * A sequential scan for the same rows as one of those.  The conditions that an index has enforced
 * come first in its filter, and *nindexed is set to their number.
 */
extern Plan *hwc_make_sequential(const Plan *scan, int *nindexed);

/*
 * A hash join with the outputs, filter and estimates of "like", on the given conditions.  NULL if
 * none of those is an equality between the sides.  An inner join builds on its smaller side.
 */
extern Plan *hwc_make_hash_join(const Plan *like, JoinType type, Plan *outer, Plan *inner,
								List *conditions);

#endif
