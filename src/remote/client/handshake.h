/*
 * handshake.h
 *	  Makes a new connection ready for use.
 */
#ifndef HWC_REMOTE_CLIENT_HANDSHAKE_H
#define HWC_REMOTE_CLIENT_HANDSHAKE_H

#include "remote/client/connection.h"

/* Raises an error if the server cannot be used. */
extern void hwc_connection_open(HwcConnection *connection, bool needs_password);

/* Raises an error unless the mapping gave a password and the server asked for it. */
extern void hwc_connection_check_password(const HwcConnection *connection);

/*
 * Notes that a packet which was asked for over RDMA has come through libpq.  That is an error if
 * the options insist on RDMA.
 */
extern void hwc_connection_lose_rdma(HwcConnection *connection);

#endif
