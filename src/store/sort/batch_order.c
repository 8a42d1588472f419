/*
 * batch_order.c
 *	  Words and comparisons for rows that are still in their batches.
 *
 * The words of any two batches can be compared.  NULL shares its word with an extreme value.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "store/sort/batch_order.h"

void
hwc_batch_order_init(HwcBatchOrder *order, const HwcSortClause *clauses, int nclauses,
					 const HwcStorage *types, int ncolumns)
{
	hwc_sort_keys_init(&order->keys, clauses, nclauses, types, ncolumns);
	order->ncolumns = ncolumns;
	order->fields = palloc(sizeof(HwcColumn) * order->keys.layout.nfields);
}

void
hwc_compared_rows_init(HwcComparedRows *rows, const HwcBatchOrder *order)
{
	*rows = (HwcComparedRows){.columns = palloc(sizeof(HwcColumn) * order->ncolumns),
							  .words = palloc(sizeof(uint64 *) * order->keys.count)};
	hwc_scratch_init(&rows->scratch);
}

static uint64 *
make_words(HwcBatchOrder *order, HwcSortKey *key, HwcComparedRows *rows)
{
	HwcColumn *column = &rows->columns[key->clause.column];
	uint64 null_word = key->clause.nulls_first ? 0 : PG_UINT64_MAX;
	int n = rows->nrows;
	uint64 *words;

	if (key->kind == HWC_KIND_OPAQUE)
		return NULL;
	hwc_column_expand_codes(column, n, &rows->scratch);
	order->fields[key->clause.column] = *column;
	if (!hwc_sort_key_admit(&order->keys, key, order->fields, n, &rows->scratch))
		return NULL;

	words = hwc_scratch_array(&rows->scratch, uint64, n + 1);
	words[n] = 0;
	hwc_sort_key_words(key, order->fields[key->word_field], n, 0, false, words);
	for (int i = 0; column->nulls && i < n; i++)
		words[i] = column->nulls[i] ? null_word : words[i];
	return words;
}

/* The keys are asked for in their order. */
static inline const uint64 *
words_of(HwcBatchOrder *order, HwcComparedRows *rows, int k)
{
	if (unlikely(k == rows->nprepared))
		rows->words[rows->nprepared++] = make_words(order, &order->keys.keys[k], rows);
	return rows->words[k];
}

void
hwc_compared_rows_set(HwcComparedRows *rows, HwcBatchOrder *order, const HwcColumn *columns,
					  int nrows)
{
	hwc_scratch_reset(&rows->scratch);
	memcpy(rows->columns, columns, sizeof(HwcColumn) * order->ncolumns);
	rows->nrows = nrows;
	rows->nprepared = 0;
	words_of(order, rows, 0);
}

bool
hwc_first_words_decide(const HwcBatchOrder *order, const HwcComparedRows *a,
					   const HwcComparedRows *b)
{
	const HwcSortKey *key = &order->keys.keys[0];

	return order->keys.count == 1 && hwc_sort_key_is_one_word(key) && a->words[0] != NULL &&
		   b->words[0] != NULL && a->columns[key->clause.column].nulls == NULL &&
		   b->columns[key->clause.column].nulls == NULL;
}

static pg_noinline int
compare_values(HwcSortKey *key, HwcComparedRows *a, int a_row, HwcComparedRows *b, int b_row)
{
	HwcColumn *left = &a->columns[key->clause.column];
	HwcColumn *right = &b->columns[key->clause.column];

	CHECK_FOR_INTERRUPTS();
	hwc_column_flatten(left, a->nrows, &a->scratch);
	hwc_column_flatten(right, b->nrows, &b->scratch);
	if (key->kind == HWC_KIND_OPAQUE && !hwc_is_null(left, a_row) && !hwc_is_null(right, b_row) &&
		hwc_sort_same_image(key->type, left->values[a_row], right->values[b_row]))
		return 0;
	return ApplySortComparator(left->values[a_row], hwc_is_null(left, a_row), right->values[b_row],
							   hwc_is_null(right, b_row), &key->comparator);
}

int
hwc_compare_batch_rows(HwcBatchOrder *order, HwcComparedRows *a, int a_row, HwcComparedRows *b,
					   int b_row)
{
	for (int k = 0; k < order->keys.count; k++)
	{
		HwcSortKey *key = &order->keys.keys[k];
		const uint64 *left = words_of(order, a, k);
		const uint64 *right = words_of(order, b, k);
		int c = key->clause.column;
		int result;

		if (left != NULL && right != NULL)
		{
			if (left[a_row] != right[b_row])
				return (left[a_row] > right[b_row]) * 2 - 1;
			if (hwc_sort_key_is_one_word(key) &&
				hwc_is_null(&a->columns[c], a_row) == hwc_is_null(&b->columns[c], b_row))
				continue;
		}
		if ((result = compare_values(key, a, a_row, b, b_row)) != 0)
			return result;
	}
	return 0;
}
