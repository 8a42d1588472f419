/*
 * receiver.h
 *	  The serving backend's end of the RDMA link over which its client pushes packets.
 */
#ifndef HWC_REMOTE_SERVER_RECEIVER_H
#define HWC_REMOTE_SERVER_RECEIVER_H

#include "lib/stringinfo.h"

/* As hwc_rdma_take(), but raises an error if it fails. */
extern void hwc_receiver_take(uint64 number, StringInfo packet);

#endif
