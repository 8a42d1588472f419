/*
 * remote.c
 *	  Formulas for remote queries and for published tables.
 */
#include "postgres.h"

#include "cost/remote.h"

/* To open the image, for its directory, and for the first blocks */
#define ROUND_TRIPS 3

void
hwc_cost_server(HwcFormula *formula, const HwcServerFigures *server)
{
	const HwcServerWork *work = &server->work;

	hwc_formula_execute(formula, work->scanned, "tuples", HWC_FIG_BATCH_SCAN_ROW);
	hwc_formula_execute(formula, server->values + work->grouped * server->aggregates, "values",
						HWC_FIG_BATCH_COLUMN);
	hwc_formula_execute(formula, work->pages, "pages", HWC_FIG_BUFFER);
	hwc_formula_stream(formula, work->pages * BLCKSZ, work->pages * BLCKSZ);
	hwc_formula_execute(formula, work->joined, "rows joined", HWC_FIG_BATCH_PROBE_ROW);
	hwc_formula_execute(formula, server->has_keys ? work->grouped : 0, "rows grouped",
						HWC_FIG_BATCH_GROUP_ROW);
	hwc_formula_execute(formula, work->sorted, "rows sorted", HWC_FIG_BATCH_SORT_ROW);
}

/* The server works while we receive, so its rows count only as far as they take longer. */
void
hwc_cost_remote_scan(HwcFormula *formula, const HwcTransferFigures *transfer, double awaited,
					 double row_ns)
{
	hwc_formula_add(formula, transfer->loops, "round trips", transfer->round_trip_ns,
					HWC_CAUSE_WAITING);
	hwc_formula_receive(formula, transfer->bytes, transfer->bandwidth);
	hwc_formula_add(formula, awaited - transfer->bytes / transfer->bandwidth / row_ns,
					"rows awaited", row_ns, HWC_CAUSE_WAITING);
}

void
hwc_cost_published_scan(HwcFormula *formula, const HwcTransferFigures *transfer, double values)
{
	hwc_formula_add(formula, ROUND_TRIPS * transfer->loops, "round trips", transfer->round_trip_ns,
					HWC_CAUSE_WAITING);
	hwc_formula_receive(formula, transfer->bytes, transfer->bandwidth);
	hwc_formula_execute(formula, values, "values unpacked", HWC_FIG_BATCH_OPERATOR);
}
