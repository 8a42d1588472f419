/*
 * plan_paths.h
 *	  Makes paths of remote queries, for scans, joins and groupings alike.
 */
#ifndef HWC_REMOTE_FDW_PLAN_PATHS_H
#define HWC_REMOTE_FDW_PLAN_PATHS_H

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
	bool is_whole; /* see hwc_rel_is_whole() */

	/* For a join or grouping: what the query's first outputs are to the rest of the plan */
	List *columns;
	List *local_conditions;

	/* The local conditions are all sent as well, unless the remote encoding lacks a character. */
	bool only_rechecks;

	/* For a look-up: where its keys come from, and how much of fdw_startup_cost batches save */
	ParamPathInfo *keys;
	double saved_startup;
} HwcRemoteRel;

/* May a server take over a join, a grouping or an order in this statement? */
extern bool hwc_may_push_down(PlannerInfo *root);

extern bool hwc_statement_makes_volatile_calls(const PlannerInfo *root);

/* Is the relation all of the query's FROM clause, or a partition of that? */
extern bool hwc_rel_is_whole(PlannerInfo *root, const RelOptInfo *rel);

/*
 * Does the server's database have what the query needs, and this too?  If so, the query needs
 * that from now on.  This may have to connect.
 */
extern bool hwc_server_meets(const RelOptInfo *rel, HwcRemoteQuery *query, HwcShipping needs);

/* Adds an unordered path, and one in the order of ORDER BY if the server can sort that way. */
extern void hwc_add_remote_paths(PlannerInfo *root, RelOptInfo *rel, const HwcRemoteRel *remote);

/* What a ForeignPath keeps in its fdw_private */
typedef struct HwcRemotePath
{
	HwcRemoteQuery query;
	List *columns; /* this and the next are as in HwcRemoteRel */
	List *local_conditions;
	bool is_async; /* should it run alongside the other members of an Append? */
} HwcRemotePath;

extern HwcRemotePath hwc_remote_path_of(const ForeignPath *path);

#endif
