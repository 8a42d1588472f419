/*
 * versions.c
 *	  Looks for functions that PostgreSQL 12 lacks, and asks an older server whether it has them.
 *
 * A built-in function has the same OID in every version that has it.
 */
#include "postgres.h"

#include "access/transam.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"

#include "remote/client/pool.h"
#include "remote/estimates/inquiry.h"
#include "remote/fdw/versions.h"

/* The immutable functions that came after PostgreSQL 12 have OIDs from this one on, or are below.
 */
#define FIRST_RECENT_FUNCTION F_PG_LSN_LARGER

static bool
may_be_recent(Oid function)
{
	switch (function)
	{
		case F_DIST_BP:
		case F_DIST_BS:
		case F_DIST_LP:
		case F_DIST_LS:
		case F_DIST_PATHP:
		case F_DIST_POLYC:
		case F_DIST_SP:
		case F_SIMILAR_TO_ESCAPE_TEXT:
		case F_SIMILAR_TO_ESCAPE_TEXT_TEXT:
			return true;
		default:
			return function >= FIRST_RECENT_FUNCTION && function < FirstGenbkiObjectId;
	}
}

static void
learn_functions(HwcConnection *connection)
{
	char *sql = psprintf("SELECT string_agg(oid::text, ' ') FROM pg_proc WHERE oid < %d",
						 FirstGenbkiObjectId);
	const HwcReply *reply = hwc_connection_ask(connection, sql);
	const char *text = reply->is_error ? NULL : hwc_reply_value(reply, 0);
	MemoryContext caller;
	Bitmapset *functions;
	char *end;
	long oid;

	hwc_reply_check(reply, connection->server_name, sql);
	caller = MemoryContextSwitchTo(connection->context);
	functions = bms_make_singleton(InvalidOid);
	for (; text && (oid = strtol(text, &end, 10)) > 0 && oid < FirstGenbkiObjectId; text = end)
		functions = bms_add_member(functions, (int) oid);
	connection->functions = functions;
	MemoryContextSwitchTo(caller);
}

static bool
is_missing(Oid function, void *context)
{
	const RelOptInfo *rel = context;
	Oid user = OidIsValid(rel->userid) ? rel->userid : GetUserId();
	const HwcConnection *connection;

	if (!may_be_recent(function))
		return false;
	if ((connection = hwc_reach_server(rel->serverid, user)) == NULL)
		return true;
	if (connection->pipe.login.server_version / 10000 >= PG_VERSION_NUM / 10000)
		return false;
	if (connection->functions == NULL)
	{
		HwcConnection *open = hwc_connection_get(rel->serverid, user);

		learn_functions(open);
		connection = open;
	}
	return !bms_is_member((int) function, connection->functions);
}

static bool
find_missing(Node *node, void *rel)
{
	return node != NULL && (check_functions_in_node(node, is_missing, rel) ||
							expression_tree_walker(node, find_missing, rel));
}

bool
hwc_server_has_functions(const RelOptInfo *rel, Node *expr)
{
	return !find_missing(expr, unconstify(RelOptInfo *, rel));
}
