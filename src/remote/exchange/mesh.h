/*
 * mesh.h
 *	  Whether shards can send rows straight to each other.
 */
#ifndef HWC_REMOTE_EXCHANGE_MESH_H
#define HWC_REMOTE_EXCHANGE_MESH_H

#include "nodes/pg_list.h"

/*
 * For the planner: has each of these servers (an OidList) a definition of all the others, and a
 * mapping for the role that this user becomes there?  This may have to connect.
 */
extern bool hwc_mesh_exists(List *servers, Oid user);

/* Has this session ask again, and plan again. */
extern void hwc_mesh_forget(void);

#endif
