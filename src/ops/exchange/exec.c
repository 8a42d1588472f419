/*
 * exec.c
 *	  HwcExchange: sends its child's rows to their partitions, and returns the partitions it claims.
 *
 * The first request sends all of this process's rows, and waits for the other processes.  Then the
 * node returns one partition after another.  But a sort or a grouping is faster on a partition that
 * fits the processor's cache, so such a parent starts over for each: see node.c.  Its first run
 * gets no rows at all.
 *
 * A process that runs the plan alone just passes its child's rows on.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "exchange/exchange.h"
#include "exchange/shared.h"
#include "node/carried.h"
#include "node/explain.h"
#include "ops/exchange/exchange.h"
#include "ops/exchange/ranges.h"
#include "vector/key_filter.h"

typedef struct ExchangeNode
{
	HwcNode node;
	HwcInput input;
	HwcCarried carried;
	HwcRowLayout layout;
	HwcJoinKeys keys;
	HwcScratch scratch;

	HwcSharedPartitions *shared; /* NULL without workers */
	MemoryContext run_context;
	HwcTransport *samples; /* in that context, if the partitions are ranges */
	HwcExchange *exchange; /* in that context; NULL until this process has sent its rows */
	int partition;		   /* that is being returned, or HWC_NO_PARTITION */
	bool is_open;		   /* has the exchange been turned to it? */
} ExchangeNode;

static bool
has_ranges(const HwcNode *node)
{
	return hwc_exchange_plan(node)->order.columns != NIL;
}

/*
 * The samples from which ranges are chosen have partitions of their own, after those of the rows.
 */
static HwcSharedPartitions *
shared_samples(const HwcNode *node, void *shared)
{
	int nworkers = hwc_exchange_plan(node)->workers;

	return (HwcSharedPartitions *) ((char *) shared +
									MAXALIGN(hwc_shared_partitions_size(nworkers)));
}

static const TargetEntry *
child_column(const HwcNode *node, int resno)
{
	return list_nth(outerPlan(hwc_node_plan(node))->targetlist, resno - 1);
}

/* Returns their positions among the carried columns. */
static Bitmapset *
prepare_keys(ExchangeNode *self)
{
	const HwcExchangePlan *plan = hwc_exchange_plan(&self->node);
	HwcJoinKeys *keys = &self->keys;
	Bitmapset *positions = NULL;

	keys->nkeys = list_length(plan->keys);
	keys->keys = palloc(sizeof(HwcKey) * keys->nkeys);
	keys->columns = palloc0(sizeof(int) * keys->nkeys);
	for (int k = 0; k < keys->nkeys; k++)
	{
		int resno = list_nth_int(plan->keys, k);

		hwc_key_init(&keys->keys[k], list_nth_oid(plan->operators, k),
					 list_nth_oid(plan->collations, k),
					 exprType((Node *) child_column(&self->node, resno)->expr), false);
		while (list_nth_int(plan->columns, keys->columns[k]) != resno)
			keys->columns[k]++;
		positions = bms_add_member(positions, keys->columns[k]);
	}
	return positions;
}

static void
begin(HwcNode *node, int eflags)
{
	ExchangeNode *self = (ExchangeNode *) node;
	Plan *child = outerPlan(hwc_node_plan(node));

	outerPlanState(node) = hwc_input_init_child(node, child, eflags);
	hwc_carried_init(&self->carried, child, hwc_exchange_plan(node)->columns);
	hwc_carried_read(&self->carried, &self->input, node, prepare_keys(self));
	hwc_layout_init(&self->layout, self->carried.types, self->carried.ncolumns, HWC_HASH_HEADER);
	self->layout.shared = true;
	hwc_node_init_output(
		node, hwc_node_program(node, ExecGetResultType(outerPlanState(node)), NULL), NULL);
	hwc_scratch_init(&self->scratch);
	self->run_context =
		AllocSetContextCreate(CurrentMemoryContext, "hwc exchange", ALLOCSET_START_SMALL_SIZES);
	self->partition = HWC_NO_PARTITION;
}

static void
send_by_hash(ExchangeNode *self)
{
	uint32 hashes[HWC_BATCH_ROWS];
	HwcBatch *batch;

	while ((batch = hwc_input_next(&self->input, true)) != NULL)
	{
		hwc_scratch_reset(&self->scratch);
		hwc_join_keys_hash(&self->keys, batch->columns, batch->nrows, hashes, &self->scratch);
		hwc_exchange_send(
			self->exchange,
			&(HwcHashedBatch){.nrows = batch->nrows, .columns = batch->columns, .hashes = hashes},
			NULL);
		self->node.stats.sums[HWC_EXCHANGE_SENT_ROWS] += batch->nrows;
	}
}

static void
send_input(ExchangeNode *self)
{
	HwcNodeStats *stats = &self->node.stats;
	const HwcTransport *transport = self->exchange->transport;

	if (has_ranges(&self->node))
		hwc_send_to_ranges(&self->node, &self->input, &self->carried, self->exchange,
						   self->samples);
	else
		send_by_hash(self);
	hwc_exchange_end_sending(self->exchange);

	hwc_node_note_memory(&self->node, transport->bytes_in_memory + self->exchange->buffer_bytes);
	stats->spills += transport->bytes_on_disk > 0;
	stats->disk_bytes = Max(stats->disk_bytes, transport->bytes_on_disk);
}

static void
start_run(ExchangeNode *self)
{
	MemoryContext caller = MemoryContextSwitchTo(self->run_context);
	dsa_area *area = self->node.css.ss.ps.state->es_query_dsa;

	self->exchange = hwc_exchange_create(hwc_shared_transport_create(self->shared, area),
										 &self->layout, get_hash_memory_limit());
	if (has_ranges(&self->node))
		self->samples =
			hwc_shared_transport_create(shared_samples(&self->node, self->shared), area);
	MemoryContextSwitchTo(caller);
	if (hwc_exchange_begin_sending(self->exchange))
		send_input(self);
}

static void
forget_run(ExchangeNode *self)
{
	if (self->exchange != NULL)
		hwc_shared_transport_close(self->exchange->transport);
	if (self->samples != NULL)
		hwc_shared_transport_close(self->samples);
	MemoryContextReset(self->run_context);
	self->samples = NULL;
	self->exchange = NULL;
	self->partition = HWC_NO_PARTITION;
	self->is_open = false;
}

static int
claim_partition(HwcNode *node)
{
	ExchangeNode *self = (ExchangeNode *) node;

	return self->exchange ? hwc_exchange_claim(self->exchange) : HWC_NO_PARTITION;
}

static void
turn_to_partition(HwcNode *node, int partition)
{
	ExchangeNode *self = (ExchangeNode *) node;
	PlanState *state = &node->css.ss.ps;
	int parameter = hwc_exchange_plan(node)->partition_param;

	/* A rescan that is still to come would forget the partition. */
	if (state->chgParam != NULL)
		ExecReScan(state);
	self->partition = partition;
	self->is_open = false;
	if (parameter >= 0)
		state->chgParam = bms_add_member(state->chgParam, parameter);
}

static HwcHashedBatch *
receive(ExchangeNode *self)
{
	if (self->partition == HWC_NO_PARTITION)
		return NULL;
	if (!self->is_open)
		hwc_exchange_open(self->exchange, self->partition);
	self->is_open = true;
	return hwc_exchange_receive(self->exchange);
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	ExchangeNode *self = (ExchangeNode *) node;
	HwcHashedBatch *received;

	if (self->shared == NULL || node->runs_alone)
	{
		HwcBatch *batch = hwc_input_next(&self->input, eager);

		return batch ? hwc_carried_spread(&self->carried, batch->columns, batch->nrows) : NULL;
	}

	if (self->exchange == NULL)
		start_run(self);
	while ((received = receive(self)) == NULL)
	{
		if (hwc_exchange_plan(node)->partition_param >= 0)
			return NULL;
		turn_to_partition(node, claim_partition(node));
		if (self->partition == HWC_NO_PARTITION)
			return NULL;
	}
	return hwc_carried_spread(&self->carried, received->columns, received->nrows);
}

/*
 * A row that one process drops might have gone to any other.  A join's filter has the same keys in
 * all of them, since the joins that know only their own push it into no divided plan.  A sort's
 * cutoff is its process's alone.
 */
static bool
pass_filter_on(HwcNode *node, HwcKeyFilter *filter, List *keys)
{
	return filter->cutoff == NULL &&
		   hwc_input_pass_filter_to_store(&((ExchangeNode *) node)->input, filter, keys);
}

static void
rescan(HwcNode *node)
{
	ExchangeNode *self = (ExchangeNode *) node;
	int changed;

	if (bms_get_singleton_member(node->css.ss.ps.chgParam, &changed) &&
		changed == hwc_exchange_plan(node)->partition_param)
		return;
	forget_run(self);
	hwc_input_rescan(&self->input);
}

static Size
shared_size(HwcNode *node, int nworkers)
{
	Size size = hwc_shared_partitions_size(Max(nworkers, hwc_exchange_plan(node)->workers));

	return has_ranges(node) ? MAXALIGN(size) + size : size;
}

static void
shared_init(HwcNode *node, void *shared, dsm_segment *segment, int nworkers)
{
	int npartitions = hwc_exchange_plan(node)->npartitions;
	Size limit = get_hash_memory_limit();

	/* Without a segment there will be no workers either. */
	if (segment == NULL)
		return;
	hwc_shared_partitions_init(shared, segment, nworkers, npartitions,
							   limit - hwc_exchange_buffer_bytes(npartitions, limit));
	if (has_ranges(node))
		hwc_shared_partitions_init(shared_samples(node, shared), segment, nworkers, nworkers + 1,
								   limit / 4);
	((ExchangeNode *) node)->shared = shared;
}

static void
shared_attach(HwcNode *node, void *shared)
{
	hwc_shared_partitions_attach(shared);
	if (has_ranges(node))
		hwc_shared_partitions_attach(shared_samples(node, shared));
	((ExchangeNode *) node)->shared = shared;
}

static void
shared_reset(HwcNode *node, void *shared)
{
	ExchangeNode *self = (ExchangeNode *) node;
	dsa_area *area = node->css.ss.ps.state->es_query_dsa;

	forget_run(self);
	if (self->shared != NULL)
		hwc_shared_partitions_reset(shared, area);
	if (self->shared != NULL && has_ranges(node))
		hwc_shared_partitions_reset(shared_samples(node, shared), area);
}

static void
shared_detach(HwcNode *node)
{
	ExchangeNode *self = (ExchangeNode *) node;

	forget_run(self);
	self->shared = NULL;
}

static void
explain_plan(HwcNode *node, List *ancestors, ExplainState *es)
{
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, hwc_exchange_plan(node)->keys)
	{
		TargetEntry *key = unconstify(TargetEntry *, child_column(node, lfirst_int(cell)));

		keys =
			lappend(keys, hwc_explain_deparse(node, (Node *) makeVarFromTargetEntry(OUTER_VAR, key),
											  ancestors, es));
	}
	if (keys != NIL)
		ExplainPropertyList("Partition Key", keys, es);
	hwc_explain_order(node, "Range Key", &hwc_exchange_plan(node)->order, ancestors, es);
}

static void
explain_run(HwcNode *node, const HwcNodeStats *stats, ExplainState *es)
{
	ExplainPropertyInteger("Partitions", NULL, hwc_exchange_plan(node)->npartitions, es);
	hwc_explain_resources(stats, es);
}

const HwcNodeMethods hwc_exchange_methods = {
	.size = sizeof(ExchangeNode),
	.begin = begin,
	.produce = produce,
	.pass_filter_on = pass_filter_on,
	.rescan = rescan,
	.end = shared_detach,
	.claim_partition = claim_partition,
	.turn_to_partition = turn_to_partition,
	.explain_plan = explain_plan,
	.explain_run = explain_run,
	.shared_size = shared_size,
	.shared_init = shared_init,
	.shared_reset = shared_reset,
	.shared_attach = shared_attach,
	.shared_detach = shared_detach,
};
