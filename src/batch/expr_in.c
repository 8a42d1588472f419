/*
 * expr_in.c
 *	  IN lists and "= ANY" over an array that is constant for the scan.
 */
#include "postgres.h"

#include "common/int.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "batch/expr_tree.h"

static int
compare_codes(const void *a, const void *b, void *unused)
{
	uint64 left = ((const HwcInElement *) a)->code;
	uint64 right = ((const HwcInElement *) b)->code;

	return (left > right) - (left < right);
}

static void
load_elements(HwcExpr *expr, Datum array_datum)
{
	MemoryContext caller;
	ArrayType *array;
	Datum *values;
	bool *nulls;
	int count;
	int16 length;
	bool by_value;
	char align;

	hwc_scratch_reset(expr->memory);
	caller = MemoryContextSwitchTo(expr->memory->context);
	array = DatumGetArrayTypeP(array_datum);
	get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &align);
	deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, align, &values, &nulls, &count);

	expr->elements = palloc_extended(sizeof(HwcInElement) * count, MCXT_ALLOC_HUGE);
	expr->nelements = 0;
	expr->has_null_element = false;
	for (int i = 0; i < count; i++)
	{
		Datum value = by_value ? hwc_sign_extend(values[i], length) : values[i];
		bool exact = true;

		CHECK_FOR_INTERRUPTS();
		if (nulls[i])
			expr->has_null_element = true;
		else
			expr->elements[expr->nelements++] = (HwcInElement){
				*hwc_key_codes(&expr->keys[1], &(HwcColumn){&value}, 1, &exact, expr->memory),
				value};
	}
	qsort_interruptible(expr->elements, expr->nelements, sizeof(HwcInElement), compare_codes, NULL);
	expr->known = true;
	MemoryContextSwitchTo(caller);
}

/* The first element whose code is not below this one, or else the last. */
static inline const HwcInElement *
search(const HwcInElement *elements, int n, uint64 code)
{
	for (; n > 1; n -= n / 2)
		elements += elements[n / 2 - 1].code < code ? n / 2 : 0;
	return elements;
}

HwcColumn
hwc_expr_in_list(HwcExpr *expr, const HwcColumn *values, int n, HwcScratch *scratch)
{
	NullableDatum array = expr->args[1]->constant;
	HwcColumn result = hwc_column_repeat(expr->negated, array.isnull, n, scratch);
	const HwcInElement *end;
	bool exact = true;

	if (array.isnull)
		return result;
	if (!expr->known)
		load_elements(expr, array.value);
	/* Nothing is in an empty list, not even NULL. */
	if (expr->nelements == 0)
		return hwc_column_repeat(expr->negated, expr->has_null_element, n, scratch);

	end = expr->elements + expr->nelements;
	{
		const uint64 *codes = hwc_key_codes(&expr->keys[0], values, n, &exact, scratch);

		for (int i = 0; i < n; i++)
		{
			const HwcInElement *element = search(expr->elements, expr->nelements, codes[i]);
			bool found = element->code == codes[i];

			while (!exact && found && !hwc_is_null(values, i) &&
				   !hwc_key_equal(&expr->keys[0], values->values[i], element->value))
				found = ++element < end && element->code == codes[i];
			result.values[i] ^= found;
		}
	}

	result.nulls = values->nulls;
	if (expr->has_null_element)
	{
		result.nulls = hwc_scratch_array(scratch, bool, n);
		for (int i = 0; i < n; i++)
			result.nulls[i] = hwc_is_null(values, i) || result.values[i] == expr->negated;
	}
	return result;
}
