/*
 * supervisor.h
 *	  Lets admin/ keep a statement from hwc, and see the plan that is made.
 */
#ifndef HWC_PLAN_SUPERVISOR_H
#define HWC_PLAN_SUPERVISOR_H

#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

/* Beside core's CURSOR_OPT_*: hwc is timing its own operators, and the supervisor has no say. */
#define HWC_CURSOR_OPT_TRIAL 0x10000000

typedef struct HwcPlanRequest
{
	const char *veto;  /* why the plan must be stock's, as a string constant; or NULL */
	bool was_examined; /* set if hwc has found the plan worth more than a glance */
} HwcPlanRequest;

/* It may add a veto, and must return what hwc_plan_as_requested() does. */
extern PlannedStmt *(*hwc_supervisor_hook)(HwcPlanRequest *request, Query *query, const char *text);

extern PlannedStmt *hwc_plan_as_requested(HwcPlanRequest *request, Query *query);

#endif
