/*
 * overflow.c
 *	  Works out bounds for numerics and moments from declared types and constants.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

#include "inspect/inspect.h"
#include "inspect/overflow.h"
#include "types/decimal.h"

/* Digits before the point.  A numeric holds 131072, which leaves room to sum squares of these. */
#define TOO_MANY_DIGITS 65000
#define DECLARED_DIGITS 2000
#define INT128_DIGITS 39
#define INT64_DIGITS 19

/* So many steps of so many years stay far from 4713 BC, where timestamps begin. */
#define MAX_STEPS 8
#define NEAR_YEARS 200
#define NEAR_DAYS (NEAR_YEARS * 366)

/* Tracing columns through layers of subqueries could take exponential time. */
#define MAX_VISITS 10000

typedef struct Search
{
	const PlannedStmt *statement;
	int visits;
} Search;

static int digits_of(Node *expr, Plan *plan, Search *search);

static int
most_digits(List *exprs, Plan *plan, Search *search)
{
	int most = 0;
	ListCell *cell;

	foreach(cell, exprs)
	{
		int digits = digits_of(lfirst(cell), plan, search);

		most = Max(most, digits);
	}
	return most;
}

static int
digits_of_output(Plan *plan, AttrNumber column, Search *search)
{
	if (plan == NULL || column < 1 || column > list_length(plan->targetlist))
		return TOO_MANY_DIGITS;
	return digits_of(list_nth(plan->targetlist, column - 1), plan, search);
}

static int
digits_of_column(const Var *column, Plan *plan, Search *search)
{
	int most = 0;
	ListCell *cell;

	if (plan == NULL)
		return TOO_MANY_DIGITS;
	if (IsA(plan, CteScan) && search->statement != NULL)
		return digits_of_output(
			list_nth(search->statement->subplans, ((CteScan *) plan)->ctePlanId - 1),
			column->varattno, search);
	if (IsA(plan, SubqueryScan))
		return digits_of_output(((SubqueryScan *) plan)->subplan, column->varattno, search);
	if (IsA(plan, NestLoop) || IsA(plan, MergeJoin) || IsA(plan, HashJoin))
		return digits_of_output(column->varno == OUTER_VAR ? outerPlan(plan) : innerPlan(plan),
								column->varattno, search);
	if (column->varno != OUTER_VAR || IsA(plan, CustomScan) || IsA(plan, ForeignScan))
		return TOO_MANY_DIGITS;

	/* An Append takes the column from any of its children. */
	foreach(cell, hwc_plan_children(plan))
	{
		int digits = digits_of_output(*(Plan **) lfirst(cell), column->varattno, search);

		most = Max(most, digits);
	}
	return most;
}

static int
digits_of_call(Oid function, List *args, Plan *plan, Search *search)
{
	switch (function)
	{
		case F_NUMERIC_INT2:
		case F_NUMERIC_INT4:
		case F_NUMERIC_INT8:
		case F_SUM_INT8:
		case F_AVG_INT2:
		case F_AVG_INT4:
		case F_AVG_INT8:
			return INT128_DIGITS;
		case F_NUMERIC_ADD:
		case F_NUMERIC_SUB:
		case F_NUMERIC_UMINUS:
		case F_ABS_NUMERIC:
		case F_MIN_NUMERIC:
		case F_MAX_NUMERIC:
			return most_digits(args, plan, search) + 1;
		case F_NUMERIC_MUL:
			return digits_of(linitial(args), plan, search) + digits_of(lsecond(args), plan, search);
		case F_ROUND_NUMERIC_INT4:
			return digits_of(linitial(args), plan, search) + 1;
		case F_SUM_NUMERIC:
		case F_AVG_NUMERIC:
			return digits_of(linitial(args), plan, search) + INT64_DIGITS;
		default:
			return TOO_MANY_DIGITS;
	}
}

static int
digits_of(Node *expr, Plan *plan, Search *search)
{
	int digits = TOO_MANY_DIGITS;
	int128 value;
	int scale;

	check_stack_depth();
	if (search->visits++ >= MAX_VISITS)
		return TOO_MANY_DIGITS;
	switch (nodeTag(expr))
	{
		case T_Const:
			if (((Const *) expr)->constisnull ||
				(exprType(expr) == NUMERICOID &&
				 hwc_decimal_from_numeric(((Const *) expr)->constvalue, &value, &scale)))
				digits = INT128_DIGITS;
			break;
		case T_Var:
			digits = exprType(expr) == NUMERICOID && exprTypmod(expr) >= 0
						 ? DECLARED_DIGITS
						 : digits_of_column((Var *) expr, plan, search);
			break;
		case T_TargetEntry:
			return digits_of((Node *) ((TargetEntry *) expr)->expr, plan, search);
		case T_RelabelType:
			return digits_of((Node *) ((RelabelType *) expr)->arg, plan, search);
		case T_CaseWhen:
			return digits_of((Node *) ((CaseWhen *) expr)->result, plan, search);
		case T_CaseExpr:
			return most_digits(
				lappend(list_copy(((CaseExpr *) expr)->args), ((CaseExpr *) expr)->defresult), plan,
				search);
		case T_CoalesceExpr:
			return most_digits(((CoalesceExpr *) expr)->args, plan, search);
		case T_OpExpr:
			digits =
				digits_of_call(((OpExpr *) expr)->opfuncid, ((OpExpr *) expr)->args, plan, search);
			break;
		case T_FuncExpr:
			digits = digits_of_call(((FuncExpr *) expr)->funcid, ((FuncExpr *) expr)->args, plan,
									search);
			break;
		case T_Aggref:
			digits =
				digits_of_call(((Aggref *) expr)->aggfnoid, ((Aggref *) expr)->args, plan, search);
			break;
		default:
			break;
	}
	return Min(digits, TOO_MANY_DIGITS);
}

bool
hwc_numeric_is_short(Node *expr, Plan *plan, const PlannedStmt *statement)
{
	return digits_of(expr, plan, &(Search){.statement = statement}) < TOO_MANY_DIGITS;
}

static bool
is_within(int64 value, int64 limit)
{
	return value >= -limit && value <= limit;
}

/* A short span of time, or a moment that is a short span away from the year 2000. */
static bool
is_small_constant(const Const *constant)
{
	const Interval *span;

	if (constant->constisnull)
		return true;
	switch (constant->consttype)
	{
		case INT4OID:
		case DATEOID:
			return is_within(DatumGetInt32(constant->constvalue), NEAR_DAYS);
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return is_within(DatumGetTimestamp(constant->constvalue), NEAR_DAYS * USECS_PER_DAY);
		case INTERVALOID:
			span = DatumGetIntervalP(constant->constvalue);
			return is_within(span->month, (int64) NEAR_YEARS * MONTHS_PER_YEAR) &&
				   is_within(span->day, NEAR_DAYS) &&
				   is_within(span->time, NEAR_DAYS * USECS_PER_DAY);
		default:
			return false;
	}
}

/* "words" ends with NULL. */
static bool
is_one_of(const Const *constant, const char *const *words)
{
	char *given;

	if (!IsA(constant, Const) || constant->constisnull)
		return false;
	given = TextDatumGetCString(constant->constvalue);
	while (*words != NULL && pg_strcasecmp(given, *words) != 0)
		words++;
	return *words != NULL;
}

static bool is_near(const Node *expr, int steps);

static bool
is_near_call(Oid function, List *args, int steps)
{
	static const char *const units[] = {"second", "minute",	 "hour", "day", "week",
										"month",  "quarter", "year", NULL};
	static const char *const zones[] = {"UTC", NULL};

	switch (function)
	{
		case F_NOW:
		case F_STATEMENT_TIMESTAMP:
		case F_TRANSACTION_TIMESTAMP:
			return true;
		case F_DATE_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
		case F_TIMESTAMP_DATE:
		case F_TIMESTAMP_TIMESTAMPTZ:
		case F_TIMESTAMPTZ_DATE:
		case F_TIMESTAMPTZ_TIMESTAMP:
			return is_near(linitial(args), steps);
		case F_DATE_PLI:
		case F_DATE_MII:
		case F_DATE_PL_INTERVAL:
		case F_DATE_MI_INTERVAL:
		case F_TIMESTAMP_PL_INTERVAL:
		case F_TIMESTAMP_MI_INTERVAL:
		case F_TIMESTAMPTZ_PL_INTERVAL:
		case F_TIMESTAMPTZ_MI_INTERVAL:
			return is_near(linitial(args), steps) && is_near(lsecond(args), steps);
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
			return is_near(lsecond(args), steps) && is_one_of(linitial(args), units);
		case F_TIMEZONE_TEXT_TIMESTAMP:
		case F_TIMEZONE_TEXT_TIMESTAMPTZ:
			return is_near(lsecond(args), steps) && is_one_of(linitial(args), zones);
		default:
			return false;
	}
}

static bool
is_near(const Node *expr, int steps)
{
	if (steps == MAX_STEPS)
		return false;
	switch (nodeTag(expr))
	{
		case T_Const:
			return is_small_constant((const Const *) expr);
		case T_SQLValueFunction:
			return exprType(expr) == DATEOID || exprType(expr) == TIMESTAMPOID ||
				   exprType(expr) == TIMESTAMPTZOID;
		case T_OpExpr:
			return is_near_call(((const OpExpr *) expr)->opfuncid, ((const OpExpr *) expr)->args,
								steps + 1);
		case T_FuncExpr:
			return is_near_call(((const FuncExpr *) expr)->funcid, ((const FuncExpr *) expr)->args,
								steps + 1);
		default:
			return false;
	}
}

bool
hwc_moment_is_near(const Node *expr)
{
	return !IsA(expr, Const) && is_near(expr, 0);
}
