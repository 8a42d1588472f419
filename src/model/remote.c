/*
 * remote.c
 *	  The figures of hwc_fdw's scans, of a remote query or of a published table.
 *
 * The remote server's plan is not known here, so an HwcLink says what that server has to do.
 */
#include "postgres.h"

#include "inspect/inspect.h"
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
	double scanned = link->work.scanned / Max(link->tables, 1);
	HwcServerFigures server = {
		.work = link->work, .values = scanned * link->columns, .has_keys = link->has_keys};
	HwcFormula formula;
	HwcWork work = *reader;
	ListCell *cell;

	work.batched = true;
	work.formula = &formula;
	hwc_formula_init(&formula, reader->predictor->prediction->figures);

	hwc_predict_conditions(&work, link->conditions, scanned,
						   Max(link->work.grouped, reader->plan->plan_rows));
	foreach(cell, link->outputs)
	{
		Node *output = lfirst(cell);

		server.aggregates += IsA(output, Aggref);
		hwc_predict_expression(&work,
							   IsA(output, Aggref) ? (Node *) ((Aggref *) output)->args : output,
							   link->work.grouped);
	}
	hwc_cost_server(&formula, &server);
	return hwc_formula_ns(&formula);
}

static HwcTransferFigures
transfer_of(const HwcWork *work, const HwcLink *link, double estimated_bytes)
{
	return (HwcTransferFigures){.loops = work->request.loops,
								.bytes =
									work->actual ? work->actual->bytes_received : estimated_bytes,
								.round_trip_ns = link->round_trip_ns,
								.bandwidth = link->bandwidth};
}

/* A rescan is taken to have new parameters, so that each loop moves the rows again. */
static void
predict_shuffles(HwcWork *work, const HwcLink *link)
{
	double loops = work->request.loops;
	HwcNetworkWork network = {.shuffles = loops * link->network.shuffles,
							  .exchanged_rows = loops * link->network.exchanged_rows,
							  .exchanged_bytes = loops * link->network.exchanged_bytes,
							  .broadcast_rows = loops * link->network.broadcast_rows,
							  .broadcast_bytes = loops * link->network.broadcast_bytes,
							  .coordinator_bytes = loops * link->network.coordinator_bytes};
	HwcCluster cluster = {.machines = link->machines,
						  .bandwidth = link->bandwidth,
						  .round_trip_ns = link->round_trip_ns};

	hwc_cost_shuffles(work->formula, &network, &cluster);
}

void
hwc_predict_remote_scan(HwcWork *work, const HwcLink *link)
{
	double rows = hwc_predict_examined(work);
	HwcTransferFigures transfer = transfer_of(work, link, rows * work->plan->plan_width);
	double scanned = Max(link->work.scanned, 1);

	/* Shards that work at the same time share the wait. */
	double awaited =
		scanned * work->request.loops * work->request.fraction / Max(work->request.servers, 1);

	if (link->machines > 0 && work->request.loops > 0)
		predict_shuffles(work, link);
	if (outerPlan(work->plan) != NULL)
		hwc_predict_child(work, outerPlan(work->plan), hwc_request(work, work->request.loops, 1));
	hwc_cost_remote_scan(work->formula, &transfer, awaited, server_ns(work, link) / scanned);
	hwc_predict_output(work, rows);
}

/* The image's directory has told which blocks the scan needs, so the transfer is no estimate. */
void
hwc_predict_published_scan(HwcWork *work, const HwcLink *link)
{
	const ForeignScan *scan = (const ForeignScan *) work->plan;
	double passes = hwc_scan_passes(work) * work->request.fraction;
	double rows = work->actual ? work->actual->examined : passes * link->image_rows;
	double passed = Min(work->rows, rows);
	HwcTransferFigures transfer = transfer_of(work, link, passes * link->image_bytes);
	Bitmapset *tested = hwc_attributes_of((Node *) scan->fdw_exprs, (int) scan->scan.scanrelid);

	hwc_cost_published_scan(work->formula, &transfer,
							rows * bms_num_members(tested) +
								passed * list_length(scan->fdw_private));

	/* The leading conditions run in batches, and the node's own filter on rows. */
	work->batched = true;
	hwc_predict_conditions(work, scan->fdw_exprs, rows, passed);
	work->batched = false;
	hwc_predict_output(work, passed);
}
