/*
 * sort.c
 *	  Radix sort of 32-bit and 64-bit keys, and of wide keys with tags.
 *
 * The algorithm is in sort_template.h.  Nothing here allocates.
 */
#include <string.h>

#include "kernel/sort.h"

/* Partitioning in place collects each bucket's keys in a block of the scratch area. */
#define BLOCK_BYTES 1024
#define PARTITION_BITS 9
#define MAX_BUCKETS (1 << PARTITION_BITS)

/* A bucket of this size stays in the second-level cache along with its copy. */
#define BUCKET_BYTES (64 << 10)

/* The counters of one digit stay in the first-level cache. */
#define MAX_DIGIT_BITS 11

/* Sorting this many bits more than log2(n) leaves one random key in 16 with a tie. */
#define SPARE_BITS 4

#define POLL_KEYS ((size_t) 1 << 17)

_Static_assert((size_t) (MAX_BUCKETS + 2) * BLOCK_BYTES <= HWC_SORT_MAX_SCRATCH,
			   "the scratch area holds a block per bucket and two for swapping");

typedef struct Work
{
	void *scratch;
	HwcSortPoll poll;
	size_t unpolled; /* keys handled since the last poll */
} Work;

/* What one pass over the keys tells. */
typedef struct Survey
{
	uint64_t min;
	int low_bit;  /* key - min is zero below this bit */
	int high_bit; /* and from this bit up */
	bool rises;	  /* some key is above the one before it */
	bool falls;
} Survey;

/* Where a partitioning pass puts each bucket, in keys.  A "slot" is a position in blocks. */
typedef struct Buckets
{
	int count;
	int shift;
	size_t start[MAX_BUCKETS + 1];
} Buckets;

static inline size_t
min_size(size_t a, size_t b)
{
	return a < b ? a : b;
}

static inline int
min_int(int a, int b)
{
	return a < b ? a : b;
}

static inline void
poll_if_due(Work *work, size_t keys)
{
	work->unpolled += keys;
	if (work->unpolled >= POLL_KEYS && work->poll != NULL)
	{
		work->unpolled = 0;
		work->poll();
	}
}

static inline void
sort_small_u64(uint64_t *keys, size_t n)
{
	hwc_sort_small(keys, n);
}

static void
sort_small_u32(uint32_t *keys, size_t n)
{
	uint64_t widened[HWC_SORT_SMALL_KEYS];

	for (size_t i = 0; i < n; i++)
		widened[i] = keys[i];
	hwc_sort_small(widened, n);
	for (size_t i = 0; i < n; i++)
		keys[i] = (uint32_t) widened[i];
}

#define KEY uint32_t
#define NAME(name) name##_u32
#include "kernel/sort_template.h"

#define KEY uint64_t
#define NAME(name) name##_u64
#include "kernel/sort_template.h"

#define PLACE_BITS 10
#define PLACE_MASK (((uint64_t) 1 << PLACE_BITS) - 1)

_Static_assert(HWC_SORT_WIDE_KEYS <= 1 << PLACE_BITS, "a place fits below the key bits");

/*
 * Sorts plain words instead of pairs.  Each word has a key's leading bits, from the first that
 * varies, above the key's place in the input; the sorted places then permute the keys and the tags.
 * If the place displaced bits that vary, each run of keys that tie is sorted again.
 */
void
hwc_sort_wide(uint64_t *keys, uint64_t *tags, size_t n)
{
	uint64_t words[HWC_SORT_WIDE_KEYS];
	uint64_t copy[HWC_SORT_WIDE_KEYS];
	uint64_t varying = 0;
	int unused;

	for (size_t i = 1; i < n; i++)
		varying |= keys[i] ^ keys[0];
	if (varying == 0)
		return;
	unused = __builtin_clzll(varying);
	for (size_t i = 0; i < n; i++)
		words[i] = (keys[i] << unused & ~PLACE_MASK) | i;
	hwc_sort_u64(words, n, copy, NULL);

	memcpy(copy, keys, n * sizeof(uint64_t));
	for (size_t i = 0; i < n; i++)
		keys[i] = copy[words[i] & PLACE_MASK];
	memcpy(copy, tags, n * sizeof(uint64_t));
	for (size_t i = 0; i < n; i++)
		tags[i] = copy[words[i] & PLACE_MASK];

	if ((varying << unused & PLACE_MASK) == 0)
		return;
	for (size_t first = 0, end; first < n; first = end)
	{
		for (end = first + 1; end < n && (words[end] ^ words[first]) <= PLACE_MASK; end++)
			;
		if (end - first > 1)
			hwc_sort_wide(keys + first, tags + first, end - first);
	}
}
