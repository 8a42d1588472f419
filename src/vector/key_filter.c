/*
 * key_filter.c
 *	  Applies a join's range, bitmap or Bloom filter.
 *
 * What happens to a row with a NULL key does not matter: the join drops it too.  Nothing here can
 * raise an error, whatever the keys are.
 */
#include "postgres.h"

#include "kernel/hash.h"
#include "vector/cutoff.h"
#include "vector/key_filter.h"
#include "vector/stored.h"

void
hwc_key_filter_init(HwcKeyFilter *filter, HwcJoinKeys keys)
{
	*filter = (HwcKeyFilter){.keys = keys, .verdicts = hwc_entry_memo(sizeof(bool))};
}

void
hwc_key_filter_clear(HwcKeyFilter *filter)
{
	hwc_entry_memo_forget(&filter->verdicts);
	filter->active = false;
	filter->generation++;
	filter->integers = (HwcKeyBitmap){0};
	filter->bloom = NULL;
	filter->bloom_words = 0;
	filter->list_keys = NULL;
}

bool
hwc_key_filter_respects(const HwcKeyFilter *filter, int k, HwcKind equality)
{
	/* Values of these kinds are equal only if they are identical. */
	if (equality == HWC_KIND_SIGNED || equality == HWC_KIND_UUID || equality == HWC_KIND_BYTES)
		return true;
	return filter->exprs == NULL && k < filter->keys.nkeys && filter->keys.keys[k].kind == equality;
}

static const HwcColumn *
load(HwcBatch *batch, int column, const HwcRowNumber *rows, int n)
{
	if (batch->load)
		batch->load(batch, column, rows, n);
	return &batch->columns[column];
}

static int
select_integers(const HwcKeyFilter *filter, HwcBatch *batch, int position, const HwcRowNumber *rows,
				int n, HwcRowNumber *kept, HwcScratch *scratch)
{
	const HwcStoredColumn *stored = batch->peek ? batch->peek(batch, position) : NULL;
	HwcPacked keys;

	if (stored && stored->form == HWC_STORED_VALUE)
		keys = stored->integers;
	else
	{
		const HwcColumn *column = load(batch, position, rows, n);
		Datum *values = column->values;

		if (values == NULL)
		{
			HwcColumn flat = hwc_column_gather(column, rows, n, scratch);

			hwc_column_flatten(&flat, n, scratch);
			values = hwc_scratch_array(scratch, Datum, HWC_BATCH_ROWS);
			for (int i = 0; i < n; i++)
				values[rows[i]] = flat.values[i];
		}
		keys = (HwcPacked){.data = (const char *) values, .width = sizeof(Datum)};
	}
	if (rows[n - 1] - rows[0] == n - 1)
		return hwc_key_bitmap_select_range(&filter->integers, keys, rows, n, kept);
	return hwc_key_bitmap_select(&filter->integers, keys, rows, n, kept);
}

/* columns[k] is flat, and holds key k of the given rows. */
static int
select_by_bloom(const HwcKeyFilter *filter, const HwcColumn *columns, const HwcRowNumber *rows,
				int n, HwcRowNumber *kept, HwcScratch *scratch)
{
	uint32 hashes[HWC_BATCH_ROWS];

	/* The join detoasts the keys anyway, and a second time costs more than the filter saves. */
	for (int k = 0; k < filter->keys.nkeys; k++)
		if (hwc_key_is_toasted(&filter->keys.keys[k], &columns[k], n))
		{
			memmove(kept, rows, sizeof(HwcRowNumber) * n);
			return n;
		}
	hwc_join_keys_hash(&filter->keys, columns, n, hashes, scratch);
	return hwc_bloom_select(filter->bloom, filter->bloom_words, hashes, rows, n, kept);
}

/* Asks the Bloom filter once for each entry of a lone key's dictionary. */
static int
select_by_entry(HwcKeyFilter *filter, const HwcColumn *column, const HwcRowNumber *rows, int n,
				HwcRowNumber *kept, HwcScratch *scratch)
{
	const HwcCode *codes = column->codes;
	HwcNewEntries entries;
	bool *verdicts;
	int npassed;
	int count = 0;

	hwc_entry_memo_visit(&filter->verdicts, column, rows, n, &entries);
	verdicts = filter->verdicts.results;
	npassed = select_by_bloom(filter, &(HwcColumn){.values = entries.values}, entries.codes,
							  entries.count, entries.codes, scratch);
	for (int i = 0; i < npassed; i++)
		verdicts[entries.codes[i]] = true;

	for (int i = 0; i < n; i++)
	{
		HwcRowNumber row = rows[i];

		kept[count] = row;
		count += verdicts[codes[row]];
	}
	return count;
}

static int
select_hashed(HwcKeyFilter *filter, HwcBatch *batch, const int *columns, const HwcRowNumber *rows,
			  int n, HwcRowNumber *kept, HwcScratch *scratch)
{
	int nkeys = filter->keys.nkeys;
	HwcColumn *keys = hwc_scratch_array(scratch, HwcColumn, nkeys);

	for (int k = 0; k < nkeys; k++)
	{
		const HwcColumn *column = load(batch, columns[k], rows, n);

		if (nkeys == 1 && hwc_entry_memo_suits(column))
			return select_by_entry(filter, column, rows, n, kept, scratch);
		keys[k] = hwc_column_gather(column, rows, n, scratch);
		hwc_column_flatten(&keys[k], n, scratch);
	}
	return select_by_bloom(filter, keys, rows, n, kept, scratch);
}

/* Notes that "count" of n rows were kept, and returns it. */
static int
count_removed(HwcKeyFilter *filter, int n, int count)
{
	filter->removed += n - count;
	return count;
}

int
hwc_key_filter_apply(HwcKeyFilter *filter, HwcBatch *batch, const int *columns,
					 const HwcRowNumber *rows, int n, bool are_final, HwcRowNumber *kept,
					 HwcScratch *scratch)
{
	if (filter->cutoff)
		return count_removed(filter, n,
							 hwc_cutoff_select(filter->cutoff, batch, columns[0], rows, n,
											   are_final, kept, scratch));
	if (filter->bloom)
		return count_removed(filter, n,
							 select_hashed(filter, batch, columns, rows, n, kept, scratch));
	return count_removed(filter, n,
						 select_integers(filter, batch, columns[0], rows, n, kept, scratch));
}

int
hwc_key_filter_apply_flagged(HwcKeyFilter *filter, HwcPacked keys, const bool *flags, int nrows,
							 int n, HwcRowNumber *kept)
{
	return count_removed(
		filter, n, hwc_key_bitmap_select_flagged(&filter->integers, keys, flags, nrows, kept));
}
