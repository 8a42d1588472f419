/*
 * comparisons.c
 *	  Kernels for the comparisons of all types that are integers by their descriptor, of enums and
 *	  of uuids.
 */
#include "postgres.h"

#include "port/pg_bswap.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"

#include "expr/functions/functions.h"
#include "kernel/bytes.h"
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

static bool
compare_enums(HwcCall *call)
{
	const Datum *a = call->args[0]->values;
	const Datum *b = call->args[1]->values;

	for (int i = 0; i < call->n; i++)
		if (!hwc_enum_is_in_order(a[i] | b[i]) && !hwc_is_null(call->result, i))
			hwc_leave_to_core(call, i);
	return compare_unsigned(call);
}

static inline uint128
uuid_at(const HwcCall *call, int arg, int row)
{
	const char *bytes = DatumGetPointer(call->args[arg]->values[row]);

	return (uint128) pg_ntoh64(HWC_LOAD_AS(uint64, bytes)) << 64 |
		   pg_ntoh64(HWC_LOAD_AS(uint64, bytes + sizeof(uint64)));
}

static bool
compare_uuids(HwcCall *call)
{
	int64 *signs = hwc_scratch_array(call->scratch, int64, call->n);

	for (int i = 0, n = call->n; i < n; i++)
		signs[i] = hwc_is_null(call->result, i) ? 0
												: (uuid_at(call, 0, i) > uuid_at(call, 1, i)) -
													  (uuid_at(call, 0, i) < uuid_at(call, 1, i));
	hwc_result_from_signs(call, signs);
	return true;
}

const HwcFunction hwc_comparison_functions[] = {
	HWC_COMPARISONS(F_UUID_, , compare_uuids, 0, HWC_NEVER_RAISES),
	{F_ENUM_LT, compare_enums, HWC_LT, HWC_NEVER_RAISES | HWC_PREFERS_LOOK_UP},
	{F_ENUM_LE, compare_enums, HWC_LE, HWC_NEVER_RAISES | HWC_PREFERS_LOOK_UP},
	{F_ENUM_GT, compare_enums, HWC_GT, HWC_NEVER_RAISES | HWC_PREFERS_LOOK_UP},
	{F_ENUM_GE, compare_enums, HWC_GE, HWC_NEVER_RAISES | HWC_PREFERS_LOOK_UP},
	{InvalidOid},
};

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
