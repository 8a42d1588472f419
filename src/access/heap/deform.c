/*
 * deform.c
 *	  Extracts columns from heap tuples.
 *
 * Core walks along one tuple.  This walks all the tuples of a batch side by side,
 * one attribute at a time, so each loop knows its type and the rows do not wait
 * for each other.  The walk stops at the attribute that was asked for and resumes
 * later with just the rows that are left.  By-reference values point into the
 * tuples, which the caller keeps pinned.
 */
#include "postgres.h"

#include "access/htup_details.h"

#include "access/heap/deform.h"
#include "kernel/bytes.h"

/* The bits of HwcHeapBatch.present. */
#define TRACKED_ATTRIBUTES 64

/* A guess, for prefetching only. */
#define TYPICAL_VARLENA_BYTES 8

/* walk_varlenas() takes this many rows side by side, through up to MAX_RUN attributes. */
#define LANES 4
#define MAX_RUN 16

static bool
always_present(const HwcHeapBatch *heap, int attribute)
{
	return heap->complete || (attribute < TRACKED_ATTRIBUTES && (heap->present >> attribute & 1));
}

/* Bit a is set if the tuple has a value for attribute a. */
static inline uint64
present_attributes(HeapTupleHeader tuple, int wanted)
{
	int natts = Min(HeapTupleHeaderGetNatts(tuple), Min(wanted, TRACKED_ATTRIBUTES));
	uint64 bits = 0;

	if (!(tuple->t_infomask & HEAP_HASNULL))
		bits = ~bits;
	else
		for (int b = 0; b < BITMAPLEN(natts); b++)
			bits |= (uint64) tuple->t_bits[b] << (BITS_PER_BYTE * b);
	return natts < TRACKED_ATTRIBUTES ? bits & ((UINT64CONST(1) << natts) - 1) : bits;
}

/* Finds which attributes all tuples have, and how many of those lie at fixed offsets. */
static void
inspect_tuples(HwcHeapBatch *heap)
{
	HeapTupleHeader *tuples = heap->tuples;
	int n = heap->batch.nrows;
	int wanted = heap->nattributes;
	char **data = heap->data = hwc_scratch_array(&heap->scratch, char *, n);
	int flags = 0;
	int shortfall = 0;

	for (int i = 0; i < n; i++)
	{
		data[i] = (char *) tuples[i] + tuples[i]->t_hoff;
		flags |= tuples[i]->t_infomask;
		shortfall |= (int) HeapTupleHeaderGetNatts(tuples[i]) - wanted;
	}
	heap->complete = !(flags & HEAP_HASNULL) && shortfall >= 0;

	heap->present = ~UINT64CONST(0);
	for (int i = 0; i < n && !heap->complete; i++)
		heap->present &= present_attributes(tuples[i], wanted);

	heap->nfixed = 0;
	while (heap->nfixed < wanted && heap->attributes[heap->nfixed].type.length > 0 &&
		   heap->attributes[heap->nfixed].offset >= 0 && always_present(heap, heap->nfixed))
		heap->nfixed++;
	heap->walked = 0;
}

/* Compiles a loop for each common length of a by-value type; 0 stands for by-reference. */
#define FOR_LENGTH(type, LOOP)                                                                     \
	do                                                                                             \
	{                                                                                              \
		if (!(type).by_value)                                                                      \
			LOOP(0);                                                                               \
		else if ((type).length == 4)                                                               \
			LOOP(4);                                                                               \
		else if ((type).length == 8)                                                               \
			LOOP(8);                                                                               \
		else                                                                                       \
			LOOP((type).length);                                                                   \
	} while (0)

HWC_INLINE Datum
fetch(const char *at, int length)
{
	return length == 0 ? PointerGetDatum(at) : (Datum) hwc_load_int(at, length);
}

HWC_INLINE void
fetch_at_offset(char *const *data, int offset, const HwcRowNumber *rows, int n, Datum *values,
				int length)
{
	if (rows == hwc_all_rows)
	{
#pragma GCC unroll 4
		for (int i = 0; i < n; i++)
			values[i] = fetch(data[i] + offset, length);
	}
	else
		for (int i = 0; i < n; i++)
			values[rows[i]] = fetch(data[rows[i]] + offset, length);
}

HWC_INLINE char *
align_up(char *at, uintptr_t align)
{
	return at + (-(uintptr_t) at & (align - 1));
}

/* Moves *at to the start of a value, and returns its end. */
HWC_INLINE char *
locate_varlena(char **at, const HwcStorage *type)
{
	if (likely(hwc_is_short(*at)))
		return *at + VARSIZE_1B(*at);
	/* Padding is zero, so anything else is a header, which may be unaligned. */
	if (**at == 0)
		*at = align_up(*at, type->align);
	return *at + VARSIZE_ANY(*at);
}

HWC_INLINE char *
locate(char **at, HwcStorage type)
{
	if (type.length == -1)
		return locate_varlena(at, &type);
	*at = align_up(*at, type.align);
	return *at + (type.length > 0 ? (Size) type.length : strlen(*at) + 1);
}

/* Steps over an attribute that every row has.  "values" may be NULL. */
HWC_INLINE void
walk_present(char **cursors, HwcStorage type, const HwcRowNumber *rows, int n, Datum *values,
			 int length)
{
#pragma GCC unroll 2
	for (int i = 0; i < n; i++)
	{
		int row = rows[i];
		char *at = cursors[row];

		cursors[row] = locate(&at, type);
		if (values)
			values[row] = fetch(at, length);
	}
}

/* Steps over an attribute that is NULL in some rows, or was added after they were written. */
static void
walk_optional(HwcHeapBatch *heap, int attribute, const HwcRowNumber *rows, int n, HwcColumn *column)
{
	HwcStorage type = heap->attributes[attribute].type;
	bool missing_is_null;
	Datum missing = getmissingattr(heap->desc, attribute + 1, &missing_is_null);
	bool *nulls = hwc_scratch_array(&heap->scratch, bool, heap->batch.nrows);
	bool any_null = false;

	if (!missing_is_null && type.by_value)
		missing = hwc_sign_extend(missing, type.length);
	for (int i = 0; i < n; i++)
	{
		int row = rows[i];
		HeapTupleHeader tuple = heap->tuples[row];
		Datum value = (Datum) 0;
		bool isnull;

		if (attribute >= HeapTupleHeaderGetNatts(tuple))
		{
			isnull = missing_is_null;
			value = missing;
		}
		else if (!(isnull =
					   (tuple->t_infomask & HEAP_HASNULL) && att_isnull(attribute, tuple->t_bits)))
		{
			char *at = heap->cursors[row];

			heap->cursors[row] = locate(&at, type);
			value = fetch(at, type.by_value ? type.length : 0);
		}
		if (column->values)
			column->values[row] = value;
		any_null |= nulls[row] = isnull;
	}
	column->nulls = any_null ? nulls : NULL;
}

static void
walk_attribute(HwcHeapBatch *heap, int attribute, const HwcRowNumber *rows, int n)
{
	HwcStorage type = heap->attributes[attribute].type;
	HwcColumn *column = &heap->batch.columns[attribute];
	char **cursors = heap->cursors;
	Datum *values = NULL;

	if (heap->attributes[attribute].wanted)
		values = column->values = hwc_scratch_array(&heap->scratch, Datum, heap->batch.nrows);

#define WALK(length) walk_present(cursors, type, rows, n, values, length)
	if (!always_present(heap, attribute))
		walk_optional(heap, attribute, rows, n, column);
	else if (values == NULL)
		WALK(0);
	else
		FOR_LENGTH(type, WALK);
#undef WALK
}

/* Steps over "count" varlenas in a few rows, whose chains of loads then overlap. */
HWC_INLINE void
walk_lanes(char **cursors, const HwcAttribute *attributes, Datum *const *values, int count,
		   const HwcRowNumber *rows, int lanes)
{
	char *at[LANES];
	Size row[LANES];

#pragma GCC unroll 4
	for (int l = 0; l < lanes; l++)
		at[l] = cursors[row[l] = rows[l]];
	for (int a = 0; a < count; a++)
	{
		Datum *column = values[a];

#pragma GCC unroll 4
		for (int l = 0; l < lanes; l++)
		{
			char *start = at[l];

			at[l] = locate_varlena(&start, &attributes[a].type);
			column[row[l]] = PointerGetDatum(start);
		}
	}
#pragma GCC unroll 4
	for (int l = 0; l < lanes; l++)
		cursors[row[l]] = at[l];
}

/*
 * Steps over the next varlenas that every row has, up to attribute "last", and says whether there
 * were any.  A batch's tuples exceed L1, so each is visited once for the whole run.
 */
static pg_noinline bool
walk_varlenas(HwcHeapBatch *heap, int last, const HwcRowNumber *rows, int n)
{
	const HwcAttribute *attributes = &heap->attributes[heap->walked];
	char **cursors = heap->cursors;
	Datum unwanted[HWC_BATCH_ROWS];
	Datum *values[MAX_RUN];
	int count = 0;
	int i = 0;

	for (; count < MAX_RUN && heap->walked <= last && attributes[count].type.length == -1 &&
		   always_present(heap, heap->walked);
		 count++, heap->walked++)
	{
		values[count] = unwanted;
		if (attributes[count].wanted)
			values[count] = heap->batch.columns[heap->walked].values =
				hwc_scratch_array(&heap->scratch, Datum, heap->batch.nrows);
	}
	if (count == 0)
		return false;
	for (; i + LANES <= n; i += LANES)
		walk_lanes(cursors, attributes, values, count, rows + i, LANES);
	for (; i < n; i++)
		walk_lanes(cursors, attributes, values, count, rows + i, 1);
	return true;
}

static void
start_walk(HwcHeapBatch *heap, const HwcRowNumber *rows, int n)
{
	const HwcAttribute *last = heap->nfixed > 0 ? &heap->attributes[heap->nfixed - 1] : NULL;
	int offset = last ? last->offset + last->type.length : 0;
	char **cursors = heap->cursors = hwc_scratch_array(&heap->scratch, char *, heap->batch.nrows);
	char **data = heap->data;

	for (int i = 0; i < n; i++)
		cursors[rows[i]] = data[rows[i]] + offset;
	heap->walked = heap->nfixed;
}

static HwcColumn
system_column(HwcHeapBatch *heap, HwcSystemColumn which, const HwcRowNumber *rows, int n)
{
	Datum *values;

	if (which == HWC_TABLEOID_COLUMN)
		return hwc_tableoid_column(TupleDescAttr(heap->desc, 0)->attrelid, heap->batch.nrows,
								   &heap->scratch);
	values = hwc_scratch_array(&heap->scratch, Datum, heap->batch.nrows);
	for (int i = 0; i < n; i++)
		values[rows[i]] =
			PointerGetDatum(heap->places ? &heap->places[rows[i]] : &heap->tuples[rows[i]]->t_ctid);
	return (HwcColumn){.values = values};
}

/* HwcBatch.load.  An attribute at a fixed offset is fetched directly; any other is walked to. */
static void
load_column(HwcBatch *batch, int attribute, const HwcRowNumber *rows, int n)
{
	HwcHeapBatch *heap = (HwcHeapBatch *) batch;
	int natts = heap->desc->natts;
	const HwcAttribute *info;

	if (hwc_is_system_column(attribute, natts))
	{
		batch->columns[attribute] = system_column(heap, attribute - natts, rows, n);
		return;
	}
	if (attribute >= natts)
		attribute = heap->sources[attribute - natts - HWC_SYSTEM_COLUMNS];
	info = &heap->attributes[attribute];
	Assert(info->wanted);
	if (batch->columns[attribute].values)
		return;
	if (heap->data == NULL)
		inspect_tuples(heap);

	if (attribute < heap->nfixed)
	{
		Datum *values = hwc_scratch_array(&heap->scratch, Datum, batch->nrows);

#define FETCH(length) fetch_at_offset(heap->data, info->offset, rows, n, values, length)
		FOR_LENGTH(info->type, FETCH);
#undef FETCH
		batch->columns[attribute].values = values;
		return;
	}

	if (heap->walked == 0)
		start_walk(heap, rows, n);
	while (heap->walked <= attribute)
		if (!walk_varlenas(heap, attribute, rows, n))
			walk_attribute(heap, heap->walked++, rows, n);
}

void
hwc_heap_batch_init(HwcHeapBatch *heap, TupleDesc desc, const Bitmapset *wanted)
{
	int last = bms_prev_member(wanted, -1);
	int width = Max(last + 1, 0);
	int offset = 0;

	*heap = (HwcHeapBatch){.batch.load = load_column,
						   .desc = desc,
						   .wants_ctid = bms_is_member(desc->natts + HWC_CTID_COLUMN, wanted)};
	while (last >= desc->natts)
		last = bms_prev_member(wanted, last);
	heap->nattributes = Max(last + 1, 0);
	heap->reach = heap->nattributes > 0 ? MAXALIGN(SizeofHeapTupleHeader) : 0;
	heap->attributes = palloc(sizeof(HwcAttribute) * heap->nattributes);
	heap->batch.columns = palloc0(sizeof(HwcColumn) * width);
	for (int a = 0; a < heap->nattributes; a++)
	{
		/* From the descriptor, since a dropped column has no type any more. */
		Form_pg_attribute attribute = TupleDescAttr(desc, a);
		HwcStorage type = {.length = attribute->attlen,
						   .by_value = attribute->attbyval,
						   .align = hwc_alignment(attribute->attalign)};

		offset = offset < 0 || type.length < 0 ? -1 : (int) TYPEALIGN(type.align, offset);
		heap->attributes[a] =
			(HwcAttribute){.type = type, .wanted = bms_is_member(a, wanted), .offset = offset};
		offset += offset < 0 ? 0 : type.length;
		heap->reach += type.length > 0 ? type.length : TYPICAL_VARLENA_BYTES;
	}
	hwc_scratch_init(&heap->scratch);
}

void
hwc_heap_batch_start(HwcHeapBatch *heap, int capacity)
{
	hwc_scratch_reset(&heap->scratch);
	memset(heap->batch.columns, 0, sizeof(HwcColumn) * heap->nattributes);
	heap->tuples = hwc_scratch_array(&heap->scratch, HeapTupleHeader, capacity);
	heap->batch.nrows = 0;
	heap->data = NULL;
	heap->places = NULL;
	heap->capacity = capacity;
}
