/*
 * key_exprs.c
 *	  Computes the keys that a filter tests.
 *
 * They are computed for rows that core's join may never see, so only speculatively.  If that
 * fails, all the rows pass.  Everything lives in the memory context in which it was created.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "expr/key_exprs.h"
#include "vector/key_filter.h"

struct HwcKeyExprs
{
	HwcProgram *program;
	List *exprs;	   /* of HwcExpr */
	List *var_columns; /* IntList: where "source" has each Var */
	HwcBatch source;
	HwcBatch keys;
	int *key_columns; /* 0, 1, 2, ... */
};

static bool
has_parameter(Node *node, void *context)
{
	return node != NULL &&
		   (IsA(node, Param) || expression_tree_walker(node, has_parameter, context));
}

bool
hwc_key_expr_can_travel(Node *expr)
{
	return hwc_runs_in_batches(expr) && contain_var_clause(expr) && !has_parameter(expr, NULL) &&
		   !contain_mutable_functions(expr);
}

HwcKeyExprs *
hwc_key_exprs_create(HwcProgram *program, List *exprs, List *vars)
{
	HwcKeyExprs *key_exprs = palloc0(sizeof(HwcKeyExprs));
	int ncolumns = 0;
	ListCell *cell;

	key_exprs->program = program;
	foreach(cell, vars)
	{
		int column = bms_singleton_member(hwc_program_columns(program, lfirst(cell)));

		key_exprs->var_columns = lappend_int(key_exprs->var_columns, column);
		ncolumns = Max(ncolumns, column + 1);
	}
	key_exprs->source.columns = palloc0(sizeof(HwcColumn) * ncolumns);
	key_exprs->keys.columns = palloc(sizeof(HwcColumn) * list_length(exprs));
	key_exprs->key_columns = palloc(sizeof(int) * list_length(exprs));
	foreach(cell, exprs)
	{
		key_exprs->exprs = lappend(key_exprs->exprs, hwc_expr_compile(program, lfirst(cell)));
		key_exprs->key_columns[foreach_current_index(cell)] = foreach_current_index(cell);
	}
	return key_exprs;
}

/* Fills in the batch of keys, with a row for each of the given ones.  False if that fails. */
static bool
compute_keys(HwcKeyExprs *key_exprs, const HwcRowNumber *rows, int n, HwcScratch *scratch)
{
	HwcEval eval = hwc_eval_begin(key_exprs->program, &key_exprs->source, rows, n, true, scratch);
	ListCell *cell;

	foreach(cell, key_exprs->exprs)
	{
		const HwcColumn *key = hwc_expr_can_speculate(lfirst(cell))
								   ? hwc_expr_eval_in_form(lfirst(cell), &eval)
								   : NULL;

		if (key == NULL)
			return false;
		key_exprs->keys.columns[foreach_current_index(cell)] = *key;
	}
	key_exprs->keys.nrows = n;
	return hwc_eval_rows_done(&eval) == n;
}

int
hwc_key_exprs_apply(HwcKeyFilter *filter, HwcBatch *batch, const int *columns,
					const HwcRowNumber *rows, int n, HwcRowNumber *kept, HwcScratch *scratch)
{
	HwcKeyExprs *key_exprs = filter->exprs;
	HwcRowNumber passed[HWC_BATCH_ROWS];
	int count;
	ListCell *cell;

	foreach(cell, key_exprs->var_columns)
	{
		int column = columns[foreach_current_index(cell)];

		if (batch->load)
			batch->load(batch, column, rows, n);
		key_exprs->source.columns[lfirst_int(cell)] = batch->columns[column];
	}
	key_exprs->source.nrows = batch->nrows;
	if (!compute_keys(key_exprs, rows, n, scratch))
	{
		memmove(kept, rows, sizeof(HwcRowNumber) * n);
		return n;
	}

	count = hwc_key_filter_apply(filter, &key_exprs->keys, key_exprs->key_columns, hwc_all_rows, n,
								 false, passed, scratch);
	for (int i = 0; i < count; i++)
		kept[i] = rows[passed[i]];
	return count;
}
