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

/*
 * The same, right before a request that writes.  The next reader to send on the connection counts
 * as a writer until it leaves.  The requests of all other readers are read-only on the server.
 */
extern HwcConnection *hwc_connection_get_for_writing(Oid server, Oid user);

/*
 * For requests that need no snapshot.  This starts no transaction, so each request commits by
 * itself unless one is open.  Until one is, the connection is only valid for as long as a reader
 * has it.
 */
extern HwcConnection *hwc_connection_get_idle(Oid server, Oid user);

/* The same, for a request that only locks rows.  That needs no prepared transaction. */
extern HwcConnection *hwc_connection_get_for_locking(Oid server, Oid user);

/*
 * As hwc_connection_get_idle(), for a caller that will not wait long.  The connection may be lost
 * or silent, and each step of a new login gets at most so many milliseconds.
 */
extern HwcConnection *hwc_connection_borrow(Oid server, Oid user, int login_timeout);

/*
 * As hwc_connection_get_idle(), but a second connection that never has a transaction.  It cannot
 * read over RDMA, and so needs next to no locked memory.
 */
extern HwcConnection *hwc_connection_get_for_sending(Oid server, Oid user);

/* For what the handshake found.  It starts no transaction if there is a connection already. */
extern const HwcConnection *hwc_connection_peek(Oid server, Oid user);

/* The same, but NULL if there is none. */
extern const HwcConnection *hwc_connection_at_hand(Oid server, Oid user);

/* A connection outside the pool's transactions.  It is closed when the local transaction ends. */
extern HwcConnection *hwc_connection_get_private(Oid server, Oid user);

/* The rest is for commit/, which ends the remote transactions. */
extern dlist_head hwc_connections;

/* Called before each new login, and before each request that writes or locks */
extern void (*hwc_login_hook)(void);
extern void (*hwc_intent_hook)(HwcConnection *connection, HwcIntent intent);

/* Closes all connections. */
extern void hwc_connections_close(void);

/*
 * Ends the remote transaction, if there is one, with a statement that cannot fail.
 * Frees the connection if it is still busy, or is not to be kept.
 */
extern void hwc_connection_release(HwcConnection *connection, const char *sql);

#endif
