/*
 * text_order.h
 *	  Orders two strings without asking their collation, where the answer is certain.
 *
 * Under the C collation it always is.  Under those of English and a few more languages, which have
 * no rules of their own, strings are first compared letter by letter without regard to case.  So if
 * two start with the same printable ASCII, and then have different letters or digits, those decide.
 */
#ifndef HWC_EXPR_FUNCTIONS_TEXT_ORDER_H
#define HWC_EXPR_FUNCTIONS_TEXT_ORDER_H

#include "expr/functions/text.h"

typedef enum HwcTextOrder
{
	HWC_ORDER_UNKNOWN,
	HWC_ORDER_BY_BYTES,
	HWC_ORDER_BY_ALPHABET
} HwcTextOrder;

/* A result of hwc_order_texts() beside -1, 0 and 1 */
#define HWC_UNDECIDED 2

extern HwcTextOrder hwc_text_order_of(Oid collation);

/* The code of a digit or of a letter's lower case, and 0 for any other byte. */
static inline int
hwc_alphabet_rank(uint8 byte)
{
	if ((uint8) ((byte | 0x20) - 'a') < 26)
		return byte | 0x20;
	return (uint8) (byte - '0') < 10 ? byte : 0;
}

static inline int
hwc_order_by_alphabet(HwcText a, HwcText b)
{
	Size common = Min(a.size, b.size);

	for (Size at = 0; at < common; at++)
	{
		uint8 x = a.data[at];
		uint8 y = b.data[at];

		if (x == y && x >= ' ' && x <= '~')
			continue;
		if (hwc_alphabet_rank(x) == 0 || hwc_alphabet_rank(y) == 0)
			return hwc_same_text(a, b) ? 0 : HWC_UNDECIDED;
		if (hwc_alphabet_rank(x) != hwc_alphabet_rank(y))
			return hwc_alphabet_rank(x) < hwc_alphabet_rank(y) ? -1 : 1;
	}
	if (a.size == b.size)
		return hwc_same_text(a, b) ? 0 : HWC_UNDECIDED;
	if (hwc_alphabet_rank(a.size > common ? a.data[common] : b.data[common]) == 0)
		return HWC_UNDECIDED;
	return a.size < b.size ? -1 : 1;
}

/* Compares two Datums of text, or of char(n) if "padded".  The order must be a known one. */
static inline int
hwc_order_texts(HwcTextOrder order, Datum left, Datum right, bool padded)
{
	HwcText a;
	HwcText b;
	int difference;

	if (!hwc_get_text(left, &a) || !hwc_get_text(right, &b))
		return HWC_UNDECIDED;
	if (padded)
	{
		a = hwc_without_padding(a);
		b = hwc_without_padding(b);
	}
	if (order == HWC_ORDER_BY_ALPHABET)
		return hwc_order_by_alphabet(a, b);
	difference = memcmp(a.data, b.data, Min(a.size, b.size));
	if (difference == 0)
		return (a.size > b.size) - (a.size < b.size);
	return difference < 0 ? -1 : 1;
}

#endif
