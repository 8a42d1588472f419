/*
 * top.c
 *	  Compares a whole batch with one row, a word at a time.
 *
 * Only rows that tie with the cutoff go on to the next word, and most batches
 * are rejected by the minimum of their first.  Arrays are in the caller's scratch.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "kernel/sort_field.h"
#include "store/sort/forms.h"
#include "store/sort/top.h"

/* Which rows come before the cutoff, and which have tied with it on every word so far. */
typedef struct Contest
{
	const HwcRowNumber *tied;
	int ntied;
	int nbefore;
	HwcRowNumber still_tied[HWC_BATCH_ROWS];
	bool before[HWC_BATCH_ROWS];
	uint64 words[HWC_BATCH_ROWS]; /* of the tied rows */
} Contest;

/* Compares one word of each tied row with the cutoff's. */
static void
judge(Contest *contest, uint64 cutoff)
{
	HwcSortSummary summary = HWC_SORT_EMPTY_SUMMARY;
	int ntied = 0;

	hwc_sort_summarise(contest->words, NULL, contest->ntied, &summary);
	if (summary.min == cutoff && summary.max == cutoff)
		return;
	for (int i = 0; summary.min <= cutoff && i < contest->ntied; i++)
	{
		HwcRowNumber row = contest->tied[i];

		contest->before[row] = contest->words[i] < cutoff;
		contest->nbefore += contest->words[i] < cutoff;
		contest->still_tied[ntied] = row;
		ntied += contest->words[i] == cutoff;
	}
	contest->tied = contest->still_tied;
	contest->ntied = ntied;
}

/* The comparator's verdict becomes a word: 0 for before, 1 for equal and 2 for after. */
static void
judge_opaque(Contest *contest, HwcSortKey *key, const HwcColumn *column, HwcColumn cutoff)
{
	for (int i = 0; i < contest->ntied; i++)
	{
		int row = contest->tied[i];
		int order = ApplySortComparator(column->values[row], hwc_is_null(column, row),
										cutoff.values[0], cutoff.nulls != NULL, &key->comparator);

		CHECK_FOR_INTERRUPTS();
		contest->words[i] = (order >= 0) + (order > 0);
	}
	judge(contest, 1);
}

static void
judge_words(Contest *contest, HwcSortKey *key, const HwcColumn *column, HwcColumn cutoff,
			HwcScratch *scratch)
{
	HwcColumn tied = {0};
	int gathered = -1;
	bool more = cutoff.nulls == NULL;
	uint64 word;

	if (column->nulls || cutoff.nulls)
	{
		hwc_sort_key_null_words(key,
								hwc_column_gather(column, contest->tied, contest->ntied, scratch),
								contest->ntied, contest->words);
		hwc_sort_key_null_words(key, cutoff, 1, &word);
		judge(contest, word);
	}
	for (Size offset = 0; more && contest->ntied > 0; offset += HWC_SORT_WORD_STEP)
	{
		if (gathered != contest->ntied)
			tied = hwc_column_gather(column, contest->tied, gathered = contest->ntied, scratch);

		/* Strings that tie on one word may well share hundreds of bytes. */
		if (offset > 0 && hwc_sort_key_is_string(key))
			offset = hwc_sort_key_mismatch(key, cutoff.values[0], tied.values, contest->ntied,
										   offset, HWC_SORT_ALL_EQUAL);
		if (offset == HWC_SORT_ALL_EQUAL)
			return;
		hwc_sort_key_words(key, tied, contest->ntied, offset, false, contest->words);
		more = hwc_sort_key_words(key, cutoff, 1, offset, false, &word);
		judge(contest, word);
	}
}

int
hwc_sort_select_before(HwcSortKeys *keys, const HwcColumn *fields, int n, char *cutoff,
					   HwcRowNumber *selection, HwcScratch *scratch)
{
	Contest contest;
	int selected = 0;

	contest.tied = hwc_all_rows;
	contest.ntied = n;
	contest.nbefore = 0;
	memset(contest.before, false, n);
	for (int k = 0; k < keys->count && contest.ntied > 0; k++)
	{
		HwcSortKey *key = &keys->keys[k];
		int field = hwc_sort_key_field(key);
		HwcColumn value = hwc_sort_key_decode(keys, key, &cutoff, 1, scratch);

		if (key->kind == HWC_KIND_OPAQUE)
			judge_opaque(&contest, key, &fields[field], value);
		else
			judge_words(&contest, key, &fields[field], value, scratch);
	}
	for (int row = 0; selected < contest.nbefore; row++)
	{
		selection[selected] = row;
		selected += contest.before[row];
	}
	return selected;
}

/*
 * In "ORDER BY id DESC LIMIT 10" over ascending ids, every row beats the cutoff.  The batch's own
 * last rows then make a better one, which saves packing all the others.
 */
int
hwc_sort_drop_overtaken(const HwcSortKey *key, const HwcColumn *fields,
						const HwcRowNumber *selection, int n, int bound, HwcRowNumber *kept,
						HwcScratch *scratch)
{
	HwcColumn column = hwc_column_gather(&fields[hwc_sort_key_field(key)], selection, n, scratch);
	uint64 words[HWC_BATCH_ROWS];
	uint64 worst = 0;
	int nkept = 0;

	Assert(key->kind != HWC_KIND_OPAQUE && bound > 0 && bound <= n);
	hwc_sort_key_words(key, column, n, 0, false, words);
	for (int i = 0; column.nulls && i < n; i++)
		if (column.nulls[i])
			words[i] = key->clause.nulls_first ? 0 : PG_UINT64_MAX;
	for (int i = n - bound; i < n; i++)
		worst = Max(worst, words[i]);
	for (int i = 0; i < n; i++)
	{
		kept[nkept] = selection[i];
		nkept += words[i] <= worst;
	}
	return nkept;
}
