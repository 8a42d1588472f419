/*
 * mesh.h
 *	  Whether shards can send rows straight to each other.
 */
#ifndef HWC_REMOTE_EXCHANGE_MESH_H
#define HWC_REMOTE_EXCHANGE_MESH_H

#include "remote/client/connection.h"

/*
 * As hwc_connection_peek(), but NULL if the server cannot take part in an exchange.  One that is
 * down raises no error here, since the query may turn out not to need it.
 */
extern const HwcConnection *hwc_shard_peek(Oid server, Oid user);

/*
 * For the planner: has each of these servers (an OidList) a definition of all the others, and a
 * mapping for the role that this user becomes there?  This may have to connect.
 */
extern bool hwc_mesh_exists(List *servers, Oid user);

/* Has this session ask again, and plan again. */
extern void hwc_mesh_forget(void);

#endif
