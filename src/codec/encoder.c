/*
 * encoder.c
 *	  Encodes a column.
 *
 * Integers are passed on as they are, and strings as pointers, so that kernel/frame.c copies each
 * value once.  Only toasted values, and those that core's functions convert, take new memory.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "codec/encoder.h"

StaticAssertDecl(HWC_FRAME_ROWS == HWC_BATCH_ROWS, "a frame holds one batch");

void
hwc_encoder_init(HwcEncoder *encoder, Oid type, HwcFrameLayout layout, HwcFrameLayout fallback)
{
	HwcFrameLayout converted = layout == HWC_LAYOUT_DECIMAL ? fallback : layout;
	Oid function;
	bool is_varlena;

	*encoder =
		(HwcEncoder){.storage = hwc_storage_of(type), .layout = layout, .fallback = fallback};
	if (converted == HWC_LAYOUT_TEXT)
		getTypeOutputInfo(type, &function, &is_varlena);
	else if (converted == HWC_LAYOUT_BINARY)
		getTypeBinaryOutputInfo(type, &function, &is_varlena);
	else
		return;
	fmgr_info(function, &encoder->convert);
}

/* The value's string in any layout.  What it allocates is in the current context. */
static pg_noinline const char *
string_of(HwcEncoder *encoder, HwcFrameLayout layout, Datum value, int64 *length)
{
	const struct varlena *string;

	CHECK_FOR_INTERRUPTS();
	if (layout == HWC_LAYOUT_TEXT)
	{
		const char *text = OutputFunctionCall(&encoder->convert, value);

		*length = (int64) strlen(text);
		return text;
	}
	if (layout == HWC_LAYOUT_BYTES && encoder->storage.length > 0)
	{
		*length = encoder->storage.length;
		return DatumGetPointer(value);
	}
	string = layout == HWC_LAYOUT_BINARY ? SendFunctionCall(&encoder->convert, value)
										 : PG_DETOAST_DATUM_PACKED(value);
	*length = VARSIZE_ANY_EXHDR(string);
	return VARDATA_ANY(string);
}

static HwcFrameColumn
encode_strings(HwcEncoder *encoder, HwcFrameLayout layout, HwcColumn column, int n,
			   HwcScratch *scratch)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch->context);
	const char **strings = hwc_scratch_array(scratch, const char *, n);
	int64 *lengths = hwc_scratch_array(scratch, int64, n);
	bool in_place = layout == HWC_LAYOUT_BYTES && encoder->storage.length == -1;
	Size total = 0;

	for (int i = 0; i < n; i++)
	{
		const char *value = DatumGetPointer(column.values[i]);

		if (unlikely(hwc_is_null(&column, i)))
			lengths[i] = 0;
		else if (likely(in_place && hwc_is_short(value)))
		{
			strings[i] = value + VARHDRSZ_SHORT;
			lengths[i] = VARSIZE_1B(value) - VARHDRSZ_SHORT;
		}
		else
			strings[i] = string_of(encoder, layout, column.values[i], &lengths[i]);
		total += lengths[i];
	}
	MemoryContextSwitchTo(caller);
	return (HwcFrameColumn){.layout = layout,
							.nulls = column.nulls,
							.integers = lengths,
							.string_bytes = total,
							.strings = strings};
}

/* A column that is wide as a whole may still be narrow in the rows that it has been cut down to. */
static const HwcDecimals *
narrow_decimals(HwcColumn *column, int n, HwcScratch *scratch)
{
	HwcDecimals *decimals = hwc_column_decimals(column, n, scratch);

	if (decimals && decimals->narrow == NULL)
		decimals =
			hwc_column_scaled(decimals->wide, decimals->scales, column->nulls, n, scratch).decimals;
	return decimals && decimals->narrow ? decimals : NULL;
}

HwcFrameColumn
hwc_encode(HwcEncoder *encoder, HwcColumn column, int n, HwcScratch *scratch)
{
	HwcFrameLayout layout = encoder->layout;

	if (layout == HWC_LAYOUT_DECIMAL)
	{
		const HwcDecimals *decimals = narrow_decimals(&column, n, scratch);

		if (decimals)
			return (HwcFrameColumn){.layout = layout,
									.scale = decimals->scale,
									.nulls = column.nulls,
									.integers = decimals->narrow};
		layout = encoder->fallback;
	}

	/* A frame has no codes.  Looking them up copies no string, and converts no unused entry. */
	hwc_column_flatten(&column, n, scratch);
	if (layout != HWC_LAYOUT_INTEGER)
		return encode_strings(encoder, layout, column, n, scratch);
	return (HwcFrameColumn){
		.layout = layout, .nulls = column.nulls, .integers = (int64 *) column.values};
}
