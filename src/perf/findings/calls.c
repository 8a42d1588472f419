/*
 * calls.c
 *	  Calls functions again after a run, to learn how long one call takes.
 *
 * The user must not notice.  Only functions that are not volatile are called, as the planner also
 * does for its estimates.  They run with the user's rights, in a read-only subtransaction that is
 * rolled back, and their messages are dropped.  The sample may have rows that the query never
 * passed to a function, so an error, or a call that does not end, only means that there is no
 * timing.
 *
 * The samples and the timings are kept in the memory context in which the timer was made.
 */
#include "postgres.h"

#include <math.h>

#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "tcop/tcopprot.h"
#include "utils/lsyscache.h"
#include "utils/timeout.h"

#include "inspect/caught.h"
#include "machine/clock.h"
#include "perf/findings/calls.h"
#include "perf/findings/sample.h"
#include "model/sources.h"
#include "perf/statement.h"

/* All timing together may take this long, and this share of the query's time besides. */
#define BUDGET_NS (50 * HWC_NS_PER_MS)
#define BUDGET_SHARE 0.25

/* A pass over the sample stops after this long. */
#define PASS_NS (2 * HWC_NS_PER_MS)

/* The first pass compiles and caches what the function needs.  The fastest pass counts. */
#define PASSES 3

typedef struct Timer
{
	HwcCallTimer methods;
	const PlannedStmt *statement;
	MemoryContext context;
	double budget_ns; /* what is left */
	List *samples;
	List *timings;
} Timer;

typedef struct Timing
{
	Timer *timer;
	Node *expr;	   /* in terms of tables; a bare column stands for detoasting it */
	List *columns; /* the samples of its Vars */
	double ns;	   /* negative if there is no timing */
} Timing;

static volatile sig_atomic_t has_expired;

static const HwcColumnSample *
sample_of(Timer *timer, const Var *var)
{
	Oid table = rt_fetch(var->varno, timer->statement->rtable)->relid;
	HwcColumnSample *sample;
	MemoryContext caller;
	ListCell *cell;

	foreach(cell, timer->samples)
	{
		sample = lfirst(cell);
		if (sample->table == table && sample->column == var->varattno)
			return sample;
	}
	caller = MemoryContextSwitchTo(timer->context);
	sample = hwc_sample_column(table, var->varattno);
	timer->samples = lappend(timer->samples, sample);
	MemoryContextSwitchTo(caller);
	return sample;
}

/* Makes each Var a column of one slot, and appends its sample to timing->columns. */
static Node *
read_from_slot(Node *node, Timing *timing)
{
	const Var *var = (const Var *) node;
	const HwcColumnSample *sample;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, read_from_slot, timing);
	sample = sample_of(timing->timer, var);
	if (sample->count == 0 || sample->type != var->vartype)
		elog(ERROR, "no sample of the column");
	timing->columns = lappend(timing->columns, unconstify(HwcColumnSample *, sample));
	return (Node *) makeVar(1, (AttrNumber) list_length(timing->columns), var->vartype,
							var->vartypmod, var->varcollid, 0);
}

static TupleTableSlot *
make_slot(List *columns)
{
	TupleDesc row = CreateTemplateTupleDesc(list_length(columns));

	for (int c = 0; c < row->natts; c++)
		TupleDescInitEntry(row, (AttrNumber) (c + 1), NULL,
						   ((const HwcColumnSample *) list_nth(columns, c))->type, -1, 0);
	return ExecStoreAllNullTuple(MakeSingleTupleTableSlot(row, &TTSOpsVirtual));
}

/* Returns the CPU time for each row.  Reading the clock after every row would distort that. */
static double
time_pass(ExprState *state, ExprContext *context, List *columns)
{
	TupleTableSlot *slot = context->ecxt_scantuple;
	int64 started = hwc_cpu_time();
	double deadline = (double) hwc_now() + PASS_NS;
	int row = 0;

	do
	{
		bool is_null;
		Datum result;

		for (int c = 0; c < list_length(columns); c++)
		{
			const HwcColumnSample *sample = list_nth(columns, c);

			slot->tts_values[c] = sample->values[row % sample->count].value;
			slot->tts_isnull[c] = sample->values[row % sample->count].isnull;
		}
		result = ExecEvalExprSwitchContext(state, context, &is_null);
		if (IsA(state->expr, Var) && !is_null)
		{
			MemoryContext caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);

			(void) PG_DETOAST_DATUM_PACKED(result);
			MemoryContextSwitchTo(caller);
		}
		ResetExprContext(context);
		CHECK_FOR_INTERRUPTS();
		row++;
	} while (row < HWC_SAMPLE_ROWS && ((row & (row - 1)) != 0 || (double) hwc_now() < deadline));
	return (double) (hwc_cpu_time() - started) / row;
}

static bool
has_toasted_values(const HwcColumnSample *sample)
{
	for (int v = 0; v < sample->count; v++)
	{
		const void *value = DatumGetPointer(sample->values[v].value);

		if (!sample->values[v].isnull && (VARATT_IS_EXTERNAL(value) || VARATT_IS_COMPRESSED(value)))
			return true;
	}
	return false;
}

static void
time_expression(void *arg)
{
	Timing *timing = arg;
	Node *expr = read_from_slot(timing->expr, timing);
	ExprContext *context = CreateStandaloneExprContext();
	ExprState *state;

	if (IsA(expr, Var) && !has_toasted_values(linitial(timing->columns)))
		return;
	XactReadOnly = true;
	hwc_set_locally("track_functions", "none");
	context->ecxt_scantuple = make_slot(timing->columns);
	state = ExecInitExpr((Expr *) expr, NULL);
	for (int pass = 0; pass < PASSES; pass++)
	{
		double ns = time_pass(state, context, timing->columns);

		timing->ns = pass == 0 ? ns : Min(timing->ns, ns);
	}
}

static void
time_and_roll_back(void *timing)
{
	hwc_roll_back_after(time_expression, timing);
}

/* Runs in a signal handler.  A cancel that is already pending stays the user's. */
static void
expire(void)
{
	if (QueryCancelPending)
		return;
	has_expired = true;
	QueryCancelPending = true;
	InterruptPending = true;
}

static void
time_unnoticed(Timing *timing)
{
	static TimeoutId timeout = MAX_TIMEOUTS;
	CommandDest client = whereToSendOutput;
	int64 started = hwc_now();
	ErrorData *volatile error = NULL;

	if (timeout == MAX_TIMEOUTS)
		timeout = RegisterTimeout(USER_TIMEOUT, expire);
	has_expired = false;
	enable_timeout_after(timeout, (int) (timing->timer->budget_ns / HWC_NS_PER_MS) + 1);
	whereToSendOutput = DestNone;
	PG_TRY();
	{
		error = hwc_catch_error(time_and_roll_back, timing);
	}
	PG_FINALLY();
	{
		whereToSendOutput = client;
		disable_timeout(timeout, false);
		if (has_expired)
			QueryCancelPending = false;
	}
	PG_END_TRY();
	timing->timer->budget_ns -= (double) (hwc_now() - started);
	if (error && error->sqlerrcode == ERRCODE_QUERY_CANCELED && !has_expired)
		ReThrowError(error);
}

static double
whole_ns(Timer *timer, Node *expr, bool may_call)
{
	Timing *timing;
	ListCell *cell;

	foreach(cell, timer->timings)
		if (equal(((Timing *) lfirst(cell))->expr, expr))
			return ((Timing *) lfirst(cell))->ns;
	if (!may_call || timer->budget_ns <= 0)
		return -1;
	timing = palloc(sizeof(Timing));
	*timing = (Timing){.timer = timer, .expr = expr, .ns = -1};
	timer->timings = lappend(timer->timings, timing);
	time_unnoticed(timing);
	return timing->ns;
}

static double
time_call(HwcCallTimer *methods, const Plan *plan, Node *call, List *args, bool may_call)
{
	Timer *timer = (Timer *) methods;
	Node *expr = hwc_in_terms_of_tables(timer->statement, plan, call);
	double ns;
	ListCell *cell;

	if (expr == NULL || (ns = whole_ns(timer, expr, may_call)) < 0)
		return -1;
	foreach(cell, args)
	{
		Node *arg = hwc_in_terms_of_tables(timer->statement, plan, lfirst(cell));

		while (arg != NULL && IsA(arg, RelabelType))
			arg = (Node *) ((RelabelType *) arg)->arg;
		if (arg != NULL && !IsA(arg, Var) && !IsA(arg, Const))
			ns -= fmax(whole_ns(timer, arg, may_call), 0);
	}
	return fmax(ns, 0);
}

static double
time_detoasting(HwcCallTimer *methods, const Plan *plan, Node *value, bool may_call)
{
	Timer *timer = (Timer *) methods;
	Node *expr = hwc_in_terms_of_tables(timer->statement, plan, value);

	if (expr == NULL || !IsA(expr, Var) || get_typlen(exprType(expr)) != -1)
		return 0;
	return fmax(whole_ns(timer, expr, may_call), 0);
}

HwcCallTimer *
hwc_make_call_timer(const PlannedStmt *statement, double execution_ns)
{
	Timer *timer = palloc(sizeof(Timer));

	*timer = (Timer){.methods = {.time_call = time_call, .time_detoasting = time_detoasting},
					 .statement = statement,
					 .context = CurrentMemoryContext,
					 .budget_ns = IsInParallelMode() ? 0 : BUDGET_NS + BUDGET_SHARE * execution_ns};
	return &timer->methods;
}
