/*
 * fallback.c
 *	  Decides at executor start whether a statement runs with hwc's nodes or with core's.
 *
 * hwc's nodes take longer to set up, which only enough rows repay.  The planner cannot know that
 * PL/pgSQL's SELECT INTO or a client's row limit will stop at the first row, or that a generic
 * plan's parameters will match nothing.  So the first of hwc's nodes in a plan carries core's
 * plan as well, in its HwcCommonPlan, and each backend keeps a score for the
 * statements that it runs.  Brief executions raise the score, and others lower it.  While it is
 * high, the executor is given core's plan, and a plan that is made for one execution only is not
 * even looked at.
 *
 * Both plans give the same answer, so a score that is stale, or shared by two statements, only
 * costs time.  The plans come from one planning, so they need the same locks and rights.
 */
#include "postgres.h"

#include <math.h>

#include "access/parallel.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "miscadmin.h"

#include "inspect/inspect.h"
#include "machine/clock.h"
#include "machine/figures.h"
#include "node/operator.h"
#include "node/plan_data.h"
#include "ops/gather/gather.h"
#include "plan/cheap.h"
#include "plan/expiry.h"
#include "plan/fallback.h"
#include "plan/quick.h"

/* A brief execution stays under both limits.  cheap.c turns away those that are expected to. */
#define BRIEF_PAGES 32
#define BRIEF_NS 1000000

/* One that has started workers may also take this many times what the model expects of that. */
#define LAUNCH_MARGIN 3

/* One this quick is brief whatever it touches, such as the leaves of an index with dead entries. */
#define INSTANT_NS 100000

/*
 * Each brief execution scores 1.  One that is slow but touches few pages may only have waited for
 * the processor, so it takes two of those to leave core's plan.  Any other loses a point for each
 * page, since batches gain about as much on a page as their set-up costs.
 */
#define SCORE_FOR_CORE 16
#define SLOW_PENALTY 32
#define MAX_SCORE 64
#define MIN_SCORE (-100000)

#define NUM_SCORES 512

/* A statement's text may be a whole script, so only its start is hashed. */
#define MAX_KEY_BYTES 4096

typedef struct Score
{
	int key;
	int points;
} Score;

static ExecutorStart_hook_type previous_start_hook;
static ExecutorEnd_hook_type previous_end_hook;

static Score scores[NUM_SCORES];

/*
 * The plan that hwc_expect_brief() has left to core.  It is copied before it runs, so it is
 * recognised by its cost.
 */
static struct
{
	Cost cost;
	int key;
} expected;

/* The execution that began last.  One that has another nested in it counts as slow. */
static struct
{
	const QueryDesc *query;
	Score *score;
	int points_before;
	int64 pages;
	int64 began;
	uint64 launches;
} watched;

PlannedStmt *
hwc_copy_nodes(const PlannedStmt *statement)
{
	PlannedStmt *copy = makeNode(PlannedStmt);

	*copy = *statement;
	copy->planTree = copyObject(statement->planTree);
	copy->subplans = copyObject(statement->subplans);
	return copy;
}

static CustomScan *
first_batched_node(Plan *plan)
{
	CustomScan *found = NULL;
	List *children;

	check_stack_depth();
	if (plan == NULL || hwc_is_batched(plan))
		return (CustomScan *) plan;
	children = hwc_plan_children(plan);
	for (int c = 0; found == NULL && c < list_length(children); c++)
		found = first_batched_node(*(Plan **) list_nth(children, c));
	list_free(children);
	return found;
}

static CustomScan *
carrier_in(const PlannedStmt *statement)
{
	CustomScan *found = first_batched_node(statement->planTree);

	for (int s = 0; found == NULL && s < list_length(statement->subplans); s++)
		found = first_batched_node(list_nth(statement->subplans, s));
	return found;
}

/* Plans for the same text share a score if their costs are of one magnitude. */
static int
key_of(const PlannedStmt *statement, const char *text)
{
	uint32 hash = hash_bytes((const unsigned char *) text, (int) strnlen(text, MAX_KEY_BYTES));

	return (int) hash_combine(hash_combine(hash, statement->stmt_location),
							  ilogb(statement->planTree->total_cost));
}

bool
hwc_keep_fallback(PlannedStmt *statement, PlannedStmt *core, const char *text)
{
	CustomScan *carrier = carrier_in(statement);
	HwcCommonPlan common;

	if (carrier == NULL)
		return false;

	/* It runs only while executions are brief, and those repay no compilation. */
	core->jitFlags = statement->jitFlags;
	common = hwc_common_plan(&carrier->scan.plan);
	common.fallback = core;
	common.may_fall_back = text != NULL;
	common.fallback_key = text ? key_of(core, text) : 0;
	hwc_update_common_plan(carrier, &common);
	return true;
}

PlannedStmt *
hwc_core_plan_of(const PlannedStmt *statement)
{
	const CustomScan *carrier = carrier_in(statement);

	return carrier ? hwc_common_plan(&carrier->scan.plan).fallback : NULL;
}

static Score *
score_of(int key)
{
	Score *score = &scores[(uint32) key % NUM_SCORES];

	if (score->key != key)
		*score = (Score){.key = key};
	return score;
}

bool
hwc_expect_brief(const PlannedStmt *statement, const char *text)
{
	int key = key_of(statement, text);

	if (score_of(key)->points < SCORE_FOR_CORE)
		return false;
	expected.cost = statement->planTree->total_cost;
	expected.key = key;
	return true;
}

static void
watch(const QueryDesc *query, Score *score)
{
	watched.query = query;
	watched.score = score;
	watched.points_before = score->points;
	watched.pages = hwc_pages_touched();
	watched.began = hwc_now();
	watched.launches = hwc_gather_launches;

	/* Count it as slow for now.  end_executor() corrects that if it turns out brief. */
	if (score->points > 0)
		score->points = Max(score->points - SLOW_PENALTY, 0);
}

static void
choose_nodes(QueryDesc *query)
{
	const CustomScan *carrier = carrier_in(query->plannedstmt);
	HwcCommonPlan common = carrier ? hwc_common_plan(&carrier->scan.plan) : (HwcCommonPlan){0};

	if (common.may_fall_back)
	{
		Score *score = score_of(common.fallback_key);

		if (score->points >= SCORE_FOR_CORE)
			query->plannedstmt = common.fallback;
		watch(query, score);
	}
	else if (query->plannedstmt->planTree->total_cost == expected.cost)
	{
		expected.cost = 0;
		watch(query, score_of(expected.key));
	}
}

static void
start_executor(QueryDesc *query, int eflags)
{
	hwc_quick_forget_run(query);
	if (query->plannedstmt->planTree->total_cost >= HWC_MIN_STATEMENT_COST)
	{
		bool is_cores = !(eflags & EXEC_FLAG_EXPLAIN_ONLY) && hwc_quick_start_run(query);

		/* EXPLAIN is about the plan that was made, and a worker has only a part of it. */
		if (!is_cores && !(eflags & EXEC_FLAG_EXPLAIN_ONLY) && query->instrument_options == 0 &&
			!IsParallelWorker())
			choose_nodes(query);
	}
	if (query->plannedstmt->invalItems != NIL)
		hwc_expiry_start_run(query);
	(previous_start_hook ? previous_start_hook : standard_ExecutorStart)(query, eflags);
}

static bool
was_quick(int64 ns)
{
	uint64 launches = hwc_gather_launches - watched.launches;

	return ns < BRIEF_NS ||
		   (launches > 0 && (double) ns < LAUNCH_MARGIN * (double) launches *
											  hwc_figures()->values[HWC_FIG_WORKER_START]);
}

static void
end_executor(QueryDesc *query)
{
	if (query == watched.query)
	{
		int64 pages = hwc_pages_touched() - watched.pages;
		int64 ns = hwc_now() - watched.began;

		if (pages > BRIEF_PAGES && ns >= INSTANT_NS)
			watched.score->points = (int) Max(Min(watched.points_before, 0) - pages, MIN_SCORE);
		else if (was_quick(ns))
			watched.score->points = Min(watched.points_before + 1, MAX_SCORE);
		watched.query = NULL;
	}
	hwc_quick_end_run(query);
	if (query->plannedstmt->invalItems != NIL)
		hwc_expiry_end_run(query);
	(previous_end_hook ? previous_end_hook : standard_ExecutorEnd)(query);
}

void
hwc_fallback_init(void)
{
	previous_start_hook = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
	previous_end_hook = ExecutorEnd_hook;
	ExecutorEnd_hook = end_executor;
}
