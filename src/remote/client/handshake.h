/*
 * handshake.h
 *	  Makes a new connection ready for use.
 */
#ifndef HWC_REMOTE_CLIENT_HANDSHAKE_H
#define HWC_REMOTE_CLIENT_HANDSHAKE_H

#include "remote/client/connection.h"

/*
 * SQL for the row of pg_stat_activity with some pid.  The login may have taken on another role,
 * through ALTER ROLE ... SET role, which could neither see that row's details nor cancel its
 * query.  So this returns to the login's own role, until the end of the transaction.
 */
#define HWC_ACTIVITY_OF(pid)                                                                       \
	"pg_catalog.pg_stat_get_activity(CASE WHEN pg_catalog.set_config('role', 'none', true) "       \
	"IS NOT NULL THEN " pid " END)"

/* Raises an error if the server cannot be used. */
extern void hwc_connection_open(HwcConnection *connection, bool needs_password);

/* Raises an error unless the mapping gave a password and the server asked for it. */
extern void hwc_connection_check_password(const HwcConnection *connection);

/* Raises an error if the options insist on RDMA, which cannot be used for this reason. */
extern void hwc_connection_refuse_tcp(const HwcConnection *connection, const char *reason);

/*
 * Notes that a packet which was asked for over RDMA has come through libpq.  That is an error if
 * the options insist on RDMA.
 */
extern void hwc_connection_lose_rdma(HwcConnection *connection);

#endif
