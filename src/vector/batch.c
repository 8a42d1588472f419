/*
 * batch.c
 *	  Columns of a batch.  Results live in the caller's scratch.
 */
#include "postgres.h"

#include "vector/decimal.h"

#define COUNT4(n) (n), (n) + 1, (n) + 2, (n) + 3
#define COUNT16(n) COUNT4(n), COUNT4((n) + 4), COUNT4((n) + 8), COUNT4((n) + 12)
#define COUNT64(n) COUNT16(n), COUNT16((n) + 16), COUNT16((n) + 32), COUNT16((n) + 48)
#define COUNT256(n) COUNT64(n), COUNT64((n) + 64), COUNT64((n) + 128), COUNT64((n) + 192)

const HwcRowNumber hwc_all_rows[] = {COUNT256(0), COUNT256(256), COUNT256(512), COUNT256(768)};

/* For a column that has no other form */
static HwcColumn
gather_decimals(const HwcColumn *column, const HwcRowNumber *rows, int n, HwcScratch *scratch)
{
	HwcDecimals *decimals = hwc_scratch_array(scratch, HwcDecimals, 1);
	HwcColumn integers = {(Datum *) column->decimals->narrow, column->nulls};

	if (integers.values == NULL)
	{
		*decimals = (HwcDecimals){.wide = hwc_scratch_array(scratch, int128, n),
								  .scales = hwc_scratch_array(scratch, uint8, n)};
		integers.nulls = column->nulls ? hwc_scratch_array(scratch, bool, n) : NULL;
		for (int i = 0; i < n; i++)
		{
			decimals->wide[i] = column->decimals->wide[rows[i]];
			decimals->scales[i] = column->decimals->scales[rows[i]];
			if (integers.nulls)
				integers.nulls[i] = column->nulls[rows[i]];
		}
		return (HwcColumn){NULL, integers.nulls, decimals};
	}
	integers = hwc_column_gather(&integers, rows, n, scratch);
	*decimals = (HwcDecimals){(int64 *) integers.values, column->decimals->scale};
	return (HwcColumn){NULL, integers.nulls, decimals};
}

HwcColumn
hwc_column_gather(const HwcColumn *column, const HwcRowNumber *rows, int n, HwcScratch *scratch)
{
	const Datum *source = column->values;
	Datum *values;
	bool *nulls = NULL;

	if (unlikely(source == NULL && column->decimals))
		return gather_decimals(column, rows, n, scratch);
	if (hwc_rows_are_range(rows))
		return (HwcColumn){column->values + rows[0],
						   column->nulls ? column->nulls + rows[0] : NULL};

	values = hwc_scratch_array(scratch, Datum, n);
	for (int i = 0; i < n; i++)
		values[i] = source[rows[i]];

	if (column->nulls)
	{
		bool any = false;

		nulls = hwc_scratch_array(scratch, bool, n);
		for (int i = 0; i < n; i++)
			any |= nulls[i] = column->nulls[rows[i]];
		if (!any)
			nulls = NULL;
	}
	return (HwcColumn){values, nulls};
}

HwcColumn
hwc_column_repeat(Datum value, bool isnull, int n, HwcScratch *scratch)
{
	Datum *values = hwc_scratch_array(scratch, Datum, n);

	for (int i = 0; i < n; i++)
		values[i] = value;
	return (HwcColumn){values, isnull ? memset(hwc_scratch_alloc(scratch, n), true, n) : NULL};
}
