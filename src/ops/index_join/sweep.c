/*
 * sweep.c
 *	  Finds the outer rows that may match each row of the inner table's scan.
 */
#include "postgres.h"

#include "inspect/inspect.h"
#include "ops/index_join/index_join.h"
#include "ops/index_join/sweep.h"

HwcInnerSweep *
hwc_inner_sweep_create(HwcInnerPass *pass)
{
	const HwcPassPlan *plan = &hwc_index_join_plan(pass->join)->pass;
	HwcInnerSweep *sweep = palloc0(sizeof(HwcInnerSweep));

	sweep->pass = pass;
	sweep->search = hwc_pass_search(plan, OUTER_VAR, NULL);
	sweep->searched = hwc_attributes_of((Node *) list_make2(plan->terms, plan->arms), OUTER_VAR);
	hwc_scratch_init(&sweep->scratch);
	return sweep;
}

void
hwc_inner_sweep_begin(HwcInnerSweep *sweep, const HwcBatch *outer, int first)
{
	int n = outer->nrows - first;
	HwcColumn *columns;

	hwc_scratch_reset(&sweep->scratch);
	columns = hwc_scratch_array(&sweep->scratch, HwcColumn, bms_prev_member(sweep->searched, -1));
	for (int a = -1; (a = bms_next_member(sweep->searched, a)) >= 0;)
		columns[a - 1] =
			hwc_column_gather(&outer->columns[a - 1], hwc_all_rows + first, n, &sweep->scratch);
	hwc_search_begin_build(sweep->search, n);
	hwc_search_add(sweep->search, columns, n);
	hwc_search_end_build(sweep->search);
	sweep->first = first;
	sweep->inner = NULL;
	hwc_inner_pass_rewind(sweep->pass);
}

int
hwc_inner_sweep_next(HwcInnerSweep *sweep, HwcRowNumber *owners, uint32 *rows)
{
	HwcRowNumber probes[HWC_BATCH_ROWS];
	int n = sweep->inner ? hwc_search_next(sweep->search, HWC_BATCH_ROWS, probes, rows) : 0;

	while (n == 0 && (sweep->inner = hwc_node_next_batch(sweep->pass->scan, true)) != NULL)
	{
		hwc_search_probe(sweep->search, sweep->inner->columns, sweep->inner->nrows);
		n = hwc_search_next(sweep->search, HWC_BATCH_ROWS, probes, rows);
	}
	for (int i = 0; i < n; i++)
	{
		owners[i] = (HwcRowNumber) (sweep->first + rows[i]);
		rows[i] = probes[i];
	}
	return n;
}
