/*
 * phase.c
 *	  The names of the operators' phases, and the hook that hears of them.
 */
#include "postgres.h"

#include "machine/phase.h"

void (*hwc_phase_hook)(HwcPhase phase);

const char *
hwc_phase_name(HwcPhase phase)
{
	static const char *const names[HWC_PHASES] = {
		[HWC_PHASE_HISTOGRAM] = "histogram", [HWC_PHASE_PARTITION] = "partition",
		[HWC_PHASE_BUILD] = "build",		 [HWC_PHASE_PROBE] = "probe",
		[HWC_PHASE_SORT] = "sort",			 [HWC_PHASE_MERGE] = "merge",
		[HWC_PHASE_OUTPUT] = "output",
	};

	return names[phase];
}
