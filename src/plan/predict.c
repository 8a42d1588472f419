/*
 * predict.c
 *	  Walks a plan to predict its time, and holds the formulas of nodes that only pass rows on.
 *
 * Subplans come last, when it is known how often each is called.  One that is
 * nested in another has the lower number, so they are taken in descending order.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "optimizer/optimizer.h"

#include "exec/agg.h"
#include "exec/index_join.h"
#include "exec/index_scan.h"
#include "exec/input.h"
#include "exec/join.h"
#include "exec/scan.h"
#include "exec/sort.h"
#include "exec/window.h"
#include "plan/inspect.h"
#include "plan/predict_node.h"

/* Setting a node up and ending it take about as long as this many rows. */
#define CORE_SETUP_ROWS 200
#define BATCH_SETUP_ROWS 1000

/* And starting one of hwc's nodes over, this many: a scan, or a node with an input. */
#define SCAN_RESTART_ROWS 20
#define BATCH_RESTART_ROWS 60

/* The planner's guess for a condition that it knows nothing about. */
#define FILTER_SELECTIVITY (1.0 / 3)

/* And for the depth of a recursive query. */
#define RECURSION_STEPS 10

#define MAX_ROWS 1e100

static double predict_node(HwcPredictor *predictor, Plan *plan, HwcRequest request);

static bool
is_batched(const Plan *plan)
{
	return IsA(plan, CustomScan) &&
		   ((const CustomScan *) plan)->methods->CreateCustomScanState == hwc_node_create;
}

static bool
gives_batches(const Plan *plan)
{
	if (IsA(plan, Append) && ((const Append *) plan)->appendplans != NIL)
		return gives_batches(llast(((const Append *) plan)->appendplans));
	return is_batched(plan) || hwc_plan_is_source(plan) || IsA(plan, BitmapIndexScan) ||
		   IsA(plan, BitmapAnd) || IsA(plan, BitmapOr);
}

bool
hwc_takes_key_filter(const Plan *plan)
{
	if (IsA(plan, Append) && ((const Append *) plan)->appendplans != NIL)
		return hwc_takes_key_filter(llast(((const Append *) plan)->appendplans));
	return hwc_plan_is_source(plan) ||
		   (IsA(plan, CustomScan) &&
			((const CustomScan *) plan)->methods == &hwc_scan_methods.plan);
}

HwcRequest
hwc_request(const HwcWork *work, double loops, double fraction)
{
	return (HwcRequest){.loops = Min(loops, MAX_ROWS),
						.fraction = fraction,
						.kept = 1,
						.keys_in_order = work->request.keys_in_order,
						.processes = work->request.processes,
						.cores = work->request.cores};
}

double
hwc_predict_child(HwcWork *work, Plan *child, HwcRequest request)
{
	double rows = predict_node(work->predictor, child, request);
	bool undecided = work->predictor->in_place && list_member_ptr(work->predictor->inputs, child);

	/* An input that is still to be decided on gains from a parent that takes batches. */
	if (undecided && hwc_may_give_batches(child))
		hwc_formula_execute(work->formula, work->batched ? 0 : rows, "rows", HWC_FIG_ROW);
	else if (work->batched && !gives_batches(child))
		hwc_formula_execute(work->formula, rows, "rows into batches", HWC_FIG_ROW);
	return rows;
}

double
hwc_predict_streaming_child(HwcWork *work)
{
	return hwc_predict_child(work, outerPlan(work->plan),
							 hwc_request(work, work->request.loops, work->request.fraction));
}

double
hwc_predict_rebuilds(const HwcWork *work, const Plan *child)
{
	const HwcPrediction *prediction = work->predictor->prediction;
	double rebuilds = work->request.processes;

	if (work->actual && child->plan_node_id < prediction->nnodes)
		return prediction->actuals[child->plan_node_id].loops;
	for (int p = -1; (p = bms_next_member(child->extParam, p)) >= 0;)
		rebuilds = Max(rebuilds, work->predictor->changes[p]);
	return Min(rebuilds, work->request.loops);
}

double
hwc_predict_examined(const HwcWork *work)
{
	if (work->actual)
		return work->actual->examined;
	return hwc_work_filter(work) == NIL ? work->rows : work->rows / FILTER_SELECTIVITY;
}

static void
predict_limit(HwcWork *work)
{
	Plan *child = outerPlan(work->plan);
	const Limit *limit = (const Limit *) work->plan;
	const Const *offset = (const Const *) limit->limitOffset;
	double wanted = work->plan->plan_rows * work->request.fraction;
	HwcRequest request;

	if (offset != NULL && IsA(offset, Const) && !offset->constisnull)
		wanted += Max((double) DatumGetInt64(offset->constvalue), 0);
	request = hwc_request(work, work->request.loops, hwc_share(wanted, child->plan_rows));
	request.bounded = limit->limitCount != NULL;
	hwc_formula_execute(work->formula, hwc_predict_child(work, child, request), "rows counted",
						HWC_FIG_OPERATOR);
}

/* Comparing neighbours, or the heads of sorted streams. */
static void
compare_rows(HwcWork *work, double rows, double streams)
{
	hwc_formula_execute(work->formula, rows * log2(Max(streams, 2)), "rows compared", HWC_FIG_ROW);
}

static void
predict_gather(HwcWork *work)
{
	bool merges = IsA(work->plan, GatherMerge);
	bool single_copy = !merges && ((Gather *) work->plan)->single_copy;
	int workers =
		merges ? ((GatherMerge *) work->plan)->num_workers : ((Gather *) work->plan)->num_workers;
	HwcRequest request = hwc_request(work, 0, work->request.fraction);
	double leader;
	double rows;

	workers = work->actual ? work->actual->workers : Min(workers, max_parallel_workers);
	leader = workers == 0 || (parallel_leader_participation && !single_copy);
	request.cores = Min(workers + leader, work->formula->figures[HWC_FIG_CORES]);

	/* The planner divided the rows by this. */
	request.processes = workers + (work->actual ? leader : leader * Max(1 - 0.3 * workers, 0));
	request.loops = work->request.loops * request.processes;
	request.bounded = work->request.bounded;
	rows = hwc_predict_child(work, outerPlan(work->plan), request);

	if (workers > 0)
		hwc_formula_add(work->formula, work->request.loops, "launches",
						work->formula->figures[HWC_FIG_WORKER_START], HWC_CAUSE_WAITING);
	hwc_formula_execute(work->formula, rows * workers / request.processes, "rows gathered",
						HWC_FIG_GATHER_ROW);
	if (merges)
		compare_rows(work, rows, request.processes);
}

static void
predict_append(HwcWork *work)
{
	bool merges = IsA(work->plan, MergeAppend);
	List *members =
		merges ? ((MergeAppend *) work->plan)->mergeplans : ((Append *) work->plan)->appendplans;
	double servers = hwc_predict_servers(work, members);
	ListCell *cell;

	foreach(cell, members)
	{
		HwcRequest request = hwc_request(work, work->request.loops, work->request.fraction);

		/* One process runs each member that cannot be divided. */
		if (!merges && work->plan->parallel_aware &&
			foreach_current_index(cell) < ((Append *) work->plan)->first_partial_plan)
			request.loops /= request.processes;
		request.bounded = work->request.bounded;
		request.kept = work->request.kept;
		request.servers = servers;
		hwc_predict_child(work, lfirst(cell), request);
	}
	if (!gives_batches(work->plan))
		hwc_formula_execute(work->formula, work->rows, "rows passed on", HWC_FIG_OPERATOR);
	if (merges)
		compare_rows(work, work->rows, list_length(members));
}

static void
predict_recursive_union(HwcWork *work)
{
	double steps = work->request.loops * RECURSION_STEPS * work->request.fraction;
	double rows = hwc_predict_streaming_child(work);

	work->predictor->changes[((RecursiveUnion *) work->plan)->wtParam] = steps;
	rows += hwc_predict_child(work, innerPlan(work->plan), hwc_request(work, steps, 1));
	hwc_formula_execute(work->formula, rows, "rows stored", HWC_FIG_STORE_ROW);
	if (((RecursiveUnion *) work->plan)->numCols > 0)
		hwc_formula_execute(work->formula, rows, "rows hashed", HWC_FIG_GROUP_ROW);
}

static void
predict_bitmap_combination(HwcWork *work)
{
	List *members = IsA(work->plan, BitmapAnd) ? ((BitmapAnd *) work->plan)->bitmapplans
											   : ((BitmapOr *) work->plan)->bitmapplans;
	ListCell *cell;

	foreach(cell, members)
		hwc_formula_execute(
			work->formula,
			hwc_predict_child(work, lfirst(cell), hwc_request(work, work->request.loops, 1)),
			"entries combined", HWC_FIG_OPERATOR);
}

static void
predict_write(HwcWork *work)
{
	hwc_formula_execute(work->formula, hwc_predict_streaming_child(work), "rows written",
						HWC_FIG_WRITE_ROW);
}

static const HwcLink *
link_of(const HwcWork *work)
{
	const HwcPrediction *prediction = work->predictor->prediction;
	int id = work->plan->plan_node_id;

	return prediction->links && id < prediction->nnodes && prediction->links[id].bandwidth > 0
			   ? &prediction->links[id]
			   : NULL;
}

/* The server works while we receive, and while other shards do, so its rows count only as far as
 * they take longer. */
static void
predict_remote_scan(HwcWork *work)
{
	const HwcLink *link = link_of(work);
	double rows = hwc_predict_examined(work);
	double bytes = work->actual ? work->actual->bytes_received : rows * work->plan->plan_width;
	double scanned = Max(link->work.scanned, 1);
	double row_ns = hwc_predict_server_ns(work, link) / scanned;
	double awaited =
		scanned * work->request.loops * work->request.fraction / Max(work->request.servers, 1);

	hwc_formula_add(work->formula, work->request.loops, "round trips", link->round_trip_ns,
					HWC_CAUSE_WAITING);
	hwc_formula_receive(work->formula, bytes, link->bandwidth);
	hwc_formula_add(work->formula, awaited - bytes / link->bandwidth / row_ns, "rows awaited",
					row_ns, HWC_CAUSE_WAITING);
	hwc_predict_output(work, rows);
}

/* Result, Unique, Subquery Scan and any node that has no formula of its own. */
static void
predict_other(HwcWork *work)
{
	Plan *plan = work->plan;
	List *children = hwc_plan_children(plan);
	double rows = 0;
	ListCell *cell;

	foreach(cell, children)
	{
		HwcRequest request = hwc_request(work, work->request.loops, work->request.fraction);

		request.bounded = work->request.bounded && (IsA(plan, Result) || IsA(plan, SubqueryScan));
		rows += hwc_predict_child(work, *(Plan **) lfirst(cell), request);
	}
	if (IsA(plan, SetOp))
		hwc_formula_execute(work->formula, rows, "rows matched", HWC_FIG_GROUP_ROW);
	else if (IsA(plan, LockRows))
		hwc_formula_execute(work->formula, rows, "rows locked", HWC_FIG_WRITE_ROW);
	else if (children != NIL)
	{
		hwc_formula_execute(work->formula, work->batched ? 0 : rows, "rows read", HWC_FIG_ROW);
		hwc_predict_output(work, rows);
	}
	else if (IsA(plan, ForeignScan) || (IsA(plan, CustomScan) && !work->batched))
		/* All we have is the owner's estimate, in units that price a row at cpu_tuple_cost. */
		hwc_formula_execute(work->formula,
							work->request.loops * plan->total_cost / Max(cpu_tuple_cost, 1e-6) *
								hwc_share(work->rows, work->request.loops * plan->plan_rows),
							"rows' worth of planner cost", HWC_FIG_SCAN_ROW);
	else
	{
		rows = hwc_predict_examined(work);
		hwc_formula_execute(work->formula, rows, "rows read",
							work->batched ? HWC_FIG_BATCH_BUILD_ROW : HWC_FIG_STORE_ROW);
		hwc_predict_output(work, rows);
	}
	list_free(children);
}

typedef void (*Formula)(HwcWork *work);

static Formula
formula_for_custom_scan(const CustomScan *scan)
{
	if (scan->methods == &hwc_scan_methods.plan)
		return hwc_predict_batch_scan;
	if (scan->methods == &hwc_join_methods.plan)
		return hwc_predict_batch_join;
	if (scan->methods == &hwc_sort_methods.plan)
		return hwc_predict_batch_sort;
	if (scan->methods == &hwc_agg_methods.plan)
		return hwc_predict_batch_agg;
	if (scan->methods == &hwc_window_methods.plan)
		return hwc_predict_batch_window;
	if (scan->methods == &hwc_index_scan_methods.plan)
		return hwc_predict_batch_index_scan;
	if (scan->methods == &hwc_bitmap_scan_methods.plan)
		return hwc_predict_bitmap_heap_scan;
	if (scan->methods == &hwc_index_join_methods.plan)
		return hwc_predict_index_join;
	return predict_other;
}

static Formula
formula_for(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_SeqScan:
			return hwc_predict_seq_scan;
		case T_IndexScan:
			return hwc_predict_index_scan;
		case T_IndexOnlyScan:
			return hwc_predict_index_only_scan;
		case T_BitmapIndexScan:
			return hwc_predict_bitmap_index_scan;
		case T_BitmapAnd:
		case T_BitmapOr:
			return predict_bitmap_combination;
		case T_BitmapHeapScan:
			return hwc_predict_bitmap_heap_scan;
		case T_FunctionScan:
			return hwc_predict_function_scan;
		case T_NestLoop:
			return hwc_predict_nested_loop;
		case T_MergeJoin:
			return hwc_predict_merge_join;
		case T_HashJoin:
			return hwc_predict_hash_join;
		case T_Hash:
			return hwc_predict_hash;
		case T_Memoize:
			return hwc_predict_memoize;
		case T_Material:
			return hwc_predict_material;
		case T_Sort:
		case T_IncrementalSort:
			return hwc_predict_sort;
		case T_Agg:
			return hwc_predict_agg;
		case T_WindowAgg:
			return hwc_predict_window;
		case T_Limit:
			return predict_limit;
		case T_Gather:
		case T_GatherMerge:
			return predict_gather;
		case T_Append:
		case T_MergeAppend:
			return predict_append;
		case T_RecursiveUnion:
			return predict_recursive_union;
		case T_ModifyTable:
			return predict_write;
		case T_CustomScan:
			return formula_for_custom_scan((const CustomScan *) plan);
		default:
			return predict_other;
	}
}

static void
request_initplans(HwcWork *work)
{
	HwcPredictor *predictor = work->predictor;
	ListCell *cell;

	foreach(cell, work->plan->initPlan)
	{
		const SubPlan *initplan = lfirst(cell);
		const Plan *plan = list_nth(predictor->statement->subplans, initplan->plan_id - 1);
		double fraction;

		if (plan == NULL)
			continue;
		fraction = initplan->subLinkType == EXISTS_SUBLINK ? hwc_share(1, plan->plan_rows) : 1;
		predictor->subplans[initplan->plan_id - 1] =
			hwc_request(work, hwc_predict_rebuilds(work, plan), fraction);
	}
}

static double
predict_node(HwcPredictor *predictor, Plan *plan, HwcRequest request)
{
	const HwcPrediction *prediction = predictor->prediction;
	int id = plan->plan_node_id;
	HwcNodePrediction *details =
		prediction->nodes && id < prediction->nnodes ? &prediction->nodes[id] : NULL;
	HwcFormula formula;
	HwcWork work = {predictor, plan, request, .formula = details ? &details->formula : &formula};
	double before_ns = predictor->elapsed_ns;
	double elapsed_ns;

	work.rows = Min(request.loops * request.fraction * request.kept * plan->plan_rows, MAX_ROWS);
	if (prediction->actuals && id < prediction->nnodes)
	{
		work.actual = &prediction->actuals[id];
		work.rows = work.actual->rows;
		work.request.loops = work.actual->loops;
	}
	if (stack_is_too_deep() || list_member_ptr(predictor->inputs, plan))
		return work.rows;
	work.batched = is_batched(plan);

	hwc_formula_init(work.formula, prediction->figures);
	hwc_formula_add(work.formula, request.processes, "setup",
					work.formula->figures[HWC_FIG_ROW] *
						(work.batched ? BATCH_SETUP_ROWS : CORE_SETUP_ROWS),
					HWC_CAUSE_EXECUTING);
	if (work.batched && !request.looks_up)
		hwc_formula_add(work.formula, work.request.loops - request.processes, "restarts",
						work.formula->figures[HWC_FIG_ROW] *
							(outerPlan(plan) ? BATCH_RESTART_ROWS : SCAN_RESTART_ROWS),
						HWC_CAUSE_EXECUTING);
	request_initplans(&work);
	if (link_of(&work) && link_of(&work)->is_published)
		hwc_predict_published_scan(&work, link_of(&work));
	else
		(link_of(&work) ? predict_remote_scan : formula_for(plan))(&work);

	elapsed_ns = hwc_formula_ns(work.formula) / request.cores;
	predictor->elapsed_ns += elapsed_ns;
	if (id < predictor->nsurveyed && !predictor->in_place)
		predictor->surveyed[id] =
			(HwcSurveyed){plan, request, work.rows, predictor->elapsed_ns - before_ns};
	if (details)
	{
		details->rows = work.rows;
		details->elapsed_ns = elapsed_ns;
	}
	return work.rows;
}

static void
predict_statement(HwcPredictor *predictor)
{
	PlannedStmt *statement = predictor->statement;
	int nsubplans = list_length(statement->subplans);
	HwcRequest once = {.loops = 1, .fraction = 1, .kept = 1, .processes = 1, .cores = 1};

	predictor->subplans = palloc(sizeof(HwcRequest) * nsubplans);
	predictor->changes = palloc0(sizeof(double) * list_length(statement->paramExecTypes));
	for (int s = 0; s < nsubplans; s++)
	{
		predictor->subplans[s] = once;
		predictor->subplans[s].loops = 0;
	}
	predict_node(predictor, statement->planTree, once);
	for (int s = nsubplans - 1; s >= 0; s--)
		if (list_nth(statement->subplans, s) != NULL)
			predict_node(predictor, list_nth(statement->subplans, s), predictor->subplans[s]);
}

double
hwc_predict(PlannedStmt *statement, const HwcPrediction *prediction)
{
	HwcPredictor predictor = {statement, prediction};

	predict_statement(&predictor);
	return predictor.elapsed_ns;
}

HwcPredictor *
hwc_survey_plan(PlannedStmt *statement)
{
	HwcPredictor *survey = palloc(sizeof(HwcPredictor));
	HwcPrediction *prediction = palloc(sizeof(HwcPrediction));

	*prediction = (HwcPrediction){hwc_figures()};
	*survey = (HwcPredictor){statement, prediction, .nsurveyed = hwc_count_planned_ids(statement)};
	survey->surveyed = palloc0(sizeof(HwcSurveyed) * survey->nsurveyed);
	predict_statement(survey);
	survey->in_place = true;
	return survey;
}

void
hwc_survey_insert(HwcPredictor *survey, Plan *plan, const Plan *child)
{
	plan->plan_node_id = survey->nsurveyed++;
	survey->surveyed = repalloc(survey->surveyed, sizeof(HwcSurveyed) * survey->nsurveyed);
	survey->surveyed[plan->plan_node_id] = survey->surveyed[child->plan_node_id];
}

double
hwc_surveyed_ns(const HwcPredictor *survey, const Plan *plan)
{
	return survey->surveyed[plan->plan_node_id].total_ns;
}

double
hwc_surveyed_loops(const HwcPredictor *survey, const Plan *plan)
{
	return survey->surveyed[plan->plan_node_id].request.loops;
}

bool
hwc_rows_repay_setup(double rows)
{
	const double *figures = hwc_figures()->values;

	return rows * figures[HWC_FIG_STORE_ROW] > 3 * BATCH_SETUP_ROWS * figures[HWC_FIG_ROW];
}

double
hwc_predict_in_place(HwcPredictor *survey, Plan *plan, List *inputs, bool feeds_batches)
{
	const HwcSurveyed *surveyed = &survey->surveyed[plan->plan_node_id];
	HwcRequest request = surveyed->request;
	double row_ns = survey->prediction->figures->values[HWC_FIG_ROW];
	double rows;

	/* The survey did not get this deep. */
	if (request.cores == 0)
		return 0;
	survey->inputs = inputs;
	survey->elapsed_ns = 0;
	if (plan == surveyed->plan && inputs == NIL)
	{
		survey->elapsed_ns = surveyed->total_ns;
		rows = surveyed->rows;
	}
	else
		rows = predict_node(survey, plan, request);

	/* Taking a row from a batch is less work than putting one in. */
	if (is_batched(plan) != feeds_batches)
		survey->elapsed_ns += rows * (feeds_batches ? row_ns : row_ns / 2) / request.cores;
	return survey->elapsed_ns;
}
