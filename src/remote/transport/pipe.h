/*
 * pipe.h
 *	  Requests to a remote server, and their replies in the same order.
 *
 * A fault of the peer or the network raises no error here, so that a transaction's
 * clean-up can use a pipe too.  It sets "problem", after which the pipe is of no use.
 */
#ifndef HWC_REMOTE_TRANSPORT_PIPE_H
#define HWC_REMOTE_TRANSPORT_PIPE_H

#include "lib/ilist.h"
#include "nodes/pg_list.h"

#include "remote/transport/library_pq.h"
#include "remote/transport/rdma.h"

/* Freed by hwc_reply_free(), and by nothing else. */
typedef struct HwcReply
{
	dlist_node node;
	PGresult *result;
	StringInfoData over_rdma; /* data is NULL if nothing came that way */
} HwcReply;

typedef struct HwcPipe
{
	PGconn *pg;
	HwcRdma *rdma; /* the pipe's, once it is set */
	bool rdma_ready;
	struct WaitEventSet *events;
	uint64 sent; /* requests are numbered from 1 */
	uint64 answered;
	HwcReply *reply; /* the one that is arriving */
	bool has_result; /* libpq has delivered all of its part */
	bool timed_out;	 /* the problem is that logging in took too long */
	char problem[512];
} HwcPipe;

/* Text if "size" is 0, and otherwise bytes */
typedef struct HwcArgument
{
	const char *value;
	int size;
} HwcArgument;

/* Logs in.  The pipe starts as zeros, and must be closed even after an error. */
extern void hwc_pipe_connect(HwcPipe *pipe, List *libpq_options, TimestampTz deadline);
extern void hwc_pipe_close(HwcPipe *pipe);

/* Packets may come over pipe->rdma from now on. */
extern void hwc_pipe_use_rdma(HwcPipe *pipe);

/* Never waits.  A request for a packet asks for a binary result. */
extern void hwc_pipe_send(HwcPipe *pipe, const char *sql, const HwcArgument *arguments,
						  int narguments, bool for_packet);

/* NULL at the deadline, or with a problem.  Without "keep", a packet may be left out. */
extern HwcReply *hwc_pipe_receive(HwcPipe *pipe, TimestampTz deadline, bool keep);

extern void hwc_pipe_fail(HwcPipe *pipe, const char *problem);

static inline bool
hwc_pipe_is_broken(const HwcPipe *pipe)
{
	return pipe->problem[0] != '\0';
}

static inline int
hwc_pipe_pending(const HwcPipe *pipe)
{
	return (int) (pipe->sent - pipe->answered);
}

static inline bool
hwc_reply_is_error(const HwcReply *reply)
{
	return PQresultStatus(reply->result) == PGRES_FATAL_ERROR;
}

/* A field of the only row, or NULL. */
extern const char *hwc_reply_value(const HwcReply *reply, int field);

/*
 * The packet, however it came, or NULL if this is the reply to something else.  The size
 * is -1 if the server has no such cursor.
 */
extern const char *hwc_reply_packet(const HwcReply *reply, int *size);

extern void hwc_reply_free(HwcReply *reply);

#endif
