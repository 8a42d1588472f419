/*
 * words.c
 *	  Words for the types that have order keys, and for dates and timestamps in any mix.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/transam.h"
#include "miscadmin.h"
#include "utils/date.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "compat.h"
#include "expr/functions/time_zone.h"
#include "store/search/words.h"
#include "types/bounds.h"

#define END_DAY (TIMESTAMP_END_JULIAN - POSTGRES_EPOCH_JDATE)

/* Times within 1,900 years of 2000 are well inside what hwc_zone_to_instants() takes. */
#define ORDINARY_TIME (1900 * 365 * USECS_PER_DAY)

static bool
has_words(const HwcType *type, Oid collation)
{
	return (hwc_has_order_keys(type) || hwc_kind_is_integer(type->kind)) &&
		   hwc_ordering(type->comparisons[HWC_LT], collation).kind != HWC_KIND_OPAQUE;
}

bool
hwc_compare_by_words(Oid opno, Oid collation, HwcWordComparison *comparison)
{
	static const HwcComparison by_strategy[] = {[BTLessStrategyNumber] = HWC_LT,
												[BTLessEqualStrategyNumber] = HWC_LE,
												[BTEqualStrategyNumber] = HWC_EQ,
												[BTGreaterEqualStrategyNumber] = HWC_GE,
												[BTGreaterStrategyNumber] = HWC_GT};
	Oid left_oid;
	Oid right_oid;
	const HwcType *left;
	const HwcType *right;
	HwcCalendar calendar;
	int strategy;

	if (opno >= FirstGenbkiObjectId)
		return false;
	op_input_types(opno, &left_oid, &right_oid);
	left = hwc_type(left_oid);
	right = hwc_type(right_oid);
	if (left->kind != right->kind || !has_words(left, collation) || !has_words(right, collation))
		return false;
	strategy = get_op_opfamily_strategy(
		opno, lookup_type_cache(left_oid, TYPECACHE_BTREE_OPFAMILY)->btree_opf);
	if (strategy == InvalidStrategy)
		return false;

	calendar = Max(left->calendar, right->calendar);
	*comparison = (HwcWordComparison){
		.how = by_strategy[strategy],
		.left = {.type = left, .length = get_typlen(left_oid), .calendar = calendar},
		.right = {.type = right, .length = get_typlen(right_oid), .calendar = calendar},
		.is_exact = hwc_kind_is_by_value(left->kind)};
	return true;
}

/* A date beyond the last timestamp comes after all of them, and before infinity. */
static inline int64
midnight_of(DateADT day)
{
	if (unlikely(DATE_NOT_FINITE(day)))
		return DATE_IS_NOBEGIN(day) ? DT_NOBEGIN : DT_NOEND;
	return likely(day < END_DAY) ? day * USECS_PER_DAY : END_TIMESTAMP + (day - END_DAY);
}

static int64
instant_of(int64 local_time)
{
	TimestampTz instant;

	if (local_time >= END_TIMESTAMP)
		return local_time;
	instant = HWC_CAST_OR_INFINITY(timestamp2timestamptz, local_time);
	if (TIMESTAMP_NOT_FINITE(instant) && !TIMESTAMP_NOT_FINITE(local_time))
		return instant > 0 ? END_TIMESTAMP : MIN_TIMESTAMP - 1;
	return instant;
}

static const int64 *
times_of(const HwcOperand *operand, HwcColumn column, int n, HwcScratch *scratch)
{
	bool is_date = operand->type->calendar == HWC_CALENDAR_DAYS;
	int64 *times = hwc_scratch_array(scratch, int64, n);
	int64 *instants;
	int64 min = 0;
	int64 max = 0;

	for (int i = 0; i < n; i++)
		times[i] = hwc_is_null(&column, i) ? 0
				   : is_date			   ? midnight_of(DatumGetDateADT(column.values[i]))
										   : DatumGetTimestamp(column.values[i]);
	if (operand->calendar != HWC_CALENDAR_UTC)
		return times;

	instants = memcpy(hwc_scratch_array(scratch, int64, n), times, sizeof(int64) * n);
	hwc_extend_range(times, n, &min, &max);
	if (min < -ORDINARY_TIME || max > ORDINARY_TIME ||
		!hwc_zone_to_instants(session_timezone, instants, n))
		for (int i = 0; i < n; i++)
			instants[i] = instant_of(times[i]);
	return instants;
}

static int64
word_of(const HwcOperand *operand, Datum value)
{
	struct varlena *plain;
	int64 word;

	if (operand->type->kind == HWC_KIND_UNSIGNED)
		return (int64) value ^ hwc_kind_bias(HWC_KIND_UNSIGNED);
	if (operand->length != -1 || likely(!hwc_is_toasted(value)))
		return hwc_order_key(operand->type, operand->length, value);

	CHECK_FOR_INTERRUPTS();
	plain = PG_DETOAST_DATUM(value);
	word = hwc_order_key(operand->type, operand->length, PointerGetDatum(plain));
	pfree(plain);
	return word;
}

const int64 *
hwc_words_of(const HwcOperand *operand, HwcColumn column, int n, HwcScratch *scratch)
{
	int64 *words;

	hwc_column_flatten(&column, n, scratch);
	if (operand->calendar != operand->type->calendar)
		return times_of(operand, column, n, scratch);
	if (operand->type->kind == HWC_KIND_SIGNED)
		return (const int64 *) column.values;

	words = hwc_scratch_array(scratch, int64, n);
	for (int i = 0; i < n; i++)
		words[i] = hwc_is_null(&column, i) ? 0 : word_of(operand, column.values[i]);
	return words;
}
