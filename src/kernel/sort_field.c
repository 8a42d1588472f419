/*
 * sort_field.c
 *	  Finds the bits of a column that vary, and packs them into sort keys.
 */
#include "kernel/sort_field.h"

HWC_INLINE void
add_word(HwcSortSummary *summary, uint64_t word, uint64_t ignored)
{
	uint64_t high = word | ignored;
	uint64_t low = word & ~ignored;

	summary->min = high < summary->min ? high : summary->min;
	summary->max = low > summary->max ? low : summary->max;
	summary->any |= low;
	summary->all &= high;
}

HWC_INLINE void
hwc_sort_summarise_body(const uint64_t *words, const bool *nulls, size_t n, HwcSortSummary *summary)
{
	HwcSortSummary sum = *summary;

	if (nulls == NULL)
		for (size_t i = 0; i < n; i++)
			add_word(&sum, words[i], 0);
	else
		for (size_t i = 0; i < n; i++)
			add_word(&sum, words[i], -(uint64_t) ((const uint8_t *) nulls)[i]);
	*summary = sum;
}

HWC_KERNEL(void, hwc_sort_summarise,
		   (const uint64_t *words, const bool *nulls, size_t n, HwcSortSummary *summary),
		   (words, nulls, n, summary))

/*
 * There are two ways to drop bits, and the one that leaves fewer is used.  Subtracting the minimum
 * suits numbers in a narrow range.  Keeping only the bits that vary suits text.
 */
HwcSortField
hwc_sort_field(const HwcSortSummary *summary, int room)
{
	HwcSortField field = {.whole = true};
	uint64_t range;

	if (summary->min >= summary->max)
		return field;
	field.mask = summary->any ^ summary->all;
	range = UINT64_MAX >> __builtin_clzll(summary->max - summary->min);
	range &= UINT64_MAX << __builtin_ctzll(field.mask);
	if (__builtin_popcountll(range) <= __builtin_popcountll(field.mask))
	{
		field.base = summary->min;
		field.mask = range;
	}
	for (field.width = __builtin_popcountll(field.mask); field.width > room; field.width--)
	{
		field.mask &= field.mask - 1;
		field.whole = false;
	}
	return field;
}

/*
 * One vectorised pass for each run of adjacent bits.  PEXT would take a word at
 * once, but is microcoded on many processors that have AVX2.
 */
HWC_INLINE void
hwc_sort_place_field_body(const uint64_t *restrict words, size_t n, const HwcSortField *field,
						  int top, uint64_t *restrict keys)
{
	uint64_t base = field->base;
	int to = top - field->width;

	for (uint64_t rest = field->mask; rest != 0;)
	{
		int from = __builtin_ctzll(rest);
		uint64_t run = rest & ~(rest + ((uint64_t) 1 << from));

		for (size_t i = 0; i < n; i++)
			keys[i] |= ((words[i] - base) & run) >> from << to;
		to += __builtin_popcountll(run);
		rest ^= run;
	}
}

HWC_KERNEL(void, hwc_sort_place_field,
		   (const uint64_t *words, size_t n, const HwcSortField *field, int top, uint64_t *keys),
		   (words, n, field, top, keys))
