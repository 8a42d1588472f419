/*
 * bandwidth.h
 *	  How fast memory can be read, by one process and by several.
 */
#ifndef HWC_PERF_CALIBRATE_BANDWIDTH_H
#define HWC_PERF_CALIBRATE_BANDWIDTH_H

#include "machine/buffer.h"
#include "machine/figures.h"
#include "perf/calibrate/rounds.h"

/* Well beyond what one core gets of any cache. */
#define HWC_BANDWIDTH_BYTES ((Size) 256 << 20)

/* Memory that the kernel has supplied.  "advice" is for madvise(). */
extern HwcBuffer *hwc_touched_memory(Size bytes, int advice);

/* Notes the nanoseconds for each byte of such memory, read in order and at random. */
extern void hwc_time_bandwidth(const char *memory, HwcRounds *sequential, HwcRounds *random);

/* Sets the figures for several cores.  Each worker brings memory of its own. */
extern void hwc_measure_shared_bandwidth(HwcFigures *figures, const char *memory);

#endif
