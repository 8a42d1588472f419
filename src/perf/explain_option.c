/*
 * explain_option.c
 *	  EXPLAIN (PERF) and EXPLAIN (ANALYZE, PERF).
 *
 * Core plans and runs the statement itself, and does not tell its hooks which executor is the one
 * being explained.  So every instrumented run is measured from when the option is parsed until the
 * plan is printed, and the printing then picks the measurement of its own executor.  The state
 * lives in the memory context of the ExplainState, so an error frees it.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "commands/explain.h"
#include "executor/executor.h"

#include "compat.h"
#include "perf/explain_option.h"

#ifdef HWC_HAS_EXPLAIN_OPTIONS

#include "perf/report/commentary.h"
#include "perf/report/counts.h"
#include "perf/report/parts.h"
#include "perf/report/properties.h"
#include "perf/report/report.h"
#include "perf/report/verdict.h"
#include "perf/verdict/causes.h"

typedef struct Request
{
	MemoryContext context;
	MemoryContextCallback on_reset;
	HwcRefusals *refusals;
	List *executors;	/* EStates; only compared, since they may have been freed */
	List *measurements; /* one for each */
	HwcReport *report;	/* of the plan that is being printed */
} Request;

static int extension_id;
static Request *listening;
static ExecutorRun_hook_type previous_run_hook;
static explain_per_node_hook_type previous_node_hook;
static explain_per_plan_hook_type previous_plan_hook;

static void
stop_listening(void *request)
{
	if (listening == request)
		listening = NULL;
}

static void
handle_option(ExplainState *es, DefElem *option, ParseState *parse)
{
	Request *request = NULL;

	if (defGetBoolean(option))
	{
		request = palloc0(sizeof(Request));
		request->context = CurrentMemoryContext;
		request->on_reset = (MemoryContextCallback){.func = stop_listening, .arg = request};
		MemoryContextRegisterResetCallback(request->context, &request->on_reset);
		request->refusals = hwc_refusals_listen();
	}
	listening = request;
	SetExplainExtensionState(es, extension_id, request);
}

static void
run_to_end(QueryDesc *query)
{
	(previous_run_hook ? previous_run_hook : standard_ExecutorRun)(query, ForwardScanDirection, 0);
}

static void
run_executor(QueryDesc *query, ScanDirection direction, uint64 count)
{
	Request *request = listening;
	HwcMeasurement *measurement;
	MemoryContext caller;

	if (likely(request == NULL) || query->instrument_options == 0 || count != 0 ||
		!ScanDirectionIsForward(direction) || query->already_executed || hwc_recorder_is_running())
	{
		(previous_run_hook ? previous_run_hook : standard_ExecutorRun)(query, direction, count);
		return;
	}
	caller = MemoryContextSwitchTo(request->context);
	measurement = hwc_measure(query, run_to_end);
	request->measurements = lcons(measurement, request->measurements);
	request->executors = lcons(query->estate, request->executors);
	MemoryContextSwitchTo(caller);
}

/* The first node to be printed is the top one. */
static HwcReport *
make_report(Request *request, PlanState *top, ExplainState *es)
{
	QueryDesc query = {.plannedstmt = es->pstmt, .estate = top->state, .planstate = top};
	const HwcMeasurement *measurement = NULL;
	HwcReport *report;
	ListCell *executor;
	ListCell *measured;

	forboth(executor, request->executors, measured, request->measurements)
		if (measurement == NULL && es->analyze && lfirst(executor) == top->state)
			measurement = lfirst(measured);
	hwc_refusals_stop(request->refusals);
	report = hwc_make_report(&query, measurement, request->refusals,
							 es->pstmt->commandType == CMD_SELECT && es->pstmt->rowMarks == NIL);
	hwc_find_causes(report, &query);
	return report;
}

static void
print_properties(List *properties, ExplainState *es)
{
	ListCell *cell;

	foreach(cell, properties)
	{
		const HwcProperty *property = lfirst(cell);
		char *label = hwc_property_label(property);

		if (property->kind == HWC_PROPERTY_TEXT)
			ExplainPropertyText(label, property->text, es);
		else if (property->kind == HWC_PROPERTY_BOOLEAN)
			ExplainPropertyBool(label, property->number != 0, es);
		else
			ExplainPropertyFloat(label, NULL, property->number,
								 property->kind == HWC_PROPERTY_COUNT ? 0 : 3, es);
	}
}

static List *
summarize_node(const HwcReport *report, const HwcNodeReport *node)
{
	List *lines = hwc_add_count(NIL, "node", node->number);

	if (hwc_self_ns(report, node) > 0)
	{
		if (report->ran)
			lines = hwc_add_text(lines, "own_time", hwc_say_time(hwc_self_ns(report, node)));
		lines = hwc_add_text(lines, "breakdown", hwc_say_causes(node->causes));
		lines = hwc_add_text(lines, "phases", hwc_say_parts(hwc_phases_of(node)));
		lines = hwc_add_text(lines, "processes", hwc_say_parts(hwc_processes_of(report, node)));
		lines = hwc_add_text(lines, "measured", hwc_say_counts(report, &node->spent));
		lines = hwc_add_text(lines, "top_down", hwc_say_top_down(report, &node->spent));
		lines = hwc_add_text(lines, "roofline", hwc_say_roofline(report, node));
	}
	lines =
		hwc_add_text(lines, "prediction",
					 psprintf("%s = %s", hwc_say_time(hwc_formula_ns(&node->prediction.formula)),
							  hwc_formula_text(&node->prediction.formula)));
	return hwc_add_text(lines, "left_to_core", node->refusal);
}

static List *
summarize_plan(const HwcReport *report)
{
	List *lines = hwc_add_text(NIL, "prediction", hwc_say_prediction(report));

	lines = hwc_add_text(lines, "plan_choice", hwc_say_plan_choice(report));
	lines = hwc_add_text(lines, "breakdown", hwc_say_breakdown_source(report));
	lines = hwc_add_text(lines, "counters", hwc_say_counters(report));
	lines = hwc_add_text(lines, "method", hwc_say_method(report));
	lines = hwc_add_text(lines, "scaling", hwc_say_scaling(report));
	lines = hwc_add_text(lines, "critical_path", hwc_say_critical_path(report));
	lines = hwc_add_text(lines, "bottleneck", hwc_say_bottleneck(report));
	return hwc_add_text(lines, "remedy", hwc_say_remedy(report));
}

static void
explain_node(PlanState *state, List *ancestors, const char *relationship, const char *name,
			 ExplainState *es)
{
	Request *request = GetExplainExtensionState(es, extension_id);
	ListCell *cell;

	if (previous_node_hook)
		previous_node_hook(state, ancestors, relationship, name, es);
	if (request == NULL)
		return;
	if (request->report == NULL)
		request->report = make_report(request, state, es);

	foreach(cell, request->report->nodes)
		if (((HwcNodeReport *) lfirst(cell))->state == state)
			print_properties(es->format == EXPLAIN_FORMAT_TEXT
								 ? summarize_node(request->report, lfirst(cell))
								 : hwc_flat_node_properties(request->report, lfirst(cell)),
							 es);
}

static void
explain_plan(PlannedStmt *statement, IntoClause *into, ExplainState *es, const char *text,
			 ParamListInfo parameters, QueryEnvironment *environment)
{
	Request *request = GetExplainExtensionState(es, extension_id);

	if (previous_plan_hook)
		previous_plan_hook(statement, into, es, text, parameters, environment);
	if (request == NULL || request->report == NULL)
		return;
	print_properties(
		es->format == EXPLAIN_FORMAT_TEXT
			? summarize_plan(request->report)
			: hwc_series_properties(hwc_make_series(request->report->hwc_enabled ? "hwc" : "stock",
													list_make1(request->report))),
		es);
	stop_listening(request);
	request->report = NULL;
	request->executors = request->measurements = NIL;
}

void
hwc_explain_option_init(void)
{
	extension_id = GetExplainExtensionId("hwc");
	hwc_register_boolean_option("perf", handle_option);

	previous_run_hook = ExecutorRun_hook;
	ExecutorRun_hook = run_executor;
	previous_node_hook = explain_per_node_hook;
	explain_per_node_hook = explain_node;
	previous_plan_hook = explain_per_plan_hook;
	explain_per_plan_hook = explain_plan;
}

#else

void
hwc_explain_option_init(void)
{
}

#endif
