/*
 * filter.c
 *	  Writes and reads a join's key filter.  Any user can supply the bytes.
 */
#include "postgres.h"

#include "libpq/pqformat.h"

#include "remote/filter.h"

/* A message names the kind of a key by its position here.  Any later number means opaque. */
static const HwcKind numbered_kinds[] = {HWC_KIND_SIGNED,  HWC_KIND_FLOAT, HWC_KIND_UUID,
										 HWC_KIND_NUMERIC, HWC_KIND_BYTES, HWC_KIND_PADDED};

static uint8
number_of(HwcKind kind)
{
	uint8 number = 0;

	while (number < lengthof(numbered_kinds) && numbered_kinds[number] != kind)
		number++;
	return number;
}

static HwcKind
kind_numbered(uint8 number)
{
	return number < lengthof(numbered_kinds) ? numbered_kinds[number] : HWC_KIND_OPAQUE;
}

void
hwc_filter_write(StringInfo out, const HwcKeyFilter *filter, List *columns)
{
	pq_sendint16(out, filter->keys.nkeys);
	pq_sendbyte(out, filter->keys.bijective);
	for (int k = 0; k < filter->keys.nkeys; k++)
	{
		pq_sendint16(out, list_nth_int(columns, k));
		pq_sendbyte(out, number_of(filter->keys.keys[k].kind));
	}
	pq_sendint64(out, filter->integers.min);
	pq_sendint64(out, filter->integers.max);
	if (filter->bloom)
		pq_sendbytes(out, (char *) filter->bloom, (int) (filter->bloom_words * sizeof(uint64)));
}

/* A column that goes as text may be of any type, and becomes another value on arrival. */
static bool
suits(HwcKind kind, const HwcEncoder *column)
{
	switch (kind)
	{
		case HWC_KIND_SIGNED:
		case HWC_KIND_FLOAT:
			return column->layout == HWC_LAYOUT_INTEGER;
		case HWC_KIND_UUID:
			return column->layout == HWC_LAYOUT_BYTES && column->storage.length > 0;
		case HWC_KIND_NUMERIC:
			return column->layout == HWC_LAYOUT_DECIMAL;
		case HWC_KIND_BYTES:
		case HWC_KIND_PADDED:
			return column->layout == HWC_LAYOUT_BYTES && column->storage.length == -1;
		default:
			return false;
	}
}

static void
require(bool valid)
{
	if (!valid)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION), errmsg("invalid key filter"));
}

HwcKeyFilter *
hwc_filter_read(StringInfo in, const HwcEncoder *encoders, int nencoders, List **columns)
{
	HwcKeyFilter *filter = palloc(sizeof(HwcKeyFilter));
	HwcJoinKeys *keys = &filter->keys;
	int bloom_bytes;

	hwc_key_filter_init(filter, (HwcJoinKeys){0});
	keys->nkeys = (int) pq_getmsgint(in, sizeof(int16));
	keys->bijective = pq_getmsgbyte(in) != 0;
	keys->keys = palloc(sizeof(HwcKey) * keys->nkeys);
	keys->columns = palloc(sizeof(int) * keys->nkeys);
	require(keys->nkeys > 0);

	*columns = NIL;
	for (int k = 0; k < keys->nkeys; k++)
	{
		int column = (int) pq_getmsgint(in, sizeof(int16));
		HwcKind kind = kind_numbered(pq_getmsgbyte(in));

		require(column < nencoders);
		if (!suits(kind, &encoders[column]))
			return NULL;
		keys->keys[k] = (HwcKey){kind, encoders[column].storage.length};
		keys->columns[k] = k;
		*columns = lappend_int(*columns, column);
	}

	filter->integers.min = pq_getmsgint64(in);
	filter->integers.max = pq_getmsgint64(in);
	bloom_bytes = in->len - in->cursor;
	require(bloom_bytes % sizeof(uint64) == 0);
	if (bloom_bytes > 0)
	{
		filter->bloom = palloc(bloom_bytes);
		filter->bloom_words = bloom_bytes / sizeof(uint64);
		pq_copymsgbytes(in, (char *) filter->bloom, bloom_bytes);
	}
	filter->active = true;
	return filter;
}
