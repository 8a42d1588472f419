/*
 * wrapper.h
 *	  hwc_fdw: tables on another server.
 *
 * Each folder includes only those before it:
 *
 *	 transport/  requests and replies over libpq, and packets over RDMA
 *	 server/     the SQL functions that run a query for a reader, and send its result
 *	 client/     connections, their remote transactions, and cursors over results
 *	 commit/     committing on all servers or none, and resolving what a crash leaves in doubt
 *	 estimates/  sizes and statistics for the planner, from the remote server
 *	 exchange/   moving rows between shards: the coordinator's side, inboxes and outboxes
 *	 share/      a shard's side of that: its sources, partitioning, and reading what has arrived
 *	 fdw/        planning and scanning a table, join or grouping that is read by a query
 *	 spread/     joins and groupings for which the shards move rows among themselves
 *	 write/      INSERT, COPY, UPDATE, DELETE and TRUNCATE
 *	 lookups/    sending the keys of a nested loop by the batch
 *	 published/  making and serving the image of a table, and scanning one
 *
 * options.c and filter.c serve them all.  wrapper.c and measure.c build on them, and are what the
 * rest of hwc calls.
 */
#ifndef HWC_REMOTE_WRAPPER_H
#define HWC_REMOTE_WRAPPER_H

/* Is it a server of hwc_fdw's? */
extern bool hwc_is_our_server(Oid server);

/* Installs the hooks, among them those by which hwc's operators read batches from a scan. */
extern void hwc_remote_init(void);

#endif
