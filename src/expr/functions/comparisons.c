/*
 * comparisons.c
 *	  Kernels for the comparisons of all types whose descriptor says that they are integers.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "expr/functions/functions.h"
#include "types/type.h"

bool
hwc_compare_signed(HwcCall *call)
{
	hwc_compare(call->variant, hwc_arg_ints(call, 0), hwc_arg_ints(call, 1), call->n,
				hwc_result_ints(call));
	return true;
}

static const int64 *
biased_argument(const HwcCall *call, int arg)
{
	const int64 *values = hwc_arg_ints(call, arg);
	int64 *biased = hwc_scratch_array(call->scratch, int64, call->n);

	for (int i = 0, n = call->n; i < n; i++)
		biased[i] = values[i] ^ hwc_kind_bias(HWC_KIND_UNSIGNED);
	return biased;
}

static bool
compare_unsigned(HwcCall *call)
{
	hwc_compare(call->variant, biased_argument(call, 0), biased_argument(call, 1), call->n,
				hwc_result_ints(call));
	return true;
}

const HwcFunction *
hwc_make_comparison_functions(void)
{
	HwcFunction *functions;
	int ntypes = 0;
	int n = 0;

	while (OidIsValid(hwc_types[ntypes].oid))
		ntypes++;
	functions = MemoryContextAllocZero(TopMemoryContext,
									   sizeof(HwcFunction) * (ntypes * HWC_NUM_COMPARISONS + 1));
	for (const HwcType *type = hwc_types; OidIsValid(type->oid); type++)
		for (int how = 0; how < HWC_NUM_COMPARISONS; how++)
			if (hwc_kind_is_integer(type->kind) && OidIsValid(type->comparisons[how]))
				functions[n++] = (HwcFunction){
					.oid = type->comparisons[how],
					.kernel = type->kind == HWC_KIND_SIGNED ? hwc_compare_signed : compare_unsigned,
					.variant = how,
					.flags = HWC_NEVER_RAISES};
	return functions;
}
