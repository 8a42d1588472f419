/*
 * sender.c
 *	  The top of a worker's plan, which sends its child's batches to HwcGather.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "executor/executor.h"
#include "storage/proc.h"

#include "node/carried.h"
#include "ops/divide.h"
#include "ops/gather/gather.h"
#include "ops/sort/bound.h"

/*
 * A worker waits while its queue is full, and the leader looks at it only between batches of its
 * own.  But every page of a queue costs a fault in both, so a queue for few rows is small.
 */
#define MIN_QUEUE_BYTES ((Size) 16 << 10)

/* The queues follow. */
typedef struct Shared
{
	dsm_handle segment;
	int nqueues;
	Size queue_bytes;
	int64 bound;
} Shared;

typedef struct Sender
{
	HwcNode node;
	HwcInput input;
	HwcCarried carried;
	HwcBatchQueue queue;
	Shared *shared;
} Sender;

HwcNode *
hwc_sender_create(HwcNode *gather)
{
	const Plan *original = &hwc_node_plan(gather)->scan.plan;
	CustomScan *plan = makeNode(CustomScan);
	PlanState *state;

	plan->methods = &hwc_sender_operator.custom_scan;
	plan->scan.plan.plan_node_id = original->plan_node_id;
	plan->scan.plan.parallel_aware = true;
	hwc_store_plan_data(plan, &(HwcCommonPlan){.demand = gather->common.demand}, gather->data);

	/* The child is attached afterwards, since it has been initialised already. */
	state = ExecInitNode(&plan->scan.plan, gather->css.ss.ps.state, 0);
	outerPlan(plan) = outerPlan(original);
	outerPlanState(state) = outerPlanState(gather);
	return hwc_node_of(state);
}

shm_mq *
hwc_sender_queue(const HwcNode *sender, int worker)
{
	Shared *shared = ((const Sender *) sender)->shared;

	return (shm_mq *) ((char *) shared + MAXALIGN(sizeof(Shared)) + worker * shared->queue_bytes);
}

void
hwc_sender_set_bound(HwcNode *sender, int64 bound)
{
	((Sender *) sender)->shared->bound = bound;
}

static void
begin(HwcNode *node, int eflags)
{
	Sender *sender = (Sender *) node;
	Plan *child = outerPlan(hwc_node_plan(node));

	if (child == NULL)
		return;
	outerPlanState(node) = hwc_input_init_child(node, child, eflags);
	hwc_carried_init(&sender->carried, child, hwc_gather_plan(node)->columns);
	hwc_carried_read(&sender->carried, &sender->input, node, NULL);
	hwc_queue_init(&sender->queue, sender->carried.ncolumns, sender->carried.types);
	hwc_node_init_output(node, hwc_node_program(node, NULL, NULL), NULL);
}

/* A leader that may stop early, or that merges and so cannot go on without it, gets each batch at
 * once. */
static HwcBatch *
produce(HwcNode *node, bool eager)
{
	Sender *sender = (Sender *) node;
	int64 remaining = sender->shared->bound;
	bool flush = !eager || hwc_gather_plan(node)->order.columns != NIL;
	const HwcBatch *batch;

	ExecSetTupleBound(remaining, outerPlanState(node));
	do
		batch = hwc_read_within_bound(&sender->input, &remaining, eager);
	while (batch != NULL && hwc_queue_send(&sender->queue, batch, flush));
	hwc_queue_detach(&sender->queue);
	return NULL;
}

static Size
queue_bytes(const HwcNode *node)
{
	const Plan *child = outerPlan(hwc_node_plan(node));
	double bytes = child->plan_rows * hwc_width_of_columns(child, hwc_gather_plan(node)->columns);

	return MAXALIGN((Size) Max(Min(bytes, HWC_MAX_QUEUE_BYTES), MIN_QUEUE_BYTES));
}

static Size
shared_size(HwcNode *node, int nworkers)
{
	return MAXALIGN(sizeof(Shared)) + nworkers * queue_bytes(node);
}

static void
shared_reset(HwcNode *node, void *memory)
{
	const Shared *shared = memory;

	for (int worker = 0; worker < shared->nqueues; worker++)
		shm_mq_set_receiver(shm_mq_create(hwc_sender_queue(node, worker), shared->queue_bytes),
							MyProc);
}

static void
shared_init(HwcNode *node, void *memory, dsm_segment *segment, int nworkers)
{
	Shared *shared = memory;

	*shared = (Shared){.segment = segment ? dsm_segment_handle(segment) : DSM_HANDLE_INVALID,
					   .nqueues = nworkers,
					   .queue_bytes = queue_bytes(node)};
	((Sender *) node)->shared = shared;
	shared_reset(node, shared);
}

static void
shared_attach(HwcNode *node, void *memory)
{
	Sender *sender = (Sender *) node;
	shm_mq *queue;

	sender->shared = memory;
	queue = hwc_sender_queue(node, ParallelWorkerNumber);
	shm_mq_set_sender(queue, MyProc);
	sender->queue.handle = shm_mq_attach(queue, dsm_find_mapping(sender->shared->segment), NULL);
}

const HwcNodeMethods hwc_sender_methods = {
	.size = sizeof(Sender),
	.begin = begin,
	.produce = produce,
	.shared_size = shared_size,
	.shared_init = shared_init,
	.shared_reset = shared_reset,
	.shared_attach = shared_attach,
};
