/*
 * search.c
 *	  Finds the rows of a key in an HwcKeyedRows: by bisecting its blocks, and then its window.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "kernel/hash.h"
#include "store/keyed/state.h"

HwcKeyedBatch
hwc_keyed_batch(const HwcKeyedRows *rows, const HwcColumn *keys, int n, HwcScratch *scratch)
{
	const HwcKeyedSpec *spec = &rows->spec;
	HwcKeyedBatch batch = {.keys = keys, .codes_decide = true};
	uint64 *mixed;

	if (spec->nkeys == 1)
	{
		batch.codes = hwc_key_codes(spec->keys, keys, n, &batch.codes_decide, scratch);
		return batch;
	}
	mixed = memset(hwc_scratch_array(scratch, uint64, n), 0, sizeof(uint64) * n);
	for (int k = 0; k < spec->nkeys; k++)
	{
		const uint64 *codes =
			hwc_key_codes(&spec->keys[k], &keys[k], n, &batch.codes_decide, scratch);

		for (int i = 0; i < n; i++)
			mixed[i] = hwc_hash_mix(mixed[i] ^ spec->keys[k].seed, codes[i]);
	}
	batch.codes = mixed;
	batch.codes_decide = spec->nkeys == 0;
	return batch;
}

static bool
has_sought_keys(const HwcKeyedRows *rows, const char *row)
{
	for (int k = 0; k < rows->nstored_keys; k++)
	{
		HwcKey *key = &rows->spec.keys[k];
		Datum sought = rows->sought->keys[k].values[rows->sought_row];
		bool isnull;
		Datum stored = hwc_row_value(&rows->layout, rows->spec.ncolumns + k, row, &isnull);

		if (key->kind == HWC_KIND_SIGNED ? stored != sought : !hwc_key_equal(key, stored, sought))
			return false;
	}
	return true;
}

static inline bool
precedes(HwcKeyedPosition a, HwcKeyedPosition b)
{
	return (a.code < b.code) | ((a.code == b.code) & (a.rank < b.rank));
}

static void
load_block(HwcKeyedRows *rows, int number)
{
	const HwcKeyedBlock *block = &rows->blocks[number];
	HwcKeyedWindow *window = &rows->window;
	HwcStreamReader reader = {.file = rows->file, .stream = &rows->stream, .place = block->place};

	if (rows->loaded_block == number)
		return;

	/* The block was written from this window, so it fits. */
	hwc_stream_read(&reader, window->bytes, block->size, block->size);
	window->nrows = 0;
	for (window->size = 0; window->size < block->size;
		 window->size += hwc_row_size(&rows->layout, window->bytes + window->size))
		window->offsets[window->nrows++] = (uint32) window->size;
	rows->loaded_block = number;
}

/* The first block that does not end before the position, or else the last. */
static int
find_block(const HwcKeyedRows *rows, HwcKeyedPosition position)
{
	int low = 0;

	for (int high = rows->nblocks - 1; low < high;)
	{
		int middle = low + (high - low) / 2;

		if (precedes(rows->blocks[middle].last, position))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* The first row that does not precede the position.  No branch depends on the rows. */
HWC_INLINE int
find_row(const HwcKeyedWindow *window, HwcKeyedPosition position, bool has_ranges)
{
	int first = 0;

	for (int count = window->nrows + 1; count > 1; count -= count / 2)
	{
		const char *row = window->bytes + window->offsets[first + count / 2 - 1];

		first += count / 2 & -(int) precedes(hwc_keyed_position(row, has_ranges), position);
	}
	return first;
}

void
hwc_keyed_rows_seek(HwcKeyedRows *rows, const HwcKeyedBatch *keys, int row, HwcKeyedRange range)
{
	HwcKeyedPosition first = {.code = (int64) keys->codes[row]};

	rows->next_row = -1;
	for (int k = 0; k < rows->spec.nkeys; k++)
		if (hwc_is_null(&keys->keys[k], row))
			return;
	rows->sought = keys;
	rows->sought_row = row;
	rows->last_sought = first;
	if (rows->spec.has_ranges)
	{
		first.rank = rows->rank_flip ? ~range.high : range.low;
		rows->last_sought.rank = rows->rank_flip ? ~range.low : range.high;
	}
	if (rows->nblocks > 0)
		load_block(rows, find_block(rows, first));
	rows->next_row = rows->spec.has_ranges ? find_row(&rows->window, first, true)
										   : find_row(&rows->window, first, false);
}

char *
hwc_keyed_rows_next(HwcKeyedRows *rows)
{
	while (rows->next_row >= 0)
	{
		char *row;

		if (unlikely(rows->next_row == rows->window.nrows))
		{
			if (rows->loaded_block + 1 == rows->nblocks)
				break;
			load_block(rows, rows->loaded_block + 1);
			rows->next_row = 0;
		}
		row = rows->window.bytes + rows->window.offsets[rows->next_row++];
		if (precedes(rows->last_sought, hwc_keyed_position(row, rows->spec.has_ranges)))
			break;
		if (rows->sought->codes_decide || has_sought_keys(rows, row))
			return row;
		CHECK_FOR_INTERRUPTS();
	}
	rows->next_row = -1;
	return NULL;
}

const HwcRowLayout *
hwc_keyed_rows_layout(const HwcKeyedRows *rows)
{
	return &rows->layout;
}

char *
hwc_keyed_rows_hold(const HwcKeyedRows *rows, char *row, HwcScratch *scratch)
{
	Size size;

	if (rows->nblocks == 0)
		return row;
	size = hwc_row_size(&rows->layout, row);
	return memcpy(hwc_scratch_alloc(scratch, size), row, size);
}
