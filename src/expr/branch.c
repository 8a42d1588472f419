/*
 * branch.c
 *	  Evaluates AND, OR, CASE and COALESCE.
 *
 * As in core, each later argument is evaluated on just the rows that are still open.
 */
#include "postgres.h"

#include "expr/tree.h"
#include "types/decimal.h"

#define SCALED_ROWS_PER_CONVERSION 8

/* Some of the rows of a conditional expression's evaluation. */
typedef struct Subset
{
	HwcEval eval;
	const HwcRowNumber *positions; /* of eval.rows in the expression's result */
	HwcRowNumber *storage;		   /* for the rows and the positions; made on demand */
	int capacity;
} Subset;

static Subset
all_rows(const HwcEval *eval)
{
	return (Subset){.eval = *eval, .positions = hwc_all_rows, .capacity = eval->n};
}

/* Makes "to" the rows of "from" whose flag equals "wanted".  They may be the same. */
static void
keep_rows(Subset *to, const Subset *from, const bool *flags, bool wanted)
{
	HwcEval eval = from->eval;
	const HwcRowNumber *from_positions = from->positions;
	HwcRowNumber *rows;
	HwcRowNumber *positions;
	int n = 0;

	if (to->storage == NULL)
		to->storage = hwc_scratch_array(eval.scratch, HwcRowNumber, (Size) 2 * to->capacity);
	rows = to->storage;
	positions = rows + to->capacity;
	for (int i = 0; i < eval.n; i++)
	{
		rows[n] = eval.rows[i];
		positions[n] = from_positions[i];
		n += flags[i] == wanted;
	}
	to->positions = positions;
	to->eval = n == eval.n ? eval : hwc_eval_select(&eval, rows, n);
}

/* flags[i] becomes whether the boolean is not NULL and equals "wanted".  Is any flag set? */
static bool
test_boolean(const HwcColumn *column, int n, bool wanted, bool *flags)
{
	const Datum *values = column->values;

	for (int i = 0; i < n; i++)
		flags[i] = values[i] == wanted;
	if (column->nulls)
		for (int i = 0; i < n; i++)
			flags[i] &= !column->nulls[i];
	return memchr(flags, true, n) != NULL;
}

static void
set_null(HwcColumn *column, int position, const HwcEval *eval)
{
	if (column->nulls == NULL)
		column->nulls = memset(hwc_scratch_alloc(eval->scratch, eval->n), 0, eval->n);
	column->nulls[position] = true;
	column->values[position] = (Datum) 0;
}

bool
hwc_expr_and_or(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	bool decisive = expr->kind == HWC_EXPR_OR;
	bool *decided = hwc_scratch_array(eval->scratch, bool, eval->n);
	Subset open = all_rows(eval);
	bool *saw_null = NULL;

	for (int a = 0; a < expr->nargs && open.eval.n > 0; a++)
	{
		HwcColumn *arg = hwc_expr_eval(expr->args[a], &open.eval);

		if (arg == NULL)
			return false;
		if (arg->nulls && saw_null == NULL)
			saw_null = memset(hwc_scratch_alloc(eval->scratch, eval->n), 0, eval->n);
		for (int i = 0; arg->nulls && i < open.eval.n; i++)
			saw_null[open.positions[i]] |= arg->nulls[i];
		if (test_boolean(arg, open.eval.n, decisive, decided))
			keep_rows(&open, &open, decided, false);
	}

	*result = hwc_column_repeat(decisive, false, eval->n, eval->scratch);
	for (int i = 0; i < open.eval.n; i++)
	{
		result->values[open.positions[i]] = !decisive;
		if (saw_null && saw_null[open.positions[i]])
			set_null(result, open.positions[i], eval);
	}
	return true;
}

/*
 * A branch of scaled numerics goes into the result's wide form, and leaves 0 in its rows' values.
 * So the result has both forms, each for some rows, until settle_form() has chosen one.
 */
static void
scatter_decimals(const HwcDecimals *from, const Subset *rows, HwcColumn *result)
{
	HwcScratch *scratch = rows->eval.scratch;
	HwcDecimals *to = result->decimals;

	if (to == NULL)
	{
		to = result->decimals = hwc_scratch_array(scratch, HwcDecimals, 1);
		*to = (HwcDecimals){.wide = hwc_scratch_array(scratch, int128, rows->capacity),
							.scales = hwc_scratch_array(scratch, uint8, rows->capacity)};
	}
	for (int i = 0; i < rows->eval.n; i++)
	{
		int position = rows->positions[i];

		result->values[position] = (Datum) 0;
		to->wide[position] = from->narrow ? from->narrow[i] : from->wide[i];
		to->scales[position] = from->narrow ? from->scale : from->scales[i];
	}
}

/*
 * Converting the other rows is wasted twice if the result's reader wants it flat.  So it is only
 * done if they are few, where a run of one constant counts once.
 */
static bool
is_mostly_scaled(const HwcColumn *result, int n)
{
	Datum last = (Datum) 0;
	int scaled = 0;
	int conversions = 0;

	for (int i = 0; i < n; i++)
	{
		if (hwc_is_null(result, i))
			continue;
		if (result->values[i] == (Datum) 0)
			scaled++;
		else if (result->values[i] != last)
		{
			last = result->values[i];
			conversions++;
		}
	}
	return conversions <= 1 + scaled / SCALED_ROWS_PER_CONVERSION;
}

/* Adds the other rows to the wide form.  False if one of them is NaN or too large for it. */
static bool
complete_decimals(const HwcColumn *result, int n)
{
	HwcDecimals *decimals = result->decimals;
	Datum last = (Datum) 0; /* most such rows have the same constant */
	int128 value = 0;
	int scale = 0;

	for (int i = 0; i < n; i++)
	{
		if (hwc_is_null(result, i))
			decimals->wide[i] = decimals->scales[i] = 0;
		else if (result->values[i] != (Datum) 0)
		{
			if (result->values[i] != last &&
				!hwc_decimal_from_numeric(last = result->values[i], &value, &scale))
				return false;
			decimals->wide[i] = value;
			decimals->scales[i] = scale;
		}
	}
	return true;
}

static void
settle_form(HwcColumn *result, const HwcEval *eval)
{
	const HwcDecimals *decimals = result->decimals;

	if (likely(decimals == NULL))
		return;
	if (is_mostly_scaled(result, eval->n) && complete_decimals(result, eval->n))
	{
		*result = hwc_column_scaled(decimals->wide, decimals->scales, result->nulls, eval->n,
									eval->scratch);
		return;
	}
	for (int i = 0; i < eval->n; i++)
		if (result->values[i] == (Datum) 0 && !hwc_is_null(result, i))
			result->values[i] =
				hwc_decimal_to_numeric(decimals->wide[i], decimals->scales[i], eval->scratch);
	result->decimals = NULL;
}

/* Evaluates a branch on some rows, into their positions in the result.  NULLs are the caller's. */
static HwcColumn *
eval_values(HwcExpr *branch, const Subset *rows, HwcColumn *result)
{
	HwcColumn *column = hwc_expr_eval(branch, &rows->eval);

	if (column && column->values == NULL)
		scatter_decimals(column->decimals, rows, result);
	else
		for (int i = 0; column && i < rows->eval.n; i++)
			result->values[rows->positions[i]] = column->values[i];
	return column;
}

static bool
eval_branch(HwcExpr *branch, const Subset *rows, HwcColumn *result, const HwcEval *eval)
{
	HwcColumn *column = eval_values(branch, rows, result);

	for (int i = 0; column && column->nulls && i < rows->eval.n; i++)
		if (column->nulls[i])
			set_null(result, rows->positions[i], eval);
	return column != NULL;
}

/* Is it a constant whose value is at hand, and not NULL? */
static bool
has_fixed_value(const HwcExpr *expr)
{
	return expr->kind == HWC_EXPR_CONSTANT && expr->known && !expr->constant.isnull;
}

/*
 * For "CASE ... ELSE 0 END" and "coalesce(x, 0)".  The rows of a narrow column that are not NULL go
 * to their positions, and all other rows get the constant.  Returns false if either has another
 * form.
 */
static bool
merge_with_constant(const HwcColumn *column, const Subset *rows, const HwcExpr *constant,
					HwcColumn *result)
{
	const HwcDecimals *from = column->decimals;
	HwcScratch *scratch = rows->eval.scratch;
	int n = rows->capacity;
	int128 *wide;
	uint8 *scales;
	int128 value;
	int scale;

	if (column->values != NULL || from->narrow == NULL || !has_fixed_value(constant) ||
		!hwc_decimal_from_numeric(constant->constant.value, &value, &scale) ||
		value != (int64) value)
		return false;
	wide = hwc_scratch_array(scratch, int128, n);
	scales = memset(hwc_scratch_array(scratch, uint8, n), scale, n);
	for (int i = 0; i < n; i++)
		wide[i] = value;

	/* The masks take the place of branches, which would be mispredicted.  NULL rows hold 0. */
	for (int i = 0; i < rows->eval.n; i++)
	{
		int64 if_null = -(int64) hwc_is_null(column, i);

		wide[rows->positions[i]] = from->narrow[i] | ((int64) value & if_null);
		scales[rows->positions[i]] = from->scale ^ ((from->scale ^ scale) & if_null);
	}
	*result = hwc_column_scaled(wide, scales, NULL, n, scratch);
	return true;
}

/*
 * For a CASE without ELSE, which is also what an aggregate's FILTER becomes.  Returns false unless
 * the branch's column is flat or narrow.
 */
static bool
merge_with_nulls(const HwcColumn *column, const Subset *rows, HwcColumn *result)
{
	HwcScratch *scratch = rows->eval.scratch;
	const Datum *from = column->values ? column->values : (Datum *) column->decimals->narrow;
	const HwcRowNumber *positions = rows->positions;
	int n = rows->capacity;
	Datum *values;
	bool *nulls;

	if (from == NULL)
		return false;
	values = memset(hwc_scratch_array(scratch, Datum, n), 0, sizeof(Datum) * n);
	nulls = memset(hwc_scratch_array(scratch, bool, n), true, n);
	for (int i = 0, taken = rows->eval.n; i < taken; i++)
	{
		values[positions[i]] = from[i];
		nulls[positions[i]] = hwc_is_null(column, i);
	}
	*result = (HwcColumn){.values = column->values ? values : NULL, .nulls = nulls};
	if (column->values == NULL)
	{
		result->decimals = hwc_scratch_array(scratch, HwcDecimals, 1);
		*result->decimals =
			(HwcDecimals){.narrow = (int64 *) values, .scale = column->decimals->scale};
	}
	return true;
}

static bool
is_fixed_null(const HwcExpr *expr)
{
	return expr->kind == HWC_EXPR_CONSTANT && expr->known && expr->constant.isnull;
}

/* CASE WHEN ... THEN constant ELSE constant END, for which no rows need to be set apart. */
static bool
choose_constant(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	const HwcColumn *condition = hwc_expr_eval(expr->args[0], eval);
	Datum chosen = expr->args[1]->constant.value;
	Datum fallback = expr->args[2]->constant.value;
	int n = eval->n;
	Datum *values = hwc_scratch_array(eval->scratch, Datum, n);
	const Datum *holds;

	if (condition == NULL)
		return false;
	holds = condition->values;
	for (int i = 0; i < n; i++)
		values[i] = fallback ^ ((chosen ^ fallback) & -holds[i]);
	for (int i = 0; condition->nulls && i < n; i++)
		values[i] = condition->nulls[i] ? fallback : values[i];
	*result = (HwcColumn){.values = values};
	return true;
}

bool
hwc_expr_case(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	HwcExpr *fallback = expr->args[expr->nargs - 1];
	bool prefilled = has_fixed_value(fallback);
	bool *holds = hwc_scratch_array(eval->scratch, bool, eval->n);
	Subset open = all_rows(eval);
	Subset taken = open;

	if (expr->nargs == 3 && prefilled && has_fixed_value(expr->args[1]))
		return choose_constant(expr, eval, result);
	*result = hwc_column_repeat(prefilled ? fallback->constant.value : (Datum) 0, false, eval->n,
								eval->scratch);
	for (int a = 0; a < expr->nargs - 1 && open.eval.n > 0; a += 2)
	{
		HwcColumn *condition = hwc_expr_eval(expr->args[a], &open.eval);

		if (condition == NULL)
			return false;
		if (!test_boolean(condition, open.eval.n, true, holds))
			continue;
		keep_rows(&taken, &open, holds, true);
		if (expr->nargs == 3 && (expr->is_numeric || is_fixed_null(fallback)))
		{
			const HwcColumn *branch = hwc_expr_eval(expr->args[1], &taken.eval);

			if (branch == NULL)
				return false;
			if (is_fixed_null(fallback) && merge_with_nulls(branch, &taken, result))
				return true;
			if (branch->nulls == NULL && merge_with_constant(branch, &taken, fallback, result))
				return true;
		}
		if (!eval_branch(expr->args[a + 1], &taken, result, eval))
			return false;
		if (prefilled && a + 2 == expr->nargs - 1)
			break;
		keep_rows(&open, &open, holds, false);
	}
	if (!prefilled && open.eval.n > 0 && !eval_branch(fallback, &open, result, eval))
		return false;
	settle_form(result, eval);
	return true;
}

bool
hwc_expr_switch(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	HwcColumn *values = hwc_expr_eval_datums(expr->args[0], eval);
	HwcExpr **branches = expr->args + 1;
	bool *flags = hwc_scratch_array(eval->scratch, bool, eval->n);
	Subset open = all_rows(eval);
	Subset taken = open;
	int *choices;

	if (values == NULL)
		return false;
	choices = hwc_value_list_find(expr->list, values, eval->n, !eval->speculative, eval->scratch);
	if (choices == NULL)
		return false;

	/* Most branches are constants, which need no evaluation. */
	*result = (HwcColumn){.values = hwc_scratch_array(eval->scratch, Datum, eval->n)};
	for (int i = 0; i < eval->n; i++)
	{
		if (choices[i] == HWC_NOT_LISTED)
			choices[i] = expr->nargs - 2;
		flags[i] = has_fixed_value(branches[choices[i]]);
		result->values[i] = branches[choices[i]]->constant.value;
	}
	keep_rows(&open, &open, flags, false);

	while (open.eval.n > 0)
	{
		int choice = choices[open.positions[0]];

		for (int i = 0; i < open.eval.n; i++)
			flags[i] = choices[open.positions[i]] == choice;
		keep_rows(&taken, &open, flags, true);
		if (!eval_branch(branches[choice], &taken, result, eval))
			return false;
		keep_rows(&open, &open, flags, false);
	}
	settle_form(result, eval);
	return true;
}

bool
hwc_expr_coalesce(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	Subset open = all_rows(eval);

	if (expr->nargs == 2 && expr->is_numeric)
	{
		const HwcColumn *first = hwc_expr_eval(expr->args[0], eval);

		if (first == NULL)
			return false;
		if (merge_with_constant(first, &open, expr->args[1], result))
			return true;
	}
	*result = (HwcColumn){.values = hwc_scratch_array(eval->scratch, Datum, eval->n)};
	for (int a = 0; a < expr->nargs && open.eval.n > 0; a++)
	{
		HwcColumn *column = eval_values(expr->args[a], &open, result);

		if (column == NULL)
			return false;
		if (column->nulls)
			keep_rows(&open, &open, column->nulls, true);
		else
			open.eval.n = 0;
	}
	for (int i = 0; i < open.eval.n; i++)
		set_null(result, open.positions[i], eval);
	settle_form(result, eval);
	return true;
}
