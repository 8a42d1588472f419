/*
 * hardware.h
 *	  The part of calibration that needs no executor.
 */
#ifndef HWC_PERF_CALIBRATE_HARDWARE_H
#define HWC_PERF_CALIBRATE_HARDWARE_H

#include "machine/figures.h"

/* The loops that time the hardware, with their memory and their timings so far */
typedef struct HwcLoops HwcLoops;

/* All their memory and files belong to the current memory context and resource owner. */
extern HwcLoops *hwc_prepare_loops(const HwcFigures *figures);
extern void hwc_time_loops(HwcLoops *loops);

/* Sets the figures of the processor, memory and the kernel, and releases the loops' memory. */
extern void hwc_finish_loops(HwcLoops *loops, HwcFigures *figures);

#endif
