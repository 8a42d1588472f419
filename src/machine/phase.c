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
	static const char *const names[HWC_PHASES] = {NULL,	   "histogram", "partition", "build",
												  "probe", "sort",		"merge",	 "output"};

	return names[phase];
}
