/*
 * parameters.h
 *	  What the workers of a plan that hwc has divided need from the rest of the statement.
 */
#ifndef HWC_OPS_GATHER_PARAMETERS_H
#define HWC_OPS_GATHER_PARAMETERS_H

#include "ops/divide.h"

/* The results of initplans that a divided plan may read. */
extern Bitmapset *hwc_parameters_to_send(Plan *part, const HwcDivision *division);

/* May those initplans, and the WITH queries that it scans, be run ahead of it? */
extern bool hwc_may_supply(Plan *part, HwcDivision *division);

/* The Plans of the subplans that may be called below the gathers of a tree. */
extern List *hwc_subplans_of_workers(Plan *plan, const PlannedStmt *statement);

/*
 * To be called once the statement has its gathers.  Moves the initplans from below those up to
 * them, and marks the subplans that workers need.
 */
extern void hwc_supply_workers(const HwcDivision *division);

#endif
