/*
 * pipe.h
 *	  Requests to a remote server, and their replies in the same order.
 *
 * A fault of the peer or the network raises no error here, so that a transaction's
 * clean-up can use a pipe too.  It sets "problem", after which the pipe is of no use.
 *
 * Only pipe.c sees libpq.  In a build without it, pipe_absent.c takes its place.
 */
#ifndef HWC_REMOTE_TRANSPORT_PIPE_H
#define HWC_REMOTE_TRANSPORT_PIPE_H

#include "lib/ilist.h"
#include "nodes/pg_list.h"

#include "remote/transport/rdma.h"

/* The strings belong to the reply. */
typedef struct HwcRemoteError
{
	int sqlstate;
	const char *message;
	const char *detail; /* this and the next two may be NULL */
	const char *hint;
	const char *context;
	const char *report; /* all of the above, as libpq prints it */
} HwcRemoteError;

/* A reply belongs to no query's memory: only hwc_reply_free() frees it. */
typedef struct HwcReply
{
	dlist_node node;
	struct pg_result *result;
	bool is_error;
	HwcRemoteError error;  /* set if is_error */
	bool is_piece;		   /* it has only some rows of a COPY, whose own reply is still to come */
	StringInfoData copied; /* those rows */
	StringInfoData over_rdma; /* data is NULL if nothing came that way */
} HwcReply;

/* What logging in has shown.  The strings last until the pipe is closed. */
typedef struct HwcLogin
{
	const char *host;
	const char *address; /* empty for a Unix socket */
	const char *port;
	const char *database;
	int socket;
	int server_version;
	int server_encoding; /* -1 if it is unknown here */
	bool used_password;
	bool is_encrypted;
} HwcLogin;

typedef struct HwcPipe
{
	struct pg_conn *pg; /* NULL once the pipe is closed */
	HwcLogin login;
	HwcRdma *rdma; /* set by the caller, and closed with the pipe */
	bool rdma_ready;
	HwcRdma *push; /* the same, for packets towards the server */
	bool push_ready;
	struct WaitEventSet *events;
	uint64 sent; /* requests are numbered from 1 */
	uint64 answered;
	HwcReply *reply;	/* the one that is arriving */
	bool has_result;	/* libpq has delivered its part of that reply */
	bool is_copying;	/* libpq is out of pipeline mode for a COPY */
	bool has_copy_data; /* and is delivering its rows */
	bool timed_out;		/* the problem is that logging in took too long */
	char problem[512];
} HwcPipe;

/* A parameter of a request: a C string if "size" is 0, and otherwise bytes */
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

/*
 * Puts a statement before the next request, to travel with it.  It has no reply of its own, and if
 * it fails, the request is not run and the pipe breaks.
 */
extern void hwc_pipe_queue(HwcPipe *pipe, const char *sql);

/*
 * Sends a COPY TO STDOUT, whose rows come as pieces before its reply.  No other request may be
 * unanswered, or be sent until this one is answered.
 */
extern void hwc_pipe_send_copy(HwcPipe *pipe, const char *sql);

/* Waits for input, or for room to send what is unsent.  Returns false at the deadline. */
extern bool hwc_pipe_stirs(HwcPipe *pipe, TimestampTz deadline);

/*
 * The next reply, or NULL at the deadline or if the pipe breaks.  Without "keep", a packet that
 * comes over RDMA is dropped, and so are the pieces of a COPY.
 */
extern HwcReply *hwc_pipe_receive(HwcPipe *pipe, TimestampTz deadline, bool keep);

/* Breaks the pipe.  Only the first problem is kept. */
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

/* A field of the only row, or NULL. */
extern const char *hwc_reply_value(const HwcReply *reply, int field);

/* A field of any row, and how many rows a command has changed */
extern const char *hwc_reply_field(const HwcReply *reply, int row, int field);
extern int64 hwc_reply_count(const HwcReply *reply);

/* The type of a field, and in *typmod its modifier. */
extern Oid hwc_reply_type(const HwcReply *reply, int field, int32 *typmod);

/*
 * The packet, however it came, or NULL if this is the reply to something else.  The size
 * is -1 if the server has no such cursor.
 */
extern const char *hwc_reply_packet(const HwcReply *reply, int *size);

extern int hwc_reply_count_rows(const HwcReply *reply);

/* Appends some rows from this one on, in the format of binary COPY.  Returns the row after them. */
extern int hwc_reply_copy_rows(const HwcReply *reply, int row, StringInfo out);

/* Takes NULL too. */
extern void hwc_reply_free(HwcReply *reply);

#endif
