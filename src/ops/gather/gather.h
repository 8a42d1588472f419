/*
 * gather.h
 *	  HwcGather, which starts workers and collects their batches.
 *
 * Core runs a plan in each worker and sends its rows through a tuple queue.  So the workers get the
 * gather's child under a sender, a node that returns no row and writes batches to a queue of its
 * own.  The leader has a sender too, which only sets up those queues.  It is no part of the plan.
 */
#ifndef HWC_OPS_GATHER_GATHER_H
#define HWC_OPS_GATHER_GATHER_H

#include "exchange/queue.h"
#include "ops/sort/order_plan.h"

typedef struct HwcGatherPlan
{
	int workers;
	List *columns;	   /* IntList: the resnos of the child's columns that travel */
	List *sent_params; /* IntList: the executor parameters that the workers need */
	List *with_params; /* IntList: the "param" of each WITH query that they scan */
	int rescan_param;  /* which every node that shares its work depends on; or -1 */

	/* For a gather that merges sorted rows */
	HwcOrderPlan order; /* without columns in any other */
	bool has_ranges;	/* do the processes return ranges of it, which do not overlap? */
	List *bound;		/* see ops/sort/bound.h */
} HwcGatherPlan;

static inline const HwcGatherPlan *
hwc_gather_plan(const HwcNode *node)
{
	return node->data;
}

/* Positions in HwcNodeStats.maxima */
typedef enum HwcGatherStatistic
{
	HWC_GATHER_LAUNCHED /* the workers of the latest run */
} HwcGatherStatistic;

/* Counts the times that this process has started workers. */
extern uint64 hwc_gather_launches;

extern const HwcOperator hwc_gather_operator;
extern const HwcOperator hwc_sender_operator;
extern const HwcNodeMethods hwc_gather_methods;
extern const HwcNodeMethods hwc_sender_methods;

/* sender.c.  The leader's sender, above the gather's child.  It is never run, and never ended. */
extern HwcNode *hwc_sender_create(HwcNode *gather);

/* The queue from one worker, once the parallel plan has been set up or reset. */
extern shm_mq *hwc_sender_queue(const HwcNode *sender, int worker);

/* Tells the workers that are launched next how many rows a LIMIT will read; negative for all. */
extern void hwc_sender_set_bound(HwcNode *sender, int64 bound);

/* cost.c */
extern void hwc_predict_batch_gather(struct HwcWork *work);

#endif
