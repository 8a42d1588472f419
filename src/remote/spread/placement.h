/*
 * placement.h
 *	  For the planner: where the rows of a relation can be had, and at what price.
 *
 * A placement is copied by value, and its lists are never changed in place.
 */
#ifndef HWC_REMOTE_SPREAD_PLACEMENT_H
#define HWC_REMOTE_SPREAD_PLACEMENT_H

#include "remote/fdw/plan_paths.h"
#include "remote/spread/inputs.h"

typedef struct HwcPlacement
{
	Relids relids;
	double rows;
	List *servers; /* OidList: those that have the rows; NIL if they are the coordinator's */

	/* Rows with equal keys of this partitioned relation are on one server.  May be NULL. */
	const RelOptInfo *sharded_as;

	/* The rows are those of some shards' relations, or else of a query over inputs. */
	List *shards; /* RelOptInfos */
	HwcRemoteQuery query;
	List *inputs; /* packed HwcSpreadInputs */

	/* The rest covers the inputs too. */
	const RelOptInfo *sample; /* a shard, which stands for all as to the user and the options */
	List *all_servers;
	List *local_paths;
	List *parameters;
	HwcShipping needs;
	bool needs_mesh;
	Cost cost; /* in core's units, of all servers together */
	HwcServerWork work;
	HwcNetworkWork network;
	double tables_ns; /* of each server's hash tables */

	/* The model's time for the fastest way to have the rows on the coordinator, without scans */
	double collected_ns;
} HwcPlacement;

/* May rows be moved among shards in this level of the statement? */
extern bool hwc_may_spread(PlannerInfo *root);

/* These return false unless all rows are on servers, or in plain local tables. */
extern bool hwc_remote_placement(PlannerInfo *root, RelOptInfo *rel, HwcPlacement *placement);
extern bool hwc_local_placement(PlannerInfo *root, RelOptInfo *rel, HwcPlacement *placement);

/* The placement that was found for a join, or NULL.  It lasts as long as the relation. */
extern HwcPlacement *hwc_join_placement(const RelOptInfo *rel);
extern void hwc_keep_join_placement(RelOptInfo *rel, const HwcPlacement *placement);

/* The placement's rows, with these columns.  If "ngroup_keys" is not negative, they are grouped. */
extern HwcSpreadInput hwc_input_from(PlannerInfo *root, const HwcPlacement *source, List *columns,
									 int ngroup_keys);

/* Gives "reader" its next input, which is made from "source".  False if that cannot be done. */
extern bool hwc_give_input(HwcPlacement *reader, const HwcPlacement *source,
						   const HwcSpreadInput *input);

/* A query for all rows of the input with this number, from 1 */
extern HwcRemoteQuery hwc_query_of_input(const HwcPlacement *reader, int number);

/* The model's times: until the servers have the rows, and to send a result to the coordinator */
extern double hwc_placement_ns(const HwcPlacement *placement);
extern double hwc_collection_ns(double rows, List *columns);

/* The same for filling one server's hash table, and for searching it so often */
extern double hwc_table_ns(double entries, double probes);

/* Could the smallest shuffle beat this time?  If not, planning one is not worth while. */
extern bool hwc_shuffle_may_pay(double pulled_ns);

/* Is the first of these times enough of a gain over the second? */
extern bool hwc_spreading_pays(double spread_ns, double pulled_ns);

/* Can the servers play their parts, and send what needs this?  It may have to connect. */
extern bool hwc_servers_suit(const HwcPlacement *placement, HwcShipping needs);

#endif
