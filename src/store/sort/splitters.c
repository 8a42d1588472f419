/*
 * splitters.c
 *	  Searches the splitters by the first key's words, and compares rows only where those tie.
 *
 * Range r lies between splitters r - 1 and r, and includes both.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "store/sort/batch_order.h"
#include "store/sort/splitters.h"

/* So many searches go in step, so that they do not wait for each other's loads. */
#define LANES 8

struct HwcSplitters
{
	HwcBatchOrder order;
	int count;
	HwcComparedRows rows;
	HwcScratch memory; /* for their values */

	/* By splitter: those that are equal to it, and the first later one with another word */
	uint16 *equal_start;
	uint16 *equal_end;
	uint16 *word_end;

	uint64 *words; /* filled up with the largest word, to a power of two */
	int nwords;

	HwcComparedRows batch;
	uint32 nbatches;
};

static HwcColumn *
pick_rows(HwcSplitters *splitters, HwcSorter *sample, int64 nsamples)
{
	const HwcSortKeys *keys = &splitters->order.keys;
	HwcColumn *columns = palloc(sizeof(HwcColumn) * keys->count);
	const HwcBatch *batch = hwc_sorter_next(sample);
	int64 first = 0;

	for (int k = 0; k < keys->count; k++)
		columns[k] = (HwcColumn){.values = palloc0(sizeof(Datum) * splitters->count),
								 .nulls = palloc(sizeof(bool) * splitters->count)};
	for (int s = 0; s < splitters->count; s++)
	{
		int64 rank = nsamples * (s + 1) / (splitters->count + 1);

		for (; rank >= first + batch->nrows; batch = hwc_sorter_next(sample))
			first += batch->nrows;
		for (int k = 0; k < keys->count; k++)
		{
			HwcColumn value = hwc_column_gather(&batch->columns[k], hwc_all_rows + (rank - first),
												1, &splitters->memory);

			hwc_column_flatten(&value, 1, &splitters->memory);
			columns[k].nulls[s] = hwc_is_null(&value, 0);
			if (!columns[k].nulls[s])
				columns[k].values[s] =
					hwc_value_import(value.values[0], keys->keys[k].type, &splitters->memory);
		}
	}
	return columns;
}

static void
index_rows(HwcSplitters *splitters)
{
	HwcComparedRows *rows = &splitters->rows;
	const uint64 *words = rows->words[0];
	int count = splitters->count;

	splitters->nwords = (int) pg_nextpower2_32(count + 1);
	splitters->words = palloc(sizeof(uint64) * splitters->nwords);
	for (int s = 0; s < splitters->nwords; s++)
		splitters->words[s] = words != NULL && s < count ? words[s] : PG_UINT64_MAX;

	splitters->equal_end = palloc(sizeof(uint16) * count);
	splitters->word_end = palloc(sizeof(uint16) * (count + 1));
	splitters->equal_end[count - 1] = splitters->word_end[count - 1] = (uint16) count;
	splitters->word_end[count] = (uint16) count;
	for (int s = count - 2; s >= 0; s--)
	{
		bool is_equal = hwc_compare_batch_rows(&splitters->order, rows, s, rows, s + 1) == 0;

		splitters->equal_end[s] = is_equal ? splitters->equal_end[s + 1] : s + 1;
		splitters->word_end[s] =
			splitters->words[s] == splitters->words[s + 1] ? splitters->word_end[s + 1] : s + 1;
	}

	splitters->equal_start = palloc0(sizeof(uint16) * count);
	for (int s = 1; s < count; s++)
		splitters->equal_start[s] =
			splitters->equal_end[s - 1] > s ? splitters->equal_start[s - 1] : s;
}

HwcSplitters *
hwc_splitters_create(HwcSorter *sample, int64 nsamples, int nranges)
{
	HwcSplitters *splitters = palloc0(sizeof(HwcSplitters));
	const HwcSortKeys *keys = hwc_sorter_keys(sample);
	HwcSortClause *clauses = palloc(sizeof(HwcSortClause) * keys->count);
	HwcStorage *types = palloc(sizeof(HwcStorage) * keys->count);

	Assert(nsamples > 0 && nranges > 1 && nranges <= HWC_BATCH_ROWS);
	for (int k = 0; k < keys->count; k++)
	{
		clauses[k] = keys->keys[k].clause;
		types[k] = keys->keys[k].type;
	}
	hwc_batch_order_init(&splitters->order, clauses, keys->count, types, keys->count);
	hwc_compared_rows_init(&splitters->rows, &splitters->order);
	hwc_compared_rows_init(&splitters->batch, &splitters->order);
	hwc_scratch_init(&splitters->memory);

	splitters->count = nranges - 1;
	hwc_compared_rows_set(&splitters->rows, &splitters->order,
						  pick_rows(splitters, sample, nsamples), splitters->count);
	index_rows(splitters);
	return splitters;
}

/* For each of "lanes" words, how many splitters have a smaller one. */
HWC_INLINE void
search_words(const HwcSplitters *splitters, const uint64 *words, int lanes, uint16 *places)
{
	Size found[LANES] = {0};

	for (Size step = splitters->nwords / 2; step > 0; step /= 2)
#pragma GCC unroll 8
		for (int lane = 0; lane < lanes; lane++)
			found[lane] += step & -(Size) (splitters->words[found[lane] + step - 1] < words[lane]);
	for (int lane = 0; lane < lanes; lane++)
		places[lane] = (uint16) found[lane];
}

/* The row comes after the splitters before "low", and before those from "high" on. */
static uint16
search_rows(HwcSplitters *splitters, int row, int low, int high)
{
	while (low < high)
	{
		int middle = (low + high) / 2;
		int first = splitters->equal_start[middle];
		int end = splitters->equal_end[middle];
		int order = hwc_compare_batch_rows(&splitters->order, &splitters->batch, row,
										   &splitters->rows, middle);

		if (order == 0)
			return (uint16) (first + splitters->nbatches % (end - first + 1));
		if (order > 0)
			low = end;
		else
			high = first;
	}
	return (uint16) low;
}

void
hwc_splitters_assign(HwcSplitters *splitters, const HwcColumn *keys, int n, uint16 *ranges)
{
	const uint64 *words;
	int done = 0;

	hwc_compared_rows_set(&splitters->batch, &splitters->order, keys, n);
	splitters->nbatches++;
	words = splitters->batch.words[0];
	if (words == NULL || splitters->rows.words[0] == NULL)
	{
		for (int i = 0; i < n; i++)
			ranges[i] = search_rows(splitters, i, 0, splitters->count);
		return;
	}

	for (; done + LANES <= n; done += LANES)
		search_words(splitters, words + done, LANES, ranges + done);
	for (; done < n; done++)
		search_words(splitters, words + done, 1, ranges + done);
	for (int i = 0; i < n; i++)
		if (unlikely(splitters->words[ranges[i]] == words[i]))
			ranges[i] = search_rows(splitters, i, ranges[i], splitters->word_end[ranges[i]]);
}
