/*
 * array.c
 *	  hwc_sort(): the sort on an array.
 *
 * Integers are sorted in place by the kernel, in a copy of the array.  Other
 * elements go through a sorter, which each call site keeps in fn_extra.  The
 * array is in memory anyway, so work_mem does not apply.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "kernel/sort.h"
#include "store/sort/items.h"
#include "store/sort/sorter.h"

typedef struct ArraySort
{
	Oid element_type;
	HwcStorage type;
	char align;
	HwcKind kind;
	HwcSorter *sorter;
} ArraySort;

/* The state for this call site and direction. */
static ArraySort *
prepare(FunctionCallInfo fcinfo, Oid element_type, bool descending)
{
	FmgrInfo *site = fcinfo->flinfo;
	HwcSortClause clause = {.collation = PG_GET_COLLATION(), .nulls_first = descending};
	TypeCacheEntry *entry;
	MemoryContext caller;
	ArraySort *sort;

	if (site->fn_extra == NULL)
		site->fn_extra = MemoryContextAllocZero(site->fn_mcxt, 2 * sizeof(ArraySort));
	sort = (ArraySort *) site->fn_extra + descending;
	if (sort->element_type == element_type)
		return sort;

	entry = lookup_type_cache(element_type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	clause.ordering_op = descending ? entry->gt_opr : entry->lt_opr;
	if (!OidIsValid(clause.ordering_op))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FUNCTION),
						errmsg("could not identify an ordering operator for type %s",
							   format_type_be(element_type))));

	sort->element_type = InvalidOid;
	sort->type = hwc_storage_of(element_type);
	sort->align = entry->typalign;
	sort->kind = hwc_ordering(get_opcode(clause.ordering_op), clause.collation).kind;
	caller = MemoryContextSwitchTo(site->fn_mcxt);
	sort->sorter = hwc_sorter_create(&clause, 1, &sort->type, 1);
	MemoryContextSwitchTo(caller);
	sort->element_type = element_type;
	return sort;
}

/* Flipping the sign bit, or all the others, gives unsigned keys; flipping again undoes it. */
static void
flip_integers(void *data, Size n, int length, bool descending)
{
	if (length == sizeof(int32))
		for (Size i = 0; i < n; i++)
			((int32 *) data)[i] ^= descending ? PG_INT32_MAX : PG_INT32_MIN;
	else
		for (Size i = 0; i < n; i++)
			((int64 *) data)[i] ^= descending ? PG_INT64_MAX : PG_INT64_MIN;
}

static void
sort_integers(void *data, Size n, int length, bool descending)
{
	void *scratch = palloc(hwc_sort_scratch_size(n, length));

	flip_integers(data, n, length, descending);
	if (length == sizeof(int32))
		hwc_sort_u32(data, n, scratch, hwc_sort_poll);
	else
		hwc_sort_u64(data, n, scratch, hwc_sort_poll);
	flip_integers(data, n, length, descending);
	pfree(scratch);
}

static ArrayType *
sort_elements(const ArraySort *sort, ArrayType *array)
{
	HwcStorage type = sort->type;
	ArrayType *result;
	HwcBatch *batch;
	Datum *values;
	bool *nulls;
	int n;

	deconstruct_array(array, sort->element_type, type.length, type.by_value, sort->align, &values,
					  &nulls, &n);
	hwc_sorter_start(sort->sorter, (HwcSortOptions){MaxAllocHugeSize, HWC_SORT_UNBOUNDED});
	for (int first = 0; first < n; first += HWC_BATCH_ROWS)
	{
		HwcColumn column = {values + first, ARR_HASNULL(array) ? nulls + first : NULL};
		int count = Min(n - first, HWC_BATCH_ROWS);

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; type.by_value && i < count; i++)
			column.values[i] = hwc_sign_extend(column.values[i], type.length);
		hwc_sorter_add(sort->sorter, &column, 0, count);
	}
	hwc_sorter_finish(sort->sorter);

	/* A sorter that cannot spill keeps its values where they are. */
	for (int done = 0; (batch = hwc_sorter_next(sort->sorter)) != NULL;)
	{
		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < batch->nrows; i++, done++)
		{
			values[done] = batch->columns[0].values[i];
			nulls[done] = hwc_is_null(&batch->columns[0], i);
		}
	}
	result = construct_md_array(values, nulls, 1, &n, ARR_LBOUND(array), sort->element_type,
								type.length, type.by_value, sort->align);
	hwc_sorter_release(sort->sorter);
	pfree(values);
	pfree(nulls);
	return result;
}

PG_FUNCTION_INFO_V1(hwc_sort);

Datum
hwc_sort(PG_FUNCTION_ARGS)
{
	ArrayType *array = PG_GETARG_ARRAYTYPE_P_COPY(0);
	bool descending = PG_GETARG_BOOL(1);
	ArraySort *sort = prepare(fcinfo, ARR_ELEMTYPE(array), descending);

	if (ARR_NDIM(array) > 1)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("hwc_sort cannot sort an array of %d dimensions", ARR_NDIM(array)),
						errhint("Flatten it first with ARRAY(SELECT unnest(...)).")));
	if (ARR_NDIM(array) == 0 || ARR_DIMS(array)[0] < 2)
		PG_RETURN_ARRAYTYPE_P(array);

	if (sort->kind != HWC_KIND_SIGNED || sort->type.length < (int) sizeof(int32) ||
		ARR_HASNULL(array))
		PG_RETURN_ARRAYTYPE_P(sort_elements(sort, array));
	sort_integers(ARR_DATA_PTR(array), ARR_DIMS(array)[0], sort->type.length, descending);
	PG_RETURN_ARRAYTYPE_P(array);
}
