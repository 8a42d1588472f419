/*
 * grouper.c
 *	  Keeps a group table fast when it outgrows the cache, and within its limit
 *	  when it outgrows memory.
 *
 * Rows whose keys are codes or small integers find their groups in a map, and reach the table only
 * if that does not know them.  The maps give way when memory runs short.
 *
 * Beyond the cache, rows first collect in buffers by the top bits of their hash,
 * so that each buffer meets one slice of the table.  Beyond memory, the table
 * takes no new groups.  Rows of the groups that it has are still consumed, and the
 * others go to disk in partitions, each of which is a later pass.  Every pass
 * completes at least one group, so this ends whatever the keys are.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "machine/cpu_caches.h"
#include "ops/agg/grouper.h"

#define MAX_RADIX_BITS 9
#define MIN_SLICE_BYTES ((Size) 64 << 10)
#define MIN_PARTITION_BUFFER ((Size) 64 << 10)

/* Copying a wider row to a buffer and back takes longer than the cache misses that it saves. */
#define MAX_PARTITIONED_ROW_BYTES 96

/* The maps may take one part in so many of the limit. */
#define MAP_SHARE 4

/* A larger table is not kept for the next partition, which may have far fewer groups. */
#define MAX_KEPT_TABLE_BYTES ((Size) 8 << 20)

typedef struct PendingSpill
{
	HwcSpill *spill;
	int next;
} PendingSpill;

void
hwc_grouper_init(HwcGrouper *grouper, HwcKey *keys, int nkeys, int nkept, const HwcStorage *types,
				 int ncolumns, Size state_size, HwcGroupConsumer consumer, void *arg)
{
	*grouper = (HwcGrouper){.consumer = consumer, .arg = arg, .slice_rows = HWC_BATCH_ROWS};
	hwc_groups_init(&grouper->table, keys, nkeys, types, nkept, state_size);
	grouper->key_types =
		memcpy(palloc(sizeof(HwcStorage) * nkeys), types, sizeof(HwcStorage) * nkeys);
	hwc_layout_init(&grouper->layout, types, ncolumns, HWC_HASH_HEADER);
	hwc_spill_reader_init(&grouper->reader, &grouper->layout);
	grouper->partition_memory = hwc_buffer_create();
	grouper->spill_memory = hwc_buffer_create();
	hwc_scratch_init(&grouper->scratch);
	hwc_scratch_init(&grouper->run_scratch);
}

static Size
state_bytes(const HwcGrouper *grouper)
{
	return grouper->state_memory ? MemoryContextMemAllocated(grouper->state_memory, true) : 0;
}

/* Everything but the table. */
static Size
other_memory(const HwcGrouper *grouper)
{
	return grouper->partition_memory->size + grouper->map_bytes + state_bytes(grouper);
}

static void
note_memory(HwcGrouper *grouper)
{
	grouper->peak_memory =
		Max(grouper->peak_memory, hwc_groups_memory(&grouper->table) + other_memory(grouper) +
									  grouper->spill_memory->size);
}

/*
 * Only running an aggregate shows how much it allocates.  So rows are taken in slices,
 * each of which should add about "budget" bytes, judging by the last one's n rows.
 */
static void
adapt_slice(HwcGrouper *grouper, int n, Size bytes_before, Size budget)
{
	Size growth = Max(state_bytes(grouper), bytes_before) - bytes_before;
	Size affordable = growth > 0 ? Max(budget * n / growth, 1) : HWC_BATCH_ROWS;

	grouper->slice_rows = (int) Min(affordable, Min(4 * grouper->slice_rows, HWC_BATCH_ROWS));
}

static uint32
room_within_limit(const HwcGrouper *grouper)
{
	Size reserved = other_memory(grouper) + hwc_spill_memory(grouper->limit);

	return hwc_groups_room(&grouper->table, grouper->limit - Min(reserved, grouper->limit));
}

bool
hwc_grouper_is_full(const HwcGrouper *grouper)
{
	return room_within_limit(grouper) < HWC_BATCH_ROWS;
}

static uint32
room_for_groups(HwcGrouper *grouper)
{
	uint32 room;

	if (grouper->never_spills)
		return HWC_BATCH_ROWS;
	if (grouper->spill || grouper->is_closed)
		return 0;

	room = room_within_limit(grouper);
	return grouper->table.ngroups == 0 ? Max(room, 1) : room;
}

static void
begin_spill(HwcGrouper *grouper)
{
	const HwcGroupTable *table = &grouper->table;
	double used = (double) (hwc_groups_memory(table) + other_memory(grouper));
	double rows = grouper->depth > 0 ? (double) grouper->reader.size.rows : grouper->expected_rows;

	/* Expect the planner's estimate, or new groups at half their rate so far if that is more. */
	double groups = Max(grouper->depth > 0 ? 0 : grouper->expected_groups,
						rows / (double) grouper->rows_seen * table->ngroups / 2);

	grouper->spill = hwc_spill_create(
		&grouper->layout, hwc_spill_fanout(used / table->ngroups * groups, grouper->limit),
		grouper->depth, grouper->spill_memory, grouper->limit);
	grouper->stats->spills++;
}

/* With neither states nor other columns, a group needs only its first row. */
static bool
needs_only_first_rows(const HwcGrouper *grouper)
{
	const HwcGroupTable *table = &grouper->table;

	return table->record_size == table->state_offset && table->nkept == grouper->layout.nfields;
}

/* Spills the rows without a group, and leaves the others in "rows". */
static void
spill_missed(HwcGrouper *grouper, const HwcGroupKeys *keys, HwcGroupedRows *rows, uint32 *groups,
			 HwcRowNumber *new_rows)
{
	HwcHashedBatch *batch =
		&(HwcHashedBatch){.nrows = rows->n, .columns = rows->columns, .hashes = keys->hashes};
	HwcRowNumber found[HWC_BATCH_ROWS];
	HwcRowNumber missed[HWC_BATCH_ROWS];
	int nfound = 0;
	int nmissed;
	int nnew = 0;

	for (int i = 0; i < batch->nrows; i++)
	{
		if (nnew < rows->nnew && new_rows[nnew] == i)
			new_rows[nnew++] = nfound;
		found[nfound] = missed[i - nfound] = i;
		groups[nfound] = groups[i];
		nfound += groups[i] != HWC_NO_GROUP;
	}

	nmissed = batch->nrows - nfound;
	if (needs_only_first_rows(grouper))
		nmissed = hwc_groups_drop_repeats(&grouper->table, keys, missed, nmissed);
	if (grouper->spill == NULL)
		begin_spill(grouper);
	hwc_spill_write(grouper->spill, batch, missed, nmissed, 0, NULL);
	rows->columns =
		hwc_hashed_gather(batch, grouper->layout.nfields, found, nfound, &grouper->table.scratch)
			->columns;
	rows->n = nfound;
}

static void
group_rows(HwcGrouper *grouper, HwcColumn *columns, const HwcGroupKeys *keys)
{
	HwcGroupTable *table = &grouper->table;
	uint32 groups[HWC_BATCH_ROWS];
	HwcRowNumber new_rows[HWC_BATCH_ROWS];
	HwcGroupedRows rows = {columns, keys->n, groups, table->ngroups, 0, new_rows};
	int missed = hwc_groups_find(table, keys, room_for_groups(grouper), groups, new_rows);

	rows.nnew = (int) (table->ngroups - rows.first_new);
	if (missed > 0 && (grouper->spill || !grouper->is_closed))
		spill_missed(grouper, keys, &rows, groups, new_rows);
	if (rows.n > 0)
		grouper->consumer(grouper->arg, &rows);
	note_memory(grouper);
}

static void
group_run(HwcGrouper *grouper, HwcRun run)
{
	HwcHashedBatch *batch;
	HwcGroupKeys keys;

	while ((batch = hwc_hashed_decode(&grouper->layout, &run, &grouper->run_scratch)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		hwc_groups_prepare(&grouper->table, batch->columns, batch->nrows, batch->hashes,
						   &grouper->run_scratch, &keys);
		group_rows(grouper, batch->columns, &keys);
	}
}

/* Partitions the rest of the pass, if its rows come in no useful order and there are many. */
static void
consider_partitioning(HwcGrouper *grouper, const HwcGroupKeys *keys)
{
	const HwcGroupTable *table = &grouper->table;
	double total = grouper->depth > 0 ? (double) grouper->reader.size.rows : grouper->expected_rows;
	double rest = total - (double) grouper->rows_seen;
	Size row_size = grouper->layout.fixed_size + table->row_bytes / table->ngroups;
	Size bytes = (Size) Min(1.1 * rest * (double) row_size, (double) grouper->limit / 2.5);
	int repeats = 0;

	grouper->considered_partitioning = true;
	for (int i = 1; i < keys->n; i++)
		repeats += keys->hashes[i] == keys->hashes[i - 1];

	/* A buffer must hold several rows for each group, or fetching its slice gains nothing. */
	if (repeats > keys->n / 4 || rest < 4.0 * table->ngroups ||
		bytes < 4 * row_size * table->ngroups || row_size > MAX_PARTITIONED_ROW_BYTES)
		return;
	grouper->radix_bits =
		Min(pg_leftmost_one_pos64(bytes / MIN_PARTITION_BUFFER + 2), MAX_RADIX_BITS);
	grouper->partitioner = hwc_partitioner_create(&grouper->layout, 1 << grouper->radix_bits,
												  grouper->partition_memory, bytes);
}

static void
partition_rows(HwcGrouper *grouper, HwcColumn *columns, const HwcGroupKeys *keys)
{
	HwcPartitioner *partitioner = grouper->partitioner;
	int shift = 32 - pg_leftmost_one_pos32(partitioner->npartitions);
	uint32 hashes[HWC_BATCH_ROWS];
	HwcHashedBatch batch = {keys->n, columns, hashes};
	HwcRun run;

	/* Grouping a full buffer reuses the memory of "keys". */
	for (int i = 0; i < batch.nrows; i++)
		partitioner->targets[i] = (hashes[i] = keys->hashes[i]) >> shift;
	hwc_partitioner_feed(partitioner, &batch, hwc_all_rows, batch.nrows);
	while (hwc_partitioner_absorb(partitioner, &run) >= 0)
		group_run(grouper, run);
}

static bool
add_ascending(HwcGrouper *grouper, HwcColumn *columns, int n)
{
	HwcGroupTable *table = &grouper->table;
	uint32 groups[HWC_BATCH_ROWS];
	HwcRowNumber new_rows[HWC_BATCH_ROWS];
	HwcGroupedRows rows = {columns, n, groups, table->ngroups, 0, new_rows};

	for (int c = 0; c < table->nkept; c++)
		hwc_column_flatten(&columns[c], n, &grouper->scratch);
	if (!hwc_groups_find_ascending(table, columns, n, room_for_groups(grouper), groups, new_rows))
		return false;
	rows.nnew = (int) (table->ngroups - rows.first_new);
	grouper->consumer(grouper->arg, &rows);
	note_memory(grouper);
	return true;
}

static HwcGroupMap *
map_for(HwcGrouper *grouper, int kind)
{
	while (list_length(grouper->maps) <= kind)
	{
		MemoryContext caller = MemoryContextSwitchTo(grouper->scratch.owner);

		grouper->maps =
			lappend(grouper->maps, hwc_group_map_create(&grouper->table, grouper->key_types));
		MemoryContextSwitchTo(caller);
	}
	return list_nth(grouper->maps, kind);
}

static void
reset_maps(HwcGrouper *grouper)
{
	ListCell *cell;

	foreach(cell, grouper->maps)
		hwc_group_map_reset(lfirst(cell));
	grouper->map_bytes = 0;
}

/* For the rest of the pass, so that the maps' memory does not make the table spill. */
static void
give_up_maps(HwcGrouper *grouper)
{
	reset_maps(grouper);
	grouper->is_crowded = true;
}

/* Has the table find the rows that the map does not know.  False if it may lack the room. */
static bool
find_strangers(HwcGrouper *grouper, HwcGroupMap *map, HwcMappedRows *mapped,
			   const HwcColumn *columns, HwcRowNumber *new_rows)
{
	HwcGroupTable *table = &grouper->table;
	HwcColumn *kept = hwc_scratch_array(&grouper->scratch, HwcColumn, table->nkept);
	uint32 first_new = table->ngroups;
	int n = mapped->nstrangers;
	uint32 groups[HWC_BATCH_ROWS];
	uint32 room = room_for_groups(grouper);
	HwcGroupKeys keys;

	if (grouper->is_closed ? room_within_limit(grouper) == 0 : room < (uint32) n)
		return false;
	for (int c = 0; c < table->nkept; c++)
		kept[c] = hwc_column_gather(&columns[c], mapped->strangers, n, &grouper->scratch);
	hwc_groups_prepare(table, kept, n, NULL, &grouper->scratch, &keys);
	hwc_groups_find(table, &keys, room, groups, new_rows);

	hwc_group_map_learn(map, mapped, groups);
	for (uint32 i = 0; i < table->ngroups - first_new; i++)
		new_rows[i] = mapped->strangers[new_rows[i]];
	return true;
}

static bool
add_through_map(HwcGrouper *grouper, HwcGroupMap *map, HwcColumn *columns, int n)
{
	HwcGroupTable *table = &grouper->table;
	Size own_bytes = hwc_group_map_memory(map);
	Size used = hwc_groups_memory(table) + other_memory(grouper) - own_bytes;
	Size share = grouper->limit / MAP_SHARE;
	Size most_bytes = Min(share - Min(share, grouper->map_bytes - own_bytes),
						  grouper->limit - Min(grouper->limit, used));
	HwcMappedRows mapped;
	HwcRowNumber new_rows[HWC_BATCH_ROWS];
	HwcGroupedRows rows = {columns, n, mapped.groups, table->ngroups, 0, new_rows};
	bool found = hwc_group_map_find(map, columns, n, most_bytes, &mapped);

	grouper->map_bytes += hwc_group_map_memory(map) - own_bytes;
	if (!found)
		return false;
	if (mapped.nstrangers > 0 && !find_strangers(grouper, map, &mapped, columns, new_rows))
	{
		give_up_maps(grouper);
		return false;
	}
	rows.nnew = (int) (table->ngroups - rows.first_new);
	grouper->consumer(grouper->arg, &rows);
	note_memory(grouper);
	return true;
}

/*
 * Numbers the rows' groups in the cheapest way that applies: by the order of their key, through a
 * map, by hashing, or once the table has outgrown the cache, by way of the partitions' buffers.
 */
static void
add_slice(HwcGrouper *grouper, int kind, HwcColumn *columns, int n, uint32 *hashes)
{
	HwcGroupTable *table = &grouper->table;
	const HwcCacheSizes *caches = hwc_cache_sizes();
	Size memory = hwc_groups_memory(table);
	HwcGroupKeys keys;

	grouper->rows_seen += n;
	if (table->ascending && add_ascending(grouper, columns, n))
		return;

	/* A partition has few of the keys, but its map would need their whole range. */
	if (grouper->partitioner == NULL && grouper->spill == NULL && !grouper->is_crowded &&
		!grouper->by_partition && add_through_map(grouper, map_for(grouper, kind), columns, n))
		return;
	if (grouper->map_bytes > 0 && room_for_groups(grouper) < (uint32) n)
		give_up_maps(grouper);

	hwc_groups_prepare(table, columns, n, hashes, &grouper->scratch, &keys);
	if (!grouper->considered_partitioning && grouper->spill == NULL && !table->ascending &&
		!grouper->never_spills && memory > Max(caches->last_level / 2, 8 * caches->l2))
		consider_partitioning(grouper, &keys);
	if (grouper->partitioner)
		partition_rows(grouper, columns, &keys);
	else
		group_rows(grouper, columns, &keys);
}

/*
 * Takes the rows a slice at a time, so that the aggregates' states cannot grow far beyond the limit
 * before it is checked again.
 */
static void
add_rows(HwcGrouper *grouper, int kind, const HwcColumn *input, int nrows, uint32 *hashes)
{
	for (int first = 0, n; first < nrows; first += n)
	{
		Size bytes_before = state_bytes(grouper);
		HwcColumn *columns;

		CHECK_FOR_INTERRUPTS();

		/* Once rows are spilled, no more states are made. */
		n = grouper->spill ? nrows - first : Min(nrows - first, grouper->slice_rows);
		hwc_scratch_reset(&grouper->scratch);
		columns = hwc_scratch_array(&grouper->scratch, HwcColumn, grouper->layout.nfields);
		for (int c = 0; c < grouper->layout.nfields; c++)
			columns[c] = n == nrows ? input[c]
									: hwc_column_gather(&input[c], hwc_all_rows + first, n,
														&grouper->scratch);
		add_slice(grouper, kind, columns, n, hashes ? hashes + first : NULL);
		if (grouper->spill == NULL)
			adapt_slice(grouper, n, bytes_before, Max(grouper->limit / 8, MIN_SLICE_BYTES));
	}
}

void
hwc_grouper_add(HwcGrouper *grouper, const HwcColumn *columns, int n)
{
	add_rows(grouper, 0, columns, n, NULL);
}

void
hwc_grouper_add_kind(HwcGrouper *grouper, int kind, const HwcColumn *columns, int n)
{
	add_rows(grouper, kind, columns, n, NULL);
}

void
hwc_grouper_append(HwcGrouper *grouper, HwcColumn *columns, int n, const bool *starts)
{
	Size bytes_before = state_bytes(grouper);
	uint32 groups[HWC_BATCH_ROWS];

	hwc_groups_append(&grouper->table, columns, n, starts, groups);
	grouper->consumer(grouper->arg, &(HwcGroupedRows){columns, n, groups, grouper->table.ngroups});
	adapt_slice(grouper, n, bytes_before, grouper->limit);
	note_memory(grouper);
}

static void
end_partitioning(HwcGrouper *grouper)
{
	if (grouper->partitioner)
		hwc_partitioner_free(grouper->partitioner);
	grouper->partitioner = NULL;
	grouper->considered_partitioning = false;
	hwc_buffer_release(grouper->partition_memory);
}

static void
group_buffered_rows(HwcGrouper *grouper)
{
	HwcRun run;

	while (grouper->partitioner && hwc_partitioner_drain(grouper->partitioner, &run) >= 0)
		group_run(grouper, run);
	note_memory(grouper);
	end_partitioning(grouper);
}

void
hwc_grouper_close(HwcGrouper *grouper)
{
	group_buffered_rows(grouper);
	grouper->is_closed = true;
}

void
hwc_grouper_finish(HwcGrouper *grouper)
{
	group_buffered_rows(grouper);
	reset_maps(grouper);

	if (grouper->spill)
	{
		PendingSpill *pending = palloc0(sizeof(PendingSpill));

		hwc_spill_finish(grouper->spill);
		grouper->stats->disk_bytes += hwc_spill_file_size(grouper->spill->file);
		pending->spill = grouper->spill;
		grouper->pending = lappend(grouper->pending, pending);
		grouper->spill = NULL;
	}
}

static void
pop_spill(HwcGrouper *grouper)
{
	PendingSpill *pending = llast(grouper->pending);

	hwc_spill_free(pending->spill);
	pfree(pending);
	grouper->pending = list_delete_last(grouper->pending);
}

static void
clear_groups(HwcGrouper *grouper)
{
	if (grouper->by_partition &&
		hwc_groups_memory(&grouper->table) <= Min(grouper->limit / 2, MAX_KEPT_TABLE_BYTES))
		hwc_groups_empty(&grouper->table);
	else
		hwc_groups_clear(&grouper->table);
	reset_maps(grouper);
	grouper->is_crowded = grouper->is_closed = false;
	grouper->rows_seen = 0;
}

bool
hwc_grouper_next_pass(HwcGrouper *grouper)
{
	HwcHashedBatch *batch;

	hwc_spill_reader_clear(&grouper->reader);
	while (grouper->reader.size.rows == 0)
	{
		PendingSpill *pending;

		if (grouper->pending == NIL)
			return false;
		pending = llast(grouper->pending);
		if (pending->next == pending->spill->npartitions)
		{
			pop_spill(grouper);
			hwc_spill_reader_clear(&grouper->reader);
			continue;
		}
		hwc_spill_reader_add(&grouper->reader, pending->spill->file,
							 &pending->spill->partitions[pending->next++]);
		grouper->depth = pending->spill->depth + 1;
	}

	clear_groups(grouper);
	while ((batch = hwc_spill_read(&grouper->reader)) != NULL)
		add_rows(grouper, 0, batch->columns, batch->nrows, batch->hashes);
	hwc_grouper_finish(grouper);
	return true;
}

void
hwc_grouper_reset(HwcGrouper *grouper)
{
	end_partitioning(grouper);
	if (grouper->spill)
		hwc_spill_free(grouper->spill);
	grouper->spill = NULL;
	hwc_spill_reader_clear(&grouper->reader);
	while (grouper->pending != NIL)
		pop_spill(grouper);
	clear_groups(grouper);
	hwc_scratch_release(&grouper->scratch);
	hwc_scratch_release(&grouper->run_scratch);
	grouper->depth = 0;
}
