/*
 * collection.c
 *	  Kernels for string_agg() and array_agg().
 *
 * The variant is true in a partial stage, whose result is what core's serial function would give.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "expr/aggregates/collection.h"
#include "kernel/bytes.h"

#define FIRST_BYTES 64

#define ARRAY_HEADER_BYTES ARR_OVERHEAD_NONULLS(1)

typedef struct ArrayState
{
	StringInfoData array;	  /* room for the header, and the elements */
	StringInfoData null_list; /* the positions of the NULLs, as ints */
	int count;
} ArrayState;

void
hwc_collection_grow(const HwcTransition *transition, StringInfo bytes, Size more)
{
	if (bytes->data == NULL)
	{
		bytes->maxlen = (int) pg_nextpower2_size_t(
			Min(Max(more + 1, FIRST_BYTES), ALLOCSET_SEPARATE_THRESHOLD));
		bytes->data = MemoryContextAlloc(transition->context->curaggcontext->ecxt_per_tuple_memory,
										 bytes->maxlen);
	}
	enlargeStringInfo(bytes, (int) Min(more, MaxAllocSize));
}

static inline void
append_contents(const HwcTransition *transition, StringInfo bytes, Datum value)
{
	const char *stored = DatumGetPointer(value);
	bool is_toasted = hwc_is_toasted(value);
	Size size;

	if (unlikely(is_toasted))
		stored = (const char *) PG_DETOAST_DATUM_PACKED(value);
	size = VARSIZE_ANY_EXHDR(stored);
	hwc_copy_bytes(hwc_collection_reserve(transition, bytes, size), VARDATA_ANY(stored), size);
	bytes->len += (int) size;
	if (unlikely(is_toasted))
		pfree(unconstify(char *, stored));
}

/* A partial result starts with the length of its first delimiter, and then that delimiter. */
static void
start_partial_string(const HwcTransition *transition, StringInfo string,
					 const HwcColumn *delimiters, int row)
{
	const int header = VARHDRSZ + sizeof(uint32);

	string->len = header;
	hwc_collection_reserve(transition, string, 0);
	if (!hwc_is_null(delimiters, row))
		append_contents(transition, string, delimiters->values[row]);
	HWC_STORE_AS(uint32, string->data + VARHDRSZ, pg_hton32(string->len - header));
}

/* A FILTER has made NULLs of the rows that it rejects, and those are passed over. */
static void
update_string(HwcTransition *transition, HwcAggRows *rows)
{
	const HwcColumn *values = &rows->columns[transition->args[0]];
	const HwcColumn *delimiters = &rows->columns[transition->args[1]];

	HWC_FOR_EACH_VALUE(StringInfoData, transition, rows, {
		CHECK_FOR_INTERRUPTS();
		if (state->data == NULL && transition->variant)
			start_partial_string(transition, state, delimiters, i);
		else if (state->data == NULL)
			state->len = VARHDRSZ;
		else if (!hwc_is_null(delimiters, i))
			append_contents(transition, state, delimiters->values[i]);
		append_contents(transition, state, values->values[i]);
	});
}

static bool
finish_string(HwcTransition *transition, void *state, Oid function, HwcScratch *scratch,
			  NullableDatum *result)
{
	StringInfo string = state;

	if (string->data != NULL)
		SET_VARSIZE(string->data, string->len);
	*result = (NullableDatum){.value = PointerGetDatum(string->data), .isnull = !string->data};
	return true;
}

const HwcAggKernel hwc_string_agg_kernel = {.state_size = sizeof(StringInfoData),
											.order_matters = true,
											.update = update_string,
											.finish = finish_string};

static void
check_array_size(Size bytes, int count)
{
	if (unlikely(bytes >= MaxAllocSize || count >= MaxArraySize))
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("array size exceeds the maximum allowed (%d)", (int) MaxAllocSize));
}

static void
prepare_array(HwcTransition *transition)
{
	HwcStorage *element = palloc(sizeof(HwcStorage));

	*element = hwc_storage_of(linitial_oid(transition->aggref->aggargtypes));
	transition->prepared = element;
}

/* In an array a varlena has a full header, and each element is padded with zeros. */
static inline void
append_element(const HwcTransition *transition, ArrayState *state, HwcStorage type, Datum value)
{
	bool is_toasted = type.length == -1 && hwc_is_toasted(value);
	const char *bytes = is_toasted ? (char *) PG_DETOAST_DATUM(value) : DatumGetPointer(value);
	Size size = type.length == -1	? VARHDRSZ + VARSIZE_ANY_EXHDR(bytes)
				: type.length == -2 ? strlen(bytes) + 1
									: (Size) type.length;
	Size padded = TYPEALIGN(type.align, size);
	char *to;

	check_array_size(state->array.len + padded + sizeof(uint64), state->count);
	to = hwc_collection_reserve(transition, &state->array, padded + sizeof(uint64));
	state->array.len += (int) padded;
	HWC_STORE_AS(uint64, to + size, 0);
	if (type.by_value)
		hwc_store_int(to, (int64) value, type.length);
	else if (type.length != -1)
		hwc_copy_bytes(to, bytes, size);
	else
	{
		SET_VARSIZE(to, size);
		hwc_copy_bytes(VARDATA(to), VARDATA_ANY(bytes), size - VARHDRSZ);
	}
	if (unlikely(is_toasted))
		pfree(unconstify(char *, bytes));
}

static void
append_null(const HwcTransition *transition, ArrayState *state)
{
	check_array_size(state->array.len, state->count);
	HWC_STORE_AS(int, hwc_collection_reserve(transition, &state->null_list, sizeof(int)),
				 state->count);
	state->null_list.len += sizeof(int);
}

static void
update_array(HwcTransition *transition, HwcAggRows *rows)
{
	HwcStorage type = *(const HwcStorage *) transition->prepared;
	HwcColumn *column = &rows->columns[transition->args[0]];
	HwcRowNumber selected[HWC_BATCH_ROWS];
	int n = hwc_agg_filter_rows(transition, rows, selected);

	hwc_column_flatten(column, rows->n, rows->scratch);
	for (int s = 0; s < n; s++)
	{
		ArrayState *state = hwc_agg_row_state(transition, rows, selected[s]);

		CHECK_FOR_INTERRUPTS();
		if (state->count == 0)
			state->array.len = ARRAY_HEADER_BYTES;
		if (hwc_is_null(column, selected[s]))
			append_null(transition, state);
		else
			append_element(transition, state, type, column->values[selected[s]]);
		state->count++;
	}
}

/* A copy of the elements behind a bitmap of the NULLs, without the rest of the header. */
static ArrayType *
array_with_nulls(const ArrayState *state, HwcScratch *scratch)
{
	const int *positions = (const int *) state->null_list.data;
	Size offset = ARR_OVERHEAD_WITHNULLS(1, state->count);
	Size size = state->array.len - ARRAY_HEADER_BYTES;
	ArrayType *array;
	uint8 *bitmap;

	check_array_size(offset + size, 0);
	array = memset(hwc_scratch_alloc(scratch, offset + size), 0, offset);
	SET_VARSIZE(array, offset + size);
	array->ndim = 1;
	array->dataoffset = (int32) offset;
	if (size > 0)
		memcpy(ARR_DATA_PTR(array), state->array.data + ARRAY_HEADER_BYTES, size);

	bitmap = memset((char *) array + ARRAY_HEADER_BYTES, 0xFF, state->count / BITS_PER_BYTE);
	if (state->count % BITS_PER_BYTE != 0)
		bitmap[state->count / BITS_PER_BYTE] = (1 << state->count % BITS_PER_BYTE) - 1;
	for (Size p = 0; p < state->null_list.len / sizeof(int); p++)
		bitmap[positions[p] / BITS_PER_BYTE] &= ~(1 << positions[p] % BITS_PER_BYTE);
	return array;
}

/* Core sends a flag for each NULL, and then the Datums as they are in memory. */
static bytea *
serialize_array(const HwcTransition *transition, const ArrayState *state)
{
	HwcStorage type = *(const HwcStorage *) transition->prepared;
	Oid element_type = linitial_oid(transition->aggref->aggargtypes);
	const int *positions = (const int *) state->null_list.data;
	Size offset = ARRAY_HEADER_BYTES;
	StringInfoData message;
	bool *nulls;
	char *values;
	char align;

	get_typlenbyvalalign(element_type, &type.length, &type.by_value, &align);
	pq_begintypsend(&message);
	pq_sendint32(&message, element_type);
	pq_sendint64(&message, state->count);
	pq_sendint16(&message, type.length);
	pq_sendbyte(&message, type.by_value);
	pq_sendbyte(&message, align);

	enlargeStringInfo(&message, state->count * (int) (sizeof(bool) + sizeof(Datum)));
	nulls = memset(message.data + message.len, false, state->count);
	values = message.data + message.len + state->count;
	message.len += state->count * (int) (sizeof(bool) + sizeof(Datum));
	for (Size p = 0; p < state->null_list.len / sizeof(int); p++)
		nulls[positions[p]] = true;
	for (int e = 0; e < state->count; e++, values += sizeof(Datum))
	{
		HWC_STORE_AS(int64, values,
					 nulls[e] ? 0 : hwc_load_int(state->array.data + offset, type.length));
		offset += nulls[e] ? 0 : TYPEALIGN(type.align, type.length);
	}
	return pq_endtypsend(&message);
}

static bool
finish_array(HwcTransition *transition, void *memory, Oid function, HwcScratch *scratch,
			 NullableDatum *result)
{
	const ArrayState *state = memory;
	ArrayType *array = (ArrayType *) state->array.data;

	*result = (NullableDatum){.isnull = state->count == 0};
	if (result->isnull)
		return true;
	if (transition->variant)
	{
		result->value = PointerGetDatum(serialize_array(transition, state));
		return true;
	}
	if (state->null_list.len > 0)
		array = array_with_nulls(state, scratch);
	else
	{
		*array = (ArrayType){.ndim = 1};
		SET_VARSIZE(array, state->array.len);
	}
	array->elemtype = linitial_oid(transition->aggref->aggargtypes);
	ARR_DIMS(array)[0] = state->count;
	ARR_LBOUND(array)[0] = 1;
	result->value = PointerGetDatum(array);
	return true;
}

const HwcAggKernel hwc_array_agg_kernel = {.state_size = sizeof(ArrayState),
										   .order_matters = true,
										   .prepare = prepare_array,
										   .update = update_array,
										   .finish = finish_array};
