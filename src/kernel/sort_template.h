/*
 * sort_template.h
 *	  The radix sort, for one key type.  Included by sort.c.
 *
 * Parameters, undefined at the end:
 *	  KEY		 an unsigned integer type
 *	  NAME(name) adds the type's suffix to a name
 *
 * Every range of keys is first surveyed, which finishes sorted and reversed
 * ranges and finds the bits that vary.  A range larger than the scratch area is
 * partitioned in place on its leading bits.  A smaller one is sorted, by one or
 * two counting passes through the scratch area, on enough leading bits to tell
 * most keys apart.  What remains out of order is sorted in the same way, or by
 * hwc_sort_small().  Each level consumes at least four bits, so the work is
 * linear in the number of keys whatever they are.
 */

#define BLOCK_KEYS (BLOCK_BYTES / sizeof(KEY))

static void NAME(sort_range)(KEY *keys, size_t n, Work *work);

HWC_INLINE Survey
NAME(survey)(const KEY *keys, size_t n, Work *work)
{
	KEY min = keys[0];
	KEY max = keys[0];
	KEY varying = 0;
	KEY rises = 0;
	KEY falls = 0;

	for (size_t from = 1; from < n; from += POLL_KEYS)
	{
		size_t end = min_size(n, from + POLL_KEYS);

		for (size_t i = from; i < end; i++)
		{
			min = keys[i] < min ? keys[i] : min;
			max = keys[i] > max ? keys[i] : max;
			varying |= keys[i] ^ keys[i - 1];
			rises |= -(KEY) (keys[i] > keys[i - 1]);
			falls |= -(KEY) (keys[i] < keys[i - 1]);
		}
		poll_if_due(work, end - from);
	}
	return (Survey){.min = min,
					.low_bit = varying == 0 ? 0 : __builtin_ctzll(varying),
					.high_bit = hwc_bit_width(max - min),
					.rises = rises != 0,
					.falls = falls != 0};
}

HWC_INLINE void
NAME(reverse)(KEY *keys, size_t n, Work *work)
{
	for (size_t from = 0; from < n / 2; from += POLL_KEYS)
	{
		size_t end = min_size(n / 2, from + POLL_KEYS);

		for (size_t i = from; i < end; i++)
		{
			KEY key = keys[i];

			keys[i] = keys[n - 1 - i];
			keys[n - 1 - i] = key;
		}
		poll_if_due(work, end - from);
	}
}

/*
 * Moves every key to its bucket's block in the scratch area.  A block that fills up is copied back
 * to the front of the array, over keys that have already been read.  Sets buckets->start, and
 * returns the number of full blocks.
 */
HWC_INLINE size_t
NAME(collect_blocks)(KEY *keys, size_t n, KEY min, Buckets *buckets, Work *work)
{
	KEY *blocks = work->scratch;
	size_t *sizes = buckets->start + 1;
	int shift = buckets->shift;
	KEY *next[MAX_BUCKETS];
	size_t full = 0;

	for (int b = 0; b < buckets->count; b++)
	{
		next[b] = blocks + b * BLOCK_KEYS;
		sizes[b] = 0;
	}
	for (size_t from = 0; from < n; from += POLL_KEYS)
	{
		size_t end = min_size(n, from + POLL_KEYS);

#pragma GCC unroll 4
		for (size_t i = from; i < end; i++)
		{
			KEY key = keys[i];
			size_t b = (KEY) (key - min) >> shift;
			KEY *place = next[b];

			*place++ = key;
			if (__builtin_expect(((char *) place - (char *) blocks) % BLOCK_BYTES == 0, 0))
			{
				place -= BLOCK_KEYS;
				memmove(keys + full++ * BLOCK_KEYS, place, BLOCK_BYTES);
				sizes[b] += BLOCK_KEYS;
			}
			next[b] = place;
		}
		poll_if_due(work, end - from);
	}
	buckets->start[0] = 0;
	for (int b = 0; b < buckets->count; b++)
		sizes[b] += buckets->start[b] + (next[b] - (blocks + b * BLOCK_KEYS));
	return full;
}

/*
 * Moves the full blocks so that each bucket's are adjacent, beginning at the
 * slot in which the bucket starts.
 */
HWC_INLINE void
NAME(permute_blocks)(KEY *keys, size_t full, KEY min, const Buckets *buckets, Work *work)
{
	KEY *held = (KEY *) work->scratch + MAX_BUCKETS * BLOCK_KEYS;
	KEY *spare = held + BLOCK_KEYS;
	size_t next[MAX_BUCKETS];
	int owner = 0;

	for (int b = 0; b < buckets->count; b++)
		next[b] = buckets->start[b] / BLOCK_KEYS;

	/*
	 * Follow the cycles of the permutation: take up a block that is out of place, put it in its
	 * bucket's next slot, and go on with the block that was there.  A cycle ends at a free slot,
	 * which is one no later than "slot", or one from "full" on.
	 */
	for (size_t slot = 0; slot < full; slot++)
	{
		while (slot >= buckets->start[owner + 1] / BLOCK_KEYS)
			owner++;
		if (slot < next[owner])
			continue;
		memmove(held, keys + slot * BLOCK_KEYS, BLOCK_BYTES);
		for (;;)
		{
			size_t target = next[(KEY) (held[0] - min) >> buckets->shift]++;
			KEY *block = keys + target * BLOCK_KEYS;
			KEY *emptied = held;

			poll_if_due(work, BLOCK_KEYS);
			if (target <= slot || target >= full)
			{
				memmove(block, held, BLOCK_BYTES);
				break;
			}
			/* Start to fetch the block that this one will displace in turn. */
			target = next[(KEY) (block[0] - min) >> buckets->shift];
			for (size_t line = 0; line < BLOCK_BYTES; line += HWC_CACHE_LINE)
				__builtin_prefetch((char *) (keys + target * BLOCK_KEYS) + line);
			memmove(spare, block, BLOCK_BYTES);
			memmove(block, held, BLOCK_BYTES);
			held = spare;
			spare = emptied;
		}
	}
}

/*
 * A bucket's first block may begin before the bucket does.  Those keys, and the
 * ones still in the scratch area, fill the gap at its end.
 */
HWC_INLINE void
NAME(close_gaps)(KEY *keys, const Buckets *buckets, const KEY *blocks)
{
	for (int b = buckets->count - 1; b >= 0; b--)
	{
		size_t start = buckets->start[b];
		size_t end = buckets->start[b + 1];
		size_t left_over = (end - start) % BLOCK_KEYS;
		size_t early = end - start < BLOCK_KEYS ? 0 : start % BLOCK_KEYS;

		memcpy(keys + end - left_over - early, keys + start - early, early * sizeof(KEY));
		memcpy(keys + end - left_over, blocks + b * BLOCK_KEYS, left_over * sizeof(KEY));
	}
}

/*
 * Partitions in place on the leading bits, then sorts each bucket.  Keys move in whole blocks, so
 * the scratch area needs only a block per bucket, however long the array is.
 */
HWC_INLINE void
NAME(sort_by_partitioning)(KEY *keys, size_t n, const Survey *survey, Work *work)
{
	int bits = min_int(hwc_bit_width(n * sizeof(KEY) / BUCKET_BYTES), PARTITION_BITS);
	KEY min = (KEY) survey->min;
	Buckets buckets;
	size_t full;

	bits = min_int(bits, survey->high_bit - survey->low_bit);
	buckets.count = 1 << bits;
	buckets.shift = survey->high_bit - bits;
	full = NAME(collect_blocks)(keys, n, min, &buckets, work);
	NAME(permute_blocks)(keys, full, min, &buckets, work);
	NAME(close_gaps)(keys, &buckets, work->scratch);

	if (buckets.shift == survey->low_bit)
		return;
	for (int b = 0; b < buckets.count; b++)
		NAME(sort_range)(keys + buckets.start[b], buckets.start[b + 1] - buckets.start[b], work);
}

HWC_INLINE void
NAME(scatter)(const KEY *from, KEY *to, size_t n, KEY min, int shift, KEY mask, uint32_t *counts)
{
	uint32_t start = 0;

	for (size_t digit = 0; digit <= mask; digit++)
	{
		uint32_t count = counts[digit];

		counts[digit] = start;
		start += count;
	}
#pragma GCC unroll 4
	for (size_t i = 0; i < n; i++)
	{
		KEY key = from[i];

		to[counts[(KEY) (key - min) >> shift & mask]++] = key;
	}
}

/* Sorts on the "bits" bits of key - min from "shift" up, which are its highest. */
HWC_INLINE void
NAME(count_digits)(KEY *keys, size_t n, KEY min, int shift, int bits, KEY *scratch)
{
	uint32_t low[1 << MAX_DIGIT_BITS];
	uint32_t high[1 << MAX_DIGIT_BITS];
	bool one_digit = bits <= min_int(hwc_bit_width(n), MAX_DIGIT_BITS);
	int low_bits = one_digit ? bits : bits / 2;
	KEY low_mask = ((KEY) 1 << low_bits) - 1;
	KEY high_mask = ((KEY) 1 << (bits - low_bits)) - 1;

	memset(low, 0, sizeof(uint32_t) << low_bits);
	if (one_digit)
	{
		for (size_t i = 0; i < n; i++)
			low[(KEY) (keys[i] - min) >> shift]++;
		NAME(scatter)(keys, scratch, n, min, shift, low_mask, low);
		memcpy(keys, scratch, n * sizeof(KEY));
		return;
	}
	memset(high, 0, sizeof(uint32_t) << (bits - low_bits));
#pragma GCC unroll 4
	for (size_t i = 0; i < n; i++)
	{
		KEY digits = (KEY) (keys[i] - min) >> shift;

		low[digits & low_mask]++;
		high[digits >> low_bits]++;
	}
	NAME(scatter)(keys, scratch, n, min, shift, low_mask, low);
	NAME(scatter)(scratch, keys, n, min, shift + low_bits, high_mask, high);
}

/* The first place from "i" on whose key is below the one before it, or n. */
HWC_INLINE size_t
NAME(next_descent)(const KEY *keys, size_t i, size_t n)
{
	while (i < n && keys[i - 1] <= keys[i])
		i++;
	return i;
}

/*
 * Sorts on enough leading bits to tell most keys apart.  Then it scans for keys that are still out
 * of order, and sorts each run of equal leading bits that has one.
 */
HWC_INLINE void
NAME(sort_by_counting)(KEY *keys, size_t n, const Survey *survey, Work *work)
{
	int varying = survey->high_bit - survey->low_bit;
	int bits = hwc_bit_width(n) + SPARE_BITS;
	KEY min = (KEY) survey->min;
	int shift;

	/* If only a few bits would be left over, sorting on them too is cheaper than that scan. */
	if (varying <= bits + SPARE_BITS)
		bits = varying;
	bits = min_int(bits, 2 * MAX_DIGIT_BITS);
	shift = survey->high_bit - bits;
	NAME(count_digits)(keys, n, min, shift, bits, work->scratch);
	if (bits == varying)
		return;

	for (size_t i = NAME(next_descent)(keys, 1, n); i < n; i = NAME(next_descent)(keys, i, n))
	{
		KEY prefix = (KEY) (keys[i] - min) >> shift;
		size_t first = i - 1;

		while (first > 0 && (KEY) (keys[first - 1] - min) >> shift == prefix)
			first--;
		while (i < n && (KEY) (keys[i] - min) >> shift == prefix)
			i++;
		if (i - first == 2)
		{
			KEY key = keys[first];

			keys[first] = keys[first + 1];
			keys[first + 1] = key;
		}
		else
			NAME(sort_range)(keys + first, i - first, work);
	}
}

HWC_INLINE void
NAME(sort_large)(KEY *keys, size_t n, Work *work)
{
	Survey survey = NAME(survey)(keys, n, work);

	if (!survey.falls)
		return;
	if (!survey.rises)
		NAME(reverse)(keys, n, work);
	else if (n * sizeof(KEY) > HWC_SORT_MAX_SCRATCH)
		NAME(sort_by_partitioning)(keys, n, &survey, work);
	else
		NAME(sort_by_counting)(keys, n, &survey, work);
}

static __attribute__((noinline)) void
NAME(sort_large_portable)(KEY *keys, size_t n, Work *work)
{
	NAME(sort_large)(keys, n, work);
}

#ifdef HWC_HAVE_AVX2
static HWC_TARGET_AVX2 void
NAME(sort_large_avx2)(KEY *keys, size_t n, Work *work)
{
	NAME(sort_large)(keys, n, work);
}
#endif

static void
NAME(sort_range)(KEY *keys, size_t n, Work *work)
{
	if (n <= HWC_SORT_SMALL_KEYS)
		NAME(sort_small)(keys, n);
#ifdef HWC_HAVE_AVX2
	else if (hwc_simd == HWC_SIMD_AVX2)
		NAME(sort_large_avx2)(keys, n, work);
#endif
	else
		NAME(sort_large_portable)(keys, n, work);
}

void
NAME(hwc_sort)(KEY *keys, size_t n, void *scratch, HwcSortPoll poll)
{
	Work work = {.scratch = scratch, .poll = poll};

	NAME(sort_range)(keys, n, &work);
}

#undef BLOCK_KEYS
#undef KEY
#undef NAME
