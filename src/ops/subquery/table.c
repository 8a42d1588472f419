/*
 * table.c
 *	  A subquery's rows by key, as far as they fit in memory.
 *
 * Most keys are integers that lie close together.  Those are looked up by their position in a
 * "window", which grows with the keys until it would be too large or too sparse.  All other keys go
 * into a group table.  The window stops growing with the first integer that it leaves out, so each
 * key has only one place.
 *
 * Where there are values, a key has an "entry": HWC_NO_ROW, HWC_SEVERAL_ROWS, or where its row is.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "ops/subquery/table.h"

/* The window consists of "stretches" of 32 integers, which is one word of a bitmap. */
#define STRETCH_BITS 5
#define STRETCH_MASK ((1 << STRETCH_BITS) - 1)

/* A window may take this much in any case, and beyond it what a hash table would for each row. */
#define SMALL_WINDOW_BYTES (16 << 10)
#define WINDOW_BYTES_PER_ROW 48

/* Entries from here on give a row's offset, in units of 4 bytes. */
#define FIRST_ROW_ENTRY (HWC_SEVERAL_ROWS + 1)
#define MAX_ROW_BYTES ((Size) 8 << 30)

static inline bool
has_values(const HwcKeyTable *table)
{
	return table->values->nfields > 0;
}

static inline Size
stretch_bytes(const HwcKeyTable *table)
{
	return has_values(table) ? sizeof(uint32) << STRETCH_BITS : sizeof(uint32);
}

void
hwc_key_table_init(HwcKeyTable *table, HwcKey *keys, int nkeys, const HwcStorage *types,
				   const HwcRowLayout *values, double expected_rows)
{
	*table = (HwcKeyTable){
		.values = values, .expected_rows = expected_rows, .rows = hwc_buffer_create()};
	hwc_groups_init(&table->groups, keys, nkeys, types, nkeys,
					has_values(table) ? sizeof(uint32) : 0);
	hwc_scratch_init(&table->scratch);
	hwc_key_table_clear(table);
}

void
hwc_key_table_clear(HwcKeyTable *table)
{
	if (table->window)
		pfree(table->window);
	table->window = NULL;
	table->nstretches = 0;
	table->window_may_grow =
		table->groups.nkeys == 1 && table->groups.keys[0].kind == HWC_KIND_SIGNED;
	table->rows_seen = 0;
	table->is_full = false;
	table->row_bytes = 0;
	hwc_groups_clear(&table->groups);
	hwc_buffer_release(table->rows);
	hwc_scratch_release(&table->scratch);
}

Size
hwc_key_table_memory(const HwcKeyTable *table)
{
	return table->nstretches * stretch_bytes(table) + hwc_groups_memory(&table->groups) +
		   table->row_bytes;
}

/* How many stretches the window may have.  While it grows, the old one is still there. */
static int64
most_stretches(const HwcKeyTable *table, Size limit)
{
	Size room = (limit - Min(limit, hwc_key_table_memory(table))) / 2;
	double worthwhile = WINDOW_BYTES_PER_ROW * Max(table->expected_rows, (double) table->rows_seen);

	return (int64) Min(Max(worthwhile, SMALL_WINDOW_BYTES), (double) Min(room, MaxAllocSize)) /
		   (int64) stretch_bytes(table);
}

static void
move_window(HwcKeyTable *table, int64 first, int64 last)
{
	Size size = stretch_bytes(table);
	char *window = MemoryContextAllocZero(table->scratch.owner, (last - first + 1) * size);

	if (table->window)
	{
		memcpy(window + (table->first_stretch - first) * size, table->window,
			   table->nstretches * size);
		pfree(table->window);
	}
	table->window = (uint32 *) window;
	table->first_stretch = first;
	table->nstretches = last - first + 1;
}

static void
widen_window(HwcKeyTable *table, const HwcColumn *keys, int n, Size limit)
{
	int64 old_first = table->window ? table->first_stretch : PG_INT64_MAX;
	int64 old_last = table->window ? old_first + (int64) table->nstretches - 1 : PG_INT64_MIN;
	int64 first = old_first;
	int64 last = old_last;
	int64 spare;

	for (int i = 0; i < n; i++)
		if (!hwc_is_null(keys, i))
		{
			first = Min(first, (int64) keys->values[i] >> STRETCH_BITS);
			last = Max(last, (int64) keys->values[i] >> STRETCH_BITS);
		}
	if (first == old_first && last == old_last)
		return;
	spare = most_stretches(table, limit) - (last - first + 1);
	if (spare < 0)
	{
		table->window_may_grow = false;
		return;
	}

	/* Keys that ascend or descend would otherwise move the window for each batch. */
	spare = Min(spare, last - first) / 2;
	move_window(table, first < old_first ? Max(first - spare, PG_INT64_MIN >> STRETCH_BITS) : first,
				last > old_last ? Min(last + spare, PG_INT64_MAX >> STRETCH_BITS) : last);
}

/* Gives each row's position in the window.  Lists the rows that have none, and returns how many. */
static int
place_in_window(const HwcKeyTable *table, const HwcColumn *keys, int n, uint64 *positions,
				HwcRowNumber *outside)
{
	uint64 start = (uint64) table->first_stretch << STRETCH_BITS;
	uint64 size = table->nstretches << STRETCH_BITS;
	int noutside = 0;

	for (int i = 0; i < n; i++)
	{
		bool is_outside = keys->values[i] - start >= size || hwc_is_null(keys, i);

		positions[i] = is_outside ? size : keys->values[i] - start;
		outside[noutside] = i;
		noutside += is_outside;
	}
	return noutside;
}

static inline bool
is_in_window(const HwcKeyTable *table, uint64 position)
{
	return position < table->nstretches << STRETCH_BITS;
}

static void
prepare_keys(HwcKeyTable *table, const HwcColumn *columns, const HwcRowNumber *rows, int n,
			 HwcGroupKeys *keys)
{
	HwcColumn *gathered = hwc_scratch_array(&table->scratch, HwcColumn, table->groups.nkeys);

	for (int k = 0; k < table->groups.nkeys; k++)
		gathered[k] = hwc_column_gather(&columns[k], rows, n, &table->scratch);
	hwc_groups_prepare(&table->groups, gathered, n, NULL, &table->scratch, keys);
}

const uint32 *
hwc_key_table_hash(HwcKeyTable *table, const HwcColumn *keys, const HwcRowNumber *rows, int n)
{
	HwcGroupKeys prepared;

	hwc_scratch_reset(&table->scratch);
	prepare_keys(table, keys, rows, n, &prepared);
	return prepared.hashes;
}

/* groups[rows[i]] becomes that row's group, if it has one.  Up to "room" are added. */
static void
find_groups(HwcKeyTable *table, const HwcColumn *columns, const HwcRowNumber *rows, int n,
			uint32 room, uint32 *groups)
{
	HwcGroupKeys keys;
	uint32 found[HWC_BATCH_ROWS];
	HwcRowNumber new_rows[HWC_BATCH_ROWS];

	if (n == 0 || (room == 0 && table->groups.ngroups == 0))
		return;
	prepare_keys(table, columns, rows, n, &keys);
	hwc_groups_find(&table->groups, &keys, room, found, new_rows);
	for (int i = 0; i < n; i++)
		groups[rows[i]] = found[i];
}

/* NULL if the key has neither a position nor a group. */
static inline uint32 *
entry_of(const HwcKeyTable *table, uint64 position, const uint32 *group)
{
	if (is_in_window(table, position))
		return &table->window[position];
	if (*group == HWC_NO_GROUP)
		return NULL;
	return (uint32 *) (table->groups.records->data + *group * table->groups.record_size +
					   table->groups.state_offset);
}

/* The entries that say HWC_ONE_ROW are those of the listed rows, and get their offsets. */
static void
store_values(HwcKeyTable *table, const HwcColumn *values, const HwcRowNumber *rows,
			 uint32 *const *entries, int n)
{
	uint32 sizes[HWC_BATCH_ROWS];
	char *places[HWC_BATCH_ROWS];
	Size end = table->row_bytes;

	hwc_rows_measure(table->values, values, rows, n, sizes);
	for (int i = 0; i < n; i++)
		end += sizes[i];
	if (end > table->rows->size)
		hwc_buffer_reserve(table->rows, 2 * end);
	for (int i = 0; i < n; table->row_bytes += sizes[i++])
	{
		if (*entries[i] == HWC_ONE_ROW)
			*entries[i] = FIRST_ROW_ENTRY + table->row_bytes / sizeof(uint32);
		places[i] = table->rows->data + table->row_bytes;
	}
	hwc_rows_encode(table->values, values, rows, n, places);
}

static int
add_rows(HwcKeyTable *table, const HwcColumn *values, const uint64 *positions, const uint32 *groups,
		 int n, HwcRowNumber *rejected)
{
	HwcRowNumber new_rows[HWC_BATCH_ROWS];
	uint32 *new_entries[HWC_BATCH_ROWS];
	int nnew = 0;
	int nrejected = 0;

	for (int i = 0; i < n; i++)
	{
		uint32 *entry = entry_of(table, positions[i], &groups[i]);

		if (entry == NULL || (*entry == HWC_NO_ROW && table->is_full))
			rejected[nrejected++] = i;
		else if (*entry != HWC_NO_ROW)
			*entry = HWC_SEVERAL_ROWS;
		else
		{
			*entry = HWC_ONE_ROW;
			new_entries[nnew] = entry;
			new_rows[nnew++] = i;
		}
	}
	if (nnew > 0)
		store_values(table, values, new_rows, new_entries, nnew);
	return nrejected;
}

static int
add_members(HwcKeyTable *table, const uint64 *positions, const uint32 *groups, int n,
			HwcRowNumber *rejected)
{
	int nrejected = 0;

	for (int i = 0; i < n; i++)
		if (is_in_window(table, positions[i]))
			table->window[positions[i] >> STRETCH_BITS] |= 1U << (positions[i] & STRETCH_MASK);
		else if (groups[i] == HWC_NO_GROUP)
			rejected[nrejected++] = i;
	return nrejected;
}

/* How many groups may be added, each of which may bring a row of values. */
static uint32
room_for_groups(const HwcKeyTable *table, Size limit)
{
	Size others = hwc_key_table_memory(table) - hwc_groups_memory(&table->groups);

	return table->is_full ? 0 : hwc_groups_room(&table->groups, limit - Min(limit, others));
}

int
hwc_key_table_add(HwcKeyTable *table, const HwcColumn *columns, int n, Size limit,
				  HwcRowNumber *rejected)
{
	uint64 positions[HWC_BATCH_ROWS];
	HwcRowNumber outside[HWC_BATCH_ROWS];
	uint32 groups[HWC_BATCH_ROWS];
	int noutside;
	int nrejected;

	hwc_scratch_reset(&table->scratch);
	table->rows_seen += n;
	if (table->window_may_grow && !table->is_full)
		widen_window(table, columns, n, limit);
	noutside = place_in_window(table, columns, n, positions, outside);
	memset(groups, 0xFF, sizeof(uint32) * n); /* HWC_NO_GROUP */
	find_groups(table, columns, outside, noutside, room_for_groups(table, limit), groups);
	nrejected = has_values(table)
					? add_rows(table, columns + table->groups.nkeys, positions, groups, n, rejected)
					: add_members(table, positions, groups, n, rejected);
	table->is_full |=
		nrejected > 0 || hwc_key_table_memory(table) > limit || table->row_bytes > MAX_ROW_BYTES;
	return nrejected;
}

void
hwc_key_table_find(HwcKeyTable *table, const HwcColumn *keys, int n, uint8 *matches, char **rows)
{
	uint64 positions[HWC_BATCH_ROWS];
	HwcRowNumber outside[HWC_BATCH_ROWS];
	uint32 groups[HWC_BATCH_ROWS];

	hwc_scratch_reset(&table->scratch);
	memset(groups, 0xFF, sizeof(uint32) * n); /* HWC_NO_GROUP */
	find_groups(table, keys, outside, place_in_window(table, keys, n, positions, outside), 0,
				groups);
	for (int i = 0; !has_values(table) && i < n; i++)
		matches[i] =
			is_in_window(table, positions[i])
				? table->window[positions[i] >> STRETCH_BITS] >> (positions[i] & STRETCH_MASK) & 1
				: groups[i] != HWC_NO_GROUP;
	for (int i = 0; has_values(table) && i < n; i++)
	{
		const uint32 *entry = entry_of(table, positions[i], &groups[i]);

		if (entry == NULL || *entry < FIRST_ROW_ENTRY)
			matches[i] = entry ? *entry : HWC_NO_ROW;
		else
		{
			matches[i] = HWC_ONE_ROW;
			rows[i] = table->rows->data + (Size) (*entry - FIRST_ROW_ENTRY) * sizeof(uint32);
		}
	}
}
