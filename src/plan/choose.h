/*
 * choose.h
 *	  Plans an expensive query again, and keeps the plan that should be fastest.
 */
#ifndef HWC_CHOOSE_H
#define HWC_CHOOSE_H

#include "plan/leaning.h"

/* "first" is core's plan, and "stock" a copy.  The result has had its nodes replaced. */
extern PlannedStmt *hwc_choose_plan(const HwcPlanning *planning, PlannedStmt *first,
									PlannedStmt *stock);

#endif
