/*
 * divide_append.h
 *	  Divides an Append, which has no operator.
 */
#ifndef HWC_OPS_DIVIDE_APPEND_H
#define HWC_OPS_DIVIDE_APPEND_H

#include "ops/divide.h"

extern Plan *hwc_divide_append(Append *append, const HwcSplit *split, HwcDivision *division);

#endif
