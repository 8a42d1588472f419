/*
 * key.c
 *	  Turns the values of sort columns into order-preserving words.
 *
 * A column's kind follows from the function behind its ordering operator, so
 * domains are covered and operator classes of the user's are opaque.  Keys live
 * in the memory context that is current when they are initialised.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/date.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "kernel/bytes.h"
#include "store/sort/forms.h"
#include "types/decimal.h"
#include "types/interval.h"

#define SIGN_BIT (UINT64CONST(1) << 63)

/* Sets the key's natural kind, and what else follows from its operator and collation. */
static void
classify(HwcSortKey *key)
{
	Oid function = get_opcode(key->clause.ordering_op);
	HwcOrdering ordering = hwc_ordering(function, key->clause.collation);

	key->natural_kind = ordering.kind;
	key->is_enum = function == F_ENUM_LT || function == F_ENUM_GT;
	key->flip = ordering.descending || function == F_ENUM_GT ? PG_UINT64_MAX : 0;
	key->collated = ordering.collated;
}

static void
prepare_support(SortSupport support, const HwcSortClause *clause, bool abbreviate)
{
	*support = (SortSupportData){.ssup_cxt = CurrentMemoryContext,
								 .ssup_collation = clause->collation,
								 .ssup_nulls_first = clause->nulls_first,
								 .abbreviate = abbreviate};
	PrepareSortSupportFromOrderingOp(clause->ordering_op, support);
}

/* Core's abbreviated keys can stand in for words if we know how they compare as integers. */
static void
prepare_abbreviations(HwcSortKey *key)
{
	SortSupport support = &key->abbreviator;

	prepare_support(support, &key->clause, true);
	if (support->abbrev_converter == NULL)
		return;
	key->abbreviation_flip = support->ssup_reverse ? PG_UINT64_MAX : 0;
	key->abbreviates = support->comparator == ssup_datum_unsigned_cmp;

	/* Those of numeric are signed, and fall as the value rises. */
	if (key->natural_kind == HWC_KIND_NUMERIC &&
		support->comparator(Int64GetDatum(-1), Int64GetDatum(1), support) > 0)
	{
		key->abbreviation_flip ^= ~SIGN_BIT;
		key->abbreviates = true;
	}
}

void
hwc_sort_keys_init(HwcSortKeys *keys, const HwcSortClause *clauses, int nclauses,
				   const HwcStorage *types, int ncolumns)
{
	HwcStorage *field_types = palloc(sizeof(HwcStorage) * (ncolumns + nclauses));
	int nfields = ncolumns;

	memcpy(field_types, types, sizeof(HwcStorage) * ncolumns);
	keys->count = nclauses;
	keys->keys = palloc0(sizeof(HwcSortKey) * nclauses);
	for (int k = 0; k < nclauses; k++)
	{
		HwcSortKey *key = &keys->keys[k];

		key->clause = clauses[k];
		key->type = types[key->clause.column];
		classify(key);
		key->word_field = key->clause.column;
		if (key->natural_kind == HWC_KIND_NUMERIC)
		{
			key->word_field = nfields++;
			field_types[key->word_field] = (HwcStorage){sizeof(int64), true, ALIGNOF_DOUBLE};
		}
		for (int other = 0; other < nclauses; other++)
			key->form.is_shared |= other != k && clauses[other].column == key->clause.column;
		prepare_support(&key->comparator, &key->clause, false);
		if (key->type.length == -1)
			prepare_abbreviations(key);
	}
	hwc_layout_init(&keys->layout, field_types, nfields, 0);
	hwc_scratch_init(&keys->scratch);
	hwc_sort_keys_reset(keys);
	pfree(field_types);
}

void
hwc_sort_keys_reset(HwcSortKeys *keys)
{
	for (int k = 0; k < keys->count; k++)
	{
		keys->keys[k].kind = keys->keys[k].is_enum ? HWC_KIND_UNSIGNED : keys->keys[k].natural_kind;
		keys->keys[k].scale = -1;
		keys->keys[k].form.has_encoded = keys->keys[k].form.has_values = false;
	}
}

static inline int
scale_of(const HwcDecimals *decimals, int row)
{
	return decimals->narrow ? decimals->scale : decimals->scales[row];
}

/* The column as integers of the key's scale, which the first values decide.  NULL if too large. */
static int64 *
scale_decimals(HwcSortKey *key, HwcColumn column, int n, HwcScratch *scratch)
{
	HwcDecimals *decimals = hwc_column_decimals(&column, n, scratch);
	int64 *scaled;

	if (decimals == NULL)
		return NULL;
	if (decimals->narrow && decimals->scale == key->scale)
		return decimals->narrow;

	if (key->scale < 0)
		for (int i = 0; i < n; i++)
			if (!hwc_is_null(&column, i))
				key->scale = Max(key->scale, scale_of(decimals, i));

	scaled = hwc_scratch_array(scratch, int64, n);
	for (int i = 0; i < n; i++)
	{
		int128 value = decimals->narrow ? decimals->narrow[i] : decimals->wide[i];
		int digits = key->scale - scale_of(decimals, i);

		if (!hwc_is_null(&column, i) &&
			(digits < 0 || !hwc_decimal_rescale(&value, digits) || value != (int64) value))
			return NULL;
		scaled[i] = (int64) value;
	}
	return scaled;
}

/* Can the key's words stand for these numerics, with their displayed digits? */
static bool
words_suffice(const HwcSortKey *key, const HwcColumn *column, int n)
{
	if (key->kind != HWC_KIND_NUMERIC || key->form.is_shared || column->values != NULL ||
		column->decimals == NULL || column->decimals->narrow == NULL)
		return false;

	/* NULLs alone must not decide the scale. */
	return key->scale < 0 ? column->nulls == NULL || memchr(column->nulls, false, n) != NULL
						  : column->decimals->scale == key->scale;
}

static bool
labels_are_in_order(const HwcColumn *column, int n)
{
	Datum all_bits = 0;

	for (int i = 0; i < n; i++)
		all_bits |= hwc_is_null(column, i) ? 0 : column->values[i];
	return hwc_enum_is_in_order(all_bits);
}

bool
hwc_sort_key_admit(HwcSortKeys *keys, HwcSortKey *key, HwcColumn *fields, int n,
				   HwcScratch *scratch)
{
	HwcColumn *field = &fields[key->clause.column];
	HwcColumn column;
	bool toasted = false;

	if (words_suffice(key, field, n))
	{
		key->scale = field->decimals->scale;
		fields[key->word_field] = (HwcColumn){(Datum *) field->decimals->narrow, field->nulls};
		*field = hwc_null_column;
		return key->form.has_encoded = true;
	}
	if (hwc_sort_key_encode(keys, key, field, n, scratch))
		return key->form.has_encoded = true;
	hwc_column_flatten(field, n, scratch);
	key->form.has_values = true;

	/* An extra field that is not in use has the column's NULLs, and may hold anything else. */
	column = fields[key->word_field] = *field;
	if (key->kind == HWC_KIND_NUMERIC)
	{
		int64 *scaled = scale_decimals(key, column, n, scratch);

		if (scaled == NULL)
			return false;
		fields[key->word_field] = (HwcColumn){(Datum *) scaled, column.nulls};
	}
	else if (key->is_enum && key->kind != HWC_KIND_OPAQUE)
		return labels_are_in_order(&column, n);
	else if (hwc_sort_key_is_string(key))
		for (int i = 0; i < n; i++)
			toasted |= !hwc_is_null(&column, i) && hwc_is_toasted(column.values[i]);
	return !toasted;
}

/* Zeros are equal whatever their sign.  So are NaNs, which come last. */
HWC_INLINE uint64
float_word(uint64 bits, uint64 sign_bit, uint64 infinity)
{
	uint64 magnitude = bits & (sign_bit - 1);

	if (magnitude > infinity)
		return sign_bit + infinity + 1;
	return bits & sign_bit ? sign_bit - magnitude : sign_bit + magnitude;
}

HWC_INLINE uint64
interval_word(const Interval *interval, bool first)
{
	int128 span = hwc_interval_span(interval);

	/* The first word is nearly all that a real one needs. */
	return first ? (uint64) (span >> 16) ^ SIGN_BIT : (uint64) span & 0xffff;
}

HWC_INLINE uint64
timetz_word(const TimeTzADT *time, bool first)
{
	return (uint64) (first ? time->time + time->zone * USECS_PER_SEC : time->zone) ^ SIGN_BIT;
}

/* Of a string that is not toasted. */
HWC_INLINE Size
string_length(const char *string, bool padded)
{
	Size length = likely(VARATT_IS_1B(string)) ? VARSIZE_1B(string) - VARHDRSZ_SHORT
											   : VARSIZE_4B(string) - VARHDRSZ;

	while (padded && length > 0 && VARDATA_ANY(string)[length - 1] == ' ')
		length--;
	return length;
}

/*
 * The word for a string's bytes from "offset" on.  It has seven of them, padded with zeros, and in
 * its lowest byte how many were left, up to eight.  That puts a string before its extensions.
 */
HWC_INLINE uint64
string_word(const char *string, Size offset, bool padded, bool has_slack)
{
#define LEADING_BYTES(n) (~(PG_UINT64_MAX >> 8 * (n)))
	static const uint64 masks[] = {LEADING_BYTES(0), LEADING_BYTES(1), LEADING_BYTES(2),
								   LEADING_BYTES(3), LEADING_BYTES(4), LEADING_BYTES(5),
								   LEADING_BYTES(6), LEADING_BYTES(7), LEADING_BYTES(7)};
	Size length = string_length(string, padded);
	Size start = Min(offset, length);
	Size left = Min(length - start, sizeof(uint64));
	uint64 bytes = 0;

	if (has_slack || left == sizeof(uint64))
		bytes = HWC_LOAD_AS(uint64, VARDATA_ANY(string) + start);
	else
		hwc_copy_bytes((char *) &bytes, VARDATA_ANY(string) + start, left);
	return (pg_ntoh64(bytes) & masks[left]) | left;
}

/* The caller passes constants for the kind and, if it matters, the length of the type. */
HWC_INLINE bool
make_words(HwcKind kind, int length, const HwcSortKey *key, HwcColumn column, int n, Size offset,
		   bool has_slack, uint64 *restrict words)
{
	bool by_value = hwc_kind_is_by_value(kind);
	uint64 flip = key->flip;
	uint64 width_mask = kind == HWC_KIND_UNSIGNED ? PG_UINT64_MAX >> (64 - 8 * length) : 0;
	uint64 seen = 0;

	for (int i = 0; i < n; i++)
	{
		Datum value = column.values[i];
		const void *pointer = DatumGetPointer(value);
		uint64 word;

		if (!by_value && hwc_is_null(&column, i))
			continue;
		if (kind == HWC_KIND_SIGNED)
			word = value ^ SIGN_BIT;
		else if (kind == HWC_KIND_UNSIGNED)
			word = value & width_mask;
		else if (kind == HWC_KIND_FLOAT && length == sizeof(float4))
			word = float_word(value, UINT64CONST(0x80000000), UINT64CONST(0x7f800000));
		else if (kind == HWC_KIND_FLOAT)
			word = float_word(value, SIGN_BIT, UINT64CONST(0x7ff0000000000000));
		else if (kind == HWC_KIND_UUID)
			word = pg_ntoh64(HWC_LOAD_AS(uint64, (const char *) pointer + (offset == 0 ? 0 : 8)));
		else if (kind == HWC_KIND_INTERVAL)
			word = interval_word(pointer, offset == 0);
		else if (kind == HWC_KIND_TIMETZ)
			word = timetz_word(pointer, offset == 0);
		else
			word = string_word(pointer, offset, kind == HWC_KIND_PADDED, has_slack);
		seen |= word;
		words[i] = word ^ flip;
	}
	if (column.nulls)
		for (int i = 0; i < n; i++)
			words[i] = column.nulls[i] ? 0 : words[i];

	if (hwc_kind_is_string(kind))
		return (seen & (HWC_SORT_WORD_STEP + 1)) != 0;
	return !by_value && offset == 0;
}

bool
hwc_sort_key_words(const HwcSortKey *key, HwcColumn column, int n, Size offset, bool has_slack,
				   uint64 *words)
{
	switch (key->kind)
	{
		case HWC_KIND_SIGNED:
		case HWC_KIND_NUMERIC:
			return make_words(HWC_KIND_SIGNED, 0, key, column, n, offset, has_slack, words);
		case HWC_KIND_UNSIGNED:
			return make_words(HWC_KIND_UNSIGNED, key->type.length, key, column, n, offset,
							  has_slack, words);
		case HWC_KIND_FLOAT:
			if (key->type.length == sizeof(float4))
				return make_words(HWC_KIND_FLOAT, sizeof(float4), key, column, n, offset, has_slack,
								  words);
			return make_words(HWC_KIND_FLOAT, sizeof(float8), key, column, n, offset, has_slack,
							  words);
		case HWC_KIND_UUID:
			return make_words(HWC_KIND_UUID, 0, key, column, n, offset, has_slack, words);
		case HWC_KIND_INTERVAL:
			return make_words(HWC_KIND_INTERVAL, 0, key, column, n, offset, has_slack, words);
		case HWC_KIND_TIMETZ:
			return make_words(HWC_KIND_TIMETZ, 0, key, column, n, offset, has_slack, words);
		case HWC_KIND_BYTES:
			if (has_slack && column.nulls == NULL)
				return make_words(HWC_KIND_BYTES, 0, key, (HwcColumn){column.values}, n, offset,
								  true, words);
			return make_words(HWC_KIND_BYTES, 0, key, column, n, offset, has_slack, words);
		case HWC_KIND_PADDED:
			return make_words(HWC_KIND_PADDED, 0, key, column, n, offset, has_slack, words);
		case HWC_KIND_OPAQUE:
			break;
	}
	elog(ERROR, "an opaque sort key has no words");
	pg_unreachable();
}

void
hwc_sort_key_null_words(const HwcSortKey *key, HwcColumn column, int n, uint64 *words)
{
	bool nulls_first = key->clause.nulls_first;

	for (int i = 0; i < n; i++)
		words[i] = hwc_is_null(&column, i) != nulls_first;
}

void
hwc_sort_key_abbreviate(HwcSortKey *key, HwcColumn column, int n, uint64 *words)
{
	SortSupport support = &key->abbreviator;

	for (int i = 0; i < n; i++)
	{
		CHECK_FOR_INTERRUPTS();
		words[i] = hwc_is_null(&column, i) ? 0
										   : support->abbrev_converter(column.values[i], support) ^
												 key->abbreviation_flip;
	}
}

Size
hwc_sort_key_mismatch(const HwcSortKey *key, Datum model, const Datum *values, int n, Size offset,
					  Size limit)
{
	bool padded = key->kind == HWC_KIND_PADDED;
	const char *a = VARDATA_ANY(DatumGetPointer(model));
	Size model_length = string_length(DatumGetPointer(model), padded);

	for (int i = 0; i < n && limit > offset; i++)
	{
		const char *b = VARDATA_ANY(DatumGetPointer(values[i]));
		Size length = string_length(DatumGetPointer(values[i]), padded);
		Size end = Min(Min(length, model_length), limit);
		Size at = Min(offset, end);

		if (hwc_bytes_equal(a + at, b + at, end - at))
		{
			limit = length == model_length ? limit : end;
			continue;
		}
		while (at + sizeof(uint64) <= end &&
			   HWC_LOAD_AS(uint64, a + at) == HWC_LOAD_AS(uint64, b + at))
			at += sizeof(uint64);
		while (a[at] == b[at])
			at++;
		limit = at;
	}
	return limit;
}

bool
hwc_sort_same_image(HwcStorage type, Datum a, Datum b)
{
	Size size;

	if (type.by_value)
		return a == b;
	size = hwc_value_size(a, type);
	return size == hwc_value_size(b, type) &&
		   hwc_bytes_equal(DatumGetPointer(a), DatumGetPointer(b), size);
}

/* For a key of which the rows may not have the values. */
static pg_noinline int
compare_encoded(HwcSortKeys *keys, HwcSortKey *key, const char *a, const char *b)
{
	char *rows[] = {unconstify(char *, a), unconstify(char *, b)};
	HwcColumn pair;

	if (key->kind == HWC_KIND_NUMERIC)
	{
		bool a_null;
		bool b_null;
		int64 a_word = (int64) hwc_row_value(&keys->layout, key->word_field, a, &a_null);
		int64 b_word = (int64) hwc_row_value(&keys->layout, key->word_field, b, &b_null);

		if (a_null || b_null)
			return key->clause.nulls_first ? b_null - a_null : a_null - b_null;
		return ((a_word > b_word) - (a_word < b_word)) * (key->flip ? -1 : 1);
	}
	pair = hwc_sort_key_values(keys, key, rows, lengthof(rows));
	return ApplySortComparator(pair.values[0], hwc_is_null(&pair, 0), pair.values[1],
							   hwc_is_null(&pair, 1), &key->comparator);
}

static inline int
compare_values(HwcSortKeys *keys, HwcSortKey *key, const char *a, const char *b)
{
	bool a_null;
	bool b_null;
	Datum a_value = hwc_row_value(&keys->layout, key->clause.column, a, &a_null);
	Datum b_value = hwc_row_value(&keys->layout, key->clause.column, b, &b_null);

	return ApplySortComparator(a_value, a_null, b_value, b_null, &key->comparator);
}

int
hwc_sort_compare_rows(HwcSortKeys *keys, int first, int end, const char *a, const char *b)
{
	int order = 0;

	/* A comparator may take long, and need not check. */
	CHECK_FOR_INTERRUPTS();
	for (HwcSortKey *key = keys->keys + first; key < keys->keys + end && order == 0; key++)
		order = unlikely(key->form.has_encoded) ? compare_encoded(keys, key, a, b)
												: compare_values(keys, key, a, b);
	return order;
}
