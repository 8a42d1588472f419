/*
 * entry_memo.c
 *	  Keeps track of which entries of a dictionary have been seen.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "vector/entry_memo.h"

#define MAX_ENTRIES 8192

HwcEntryMemo
hwc_entry_memo(Size result_size)
{
	return (HwcEntryMemo){.result_size = result_size, .context = CurrentMemoryContext};
}

bool
hwc_entry_memo_suits(const HwcColumn *column)
{
	return column->dictionary != NULL && column->dictionary->count <= MAX_ENTRIES;
}

static void *
resize(HwcEntryMemo *memo, void *array, Size size)
{
	return array ? repalloc(array, size) : MemoryContextAlloc(memo->context, size);
}

/* Makes room for the entries that the dictionary has gained, or for all of a new one. */
static void
follow(HwcEntryMemo *memo, const HwcDictionary *dictionary)
{
	int count = Max(dictionary->count, 1);

	if (memo->dictionary_id != dictionary->id)
		memo->count = memo->nknown = 0;
	memo->dictionary_id = dictionary->id;
	if (count <= memo->count)
		return;
	if (count > memo->capacity)
	{
		memo->capacity = (int) pg_nextpower2_32(count);
		memo->known = resize(memo, memo->known, memo->capacity);
		memo->results = resize(memo, memo->results, memo->capacity * memo->result_size);
	}
	memset(memo->known + memo->count, false, count - memo->count);
	memset((char *) memo->results + memo->count * memo->result_size, 0,
		   (count - memo->count) * memo->result_size);
	memo->count = count;
}

void
hwc_entry_memo_visit(HwcEntryMemo *memo, const HwcColumn *column, const HwcRowNumber *rows, int n,
					 HwcNewEntries *entries)
{
	const HwcCode *codes = column->codes;
	const bool *nulls = column->nulls;
	bool *known;
	int count = 0;

	follow(memo, column->dictionary);
	known = memo->known;
	if (memo->nknown < memo->count)
		for (int i = 0; i < n; i++)
		{
			HwcCode code = codes[rows[i]];

			if (unlikely(!known[code]) && !(nulls && nulls[rows[i]]))
			{
				known[code] = true;
				entries->rows[count] = rows[i];
				entries->codes[count++] = code;
			}
		}
	for (int i = 0; i < count; i++)
		entries->values[i] = column->dictionary->entries[entries->codes[i]];
	entries->count = count;
	memo->nknown += count;
}
