/*
 * row_costs.h
 *	  The part of calibration that times the executor.
 */
#ifndef HWC_PERF_CALIBRATE_ROW_COSTS_H
#define HWC_PERF_CALIBRATE_ROW_COSTS_H

#include "machine/figures.h"

/* Calibration's queries, with their plans and their timings so far */
typedef struct HwcProbes HwcProbes;

/* These create tables and change settings, so the caller has to roll back afterwards. */
extern HwcProbes *hwc_prepare_probes(int64 deadline);
extern void hwc_time_probes(HwcProbes *timings, int round);

/* Sets the costs per row.  The figures of the hardware must be known. */
extern void hwc_solve_probes(const HwcProbes *timings, HwcFigures *figures);

#endif
