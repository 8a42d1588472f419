/*
 * refusal.h
 *	  Why the planner left a node to core or chose a plan, noted only while a report listens.
 */
#ifndef HWC_INSPECT_REFUSAL_H
#define HWC_INSPECT_REFUSAL_H

#include "nodes/plannodes.h"

typedef struct HwcRefusals HwcRefusals;

/* Notes the reason, a string constant, and returns NULL.  A node's first reason counts. */
extern Plan *hwc_refuse(const Plan *plan, const char *reason);

/* The same for a node and all below it; for a statement's top node, its subplans too. */
extern void hwc_refuse_tree(const Plan *plan, const char *reason);

/* Notes something about how the plan was chosen, as a string constant. */
extern void hwc_note_choice(const char *clause);

/* The statement is about to be planned again. */
extern void hwc_forget_choices(void);

/* For a plan that is set aside while another is made, and then wins. */
extern List *hwc_noted_choices(void);
extern void hwc_restore_choices(List *choices);

/* What was noted, in order and without repeats. */
extern List *hwc_choices_of(const HwcRefusals *refusals);

/* Listens until told to stop, or until the current memory context, which holds the notes, goes. */
extern HwcRefusals *hwc_refusals_listen(void);
extern void hwc_refusals_stop(HwcRefusals *refusals);
extern bool hwc_refusals_are_heard(void);

/* What was noted for this node alone, or for its whole tree.  NULL if nothing. */
extern const char *hwc_refusal_of(const HwcRefusals *refusals, const Plan *plan, bool tree);

#endif
