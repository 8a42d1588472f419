/*
 * listener.h
 *	  The serving backend's end of an RDMA link.
 */
#ifndef HWC_REMOTE_SERVER_LISTENER_H
#define HWC_REMOTE_SERVER_LISTENER_H

#include "remote/transport/rdma.h"

/* Returns false if the packet has to go through libpq. */
extern bool hwc_listener_send(uint64 request, const char *packet, Size size);

/* As hwc_rdma_grant() and hwc_rdma_revoke(), on the link to this backend's client. */
extern const char *hwc_listener_grant(const void *owner, const char *memory, Size size,
									  HwcRdmaKey *key);
extern void hwc_listener_revoke(const void *owner);

#endif
