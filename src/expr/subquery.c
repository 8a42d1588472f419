/*
 * subquery.c
 *	  Evaluates a SubPlan whose plan can answer for a batch of rows at once.
 *
 * Until that plan is ready, rows go through core's evaluator and the expression's memo, like those
 * of any other subquery.  So do the rows that it declines afterwards.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"

#include "expr/subquery.h"
#include "expr/tree.h"
#include "settings.h"

/* The plan is asked again whether it is ready once the rows so far have grown by this part. */
#define ASKING_INTERVAL 8

HwcSubquery *(*hwc_subquery_hook)(PlanState *top);

List *
hwc_subquery_tests(const SubPlan *subplan)
{
	List *tests;
	ListCell *cell;

	if (subplan->subLinkType != ANY_SUBLINK && subplan->subLinkType != ALL_SUBLINK)
		return NIL;
	tests = make_ands_implicit((Expr *) subplan->testexpr);
	foreach(cell, tests)
		if (!IsA(lfirst(cell), OpExpr) || list_length(lfirst_node(OpExpr, cell)->args) != 2)
			return NIL;
	return tests;
}

List *
hwc_subquery_inputs(const SubPlan *subplan)
{
	List *inputs = NIL;
	ListCell *cell;

	foreach(cell, hwc_subquery_tests(subplan))
		inputs = lappend(inputs, linitial(lfirst_node(OpExpr, cell)->args));
	return list_concat(inputs, subplan->args);
}

bool
hwc_subquery_suits_batches(const SubPlan *subplan)
{
	return hwc_replan_enabled &&
		   (subplan->subLinkType == EXPR_SUBLINK || subplan->subLinkType == EXISTS_SUBLINK ||
			hwc_subquery_tests(subplan) != NIL) &&
		   !contain_subplans((Node *) hwc_subquery_inputs(subplan));
}

bool
hwc_expr_prepare_subquery(HwcProgram *program, HwcExpr *expr)
{
	const SubPlan *subplan = (const SubPlan *) expr->source;
	List *inputs = hwc_subquery_inputs(subplan);
	ListCell *cell;

	if (expr->has_effects || contain_subplans((Node *) inputs))
		return false;
	expr->subquery =
		hwc_subquery_hook(list_nth(program->parent->state->es_subplanstates, subplan->plan_id - 1));
	if (expr->subquery == NULL)
		return false;

	foreach(cell, inputs)
	{
		expr->inputs = lappend(expr->inputs, hwc_expr_compile(program, lfirst(cell)));
		expr->columns = bms_add_members(expr->columns, hwc_expr_columns(llast(expr->inputs)));
	}
	expr->evaluate = hwc_expr_subquery;
	expr->can_speculate = true;
	return true;
}

/*
 * NULL if speculation failed.  Core evaluates what is sought only if the subquery has rows, so
 * unless that is known it is only speculated on.
 */
static HwcColumn *
evaluate_inputs(HwcExpr *expr, const HwcEval *eval, HwcReadiness readiness)
{
	int nsought = list_length(expr->inputs) - list_length(((const SubPlan *) expr->source)->args);
	HwcColumn *inputs = hwc_scratch_array(eval->scratch, HwcColumn, list_length(expr->inputs));
	HwcEval careful = *eval;

	careful.speculative |= readiness != HWC_SUBQUERY_HAS_ROWS;
	for (int i = 0; i < list_length(expr->inputs); i++)
	{
		const HwcColumn *input =
			hwc_expr_eval_datums(list_nth(expr->inputs, i), i < nsought ? &careful : eval);

		if (input == NULL)
			return NULL;
		inputs[i] = *input;
	}
	return inputs;
}

static bool
answer_batch(HwcExpr *expr, const HwcEval *eval, HwcReadiness readiness, HwcColumn *result)
{
	HwcColumn *inputs = evaluate_inputs(expr, eval, readiness);
	HwcRowNumber left[HWC_BATCH_ROWS];
	int nleft = eval->n;

	/* The rows past a cut may be ones that no call would be made for. */
	if (inputs != NULL && hwc_eval_rows_done(eval) == eval->n)
		nleft = expr->subquery->answer(expr->subquery, inputs, eval->n, eval->speculative,
									   eval->scratch, result, left);
	if (nleft == 0 || eval->speculative)
		return nleft == 0;
	if (nleft == eval->n)
		return hwc_expr_call(expr, eval, result);
	hwc_column_flatten(result, eval->n, eval->scratch);
	hwc_expr_correct_by_core(expr, eval, left, nleft, result);
	return true;
}

bool
hwc_expr_subquery(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	bool is_all = ((const SubPlan *) expr->source)->subLinkType == ALL_SUBLINK;
	HwcReadiness readiness;
	int done = 0;

	while ((readiness = expr->subquery->prepare(expr->subquery, eval->speculative)) ==
		   HWC_SUBQUERY_UNREADY)
	{
		int n = Min(done / ASKING_INTERVAL + 1, eval->n - done);

		expr->known = false;
		if (eval->speculative)
			return false;
		if (done == 0)
			*result = hwc_column_repeat((Datum) 0, false, eval->n, eval->scratch);
		hwc_expr_correct_by_core(expr, eval, hwc_all_rows + done, n, result);
		if ((done += n) == eval->n)
			return true;
	}

	/* A stage whose speculation has failed tries again when it sees this change. */
	eval->program->constants_found += !expr->known;
	expr->known = true;

	if (readiness != HWC_SUBQUERY_HAS_NO_ROWS)
		return answer_batch(expr, eval, readiness, result);
	*result = hwc_column_repeat(BoolGetDatum(is_all), false, eval->n, eval->scratch);
	return true;
}
