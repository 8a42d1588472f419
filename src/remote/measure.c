/*
 * measure.c
 *	  Measures a connection's round trip and bandwidth.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "parser/parsetree.h"
#include "portability/instr_time.h"

#include "remote/cursor.h"
#include "remote/measure.h"
#include "remote/wrapper.h"

#define PINGS 5

/* The amount doubles until it takes this long, or is this large. */
#define ENOUGH_SECONDS 0.02
#define FIRST_KB 256
#define MOST_KB (64 << 10)

/* Wide constant rows, which cost the server little but their transport. */
static double
seconds_to_move(HwcConnection *connection, int kilobytes, int64 *bytes)
{
	char *sql = psprintf("SELECT repeat('x', 8192) FROM generate_series(1, %d)", kilobytes / 8);
	instr_time start;
	instr_time end;
	HwcCursor *cursor;

	INSTR_TIME_SET_CURRENT(start);
	cursor = hwc_cursor_for_text(connection, sql, 1);
	while (hwc_cursor_next(cursor))
		;
	INSTR_TIME_SET_CURRENT(end);
	INSTR_TIME_SUBTRACT(end, start);
	*bytes = cursor->bytes;
	return INSTR_TIME_GET_DOUBLE(end);
}

static void
measure(HwcConnection *connection)
{
	double enough;
	double seconds = 0;
	int64 bytes = 0;

	/* An empty statement works even after a request has failed. */
	for (int i = 0; i < PINGS; i++)
		hwc_connection_ping(connection, "");
	hwc_connection_check(connection);

	/* The first few packets are asked for one at a time. */
	enough = ENOUGH_SECONDS + 20 * connection->round_trip_ns / 1e9;
	for (int size = FIRST_KB; size <= MOST_KB && seconds < enough; size *= 2)
		seconds = seconds_to_move(connection, size, &bytes);
	connection->bytes_per_second = (double) bytes / seconds;
}

bool
hwc_remote_link_of(const Plan *plan, List *range_table, HwcRemoteLink *link)
{
	const ForeignScan *scan = (const ForeignScan *) plan;
	HwcConnection *connection;
	Oid user;

	if (!IsA(plan, ForeignScan) || !hwc_is_our_server(scan->fs_server))
		return false;
	user = HWC_FOREIGN_SCAN_USER(scan, range_table);
	connection = hwc_connection_get(scan->fs_server, OidIsValid(user) ? user : GetUserId());
	if (connection->bytes_per_second == 0)
		measure(connection);
	*link = (HwcRemoteLink){connection->round_trip_ns, connection->bytes_per_second,
							connection->pipe.rdma_ready};
	return true;
}
