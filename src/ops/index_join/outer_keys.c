/*
 * outer_keys.c
 *	  Collects distinct keys in a group table, and summarises them as a hash join does its own.
 *
 * Each integer column gets a range, and a bitmap if that fits.  Unless one bitmap says it all, the
 * whole keys get a Bloom filter.  They can also be listed, so a scan that finds them few looks each
 * of them up once.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"

#include "kernel/arith.h"
#include "kernel/hash.h"
#include "ops/index_join/index_join.h"
#include "ops/index_join/outer_keys.h"
#include "store/hash/group_table.h"
#include "vector/key_filter.h"

#define MAX_KEYS 8
#define KEYS_PER_BLOOM_WORD 4

/* Clearing a bitmap of this size takes a small part of any pass that is worth a filter. */
#define SMALL_BITMAP_BYTES ((Size) 1 << 20)
#define BITMAP_BYTES_PER_KEY 16

struct HwcOuterKeys
{
	HwcKeyFilter whole;
	HwcKeyFilter integers[MAX_KEYS]; /* for the keys that are */
	int sources[MAX_KEYS];			 /* the outer column of each key */
	HwcJoinKeys outer;
	HwcGroupTable distinct;
	MemoryContext words; /* of the filters */
	HwcScratch scratch;
};

static HwcJoinKeys
make_keys(void)
{
	return (HwcJoinKeys){.keys = palloc(sizeof(HwcKey) * MAX_KEYS),
						 .columns = palloc(sizeof(int) * MAX_KEYS)};
}

static void
add_key(HwcJoinKeys *keys, const OpExpr *term, const Var *column)
{
	hwc_key_init_unhashed(&keys->keys[keys->nkeys], term->opno, term->inputcollid, column->vartype);
	keys->columns[keys->nkeys] = keys->nkeys;
	keys->nkeys++;
}

static bool
is_integer(const HwcOuterKeys *keys, int k)
{
	return keys->outer.keys[k].kind == HWC_KIND_SIGNED;
}

HwcOuterKeys *
hwc_outer_keys_create(List *terms, HwcNode *scan)
{
	HwcOuterKeys *keys = palloc0(sizeof(HwcOuterKeys));
	HwcJoinKeys inner = make_keys();
	HwcStorage *types = palloc(sizeof(HwcStorage) * MAX_KEYS);
	List *columns = NIL;
	ListCell *cell;

	keys->outer = make_keys();
	foreach(cell, terms)
	{
		const OpExpr *term = lfirst(cell);
		const Var *source = hwc_term_column(term, OUTER_VAR);
		const Var *target = hwc_term_column(term, INNER_VAR);
		Expr *column = list_nth(scan->outputs, target->varattno - 1);

		if (inner.nkeys == MAX_KEYS || !IsA(column, Var) || !hwc_term_is_key(term))
			continue;
		keys->sources[inner.nkeys] = source->varattno - 1;
		types[inner.nkeys] = hwc_storage_of(source->vartype);
		add_key(&keys->outer, term, source);
		add_key(&inner, term, target);
		columns = lappend(columns, column);
	}
	if (columns == NIL)
		return NULL;

	for (int k = 0; k < inner.nkeys; k++)
	{
		hwc_key_filter_init(&keys->integers[k], (HwcJoinKeys){0});
		if (is_integer(keys, k))
			hwc_stage_add_key_filter(&scan->output, &keys->integers[k],
									 list_make1(list_nth(columns, k)), true);
	}
	hwc_key_filter_init(&keys->whole, inner);
	hwc_stage_add_key_filter(&scan->output, &keys->whole, columns, true);

	hwc_groups_init(&keys->distinct, keys->outer.keys, inner.nkeys, types, inner.nkeys, 0);
	keys->words =
		AllocSetContextCreate(CurrentMemoryContext, "hwc key filters", ALLOCSET_START_SMALL_SIZES);
	hwc_scratch_init(&keys->scratch);
	return keys;
}

bool
hwc_outer_keys_add(HwcOuterKeys *keys, const HwcBatch *outer, Size limit)
{
	HwcGroupTable *distinct = &keys->distinct;
	uint32 room = hwc_groups_room(distinct, limit);
	HwcColumn columns[MAX_KEYS];
	uint32 groups[HWC_BATCH_ROWS];
	HwcRowNumber new_rows[HWC_BATCH_ROWS];
	HwcGroupKeys prepared;

	hwc_scratch_reset(&keys->scratch);
	for (int k = 0; k < keys->outer.nkeys; k++)
	{
		columns[k] = outer->columns[keys->sources[k]];
		hwc_column_flatten(&columns[k], outer->nrows, &keys->scratch);
	}
	if (distinct->ascending &&
		hwc_groups_find_ascending(distinct, columns, outer->nrows, room, groups, new_rows))
		return true;
	hwc_groups_prepare(distinct, columns, outer->nrows, NULL, &keys->scratch, &prepared);
	return hwc_groups_find(distinct, &prepared, room, groups, new_rows) == 0;
}

uint32
hwc_outer_keys_count(const HwcOuterKeys *keys)
{
	return keys->distinct.ngroups;
}

Size
hwc_outer_keys_memory(const HwcOuterKeys *keys)
{
	return hwc_groups_memory(&keys->distinct) + MemoryContextMemAllocated(keys->words, false);
}

/*
 * Fetches the distinct keys from *next on that have no NULL, and sets *n to their number, which may
 * be 0.  False at the end.
 */
static bool
next_keys(HwcOuterKeys *keys, uint32 *next, HwcColumn *columns, int *n)
{
	int count = (int) Min(keys->distinct.ngroups - *next, HWC_BATCH_ROWS);
	HwcRowNumber whole[HWC_BATCH_ROWS];

	if (count == 0)
		return false;
	CHECK_FOR_INTERRUPTS();
	hwc_scratch_reset(&keys->scratch);
	for (int k = 0; k < keys->outer.nkeys; k++)
		columns[k] = hwc_groups_column(&keys->distinct, k, *next, count, &keys->scratch);
	*next += count;

	*n = 0;
	for (int i = 0; i < count; i++)
	{
		bool any_null = false;

		for (int k = 0; k < keys->outer.nkeys; k++)
			any_null |= hwc_is_null(&columns[k], i);
		whole[*n] = (HwcRowNumber) i;
		*n += !any_null;
	}
	for (int k = 0; *n > 0 && *n < count && k < keys->outer.nkeys; k++)
		columns[k] = hwc_column_gather(&columns[k], whole, *n, &keys->scratch);
	return true;
}

static int
list_keys(HwcKeyFilter *filter, Datum *values)
{
	HwcOuterKeys *keys = (HwcOuterKeys *) filter;
	int nkeys = keys->outer.nkeys;
	HwcColumn columns[MAX_KEYS];
	int count = 0;
	int n;

	for (uint32 next = 0; next_keys(keys, &next, columns, &n); count += n)
		for (int k = 0; k < nkeys; k++)
			for (int i = 0; i < n; i++)
				values[(Size) (count + i) * nkeys + k] = columns[k].values[i];
	return count;
}

static void *
allocate_words(HwcOuterKeys *keys, Size bytes)
{
	return MemoryContextAllocExtended(keys->words, bytes, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
}

/* Finds the range of each integer column, and gives it a bitmap if that fits. */
static void
begin_bitmaps(HwcOuterKeys *keys, Size limit)
{
	Size worthwhile = Max(SMALL_BITMAP_BYTES, (Size) BITMAP_BYTES_PER_KEY * keys->distinct.ngroups);
	HwcColumn columns[MAX_KEYS];
	int n;

	for (int k = 0; k < keys->outer.nkeys; k++)
		keys->integers[k].integers = (HwcKeyBitmap){.min = PG_INT64_MAX, .max = PG_INT64_MIN};
	for (uint32 next = 0; next_keys(keys, &next, columns, &n);)
		for (int k = 0; k < keys->outer.nkeys; k++)
			if (is_integer(keys, k))
				hwc_extend_range((const int64 *) columns[k].values, n,
								 &keys->integers[k].integers.min, &keys->integers[k].integers.max);

	for (int k = 0; k < keys->outer.nkeys; k++)
	{
		HwcKeyBitmap *set = &keys->integers[k].integers;
		uint64 bytes = hwc_key_bitmap_words(set) * sizeof(uint32);

		keys->integers[k].active = set->min <= set->max;
		if (keys->integers[k].active && bytes <= Min(worthwhile, limit / keys->outer.nkeys))
			set->words = allocate_words(keys, bytes);
	}
}

void
hwc_outer_keys_activate(HwcOuterKeys *keys, Size limit)
{
	HwcKeyFilter *whole = &keys->whole;
	HwcColumn columns[MAX_KEYS];
	uint32 hashes[HWC_BATCH_ROWS];
	int n;

	begin_bitmaps(keys, limit / 2);
	if (keys->outer.nkeys > 1 || keys->integers[0].integers.words == NULL)
	{
		whole->bloom_words =
			(uint32) Min(keys->distinct.ngroups / KEYS_PER_BLOOM_WORD, limit / 2 / sizeof(uint64)) +
			1;
		whole->bloom = allocate_words(keys, whole->bloom_words * sizeof(uint64));
		whole->active = true;
	}
	for (uint32 next = 0; next_keys(keys, &next, columns, &n);)
	{
		for (int k = 0; k < keys->outer.nkeys; k++)
			if (keys->integers[k].integers.words)
				hwc_key_bitmap_add(&keys->integers[k].integers, (const int64 *) columns[k].values,
								   n);
		if (whole->bloom == NULL || n == 0)
			continue;
		hwc_join_keys_hash(&keys->outer, columns, n, hashes, &keys->scratch);
		hwc_bloom_add(whole->bloom, whole->bloom_words, hashes, n);
	}
	whole->list_keys = list_keys;
	whole->build_rows = keys->distinct.ngroups;
}

void
hwc_outer_keys_clear(HwcOuterKeys *keys)
{
	for (int k = 0; k < keys->outer.nkeys; k++)
		hwc_key_filter_clear(&keys->integers[k]);
	hwc_key_filter_clear(&keys->whole);
	hwc_groups_clear(&keys->distinct);
	MemoryContextReset(keys->words);
	hwc_scratch_release(&keys->scratch);
}
