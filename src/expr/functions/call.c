/*
 * call.c
 *	  Changes a kernel's result, in the call's scratch.
 */
#include "postgres.h"

#include "expr/functions/call.h"
#include "kernel/arith.h"

void
hwc_result_set_null(HwcCall *call, int row)
{
	HwcColumn *result = call->result;

	if (!call->owns_nulls)
	{
		bool *nulls = hwc_scratch_array(call->scratch, bool, call->n);

		result->nulls =
			result->nulls ? memcpy(nulls, result->nulls, call->n) : memset(nulls, false, call->n);
		call->owns_nulls = true;
	}
	result->nulls[row] = true;
	result->values[row] = (Datum) 0;
}

void
hwc_result_from_signs(HwcCall *call, const int64 *signs)
{
	static const int64 zeros[HWC_BATCH_ROWS];

	hwc_compare(call->variant, signs, zeros, call->n, hwc_result_ints(call));
}

void
hwc_result_is_decimal(HwcCall *call, int scale)
{
	HwcColumn *result = call->result;
	int64 *narrow = hwc_result_ints(call);

	if (result->nulls)
		for (int i = 0; i < call->n; i++)
			narrow[i] = result->nulls[i] ? 0 : narrow[i];
	result->decimals = hwc_scratch_array(call->scratch, HwcDecimals, 1);
	*result->decimals = (HwcDecimals){.narrow = narrow, .scale = scale};
	result->values = NULL;
}
