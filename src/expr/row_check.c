/*
 * row_check.c
 *	  Tests single rows of a batch against a condition with core's evaluator.
 *
 * One value that a kernel declines, such as a toasted one, makes speculation fail for its whole
 * batch.  A consumer that may stop early then has the rows tested one by one, and for that core's
 * evaluator takes half the time of ours.
 */
#include "postgres.h"

#include "optimizer/clauses.h"

#include "expr/interpreted.h"
#include "expr/row_check.h"
#include "expr/tree.h"

typedef struct HwcRowCheck
{
	HwcProgram *program;
	Expr *source;
	List *vars;
	ExprState *state; /* NULL if core's evaluator cannot take the condition */
} HwcRowCheck;

static void
compile_test(void *argument)
{
	HwcRowCheck *test = argument;
	ListCell *cell;

	foreach(cell, test->vars)
		if (lfirst_node(Var, cell)->varattno <= 0)
			return;
	if (!contain_subplans((Node *) test->source))
		test->state = hwc_init_interpreted(test->source, test->program->parent);
}

static HwcRowCheck *
create_test(HwcExpr *condition, HwcProgram *program)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(condition));
	HwcRowCheck *test = palloc(sizeof(HwcRowCheck));

	*test = (HwcRowCheck){.program = program,
						  .source = condition->source,
						  .vars = hwc_program_vars(program, (Node *) condition->source)};
	hwc_program_prepare_slots(program, condition);
	hwc_compile_as(program->role, compile_test, test);
	MemoryContextSwitchTo(caller);
	return test;
}

/* Speculation waits for such a constant, and only our evaluator would keep its value. */
static bool
lacks_constant(const HwcExpr *expr)
{
	if (expr->kind == HWC_EXPR_CONSTANT || expr->kind == HWC_EXPR_IN)
		if (!expr->known)
			return true;
	for (int a = 0; a < expr->nargs; a++)
		if (lacks_constant(expr->args[a]))
			return true;
	return false;
}

bool
hwc_row_check_prepare(HwcExpr *condition, HwcProgram *program, HwcBatch *batch,
					  const HwcRowNumber *rows, int n)
{
	ListCell *cell;

	/* A batch with stored results may lack the columns that they come from. */
	if (!condition->can_speculate || condition->nargs == 0 ||
		(condition->reads_stored_result && batch->peek) || lacks_constant(condition))
		return false;
	if (condition->row_check == NULL)
		condition->row_check = create_test(condition, program);
	if (condition->row_check->state == NULL)
		return false;
	foreach(cell, condition->row_check->vars)
	{
		int column = hwc_program_column_of(program, lfirst(cell));

		if (batch->load)
			batch->load(batch, column, rows, n);
		if (batch->columns[column].values == NULL && batch->columns[column].dictionary == NULL)
			return false;
	}
	return true;
}

bool
hwc_row_check_passes(const HwcExpr *condition, HwcProgram *program, const HwcBatch *batch, int row)
{
	ExprContext *econtext = program->econtext;
	ListCell *cell;
	bool isnull;
	Datum truth;

	foreach(cell, condition->row_check->vars)
	{
		const Var *var = lfirst(cell);
		const HwcColumn *column = &batch->columns[hwc_program_column_of(program, var)];
		TupleTableSlot *slot =
			var->varno == INNER_VAR ? econtext->ecxt_innertuple : econtext->ecxt_outertuple;

		slot->tts_isnull[var->varattno - 1] = hwc_is_null(column, row);
		if (!hwc_is_null(column, row))
			slot->tts_values[var->varattno - 1] =
				column->dictionary ? column->dictionary->entries[column->codes[row]]
								   : column->values[row];
	}
	ResetExprContext(econtext);
	truth = ExecEvalExprSwitchContext(condition->row_check->state, econtext, &isnull);
	return !isnull && DatumGetBool(truth);
}
