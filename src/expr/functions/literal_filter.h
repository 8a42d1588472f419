/*
 * literal_filter.h
 *	  Rules out the strings of a batch that lack a literal which a pattern needs.
 *
 * Stored strings lie one behind the other.  One search through all of them is much faster than one
 * in each.
 */
#ifndef HWC_EXPR_FUNCTIONS_LITERAL_FILTER_H
#define HWC_EXPR_FUNCTIONS_LITERAL_FILTER_H

#include "expr/functions/text.h"
#include "kernel/search.h"

/* It starts as zeros, apart from the first two fields. */
typedef struct HwcLiteralFilter
{
	HwcText literal;   /* may be empty */
	Size least_size;   /* a shorter string that has no neighbours passes without a search */
	int end_row;	   /* the row after the current run of adjacent strings */
	const char *end;   /* of that run */
	const char *found; /* the next occurrence in the run, or "end"; NULL before the first search */
} HwcLiteralFilter;

/* A run has the strings that follow this row's in memory, with nothing but headers between. */
static inline void
hwc_literal_filter_start_run(HwcLiteralFilter *filter, const HwcCall *call, int row, HwcText text)
{
	const char *end = text.data + text.size;

	while (++row < call->n)
	{
		if (hwc_is_null(call->result, row))
			continue;
		if (call->args[0]->values[row] - PointerGetDatum(end) >= ALIGNOF_INT ||
			!hwc_arg_text(call, 0, row, &text))
			break;
		end = text.data + text.size;
	}
	*filter = (HwcLiteralFilter){.literal = filter->literal, .end_row = row, .end = end};
}

/* Might this row's first argument, "text", contain the literal?  The rows must ascend. */
static inline bool
hwc_may_contain_literal(HwcLiteralFilter *filter, const HwcCall *call, int row, HwcText text)
{
	if (filter->literal.size == 0)
		return true;
	if (row >= filter->end_row)
		hwc_literal_filter_start_run(filter, call, row, text);
	if (filter->found == NULL && filter->end_row == row + 1 && text.size < filter->least_size)
		return true;
	if (filter->found == NULL || filter->found < text.data)
	{
		const char *found = hwc_search(text.data, filter->end - text.data, filter->literal.data,
									   filter->literal.size);

		filter->found = found ? found : filter->end;
	}
	return filter->found < text.data + text.size;
}

#endif
