/*
 * measure.c
 *	  Measures a connection's round trip and bandwidth.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "machine/clock.h"
#include "remote/client/cursor.h"
#include "remote/client/pool.h"
#include "remote/fdw/query.h"
#include "remote/fdw/scan.h"
#include "remote/measure.h"
#include "remote/spread/inputs.h"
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
	int64 start = hwc_now();
	HwcCursor *cursor = hwc_cursor_for_text(connection, sql, 1);

	while (hwc_cursor_next(cursor))
		;
	*bytes = cursor->bytes;
	return (double) (hwc_now() - start) / HWC_NS_PER_SECOND;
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

static void
describe_query(const HwcRemoteQuery *query, HwcLink *link)
{
	List *columns = pull_var_clause((Node *) hwc_query_expressions(query), PVC_RECURSE_AGGREGATES);

	link->work = query->work;
	link->tables = list_length(query->tables);
	link->columns = list_length(list_union(NIL, columns));
	link->conditions = query->conditions;
	link->outputs = query->outputs;
	link->has_keys = query->ngroup_keys > 0;
	if (query->spread != NIL)
	{
		HwcSpreadPlan plan = hwc_spread_plan_of(query);

		link->network = plan.network;
		link->machines = list_length(plan.servers);
	}
}

bool
hwc_remote_link_of(const Plan *plan, List *range_table, HwcLink *link)
{
	const ForeignScan *scan = (const ForeignScan *) plan;
	HwcConnection *connection;
	HwcRemoteQuery query = {NIL};

	if (!IsA(plan, ForeignScan) || !hwc_is_our_server(scan->fs_server))
		return false;
	if (scan->scan.scanrelid > 0 &&
		hwc_table_options(rt_fetch(scan->scan.scanrelid, range_table)->relid).published)
		query.user = HWC_FOREIGN_SCAN_USER(scan, range_table);
	else
		query = hwc_query_of_plan(scan);
	connection =
		hwc_connection_get(scan->fs_server, OidIsValid(query.user) ? query.user : GetUserId());
	if (connection->bytes_per_second == 0)
		measure(connection);
	*link = (HwcLink){.round_trip_ns = connection->round_trip_ns,
					  .bandwidth = connection->bytes_per_second / HWC_NS_PER_SECOND,
					  .is_here = hwc_connection_is_local(connection)};
	describe_query(&query, link);
	return true;
}

bool
hwc_remote_usage_of(const PlanState *state, HwcRemoteUsage *usage)
{
	const HwcRemoteScan *scan = hwc_remote_scan_of(state);

	if (scan)
		*usage =
			(HwcRemoteUsage){.bytes = scan->cursor->bytes, .wait_ns = scan->cursor->reader.wait_ns};
	return scan != NULL;
}
