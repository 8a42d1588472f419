/*
 * query.h
 *	  A query for a remote server: what the planner decides, and deparse.c writes out.
 *
 * Its Vars keep the planner's numbers, whatever becomes of the range table later.
 * A query is copied by value, and its lists are never changed in place.
 */
#ifndef HWC_REMOTE_FDW_QUERY_H
#define HWC_REMOTE_FDW_QUERY_H

#include "nodes/plannodes.h"

#include "model/predict.h"
#include "node/fields.h"
#include "remote/fdw/shipping.h"

/*
 * When a condition of a table's scan can be sent, which the executor decides.  One that may have to
 * be left out is also checked locally.
 */
typedef struct HwcOptionalCondition
{
	HwcShipping needs;
	bool may_wait; /* until a subquery has run */
} HwcOptionalCondition;

typedef struct HwcRemoteQuery
{
	List *tables; /* OidList: the foreign tables */
	List *varnos; /* IntList: the number by which Vars and RangeTblRefs know each */
	Oid user;	  /* whose mapping is used; InvalidOid for the current user's */
	Node *from;	  /* a RangeTblRef, or a JoinExpr whose quals are a list like "conditions" */

	/* Expressions, and for [NOT] EXISTS a semi or anti JoinExpr without a left side */
	List *conditions;

	/* For the scan of one table: a packed HwcOptionalCondition for each condition */
	List *optional;
	HwcShipping needs; /* what sending the rest of the query takes */

	List *outputs;
	int ngroup_keys; /* they are the first outputs */
	List *having;
	List *order;  /* SortBys */
	int limit;	  /* 0 for none */
	List *states; /* see partial.h */
	HwcServerWork work;
	bool searches;	/* the server is expected to find its rows through an index */
	bool may_batch; /* it has executor parameters, and may be run for values that are yet to come */

	/* If it reads rows that shards have moved among themselves; see spread/inputs.h */
	List *spread;
	List *spread_parameters; /* the Params that those rows depend on */

	/* For the scan of one table; see identity.h */
	bool identifies; /* the last two outputs are the row's identity */
	LockClauseStrength lock;
	LockWaitPolicy lock_wait;
} HwcRemoteQuery;

/* All rows of a table, with the listed attributes */
extern HwcRemoteQuery hwc_query_of_table(Oid table, Index varno, List *attributes);

/* A ForeignScan's fdw_private is its query, packed by these. */
extern const HwcPlanField hwc_query_fields[];
extern HwcRemoteQuery hwc_query_of_plan(const ForeignScan *plan);

/* Appends a condition, and returns the terms of the one at a position. */
extern void hwc_query_add_optional(HwcRemoteQuery *query, Expr *condition,
								   HwcOptionalCondition terms);
extern HwcOptionalCondition hwc_query_optional(const HwcRemoteQuery *query, int position);

/* All that the server evaluates, as nested lists that core's walkers understand */
extern List *hwc_query_expressions(const HwcRemoteQuery *query);

/* Can the expression be computed from the query's group keys and from aggregates? */
extern bool hwc_follows_from_groups(Node *expr, const HwcRemoteQuery *query);

/* A Var's or RangeTblRef's place among the tables, from 0 */
extern int hwc_query_position(const HwcRemoteQuery *query, int varno);

static inline Oid
hwc_query_table(const HwcRemoteQuery *query, int varno)
{
	return list_nth_oid(query->tables, hwc_query_position(query, varno));
}

#endif
