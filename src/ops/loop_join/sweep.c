/*
 * sweep.c
 *	  Joins a chunk of kept outer rows with the inner rows, which pass by a batch at a time.
 *
 * Pairs come in the inner rows' order.  Where the outer rows' order has to be kept, a sorter
 * restores it.  The sorter's rows are the inner fields, followed by the outer row's number above
 * the pair's own.
 *
 * In a Merge Join both sides are sorted.  So the sweep ends with the first batch that goes beyond
 * the chunk's last key, and retires those that end before it.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"

#include "ops/loop_join/state.h"
#include "store/sort/sorter.h"

#define SEQUENCE_BITS 32
#define MIN_SORT_MEMORY ((Size) 32 << 10)

static int
field_of_key(const HwcLoopSide *side, const Expr *key)
{
	while (IsA(key, RelabelType))
		key = ((const RelabelType *) key)->arg;
	return side->field_of[castNode(Var, unconstify(Expr *, key))->varattno - 1];
}

void
hwc_loop_sweep_init(HwcLoopJoin *join)
{
	const HwcLoopJoinPlan *plan = hwc_loop_join_plan(&join->node);
	HwcLoopSweep *sweep = &join->sweep;

	hwc_matcher_init(&sweep->matcher, &join->conditions, HWC_OUTER, HWC_SEARCH_ANY_ORDER);
	hwc_scratch_init(&sweep->scratch);
	sweep->nmerge_keys = list_length(plan->merge.comparators);
	if (sweep->nmerge_keys == 0)
		return;

	hwc_scratch_init(&sweep->bound_scratch);
	sweep->merge_keys = palloc(sizeof(HwcMergeKey) * sweep->nmerge_keys);
	for (int k = 0; k < sweep->nmerge_keys; k++)
	{
		const OpExpr *clause = list_nth(plan->conditions, k);
		HwcMergeKey *key = &sweep->merge_keys[k];

		*key = (HwcMergeKey){.collation = clause->inputcollid,
							 .descending = list_nth_int(plan->merge.descending, k),
							 .nulls_first = list_nth_int(plan->merge.nulls_first, k)};
		for (int side = 0; side < HWC_NUM_SIDES; side++)
			key->fields[side] = field_of_key(&join->sides[side], list_nth(clause->args, side));
		fmgr_info(list_nth_oid(plan->merge.comparators, k), &key->comparator);
	}
}

static void
start_sorter(HwcLoopJoin *join)
{
	HwcLoopSweep *sweep = &join->sweep;

	if (sweep->sorter == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(join->conditions.context);
		const HwcLoopSide *inner = &join->sides[HWC_INNER];
		HwcStorage *types = palloc(sizeof(HwcStorage) * (inner->nfields + 1));
		HwcSortClause clause = {.column = inner->nfields, .ordering_op = Int8LessOperator};

		memcpy(types, inner->types, sizeof(HwcStorage) * inner->nfields);
		types[inner->nfields] = hwc_storage_of(INT8OID);
		sweep->sorter = hwc_sorter_create(&clause, 1, types, inner->nfields + 1);
		MemoryContextSwitchTo(caller);
	}
	sweep->nsorted = 0;
	hwc_sorter_start(sweep->sorter,
					 (HwcSortOptions){.memory = Max(HWC_LOOP_SORT_MEMORY(join), MIN_SORT_MEMORY),
									  .bound = HWC_SORT_UNBOUNDED,
									  .may_reorder_ties = true});
}

/* Sets the merge keys' bounds.  Returns false if every row of the chunk has a NULL key. */
static bool
find_bound(HwcLoopSweep *sweep)
{
	for (uint32 row = sweep->matcher.nrows; row-- > 0;)
	{
		bool has_null = false;

		hwc_scratch_reset(&sweep->bound_scratch);
		for (int k = 0; k < sweep->nmerge_keys && !has_null; k++)
		{
			HwcMergeKey *key = &sweep->merge_keys[k];
			HwcColumn value = hwc_kept_fetch_range(&sweep->matcher.kept, key->fields[HWC_OUTER],
												   row, 1, &sweep->bound_scratch);

			hwc_column_flatten(&value, 1, &sweep->bound_scratch);
			has_null = hwc_is_null(&value, 0);
			key->bound = value.values[0];
		}
		if (!has_null)
			return true;
	}
	return false;
}

/* Does the inner batch's last row come before the bound, with it, or after it? */
static int
compare_with_bound(HwcLoopSweep *sweep, const HwcBatch *batch)
{
	MemoryContext caller;
	int order = 0;

	hwc_scratch_reset(&sweep->scratch);
	caller = MemoryContextSwitchTo(sweep->scratch.context);
	for (int k = 0; k < sweep->nmerge_keys && order == 0; k++)
	{
		HwcMergeKey *key = &sweep->merge_keys[k];
		HwcColumn value = hwc_column_gather(&batch->columns[key->fields[HWC_INNER]],
											hwc_all_rows + batch->nrows - 1, 1, &sweep->scratch);

		hwc_column_flatten(&value, 1, &sweep->scratch);
		if (hwc_is_null(&value, 0))
			order = key->nulls_first ? -1 : 1;
		else
		{
			order = DatumGetInt32(
				FunctionCall2Coll(&key->comparator, key->collation, key->bound, value.values[0]));
			if (!key->descending)
				INVERT_COMPARE_RESULT(order);
		}
	}
	MemoryContextSwitchTo(caller);
	return order;
}

/* Must the sweep go through all inner rows, to return those that never found a match? */
static inline bool
drains_inner(const HwcLoopJoin *join)
{
	return join->sweep.is_last && join->rules.fill_inner;
}

void
hwc_loop_sweep_begin(HwcLoopJoin *join)
{
	HwcLoopSweep *sweep = &join->sweep;
	bool can_match;

	hwc_matcher_seal(&sweep->matcher);
	can_match = sweep->nmerge_keys == 0 || find_bound(sweep);
	sweep->is_last = join->outer_is_finished;
	sweep->phase = can_match || drains_inner(join) ? HWC_SWEEP_NEXT_BATCH : HWC_SWEEP_SETTLING;
	sweep->nsettled = 0;
	sweep->sorts = join->keeps_pairs_in_order && sweep->matcher.nrows > 1;
	if (sweep->sorts)
		start_sorter(join);
	join->inner.discards = sweep->is_last && (!join->was_rescanned || sweep->nmerge_keys > 0);
	hwc_inner_rewind(&join->inner);
}

/* Without "inner_rows", the outer rows are joined with NULLs. */
static void
sort_results(HwcLoopJoin *join, const uint32 *outer_rows, const HwcRowNumber *inner_rows, int n)
{
	HwcLoopSweep *sweep = &join->sweep;
	int nfields = join->sides[HWC_INNER].nfields;
	HwcColumn *columns;
	Datum *places;

	hwc_scratch_reset(&sweep->scratch);
	columns = hwc_scratch_array(&sweep->scratch, HwcColumn, nfields + 1);
	for (int f = 0; f < nfields; f++)
		columns[f] = inner_rows ? hwc_column_gather(&join->inner.batch.columns[f], inner_rows, n,
													&sweep->scratch)
								: hwc_null_column;
	places = hwc_scratch_array(&sweep->scratch, Datum, n);
	for (int i = 0; i < n; i++)
		places[i] = (Datum) outer_rows[i] << SEQUENCE_BITS | (uint32) sweep->nsorted++;
	columns[nfields] = (HwcColumn){.values = places};
	hwc_sorter_add(sweep->sorter, columns, 0, n);
}

static HwcSweepPhase
read_batch(HwcLoopJoin *join, bool eager)
{
	bool reads_all =
		join->rules.fill_inner || (!join->conditions.single_match && join->sweep.nmerge_keys == 0);
	bool is_long =
		hwc_loop_join_plan(&join->node)->inner_harmless && join->inner.nrows >= HWC_LOOP_LAZY_ROWS;
	const HwcBatch *batch = hwc_inner_next(&join->inner, eager && (reads_all || is_long));

	if (batch == NULL)
		return HWC_SWEEP_SETTLING;
	hwc_matcher_probe(&join->sweep.matcher, batch->columns, batch->nrows);
	return HWC_SWEEP_MATCHING;
}

static inline bool
all_are_matched(const HwcLoopJoin *join)
{
	return join->conditions.single_match &&
		   join->sweep.matcher.nmatched == join->sweep.matcher.nrows;
}

/* Chooses the next phase.  Returns the batch's unmatched rows, if they are due. */
static HwcBatch *
finish_batch(HwcLoopJoin *join)
{
	HwcLoopSweep *sweep = &join->sweep;
	const HwcBatch *batch = &join->inner.batch;
	int order = drains_inner(join) ? -1 : compare_with_bound(sweep, batch);
	int n = 0;

	sweep->phase = order > 0 || (all_are_matched(join) && !drains_inner(join))
					   ? HWC_SWEEP_SETTLING
					   : HWC_SWEEP_NEXT_BATCH;
	if (order >= 0)
		return NULL;
	if (join->rules.fill_inner)
		n = hwc_inner_unflagged(&join->inner, sweep->inner_rows);
	hwc_inner_retire(&join->inner);
	if (n == 0)
		return NULL;
	return hwc_pairs_set(&join->result, HWC_INNER,
						 (HwcPairHalf){.fields = batch->columns, .rows = sweep->inner_rows},
						 HWC_NULL_HALF, n);
}

static HwcBatch *
match_batch(HwcLoopJoin *join, bool eager)
{
	HwcLoopSweep *sweep = &join->sweep;
	const HwcLoopConditions *found = &join->conditions;

	if (all_are_matched(join) || !hwc_matcher_next(&sweep->matcher, eager))
		return finish_batch(join);
	if (found->nmatches > 0 && join->rules.fill_inner)
		hwc_inner_flag(&join->inner, found->match_probes, found->nmatches);
	if (found->nmatches == 0 || !join->rules.emit_pairs)
		return NULL;
	if (!sweep->sorts)
		return hwc_matcher_result(&sweep->matcher, &join->result);
	sort_results(join, found->match_rows, found->match_probes, found->nmatches);
	return NULL;
}

/* Lists the next outer rows that are returned without an inner row. */
static int
settle_rows(HwcLoopJoin *join)
{
	HwcLoopSweep *sweep = &join->sweep;
	bool is_returned[] = {
		[false] = join->rules.fill_outer, [true] = join->rules.emit_matched_outer};
	uint32 row = is_returned[false] || is_returned[true] ? sweep->nsettled : sweep->matcher.nrows;
	int n = 0;

	for (; row < sweep->matcher.nrows && n < HWC_BATCH_ROWS; row++)
	{
		sweep->outer_rows[n] = row;
		n += is_returned[sweep->matcher.matched[row]];
	}
	sweep->nsettled = row;
	return n;
}

static HwcBatch *
with_outer_rows(HwcLoopJoin *join, HwcPairHalf inner, int n)
{
	HwcPairHalf outer = {.kept = &join->sweep.matcher.kept, .numbers = join->sweep.outer_rows};

	return hwc_pairs_set(&join->result, HWC_OUTER, outer, inner, n);
}

static void
finish_sorting(HwcLoopJoin *join)
{
	HwcSortReport report;
	int n;

	while ((n = settle_rows(join)) > 0)
		sort_results(join, join->sweep.outer_rows, NULL, n);
	hwc_sorter_finish(join->sweep.sorter);
	report = hwc_sorter_report(join->sweep.sorter);
	hwc_loop_note_memory(join, report.peak_memory);
	join->node.stats.spills += report.runs > 0;
	join->node.stats.disk_bytes += report.disk_bytes;
}

static HwcBatch *
next_sorted(HwcLoopJoin *join)
{
	HwcLoopSweep *sweep = &join->sweep;
	const HwcBatch *batch = hwc_sorter_next(sweep->sorter);
	const Datum *places;

	if (batch == NULL)
		return NULL;
	places = batch->columns[join->sides[HWC_INNER].nfields].values;
	for (int i = 0; i < batch->nrows; i++)
		sweep->outer_rows[i] = places[i] >> SEQUENCE_BITS;
	return with_outer_rows(join, (HwcPairHalf){.fields = batch->columns, .rows = hwc_all_rows},
						   batch->nrows);
}

HwcBatch *
hwc_loop_sweep_next(HwcLoopJoin *join, bool eager)
{
	HwcLoopSweep *sweep = &join->sweep;
	HwcBatch *batch;
	int n;

	for (;;)
		switch (sweep->phase)
		{
			case HWC_SWEEP_NEXT_BATCH:
				sweep->phase = read_batch(join, eager);
				break;
			case HWC_SWEEP_MATCHING:
				if ((batch = match_batch(join, eager)) != NULL)
					return batch;
				break;
			case HWC_SWEEP_SETTLING:
				hwc_loop_note_memory(join, 0);
				if (!sweep->sorts)
					return (n = settle_rows(join)) > 0 ? with_outer_rows(join, HWC_NULL_HALF, n)
													   : NULL;
				finish_sorting(join);
				sweep->phase = HWC_SWEEP_SORTED;
				break;
			case HWC_SWEEP_SORTED:
				return next_sorted(join);
		}
}

void
hwc_loop_sweep_end(HwcLoopJoin *join)
{
	hwc_matcher_clear(&join->sweep.matcher);
	if (join->sweep.sorts)
		hwc_sorter_release(join->sweep.sorter);
	join->sweep.sorts = false;
}
