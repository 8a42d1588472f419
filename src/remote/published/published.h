/*
 * published.h
 *	  Foreign tables with the option "published", which read the remote table's image.
 *
 * The server that has the table:
 *
 *	 publish.c   the SQL functions
 *	 build.c     makes an image; image.h has its format
 *	 registry.c  keeps images in shared memory, and swaps them at commit
 *	 catalog.c   tells whether an image still stands for its table
 *	 rights.c    tells who may read it
 *	 serve.c     the functions that a reader calls
 *
 * The reading server:
 *
 *	 plan.c          paths, also parallel ones
 *	 scan.c          the executor's callbacks
 *	 cursor.c        chooses blocks, and asks for them ahead of need
 *	 operands.c      tells it which operands it may evaluate for that
 *	 link.c          fetches bytes, with RDMA READs or from serve.c
 *	 image_reader.c  turns a block into a batch
 *	 conversion.c    converts values that have another type or encoding here
 *
 * Nothing is pushed down.  The plan's fdw_exprs are the leading conditions, which choose the
 * blocks and then filter their batches.  Its fdw_private is the IntList of the attributes
 * that are needed after that.
 */
#ifndef HWC_REMOTE_PUBLISHED_PUBLISHED_H
#define HWC_REMOTE_PUBLISHED_PUBLISHED_H

#include "foreign/fdwapi.h"

#include "node/input.h"

/* Each fills in its callbacks. */
extern void hwc_published_planning(FdwRoutine *routine);
extern void hwc_published_scanning(FdwRoutine *routine);

/* May expressions be evaluated a batch at a time, outside the scan's own filter? */
extern bool hwc_published_suits_batches(Node *exprs);

/* Lets an hwc parent take the batches of such a scan.  NULL if it has to take rows. */
extern HwcSource *hwc_published_scan_as_source(PlanState *state, bool hoist_stable);

typedef struct HwcPublishedUsage
{
	int64 bytes; /* of the run, over all loops and processes */

	/* Of the blocks that one loop needs.  Without a run, as far as constants tell. */
	double wanted_rows;
	double wanted_bytes;
} HwcPublishedUsage;

extern bool hwc_is_published_scan(const PlanState *state);
extern HwcPublishedUsage hwc_published_usage_of(const PlanState *state);

#endif
