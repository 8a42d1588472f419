/*
 * hash_index_test.c
 *	  Both forms of a join's index find the pairs that a nested loop finds.
 */
#include "kernel/hash.h"
#include "kernel/hash_index.h"
#include "testing.h"

#define MAX_ROWS 300

typedef struct Side
{
	int n;
	int64_t keys[MAX_ROWS];
	uint32_t hashes[MAX_ROWS];
} Side;

static uint32_t identity[MAX_ROWS];

static Side
random_side(int64_t min, uint64_t span)
{
	Side side = {1 + (int) test_random_below(MAX_ROWS)};

	for (int i = 0; i < side.n; i++)
	{
		side.keys[i] = (int64_t) ((uint64_t) min + test_random_below(span + 1));
		side.hashes[i] = hwc_hash_int32((uint32_t) side.keys[i], 0);
	}
	return side;
}

static Side
full_side(int64_t min, uint64_t span)
{
	Side side = {.n = (int) span + 1};

	for (int i = 0; i < side.n; i++)
	{
		side.keys[i] = min + (int64_t) (span - i);
		side.hashes[i] = hwc_hash_int32((uint32_t) side.keys[i], 0);
	}
	return side;
}

static void
fill_buckets(HwcHashIndex *index, size_t nbuckets, const uint32_t *hashes, int n)
{
	index->starts = test_alloc(nbuckets + 1, sizeof(uint32_t));
	index->refs = test_alloc(n, sizeof(uint32_t));
	hwc_hash_index_count(index, hashes, n);
	CHECK(hwc_hash_index_accumulate(index->starts, nbuckets + 1, 0) == (uint32_t) n);
	hwc_hash_index_insert(index, hashes, identity, n);
}

static HwcHashIndex
hashed_index(const Side *build)
{
	int bits = 1 + (int) test_random_below(9);
	HwcHashIndex index = {.shift = 32 - bits};

	index.hashes = test_alloc(build->n + HWC_HASH_INDEX_PADDING, sizeof(uint32_t));
	fill_buckets(&index, (size_t) 1 << bits, build->hashes, build->n);
	return index;
}

static HwcHashIndex
direct_index(const Side *build, int64_t min, uint64_t span)
{
	HwcHashIndex index = {.min = min, .span = span, .unique = true};
	uint32_t buckets[MAX_ROWS];
	uint32_t ends[MAX_ROWS];
	uint32_t distinct;

	index.words = test_alloc(span / 32 + 1, sizeof(HwcRankWord));
	hwc_direct_mark(&index, build->keys, build->n);
	distinct = hwc_direct_accumulate(index.words, span / 32 + 1, 0);
	hwc_direct_locate(&index, build->keys, build->n, buckets, ends);
	index.unique = distinct == (uint32_t) build->n;
	index.full = index.unique && distinct == span + 1;
	fill_buckets(&index, distinct, buckets, build->n);
	return index;
}

static void
check_pairs(HwcHashIndex index, const Side *build, const Side *probe)
{
	static bool found[MAX_ROWS][MAX_ROWS];
	int capacity = 1 + (int) test_random_below(64);
	uint16_t *rows = test_alloc(capacity, sizeof(uint16_t));
	uint32_t *entries = test_alloc(capacity, sizeof(uint32_t));
	uint32_t begin[MAX_ROWS];
	uint32_t end[MAX_ROWS];
	HwcCandidates candidates = {0};

	if (index.hashes)
		hwc_hash_index_locate(&index, probe->hashes, probe->n, test_random_below(2), begin, end);
	else
		hwc_direct_locate(&index, probe->keys, probe->n, begin, end);

	for (int i = 0; i < probe->n; i++)
	{
		candidates.rows += end[i] > begin[i];
		candidates.several |= end[i] - begin[i] > 1;
	}
	CHECK(hwc_count_candidates(begin, end, probe->n).rows == candidates.rows);
	CHECK(hwc_count_candidates(begin, end, probe->n).several == candidates.several);

	memset(found, 0, sizeof(found));
	for (int position = 0, previous = 0; position < probe->n;)
	{
		int count = hwc_hash_index_expand(&index, probe->hashes, begin, end, &position, probe->n,
										  capacity, rows, entries);

		for (int i = 0; i < count; previous = rows[i++])
		{
			CHECK(rows[i] >= previous && !found[rows[i]][index.refs[entries[i]]]);
			found[rows[i]][index.refs[entries[i]]] = true;
		}
	}
	for (int p = 0; p < probe->n; p++)
		for (int b = 0; b < build->n; b++)
			CHECK(found[p][b] == (probe->keys[p] == build->keys[b]));

	free(rows);
	free(entries);
	free(index.starts);
	free(index.hashes);
	free(index.refs);
	free(index.words);
}

int
main(void)
{
	for (uint32_t i = 0; i < MAX_ROWS; i++)
		identity[i] = i;
	for (int round = 0; round < 1000; round++)
	{
		uint64_t span = test_random_below(UINT64_C(1) << round % 18);
		int64_t starts[] = {0, -50, INT64_MIN, INT64_MAX - (int64_t) span};
		int64_t min = starts[test_random_below(4)];
		Side build = random_side(min, span);
		Side probe = random_side((int64_t) ((uint64_t) min - 40), span + 80);

		if (round % 5 == 0 && span < (uint64_t) build.n)
			build = full_side(min, span);
		FOR_EACH_SIMD
		{
			check_pairs(hashed_index(&build), &build, &probe);
			check_pairs(direct_index(&build, min, span), &build, &probe);
		}
	}
	return 0;
}
