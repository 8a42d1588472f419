/*
 * pass.c
 *	  Fills a join's table within the memory limit, in as many passes as it takes.
 *
 * If the inner rows do not fit, all of them go to disk in partitions.  As many
 * partitions as fit come back at once and are joined while the other outer rows
 * are written, so that a LIMIT still gets rows early.  Each remaining partition is
 * a pass of its own, which may spill again with other bits of the hash.
 *
 * A partition that splitting does not shrink holds one frequent key.  It is loaded
 * a piece at a time, and all its outer rows are probed against each piece.  A file
 * of flags carries from piece to piece which of them have matched.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ops/join/state.h"

/* A partition that got this share of its parent's rows is not split again. */
#define FUTILE_SHARE 0.9

HwcHashedBatch *
hwc_join_read_inner(HwcJoin *join)
{
	HwcHashedBatch *batch;

	if (hwc_join_reads_exchanges(join))
		return hwc_join_read_exchanged(join, join->inner);
	if (join->depth > 0)
		return hwc_spill_read(&join->inner_reader);
	batch = hwc_join_side_next(join->inner, true);
	join->node.stats.sums[HWC_JOIN_STAT_BUILD_ROWS] += batch ? batch->nrows : 0;
	return batch;
}

/*
 * Collects inner rows, from *row of "batch" on, until the table is at its limit or has enough.
 * Returns the batch with the next row, or NULL at the end.
 */
HwcHashedBatch *
hwc_join_fill_table(HwcJoin *join, HwcHashedBatch *batch, int *row, Size limit, uint64 enough_rows)
{
	while (batch && join->table.contents.size.rows < enough_rows &&
		   (*row = hwc_table_add(&join->table, batch, *row, limit)) == batch->nrows)
	{
		batch = hwc_join_read_inner(join);
		*row = 0;
	}
	return batch;
}

static HwcHashedBatch *
fill_table(HwcJoin *join, HwcHashedBatch *batch, int *row)
{
	return hwc_join_fill_table(join, batch, row, join->table_limit, PG_UINT64_MAX);
}

void
hwc_join_table_ready(HwcJoin *join)
{
	const HwcJoinTable *table = &join->table;
	int64 *maxima = join->node.stats.maxima;
	int bits = table->shape.strategy == HWC_JOIN_RADIX
				   ? table->shape.first_bits + table->shape.second_bits
				   : 0;
	int passes = (bits > 0) + (table->shape.second_bits > 0);
	int64 strategy = (int64) table->contents.size.rows << BITS_PER_BYTE | table->shape.strategy;

	maxima[HWC_JOIN_STAT_STRATEGY] = Max(maxima[HWC_JOIN_STAT_STRATEGY], strategy);
	maxima[HWC_JOIN_STAT_BITS] = Max(maxima[HWC_JOIN_STAT_BITS], bits);
	maxima[HWC_JOIN_STAT_PASSES] = Max(maxima[HWC_JOIN_STAT_PASSES], passes);
	join->outer_finished = false;
	join->outer->skips_hashes = table->shape.strategy == HWC_JOIN_DIRECT &&
								!join->outer->keys.bijective && join->depth == 0 &&
								join->spills == NIL;
	hwc_probe_forget_table(&join->probe);
	hwc_join_note_memory(join);
	if (join->depth == 0 && join->spills == NIL)
		hwc_join_filter_table_ready(join);
}

static void
build_table(HwcJoin *join)
{
	HwcJoinTable *table = &join->table;
	double probes = join->depth > 0 ? (double) hwc_join_pass_size(join, join->outer).rows
									: join->outer->input.child->plan->plan_rows;

	if (join->routing)
		probes *= (double) join->routing->resident / join->routing->inner->npartitions;
	hwc_table_plan(table, join->table_limit, probes, false);
	hwc_table_build(table);
	hwc_join_table_ready(join);
}

static void
spill_inner_rows(HwcJoin *join, HwcSpill *spill, const HwcHashedBatch *batch, int first)
{
	if (join->depth == 0)
		hwc_join_filter_add(join, batch);
	hwc_spill_write(spill, batch, hwc_all_rows + first, batch->nrows - first, 0, NULL);
}

/* Moves the collected rows to disk. */
static void
spill_collected(HwcJoin *join, HwcSpill *spill)
{
	HwcRun run = hwc_table_collected(&join->table);
	HwcHashedBatch *batch;
	int64 *maxima = join->node.stats.maxima;

	join->node.stats.spills++;
	maxima[HWC_JOIN_STAT_FANOUT] = Max(maxima[HWC_JOIN_STAT_FANOUT], spill->npartitions);
	maxima[HWC_JOIN_STAT_DEPTH] = Max(maxima[HWC_JOIN_STAT_DEPTH], spill->depth + 1);
	hwc_join_note_memory(join);

	while ((batch = hwc_hashed_decode(&join->inner->layout, &run, &join->run_scratch)) != NULL)
		spill_inner_rows(join, spill, batch, 0);
	hwc_table_clear(&join->table, true);
}

static void
finish_spill(HwcJoin *join, HwcSpill *spill)
{
	hwc_spill_finish(spill);
	join->node.stats.disk_bytes += hwc_spill_file_size(spill->file);
}

static void
load_resident(HwcJoin *join, HwcJoinSpill *spill)
{
	HwcSpillReader *reader = &join->inner_reader;
	HwcHashedBatch *batch;

	hwc_spill_reader_clear(reader);
	for (; spill->resident < spill->inner->npartitions; spill->resident++)
	{
		const HwcSpilledPartition *partition = &spill->inner->partitions[spill->resident];
		HwcPartitionSize size = {reader->size.rows + partition->size.rows,
								 reader->size.bytes + partition->size.bytes};

		if (hwc_table_cost(size) > join->table_limit)
			break;
		hwc_spill_reader_add(reader, spill->inner->file, partition);
	}
	spill->next = spill->resident;
	while ((batch = hwc_spill_read(reader)) != NULL)
		hwc_table_add(&join->table, batch, 0, join->table_limit);
}

/*
 * Called when the table is full, with the first row that did not fit.  Partitions the whole inner
 * side on disk, loads the partitions that fit, and has the outer rows of the others spilled.
 */
static void
split(HwcJoin *join, HwcHashedBatch *batch, int row)
{
	HwcJoinSpill *spill = palloc0(sizeof(HwcJoinSpill));
	HwcPartitionSize seen = join->table.contents.size;
	double expected_cost = hwc_join_expected_cost(join);
	int fanout = hwc_spill_fanout(expected_cost, join->memory_limit);

	spill->inner = hwc_spill_create(&join->inner->layout, fanout, join->depth, join->spill_memory,
									join->memory_limit);
	join->spills = lappend(join->spills, spill);
	if (join->depth == 0)
		hwc_join_filter_begin_spill(join, expected_cost / (double) hwc_table_cost(seen) *
											  (double) seen.rows);

	spill_collected(join, spill->inner);
	for (; batch; batch = hwc_join_read_inner(join), row = 0)
		spill_inner_rows(join, spill->inner, batch, row);
	finish_spill(join, spill->inner);
	for (int p = 0; p < fanout; p++)
		spill->inner_rows += spill->inner->partitions[p].size.rows;
	if (join->depth == 0)
		hwc_join_filter_end_spill(join, spill->inner_rows);

	load_resident(join, spill);
	spill->outer = hwc_spill_create(&join->outer->layout, fanout, join->depth, join->spill_memory,
									join->memory_limit);
	join->routing = spill;
}

/* Keeps the table's memory from pass to pass, unless the next could then exceed the limit. */
static void
empty_table(HwcJoin *join)
{
	HwcJoinTable *table = &join->table;
	HwcPartitionSize next = hwc_join_pass_size(join, join->inner);
	Size index_bytes = hwc_table_cost(next) - next.bytes;

	hwc_table_clear(table, Max(table->collected->size, next.bytes) +
								   Max(table->index_memory->size, index_bytes) + next.bytes >
							   join->table_limit);
	if (hwc_table_cost(next) <= join->table_limit)
		hwc_buffer_reserve(table->collected, next.bytes);
}

/* Builds the table for the children. */
void
hwc_join_begin_first_pass(HwcJoin *join, bool may_swap)
{
	HwcHashedBatch *rest;
	int row = 0;

	empty_table(join);
	rest = may_swap ? hwc_join_fill_or_swap(join, &row) : hwc_join_read_inner(join);
	if ((rest = fill_table(join, rest, &row)) != NULL)
		split(join, rest, row);
	build_table(join);
}

/* Builds the table for what the readers hold. */
static void
begin_pass(HwcJoin *join, bool may_split)
{
	HwcHashedBatch *rest;
	int row = 0;

	empty_table(join);
	rest = fill_table(join, hwc_join_read_inner(join), &row);
	if (rest && may_split)
		split(join, rest, row);
	else if (rest)
	{
		join->pieces =
			(HwcJoinPieces){.active = true, .first = true, .rest = rest, .rest_row = row};
		if (join->rules.fill_outer || join->rules.single_match)
			join->pieces.flags_reader = (HwcStreamReader){
				.file = hwc_spill_file_create(), .stream = &join->pieces.flags, .recycles = true};
	}
	build_table(join);
}

static HwcHashedBatch *
read_outer_side(HwcJoin *join, bool eager)
{
	HwcHashedBatch *held;

	if (hwc_join_reads_exchanges(join))
		return hwc_join_read_exchanged(join, join->outer);
	if (join->depth > 0)
		return hwc_spill_read(&join->outer_reader);
	held = join->swap ? hwc_join_next_held(join) : NULL;
	return held ? held : hwc_join_side_next(join->outer, eager);
}

/* The next outer rows for this table; the others are spilled.  NULL may mean "none yet". */
HwcHashedBatch *
hwc_join_read_outer(HwcJoin *join, bool eager)
{
	HwcJoinSpill *spill = join->routing;
	HwcHashedBatch *batch = read_outer_side(join, eager);
	HwcRowNumber kept[HWC_BATCH_ROWS];
	int nkept;

	if (batch == NULL)
	{
		if (spill)
			finish_spill(join, spill->outer);
		join->routing = NULL;
		join->outer_finished = true;
		return NULL;
	}
	if (join->depth == 0)
	{
		join->outer_had_rows = true;
		hwc_join_filter_check_outer(join);
		join->node.stats.sums[HWC_JOIN_STAT_PROBE_ROWS] += batch->nrows;
	}
	if (spill == NULL)
		return batch;

	nkept = hwc_spill_write(spill->outer, batch, hwc_all_rows, batch->nrows, spill->resident, kept);
	if (nkept == 0)
		return NULL;
	hwc_scratch_reset(&join->resident_scratch);
	return hwc_hashed_gather(batch, join->outer->layout.nfields, kept, nkept,
							 &join->resident_scratch);
}

static void
save_flags(HwcJoin *join)
{
	HwcJoinPieces *pieces = &join->pieces;

	if (pieces->rest)
		hwc_stream_append(pieces->flags_reader.file, &pieces->flags, join->probe.matched,
						  pieces->unsaved_flags);
	pieces->unsaved_flags = 0;
}

void
hwc_join_start_probe(HwcJoin *join, const HwcHashedBatch *batch, bool prefetch)
{
	HwcJoinPieces *pieces = &join->pieces;
	bool has_earlier = pieces->flags_reader.file && !pieces->first;
	bool earlier[HWC_BATCH_ROWS + HWC_STREAM_SLACK];

	if (pieces->flags_reader.file)
	{
		save_flags(join);
		pieces->unsaved_flags = batch->nrows;
	}
	if (has_earlier)
		hwc_stream_read(&pieces->flags_reader, earlier, batch->nrows, sizeof(earlier));

	hwc_probe_start(&join->probe, batch, has_earlier ? earlier : NULL, pieces->rest == NULL,
					prefetch);
	if (join->depth == 0 && join->spills == NIL)
		hwc_join_filter_observe(join, batch->nrows, join->probe.candidates.rows);
}

static void
end_pieces(HwcJoin *join)
{
	if (join->pieces.flags_reader.file)
		hwc_spill_file_close(join->pieces.flags_reader.file);
	join->pieces = (HwcJoinPieces){0};
}

static void
next_piece(HwcJoin *join)
{
	HwcJoinPieces *pieces = &join->pieces;

	if (pieces->flags_reader.file)
		save_flags(join);
	pieces->first = false;
	hwc_spill_reader_rewind(&join->outer_reader);

	hwc_table_clear(&join->table, true);
	pieces->rest = fill_table(join, pieces->rest, &pieces->rest_row);
	build_table(join);
}

static void
pop_spill(HwcJoin *join)
{
	HwcJoinSpill *spill = llast(join->spills);

	hwc_spill_free(spill->inner);
	if (spill->outer)
		hwc_spill_free(spill->outer);
	pfree(spill);
	join->spills = list_delete_last(join->spills);
}

static bool
is_exhausted(const HwcJoinSpill *spill)
{
	return spill->next == spill->inner->npartitions;
}

/* Points the readers at the next spilled partition.  False if there is none. */
static bool
open_partition(HwcJoin *join, bool *may_split)
{
	HwcJoinSpill *spill;
	int partition;

	hwc_spill_reader_clear(&join->inner_reader);
	hwc_spill_reader_clear(&join->outer_reader);
	while (join->spills != NIL && is_exhausted(llast(join->spills)))
		pop_spill(join);

	if (join->spills == NIL)
		return false;

	spill = llast(join->spills);
	partition = spill->next++;
	hwc_spill_reader_add(&join->inner_reader, spill->inner->file,
						 &spill->inner->partitions[partition]);
	hwc_spill_reader_add(&join->outer_reader, spill->outer->file,
						 &spill->outer->partitions[partition]);
	join->depth = spill->inner->depth + 1;

	/* A second split is always worth it, since it sheds most of the outer rows. */
	*may_split = join->depth == 1 ||
				 (double) join->inner_reader.size.rows < FUTILE_SHARE * (double) spill->inner_rows;
	return true;
}

/* Builds the table for the partition that the readers hold.  False if it can return no row. */
static bool
begin_partition(HwcJoin *join, bool may_split)
{
	CHECK_FOR_INTERRUPTS();
	if ((join->inner_reader.size.rows == 0 && !join->rules.fill_outer) ||
		(join->outer_reader.size.rows == 0 && !join->rules.fill_inner))
		return false;
	begin_pass(join, may_split);
	return true;
}

/*
 * Builds the table of the next pass.  False if there is none.  A process finishes what it has
 * spilled itself before it claims another partition of the exchanges.
 */
bool
hwc_join_next_pass(HwcJoin *join)
{
	bool may_split;

	if (join->pieces.rest)
	{
		next_piece(join);
		return true;
	}
	end_pieces(join);

	while (open_partition(join, &may_split))
		if (begin_partition(join, may_split))
			return true;
	while (join->parallel && hwc_join_parallel_claim(join))
	{
		CHECK_FOR_INTERRUPTS();
		begin_pass(join, true);
		if (join->table.contents.size.rows > 0 || join->spills != NIL || join->rules.fill_outer)
			return true;
	}
	return false;
}

void
hwc_join_drop_passes(HwcJoin *join)
{
	end_pieces(join);
	hwc_spill_reader_clear(&join->inner_reader);
	hwc_spill_reader_clear(&join->outer_reader);
	while (join->spills != NIL)
		pop_spill(join);
	join->routing = NULL;
}
