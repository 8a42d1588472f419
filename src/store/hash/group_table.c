/*
 * group_table.c
 *	  Open addressing over an array of group records.
 *
 * A record holds the keys' codes, their NULL bits, and the caller's state.  Where a code is
 * exact, comparing it is enough.  A uuid's two halves are exact codes.  Values that the codes do
 * not give back are in a packed row, which the record names by offset.  Slots are chosen by the
 * top bits of the hash, so partitioned input stays within a slice of them, and growing the table
 * reads and writes them in order.
 *
 * Input that arrives in hash order, from our own partitions or from a node below, fills
 * one slice of the slots while the table as a whole is still nearly empty.  So the slots
 * double when probes get long, and not only when half of them are taken.
 *
 * Tables are often stored in the order of an integer key.  While it ascends, a row
 * belongs to the last group or to a new one, so the slots are not built until it falls.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/uuid.h"

#include "kernel/cpu.h"
#include "kernel/flags.h"
#include "kernel/hash.h"
#include "machine/phase.h"
#include "store/hash/group_table.h"

#define MIN_SLOT_BITS 6
#define MAX_GROUPS ((uint32) 1 << 30)

/*
 * Probes count as long if the average row passes over a whole bucket.  In half-full slots few do.
 */
#define CROWDED_STEPS HWC_BUCKET_SLOTS

/* A record is fetched so many rows before it is needed. */
#define LOOKAHEAD 16

/* In a record, this follows the keys' codes. */
typedef struct RecordHeader
{
	uint32 null_mask;
	uint32 row; /* the packed row's offset, in units of 4 bytes */
} RecordHeader;

#define MAX_ROW_BYTES ((Size) 12 << 30)

void
hwc_groups_init(HwcGroupTable *table, HwcKey *keys, int nkeys, const HwcStorage *types, int nkept,
				Size state_size)
{
	HwcStorage *field_types = palloc(sizeof(HwcStorage) * nkept);
	int nfields = 0;

	*table = (HwcGroupTable){.nkeys = nkeys, .keys = keys, .nkept = nkept};
	table->field_of = palloc(sizeof(int) * nkept);
	for (int c = 0; c < nkept; c++)
	{
		bool is_own_code =
			c < nkeys && (keys[c].kind == HWC_KIND_SIGNED || keys[c].kind == HWC_KIND_UUID);

		table->field_of[c] = is_own_code ? -1 : nfields;
		if (table->field_of[c] >= 0)
			field_types[nfields++] = types[c];
	}
	hwc_layout_init(&table->layout, field_types, nfields, 0);
	table->code_of = palloc(sizeof(int) * nkeys);
	table->memos = palloc(sizeof(HwcEntryMemo) * nkeys);
	for (int k = 0; k < nkeys; k++)
	{
		table->memos[k] = hwc_entry_memo(sizeof(uint64));
		table->code_of[k] = table->ncodes;
		table->ncodes += keys[k].kind == HWC_KIND_UUID ? 2 : 1;
	}
	table->state_offset = sizeof(uint64) * table->ncodes + sizeof(RecordHeader);
	table->record_size = table->state_offset + MAXALIGN(state_size);

	table->slots = hwc_buffer_create();
	table->spare_slots = hwc_buffer_create();
	table->records = hwc_buffer_create();
	table->rows = hwc_buffer_create();
	hwc_scratch_init(&table->scratch);
	hwc_groups_clear(table);
}

static void
forget_groups(HwcGroupTable *table)
{
	table->ngroups = 0;
	table->ascending = table->nkeys == 1 && table->keys[0].kind == HWC_KIND_SIGNED;
	table->row_bytes = 0;
}

void
hwc_groups_empty(HwcGroupTable *table)
{
	if (table->ngroups > 0 && table->slot_bits > 0)
		memset(table->slots->data, 0, sizeof(HwcGroupSlot) << table->slot_bits);
	table->wanted_slot_bits = Max(table->slot_bits, MIN_SLOT_BITS);
	forget_groups(table);
}

void
hwc_groups_clear(HwcGroupTable *table)
{
	forget_groups(table);
	table->slot_bits = 0;
	table->wanted_slot_bits = MIN_SLOT_BITS;
	hwc_buffer_release(table->slots);
	hwc_buffer_release(table->records);
	hwc_buffer_release(table->rows);
	hwc_scratch_release(&table->scratch);
}

Size
hwc_groups_memory(const HwcGroupTable *table)
{
	return table->slots->size + table->ngroups * table->record_size + table->row_bytes;
}

/* Slots are at most half full. */
static int
bits_for(Size groups)
{
	return Max((int) pg_ceil_log2_64(2 * groups), MIN_SLOT_BITS);
}

uint32
hwc_groups_room(const HwcGroupTable *table, Size limit)
{
	Size per_group = table->record_size + table->row_bytes / Max(table->ngroups, 1);
	Size most = table->ngroups;

	/* While the slots double, the old ones are still there. */
	for (int bits = Max(table->wanted_slot_bits, bits_for(most)); most < MAX_GROUPS; bits++)
	{
		Size slots = (Size) 1 << bits;
		Size slot_bytes = slots * sizeof(HwcGroupSlot);

		if (slot_bytes + (bits > table->slot_bits ? slot_bytes / 2 : 0) + most * per_group > limit)
			break;
		most = Min(slots / 2, (limit - slot_bytes) / per_group);
		if (most < slots / 2)
			break;
	}
	if (table->row_bytes > MAX_ROW_BYTES)
		return 0;
	return most > table->ngroups ? most - table->ngroups : 0;
}

/* Adds a slot for a key that is known to be absent.  A bucket fills from its first slot on. */
static inline void
insert_slot(HwcGroupSlot *slots, int bits, HwcGroupSlot slot)
{
	Size s = hwc_home_slot(slot.hash, bits);
	Size taken = 0;

	while (unlikely(slots[s + HWC_BUCKET_SLOTS - 1].group != 0))
		s = (s + HWC_BUCKET_SLOTS) & (((Size) 1 << bits) - 1);
#pragma GCC unroll 4
	for (int i = 0; i < HWC_BUCKET_SLOTS - 1; i++)
		taken += slots[s + i].group != 0;
	slots[s + taken] = slot;
}

static void
grow_slots(HwcGroupTable *table, int bits)
{
	Size old_count = table->slot_bits > 0 ? (Size) 1 << table->slot_bits : 0;
	Size count = (Size) 1 << bits;
	HwcBuffer *buffer = table->spare_slots;
	const HwcGroupSlot *old = (const HwcGroupSlot *) table->slots->data;
	HwcGroupSlot *slots;

	hwc_buffer_reserve(buffer, count * sizeof(HwcGroupSlot));
	hwc_buffer_touch(buffer, count * sizeof(HwcGroupSlot), 0);
	slots = (HwcGroupSlot *) buffer->data;
	if (!buffer->mapped)
		memset(slots, 0, count * sizeof(HwcGroupSlot));
	for (Size first = 0; first < old_count; first += 1 << MIN_SLOT_BITS)
	{
		HwcGroupSlot taken[1 << MIN_SLOT_BITS];
		int ntaken = 0;

		CHECK_FOR_INTERRUPTS();
		for (Size i = 0; i < lengthof(taken); i++)
		{
			taken[ntaken] = old[first + i];
			ntaken += old[first + i].group != 0;
		}
		for (int i = 0; i < ntaken; i++)
			insert_slot(slots, bits, taken[i]);
	}
	hwc_buffer_release(table->slots);
	table->spare_slots = table->slots;
	table->slots = buffer;
	table->slot_bits = table->wanted_slot_bits = bits;
}

static void
reserve_slots(HwcGroupTable *table, uint32 groups)
{
	int bits = bits_for((Size) table->ngroups + groups);

	if (groups > 0)
		bits = Max(bits, table->wanted_slot_bits);
	if (bits > table->slot_bits)
		grow_slots(table, bits);
}

static void
reserve_records(HwcGroupTable *table, uint32 groups)
{
	Size wanted = ((Size) table->ngroups + groups) * table->record_size;

	if (wanted > table->records->size)
		hwc_buffer_reserve(table->records, 2 * wanted);
}

static void
split_uuids(const HwcColumn *column, int n, const uint64 **codes, HwcScratch *scratch)
{
	static const char zeros[UUID_LEN];
	uint64 *first = hwc_scratch_array(scratch, uint64, n);
	uint64 *second = hwc_scratch_array(scratch, uint64, n);

	for (int i = 0; i < n; i++)
	{
		const char *uuid = hwc_is_null(column, i) ? zeros : DatumGetPointer(column->values[i]);

		first[i] = HWC_LOAD_AS(uint64, uuid);
		second[i] = HWC_LOAD_AS(uint64, uuid + sizeof(uint64));
	}
	codes[0] = first;
	codes[1] = second;
}

void
hwc_groups_prepare(HwcGroupTable *table, HwcColumn *columns, int n, uint32 *hashes,
				   HwcScratch *flat, HwcGroupKeys *keys)
{
	HwcScratch *scratch = &table->scratch;

	hwc_scratch_reset(scratch);
	keys->columns = columns;
	keys->n = n;
	keys->null_masks = NULL;
	keys->exact = true;
	keys->hashes = hashes ? hashes : hwc_scratch_array(scratch, uint32, n);

	for (int k = 0; k < table->nkeys; k++)
	{
		const bool *nulls = columns[k].nulls;
		const uint64 **codes = &keys->codes[table->code_of[k]];
		HwcColumn given = columns[k];

		hwc_column_flatten(&columns[k], n, flat);
		if (hwc_kind_is_string(table->keys[k].kind) && hwc_entry_memo_suits(&given))
			*codes = hwc_key_codes_by_entry(&table->keys[k], &table->memos[k], &given, n,
											&keys->exact, scratch);
		else if (table->keys[k].kind == HWC_KIND_UUID)
			split_uuids(&columns[k], n, codes, scratch);
		else
			*codes = hwc_key_codes(&table->keys[k], &columns[k], n, &keys->exact, scratch);
		if (nulls && keys->null_masks == NULL)
			keys->null_masks = memset(hwc_scratch_array(scratch, uint32, n), 0, sizeof(uint32) * n);
		for (int i = 0; nulls && i < n; i++)
			keys->null_masks[i] |= (uint32) nulls[i] << k;
	}
	for (int c = table->nkeys; c < table->nkept; c++)
		hwc_column_flatten(&columns[c], n, flat);
	for (int c = 0; hashes == NULL && c < table->ncodes; c++)
		hwc_hash_column(keys->codes[c], n, table->keys[0].seed, c == 0, keys->hashes);
}

static inline RecordHeader *
header_of(char *record, int ncodes)
{
	return (RecordHeader *) (record + sizeof(uint64) * ncodes);
}

static inline char *
row_of(const HwcGroupTable *table, char *record)
{
	return table->rows->data + (Size) header_of(record, table->ncodes)->row * sizeof(uint32);
}

/*
 * Compares a row's keys with those of a group that has the same codes.  A group that this batch
 * has added has no packed row yet, so its values are read from its "first_row" in the batch.
 */
static bool
values_equal(HwcGroupTable *table, const HwcGroupKeys *keys, int row, char *record,
			 const HwcRowNumber *first_row)
{
	for (int k = 0; k < table->nkeys; k++)
	{
		const HwcColumn *column = &keys->columns[k];
		HwcKey *key = &table->keys[k];
		int field = table->field_of[k];
		bool isnull;
		Datum kept;

		if (field < 0 || hwc_kind_is_by_value(key->kind) || hwc_is_null(column, row))
			continue;
		kept = first_row ? column->values[*first_row]
						 : hwc_row_value(&table->layout, field, row_of(table, record), &isnull);
		if (!hwc_key_equal(key, column->values[row], kept))
			return false;
	}
	return true;
}

HWC_INLINE bool
codes_equal(const HwcGroupKeys *keys, int row, char *record, int ncodes)
{
	uint64 difference =
		header_of(record, ncodes)->null_mask ^ (keys->null_masks ? keys->null_masks[row] : 0);

	for (int c = 0; c < ncodes; c++)
		difference |= ((uint64 *) record)[c] ^ keys->codes[c][row];
	return difference == 0;
}

/* Lists the rows that have a group, or those that have none, and returns how many. */
HWC_INLINE int
list_rows(const uint32 *groups, int n, bool have_group, HwcRowNumber *rows)
{
	Size count = 0;

#pragma GCC unroll 4
	for (int i = 0; i < n; i++)
	{
		rows[count] = i;
		count += (groups[i] != HWC_NO_GROUP) == have_group;
	}
	return (int) count;
}

/*
 * Compares each row with the group that has its hash, and takes that away again if the keys differ.
 * Returns whether all rows are left with a group.
 */
HWC_INLINE bool
confirm_groups(HwcGroupTable *table, const HwcGroupKeys *keys, int ncodes, bool exact,
			   uint32 *groups)
{
	char *records = table->records->data;
	Size size = table->record_size;
	HwcRowNumber rows[HWC_BATCH_ROWS];
	int n = list_rows(groups, keys->n, true, rows);
	bool all = n == keys->n;

	for (int r = -LOOKAHEAD; r < n; r++)
	{
		if (r + LOOKAHEAD < n)
		{
			char *later = records + groups[rows[r + LOOKAHEAD]] * size;

			__builtin_prefetch(later, 1);
			__builtin_prefetch(later + size - 1, 1);
		}
		if (r >= 0 &&
			unlikely(!codes_equal(keys, rows[r], records + groups[rows[r]] * size, ncodes)))
		{
			groups[rows[r]] = HWC_NO_GROUP;
			all = false;
		}
	}
	for (int r = -LOOKAHEAD; !exact && r < n; r++)
	{
		if (r + LOOKAHEAD < n && groups[rows[r + LOOKAHEAD]] != HWC_NO_GROUP)
		{
			const char *later = row_of(table, records + groups[rows[r + LOOKAHEAD]] * size);

			__builtin_prefetch(later);
			__builtin_prefetch(later + 31);
		}
		if (r >= 0 && groups[rows[r]] != HWC_NO_GROUP &&
			unlikely(!values_equal(table, keys, rows[r], records + groups[rows[r]] * size, NULL)))
		{
			groups[rows[r]] = HWC_NO_GROUP;
			all = false;
		}
	}
	return all;
}

/*
 * The probing loops, which are separate so that the branches of each can be predicted.  The first
 * walks the slots for each row until one is free or has its hash.  The second confirms the groups
 * of the latter.  The rows that are left walk on, past what this batch has added, and a free slot
 * becomes their new group if there is room.  Callers pass constants for "ncodes" and "exact" in the
 * common cases.
 */
HWC_INLINE int
find_groups(HwcGroupTable *table, const HwcGroupKeys *keys, int ncodes, bool exact, uint32 room,
			uint32 *groups, HwcRowNumber *new_rows)
{
	HwcGroupSlot *slots = (HwcGroupSlot *) table->slots->data;
	char *records = table->records->data;
	const uint32 *hashes = keys->hashes;
	Size size = table->record_size;
	Size mask = ((Size) 1 << table->slot_bits) - 1;
	uint32 first_new = table->ngroups;
	uint32 next = first_new;
	uint32 places[HWC_BATCH_ROWS];
	HwcRowNumber rows[HWC_BATCH_ROWS];
	Size steps =
		HWC_BUCKET_SLOTS * hwc_walk_slots(slots, table->slot_bits, hashes, keys->n, places, groups);
	int missed = 0;

	if (confirm_groups(table, keys, ncodes, exact, groups))
		return 0;
	for (int r = 0, n = list_rows(groups, keys->n, false, rows); r < n; r++)
	{
		int i = rows[r];
		uint32 group;
		Size s;

		for (s = places[i]; (group = slots[s].group - 1) != HWC_NO_GROUP; s = (s + 1) & mask)
		{
			char *record = records + group * size;

			if (slots[s].hash != hashes[i])
				steps++;
			else if (codes_equal(keys, i, record, ncodes) &&
					 (exact ||
					  values_equal(table, keys, i, record,
								   group >= first_new ? &new_rows[group - first_new] : NULL)))
				break;
		}

		if (group == HWC_NO_GROUP && next - first_new < room)
		{
			char *record = records + next * size;

			for (int c = 0; c < ncodes; c++)
				((uint64 *) record)[c] = keys->codes[c][i];
			*header_of(record, ncodes) =
				(RecordHeader){.null_mask = keys->null_masks ? keys->null_masks[i] : 0};
			new_rows[next - first_new] = i;
			group = next++;
			slots[s] = (HwcGroupSlot){.hash = hashes[i], .group = next};
		}
		missed += group == HWC_NO_GROUP;
		groups[i] = group;
	}
	if (next > first_new && steps > (Size) CROWDED_STEPS * Max(keys->n, HWC_BATCH_ROWS / 4) &&
		((Size) 1 << table->slot_bits) < (Size) 2 * MAX_GROUPS)
		table->wanted_slot_bits = table->slot_bits + 1;
	table->ngroups = next;
	return missed;
}

static inline int64 *
integer_key_of(const HwcGroupTable *table, uint32 group)
{
	return (int64 *) (table->records->data + group * table->record_size);
}

/* Enters the groups so far into the slots.  hwc_groups_room() has allowed for their memory. */
static void
stop_ascending(HwcGroupTable *table)
{
	HwcGroupSlot *slots = (HwcGroupSlot *) table->slots->data;

	table->ascending = false;
	for (uint32 first = 0; first < table->ngroups; first += HWC_BATCH_ROWS)
	{
		int n = (int) Min(table->ngroups - first, HWC_BATCH_ROWS);
		uint64 codes[HWC_BATCH_ROWS];
		uint32 hashes[HWC_BATCH_ROWS];

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < n; i++)
			codes[i] = *integer_key_of(table, first + i);
		hwc_hash_column(codes, n, table->keys[0].seed, true, hashes);
		for (int i = 0; i < n; i++)
			insert_slot(slots, table->slot_bits, (HwcGroupSlot){hashes[i], first + i + 1});
	}
}

static int
find_hashed(HwcGroupTable *table, const HwcGroupKeys *keys, uint32 room, uint32 *groups,
			HwcRowNumber *new_rows)
{
	reserve_slots(table, room);
	if (table->ascending)
		stop_ascending(table);

	if (keys->exact && table->ncodes == 1)
		return find_groups(table, keys, 1, true, room, groups, new_rows);
	if (keys->exact && table->ncodes == 2)
		return find_groups(table, keys, 2, true, room, groups, new_rows);
	if (keys->exact && table->ncodes == 3)
		return find_groups(table, keys, 3, true, room, groups, new_rows);
	return find_groups(table, keys, table->ncodes, keys->exact, room, groups, new_rows);
}

static void
keep_values(HwcGroupTable *table, const HwcColumn *columns, uint32 first,
			const HwcRowNumber *new_rows, int n)
{
	HwcColumn *fields = hwc_scratch_array(&table->scratch, HwcColumn, table->layout.nfields);
	uint32 sizes[HWC_BATCH_ROWS];
	char *rows[HWC_BATCH_ROWS];
	Size end = table->row_bytes;

	for (int c = 0; c < table->nkept; c++)
		if (table->field_of[c] >= 0)
			fields[table->field_of[c]] = columns[c];
	hwc_rows_measure(&table->layout, fields, new_rows, n, sizes);
	for (int i = 0; i < n; i++)
		end += sizes[i];
	if (end / sizeof(uint32) > PG_UINT32_MAX)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("grouping keys take more than 16 GB")));
	if (end > table->rows->size)
		hwc_buffer_reserve(table->rows, 2 * end);

	for (int i = 0; i < n; table->row_bytes += sizes[i++])
	{
		char *record = table->records->data + (first + i) * table->record_size;

		header_of(record, table->ncodes)->row = table->row_bytes / sizeof(uint32);
		rows[i] = table->rows->data + table->row_bytes;
	}
	hwc_rows_encode(&table->layout, fields, new_rows, n, rows);
}

/* Gives the groups from "first" on their empty states and their kept values. */
static void
complete_new_groups(HwcGroupTable *table, const HwcColumn *columns, uint32 first,
					const HwcRowNumber *new_rows)
{
	Size size = table->record_size;
	Size state_size = size - table->state_offset;
	char *start = table->records->data + first * size + table->state_offset;
	Size count = table->ngroups - first;

	if (state_size > HWC_CACHE_LINE)
		for (Size g = 0; g < count; g++)
			memset(start + g * size, 0, state_size);
	else
		for (Size word = 0; word < state_size; word += sizeof(uint64))
#pragma GCC unroll 4
			for (Size g = 0; g < count; g++)
				*(uint64 *) (start + g * size + word) = 0;
	if (table->layout.nfields > 0)
		keep_values(table, columns, first, new_rows, (int) (table->ngroups - first));
}

int
hwc_groups_find(HwcGroupTable *table, const HwcGroupKeys *keys, uint32 room, uint32 *groups,
				HwcRowNumber *new_rows)
{
	uint32 first_new = table->ngroups;
	int missed;

	hwc_mark_phase(HWC_PHASE_BUILD);
	room = Min(room, (uint32) keys->n);
	reserve_records(table, room);
	missed = find_hashed(table, keys, room, groups, new_rows);

	if (table->ngroups > first_new)
		complete_new_groups(table, keys->columns, first_new, new_rows);
	return missed;
}

static bool
rows_equal(HwcGroupTable *table, const HwcGroupKeys *keys, HwcRowNumber row, HwcRowNumber other)
{
	uint64 difference = keys->null_masks ? keys->null_masks[row] ^ keys->null_masks[other] : 0;

	for (int c = 0; c < table->ncodes; c++)
		difference |= keys->codes[c][row] ^ keys->codes[c][other];
	return difference == 0 && (keys->exact || values_equal(table, keys, row, NULL, &other));
}

int
hwc_groups_drop_repeats(HwcGroupTable *table, const HwcGroupKeys *keys, HwcRowNumber *rows, int n)
{
	HwcRowNumber latest[2 * HWC_BATCH_ROWS] = {0}; /* a row plus one, by its hash */
	int nkept = 0;

	for (int r = 0; r < n; r++)
	{
		HwcRowNumber row = rows[r];
		HwcRowNumber *place = &latest[keys->hashes[row] % lengthof(latest)];
		HwcRowNumber other = *place - (*place > 0);

		if (keys->hashes[other] == keys->hashes[row] && *place > 0 &&
			rows_equal(table, keys, row, other))
			continue;
		*place = row + 1;
		rows[nkept++] = row;
	}
	return nkept;
}

bool
hwc_groups_find_ascending(HwcGroupTable *table, const HwcColumn *columns, int n, uint32 room,
						  uint32 *groups, HwcRowNumber *new_rows)
{
	const int64 *values = (const int64 *) columns[0].values;
	uint32 first_new = table->ngroups;
	int64 last = first_new > 0 ? *integer_key_of(table, first_new - 1) : PG_INT64_MIN;
	bool rises[HWC_BATCH_ROWS];
	uint32 group = first_new - 1;
	uint32 nnew;

	hwc_mark_phase(HWC_PHASE_BUILD);
	if (columns[0].nulls || !hwc_flag_rises(values, n, last, rises))
		return false;
	rises[0] |= first_new == 0;
	if ((nnew = hwc_flags_select(rises, n, new_rows)) > room)
		return false;
#pragma GCC unroll 4
	for (int i = 0; i < n; i++)
		groups[i] = group += rises[i];
	if (nnew == 0)
		return true;

	reserve_records(table, nnew);
	for (uint32 i = 0; i < nnew; i++)
	{
		int64 *record = integer_key_of(table, first_new + i);

		*record = values[new_rows[i]];
		*header_of((char *) record, 1) = (RecordHeader){0};
	}
	table->ngroups += nnew;
	hwc_scratch_reset(&table->scratch);
	complete_new_groups(table, columns, first_new, new_rows);
	return true;
}

void
hwc_groups_append(HwcGroupTable *table, const HwcColumn *columns, int n, const bool *starts,
				  uint32 *groups)
{
	HwcRowNumber new_rows[HWC_BATCH_ROWS];
	uint32 first_new = table->ngroups;
	uint32 nnew = 0;

	hwc_mark_phase(HWC_PHASE_BUILD);
	for (int i = 0; i < n; i++)
	{
		if (starts[i] || first_new + i == 0)
			new_rows[nnew++] = i;
		groups[i] = first_new + nnew - 1;
	}
	if (nnew == 0)
		return;

	reserve_records(table, nnew);
	for (uint32 i = 0; i < nnew; i++)
	{
		char *record = table->records->data + (first_new + i) * table->record_size;
		uint32 null_mask = 0;

		/* Without searches, only keys that are their own codes are read from a record. */
		for (int k = 0; k < table->nkeys; k++)
		{
			uint64 *codes = (uint64 *) record + table->code_of[k];
			bool isnull = hwc_is_null(&columns[k], new_rows[i]);

			*codes = columns[k].values[new_rows[i]];
			if (table->keys[k].kind == HWC_KIND_UUID && !isnull)
				memcpy(codes, DatumGetPointer(*codes), UUID_LEN);
			null_mask |= isnull ? 1U << k : 0;
		}
		*header_of(record, table->ncodes) = (RecordHeader){null_mask};
	}
	table->ngroups += nnew;
	hwc_scratch_reset(&table->scratch);
	complete_new_groups(table, columns, first_new, new_rows);
}

HwcColumn
hwc_groups_column(const HwcGroupTable *table, int column, uint32 first, int n, HwcScratch *scratch)
{
	char *record = table->records->data + first * table->record_size;
	HwcColumn result;
	bool any_null = false;

	if (table->field_of[column] >= 0)
	{
		char *rows[HWC_BATCH_ROWS];

		for (int i = 0; i < n; i++, record += table->record_size)
			rows[i] = row_of(table, record);
		return hwc_rows_decode(&table->layout, table->field_of[column], rows, n, scratch);
	}

	result = (HwcColumn){hwc_scratch_array(scratch, Datum, n), hwc_scratch_array(scratch, bool, n)};
	for (int i = 0; i < n; i++, record += table->record_size)
	{
		const uint64 *codes = (const uint64 *) record + table->code_of[column];

		result.values[i] =
			table->keys[column].kind == HWC_KIND_UUID ? PointerGetDatum(codes) : *codes;
		any_null |= result.nulls[i] = header_of(record, table->ncodes)->null_mask >> column & 1;
	}
	return (HwcColumn){result.values, any_null ? result.nulls : NULL};
}
