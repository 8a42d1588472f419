/*
 * key_range.c
 *	  Finds the order keys for which a comparison holds.
 *
 * The value is first placed among the column's keys: lower keys belong to lesser values, and higher
 * keys to greater ones.  A value that falls between two keys has an empty place there.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "utils/date.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "compat.h"
#include "types/decimal.h"
#include "types/key_range.h"

/* More than any time zone's offset */
#define ZONE_SLACK (8 * USECS_PER_DAY)

typedef struct Place
{
	int64 min;
	int64 max;
	bool is_exact; /* do all values with these keys equal the value? */
} Place;

static const Place anywhere = {.min = PG_INT64_MIN, .max = PG_INT64_MAX};
static const HwcExtent no_keys = {.min = PG_INT64_MAX, .max = PG_INT64_MIN};

/* Do equal values of the two types have the same order key? */
static bool
have_same_keys(const HwcType *a, const HwcType *b)
{
	return hwc_has_order_keys(a) && hwc_has_order_keys(b) && a->kind == b->kind &&
		   a->calendar == b->calendar;
}

static bool
are_on_calendar(const HwcType *a, const HwcType *b)
{
	return a->calendar != HWC_CALENDAR_NONE && b->calendar != HWC_CALENDAR_NONE;
}

/* Does this comparison of text agree with the order of its bytes? */
static bool
follows_bytes(Oid collation, HwcComparison how)
{
	return OidIsValid(collation) && (how == HWC_EQ ? get_collation_isdeterministic(collation)
												   : hwc_collation_is_c(collation));
}

bool
hwc_key_comparison_init(HwcKeyComparison *comparison, Oid operator_id, Oid collation,
						Oid stored_type, Oid compared_type, Oid value_type)
{
	static const HwcComparison by_strategy[] = {[BTLessStrategyNumber] = HWC_LT,
												[BTLessEqualStrategyNumber] = HWC_LE,
												[BTEqualStrategyNumber] = HWC_EQ,
												[BTGreaterEqualStrategyNumber] = HWC_GE,
												[BTGreaterStrategyNumber] = HWC_GT};
	const HwcType *type = hwc_type(compared_type);
	int strategy;

	if (!have_same_keys(type, hwc_type(stored_type)))
		return false;
	strategy = get_op_opfamily_strategy(
		operator_id, lookup_type_cache(type->oid, TYPECACHE_BTREE_OPFAMILY)->btree_opf);
	*comparison = (HwcKeyComparison){.column_type = type,
									 .value_type = hwc_type(value_type),
									 .how = by_strategy[strategy],
									 .scale = HWC_NOT_SCALED};
	return strategy != InvalidStrategy &&
		   (!type->is_text || follows_bytes(collation, comparison->how)) &&
		   (have_same_keys(comparison->value_type, type) ||
			are_on_calendar(comparison->value_type, type));
}

/* The place of a quotient among the integers. */
static Place
place_of_fraction(int128 dividend, int128 divisor)
{
	int128 quotient = dividend / divisor;
	int128 remainder = dividend % divisor;

	if (quotient <= PG_INT64_MIN || quotient >= PG_INT64_MAX)
		return anywhere;
	return (Place){.min = (int64) quotient + (remainder > 0),
				   .max = (int64) quotient - (remainder < 0),
				   .is_exact = true};
}

/* For a date or a timestamp of another type than the column's. */
static Place
place_of_moment(int64 value, HwcCalendar from, HwcCalendar to)
{
	int64 unit = to == HWC_CALENDAR_DAYS ? USECS_PER_DAY : 1;

	if (from == HWC_CALENDAR_DAYS)
		value = to == HWC_CALENDAR_UTC ? HWC_CAST_OR_INFINITY(date2timestamptz, (DateADT) value)
									   : HWC_CAST_OR_INFINITY(date2timestamp, (DateADT) value);
	else if (to == HWC_CALENDAR_UTC)
		value = HWC_CAST_OR_INFINITY(timestamp2timestamptz, value);
	if (!IS_VALID_TIMESTAMP(value) || value >= END_TIMESTAMP - ZONE_SLACK)
		return anywhere;

	/* Here core converts the column's values instead, each with an offset of its own. */
	if (from == HWC_CALENDAR_UTC)
		return (Place){.min = (value - ZONE_SLACK) / unit, .max = (value + ZONE_SLACK) / unit};
	return place_of_fraction(value, unit);
}

static Place
place_of_decimal(Datum numeric, int column_scale)
{
	int128 value;
	int128 unit = 1;
	int scale;

	if (!hwc_decimal_from_numeric(numeric, &value, &scale) ||
		!hwc_decimal_rescale(scale > column_scale ? &unit : &value, abs(scale - column_scale)))
		return anywhere;
	return place_of_fraction(value, unit);
}

static Place
place_of(const HwcKeyComparison *comparison, Datum value)
{
	const HwcType *type = comparison->value_type;
	HwcStorage storage = hwc_storage_of(type->oid);
	int64 key;

	if (storage.by_value)
		value = hwc_sign_extend(value, storage.length);
	else if (storage.length == -1)
		value = PointerGetDatum(PG_DETOAST_DATUM_PACKED(value));
	if (comparison->scale != HWC_NOT_SCALED)
		return place_of_decimal(value, comparison->scale);
	key = hwc_order_key(type, storage.length, value);
	if (!have_same_keys(type, comparison->column_type))
		return place_of_moment(key, type->calendar, comparison->column_type->calendar);
	return (Place){.min = key, .max = key, .is_exact = type->kind == HWC_KIND_SIGNED};
}

static HwcExtent
keys_before(Place place)
{
	return place.min == PG_INT64_MIN ? no_keys
									 : (HwcExtent){.min = PG_INT64_MIN, .max = place.min - 1};
}

static HwcExtent
keys_after(Place place)
{
	return place.max == PG_INT64_MAX ? no_keys
									 : (HwcExtent){.min = place.max + 1, .max = PG_INT64_MAX};
}

HwcKeyRange
hwc_key_range(const HwcKeyComparison *comparison, Datum value)
{
	Place place = place_of(comparison, value);
	HwcComparison how = comparison->how;
	HwcKeyRange range = {.possible = {.min = place.min, .max = place.max}, .certain = no_keys};

	if (how == HWC_LT || how == HWC_LE)
	{
		range.possible.min = PG_INT64_MIN;
		range.certain = keys_before(place);
	}
	else if (how == HWC_GT || how == HWC_GE)
	{
		range.possible.max = PG_INT64_MAX;
		range.certain = keys_after(place);
	}

	if (place.is_exact && (how == HWC_LT || how == HWC_GT))
		range.possible = range.certain;
	else if (place.is_exact)
		range.certain = range.possible;
	return range;
}

static int
compare_ends(const void *a, const void *b, void *unused)
{
	const HwcExtent *x = a;
	const HwcExtent *y = b;

	return (x->max > y->max) - (x->max < y->max);
}

/* Each start is lowered to the least start that follows, so that both ends are in order. */
int
hwc_ranges_sort(HwcExtent *ranges, int n)
{
	int kept = 0;

	for (int i = 0; i < n; i++)
		if (ranges[i].min <= ranges[i].max)
			ranges[kept++] = ranges[i];
	qsort_interruptible(ranges, kept, sizeof(HwcExtent), compare_ends, NULL);
	for (int i = kept - 1; i > 0; i--)
		ranges[i - 1].min = Min(ranges[i - 1].min, ranges[i].min);
	return kept;
}

int
hwc_ranges_overlapping(const HwcExtent *ranges, int n, HwcBounds bounds, int *first)
{
	int low = 0;

	for (int high = n; low < high;)
	{
		int middle = low + (high - low) / 2;

		if (ranges[middle].max < bounds.min)
			low = middle + 1;
		else
			high = middle;
	}
	*first = low;
	for (int high = n; low < high;)
	{
		int middle = low + (high - low) / 2;

		if (ranges[middle].min <= bounds.max)
			low = middle + 1;
		else
			high = middle;
	}
	return bounds.min <= bounds.max ? low - *first : 0;
}
