/*
 * cores.h
 *	  The kinds of core that this machine has, and their own performance events.
 */
#ifndef HWC_MACHINE_CORES_H
#define HWC_MACHINE_CORES_H

#include "machine/top_down.h"

/* The events are in perf's raw encoding.  Zero stands for none. */
typedef struct HwcCoreEvents
{
	uint64 l2_misses;
	uint64 llc_misses;		   /* only where the kernel's portable event will not do */
	const uint64 *slot_events; /* by HwcSlotEvent; NULL if there are none */
	HwcSlotFormula formula;
} HwcCoreEvents;

typedef struct HwcCoreKind
{
	uint32 pmu;					 /* on a hybrid processor, the kernel's type for it; otherwise 0 */
	const HwcCoreEvents *events; /* NULL if hwc does not know the core */
} HwcCoreKind;

#define HWC_MAX_CORE_KINDS 3

/* Returns how many kinds there are: at least one.  The performance cores come first. */
extern int hwc_detect_core_kinds(HwcCoreKind *kinds);

/* Does the kernel keep one of each core's counters for itself? */
extern bool hwc_has_nmi_watchdog(void);

#endif
