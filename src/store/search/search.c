/*
 * search.c
 *	  Lists the candidates that the arms' indexes find.
 *
 * With one arm whose entries are in a suitable order, a probe row's candidates come straight from
 * its range.  Otherwise they are first collected, which sorts them and drops duplicates: a few in a
 * list, and many in a bitmap of all rows.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "kernel/sort.h"
#include "store/search/arm.h"
#include "types/type.h"

/* See take_few_entries(). */
#define FEW_ENTRIES 8

/* The list holds one in so many rows.  For more, the bitmap costs less than a sort. */
#define LISTED_SHARE 256
#define MIN_LISTED 32

/* With so many entries for each candidate that is wanted, the first rows are tried instead. */
#define COLLECTED_PER_WANTED 16

/* Where the current probe row's candidates come from. */
typedef enum Source
{
	FROM_ALL_ROWS,
	FROM_ENTRIES,
	FROM_LAST_ENTRIES,
	FROM_LIST,
	FROM_BITMAP
} Source;

typedef struct Candidates
{
	Source source;
	uint32 next; /* a row, an entry or a place in the list */
	uint32 end;
	int64 least;
	uint32 wanted; /* how many more may be returned */
} Candidates;

struct HwcSearch
{
	int narms;
	HwcSearchArm *arms;
	HwcSearchOrder order;
	bool collects;
	int ncolumns; /* of the kept rows, up to the last that a term names */
	Bitmapset *kept_columns;

	MemoryContext context; /* for the indexes */
	HwcScratch scratch;
	uint32 nrows;
	uint32 list_capacity;
	uint32 *list; /* twice that, so that a sort has room */
	uint64 *bitmap;

	/* The probe rows that are still to get candidates, of which the first may have had some */
	const HwcRowNumber *probes;
	int nprobes;
	bool is_started;
	Candidates candidates;
	uint32 most;
	bool takes_all_rows;
	uint32 all_rows;
};

HwcTermUse
hwc_search_term_use(Oid opno, Oid collation, Oid type)
{
	HwcWordComparison comparison;

	if (hwc_can_hash(opno, type) && op_strict(opno))
		return HWC_TERM_HASHED;
	if (!hwc_compare_by_words(opno, collation, &comparison))
		return HWC_TERM_UNUSABLE;
	return comparison.is_exact ? HWC_TERM_SORTED_EXACTLY : HWC_TERM_SORTED;
}

HwcSearch *
hwc_search_create(List *arms, HwcSearchOrder order)
{
	HwcSearch *search = palloc0(sizeof(HwcSearch));
	ListCell *arm;
	ListCell *term;

	search->order = order;
	search->arms = palloc(sizeof(HwcSearchArm) * list_length(arms));
	foreach(arm, arms)
	{
		hwc_arm_init(&search->arms[search->narms++], lfirst(arm), order);
		foreach(term, (List *) lfirst(arm))
		{
			int column = ((const HwcSearchTerm *) lfirst(term))->kept_column;

			search->kept_columns = bms_add_member(search->kept_columns, column);
			search->ncolumns = Max(search->ncolumns, column + 1);
		}
	}
	search->collects = search->narms > 1 || (search->narms == 1 && order == HWC_SEARCH_AS_KEPT &&
											 search->arms[0].nbounds > 0);
	search->context =
		AllocSetContextCreate(CurrentMemoryContext, "hwc search", ALLOCSET_SMALL_SIZES);
	hwc_scratch_init(&search->scratch);
	return search;
}

Size
hwc_search_memory(const HwcSearch *search, uint32 nrows)
{
	Size bytes_per_row = search->collects;

	for (int a = 0; a < search->narms; a++)
		bytes_per_row += hwc_arm_bytes_per_row(&search->arms[a]);
	return bytes_per_row * nrows;
}

void
hwc_search_clear(HwcSearch *search)
{
	MemoryContextReset(search->context);
	hwc_scratch_release(&search->scratch);
	search->nprobes = 0;
}

static inline Size
bitmap_bytes(const HwcSearch *search)
{
	return sizeof(uint64) * (search->nrows / 64 + 1);
}

void
hwc_search_begin_build(HwcSearch *search, uint32 nrows)
{
	MemoryContext caller = MemoryContextSwitchTo(search->context);

	hwc_search_clear(search);
	search->nrows = nrows;
	for (int a = 0; a < search->narms; a++)
		hwc_arm_begin_build(&search->arms[a], nrows);
	if (search->collects)
	{
		search->list_capacity = Max(nrows / LISTED_SHARE, MIN_LISTED);
		search->list = palloc(sizeof(uint32) * 2 * search->list_capacity);
		search->bitmap = palloc(bitmap_bytes(search));
	}
	MemoryContextSwitchTo(caller);
}

static void
add_to_arms(HwcSearch *search, const HwcColumn *columns, int n)
{
	CHECK_FOR_INTERRUPTS();
	for (int a = 0; a < search->narms; a++)
		hwc_arm_add(&search->arms[a], columns, n, &search->scratch);
}

void
hwc_search_add(HwcSearch *search, const HwcColumn *columns, int n)
{
	hwc_scratch_reset(&search->scratch);
	add_to_arms(search, columns, n);
}

void
hwc_search_end_build(HwcSearch *search)
{
	MemoryContext caller = MemoryContextSwitchTo(search->context);

	for (int a = 0; a < search->narms; a++)
		hwc_arm_end_build(&search->arms[a]);
	MemoryContextSwitchTo(caller);
}

void
hwc_search_build(HwcSearch *search, const HwcKeptRows *kept)
{
	hwc_search_begin_build(search, kept->count);
	for (uint32 first = 0; first < kept->count; first += HWC_BATCH_ROWS)
	{
		int n = (int) Min(kept->count - first, HWC_BATCH_ROWS);
		HwcColumn *columns;

		hwc_scratch_reset(&search->scratch);
		columns = hwc_scratch_array(&search->scratch, HwcColumn, search->ncolumns);
		for (int c = -1; (c = bms_next_member(search->kept_columns, c)) >= 0;)
			columns[c] = hwc_kept_fetch_range(kept, c, first, n, &search->scratch);
		add_to_arms(search, columns, n);
	}
	hwc_search_end_build(search);
}

void
hwc_search_restart(HwcSearch *search, const HwcRowNumber *probes, int n, uint32 most)
{
	search->probes = probes;
	search->nprobes = n;
	search->most = most;
	search->is_started = false;
}

void
hwc_search_probe(HwcSearch *search, const HwcColumn *columns, int n)
{
	hwc_scratch_reset(&search->scratch);
	for (int a = 0; a < search->narms; a++)
		hwc_arm_probe(&search->arms[a], columns, n, &search->scratch);
	search->takes_all_rows = false;
	hwc_search_restart(search, hwc_all_rows, n, PG_UINT32_MAX);
}

void
hwc_search_probe_all(HwcSearch *search, int n, uint32 nrows)
{
	search->takes_all_rows = true;
	search->all_rows = nrows;
	hwc_search_restart(search, hwc_all_rows, n, PG_UINT32_MAX);
}

static inline Candidates
entries_of(const HwcSearchArm *arm, int probe)
{
	return (Candidates){.source = FROM_ENTRIES,
						.next = arm->ranges.begin[probe],
						.end = arm->ranges.end[probe],
						.least = arm->has_sieve ? arm->ranges.least[probe] : 0};
}

/* Takes up to "per_arm" candidates from each arm.  Returns false if the list is too short. */
static bool
collect_in_list(HwcSearch *search, int probe, uint32 per_arm, Candidates *candidates)
{
	uint32 *list = search->list;
	uint32 n = 0;
	uint32 ndistinct = 1;

	for (int a = 0; a < search->narms; a++)
	{
		Candidates entries = entries_of(&search->arms[a], probe);

		n += hwc_arm_take(&search->arms[a], &entries.next, entries.end, entries.least,
						  Min(per_arm, search->list_capacity - n), list + n);
		if (n == search->list_capacity)
			return false;
	}
	if (n > 1)
		hwc_sort_u32(list, n, list + search->list_capacity, NULL);
	for (uint32 i = 1; i < n; i++)
		if (list[i] != list[ndistinct - 1])
			list[ndistinct++] = list[i];
	*candidates = (Candidates){.source = FROM_LIST, .end = Min(n, ndistinct)};
	return true;
}

static Candidates
collect_in_bitmap(HwcSearch *search, int probe, uint32 per_arm)
{
	uint32 rows[HWC_BATCH_ROWS];

	memset(search->bitmap, 0, bitmap_bytes(search));
	for (int a = 0; a < search->narms; a++)
	{
		Candidates entries = entries_of(&search->arms[a], probe);

		for (uint32 wanted = per_arm, n; wanted > 0 && entries.next < entries.end; wanted -= n)
		{
			CHECK_FOR_INTERRUPTS();
			n = hwc_arm_take(&search->arms[a], &entries.next, entries.end, entries.least,
							 Min(wanted, HWC_BATCH_ROWS), rows);
			for (uint32 i = 0; i < n; i++)
				search->bitmap[rows[i] / 64] |= UINT64CONST(1) << rows[i] % 64;
		}
	}
	return (Candidates){.source = FROM_BITMAP, .end = search->nrows};
}

static Candidates
collect(HwcSearch *search, int probe)
{
	uint32 per_arm = search->order == HWC_SEARCH_AS_KEPT ? PG_UINT32_MAX : search->most;
	uint64 nentries = 0;
	bool has_sieve = false;
	bool tries_first_rows;
	Candidates candidates;

	for (int a = 0; a < search->narms; a++)
	{
		nentries += search->arms[a].ranges.end[probe] - search->arms[a].ranges.begin[probe];
		has_sieve |= search->arms[a].has_sieve;
	}
	if (nentries == 0)
		return (Candidates){.source = FROM_LIST};

	/* A sieve may leave few of many entries. */
	tries_first_rows =
		search->order == HWC_SEARCH_AS_KEPT && nentries / COLLECTED_PER_WANTED > search->most;
	if ((has_sieve || !tries_first_rows) && collect_in_list(search, probe, per_arm, &candidates))
		return candidates;
	if (tries_first_rows)
		return (Candidates){.source = FROM_ALL_ROWS, .end = search->nrows};
	return collect_in_bitmap(search, probe, per_arm);
}

static inline Candidates
candidates_of(HwcSearch *search, int probe)
{
	Candidates candidates;

	if (search->takes_all_rows)
		candidates = (Candidates){.source = FROM_ALL_ROWS, .end = search->all_rows};
	else if (search->collects)
		candidates = collect(search, probe);
	else
	{
		candidates = entries_of(search->arms, probe);
		if (search->order == HWC_SEARCH_DESCENDING)
			candidates.source = FROM_LAST_ENTRIES;
	}
	candidates.wanted = search->most;
	return candidates;
}

static uint32
take_from_bitmap(const uint64 *bitmap, Candidates *candidates, uint32 most, uint32 *rows)
{
	uint32 row = candidates->next;
	uint32 n = 0;

	while (n < most && row < candidates->end)
	{
		uint32 first = row - row % 64;
		uint64 bits = bitmap[row / 64] & PG_UINT64_MAX << row % 64;

		for (; bits != 0 && n < most; bits &= bits - 1)
			rows[n++] = first + pg_rightmost_one_pos64(bits);
		row = first + (bits != 0 ? pg_rightmost_one_pos64(bits) : 64);
	}
	candidates->next = Min(row, candidates->end);
	return n;
}

static inline uint32
take(const HwcSearch *search, Candidates *candidates, uint32 most, uint32 *rows)
{
	uint32 first = candidates->next;
	uint32 n = Min(most, candidates->end - first);

	switch (candidates->source)
	{
		case FROM_ENTRIES:
			return hwc_arm_take(search->arms, &candidates->next, candidates->end, candidates->least,
								most, rows);
		case FROM_LAST_ENTRIES:
			return hwc_arm_take_last(search->arms, first, &candidates->end, candidates->least, most,
									 rows);
		case FROM_BITMAP:
			return take_from_bitmap(search->bitmap, candidates, most, rows);
		case FROM_ALL_ROWS:
			for (uint32 i = 0; i < n; i++)
				rows[i] = first + i;
			break;
		case FROM_LIST:
			for (uint32 i = 0; i < n; i++)
				rows[i] = search->list[first + i];
			break;
	}
	candidates->next += n;
	return n;
}

/* Serves the next probe rows for as long as each has one entry or none, which is the usual case. */
static int
take_single_entries(HwcSearch *search, int capacity, HwcRowNumber *probes, uint32 *rows)
{
	const HwcSearchArm *arm = search->arms;
	HwcArmRanges ranges = arm->ranges;
	int done = 0;
	int n = 0;

	for (; done < search->nprobes && n < capacity; done++)
	{
		int probe = search->probes[done];
		uint32 count = ranges.end[probe] - ranges.begin[probe];

		if (count > 1)
			break;
		probes[n] = probe;
		rows[n] = arm->rows[count > 0 ? ranges.begin[probe] : 0];
		n += (int) count;
	}
	search->probes += done;
	search->nprobes -= done;
	return n;
}

/* The same for as long as each has a few entries, as where some intervals overlap. */
static int
take_few_entries(HwcSearch *search, int capacity, HwcRowNumber *probes, uint32 *rows)
{
	const HwcSearchArm *arm = search->arms;
	HwcArmRanges ranges = arm->ranges;
	const int64 *sieve = arm->has_sieve ? arm->levels[0] : NULL;
	int done = 0;
	int n = 0;

	if (search->most < FEW_ENTRIES || search->order == HWC_SEARCH_DESCENDING)
		return 0;
	for (; done < search->nprobes && n + FEW_ENTRIES <= capacity; done++)
	{
		int probe = search->probes[done];

		if (ranges.end[probe] - ranges.begin[probe] > FEW_ENTRIES)
			break;
		for (uint32 entry = ranges.begin[probe]; entry < ranges.end[probe]; entry++)
		{
			probes[n] = probe;
			rows[n] = arm->rows[entry];
			n += sieve == NULL || sieve[entry] >= ranges.least[probe];
		}
	}
	search->probes += done;
	search->nprobes -= done;
	return n;
}

/* Serves as many probe rows as fit whole, where all rows are the candidates of each. */
static int
take_all_pairs(HwcSearch *search, int capacity, HwcRowNumber *probes, uint32 *rows)
{
	Size each = Min(search->all_rows, search->most);
	int done = (int) Min((Size) search->nprobes, capacity / Max(each, 1));

	for (Size row = 0; done > 0 && row < each; row++)
		for (int i = 0; i < done; i++)
		{
			probes[i * each + row] = search->probes[i];
			rows[i * each + row] = row;
		}
	search->probes += done;
	search->nprobes -= done;
	return (int) (done * each);
}

int
hwc_search_next(HwcSearch *search, int capacity, HwcRowNumber *probes, uint32 *rows)
{
	bool is_direct = !search->takes_all_rows && !search->collects && search->arms[0].nentries > 0;
	Candidates *candidates = &search->candidates;
	int n = 0;

	while (n < capacity && search->nprobes > 0)
	{
		HwcRowNumber probe;
		uint32 taken;

		if (!search->is_started && (is_direct || search->takes_all_rows))
		{
			n += (is_direct ? take_single_entries : take_all_pairs)(search, capacity - n,
																	probes + n, rows + n);
			if (is_direct)
				n += take_few_entries(search, capacity - n, probes + n, rows + n);
			if (n == capacity || search->nprobes == 0)
				break;
		}
		probe = *search->probes;
		if (!search->is_started)
			*candidates = candidates_of(search, probe);

		taken =
			take(search, candidates, Min(candidates->wanted, (uint32) (capacity - n)), rows + n);
		candidates->wanted -= taken;
		for (uint32 i = 0; i < taken; i++)
			probes[n++] = probe;

		search->is_started = candidates->wanted > 0 && candidates->next < candidates->end;
		search->probes += !search->is_started;
		search->nprobes -= !search->is_started;
	}
	return n;
}

int
hwc_search_pending_probe(const HwcSearch *search)
{
	return search->nprobes > 0 ? *search->probes : HWC_BATCH_ROWS;
}

void
hwc_search_skip_probe(HwcSearch *search)
{
	hwc_search_restart(search, search->probes + 1, search->nprobes - 1, search->most);
}
