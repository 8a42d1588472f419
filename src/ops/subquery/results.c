/*
 * results.c
 *	  All rows of a subquery's pass, by key: in memory as far as they fit, and the rest on disk.
 *
 * Once the resident table is full it takes no new key, so a key's rows are all in one place.  A
 * search fetches the rows that share a hash with a missing key into a second table, which then
 * compares the keys as the first does.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ops/subquery/overflow.h"
#include "ops/subquery/results.h"

/* The part of the limit that is left for sorting the overflow, and later for fetching from it. */
#define OVERFLOW_SHARE 8

/* Fetched rows are put into their table once they take this much. */
#define FETCHED_BYTES (16 << 10)

#define UNLIMITED ((Size) 1 << 60)

HwcResults *
hwc_results_create(HwcKey *keys, int nkeys, const HwcStorage *types, int ncolumns,
				   double expected_rows, Size limit)
{
	HwcResults *results = palloc0(sizeof(HwcResults));

	results->nkeys = nkeys;
	results->limit = Min(limit, UNLIMITED);
	hwc_layout_init(&results->values, types + nkeys, ncolumns - nkeys, 0);
	hwc_layout_init(&results->whole_rows, types, ncolumns, HWC_OVERFLOW_HEADER);
	if (ncolumns > nkeys)
		results->no_values = hwc_row_of_nulls(&results->values);
	hwc_key_table_init(&results->resident, keys, nkeys, types, &results->values, expected_rows);
	hwc_key_table_init(&results->fetched, keys, nkeys, types, &results->values, 0);
	return results;
}

void
hwc_results_clear(HwcResults *results)
{
	hwc_key_table_clear(&results->resident);
	hwc_key_table_clear(&results->fetched);
	if (results->overflow)
		hwc_overflow_destroy(results->overflow);
	results->overflow = NULL;
	results->disk_bytes = 0;
}

void
hwc_results_add(HwcResults *results, const HwcColumn *columns, int n)
{
	Size reserved = results->limit / OVERFLOW_SHARE;
	HwcRowNumber rejected[HWC_BATCH_ROWS];
	int nrejected =
		hwc_key_table_add(&results->resident, columns, n, results->limit - reserved, rejected);

	if (nrejected == 0)
		return;
	if (results->overflow == NULL)
		results->overflow = hwc_overflow_create(&results->whole_rows, reserved);
	hwc_overflow_add(results->overflow, columns, rejected,
					 hwc_key_table_hash(&results->resident, columns, rejected, nrejected),
					 nrejected);
}

void
hwc_results_finish(HwcResults *results)
{
	if (results->overflow)
		results->disk_bytes = hwc_overflow_finish(results->overflow);
}

/* Moves packed rows from the buffer into the table of fetched rows. */
static void
admit_fetched(HwcResults *results, StringInfo buffer, HwcScratch *scratch)
{
	const HwcRowLayout *layout = &results->whole_rows;
	HwcRun run = {.start = buffer->data, .end = buffer->data + buffer->len};
	HwcColumn *columns = hwc_scratch_array(scratch, HwcColumn, layout->nfields);
	HwcRowNumber rejected[HWC_BATCH_ROWS];
	char *rows[HWC_BATCH_ROWS];

	while (run.start < run.end)
	{
		int n = hwc_run_take(layout, &run, rows);

		for (int c = 0; c < layout->nfields; c++)
			columns[c] = hwc_rows_decode(layout, c, rows, n, scratch);
		hwc_key_table_add(&results->fetched, columns, n, UNLIMITED, rejected);
	}
	resetStringInfo(buffer);
}

/* Notes a hash in a set of 2 * n slots, and says whether it was there already. */
static bool
is_repeated(uint32 hash, int64 *seen, int n)
{
	int slot = (int) (hash % (2 * n));

	while (seen[slot] >= 0 && seen[slot] != hash)
		slot = (slot + 1) % (2 * n);
	if (seen[slot] == hash)
		return true;
	seen[slot] = hash;
	return false;
}

/* Fetches the rows for each hash once.  Returns for how many of the first it had room. */
static int
fetch(HwcResults *results, const uint32 *hashes, int n, HwcScratch *scratch)
{
	Size room = results->no_values ? results->limit / OVERFLOW_SHARE / 2 : UNLIMITED;
	int64 *seen = memset(hwc_scratch_array(scratch, int64, 2 * n), -1, sizeof(int64) * 2 * n);
	MemoryContext caller = MemoryContextSwitchTo(scratch->context);
	StringInfo buffer = makeStringInfo();
	int done;

	MemoryContextSwitchTo(caller);
	hwc_key_table_clear(&results->fetched);
	for (done = 0; done < n && results->fetched.row_bytes <= room; done++)
	{
		bool has_more = !is_repeated(hashes[done], seen, n);

		for (int block = hwc_overflow_seek(results->overflow, hashes[done]); has_more; block++)
		{
			CHECK_FOR_INTERRUPTS();
			has_more = hwc_overflow_read(results->overflow, block, hashes[done], buffer);
			if (buffer->len >= FETCHED_BYTES)
				admit_fetched(results, buffer, scratch);
		}
	}
	admit_fetched(results, buffer, scratch);
	return done;
}

static int
find_in_overflow(HwcResults *results, const HwcColumn *keys, int n, uint8 *matches, char **rows,
				 HwcScratch *scratch)
{
	HwcRowNumber missing[HWC_BATCH_ROWS];
	uint8 fetched_matches[HWC_BATCH_ROWS];
	int nmissing = 0;
	int nfetched;

	for (int i = 0; i < n; i++)
		if (matches[i] == HWC_NO_ROW)
			missing[nmissing++] = i;
	if (nmissing == 0)
		return n;

	nfetched = fetch(results, hwc_key_table_hash(&results->resident, keys, missing, nmissing),
					 nmissing, scratch);
	hwc_key_table_find(&results->fetched, keys, n, fetched_matches, rows);
	for (int m = 0; m < nmissing; m++)
	{
		if (m == nfetched)
			return missing[m];
		matches[missing[m]] = fetched_matches[missing[m]];
	}
	return n;
}

int
hwc_results_find(HwcResults *results, const HwcColumn *keys, int n, uint8 *matches,
				 HwcColumn *values, HwcScratch *scratch)
{
	char *rows[HWC_BATCH_ROWS];

	for (int i = 0; results->no_values && i < n; i++)
		rows[i] = results->no_values;
	hwc_key_table_find(&results->resident, keys, n, matches, rows);
	if (results->overflow)
		n = find_in_overflow(results, keys, n, matches, rows, scratch);
	for (int f = 0; f < results->values.nfields; f++)
		values[f] = hwc_rows_decode(&results->values, f, rows, n, scratch);
	return n;
}
