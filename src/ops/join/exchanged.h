/*
 * exchanged.h
 *	  The two exchanges of a parallel join that is joined partition by partition.
 */
#ifndef HWC_OPS_JOIN_EXCHANGED_H
#define HWC_OPS_JOIN_EXCHANGED_H

#include "utils/dsa.h"

#include "exchange/pool.h"
#include "ops/join/state.h"

/* What the processes share for both. */
typedef struct HwcSharedSides HwcSharedSides;

/* One process's ends of them, for one execution. */
typedef struct HwcExchangedSides HwcExchangedSides;

extern Size hwc_shared_sides_size(int nworkers);
extern void hwc_shared_sides_init(HwcSharedSides *shared, const HwcJoin *join, HwcSharedPool *pool,
								  dsm_segment *segment, int nworkers);
extern void hwc_shared_sides_attach(HwcSharedSides *shared);
extern void hwc_shared_sides_reset(HwcSharedSides *shared, dsa_area *area);

extern HwcExchangedSides *hwc_exchanged_create(HwcJoin *join, HwcSharedSides *shared,
											   dsa_area *area);
extern void hwc_exchanged_free(HwcExchangedSides *sides);

/*
 * The inner rows.  A process begins with those that it has collected, and only once however often
 * this is called.  All that send must have begun before any ends.
 */
extern void hwc_exchanged_begin_inner(HwcExchangedSides *sides);
extern void hwc_exchanged_send_inner(HwcExchangedSides *sides, const HwcHashedBatch *batch,
									 int first);
extern void hwc_exchanged_end_inner(HwcExchangedSides *sides);

/* After that, sends this process's share of the outer rows, and waits for the others. */
extern void hwc_exchanged_send_outer(HwcExchangedSides *sides);

/* Turns both sides to a partition that nobody else has.  False if there is none. */
extern bool hwc_exchanged_claim(HwcExchangedSides *sides);

#endif
