/*
 * envelope.c
 *	  Turns counts into shares of time, and holds the roofline and the laws of scaling.
 */
#include <math.h>

#include "kernel/envelope.h"

/* How many of one cache level's misses hit in the next level; negative if that is unknown. */
static double
served(double misses, double next_misses)
{
	return misses < 0 || next_misses < 0 ? -1 : fmax(misses - next_misses, 0);
}

unsigned
hwc_divide_time(double cpu_ns, const HwcEventCounts *counts, const double *each_ns,
				const double *modelled_ns, double *ns)
{
	double events[HWC_NUM_CPU_CAUSES] = {
		[HWC_CAUSE_EXECUTING] = counts->instructions,
		[HWC_CAUSE_MISPREDICTION] = counts->branch_misses,
		[HWC_CAUSE_L2] = served(counts->l1_misses, counts->l2_misses),
		[HWC_CAUSE_LLC] = served(counts->l2_misses, counts->llc_misses),
		[HWC_CAUSE_MEMORY] = counts->llc_misses,
		[HWC_CAUSE_TLB] = counts->tlb_misses,
		[HWC_CAUSE_PAGE_FAULTS] = counts->page_faults};
	unsigned counted = 0;
	double stalls = 0;
	double scale;

	for (int cause = 0; cause < HWC_NUM_CPU_CAUSES; cause++)
	{
		ns[cause] = events[cause] < 0 ? modelled_ns[cause] : events[cause] * each_ns[cause];
		counted |= (unsigned) (events[cause] >= 0) << cause;
	}

	/* A huge page counts as one fault but takes far longer to clear, so the model is a floor. */
	if (counts->page_faults > 0)
		ns[HWC_CAUSE_PAGE_FAULTS] =
			fmax(ns[HWC_CAUSE_PAGE_FAULTS], modelled_ns[HWC_CAUSE_PAGE_FAULTS]);
	for (int cause = HWC_CAUSE_EXECUTING + 1; cause < HWC_NUM_CPU_CAUSES; cause++)
		stalls += ns[cause];

	/*
	 * The count of instructions gives a lower bound on the time spent executing.  Stalls overlap,
	 * so their sum is scaled down if it exceeds the remaining time.  Without that count, cpu_ns is
	 * divided in proportion to the estimates.
	 */
	if (stalls == 0)
		scale = 0;
	else if (counts->instructions >= 0)
		scale = fmin(fmax(cpu_ns - ns[HWC_CAUSE_EXECUTING], 0) / stalls, 1);
	else
		scale = cpu_ns / (ns[HWC_CAUSE_EXECUTING] + stalls);

	for (int cause = HWC_CAUSE_EXECUTING + 1; cause < HWC_NUM_CPU_CAUSES; cause++)
		ns[cause] *= scale;
	ns[HWC_CAUSE_EXECUTING] = fmax(cpu_ns - stalls * scale, 0);
	return counted;
}

HwcRoofline
hwc_roofline(double operations, double bytes, double ns, double peak_rate, double bandwidth)
{
	HwcRoofline roofline = {.intensity = bytes > 0 ? operations / bytes : INFINITY,
							.balance = peak_rate / bandwidth,
							.rate = operations / ns};

	roofline.memory_bound = roofline.intensity < roofline.balance;
	roofline.attained = roofline.memory_bound ? bytes / ns / bandwidth : roofline.rate / peak_rate;
	return roofline;
}

double
hwc_amdahl(double serial_fraction, double processes)
{
	return 1 / (serial_fraction + (1 - serial_fraction) / processes);
}

double
hwc_gustafson(double serial_fraction, double processes)
{
	return serial_fraction + (1 - serial_fraction) * processes;
}
