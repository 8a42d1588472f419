/*
 * parallel.c
 *	  A join whose processes each read a part of the inner side.
 *
 * They move through the phases below together, separated by a barrier.  A process
 * may arrive during any phase, with nothing collected.
 *
 *	 COLLECT  read inner rows into private memory, or send them if the total is too much
 *	 PLAN	  one process chooses the table's shape and reserves its memory
 *	 COUNT	  each provides some of that, and counts its rows by partition to reserve their places
 *	 SCATTER  each copies its rows there
 *	 INDEX	  each indexes the partitions that it claims
 *	 COMPLETE a direct table takes this further step (see table.h), which other tables skip
 *	 PROBE	  each probes the shared table with its part of the outer side
 *
 * If the plan says so, or there proves to be no room by the end of COUNT, there is no shared table.
 * Both sides then go through exchanges (see exchanged.c): the rest of the inner rows in SCATTER and
 * INDEX, and the outer rows in COMPLETE.  In PROBE, each process claims whole
 * partitions and joins them alone.
 *
 * Nobody waits at the barrier from PROBE on, and nobody returns a row before it:
 * a process that is blocked on returning a row could otherwise deadlock the rest.
 * The last to finish probing frees the table.  As in core, the memory limit is
 * that of all the planned processes together.
 *
 * Every process probes all of the table, so on a NUMA machine it is spread over the
 * nodes.  The partitions are cut into a slice for each node, and a process that runs
 * there starts on that slice in INDEX.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/barrier.h"
#include "storage/spin.h"
#include "utils/dsa.h"
#include "utils/wait_event.h"

#include "machine/numa.h"
#include "ops/join/exchanged.h"

typedef enum Phase
{
	COLLECT,
	PLAN,
	COUNT,
	SCATTER,
	INDEX,
	COMPLETE /* PROBE follows this, or takes its place */
} Phase;

#define MAX_SMALL_TABLE_BYTES ((Size) 256 << 10)
#define MAX_PARTITIONS (1 << HWC_MAX_PASS_BITS)

/* What one execution of the join changes. */
typedef struct Progress
{
	Size cost;		  /* the bytes of all rows collected so far */
	bool exchanges;	  /* by the plan, or since anybody has found the rows too many */
	int inner_claims; /* where one process reads all inner rows */
	int page_claims;
	int nslices;
	int slice_claims[HWC_MAX_NUMA_NODES];
	HwcTableContents contents;
	HwcTableShape shape;
	dsa_pointer small_table; /* in the query's area, whose first segment has room for a few */
	HwcPoolRef large_table;
	HwcPartitionSize sizes[MAX_PARTITIONS];
} Progress;

/* An HwcSharedSides follows. */
typedef struct SharedJoin
{
	int nprocesses;
	HwcSharedPool pool;
	Barrier barrier;

	slock_t mutex; /* protects "progress" within a phase */
	Progress progress;
} SharedJoin;

#define SIDES_OF(shared) ((HwcSharedSides *) ((char *) (shared) + MAXALIGN(sizeof(SharedJoin))))

typedef struct HwcJoinParallel
{
	SharedJoin *shared;
	dsa_area *area;
	HwcPool *pool;
	bool attached;
	bool last;		 /* was this process the last to leave?  It then frees the memory. */
	HwcRun own_rows; /* in a table without partitions */
	uint64 *offsets; /* of this process's rows within each partition */
} HwcJoinParallel;

Size
hwc_join_shared_size(HwcNode *node, int nworkers)
{
	return MAXALIGN(sizeof(SharedJoin)) + hwc_shared_sides_size(nworkers);
}

static void
start_over(SharedJoin *shared, const HwcNode *node)
{
	BarrierInit(&shared->barrier, 0);
	memset(&shared->progress, 0, sizeof(Progress));
	shared->progress.contents = HWC_EMPTY_TABLE;
	shared->progress.exchanges = hwc_join_plan(node)->exchanges;
}

static void
use_shared(HwcJoin *join, SharedJoin *shared)
{
	MemoryContext caller = MemoryContextSwitchTo(join->node.css.ss.ps.state->es_query_cxt);
	HwcJoinParallel *parallel = palloc0(sizeof(HwcJoinParallel));

	parallel->shared = shared;
	parallel->offsets = palloc(sizeof(uint64) * MAX_PARTITIONS);
	parallel->pool = hwc_pool_open(&shared->pool);
	join->sharing = parallel;
	join->sharers = shared->nprocesses;
	MemoryContextSwitchTo(caller);
}

void
hwc_join_shared_init(HwcNode *node, void *memory, dsm_segment *segment, int nworkers)
{
	SharedJoin *shared = memory;

	/* Without a segment there will be no workers either. */
	if (segment == NULL)
		return;
	shared->nprocesses = nworkers + 1;
	hwc_pool_init(&shared->pool,
				  (uint64) HWC_JOIN_POOL_MEMORY(((HwcJoin *) node)->table_limit) *
					  shared->nprocesses,
				  segment);
	hwc_shared_sides_init(SIDES_OF(shared), (HwcJoin *) node, &shared->pool, segment, nworkers);
	SpinLockInit(&shared->mutex);
	start_over(shared, node);
	use_shared((HwcJoin *) node, shared);
}

void
hwc_join_shared_attach(HwcNode *node, void *memory)
{
	SharedJoin *shared = memory;

	hwc_shared_sides_attach(SIDES_OF(shared));
	use_shared((HwcJoin *) node, shared);
}

/* Drops this process's view of an execution, without touching shared memory. */
void
hwc_join_parallel_forget(HwcJoin *join)
{
	if (join->exchanged)
		hwc_exchanged_free(join->exchanged);
	join->exchanged = NULL;
	join->sharing->attached = join->sharing->last = false;
}

/* Nobody else may be using the table or the exchanges. */
static void
free_memory(SharedJoin *shared, dsa_area *area)
{
	Progress *progress = &shared->progress;

	if (DsaPointerIsValid(progress->small_table))
		dsa_free(area, progress->small_table);
	if (progress->exchanges)
		hwc_shared_sides_reset(SIDES_OF(shared), area);
	if (progress->exchanges || progress->large_table != 0)
		hwc_pool_reset(&shared->pool);
	progress->small_table = InvalidDsaPointer;
	progress->large_table = 0;
}

void
hwc_join_shared_reset(HwcNode *node, void *memory)
{
	HwcJoin *join = (HwcJoin *) node;
	SharedJoin *shared = memory;

	if (join->sharing == NULL)
		return;
	hwc_join_parallel_forget(join);
	free_memory(shared, node->css.ss.ps.state->es_query_dsa);
	start_over(shared, node);
}

void
hwc_join_shared_detach(HwcNode *node)
{
	HwcJoin *join = (HwcJoin *) node;

	if (join->sharing == NULL)
		return;
	hwc_join_parallel_forget(join);
	join->sharing = join->parallel = NULL;
	join->phase = HWC_JOIN_DONE;
}

static Size
combined_limit(const HwcJoin *join)
{
	return Min(join->table_limit * join->parallel->shared->nprocesses, HWC_MAX_TABLE_BYTES);
}

static HwcExchangedSides *
exchanged_sides(HwcJoin *join)
{
	if (join->exchanged == NULL)
		join->exchanged =
			hwc_exchanged_create(join, SIDES_OF(join->parallel->shared), join->parallel->area);
	return join->exchanged;
}

static int
claim(SharedJoin *shared, int *claims)
{
	int number;

	SpinLockAcquire(&shared->mutex);
	number = (*claims)++;
	SpinLockRelease(&shared->mutex);
	return number;
}

/* Rows are in memory twice while they move to the shared table. */
static Size
parallel_cost(HwcPartitionSize size)
{
	return hwc_table_cost(size) + size.bytes;
}

/* Adds to the shared total, and returns whether the rows have to be exchanged. */
static bool
account(HwcJoin *join, Size added, bool full)
{
	SharedJoin *shared = join->parallel->shared;
	Size limit = combined_limit(join);
	bool exchanges;

	SpinLockAcquire(&shared->mutex);
	shared->progress.cost += added;
	exchanges = shared->progress.exchanges |= full || shared->progress.cost > limit;
	SpinLockRelease(&shared->mutex);
	return exchanges;
}

/* Reads this process's inner rows.  Once any process finds the total too large, all send theirs. */
static void
collect(HwcJoin *join)
{
	HwcJoinParallel *parallel = join->parallel;
	HwcJoinTable *table = &join->table;
	HwcHashedBatch *batch;

	if (hwc_join_plan(&join->node)->one_reads_inner &&
		claim(parallel->shared, &parallel->shared->progress.inner_claims) > 0)
		return;
	join->inner_is_fresh = false;
	while ((batch = hwc_join_read_inner(join)) != NULL)
	{
		int row = 0;

		if (join->exchanged == NULL)
		{
			Size before = parallel_cost(table->contents.size);

			row = hwc_table_add(table, batch, 0, combined_limit(join));
			if (account(join, parallel_cost(table->contents.size) - before, row < batch->nrows))
				hwc_exchanged_begin_inner(exchanged_sides(join));
		}
		if (row < batch->nrows)
			hwc_exchanged_send_inner(join->exchanged, batch, row);
	}

	hwc_join_note_memory(join);
	SpinLockAcquire(&parallel->shared->mutex);
	hwc_table_merge_contents(&parallel->shared->progress.contents, &table->contents);
	SpinLockRelease(&parallel->shared->mutex);
}

static Size
table_bytes(const Progress *progress)
{
	return MAXALIGN(progress->contents.size.bytes) + progress->shape.index_bytes;
}

static char *
table_memory(const HwcJoinParallel *parallel)
{
	const Progress *progress = &parallel->shared->progress;

	return progress->large_table != 0 ? hwc_pool_address(parallel->pool, progress->large_table)
									  : dsa_get_address(parallel->area, progress->small_table);
}

static void
plan(HwcJoin *join)
{
	SharedJoin *shared = join->parallel->shared;
	Progress *progress = &shared->progress;
	HwcJoinTable whole = {.side = join->inner,
						  .tracks_matches = join->table.tracks_matches,
						  .contents = progress->contents};

	hwc_table_plan(&whole,
				   combined_limit(join) - Min(whole.contents.size.bytes, combined_limit(join)),
				   join->outer->input.child->plan->plan_rows * shared->nprocesses, true);
	progress->shape = whole.shape;
	progress->nslices = 1 << whole.shape.first_bits >= hwc_numa_nodes() ? hwc_numa_nodes() : 1;
	if (table_bytes(progress) <= MAX_SMALL_TABLE_BYTES)
		progress->small_table = dsa_allocate0(join->parallel->area, table_bytes(progress));
	else if ((progress->large_table =
				  hwc_pool_reserve(join->parallel->pool, table_bytes(progress))) == 0)
		account(join, 0, true);
}

/* The slice of this process's node, or -1. */
static int
own_slice(const Progress *progress)
{
	int position = progress->nslices > 1 ? hwc_numa_position() : -1;

	return position < progress->nslices ? position : -1;
}

/* Hashing makes the partitions about equal, so a slice has about its share of the rows' bytes. */
static int
node_of_page(const Progress *progress, Size offset)
{
	if (progress->nslices > 1 && offset < progress->contents.size.bytes)
		return (int) (offset * progress->nslices / progress->contents.size.bytes);
	return (int) (offset / HWC_HUGE_PAGE % hwc_numa_nodes());
}

/* Clearing a large table's pages takes as long as filling them, so all processes help. */
static void
provide_pages(HwcJoin *join)
{
	SharedJoin *shared = join->parallel->shared;
	Progress *progress = &shared->progress;
	Size bytes = table_bytes(progress);
	Size offset;

	PG_TRY();
	{
		while ((offset = claim(shared, &progress->page_claims) * HWC_HUGE_PAGE) < bytes)
		{
			hwc_numa_favour(node_of_page(progress, offset));
			if (!hwc_pool_provide(join->parallel->pool, progress->large_table + offset,
								  Min(bytes, HWC_HUGE_PAGE)))
				account(join, 0, true);
		}
	}
	PG_FINALLY();
	{
		hwc_numa_favour(-1);
	}
	PG_END_TRY();
}

static HwcRadix
first_pass(const HwcJoin *join)
{
	return hwc_radix(&join->inner->layout, 0, join->parallel->shared->progress.shape.first_bits);
}

/* Adds this process's rows to the partitions' sizes, and notes where they will go in each. */
static void
count(HwcJoin *join)
{
	SharedJoin *shared = join->parallel->shared;
	HwcRadix radix = first_pass(join);
	HwcPartitionSize sizes[MAX_PARTITIONS] = {0};

	if (shared->progress.large_table != 0)
		provide_pages(join);
	if (radix.mask == 0)
		sizes[0] = join->table.contents.size;
	else
		hwc_run_histogram(radix, hwc_table_collected(&join->table), sizes);
	for (uint32 p = 0; p <= radix.mask; p++)
	{
		HwcPartitionSize *total = &shared->progress.sizes[p];

		SpinLockAcquire(&shared->mutex);
		join->parallel->offsets[p] = total->bytes;
		total->bytes += sizes[p].bytes;
		total->rows += sizes[p].rows;
		SpinLockRelease(&shared->mutex);
	}
}

static HwcRun
copy_rows(HwcRun rows, char *to)
{
	Size bytes = rows.end - rows.start;

	for (Size done = 0; done < bytes; done += HWC_HUGE_PAGE)
	{
		CHECK_FOR_INTERRUPTS();
		memcpy(to + done, rows.start + done, Min(bytes - done, HWC_HUGE_PAGE));
	}
	return (HwcRun){to, to + bytes};
}

static void
scatter(HwcJoin *join)
{
	const Progress *progress = &join->parallel->shared->progress;
	HwcRadix radix = first_pass(join);
	char *next = table_memory(join->parallel);
	char *cursors[MAX_PARTITIONS];

	if (join->table.contents.size.rows == 0)
		return;
	for (uint32 p = 0; p <= radix.mask; next += progress->sizes[p++].bytes)
		cursors[p] = next + join->parallel->offsets[p];
	if (radix.mask > 0)
		hwc_run_scatter(radix, hwc_table_collected(&join->table), cursors);
	else
		join->parallel->own_rows = copy_rows(hwc_table_collected(&join->table), cursors[0]);
}

static void
attach_table(HwcJoin *join)
{
	const Progress *progress = &join->parallel->shared->progress;
	char *memory = table_memory(join->parallel);

	hwc_table_clear(&join->table, true);
	join->table.contents = progress->contents;
	join->table.shape = progress->shape;
	hwc_table_attach(&join->table, memory, memory + MAXALIGN(progress->contents.size.bytes));
}

/* Returns how many of its partitions this process got. */
static int
index_slice(HwcJoin *join, int slice)
{
	SharedJoin *shared = join->parallel->shared;
	Progress *progress = &shared->progress;
	int npartitions = (int) first_pass(join).mask + 1;
	int first = slice * npartitions / progress->nslices;
	int end = (slice + 1) * npartitions / progress->nslices;
	HwcPartitionSize before = {0};
	int counted = 0;
	int indexed = 0;

	for (int partition; (partition = first + claim(shared, &progress->slice_claims[slice])) < end;
		 indexed++)
	{
		for (; counted < partition; counted++)
		{
			before.rows += progress->sizes[counted].rows;
			before.bytes += progress->sizes[counted].bytes;
		}
		hwc_table_index(&join->table, partition, before, progress->sizes[partition]);
	}
	return indexed;
}

static void
index_partitions(HwcJoin *join)
{
	const Progress *progress = &join->parallel->shared->progress;
	int own = own_slice(progress);

	attach_table(join);
	if (own >= 0)
		join->node.stats.sums[HWC_JOIN_STAT_LOCAL_PARTITIONS] += index_slice(join, own);
	for (int slice = 0; slice < progress->nslices; slice++)
		index_slice(join, slice);
}

static void
index_directly(HwcJoin *join, Phase phase, bool elected)
{
	attach_table(join);
	if (phase == SCATTER)
		hwc_table_mark_share(&join->table, join->parallel->own_rows);
	else if (phase == COMPLETE)
		hwc_table_insert_share(&join->table, join->parallel->own_rows);
	else if (elected)
	{
		hwc_table_rank_shares(&join->table);
		join->parallel->shared->progress.shape.unique = join->table.shape.unique;
	}
}

static bool
is_direct(const Progress *progress)
{
	return progress->shape.strategy == HWC_JOIN_DIRECT;
}

/* The steps after COLLECT.  The barrier has elected one process, for those that only one takes. */
static void
build_step(HwcJoin *join, Phase phase, bool elected)
{
	if (phase == PLAN && elected)
		plan(join);
	else if (phase == COUNT)
		count(join);
	else if (phase == SCATTER)
		scatter(join);

	if (phase >= SCATTER && is_direct(&join->parallel->shared->progress))
		index_directly(join, phase, elected);
	else if (phase == INDEX)
		index_partitions(join);
}

static void
exchange_step(HwcExchangedSides *sides, Phase phase)
{
	if (phase == SCATTER)
		hwc_exchanged_begin_inner(sides);
	else if (phase == INDEX)
		hwc_exchanged_end_inner(sides);
	else if (phase == COMPLETE)
		hwc_exchanged_send_outer(sides);
}

static int
probe_phase(const Progress *progress)
{
	return COMPLETE + (progress->exchanges || is_direct(progress));
}

/*
 * Takes part in what is left of the build, and returns the join's next phase.  A process that
 * attaches late starts at the phase that the others are in.
 */
HwcJoinPhase
hwc_join_parallel_build(HwcJoin *join)
{
	HwcJoinParallel *parallel = join->parallel;
	Barrier *barrier = &parallel->shared->barrier;
	const Progress *progress = &parallel->shared->progress;
	bool elected = false;
	int phase;

	parallel->area = join->node.css.ss.ps.state->es_query_dsa;
	parallel->own_rows = (HwcRun){0};
	for (phase = BarrierAttach(barrier); phase < probe_phase(progress); phase++)
	{
		if (phase == COLLECT)
			collect(join);
		else if (progress->exchanges)
			exchange_step(exchanged_sides(join), phase);
		else
			build_step(join, phase, elected);
		elected = BarrierArriveAndWait(barrier, WAIT_EVENT_HASH_BUILD_HASH_INNER);
	}
	if (phase > probe_phase(progress))
	{
		BarrierDetach(barrier);
		return HWC_JOIN_DONE;
	}

	parallel->attached = true;
	if (progress->exchanges)
		return HWC_JOIN_BETWEEN_PASSES;
	attach_table(join);
	hwc_join_table_ready(join);
	return progress->contents.size.rows > 0 || join->rules.fill_outer ? HWC_JOIN_PROBING
																	  : HWC_JOIN_DONE;
}

/* Turns to an exchanged partition that nobody else has.  False if there is none. */
bool
hwc_join_parallel_claim(HwcJoin *join)
{
	if (!join->parallel->attached || !join->parallel->shared->progress.exchanges ||
		!hwc_exchanged_claim(exchanged_sides(join)))
		return false;
	join->depth = 1;
	return true;
}

/* This process will not probe again.  Returns whether it is the last. */
bool
hwc_join_parallel_end_probe(HwcJoin *join)
{
	HwcJoinParallel *parallel = join->parallel;

	if (parallel->attached)
		parallel->last = BarrierArriveAndDetach(&parallel->shared->barrier);
	parallel->attached = false;
	return parallel->last;
}

void
hwc_join_parallel_finish(HwcJoin *join)
{
	HwcJoinParallel *parallel = join->parallel;
	bool last = hwc_join_parallel_end_probe(join);

	hwc_join_parallel_forget(join);
	if (last)
		free_memory(parallel->shared, parallel->area);
}
