/*
 * pushdown.h
 *	  Moves a Limit below the joins that neither add rows nor remove any.
 */
#ifndef HWC_OPS_LIMIT_PUSHDOWN_H
#define HWC_OPS_LIMIT_PUSHDOWN_H

#include "ops/replace.h"

/* Returns whether the statement's plan has changed. */
extern bool hwc_push_limits_down(const HwcPlace *root);

#endif
