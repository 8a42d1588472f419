/*
 * survey.c
 *	  Remembers what a plan asks of each node, and prices one node under that request.
 *
 * A survey lives in the current memory context.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/optimizer.h"

#include "inspect/inspect.h"
#include "model/scarcity.h"
#include "model/survey.h"
#include "model/walk.h"

/* A restart goes unnoticed in a loop that takes this many times as long. */
#define RESTARTS_IN_LONG_LOOP 10

/* With more columns, taking a row apart and forming it again costs more than HwcScan saves. */
#define FEW_COLUMNS 4

/* Does the node run repeatedly, and would hwc's take longer to start over than core's? */
static bool
restarts_slowly(const HwcSurveyed *surveyed)
{
	return surveyed->plan != NULL && surveyed->request.loops > surveyed->request.processes &&
		   hwc_has_trait(surveyed->plan, HWC_RESTARTS_SLOWLY);
}

/* Is it a scan with a filter, whose parent copies wide tuples without reading their columns? */
static bool
has_tuples_copied(const HwcPredictor *survey, const HwcSurveyed *surveyed)
{
	return surveyed->plan != NULL && surveyed->request.packed && surveyed->plan->qual != NIL &&
		   list_length(surveyed->plan->targetlist) > FEW_COLUMNS &&
		   hwc_returns_whole_tuples(survey, surveyed->plan);
}

/*
 * Finds the nodes at which hwc would lose if a guessed estimate were wrong.  Most plans have none.
 */
static void
survey_guesses(HwcPredictor *survey)
{
	HwcPredictor scarce = {.statement = survey->statement,
						   .prediction = survey->prediction,
						   .nsurveyed = survey->nsurveyed};
	const HwcScarcity *scarcity = NULL;

	for (int id = 0; id < survey->nsurveyed; id++)
	{
		HwcSurveyed *expected = &survey->surveyed[id];
		bool copied = has_tuples_copied(survey, expected);
		double loop_ns;

		if (!copied && !restarts_slowly(expected))
			continue;
		if (scarcity == NULL)
			scarcity = hwc_find_scarcity(survey->statement);
		if (copied)
		{
			expected->guesses_whole_tuples = scarcity->shares[id] < 1;
			continue;
		}
		if (scarce.surveyed == NULL)
		{
			scarce.surveyed = palloc0(sizeof(HwcSurveyed) * scarce.nsurveyed);
			hwc_walk_scarce(&scarce, scarcity);
		}
		loop_ns = scarce.surveyed[id].total_ns / Max(scarce.surveyed[id].request.loops, 1);
		if (loop_ns < expected->total_ns / expected->request.loops / 2)
			expected->scarce_loop_ns = loop_ns;
	}
}

HwcPredictor *
hwc_survey_plan(PlannedStmt *statement, HwcCacheView cache)
{
	HwcPredictor *survey = palloc(sizeof(HwcPredictor));
	HwcPrediction *prediction = palloc(sizeof(HwcPrediction));

	*prediction = (HwcPrediction){.figures = hwc_figures(), .cache = cache};
	*survey = (HwcPredictor){.statement = statement,
							 .prediction = prediction,
							 .nsurveyed = hwc_count_planned_ids(statement)};
	survey->surveyed = palloc0(sizeof(HwcSurveyed) * survey->nsurveyed);
	hwc_predict_statement(survey);
	survey_guesses(survey);
	survey->in_place = true;
	return survey;
}

void
hwc_survey_insert(HwcPredictor *survey, Plan *plan, const Plan *child)
{
	plan->plan_node_id = survey->nsurveyed++;
	survey->surveyed = repalloc(survey->surveyed, sizeof(HwcSurveyed) * survey->nsurveyed);
	survey->surveyed[plan->plan_node_id] = survey->surveyed[child->plan_node_id];
	survey->surveyed[plan->plan_node_id].guesses_whole_tuples = false;
}

static void
number_nodes(HwcPredictor *survey, Plan *plan)
{
	ListCell *cell;

	check_stack_depth();
	plan->plan_node_id = survey->nsurveyed++;
	foreach(cell, hwc_plan_children(plan))
		number_nodes(survey, *(Plan **) lfirst(cell));
}

void
hwc_survey_single_run(HwcPredictor *survey, Plan *plan)
{
	HwcRequest once = {.loops = 1, .fraction = 1, .kept = 1, .processes = 1, .cores = 1};

	survey->inputs = NIL;
	survey->in_place = false;
	hwc_predict_node(survey, plan, once);
	survey->in_place = true;
}

void
hwc_survey_new_plan(HwcPredictor *survey, Plan *plan)
{
	int first = survey->nsurveyed;

	number_nodes(survey, plan);
	survey->surveyed = repalloc(survey->surveyed, sizeof(HwcSurveyed) * survey->nsurveyed);
	memset(survey->surveyed + first, 0, sizeof(HwcSurveyed) * (survey->nsurveyed - first));
	hwc_survey_single_run(survey, plan);
}

int
hwc_survey_new_parameter(HwcPredictor *survey, Oid type)
{
	PlannedStmt *statement = survey->statement;
	int id = list_length(statement->paramExecTypes);

	statement->paramExecTypes = lappend_oid(list_copy(statement->paramExecTypes), type);
	survey->changes = repalloc(survey->changes, sizeof(double) * (id + 1));
	survey->changes[id] = 0;
	return id;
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

double
hwc_surveyed_rows(const HwcPredictor *survey, const Plan *plan)
{
	return survey->surveyed[plan->plan_node_id].rows;
}

bool
hwc_loops_may_be_brief(const HwcPredictor *survey, const Plan *plan)
{
	const HwcSurveyed *surveyed = &survey->surveyed[plan->plan_node_id];
	double restart_ns = HWC_BATCH_RESTART_ROWS * survey->prediction->figures->values[HWC_FIG_ROW];

	return surveyed->scarce_loop_ns > 0 &&
		   surveyed->scarce_loop_ns * surveyed->request.cores < RESTARTS_IN_LONG_LOOP * restart_ns;
}

bool
hwc_guesses_whole_tuples(const HwcPredictor *survey, const Plan *plan)
{
	return survey->surveyed[plan->plan_node_id].guesses_whole_tuples;
}

bool
hwc_rows_repay_setup(double rows)
{
	const double *figures = hwc_figures()->values;

	return rows * figures[HWC_FIG_STORE_ROW] > 3 * HWC_BATCH_SETUP_ROWS * figures[HWC_FIG_ROW];
}

double
hwc_predict_in_place(HwcPredictor *survey, Plan *plan, List *inputs, bool feeds_batches)
{
	const HwcSurveyed *surveyed = &survey->surveyed[plan->plan_node_id];
	HwcRequest request = surveyed->request;
	double row_ns = survey->prediction->figures->values[HWC_FIG_ROW];
	double rows;

	/* The survey stopped short of this node, for lack of stack. */
	if (request.cores == 0)
		return 0;
	survey->inputs = inputs;
	survey->elapsed_ns = 0;
	request.packed &= !feeds_batches;
	request.feeds_batches = feeds_batches;
	if (plan == surveyed->plan && inputs == NIL && request.packed == surveyed->request.packed)
	{
		survey->elapsed_ns = surveyed->total_ns;
		rows = surveyed->rows;
	}
	else
		rows = hwc_predict_node(survey, plan, request);

	/* Taking a row from a batch is less work than putting one in. */
	if (hwc_is_batched(plan) != feeds_batches)
		survey->elapsed_ns += rows * (feeds_batches ? row_ns : row_ns / 2) / request.cores;
	return survey->elapsed_ns;
}

double
hwc_predict_tree(const HwcPredictor *survey, Plan *plan, const Plan *surveyed, int workers)
{
	HwcPredictor predictor = {
		.statement = survey->statement, .prediction = survey->prediction, .skips_initplans = true};
	HwcRequest request = survey->surveyed[surveyed->plan_node_id].request;

	if (request.cores == 0)
		return 0;
	if (workers > 0)
	{
		request.processes = hwc_processes_in_estimates(workers);
		request.loops *= request.processes;
		request.cores = Min(workers + parallel_leader_participation,
							survey->prediction->figures->values[HWC_FIG_CORES]);
	}
	hwc_predict_with_subplans(&predictor, plan, request);
	return predictor.elapsed_ns;
}
