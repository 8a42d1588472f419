/*
 * worker_safety.h
 *	  Which parts of a finished plan a parallel worker may run.  The nodes may be core's or hwc's.
 *
 * The planner's own flags do not say: they are also false above a Gather that has been taken out.
 */
#ifndef HWC_INSPECT_WORKER_SAFETY_H
#define HWC_INSPECT_WORKER_SAFETY_H

#include "nodes/plannodes.h"

/* The node itself with the subplans that it calls, but without its children and initplans. */
extern bool hwc_worker_may_run(Plan *plan, const PlannedStmt *statement);

/* The same for an expression, or a list of them. */
extern bool hwc_worker_may_evaluate(Node *node, const PlannedStmt *statement);

/* May any one process run all of this tree? */
extern bool hwc_one_worker_may_run(Plan *plan, const PlannedStmt *statement);

/* May each process run all of this tree, and would they all get the same rows? */
extern bool hwc_workers_may_repeat(Plan *plan, const PlannedStmt *statement);

/* The same for a loop's inner side.  What reads its parameters runs anew for each row anyway. */
extern bool hwc_workers_may_repeat_for(Plan *plan, const Bitmapset *parameters,
									   const PlannedStmt *statement);

/* The Plans that the node's expressions call. */
extern List *hwc_subplans_called_by(Plan *plan, const PlannedStmt *statement);

/* The executor parameters that a tree, or a subplan that it calls, may read. */
extern Bitmapset *hwc_parameters_read_in(Plan *plan, const PlannedStmt *statement);

/* parallelModeNeeded does not say so for a statement that writes. */
extern bool hwc_statement_has_workers(const PlannedStmt *statement);

/*
 * The executor parameters that a tree reads in a CASE, a COALESCE or an OR, and so perhaps never.
 */
extern Bitmapset *hwc_optional_parameters_in(Plan *plan);

#endif
