/*
 * network.c
 *	  Formulas for exchanges and broadcasts among shards.
 *
 * The machines work at the same time, so the counts here are those of one machine.
 */
#include "postgres.h"

#include "cost/network.h"

/* To begin, for the histograms, the assignment, the rows, and to end */
#define ROUND_TRIPS 5

/* Each machine plans its sources, and opens a stream to each of the others. */
#define START_NS 1000000
#define STREAM_NS 500000

/* A value is stored, encoded, decoded and read again. */
#define COPIES 4

static double
moving_ns(double rows, double bytes, const double *figures)
{
	return rows * figures[HWC_FIG_BATCH_BUILD_ROW] +
		   COPIES * bytes / sizeof(Datum) * figures[HWC_FIG_BATCH_COLUMN];
}

HwcShuffleTerms
hwc_shuffle_terms(const HwcNetworkWork *work, const double *figures)
{
	return (HwcShuffleTerms){
		.fixed_ns = work->shuffles * START_NS +
					moving_ns(work->broadcast_rows, work->broadcast_bytes, figures),
		.round_trips = work->shuffles * ROUND_TRIPS,
		.each_machine_ns = work->shuffles * STREAM_NS,
		.divided_ns = moving_ns(work->exchanged_rows, work->exchanged_bytes, figures)};
}

void
hwc_cost_shuffles(HwcFormula *formula, const HwcNetworkWork *work, const HwcCluster *cluster)
{
	HwcShuffleTerms terms = hwc_shuffle_terms(work, formula->figures);
	double machines = cluster->machines;
	double among_shards =
		work->exchanged_bytes / machines + work->broadcast_bytes - work->coordinator_bytes;

	hwc_formula_add(formula, terms.round_trips, "round trips", cluster->round_trip_ns,
					HWC_CAUSE_WAITING);
	hwc_formula_add(formula, work->shuffles, "shuffles",
					(terms.fixed_ns + terms.each_machine_ns * machines) / Max(work->shuffles, 1),
					HWC_CAUSE_WAITING);
	hwc_formula_add(formula, work->exchanged_rows / machines, "rows exchanged",
					terms.divided_ns / Max(work->exchanged_rows, 1), HWC_CAUSE_WAITING);

	/* A machine keeps its own part.  The coordinator's one link carries a copy for each. */
	hwc_formula_receive(
		formula, among_shards * (machines - 1) / machines + work->coordinator_bytes * machines,
		cluster->bandwidth);
}

void
hwc_cost_collection(HwcFormula *formula, double bytes, const HwcCluster *cluster)
{
	hwc_formula_receive(formula, bytes, cluster->bandwidth);
	hwc_formula_execute(formula, bytes / sizeof(Datum), "values decoded", HWC_FIG_BATCH_COLUMN);
}
