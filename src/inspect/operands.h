/*
 * operands.h
 *	  The values that a scan's conditions compare its columns with.
 */
#ifndef HWC_INSPECT_OPERANDS_H
#define HWC_INSPECT_OPERANDS_H

#include "nodes/plannodes.h"

/*
 * The operands of these conditions that are no constants, but have one value for all rows, such as
 * current_setting('app.tenant')::int or a parameter.  Testing a condition evaluates its operands.
 */
extern List *hwc_stable_operands(List *conditions);

/* Those that a scan has given to its indexes by the time that they find a row. */
extern List *hwc_key_operands(const Plan *scan);

#endif
