/*
 * ranges.c
 *	  Chooses the ranges from a sample of the whole input, and then distributes that input.
 *
 * The first rows say nothing about the others, so each process keeps all its rows in a spool while
 * it samples their keys.  It sends the sample to every process, through an exchange of its own.
 * All then have the same sample, and find the same splitters in it.
 *
 * A process joins the exchange of samples after that of rows.  So nobody can finish sending rows
 * while another process still has some in its spool.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "ops/exchange/exchange.h"
#include "ops/exchange/ranges.h"
#include "store/sort/sorter.h"
#include "store/sort/splitters.h"
#include "store/spill/spool.h"

#define SAMPLES_PER_RANGE 16

/* Every process sorts the whole sample, which must stay small if the estimate is far too low. */
#define MIN_ROWS_PER_SAMPLE 256

typedef struct Sender
{
	HwcNode *node;
	HwcSpool spool;
	HwcSpoolCursor cursor;
	HwcScratch scratch;

	/* A sample has a column for each key. */
	int nkeys;
	int *sources; /* among the carried columns */
	HwcSortClause *clauses;
	HwcStorage *types;
	HwcColumn *keys;
	HwcRowLayout layout;
	HwcExchange *samples;

	pg_prng_state random;
	uint64 rows_per_sample;
	uint64 next_sample; /* from the start of the next batch */
} Sender;

static const uint32 no_hashes[HWC_BATCH_ROWS];

static void
send_to(HwcExchange *exchange, HwcColumn *columns, int n, const uint16 *partitions)
{
	hwc_exchange_send(
		exchange, &(HwcHashedBatch){.nrows = n, .columns = columns, .hashes = (uint32 *) no_hashes},
		partitions);
}

static void
describe_samples(Sender *sender, const HwcCarried *carried)
{
	const HwcOrderPlan *order = &hwc_exchange_plan(sender->node)->order;

	sender->nkeys = list_length(order->columns);
	sender->clauses = hwc_order_clauses(order, carried->columns);
	sender->sources = palloc(sizeof(int) * sender->nkeys);
	sender->types = palloc(sizeof(HwcStorage) * sender->nkeys);
	sender->keys = palloc(sizeof(HwcColumn) * sender->nkeys);
	for (int k = 0; k < sender->nkeys; k++)
	{
		sender->sources[k] = sender->clauses[k].column;
		sender->types[k] = carried->types[sender->sources[k]];
		sender->clauses[k].column = k;
	}
	hwc_layout_init(&sender->layout, sender->types, sender->nkeys, HWC_HASH_HEADER);
	sender->layout.shared = true;
}

/* The gaps are random, since the input may have a period. */
static void
sample_batch(Sender *sender, const HwcBatch *batch)
{
	HwcRowNumber rows[HWC_BATCH_ROWS];
	uint16 partitions[HWC_BATCH_ROWS];
	int n = 0;

	while (sender->next_sample < (uint64) batch->nrows)
	{
		rows[n++] = (HwcRowNumber) sender->next_sample;
		sender->next_sample +=
			pg_prng_uint64_range(&sender->random, 1, 2 * sender->rows_per_sample);
	}
	sender->next_sample -= batch->nrows;
	if (n == 0)
		return;

	hwc_scratch_reset(&sender->scratch);
	for (int k = 0; k < sender->nkeys; k++)
		sender->keys[k] =
			hwc_column_gather(&batch->columns[sender->sources[k]], rows, n, &sender->scratch);
	for (int process = 0; process < sender->samples->transport->npartitions; process++)
	{
		for (int i = 0; i < n; i++)
			partitions[i] = (uint16) process;
		send_to(sender->samples, sender->keys, n, partitions);
	}
}

static void
spool_and_sample(Sender *sender, HwcInput *input)
{
	HwcNodeStats *stats = &sender->node->stats;
	const HwcBatch *batch;

	while ((batch = hwc_input_next(input, true)) != NULL)
	{
		sample_batch(sender, batch);
		hwc_spool_append(&sender->spool, batch->columns, batch->nrows);
	}
	hwc_exchange_end_sending(sender->samples);

	stats->sums[HWC_EXCHANGE_SENT_ROWS] += sender->spool.nrows;
	stats->spills += sender->spool.file != NULL;
	stats->disk_bytes = Max(stats->disk_bytes, sender->spool.disk_bytes);
	hwc_node_note_memory(sender->node, sender->spool.peak_memory);
}

static HwcSplitters *
choose_splitters(Sender *sender, int nranges)
{
	HwcSorter *sorter =
		hwc_sorter_create(sender->clauses, sender->nkeys, sender->types, sender->nkeys);
	const HwcHashedBatch *batch;
	HwcSplitters *splitters;
	int64 nsamples = 0;

	hwc_sorter_start(sorter, (HwcSortOptions){.memory = (Size) work_mem * 1024,
											  .bound = HWC_SORT_UNBOUNDED,
											  .may_reorder_ties = true});
	hwc_exchange_open(sender->samples, hwc_exchange_claim(sender->samples));
	while ((batch = hwc_exchange_receive(sender->samples)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		hwc_sorter_add(sorter, batch->columns, 0, batch->nrows);
		nsamples += batch->nrows;
	}
	hwc_sorter_finish(sorter);
	splitters = hwc_splitters_create(sorter, nsamples, nranges);
	hwc_sorter_release(sorter);
	return splitters;
}

static void
distribute(Sender *sender, HwcSplitters *splitters, HwcExchange *exchange)
{
	HwcSpoolCursor *cursor = &sender->cursor;
	uint16 ranges[HWC_BATCH_ROWS];

	for (int64 row = 0; row < sender->spool.nrows; row = cursor->end)
	{
		int n;

		CHECK_FOR_INTERRUPTS();
		hwc_spool_seek(&sender->spool, cursor, row);
		n = (int) (cursor->end - row);
		for (int k = 0; k < sender->nkeys; k++)
			sender->keys[k] = cursor->columns[sender->sources[k]];
		hwc_splitters_assign(splitters, sender->keys, n, ranges);
		send_to(exchange, cursor->columns, n, ranges);
	}
}

static Sender *
create_sender(HwcNode *node, const HwcCarried *carried, int nranges, HwcTransport *samples)
{
	Sender *sender = palloc0(sizeof(Sender));
	double rows = hwc_node_plan(node)->scan.plan.plan_rows * samples->npartitions;

	sender->node = node;
	describe_samples(sender, carried);
	sender->samples = hwc_exchange_create(samples, &sender->layout, get_hash_memory_limit() / 4);
	sender->rows_per_sample =
		(uint64) Max(Min(rows / nranges / SAMPLES_PER_RANGE, PG_INT32_MAX), MIN_ROWS_PER_SAMPLE);
	pg_prng_seed(&sender->random, 0);
	hwc_scratch_init(&sender->scratch);
	hwc_spool_init(&sender->spool, (Size) work_mem * 1024);
	sender->spool.types = carried->types;
	sender->spool.ncolumns = carried->ncolumns;
	hwc_spool_add_cursor(&sender->spool, &sender->cursor);
	return sender;
}

void
hwc_send_to_ranges(HwcNode *node, HwcInput *input, const HwcCarried *carried, HwcExchange *exchange,
				   HwcTransport *samples)
{
	int nranges = exchange->transport->npartitions;
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hwc ranges", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Sender *sender = create_sender(node, carried, nranges, samples);

	MemoryContextSwitchTo(caller);
	if (hwc_exchange_begin_sending(sender->samples))
		spool_and_sample(sender, input);

	MemoryContextSwitchTo(context);
	if (sender->spool.nrows > 0)
		distribute(sender, choose_splitters(sender, nranges), exchange);
	hwc_spool_clear(&sender->spool);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
