/*
 * subqueries.h
 *	  Parameters that stand for the result of a subquery.
 *
 * Core runs such a subquery when a row first needs it.  Since it may raise an error or have an
 * effect, its result cannot be put into a remote query before that.
 */
#ifndef HWC_REMOTE_FDW_SUBQUERIES_H
#define HWC_REMOTE_FDW_SUBQUERIES_H

#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"

/* The Params in an expression, or a list of them */
extern List *hwc_parameters_in(Node *node);

/* The numbers of those that are of kind PARAM_EXEC */
extern Bitmapset *hwc_executor_parameters(Node *node);

/* Does a subquery set one of the expression's parameters? */
extern bool hwc_uses_subquery(const PlannerInfo *root, Node *node);

/* Is one of these parameters set by a subquery that has yet to run? */
extern bool hwc_subquery_is_pending(const Bitmapset *parameters, const EState *estate);

/*
 * Might this level have a hashed subquery that has to run again after a rescan?  Each partition's
 * scan then has its own hash table, but all share one flag that says so, which the first to look
 * clears.  So a scan must not be rescanned before its turn.  "rel", if any, adds its conditions.
 */
extern bool hwc_rehashes_subquery(PlannerInfo *root, const RelOptInfo *rel);

#endif
