/*
 * cutoff.c
 *	  Compares a batch's keys with the cutoff of a top-N sort.
 *
 * Integers, scaled numerics and floats are tested against a range, where they are stored if that is
 * possible.  Other values go to the comparator, once for each dictionary entry that a row has.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "kernel/bytes.h"
#include "kernel/key_bitmap.h"
#include "types/decimal.h"
#include "vector/cutoff.h"

#define ALL_INTEGERS ((HwcKeyBitmap){.min = PG_INT64_MIN, .max = PG_INT64_MAX})
#define NO_INTEGERS ((HwcKeyBitmap){.min = PG_INT64_MAX, .max = PG_INT64_MIN})

void
hwc_cutoff_init(HwcCutoff *cutoff)
{
	hwc_scratch_init(&cutoff->memory);
	cutoff->verdicts = hwc_entry_memo(sizeof(bool));
}

static bool
is_toasted(const HwcCutoff *cutoff, Datum value)
{
	return cutoff->storage.length == -1 && hwc_is_toasted(value);
}

void
hwc_cutoff_set(HwcCutoff *cutoff, Datum value, bool is_null)
{
	/* Each comparison would expand it again.  The last cutoff still holds. */
	if (!is_null && is_toasted(cutoff, value))
		return;
	hwc_scratch_reset(&cutoff->memory);
	hwc_entry_memo_forget(&cutoff->verdicts);
	cutoff->value = is_null ? (Datum) 0 : hwc_value_import(value, cutoff->storage, &cutoff->memory);
	cutoff->is_null = is_null;
	cutoff->is_set = true;
}

static bool
nulls_pass(const HwcCutoff *cutoff)
{
	return !cutoff->is_set ||
		   (cutoff->is_null ? cutoff->keeps_ties : cutoff->comparator->ssup_nulls_first);
}

/* Narrows a range to the integers that come before "last", or equal it if "inclusive". */
static HwcKeyBitmap
end_range_at(const HwcCutoff *cutoff, HwcKeyBitmap range, int64 last, bool inclusive)
{
	bool descending = cutoff->comparator->ssup_reverse;

	if (!inclusive && last == (descending ? PG_INT64_MAX : PG_INT64_MIN))
		return NO_INTEGERS;
	if (descending)
		range.min = Max(range.min, last + !inclusive);
	else
		range.max = Min(range.max, last - !inclusive);
	return range;
}

static int64
float_key(const HwcCutoff *cutoff, Datum value)
{
	return hwc_float_order(cutoff->storage.length == sizeof(float4) ? DatumGetFloat4(value)
																	: DatumGetFloat8(value));
}

/*
 * The integers of the values that may pass.  They are numerics at "scale" unless that is negative,
 * and otherwise order keys.
 */
static HwcKeyBitmap
passing_range(const HwcCutoff *cutoff, int scale)
{
	int128 scaled;
	int own_scale;

	if (!cutoff->is_set || cutoff->is_null)
		return cutoff->is_set && cutoff->comparator->ssup_nulls_first ? NO_INTEGERS : ALL_INTEGERS;
	if (cutoff->kind == HWC_KIND_SIGNED)
		return end_range_at(cutoff, ALL_INTEGERS, (int64) cutoff->value, cutoff->keeps_ties);
	if (scale < 0)
		return end_range_at(cutoff, ALL_INTEGERS,
							hwc_order_key(cutoff->type, cutoff->storage.length, cutoff->value),
							true);
	if (!hwc_decimal_from_numeric(cutoff->value, &scaled, &own_scale) || own_scale > scale ||
		!hwc_decimal_rescale(&scaled, scale - own_scale) || scaled != (int64) scaled)
		return ALL_INTEGERS;
	return end_range_at(cutoff, ALL_INTEGERS, (int64) scaled, cutoff->keeps_ties);
}

/* A column that was relabelled for the sort has the order keys of another order. */
static bool
has_order_keys(const HwcCutoff *cutoff)
{
	return cutoff->kind == cutoff->type->kind && hwc_has_order_keys(cutoff->type);
}

bool
hwc_cutoff_excludes(const HwcCutoff *cutoff, const HwcStoredColumn *stored)
{
	HwcKeyBitmap range;

	if (!has_order_keys(cutoff) || (stored->bounds.has_nulls && nulls_pass(cutoff)))
		return false;
	range = passing_range(cutoff, stored->form == HWC_STORED_DECIMAL ? stored->scale : -1);
	return Max(range.min, stored->bounds.min) > Min(range.max, stored->bounds.max);
}

/* The rows and what is known of them */
typedef struct Candidates
{
	const HwcRowNumber *rows;
	int n;
	bool are_final;
	const bool *nulls;
	HwcRowNumber *kept;
} Candidates;

static inline int64
integer_at(HwcPacked keys, int row)
{
	uint64 distance = keys.width > 0 ? hwc_load_int(keys.data + row * keys.width, keys.width) : 0;

	if (keys.width < (int) sizeof(int64))
		distance &= (UINT64CONST(1) << 8 * keys.width) - 1;
	return (int64) ((uint64) keys.base + distance);
}

/*
 * In "ORDER BY id DESC LIMIT 10" over ascending ids, every row beats the cutoff.  Ten of the
 * batch's last rows then make a better one.
 */
static HwcKeyBitmap
end_range_at_last_rows(const HwcCutoff *cutoff, HwcKeyBitmap range, HwcPacked keys,
					   Candidates candidates)
{
	bool descending = cutoff->comparator->ssup_reverse;
	int64 worst = descending ? PG_INT64_MAX : PG_INT64_MIN;
	int64 missing = cutoff->rows;

	for (int i = candidates.n - 1; i >= 0 && missing > 0; i--)
	{
		int64 key = integer_at(keys, candidates.rows[i]);

		if (candidates.nulls && candidates.nulls[candidates.rows[i]])
			continue;
		if (key < range.min || key > range.max)
			return range;
		worst = descending ? Min(worst, key) : Max(worst, key);
		missing--;
	}
	return missing > 0 ? range : end_range_at(cutoff, range, worst, true);
}

static int
select_in_range(const HwcCutoff *cutoff, HwcPacked keys, int scale, Candidates candidates)
{
	HwcKeyBitmap range = passing_range(cutoff, scale);
	const HwcRowNumber *rows = candidates.rows;
	int n = candidates.n;
	int count = 0;

	if (candidates.are_final && cutoff->rows > 0 && cutoff->rows <= n / 2)
		range = end_range_at_last_rows(cutoff, range, keys, candidates);
	if (candidates.nulls && nulls_pass(cutoff))
	{
		for (int i = 0; i < n; i++)
		{
			HwcRowNumber row = rows[i];
			int64 key = integer_at(keys, row);

			candidates.kept[count] = row;
			count += candidates.nulls[row] | (key >= range.min && key <= range.max);
		}
		return count;
	}
	if (range.min > range.max)
		return 0;
	if (rows[n - 1] - rows[0] == n - 1)
		return hwc_key_bitmap_select_range(&range, keys, rows, n, candidates.kept);
	return hwc_key_bitmap_select(&range, keys, rows, n, candidates.kept);
}

static HwcPacked
as_packed(const void *integers)
{
	return (HwcPacked){.data = integers, .width = sizeof(int64)};
}

static int
select_floats(const HwcCutoff *cutoff, const Datum *values, Candidates candidates)
{
	int64 keys[HWC_BATCH_ROWS];

	for (int i = 0; i < candidates.n; i++)
		keys[candidates.rows[i]] = float_key(cutoff, values[candidates.rows[i]]);
	return select_in_range(cutoff, as_packed(keys), -1, candidates);
}

/* A toasted value is left to the sort, which would otherwise expand it a second time. */
static inline bool
value_passes(const HwcCutoff *cutoff, Datum value)
{
	CHECK_FOR_INTERRUPTS();
	return is_toasted(cutoff, value) ||
		   ApplySortComparator(value, false, cutoff->value, cutoff->is_null, cutoff->comparator) <
			   (int) cutoff->keeps_ties;
}

static const bool *
judge_entries(HwcCutoff *cutoff, const HwcColumn *column, Candidates candidates)
{
	HwcNewEntries entries;
	bool *verdicts;

	hwc_entry_memo_visit(&cutoff->verdicts, column, candidates.rows, candidates.n, &entries);
	verdicts = cutoff->verdicts.results;
	for (int e = 0; e < entries.count; e++)
		verdicts[entries.codes[e]] = value_passes(cutoff, entries.values[e]);
	return verdicts;
}

static int
select_by_comparator(HwcCutoff *cutoff, const HwcColumn *column, Candidates candidates,
					 HwcScratch *scratch)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch->context);
	const bool *verdicts =
		hwc_entry_memo_suits(column) ? judge_entries(cutoff, column, candidates) : NULL;
	bool keeps_nulls = nulls_pass(cutoff);
	int count = 0;

	for (int i = 0; i < candidates.n; i++)
	{
		HwcRowNumber row = candidates.rows[i];

		candidates.kept[count] = row;
		if (hwc_is_null(column, row))
			count += keeps_nulls;
		else if (verdicts)
			count += verdicts[column->codes[row]];
		else
			count += value_passes(cutoff, column->values
											  ? column->values[row]
											  : column->dictionary->entries[column->codes[row]]);
	}
	MemoryContextSwitchTo(caller);
	return count;
}

int
hwc_cutoff_select(HwcCutoff *cutoff, HwcBatch *batch, int position, const HwcRowNumber *rows, int n,
				  bool are_final, HwcRowNumber *kept, HwcScratch *scratch)
{
	const HwcStoredColumn *stored = batch->peek ? batch->peek(batch, position) : NULL;
	const HwcColumn *column = &batch->columns[position];
	Candidates candidates = {.rows = rows, .n = n, .are_final = are_final, .kept = kept};
	bool is_signed = cutoff->kind == HWC_KIND_SIGNED;
	bool is_numeric = cutoff->kind == HWC_KIND_NUMERIC;

	if (stored && ((is_signed && stored->form == HWC_STORED_VALUE) ||
				   (is_numeric && stored->form == HWC_STORED_DECIMAL)))
	{
		candidates.nulls = stored->nulls;
		return select_in_range(cutoff, stored->integers, stored->scale, candidates);
	}

	if (batch->load)
		batch->load(batch, position, rows, n);
	candidates.nulls = column->nulls;
	if (is_signed && column->values)
		return select_in_range(cutoff, as_packed(column->values), 0, candidates);
	if (is_numeric && column->decimals && column->decimals->narrow)
		return select_in_range(cutoff, as_packed(column->decimals->narrow), column->decimals->scale,
							   candidates);
	if (cutoff->kind == HWC_KIND_FLOAT && column->values && has_order_keys(cutoff))
		return select_floats(cutoff, column->values, candidates);

	/* The sort compares numerics faster than their comparator does. */
	if (cutoff->is_set && (column->dictionary || (column->values && !is_numeric)))
		return select_by_comparator(cutoff, column, candidates, scratch);
	memmove(kept, rows, sizeof(HwcRowNumber) * n);
	return n;
}
