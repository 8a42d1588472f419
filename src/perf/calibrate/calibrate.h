/*
 * calibrate.h
 *	  The parts of hwc_calibrate().  Each leaves a figure alone if it cannot measure it.
 */
#ifndef HWC_PERF_CALIBRATE_CALIBRATE_H
#define HWC_PERF_CALIBRATE_CALIBRATE_H

#include "machine/figures.h"

/* Sets the figure, unless the value is implausible. */
extern void hwc_note_figure(HwcFigures *figures, HwcFigure figure, double value, HwcOrigin origin);

/* Sorts the values. */
extern double hwc_median(double *values, int count);

extern void hwc_calibrate_hardware(HwcFigures *figures);

/* Needs the hardware's figures and a transaction that is rolled back.  Stops at the deadline. */
extern void hwc_calibrate_row_costs(HwcFigures *figures, int64 deadline);

#endif
