/*
 * envelope.h
 *	  The back-of-the-envelope formulas behind a performance report, on plain numbers.
 */
#ifndef HWC_KERNEL_ENVELOPE_H
#define HWC_KERNEL_ENVELOPE_H

#include <stdbool.h>

/* Where time goes. */
typedef enum HwcCause
{
	HWC_CAUSE_EXECUTING,
	HWC_CAUSE_MISPREDICTION,
	HWC_CAUSE_L2, /* this and the next two: loads that were served from there */
	HWC_CAUSE_LLC,
	HWC_CAUSE_MEMORY,
	HWC_CAUSE_TLB,
	HWC_CAUSE_PAGE_FAULTS,
	HWC_CAUSE_IO,
	HWC_CAUSE_WAITING,
	HWC_NUM_CAUSES
} HwcCause;

/* The causes before this one share the time on the processor. */
#define HWC_NUM_CPU_CAUSES HWC_CAUSE_IO

/* The events that were counted during some work.  A count that was not measured is negative. */
typedef struct HwcEventCounts
{
	double instructions;
	double branch_misses;
	double l1_misses;
	double l2_misses;
	double llc_misses;
	double tlb_misses;
	double page_faults;
} HwcEventCounts;

/*
 * Divides cpu_ns among the first HWC_NUM_CPU_CAUSES of "ns".  "each_ns" has the cost of one
 * event of each cause; a cause whose events were not counted takes its time from "modelled_ns".
 * Returns the causes that were counted, as bits.
 */
extern unsigned hwc_divide_time(double cpu_ns, const HwcEventCounts *counts, const double *each_ns,
								const double *modelled_ns, double *ns);

typedef struct HwcRoofline
{
	double intensity; /* operations per byte; infinite if nothing came from memory */
	double balance;	  /* the intensity at which the two limits meet */
	bool memory_bound;
	double rate;	 /* operations per nanosecond */
	double attained; /* that, as a share of the lower limit */
} HwcRoofline;

extern HwcRoofline hwc_roofline(double operations, double bytes, double ns, double peak_rate,
								double bandwidth);

/* The speed-up over one process: for fixed data, and for data that grows with the processes. */
extern double hwc_amdahl(double serial_fraction, double processes);
extern double hwc_gustafson(double serial_fraction, double processes);

#endif
