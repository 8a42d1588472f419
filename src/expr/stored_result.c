/*
 * stored_result.c
 *	  Evaluates an expression whose results the source of a batch may have stored.
 *
 * Such a node has no arguments, but a computation for the batches that lack the results.  Loading
 * the node's column in one of those loads the column that the computation reads.
 */
#include "postgres.h"

#include "expr/tree.h"

bool
hwc_expr_stored_result(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	const HwcColumn *stored = hwc_expr_column_in(expr, eval->batch);
	const HwcColumn *computed;

	if (stored)
	{
		*result = hwc_column_gather(stored, eval->rows, eval->n, eval->scratch);
		hwc_column_expand_codes(result, eval->n, eval->scratch);
		return true;
	}
	if ((computed = hwc_expr_eval(expr->computation, eval)) != NULL)
		*result = *computed;
	return computed != NULL;
}
