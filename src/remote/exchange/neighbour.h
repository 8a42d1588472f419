/*
 * neighbour.h
 *	  The other shards, as the foreign servers of this database define them.
 */
#ifndef HWC_REMOTE_EXCHANGE_NEIGHBOUR_H
#define HWC_REMOTE_EXCHANGE_NEIGHBOUR_H

#include "remote/client/connection.h"

/* Has the user a mapping for this server, or has PUBLIC? */
extern bool hwc_has_mapping(Oid server, Oid user);

/*
 * The connection to the server of that name under the current user's mapping, as from
 * hwc_connection_get_idle().  NULL, with a reason in *problem, if it cannot take part in exchanges.
 */
extern HwcConnection *hwc_neighbour_connect(const char *name, const char **problem);

#endif
