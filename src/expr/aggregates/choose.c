/*
 * choose.c
 *	  Chooses the kernel for an aggregate.
 *
 * The choice goes by the transition function, and is made only for core's own aggregates, whose
 * initial values are known.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "expr/aggregates/aggregates.h"
#include "expr/json/json.h"
#include "types/type.h"

static const struct
{
	Oid transition_function;
	const HwcAggKernel *kernel;
	int variant;
} kernels[] = {
	{F_INT8INC, &hwc_count_kernel},
	{F_INT8INC_ANY, &hwc_count_kernel},
	{F_INT2_SUM, &hwc_integer_sum_kernel, false},
	{F_INT4_SUM, &hwc_integer_sum_kernel, false},
	{F_INT2_AVG_ACCUM, &hwc_integer_sum_kernel, true},
	{F_INT4_AVG_ACCUM, &hwc_integer_sum_kernel, true},
	{F_INT8_AVG_ACCUM, &hwc_decimal_sum_kernel, HWC_DECIMAL_INTEGER_INPUT},
	{F_NUMERIC_AVG_ACCUM, &hwc_decimal_sum_kernel},
	{F_INT2_ACCUM, &hwc_decimal_squares_kernel, HWC_DECIMAL_INTEGER_INPUT | HWC_DECIMAL_SQUARES},
	{F_INT4_ACCUM, &hwc_decimal_squares_kernel, HWC_DECIMAL_INTEGER_INPUT | HWC_DECIMAL_SQUARES},
	{F_INT8_ACCUM, &hwc_decimal_squares_kernel, HWC_DECIMAL_INTEGER_INPUT | HWC_DECIMAL_SQUARES},
	{F_NUMERIC_ACCUM, &hwc_decimal_squares_kernel, HWC_DECIMAL_SQUARES},
	{F_FLOAT4PL, &hwc_float_sum_kernel, true},
	{F_FLOAT8PL, &hwc_float_sum_kernel, false},
	{F_FLOAT4_ACCUM, HWC_CORE_MAY_FUSE ? &hwc_core_kernel : &hwc_moments_kernel, true},
	{F_FLOAT8_ACCUM, HWC_CORE_MAY_FUSE ? &hwc_core_kernel : &hwc_moments_kernel, false},
	{F_FLOAT4SMALLER, &hwc_float_extreme_kernel, HWC_EXTREME_REAL},
	{F_FLOAT4LARGER, &hwc_float_extreme_kernel, HWC_EXTREME_REAL | HWC_EXTREME_MAXIMUM},
	{F_FLOAT8SMALLER, &hwc_float_extreme_kernel},
	{F_FLOAT8LARGER, &hwc_float_extreme_kernel, HWC_EXTREME_MAXIMUM},
	{F_NUMERIC_SMALLER, &hwc_decimal_extreme_kernel},
	{F_NUMERIC_LARGER, &hwc_decimal_extreme_kernel, HWC_EXTREME_MAXIMUM},
	{F_INTERVAL_SMALLER, &hwc_interval_extreme_kernel},
	{F_INTERVAL_LARGER, &hwc_interval_extreme_kernel, HWC_EXTREME_MAXIMUM},
	{F_ENUM_SMALLER, &hwc_enum_extreme_kernel},
	{F_ENUM_LARGER, &hwc_enum_extreme_kernel, HWC_EXTREME_MAXIMUM},
};

static const HwcAggKernel *
unsplit_kernel(const Aggref *aggref, int *variant)
{
	HeapTuple tuple;
	Oid function;
	const HwcType *type;

	if (aggref->aggfnoid >= FirstGenbkiObjectId)
		return &hwc_core_kernel;

	/* The transition functions of these differ between versions. */
	if (aggref->aggfnoid == F_SUM_INTERVAL || aggref->aggfnoid == F_AVG_INTERVAL)
		return &hwc_interval_sum_kernel;

	tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggref->aggfnoid));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggref->aggfnoid);
	function = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggtransfn;
	ReleaseSysCache(tuple);

	for (Size k = 0; k < lengthof(kernels); k++)
		if (kernels[k].transition_function == function)
		{
			*variant = kernels[k].variant;
			return kernels[k].kernel;
		}

	type = hwc_type_of_extreme(function);
	if (!hwc_kind_is_integer(type->kind))
		return &hwc_core_kernel;
	*variant = (function == type->larger ? HWC_EXTREME_MAXIMUM : 0) |
			   (type->kind == HWC_KIND_UNSIGNED ? HWC_EXTREME_UNSIGNED : 0);
	return &hwc_extreme_kernel;
}

static const HwcAggKernel *
json_kernel(const Aggref *aggref, HwcJsonFormat format, int *variant)
{
	const List *types = aggref->aggargtypes;

	if (aggref->aggsplit != AGGSPLIT_SIMPLE || !hwc_json_can_encode(llast_oid(types), format) ||
		(list_length(types) == 2 && !hwc_json_can_encode_keys(linitial_oid(types))))
		return NULL;
	*variant = format;
	return format == HWC_JSON ? &hwc_json_agg_kernel : &hwc_jsonb_agg_kernel;
}

/* NULL if there is none. */
static const HwcAggKernel *
collecting_kernel(const Aggref *aggref, int *variant)
{
	bool is_partial = aggref->aggsplit == AGGSPLIT_INITIAL_SERIAL;

	if (aggref->aggsplit != AGGSPLIT_SIMPLE && !is_partial)
		return NULL;
	switch (aggref->aggfnoid)
	{
		case F_STRING_AGG_TEXT_TEXT:
		case F_STRING_AGG_BYTEA_BYTEA:
			*variant = is_partial;
			return &hwc_string_agg_kernel;
		case F_ARRAY_AGG_ANYNONARRAY:
			/* Other elements are serialised by their send function. */
			*variant = is_partial;
			return !is_partial || get_typbyval(linitial_oid(aggref->aggargtypes))
					   ? &hwc_array_agg_kernel
					   : NULL;
		case F_JSON_AGG:
		case F_JSON_OBJECT_AGG:
			return json_kernel(aggref, HWC_JSON, variant);
		case F_JSONB_AGG:
		case F_JSONB_OBJECT_AGG:
			return json_kernel(aggref, HWC_JSONB, variant);
		default:
			return NULL;
	}
}

bool
hwc_agg_collects(const Aggref *aggref)
{
	int variant;

	return collecting_kernel(aggref, &variant) != NULL;
}

const HwcAggKernel *
hwc_agg_kernel_for(const Aggref *aggref, int *variant)
{
	const HwcAggKernel *kernel = collecting_kernel(aggref, variant);

	if (kernel != NULL)
		return kernel;
	kernel = unsplit_kernel(aggref, variant);
	if (!DO_AGGSPLIT_COMBINE(aggref->aggsplit))
		return kernel;
	return kernel == &hwc_decimal_sum_kernel && DO_AGGSPLIT_DESERIALIZE(aggref->aggsplit)
			   ? &hwc_decimal_combining_kernel
			   : &hwc_core_kernel;
}

bool
hwc_agg_has_kernel(const Aggref *aggref)
{
	int variant;

	return unsplit_kernel(aggref, &variant) != &hwc_core_kernel;
}

bool
hwc_agg_finishes_harmlessly(const Aggref *aggref)
{
	int variant;

	return hwc_agg_has_kernel(aggref) && !unsplit_kernel(aggref, &variant)->final_may_raise;
}

bool
hwc_agg_is_extreme(const Aggref *aggref)
{
	/* An aggregate with a sort operator is a minimum or a maximum. */
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggref->aggfnoid));
	bool extreme = HeapTupleIsValid(tuple) && aggref->aggfnoid < FirstGenbkiObjectId &&
				   OidIsValid(((Form_pg_aggregate) GETSTRUCT(tuple))->aggsortop);

	if (HeapTupleIsValid(tuple))
		ReleaseSysCache(tuple);
	return extreme;
}

bool
hwc_agg_order_matters(const Aggref *aggref)
{
	int variant;

	return !hwc_agg_is_extreme(aggref) && unsplit_kernel(aggref, &variant)->order_matters;
}
