/*
 * sieve.c
 *	  A hashed top-k: each group keeps its best rows so far in a heap, with the worst on top.
 *
 * Rows carry the first word of their first sort key, which settles most comparisons.
 * A row is packed only if that word does not rule it out.
 */
#include "postgres.h"

#include "executor/nodeHash.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "ops/agg/grouper.h"
#include "ops/sort/sieve.h"
#include "store/sort/forms.h"

/* The sieve is bypassed if it drops less than this share, by its first spill or so many rows. */
#define LEAST_YIELD (1.0 / 16)
#define TRIAL_ROWS 262144

typedef struct Entry
{
	uint64 word;
	char *row;
} Entry;

typedef struct Heap
{
	uint64 count;
	Entry entries[FLEXIBLE_ARRAY_MEMBER];
} Heap;

struct HwcSieve
{
	HwcSorter *sorter;
	HwcGroupBound bound;
	HwcGrouper grouper; /* of the group's keys, and then the other columns */
	int ncolumns;
	int *places;		/* of each of the sorter's columns among the grouper's */
	HwcSortKeys keys;	/* those that order a group */
	HwcColumn *columns; /* room for either's */
	HwcColumn *fields;
	HwcScratch scratch;

	bool is_judged;
	bool is_open; /* do all further rows go straight to the sorter? */
	int64 seen;
	int64 dropped;

	/* Rows on their way to the sorter */
	int npassed;
	char *passed[HWC_BATCH_ROWS];
};

static Heap *
heap_of(const HwcSieve *sieve, uint32 number)
{
	const HwcGroupTable *table = &sieve->grouper.table;

	return (Heap *) (table->records->data + number * table->record_size + table->state_offset);
}

static bool
has_words(const HwcSieve *sieve)
{
	return sieve->keys.count > 0 && sieve->keys.keys[0].kind != HWC_KIND_OPAQUE;
}

static inline int
compare(HwcSieve *sieve, Entry a, Entry b)
{
	if (likely(a.word != b.word) && has_words(sieve))
		return a.word < b.word ? -1 : 1;
	return hwc_sort_compare_rows(&sieve->keys, 0, sieve->keys.count, a.row, b.row);
}

static void
find_words(HwcSieve *sieve, int n, uint64 *words)
{
	for (int k = 0; k < sieve->keys.count; k++)
		if (!hwc_sort_key_admit(&sieve->keys, &sieve->keys.keys[k], sieve->fields, n,
								&sieve->scratch))
			sieve->keys.keys[k].kind = HWC_KIND_OPAQUE;
	if (has_words(sieve))
	{
		const HwcSortKey *key = &sieve->keys.keys[0];
		HwcColumn column = sieve->fields[key->word_field];

		hwc_sort_key_words(key, column, n, 0, false, words);
		for (int i = 0; column.nulls && !key->clause.nulls_first && i < n; i++)
			words[i] = column.nulls[i] ? PG_UINT64_MAX : words[i];
	}
	else
		memset(words, 0, sizeof(uint64) * n);
}

static void
flush_passed(HwcSieve *sieve)
{
	if (sieve->npassed == 0)
		return;
	for (int c = 0; c < sieve->ncolumns; c++)
		sieve->fields[c] =
			hwc_sort_decode(&sieve->keys, c, sieve->passed, sieve->npassed, &sieve->scratch);
	hwc_sorter_add(sieve->sorter, sieve->fields, 0, sieve->npassed);
	sieve->npassed = 0;
}

static Entry
keep(HwcSieve *sieve, Entry entry, char *reusable)
{
	Size size = hwc_row_size(&sieve->keys.layout, entry.row);
	char *copy = reusable;

	if (copy && hwc_row_size(&sieve->keys.layout, copy) < size)
	{
		pfree(copy);
		copy = NULL;
	}
	if (copy == NULL)
		copy = MemoryContextAllocHuge(sieve->grouper.state_memory, size);
	hwc_copy_bytes(copy, entry.row, size);
	return (Entry){entry.word, copy};
}

static void
insert(HwcSieve *sieve, Heap *heap, Entry entry)
{
	Size at = heap->count++;

	for (; at > 0 && compare(sieve, heap->entries[(at - 1) / 2], entry) < 0; at = (at - 1) / 2)
		heap->entries[at] = heap->entries[(at - 1) / 2];
	heap->entries[at] = entry;
}

static void
replace_worst(HwcSieve *sieve, Heap *heap, Entry entry)
{
	Entry *entries = heap->entries;
	Size at = 0;

	for (Size child; (child = 2 * at + 1) < heap->count; at = child)
	{
		child += child + 1 < heap->count && compare(sieve, entries[child + 1], entries[child]) > 0;
		if (compare(sieve, entries[child], entry) <= 0)
			break;
		entries[at] = entries[child];
	}
	entries[at] = entry;
}

/*
 * Keeps a copy of the row if it is among its group's best so far.  A row that cannot be ruled out
 * and has no place in the heap goes straight to the sorter: one that ties with the worst, or one
 * for which there is no memory.
 */
static void
offer(HwcSieve *sieve, Heap *heap, Entry entry, bool has_room)
{
	Entry worst = heap->entries[0];

	if (heap->count < (uint64) sieve->bound.rows)
	{
		if (has_room)
			insert(sieve, heap, keep(sieve, entry, NULL));
		else
			sieve->passed[sieve->npassed++] = entry.row;
		return;
	}
	if (compare(sieve, entry, worst) < 0)
	{
		char *reusable = worst.row;

		if (sieve->bound.with_ties)
		{
			Size size = hwc_row_size(&sieve->keys.layout, worst.row);

			worst.row = memcpy(hwc_scratch_alloc(&sieve->scratch, size), worst.row, size);
		}
		replace_worst(sieve, heap, keep(sieve, entry, reusable));
		entry = worst;
	}
	if (sieve->bound.with_ties && compare(sieve, entry, heap->entries[0]) == 0)
		sieve->passed[sieve->npassed++] = entry.row;
	else
		sieve->dropped++;
}

/*
 * Takes rows whose groups are known.  A first loop drops, by the word alone, each row that is worse
 * than all in a full heap.  The others are packed, and offered to their heaps one by one.
 */
static void
sift(void *arg, HwcGroupedRows *grouped)
{
	HwcSieve *sieve = arg;
	HwcGrouper *grouper = &sieve->grouper;
	bool has_room = hwc_groups_memory(&grouper->table) +
						MemoryContextMemAllocated(grouper->state_memory, false) <
					grouper->limit;
	uint64 words[HWC_BATCH_ROWS];
	HwcRowNumber candidates[HWC_BATCH_ROWS];
	uint32 sizes[HWC_BATCH_ROWS];
	char *rows[HWC_BATCH_ROWS];
	int n = 0;

	hwc_scratch_reset(&sieve->scratch);
	for (int c = 0; c < sieve->ncolumns; c++)
		sieve->fields[c] = grouped->columns[sieve->places[c]];
	find_words(sieve, grouped->n, words);
	for (int i = 0; i < grouped->n; i++)
	{
		const Heap *heap = heap_of(sieve, grouped->groups[i]);

		__builtin_prefetch(heap->entries[0].row, 1);
		candidates[n] = i;
		n += (heap->count < (uint64) sieve->bound.rows) | (words[i] <= heap->entries[0].word);
	}
	sieve->seen += grouped->n;
	sieve->dropped += grouped->n - n;
	if (n == 0)
		return;

	hwc_rows_measure(&sieve->keys.layout, sieve->fields, candidates, n, sizes);
	for (int i = 0; i < n; i++)
		rows[i] = hwc_scratch_alloc(&sieve->scratch, sizes[i]);
	hwc_rows_encode(&sieve->keys.layout, sieve->fields, candidates, n, rows);
	for (int i = 0; i < n; i++)
		offer(sieve, heap_of(sieve, grouped->groups[candidates[i]]),
			  (Entry){words[candidates[i]], rows[i]}, has_room);
	flush_passed(sieve);
}

static bool
is_group_key(const HwcGroupBound *bound, const HwcSortClause *clause)
{
	for (int k = 0; k < bound->nkeys; k++)
		if (bound->columns[k] == clause->column && bound->keys[k].collation == clause->collation)
			return true;
	return false;
}

static void
init_order(HwcSieve *sieve, const HwcStorage *types)
{
	const HwcSortKeys *all = hwc_sorter_keys(sieve->sorter);
	HwcSortClause *clauses = palloc(sizeof(HwcSortClause) * all->count);
	int nclauses = 0;

	/* A later key on the same column may order what the group's equality does not tell apart. */
	for (int k = 0; k < all->count; k++)
		if (k >= sieve->bound.nkeys || !is_group_key(&sieve->bound, &all->keys[k].clause))
			clauses[nclauses++] = all->keys[k].clause;
	hwc_sort_keys_init(&sieve->keys, clauses, nclauses, types, sieve->ncolumns);
	sieve->fields = palloc(sizeof(HwcColumn) * sieve->keys.layout.nfields);
}

HwcSieve *
hwc_sieve_create(HwcSorter *sorter, const HwcStorage *types, int ncolumns, HwcGroupBound bound,
				 double expected_rows, HwcNodeStats *stats)
{
	HwcSieve *sieve = palloc(sizeof(HwcSieve));
	HwcStorage *grouped_types = palloc(sizeof(HwcStorage) * (bound.nkeys + ncolumns));
	int ngrouped = bound.nkeys;

	*sieve = (HwcSieve){sorter, bound, .ncolumns = ncolumns};
	sieve->places = palloc(sizeof(int) * ncolumns);
	for (int c = 0; c < ncolumns; c++)
	{
		int place = 0;

		while (place < bound.nkeys && bound.columns[place] != c)
			place++;
		sieve->places[c] = place < bound.nkeys ? place : ngrouped++;
		grouped_types[sieve->places[c]] = types[c];
	}
	for (int k = 0; k < bound.nkeys; k++)
		grouped_types[k] = types[bound.columns[k]];
	sieve->columns = palloc(sizeof(HwcColumn) * ngrouped);
	init_order(sieve, types);
	hwc_scratch_init(&sieve->scratch);

	hwc_grouper_init(&sieve->grouper, bound.keys, bound.nkeys, bound.nkeys, grouped_types, ngrouped,
					 offsetof(Heap, entries) + sizeof(Entry) * bound.rows, sift, sieve);
	sieve->grouper.limit = get_hash_memory_limit();
	sieve->grouper.expected_rows = expected_rows;
	sieve->grouper.stats = stats;
	sieve->grouper.state_memory = AllocSetContextCreate(
		CurrentMemoryContext, "hwc first rows", 0, ALLOCSET_SMALL_INITSIZE,
		Max(MAXALIGN_DOWN(Min(sieve->grouper.limit / 32, ALLOCSET_DEFAULT_MAXSIZE)),
			ALLOCSET_SMALL_MAXSIZE));
	return sieve;
}

void
hwc_sieve_add(HwcSieve *sieve, const HwcBatch *batch)
{
	if (!sieve->is_judged && (sieve->grouper.spill || sieve->seen >= TRIAL_ROWS))
	{
		sieve->is_judged = true;
		sieve->is_open = (double) sieve->dropped < LEAST_YIELD * (double) sieve->seen;
	}

	/* Sorting expands a toasted key only where the keys before it tie, and hashing always does. */
	for (int k = 0; k < sieve->bound.nkeys && !sieve->is_open; k++)
		if (hwc_key_is_toasted(&sieve->bound.keys[k], &batch->columns[sieve->bound.columns[k]],
							   batch->nrows))
			sieve->is_judged = sieve->is_open = true;
	if (sieve->is_open)
	{
		hwc_sorter_add(sieve->sorter, batch->columns, 0, batch->nrows);
		return;
	}
	for (int c = 0; c < sieve->ncolumns; c++)
		sieve->columns[sieve->places[c]] = batch->columns[c];
	for (int k = 0; k < sieve->bound.nkeys; k++)
		sieve->columns[k] = batch->columns[sieve->bound.columns[k]];
	hwc_grouper_add(&sieve->grouper, sieve->columns, batch->nrows);
}

static void
pass_groups(HwcSieve *sieve)
{
	for (uint32 g = 0; g < sieve->grouper.table.ngroups; g++)
	{
		const Heap *heap = heap_of(sieve, g);

		if (sieve->npassed + heap->count > HWC_BATCH_ROWS)
		{
			CHECK_FOR_INTERRUPTS();
			flush_passed(sieve);
			hwc_scratch_reset(&sieve->scratch);
		}
		for (Size e = 0; e < heap->count; e++)
			sieve->passed[sieve->npassed++] = heap->entries[e].row;
	}
	flush_passed(sieve);
	MemoryContextReset(sieve->grouper.state_memory);
}

int64
hwc_sieve_finish(HwcSieve *sieve)
{
	HwcNodeStats *stats = sieve->grouper.stats;
	int64 dropped;

	hwc_grouper_finish(&sieve->grouper);
	do
		pass_groups(sieve);
	while (hwc_grouper_next_pass(&sieve->grouper));

	stats->peak_memory = Max(stats->peak_memory, (int64) sieve->grouper.peak_memory);
	hwc_grouper_reset(&sieve->grouper);
	hwc_scratch_release(&sieve->scratch);
	hwc_sort_keys_reset(&sieve->keys);
	dropped = sieve->dropped;
	sieve->is_judged = sieve->is_open = false;
	sieve->seen = sieve->dropped = 0;
	return dropped;
}
