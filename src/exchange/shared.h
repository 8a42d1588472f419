/*
 * shared.h
 *	  The transport between the processes of a parallel query.
 */
#ifndef HWC_EXCHANGE_SHARED_H
#define HWC_EXCHANGE_SHARED_H

#include "utils/dsa.h"

#include "exchange/pool.h"
#include "exchange/transport.h"

/* What the processes share, in the parallel query's segment. */
typedef struct HwcSharedPartitions HwcSharedPartitions;

extern Size hwc_shared_partitions_size(int nworkers);

/*
 * For the leader.  The processes together keep "memory" bytes for each of them, and spill the rest.
 */
extern void hwc_shared_partitions_init(HwcSharedPartitions *shared, dsm_segment *segment,
									   int nworkers, int npartitions, Size memory);

/* The same with a pool in that segment, which is the caller's to reset. */
extern void hwc_shared_partitions_init_in(HwcSharedPartitions *shared, dsm_segment *segment,
										  int nworkers, int npartitions, HwcSharedPool *pool);

/* For a worker. */
extern void hwc_shared_partitions_attach(HwcSharedPartitions *shared);

/* For the leader, between two runs of the workers.  It drops all rows. */
extern void hwc_shared_partitions_reset(HwcSharedPartitions *shared, dsa_area *area);

/* This process's end for one run, in the current memory context. */
extern HwcTransport *hwc_shared_transport_create(HwcSharedPartitions *shared, dsa_area *area);

/* Closes its files, without touching shared memory. */
extern void hwc_shared_transport_close(HwcTransport *transport);

#endif
