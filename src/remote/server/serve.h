/*
 * serve.h
 *	  How the serving functions hand over a packet.
 */
#ifndef HWC_REMOTE_SERVER_SERVE_H
#define HWC_REMOTE_SERVER_SERVE_H

#include "lib/stringinfo.h"

/* An argument of a serving function, for reading with pq_getmsg*().  It is not copied. */
extern StringInfoData hwc_message_of(bytea *bytes);

/* Parses, analyses and rewrites a query.  Raises an error unless it is one SELECT. */
extern struct Query *hwc_analyze_select(const char *sql);

/* An empty one, with room for so many bytes. */
extern StringInfoData hwc_packet_create(int size);

/*
 * The function's result.  With a request number other than 0 the packet may go over RDMA,
 * and the result is then its size.
 */
extern bytea *hwc_packet_send(StringInfo packet, uint64 request);

/* The packet of hwc_reader_send_packet(), from the two arguments that stand for it. */
extern StringInfoData hwc_packet_receive(bytea *argument, int64 request);

#endif
