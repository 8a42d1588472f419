/*
 * conversion.c
 *	  Prints values and parses them again.  The results are in the caller's scratch memory.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "codec/pinning.h"
#include "remote/published/conversion.h"
#include "types/decimal.h"

void
hwc_conversion_init(HwcConversion *conversion, const HwcType *stored, int encoding,
					HwcColumnType type)
{
	Oid function;
	bool is_varlena;

	*conversion = (HwcConversion){.from_text = stored->is_text, .encoding = encoding};
	getTypeOutputInfo(stored->oid, &function, &is_varlena);
	fmgr_info(function, &conversion->output);
	hwc_parser_init(&conversion->parser, type);
}

static char *
text_of_row(HwcConversion *conversion, const HwcColumn *from, int row, HwcScratch *scratch)
{
	Datum value;

	if (from->dictionary)
		value = from->dictionary->entries[from->codes[row]];
	else if (from->values)
		value = from->values[row];
	else
		value = hwc_decimal_to_numeric(from->decimals->narrow[row], from->decimals->scale, scratch);

	if (!conversion->from_text)
		return OutputFunctionCall(&conversion->output, value);
	return hwc_local_string(VARDATA_ANY(DatumGetPointer(value)),
							(int) VARSIZE_ANY_EXHDR(DatumGetPointer(value)), conversion->encoding);
}

static HwcColumn
convert_rows(HwcConversion *conversion, const HwcColumn *from, int nrows, const HwcRowNumber *rows,
			 int n, HwcScratch *scratch)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch->context);
	HwcColumn result = {.values = hwc_scratch_array(scratch, Datum, nrows), .nulls = from->nulls};
	int level = conversion->from_text ? 0 : hwc_pin_output_settings();

	for (int i = 0; i < n; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!hwc_is_null(from, rows[i]))
			result.values[rows[i]] =
				CStringGetDatum(text_of_row(conversion, from, rows[i], scratch));
	}
	if (level > 0)
		AtEOXact_GUC(true, level);
	hwc_parse(&conversion->parser, &result, rows, n);
	MemoryContextSwitchTo(caller);
	return result;
}

/*
 * Converts the first selected row that has each code, and the first NULL.  The entries that no
 * selected row refers to become copies of another.
 */
static HwcColumn
convert_entries(HwcConversion *conversion, HwcColumn from, int nrows, const HwcRowNumber *rows,
				int n, HwcScratch *scratch)
{
	int count = from.dictionary->count;
	int *first_rows = hwc_scratch_array(scratch, int, count + 1); /* by code, and then for NULL */
	HwcRowNumber *examples = hwc_scratch_array(scratch, HwcRowNumber, count + 1);
	HwcDictionary *dictionary = hwc_scratch_array(scratch, HwcDictionary, 1);
	Datum *entries = hwc_scratch_array(scratch, Datum, count);
	int nexamples = 0;
	int filler = -1;
	HwcColumn converted;

	memset(first_rows, -1, sizeof(int) * (count + 1));
	for (int i = 0; i < n; i++)
	{
		int code = hwc_is_null(&from, rows[i]) ? count : from.codes[rows[i]];

		if (first_rows[code] >= 0)
			continue;
		first_rows[code] = examples[nexamples++] = rows[i];
		filler = code < count ? rows[i] : filler;
	}
	converted = convert_rows(conversion, &from, nrows, examples, nexamples, scratch);
	if (filler < 0)
		return hwc_null_column;

	for (int code = 0; code < count; code++)
		entries[code] = converted.values[first_rows[code] >= 0 ? first_rows[code] : filler];
	*dictionary = (HwcDictionary){.id = hwc_dictionary_id(), .count = count, .entries = entries};
	from.dictionary = dictionary;
	return from;
}

HwcColumn
hwc_convert(HwcConversion *conversion, HwcColumn from, int nrows, const HwcRowNumber *rows, int n,
			HwcScratch *scratch)
{
	if (from.dictionary)
		return convert_entries(conversion, from, nrows, rows, n, scratch);
	return convert_rows(conversion, &from, nrows, rows, n, scratch);
}
