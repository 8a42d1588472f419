/*
 * scans.c
 *	  The figures that all scans of tables share, and the scans that hwc has no operator for.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/guc.h"

#include "model/walk.h"

typedef struct Columns
{
	Bitmapset *used;
	int last;
} Columns;

static bool
find_columns(Node *node, Columns *columns)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Var))
		return expression_tree_walker(node, find_columns, columns);
	if (((Var *) node)->varattno > 0)
	{
		columns->used = bms_add_member(columns->used, ((Var *) node)->varattno);
		columns->last = Max(columns->last, ((Var *) node)->varattno);
	}
	return false;
}

bool
hwc_returns_whole_tuples(const HwcPredictor *predictor, const Plan *plan)
{
	List *outputs = plan->targetlist;
	ListCell *cell;

	if (IsA(plan, Append) && ((const Append *) plan)->appendplans != NIL)
		return hwc_returns_whole_tuples(predictor, llast(((const Append *) plan)->appendplans));
	if (hwc_is_batched(plan) && ((const Scan *) plan)->scanrelid > 0)
		outputs = ((const CustomScan *) plan)->custom_scan_tlist;
	else if (!IsA(plan, SeqScan) && !IsA(plan, IndexScan) && !IsA(plan, BitmapHeapScan))
		return false;
	foreach(cell, outputs)
	{
		const Var *column = (const Var *) lfirst_node(TargetEntry, cell)->expr;

		if (!IsA(column, Var) || column->varattno != foreach_current_index(cell) + 1)
			return false;
	}
	return list_length(outputs) ==
		   hwc_table_size(predictor, ((const Scan *) plan)->scanrelid).columns;
}

static HwcColumnSpan
span_of(const Columns *columns)
{
	return (HwcColumnSpan){.count = bms_num_members(columns->used), .last = columns->last};
}

void
hwc_predict_tuples(HwcWork *work, double examined)
{
	HwcExtractionFigures tuples = {.batched = work->batched,
								   .examined = examined,
								   .returned = work->rows,
								   .stays_whole =
									   work->request.packed &&
									   hwc_returns_whole_tuples(work->predictor, work->plan)};
	Columns columns = {0};

	find_columns((Node *) hwc_work_filter(work), &columns);
	tuples.filter = span_of(&columns);
	find_columns((Node *) hwc_work_outputs(work), &columns);
	tuples.all = span_of(&columns);
	hwc_cost_extraction(work->formula, &tuples);
	hwc_predict_output(work, examined);
}

static bool
buffers_are_on_huge_pages(void)
{
	const char *status = GetConfigOption("huge_pages_status", true, false);

	return status != NULL && strcmp(status, "on") == 0;
}

HwcScanFigures
hwc_scan_figures(const HwcWork *work)
{
	const HwcRequest *request = &work->request;

	return (HwcScanFigures){.batched = work->batched,
							.looks_up = request->looks_up,
							.loops = request->loops,
							.keys_in_order = request->keys_in_order,
							.processes = request->processes,
							.buffers = NBuffers,
							.faults_buffers =
								request->processes > 1 && !buffers_are_on_huge_pages(),
							.measured = work->actual != NULL,
							.pages_read = work->actual ? work->actual->pages_read : 0,
							.cold_share = work->actual ? work->actual->cold_share : 0};
}

double
hwc_scan_passes(const HwcWork *work)
{
	return work->request.loops / (work->plan->parallel_aware ? work->request.processes : 1);
}

void
hwc_predict_bitmap_index_scan(HwcWork *work)
{
	const BitmapIndexScan *plan = (const BitmapIndexScan *) work->plan;
	HwcRelationSize table = hwc_table_size(work->predictor, plan->scan.scanrelid);
	HwcRelationSize index = hwc_index_size(plan->indexid, &table);
	HwcScanFigures scan = hwc_scan_figures(work);

	hwc_cost_bitmap_index_scan(work->formula, &scan, &index, work->rows);
}

void
hwc_predict_function_scan(HwcWork *work)
{
	double examined = hwc_predict_examined(work);

	/* The function's whole result is stored before the first row is returned. */
	HwcFunctionScanFigures scan = {
		.loops = work->request.loops,
		.stored = work->actual ? examined : examined / Max(work->request.fraction, 1e-9),
		.read = examined,
		.width = work->plan->plan_width,
		.memory = HWC_WORK_MEM_BYTES};

	hwc_predict_expression(work, (Node *) ((FunctionScan *) work->plan)->functions,
						   work->request.loops);
	hwc_cost_function_scan(work->formula, &scan);

	/* Each call makes and frees a tuplestore, which takes about as long as restarting an index. */
	if (hwc_is_for_report(work))
		hwc_formula_execute(work->formula, scan.loops, "restarts", HWC_FIG_INDEX_SEARCH);
	hwc_predict_output(work, examined);
}
