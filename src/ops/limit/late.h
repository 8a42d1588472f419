/*
 * late.h
 *	  Leaves the wide columns of a page of results in their tables until the Limit has chosen it.
 */
#ifndef HWC_OPS_LIMIT_LATE_H
#define HWC_OPS_LIMIT_LATE_H

#include "ops/replace.h"

/*
 * Returns packed HwcLateColumns, or NIL if none is worth it.  If there are any, the nodes below no
 * longer have those columns, and the Limit's target list names them as their tables': it must then
 * become an HwcLimit.
 */
extern List *hwc_defer_columns(Limit *limit, const HwcPlace *place);

#endif
