/*
 * ties.c
 *	  Settles the ties within one batch of sorted items.
 *
 * Keys are taken one at a time.  Each step decodes the key for all rows that
 * still tie, and splits each group on its next word.  The groups that result
 * wait for another step on the same key, or for the next key.  Nothing is kept
 * between calls.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "kernel/sort.h"
#include "store/sort/opaque.h"
#include "store/sort/ties.h"

/* Abbreviating a value costs a few comparisons, so small groups are just compared. */
#define MIN_ROWS_TO_ABBREVIATE 32

StaticAssertDecl(HWC_BATCH_ROWS <= HWC_SORT_WIDE_KEYS, "a group must fit the wide sort");

/* Two or more adjacent items whose values agree before "offset". */
typedef struct TiedGroup
{
	uint16 first;
	uint16 count;
	uint32 offset;
} TiedGroup;

typedef struct TiedGroups
{
	int count;
	TiedGroup groups[HWC_BATCH_ROWS / 2 + 1];
} TiedGroups;

typedef struct Ties
{
	HwcSortOrder *order;
	uint64 *items;
	int key;
	TiedGroups *same_key;
	TiedGroups *next_key;
	uint64 words[HWC_BATCH_ROWS];
} Ties;

/* Does nothing for a single item. */
static inline void
add_group(TiedGroups *list, int first, int count, Size offset)
{
	list->groups[list->count] = (TiedGroup){.first = first, .count = count, .offset = offset};
	list->count += count > 1;
}

/* Adds the runs of words that are equal above their "ignored" low bits. */
static void
add_runs(TiedGroups *list, const uint64 *words, int n, int ignored, int first, Size offset)
{
	int count = list->count;
	int start = 0;

	/* Often there are no ties at all. */
	while (start + 1 < n && (words[start] ^ words[start + 1]) >> ignored != 0)
		start++;
	for (int i = start + 1; i < n; i++)
	{
		bool ends = (words[i] ^ words[i - 1]) >> ignored != 0;

		list->groups[count] =
			(TiedGroup){.first = first + start, .count = i - start, .offset = offset};
		count += ends & (i - start > 1);
		start = ends ? i : start;
	}
	list->count = count;
	add_group(list, first + start, n - start, offset);
}

/* Sorts a group on the words just made, and adds what still ties to a list. */
static void
split(Ties *ties, TiedGroup group, TiedGroups *list, Size offset)
{
	hwc_sort_wide(ties->words, ties->items + group.first, group.count);
	add_runs(list, ties->words, group.count, 0, group.first, offset);
}

static void
split_on_words(Ties *ties, TiedGroup group, HwcColumn column, Size offset)
{
	if (hwc_sort_order_words(ties->order, ties->key, column, group.count, offset, ties->words))
		split(ties, group, ties->same_key, offset + HWC_SORT_WORD_STEP);
	else
		split(ties, group, ties->next_key, 0);
}

static void
split_opaque(Ties *ties, TiedGroup group, HwcColumn column)
{
	HwcSortKey *key = &ties->order->keys->keys[ties->key];
	int same = 1;

	while (same < group.count &&
		   hwc_sort_same_image(key->type, column.values[0], column.values[same]))
		same++;
	if (same == group.count)
		add_group(ties->next_key, group.first, group.count, 0);
	else if (group.count >= MIN_ROWS_TO_ABBREVIATE &&
			 hwc_sort_should_abbreviate(ties->order,
										(HwcSortPlace){.key = ties->key, .offset = group.offset}))
	{
		ties->order->rankings[ties->key].compared += group.count;
		hwc_sort_key_abbreviate(key, column, group.count, ties->words);
		split(ties, group, ties->same_key, HWC_SORT_WORD_STEP);
	}
	else
		hwc_sort_order_compare(ties->order, ties->items + group.first, group.count, ties->key);
}

/* One step for one group.  Its NULLs are set apart first, so that the rest has only values. */
static void
split_group(Ties *ties, TiedGroup group, HwcColumn column)
{
	const HwcSortKey *key = &ties->order->keys->keys[ties->key];
	int nulls = 0;

	for (int i = 0; column.nulls && i < group.count; i++)
		nulls += column.nulls[i];

	if (nulls == group.count)
		add_group(ties->next_key, group.first, group.count, 0);
	else if (nulls > 0)
	{
		hwc_sort_key_null_words(key, column, group.count, ties->words);
		split(ties, group, ties->same_key, group.offset);
	}
	else if (hwc_sort_order_has_strings(ties->order, ties->key))
	{
		Size mismatch = hwc_sort_key_mismatch(key, column.values[0], column.values + 1,
											  group.count - 1, group.offset, HWC_SORT_ALL_EQUAL);

		if (mismatch == HWC_SORT_ALL_EQUAL)
			add_group(ties->next_key, group.first, group.count, 0);
		else
			split_on_words(ties, group, column, mismatch);
	}
	else if (hwc_sort_order_has_words(ties->order, ties->key))
		split_on_words(ties, group, column, group.offset);
	else
		split_opaque(ties, group, column);
}

static void
split_groups(Ties *ties, const TiedGroups *list)
{
	HwcSortOrder *order = ties->order;
	char *rows[HWC_BATCH_ROWS];
	HwcColumn column;
	int n = 0;

	CHECK_FOR_INTERRUPTS();
	for (int g = 0; g < list->count; n += list->groups[g++].count)
		hwc_sort_order_locate(order, ties->items + list->groups[g].first, list->groups[g].count,
							  rows + n);
	hwc_scratch_reset(&order->scratch);
	column = hwc_sort_decode_key(order, ties->key, rows, n);

	n = 0;
	for (int g = 0; g < list->count; n += list->groups[g++].count)
		split_group(ties, list->groups[g], hwc_column_from(column, n));
}

static void
swap_lists(TiedGroups **a, TiedGroups **b)
{
	TiedGroups *list = *a;

	*a = *b;
	*b = list;
}

void
hwc_sort_break_ties(HwcSortOrder *order, uint64 *items, int n, HwcSortPlace place)
{
	TiedGroups lists[3];
	TiedGroups *current = &lists[0];
	Ties ties;

	ties.order = order;
	ties.items = items;
	ties.same_key = &lists[1];
	ties.next_key = &lists[2];
	current->count = 0;
	add_runs(current, items, n, order->row_bits, 0, place.offset);

	for (ties.key = place.key; ties.key < order->keys->count && current->count > 0; ties.key++)
	{
		/* Ranking takes a pass over all rows, so it waits until comparing has cost as much. */
		if (order->rankings[ties.key].compared > order->count / HWC_SORT_ROWS_PER_RANK)
			hwc_sort_order_rank(order, ties.key, HWC_SORT_ROWS_PER_RANK);

		ties.next_key->count = 0;
		while (current->count > 0)
		{
			ties.same_key->count = 0;
			split_groups(&ties, current);
			swap_lists(&current, &ties.same_key);
		}
		swap_lists(&current, &ties.next_key);
	}
}
