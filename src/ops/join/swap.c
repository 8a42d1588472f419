/*
 * swap.c
 *	  Builds a join's table from the outer side, if that proves far smaller than the inner.
 *
 * Each time that a large table has doubled, and when it nears the memory limit, some more outer
 * rows are collected in a second table.  If the outer side ends there, the two sides and their
 * tables change places, and the rest of the plan's inner side gets the key filters.  Either way
 * the rows of the table that is not built are "held", and are the first probes.  Their memory
 * comes off the join's limit until then.
 *
 * The outer rows that are read early miss the key filters, and are packed once more than need be.
 * So only a few are read, unless the estimate too says that the outer side is the smaller.  If the
 * inner side is expected to be most of the work, the first are read before it starts.
 *
 * A join that is rescanned with other inner rows but the same outer ones, as in each iteration of a
 * recursion, also swaps if the outer rows fit in memory.  It then keeps their table.
 *
 * The processes of a shared build could not agree on any of that, so their plan decides.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "ops/join/state.h"

#define FIRST_TRIAL_ROWS 16384

/* Building a table of the outer rows takes about as long as reading them so many times. */
#define REPEATS_TO_KEEP 3

/* The outer rows that are read, as a share of the inner side's and of the memory. */
#define LIKELY_SHARE 4
#define UNLIKELY_SHARE 16

/* None are read while the outer side is expected to scan so many times the inner side's rows. */
#define HOPELESS_RATIO 256

typedef struct HwcJoinSwap
{
	HwcJoinTable held;
	HwcRun unread;		  /* of its rows, while they are probed */
	HwcHashedBatch *rest; /* the side's last batch, if the table had no room for all of it */
	int rest_row;
	Size reserved; /* off the join's table_limit */
	HwcScratch scratch;

	HwcJoinFilters other_filters; /* those of the side that is not probing now */
	bool has_other_filters;
	bool is_given_up;
	bool failed_to_keep;
} HwcJoinSwap;

static HwcJoinSwap *
swap_of(HwcJoin *join)
{
	if (join->swap == NULL)
	{
		join->swap = palloc0(sizeof(HwcJoinSwap));
		hwc_table_init(&join->swap->held, join->outer, false);
		hwc_scratch_init(&join->swap->scratch);
	}
	return join->swap;
}

/* Collects outer rows until there are enough, or they reach the limit.  Did they end first? */
static bool
hold_outer_rows(HwcJoin *join, double enough_rows, Size limit)
{
	HwcJoinSwap *swap = swap_of(join);
	HwcJoinSide *outer = join->outer;
	bool has_ended = false;

	outer->fills_table = true;
	while (!has_ended && swap->rest == NULL && (double) swap->held.contents.size.rows < enough_rows)
	{
		HwcHashedBatch *batch = hwc_join_side_next(outer, true);

		has_ended = batch == NULL;
		if (batch && (swap->rest_row = hwc_table_add(&swap->held, batch, 0, limit)) < batch->nrows)
			swap->rest = batch;
	}
	outer->fills_table = false;
	return has_ended;
}

/* Reads as many outer rows as the table's size justifies.  Are those all? */
static bool
outer_side_ends_soon(HwcJoin *join)
{
	double seen = (double) join->table.contents.size.rows;
	double inner_rows = Max(seen, hwc_join_plan(&join->node)->inner_rows);
	bool is_likely = join->outer->input.child->plan->plan_rows < inner_rows / 2;
	int share = is_likely ? LIKELY_SHARE : UNLIKELY_SHARE;

	if (!is_likely && (hwc_join_filter_is_needed_first(join) ||
					   hwc_join_filter_expected_rows(join) > HOPELESS_RATIO * seen))
		return false;
	return hold_outer_rows(join, Min(seen, inner_rows / share), join->table_limit / share);
}

/* Counts rows by their hashes, so keys that collide count as one. */
static bool
has_frequent_key(const HwcJoinTable *table)
{
	HwcRun run = hwc_table_collected(table);
	uint64 ncounts = table->contents.size.rows;
	uint8 *counts = palloc0(ncounts);
	char *rows[HWC_BATCH_ROWS];
	bool found = false;
	int n;

	while (!found && (n = hwc_run_take(&table->side->layout, &run, rows)) > 0)
	{
		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < n; i++)
			found |=
				++counts[*(const uint32 *) rows[i] * ncounts >> 32] > HWC_MAX_SWAPPED_ROWS_PER_KEY;
	}
	pfree(counts);
	return found;
}

static bool
swap_pays(const HwcJoin *join)
{
	JoinType type = hwc_join_plan(&join->node)->type;

	return (type != JOIN_SEMI && type != JOIN_ANTI) || !has_frequent_key(&join->swap->held);
}

static HwcJoinRules
swapped_rules(const HwcJoin *join)
{
	HwcJoinRules planned = hwc_join_planned_rules(join);

	return (HwcJoinRules){.single_match = planned.emit_inner_once ||
										  (planned.fill_inner && !planned.emit_matches),
						  .emit_matches = planned.emit_matches,
						  .emit_inner_once = hwc_join_plan(&join->node)->type == JOIN_SEMI,
						  .fill_outer = planned.fill_inner,
						  .fill_inner = planned.fill_outer,
						  .is_swapped = true};
}

/* Gives each side the other's part, with its table and its filters. */
static void
exchange_sides(HwcJoin *join, HwcJoinRules rules)
{
	HwcJoinSwap *swap = join->swap;
	HwcJoinSide *side = join->outer;
	HwcJoinTable table = join->table;
	HwcJoinFilters filters = join->filters;

	join->rules = rules;
	join->outer = join->inner;
	join->inner = side;
	join->outer->fills_table = join->inner->skips_hashes = false;
	join->inner->fills_table = true;
	join->inner_reader.layout = &join->inner->layout;
	join->outer_reader.layout = &join->outer->layout;

	join->table = swap->held;
	join->table.tracks_matches = rules.fill_inner || rules.emit_inner_once;
	swap->held = table;
	join->filters = swap->other_filters;
	swap->other_filters = filters;
	hwc_probe_set_outer(&join->probe, rules, join->outer);
}

/* Once for each side, since the nodes below keep their filters. */
static void
push_other_filters(HwcJoin *join, bool is_steady)
{
	if (!join->swap->has_other_filters)
		hwc_join_filter_push(join, is_steady);
	join->swap->has_other_filters = true;
}

void
hwc_join_swap_as_planned(HwcJoin *join)
{
	swap_of(join);
	exchange_sides(join, swapped_rules(join));
	push_other_filters(join, true);
}

/* The inner side has got to "row" of "batch", which is NULL if it has not started. */
static void
swap_sides(HwcJoin *join, HwcHashedBatch *batch, int row)
{
	HwcJoinSwap *swap = join->swap;
	HwcNodeStats *stats = &join->node.stats;
	int64 inner_rows = batch ? (int64) join->table.contents.size.rows + batch->nrows - row : 0;
	int64 outer_rows = (int64) swap->held.contents.size.rows;

	stats->sums[HWC_JOIN_STAT_BUILD_ROWS] += outer_rows - inner_rows;
	stats->maxima[HWC_JOIN_STAT_SWAP] = HWC_SWAP_STAT(inner_rows, outer_rows);

	exchange_sides(join, swapped_rules(join));
	swap->rest = batch;
	swap->rest_row = row;

	/* Filters are steady if the join runs once, and groupings and tables are still to be made. */
	push_other_filters(join, batch == NULL && !join->keeps_outer);
}

/* Readies the held rows for probing. */
static void
reserve_held_rows(HwcJoin *join)
{
	HwcJoinSwap *swap = join->swap;
	Size most = join->table_limit - join->table_limit / LIKELY_SHARE;

	swap->unread = hwc_table_collected(&swap->held);
	swap->reserved = Min(swap->held.contents.size.bytes, most);
	join->table_limit -= swap->reserved;
}

static bool
swap_before_start(HwcJoin *join)
{
	double rows = hwc_join_plan(&join->node)->early_outer_rows;

	if (rows == 0 || !hold_outer_rows(join, rows, join->table_limit / LIKELY_SHARE) ||
		!swap_pays(join))
		return false;
	swap_sides(join, NULL, 0);
	return true;
}

/* Tries to hold all outer rows, in order to keep their table. */
static HwcHashedBatch *
fill_for_keeping(HwcJoin *join)
{
	Size limit = join->table_limit - join->table_limit / LIKELY_SHARE;

	join->keeps_outer = hold_outer_rows(join, INFINITY, limit) && swap_pays(join);
	if (join->keeps_outer)
		swap_sides(join, NULL, 0);
	else
		join->swap->failed_to_keep = true;
	reserve_held_rows(join);
	return join->keeps_outer ? NULL : hwc_join_read_inner(join);
}

static HwcHashedBatch *
fill_with_trials(HwcJoin *join, int *row)
{
	Size limit = join->table_limit - join->table_limit / LIKELY_SHARE;
	HwcHashedBatch *batch = hwc_join_read_inner(join);

	for (uint64 rows = FIRST_TRIAL_ROWS;
		 (batch = hwc_join_fill_table(join, batch, row, limit, rows)) != NULL; rows *= 2)
	{
		if (outer_side_ends_soon(join))
		{
			if (!swap_pays(join))
				break;
			swap_sides(join, batch, *row);
			return NULL;
		}
		if (join->table.contents.size.rows < rows)
			break;
	}
	return batch;
}

/*
 * Starts to fill the table, and returns the batch with the next inner row, at *row.  After a swap
 * the table holds all rows of the new inner side, so there is none.
 */
HwcHashedBatch *
hwc_join_fill_or_swap(HwcJoin *join, int *row)
{
	HwcHashedBatch *batch;

	if (join->swap && join->swap->is_given_up)
		return hwc_join_read_inner(join);
	if (join->outer_repeats >= REPEATS_TO_KEEP && !swap_of(join)->failed_to_keep)
		return fill_for_keeping(join);
	batch = swap_before_start(join) ? NULL : fill_with_trials(join, row);
	if (join->swap)
		reserve_held_rows(join);
	return batch;
}

/* The next batch of the rows that the outer side gave before the table was built, or NULL. */
HwcHashedBatch *
hwc_join_next_held(HwcJoin *join)
{
	HwcJoinSwap *swap = join->swap;
	HwcRowLayout *layout = &join->outer->layout;
	HwcHashedBatch *batch = hwc_hashed_decode(layout, &swap->unread, &swap->scratch);

	if (batch == NULL && swap->rest != NULL)
	{
		batch = hwc_hashed_gather(swap->rest, layout->nfields, hwc_all_rows + swap->rest_row,
								  swap->rest->nrows - swap->rest_row, &swap->scratch);
		swap->rest = NULL;
	}
	else if (batch == NULL && swap->reserved > 0)
		hwc_join_drop_held(join);
	return batch;
}

Size
hwc_join_held_memory(const HwcJoin *join)
{
	return join->swap ? hwc_table_memory(&join->swap->held) : 0;
}

void
hwc_join_drop_held(HwcJoin *join)
{
	HwcJoinSwap *swap = join->swap;

	if (swap == NULL)
		return;
	join->table_limit += swap->reserved;
	swap->reserved = 0;
	swap->unread = (HwcRun){0};
	swap->rest = NULL;
	hwc_table_clear(&swap->held, true);
	hwc_scratch_release(&swap->scratch);
}

/* For a rescan, after the held rows have been dropped.  "for_good" rules out another swap. */
void
hwc_join_swap_back(HwcJoin *join, bool for_good)
{
	hwc_join_filter_drop(join);
	hwc_table_clear(&join->table, true);
	exchange_sides(join, hwc_join_planned_rules(join));
	join->swap->is_given_up = for_good;
	join->keeps_outer = false;
}
