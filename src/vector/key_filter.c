/*
 * key_filter.c
 *	  Applies a join's range or Bloom filter.
 *
 * What happens to a row with a NULL key does not matter: the join drops it too.
 */
#include "postgres.h"

#include "kernel/hash.h"
#include "vector/key_filter.h"

/* Rows over which the filter has to prove itself, and the share it must drop. */
#define WINDOW_ROWS 8192
#define MIN_REMOVED_SHARE 0.3

/*
 * A filter that drops too little is paused, for ever longer, and not given up.  A table in key
 * order has one stretch in which all rows match, and after that the filter pays again.
 */
#define LONGEST_PAUSE ((int64) 16 * WINDOW_ROWS)

bool
hwc_key_filter_wants(HwcKeyFilter *filter, int nrows)
{
	if (filter->pause <= 0)
		return filter->active;
	filter->pause -= nrows;
	return false;
}

static bool
has_toasted_key(const HwcKeyFilter *filter, const HwcColumn *columns, int n)
{
	for (int k = 0; k < filter->keys.nkeys; k++)
		if (hwc_key_is_toasted(&filter->keys.keys[k], &columns[k], n))
			return true;
	return false;
}

int
hwc_key_filter_apply(HwcKeyFilter *filter, const HwcColumn *columns, const HwcRowNumber *rows,
					 int n, HwcRowNumber *kept, HwcScratch *scratch)
{
	int count = 0;

	/* The join detoasts the keys anyway, and a second time costs more than the filter saves. */
	if (filter->bloom && has_toasted_key(filter, columns, n))
		memmove(kept, rows, sizeof(HwcRowNumber) * (count = n));
	else if (filter->bloom)
	{
		uint32 *hashes = hwc_scratch_array(scratch, uint32, n);

		hwc_join_keys_hash(&filter->keys, columns, n, hashes, scratch);
		count = hwc_bloom_select(filter->bloom, filter->bloom_words, hashes, rows, n, kept);
	}
	else
	{
		uint64 min = filter->min;
		uint64 span = (uint64) filter->max - min;

		for (int i = 0; i < n; i++)
		{
			kept[count] = rows[i];
			count += columns[0].values[i] - min <= span;
		}
	}

	filter->removed += n - count;
	filter->window_removed += n - count;
	filter->window_seen += n;
	if (filter->window_seen >= WINDOW_ROWS)
	{
		bool pays = filter->window_removed >= filter->window_seen * MIN_REMOVED_SHARE;

		filter->pause_length =
			pays ? 0 : Min(2 * filter->pause_length + WINDOW_ROWS, LONGEST_PAUSE);
		filter->pause = filter->pause_length;
		filter->window_seen = filter->window_removed = 0;
	}
	return count;
}
