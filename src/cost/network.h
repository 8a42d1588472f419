/*
 * network.h
 *	  The cost of moving rows among shards, for any number of machines and any bandwidth.
 */
#ifndef HWC_COST_NETWORK_H
#define HWC_COST_NETWORK_H

#include "cost/formula.h"

/* What the shuffles of one query move.  None of it depends on the number of machines. */
typedef struct HwcNetworkWork
{
	double shuffles;
	double exchanged_rows; /* each goes to one machine */
	double exchanged_bytes;
	double broadcast_rows; /* each goes to all, and is counted once */
	double broadcast_bytes;
	double coordinator_bytes; /* the part of those that the coordinator sends */
} HwcNetworkWork;

typedef struct HwcCluster
{
	double machines;
	double bandwidth; /* GB/s, of each machine's link and in each direction */
	double round_trip_ns;
} HwcCluster;

/*
 * The formula, for n machines, a bandwidth B and a round trip R, is
 *
 *	 fixed_ns + round_trips * R + each_machine_ns * n + divided_ns / n
 *	 + ((exchanged_bytes / n + broadcast_bytes - coordinator_bytes) * (n - 1) / n
 *		+ coordinator_bytes * n) / B
 */
typedef struct HwcShuffleTerms
{
	double fixed_ns;
	double round_trips;
	double each_machine_ns;
	double divided_ns;
} HwcShuffleTerms;

extern HwcShuffleTerms hwc_shuffle_terms(const HwcNetworkWork *work, const double *figures);

/* The time until every machine has its share.  Scans and joins are not part of it. */
extern void hwc_cost_shuffles(HwcFormula *formula, const HwcNetworkWork *work,
							  const HwcCluster *cluster);

/* The coordinator's time to receive a result from the machines */
extern void hwc_cost_collection(HwcFormula *formula, double bytes, const HwcCluster *cluster);

#endif
