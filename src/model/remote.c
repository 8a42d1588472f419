/*
 * remote.c
 *	  The formula for hwc_fdw's scan of a remote query, with what that costs the server.
 *
 * The server's plan is not known here.  It is taken to be a machine like this one, which
 * scans, joins, groups and sorts with hwc's operators.
 */
#include "postgres.h"

#include "model/walk.h"

double
hwc_predict_servers(const HwcWork *work, List *members)
{
	const HwcPrediction *prediction = work->predictor->prediction;
	List *servers = NIL;
	bool all_here = true;
	ListCell *cell;

	if (prediction->links == NULL)
		return 1;
	foreach(cell, members)
	{
		const Plan *member = lfirst(cell);
		const HwcLink *link = &prediction->links[member->plan_node_id];

		if (link->bandwidth > 0 && (member->async_capable || IsA(work->plan, MergeAppend)))
		{
			servers = list_append_unique_oid(servers, ((const ForeignScan *) member)->fs_server);
			all_here &= link->is_here;
		}
	}
	if (all_here && list_length(servers) > work->formula->figures[HWC_FIG_CORES])
		return work->formula->figures[HWC_FIG_CORES];
	return Max(list_length(servers), 1);
}

/* The server's time for one loop. */
static double
server_ns(const HwcWork *reader, const HwcLink *link)
{
	const HwcServerWork *rows = &link->work;
	double scanned = rows->scanned / Max(link->tables, 1);
	HwcFormula formula;
	HwcWork work = *reader;
	ListCell *cell;

	work.batched = true;
	work.formula = &formula;
	hwc_formula_init(&formula, reader->predictor->prediction->figures);

	hwc_formula_execute(&formula, rows->scanned, "tuples", HWC_FIG_BATCH_SCAN_ROW);
	hwc_formula_execute(&formula, scanned * link->columns, "values", HWC_FIG_BATCH_COLUMN);
	hwc_formula_execute(&formula, rows->pages, "pages", HWC_FIG_BUFFER);
	hwc_formula_stream(&formula, rows->pages * BLCKSZ, rows->pages * BLCKSZ);
	hwc_predict_conditions(&work, link->conditions, scanned,
						   Max(rows->grouped, reader->plan->plan_rows));

	hwc_formula_execute(&formula, rows->joined, "rows joined", HWC_FIG_BATCH_PROBE_ROW);
	hwc_formula_execute(&formula, link->has_keys ? rows->grouped : 0, "rows grouped",
						HWC_FIG_BATCH_GROUP_ROW);
	hwc_formula_execute(&formula, rows->sorted, "rows sorted", HWC_FIG_BATCH_SORT_ROW);
	foreach(cell, link->outputs)
	{
		Node *output = lfirst(cell);

		if (IsA(output, Aggref))
			hwc_formula_execute(&formula, rows->grouped, "values", HWC_FIG_BATCH_COLUMN);
		hwc_predict_expression(&work,
							   IsA(output, Aggref) ? (Node *) ((Aggref *) output)->args : output,
							   rows->grouped);
	}
	return hwc_formula_ns(&formula);
}

/*
 * The server works while we receive, and while other shards do, so its rows count only as
 * far as they take longer.
 */
void
hwc_predict_remote_scan(HwcWork *work, const HwcLink *link)
{
	double rows = hwc_predict_examined(work);
	double bytes = work->actual ? work->actual->bytes_received : rows * work->plan->plan_width;
	double scanned = Max(link->work.scanned, 1);
	double row_ns = server_ns(work, link) / scanned;
	double awaited =
		scanned * work->request.loops * work->request.fraction / Max(work->request.servers, 1);

	hwc_formula_add(work->formula, work->request.loops, "round trips", link->round_trip_ns,
					HWC_CAUSE_WAITING);
	hwc_formula_receive(work->formula, bytes, link->bandwidth);
	hwc_formula_add(work->formula, awaited - bytes / link->bandwidth / row_ns, "rows awaited",
					row_ns, HWC_CAUSE_WAITING);
	hwc_predict_output(work, rows);
}
