/*
 * decimal.c
 *	  Exact sums for sum(), avg(), variance() and stddev() of bigint and numeric.
 *
 * A state is a 128-bit integer at the largest scale seen so far.  A value that
 * does not fit it, or is NaN or infinite, goes to a second state, which is core's
 * and is updated by core's function.  In the end core combines the two.
 *
 * Core's states are private to numeric.c, but their serialised forms are what
 * parallel workers send, and are the same in 15 to 18.  The tests run a partial
 * stage of ours under core's final stage on each.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"

#include "expr/aggregates/aggregates.h"
#include "kernel/bytes.h"
#include "types/decimal.h"

typedef struct DecimalSum
{
	int128 sum;
	uint64 count : 56;
	uint64 scale : 8;
	HwcCoreState *rest; /* core's state for what does not fit; NULL until needed */
	int128 squares;		/* at twice the scale; only with HWC_DECIMAL_SQUARES */
} DecimalSum;

/*
 * Adds "value", which is the sum of "count" inputs.  If the result would not fit, returns false and
 * leaves the state unchanged.
 */
HWC_INLINE bool
add(DecimalSum *state, int128 value, int scale, int count, bool squares)
{
	int128 sum = state->sum;
	int128 sum_of_squares = squares ? state->squares : 0;
	int128 square;

	/*
	 * Rescale if the scales differ, except that an empty sum without squares just takes the new
	 * scale.  The conditions share one branch, because a group's first row is hard to predict.
	 */
	if (unlikely((scale ^ (int) state->scale) & -(int) (squares | (state->count > 0))))
	{
		int digits = scale - (int) state->scale;

		if (!hwc_decimal_rescale(digits > 0 ? &sum : &value, abs(digits)) ||
			(squares &&
			 (2 * scale > HWC_MAX_SCALE || !hwc_decimal_rescale(&sum_of_squares, 2 * digits))))
			return false;
		scale = Max(scale, (int) state->scale);
	}
	if (unlikely(!hwc_decimal_in_range(sum += value)))
		return false;
	if (squares)
	{
		if (__builtin_mul_overflow(value, value, &square) || !hwc_decimal_in_range(square) ||
			!hwc_decimal_in_range(sum_of_squares += square))
			return false;
		state->squares = sum_of_squares;
	}
	state->sum = sum;
	state->count += count;
	state->scale = scale;
	return true;
}

static pg_noinline void
add_through_core(HwcTransition *transition, HwcAggRows *rows, int row)
{
	DecimalSum *state = hwc_agg_row_state(transition, rows, row);
	HwcColumn *column = &rows->columns[transition->args[0]];
	MemoryContext per_row = transition->context->tmpcontext->ecxt_per_tuple_memory;
	MemoryContext caller;

	/* Squaring a numeric of many digits takes long. */
	CHECK_FOR_INTERRUPTS();
	hwc_column_flatten(column, rows->n, rows->scratch);
	if (state->rest == NULL)
		state->rest = MemoryContextAllocZero(
			transition->context->curaggcontext->ecxt_per_tuple_memory, sizeof(HwcCoreState));
	transition->advance->args[1] = (NullableDatum){column->values[row], false};

	caller = MemoryContextSwitchTo(per_row);
	hwc_core_advance(transition, state->rest);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(per_row);
}

/*
 * Adds the batch with one sum per group.  Returns a bit for each group that is still to be added a
 * row at a time, or all bits if hwc_agg_sum_few() declines.
 */
static uint64
add_few(HwcTransition *transition, HwcAggRows *rows, const HwcDecimals *decimals, const bool *nulls)
{
	int64 sums[HWC_FEW_GROUPS];
	int32 counts[HWC_FEW_GROUPS];
	uint64 left = 0;

	if (!hwc_agg_sum_few(rows, decimals->narrow, nulls, sums, counts))
		return PG_UINT64_MAX;
	for (uint32 g = 0; g < rows->ngroups; g++)
		if (counts[g] > 0 &&
			!add(hwc_agg_state(transition, rows, g), sums[g], decimals->scale, counts[g], false))
			left |= UINT64CONST(1) << g;
	return left;
}

/*
 * Adds a batch.  With few groups and narrow values, add_few() normally does it all.  The rows of
 * the groups that it leaves are added one by one, in whichever form the column has, and a value
 * that does not fit the 128-bit state goes to core's.
 */
HWC_INLINE void
update(HwcTransition *transition, HwcAggRows *rows, bool squares)
{
	HwcColumn *column = &rows->columns[transition->args[0]];
	HwcDecimals integers = {.narrow = (int64 *) column->values};
	const HwcDecimals *decimals = transition->variant & HWC_DECIMAL_INTEGER_INPUT
									  ? &integers
									  : hwc_column_decimals(column, rows->n, rows->scratch);
	const HwcDecimals input = decimals ? *decimals : (HwcDecimals){0};
	const HwcAggRows local = *rows;
	const bool *nulls = column->nulls;
	char *first = local.states + transition->offset;
	uint64 left =
		input.narrow && !squares ? add_few(transition, rows, &input, nulls) : PG_UINT64_MAX;

	for (int i = 0; left != 0 && i < local.n; i++)
	{
		uint32 group = local.groups ? local.groups[i] : 0;
		int128 value;
		int scale;

		if ((nulls && nulls[i]) || !(left >> (group % HWC_FEW_GROUPS) & 1))
			continue;
		if (input.narrow)
		{
			value = input.narrow[i];
			scale = input.scale;
		}
		else if (input.wide)
		{
			value = input.wide[i];
			scale = input.scales[i];
		}
		else
		{
			int128 decoded;
			int decoded_scale;

			/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): one form is always there */
			if (!hwc_decimal_from_numeric(column->values[i], &decoded, &decoded_scale))
			{
				add_through_core(transition, rows, i);
				continue;
			}
			value = decoded;
			scale = decoded_scale;
		}
		if (!add((DecimalSum *) (first + group * local.stride), value, scale, 1, squares))
			add_through_core(transition, rows, i);
	}
}

static void
update_sum(HwcTransition *transition, HwcAggRows *rows)
{
	update(transition, rows, false);
}

static void
update_squares(HwcTransition *transition, HwcAggRows *rows)
{
	update(transition, rows, true);
}

static void
send_decimal(StringInfo buffer, int128 value, int scale, HwcScratch *scratch)
{
	HwcNumericParts parts = hwc_numeric_parts(hwc_decimal_to_numeric(value, scale, scratch));

	pq_sendint32(buffer, parts.ndigits);
	pq_sendint32(buffer, parts.weight);
	pq_sendint32(buffer, parts.negative ? 0x4000 : 0);
	pq_sendint32(buffer, parts.scale);
	for (int d = 0; d < parts.ndigits; d++)
		pq_sendint16(buffer, HWC_LOAD_AS(uint16, parts.digits + d * sizeof(int16)));
}

/* Writes the 128-bit state as the aggregate's own serial function would. */
static NullableDatum
serialize(const HwcTransition *transition, const DecimalSum *state, HwcScratch *scratch)
{
	/* Room for the longest form, so that the buffer never has to be enlarged. */
	StringInfoData buffer = {
		.data = hwc_scratch_alloc(scratch, 160), .len = VARHDRSZ, .maxlen = 160};

	if (state->count == 0)
		return (NullableDatum){.isnull = true};
	pq_sendint64(&buffer, state->count);
	send_decimal(&buffer, state->sum, state->scale, scratch);
	if (transition->variant & HWC_DECIMAL_SQUARES)
		send_decimal(&buffer, state->squares, 2 * state->scale, scratch);

	/*
	 * These two forms go on with the largest scale, its count (which only moving aggregates read),
	 * and the counts of NaN, +Infinity and -Infinity.
	 */
	if (transition->serial_function == F_NUMERIC_AVG_SERIALIZE ||
		transition->serial_function == F_NUMERIC_SERIALIZE)
	{
		pq_sendint32(&buffer, state->scale);
		pq_sendint64(&buffer, 1);
		for (int special = 0; special < 3; special++)
			pq_sendint64(&buffer, 0);
	}
	return (NullableDatum){PointerGetDatum(pq_endtypsend(&buffer))};
}

static NullableDatum export(HwcTransition *transition, void *memory, HwcScratch *scratch)
{
	DecimalSum *state = memory;
	NullableDatum own =
		hwc_core_call(transition, transition->deserialize, serialize(transition, state, scratch));

	if (state->rest == NULL)
		return own;

	/*
	 * Combining changes core's state in place, and a state may be exported again.  So the 128-bit
	 * part is cleared once it has been combined, or it would count twice.
	 */
	if (!own.isnull)
	{
		transition->combine->args[1] = own;
		state->rest->value =
			hwc_core_call(transition, transition->combine, (NullableDatum){state->rest->value})
				.value;
		state->sum = state->count = state->scale = 0;
		if (transition->variant & HWC_DECIMAL_SQUARES)
			state->squares = 0;
	}
	return (NullableDatum){state->rest->value};
}

static bool
finish(HwcTransition *transition, void *memory, Oid function, HwcScratch *scratch,
	   NullableDatum *result)
{
	const DecimalSum *state = memory;

	if (state->rest || state->count == 0 || function != transition->serial_function)
		return false;
	*result = serialize(transition, state, scratch);
	return true;
}

static bool
finish_scaled(const void *memory, Oid function, int128 *value, int *scale)
{
	const DecimalSum *state = memory;

	if (state->rest || state->count == 0)
		return false;
	*value = state->sum;
	*scale = state->scale;
	if (function == F_NUMERIC_AVG || function == F_NUMERIC_POLY_AVG)
		return hwc_decimal_divide(value, scale, state->count, 0);
	return function == F_NUMERIC_SUM || function == F_NUMERIC_POLY_SUM;
}

const HwcAggKernel hwc_decimal_sum_kernel = {.state_size = offsetof(DecimalSum, squares),
											 .update = update_sum,
											 .export = export,
											 .finish = finish,
											 .finish_scaled = finish_scaled};
const HwcAggKernel hwc_decimal_squares_kernel = {.state_size = sizeof(DecimalSum),
												 .update = update_squares,
												 .export = export,
												 .finish = finish,
												 .finish_scaled = finish_scaled};
