/*
 * wrapper.h
 *	  hwc_fdw: tables on another server that has hwc.
 *
 * The reading server, from the top down:
 *
 *	 wrapper.c	   the callbacks; with remote/fdw/plan.c, remote/fdw/scan.c, remote/fdw/analyze.c and remote/fdw/import.c
 *	 plan_*.c	   joins, groupings and order that a server can take over, as a remote/fdw/query.c
 *	 remote/fdw/shards.c	   scans of several servers at once; remote/fdw/partial.c merges their aggregates
 *	 remote/fdw/deparse.c	   the remote SQL, with what remote/fdw/shipping.c allows and remote/fdw/declared.c checks
 *	 remote/fdw/subqueries.c  which parameters cannot be sent until a row has needed them
 *	 remote/published/published.h   stands in for all of that for a table with an image
 *	 remote/client/cursor.c	   asks for packets ahead of need, which codec/decoder.c turns into
 *batches remote/client/pool.c  connections and transactions; with remote/client/handshake.c
 *and remote/client/sharing.c remote/transport/pipe.c		   libpq and RDMA side by side
 *
 * The serving one:
 *
 *	 remote/server/serve.c	   the functions that remote/client/cursor.c calls
 *	 remote/server/sender.c	   the plan node that feeds codec/encoder.c
 *	 remote/server/listener.c	   its end of an RDMA link
 */
#ifndef HWC_REMOTE_WRAPPER_H
#define HWC_REMOTE_WRAPPER_H

#include "foreign/fdwapi.h"

/* Each fills in its callbacks. */
extern void hwc_foreign_planning(FdwRoutine *routine);
extern void hwc_foreign_scanning(FdwRoutine *routine);
extern void hwc_foreign_sharding(FdwRoutine *routine);
extern void hwc_foreign_analyzing(FdwRoutine *routine);
extern void hwc_foreign_importing(FdwRoutine *routine);

/* All that are not dropped */
extern List *hwc_table_attributes(Relation table);

/* Those that the target list and these conditions use.  Refuses row locks and system columns. */
extern List *hwc_attributes_to_fetch(PlannerInfo *root, RelOptInfo *rel, Oid table,
									 List *conditions);

/* Is it a server of hwc_fdw's? */
extern bool hwc_is_our_server(Oid server);

/* Lets hwc's operators read batches from the wrapper's scans. */
extern void hwc_foreign_scan_init(void);

#endif
