/*
 * operands.h
 *	  The values that a scan's conditions compare its columns with.
 */
#ifndef HWC_INSPECT_OPERANDS_H
#define HWC_INSPECT_OPERANDS_H

#include "nodes/plannodes.h"

/* Has it one value for all rows, like current_setting('app.tenant')::int, but is no constant? */
extern bool hwc_operand_is_stable(Node *operand);

/* Those of these conditions.  Testing a condition evaluates them. */
extern List *hwc_stable_operands(List *conditions);

/* Those that a scan has given to its indexes by the time that they find a row. */
extern List *hwc_key_operands(const Plan *scan);

#endif
