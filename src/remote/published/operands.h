/*
 * operands.h
 *	  Finds out when block skipping may evaluate the operands of a published table's conditions.
 */
#ifndef HWC_REMOTE_PUBLISHED_OPERANDS_H
#define HWC_REMOTE_PUBLISHED_OPERANDS_H

#include "codec/prune.h"
#include "remote/published/image_reader.h"

/* Returns a watch for each operand that may have to wait.  The blocks have this descriptor. */
extern List *hwc_operands_watch(const HwcPruner *pruner, TupleDesc desc, PlanState *parent);

/* At each start of the scan: holds back the operands whose evaluation could show. */
extern void hwc_operands_hold_back(List *watches);

/*
 * Releases those that a row of this block has reached, and returns whether there are any.
 * The scan's conditions must have been applied to the whole block.
 */
extern bool hwc_operands_release(List *watches, HwcImageReader *reader, uint32 block,
								 const HwcColumnBytes *bytes);

#endif
