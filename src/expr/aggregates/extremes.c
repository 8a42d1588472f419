/*
 * extremes.c
 *	  Aggregate kernels for min() and max().
 *
 * Of floats or numerics that are equal but print differently, core keeps the last, and so do these.
 */
#include "postgres.h"

#include "utils/fmgroids.h"

#include "expr/aggregates/aggregates.h"
#include "expr/functions/text_order.h"
#include "kernel/arith.h"
#include "types/decimal.h"
#include "types/type.h"

/* For what compares as an integer; also bool_and() and bool_or(). */
typedef struct Extreme
{
	int64 value; /* with its kind's bias */
	bool found;
} Extreme;

static inline int64
extreme_bias(const HwcTransition *transition)
{
	return hwc_kind_bias(transition->variant & HWC_EXTREME_UNSIGNED ? HWC_KIND_UNSIGNED
																	: HWC_KIND_SIGNED);
}

static inline void
keep_extreme(Extreme *state, int64 value, bool maximum)
{
	bool better = (!state->found) | (maximum ? value > state->value : value < state->value);

	state->value = better ? value : state->value;
	state->found = true;
}

static void
extreme_update(HwcTransition *transition, HwcAggRows *rows)
{
	const HwcColumn *input = &rows->columns[transition->args[0]];
	const int64 *values = (const int64 *) input->values;
	bool maximum = transition->variant & HWC_EXTREME_MAXIMUM;
	int64 bias = extreme_bias(transition);
	int64 min = PG_INT64_MAX;
	int64 max = PG_INT64_MIN;

	if (rows->groups || input->nulls || bias != 0)
	{
		HWC_FOR_EACH_VALUE(Extreme, transition, rows,
						   keep_extreme(state, values[i] ^ bias, maximum));
		return;
	}
	hwc_extend_range(values, rows->n, &min, &max);
	keep_extreme(hwc_agg_state(transition, rows, 0), maximum ? max : min, maximum);
}

static NullableDatum
extreme_export(HwcTransition *transition, void *memory, HwcScratch *scratch)
{
	const Extreme *state = memory;

	return (NullableDatum){(Datum) (state->value ^ extreme_bias(transition)), !state->found};
}

const HwcAggKernel hwc_extreme_kernel = {
	.state_size = sizeof(Extreme), .update = extreme_update, .export = extreme_export};

static inline void
keep_label(HwcTransition *transition, Extreme *state, Datum value, bool maximum)
{
	Oid kept = DatumGetObjectId(state->value);
	Oid offered = DatumGetObjectId(value);

	if (!state->found)
		*state = (Extreme){.value = offered, .found = true};
	else if (likely(hwc_enum_is_in_order(kept | offered)))
		state->value = maximum ? Max(kept, offered) : Min(kept, offered);
	else
		state->value = DatumGetObjectId(FunctionCall2(
			transition->advance->flinfo, ObjectIdGetDatum(kept), ObjectIdGetDatum(offered)));
}

static void
enum_extreme_update(HwcTransition *transition, HwcAggRows *rows)
{
	const Datum *values = rows->columns[transition->args[0]].values;
	bool maximum = transition->variant & HWC_EXTREME_MAXIMUM;

	HWC_FOR_EACH_VALUE(Extreme, transition, rows,
					   keep_label(transition, state, values[i], maximum));
}

const HwcAggKernel hwc_enum_extreme_kernel = {
	.state_size = sizeof(Extreme), .update = enum_extreme_update, .export = extreme_export};

static inline int64
float_order(Datum value, bool real)
{
	return hwc_float_order(real ? DatumGetFloat4(value) : DatumGetFloat8(value));
}

/* Here the state's value is the Datum. */
static inline void
keep_float(Extreme *state, Datum value, bool real, bool maximum)
{
	int64 kept = float_order(state->value, real);
	int64 offered = float_order(value, real);

	if (!state->found || (maximum ? offered >= kept : offered <= kept))
		*state = (Extreme){.value = (int64) value, .found = true};
}

static void
float_extreme_update(HwcTransition *transition, HwcAggRows *rows)
{
	const Datum *values = rows->columns[transition->args[0]].values;
	bool real = transition->variant & HWC_EXTREME_REAL;
	bool maximum = transition->variant & HWC_EXTREME_MAXIMUM;

	HWC_FOR_EACH_VALUE(Extreme, transition, rows, keep_float(state, values[i], real, maximum));
}

const HwcAggKernel hwc_float_extreme_kernel = {
	.state_size = sizeof(Extreme), .update = float_extreme_update, .export = extreme_export};

/* For numerics.  Those that came last with one scale are compared as integers, the rest by core. */
typedef struct DecimalExtreme
{
	HwcCoreState earlier; /* first, where the core kernel expects it */
	int64 latest;
	int16 scale;
	bool has_latest;
} DecimalExtreme;

static pg_noinline void
pass_latest_to_core(HwcTransition *transition, DecimalExtreme *state, HwcScratch *scratch)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch->context);

	transition->advance->args[1] =
		(NullableDatum){.value = hwc_decimal_to_numeric(state->latest, state->scale, scratch)};
	hwc_core_advance(transition, &state->earlier);
	state->has_latest = false;
	MemoryContextSwitchTo(caller);
}

static void
decimal_extreme_update(HwcTransition *transition, HwcAggRows *rows)
{
	const HwcDecimals *decimals =
		hwc_column_decimals(&rows->columns[transition->args[0]], rows->n, rows->scratch);
	const HwcDecimals input = decimals ? *decimals : (HwcDecimals){0};
	bool maximum = transition->variant & HWC_EXTREME_MAXIMUM;

	HWC_FOR_EACH_VALUE(DecimalExtreme, transition, rows, {
		if (unlikely(state->has_latest & (input.narrow == NULL || state->scale != input.scale)))
			pass_latest_to_core(transition, state, rows->scratch);
		if (input.narrow)
		{
			int64 value = input.narrow[i];
			int64 kept = state->has_latest ? state->latest : value;

			state->latest = maximum ? Max(kept, value) : Min(kept, value);
			state->scale = (int16) input.scale;
			state->has_latest = true;
		}
	});
	if (input.narrow == NULL)
		hwc_core_kernel.update(transition, rows);
}

static NullableDatum
decimal_extreme_export(HwcTransition *transition, void *memory, HwcScratch *scratch)
{
	DecimalExtreme *state = memory;

	if (state->has_latest && !state->earlier.has_value)
		return (NullableDatum){.value =
								   hwc_decimal_to_numeric(state->latest, state->scale, scratch)};
	if (state->has_latest)
		pass_latest_to_core(transition, state, scratch);
	return hwc_core_kernel.export(transition, &state->earlier, scratch);
}

const HwcAggKernel hwc_decimal_extreme_kernel = {.state_size = sizeof(DecimalExtreme),
												 .update = decimal_extreme_update,
												 .export = decimal_extreme_export};

/* Strings have core's state.  Of two that differ only in their padding, core keeps the first. */
bool
hwc_choose_string(const HwcTransition *transition, Datum *kept, Datum offered)
{
	Oid function = transition->advance->flinfo->fn_oid;
	bool maximum = function == F_TEXT_LARGER || function == F_BPCHAR_LARGER;
	int order = hwc_order_texts(transition->text_order, offered, *kept,
								function == F_BPCHAR_LARGER || function == F_BPCHAR_SMALLER);

	if (order == (maximum ? 1 : -1))
		*kept = offered;
	return order != HWC_UNDECIDED;
}
