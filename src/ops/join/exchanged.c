/*
 * exchanged.c
 *	  Sends both sides of a parallel join through exchanges, and reads them back by partition.
 *
 * The rows travel as the join has hashed and packed them.  Each partition is a pass at depth 1,
 * with a private table that usually fits the processor's cache.  One that does not fit the memory
 * is split as in a serial join.
 *
 * Both exchanges keep their rows in the join's pool, and spill what that has no room for.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/atomics.h"
#include "utils/memutils.h"

#include "exchange/exchange.h"
#include "exchange/shared.h"
#include "ops/join/exchanged.h"

/* Key filters are built if a smaller share of the outer rows is expected to match. */
#define MAX_MATCHING_SHARE 0.6

/* By their roles, which a swap exchanges */
typedef enum Side
{
	OUTER,
	INNER,
	NSIDES
} Side;

/* An HwcSharedPartitions for each side follows. */
struct HwcSharedSides
{
	Size stride;
	pg_atomic_uint64 rows[NSIDES];
	pg_atomic_uint64 bytes[NSIDES];
};

struct HwcExchangedSides
{
	HwcJoin *join;
	HwcSharedSides *shared;
	HwcExchange *exchanges[NSIDES];
	bool sends_inner;
	uint64 sent_rows[NSIDES];
	Size reserved; /* off the join's table_limit */
};

static HwcSharedPartitions *
partitions_of(HwcSharedSides *shared, Side side)
{
	return (HwcSharedPartitions *) ((char *) shared + MAXALIGN(sizeof(HwcSharedSides)) +
									side * shared->stride);
}

/* What an exchange sizes its buffers by.  They are gone before the first table is built. */
static Size
sending_limit(const HwcJoin *join)
{
	return join->memory_limit / 2;
}

Size
hwc_shared_sides_size(int nworkers)
{
	return MAXALIGN(sizeof(HwcSharedSides)) +
		   NSIDES * MAXALIGN(hwc_shared_partitions_size(nworkers));
}

static void
clear_totals(HwcSharedSides *shared)
{
	for (Side side = OUTER; side < NSIDES; side++)
	{
		pg_atomic_init_u64(&shared->rows[side], 0);
		pg_atomic_init_u64(&shared->bytes[side], 0);
	}
}

void
hwc_shared_sides_init(HwcSharedSides *shared, const HwcJoin *join, HwcSharedPool *pool,
					  dsm_segment *segment, int nworkers)
{
	const HwcJoinPlan *plan = hwc_join_plan(&join->node);
	const Plan *built = join->sides[!plan->builds_on_outer].input.child->plan;
	double rows = plan->builds_on_outer ? built->plan_rows * (nworkers + 1) : plan->inner_rows;
	double bytes = rows * (built->plan_width + HWC_HASH_HEADER);
	int npartitions;

	/* Unless it is planned, the exchange is used only for more rows than fit. */
	if (!plan->exchanges)
		bytes = Max(bytes, (double) join->memory_limit * (nworkers + 1));
	npartitions = hwc_exchange_fanout(bytes, nworkers + 1, sending_limit(join));

	shared->stride = MAXALIGN(hwc_shared_partitions_size(nworkers));
	clear_totals(shared);
	for (Side side = OUTER; side < NSIDES; side++)
		hwc_shared_partitions_init_in(partitions_of(shared, side), segment, nworkers, npartitions,
									  pool);
}

void
hwc_shared_sides_attach(HwcSharedSides *shared)
{
	for (Side side = OUTER; side < NSIDES; side++)
		hwc_shared_partitions_attach(partitions_of(shared, side));
}

void
hwc_shared_sides_reset(HwcSharedSides *shared, dsa_area *area)
{
	for (Side side = OUTER; side < NSIDES; side++)
		hwc_shared_partitions_reset(partitions_of(shared, side), area);
	clear_totals(shared);
}

HwcExchangedSides *
hwc_exchanged_create(HwcJoin *join, HwcSharedSides *shared, dsa_area *area)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "hwc join exchange", ALLOCSET_SMALL_SIZES));
	HwcExchangedSides *sides = palloc(sizeof(HwcExchangedSides));

	*sides = (HwcExchangedSides){.join = join, .shared = shared};
	for (Side side = OUTER; side < NSIDES; side++)
		sides->exchanges[side] = hwc_exchange_create(
			hwc_shared_transport_create(partitions_of(shared, side), area),
			&(side == INNER ? join->inner : join->outer)->layout, sending_limit(join));
	MemoryContextSwitchTo(caller);
	return sides;
}

void
hwc_exchanged_free(HwcExchangedSides *sides)
{
	for (Side side = OUTER; side < NSIDES; side++)
		hwc_shared_transport_close(sides->exchanges[side]->transport);
	sides->join->table_limit += sides->reserved;
	MemoryContextDelete(GetMemoryChunkContext(sides));
}

static void
send_rows(HwcExchangedSides *sides, Side side, const HwcHashedBatch *batch)
{
	hwc_exchange_send(sides->exchanges[side], batch, NULL);
	sides->sent_rows[side] += batch->nrows;
}

static void
end_sending(HwcExchangedSides *sides, Side side)
{
	HwcExchange *exchange = sides->exchanges[side];
	const HwcTransport *transport = exchange->transport;
	HwcJoin *join = sides->join;
	HwcNodeStats *stats = &join->node.stats;
	Size kept;

	hwc_exchange_end_sending(exchange);
	pg_atomic_fetch_add_u64(&sides->shared->rows[side], (int64) sides->sent_rows[side]);
	pg_atomic_fetch_add_u64(&sides->shared->bytes[side],
							transport->bytes_in_memory + transport->bytes_on_disk);

	kept = Min((Size) transport->bytes_in_memory,
			   HWC_JOIN_POOL_MEMORY(join->table_limit + sides->reserved) - sides->reserved);
	sides->reserved += kept;
	join->table_limit -= kept;
	hwc_node_note_memory(&join->node, sides->reserved + exchange->buffer_bytes);

	stats->maxima[HWC_JOIN_STAT_EXCHANGED] = transport->npartitions;
	if (transport->bytes_on_disk == 0)
		return;
	stats->spills++;
	stats->disk_bytes += transport->bytes_on_disk;
	stats->maxima[HWC_JOIN_STAT_FANOUT] =
		Max(stats->maxima[HWC_JOIN_STAT_FANOUT], transport->npartitions);
	stats->maxima[HWC_JOIN_STAT_DEPTH] = Max(stats->maxima[HWC_JOIN_STAT_DEPTH], 1);
}

void
hwc_exchanged_begin_inner(HwcExchangedSides *sides)
{
	HwcJoin *join = sides->join;
	HwcRun run = hwc_table_collected(&join->table);
	HwcHashedBatch *batch;

	if (sides->sends_inner)
		return;
	if (!hwc_exchange_begin_sending(sides->exchanges[INNER]))
		elog(ERROR, "the exchange of a join's inner rows ended too early");
	sides->sends_inner = true;

	hwc_join_note_memory(join);
	while ((batch = hwc_hashed_decode(&join->inner->layout, &run, &join->run_scratch)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		send_rows(sides, INNER, batch);
	}
	hwc_table_clear(&join->table, true);
}

void
hwc_exchanged_send_inner(HwcExchangedSides *sides, const HwcHashedBatch *batch, int first)
{
	HwcJoin *join = sides->join;

	if (first > 0)
		batch = hwc_hashed_gather(batch, join->inner->layout.nfields, hwc_all_rows + first,
								  batch->nrows - first, &join->run_scratch);
	send_rows(sides, INNER, batch);
}

void
hwc_exchanged_end_inner(HwcExchangedSides *sides)
{
	if (sides->sends_inner)
		end_sending(sides, INNER);
	sides->sends_inner = false;
}

/* The rows of other joins than these say little about how many outer rows have a match. */
static bool
may_drop_many_rows(const HwcJoin *join, uint64 inner_rows)
{
	double probes = join->outer->input.child->plan->plan_rows;
	JoinType type = hwc_join_plan(&join->node)->type;

	if (type == JOIN_INNER || (type == JOIN_SEMI && !join->rules.is_swapped))
		return join->node.css.ss.ps.plan->plan_rows < MAX_MATCHING_SHARE * probes;
	return (double) inner_rows < MAX_MATCHING_SHARE * probes;
}

/* A filter must know all keys, so a process has to read every partition for it. */
static void
build_filters(HwcExchangedSides *sides, uint64 inner_rows)
{
	HwcJoin *join = sides->join;
	HwcExchange *inner = sides->exchanges[INNER];
	HwcHashedBatch *batch;

	if (join->filters.all == NIL || !may_drop_many_rows(join, inner_rows) ||
		hwc_join_filter_expected_rows(join) < (double) inner_rows / 2)
		return;
	hwc_join_filter_begin_spill(join, (double) inner_rows);
	for (int partition = 0; partition < inner->transport->npartitions; partition++)
	{
		hwc_exchange_open(inner, partition);
		while ((batch = hwc_exchange_receive(inner)) != NULL)
		{
			CHECK_FOR_INTERRUPTS();
			hwc_join_filter_add(join, batch);
		}
	}
	hwc_join_filter_end_spill(join, inner_rows);
}

void
hwc_exchanged_send_outer(HwcExchangedSides *sides)
{
	HwcJoin *join = sides->join;
	uint64 inner_rows = pg_atomic_read_u64(&sides->shared->rows[INNER]);
	HwcHashedBatch *batch;

	if ((inner_rows == 0 && !join->rules.fill_outer) ||
		!hwc_exchange_begin_sending(sides->exchanges[OUTER]))
		return;
	build_filters(sides, inner_rows);
	while ((batch = hwc_join_side_next(join->outer, true)) != NULL)
	{
		hwc_join_filter_check_outer(join);
		join->node.stats.sums[HWC_JOIN_STAT_PROBE_ROWS] += batch->nrows;
		send_rows(sides, OUTER, batch);
	}
	end_sending(sides, OUTER);
}

bool
hwc_exchanged_claim(HwcExchangedSides *sides)
{
	int partition = hwc_exchange_claim(sides->exchanges[INNER]);

	for (Side side = OUTER; side < NSIDES && partition != HWC_NO_PARTITION; side++)
		hwc_exchange_open(sides->exchanges[side], partition);
	return partition != HWC_NO_PARTITION;
}

static Side
role_of(const HwcJoin *join, const HwcJoinSide *side)
{
	return side == join->inner ? INNER : OUTER;
}

HwcHashedBatch *
hwc_join_read_exchanged(HwcJoin *join, const HwcJoinSide *side)
{
	return hwc_exchange_receive(join->exchanged->exchanges[role_of(join, side)]);
}

HwcPartitionSize
hwc_join_exchanged_size(const HwcJoin *join, const HwcJoinSide *side)
{
	HwcSharedSides *shared = join->exchanged->shared;
	int npartitions = join->exchanged->exchanges[INNER]->transport->npartitions;

	return (HwcPartitionSize){pg_atomic_read_u64(&shared->rows[role_of(join, side)]) / npartitions,
							  pg_atomic_read_u64(&shared->bytes[role_of(join, side)]) /
								  npartitions};
}

Size
hwc_join_exchanged_memory(const HwcJoin *join)
{
	return join->exchanged ? join->exchanged->reserved : 0;
}
