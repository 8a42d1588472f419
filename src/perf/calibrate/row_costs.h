/*
 * row_costs.h
 *	  The part of hwc_calibrate() that measures the executor's costs per row.
 */
#ifndef HWC_PERF_CALIBRATE_ROW_COSTS_H
#define HWC_PERF_CALIBRATE_ROW_COSTS_H

#include "machine/figures.h"

/*
 * Call it after hwc_calibrate_hardware(), in a subtransaction that will be rolled back.  A figure
 * that cannot be measured, or is not reached by the deadline, is left as it is.
 */
extern void hwc_calibrate_row_costs(HwcFigures *figures, int64 deadline);

#endif
