/*
 * operands.h
 *	  The values that a scan's conditions compare its columns with.
 */
#ifndef HWC_INSPECT_OPERANDS_H
#define HWC_INSPECT_OPERANDS_H

#include "nodes/plannodes.h"

/* Has it one value for all rows, like current_setting('app.tenant')::int, but is no constant? */
extern bool hwc_operand_is_stable(Node *operand);

/* The planner evaluates a stable function for its estimates, but knows no parameter's value. */
extern bool hwc_has_parameter(Node *node);

/* The stable operands of these conditions.  Testing a condition evaluates them. */
extern List *hwc_stable_operands(List *conditions);

/* Those that a scan has given to its indexes by the time that they find a row. */
extern List *hwc_key_operands(const Plan *scan);

#endif
