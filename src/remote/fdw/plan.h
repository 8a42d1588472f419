/*
 * plan.h
 *	  What the planning of scans, joins and groupings shares.
 */
#ifndef HWC_REMOTE_FDW_PLAN_H
#define HWC_REMOTE_FDW_PLAN_H

#include "foreign/fdwapi.h"

#include "remote/fdw/query.h"

/* A server runs hwc's operators, which take this share of what core's are priced at. */
#define HWC_REMOTE_COST_SHARE 0.5

/*
 * How a server can produce a relation's rows.  It is the relation's fdw_private if nothing is
 * left to do locally, so that a join or grouping can build on it.
 */
typedef struct HwcRemoteRel
{
	HwcRemoteQuery query;
	Relids visible; /* the tables whose columns it has: not those within an EXISTS */
	double rows;	/* that are sent */
	Cost startup;	/* on the server */
	Cost total;
	bool is_whole; /* is it all of the query's FROM clause, or a partition of that? */

	/* For a join or grouping: what the query's first outputs are to the rest of the plan */
	List *columns;
	List *local_conditions;
	bool only_rechecks; /* are those all sent too, unless the remote encoding lacks a character? */
} HwcRemoteRel;

/* plan.c */
extern bool hwc_may_push_down(PlannerInfo *root);
extern bool hwc_may_raise(Expr *expr);
extern bool hwc_rel_is_whole(PlannerInfo *root, const RelOptInfo *rel);

/* Raises the query's needs to this.  False if its server does not meet them.  It may connect. */
extern bool hwc_server_meets(const RelOptInfo *rel, HwcRemoteQuery *query, HwcShipping needs);

/* plan_paths.c.  One in no order, and if it can be had one in that of the query's ORDER BY. */
extern void hwc_add_remote_paths(PlannerInfo *root, RelOptInfo *rel, const HwcRemoteRel *remote);

/* plan_join.c */
extern void hwc_plan_remote_join(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *outer,
								 RelOptInfo *inner, JoinType type, JoinPathExtraData *extra);

/* plan_group.c */
extern void hwc_plan_remote_grouping(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
									 RelOptInfo *rel, void *extra);

/* Can it be computed from the query's group keys and from aggregates? */
extern bool hwc_follows_from_groups(Node *expr, const HwcRemoteQuery *query);

/* A ForeignPath's fdw_private */
typedef enum HwcPathItem
{
	HWC_PATH_QUERY,
	HWC_PATH_COLUMNS,
	HWC_PATH_LOCAL_CONDITIONS,
	HWC_PATH_IS_ASYNC /* Boolean: should it run alongside the other members of an Append? */
} HwcPathItem;

#endif
