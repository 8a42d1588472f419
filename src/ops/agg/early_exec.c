/*
 * early_exec.c
 *	  Runs an early grouping, which groups rows only while that pays.
 *
 * It takes turns between passing rows on, each as a group of its own, and passes that group them.
 * A pass ends when memory is full, so nothing spills.  It is also given up once it has many groups
 * and has merged few rows.  Far more rows than it took are then passed on, before the next pass
 * tries with twice the patience.
 *
 * The first rows are passed on too.  A join may fetch one only to see if there is any, and it
 * learns from the next ones whether to filter the rest.  A phase of a divided grouping does not do
 * that: its worker would wait at a full queue until the leader had read all the rest alone.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "node/explain.h"
#include "ops/agg/early.h"
#include "ops/agg/state.h"

#define FIRST_PASSED_ROWS (2 * HWC_BATCH_ROWS)
#define FIRST_PATIENCE (4 * HWC_BATCH_ROWS)

/* The counts have to fit an integer. */
#define MAX_PASS_ROWS (PG_INT32_MAX - HWC_BATCH_ROWS)

void
hwc_early_start(HwcAgg *agg)
{
	double groups = hwc_agg_plan(&agg->node)->groups;
	bool is_phase = hwc_agg_plan(&agg->node)->phase == HWC_AGG_FIRST_PHASE;
	bool is_promising =
		hwc_early_should_pay(groups, outerPlan(hwc_node_plan(&agg->node))->plan_rows);

	agg->early = (HwcEarlyPace){.rows_to_pass = is_phase ? 0 : FIRST_PASSED_ROWS,
								.patience = Max(FIRST_PATIENCE, is_promising ? 2 * groups : 0)};
}

/* A value is its own sum and its own extreme, and counts as one. */
static HwcColumn
own_total(HwcAgg *agg, const HwcTransition *transition, const HwcBatch *rows)
{
	HwcColumn ones;

	if (transition->kernel != &hwc_count_kernel)
		return rows->columns[transition->args[0]];
	ones = hwc_column_repeat(Int32GetDatum(1), false, rows->nrows, &agg->output.scratch);
	ones.nulls = transition->nargs > 0 ? rows->columns[transition->args[0]].nulls : NULL;
	return ones;
}

HwcBatch *
hwc_early_pass_on(HwcAgg *agg, bool eager)
{
	const HwcBatch *rows = hwc_input_next(&agg->input, eager);
	HwcBatch *groups = &agg->output.batch;

	if (rows == NULL)
		return NULL;
	hwc_scratch_reset(&agg->output.scratch);
	groups->nrows = rows->nrows;
	for (int c = 0; c < agg->grouper.table.nkept; c++)
		groups->columns[list_nth_node(Var, agg->input_exprs, c)->varattno - 1] = rows->columns[c];
	for (int r = 0; r < list_length(agg->aggrefs); r++)
		groups->columns[agg->child_columns + r] = own_total(agg, agg->results[r].transition, rows);

	agg->early.rows_to_pass -= rows->nrows;
	agg->node.stats.sums[HWC_AGG_STAT_PASSED_ROWS] += rows->nrows;
	return groups;
}

void
hwc_early_fill(HwcAgg *agg)
{
	HwcEarlyPace *pace = &agg->early;
	HwcGrouper *grouper = &agg->grouper;
	const HwcBatch *batch;
	int64 rows = 0;

	while (rows < MAX_PASS_ROWS && (batch = hwc_input_next(&agg->input, true)) != NULL)
	{
		bool is_full;

		CHECK_FOR_INTERRUPTS();
		hwc_grouper_add(grouper, batch->columns, batch->nrows);
		rows += batch->nrows;
		is_full = hwc_grouper_is_full(grouper);
		if (rows < (int64) HWC_EARLY_MIN_ROWS_PER_GROUP * grouper->table.ngroups &&
			(is_full || grouper->table.ngroups >= pace->patience))
		{
			pace->rows_to_pass = HWC_EARLY_PASSED_PER_WASTED_ROW * rows;
			pace->patience *= 2;
			break;
		}
		if (is_full)
			break;
	}
	agg->node.stats.sums[HWC_AGG_STAT_GROUPED_ROWS] += rows;
	agg->node.stats.sums[HWC_AGG_STAT_EARLY_GROUPS] += grouper->table.ngroups;
}

void
hwc_early_explain(const HwcNodeStats *stats, ExplainState *es)
{
	int64 grouped = stats->sums[HWC_AGG_STAT_GROUPED_ROWS];
	int64 groups = stats->sums[HWC_AGG_STAT_EARLY_GROUPS];
	int64 passed = stats->sums[HWC_AGG_STAT_PASSED_ROWS];
	char *choice = psprintf("merged " INT64_FORMAT " rows into " INT64_FORMAT, grouped, groups);

	if (grouped == 0)
		choice = psprintf("passed " INT64_FORMAT " rows on, which were too few to merge", passed);
	else if (grouped < HWC_EARLY_MIN_ROWS_PER_GROUP * groups)
		choice = psprintf("passed " INT64_FORMAT " rows on, since it had only %s", passed, choice);
	else
		choice = psprintf("%s, and passed " INT64_FORMAT " on", choice, passed);
	ExplainPropertyText("Run-Time Choice", choice, es);
}
