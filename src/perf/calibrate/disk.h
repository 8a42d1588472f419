/*
 * disk.h
 *	  How long it takes to read what the kernel's cache does not hold.
 */
#ifndef HWC_PERF_CALIBRATE_DISK_H
#define HWC_PERF_CALIBRATE_DISK_H

#include "machine/figures.h"

extern void hwc_calibrate_disk(HwcFigures *figures);

#endif
