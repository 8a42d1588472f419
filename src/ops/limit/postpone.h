/*
 * postpone.h
 *	  Computes a page's outputs after its Limit, so that the rows that an OFFSET skips have none.
 */
#ifndef HWC_OPS_LIMIT_POSTPONE_H
#define HWC_OPS_LIMIT_POSTPONE_H

#include "model/survey.h"

extern bool hwc_postponing_pays(const Limit *limit);

/* Returns a Result that takes the Limit's place.  None of the outputs may be volatile. */
extern Plan *hwc_postpone_outputs(Limit *limit, HwcPredictor *survey);

#endif
