/*
 * published.h
 *	  Foreign tables with the option "published", which read the remote table's image.
 *
 *	 plan.c  paths, also parallel ones
 *	 scan.c  the executor's callbacks
 *	 cursor.c	   chooses blocks, and asks for them ahead of need
 *	 operands.c	   tells it which operands it may evaluate for that
 *	 link.c	   moves bytes, with remote/transport/rdma_read.c or from serve.c
 *
 * Nothing is pushed down.  The plan's fdw_exprs are the leading conditions, which choose the
 * blocks and then filter their batches.  Its fdw_private is the IntList of the attributes
 * that are needed after that.
 */
#ifndef HWC_REMOTE_PUBLISHED_PUBLISHED_H
#define HWC_REMOTE_PUBLISHED_PUBLISHED_H

#include "foreign/fdwapi.h"

/* Each fills in its callbacks. */
extern void hwc_published_planning(FdwRoutine *routine);
extern void hwc_published_scanning(FdwRoutine *routine);

/* May expressions be evaluated a batch at a time, outside the scan's own filter? */
extern bool hwc_published_suits_batches(Node *exprs);

/* Lets hwc's operators read batches from such scans. */
extern void hwc_published_scan_init(void);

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
