/*
 * table.c
 *	  Collects a join's build rows, chooses the table's shape, and builds it.
 *
 * There are three shapes.  "direct" serves a dense integer key without hashing,
 * and keeps keys that arrive in order next to each other.  "single" is one hash
 * table.  "radix" is the same table with its rows sorted by the top bits of their
 * hash, so that each partition is built, and later probed, within the L2 cache.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "kernel/arith.h"
#include "kernel/hash.h"
#include "machine/cpu_caches.h"
#include "machine/phase.h"
#include "ops/join/table.h"

/* A hash, a reference, at most one bucket, and a match flag */
#define INDEX_BYTES_PER_ROW (3 * sizeof(uint32) + 1)
#define INDEX_FIXED_BYTES 128

#define KEYS_PER_WORD 32
#define WORDS_BETWEEN_CHECKS ((Size) 1 << 18)

/* Wider rows cost more to copy than their one cache miss. */
#define MAX_PARTITIONED_ROW_BYTES 96

/*
 * A shared table of so many rows is partitioned even if its probes are not, so that all index it.
 */
#define MIN_ROWS_TO_INDEX_TOGETHER 65536
#define SHARED_BUILD_BITS 6

void
hwc_table_init(HwcJoinTable *table, HwcJoinSide *side, bool tracks_matches)
{
	*table = (HwcJoinTable){.side = side, .tracks_matches = tracks_matches};
	table->collected = hwc_buffer_create();
	table->partitioned = hwc_buffer_create();
	table->index_memory = hwc_buffer_create();
	table->second_pass = hwc_buffer_create();
	hwc_scratch_init(&table->scratch);
	hwc_table_clear(table, false);
}

void
hwc_table_clear(HwcJoinTable *table, bool release)
{
	table->contents = HWC_EMPTY_TABLE;
	table->rows = NULL;
	hwc_buffer_release(table->partitioned);
	if (!release)
		return;
	hwc_buffer_release(table->collected);
	hwc_buffer_release(table->index_memory);
	hwc_buffer_release(table->second_pass);
	hwc_scratch_release(&table->scratch);
}

Size
hwc_table_cost(HwcPartitionSize size)
{
	return size.bytes + size.rows * INDEX_BYTES_PER_ROW + INDEX_FIXED_BYTES;
}

Size
hwc_table_memory(const HwcJoinTable *table)
{
	return Min(table->collected->size, table->contents.size.bytes) + table->partitioned->size +
		   table->index_memory->size + table->second_pass->size;
}

static bool
has_integer_key(const HwcJoinTable *table)
{
	return table->side->keys.nkeys == 1 && table->side->keys.keys[0].kind == HWC_KIND_SIGNED;
}

static void
summarize_keys(HwcJoinTable *table, const HwcHashedBatch *batch)
{
	HwcTableContents *contents = &table->contents;
	int64 room[HWC_BATCH_ROWS];

	for (int k = 0; table->side->keeps_null_keys && k < table->side->keys.nkeys; k++)
		contents->null_keys |= hwc_join_side_key(table->side, batch, k)->nulls != NULL;

	/* The values of NULLs can only make the range wider than it is. */
	if (has_integer_key(table))
		hwc_extend_range(hwc_join_side_integers(table->side, batch, room), batch->nrows,
						 &contents->min, &contents->max);
}

int
hwc_table_add(HwcJoinTable *table, const HwcHashedBatch *batch, int first, Size limit)
{
	const HwcRowLayout *layout = &table->side->layout;
	HwcPartitionSize size = table->contents.size;
	uint32 sizes[HWC_BATCH_ROWS];
	char *rows[HWC_BATCH_ROWS];
	Size cost = hwc_table_cost(size);
	int available = batch->nrows - first;
	char *next;
	int n;

	hwc_mark_phase(HWC_PHASE_BUILD);
	hwc_hashed_measure(layout, batch, hwc_all_rows + first, available, sizes);
	for (n = 0; n < available; n++)
	{
		cost += sizes[n] + INDEX_BYTES_PER_ROW;
		if (unlikely(cost > limit) && size.rows + n > 0)
			break;
		size.bytes += sizes[n];
	}
	if (n == 0)
		return first;
	size.rows += n;

	/* Space that is never touched costs nothing, so grow in large steps. */
	if (size.bytes > table->collected->size)
		hwc_buffer_reserve(table->collected, Max(size.bytes, Min(4 * size.bytes, limit)));
	next = table->collected->data + table->contents.size.bytes;
	for (int i = 0; i < n; next += sizes[i++])
		rows[i] = next;
	hwc_hashed_encode(layout, batch, hwc_all_rows + first, n, rows);

	summarize_keys(table, batch);
	table->contents.size = size;
	return first + n;
}

void
hwc_table_merge_contents(HwcTableContents *into, const HwcTableContents *from)
{
	into->size.rows += from->size.rows;
	into->size.bytes += from->size.bytes;
	into->null_keys |= from->null_keys;
	into->min = Min(into->min, from->min);
	into->max = Max(into->max, from->max);
}

static Size
count_buckets(const HwcJoinTable *table)
{
	return table->shape.strategy == HWC_JOIN_DIRECT ? table->contents.size.rows
													: (Size) 1 << table->shape.bucket_bits;
}

/* In memory: the words or the hashes, then the starts, the references and the flags. */
static Size
index_bytes(const HwcJoinTable *table)
{
	Size rows = table->contents.size.rows;
	Size lead = table->shape.strategy == HWC_JOIN_DIRECT
					? table->shape.nwords * sizeof(HwcRankWord)
					: (rows + HWC_HASH_INDEX_PADDING) * sizeof(uint32);

	return lead + (count_buckets(table) + 1 + rows) * sizeof(uint32) +
		   (table->tracks_matches ? rows : 0);
}

/*
 * A large bitmap should take no more than the hash table that it replaces.  The smaller it is, the
 * less it costs to clear and to rank each word, and the sparser it may be.
 */
static Size
most_direct_words(Size rows)
{
	Size l2_words = hwc_cache_sizes()->l2 / sizeof(HwcRankWord);

	return Max(rows, Max(Min(8 * l2_words, 8 * rows), Min(l2_words / 2, 64 * rows)));
}

static bool
plan_direct(HwcJoinTable *table, Size limit)
{
	const HwcTableContents *contents = &table->contents;
	uint64 span = (uint64) contents->max - (uint64) contents->min;
	Size nwords = span / KEYS_PER_WORD + 1;

	if (!has_integer_key(table) || contents->null_keys || contents->size.rows == 0)
		return false;

	if (nwords > most_direct_words(contents->size.rows))
		return false;
	table->shape = (HwcTableShape){.strategy = HWC_JOIN_DIRECT, .nwords = nwords};
	table->shape.index_bytes = index_bytes(table);
	return contents->size.bytes + table->shape.index_bytes <= limit;
}

static bool
partitioning_pays(const HwcJoinTable *table, Size bytes, double probes)
{
	const HwcCacheSizes *caches = hwc_cache_sizes();
	HwcPartitionSize size = table->contents.size;

	/* The last level is shared with other cores, so count on a part of it. */
	return bytes > Max(caches->last_level / 4, 4 * caches->l2) &&
		   probes >= (double) size.rows / 4 && size.bytes <= size.rows * MAX_PARTITIONED_ROW_BYTES;
}

void
hwc_table_plan(HwcJoinTable *table, Size limit, double probes, bool shared)
{
	const HwcCacheSizes *caches = hwc_cache_sizes();
	HwcTableShape *shape = &table->shape;
	HwcPartitionSize size = table->contents.size;
	int pass_bits;
	int bits;
	Size bytes;

	if (hwc_join_strategy == HWC_JOIN_AUTO && plan_direct(table, limit))
		return;

	*shape = (HwcTableShape){.strategy = HWC_JOIN_SINGLE};
	shape->bucket_bits = Max(pg_ceil_log2_64(size.rows), 2) - 1;
	shape->index_bytes = index_bytes(table);
	bytes = size.bytes + shape->index_bytes;
	shape->move_rows = shared && size.rows >= MIN_ROWS_TO_INDEX_TOGETHER;
	shape->first_bits = shape->move_rows ? SHARED_BUILD_BITS : 0;
	if (hwc_join_strategy == HWC_JOIN_SINGLE ||
		(hwc_join_strategy == HWC_JOIN_AUTO && !partitioning_pays(table, bytes, probes)))
		return;

	/* Aim at partitions of half of L2, and at so few in a pass that their ends stay in L2. */
	bits = hwc_join_radix_bits > 0 ? hwc_join_radix_bits
								   : (int) pg_ceil_log2_64(bytes / (caches->l2 / 2));
	bits = Max(1, Min(bits, shape->bucket_bits));
	pass_bits = Min(pg_leftmost_one_pos64(caches->l2 / HWC_CACHE_LINE / 8), HWC_MAX_PASS_BITS);
	shape->strategy = HWC_JOIN_RADIX;
	shape->first_bits = Min(bits, pass_bits);
	shape->second_bits = Min(bits - shape->first_bits, pass_bits);
	shape->move_rows = shared || bytes + size.bytes + bytes / 32 <= limit;
}

void
hwc_table_attach(HwcJoinTable *table, char *rows, char *memory)
{
	const HwcTableShape *shape = &table->shape;
	HwcHashIndex *index = &table->index;
	Size nrows = table->contents.size.rows;

	table->rows = rows;
	if (shape->strategy == HWC_JOIN_DIRECT)
	{
		*index = (HwcHashIndex){.words = (HwcRankWord *) memory,
								.min = table->contents.min,
								.span = (uint64) table->contents.max - (uint64) table->contents.min,
								.unique = shape->unique};
		index->full = index->unique && index->span + 1 == nrows;
		index->starts = (uint32 *) (index->words + shape->nwords);
	}
	else
	{
		*index = (HwcHashIndex){.hashes = (uint32 *) memory, .shift = 32 - shape->bucket_bits};
		index->starts = index->hashes + nrows + HWC_HASH_INDEX_PADDING;
	}
	index->refs = index->starts + count_buckets(table) + 1;
	table->matched = table->tracks_matches ? (uint8 *) (index->refs + nrows) : NULL;
}

typedef enum IndexPass
{
	MARK_SHARED_KEYS,
	COUNT_BUCKETS,
	INSERT_ENTRIES
} IndexPass;

static const int64 *
integer_keys(HwcJoinTable *table, char **rows, uint32 *hashes, int n, int64 *room)
{
	const HwcJoinSide *side = table->side;
	uint64 seed = side->keys.keys[0].seed;

	if (side->keys.bijective)
	{
		for (int i = 0; i < n; i++)
			room[i] = hwc_unhash_int32(hashes[i], seed);
		return room;
	}
	hwc_scratch_reset(&table->scratch);
	return (const int64 *) hwc_rows_decode(&side->layout, side->keys.columns[0], rows, n,
										   &table->scratch)
		.values;
}

/*
 * One pass over some rows for the index.  A hash index takes two, as a counting sort does: one to
 * count each bucket's rows, and one to insert them.  A direct index has its keys marked in a
 * bitmap by then, and a key's rank there takes the place of its hash.
 */
static void
visit_rows(HwcJoinTable *table, HwcRun run, IndexPass pass)
{
	char *rows[HWC_BATCH_ROWS];
	uint32 hashes[HWC_BATCH_ROWS];
	uint32 refs[HWC_BATCH_ROWS];
	int64 room[HWC_BATCH_ROWS];
	HwcHashIndex ranks = table->index;
	const char *base = table->rows;
	int n;

	hwc_mark_phase(HWC_PHASE_BUILD);
	ranks.unique = true;
	while ((n = hwc_run_take(&table->side->layout, &run, rows)) > 0)
	{
		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < n; i++)
			hashes[i] = *(uint32 *) rows[i];

		if (pass == MARK_SHARED_KEYS)
		{
			hwc_direct_mark_shared(&table->index, integer_keys(table, rows, hashes, n, room), n);
			continue;
		}
		if (table->shape.strategy == HWC_JOIN_DIRECT)
			hwc_direct_locate(&ranks, integer_keys(table, rows, hashes, n, room), n, hashes, refs);

		if (pass == COUNT_BUCKETS)
		{
			hwc_hash_index_count(&table->index, hashes, n);
			continue;
		}
		for (int i = 0; i < n; i++)
			refs[i] = (Size) (rows[i] - base) / sizeof(uint32);
		hwc_hash_index_insert(&table->index, hashes, refs, n);
	}
}

static void
clear_words(void *memory, Size nwords)
{
	for (Size done = 0; done < nwords; done += WORDS_BETWEEN_CHECKS)
	{
		CHECK_FOR_INTERRUPTS();
		memset((uint32 *) memory + done, 0,
			   sizeof(uint32) * Min(nwords - done, WORDS_BETWEEN_CHECKS));
	}
}

/* Indexes rows that fill these buckets, and the entries from "entry" on. */
static void
index_rows(HwcJoinTable *table, HwcRun run, Size first_bucket, Size nbuckets, uint32 entry)
{
	uint32 *starts = table->index.starts + first_bucket;

	clear_words(starts, nbuckets);
	visit_rows(table, run, COUNT_BUCKETS);
	for (Size done = 0; done < nbuckets; done += WORDS_BETWEEN_CHECKS)
	{
		CHECK_FOR_INTERRUPTS();
		entry = hwc_hash_index_accumulate(starts + done, Min(nbuckets - done, WORDS_BETWEEN_CHECKS),
										  entry);
	}
	visit_rows(table, run, INSERT_ENTRIES);
}

/*
 * Sets the keys' bits.  Returns whether the keys came in strictly ascending order.  A row's rank is
 * then its number, so it has been given its entry too, or needs none.
 */
static bool
mark_keys(HwcJoinTable *table, HwcRun run)
{
	char *rows[HWC_BATCH_ROWS];
	uint32 hashes[HWC_BATCH_ROWS];
	int64 room[HWC_BATCH_ROWS];
	uint32 *refs = table->index.refs;
	const char *base = table->rows;
	bool ascending = true;
	int64 previous = 0;
	int n;

	hwc_mark_phase(HWC_PHASE_BUILD);
	while ((n = hwc_run_take(&table->side->layout, &run, rows)) > 0)
	{
		const int64 *keys;

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < n; i++)
			hashes[i] = *(uint32 *) rows[i];
		keys = integer_keys(table, rows, hashes, n, room);
		hwc_direct_mark(&table->index, keys, n);
		if (!ascending)
			continue;

		ascending = rows[0] == base || previous < keys[0];
		for (int i = 1; i < n; i++)
			ascending &= keys[i - 1] < keys[i];
		for (int i = 0; table->side->layout.variable && i < n; i++)
			refs[i] = (Size) (rows[i] - base) / sizeof(uint32);
		previous = keys[n - 1];
		refs += n;
	}
	return ascending;
}

/* Once all keys are marked.  Keys that repeat are indexed as well. */
static void
rank_keys(HwcJoinTable *table, HwcRun run)
{
	HwcHashIndex *index = &table->index;
	Size nwords = table->shape.nwords;
	uint32 distinct = 0;

	for (Size done = 0; done < nwords; done += WORDS_BETWEEN_CHECKS)
	{
		CHECK_FOR_INTERRUPTS();
		distinct = hwc_direct_accumulate(index->words + done,
										 Min(nwords - done, WORDS_BETWEEN_CHECKS), distinct);
	}

	index->unique = table->shape.unique = distinct == table->contents.size.rows;
	index->full = index->unique && index->span + 1 == distinct;
	if (!index->unique)
		index_rows(table, run, 0, (Size) distinct + 1, 0);
}

static void
index_directly(HwcJoinTable *table, HwcRun run)
{
	bool is_indexed;

	clear_words(table->index.words, table->shape.nwords * sizeof(HwcRankWord) / sizeof(uint32));
	is_indexed = mark_keys(table, run);
	rank_keys(table, run);
	table->shape.in_order = is_indexed && !table->side->layout.variable;
	if (table->index.unique && !is_indexed)
		visit_rows(table, run, INSERT_ENTRIES);
}

void
hwc_table_mark_share(HwcJoinTable *table, HwcRun share)
{
	visit_rows(table, share, MARK_SHARED_KEYS);
}

void
hwc_table_rank_shares(HwcJoinTable *table)
{
	rank_keys(table, (HwcRun){table->rows, table->rows + table->contents.size.bytes});
}

void
hwc_table_insert_share(HwcJoinTable *table, HwcRun share)
{
	if (table->index.unique)
		visit_rows(table, share, INSERT_ENTRIES);
}

void
hwc_table_index(HwcJoinTable *table, int partition, HwcPartitionSize before, HwcPartitionSize size)
{
	const HwcTableShape *shape = &table->shape;
	int bits = shape->move_rows ? shape->first_bits : 0;
	Size nbuckets = count_buckets(table) >> bits;
	HwcRun run = {table->rows + before.bytes, table->rows + before.bytes + size.bytes};

	if (table->matched)
		memset(table->matched + before.rows, 0, size.rows);
	if (shape->strategy == HWC_JOIN_DIRECT)
	{
		index_directly(table, run);
		return;
	}
	if (partition == 0)
	{
		table->index.starts[count_buckets(table)] = table->contents.size.rows;
		memset(table->index.hashes + table->contents.size.rows, 0,
			   sizeof(uint32) * HWC_HASH_INDEX_PADDING);
	}

	/* A partition far above the average holds a frequent key, which no pass can split. */
	if (bits > 0 && shape->second_bits > 0 && size.bytes <= table->contents.size.bytes / 32)
	{
		HwcPartitionSize pieces[1 << HWC_MAX_PASS_BITS];

		hwc_run_partition(hwc_radix(&table->side->layout, bits, shape->second_bits), run, pieces,
						  table->second_pass);
	}
	index_rows(table, run, partition * nbuckets, nbuckets, before.rows);
}

void
hwc_table_build(HwcJoinTable *table)
{
	const HwcTableShape *shape = &table->shape;
	HwcRadix radix = hwc_radix(&table->side->layout, 0, shape->move_rows ? shape->first_bits : 0);
	HwcPartitionSize sizes[1 << HWC_MAX_PASS_BITS];
	HwcPartitionSize before = {0};
	HwcBuffer *rows = shape->move_rows ? table->partitioned : table->collected;

	hwc_buffer_reserve(rows, Max(table->contents.size.bytes, 1));
	memset(sizes, 0, sizeof(HwcPartitionSize) * (radix.mask + 1));
	if (!shape->move_rows)
		sizes[0] = table->contents.size;
	else
	{
		char *cursors[lengthof(sizes)];
		char *next = rows->data;

		hwc_run_histogram(radix, hwc_table_collected(table), sizes);
		hwc_mark_phase(HWC_PHASE_PARTITION);
		hwc_buffer_touch(rows, table->contents.size.bytes, 0);
		for (uint32 p = 0; p <= radix.mask; next += sizes[p++].bytes)
			cursors[p] = next;
		hwc_run_scatter(radix, hwc_table_collected(table), cursors);
	}

	hwc_buffer_reserve(table->index_memory, shape->index_bytes);
	hwc_table_attach(table, rows->data, table->index_memory->data);
	for (uint32 p = 0; p <= radix.mask; p++)
	{
		hwc_table_index(table, (int) p, before, sizes[p]);
		before.rows += sizes[p].rows;
		before.bytes += sizes[p].bytes;
	}
}

static void
prefetch_range(const void *start, const void *end)
{
	for (const char *line = start; line < (const char *) end; line += HWC_CACHE_LINE)
		__builtin_prefetch(line, 0, 2);
}

/* Where rows vary in size, their place is only estimated. */
void
hwc_table_prefetch(const HwcJoinTable *table, int partition)
{
	const HwcHashIndex *index = &table->index;
	Size nbuckets = count_buckets(table) >> table->shape.first_bits;
	const uint32 *starts = index->starts + partition * nbuckets;
	double row_bytes =
		(double) table->contents.size.bytes / (double) Max(table->contents.size.rows, 1);
	uint32 first = starts[0];
	uint32 end = starts[nbuckets];

	/* A frequent key makes a partition too large to stay. */
	if ((end - first) * row_bytes > (double) hwc_cache_sizes()->l2)
		return;
	prefetch_range(starts, starts + nbuckets);
	prefetch_range(index->hashes + first, index->hashes + end);
	if (table->matched)
		prefetch_range(table->matched + first, table->matched + end);
	if (table->side->layout.nfields == 0)
		return;
	prefetch_range(index->refs + first, index->refs + end);
	if (table->shape.move_rows)
		prefetch_range(table->rows + (Size) (first * row_bytes),
					   table->rows + (Size) (end * row_bytes));
}
