/*
 * arrays.c
 *	  Kernels for arrays: subscripts, sizes, "= ANY" of a column, and the operators &&, @> and <@.
 *
 * Elements are compared by their bytes, so that needs a type whose equality means just that.
 * Toasted and long arrays are left to core.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "expr/functions/functions.h"
#include "kernel/bytes.h"
#include "types/type.h"

/* A kernel cannot be cancelled, so these bound its work on one row. */
#define MAX_ELEMENTS 512
#define MAX_PAIRS 4096

/* The variant of the kernel for two arrays */
typedef enum Relationship
{
	OVERLAPS,
	CONTAINS,
	IS_CONTAINED
} Relationship;

/* Reads the arrays of one argument. */
typedef struct Reader
{
	const ArrayType *array;
	Oid element_type;
	HwcStorage storage;

	/* After read_elements(): those that are not NULL */
	int count;
	bool has_null;
	Datum elements[MAX_ELEMENTS];

	/* An array with a short header is copied here, where its fields and elements are aligned. */
	union
	{
		char bytes[VARHDRSZ + VARATT_SHORT_MAX];
		int64 alignment;
	} copy;
} Reader;

static inline void
init_reader(Reader *reader)
{
	reader->array = NULL;
	reader->element_type = InvalidOid;
}

/* Returns false if the array is toasted. */
static inline bool
open_array(Reader *reader, Datum value)
{
	const char *stored = DatumGetPointer(value);

	if (hwc_is_toasted(value))
		return false;
	if (VARATT_IS_1B(stored))
	{
		hwc_copy_bytes(reader->copy.bytes + VARHDRSZ, VARDATA_1B(stored),
					   VARSIZE_ANY_EXHDR(stored));
		stored = reader->copy.bytes;
	}
	reader->array = (const ArrayType *) stored;
	if (unlikely(reader->element_type != ARR_ELEMTYPE(reader->array)))
	{
		reader->element_type = ARR_ELEMTYPE(reader->array);
		reader->storage = hwc_storage_of(reader->element_type);
	}
	return true;
}

static inline int
count_items(const ArrayType *array)
{
	int count = ARR_NDIM(array) > 0;

	for (int d = 0; d < ARR_NDIM(array); d++)
		count *= ARR_DIMS(array)[d];
	return count;
}

static inline bool
is_null_item(const ArrayType *array, int item)
{
	return ARR_HASNULL(array) && !(ARR_NULLBITMAP(array)[item / 8] & 1 << item % 8);
}

/* The element at an offset from the start of the array.  The offset moves on to the next. */
static inline Datum
next_element(const Reader *reader, Size *offset)
{
	const char *element = (const char *) reader->array + *offset;
	HwcStorage storage = reader->storage;

	*offset = TYPEALIGN(storage.align, *offset + hwc_value_size(PointerGetDatum(element), storage));
	return storage.by_value ? (Datum) hwc_load_int(element, storage.length)
							: PointerGetDatum(element);
}

/* Returns false if the array is toasted or long. */
static inline bool
read_elements(Reader *reader, Datum value)
{
	int nitems;
	int count = 0;
	Size offset;

	if (!open_array(reader, value) || (nitems = count_items(reader->array)) > MAX_ELEMENTS)
		return false;
	offset = ARR_DATA_OFFSET(reader->array);
	for (int item = 0; item < nitems; item++)
		if (!is_null_item(reader->array, item))
			reader->elements[count++] = next_element(reader, &offset);
	reader->count = count;
	reader->has_null = count < nitems;
	return true;
}

static inline bool
has_element(const Reader *reader, Datum value)
{
	const char *sought = DatumGetPointer(value);
	HwcStorage storage = reader->storage;
	bool found = false;

	if (storage.by_value)
	{
		for (int e = 0; e < reader->count; e++)
			found |= reader->elements[e] == value;
		return found;
	}
	for (int e = 0; e < reader->count && !found; e++)
	{
		const char *element = DatumGetPointer(reader->elements[e]);

		found = storage.length > 0 ? hwc_bytes_equal(element, sought, storage.length)
								   : VARSIZE_ANY_EXHDR(element) == VARSIZE_ANY_EXHDR(sought) &&
										 hwc_bytes_equal(VARDATA_ANY(element), VARDATA_ANY(sought),
														 VARSIZE_ANY_EXHDR(sought));
	}
	return found;
}

/* The variant is true for "<> ALL", and false for "= ANY". */
static bool
search_array(HwcCall *call)
{
	const HwcColumn *sought = call->args[0];
	const HwcColumn *arrays = call->args[1];
	Reader reader;

	/* Nothing is in an empty array, not even NULL. */
	call->result->nulls = arrays->nulls;
	hwc_result_clear(call);
	init_reader(&reader);
	for (int i = 0; i < call->n; i++)
	{
		bool is_missing = hwc_is_null(sought, i);
		bool found;

		if (hwc_is_null(arrays, i))
			continue;
		if (!read_elements(&reader, arrays->values[i]) ||
			(!is_missing && call->arg_lengths[0] == -1 && hwc_is_toasted(sought->values[i])))
		{
			hwc_leave_to_core(call, i);
			continue;
		}
		found = !is_missing && has_element(&reader, sought->values[i]);
		call->result->values[i] = BoolGetDatum(found != call->variant);
		if (!found && (reader.has_null || (is_missing && reader.count > 0)))
			hwc_result_set_null(call, i);
	}
	return true;
}

/* Has the whole all of the part's elements, or if not "needs_all" any?  NULL matches nothing. */
static inline bool
has_elements(const Reader *whole, const Reader *part, bool needs_all)
{
	if (needs_all && part->has_null)
		return false;
	for (int e = 0; e < part->count; e++)
		if (has_element(whole, part->elements[e]) != needs_all)
			return !needs_all;
	return needs_all;
}

static bool
relate_arrays(HwcCall *call)
{
	int whole = call->variant == IS_CONTAINED;
	bool is_read[2] = {false, false};
	Reader readers[2];

	hwc_result_clear(call);
	init_reader(&readers[0]);
	init_reader(&readers[1]);
	for (int i = 0; i < call->n; i++)
	{
		if (hwc_is_null(call->result, i))
			continue;
		for (int a = 0; a < 2; a++)
			if (!is_read[a] || !call->constant[a])
				is_read[a] = read_elements(&readers[a], call->args[a]->values[i]);
		if (is_read[0] && is_read[1] && readers[0].element_type == readers[1].element_type &&
			readers[0].count * readers[1].count <= MAX_PAIRS)
			call->result->values[i] = BoolGetDatum(
				has_elements(&readers[whole], &readers[1 - whole], call->variant != OVERLAPS));
		else
			hwc_leave_to_core(call, i);
	}
	return true;
}

/* An item that is not NULL.  Returns false if too many would have to be passed over. */
static inline bool
fetch_item(HwcCall *call, const Reader *reader, int item, Datum *element)
{
	const ArrayType *array = reader->array;
	HwcStorage storage = reader->storage;
	Size offset = ARR_DATA_OFFSET(array);

	if (storage.length > 0 && !ARR_HASNULL(array))
		offset += item * TYPEALIGN(storage.align, storage.length);
	else if (item > MAX_ELEMENTS)
		return false;
	else
		for (int before = 0; before < item; before++)
			if (!is_null_item(array, before))
				next_element(reader, &offset);
	*element = next_element(reader, &offset);
	if ((const char *) array == reader->copy.bytes)
		*element = hwc_value_import(*element, storage, call->scratch);
	return true;
}

static bool
subscript(HwcCall *call)
{
	Reader reader;

	hwc_result_clear(call);
	init_reader(&reader);
	for (int i = 0; i < call->n; i++)
	{
		int64 item;

		if (hwc_is_null(call->result, i))
			continue;
		if (!open_array(&reader, call->args[0]->values[i]))
		{
			hwc_leave_to_core(call, i);
			continue;
		}
		item = ARR_NDIM(reader.array) == 1 ? hwc_arg_ints(call, 1)[i] - ARR_LBOUND(reader.array)[0]
										   : -1;
		if (item < 0 || item >= ARR_DIMS(reader.array)[0] || is_null_item(reader.array, (int) item))
			hwc_result_set_null(call, i);
		else if (!fetch_item(call, &reader, (int) item, &call->result->values[i]))
			hwc_leave_to_core(call, i);
	}
	return true;
}

/* The variant is true for array_length(), and false for cardinality(). */
static bool
measure(HwcCall *call)
{
	Reader reader;

	hwc_result_clear(call);
	init_reader(&reader);
	for (int i = 0; i < call->n; i++)
	{
		int64 dimension = call->variant ? hwc_arg_ints(call, 1)[i] : 0;

		if (hwc_is_null(call->result, i))
			continue;
		if (!open_array(&reader, call->args[0]->values[i]))
			hwc_leave_to_core(call, i);
		else if (!call->variant)
			hwc_result_ints(call)[i] = count_items(reader.array);
		else if (dimension >= 1 && dimension <= ARR_NDIM(reader.array))
			hwc_result_ints(call)[i] = ARR_DIMS(reader.array)[dimension - 1];
		else
			hwc_result_set_null(call, i);
	}
	return true;
}

const HwcFunction hwc_array_functions[] = {
	{F_CARDINALITY, measure, false, HWC_NEVER_RAISES},
	{F_ARRAY_LENGTH, measure, true, HWC_NEVER_RAISES},
	{InvalidOid},
};

static bool
compares_bytes(Oid equality, Oid collation)
{
	HwcKind kind =
		OidIsValid(equality) ? hwc_equality_kind(get_opcode(equality), collation) : HWC_KIND_OPAQUE;

	return kind == HWC_KIND_SIGNED || kind == HWC_KIND_UUID || kind == HWC_KIND_BYTES;
}

const HwcFunction *
hwc_array_search_kernel(const ScalarArrayOpExpr *search)
{
	static const HwcFunction kernels[] = {
		{.kernel = search_array, .variant = false, .flags = HWC_NEVER_RAISES},
		{.kernel = search_array, .variant = true, .flags = HWC_NEVER_RAISES}};

	/* The check on the operator's own function keeps out user-defined negators. */
	if (!compares_bytes(search->useOr ? search->opno : get_negator(search->opno),
						search->inputcollid) ||
		!hwc_function_is_harmless(search->opfuncid, search->inputcollid, search->args))
		return NULL;
	return &kernels[!search->useOr];
}

const HwcFunction *
hwc_array_operator_kernel(const OpExpr *op)
{
	static const HwcFunction kernels[] = {
		{F_ARRAYOVERLAP, relate_arrays, OVERLAPS, HWC_NEVER_RAISES},
		{F_ARRAYCONTAINS, relate_arrays, CONTAINS, HWC_NEVER_RAISES},
		{F_ARRAYCONTAINED, relate_arrays, IS_CONTAINED, HWC_NEVER_RAISES}};

	for (Size k = 0; k < lengthof(kernels); k++)
		if (kernels[k].oid == op->opfuncid)
		{
			Oid element = get_base_element_type(exprType(linitial(op->args)));

			if (OidIsValid(element) &&
				compares_bytes(lookup_type_cache(element, TYPECACHE_EQ_OPR)->eq_opr,
							   op->inputcollid))
				return &kernels[k];
		}
	return NULL;
}

const HwcFunction *
hwc_array_subscript_kernel(const SubscriptingRef *reference)
{
	static const HwcFunction kernel = {.kernel = subscript, .flags = HWC_NEVER_RAISES};
	const Expr *array = reference->refexpr;
	const Node *index;

	if (reference->refassgnexpr != NULL || reference->reflowerindexpr != NIL ||
		list_length(reference->refupperindexpr) != 1 ||
		!OidIsValid(get_element_type(reference->refcontainertype)))
		return NULL;

	/* Core does not evaluate the subscript of a NULL array, so doing that must not show. */
	index = linitial(reference->refupperindexpr);
	if (IsA(index, Const) || IsA(index, Var) ||
		(IsA(array, Const) && !((const Const *) array)->constisnull))
		return &kernel;
	return NULL;
}
