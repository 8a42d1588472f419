/*
 * listener.h
 *	  The serving backend's end of an RDMA link.
 */
#ifndef HWC_LISTENER_H
#define HWC_LISTENER_H

/* Returns false if the packet has to go through libpq. */
extern bool hwc_listener_send(uint64 request, const char *packet, Size size);

#endif
