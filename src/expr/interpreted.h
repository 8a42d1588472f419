/*
 * interpreted.h
 *	  Prepares an expression of one of hwc's nodes for core's evaluator, without the JIT.
 *
 * Core's evaluator gets the parameters, which are evaluated once for each scan, and the odd part of
 * an expression that has no kernel.  Neither repays compilation, and the first to be evaluated
 * would have the code of the whole plan emitted.
 */
#ifndef HWC_EXPR_INTERPRETED_H
#define HWC_EXPR_INTERPRETED_H

#include "executor/executor.h"
#include "jit/jit.h"

/* An error ends the executor, so it need not get its flags back then. */
static inline ExprState *
hwc_init_interpreted(Expr *expr, PlanState *parent)
{
	int flags = parent->state->es_jit_flags;
	ExprState *state;

	parent->state->es_jit_flags = PGJIT_NONE;
	state = ExecInitExpr(expr, parent);
	parent->state->es_jit_flags = flags;
	return state;
}

#endif
