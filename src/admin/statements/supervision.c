/*
 * supervision.c
 *	  Decides before a statement is planned whether hwc may have it, and marks the plan afterwards.
 *
 * Only the plans that are worth hwc's attention are marked, and only those are ever counted.
 *
 * Core computes query ids if pg_stat_statements or compute_query_id asks for them.  Asking as well
 * would add some percent to every short statement, and show in EXPLAIN and pg_stat_activity.  So a
 * statement without an id gets one here that only its mark carries.  That has to be done before the
 * planner scribbles on the query, and is skipped if queries of the same outline keep being cheap.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "parser/analyze.h"

#include "compat.h"
#include "admin/rollback.h"
#include "admin/statements/controls.h"
#include "admin/statements/hooks.h"
#include "admin/statements/reason.h"
#include "admin/statements/sampling.h"
#include "inspect/recent_refusals.h"
#include "inspect/refusal.h"
#include "machine/clock.h"
#include "plan/cheap.h"
#include "plan/citus.h"
#include "plan/look_ups.h"
#include "plan/supervisor.h"
#include "settings.h"

#define OUTLINE_BITS 11

/* So many cheap plans in a row make an outline cheap: at first, and after one that was not. */
#define FIRST_PROBATION 8
#define LATER_PROBATION 256

/* Stands for the planning of a query that was expected to be cheap.  0 would mean none. */
#define UNMEASURED_NS 1

typedef struct Outline
{
	uint32 hash;
	int probation; /* 0 if its next plan is expected to be cheap */
} Outline;

static post_parse_analyze_hook_type previous_analyze_hook;

static Outline outlines[1 << OUTLINE_BITS];
static bool has_marked_plans;

/* Every statement comes by here, so this looks at a few fields only. */
static inline Outline *
outline_of(const Query *query)
{
	const Node *condition = query->jointree ? query->jointree->quals : NULL;
	uint32 hash = query->commandType << 3 | query->hasAggs << 2 | (query->sortClause != NIL) << 1 |
				  (query->limitCount != NULL) | list_length(query->targetList) << 6 |
				  list_length(query->rtable) << 12;
	Outline *outline;

	if (query->rtable != NIL)
		hash ^= ((const RangeTblEntry *) linitial(query->rtable))->relid * 0x9e3779b1;
	if (condition != NULL)
		hash += (IsA(condition, OpExpr) ? ((const OpExpr *) condition)->opno : nodeTag(condition))
				<< 16;
	outline = &outlines[hash * 0x9e3779b1 >> (32 - OUTLINE_BITS)];
	if (outline->hash != hash)
		*outline = (Outline){.hash = hash, .probation = FIRST_PROBATION};
	return outline;
}

static bool
may_compute_ids(void)
{
	return compute_query_id != COMPUTE_QUERY_ID_OFF && !hwc_citus_owns_statement();
}

/* The query has been rewritten by now, so this differs from core's id if it reads a view. */
static int64
id_of(const Query *query, const char *text)
{
	bool was_enabled = query_id_enabled;
	Query copy;

	if (query->queryId != 0 || !may_compute_ids())
		return (int64) query->queryId;
	copy = *query;
	query_id_enabled = true;
	PG_TRY();
	{
		hwc_jumble_query(&copy, text);
	}
	PG_FINALLY();
	{
		query_id_enabled = was_enabled;
	}
	PG_END_TRY();
	return (int64) copy.queryId;
}

/*
 * hwc leaves a statement alone while its runs are brief.  If that hid those runs on one side only,
 * the two sides could not be compared.  So while samples are taken, the estimated cost decides.
 */
static inline bool
is_worth_counting(const HwcPlanRequest *request, PlannedStmt *statement)
{
	if (request->was_examined ||
		(hwc_sample_stock > 0 && statement->planTree->total_cost >= HWC_MIN_STATEMENT_COST))
		return true;
	return request->veto != NULL && (hwc_force || (!hwc_is_too_cheap(statement) &&
												   hwc_count_visits(statement) > HWC_QUICK_VISITS));
}

static HwcSide
choose_side(HwcPlanRequest *request, int64 id, bool may_sample)
{
	if (request->veto == NULL && hwc_is_excluded(id))
		request->veto = "hwc.exclude_queries lists the statement";
	if (request->veto != NULL)
		return HWC_SIDE_WITHHELD;
	if (!may_sample || id == 0 || !hwc_sample_is_due(id) || hwc_is_in_explain() ||
		hwc_refusals_are_heard())
		return HWC_SIDE_HWC;
	request->veto = "hwc.sample_stock has picked this execution";
	return HWC_SIDE_SAMPLE;
}

static void
mark_plan(PlannedStmt *statement, HwcMark mark, uint64 refusals_before)
{
	if (mark.id == 0 && !may_compute_ids())
		return;
	mark.reason = hwc_main_reason(statement, refusals_before);
	hwc_mark_plan(statement, mark);
	has_marked_plans = true;
}

static pg_noinline PlannedStmt *
plan_attentively(HwcPlanRequest *request, Query *query, const char *text, Outline *outline)
{
	bool may_be_costly = outline->probation > 0 || hwc_force;
	uint64 refusals_before = hwc_refusal_count;
	HwcMark mark = {.id = id_of(query, text)};
	PlannedStmt *statement;
	int64 began;

	mark.side = choose_side(request, mark.id, may_be_costly && hwc_sample_stock > 0);
	began = hwc_now();
	statement = hwc_plan_as_requested(request, query);
	mark.is_counted = is_worth_counting(request, statement);
	outline->probation = mark.is_counted ? LATER_PROBATION : Max(outline->probation - 1, 0);

	/* Even a cheap sample is marked, so that it does not stay in the plan cache. */
	if (mark.is_counted || mark.side == HWC_SIDE_SAMPLE)
	{
		hwc_note_planning(mark.id, hwc_now() - began);
		mark_plan(statement, mark, refusals_before);
	}
	else if (hwc_sample_stock > 0)
		hwc_draw_next_side(mark.id);
	return statement;
}

static PlannedStmt *
supervise(HwcPlanRequest *request, Query *query, const char *text)
{
	Outline *outline = outline_of(query);
	bool may_be_costly = outline->probation > 0 || hwc_force;
	uint64 refusals_before = hwc_refusal_count;
	int64 id = (int64) query->queryId;
	PlannedStmt *statement;

	if (may_be_costly)
		hwc_poll_for_rollback();
	if (unlikely(hwc_may_be_rolled_back) && hwc_rollback_reason() != NULL)
	{
		request->veto = hwc_rollback_reason();
		return hwc_plan_as_requested(request, query);
	}
	if (may_be_costly || hwc_exclusions != NULL)
		return plan_attentively(request, query, text, outline);

	statement = hwc_plan_as_requested(request, query);
	if (unlikely(is_worth_counting(request, statement)))
	{
		HwcSide side = request->veto ? HWC_SIDE_WITHHELD : HWC_SIDE_HWC;

		outline->probation = LATER_PROBATION;
		hwc_note_planning(id, UNMEASURED_NS);
		mark_plan(statement, (HwcMark){.id = id, .side = side, .is_counted = true},
				  refusals_before);
	}
	return statement;
}

/* For EXECUTE, this is the last moment at which a cached plan can be dropped. */
static void
after_analysis(ParseState *parse, Query *query, HWC_JUMBLE_STATE *jumble)
{
	if (query->utilityStmt != NULL && has_marked_plans &&
		(IsA(query->utilityStmt, ExecuteStmt) || IsA(query->utilityStmt, ExplainStmt)))
		hwc_poll_for_rollback();
	if (previous_analyze_hook)
		previous_analyze_hook(parse, query, jumble);
}

void
hwc_supervision_init(void)
{
	hwc_supervisor_hook = supervise;
	previous_analyze_hook = post_parse_analyze_hook;
	post_parse_analyze_hook = after_analysis;
}
