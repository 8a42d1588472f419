/*
 * arm_filters.c
 *	  A Bloom filter of the outer keys for each arm of an OR.
 *
 * A scan's key filters must all pass, and of these only one.  So the pass tests them itself.
 */
#include "postgres.h"

#include "kernel/flags.h"
#include "kernel/hash.h"
#include "ops/index_join/arm_filters.h"
#include "ops/index_join/index_join.h"
#include "vector/key_filter.h"

#define KEYS_PER_BLOOM_WORD 4

typedef struct Arm
{
	HwcKeyFilter filter;
	HwcJoinKeys outer;
	int outer_column;
	int inner_column;
} Arm;

struct HwcArmFilters
{
	HwcScratch scratch;
	int narms;
	Arm arms[FLEXIBLE_ARRAY_MEMBER];
};

static const OpExpr *
first_equality(List *terms)
{
	ListCell *cell;

	foreach(cell, terms)
		if (hwc_term_is_key(lfirst(cell)))
			return lfirst(cell);
	return NULL;
}

static HwcJoinKeys
lone_key(const OpExpr *term, const Var *column)
{
	HwcJoinKeys keys = {
		.nkeys = 1, .keys = palloc(sizeof(HwcKey)), .columns = palloc0(sizeof(int))};

	hwc_key_init_unhashed(keys.keys, term->opno, term->inputcollid, column->vartype);
	return keys;
}

HwcArmFilters *
hwc_arm_filters_create(List *arms)
{
	HwcArmFilters *filters = palloc0(sizeof(HwcArmFilters) + sizeof(Arm) * list_length(arms));
	ListCell *cell;

	foreach(cell, arms)
	{
		const OpExpr *term = first_equality(lfirst(cell));
		Arm *arm = &filters->arms[filters->narms++];

		if (term == NULL)
			return NULL;
		hwc_key_filter_init(&arm->filter, lone_key(term, hwc_term_column(term, INNER_VAR)));
		arm->outer = lone_key(term, hwc_term_column(term, OUTER_VAR));
		arm->inner_column = hwc_term_column(term, INNER_VAR)->varattno - 1;
		arm->outer_column = hwc_term_column(term, OUTER_VAR)->varattno - 1;
	}
	hwc_scratch_init(&filters->scratch);
	return filters;
}

void
hwc_arm_filters_begin(HwcArmFilters *filters, uint32 rows, Size limit)
{
	uint32 words =
		(uint32) Min(rows / KEYS_PER_BLOOM_WORD, limit / filters->narms / sizeof(uint64)) + 1;

	for (Arm *arm = filters->arms; arm < filters->arms + filters->narms; arm++)
	{
		arm->filter.bloom_words = words;
		arm->filter.bloom = MemoryContextAllocExtended(
			filters->scratch.owner, words * sizeof(uint64), MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	}
}

void
hwc_arm_filters_add(HwcArmFilters *filters, const HwcBatch *outer)
{
	uint32 hashes[HWC_BATCH_ROWS];

	for (Arm *arm = filters->arms; arm < filters->arms + filters->narms; arm++)
	{
		HwcColumn keys = outer->columns[arm->outer_column];

		hwc_scratch_reset(&filters->scratch);
		hwc_column_flatten(&keys, outer->nrows, &filters->scratch);
		hwc_join_keys_hash(&arm->outer, &keys, outer->nrows, hashes, &filters->scratch);
		hwc_bloom_add(arm->filter.bloom, arm->filter.bloom_words, hashes, outer->nrows);
	}
}

Size
hwc_arm_filters_memory(const HwcArmFilters *filters)
{
	return sizeof(uint64) * filters->narms * filters->arms->filter.bloom_words;
}

int
hwc_arm_filters_select(HwcArmFilters *filters, HwcBatch *inner, HwcRowNumber *kept)
{
	bool may_match[HWC_BATCH_ROWS];

	memset(may_match, filters->arms->filter.bloom == NULL, inner->nrows);
	for (Arm *arm = filters->arms; arm < filters->arms + filters->narms && arm->filter.bloom; arm++)
	{
		const HwcColumn *keys = &inner->columns[arm->inner_column];
		int n;

		hwc_scratch_reset(&filters->scratch);
		n = hwc_key_filter_apply(&arm->filter, inner, &arm->inner_column, hwc_all_rows,
								 inner->nrows, true, kept, &filters->scratch);
		for (int i = 0; i < n; i++)
			may_match[kept[i]] |= !hwc_is_null(keys, kept[i]);
	}
	return hwc_flags_select(may_match, inner->nrows, kept);
}

void
hwc_arm_filters_clear(HwcArmFilters *filters)
{
	for (Arm *arm = filters->arms; arm < filters->arms + filters->narms; arm++)
	{
		if (arm->filter.bloom)
			pfree(arm->filter.bloom);
		hwc_key_filter_clear(&arm->filter);
	}
	hwc_scratch_release(&filters->scratch);
}
