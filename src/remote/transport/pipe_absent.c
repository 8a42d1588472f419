/*
 * pipe_absent.c
 *	  The pipe of a build without libpq.  It breaks on connecting, so there is never a reply.
 */
#include "postgres.h"

#include "remote/transport/library.h"
#include "remote/transport/pipe.h"

#ifndef HWC_WITH_LIBPQ

const char *
hwc_libpq_problem(void)
{
	return "hwc was built without libpq";
}

void
hwc_pipe_fail(HwcPipe *pipe, const char *problem)
{
	strlcpy(pipe->problem, hwc_libpq_problem(), sizeof(pipe->problem));
}

void
hwc_pipe_connect(HwcPipe *pipe, List *libpq_options, TimestampTz deadline)
{
	hwc_pipe_fail(pipe, hwc_libpq_problem());
}

void
hwc_pipe_close(HwcPipe *pipe)
{
}

void
hwc_pipe_use_rdma(HwcPipe *pipe)
{
}

void
hwc_pipe_send(HwcPipe *pipe, const char *sql, const HwcArgument *arguments, int narguments,
			  bool for_packet)
{
}

void
hwc_pipe_queue(HwcPipe *pipe, const char *sql)
{
}

HwcReply *
hwc_pipe_receive(HwcPipe *pipe, TimestampTz deadline, bool keep)
{
	return NULL;
}

const char *
hwc_reply_value(const HwcReply *reply, int field)
{
	return NULL;
}

const char *
hwc_reply_field(const HwcReply *reply, int row, int field)
{
	return NULL;
}

int64
hwc_reply_count(const HwcReply *reply)
{
	return 0;
}

Oid
hwc_reply_type(const HwcReply *reply, int field, int32 *typmod)
{
	*typmod = -1;
	return InvalidOid;
}

const char *
hwc_reply_packet(const HwcReply *reply, int *size)
{
	return NULL;
}

void
hwc_pipe_send_copy(HwcPipe *pipe, const char *sql)
{
}

bool
hwc_pipe_stirs(HwcPipe *pipe, TimestampTz deadline)
{
	return false;
}

int
hwc_reply_count_rows(const HwcReply *reply)
{
	return 0;
}

int
hwc_reply_copy_rows(const HwcReply *reply, int row, StringInfo out)
{
	return row;
}

void
hwc_reply_free(HwcReply *reply)
{
}

#endif
