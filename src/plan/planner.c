/*
 * planner.c
 *	  The planner hook.
 *
 * Core plans the statement once, or twice as workers.c tells.  Where that is expensive, the
 * hooks in paths/ choose its joins and scans at hwc's prices.  Unless the statement is too cheap or
 * of a kind that stays with core, walk.c then replaces nodes of the plan.  If the result could
 * raise an error that stock would not, retry.c stands by, and for a plan of core's fallback.c keeps
 * core's nodes at hand.  quick.c leaves a few index look-ups to core alone.  A statement that
 * updates, deletes or locks rows always keeps core's nodes, for recheck.c.
 *
 * retry.c and fallback.c run a plan that other extensions' hooks must have had their say in.  So
 * hwc's hook stays the outermost, and installs itself again if a later library hides it.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "optimizer/planner.h"
#include "parser/analyze.h"
#include "tcop/pquery.h"

#include "compat.h"
#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "inspect/refusal.h"
#include "machine/clock.h"
#include "plan/blind.h"
#include "plan/cheap.h"
#include "plan/citus.h"
#include "plan/fallback.h"
#include "plan/for_cache.h"
#include "plan/jit.h"
#include "plan/paths/hooks.h"
#include "plan/planner.h"
#include "plan/quick.h"
#include "plan/recheck.h"
#include "plan/retry.h"
#include "plan/shape.h"
#include "plan/supervisor.h"
#include "plan/unique_checks.h"
#include "plan/walk.h"
#include "plan/workers.h"
#include "plan/write_order.h"
#include "settings.h"

/*
 * Copying a query adds several percent to a short join.  After so many cheap plans in a row for one
 * shape of query, the next is expected to be cheap too.
 */
#define CHEAP_PLANS_TO_SKIP_COPY 8

/* A short query that has needed core's workers asks for them at once, so many times. */
#define PLANS_WITH_WORKERS 16

/* Nothing is known of the statement whose planning has loaded this library. */
bool hwc_may_be_planning_cursor = true;

PlannedStmt *(*hwc_supervisor_hook)(HwcPlanRequest *request, Query *query, const char *text);

static post_parse_analyze_hook_type previous_analyze_hook;

/* The hooks that hwc's first entry hides, and its second if that is installed. */
static planner_hook_type earlier_hook;
static planner_hook_type later_hook;

/* A call of the hook */
typedef struct Call
{
	HwcPlanRequest request; /* must be first */
	HwcPlanning planning;
	planner_hook_type next;
	bool is_outermost;
	bool may_take_risks;
	bool has_proved_quick;
	bool keeps_order; /* see write_order.c and unique_checks.c */
} Call;

/* A report is about hwc's nodes, and hwc_fdw's server puts one of its own on top. */
static bool
may_run_core_nodes(const HwcPlanning *planning)
{
	return !hwc_force && planning->text != NULL && !hwc_refusals_are_heard() &&
		   !(planning->options & HWC_CURSOR_OPT_BATCHES) && !planning->has_own_paths;
}

static bool
is_cheap(const Call *call, HwcShape *shape, PlannedStmt *statement)
{
	const HwcPlanning *planning = &call->planning;

	if (hwc_force || planning->has_own_paths)
		return false;
	if (shape != NULL && statement->planTree->total_cost >= HWC_MIN_STATEMENT_COST &&
		hwc_expect_quick(shape, statement, call->has_proved_quick))
		return true;

	/* Only a plan that is used once is given the values of its parameters. */
	return hwc_is_too_cheap(statement) || (planning->parameters && may_run_core_nodes(planning) &&
										   hwc_expect_brief(statement, planning->text));
}

/* Could the statement be started over without anybody noticing? */
static bool
may_retry(const Call *call, const PlannedStmt *statement)
{
	HwcEffects effects;

	if (!call->may_take_risks || call->planning.source == NULL || !hwc_server_allows_retry() ||
		statement->commandType != CMD_SELECT || hwc_may_be_rechecked(statement) ||
		(call->planning.options & HWC_CURSOR_OPT_BATCHES) ||
		hwc_plan_reads_foreign_table(statement->planTree))
		return false;
	effects = hwc_effects_of(statement, call->planning.options);
	return effects.calls == 0 && !effects.visible;
}

/* Could it raise an error only because it is not the plan that core would have made? */
static bool
may_add_error(const HwcPlanning *planning, const PlannedStmt *statement)
{
	return (planning->has_own_paths || planning->is_rewritten) &&
		   !hwc_statement_is_movable(statement, planning->reader_may_stop);
}

/*
 * Replaces the plan's nodes.  Returns NULL if its paths are hwc's own, and it turns out that they
 * could add an error or will not run as they were priced.
 */
static PlannedStmt *
accelerate(Call *call, PlannedStmt *statement)
{
	HwcPlanning *planning = &call->planning;
	HwcCacheView cache = hwc_view_cache_for(planning, statement);
	HwcRisk risk = {.is_allowed = may_retry(call, statement),
					.is_taken = may_add_error(planning, statement)};
	bool may_fall_back = call->is_outermost && may_run_core_nodes(planning) && !risk.is_taken;
	bool may_recheck = hwc_may_be_rechecked(statement);
	PlannedStmt *unchanged = may_fall_back || may_recheck ? hwc_copy_nodes(statement) : NULL;

	if ((planning->has_own_paths && cache.outlook == NULL) || (risk.is_taken && !risk.is_allowed))
		return NULL;
	if (may_recheck && !call->keeps_order && hwc_may_move_unique_value(statement))
	{
		call->keeps_order = true;
		if (planning->has_own_paths || planning->is_rewritten)
			return NULL;
	}

	statement = hwc_replace_and_divide(
		planning, statement, planning->options | (call->keeps_order ? HWC_OPT_KEEP_ORDER : 0),
		cache, &risk);
	if (!hwc_paths_run_as_priced(planning, statement))
		return NULL;

	hwc_limit_jit(statement);
	if (may_recheck)
	{
		/* Core's nodes may have been rearranged, in ways that a recheck does not expect. */
		if (!hwc_keep_fallback(statement, unchanged, may_fall_back ? planning->text : NULL))
			return unchanged;
	}
	else if (may_fall_back && (statement->parallelModeNeeded || !unchanged->parallelModeNeeded))
		hwc_keep_fallback(statement, unchanged, planning->text);
	hwc_commit_to_cache(planning, statement, cache);
	if (risk.is_taken)
	{
		hwc_note_choice("after an error the statement would start over with PostgreSQL's plan");
		hwc_allow_retry(statement, planning);
	}
	return statement;
}

/* Why the whole statement stays with core, or NULL. */
static const char *
refusal_of(const Call *call, const PlannedStmt *statement, bool is_too_cheap)
{
	if (call->request.veto != NULL)
		return call->request.veto;
	if (is_too_cheap)
		return "the statement is too cheap to gain";
	if (hwc_citus_owns_statement())
		return "it is part of a plan that Citus is making";
	if (!call->is_outermost && hwc_may_be_rechecked(statement))
		return "it updates, deletes or locks rows, and another extension may yet change its plan";
	return NULL;
}

/*
 * Plans the query with or without hwc's paths.  Returns NULL as accelerate() does, or if they were
 * left out for a query that was to be quick, and is not.
 */
static PlannedStmt *
plan_once(Call *call, Query *query, HwcShape *shape, bool offers_paths)
{
	HwcPlanning *planning = &call->planning;
	PlannedStmt *statement = hwc_plan_with_paths(call->next, query, planning, offers_paths);
	bool is_allowed = call->request.veto == NULL;
	bool is_too_cheap = is_allowed && is_cheap(call, shape, statement);
	const char *refusal = refusal_of(call, statement, is_too_cheap);

	call->request.was_examined |= is_allowed && (!is_too_cheap || planning->is_rewritten);

	/* A query may be cheap only because it was rewritten, which takes the copy. */
	if (shape != NULL && !planning->is_rewritten)
		shape->cheap_plans =
			is_too_cheap ? Min(shape->cheap_plans + 1, CHEAP_PLANS_TO_SKIP_COPY) : 0;
	if (refusal != NULL)
	{
		hwc_refuse_tree(statement->planTree, refusal);
		return planning->has_own_paths || may_add_error(planning, statement) ? NULL : statement;
	}
	if (call->has_proved_quick && planning->source != NULL)
		return NULL;
	if ((statement = accelerate(call, statement)) != NULL && shape != NULL && !hwc_force)
		hwc_watch_for_quick_runs(shape, statement);
	return statement;
}

/* EXPLAIN shows what hwc makes of a query, however quick its runs have been. */
static bool
has_proved_quick(const HwcPlanning *planning, const HwcShape *shape)
{
	return shape != NULL && shape->quick_runs >= HWC_RUNS_TO_PROVE_QUICK &&
		   may_run_core_nodes(planning) &&
		   (ActivePortal == NULL || ActivePortal->commandTag != CMDTAG_EXPLAIN);
}

static void
forget_plan(HwcPlanning *planning)
{
	hwc_forget_choices();
	planning->has_own_paths = planning->is_rewritten = false;
	planning->avoided_indexes = NIL;
}

/* Plans the query in hwc's way if that works out, and otherwise in core's. */
static PlannedStmt *
plan_either_way(Call *call, Query *query, HwcShape *shape)
{
	HwcPlanning *planning = &call->planning;
	PlannedStmt *statement = plan_once(call, query, shape, true);

	if (statement != NULL)
	{
		hwc_guard_rewrite(statement, planning);
		return statement;
	}
	forget_plan(planning);
	hwc_note_choice(
		"PostgreSQL chose the plan, since hwc's could have added an error or been slow");
	return plan_once(call, copyObject(planning->source), shape, false);
}

/* workers.c tells why. */
static PlannedStmt *
plan_serially_first(Call *call, Query *query, HwcShape *shape)
{
	HwcPlanning *planning = &call->planning;
	int64 began = hwc_now();
	PlannedStmt *first;
	PlannedStmt *second;
	bool had_own_paths;
	List *choices;

	planning->hides_workers = true;
	first = plan_either_way(call, query, shape);
	planning->hides_workers = false;
	if (!hwc_may_miss_core_workers(planning, first, (double) (hwc_now() - began)))
		return first;

	had_own_paths = planning->has_own_paths;
	choices = hwc_noted_choices();
	forget_plan(planning);
	second = plan_either_way(call, copyObject(planning->source), shape);
	if (hwc_prefers_second_plan(planning, first, second, had_own_paths && !planning->has_own_paths))
	{
		if (hwc_should_end_soon(planning, second))
			shape->plans_with_workers = PLANS_WITH_WORKERS;
		return second;
	}
	hwc_restore_choices(choices);
	return first;
}

static PlannedStmt *
choose_plan(Call *call, Query *query, HwcShape *shape)
{
	HwcPlanning *planning = &call->planning;
	PlannedStmt *statement;

	if (has_proved_quick(planning, shape))
	{
		call->has_proved_quick = true;
		if ((statement = plan_once(call, query, shape, false)) != NULL)
			return statement;
		call->has_proved_quick = false;
		query = copyObject(planning->source);
	}
	if (!call->may_take_risks)
		return plan_once(call, query, shape, false);

	call->may_take_risks = call->is_outermost;
	if (shape->plans_with_workers == 0 && hwc_may_hide_workers(planning, query))
		return plan_serially_first(call, query, shape);

	statement = plan_either_way(call, query, shape);
	if (shape->plans_with_workers > 0)
		shape->plans_with_workers =
			hwc_should_end_soon(planning, statement) ? shape->plans_with_workers - 1 : 0;
	return statement;
}

typedef struct Attempt
{
	Call *call;
	Query *query;
	HwcShape *shape;
	PlannedStmt *statement;
} Attempt;

static void
attempt_plan(void *arg)
{
	Attempt *attempt = arg;

	attempt->statement = choose_plan(attempt->call, attempt->query, attempt->shape);
}

PlannedStmt *
hwc_plan_as_requested(HwcPlanRequest *request, Query *query)
{
	Call *call = (Call *) request;
	HwcPlanning *planning = &call->planning;
	bool is_allowed = request->veto == NULL;
	HwcShape *shape = is_allowed ? hwc_shape_of(query, planning->options) : NULL;
	Attempt attempt = {.call = call, .query = query, .shape = shape};

	/* The planner scribbles on its query. */
	if (shape != NULL && (shape->cheap_plans < CHEAP_PLANS_TO_SKIP_COPY || hwc_force))
	{
		planning->source = copyObject(query);
		planning->reader_may_stop = query->commandType == CMD_SELECT && hwc_reader_may_stop();
		call->may_take_risks = !hwc_is_planning_retry() && !hwc_avoids_risks_in(query);
		planning->trusts_look_ups = shape->debt == 0;
	}

	planning->unplanned = planning->source;
	if (planning->source == NULL && parallel_setup_cost == 0 && is_allowed)
		planning->unplanned = copyObject(query);

	/* A query that is expected to be cheap is not worth a closer look. */
	call->keeps_order =
		is_allowed && hwc_query_changes_rows(query) &&
		((planning->source == NULL && hwc_replan_enabled) || hwc_write_order_shows(query));
	if (call->keeps_order || query->rowMarks != NIL || query->hasModifyingCTE)
		call->may_take_risks = false;

	/* A short statement would notice even the instructions of choose_plan(). */
	if (shape == NULL)
		return plan_once(call, query, NULL, false);
	if (!hwc_planning_may_add_error(planning, shape))
		return choose_plan(call, query, shape);
	return hwc_attempt(attempt_plan, &attempt) == NULL ? attempt.statement
													   : hwc_plan_blindly(call->next, planning);
}

/* Such a statement is so short that it would notice a look at its plan.  A report gets one. */
static inline bool
computes_one_row(const Query *query)
{
	return query->rtable == NIL && query->cteList == NIL && !query->hasSubLinks &&
		   !query->hasTargetSRFs && !hwc_force && !hwc_refusals_are_heard();
}

static inline PlannedStmt *
enter(Call *call, Query *query)
{
	bool enclosing = hwc_may_be_planning_cursor;
	PlannedStmt *statement;

	if (computes_one_row(query))
		return hwc_plan_with_paths(call->next, query, &call->planning, false);
	hwc_may_be_planning_cursor =
		call->planning.options & (CURSOR_OPT_FAST_PLAN | CURSOR_OPT_SCROLL | CURSOR_OPT_NO_SCROLL);
	if (!hwc_enabled)
		call->request.veto = "hwc.enable is off";
	if (hwc_is_planning_retry() || (call->planning.options & HWC_CURSOR_OPT_TRIAL))
		statement = hwc_plan_as_requested(&call->request, query);
	else
		statement = hwc_supervisor_hook(&call->request, query, call->planning.text);
	hwc_may_be_planning_cursor = enclosing;
	return statement;
}

static PlannedStmt *
enter_first(HWC_PLANNER_PARAMS)
{
	Call call = {.planning = {.text = text,
							  .options = options,
							  .parameters = parameters,
							  .explain = HWC_PLANNER_EXPLAIN},
				 .next = earlier_hook ? earlier_hook : standard_planner,
				 .is_outermost = planner_hook == enter_first};

	return later_hook ? call.next(HWC_PLANNER_ARGS) : enter(&call, query);
}

static PlannedStmt *
enter_second(HWC_PLANNER_PARAMS)
{
	Call call = {.planning = {.text = text,
							  .options = options,
							  .parameters = parameters,
							  .explain = HWC_PLANNER_EXPLAIN},
				 .next = later_hook,
				 .is_outermost = planner_hook == enter_second};

	return enter(&call, query);
}

/* Every statement is analysed before it is planned, so this is in time to get ahead again. */
static void
stay_outermost(ParseState *parse, Query *query, HWC_JUMBLE_STATE *jumble)
{
	if (unlikely(planner_hook != enter_first && later_hook == NULL))
	{
		later_hook = planner_hook;
		planner_hook = enter_second;
	}
	if (previous_analyze_hook)
		previous_analyze_hook(parse, query, jumble);
}

void
hwc_planner_init(void)
{
	hwc_recheck_init();
	hwc_fallback_init();
	hwc_paths_init();
	hwc_citus_init();
	earlier_hook = planner_hook;
	planner_hook = enter_first;
	previous_analyze_hook = post_parse_analyze_hook;
	post_parse_analyze_hook = stay_outermost;
}
