/*
 * phase.h
 *	  Lets an operator say what it is doing, so that a report can divide its time.
 *
 * A mark holds for the running node until that node's next mark.  Set one per
 * batch at most, never per row.
 */
#ifndef HWC_MACHINE_PHASE_H
#define HWC_MACHINE_PHASE_H

typedef enum HwcPhase
{
	HWC_PHASE_NONE,
	HWC_PHASE_HISTOGRAM,
	HWC_PHASE_PARTITION,
	HWC_PHASE_BUILD,
	HWC_PHASE_PROBE,
	HWC_PHASE_SORT,
	HWC_PHASE_MERGE,
	HWC_PHASE_OUTPUT,
	HWC_PHASES
} HwcPhase;

/* NULL unless a report is being made. */
extern void (*hwc_phase_hook)(HwcPhase phase);

static inline void
hwc_mark_phase(HwcPhase phase)
{
	if (unlikely(hwc_phase_hook != NULL))
		hwc_phase_hook(phase);
}

/* NULL for HWC_PHASE_NONE. */
extern const char *hwc_phase_name(HwcPhase phase);

#endif
