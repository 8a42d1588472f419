/*
 * probe.c
 *	  Joins some outer rows with inner rows that are all in memory, in the outer rows' order.
 */
#include "postgres.h"

#include "ops/loop_join/state.h"

/* Rows that stop at their first match get so many times more candidates in each round. */
#define ROUND_FACTOR 8

void
hwc_loop_probe_init(HwcLoopJoin *join, HwcSearchOrder order)
{
	HwcLoopProbe *probe = &join->probe;

	hwc_matcher_init(&probe->matcher, &join->conditions, HWC_INNER, order);
	probe->matcher.matched = probe->matched;
	probe->matcher.ncandidates = probe->ncandidates;
	probe->fields = palloc(sizeof(HwcColumn) * join->sides[HWC_OUTER].nfields);
	hwc_scratch_init(&probe->scratch);
}

bool
hwc_loop_probe_load(HwcLoopJoin *join)
{
	HwcMatcher *matcher = &join->probe.matcher;
	Size limit = HWC_LOOP_PROBE_MEMORY(join);
	const HwcBatch *batch;

	if ((Size) join->inner.spool.end_offset > limit)
		return false;
	hwc_inner_rewind(&join->inner);
	while ((batch = hwc_inner_next(&join->inner, true)) != NULL)
		if (hwc_matcher_add(matcher, batch->columns, 0, batch->nrows, limit) < batch->nrows)
			break;
	hwc_loop_note_memory(join, 0);
	if (batch != NULL)
	{
		hwc_matcher_clear(matcher);
		return false;
	}
	hwc_matcher_seal(matcher);
	return join->probe.is_loaded = true;
}

void
hwc_loop_probe_begin(HwcLoopJoin *join, int first, int n)
{
	HwcLoopProbe *probe = &join->probe;

	hwc_scratch_reset(&probe->scratch);
	for (int f = 0; f < join->sides[HWC_OUTER].nfields; f++)
		probe->fields[f] =
			hwc_column_gather(&join->outer->columns[f], hwc_all_rows + first, n, &probe->scratch);
	probe->nrows = n;
	probe->nsettled = probe->nready = probe->nreturned = 0;
	probe->is_finished = false;
	memset(probe->matched, false, n);
	hwc_matcher_probe(&probe->matcher, probe->fields, n);
}

static inline void
add_result(HwcLoopProbe *probe, int outer_row, uint32 inner_row)
{
	probe->outer_rows[probe->nready] = (HwcRowNumber) outer_row;
	probe->inner_rows[probe->nready++] = inner_row;
}

/* The rows before "end" will find no further match, so those that have none get NULLs. */
static void
settle_rows(HwcLoopProbe *probe, int end)
{
	for (; probe->nsettled < end; probe->nsettled++)
		if (!probe->matched[probe->nsettled])
			add_result(probe, probe->nsettled, probe->matcher.nrows);
}

/* Trying one candidate of each row first, and then ever more, leaves most pairs unevaluated. */
static void
find_first_matches(HwcLoopJoin *join, bool eager)
{
	HwcLoopProbe *probe = &join->probe;
	const HwcLoopConditions *found = &join->conditions;
	HwcRowNumber open[HWC_BATCH_ROWS];
	int nopen = probe->nrows;

	memcpy(open, hwc_all_rows, sizeof(HwcRowNumber) * nopen);
	for (uint32 most = 1; nopen > 0;
		 most = most < HWC_BATCH_ROWS / ROUND_FACTOR ? most * ROUND_FACTOR : PG_UINT32_MAX)
	{
		int ntried = nopen;

		memset(probe->ncandidates, 0, sizeof(uint32) * probe->nrows);
		hwc_search_restart(probe->matcher.search, open, nopen, most);
		while (hwc_matcher_next(&probe->matcher, eager))
			for (int m = 0; m < found->nmatches; m++)
				probe->match_of[found->match_probes[m]] = found->match_rows[m];

		nopen = 0;
		for (int i = 0; i < ntried; i++)
			if (!probe->matched[open[i]] && probe->ncandidates[open[i]] == most)
				open[nopen++] = open[i];
	}

	for (int row = 0; row < probe->nrows; row++)
		if (probe->matched[row] ? join->rules.emit_pairs || join->rules.emit_matched_outer
								: join->rules.fill_outer)
			add_result(probe, row,
					   probe->matched[row] ? probe->match_of[row] : probe->matcher.nrows);
	probe->is_finished = true;
}

/* Returns the next matches if they need no unmatched rows between them, or else lists them all. */
static HwcBatch *
find_all_matches(HwcLoopJoin *join, bool eager)
{
	HwcLoopProbe *probe = &join->probe;
	const HwcLoopConditions *found = &join->conditions;

	probe->is_finished = !hwc_matcher_next(&probe->matcher, eager);
	if (!join->rules.fill_outer)
		return found->nmatches > 0 ? hwc_matcher_result(&probe->matcher, &join->result) : NULL;
	for (int m = 0; m < found->nmatches; m++)
	{
		settle_rows(probe, found->match_probes[m]);
		add_result(probe, found->match_probes[m], found->match_rows[m]);
	}
	if (probe->is_finished)
		settle_rows(probe, probe->nrows);
	return NULL;
}

HwcBatch *
hwc_loop_probe_next(HwcLoopJoin *join, bool eager)
{
	HwcLoopProbe *probe = &join->probe;
	HwcBatch *batch;
	int first;

	while (probe->nreturned == probe->nready)
	{
		probe->nreturned = probe->nready = 0;
		if (probe->is_finished)
			return NULL;
		if (join->conditions.single_match)
			find_first_matches(join, eager);
		else if ((batch = find_all_matches(join, eager)) != NULL)
			return batch;
	}
	first = probe->nreturned;
	probe->nreturned = Min(probe->nready, first + HWC_BATCH_ROWS);
	return hwc_pairs_set(
		&join->result, HWC_OUTER,
		(HwcPairHalf){.fields = probe->fields, .rows = probe->outer_rows + first},
		(HwcPairHalf){.kept = &probe->matcher.kept, .numbers = probe->inner_rows + first},
		probe->nreturned - first);
}
