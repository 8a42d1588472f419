/*
 * decimal.c
 *	  Exact sums for sum(), avg(), variance() and stddev() of bigint and numeric.
 *
 * A state is a 128-bit integer at the largest scale seen so far.  A value that
 * does not fit it, or is NaN or infinite, goes to a second state, which is core's
 * and is updated by core's function.  In the end core combines the two.
 *
 * Core's states are private to numeric.c, but their serialised forms are what
 * parallel workers send, and change only with the major version.  The tests run
 * a partial stage of ours under core's final stage on each.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"

#include "compat.h"
#include "expr/aggregates/aggregates.h"
#include "kernel/bytes.h"
#include "types/decimal.h"

typedef struct DecimalSum
{
	int128 sum;
	uint64 tally;		/* the count and the scale, in one word so that a store can be forwarded */
	HwcCoreState *rest; /* core's state for what does not fit; NULL until needed */
	int128 squares;		/* at twice the scale; only with HWC_DECIMAL_SQUARES */
} DecimalSum;

#define SCALE_BITS 8

/* In a serialised state: the bytes before and after the digits, and the last of those: see
 * serialize() */
#define HEAD_BYTES 24
#define TAIL_BYTES 36
#define SPECIALS_BYTES 24
#define NEGATIVE 0x4000

/* So many digits of base 10000 are always in range. */
#define MAX_DIGITS 9

static inline int64
count_of(const DecimalSum *state)
{
	return (int64) (state->tally >> SCALE_BITS);
}

static inline int
scale_of(const DecimalSum *state)
{
	return (int) (state->tally & ((1 << SCALE_BITS) - 1));
}

/*
 * Adds "value", which is the sum of "count" inputs.  If the result would not fit, returns false and
 * leaves the state unchanged.
 */
HWC_INLINE bool
add(DecimalSum *state, int128 value, int scale, int64 count, bool squares)
{
	int128 sum = state->sum;
	int128 sum_of_squares = squares ? state->squares : 0;
	int128 square;

	/*
	 * Rescale if the scales differ, except that an empty sum without squares just takes the new
	 * scale.  The conditions share one branch, because a group's first row is hard to predict.
	 */
	if (unlikely((scale ^ scale_of(state)) & -(int) (squares | (count_of(state) > 0))))
	{
		int digits = scale - scale_of(state);

		/* Copies, since a variable whose address is taken would not stay in registers. */
		int128 smaller = digits > 0 ? sum : value;
		int128 rescaled_squares = sum_of_squares;

		if (!hwc_decimal_rescale(&smaller, abs(digits)) ||
			(squares &&
			 (2 * scale > HWC_MAX_SCALE || !hwc_decimal_rescale(&rescaled_squares, 2 * digits))))
			return false;
		sum = digits > 0 ? smaller : sum;
		value = digits > 0 ? value : smaller;
		sum_of_squares = rescaled_squares;
		scale = Max(scale, scale_of(state));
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
	state->tally = (uint64) (count_of(state) + count) << SCALE_BITS | scale;
	return true;
}

static pg_noinline bool
add_slowly(DecimalSum *state, int64 value, int scale, int count)
{
	return add(state, value, scale, count, false);
}

/* Is the sum 2^125 or more?  A smaller one stays in range whatever the two functions below add. */
static inline uint64
is_large(const DecimalSum *state)
{
	return ((uint64) (state->sum >> 64) + (UINT64CONST(1) << 61)) >> 62;
}

/* The same as add() without squares. */
static inline bool
add_narrow(DecimalSum *state, int64 value, int scale, int count)
{
	uint64 tally = state->tally;
	uint64 other_scale = (uint64) (scale_of(state) ^ scale) & -(uint64) (tally != 0);

	if (unlikely(other_scale | is_large(state)))
		return add_slowly(state, value, scale, count);
	state->sum += value;
	state->tally = (tally | scale) + ((uint64) count << SCALE_BITS);
	return true;
}

/* Likewise.  "CASE ... ELSE 0 END" mixes scales at random, so a smaller one takes no branch. */
static inline bool
add_wide(DecimalSum *state, int128 value, int scale)
{
	unsigned digits = scale_of(state) - scale;

	if (unlikely(digits >= lengthof(hwc_powers_of_ten) || value != (int64) value ||
				 is_large(state)))
		return add(state, value, scale, 1, false);
	state->sum += (int128) (int64) value * hwc_powers_of_ten[digits];
	state->tally += 1 << SCALE_BITS;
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
	if (transition->combining)
		transition->advance->args[1] =
			hwc_core_call(transition, transition->deserialize, transition->advance->args[1]);
	hwc_core_advance(transition, state->rest);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(per_row);
}

static void
add_row(HwcTransition *transition, HwcAggRows *rows, int row, int128 value, int scale, bool squares)
{
	if (!add(hwc_agg_row_state(transition, rows, row), value, scale, 1, squares))
		add_through_core(transition, rows, row);
}

/* For a part whose sum its state could not take. */
static pg_noinline void
add_rows_of_part(HwcTransition *transition, HwcAggRows *rows, int part, HwcDecimals input)
{
	const HwcColumn *column = &rows->columns[transition->args[0]];
	const HwcAggParts *parts = rows->parts;
	int end = parts->starts ? parts->starts[part + 1] : rows->n;

	for (int i = parts->starts ? parts->starts[part] : 0; i < end; i++)
		if (!hwc_is_null(column, i) && (parts->starts || rows->groups[i] == parts->groups[part]))
			add_row(transition, rows, i, input.narrow[i], input.scale, false);
}

/* Adds narrow values with one sum for each part of the batch.  False if there are no such sums. */
static bool
add_parts(HwcTransition *transition, HwcAggRows *rows, HwcDecimals input)
{
	const bool *nulls = rows->columns[transition->args[0]].nulls;
	const int64 *sums = hwc_agg_sum_parts(rows, input.narrow, nulls);
	char *first = rows->states + transition->offset;
	Size stride = rows->stride;
	HwcAggParts parts;
	const int32 *counts;

	if (sums == NULL)
		return false;
	parts = *rows->parts;
	counts = hwc_agg_count_parts(rows, nulls);
	for (int p = 0; p < parts.count; p++)
		if (counts[p] > 0 && unlikely(!add_narrow((DecimalSum *) (first + parts.groups[p] * stride),
												  sums[p], input.scale, counts[p])))
			add_rows_of_part(transition, rows, p, input);
	return true;
}

static void
add_numeric(HwcTransition *transition, HwcAggRows *rows, int row, bool squares)
{
	int128 value;
	int scale;

	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a column that is not scaled is flat */
	if (hwc_decimal_from_numeric(rows->columns[transition->args[0]].values[row], &value, &scale))
		add_row(transition, rows, row, value, scale, squares);
	else
		add_through_core(transition, rows, row);
}

/*
 * Adds a batch, in whichever form the column has.  A value that does not fit the 128-bit state goes
 * to core's.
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

	if (input.narrow && !squares && add_parts(transition, rows, input))
		return;
	if (input.narrow)
		HWC_FOR_EACH_VALUE(DecimalSum, transition, rows, {
			if (unlikely(squares ? !add(state, input.narrow[i], input.scale, 1, true)
								 : !add_narrow(state, input.narrow[i], input.scale, 1)))
				add_through_core(transition, rows, i);
		});
	else if (input.wide)
		HWC_FOR_EACH_VALUE(DecimalSum, transition, rows, {
			if (unlikely(squares ? !add(state, input.wide[i], input.scales[i], 1, true)
								 : !add_wide(state, input.wide[i], input.scales[i])))
				add_through_core(transition, rows, i);
		});
	else
		for (int i = 0; i < rows->n; i++)
			if (!hwc_is_null(column, i))
				add_numeric(transition, rows, i, squares);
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

	pq_writeint32(buffer, parts.ndigits);
	pq_writeint32(buffer, parts.weight);
	pq_writeint32(buffer, parts.negative ? NEGATIVE : 0);
	pq_writeint32(buffer, parts.scale);
	for (int d = 0; d < parts.ndigits; d++)
		pq_writeint16(buffer, HWC_LOAD_AS(uint16, parts.digits + d * sizeof(int16)));
}

/* Are the sums in the serialised state plain 128-bit integers? */
static inline bool
sends_integers(const HwcTransition *transition)
{
	return HWC_SERIALIZES_INT128 && (transition->serial_function == F_INT8_AVG_SERIALIZE ||
									 transition->serial_function == F_NUMERIC_POLY_SERIALIZE);
}

static void
send_sum(const HwcTransition *transition, StringInfo buffer, int128 value, int scale,
		 HwcScratch *scratch)
{
	if (sends_integers(transition))
	{
		pq_writeint64(buffer, (uint64) (value >> 64));
		pq_writeint64(buffer, (uint64) value);
	}
	else
		send_decimal(buffer, value, scale, scratch);
}

/* Writes the 128-bit state as the aggregate's own serial function would. */
static NullableDatum
serialize(const HwcTransition *transition, const DecimalSum *state, HwcScratch *scratch)
{
	/* Room for the longest form, so that the buffer never has to be enlarged. */
	StringInfoData buffer = {
		.data = hwc_scratch_alloc(scratch, 160), .len = VARHDRSZ, .maxlen = 160};

	if (count_of(state) == 0)
		return (NullableDatum){.isnull = true};
	pq_writeint64(&buffer, count_of(state));
	send_sum(transition, &buffer, state->sum, scale_of(state), scratch);
	if (transition->variant & HWC_DECIMAL_SQUARES)
		send_sum(transition, &buffer, state->squares, 2 * scale_of(state), scratch);

	/*
	 * These two forms go on with the largest scale, its count (which only moving aggregates read),
	 * and the counts of NaN, +Infinity and -Infinity.
	 */
	if (transition->serial_function == F_NUMERIC_AVG_SERIALIZE ||
		transition->serial_function == F_NUMERIC_SERIALIZE)
	{
		pq_writeint32(&buffer, scale_of(state));
		pq_writeint64(&buffer, 1);
		for (int special = 0; special < 3; special++)
			pq_writeint64(&buffer, 0);
	}
	return (NullableDatum){PointerGetDatum(pq_endtypsend(&buffer))};
}

static uint64
take_integer(const char **bytes, int size)
{
	const char *start = *bytes;

	*bytes += size;
	return size == 2   ? pg_ntoh16(HWC_LOAD_AS(uint16, start))
		   : size == 4 ? pg_ntoh32(HWC_LOAD_AS(uint32, start))
					   : pg_ntoh64(HWC_LOAD_AS(uint64, start));
}

/*
 * Adds a serialised state without squares.  It may come from another server, so anything that is
 * unusual returns false, for core to deal with.
 */
static bool
add_serialized(const HwcTransition *transition, DecimalSum *state, Datum serialized)
{
	const char *bytes = VARDATA_ANY(DatumGetPointer(serialized));
	Size size = VARSIZE_ANY_EXHDR(DatumGetPointer(serialized));
	Size tail = transition->serial_function == F_NUMERIC_AVG_SERIALIZE ? TAIL_BYTES : 0;
	uint64 count, ndigits, sign, scale;
	int64 exponent; /* of ten, by which the digits fall short of the scaled integer */
	int128 sum = 0;

	if (hwc_is_toasted(serialized) || size < HEAD_BYTES)
		return false;
	count = take_integer(&bytes, 8);
	if (sends_integers(transition))
	{
		sum = (int128) ((uint128) take_integer(&bytes, 8) << 64);
		sum |= take_integer(&bytes, 8);
		return size == HEAD_BYTES && count <= PG_UINT32_MAX && hwc_decimal_in_range(sum) &&
			   add(state, sum, 0, (int64) count, false);
	}
	ndigits = take_integer(&bytes, 4);
	exponent = 4 * ((int32) take_integer(&bytes, 4) + 1 - (int64) ndigits);
	sign = take_integer(&bytes, 4);
	scale = take_integer(&bytes, 4);
	exponent = ndigits > 0 ? exponent + (int64) scale : 0;
	if (count > PG_UINT32_MAX || ndigits > MAX_DIGITS || size != HEAD_BYTES + 2 * ndigits + tail ||
		(sign & ~NEGATIVE) != 0 || scale > HWC_MAX_SCALE || exponent < -3 ||
		exponent > HWC_MAX_SCALE)
		return false;

	for (uint64 d = 0; d < ndigits; d++)
	{
		int unused = d == ndigits - 1 ? (int) Max(-exponent, 0) : 0;
		uint32 digit = (uint32) take_integer(&bytes, 2);
		uint32 unit = (uint32) hwc_powers_of_ten[unused];

		if (digit > 9999 || digit % unit != 0)
			return false;
		sum = sum * hwc_powers_of_ten[4 - unused] + digit / unit;
	}
	for (Size at = tail - Min(tail, SPECIALS_BYTES); at < tail; at += sizeof(int64))
		if (HWC_LOAD_AS(int64, bytes + at) != 0)
			return false;
	if (exponent > 0 && !hwc_decimal_rescale(&sum, (int) exponent))
		return false;
	return count == 0 || add(state, sign ? -sum : sum, (int) scale, (int64) count, false);
}

static void
combine_sums(HwcTransition *transition, HwcAggRows *rows)
{
	const Datum *values = rows->columns[transition->args[0]].values;

	HWC_FOR_EACH_VALUE(DecimalSum, transition, rows, {
		if (!add_serialized(transition, state, values[i]))
			add_through_core(transition, rows, i);
	});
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
		state->sum = state->tally = 0;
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

	if (state->rest || count_of(state) == 0 || function != transition->serial_function)
		return false;
	*result = serialize(transition, state, scratch);
	return true;
}

/* What a final function makes of the squares. */
typedef struct Spread
{
	Oid functions[2];
	bool is_sample;
	bool is_root;
} Spread;

static const Spread spreads[] = {
	{.functions = {F_NUMERIC_VAR_POP, F_NUMERIC_POLY_VAR_POP}},
	{.functions = {F_NUMERIC_VAR_SAMP, F_NUMERIC_POLY_VAR_SAMP}, .is_sample = true},
	{.functions = {F_NUMERIC_STDDEV_POP, F_NUMERIC_POLY_STDDEV_POP}, .is_root = true},
	{.functions = {F_NUMERIC_STDDEV_SAMP, F_NUMERIC_POLY_STDDEV_SAMP},
	 .is_sample = true,
	 .is_root = true},
};

/* Like core, takes the root of the rounded variance, and gives 0 no decimal places. */
static bool
compute_spread(const DecimalSum *state, const Spread *spread, int128 *value, int *scale)
{
	int128 count = count_of(state);
	int128 squared_sum;

	if (__builtin_mul_overflow(state->sum, state->sum, &squared_sum) ||
		__builtin_mul_overflow(count, state->squares, value) || !hwc_decimal_in_range(*value))
		return false;
	*value -= squared_sum;
	*scale = *value == 0 ? 0 : 2 * scale_of(state);
	return *value == 0 ||
		   (hwc_decimal_divide(value, scale, count * (count - spread->is_sample), 0) &&
			(!spread->is_root || hwc_decimal_root(value, *scale)));
}

static bool
finish_spreads(const char *states, Size stride, int n, const Spread *spread, int128 *values,
			   uint8 *scales, bool *nulls)
{
	for (int i = 0; i < n; i++)
	{
		const DecimalSum *state = (const DecimalSum *) (states + i * stride);
		int scale = 0;

		values[i] = 0;
		nulls[i] = count_of(state) <= spread->is_sample;
		if (state->rest || (!nulls[i] && !compute_spread(state, spread, &values[i], &scale)))
			return false;
		scales[i] = scale;
	}
	return true;
}

static bool
finish_scaled(const char *states, Size stride, int n, Oid function, int128 *values, uint8 *scales,
			  bool *nulls)
{
	bool averages = function == F_NUMERIC_AVG || function == F_NUMERIC_POLY_AVG;

	for (const Spread *spread = spreads; spread < spreads + lengthof(spreads); spread++)
		if (function == spread->functions[0] || function == spread->functions[1])
			return finish_spreads(states, stride, n, spread, values, scales, nulls);
	if (!averages && function != F_NUMERIC_SUM && function != F_NUMERIC_POLY_SUM)
		return false;
	for (int i = 0; i < n; i++)
	{
		const DecimalSum *state = (const DecimalSum *) (states + i * stride);
		int scale = scale_of(state);

		values[i] = state->sum;
		nulls[i] = count_of(state) == 0;
		if (state->rest ||
			(averages && !nulls[i] && !hwc_decimal_divide(&values[i], &scale, count_of(state), 0)))
			return false;
		scales[i] = scale;
	}
	return true;
}

const HwcAggKernel hwc_decimal_sum_kernel = {.state_size = offsetof(DecimalSum, squares),
											 .update = update_sum,
											 .export = export,
											 .finish = finish,
											 .finish_scaled = finish_scaled};
const HwcAggKernel hwc_decimal_combining_kernel = {.state_size = offsetof(DecimalSum, squares),
												   .update = combine_sums,
												   .export = export,
												   .finish = finish,
												   .finish_scaled = finish_scaled};
const HwcAggKernel hwc_decimal_squares_kernel = {.state_size = sizeof(DecimalSum),
												 .update = update_squares,
												 .export = export,
												 .finish = finish,
												 .finish_scaled = finish_scaled};
