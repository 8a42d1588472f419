/*
 * mark.c
 *	  Keeps a mark among a plan's invalItems, since the plan may have no node of ours.
 *
 * As in plan/expiry.c, its items have numbers that no system cache has, but for one that names a
 * function which does not exist.  Announcing a change to that makes the plan cache drop the plan.
 * Workers are not given these items, so only the leader counts a parallel query.
 */
#include "postgres.h"

#include "utils/inval.h"
#include "utils/syscache.h"

#include "admin/statements/mark.h"
#include "plan/expiry.h"
#include "plan/quick.h"

#define STATEMENT_ITEM (-0x687770)

/* The items, in order */
enum
{
	ITEM_FLAGS,
	ITEM_ID_HIGH,
	ITEM_ID_LOW,
	ITEM_FUNCTION,
	NUM_ITEMS
};

#define SIDE_MASK 3
#define IS_COUNTED 4
#define REASON_SHIFT 3

/* It is never 0, which would stand for all functions. */
static uint32
function_hash_of(HwcMark mark)
{
	return (uint32) mark.id << 2 | (mark.side + 1);
}

void
hwc_mark_plan(PlannedStmt *statement, HwcMark mark)
{
	uint32 values[NUM_ITEMS] = {[ITEM_FLAGS] = mark.reason << REASON_SHIFT |
											   (mark.is_counted ? IS_COUNTED : 0) | mark.side,
								[ITEM_ID_HIGH] = (uint32) ((uint64) mark.id >> 32),
								[ITEM_ID_LOW] = (uint32) mark.id,
								[ITEM_FUNCTION] = function_hash_of(mark)};
	int first = hwc_quick_items_in(statement);

	/* A copy with core's nodes may share the list. */
	List *items = list_copy(statement->invalItems);

	for (int i = 0; i < NUM_ITEMS; i++)
		items = list_insert_nth(
			items, first + i,
			hwc_make_inval_item(i == ITEM_FUNCTION ? PROCOID : STATEMENT_ITEM, values[i]));
	statement->invalItems = items;
}

static const PlanInvalItem *
item_at(const PlannedStmt *statement, int position)
{
	return list_nth(statement->invalItems, position);
}

bool
hwc_read_mark(const PlannedStmt *statement, HwcMark *mark)
{
	int first;
	uint32 flags;

	if (list_length(statement->invalItems) < NUM_ITEMS)
		return false;
	first = hwc_quick_items_in(statement);
	if (item_at(statement, first)->cacheId != STATEMENT_ITEM)
		return false;

	flags = item_at(statement, first + ITEM_FLAGS)->hashValue;
	*mark = (HwcMark){
		.id = (int64) ((uint64) item_at(statement, first + ITEM_ID_HIGH)->hashValue << 32 |
					   item_at(statement, first + ITEM_ID_LOW)->hashValue),
		.side = (HwcSide) (flags & SIDE_MASK),
		.is_counted = (flags & IS_COUNTED) != 0,
		.reason = (int) (flags >> REASON_SHIFT)};
	return true;
}

void
hwc_drop_marked_plans(HwcMark mark)
{
	CallSyscacheCallbacks(PROCOID, function_hash_of(mark));
}
