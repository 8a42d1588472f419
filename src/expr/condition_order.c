/*
 * condition_order.c
 *	  Orders conditions by the time that each takes for a row that it removes.
 *
 * A few batches are timed, the order is revised, and a pause follows that grows while the order
 * stays the same.  A condition's figures come from the rows that reach it where it stands, so
 * nothing is evaluated merely to measure it.
 */
#include "postgres.h"

#include <math.h>

#include "optimizer/clauses.h"
#include "utils/rls.h"

#include "expr/condition_order.h"
#include "expr/expr.h"

#define TIMED_BATCHES 3
#define LONGEST_PAUSE 64

/* In a smaller batch, reading the clock would take a noticeable share of the time. */
#define MIN_TIMED_ROWS 32

/* A condition overtakes another only if it is this much better, so that noise moves nothing. */
#define MIN_ADVANTAGE 1.3

typedef struct Condition
{
	Node *clause;
	bool harmless;

	/* Since the order was last revised */
	double rows;
	double passed;
	double ns_per_row; /* the least of any batch, since interruptions only ever add time */
} Condition;

struct HwcConditionOrder
{
	EState *estate;
	int n;
	Condition *conditions; /* in core's order */
	int *sequence;
	int timed_batches;
	int pause; /* batches that are still to be skipped */
	int next_pause;
};

HwcConditionOrder *
hwc_order_create(List *conditions, List *harmless, EState *estate)
{
	HwcConditionOrder *order = palloc0(sizeof(HwcConditionOrder));

	order->estate = estate;
	order->n = list_length(conditions);
	order->conditions = palloc(sizeof(Condition) * order->n);
	order->sequence = palloc(sizeof(int) * order->n);
	for (int c = 0; c < order->n; c++)
	{
		order->conditions[c] = (Condition){.clause = list_nth(conditions, c),
										   .harmless = list_member_int(harmless, c)};
		order->sequence[c] = c;
	}
	return order;
}

static bool
uses_row_security(const EState *estate)
{
	ListCell *cell;

	foreach(cell, estate->es_range_table)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_RELATION &&
			check_enable_rls(entry->relid, InvalidOid, true) != RLS_NONE)
			return true;
	}
	return false;
}

/* The plan no longer says which conditions are policies, so any of them may be one. */
bool
hwc_condition_may_leak(Node *condition, const EState *estate)
{
	return contain_leaked_vars(condition) && uses_row_security(estate);
}

bool
hwc_order_is_overtakable(const HwcConditionOrder *order, int condition)
{
	return order != NULL && order->conditions[condition].harmless;
}

/* Out of core's order a condition is only speculated on, so it cannot raise an error. */
static bool
may_overtake(const HwcConditionOrder *order, int behind, int ahead)
{
	Node *clause = order->conditions[behind].clause;

	if (behind < ahead)
		return true;
	return order->conditions[ahead].harmless && hwc_runs_in_batches(clause) &&
		   !hwc_condition_may_leak(clause, order->estate);
}

static double
ns_per_removed_row(const Condition *condition)
{
	if (condition->passed == condition->rows)
		return INFINITY;
	return condition->ns_per_row * condition->rows / (condition->rows - condition->passed);
}

/* Nothing is known against a condition that no row has reached. */
static bool
is_better(const Condition *behind, const Condition *ahead)
{
	return ahead->rows > 0 &&
		   ns_per_removed_row(behind) * MIN_ADVANTAGE < ns_per_removed_row(ahead);
}

static void
revise(HwcConditionOrder *order)
{
	int *sequence = order->sequence;
	bool changed = false;

	for (int i = 1; i < order->n; i++)
	{
		int moving = sequence[i];
		int to = i;

		for (; to > 0 &&
			   is_better(&order->conditions[moving], &order->conditions[sequence[to - 1]]) &&
			   may_overtake(order, moving, sequence[to - 1]);
			 to--)
			sequence[to] = sequence[to - 1];
		sequence[to] = moving;
		changed |= to != i;
	}

	for (int c = 0; c < order->n; c++)
		order->conditions[c].rows = order->conditions[c].passed = 0;
	order->timed_batches = 0;
	order->next_pause = Min((changed ? 1 : 4) * order->next_pause + 1, LONGEST_PAUSE);
	order->pause = order->next_pause;
}

bool
hwc_order_begin_batch(HwcConditionOrder *order, int nrows)
{
	if (nrows < MIN_TIMED_ROWS)
		return false;
	if (order->timed_batches == TIMED_BATCHES)
		revise(order);
	if (order->pause > 0)
	{
		order->pause--;
		return false;
	}
	order->timed_batches++;
	return true;
}

int
hwc_order_condition(const HwcConditionOrder *order, int i)
{
	return order->sequence[i];
}

void
hwc_order_observe(HwcConditionOrder *order, int condition, int rows, int passed, int64 ns)
{
	Condition *observed = &order->conditions[condition];
	double ns_per_row = (double) ns / rows;

	observed->ns_per_row = observed->rows > 0 ? Min(observed->ns_per_row, ns_per_row) : ns_per_row;
	observed->rows += rows;
	observed->passed += passed;
}
