/*
 * key_filters.c
 *	  Decides when, and in which order, a stage's key filters run.
 *
 * Whatever runs first has all rows to work on, but can take them as vectors.  Which order is faster
 * thus depends on too much to be predicted.  So now and then a trial runs the filters before the
 * conditions in one batch and after them in the next, and the order that wins most pairs stays.
 *
 * A filter may be in several stages, and removes another share of the rows in each.  So it is here
 * that its effect is judged.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "expr/key_exprs.h"
#include "expr/key_filters.h"
#include "machine/clock.h"
#include "vector/cutoff.h"
#include "vector/key_filter.h"
#include "vector/stored.h"

/* Rows over which a filter has to prove itself, and the share it must drop. */
#define WINDOW_ROWS 8192
#define MIN_REMOVED_SHARE 0.3

/* Behind a selective filter few rows arrive, so fewer than a window's decide the order. */
#define MIN_JUDGED_ROWS 256

/*
 * A filter that drops too little is paused, for ever longer, and not given up.  A table in key
 * order has one stretch in which all rows match, and after that the filter pays again.
 */
#define MAX_UNTESTED_ROWS ((int64) 32 * WINDOW_ROWS)

/* How many times as long as a bitmap it takes to ask a Bloom filter, or to compute a key. */
#define BLOOM_COST 5
#define EXPRESSION_COST 5

#define TRIAL_PAIRS 3

/* Batches between trials; twice as many each time that the order stays. */
#define SHORTEST_PAUSE 32
#define LONGEST_PAUSE 512

/* In a smaller batch, reading the clock would take a noticeable share of the time. */
#define MIN_TIMED_ROWS 32

/* A filter overtakes another only if it is this much better, so that noise moves nothing. */
#define MIN_ADVANTAGE 1.2

/* Testing every row with vector instructions is as fast as testing one in so many. */
#define SPARSE_ROWS 4

/* What a filter has achieved since it got its keys */
typedef struct Effect
{
	uint64 generation; /* of those */
	int64 seen;		   /* in the current window */
	int64 removed;
	double removed_share;
	int64 untested_rows; /* that are still to be let through, since too few were dropped */
	int64 last_untested_rows;
} Effect;

typedef struct Member
{
	HwcKeyFilter *filter;
	int *columns;
	bool may_lead;
	bool is_signed; /* are the first column's order keys its values? */
	bool is_due;	/* has it yet to see the current batch? */
	Effect effect;
} Member;

struct HwcKeyFilters
{
	List *members;
	bool has_conditions;
	bool leads;
	const Member *has_selected; /* the one that listed the rows of the coming batch, if any */

	int trial_batches; /* so far; the filters lead in the even ones */
	int wins;		   /* of leading */
	int pause;
	int pause_length;
	int64 start; /* of the batch that is being timed, or 0 */
	double leading_ns_per_row;

	HwcScratch scratch;
};

HwcKeyFilters *
hwc_key_filters_create(bool has_conditions)
{
	HwcKeyFilters *filters = palloc0(sizeof(HwcKeyFilters));

	filters->has_conditions = has_conditions;
	filters->leads = true;
	hwc_scratch_init(&filters->scratch);
	return filters;
}

void
hwc_key_filters_add(HwcKeyFilters *filters, HwcKeyFilter *filter, const HwcProgram *program,
					List *keys, bool harmless)
{
	Member *member = palloc(sizeof(Member));
	const HwcType *type = hwc_type(getBaseType(exprType(linitial(keys))));
	ListCell *cell;

	*member = (Member){.filter = filter,
					   .columns = palloc(sizeof(int) * list_length(keys)),
					   .may_lead = filter->exprs == NULL && (harmless || !filters->has_conditions),
					   .is_signed = type->kind == HWC_KIND_SIGNED && hwc_has_order_keys(type)};
	foreach(cell, keys)
		member->columns[foreach_current_index(cell)] =
			bms_singleton_member(hwc_program_columns(program, lfirst(cell)));
	filters->members = lappend(filters->members, member);
}

HwcKeyFilter *
hwc_key_filters_next_listable(const HwcKeyFilters *filters, int *position, const int **columns)
{
	while (*position < list_length(filters->members))
	{
		const Member *member = list_nth(filters->members, (*position)++);

		if (member->filter->list_keys && member->may_lead)
		{
			*columns = member->columns;
			return member->filter;
		}
	}
	return NULL;
}

bool
hwc_key_filters_exclude(HwcKeyFilters *filters, HwcBatch *batch)
{
	ListCell *cell;

	if (batch->peek == NULL)
		return false;
	foreach(cell, filters->members)
	{
		const Member *member = lfirst(cell);
		HwcKeyFilter *filter = member->filter;
		const HwcStoredColumn *stored;

		if (!filter->active || filter->bloom || !member->may_lead ||
			!(member->is_signed || filter->cutoff))
			continue;
		stored = batch->peek(batch, member->columns[0]);
		if (stored &&
			(filter->cutoff ? hwc_cutoff_excludes(filter->cutoff, stored)
							: !hwc_key_bitmap_overlaps(&filter->integers, stored->bounds.min,
													   stored->bounds.max)))
		{
			filter->removed += batch->nrows;
			return true;
		}
	}
	return false;
}

static bool
is_running(Member *member)
{
	if (member->effect.generation != member->filter->generation)
		member->effect = (Effect){.generation = member->filter->generation};
	return member->filter->active && member->effect.untested_rows <= 0;
}

/* Notes that the filter has kept "count" of n rows, and returns that. */
static int
observe(Member *member, int n, int count)
{
	Effect *effect = &member->effect;

	effect->seen += n;
	effect->removed += n - count;
	if (effect->seen >= MIN_JUDGED_ROWS)
		effect->removed_share = (double) effect->removed / (double) effect->seen;
	if (effect->seen >= WINDOW_ROWS)
	{
		effect->untested_rows = effect->last_untested_rows =
			effect->removed_share >= MIN_REMOVED_SHARE
				? 0
				: Min(2 * effect->last_untested_rows + WINDOW_ROWS, MAX_UNTESTED_ROWS);
		effect->seen = effect->removed = 0;
	}
	return count;
}

/* Do the bounds lie within a filter that is a mere range? */
static bool
passes_all(const Member *member, const HwcStoredColumn *stored)
{
	const HwcKeyBitmap *set = &member->filter->integers;

	return member->is_signed && set->words == NULL && stored->bounds.min >= set->min &&
		   stored->bounds.max <= set->max;
}

bool
hwc_key_filters_select(HwcKeyFilters *filters, HwcBatch *batch, const bool *flags, int *n,
					   HwcRowNumber *kept)
{
	ListCell *cell;

	if (*n * SPARSE_ROWS < batch->nrows)
		return false;
	foreach(cell, filters->members)
	{
		Member *member = lfirst(cell);
		HwcKeyFilter *filter = member->filter;
		const HwcStoredColumn *stored;

		if (!is_running(member) || filter->bloom || filter->cutoff || !member->may_lead)
			continue;
		stored = batch->peek(batch, member->columns[0]);
		if (stored == NULL || stored->form != HWC_STORED_VALUE || passes_all(member, stored))
			continue;
		*n = observe(
			member, *n,
			hwc_key_filter_apply_flagged(filter, stored->integers, flags, batch->nrows, *n, kept));
		filters->has_selected = *n > 0 ? member : NULL;
		return true;
	}
	return false;
}

/* The share of rows that a filter removes, for a given amount of time. */
static double
merit_of(const Member *member)
{
	const HwcKeyFilter *filter = member->filter;

	return member->effect.removed_share /
		   ((filter->bloom ? BLOOM_COST : 1) + (filter->exprs ? EXPRESSION_COST : 0));
}

/* Moves each filter up by one place at most, which is enough to sort them over a few batches. */
static void
improve_order(List *members)
{
	for (int m = 1; m < list_length(members); m++)
	{
		Member *ahead = list_nth(members, m - 1);
		Member *behind = list_nth(members, m);

		if (merit_of(behind) > MIN_ADVANTAGE * merit_of(ahead))
		{
			lfirst(list_nth_cell(members, m - 1)) = behind;
			lfirst(list_nth_cell(members, m)) = ahead;
		}
	}
}

static bool
leads_in_batch(HwcKeyFilters *filters, int nrows)
{
	if (nrows < MIN_TIMED_ROWS)
		return filters->leads;
	if (filters->pause > 0)
	{
		filters->pause--;
		return filters->leads;
	}
	filters->start = hwc_now();
	return filters->trial_batches % 2 == 0;
}

static void
end_timed_batch(HwcKeyFilters *filters, int nrows)
{
	double ns_per_row = (double) (hwc_now() - filters->start) / nrows;
	bool leads;

	filters->start = 0;
	if (filters->trial_batches++ % 2 == 0)
		filters->leading_ns_per_row = ns_per_row;
	else
		filters->wins += filters->leading_ns_per_row < ns_per_row;
	if (filters->trial_batches < 2 * TRIAL_PAIRS)
		return;

	leads = 2 * filters->wins > TRIAL_PAIRS;
	filters->pause_length = leads == filters->leads ? 2 * filters->pause_length : 0;
	filters->pause_length = Min(Max(filters->pause_length, SHORTEST_PAUSE), LONGEST_PAUSE);
	filters->pause = filters->pause_length;
	filters->leads = leads;
	filters->trial_batches = filters->wins = 0;
}

static int
apply(Member *member, HwcBatch *batch, const HwcRowNumber *rows, int n, bool are_final,
	  HwcRowNumber *kept, HwcScratch *scratch)
{
	hwc_scratch_reset(scratch);
	if (member->filter->exprs)
		return hwc_key_exprs_apply(member->filter, batch, member->columns, rows, n, kept, scratch);
	return hwc_key_filter_apply(member->filter, batch, member->columns, rows, n, are_final, kept,
								scratch);
}

static int
apply_due(HwcKeyFilters *filters, HwcBatch *batch, const HwcRowNumber *rows, int n,
		  HwcRowNumber *kept, bool leading)
{
	HwcRowNumber left[HWC_BATCH_ROWS];
	int count = n;
	ListCell *cell;

	foreach(cell, filters->members)
	{
		Member *member = lfirst(cell);

		if (count == 0 || !member->is_due || !member->filter->active ||
			(leading && !member->may_lead))
			continue;
		count = observe(member, count,
						apply(member, batch, count < n ? left : rows, count, !leading, left,
							  &filters->scratch));

		/* A cutoff can drop more rows once it is known which pass the conditions. */
		member->is_due = !leading || member->filter->cutoff != NULL;
	}
	if (count < n)
		memcpy(kept, left, sizeof(HwcRowNumber) * count);
	return count;
}

int
hwc_key_filters_before(HwcKeyFilters *filters, HwcBatch *batch, const HwcRowNumber *rows, int n,
					   HwcRowNumber *kept)
{
	bool has_choice = false;
	ListCell *cell;

	filters->start = 0;
	improve_order(filters->members);
	foreach(cell, filters->members)
	{
		Member *member = lfirst(cell);

		member->is_due = is_running(member) && member != filters->has_selected;
		if (member->effect.untested_rows > 0)
			member->effect.untested_rows -= n;
		has_choice |= member->is_due && member->may_lead && filters->has_conditions;
	}
	filters->has_selected = NULL;
	if (!has_choice || !leads_in_batch(filters, n))
		return n;

	n = apply_due(filters, batch, rows, n, kept, true);
	if (n == 0 && filters->start != 0)
		end_timed_batch(filters, batch->nrows);
	return n;
}

int
hwc_key_filters_after(HwcKeyFilters *filters, HwcBatch *batch, const HwcRowNumber *rows, int n,
					  HwcRowNumber *kept)
{
	n = apply_due(filters, batch, rows, n, kept, false);
	if (filters->start != 0)
		end_timed_batch(filters, batch->nrows);
	return n;
}
