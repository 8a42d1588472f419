/*
 * effects.h
 *	  Where batches would show, by changing the order of a volatile call and whatever observes it.
 */
#ifndef HWC_INSPECT_EFFECTS_H
#define HWC_INSPECT_EFFECTS_H

#include "nodes/plannodes.h"

/* What may happen between two rows of a node. */
typedef struct HwcEffects
{
	int calls;	  /* places in the statement that call a volatile function */
	bool visible; /* may something change that a stable function can read? */
	bool has_subplans;
	bool in_subplans; /* are some of the calls there? */
	bool repeated;	  /* may the node be started over? */
} HwcEffects;

/* For the top of the statement.  Other statements may run between the fetches of a cursor. */
extern HwcEffects hwc_statement_effects(const PlannedStmt *statement, bool is_cursor);

extern HwcEffects hwc_effects_below(Plan *parent, const Plan *child, HwcEffects above);

/* Might the node, or one below it, call a volatile function? */
extern bool hwc_plan_may_call(Plan *plan, HwcEffects effects);

/* Why this node must take its rows one at a time, or NULL. */
extern const char *hwc_effects_refusal(Plan *plan, HwcEffects effects);

#endif
