/*
 * run.c
 *	  Runs the user's statement with the user's rights, and rolls its changes back.
 *
 * Each run parses and plans anew, in a subtransaction and a memory context of its own.  Only the
 * report is allocated in the caller's context.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"

#include "machine/clock.h"
#include "perf/prepare.h"
#include "perf/report/report.h"
#include "perf/report/series.h"
#include "perf/report/verdict.h"
#include "perf/run.h"
#include "perf/statement.h"
#include "perf/verdict/causes.h"
#include "plan/retry.h"
#include "settings.h"

#define MAX_RUNS 100

typedef struct Run
{
	const HwcGivenStatement *given;
	bool executes;
	bool with_hwc;
	MemoryContext report_context;
	HwcReport *report;
} Run;

/* An error's position refers to the user's statement, so show that and not the call around it. */
static void
point_into_statement(void *prepared)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(((const HwcPrepared *) prepared)->text);
	}
}

static void
measure(QueryDesc *query, void *measurement)
{
	*(HwcMeasurement **) measurement = hwc_measure(query, hwc_run_to_end);
}

static void
run_once(void *arg)
{
	Run *run = arg;
	HwcPrepared prepared;
	ErrorContextCallback on_error = {
		.previous = error_context_stack, .callback = point_into_statement, .arg = &prepared};
	HwcMeasurement *measurement = NULL;
	HwcRefusals *refusals;
	PlannedStmt *statement;
	QueryDesc *query;
	bool was_retried = false;
	int64 planning_ns;
	int64 starting_ns;
	int64 cpu_ns;

	if (run->with_hwc != hwc_enabled)
		hwc_set_locally("hwc.enable", run->with_hwc ? "on" : "off");
	CommandCounterIncrement();
	error_context_stack = &on_error;
	hwc_prepare(&prepared, run->given, run->executes);

	refusals = hwc_refusals_listen();
	cpu_ns = hwc_read_clock(CLOCK_THREAD_CPUTIME_ID);
	planning_ns = hwc_now();
	statement = hwc_plan_prepared(&prepared);
	planning_ns = hwc_now() - planning_ns;
	hwc_refusals_stop(refusals);

	starting_ns = hwc_now();
	query = hwc_start_query_into(prepared.receiver, statement, prepared.text, prepared.parameters,
								 run->executes ? INSTRUMENT_ROWS : 0,
								 run->executes ? 0 : EXEC_FLAG_EXPLAIN_ONLY);
	starting_ns = hwc_now() - starting_ns;
	cpu_ns = hwc_read_clock(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	if (run->executes)
	{
		was_retried = hwc_run_with_retry(query, measure, &measurement);
		measurement->elapsed_ns += (double) starting_ns;
	}

	MemoryContextSwitchTo(run->report_context);
	run->report = hwc_make_report(query, measurement, refusals, prepared.may_be_parallel);
	run->report->planning_ns = (double) planning_ns;
	if (was_retried)
		run->report->choices =
			list_make1("hwc's plan raised an error, so the statement started over with this one");
	run->report->planning_cpu_ns = (double) cpu_ns;
	hwc_find_causes(run->report, query);
	hwc_end_query(query);
	error_context_stack = on_error.previous;
}

static HwcReport *
report_on(Run run)
{
	run.report_context = CurrentMemoryContext;
	CHECK_FOR_INTERRUPTS();
	hwc_roll_back_after(run_once, &run);
	return run.report;
}

List *
hwc_run_for_reports(const HwcGivenStatement *given, int runs, bool compare)
{
	HwcGivenStatement *parsable = hwc_with_literals(given);
	Run subject = {.given = parsable, .executes = runs > 0, .with_hwc = compare || hwc_enabled};
	Run stock = {.given = parsable, .executes = runs > 0, .with_hwc = false};
	List *reports = NIL;
	List *stock_reports = NIL;
	List *sides;

	if (runs < 0 || runs > MAX_RUNS)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("runs must be between 0 and %d", MAX_RUNS)));

	hwc_choose_parameter_types(parsable);

	/* The two sides alternate, so that a change in the machine's load affects both. */
	for (int r = 0; r < Max(runs, 1); r++)
	{
		reports = lappend(reports, report_on(subject));
		if (compare)
			stock_reports = lappend(stock_reports, report_on(stock));
	}
	sides = list_make1(hwc_make_series(subject.with_hwc ? "hwc" : "stock", reports));
	if (!compare)
		return sides;
	sides = lappend(sides, hwc_make_series("stock", stock_reports));
	hwc_judge_against_stock(linitial(sides), lsecond(sides));
	return sides;
}
