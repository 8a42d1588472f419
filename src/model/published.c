/*
 * published.c
 *	  The formula for hwc_fdw's scan of a published table.
 *
 * The image's directory has told which blocks the scan needs, so nothing about the transfer
 * is estimated.  The remote server does no work for a row.
 */
#include "postgres.h"

#include "inspect/inspect.h"
#include "model/walk.h"

/* To open the image, for its directory, and for the first blocks */
#define ROUND_TRIPS 3

void
hwc_predict_published_scan(HwcWork *work, const HwcLink *link)
{
	const ForeignScan *scan = (const ForeignScan *) work->plan;
	const HwcActual *actual = work->actual;
	double passes = work->request.loops * work->request.fraction /
					(scan->scan.plan.parallel_aware ? work->request.processes : 1);
	double rows = actual ? actual->examined : passes * link->image_rows;
	double passed = Min(work->rows, rows);
	Bitmapset *tested = hwc_attributes_of((Node *) scan->fdw_exprs, (int) scan->scan.scanrelid);

	hwc_formula_add(work->formula, ROUND_TRIPS * work->request.loops, "round trips",
					link->round_trip_ns, HWC_CAUSE_WAITING);
	hwc_formula_receive(work->formula, actual ? actual->bytes_received : passes * link->image_bytes,
						link->bandwidth);
	hwc_formula_execute(work->formula,
						rows * bms_num_members(tested) + passed * list_length(scan->fdw_private),
						"values unpacked", HWC_FIG_BATCH_OPERATOR);

	work->batched = true;
	hwc_predict_conditions(work, scan->fdw_exprs, rows, passed);
	work->batched = false;
	hwc_predict_output(work, passed);
}
