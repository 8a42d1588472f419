/*
 * top_down.h
 *	  The top-down method: what became of the slots in which a core could have started an operation.
 */
#ifndef HWC_MACHINE_TOP_DOWN_H
#define HWC_MACHINE_TOP_DOWN_H

/* What the formulas are computed from.  A core needs only some of these events. */
typedef enum HwcSlotEvent
{
	HWC_SLOT_TOTAL, /* slots, or cycles on a core that cannot count slots */
	HWC_SLOT_RETIRED,
	HWC_SLOT_FRONTEND,
	HWC_SLOT_BACKEND,
	HWC_SLOT_ISSUED,   /* operations that were started, whether or not they retired */
	HWC_SLOT_WASTED,   /* slots lost to bad speculation */
	HWC_SLOT_DROPPED,  /* slots that HWC_SLOT_FRONTEND counts, although speculation lost them */
	HWC_SLOT_RECOVERY, /* pipeline flushes, or the cycles that they took */
	HWC_NUM_SLOT_EVENTS
} HwcSlotEvent;

typedef enum HwcSlotMethod
{
	HWC_SLOTS_INCOMPLETE, /* the events are reported as they are, and give no breakdown */
	HWC_SLOTS_BROADWELL,
	HWC_SLOTS_ICE_LAKE,
	HWC_SLOTS_CRESTMONT,
	HWC_SLOTS_ZEN,
	HWC_SLOTS_NEOVERSE
} HwcSlotMethod;

typedef struct HwcSlotFormula
{
	HwcSlotMethod method;
	int width;			   /* slots for each count of HWC_SLOT_TOTAL */
	int frontend_recovery; /* slots to take from the front end for each HWC_SLOT_RECOVERY */
	int backend_recovery;  /* and from the back end */
	int frontend_excess;   /* slots too many that an erratum gives the front end in each cycle */
} HwcSlotFormula;

/* The counters that a formula gives, as bits.  "events" has a bit for each HwcSlotEvent at hand. */
extern unsigned hwc_slot_counters(const HwcSlotFormula *formula, unsigned events);

/* Adds the slots that follow from "events", by HwcSlotEvent, to "counts", by HwcCounter. */
extern void hwc_add_slots(const HwcSlotFormula *formula, const double *events, double *counts);

#endif
