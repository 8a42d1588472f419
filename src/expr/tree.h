/*
 * tree.h
 *	  The compiled form of an expression, shared by its compiler and its evaluator.
 */
#ifndef HWC_EXPR_TREE_H
#define HWC_EXPR_TREE_H

#include "expr/expr.h"
#include "expr/functions/functions.h"
#include "expr/memo.h"
#include "expr/shape.h"
#include "expr/value_list.h"

/* Computes a node for the evaluation's rows.  Returns false if speculation failed. */
typedef bool (*HwcEvaluator)(HwcExpr *expr, const HwcEval *eval, HwcColumn *result);

/* How many rows a kernel has lately left to core, which decides whether it is tried. */
typedef struct HwcKernelRecord
{
	int tried;
	int left;
	int pause;			/* the rows that go straight to core */
	bool is_incomplete; /* did it leave any in its latest batch outside speculation? */
} HwcKernelRecord;

/* A column of a slot.  Both are NULL for a system column. */
typedef struct HwcSlotField
{
	Datum *value;
	bool *isnull;
} HwcSlotField;

struct HwcExpr
{
	HwcExprKind kind;
	HwcEvaluator evaluate;
	Expr *source;
	uint32 hash; /* equal expressions have equal ones */
	HwcStorage type;
	bool is_numeric;
	bool can_speculate;
	bool negated;			  /* NOT IN, IS NOT NULL */
	bool repeatable;		  /* may one evaluation stand for several in different places? */
	bool shared;			  /* is it used in several places? */
	bool has_effects;		  /* see hwc_expr_has_effects() */
	bool reads_stored_result; /* if so, core's evaluator cannot take it over */
	bool never_raises;		  /* nor has it an effect, whatever the row holds */
	bool is_pure;		  /* do the same column values give the same result throughout a scan? */
	bool is_dear;		  /* does it call a user's function? */
	bool prefers_look_up; /* has it or an argument a kernel with HWC_PREFERS_LOOK_UP? */
	int nargs;
	HwcExpr **args;
	Bitmapset *columns; /* that it and its arguments read */

	/* If it is pure and reads just one column: a node for that, and see per_entry.c */
	HwcExpr *subject;
	struct HwcEntryResults *entry_results;

	struct HwcRowCheck *row_check; /* of a condition; made on demand */

	/* The latest result, which stands for as long as the epoch lasts */
	uint64 epoch;
	HwcColumn *result;

	/* If "shared": the rows of that result, from which any subset can be taken during the pass */
	uint64 pass;
	HwcRowNumber *rows;
	int nrows;

	int column;			  /* HWC_EXPR_COLUMN and HWC_EXPR_STORED */
	HwcExpr *computation; /* HWC_EXPR_STORED */

	/* See document.c */
	HwcExpr *document;		/* HWC_EXPR_COLUMN: the node that unpacks it */
	struct HwcField *field; /* if the value is a document or a part of one: what is wanted of it */

	/* HWC_EXPR_CALL, HWC_EXPR_CONVERT and HWC_EXPR_CONSTRUCT */
	const HwcFunction *kernel; /* or NULL */
	void *kernel_state;
	HwcKernelRecord record;
	bool harmless;

	FunctionCallInfo fcinfo;  /* HWC_EXPR_CALL */
	TupleTableSlot *operands; /* HWC_EXPR_CONSTRUCT: where "state" reads the arguments' values */

	/* If set: hands the call to core's evaluator from now on, together with its arguments. */
	void (*fuse)(HwcProgram *program, HwcExpr *expr);

	/* HWC_EXPR_CONVERT */
	FmgrInfo *output;
	FmgrInfo *input;
	Oid input_parameter;

	HwcMemo *memo; /* optional, for those three and HWC_EXPR_CORE */

	/* HWC_EXPR_CONSTANT, HWC_EXPR_CONSTRUCT and HWC_EXPR_CORE */
	ExprState *state;
	HwcSlotField *fields; /* HWC_EXPR_CORE: where "state" reads each argument */

	/* HWC_EXPR_CONSTANT and HWC_EXPR_IN: what is known until the next rescan */
	bool known;
	NullableDatum constant;
	HwcScratch *memory;

	/* HWC_EXPR_CONSTANT: the value for a whole batch, once it has been repeated for many rows */
	int64 rows_repeated;
	struct HwcRepeatedValue *repeated;

	HwcValueList *list; /* HWC_EXPR_IN and HWC_EXPR_SWITCH */

	/* HWC_EXPR_CORE: a hashed subquery whose values are in "list" while they are "known" */
	SubPlanState *subplan;
	HwcExpr *sought;
	int64 rows_seen;

	/* HWC_EXPR_CORE: a subquery whose plan answers for batches while it is "known" to be ready */
	struct HwcSubquery *subquery;
	List *inputs; /* HwcExprs */
};

/* program.c.  The context in which core's evaluator and functions run. */
extern ExprContext *hwc_program_econtext(HwcProgram *program);

/* May the expressions keep this much more?  Those that do add it to "kept_bytes". */
extern bool hwc_program_may_keep(const HwcProgram *program, Size size);

/* Gives that context the slots through which core's evaluator reads the expression's columns. */
extern void hwc_program_prepare_slots(HwcProgram *program, HwcExpr *expr);

extern int hwc_program_column_of(const HwcProgram *program, const Var *var);

/* One Var for each column that an expression reads. */
extern List *hwc_program_vars(const HwcProgram *program, Node *node);

/* The batch's column that holds the expression's values, loaded or not; or NULL. */
static inline const HwcColumn *
hwc_expr_column_in(const HwcExpr *expr, const HwcBatch *batch)
{
	bool is_there =
		expr->kind == HWC_EXPR_COLUMN || (expr->kind == HWC_EXPR_STORED && batch->peek &&
										  batch->peek(unconstify(HwcBatch *, batch), expr->column));

	return is_there ? &batch->columns[expr->column] : NULL;
}

/* The evaluators, in simple.c, stored_result.c, in.c, call.c and branch.c */
extern bool hwc_expr_read_column(HwcExpr *expr, const HwcEval *eval, HwcColumn *result);
extern bool hwc_expr_stored_result(HwcExpr *expr, const HwcEval *eval, HwcColumn *result);
extern bool hwc_expr_constant(HwcExpr *expr, const HwcEval *eval, HwcColumn *result);
extern bool hwc_expr_simple(HwcExpr *expr, const HwcEval *eval, HwcColumn *result);
extern bool hwc_expr_in_list(HwcExpr *expr, const HwcEval *eval, HwcColumn *result);
extern bool hwc_expr_in_subplan(HwcExpr *expr, const HwcEval *eval, HwcColumn *result);
extern bool hwc_expr_call(HwcExpr *expr, const HwcEval *eval, HwcColumn *result);
extern bool hwc_expr_and_or(HwcExpr *expr, const HwcEval *eval, HwcColumn *result);
extern bool hwc_expr_case(HwcExpr *expr, const HwcEval *eval, HwcColumn *result);
extern bool hwc_expr_switch(HwcExpr *expr, const HwcEval *eval, HwcColumn *result);
extern bool hwc_expr_coalesce(HwcExpr *expr, const HwcEval *eval, HwcColumn *result);

/* subquery.c.  Gives a SubPlan this evaluator if its plan answers for batches, and says whether. */
extern bool hwc_expr_prepare_subquery(HwcProgram *program, HwcExpr *expr);
extern bool hwc_expr_subquery(HwcExpr *expr, const HwcEval *eval, HwcColumn *result);

/* call.c.  Has core's evaluator compute some positions of a flat result, which are not NULL. */
extern void hwc_expr_correct_by_core(HwcExpr *expr, const HwcEval *eval,
									 const HwcRowNumber *positions, int n, HwcColumn *result);

typedef enum HwcEntryOutcome
{
	HWC_ENTRIES_UNUSED, /* the caller has to evaluate every row */
	HWC_ENTRIES_USED,
	HWC_ENTRIES_FAILED /* in speculation */
} HwcEntryOutcome;

/* per_entry.c.  For an expression with a subject.  The result may be a dictionary. */
extern HwcEntryOutcome hwc_expr_per_entry(HwcExpr *expr, const HwcEval *eval, HwcColumn *result);

/* Is the value of a constant, or the list of an IN, known or to be had without evaluating it? */
extern bool hwc_constant_is_at_hand(HwcExpr *expr, HwcProgram *program);
extern bool hwc_list_is_at_hand(HwcExpr *expr, HwcProgram *program);

/* hwc_expr_eval() with a flat result. */
extern HwcColumn *hwc_expr_eval_datums(HwcExpr *expr, const HwcEval *eval);

#endif
