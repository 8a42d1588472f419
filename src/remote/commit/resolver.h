/*
 * resolver.h
 *	  Finishes the prepared transactions that their own backends have not.
 */
#ifndef HWC_REMOTE_COMMIT_RESOLVER_H
#define HWC_REMOTE_COMMIT_RESOLVER_H

#include "remote/client/connection.h"

/* A transaction that was found prepared, or could not be looked for */
typedef struct HwcResolution
{
	char *server; /* NULL if it has been dropped */
	char *gid;
	bool commit;
	const char *problem; /* NULL if it is resolved now */
} HwcResolution;

/* One of pool.h's functions, for a connection on which no transaction is open */
typedef HwcConnection *(*HwcConnector)(Oid server, Oid user);

/*
 * Goes through the log once, and removes the entries that are done with.  Returns HwcResolutions,
 * and in *nremoved their number.  A server's fault raises no error.
 */
extern List *hwc_resolve_log(Oid table, HwcConnector connect, int *nremoved);

#endif
