/*
 * parts.h
 *	  A node's time, divided by phase or by process.
 */
#ifndef HWC_PERF_REPORT_PARTS_H
#define HWC_PERF_REPORT_PARTS_H

#include "perf/report/contents.h"

typedef struct HwcPart
{
	const char *name;
	const HwcAmounts *spent; /* points into the report */
} HwcPart;

/* Lists of the HwcParts that took any time.  hwc_processes_of() is NIL for a serial run. */
extern List *hwc_phases_of(const HwcNodeReport *node);
extern List *hwc_processes_of(const HwcReport *report, const HwcNodeReport *node);

/* "leader", "worker 0" and so on. */
extern char *hwc_process_name(int process);

#endif
