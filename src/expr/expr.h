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
 * and detoasts nothing; it fails where it cannot promise this.
 *
 * Only calling a function shows how long its results are.  When they outgrow their
 * room, the evaluation is "cut": it finishes the rows so far and abandons the rest,
 * whose results mean nothing.  The caller evaluates those again later.
 */
#ifndef HWC_EXPR_EXPR_H
#define HWC_EXPR_EXPR_H

#include "nodes/execnodes.h"

#include "vector/batch.h"

typedef struct HwcExpr HwcExpr;

/* Evaluations on one batch whose results share their memory, and can stand in for each other. */
typedef struct HwcPass
{
	uint64 number;
	bool single_row;   /* so results can stay where the functions left them */
	int cut;		   /* the first abandoned row of the batch, or HWC_BATCH_ROWS */
	bool may_cut;	   /* false once a call has been made that must not be repeated */
	Size result_bytes; /* of the values that were computed a row at a time */
} HwcPass;

/* For a source whose batches may have the results of some expressions, as further columns. */
typedef struct HwcStoredResults
{
	/*
	 * The column for an expression, or -1.  Also says where the compiler is to leave the code that
	 * computes it.  A batch has such a column only if it can be peeked at.
	 */
	int (*find)(struct HwcStoredResults *results, Expr *expr, HwcExpr ***computation);
} HwcStoredResults;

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
	Oid role;		   /* whose rights to call functions count */
	bool hoist_stable; /* evaluate stable expressions without Vars once per scan? */

	HwcStoredResults *stored_results; /* optional */

	struct expr_set_hash *shareable; /* the compiled expressions, to find equal ones */
	List *stateful;					 /* those that have something to forget at a rescan */
	int ncomputed;					 /* nodes that allocate a column when evaluated */
	int nvariable;					 /* calls among them whose results vary in length */

	ExprContext *econtext; /* for core's evaluator and functions; made on demand */
	uint64 scan;		   /* counts the rescans, after which constants may have other values */
	Size kept_bytes;	   /* of what the expressions keep from batch to batch, apart from memos */
	uint64 constants_found;
	uint64 epoch;
	HwcPass pass;
} HwcProgram;

/* One evaluation: some rows of a batch, whose columns must have been loaded. */
typedef struct HwcEval
{
	HwcProgram *program;
	const HwcBatch *batch;
	const HwcRowNumber *rows;
	int n; /* at least 1 */
	bool speculative;
	bool rows_differ; /* has each row another entry of a dictionary? */
	HwcScratch *scratch;
	uint64 epoch; /* evaluations of one epoch have the same rows */
} HwcEval;

/* What the results of a pass should take.  It is cut at twice this. */
#define HWC_PASS_BYTES ((Size) 512 << 10)

extern HwcProgram *hwc_program_create(PlanState *parent, TupleDesc first, TupleDesc inner,
									  bool hoist_stable);

/*
 * Core checks the rights to call functions when the executor starts, and another role may then
 * fetch from the cursor.  So whatever is compiled later is compiled as the role that started it.
 */
extern void hwc_compile_as(Oid role, void (*compile)(void *argument), void *argument);

/* Forgets the values of parameters and stable expressions. */
extern void hwc_program_rescan(HwcProgram *program);

/* The batch columns that an expression, or a list of them, reads. */
extern Bitmapset *hwc_program_columns(const HwcProgram *program, Node *node);

extern HwcExpr *hwc_expr_compile(HwcProgram *program, Expr *source);

/* The columns to load for it.  Those of stored results stand for the ones that they come from. */
extern const Bitmapset *hwc_expr_columns(const HwcExpr *expr);

/* Could speculation succeed? */
extern bool hwc_expr_can_speculate(const HwcExpr *expr);

/* The same question at plan time, about an expression or a list of them. */
extern bool hwc_runs_in_batches(Node *node);

/* Would evaluating it twice for a row show?  A pass is not cut after such an expression. */
extern bool hwc_expr_has_effects(const HwcExpr *expr);

/* Starts a pass with this evaluation.  That resets "scratch", and frees all earlier results. */
extern HwcEval hwc_eval_begin(HwcProgram *program, const HwcBatch *batch, const HwcRowNumber *rows,
							  int n, bool speculative, HwcScratch *scratch);

/* An evaluation of other rows in the same pass. */
static inline HwcEval
hwc_eval_select(const HwcEval *eval, const HwcRowNumber *rows, int n)
{
	HwcEval other = *eval;

	other.rows = rows;
	other.n = n;
	other.epoch = ++eval->program->epoch;
	return other;
}

/* How many of the evaluation's rows lie before the cut. */
static inline int
hwc_eval_rows_done(const HwcEval *eval)
{
	int n = eval->n;

	while (n > 0 && eval->rows[n - 1] >= eval->program->pass.cut)
		n--;
	return n;
}

/*
 * One value for each selected row, or NULL if speculation failed.  The result is flat, except that
 * a numeric one may be scaled.
 */
extern HwcColumn *hwc_expr_eval(HwcExpr *expr, const HwcEval *eval);

/* The same in any form, so that a column or a constant is not expanded. */
extern HwcColumn *hwc_expr_eval_in_form(HwcExpr *expr, const HwcEval *eval);

/* The batch's column if the expression merely refers to one, or else -1. */
extern int hwc_expr_column(const HwcExpr *expr);

#endif
