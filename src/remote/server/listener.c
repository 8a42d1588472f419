/*
 * listener.c
 *	  hwc_remote_listen() and hwc_remote_accept().
 *
 * A backend has at most one link, to its own client, and keeps it until it exits.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"

#include "compat.h"
#include "remote/options.h"
#include "remote/server/listener.h"
#include "remote/transport/rdma.h"
#include "settings.h"

static enum
{
	UNUSABLE,
	LISTENING,
	CONNECTED
} state;
static HwcRdma *client_link;

PG_FUNCTION_INFO_V1(hwc_remote_listen);
PG_FUNCTION_INFO_V1(hwc_remote_accept);

static void
close_link(void)
{
	hwc_rdma_close(client_link);
	client_link = NULL;
	state = UNUSABLE;
}

static void
require(bool succeeded)
{
	char *problem;

	if (succeeded)
		return;
	problem = pstrdup(hwc_rdma_problem(client_link));
	close_link();
	ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE), errmsg_internal("%s", problem));
}

/* hwc_remote_listen(ring_size) returns an invitation. */
Datum
hwc_remote_listen(PG_FUNCTION_ARGS)
{
	int ring_size = Max(PG_GETARG_INT32(0), 0);
	bytea *result = palloc(VARHDRSZ + sizeof(HwcRdmaInvitation));
	HwcRdmaInvitation invitation;

	if (!hwc_allow_rdma)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE), errmsg("hwc.allow_rdma is off"));
	close_link();
	client_link = hwc_rdma_create();
	require(hwc_rdma_open(client_link, HWC_CLIENT_SOCKET, HWC_RDMA_SENDER, ring_size));
	require(hwc_rdma_listen(client_link, &invitation));
	state = LISTENING;

	SET_VARSIZE(result, VARHDRSZ + sizeof(invitation));
	memcpy(VARDATA(result), &invitation, sizeof(invitation));
	PG_RETURN_BYTEA_P(result);
}

/* hwc_remote_accept(queue_pairs) */
Datum
hwc_remote_accept(PG_FUNCTION_ARGS)
{
	int queue_pairs = PG_GETARG_INT32(0);

	if (queue_pairs < 1 || queue_pairs > HWC_MAX_QUEUE_PAIRS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the number of queue pairs must be from 1 to %d", HWC_MAX_QUEUE_PAIRS));
	if (state != LISTENING)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("hwc_remote_listen() must be called first"));
	PG_TRY();
	{
		require(hwc_rdma_accept(client_link, queue_pairs));
	}
	PG_CATCH();
	{
		close_link();
		PG_RE_THROW();
	}
	PG_END_TRY();
	state = CONNECTED;
	PG_RETURN_VOID();
}

bool
hwc_listener_send(uint64 request, const char *packet, Size size)
{
	if (state != CONNECTED || !hwc_allow_rdma)
		return false;
	require(hwc_rdma_send(client_link, request, packet, size));
	return true;
}

const char *
hwc_listener_grant(const void *owner, const char *memory, Size size, HwcRdmaKey *key)
{
	if (!hwc_allow_rdma)
		return "hwc.allow_rdma is off";
	if (state != CONNECTED)
		return "there is no RDMA link";
	return hwc_rdma_grant(client_link, owner, memory, size, key);
}

void
hwc_listener_revoke(const void *owner)
{
	if (client_link)
		hwc_rdma_revoke(client_link, owner);
}
