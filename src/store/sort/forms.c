/*
 * forms.c
 *	  Keeps a key's dictionary and its ranks, and finds the values of keys that are not flat.
 *
 * The dictionary is that of the key's field in the rows, so it has only values that some row has
 * brought.  It and its ranks outlast runs, merges and rescans, in the context of the keys.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "store/rows/field_dictionary.h"
#include "store/sort/forms.h"
#include "store/sort/merge.h"
#include "types/decimal.h"

/* A column whose first dictionary has more entries is unlikely to fit the key's. */
#define MAX_FIRST_ENTRIES 1024

/* Ranking again takes about two comparisons for each entry, and sorting takes some for each row. */
#define ROWS_PER_ENTRY 4

typedef struct HwcSortCodes
{
	HwcFieldDictionary *field;
	const HwcDictionary *dictionary;
	SortSupport comparator;
	int nchecked; /* entries that are known not to be toasted */

	int nranked;
	HwcCode *sorted; /* the codes in order */
	HwcCode *ranks;	 /* by code; equal values share one */
} HwcSortCodes;

static HwcSortCodes *
create_codes(HwcSortKeys *keys, HwcSortKey *key)
{
	HwcRowLayout *layout = &keys->layout;
	HwcRowField *field = &layout->fields[key->clause.column];
	HwcSortCodes *codes;

	field->dictionary =
		hwc_field_dictionary_create(field->type, layout->dictionary_bytes, layout->context);
	if (field->dictionary == NULL)
		return NULL;
	codes = MemoryContextAlloc(layout->context, sizeof(HwcSortCodes));
	*codes = (HwcSortCodes){.field = field->dictionary,
							.dictionary = hwc_field_dictionary_entries(field->dictionary),
							.comparator = &key->comparator};
	return codes;
}

/* False if some value has found no room, or is toasted. */
static bool
translate(HwcSortCodes *codes, HwcColumn column, int n, HwcCode *result)
{
	HwcDictionary one_for_each_row = {.count = n, .entries = column.values};
	bool complete = true;

	/* The rows of pages that have changed come flat, between those from the cache. */
	if (column.dictionary == NULL)
	{
		one_for_each_row.id = hwc_dictionary_id();
		column = (HwcColumn){
			.nulls = column.nulls, .dictionary = &one_for_each_row, .codes = hwc_all_rows};
	}
	hwc_field_dictionary_translate(codes->field, &column, hwc_all_rows, n, result);
	for (int i = 0; column.nulls && i < n; i++)
		result[i] = column.nulls[i] ? 0 : result[i];
	for (int i = 0; i < n; i++)
		complete &= result[i] != HWC_NO_CODE;
	for (; codes->nchecked < codes->dictionary->count; codes->nchecked++)
		complete &= !hwc_is_toasted(codes->dictionary->entries[codes->nchecked]);
	return complete;
}

bool
hwc_sort_key_encode(HwcSortKeys *keys, HwcSortKey *key, HwcColumn *column, int n,
					HwcScratch *scratch)
{
	HwcSortForm *form = &key->form;
	HwcCode *codes;

	if (!form->may_have_codes || form->has_overflowed || form->has_values ||
		(!form->has_encoded &&
		 (column->dictionary == NULL || column->dictionary->count > MAX_FIRST_ENTRIES)))
		return false;
	if (form->codes == NULL)
		form->codes = create_codes(keys, key);
	codes = hwc_scratch_array(scratch, HwcCode, n);
	form->has_overflowed = form->codes == NULL || !translate(form->codes, *column, n, codes);
	if (form->has_overflowed)
		return false;
	*column =
		(HwcColumn){.nulls = column->nulls, .dictionary = form->codes->dictionary, .codes = codes};
	return true;
}

bool
hwc_sort_key_ranks_pay(const HwcSortKey *key, Size rows)
{
	const HwcSortCodes *codes = key->form.codes;
	int count = codes->dictionary->count;

	return codes->nranked == count || rows >= (Size) count * ROWS_PER_ENTRY;
}

static int
compare_entries(uint64 a, uint64 b, void *context)
{
	const HwcSortCodes *codes = context;
	const Datum *entries = codes->dictionary->entries;

	return ApplySortComparator(entries[a], false, entries[b], false, codes->comparator);
}

/* The entries that were ranked before are still in order, so the new ones are merged with them. */
int
hwc_sort_key_rank(HwcSortKeys *keys, HwcSortKey *key)
{
	HwcSortCodes *codes = key->form.codes;
	HwcItemOrder order = {.compare = compare_entries, .context = codes};
	int count = codes->dictionary->count;
	int known = codes->nranked;
	uint64 *items;

	if (known == count)
		return 0;
	items = palloc(sizeof(uint64) * 2 * count);
	for (int i = 0; i < count; i++)
		items[i] = i < known ? codes->sorted[i] : (uint64) i;
	hwc_merge_sort(items + known, count - known, items + count, &order);
	if (known > 0)
	{
		hwc_merge_pair(items, known, count, items + count, &order);
		pfree(codes->sorted);
	}

	codes->sorted = MemoryContextAlloc(keys->layout.context, sizeof(HwcCode) * 2 * count);
	codes->ranks = codes->sorted + count;
	for (int i = 0, rank = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		rank += i > 0 && compare_entries(items[i - 1], items[i], codes) != 0;
		codes->sorted[i] = (HwcCode) items[i];
		codes->ranks[items[i]] = (HwcCode) rank;
	}
	codes->nranked = count;
	pfree(items);
	return count - known;
}

HwcColumn
hwc_sort_key_ranks(const HwcSortKeys *keys, const HwcSortKey *key, char *const *rows, int n,
				   HwcScratch *scratch)
{
	HwcColumn column = hwc_rows_decode(&keys->layout, key->clause.column, rows, n, scratch);
	const HwcCode *ranks = key->form.codes->ranks;
	Datum *values = hwc_scratch_array(scratch, Datum, n);

	/* The column has no codes if all of these rows are NULL. */
	for (int i = 0; i < n; i++)
		values[i] = hwc_is_null(&column, i) ? 0 : ranks[column.codes[i]];
	return (HwcColumn){.values = values, .nulls = column.nulls};
}

/* A numeric that has only its word looks like a NULL in its own field. */
static HwcColumn
decode_numerics(const HwcSortKeys *keys, const HwcSortKey *key, char *const *rows, int n,
				HwcScratch *scratch)
{
	HwcColumn words = hwc_rows_decode(&keys->layout, key->word_field, rows, n, scratch);
	HwcColumn column = {0};

	if (!key->form.has_values)
	{
		column.decimals = hwc_scratch_array(scratch, HwcDecimals, 1);
		*column.decimals = (HwcDecimals){.narrow = (int64 *) words.values, .scale = key->scale};
	}
	else
	{
		column = hwc_rows_decode(&keys->layout, key->clause.column, rows, n, scratch);
		for (int i = 0; i < n; i++)
			if (hwc_is_null(&column, i) && !hwc_is_null(&words, i))
				column.values[i] =
					hwc_decimal_to_numeric((int64) words.values[i], key->scale, scratch);
	}
	column.nulls = words.nulls;
	return column;
}

HwcColumn
hwc_sort_decode(const HwcSortKeys *keys, int column, char *const *rows, int n, HwcScratch *scratch)
{
	for (const HwcSortKey *key = keys->keys; key < keys->keys + keys->count; key++)
		if (key->clause.column == column && key->natural_kind == HWC_KIND_NUMERIC &&
			key->form.has_encoded)
			return decode_numerics(keys, key, rows, n, scratch);
	return hwc_rows_decode(&keys->layout, column, rows, n, scratch);
}

HwcColumn
hwc_sort_key_decode(const HwcSortKeys *keys, const HwcSortKey *key, char *const *rows, int n,
					HwcScratch *scratch)
{
	HwcColumn column = hwc_sort_decode(keys, hwc_sort_key_field(key), rows, n, scratch);

	hwc_column_flatten(&column, n, scratch);
	return column;
}

HwcColumn
hwc_sort_key_values(HwcSortKeys *keys, const HwcSortKey *key, char *const *rows, int n)
{
	HwcColumn column;

	hwc_scratch_reset(&keys->scratch);
	column = hwc_sort_decode(keys, key->clause.column, rows, n, &keys->scratch);
	hwc_column_flatten(&column, n, &keys->scratch);
	return column;
}
