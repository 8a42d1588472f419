/*
 * refusal.c
 *	  Keeps the planner's reasons for leaving nodes to core.
 *
 * Nodes are known by their address, since a query may be planned more than once
 * and may plan others on the way.  The addresses are compared, never followed.
 */
#include "postgres.h"

#include "inspect/recent_refusals.h"
#include "inspect/refusal.h"

#define NUM_RECENT 256

typedef struct Refusal
{
	const Plan *plan;
	bool tree;
	const char *reason;
} Refusal;

struct HwcRefusals
{
	MemoryContext context;
	MemoryContextCallback on_reset;
	List *notes;
	List *choices;
};

uint64 hwc_refusal_count;

static HwcRecentRefusal recent[NUM_RECENT];
static HwcRefusals *listener;

static void
note(const Plan *plan, bool tree, const char *reason)
{
	MemoryContext caller;
	Refusal *refusal;

	recent[hwc_refusal_count++ % NUM_RECENT] =
		(HwcRecentRefusal){.plan = plan, .reason = reason, .is_for_tree = tree};
	if (likely(listener == NULL))
		return;
	caller = MemoryContextSwitchTo(listener->context);
	refusal = palloc(sizeof(Refusal));
	*refusal = (Refusal){plan, tree, reason};
	listener->notes = lappend(listener->notes, refusal);
	MemoryContextSwitchTo(caller);
}

Plan *
hwc_refuse(const Plan *plan, const char *reason)
{
	note(plan, false, reason);
	return NULL;
}

void
hwc_refuse_tree(const Plan *plan, const char *reason)
{
	note(plan, true, reason);
}

void
hwc_note_choice(const char *clause)
{
	MemoryContext caller;

	if (likely(listener == NULL))
		return;
	caller = MemoryContextSwitchTo(listener->context);
	listener->choices = list_append_unique_ptr(listener->choices, unconstify(char *, clause));
	MemoryContextSwitchTo(caller);
}

void
hwc_forget_choices(void)
{
	if (listener != NULL)
		listener->choices = NIL;
}

List *
hwc_noted_choices(void)
{
	return listener ? listener->choices : NIL;
}

void
hwc_restore_choices(List *choices)
{
	if (listener != NULL)
		listener->choices = choices;
}

List *
hwc_choices_of(const HwcRefusals *refusals)
{
	return list_copy(refusals->choices);
}

static void
stop_on_reset(void *refusals)
{
	hwc_refusals_stop(refusals);
}

HwcRefusals *
hwc_refusals_listen(void)
{
	listener = palloc0(sizeof(HwcRefusals));
	listener->context = CurrentMemoryContext;
	listener->on_reset = (MemoryContextCallback){.func = stop_on_reset, .arg = listener};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &listener->on_reset);
	return listener;
}

void
hwc_refusals_stop(HwcRefusals *refusals)
{
	if (listener == refusals)
		listener = NULL;
}

bool
hwc_refusals_are_heard(void)
{
	return listener != NULL;
}

const char *
hwc_refusal_of(const HwcRefusals *refusals, const Plan *plan, bool tree)
{
	ListCell *cell;

	foreach(cell, refusals->notes)
	{
		const Refusal *refusal = lfirst(cell);

		if (refusal->plan == plan && refusal->tree == tree)
			return refusal->reason;
	}
	return NULL;
}

const HwcRecentRefusal *
hwc_recent_refusal_of(const Plan *plan, uint64 since)
{
	for (uint64 age = Min(hwc_refusal_count - since, NUM_RECENT); age > 0; age--)
	{
		const HwcRecentRefusal *refusal = &recent[(hwc_refusal_count - age) % NUM_RECENT];

		if (refusal->plan == plan)
			return refusal;
	}
	return NULL;
}
