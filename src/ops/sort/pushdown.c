/*
 * pushdown.c
 *	  Sends a sort's cutoff down as a key filter, which reaches scans through Appends and joins.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "ops/sort/pushdown.h"
#include "vector/cutoff.h"
#include "vector/key_filter.h"

struct HwcSortPushdown
{
	HwcKeyFilter filter;
	HwcCutoff cutoff;
	bool is_last_filter;	 /* does every row that it lets through reach the sort? */
	HwcSharedCutoff *shared; /* or NULL */
};

HwcSortPushdown *
hwc_sort_push_cutoff(HwcInput *input, Var *key)
{
	HwcSortPushdown *pushdown = palloc(sizeof(HwcSortPushdown));

	*pushdown = (HwcSortPushdown){.cutoff = {.type = hwc_type(getBaseType(key->vartype)),
											 .storage = hwc_storage_of(key->vartype)}};
	hwc_key_filter_init(&pushdown->filter, (HwcJoinKeys){0});
	pushdown->filter.stays_local = true;
	pushdown->filter.cutoff = &pushdown->cutoff;
	if (!hwc_input_push_filter(input, &pushdown->filter, list_make1(key)))
		return NULL;
	hwc_cutoff_init(&pushdown->cutoff);

	/* A join may drop rows after its child has filtered them, and so may a foreign scan. */
	pushdown->is_last_filter = !pushdown->filter.was_passed_on && input->sources == NIL;
	return pushdown;
}

void
hwc_sort_pushdown_start(HwcSortPushdown *pushdown, HwcSorter *sorter, int64 bound)
{
	HwcSortKeys *keys = hwc_sorter_keys(sorter);
	HwcCutoff *cutoff = &pushdown->cutoff;

	cutoff->comparator = &keys->keys[0].comparator;
	cutoff->kind = keys->keys[0].natural_kind;
	cutoff->keeps_ties = keys->count > 1;
	cutoff->rows = pushdown->is_last_filter && bound > 0 ? bound : 0;
	cutoff->is_set = false;
	hwc_key_filter_clear(&pushdown->filter);

	/* A batch's own rows can rule out others before the sort has seen any. */
	pushdown->filter.active = cutoff->rows > 0 && cutoff->rows < HWC_BATCH_ROWS;
}

void
hwc_shared_cutoff_reset(HwcSharedCutoff *shared)
{
	pg_atomic_init_u64(&shared->value, 0);
	pg_atomic_init_u32(&shared->is_set, false);
}

void
hwc_sort_pushdown_share(HwcSortPushdown *pushdown, HwcSharedCutoff *shared)
{
	pushdown->shared = shared;
}

static bool
tighten(HwcCutoff *cutoff, Datum value, bool is_null)
{
	if (cutoff->is_set && ApplySortComparator(value, is_null, cutoff->value, cutoff->is_null,
											  cutoff->comparator) >= 0)
		return false;
	hwc_cutoff_set(cutoff, value, is_null);
	return true;
}

static void
trade_cutoffs(HwcSortPushdown *pushdown, HwcColumn own)
{
	HwcSharedCutoff *shared = pushdown->shared;

	if (pg_atomic_read_u32(&shared->is_set))
	{
		pg_read_barrier();
		tighten(&pushdown->cutoff, (Datum) pg_atomic_read_u64(&shared->value), false);
	}
	if (hwc_column_is_set(&own) &&
		tighten(&pushdown->cutoff, own.values[0], hwc_is_null(&own, 0)) && !hwc_is_null(&own, 0))
	{
		pg_atomic_write_u64(&shared->value, own.values[0]);
		pg_write_barrier();
		pg_atomic_write_u32(&shared->is_set, true);
	}
}

void
hwc_sort_pushdown_update(HwcSortPushdown *pushdown, HwcSorter *sorter)
{
	HwcColumn key = hwc_sorter_new_cutoff(sorter);

	if (pushdown->shared != NULL)
		trade_cutoffs(pushdown, key);
	else if (hwc_column_is_set(&key))
		hwc_cutoff_set(&pushdown->cutoff, key.values[0], hwc_is_null(&key, 0));
	else
		return;
	pushdown->filter.active |= pushdown->cutoff.is_set;
}

int64
hwc_sort_pushdown_finish(HwcSortPushdown *pushdown)
{
	int64 removed = pushdown->filter.removed;

	pushdown->filter.removed = 0;
	pushdown->filter.active = false;
	return removed;
}
