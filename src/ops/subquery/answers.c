/*
 * answers.c
 *	  Runs a subquery's pass, and then gives what core's SubPlan would for any call.
 *
 * A scalar subquery keeps its aggregates as they are.  The expression over them is evaluated for
 * a call, and so raises an error only for a key that is asked for.  A key with several rows is
 * left to core, which raises that error.
 *
 * An ANY keeps its rows as further keys, with their NULLs.  "x <> ALL" is the negation of "x =
 * ANY".
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "ops/subquery/answers.h"
#include "ops/subquery/results.h"

struct HwcAnswers
{
	HwcNode *node;
	const HwcSubqueryPlan *plan;
	int nparameters;
	int ncorrelating; /* keys */
	int nkeys;
	HwcKey *keys;

	HwcStage kept; /* turns the pass's batches into the plan's "columns" */
	HwcResults *results;
	HwcResults *present; /* the correlating keys alone, for an ANY that may have to return NULL */
	bool has_rows;
	bool has_nulls; /* among the rows of an ANY */

	/* For a batch of calls */
	HwcProgram *program;
	HwcExpr **call_keys;
	HwcExpr *result;
	HwcStorage result_type;
	HwcBatch calls;
	HwcScratch scratch;
};

/* A row whose correlating key is NULL belongs to no call. */
static List *
key_conditions(const HwcAnswers *answers)
{
	List *conditions = NIL;

	for (int k = 0; k < answers->ncorrelating; k++)
	{
		NullTest *test = makeNode(NullTest);

		test->arg = list_nth(answers->plan->columns, k);
		test->nulltesttype = IS_NOT_NULL;
		conditions = lappend(conditions, test);
	}
	return conditions;
}

static void
create_results(HwcAnswers *answers, double rows, Size limit)
{
	const HwcSubqueryPlan *plan = answers->plan;
	int ncolumns = list_length(plan->columns);
	HwcStorage *types = palloc(sizeof(HwcStorage) * ncolumns);

	answers->keys = palloc(sizeof(HwcKey) * answers->nkeys);
	for (int c = 0; c < ncolumns; c++)
	{
		Oid type = exprType(list_nth(plan->columns, c));

		types[c] = hwc_storage_of(type);
		if (c < answers->nkeys)
			hwc_key_init(&answers->keys[c], list_nth_oid(plan->operators, c),
						 list_nth_oid(plan->collations, c), type, false);
	}
	if (answers->ncorrelating > 0 && answers->nkeys > answers->ncorrelating && !plan->null_is_false)
	{
		answers->present = hwc_results_create(answers->keys, answers->ncorrelating, types,
											  answers->ncorrelating, rows, limit / 4);
		limit -= limit / 4;
	}
	answers->results =
		hwc_results_create(answers->keys, answers->nkeys, types, ncolumns, rows, limit);
}

static void
compile_calls(HwcAnswers *answers)
{
	const HwcSubqueryPlan *plan = answers->plan;
	List *inputs =
		list_concat_copy(plan->parameters, list_copy_tail(plan->columns, answers->nkeys));

	answers->program = hwc_node_program(answers->node, ExecTypeFromExprList(inputs), NULL);
	answers->calls.columns = palloc0(sizeof(HwcColumn) * list_length(inputs));
	answers->call_keys = palloc(sizeof(HwcExpr *) * answers->ncorrelating);
	for (int k = 0; k < answers->ncorrelating; k++)
		answers->call_keys[k] = hwc_expr_compile(answers->program, list_nth(plan->call_keys, k));
	if (plan->result)
	{
		answers->result = hwc_expr_compile(answers->program, plan->result);
		answers->result_type = hwc_storage_of(exprType((Node *) plan->result));
	}
	hwc_scratch_init(&answers->scratch);
}

HwcAnswers *
hwc_answers_create(HwcNode *node, TupleDesc pass, Size memory_limit)
{
	const HwcSubqueryPlan *plan = hwc_subquery_plan(node);
	const Plan *top = node->css.ss.ps.plan;
	HwcAnswers *answers = palloc(sizeof(HwcAnswers));

	*answers = (HwcAnswers){.node = node,
							.plan = plan,
							.nparameters = list_length(plan->parameters),
							.ncorrelating = list_length(plan->call_keys),
							.nkeys = list_length(plan->operators)};
	hwc_stage_init(&answers->kept, hwc_node_program(node, pass, NULL), key_conditions(answers),
				   plan->columns);
	hwc_stage_keep_forms(&answers->kept, bms_add_range(NULL, 0, answers->nkeys - 1));
	create_results(answers, (innerPlan(top) ? innerPlan(top) : outerPlan(top))->plan_rows,
				   memory_limit);
	compile_calls(answers);
	return answers;
}

void
hwc_answers_clear(HwcAnswers *answers)
{
	hwc_results_clear(answers->results);
	if (answers->present)
		hwc_results_clear(answers->present);
	answers->has_rows = answers->has_nulls = false;
	hwc_program_rescan(answers->program);
}

static void
keep_batch(HwcAnswers *answers, HwcBatch *batch)
{
	int n = batch->nrows;

	hwc_scratch_reset(&answers->scratch);
	for (int c = answers->nkeys; c < list_length(answers->plan->columns); c++)
		hwc_column_expand_codes(&batch->columns[c], n, &answers->scratch);
	for (int k = answers->ncorrelating; k < answers->nkeys; k++)
		answers->has_nulls |= batch->columns[k].nulls && memchr(batch->columns[k].nulls, true, n);
	answers->has_rows = true;
	hwc_results_add(answers->results, batch->columns, n);
	if (answers->present)
		hwc_results_add(answers->present, batch->columns, n);
}

/* Returns the memory that they take. */
static Size
finish_results(HwcResults *results, HwcNodeStats *stats)
{
	if (results == NULL)
		return 0;
	hwc_results_finish(results);
	stats->spills += results->disk_bytes > 0;
	stats->disk_bytes += results->disk_bytes;
	return hwc_key_table_memory(&results->resident);
}

HwcReadiness
hwc_answers_fill(HwcAnswers *answers, HwcInput *pass)
{
	HwcNodeStats *stats = &answers->node->stats;
	HwcBatch *batch;

	while ((batch = hwc_input_next(pass, true)) != NULL)
	{
		hwc_stage_feed(&answers->kept, batch);
		while ((batch = hwc_stage_next(&answers->kept, true)) != NULL)
			keep_batch(answers, batch);
	}
	hwc_stage_reset(&answers->kept);
	hwc_node_note_memory(answers->node, finish_results(answers->results, stats) +
											finish_results(answers->present, stats));

	if (answers->ncorrelating > 0)
		return HWC_SUBQUERY_READY;
	if (!answers->has_rows)
		return HWC_SUBQUERY_HAS_NO_ROWS;

	/* Where core compares row by row, one column that differs keeps it from evaluating the next. */
	return answers->nkeys == 1 || innerPlanState(answers->node) == NULL ? HWC_SUBQUERY_HAS_ROWS
																		: HWC_SUBQUERY_READY;
}

/* The keys of the calls, or NULL if speculation failed. */
static HwcColumn *
evaluate_keys(HwcAnswers *answers, const HwcColumn *inputs, const HwcEval *eval)
{
	HwcColumn *keys = hwc_scratch_array(eval->scratch, HwcColumn, answers->nkeys);

	for (int k = 0; k < answers->nkeys; k++)
	{
		const HwcColumn *column = k < answers->ncorrelating
									  ? hwc_expr_eval(answers->call_keys[k], eval)
									  : &inputs[k - answers->ncorrelating];

		if (column == NULL)
			return NULL;
		keys[k] = *column;
		hwc_column_flatten(&keys[k], eval->n, eval->scratch);
		if (eval->speculative && (answers->keys[k].kind == HWC_KIND_OPAQUE ||
								  hwc_key_is_toasted(&answers->keys[k], &keys[k], eval->n)))
			return NULL;
	}
	return keys;
}

static void *
copy_array(const void *array, Size size, HwcScratch *scratch)
{
	return array ? memcpy(hwc_scratch_alloc(scratch, size), array, size) : NULL;
}

static HwcColumn
copy_scaled(const HwcColumn *column, int n, HwcScratch *scratch)
{
	const HwcDecimals *from = column->decimals;
	HwcDecimals *to = copy_array(from, sizeof(HwcDecimals), scratch);

	to->narrow = copy_array(from->narrow, sizeof(int64) * n, scratch);
	to->wide = copy_array(from->wide, sizeof(int128) * n, scratch);
	to->scales = copy_array(from->scales, n, scratch);
	return (HwcColumn){.nulls = copy_array(column->nulls, n, scratch), .decimals = to};
}

/*
 * The next call overwrites our own memory, so the first "done" values are copied to the caller's.
 * Returns how many, which is fewer if they are long.
 */
static int
copy_values(HwcAnswers *answers, HwcColumn *values, int done, HwcScratch *scratch,
			HwcColumn *result)
{
	Size limit = scratch->used + HWC_PASS_BYTES;

	hwc_column_flatten(values, done, &answers->scratch);
	for (int i = 0; i < done; i++)
	{
		if (scratch->used > limit)
			return i;
		result->nulls[i] = hwc_is_null(values, i);
		result->values[i] =
			result->nulls[i] || answers->result_type.by_value
				? values->values[i]
				: hwc_value_import(values->values[i], answers->result_type, scratch);
	}
	return done;
}

static HwcColumn
blank_column(int n, HwcScratch *scratch)
{
	return (HwcColumn){.values = memset(hwc_scratch_array(scratch, Datum, n), 0, sizeof(Datum) * n),
					   .nulls = memset(hwc_scratch_array(scratch, bool, n), false, n)};
}

/* "eval" is of the calls that have been looked up.  Returns how many of them it has answered. */
static int
compute_scalars(HwcAnswers *answers, const HwcEval *eval, const uint8 *matches, int n,
				HwcScratch *scratch, HwcColumn *result)
{
	HwcColumn *values = hwc_expr_eval(answers->result, eval);
	const uint8 *several = memchr(matches, HWC_SEVERAL_ROWS, eval->n);
	int done = Min(hwc_eval_rows_done(eval), several ? (int) (several - matches) : n);

	if (values == NULL || done == 0)
		return 0;
	if (done == n && values->values == NULL)
	{
		*result = copy_scaled(values, n, scratch);
		return n;
	}
	*result = blank_column(n, scratch);
	return copy_values(answers, values, done, scratch, result);
}

/* What the results have for the calls if the value that each seeks were NULL. */
static const uint8 *
find_null_rows(HwcAnswers *answers, const HwcColumn *keys, int n)
{
	HwcColumn *changed = copy_array(keys, sizeof(HwcColumn) * answers->nkeys, &answers->scratch);
	uint8 *matches = hwc_scratch_array(&answers->scratch, uint8, n);

	if (!answers->has_nulls || answers->ncorrelating == 0)
		return memset(matches, answers->has_nulls, n);
	changed[answers->ncorrelating] = hwc_null_column;
	hwc_results_find(answers->results, changed, n, matches, NULL, &answers->scratch);
	return matches;
}

/*
 * An ANY on one column is NULL if it has no match but a NULL row, or if NULL is sought among any
 * rows at all.
 */
static void
mark_unknown(HwcAnswers *answers, const HwcColumn *keys, int n, HwcColumn *result)
{
	const HwcColumn *sought = &keys[answers->ncorrelating];
	const uint8 *has_null_row = find_null_rows(answers, keys, n);
	uint8 *has_rows = memset(hwc_scratch_array(&answers->scratch, uint8, n), answers->has_rows, n);

	if (answers->present && sought->nulls)
		hwc_results_find(answers->present, keys, n, has_rows, NULL, &answers->scratch);
	for (int i = 0; i < n; i++)
		result->nulls[i] =
			hwc_is_null(sought, i) ? has_rows[i] : has_null_row[i] && !result->values[i];
}

/*
 * Lists the calls that are left to core, and returns how many.  Those are the ones on several
 * columns for which a row could be equal in some and NULL in the others.
 */
static int
compute_truths(HwcAnswers *answers, const HwcColumn *keys, const uint8 *matches, int n,
			   HwcColumn *result, HwcRowNumber *left)
{
	int nsought = answers->nkeys - answers->ncorrelating;
	bool *seeks_null = memset(hwc_scratch_array(&answers->scratch, bool, n), false, n);
	bool may_be_null = answers->has_nulls;
	int nleft = 0;

	for (int k = answers->ncorrelating; k < answers->nkeys; k++)
	{
		may_be_null |= keys[k].nulls != NULL;
		for (int i = 0; keys[k].nulls && i < n; i++)
			seeks_null[i] |= keys[k].nulls[i];
	}
	may_be_null &= !answers->plan->null_is_false;
	for (int i = 0; i < n; i++)
		result->values[i] = (matches[i] != HWC_NO_ROW) & !seeks_null[i];

	if (!may_be_null)
		result->nulls = NULL;
	else if (nsought == 1)
		mark_unknown(answers, keys, n, result);
	else
		for (int i = 0; i < n; i++)
			if (!result->values[i] && (answers->has_nulls || seeks_null[i]))
				left[nleft++] = i;
	for (int i = 0; answers->plan->type == ALL_SUBLINK && i < n; i++)
		result->values[i] = !result->values[i];
	return nleft;
}

int
hwc_answers_find(HwcAnswers *answers, HwcColumn *inputs, int n, bool speculative,
				 HwcScratch *scratch, HwcColumn *result, HwcRowNumber *left)
{
	HwcColumn *values = answers->calls.columns + answers->nparameters;
	uint8 matches[HWC_BATCH_ROWS];
	const HwcColumn *keys;
	HwcEval eval;
	int done;

	memcpy(answers->calls.columns, inputs + answers->nkeys - answers->ncorrelating,
		   sizeof(HwcColumn) * answers->nparameters);
	answers->calls.nrows = n;
	eval = hwc_eval_begin(answers->program, &answers->calls, hwc_all_rows, n, speculative,
						  &answers->scratch);
	if ((keys = evaluate_keys(answers, inputs, &eval)) == NULL || hwc_eval_rows_done(&eval) < n)
		return n;
	done = hwc_results_find(answers->results, keys, n, matches, values, &answers->scratch);
	if (answers->result == NULL)
	{
		*result = blank_column(n, scratch);
		return compute_truths(answers, keys, matches, n, result, left);
	}

	eval = hwc_eval_select(&eval, hwc_all_rows, done);
	done = compute_scalars(answers, &eval, matches, n, scratch, result);
	memcpy(left, hwc_all_rows + done, sizeof(HwcRowNumber) * (n - done));
	return n - done;
}
