/*
 * expr.h
 *	  Expressions over batches.
 *
 * Any expression that core can evaluate compiles.  Functions with a kernel run
 * on whole columns, other functions are called once per row or per distinct input,
 * and the remaining node types go through core's evaluator.  A kernel never raises
 * an error: it declines rows, and core's function then gets them, which makes the
 * results and the errors core's own.
 *
 * Core evaluates a row only when it is asked for.  To work ahead of that, a
 * caller evaluates speculatively.  Speculation has no effects, raises no error
 * and takes little memory; it fails where it cannot promise this.
 */
#ifndef HWC_EXPR_H
#define HWC_EXPR_H

#include "nodes/execnodes.h"

#include "batch/batch.h"

typedef struct HwcExpr HwcExpr;

/*
 * The expressions of a plan node that read one kind of batch.  The batch has the
 * columns of "first" followed by those of "inner".  INNER_VAR means the latter,
 * and any other Var the former.
 */
typedef struct HwcProgram
{
	PlanState *parent;
	TupleDesc first;
	TupleDesc inner;
	int first_columns;
	bool hoist_stable; /* evaluate stable expressions without Vars once per scan? */
	List *expressions;
	ExprContext *econtext; /* for core's evaluator; made on demand */
	uint64 epoch;
} HwcProgram;

/* One evaluation: some rows of a batch, whose columns must have been loaded. */
typedef struct HwcEval
{
	HwcProgram *program;
	const HwcBatch *batch;
	const HwcRowNumber *rows;
	int n; /* at least 1 */
	bool speculative;
	HwcScratch *scratch;
	uint64 epoch; /* equal subexpressions are evaluated once per epoch */
} HwcEval;

extern HwcProgram *hwc_program_create(PlanState *parent, TupleDesc first, TupleDesc inner,
									  bool hoist_stable);

/* Forgets the values of parameters and stable expressions. */
extern void hwc_program_rescan(HwcProgram *program);

/* The batch columns that an expression, or a list of them, reads. */
extern Bitmapset *hwc_program_columns(const HwcProgram *program, Node *node);

extern HwcExpr *hwc_expr_compile(HwcProgram *program, Expr *source);

/* Could speculation succeed? */
extern bool hwc_expr_can_speculate(const HwcExpr *expr);

/* The same question at plan time, about an expression or a list of them. */
extern bool hwc_runs_in_batches(Node *node);

static inline HwcEval
hwc_eval(HwcProgram *program, const HwcBatch *batch, const HwcRowNumber *rows, int n,
		 bool speculative, HwcScratch *scratch)
{
	return (HwcEval){program, batch, rows, n, speculative, scratch, ++program->epoch};
}

/*
 * One value per selected row, or NULL if speculation failed.  A numeric result
 * may need hwc_column_materialize().
 */
extern HwcColumn *hwc_expr_eval(HwcExpr *expr, const HwcEval *eval);

/*
 * Writes the selected rows for which the condition is true to "passed", which
 * may be the selection itself.  Returns their number, or -1 if speculation failed.
 */
extern int hwc_expr_filter(HwcExpr *condition, const HwcEval *eval, HwcRowNumber *passed);

#endif
