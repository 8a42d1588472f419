/*
 * neighbour.h
 *	  The other shards, as the foreign servers of this database define them.
 */
#ifndef HWC_REMOTE_EXCHANGE_NEIGHBOUR_H
#define HWC_REMOTE_EXCHANGE_NEIGHBOUR_H

#include "remote/client/connection.h"

typedef struct HwcAttempt
{
	Oid server;
	Oid user;
	HwcConnection *connection;
	const char *problem;
} HwcAttempt;

/* Turns a step's failure to connect, or its loss of a connection, into the problem.  Returns that.
 */
extern const char *hwc_try_connecting(void (*step)(HwcAttempt *attempt), HwcAttempt *attempt);

/* Has the user a mapping for this server, or has PUBLIC? */
extern bool hwc_has_mapping(Oid server, Oid user);

extern bool hwc_server_uses_hwc_fdw(Oid server);

/* Has the current user USAGE on it? */
extern bool hwc_may_use_server(Oid server);

/* As hwc_connection_get_for_sending(), or NULL with a reason if it cannot take part in exchanges.
 */
extern HwcConnection *hwc_try_connection(Oid server, Oid user, const char **problem);

/* The same for the current user and a name that comes from the coordinator. */
extern HwcConnection *hwc_neighbour_connect(const char *name, const char **problem);

#endif
