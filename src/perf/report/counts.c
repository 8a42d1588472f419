/*
 * counts.c
 *	  Scales counts for multiplexing, and divides slots by the top-down method.
 *
 * A node, a phase or a slice of time is scaled by the times that were read with its own counts.
 * One that is shorter than a group's turn may well have been missed by that group.
 */
#include "postgres.h"

#include <math.h>

#include "perf/report/commentary.h"
#include "perf/report/counts.h"
#include "perf/report/properties.h"

/* A counter that ran for a smaller share of the time says too little about the rest. */
#define MIN_COVERAGE 0.05

#define NUM_SHARES 5

static const struct
{
	HwcCounter counter;
	const char *name;
	const char *phrase;
} shares[NUM_SHARES] = {{HWC_RETIRING_SLOTS, "retiring_share", "retiring"},
						{HWC_BAD_SPECULATION_SLOTS, "bad_speculation_share", "bad speculation"},
						{HWC_FRONTEND_SLOTS, "frontend_share", "front end"},
						{HWC_BACKEND_SLOTS, "backend_share", "back end"},
						{HWC_OTHER_THREAD_SLOTS, "other_thread_share", "other thread"}};

double
hwc_events_in(const HwcReport *report, const HwcAmounts *spent, HwcCounter counter)
{
	double enabled = spent->of[HWC_ENABLED + counter];
	double running = spent->of[HWC_RUNNING + counter];

	if (!hwc_is_measured(report, counter))
		return -1;
	if (counter == HWC_PAGE_FAULTS)
		return spent->of[counter];

	/* Where no reading of the times fell, only a counter that never paused is known to have run. */
	if (enabled == 0)
		return report->coverage[counter] >= HWC_FULL_COVERAGE ? spent->of[counter] : -1;
	if (running < enabled * MIN_COVERAGE)
		return -1;
	return spent->of[counter] * Max(enabled / running, 1);
}

/*
 * Sets each of the shares, or makes it negative if the processor has no such thing.  The parts are
 * divided by their own sum, not by the slots, since each is placed by samples of its own.
 */
static bool
divide_slots(const HwcReport *report, const HwcAmounts *spent, double *parts)
{
	double sum = 0;

	for (int s = 0; s < NUM_SHARES; s++)
	{
		parts[s] = hwc_events_in(report, spent, shares[s].counter);
		if (parts[s] < 0 && shares[s].counter != HWC_OTHER_THREAD_SLOTS)
			return false;
		sum += Max(parts[s], 0);
	}
	for (int s = 0; s < NUM_SHARES && sum > 0; s++)
		parts[s] /= sum;
	return sum > 0;
}

List *
hwc_add_counters(List *properties, const HwcReport *report, const HwcAmounts *spent)
{
	double parts[NUM_SHARES];

	for (int c = 0; c < HWC_NUM_COUNTERS; c++)
	{
		double count = hwc_events_in(report, spent, c);

		if (count >= 0)
			properties = hwc_add_count(properties, hwc_counter_names[c], count);
	}
	if (divide_slots(report, spent, parts))
		for (int s = 0; s < NUM_SHARES; s++)
			if (parts[s] >= 0)
				properties = hwc_add_number(properties, shares[s].name, parts[s]);
	return properties;
}

bool
hwc_was_opened(const HwcReport *report, HwcCounter counter)
{
	return hwc_is_measured(report, counter) || report->spent.of[HWC_ENABLED + counter] > 0;
}

static bool
has_breakdown(const HwcReport *report)
{
	return hwc_was_opened(report, HWC_BAD_SPECULATION_SLOTS);
}

char *
hwc_say_events(const HwcReport *report, const HwcAmounts *spent)
{
	bool hides_slots = has_breakdown(report);
	StringInfoData text;

	initStringInfo(&text);
	for (int c = 0; c < HWC_NUM_COUNTERS; c++)
	{
		double count = hwc_events_in(report, spent, c);

		if (hwc_was_opened(report, c) &&
			!(hides_slots && c >= HWC_SLOTS && c <= HWC_OTHER_THREAD_SLOTS))
			appendStringInfo(&text, ", %s %s", hwc_counter_names[c],
							 count < 0 ? "not measured" : hwc_format_count(rint(count)));
	}
	return text.data;
}

char *
hwc_say_top_down(const HwcReport *report, const HwcAmounts *spent)
{
	double parts[NUM_SHARES];
	StringInfoData text;

	if (!divide_slots(report, spent, parts))
		return has_breakdown(report) ? "not measured" : NULL;
	initStringInfo(&text);
	for (int s = 0; s < NUM_SHARES; s++)
		if (shares[s].counter != HWC_OTHER_THREAD_SLOTS || rint(100 * parts[s]) > 0)
			appendStringInfo(&text, "%s%s %.0f%%", s > 0 ? ", " : "", shares[s].phrase,
							 100 * parts[s]);
	return text.data;
}
