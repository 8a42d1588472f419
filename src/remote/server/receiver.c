/*
 * receiver.c
 *	  hwc_remote_listen_for_packets() and hwc_remote_accept_packets().
 *
 * The client makes this link when it first has a large packet, which is in the middle of its
 * transaction.  So these functions return a problem, where an error would abort that.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/builtins.h"

#include "compat.h"
#include "remote/server/receiver.h"
#include "remote/transport/rdma.h"
#include "settings.h"

/* A packet is posted before the request that names it, so only a broken link takes this long. */
#define ARRIVAL_MS 60000

static HwcRdma *client_link;
static bool is_listening;
static bool is_connected;

PG_FUNCTION_INFO_V1(hwc_remote_listen_for_packets);
PG_FUNCTION_INFO_V1(hwc_remote_accept_packets);

static void
close_link(void)
{
	hwc_rdma_close(client_link);
	client_link = NULL;
	is_listening = is_connected = false;
}

static char *
give_up(void)
{
	char *problem = pstrdup(hwc_rdma_problem(client_link));

	close_link();
	return problem;
}

/* The row (answer, problem), with the answer in hexadecimal digits.  One of them is NULL. */
static Datum
outcome(FunctionCallInfo fcinfo, const void *answer, Size size, const char *problem)
{
	char *digits = palloc0(2 * size + 1);
	TupleDesc desc;

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	hex_encode(answer, size, digits);
	return HeapTupleGetDatum(
		BuildTupleFromCStrings(TupleDescGetAttInMetadata(desc),
							   (char *[]){problem ? NULL : digits, unconstify(char *, problem)}));
}

/* hwc_remote_listen_for_packets(ring_size) answers with an invitation. */
Datum
hwc_remote_listen_for_packets(PG_FUNCTION_ARGS)
{
	HwcRdmaInvitation invitation;

	close_link();
	if (!hwc_allow_rdma)
		return outcome(fcinfo, NULL, 0, "hwc.allow_rdma is off");
	client_link = hwc_rdma_create();
	if (!hwc_rdma_open(client_link, HWC_CLIENT_SOCKET, HWC_RDMA_RECEIVER,
					   Max(PG_GETARG_INT32(0), 0)) ||
		!hwc_rdma_listen(client_link, &invitation))
		return outcome(fcinfo, NULL, 0, give_up());
	is_listening = true;
	return outcome(fcinfo, &invitation, sizeof(invitation), NULL);
}

/* hwc_remote_accept_packets() answers with the ring's key, once the client has proved itself. */
Datum
hwc_remote_accept_packets(PG_FUNCTION_ARGS)
{
	HwcRdmaKey key;

	if (!is_listening)
		return outcome(fcinfo, NULL, 0, "hwc_remote_listen_for_packets() must be called first");
	is_listening = false;
	PG_TRY();
	{
		is_connected = hwc_rdma_accept(client_link, 1);
	}
	PG_CATCH();
	{
		close_link();
		PG_RE_THROW();
	}
	PG_END_TRY();
	if (!is_connected)
		return outcome(fcinfo, NULL, 0, give_up());
	key = hwc_rdma_ring_key(client_link);
	key = (HwcRdmaKey){pg_hton64(key.address), pg_hton64(key.key)};
	return outcome(fcinfo, &key, sizeof(key), NULL);
}

void
hwc_receiver_take(uint64 number, StringInfo packet)
{
	if (!is_connected)
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("there is no RDMA link for packets"));
	if (!hwc_rdma_take(client_link, number, packet, ARRIVAL_MS))
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE), errmsg_internal("%s", give_up()));
}
