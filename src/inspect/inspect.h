/*
 * inspect.h
 *	  Questions about a finished plan, before any of it has been replaced.
 */
#ifndef HWC_INSPECT_INSPECT_H
#define HWC_INSPECT_INSPECT_H

#include "nodes/plannodes.h"

/* The addresses of a node's children, as a list of Plan **.  Subplans are not included. */
extern List *hwc_plan_children(Plan *plan);

/* One more than the highest plan_node_id. */
extern int hwc_count_planned_ids(const PlannedStmt *statement);

/* Are its outputs its child's first columns, in their order? */
extern bool hwc_keeps_columns(const Plan *plan);

/* Is it likely to give batches once the walk has been there? */
extern bool hwc_may_give_batches(const Plan *plan);

/* Every expression that the node itself evaluates: its target list, its filter, and the rest. */
extern List *hwc_plan_expressions(Plan *plan);

/* Does the tree scan a foreign table? */
extern bool hwc_plan_reads_foreign_table(Plan *plan);

/* Does any of its expressions call this function, or a user's function that names it? */
extern bool hwc_statement_calls(const PlannedStmt *statement, Oid function);

/* Does the expression use a whole-row or system column? */
extern bool hwc_uses_special_columns(Node *node);

/* A system column other than ctid and tableoid? */
extern bool hwc_uses_transaction_columns(Node *node);

/* Or a column of type record?  EXPLAIN finds its fields only through core's own nodes. */
extern bool hwc_uses_record(Node *node);

/* The attribute numbers of the Vars with this varno. */
extern Bitmapset *hwc_attributes_of(Node *node, int varno);

/* Might SELECT INTO or a client's row limit stop the statement early?  The planner is not told. */
extern bool hwc_reader_may_stop(void);

#endif
