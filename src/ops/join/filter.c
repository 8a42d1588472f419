/*
 * filter.c
 *	  Builds the filter that a join pushes into its outer child.
 *
 * The child applies it after its own conditions, unless nobody could tell the
 * difference.  For a table in memory the filter is built only once the probes are seen
 * to miss.  If the join spills, there is no second look at the inner rows, so the
 * filter is built from all of them on their way to disk.
 *
 * The child may send the filter to another server, which does not know our seed.  So
 * the keys are hashed again for it, without one.  Toasted keys would also be expanded
 * again, which costs more than the filter saves, so it is given up when one is seen.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "kernel/hash.h"
#include "ops/join/state.h"

#define BLOOM_BITS_PER_KEY 16
#define MIN_BLOOM_BITS_PER_KEY 3
#define WORD_BITS 64

#define MIN_OBSERVED_PROBES 256

enum
{
	RANGE_FILTER = 1,
	BLOOM_FILTER
};

void
hwc_join_filter_push(HwcJoin *join)
{
	HwcJoinKeys *keys = &join->filter.keys;
	ListCell *cell;

	join->filter_memory = hwc_buffer_create();
	if (join->rules.fill_outer)
		return;

	join->filter_inner_keys = hwc_join_keys_unseeded(&join->inner.keys);
	*keys = hwc_join_keys_unseeded(&join->outer.keys);
	keys->columns = palloc(sizeof(int) * keys->nkeys);
	foreach(cell, join->outer.key_exprs)
	{
		const Var *key = lfirst(cell);
		int k = foreach_current_index(cell);

		if (!IsA(key, Var) || keys->keys[k].kind == HWC_KIND_OPAQUE)
			return;
		keys->columns[k] = k;
	}
	join->filter_pushed =
		hwc_input_push_filter(&join->outer.input, &join->filter, join->outer.key_exprs);
}

static bool
is_wanted(const HwcJoin *join)
{
	return join->filter_pushed && !join->inner.has_toasted_keys && !join->outer.has_toasted_keys;
}

static void
begin_bloom(HwcJoin *join, double keys)
{
	Size most = HWC_KEY_FILTER_MEMORY(join->memory_limit) / sizeof(uint64);
	uint32 nwords = (uint32) Min(keys * BLOOM_BITS_PER_KEY / WORD_BITS + 1, (double) most);

	hwc_buffer_reserve(join->filter_memory, nwords * sizeof(uint64));
	join->filter.bloom = memset(join->filter_memory->data, 0, nwords * sizeof(uint64));
	join->filter.bloom_words = nwords;
}

static bool
bloom_has_room(const HwcJoin *join, uint64 keys)
{
	return (uint64) join->filter.bloom_words * WORD_BITS >= keys * MIN_BLOOM_BITS_PER_KEY;
}

static void
activate(HwcJoin *join)
{
	int64 *kind = &join->node.stats.maxima[HWC_JOIN_STAT_FILTER];

	*kind = Max(*kind, join->filter.bloom ? BLOOM_FILTER : RANGE_FILTER);
	join->filter.active = true;
	hwc_join_note_memory(join);
}

/* Of the batch's columns, only the keys are needed. */
static void
add_keys(HwcJoin *join, const HwcHashedBatch *batch)
{
	const HwcJoinKeys *keys = &join->filter_inner_keys;
	uint32 hashes[HWC_BATCH_ROWS];
	int64 room[HWC_BATCH_ROWS];

	if (keys->bijective)
		hwc_hash_narrow((const uint64 *) hwc_join_side_integers(&join->inner, batch, room),
						batch->nrows, 0, hashes);
	else
		hwc_join_keys_hash(keys, batch->columns, batch->nrows, hashes, &join->table.scratch);
	hwc_bloom_add(join->filter.bloom, join->filter.bloom_words, hashes, batch->nrows);
	hwc_scratch_reset(&join->table.scratch);
}

static void
add_rows(HwcJoin *join, char **rows, int n)
{
	const HwcJoinSide *inner = &join->inner;
	HwcScratch *scratch = &join->table.scratch;
	HwcColumn *columns = hwc_scratch_array(scratch, HwcColumn, inner->layout.nfields);
	uint32 hashes[HWC_BATCH_ROWS];

	for (int i = 0; i < n; i++)
		hashes[i] = *(uint32 *) rows[i];
	for (int k = 0; k < inner->keys.nkeys; k++)
	{
		int field = inner->keys.columns[k];

		if (field < inner->layout.nfields)
			columns[field] = hwc_rows_decode(&inner->layout, field, rows, n, scratch);
	}
	add_keys(join, &(HwcHashedBatch){n, columns, hashes});
}

static void
build_from_table(HwcJoin *join)
{
	const HwcJoinTable *table = &join->table;
	const HwcTableContents *contents = &table->contents;
	HwcRun run = {table->rows, table->rows + contents->size.bytes};
	char *rows[HWC_BATCH_ROWS];
	int n;

	if (table->shape.strategy == HWC_JOIN_DIRECT && table->index.span < contents->size.rows * 5 / 4)
	{
		join->filter.min = contents->min;
		join->filter.max = contents->max;
		activate(join);
		return;
	}

	begin_bloom(join, (double) contents->size.rows);
	if (!bloom_has_room(join, contents->size.rows))
		return;
	while ((n = hwc_run_take(&join->inner.layout, &run, rows)) > 0)
	{
		CHECK_FOR_INTERRUPTS();
		add_rows(join, rows, n);
	}
	activate(join);
}

/* Reports how many of a batch of probes found a candidate in the complete table. */
void
hwc_join_filter_observe(HwcJoin *join, int probes, int located)
{
	double expected = outerPlan(hwc_node_plan(&join->node))->plan_rows;
	double seen = (double) join->node.stats.sums[HWC_JOIN_STAT_PROBE_ROWS];

	if (!is_wanted(join) || join->filter_built)
		return;
	join->window_probes += probes;
	join->window_located += located;
	if (join->window_probes < MIN_OBSERVED_PROBES)
		return;

	/* Building it costs a pass over the table, which few probes would not repay. */
	join->filter_built = join->window_located < join->window_probes / 2 &&
						 Max(expected, seen) >= (double) join->table.contents.size.rows / 2;
	if (join->filter_built)
		build_from_table(join);
	join->window_probes = join->window_located = 0;
}

void
hwc_join_filter_begin_spill(HwcJoin *join)
{
	HwcPartitionSize seen = join->table.contents.size;

	if (is_wanted(join))
		begin_bloom(join, hwc_join_expected_cost(join) / (double) hwc_table_cost(seen) *
							  (double) seen.rows);
}

void
hwc_join_filter_add(HwcJoin *join, const HwcHashedBatch *batch)
{
	if (join->filter.bloom && is_wanted(join))
		add_keys(join, batch);
}

void
hwc_join_filter_end_spill(HwcJoin *join, uint64 rows)
{
	if (join->filter.bloom && is_wanted(join) && bloom_has_room(join, rows))
		activate(join);
}

void
hwc_join_filter_drop(HwcJoin *join)
{
	join->filter = (HwcKeyFilter){.keys = join->filter.keys, .removed = join->filter.removed};
	join->filter_built = false;
	join->window_probes = join->window_located = 0;
	hwc_buffer_release(join->filter_memory);
}
