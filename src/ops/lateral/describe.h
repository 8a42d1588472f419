/*
 * describe.h
 *	  Recognises a subquery whose rows a picker can find, and plans that.
 */
#ifndef HWC_OPS_LATERAL_DESCRIBE_H
#define HWC_OPS_LATERAL_DESCRIBE_H

#include "ops/lateral/lateral.h"
#include "ops/replace.h"

typedef struct HwcPicking
{
	HwcPickerPlan picker;
	Plan *source;
	List *outputs;	  /* the subquery's target list, on the source's columns */
	bool is_harmless; /* can picking raise no error, whatever rows it is done for? */
} HwcPicking;

/*
 * "top" is a Limit, or a Memoize over one.  "parameters" are an IntList of those that will come in
 * batches, and "varno" is how the new node names its source.  Returns false for any other subquery.
 */
extern bool hwc_describe_picking(Plan *top, List *parameters, int varno, const HwcPlace *place,
								 HwcPicking *picking);

#endif
