/*
 * bulk.c
 *	  Looks at the nodes above a scan to see whether they might stop it, or turn to another one.
 *
 * A wrong answer costs only time; see remote/client/plain_cursor.c.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "node/running.h"
#include "remote/fdw/bulk.h"
#include "settings.h"

/* For the server to work through, and in a result */
#define MANY_ROWS 5000
#define FEW_ROWS 600

/* Does the node read its whole input, given whether all its own rows are read? */
static bool
reads_whole_input(const Plan *plan, bool is_read_whole)
{
	ListCell *cell;

	switch (nodeTag(plan))
	{
		case T_Hash:
		case T_Sort:
			return true;
		case T_Agg:
			return is_read_whole || ((const Agg *) plan)->aggstrategy != AGG_SORTED;
		case T_ModifyTable:
			foreach(cell, ((const ModifyTable *) plan)->fdwPrivLists)
				if (lfirst(cell) != NIL)
					return false;
			return is_read_whole;
		case T_Append:
		case T_Group:
		case T_IncrementalSort:
		case T_Material:
		case T_ProjectSet:
		case T_Result:
		case T_SubqueryScan:
		case T_Unique:
			return is_read_whole;
		default:
			return false;
	}
}

/* Is the scan at or below "plan", and read whole there? */
static bool
is_read_whole_in(const Plan *plan, bool is_read_whole, const Plan *scan)
{
	ListCell *cell;

	check_stack_depth();
	if (plan == NULL || plan == scan)
		return plan == scan && is_read_whole;
	is_read_whole = reads_whole_input(plan, is_read_whole);
	if (IsA(plan, SubqueryScan))
		return is_read_whole_in(((const SubqueryScan *) plan)->subplan, is_read_whole, scan);
	if (IsA(plan, Append))
		foreach(cell, ((const Append *) plan)->appendplans)
			if (is_read_whole_in(lfirst(cell), is_read_whole, scan))
				return true;
	return is_read_whole_in(plan->lefttree, is_read_whole, scan) ||
		   is_read_whole_in(plan->righttree, is_read_whole, scan);
}

bool
hwc_remote_scan_is_bulk(const HwcRemoteScan *scan)
{
	const EState *estate = scan->state->ss.ps.state;
	const PlannedStmt *statement = estate->es_plannedstmt;
	const Plan *plan = &scan->plan->scan.plan;

	/* Starting a stream means waiting for the server, which would hold up the other shards. */
	if (scan->probing || scan->yields || scan->merge)
		return false;

	/* Few groups come all at once anyway, and a remote cursor would get no parallel plan. */
	if (plan->plan_rows <= FEW_ROWS && scan->query.work.grouped >= MANY_ROWS)
		return true;

	/* A subquery may need the same connection. */
	return scan->is_eager ||
		   is_read_whole_in(statement->planTree,
							hwc_runs_to_end(estate) && statement->subplans == NIL, plan);
}

bool
hwc_remote_scan_is_short(const HwcRemoteScan *scan)
{
	const HwcRemoteQuery *query = &scan->query;
	const PlannedStmt *statement = scan->state->ss.ps.state->es_plannedstmt;

	/* hwc.force lets tests reach the other ways with small tables. */
	if (scan->probing || hwc_force)
		return false;

	/* Such a scan starts before it is read, so a repeat could see the statement's own writes. */
	if ((scan->yields || scan->merge) &&
		(statement->commandType != CMD_SELECT || statement->hasModifyingCTE))
		return false;
	if (query->limit > 0 && query->limit <= FEW_ROWS)
		return true;

	/* A scan that stops early must not wait for the server to search a large table for more. */
	return scan->plan->scan.plan.plan_rows <=
			   (scan->cursor->is_bulk ? FEW_ROWS : scan->fetch_size) &&
		   query->work.scanned < MANY_ROWS;
}
