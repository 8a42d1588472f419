/*
 * single_rows.h
 *	  Foresees where a reader that may stop early would get batches of one row.
 *
 * Such a reader lets only kernels work ahead.  Any other expression is evaluated for one row at a
 * time, which core's nodes do faster.
 */
#ifndef HWC_OPS_SINGLE_ROWS_H
#define HWC_OPS_SINGLE_ROWS_H

#include "nodes/plannodes.h"

/* Is that so for one of these expressions, apart from the aggregates in them? */
extern bool hwc_takes_single_rows(Node *expressions);

/* Is it so for a scan or a join whose rows reach the top of this plan as they are found? */
extern bool hwc_gives_single_rows(Plan *plan);

#endif
