/*
 * arm.c
 *	  Builds and probes the index of one arm.
 *
 * The sieve words of an upper bound are complemented, so that the sieve always asks for "at least".
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "kernel/sort.h"
#include "store/search/arm.h"

#define SIEVE_BLOCK (1 << HWC_SIEVE_BLOCK_BITS)

/* See count_few_entries(). */
#define MIN_ROWS_TO_COUNT 64
#define FEW_ENTRIES 8

#define huge_array(type, n)                                                                        \
	((type *) MemoryContextAllocHuge(CurrentMemoryContext, sizeof(type) * (Size) (n)))

/* An entry while its group is sorted. */
typedef struct SortItem
{
	int64 word;
	int32 null_side; /* -1 or 1 for a NULL, which lies beyond the values that share its word */
	uint32 row;
} SortItem;

static inline int
compare_items(const SortItem *a, const SortItem *b)
{
	if (a->word != b->word)
		return a->word < b->word ? -1 : 1;
	if (a->null_side != b->null_side)
		return a->null_side - b->null_side;
	return a->row < b->row ? -1 : a->row > b->row;
}

#define ST_SORT sort_items
#define ST_ELEMENT_TYPE SortItem
#define ST_COMPARE(a, b) compare_items(a, b)
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static void
init_keys(HwcJoinKeys *keys, int most)
{
	keys->keys = palloc(sizeof(HwcKey) * most);
	keys->columns = palloc(sizeof(int) * most);
	keys->memos = palloc(sizeof(HwcEntryMemo) * most);
}

static void
add_key(HwcJoinKeys *keys, const HwcSearchTerm *term, int column, bool is_right)
{
	int k = keys->nkeys++;
	Oid left;
	Oid right;

	op_input_types(term->opno, &left, &right);
	hwc_key_init(&keys->keys[k], term->opno, term->collation, is_right ? right : left, is_right);
	keys->columns[k] = column;
	keys->memos[k] = hwc_entry_memo(sizeof(uint64));
}

/* Can both bounds be searched for in the same words? */
static bool
is_other_end(const HwcSearchBound *first, const HwcSearchBound *second)
{
	return first->term.kept_column == second->term.kept_column &&
		   first->is_lower != second->is_lower && first->kept.type == second->kept.type &&
		   first->kept.calendar == second->kept.calendar && !first->term.kept_null_passes &&
		   !second->term.kept_null_passes;
}

/*
 * The bound whose column to sort by.  Two bounds on one column leave the fewest entries.  Otherwise
 * an upper one lets "reach" cut off the other end of the range.
 */
static const HwcSearchBound *
best_bound(List *bounds)
{
	const HwcSearchBound *best = linitial(bounds);
	ListCell *first;
	ListCell *second;

	foreach(first, bounds)
	{
		const HwcSearchBound *bound = lfirst(first);

		foreach(second, bounds)
			if (is_other_end(bound, lfirst(second)))
				return bound;
		if (best->is_lower && !bound->is_lower)
			best = bound;
	}
	return best;
}

static void
assign_bounds(HwcSearchArm *arm, List *bounds, const HwcSearchBound *sorted)
{
	ListCell *cell;

	arm->bounds[arm->nbounds++] = *sorted;
	foreach(cell, bounds)
	{
		const HwcSearchBound *bound = lfirst(cell);

		if (arm->nbounds == 1 && is_other_end(sorted, bound))
			arm->bounds[arm->nbounds++] = *bound;
		else if (bound != sorted && !arm->has_sieve)
		{
			arm->has_sieve = true;
			arm->sieve = *bound;
		}
	}
}

static List *
bounds_of(const HwcSearchTerm *term, const HwcWordComparison *comparison)
{
	HwcComparison how = comparison->how;
	HwcSearchBound *bounds = palloc(2 * sizeof(HwcSearchBound));

	bounds[0] = bounds[1] =
		(HwcSearchBound){.term = *term,
						 .kept = term->probe_is_left ? comparison->right : comparison->left,
						 .probe = term->probe_is_left ? comparison->left : comparison->right,
						 .is_lower = (how == HWC_GT || how == HWC_GE) != term->probe_is_left,
						 .is_strict = comparison->is_exact && (how == HWC_LT || how == HWC_GT)};

	/* An equality that cannot be hashed, such as a date's with a timestamp, is two bounds. */
	bounds[1].is_lower = !bounds[0].is_lower;
	return how == HWC_EQ ? list_make2(&bounds[0], &bounds[1]) : list_make1(&bounds[0]);
}

void
hwc_arm_init(HwcSearchArm *arm, List *terms, HwcSearchOrder order)
{
	bool is_ordered = order == HWC_SEARCH_ASCENDING || order == HWC_SEARCH_DESCENDING;
	List *bounds = NIL;
	ListCell *cell;

	*arm = (HwcSearchArm){0};
	init_keys(&arm->kept_keys, list_length(terms));
	init_keys(&arm->probe_keys, list_length(terms));
	foreach(cell, terms)
	{
		const HwcSearchTerm *term = lfirst(cell);
		HwcWordComparison comparison;
		Oid left_hash;
		Oid right_hash;

		if (!get_op_hash_functions(term->opno, &left_hash, &right_hash) &&
			hwc_compare_by_words(term->opno, term->collation, &comparison))
		{
			bounds = list_concat(bounds, bounds_of(term, &comparison));
			continue;
		}
		Assert(!term->kept_null_passes && !term->probe_null_passes);
		if (term->nulls_are_equal)
			arm->keys_with_nulls = bms_add_member(arm->keys_with_nulls, arm->kept_keys.nkeys);
		add_key(&arm->kept_keys, term, term->kept_column, term->probe_is_left);
		add_key(&arm->probe_keys, term, term->probe_column, !term->probe_is_left);
	}
	if (bounds != NIL)
		assign_bounds(arm, bounds, is_ordered ? linitial(bounds) : best_bound(bounds));
}

Size
hwc_arm_bytes_per_row(const HwcSearchArm *arm)
{
	/* An item and a row, and then what a group takes, or else what sorting one does. */
	Size bytes = sizeof(uint64) + sizeof(uint32) + Max(3 * sizeof(uint32), sizeof(SortItem));

	if (arm->nbounds > 0)
		bytes += sizeof(int64) + sizeof(bool);
	return bytes + (arm->has_sieve ? 2 * sizeof(int64) + 1 : 0);
}

void
hwc_arm_begin_build(HwcSearchArm *arm, uint32 nrows)
{
	arm->nadded = arm->nentries = 0;
	arm->items = huge_array(uint64, nrows);
	if (arm->nbounds > 0)
	{
		arm->words = huge_array(int64, nrows);
		arm->is_null = huge_array(bool, nrows);
	}
	if (arm->has_sieve)
		arm->levels[0] = huge_array(int64, nrows);
}

static void
flag_nulls(const HwcColumn *column, int n, bool *flags)
{
	for (int i = 0; column->nulls && i < n; i++)
		flags[i] |= column->nulls[i];
}

/* Also flags the rows that a NULL key keeps from matching.  Flat NULLs all hash alike. */
static void
hash_keys(const HwcSearchArm *arm, const HwcJoinKeys *keys, const HwcColumn *columns, int n,
		  uint32 *hashes, bool *is_out, HwcScratch *scratch)
{
	HwcColumn *own = hwc_scratch_array(scratch, HwcColumn, keys->nkeys);
	HwcJoinKeys renumbered = *keys;

	renumbered.columns = hwc_scratch_array(scratch, int, keys->nkeys);
	for (int k = 0; k < keys->nkeys; k++)
	{
		bool nulls_match = bms_is_member(k, arm->keys_with_nulls);

		own[k] = columns[keys->columns[k]];
		renumbered.columns[k] = k;
		if (!hwc_entry_memo_suits(&own[k]) || (nulls_match && own[k].nulls != NULL))
			hwc_column_flatten(&own[k], n, scratch);
		if (!nulls_match)
			flag_nulls(&own[k], n, is_out);
	}
	hwc_join_keys_hash(&renumbered, own, n, hashes, scratch);
}

/* Writes the kept column's words, and flags the rows whose NULL no probe row can match. */
static void
add_words(const HwcSearchBound *bound, const HwcColumn *columns, int n, int64 *words, bool *is_out,
		  HwcScratch *scratch)
{
	const HwcSearchTerm *term = &bound->term;
	const HwcColumn *column = &columns[term->kept_column];
	int64 null_word = bound->is_lower == term->kept_null_passes ? PG_INT64_MAX : PG_INT64_MIN;

	memcpy(words, hwc_words_of(&bound->kept, *column, n, scratch), sizeof(int64) * n);
	for (int i = 0; column->nulls && i < n; i++)
		if (column->nulls[i])
			words[i] = null_word;
	if (!term->kept_null_passes && !term->probe_null_passes &&
		term->probe_column != HWC_NO_PROBE_COLUMN)
		flag_nulls(column, n, is_out);
}

void
hwc_arm_add(HwcSearchArm *arm, const HwcColumn *columns, int n, HwcScratch *scratch)
{
	uint32 first = arm->nadded;
	uint32 hashes[HWC_BATCH_ROWS];
	bool is_out[HWC_BATCH_ROWS];

	memset(is_out, false, n);
	if (arm->kept_keys.nkeys > 0)
		hash_keys(arm, &arm->kept_keys, columns, n, hashes, is_out, scratch);
	else
		memset(hashes, 0, sizeof(uint32) * n);
	for (int b = arm->nbounds - 1; b >= 0; b--)
		add_words(&arm->bounds[b], columns, n, arm->words + first, is_out, scratch);
	if (arm->nbounds > 0)
		flag_nulls(&columns[arm->bounds[0].term.kept_column], n,
				   memset(arm->is_null + first, false, n));
	if (arm->has_sieve)
		add_words(&arm->sieve, columns, n, arm->levels[0] + first, is_out, scratch);

	for (int i = 0; i < n; i++)
	{
		arm->items[arm->nentries] = (uint64) hashes[i] << 32 | (first + i);
		arm->nentries += !is_out[i];
	}
	arm->nadded += n;
}

static inline uint32
hash_of(const HwcSearchArm *arm, uint32 entry)
{
	return (uint32) (arm->items[entry] >> 32);
}

static inline bool
starts_group(const HwcSearchArm *arm, uint32 entry)
{
	return entry == 0 || hash_of(arm, entry) != hash_of(arm, entry - 1);
}

static void
poll_interrupts(void)
{
	CHECK_FOR_INTERRUPTS();
}

static void
sort_by_hash(HwcSearchArm *arm)
{
	void *room = palloc(hwc_sort_scratch_size(arm->nentries, sizeof(uint64)));

	hwc_sort_u64(arm->items, arm->nentries, room, poll_interrupts);
	pfree(room);
}

/* Puts each group's rows in the order of their words, and the words in that of the entries. */
static void
sort_groups(HwcSearchArm *arm)
{
	const HwcSearchBound *bound = &arm->bounds[0];
	int null_side = bound->is_lower == bound->term.kept_null_passes ? 1 : -1;
	SortItem *items = huge_array(SortItem, arm->nentries);

	for (uint32 e = 0; e < arm->nentries; e++)
	{
		uint32 row = arm->rows[e];

		items[e] = (SortItem){
			.word = arm->words[row], .null_side = arm->is_null[row] ? null_side : 0, .row = row};
	}
	for (uint32 first = 0, end = 1; first < arm->nentries; end++)
		if (end == arm->nentries || starts_group(arm, end))
		{
			sort_items(items + first, end - first);
			first = end;
		}
	for (uint32 e = 0; e < arm->nentries; e++)
	{
		arm->words[e] = items[e].word;
		arm->rows[e] = items[e].row;
	}
	pfree(items);
	pfree(arm->is_null);
}

static void
build_sieve(HwcSearchArm *arm)
{
	int64 *by_row = arm->levels[0];
	int64 flip = arm->sieve.is_lower ? 0 : -1;
	uint32 count = arm->nentries;
	int64 *words = huge_array(int64, count);

	for (uint32 e = 0; e < count; e++)
		words[e] = by_row[arm->rows[e]] ^ flip;
	arm->levels[0] = words;
	arm->reach = by_row;
	for (uint32 e = 0; e < count; e++)
		arm->reach[e] = starts_group(arm, e) ? words[e] : Max(words[e], arm->reach[e - 1]);

	for (int level = 1; level < HWC_SIEVE_LEVELS; level++)
	{
		const int64 *below = arm->levels[level - 1];
		int64 *largest = arm->levels[level] = huge_array(int64, count / SIEVE_BLOCK + 1);

		for (uint32 i = 0; i < count; i++)
			largest[i / SIEVE_BLOCK] =
				i % SIEVE_BLOCK == 0 ? below[i] : Max(largest[i / SIEVE_BLOCK], below[i]);
		count = (count + SIEVE_BLOCK - 1) / SIEVE_BLOCK;
	}
}

static void
index_groups(HwcSearchArm *arm)
{
	HwcHashIndex *groups = &arm->groups;
	uint32 ngroups = 0;
	uint32 bucket = 0;
	uint32 nbuckets;

	for (uint32 e = 0; e < arm->nentries; e++)
		ngroups += starts_group(arm, e);
	groups->shift = 32 - Max(hwc_bit_width(ngroups) - 1, 1);
	nbuckets = 1U << (32 - groups->shift);
	groups->starts = huge_array(uint32, nbuckets + 1);
	groups->refs = huge_array(uint32, ngroups + 1);
	groups->hashes = huge_array(uint32, ngroups + HWC_HASH_INDEX_PADDING);
	memset(groups->hashes + ngroups, 0, sizeof(uint32) * HWC_HASH_INDEX_PADDING);

	for (uint32 e = 0, group = 0; e < arm->nentries; e++)
	{
		if (!starts_group(arm, e))
			continue;
		while (bucket <= hash_of(arm, e) >> groups->shift)
			groups->starts[bucket++] = group;
		groups->hashes[group] = hash_of(arm, e);
		groups->refs[group++] = e;
	}
	while (bucket <= nbuckets)
		groups->starts[bucket++] = ngroups;
	groups->refs[ngroups] = arm->nentries;
}

void
hwc_arm_end_build(HwcSearchArm *arm)
{
	if (arm->kept_keys.nkeys > 0)
		sort_by_hash(arm);
	arm->rows = huge_array(uint32, arm->nentries);
	for (uint32 e = 0; e < arm->nentries; e++)
		arm->rows[e] = (uint32) arm->items[e];
	if (arm->nbounds > 0)
		sort_groups(arm);
	CHECK_FOR_INTERRUPTS();
	if (arm->has_sieve)
		build_sieve(arm);
	if (arm->kept_keys.nkeys > 0)
		index_groups(arm);
	pfree(arm->items);
}

static void
find_groups(HwcSearchArm *arm, const HwcColumn *columns, int n, bool *is_out, HwcScratch *scratch)
{
	uint32 *begin = arm->ranges.begin;
	uint32 *end = arm->ranges.end;
	uint32 hashes[HWC_BATCH_ROWS];

	hash_keys(arm, &arm->probe_keys, columns, n, hashes, is_out, scratch);
	hwc_hash_index_locate(&arm->groups, hashes, n, arm->groups.shift < 16, begin, end);
	for (int i = 0; i < n; i++)
	{
		end[i] = arm->groups.refs[begin[i] + (begin[i] < end[i])];
		begin[i] = arm->groups.refs[begin[i]];
	}
}

/*
 * For each probe row, the last word that passes the bound.  A strict bound at the very end lets its
 * own word pass, which is that of NULLs too.  So that is also the limit of a NULL probe, where only
 * the kept NULLs pass.
 */
static int64 *
limits_of(const HwcSearchBound *bound, const HwcColumn *columns, int n, bool *is_out,
		  HwcScratch *scratch)
{
	const HwcColumn *column = bound->term.probe_column == HWC_NO_PROBE_COLUMN
								  ? &hwc_null_column
								  : &columns[bound->term.probe_column];
	const int64 *words = hwc_words_of(&bound->probe, *column, n, scratch);
	int64 *limits = hwc_scratch_array(scratch, int64, n);
	int64 last = bound->is_lower ? PG_INT64_MAX : PG_INT64_MIN;
	int64 step = !bound->is_strict ? 0 : bound->is_lower ? 1 : -1;
	bool null_passes_all = bound->term.probe_null_passes || column == &hwc_null_column;

	for (int i = 0; i < n; i++)
		limits[i] = words[i] + (words[i] == last ? 0 : step);
	for (int i = 0; column->nulls && i < n; i++)
		if (column->nulls[i])
			limits[i] = null_passes_all ? ~last : last;
	if (!null_passes_all && !bound->term.kept_null_passes)
		flag_nulls(column, n, is_out);
	return limits;
}

/*
 * For each row, the first of its entries whose word is at least its limit, or if "above" exceeds
 * it.  All rows halve their ranges in step, so that their loads overlap and nothing branches.
 */
HWC_INLINE void
bisect(const int64 *words, HwcArmRanges ranges, const int64 *limits, int n, bool above,
	   uint32 *found)
{
	uint32 counts[HWC_BATCH_ROWS];
	uint32 any = 0;

	for (int i = 0; i < n; i++)
	{
		any |= counts[i] = ranges.end[i] - ranges.begin[i];
		found[i] = ranges.begin[i];
	}
	for (; any > 0; any /= 2)
		for (int i = 0; i < n; i++)
		{
			uint32 half = counts[i] / 2;
			int64 word = words[counts[i] > 0 ? found[i] + half : 0];
			uint32 is_before = above ? word <= limits[i] : word < limits[i];

			found[i] += (counts[i] - half) & -is_before;
			counts[i] = half;
		}
}

/* The first of all entries whose word is at least the limit, or if "above" exceeds it. */
static uint32
place_of(const HwcSearchArm *arm, int64 limit, bool above)
{
	uint32 low = 0;
	uint32 high = arm->nentries;

	while (low < high)
	{
		uint32 middle = low + (high - low) / 2;

		if (above ? arm->words[middle] <= limit : arm->words[middle] < limit)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/*
 * The same as bisect() where all rows search all entries.  Rows that arrive in about the order of
 * the entries, as times often do, have few entries between their least and their greatest limit. It
 * is then fastest to compare each of those with all rows.
 */
HWC_INLINE bool
count_few_entries(const HwcSearchArm *arm, const int64 *limits, int n, bool above,
				  uint32 *restrict found)
{
	int64 least = PG_INT64_MAX;
	int64 greatest = PG_INT64_MIN;
	uint32 first;
	uint32 end;

	if (n < MIN_ROWS_TO_COUNT)
		return false;
	for (int i = 0; i < n; i++)
	{
		least = Min(least, limits[i]);
		greatest = Max(greatest, limits[i]);
	}
	first = place_of(arm, least, above);
	end = place_of(arm, greatest, above);
	if (end - first > FEW_ENTRIES)
		return false;
	for (int i = 0; i < n; i++)
		found[i] = first;
	for (const int64 *word = arm->words + first; word < arm->words + end; word++)
		for (int i = 0; i < n; i++)
			found[i] += above ? *word <= limits[i] : *word < limits[i];
	return true;
}

HWC_INLINE void
find_places(const HwcSearchArm *arm, const int64 *limits, int n, bool above, uint32 *found)
{
	if (arm->probe_keys.nkeys > 0 || arm->nbounds > 1 ||
		!count_few_entries(arm, limits, n, above, found))
		bisect(arm->words, arm->ranges, limits, n, above, found);
}

/* Intervals that do not overlap leave one entry at most, which is then the last. */
static void
skip_unreached(const HwcSearchArm *arm, int n)
{
	HwcArmRanges ranges = arm->ranges;

	for (int i = 0; i < n; i++)
	{
		uint32 step = 1;

		while (ranges.end[i] - ranges.begin[i] > step &&
			   arm->reach[ranges.end[i] - step - 1] >= ranges.least[i])
			step *= 2;
		if (ranges.end[i] - ranges.begin[i] > step)
			ranges.begin[i] = ranges.end[i] - step;
	}
}

void
hwc_arm_probe(HwcSearchArm *arm, const HwcColumn *columns, int n, HwcScratch *scratch)
{
	HwcArmRanges *ranges = &arm->ranges;
	bool is_out[HWC_BATCH_ROWS];

	memset(is_out, false, n);
	ranges->begin = hwc_scratch_array(scratch, uint32, n);
	ranges->end = hwc_scratch_array(scratch, uint32, n);
	if (arm->probe_keys.nkeys > 0)
		find_groups(arm, columns, n, is_out, scratch);
	else
		for (int i = 0; i < n; i++)
		{
			ranges->begin[i] = 0;
			ranges->end[i] = arm->nentries;
		}

	for (int b = 0; b < arm->nbounds; b++)
	{
		const int64 *limits = limits_of(&arm->bounds[b], columns, n, is_out, scratch);

		if (arm->bounds[b].is_lower)
			find_places(arm, limits, n, false, ranges->begin);
		else
			find_places(arm, limits, n, true, ranges->end);
	}
	if (arm->has_sieve)
	{
		ranges->least = limits_of(&arm->sieve, columns, n, is_out, scratch);
		for (int i = 0; !arm->sieve.is_lower && i < n; i++)
			ranges->least[i] = ~ranges->least[i];
		skip_unreached(arm, n);
	}
	for (int i = 0; i < n; i++)
		ranges->end[i] = is_out[i] ? ranges->begin[i] : ranges->end[i];
}

/* The size of the largest block that has "entry", ends at "edge" and fails the sieve; or 0. */
static inline uint32
failing_block(const HwcSearchArm *arm, uint32 entry, uint32 edge, int64 least)
{
	uint32 size = 0;

	for (int level = 1; level < HWC_SIEVE_LEVELS; level++)
	{
		int bits = level * HWC_SIEVE_BLOCK_BITS;

		if (edge % (1U << bits) != 0 || arm->levels[level][entry >> bits] >= least)
			break;
		size = 1U << bits;
	}
	return size;
}

uint32
hwc_arm_take(const HwcSearchArm *arm, uint32 *begin, uint32 end, int64 least, uint32 most,
			 uint32 *rows)
{
	uint32 entry = *begin;
	uint32 n = 0;

	if (!arm->has_sieve)
		for (; n < most && entry < end; n++)
			rows[n] = arm->rows[entry++];
	while (n < most && entry < end)
	{
		uint32 skipped = failing_block(arm, entry, entry, least);

		rows[n] = arm->rows[entry];
		n += arm->levels[0][entry] >= least;
		entry += Min(Max(skipped, 1), end - entry);
	}
	*begin = entry;
	return n;
}

uint32
hwc_arm_take_last(const HwcSearchArm *arm, uint32 begin, uint32 *end, int64 least, uint32 most,
				  uint32 *rows)
{
	uint32 edge = *end;
	uint32 n = 0;

	while (n < most && edge > begin)
	{
		uint32 skipped = arm->has_sieve ? failing_block(arm, edge - 1, edge, least) : 0;

		rows[n] = arm->rows[edge - 1];
		n += !arm->has_sieve || arm->levels[0][edge - 1] >= least;
		edge -= Min(Max(skipped, 1), edge - begin);
	}
	*end = edge;
	return n;
}
