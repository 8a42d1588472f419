/*
 * value_list.c
 *	  Looks values up in a list of constants, through a hash table of their codes.
 *
 * A string's code is a hash of all its bytes.  Core compares lengths first and so seldom reads
 * a long string, let alone detoasts it.  We do the same: a long string is hashed only if the list
 * has one of its size.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "expr/value_list.h"
#include "kernel/hash.h"

/* In so sparse a table, most values that are not listed find their slot empty. */
#define SLOTS_PER_ENTRY 4

HwcValueList *
hwc_value_list_create(Oid equality, Oid collation, Oid sought_type, Oid listed_type)
{
	HwcValueList *list = palloc0(sizeof(HwcValueList));

	hwc_key_init(&list->sought, equality, collation, sought_type, false);
	hwc_key_init(&list->listed, equality, collation, listed_type, true);
	return list;
}

static int
compare_entries(const void *a, const void *b, void *unused)
{
	const HwcListEntry *left = a;
	const HwcListEntry *right = b;

	if (left->code != right->code)
		return left->code < right->code ? -1 : 1;
	return left->position - right->position;
}

static void
sort_entries(HwcListEntry *entries, int n)
{
	qsort_interruptible(entries, n, sizeof(HwcListEntry), compare_entries, NULL);
}

static inline Size
first_slot(const HwcValueList *list, uint64 code)
{
	return hwc_hash_mix(list->sought.seed, code) >> (64 - list->slot_bits);
}

/* The slot that has the code, or else an empty one. */
static inline uint32 *
slot_of(const HwcValueList *list, uint64 code)
{
	Size mask = ((Size) 1 << list->slot_bits) - 1;
	Size slot = first_slot(list, code);

	while (list->slots[slot] != 0 && list->entries[list->slots[slot] - 1].code != code)
		slot = (slot + 1) & mask;
	return &list->slots[slot];
}

static void
index_entries(HwcValueList *list, HwcScratch *memory)
{
	Size size;

	list->slot_bits = (int) pg_ceil_log2_64((uint64) Max(list->nentries, 1) * SLOTS_PER_ENTRY);
	size = sizeof(uint32) << list->slot_bits;
	list->slots = memset(hwc_scratch_alloc(memory, size), 0, size);
	for (int e = list->nentries; e > 0; e--)
	{
		CHECK_FOR_INTERRUPTS();
		*slot_of(list, list->entries[e - 1].code) = e;
	}
}

void
hwc_value_list_fill(HwcValueList *list, Datum *values, const bool *nulls, int n, HwcScratch *memory)
{
	list->entries = hwc_scratch_array(memory, HwcListEntry, n);
	list->nentries = 0;
	for (int first = 0; first < n; first += HWC_BATCH_ROWS)
	{
		HwcColumn part = {.values = values + first, .nulls = (bool *) nulls + first};
		int count = Min(n - first, HWC_BATCH_ROWS);
		bool exact = true;
		const uint64 *codes = hwc_key_codes(&list->listed, &part, count, &exact, memory);

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < count; i++)
			if (!part.nulls[i])
				list->entries[list->nentries++] = (HwcListEntry){
					.code = codes[i], .value = part.values[i], .position = first + i};
	}
	list->has_null = list->nentries < n;
	sort_entries(list->entries, list->nentries);
	index_entries(list, memory);

	if (list->listed.kind != HWC_KIND_BYTES)
		return;
	list->sizes = hwc_scratch_array(memory, HwcListEntry, list->nentries);
	for (int e = 0; e < list->nentries; e++)
		list->sizes[e] = (HwcListEntry){.code = toast_raw_datum_size(list->entries[e].value)};
	sort_entries(list->sizes, list->nentries);
}

/* The first entry whose code is not below this one, or else the last. */
static inline const HwcListEntry *
search(const HwcListEntry *entries, int n, uint64 code)
{
	for (; n > 1; n -= n / 2)
		entries += entries[n / 2 - 1].code < code ? n / 2 : 0;
	return entries;
}

static bool
has_size_of(const HwcValueList *list, Datum value)
{
	uint64 size = toast_raw_datum_size(value);

	return search(list->sizes, list->nentries, size)->code == size;
}

/*
 * Marks the long strings that cannot be in the list as NULL, in a copy of the column's flags.
 * Returns whether any of the remaining values is toasted.
 */
static bool
rule_out_by_size(const HwcValueList *list, HwcColumn *column, int n, HwcScratch *scratch)
{
	const bool *given = column->nulls;
	bool any_toasted = false;

	for (int i = 0; i < n; i++)
	{
		Datum value = column->values[i];

		if ((given && given[i]) || likely(hwc_is_short(DatumGetPointer(value))))
			continue;
		if (list->sizes == NULL || has_size_of(list, value))
		{
			any_toasted |= hwc_is_toasted(value);
			continue;
		}
		if (column->nulls == given)
		{
			column->nulls = hwc_scratch_array(scratch, bool, n);
			for (int j = 0; j < n; j++)
				column->nulls[j] = given && given[j];
		}
		column->nulls[i] = true;
	}
	return any_toasted;
}

static inline int
position_of(HwcValueList *list, Datum value, uint64 code, bool exact)
{
	int e = (int) *slot_of(list, code) - 1;

	for (; e >= 0 && e < list->nentries && list->entries[e].code == code; e++)
		if (exact || hwc_key_equal(&list->sought, value, list->entries[e].value))
			return list->entries[e].position;
	return HWC_NOT_LISTED;
}

int *
hwc_value_list_find(HwcValueList *list, const HwcColumn *column, int n, bool may_detoast,
					HwcScratch *scratch)
{
	int *positions = hwc_scratch_array(scratch, int, n);
	HwcColumn sought = *column;
	HwcRowNumber candidates[HWC_BATCH_ROWS];
	int ncandidates = 0;
	const uint64 *codes;
	bool exact = true;

	memset(positions, HWC_NOT_LISTED, sizeof(int) * n);
	if (list->nentries == 0)
		return positions;
	if (list->sought.length == -1 && rule_out_by_size(list, &sought, n, scratch) && !may_detoast)
		return NULL;

	codes = hwc_key_codes(&list->sought, &sought, n, &exact, scratch);
	for (int i = 0; i < n; i++)
	{
		bool is_taken = list->slots[first_slot(list, codes[i])] != 0;
		bool isnull = hwc_is_null(&sought, i);

		candidates[ncandidates] = i;
		ncandidates += is_taken & !isnull;
	}
	for (int c = 0; c < ncandidates; c++)
	{
		int i = candidates[c];

		positions[i] = position_of(list, sought.values[i], codes[i], exact);
	}
	return positions;
}
