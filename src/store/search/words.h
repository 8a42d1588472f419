/*
 * words.h
 *	  Turns the operands of a comparison into integers that compare as they do.
 *
 * A word never falls as the value rises, and equal values have equal words, even if the two
 * operands differ in type.  Words are "exact" if different values have different ones.
 */
#ifndef HWC_STORE_SEARCH_WORDS_H
#define HWC_STORE_SEARCH_WORDS_H

#include "types/type.h"
#include "vector/column.h"

/* One side of a comparison. */
typedef struct HwcOperand
{
	const HwcType *type;
	int16 length;
	HwcCalendar calendar; /* of its words: the finer of the two sides' */
} HwcOperand;

typedef struct HwcWordComparison
{
	HwcComparison how; /* never HWC_NE */
	HwcOperand left;
	HwcOperand right;
	bool is_exact;
} HwcWordComparison;

/* Fills in *comparison, or returns false if the operator's operands have no words. */
extern bool hwc_compare_by_words(Oid opno, Oid collation, HwcWordComparison *comparison);

/* The words of a column in any form, which may be its own values.  A NULL's is unspecified. */
extern const int64 *hwc_words_of(const HwcOperand *operand, HwcColumn column, int n,
								 HwcScratch *scratch);

#endif
