/*
 * results.c
 *	  Turns groups' states into the results of an aggregate, in the caller's scratch.
 */
#include "postgres.h"

#include "access/transam.h"
#include "miscadmin.h"

#include "expr/aggregates/aggregates.h"
#include "kernel/cpu.h"
#include "types/decimal.h"

/*
 * Can a result be used without a copy?  Built-in final functions return new memory or the state.
 * Others may return memory that their next call overwrites, and an expanded object has to be
 * flattened.
 */
static bool
can_stay_in_place(const HwcAggResult *result, Datum value)
{
	return result->states_outlast && !result->type.by_value &&
		   (result->function == NULL || result->function->flinfo->fn_oid < FirstGenbkiObjectId) &&
		   !(result->type.length == -1 && VARATT_IS_EXTERNAL(DatumGetPointer(value)));
}

/* The scratch's context must be current. */
HWC_INLINE NullableDatum
result_of(const HwcAggResult *result, char *states, HwcScratch *scratch)
{
	HwcTransition *transition = result->transition;
	const HwcAggKernel *kernel = transition->kernel;
	void *state = states + transition->offset;
	NullableDatum value;
	int128 decimal;
	uint8 scale;
	bool isnull;

	if (result->function && kernel->finish_scaled &&
		kernel->finish_scaled(state, 0, 1, result->function->flinfo->fn_oid, &decimal, &scale,
							  &isnull))
		return (NullableDatum){.value = isnull ? (Datum) 0
											   : hwc_decimal_to_numeric(decimal, scale, scratch),
							   .isnull = isnull};
	if (result->function && kernel->finish &&
		kernel->finish(transition, state, result->function->flinfo->fn_oid, scratch, &value))
		return value;

	value = kernel->export(transition, state, scratch);
	if (result->function)
	{
		CHECK_FOR_INTERRUPTS();
		value = hwc_core_call(transition, result->function, value);
	}
	if (value.isnull)
		value.value = (Datum) 0;
	else if (!can_stay_in_place(result, value.value))
		value.value = hwc_value_import(value.value, result->type, scratch);
	return value;
}

NullableDatum
hwc_agg_result(const HwcAggResult *result, char *states, HwcScratch *scratch)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch->context);
	NullableDatum value = result_of(result, states, scratch);

	MemoryContextSwitchTo(caller);
	return value;
}

static HwcColumn
flat_results(const HwcAggResult *result, char *states, Size stride, int n, HwcScratch *scratch)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch->context);
	Datum *values = hwc_scratch_array(scratch, Datum, n);
	bool *nulls = hwc_scratch_array(scratch, bool, n);
	bool any_null = false;

	for (int i = 0; i < n; i++)
	{
		NullableDatum value = result_of(result, states + i * stride, scratch);

		values[i] = value.value;
		any_null |= nulls[i] = value.isnull;
	}
	MemoryContextSwitchTo(caller);
	return (HwcColumn){values, any_null ? nulls : NULL};
}

/* For a state that is its own result, and is passed by value. */
static HwcColumn
exported_results(const HwcAggResult *result, char *states, Size stride, int n, HwcScratch *scratch)
{
	HwcTransition *transition = result->transition;
	NullableDatum (*export)(HwcTransition *, void *, HwcScratch *) = transition->kernel->export;
	Datum *values = hwc_scratch_array(scratch, Datum, n);
	bool *nulls = hwc_scratch_array(scratch, bool, n);
	int length = result->type.length;
	bool any_null = false;

	states += transition->offset;
	for (int i = 0; i < n; i++)
	{
		NullableDatum value = export(transition, states + i * stride, scratch);

		values[i] = value.isnull ? 0 : hwc_sign_extend(value.value, length);
		any_null |= nulls[i] = value.isnull;
	}
	return (HwcColumn){.values = values, .nulls = any_null ? nulls : NULL};
}

HwcColumn
hwc_agg_results(const HwcAggResult *result, char *states, Size stride, int n, HwcScratch *scratch)
{
	const HwcTransition *transition = result->transition;
	int128 *wide;
	uint8 *scales;
	bool *nulls;

	if (result->function == NULL && result->type.by_value)
		return exported_results(result, states, stride, n, scratch);
	if (result->function == NULL || transition->kernel->finish_scaled == NULL)
		return flat_results(result, states, stride, n, scratch);

	wide = hwc_scratch_array(scratch, int128, n);
	scales = hwc_scratch_array(scratch, uint8, n);
	nulls = hwc_scratch_array(scratch, bool, n);
	if (!transition->kernel->finish_scaled(states + transition->offset, stride, n,
										   result->function->flinfo->fn_oid, wide, scales, nulls))
		return flat_results(result, states, stride, n, scratch);
	return hwc_column_scaled(wide, scales, memchr(nulls, true, n) ? nulls : NULL, n, scratch);
}
