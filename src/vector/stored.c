/*
 * stored.c
 *	  Decodes the rows of a stored column that a filter has left.
 */
#include "postgres.h"

#include "vector/stored.h"

/* Decoding every row with vector instructions is as fast as picking one in so many. */
#define SPARSE_ROWS 6

static const HwcCode *
load_codes(HwcPacked integers, int nrows, HwcScratch *scratch)
{
	HwcCode *codes;

	if (integers.width == sizeof(HwcCode) && integers.base == 0)
		return (const HwcCode *) integers.data;
	codes = hwc_scratch_array(scratch, HwcCode, nrows);
	hwc_unpack_codes(integers, nrows, codes);
	return codes;
}

HwcColumn
hwc_stored_load(const HwcStoredColumn *stored, int nrows, const HwcRowNumber *rows, int n,
				HwcScratch *scratch)
{
	const bool *nulls = stored->nulls;
	HwcColumn column = {.nulls = stored->nulls};
	bool is_sparse = n * SPARSE_ROWS < nrows;
	int64 *integers;

	if (stored->form == HWC_STORED_CODE)
	{
		column.dictionary = stored->dictionary;
		column.codes = load_codes(stored->integers, nrows, scratch);
		return column;
	}

	integers = hwc_scratch_array(scratch, int64, nrows);
	if (is_sparse)
		hwc_unpack_rows(stored->integers, rows, n, integers);
	else
		hwc_unpack(stored->integers, nrows, integers);
	if (stored->form != HWC_STORED_DECIMAL)
	{
		column.values = (Datum *) integers;
		return column;
	}

	/* The scaled form has 0 in NULL rows. */
	for (int i = 0; nulls && i < n; i++)
		integers[rows[i]] &= (int64) nulls[rows[i]] - 1;
	column.decimals = hwc_scratch_array(scratch, HwcDecimals, 1);
	*column.decimals = (HwcDecimals){.narrow = integers, .scale = stored->scale};
	return column;
}
