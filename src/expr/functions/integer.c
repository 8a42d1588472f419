/*
 * integer.c
 *	  Kernels for arithmetic on integers, and for comparisons between their widths.
 *
 * Batches hold every width as int64, so one kernel serves all combinations and
 * checks the result against the width of its type.
 */
#include "postgres.h"

#include "utils/fmgroids.h"

#include "expr/functions/functions.h"
#include "kernel/arith.h"

static bool
result_fits(const HwcCall *call)
{
	return hwc_all_fit(hwc_result_ints(call), call->n, BITS_PER_BYTE * call->result_length);
}

static bool
divide(HwcCall *call)
{
	const int64 *a = hwc_arg_ints(call, 0);
	const int64 *b = hwc_arg_ints(call, 1);
	int64 *result = hwc_result_ints(call);

	for (int i = 0; i < call->n; i++)
	{
		if (hwc_is_null(call->result, i))
			result[i] = 0;
		else if (unlikely(b[i] == 0 || a[i] == PG_INT64_MIN))
			return false;
		else
			result[i] = call->variant == HWC_DIVIDE ? a[i] / b[i] : a[i] % b[i];
	}
	return result_fits(call);
}

static bool
arithmetic(HwcCall *call)
{
	bool (*kernel)(const int64 *, const int64 *, int, int64 *) =
		call->variant == HWC_ADD ? hwc_add
								 : (call->variant == HWC_SUBTRACT ? hwc_subtract : hwc_multiply);

	return kernel(hwc_arg_ints(call, 0), hwc_arg_ints(call, 1), call->n, hwc_result_ints(call)) &&
		   result_fits(call);
}

/* The variant is true for abs(), and false for unary minus. */
static bool
negate(HwcCall *call)
{
	const int64 *a = hwc_arg_ints(call, 0);
	int64 *result = hwc_result_ints(call);

	for (int i = 0; i < call->n; i++)
	{
		if (a[i] == PG_INT64_MIN)
			return false;
		result[i] = call->variant && a[i] > 0 ? a[i] : -a[i];
	}
	return result_fits(call);
}

static bool
cast(HwcCall *call)
{
	call->result->values = call->args[0]->values;
	return call->result_length >= call->arg_lengths[0] || result_fits(call);
}

/*
 * The variant is the operator's symbol: '&', '|' or '#'.  One loop without branches serves them
 * all: AND keeps the bits set in both operands, XOR those set in just one, and OR both kinds.
 */
static bool
bitwise(HwcCall *call)
{
	const int64 *a = hwc_arg_ints(call, 0);
	const int64 *b = hwc_arg_ints(call, 1);
	int64 *result = hwc_result_ints(call);
	int64 keep_common = call->variant == '#' ? 0 : -1;
	int64 keep_different = call->variant == '&' ? 0 : -1;

	for (int i = 0, n = call->n; i < n; i++)
		result[i] = (a[i] & b[i] & keep_common) | ((a[i] ^ b[i]) & keep_different);
	return true;
}

#define OPERATORS(prefix)                                                                          \
	{prefix##PL, arithmetic, HWC_ADD}, {prefix##MI, arithmetic, HWC_SUBTRACT},                     \
		{prefix##MUL, arithmetic, HWC_MULTIPLY},                                                   \
	{                                                                                              \
		prefix##DIV, divide, HWC_DIVIDE                                                            \
	}

#define MIXED_WIDTH_OPERATORS(prefix)                                                              \
	OPERATORS(prefix), HWC_COMPARISONS(prefix, , hwc_compare_signed, 0, 0)

#define SAME_WIDTH_OPERATORS(prefix)                                                               \
	OPERATORS(prefix), {prefix##MOD, divide, HWC_MODULO}, {prefix##UM, negate, false},             \
		{prefix##ABS, negate, true}, {prefix##AND, bitwise, '&', HWC_NEVER_RAISES},                \
		{prefix##OR, bitwise, '|', HWC_NEVER_RAISES},                                              \
	{                                                                                              \
		prefix##XOR, bitwise, '#', HWC_NEVER_RAISES                                                \
	}

const HwcFunction hwc_integer_functions[] = {
	SAME_WIDTH_OPERATORS(F_INT4),
	SAME_WIDTH_OPERATORS(F_INT8),
	SAME_WIDTH_OPERATORS(F_INT2),
	MIXED_WIDTH_OPERATORS(F_INT24),
	MIXED_WIDTH_OPERATORS(F_INT28),
	MIXED_WIDTH_OPERATORS(F_INT42),
	MIXED_WIDTH_OPERATORS(F_INT48),
	MIXED_WIDTH_OPERATORS(F_INT82),
	MIXED_WIDTH_OPERATORS(F_INT84),
	{F_ABS_INT2, negate, true},
	{F_ABS_INT4, negate, true},
	{F_ABS_INT8, negate, true},
	{F_MOD_INT4_INT4, divide, HWC_MODULO},
	{F_MOD_INT8_INT8, divide, HWC_MODULO},
	{F_INT2_INT4, cast},
	{F_INT2_INT8, cast},
	{F_INT4_INT2, cast},
	{F_INT4_INT8, cast},
	{F_INT8_INT2, cast},
	{F_INT8_INT4, cast},
	{F_INT4_BOOL, cast},
	{InvalidOid},
};
