/*
 * predict.c
 *	  Walks a plan to predict its time, with the formula for each kind of node.
 *
 * Subplans come last, when it is known how often each is called.  One that is
 * nested in another has the lower number, so they are taken in descending order.
 */
#include "postgres.h"

#include "jit/jit.h"
#include "miscadmin.h"

#include "inspect/inspect.h"
#include "model/walk.h"
#include "node/input.h"

/* A node shares the last-level cache with the rows that stream past, and with the other nodes. */
#define CACHE_SHARERS 3

bool
hwc_gives_batches(const Plan *plan)
{
	if (IsA(plan, Append) && ((const Append *) plan)->appendplans != NIL)
		return hwc_gives_batches(llast(((const Append *) plan)->appendplans));
	return hwc_is_batched(plan) || hwc_plan_is_source(plan) || IsA(plan, BitmapIndexScan) ||
		   IsA(plan, BitmapAnd) || IsA(plan, BitmapOr);
}

/* Does the node copy or drop its children's rows without taking them apart? */
static bool
leaves_rows_packed(const HwcWork *work)
{
	switch (nodeTag(work->plan))
	{
		case T_Material:
		case T_Memoize:
		case T_ModifyTable:
			return true;
		case T_Append:
		case T_Limit:
			return work->request.packed;
		default:
			return hwc_has_trait(work->plan, HWC_LEAVES_ROWS_PACKED);
	}
}

/* Would one of hwc's nodes need the columns of tuples that core's node only copies? */
static bool
unpacks_for_itself(const HwcWork *work, const Plan *input)
{
	const HwcPredictor *predictor = work->predictor;
	bool is_joined = innerPlan(work->plan) != NULL && input == outerPlan(work->plan);

	return work->batched && !is_joined && input->plan_node_id < predictor->nsurveyed &&
		   predictor->surveyed[input->plan_node_id].request.packed &&
		   hwc_returns_whole_tuples(predictor, input);
}

/* Is the child an input of the node that is being judged, and still to be judged itself? */
static bool
is_undecided(const HwcWork *work, const Plan *child)
{
	return work->predictor->in_place && list_member_ptr(work->predictor->inputs, child);
}

bool
hwc_collects_core_rows(const HwcWork *work, const Plan *child)
{
	return work->batched && !hwc_gives_batches(child) &&
		   !(is_undecided(work, child) && hwc_may_give_batches(child));
}

/* What a report adds for the form in which a child's rows arrive. */
static void
take_over_rows(HwcWork *work, const Plan *child, double rows)
{
	const Plan *plan = work->plan;

	if (work->batched || IsA(plan, Append))
		work->formula->has_encoded_values |= work->predictor->reads_cache;
	else if (IsA(plan, Hash) || IsA(plan, Sort) || IsA(plan, Material) || IsA(plan, Gather) ||
			 IsA(plan, GatherMerge))
		hwc_cost_copying(
			work->formula, rows,
			hwc_returns_whole_tuples(work->predictor, child) ? 0 : list_length(child->targetlist),
			child->plan_width);
}

double
hwc_predict_child(HwcWork *work, Plan *child, HwcRequest request)
{
	bool undecided = is_undecided(work, child);
	double rows;

	request.packed = leaves_rows_packed(work);
	request.feeds_batches =
		work->batched || (IsA(work->plan, Append) && work->request.feeds_batches);
	work->predictor->reads_cache = false;
	rows = hwc_predict_node(work->predictor, child, request);
	if (hwc_is_for_report(work))
		take_over_rows(work, child, rows);
	if (undecided && unpacks_for_itself(work, child))
		hwc_formula_execute(work->formula, rows * list_length(child->targetlist), "values",
							HWC_FIG_BATCH_COLUMN);

	/* Under core's node, an input that could give batches would have to turn them into rows. */
	if (!work->batched && undecided && hwc_may_give_batches(child))
		hwc_formula_execute(work->formula, rows, "rows", HWC_FIG_ROW);
	else if (hwc_collects_core_rows(work, child))
		hwc_formula_execute(work->formula, rows, "rows into batches", HWC_FIG_ROW);
	return rows;
}

double
hwc_predict_whole_child(HwcWork *work, double *passes)
{
	Plan *child = outerPlan(work->plan);
	double loops = hwc_predict_rebuilds(work, child);

	*passes = Max(loops, 1);
	return hwc_predict_child(work, child, hwc_request(work, loops, 1));
}

double
hwc_predict_streaming_child(HwcWork *work)
{
	return hwc_predict_child(work, outerPlan(work->plan),
							 hwc_request(work, work->request.loops, work->request.fraction));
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

typedef void (*Formula)(HwcWork *work);

static Formula
formula_for(const Plan *plan)
{
	const HwcOperator *own = hwc_operator_of(plan);
	const HwcOperator *replacer = hwc_operator_for(plan);

	if (own != NULL && own->predict != NULL)
		return own->predict;
	if (replacer != NULL && replacer->predict_core != NULL)
		return replacer->predict_core;
	switch (nodeTag(plan))
	{
		case T_BitmapIndexScan:
			return hwc_predict_bitmap_index_scan;
		case T_BitmapAnd:
		case T_BitmapOr:
			return hwc_predict_bitmap_combination;
		case T_FunctionScan:
			return hwc_predict_function_scan;
		case T_Memoize:
			return hwc_predict_memoize;
		case T_Material:
			return hwc_predict_material;
		case T_Gather:
		case T_GatherMerge:
			return hwc_predict_gather;
		case T_Append:
		case T_MergeAppend:
			return hwc_predict_append;
		case T_ModifyTable:
			return hwc_predict_write;
		default:
			return hwc_predict_other;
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

		if (plan == NULL || predictor->skips_initplans)
			continue;
		fraction = initplan->subLinkType == EXISTS_SUBLINK ? hwc_share(1, plan->plan_rows) : 1;
		predictor->subplans[initplan->plan_id - 1] =
			hwc_request(work, hwc_predict_rebuilds(work, plan), fraction);
		predictor->subplans[initplan->plan_id - 1].packed = initplan->subLinkType == CTE_SUBLINK;
	}
}

/*
 * A join further up may send a filter too.  After a run that shows in a scan which has dropped rows
 * without having conditions of its own.
 */
static void
predict_key_filters(HwcWork *work, const HwcRequest *request)
{
	const HwcActual *actual = work->actual;
	double keys =
		request->filtered_columns ? request->loops * request->fraction * work->plan->plan_rows : 0;

	if (hwc_is_for_report(work) && actual != NULL)
	{
		double pages = actual->cached_pages + actual->heap_pages + actual->skipped_pages;
		double tested = actual->examined * (1 - actual->skipped_pages / Max(pages, 1));

		if (pages > 0 && work->common.filter == NIL)
			keys = actual->examined > actual->rows ? tested : 0;
		keys = Min(keys, tested);
	}
	hwc_formula_add(work->formula, keys, "keys filtered",
					work->formula->figures[HWC_FIG_BATCH_COLUMN] *
						(hwc_is_for_report(work) ? HWC_KEY_FILTER_STEPS : 1),
					HWC_CAUSE_EXECUTING);
}

/* The top node is charged with all of it.  Workers compile their own copies at the same time. */
static void
predict_compilation(HwcWork *work)
{
	double functions = work->predictor->prediction->compiled_functions;

	hwc_formula_execute(work->formula, functions, "functions compiled", HWC_FIG_JIT_FUNCTION);
	if (work->predictor->statement->jitFlags & PGJIT_OPT3)
		hwc_formula_execute(work->formula, functions, "functions optimized",
							HWC_FIG_JIT_OPTIMIZATION);
}

/*
 * The step of the walk.  It works out how many rows the request asks for, or takes the actual
 * count, and charges the set-up that every node has.  The node's own function then asks its
 * children for rows, which comes back here, and adds its terms to the formula.  Last, the node's
 * time is divided among the cores that share it, and noted for a survey or a report.
 */
double
hwc_predict_node(HwcPredictor *predictor, Plan *plan, HwcRequest request)
{
	const HwcPrediction *prediction = predictor->prediction;
	int id = plan->plan_node_id;
	HwcNodePrediction *details =
		prediction->nodes && id < prediction->nnodes ? &prediction->nodes[id] : NULL;
	HwcFormula formula;
	HwcWork work = {.predictor = predictor,
					.plan = plan,
					.request = request,
					.formula = details ? &details->formula : &formula};
	const HwcLink *link = link_of(&work);
	double before_ns = predictor->elapsed_ns;
	double share_of_siblings = predictor->largest_share;
	double elapsed_ns;

	work.rows =
		Min(request.loops * request.fraction * request.kept * plan->plan_rows, HWC_MAX_ROWS);
	if (prediction->actuals && id < prediction->nnodes)
	{
		work.actual = &prediction->actuals[id];
		work.rows = work.actual->rows;
		work.request.loops = work.actual->loops;
	}
	if (stack_is_too_deep() || list_member_ptr(predictor->inputs, plan))
		return work.rows;
	work.batched = hwc_is_batched(plan);
	if (work.batched)
	{
		work.common = hwc_common_plan(plan);
		work.data = hwc_operator_data(plan);
	}

	hwc_formula_init(work.formula, prediction->figures);
	if (prediction->is_for_report)
		work.formula->last_level_cache = Max(work.formula->last_level_cache / CACHE_SHARERS,
											 work.formula->figures[HWC_FIG_L2_SIZE]);
	hwc_formula_add(work.formula, request.processes, "setup",
					work.formula->figures[HWC_FIG_ROW] *
						(work.batched ? HWC_BATCH_SETUP_ROWS : HWC_CORE_SETUP_ROWS),
					HWC_CAUSE_EXECUTING);
	if (work.batched && !request.looks_up)
		hwc_formula_add(work.formula,
						work.request.loops - request.processes + work.common.partitions, "restarts",
						work.formula->figures[HWC_FIG_ROW] *
							(outerPlan(plan) ? HWC_BATCH_RESTART_ROWS : HWC_SCAN_RESTART_ROWS),
						HWC_CAUSE_EXECUTING);
	if (!IsA(plan, Append))
		predict_key_filters(&work, &request);
	request_initplans(&work);
	predictor->largest_share = 0;
	if (link == NULL)
		formula_for(plan)(&work);
	else if (link->is_published)
		hwc_predict_published_scan(&work, link);
	else
		hwc_predict_remote_scan(&work, link);
	if (work.actual)
		hwc_formula_count_faults(work.formula, work.actual->page_faults, work.actual->mapped_pages);
	if (plan == predictor->statement->planTree && prediction->compiled_functions > 0)
		predict_compilation(&work);

	elapsed_ns = hwc_formula_ns(work.formula) * Max(1 / request.cores, predictor->largest_share);
	predictor->largest_share = Max(predictor->largest_share, share_of_siblings);
	predictor->elapsed_ns += elapsed_ns;
	predictor->reads_cache = work.formula->has_encoded_values;
	if (id < predictor->nsurveyed && !predictor->in_place)
		predictor->surveyed[id] = (HwcSurveyed){.plan = plan,
												.request = request,
												.rows = work.rows,
												.total_ns = predictor->elapsed_ns - before_ns};
	if (details)
	{
		details->rows = work.rows;
		details->elapsed_ns = elapsed_ns;
	}
	return work.rows;
}

static const HwcRequest once = {
	.loops = 1, .fraction = 1, .kept = 1, .packed = true, .processes = 1, .cores = 1};

void
hwc_predict_with_subplans(HwcPredictor *predictor, Plan *plan, HwcRequest request)
{
	PlannedStmt *statement = predictor->statement;
	int nsubplans = list_length(statement->subplans);

	predictor->subplans = palloc(sizeof(HwcRequest) * nsubplans);
	predictor->changes = palloc0(sizeof(double) * list_length(statement->paramExecTypes));
	for (int s = 0; s < nsubplans; s++)
	{
		predictor->subplans[s] = once;
		predictor->subplans[s].loops = 0;
	}
	hwc_predict_node(predictor, plan, request);
	for (int s = nsubplans - 1; s >= 0; s--)
	{
		request = predictor->subplans[s];
		if (request.loops == 0 && predictor->skips_initplans)
			continue;
		if (predictor->prediction->most_calls)
			request.loops = Min(request.loops, predictor->prediction->most_calls[s]);
		if (list_nth(statement->subplans, s) != NULL)
			hwc_predict_node(predictor, list_nth(statement->subplans, s), request);
	}
}

void
hwc_predict_statement(HwcPredictor *predictor)
{
	hwc_predict_with_subplans(predictor, predictor->statement->planTree, once);
}

double
hwc_predict(PlannedStmt *statement, const HwcPrediction *prediction)
{
	HwcPredictor predictor = {.statement = statement, .prediction = prediction};

	hwc_predict_statement(&predictor);
	return predictor.elapsed_ns;
}
