/*
 * greatest.c
 *	  Kernels for GREATEST and LEAST.
 *
 * These pass over NULLs.  Of values that are equal but print differently, they keep the first.
 */
#include "postgres.h"

#include "expr/functions/numeric.h"
#include "types/type.h"

/* The result is NULL only where all arguments are. */
static void
intersect_nulls(HwcCall *call)
{
	bool *nulls;

	call->result->nulls = NULL;
	for (int a = 0; a < call->nargs; a++)
		if (call->args[a]->nulls == NULL)
			return;
	nulls = memset(hwc_scratch_array(call->scratch, bool, call->n), true, call->n);
	for (int a = 0; a < call->nargs; a++)
		for (int i = 0, n = call->n; i < n; i++)
			nulls[i] &= call->args[a]->nulls[i];
	call->result->nulls = nulls;
}

/* "order" gives an integer that compares as a value does.  The variant is a MinMaxOp. */
HWC_INLINE bool
choose_values(HwcCall *call, int64 (*order)(Datum))
{
	int64 flip = call->variant == IS_GREATEST ? 0 : -1;
	Datum *best = call->result->values;
	bool is_open[HWC_BATCH_ROWS];
	int n = call->n;

	memset(best, 0, sizeof(Datum) * n);
	memset(is_open, true, n);
	for (int a = 0; a < call->nargs; a++)
	{
		HwcColumn offered = *call->args[a];

		for (int i = 0; i < n; i++)
		{
			bool is_present = !hwc_is_null(&offered, i);
			bool is_better = (order(offered.values[i]) ^ flip) > (order(best[i]) ^ flip);
			Datum taken = -(Datum) (is_present & (is_open[i] | is_better));

			best[i] ^= (best[i] ^ offered.values[i]) & taken;
			is_open[i] &= !is_present;
		}
	}
	intersect_nulls(call);
	return true;
}

static inline int64
integer_order(Datum value)
{
	return DatumGetInt64(value);
}

static inline int64
real_order(Datum value)
{
	return hwc_float_order(DatumGetFloat4(value));
}

static inline int64
double_order(Datum value)
{
	return hwc_float_order(DatumGetFloat8(value));
}

static bool
choose_integers(HwcCall *call)
{
	return choose_values(call, integer_order);
}

static bool
choose_floats(HwcCall *call)
{
	return call->result_length == sizeof(float4) ? choose_values(call, real_order)
												 : choose_values(call, double_order);
}

static bool
choose_numerics(HwcCall *call)
{
	const HwcDecimals *args[HWC_MAX_KERNEL_ARGS];
	int128 *values = hwc_scratch_array(call->scratch, int128, call->n);
	uint8 *scales = hwc_scratch_array(call->scratch, uint8, call->n);

	for (int a = 0; a < call->nargs; a++)
		if ((args[a] = hwc_arg_decimals(call, a)) == NULL)
			return false;
	for (int i = 0; i < call->n; i++)
	{
		HwcDecimal best = {0};
		bool is_open = true;

		for (int a = 0; a < call->nargs; a++)
		{
			HwcDecimal offered = hwc_decimal_at(args[a], i);
			HwcDecimal x = offered;
			HwcDecimal y = best;

			if (hwc_is_null(call->args[a], i))
				continue;
			if (!is_open && !hwc_align_decimals(&x, &y))
				return false;
			if (is_open || (call->variant == IS_GREATEST ? x.value > y.value : x.value < y.value))
				best = offered;
			is_open = false;
		}
		values[i] = best.value;
		scales[i] = best.scale;
	}
	intersect_nulls(call);
	*call->result = hwc_column_scaled(values, scales, call->result->nulls, call->n, call->scratch);
	return true;
}

const HwcFunction *
hwc_greatest_kernel(const MinMaxExpr *choice)
{
#define BOTH_WAYS(choose)                                                                          \
	{                                                                                              \
		[IS_GREATEST] = {.kernel = (choose), .variant = IS_GREATEST, .flags = HWC_NEVER_RAISES},   \
		[IS_LEAST] = {                                                                             \
			.kernel = (choose),                                                                    \
			.variant = IS_LEAST,                                                                   \
			.flags = HWC_NEVER_RAISES                                                              \
		}                                                                                          \
	}
	static const HwcFunction of_integers[] = BOTH_WAYS(choose_integers);
	static const HwcFunction of_floats[] = BOTH_WAYS(choose_floats);
	static const HwcFunction of_numerics[] = BOTH_WAYS(choose_numerics);
#undef BOTH_WAYS

	if (list_length(choice->args) > HWC_MAX_KERNEL_ARGS)
		return NULL;
	switch (hwc_type(choice->minmaxtype)->kind)
	{
		case HWC_KIND_SIGNED:
			return &of_integers[choice->op];
		case HWC_KIND_FLOAT:
			return &of_floats[choice->op];
		case HWC_KIND_NUMERIC:
			return &of_numerics[choice->op];
		default:
			return NULL;
	}
}
