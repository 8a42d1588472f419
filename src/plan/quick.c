/*
 * quick.c
 *	  Leaves a few index look-ups to core's planner and core's nodes.
 *
 * A few dozen look-ups take a tenth of a millisecond.  Choosing paths, walking the plan and
 * starting hwc's nodes would double that.  So a plan of look-ups stays with core if they are
 * estimated to be few, or if the queries of its shape have proved quick.  Runs correct both: one of
 * core's that touches many pages leaves the shape a debt, and hwc plans it until quick runs have
 * paid that off.  All plans give the same answer, so a wrong record only costs time.
 *
 * Unlike fallback.c, this saves the planning too.  A cached plan must therefore be made again when
 * the verdict changes.  Its first two invalItems are a mark for that, like expiry.c's last two.
 */
#include "postgres.h"

#include <math.h>

#include "utils/inval.h"
#include "utils/syscache.h"

#include "machine/clock.h"
#include "plan/blind.h"
#include "plan/expiry.h"
#include "plan/look_ups.h"
#include "plan/quick.h"

/* No system cache has these numbers. */
#define HWC_PLAN_ITEM (-0x687764)
#define CORE_PLAN_ITEM (-0x687765)

/* A quick run stays under both limits. */
#define QUICK_PAGES (2 * HWC_QUICK_VISITS)
#define QUICK_NS 500000

/* Batches gain about as much on so many pages of look-ups as they lose on one quick run. */
#define PAGES_PER_DEBT 256
#define MAX_DEBT 100000

/* That of a run which is cancelled, and so never reports. */
#define UNFINISHED_DEBT 64

/* A proof outlasts a few slow runs, which may only have waited for the processor. */
#define MAX_QUICK_RUNS (HWC_RUNS_TO_PROVE_QUICK + 16)

/* If it turns out wrong, the next takes so many more runs. */
#define PAUSE_RUNS 500

/* It does not hold for constants that raise the estimated cost by more than this. */
#define MAX_COST_RATIO 2

/* The marked execution that began last */
static struct
{
	const QueryDesc *query;
	uint32 shape;
	bool is_cores;
	int debt_before;
	int64 pages;
	int64 began;
} watched;

/* It differs from expiry.c's for the same shape, and is never 0. */
static uint32
function_hash_of(const HwcShape *shape)
{
	return ~shape->hash | 1;
}

static void
mark(PlannedStmt *statement, const HwcShape *shape, int kind)
{
	statement->invalItems =
		list_concat(list_make2(hwc_make_inval_item(kind, shape->hash),
							   hwc_make_inval_item(PROCOID, function_hash_of(shape))),
					statement->invalItems);
	hwc_expect_replanning(shape);
}

static const PlanInvalItem *
mark_of(const PlannedStmt *statement)
{
	const PlanInvalItem *item = statement->invalItems ? linitial(statement->invalItems) : NULL;

	return item && (item->cacheId == HWC_PLAN_ITEM || item->cacheId == CORE_PLAN_ITEM) ? item
																					   : NULL;
}

int
hwc_quick_items_in(const PlannedStmt *statement)
{
	return mark_of(statement) ? 2 : 0;
}

static void
drop_cached_plans(const HwcShape *shape)
{
	CallSyscacheCallbacks(PROCOID, function_hash_of(shape));
}

bool
hwc_drop_plans_like(const PlannedStmt *statement)
{
	const PlanInvalItem *item = mark_of(statement);

	if (item != NULL)
		drop_cached_plans(hwc_shape_with(item->hashValue));
	return item != NULL;
}

bool
hwc_expect_quick(HwcShape *shape, PlannedStmt *statement, bool has_proved_quick)
{
	double visits = shape->debt == 0 ? hwc_count_visits(statement) : INFINITY;

	if (visits <= HWC_QUICK_VISITS ||
		(has_proved_quick && isfinite(visits) &&
		 statement->planTree->total_cost <= MAX_COST_RATIO * shape->quick_cost))
	{
		mark(statement, shape, CORE_PLAN_ITEM);
		return true;
	}
	if (has_proved_quick)
		shape->quick_runs = -PAUSE_RUNS;
	return false;
}

void
hwc_watch_for_quick_runs(const HwcShape *shape, PlannedStmt *statement)
{
	mark(statement, shape, HWC_PLAN_ITEM);
}

void
hwc_quick_forget_run(const QueryDesc *query)
{
	if (query == watched.query)
		watched.query = NULL;
}

bool
hwc_quick_start_run(const QueryDesc *query)
{
	const PlanInvalItem *item = mark_of(query->plannedstmt);
	HwcShape *shape;

	if (item == NULL)
		return false;
	shape = hwc_shape_with(item->hashValue);
	watched.query = query;
	watched.shape = shape->hash;
	watched.is_cores = item->cacheId == CORE_PLAN_ITEM;
	watched.debt_before = shape->debt;
	watched.pages = hwc_pages_touched();
	watched.began = hwc_now();
	if (watched.is_cores)
		shape->debt = Max(shape->debt, UNFINISHED_DEBT);

	/* The last run did not report, and the plan is still there. */
	if (watched.is_cores && watched.debt_before > 0)
		drop_cached_plans(shape);
	return watched.is_cores;
}

/* Both of these return whether the plan should be made again. */
static bool
count_cores_run(HwcShape *shape, int64 pages, bool is_quick)
{
	shape->debt = watched.debt_before;
	if (pages > QUICK_PAGES)
	{
		shape->debt = (int) Min(pages / PAGES_PER_DEBT, MAX_DEBT);
		shape->quick_runs = Min(shape->quick_runs, 0);
		return true;
	}
	if (shape->quick_runs < HWC_RUNS_TO_PROVE_QUICK)
		return false;
	shape->quick_runs = Min(shape->quick_runs + (is_quick ? 1 : -1), MAX_QUICK_RUNS);
	if (shape->quick_runs >= HWC_RUNS_TO_PROVE_QUICK)
		return false;
	shape->quick_runs = -PAUSE_RUNS;
	return true;
}

static bool
count_hwcs_run(HwcShape *shape, Cost cost, bool is_quick)
{
	if (!is_quick)
	{
		shape->quick_runs = Min(shape->quick_runs, 0);
		return false;
	}
	if (shape->debt > 0)
		return --shape->debt == 0;
	shape->quick_cost = shape->quick_runs > 0 ? Max(shape->quick_cost, cost) : cost;
	if (shape->quick_runs >= HWC_RUNS_TO_PROVE_QUICK ||
		++shape->quick_runs < HWC_RUNS_TO_PROVE_QUICK)
		return false;
	shape->quick_runs = MAX_QUICK_RUNS;
	return true;
}

void
hwc_quick_end_run(const QueryDesc *query)
{
	HwcShape *shape;
	int64 pages;
	bool is_quick;

	if (query != watched.query)
		return;
	watched.query = NULL;
	shape = hwc_shape_with(watched.shape);
	pages = hwc_pages_touched() - watched.pages;
	is_quick = pages <= QUICK_PAGES && hwc_now() - watched.began < QUICK_NS;
	if (watched.is_cores
			? count_cores_run(shape, pages, is_quick)
			: count_hwcs_run(shape, query->plannedstmt->planTree->total_cost, is_quick))
		drop_cached_plans(shape);
}
