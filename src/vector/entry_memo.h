/*
 * entry_memo.h
 *	  Results for the entries of a dictionary, which are kept while that stays the same.
 *
 * Only entries that rows refer to are ever listed, so the work may be anything that could be done
 * on those rows.  The arrays live in the memory context in which the memo was made.
 */
#ifndef HWC_VECTOR_ENTRY_MEMO_H
#define HWC_VECTOR_ENTRY_MEMO_H

#include "vector/column.h"

typedef struct HwcEntryMemo
{
	void *results; /* one for each entry; zero until the owner sets it */
	Size result_size;

	uint64 dictionary_id; /* 0 for none */
	bool *known;
	int nknown;
	int count; /* entries that the arrays have been cleared for */
	int capacity;
	MemoryContext context;
} HwcEntryMemo;

/* Entries whose results the owner has yet to set. */
typedef struct HwcNewEntries
{
	int count;
	HwcCode codes[HWC_BATCH_ROWS];
	HwcRowNumber rows[HWC_BATCH_ROWS]; /* the first that has each */
	Datum values[HWC_BATCH_ROWS];
} HwcNewEntries;

extern HwcEntryMemo hwc_entry_memo(Size result_size);

/* Is the column in the dictionary form, with so few entries that a memo takes little memory? */
extern bool hwc_entry_memo_suits(const HwcColumn *column);

/* Lists the entries of these rows that no earlier call has.  A NULL row has no entry. */
extern void hwc_entry_memo_visit(HwcEntryMemo *memo, const HwcColumn *column,
								 const HwcRowNumber *rows, int n, HwcNewEntries *entries);

static inline void
hwc_entry_memo_forget(HwcEntryMemo *memo)
{
	memo->dictionary_id = 0;
}

#endif
