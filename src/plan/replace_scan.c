/*
 * replace_scan.c
 *	  Decides whether a Seq Scan becomes an HwcScan.
 */
#include "postgres.h"

#include "access/table.h"
#include "parser/parsetree.h"

#include "exec/heap_reader.h"
#include "exec/scan.h"
#include "plan/inspect.h"
#include "plan/replace.h"
#include "settings.h"

/* In the planner's units, where a thousand narrow rows cost about 15. */
#define MIN_COST_UNDER_HWC 10
#define MIN_COST_UNDER_CORE 100

static bool
is_readable(const SeqScan *scan, const HwcPlace *place)
{
	RangeTblEntry *entry = rt_fetch(scan->scan.scanrelid, place->statement->rtable);
	Relation relation = table_open(entry->relid, NoLock);
	bool readable = hwc_heap_reader_supports(relation);

	table_close(relation, NoLock);
	return readable;
}

static bool
pays(const Plan *plan, const HwcPlace *place)
{
	double cost = plan->total_cost - plan->startup_cost;

	if (place->feeds_batches)
		return cost >= MIN_COST_UNDER_HWC;

	/* Rows for core are no cheaper from batches: the gain is in those that are filtered out. */
	return cost >= MIN_COST_UNDER_CORE && plan->qual != NIL &&
		   hwc_runs_in_batches(linitial(plan->qual)) &&
		   (!place->lazy || hwc_runs_in_batches((Node *) hwc_plan_expressions((Plan *) plan)));
}

Plan *
hwc_replace_scan(SeqScan *scan, const HwcPlace *place)
{
	Plan *plan = &scan->scan.plan;
	CustomScan *node;

	if (!hwc_scan_enabled)
		return hwc_refuse(plan, "hwc.enable_scan is off");
	if (place->cursor_reaches)
		return hwc_refuse(plan, "a cursor may scroll it or ask for its current row");
	if (!hwc_force && !pays(plan, place))
		return hwc_refuse(plan,
						  place->feeds_batches
							  ? "the table is too small"
							  : "its parent reads rows, and no filter would gain from batches");
	if (hwc_uses_special_columns((Node *) hwc_plan_expressions(plan)))
		return hwc_refuse(plan, "it reads a system column or the whole row");
	if (!is_readable(scan, place))
		return hwc_refuse(plan, "hwc does not read this kind of table");

	node = hwc_make_node(plan, &hwc_scan_methods, place);
	node->scan.scanrelid = scan->scan.scanrelid;
	node->custom_relids = bms_make_singleton((int) scan->scan.scanrelid);

	/* For a scan the flag means that the processes divide the table. */
	node->scan.plan.parallel_aware = plan->parallel_aware;
	return &node->scan.plan;
}
