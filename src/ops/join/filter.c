/*
 * filter.c
 *	  Builds the filters that a join pushes into its outer child.
 *
 * Each integer column of the key has a filter of its own: its range, and a bitmap if that is small
 * enough.  Those are cheap to test, and rule out batches by their bounds.  One more is for whole
 * keys.  It is a Bloom filter, and is built only if the others let too much through.
 *
 * A small table's filters are built at once, and a large one's when the probes are seen to miss.
 * If the join spills, there is no second look at the inner rows, so the ranges and the Bloom filter
 * are built from all of them on their way to disk.
 *
 * The child may send the filter of whole keys to another server, which does not know our seed.  So
 * the keys are hashed again for it, without one.  Toasted keys would also be expanded again, which
 * costs more than the filter saves, so it is given up when one is seen.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"

#include "expr/key_exprs.h"
#include "kernel/hash.h"
#include "machine/cpu_caches.h"
#include "ops/join/state.h"

#define BLOOM_BITS_PER_KEY 16
#define MIN_BLOOM_BITS_PER_KEY 3
#define WORD_BITS 64

/* A bitmap of up to this size is no worse for the cache than the table that it spares. */
#define BITMAP_BYTES_PER_KEY 16

#define MIN_OBSERVED_PROBES 256

/* A filter is built if a smaller share of the probes than this finds a candidate. */
#define MAX_LOCATED_SHARE 0.6

/* So few build rows, or so small a share of the rows to be tested, get their filters at once. */
#define FEW_BUILD_ROWS 4096
#define SMALL_BUILD_SHARE (1.0 / 16)

#define WHOLE_KEYS (-1)

static bool
are_plain_columns(List *exprs)
{
	ListCell *cell;

	foreach(cell, exprs)
		if (!IsA(lfirst(cell), Var))
			return false;
	return true;
}

/* Has the filter compute its keys, and returns the Vars that it needs for that. */
static List *
compute_keys(HwcJoin *join, HwcKeyFilter *filter, List *exprs)
{
	TupleDesc desc = ExecGetResultType(join->outer->input.child);
	bool is_first = !join->rules.is_swapped;
	List *vars = list_concat_unique(NIL, pull_var_clause((Node *) exprs, 0));

	filter->exprs = hwc_key_exprs_create(
		hwc_node_program(&join->node, is_first ? desc : NULL, is_first ? NULL : desc), exprs, vars);
	filter->stays_local = true;
	return vars;
}

static HwcJoinFilter *
push(HwcJoin *join, int key, HwcJoinKeys keys, List *exprs)
{
	const HwcJoinPlan *plan = hwc_join_plan(&join->node);
	HwcJoinFilter *pushed = palloc(sizeof(HwcJoinFilter));
	HwcKeyFilter *filter = &pushed->filter;

	hwc_key_filter_init(filter, keys);
	filter->reach = plan->may_skip ? HWC_REACH_ANYWHERE : HWC_REACH_CHILD;
	filter->is_steady = join->filters.are_steady;
	filter->stays_local = key != WHOLE_KEYS;
	if (!hwc_input_push_filter(&join->outer->input, filter,
							   are_plain_columns(exprs) ? exprs
														: compute_keys(join, filter, exprs)))
		return NULL;
	pushed->join = join;
	pushed->key = key;
	pushed->memory = hwc_buffer_create();
	join->filters.all = lappend(join->filters.all, pushed);
	return pushed;
}

static bool
can_filter(const HwcJoinSide *side, int k)
{
	Node *key = list_nth(side->key_exprs, k);

	return side->keys.keys[k].kind != HWC_KIND_OPAQUE &&
		   (IsA(key, Var) || hwc_key_expr_can_travel(key));
}

void
hwc_join_filter_push(HwcJoin *join, bool is_steady)
{
	HwcJoinFilters *filters = &join->filters;
	List *exprs = join->outer->key_exprs;
	bool can_filter_all = true;
	HwcJoinKeys keys;

	if (join->rules.fill_outer)
		return;
	filters->are_steady = is_steady;
	keys = hwc_join_keys_unseeded(&join->outer->keys);
	keys.columns = palloc(sizeof(int) * keys.nkeys);
	for (int k = 0; k < keys.nkeys; k++)
	{
		can_filter_all &= can_filter(join->outer, k);
		keys.columns[k] = k;
	}

	/* A row that is dropped for one key might have raised an error for another. */
	if (!hwc_join_plan(&join->node)->may_skip && keys.nkeys > 1 &&
		!(can_filter_all && are_plain_columns(exprs)))
		return;

	for (int k = 0; k < keys.nkeys; k++)
		if (keys.keys[k].kind == HWC_KIND_SIGNED && can_filter(join->outer, k))
			push(join, k, (HwcJoinKeys){0}, list_make1(list_nth(exprs, k)));
	filters->columns = list_copy(filters->all);
	if (!can_filter_all)
		return;
	filters->whole = push(join, WHOLE_KEYS, keys, exprs);
	filters->inner_keys = hwc_join_keys_unseeded(&join->inner->keys);
}

/* The most rows that the filters would test in one place. */
double
hwc_join_filter_expected_rows(const HwcJoin *join)
{
	double rows = hwc_join_expected_probes(join);
	ListCell *cell;

	foreach(cell, join->filters.all)
		rows = Max(rows, ((HwcJoinFilter *) lfirst(cell))->filter.offered_rows);
	return rows;
}

/* Would starting the outer side without the filters lose their effect for good? */
bool
hwc_join_filter_is_needed_first(const HwcJoin *join)
{
	ListCell *cell;

	foreach(cell, join->filters.all)
		if (((HwcJoinFilter *) lfirst(cell))->filter.is_needed_first)
			return true;
	return false;
}

Size
hwc_join_filter_memory(const HwcJoin *join)
{
	Size bytes = 0;
	ListCell *cell;

	foreach(cell, join->filters.all)
		bytes += ((HwcJoinFilter *) lfirst(cell))->memory->size;
	return bytes;
}

static Size
memory_left(const HwcJoin *join)
{
	return HWC_KEY_FILTER_MEMORY(join->memory_limit) - hwc_join_filter_memory(join);
}

static void *
allocate_zeros(HwcJoinFilter *pushed, Size bytes)
{
	hwc_buffer_reserve(pushed->memory, bytes);
	return pushed->memory->mapped ? pushed->memory->data : memset(pushed->memory->data, 0, bytes);
}

static void
activate(HwcJoin *join, HwcKeyFilter *filter)
{
	int64 *largest = &join->node.stats.maxima[HWC_JOIN_STAT_FILTER];
	HwcJoinFilterKind kind = filter->bloom			  ? HWC_BLOOM_FILTER
							 : filter->integers.words ? HWC_BITMAP_FILTER
													  : HWC_RANGE_FILTER;

	*largest = Max(*largest, kind);
	filter->active = true;
	hwc_join_note_memory(join);
}

typedef void (*AddKeys)(HwcJoin *join, HwcJoinFilter *pushed, const HwcHashedBatch *batch);

/* Passes the table's rows to "add", as batches of which only the filter's keys are set. */
static void
add_table(HwcJoin *join, HwcJoinFilter *pushed, AddKeys add)
{
	const HwcJoinSide *inner = join->inner;
	HwcJoinTable *table = &join->table;
	HwcRun run = {table->rows, table->rows + table->contents.size.bytes};
	char *rows[HWC_BATCH_ROWS];
	uint32 hashes[HWC_BATCH_ROWS];
	int n;

	while ((n = hwc_run_take(&inner->layout, &run, rows)) > 0)
	{
		HwcColumn *columns;

		CHECK_FOR_INTERRUPTS();
		hwc_scratch_reset(&table->scratch);
		columns = hwc_scratch_array(&table->scratch, HwcColumn, inner->layout.nfields);
		for (int i = 0; inner->keys.bijective && i < n; i++)
			hashes[i] = *(uint32 *) rows[i];
		for (int k = 0; k < inner->keys.nkeys; k++)
		{
			int field = inner->keys.columns[k];

			if (field < inner->layout.nfields && (pushed->key == k || pushed->key == WHOLE_KEYS))
				columns[field] = hwc_rows_decode(&inner->layout, field, rows, n, &table->scratch);
		}
		add(join, pushed, &(HwcHashedBatch){.nrows = n, .columns = columns, .hashes = hashes});
	}
}

static const int64 *
integers_of(const HwcJoin *join, int key, const HwcHashedBatch *batch, int64 *room)
{
	if (join->inner->keys.nkeys == 1)
		return hwc_join_side_integers(join->inner, batch, room);
	return (const int64 *) hwc_join_side_key(join->inner, batch, key)->values;
}

/* Here and in the bitmap, the values of NULLs can only let more rows through. */
static void
add_to_range(HwcJoin *join, HwcJoinFilter *pushed, const HwcHashedBatch *batch)
{
	HwcKeyBitmap *set = &pushed->filter.integers;
	int64 room[HWC_BATCH_ROWS];

	hwc_extend_range(integers_of(join, pushed->key, batch, room), batch->nrows, &set->min,
					 &set->max);
}

static void
add_to_bitmap(HwcJoin *join, HwcJoinFilter *pushed, const HwcHashedBatch *batch)
{
	int64 room[HWC_BATCH_ROWS];

	hwc_key_bitmap_add(&pushed->filter.integers, integers_of(join, pushed->key, batch, room),
					   batch->nrows);
}

static void
add_to_bloom(HwcJoin *join, HwcJoinFilter *pushed, const HwcHashedBatch *batch)
{
	const HwcJoinKeys *keys = &join->filters.inner_keys;
	uint32 hashes[HWC_BATCH_ROWS];
	int64 room[HWC_BATCH_ROWS];

	if (keys->bijective)
		hwc_hash_narrow((const uint64 *) hwc_join_side_integers(join->inner, batch, room),
						batch->nrows, 0, hashes);
	else
		hwc_join_keys_hash(keys, batch->columns, batch->nrows, hashes, &join->table.scratch);
	hwc_bloom_add(pushed->filter.bloom, pushed->filter.bloom_words, hashes, batch->nrows);
}

static int
list_keys(HwcKeyFilter *filter, Datum *values)
{
	const HwcJoinFilter *pushed = (HwcJoinFilter *) filter;
	const HwcJoinSide *inner = pushed->join->inner;
	const HwcJoinTable *table = &pushed->join->table;
	int first = pushed->key == WHOLE_KEYS ? 0 : pushed->key;
	int nkeys = pushed->key == WHOLE_KEYS ? inner->keys.nkeys : 1;
	int count = 0;

	for (const char *row = table->rows; row < table->rows + table->contents.size.bytes;
		 row += hwc_row_size(&inner->layout, row))
	{
		bool isnull = false;

		for (int k = 0; k < nkeys && !isnull; k++)
		{
			int field = inner->keys.columns[first + k];

			values[count * nkeys + k] =
				field < inner->layout.nfields
					? hwc_row_value(&inner->layout, field, row, &isnull)
					: (Datum) hwc_unhash_int32(*(const uint32 *) row, inner->keys.keys[0].seed);
		}
		count += !isnull;
	}
	return count;
}

/* The table holds all inner rows, so a scan below may look their keys up in an index. */
static void
offer_keys(HwcJoin *join)
{
	ListCell *cell;

	foreach(cell, join->filters.all)
	{
		HwcKeyFilter *filter = &((HwcJoinFilter *) lfirst(cell))->filter;

		filter->list_keys = list_keys;
		filter->build_rows = join->table.contents.size.rows;
	}
}

static void
begin_range(HwcJoinFilter *pushed)
{
	pushed->filter.integers = (HwcKeyBitmap){.min = PG_INT64_MAX, .max = PG_INT64_MIN};
}

/* A larger bitmap pays as long as it stays in the cache, and enough probes share its clearing. */
static bool
bitmap_pays(const HwcJoin *join, uint64 bytes, double probes)
{
	return bytes <= memory_left(join) &&
		   (bytes <= BITMAP_BYTES_PER_KEY * join->table.contents.size.rows ||
			(double) bytes <= Min(probes, 4.0 * (double) hwc_cache_sizes()->l2));
}

/* Returns whether the filter lets through only values that the column has. */
static bool
build_column_filter(HwcJoin *join, HwcJoinFilter *pushed, double probes)
{
	const HwcJoinTable *table = &join->table;
	HwcKeyBitmap *set = &pushed->filter.integers;
	bool is_direct = table->shape.strategy == HWC_JOIN_DIRECT;
	bool is_full = is_direct && table->index.full;
	uint64 bytes;

	if (join->inner->keys.nkeys == 1 && !table->contents.null_keys)
		*set = (HwcKeyBitmap){.min = table->contents.min, .max = table->contents.max};
	else
	{
		begin_range(pushed);
		add_table(join, pushed, add_to_range);
	}

	bytes = hwc_key_bitmap_words(set) * sizeof(uint32);
	if (!is_full && bitmap_pays(join, bytes, probes))
	{
		set->words = allocate_zeros(pushed, bytes);
		if (is_direct)
			for (Size w = 0; w < table->shape.nwords; w++)
				set->words[w] = table->index.words[w].bits;
		else
			add_table(join, pushed, add_to_bitmap);
	}
	activate(join, &pushed->filter);
	return is_full || set->words != NULL;
}

static bool
wants_bloom(const HwcJoin *join)
{
	return join->filters.whole && !join->inner->has_toasted_keys && !join->outer->has_toasted_keys;
}

static void
begin_bloom(HwcJoin *join, double keys)
{
	HwcJoinFilter *whole = join->filters.whole;
	Size most = memory_left(join) / sizeof(uint64);
	uint32 nwords = (uint32) Min(keys * BLOOM_BITS_PER_KEY / WORD_BITS + 1, (double) most);

	whole->filter.bloom = nwords > 0 ? allocate_zeros(whole, nwords * sizeof(uint64)) : NULL;
	whole->filter.bloom_words = nwords;
}

static bool
bloom_has_room(const HwcKeyFilter *filter, uint64 keys)
{
	return filter->bloom &&
		   (uint64) filter->bloom_words * WORD_BITS >= keys * MIN_BLOOM_BITS_PER_KEY;
}

static void
build_whole_filter(HwcJoin *join)
{
	const HwcJoinTable *table = &join->table;
	const HwcTableContents *contents = &table->contents;
	HwcKeyFilter *filter = &join->filters.whole->filter;

	if (table->shape.strategy == HWC_JOIN_DIRECT && table->index.span < contents->size.rows * 5 / 4)
		filter->integers = (HwcKeyBitmap){.min = contents->min, .max = contents->max};
	else
	{
		begin_bloom(join, (double) contents->size.rows);
		if (!bloom_has_room(filter, contents->size.rows))
			return;
		add_table(join, join->filters.whole, add_to_bloom);
	}
	activate(join, filter);
}

/*
 * The filter of whole keys waits to see what bitmaps achieve, unless it would then come too late,
 * or another server may need it.
 */
static void
build_next_filters(HwcJoin *join, double probes, bool is_last_chance)
{
	HwcJoinFilters *filters = &join->filters;
	bool has_exact_column = false;
	ListCell *cell;

	if (!filters->columns_built)
		foreach(cell, filters->columns)
			has_exact_column |= build_column_filter(join, lfirst(cell), probes);
	filters->columns_built = true;

	if (has_exact_column && join->outer->input.sources == NIL &&
		(join->inner->keys.nkeys == 1 || !is_last_chance))
	{
		filters->complete = join->inner->keys.nkeys == 1;
		return;
	}
	if (wants_bloom(join))
		build_whole_filter(join);
	filters->complete = true;
}

/* Called when the table holds the whole inner side, before the first probe. */
void
hwc_join_filter_table_ready(HwcJoin *join)
{
	double rows = (double) join->table.contents.size.rows;
	double expected = hwc_join_filter_expected_rows(join);
	bool is_last_chance = hwc_join_filter_is_needed_first(join);

	offer_keys(join);
	if (join->filters.all == NIL || rows == 0)
		return;
	if (join->rules.is_swapped ||
		rows <= Max(FEW_BUILD_ROWS, expected * (is_last_chance ? 1 : SMALL_BUILD_SHARE)))
		build_next_filters(join, expected, is_last_chance);
}

/* Reports how many of a batch of probes found a candidate in the complete table. */
void
hwc_join_filter_observe(HwcJoin *join, int probes, int located)
{
	HwcJoinFilters *filters = &join->filters;
	double expected;

	if (filters->all == NIL || filters->complete)
		return;
	filters->window_probes += probes;
	filters->window_located += located;
	if (filters->window_probes < MIN_OBSERVED_PROBES)
		return;

	/* Building one costs a pass over the table, which few probes would not repay. */
	expected = hwc_join_filter_expected_rows(join);
	if ((double) filters->window_located < MAX_LOCATED_SHARE * (double) filters->window_probes &&
		expected >= (double) join->table.contents.size.rows / 2 &&
		join->table.contents.size.rows > 0)
		build_next_filters(join, expected, false);
	filters->window_probes = filters->window_located = 0;
}

void
hwc_join_filter_begin_spill(HwcJoin *join, double expected_rows)
{
	ListCell *cell;

	foreach(cell, join->filters.columns)
		begin_range(lfirst(cell));
	join->filters.columns_built = true;
	if (wants_bloom(join))
		begin_bloom(join, expected_rows);
}

void
hwc_join_filter_add(HwcJoin *join, const HwcHashedBatch *batch)
{
	ListCell *cell;

	if (!join->filters.columns_built)
		return;
	foreach(cell, join->filters.columns)
		add_to_range(join, lfirst(cell), batch);
	if (wants_bloom(join) && join->filters.whole->filter.bloom)
		add_to_bloom(join, join->filters.whole, batch);
	hwc_scratch_reset(&join->table.scratch);
}

void
hwc_join_filter_end_spill(HwcJoin *join, uint64 rows)
{
	ListCell *cell;

	foreach(cell, join->filters.columns)
		activate(join, &((HwcJoinFilter *) lfirst(cell))->filter);
	if (wants_bloom(join) && bloom_has_room(&join->filters.whole->filter, rows))
		activate(join, &join->filters.whole->filter);
}

/* Called for each batch of the outer child's, which may have had the first toasted key. */
void
hwc_join_filter_check_outer(HwcJoin *join)
{
	if (join->filters.whole && join->outer->has_toasted_keys)
		join->filters.whole->filter.active = false;
}

/* The rows that the filters have removed since the last call. */
int64
hwc_join_filter_take_removed(HwcJoin *join)
{
	int64 removed = 0;
	ListCell *cell;

	foreach(cell, join->filters.all)
	{
		HwcJoinFilter *pushed = lfirst(cell);

		removed += pushed->filter.removed;
		pushed->filter.removed = 0;
	}
	return removed;
}

void
hwc_join_filter_drop(HwcJoin *join)
{
	HwcJoinFilters *filters = &join->filters;
	ListCell *cell;

	foreach(cell, filters->all)
	{
		HwcJoinFilter *pushed = lfirst(cell);

		hwc_key_filter_clear(&pushed->filter);
		hwc_buffer_release(pushed->memory);
	}
	filters->columns_built = filters->complete = false;
	filters->window_probes = filters->window_located = 0;
}
