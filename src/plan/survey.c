/*
 * survey.c
 *	  Remembers what a plan asks of each node, and prices one node under that request.
 *
 * A survey lives in the current memory context.
 */
#include "postgres.h"

#include "plan/inspect.h"
#include "plan/predict_node.h"
#include "plan/survey.h"

HwcPredictor *
hwc_survey_plan(PlannedStmt *statement)
{
	HwcPredictor *survey = palloc(sizeof(HwcPredictor));
	HwcPrediction *prediction = palloc(sizeof(HwcPrediction));

	*prediction = (HwcPrediction){hwc_figures()};
	*survey = (HwcPredictor){statement, prediction, .nsurveyed = hwc_count_planned_ids(statement)};
	survey->surveyed = palloc0(sizeof(HwcSurveyed) * survey->nsurveyed);
	hwc_predict_statement(survey);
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

	return rows * figures[HWC_FIG_STORE_ROW] > 3 * HWC_BATCH_SETUP_ROWS * figures[HWC_FIG_ROW];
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
		rows = hwc_predict_node(survey, plan, request);

	/* Taking a row from a batch is less work than putting one in. */
	if (hwc_is_batched(plan) != feeds_batches)
		survey->elapsed_ns += rows * (feeds_batches ? row_ns : row_ns / 2) / request.cores;
	return survey->elapsed_ns;
}
