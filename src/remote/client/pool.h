/*
 * pool.h
 *	  This backend's connections to remote servers.
 *
 * A connection that these functions return stays valid until the local transaction ends.
 */
#ifndef HWC_REMOTE_CLIENT_POOL_H
#define HWC_REMOTE_CLIENT_POOL_H

#include "remote/client/connection.h"

/* The connection for this user's mapping, with a remote transaction open. */
extern HwcConnection *hwc_connection_get(Oid server, Oid user);

/* The same, before each request that writes or locks rows. */
extern HwcConnection *hwc_connection_get_for_writing(Oid server, Oid user);

/*
 * For requests that need no snapshot.  This starts no transaction, so each request commits by
 * itself unless one is open.  Until one is, the connection is only valid for as long as a reader
 * has it.
 */
extern HwcConnection *hwc_connection_get_idle(Oid server, Oid user);

/* For what the handshake found.  It starts no transaction if there is a connection already. */
extern const HwcConnection *hwc_connection_peek(Oid server, Oid user);

#endif
