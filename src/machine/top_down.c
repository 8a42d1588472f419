/*
 * top_down.c
 *	  The vendors' formulas for the first level of the top-down method.
 *
 * They are those of Linux's tools/perf/pmu-events, multiplied by the number of slots so that the
 * results can be added up over time, processes and kinds of core.  Over a short time a difference
 * may be negative, and is left so for the sum to be right.
 */
#include "postgres.h"

#include "machine/events.h"
#include "machine/top_down.h"

unsigned
hwc_slot_counters(const HwcSlotFormula *formula, unsigned events)
{
	if (formula->method == HWC_SLOTS_INCOMPLETE)
		return (events & 1U << HWC_SLOT_RETIRED ? 1U << HWC_RETIRING_SLOTS : 0) |
			   (events & 1U << HWC_SLOT_FRONTEND ? 1U << HWC_FRONTEND_SLOTS : 0);
	return 1U << HWC_SLOTS | 1U << HWC_RETIRING_SLOTS | 1U << HWC_BAD_SPECULATION_SLOTS |
		   1U << HWC_FRONTEND_SLOTS | 1U << HWC_BACKEND_SLOTS |
		   (formula->method == HWC_SLOTS_ZEN ? 1U << HWC_OTHER_THREAD_SLOTS : 0);
}

void
hwc_add_slots(const HwcSlotFormula *formula, const double *events, double *counts)
{
	double slots = formula->width * events[HWC_SLOT_TOTAL];
	double issued = events[HWC_SLOT_ISSUED];
	double recovery = events[HWC_SLOT_RECOVERY];
	double retiring = events[HWC_SLOT_RETIRED];
	double frontend = events[HWC_SLOT_FRONTEND] - events[HWC_SLOT_DROPPED] -
					  formula->frontend_excess * events[HWC_SLOT_TOTAL];
	double backend = events[HWC_SLOT_BACKEND];
	double wasted = 0;

	/* Arm divides the slots without a stall in the ratio of retired to issued operations. */
	if (formula->method == HWC_SLOTS_NEOVERSE)
		retiring = issued > 0 ? (slots - frontend - backend) * retiring / issued : 0;
	frontend -= formula->frontend_recovery * recovery;
	backend -= formula->backend_recovery * recovery;

	switch (formula->method)
	{
		case HWC_SLOTS_INCOMPLETE:
			break;
		case HWC_SLOTS_BROADWELL:
			wasted = issued - retiring + formula->width * recovery;
			backend = slots - retiring - wasted - frontend;
			break;
		case HWC_SLOTS_ICE_LAKE:
		case HWC_SLOTS_NEOVERSE:
			wasted = slots - retiring - frontend - backend;
			break;
		case HWC_SLOTS_CRESTMONT:
			wasted = events[HWC_SLOT_WASTED];
			break;
		case HWC_SLOTS_ZEN:
			/* AMD has an event for the rest too, but no counter for it beside the NMI watchdog. */
			wasted = issued - retiring;
			counts[HWC_OTHER_THREAD_SLOTS] += slots - issued - frontend - backend;
			break;
	}
	counts[HWC_SLOTS] += slots;
	counts[HWC_RETIRING_SLOTS] += retiring;
	counts[HWC_BAD_SPECULATION_SLOTS] += wasted;
	counts[HWC_FRONTEND_SLOTS] += frontend;
	counts[HWC_BACKEND_SLOTS] += backend;
}
