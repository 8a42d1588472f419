/*
 * hardware.h
 *	  The part of hwc_calibrate() that measures the hardware and the kernel.
 */
#ifndef HWC_PERF_CALIBRATE_HARDWARE_H
#define HWC_PERF_CALIBRATE_HARDWARE_H

#include "machine/figures.h"

/* A figure that cannot be measured is left as it is. */
extern void hwc_calibrate_hardware(HwcFigures *figures);

#endif
