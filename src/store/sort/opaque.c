/*
 * opaque.c
 *	  Orders rows on keys that only core's comparator understands.
 *
 * If such a key has few distinct values, they are sorted once and their ranks serve as
 * its words.  Otherwise the rows go through a merge sort on the comparator.  Ranks last
 * until the order begins on other rows.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "store/sort/merge.h"
#include "store/sort/opaque.h"

#define MIN_ROWS_TO_GUESS 8
#define MAX_RANK_SLOTS ((Size) 1 << 22)

bool
hwc_sort_order_rank(HwcSortOrder *order, int key, Size rows_per_value)
{
	HwcSortKey *sort_key = &order->keys->keys[key];
	HwcSortRanking *ranking = &order->rankings[key];
	Size slots = Min(2 * order->count / rows_per_value, MAX_RANK_SLOTS);
	MemoryContext caller;
	char *rows[HWC_BATCH_ROWS];
	bool fits = true;

	if (ranking->ranks.entries || ranking->by_codes)
		return true;

	/* The ranks point to values in the rows, and some rows have such a numeric only as a word. */
	if (sort_key->natural_kind == HWC_KIND_NUMERIC && sort_key->form.has_encoded)
		return false;
	if (slots < 2 || (slots = pg_prevpower2_size_t(slots)) <= ranking->failed_slots)
		return false;

	caller = MemoryContextSwitchTo(order->scratch.owner);
	hwc_sort_ranks_init(&ranking->ranks, sort_key, slots);
	for (Size done = order->settled; done < order->count && fits; done += HWC_BATCH_ROWS)
	{
		int n = hwc_sort_next_rows(order, hwc_sort_items(order) + done, order->count - done, rows);

		fits = hwc_sort_ranks_add(&ranking->ranks, hwc_sort_decode_key(order, key, rows, n), n);
	}
	MemoryContextSwitchTo(caller);

	if (fits)
	{
		hwc_sort_ranks_finish(&ranking->ranks, hwc_sort_spare_words(order, slots));
		order->ranked_values += (int64) ranking->ranks.count;
	}
	else
	{
		hwc_sort_ranks_release(&ranking->ranks);
		ranking->failed_slots = slots;
	}
	return fits;
}

bool
hwc_sort_order_words(const HwcSortOrder *order, int key, HwcColumn column, int n, Size offset,
					 uint64 *words)
{
	const HwcSortKey *sort_key = &order->keys->keys[key];

	/* The strings of a dictionary have no slack behind them. */
	if (order->rankings[key].by_codes)
		memcpy(words, column.values, sizeof(uint64) * n);
	else if (sort_key->kind != HWC_KIND_OPAQUE)
		return hwc_sort_key_words(sort_key, column, n, offset, !sort_key->form.has_encoded, words);
	else
		hwc_sort_ranks_words(&order->rankings[key].ranks, column, n, words);
	return false;
}

typedef struct Comparison
{
	HwcSortOrder *order;
	int first_key;
} Comparison;

static int
compare_items(uint64 a, uint64 b, void *context)
{
	Comparison *comparison = context;
	HwcSortOrder *order = comparison->order;

	return hwc_sort_compare_rows(order->keys, comparison->first_key, order->keys->count,
								 hwc_sort_item_row(order, a), hwc_sort_item_row(order, b));
}

static void
prefetch_item(uint64 item, void *context)
{
	hwc_sort_prefetch_item(((Comparison *) context)->order, item);
}

static bool
are_in_order(const uint64 *items, Size n, Comparison *comparison)
{
	for (Size i = 1; i < n; i++)
		if (compare_items(items[i - 1], items[i], comparison) > 0)
			return false;
	return true;
}

void
hwc_sort_order_compare(HwcSortOrder *order, uint64 *items, Size n, int key)
{
	Comparison comparison = {.order = order, .first_key = key};

	order->rankings[key].compared += n;
	order->compared_rows += (int64) n;
	if (n >= MIN_ROWS_TO_GUESS && order->keys->keys[key].collated)
	{
		/* Guessing is wasted on sorted input.  Other input usually fails this test at once. */
		if (are_in_order(items, n, &comparison))
			return;
		if (hwc_sort_can_guess(order, key))
			hwc_sort_guess(order, key, items, n);
	}
	hwc_merge_sort(items, n, hwc_sort_spare_words(order, n),
				   &(HwcItemOrder){.compare = compare_items,
								   .context = &comparison,
								   .prefetch = prefetch_item});
}

void
hwc_sort_merge_runs(HwcSortOrder *order, const Size *starts, int nruns)
{
	HwcItemOrder comparator = {.compare = compare_items, .context = &(Comparison){.order = order}};

	for (int width = 1; width < nruns; width *= 2)
		for (int r = 0; r + width < nruns; r += 2 * width)
			hwc_merge_pair(hwc_sort_items(order) + starts[r], starts[r + width] - starts[r],
						   starts[Min(r + 2 * width, nruns)] - starts[r],
						   hwc_sort_spare_words(order, order->count), &comparator);
	order->compared_rows += (int64) order->count;
}
