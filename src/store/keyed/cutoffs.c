/*
 * cutoffs.c
 *	  Keeps each key's best ranks in a hash table that never grows.
 */
#include "postgres.h"

#include "kernel/hash.h"
#include "store/keyed/cutoffs.h"
#include "vector/keys.h"

/* A slot whose best rank is this is free. */
#define NO_RANK PG_INT64_MAX

/* A key tries so many slots in a row.  The table has that many more than hash values lead to. */
#define MAX_TRIES 8

HwcKeyCutoffs *
hwc_key_cutoffs_create(int wanted, bool descending, int nkeys, Size memory)
{
	Size slot_size = sizeof(int64) * (wanted + 1);
	Size nslots = Max(Min(2 * (Size) nkeys, memory / slot_size), 1);
	HwcKeyCutoffs *cutoffs = palloc(sizeof(HwcKeyCutoffs) + slot_size * (nslots + MAX_TRIES));

	*cutoffs = (HwcKeyCutoffs){.wanted = wanted,
							   .flip = descending ? -1 : 0,
							   .seed = hwc_hash_seed(),
							   .nslots = (uint32) nslots,
							   .slots = (int64 *) (cutoffs + 1)};
	for (Size i = 0; i < (wanted + 1) * (nslots + MAX_TRIES); i++)
		cutoffs->slots[i] = NO_RANK;
	return cutoffs;
}

/* The key's slot, or a free one for it, or NULL. */
static inline int64 *
slot_for(const HwcKeyCutoffs *cutoffs, uint64 code)
{
	Size first = (hwc_hash_mix(cutoffs->seed, code) >> 32) * cutoffs->nslots >> 32;
	int64 *slot = cutoffs->slots + first * (cutoffs->wanted + 1);

	for (int tries = 0; tries < MAX_TRIES; tries++, slot += cutoffs->wanted + 1)
		if (slot[0] == (int64) code || slot[1] == NO_RANK)
			return slot;
	return NULL;
}

void
hwc_key_cutoffs_count(HwcKeyCutoffs *cutoffs, const uint64 *codes, const HwcColumn *values,
					  const HwcRowNumber *rows, int n)
{
	for (int i = 0; i < n; i++)
	{
		int64 *slot = slot_for(cutoffs, codes[rows[i]]);

		if (slot == NULL || hwc_is_null(values, rows[i]))
			continue;
		slot[0] = (int64) codes[rows[i]];
		hwc_note_rank(slot + 1, cutoffs->wanted, (int64) values->values[rows[i]] ^ cutoffs->flip);
	}
}

int
hwc_key_cutoffs_select(const HwcKeyCutoffs *cutoffs, const uint64 *codes, const HwcColumn *values,
					   HwcRowNumber *rows, int n)
{
	int kept = 0;

	for (int i = 0; i < n; i++)
	{
		HwcRowNumber row = rows[i];
		const int64 *slot = slot_for(cutoffs, codes[row]);

		rows[kept] = row;
		kept += slot == NULL || hwc_is_null(values, row) ||
				((int64) values->values[row] ^ cutoffs->flip) <= slot[cutoffs->wanted];
	}
	return kept;
}
