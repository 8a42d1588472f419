/*
 * subquery.h
 *	  Rewrites a query's subqueries as joins, before it is planned.
 *
 * Each rewrite returns the same rows, but evaluates expressions on other ones, and may
 * be slower.  So it only makes a candidate for plan/choose.c, which checks for both.
 */
#ifndef HWC_PLAN_SUBQUERY_SUBQUERY_H
#define HWC_PLAN_SUBQUERY_SUBQUERY_H

#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

/* live.c.  Numbers the query's tables before core plans it, and finds those it scans. */
extern void hwc_number_tables(Query *query);
extern Bitmapset *hwc_scanned_tables(const PlannedStmt *statement);

/*
 * Numbers the subqueries that can be rewritten from 0, and rewrites the chosen ones in
 * place.  Returns how many there are.  "scanned" are the tables in core's own plan.
 */
extern int hwc_rewrite_subqueries(Query *query, const Bitmapset *scanned, const Bitmapset *chosen);

/* What the files of this folder share.  Each returns NULL or false if it does not apply. */

/* clauses.c.  Adds it to the range table, and returns a reference for the FROM list. */
extern RangeTblRef *hwc_add_subquery(Query *query, Query *subquery, const char *name);

/* "SELECT FROM (subquery) name".  The subquery moves one level down. */
extern Query *hwc_select_from(Query *subquery, const char *name);

/* The parts of a condition between its ANDs. */
extern List *hwc_conjuncts(Node *condition);

/* live.c.  Has core planned all subqueries in this expression or query in full? */
extern bool hwc_was_planned(Node *node, const Bitmapset *scanned, List *ctes);

/* not_in.c.  The same condition in terms of NOT EXISTS, which may read these CTEs. */
extern Node *hwc_not_in_as_anti_join(Node *condition, List *ctes);

/* correlated.c.  A correlated subquery that has been made to answer for all keys at once. */
typedef struct HwcUncorrelated
{
	Query *query;
	List *conditions; /* that pick one outer row's part: on its columns, as relation 1 of level 0 */
	Expr *if_empty;	  /* the value of a scalar subquery where there is none */
} HwcUncorrelated;

/* For a subquery with one aggregated row, and one with ORDER BY and a LIMIT of at most "most". */
extern bool hwc_uncorrelate_aggregate(const Query *subquery, HwcUncorrelated *result);
extern bool hwc_uncorrelate_limit(const Query *subquery, int64 most, HwcUncorrelated *result);

#endif
