/*
 * parts.c
 *	  Lists the parts of a node's time, in the current memory context.
 */
#include "postgres.h"

#include "perf/report/parts.h"

char *
hwc_process_name(int process)
{
	return process == 0 ? "leader" : psprintf("worker %d", process - 1);
}

static List *
add_part(List *parts, const char *name, const HwcAmounts *spent)
{
	HwcPart *part;

	if (spent->of[HWC_WALL] == 0)
		return parts;
	part = palloc(sizeof(HwcPart));
	*part = (HwcPart){.name = name, .spent = spent};
	return lappend(parts, part);
}

List *
hwc_phases_of(const HwcNodeReport *node)
{
	List *parts = NIL;

	for (int phase = HWC_PHASE_NONE + 1; phase < HWC_PHASES; phase++)
		parts = add_part(parts, hwc_phase_name(phase), &node->by_phase[phase]);
	return parts;
}

List *
hwc_processes_of(const HwcReport *report, const HwcNodeReport *node)
{
	List *parts = NIL;

	for (int p = 0; p < report->nprocesses && report->nprocesses > 1; p++)
		parts = add_part(parts, hwc_process_name(p), &node->by_process[p]);
	return parts;
}
