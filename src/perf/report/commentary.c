/*
 * commentary.c
 *	  The sentences that describe a report's figures, and how they were obtained.
 */
#include "postgres.h"

#include <math.h>

#include "lib/stringinfo.h"

#include "perf/report/commentary.h"
#include "perf/report/counts.h"
#include "perf/report/parts.h"

/* Smaller causes go unmentioned. */
#define MIN_SHARE 0.03

const HwcCauseInfo hwc_causes[HWC_NUM_CAUSES] = {
	[HWC_CAUSE_EXECUTING] = {"executing", "executing", '#'},
	[HWC_CAUSE_MISPREDICTION] = {"misprediction", "mispredictions", 'b'},
	[HWC_CAUSE_L2] = {"l2", "L2", '2'},
	[HWC_CAUSE_LLC] = {"llc", "last-level cache", '3'},
	[HWC_CAUSE_MEMORY] = {"memory", "memory", 'M'},
	[HWC_CAUSE_TLB] = {"tlb", "TLB", 't'},
	[HWC_CAUSE_PAGE_FAULTS] = {"page_fault", "page faults", 'f'},
	[HWC_CAUSE_IO] = {"io", "I/O", 'I'},
	[HWC_CAUSE_WAITING] = {"waiting", "waiting", '.'}};

char *
hwc_say_time(double ns)
{
	static const char *const units[] = {"ns", "us", "ms", "s"};
	int unit = 0;

	for (; ns >= 999.5 && unit < (int) lengthof(units) - 1; unit++)
		ns /= 1000;
	if (ns >= 999.5)
		return psprintf("%s s", hwc_format_count(ns));
	return psprintf("%.*f %s", ns < 9.995 ? 2 : ns < 99.95, ns, units[unit]);
}

static void
separate(StringInfo text, const char *separator)
{
	if (text->len > 0)
		appendStringInfoString(text, separator);
}

char *
hwc_say_runs(const HwcSeries *series)
{
	const HwcReport *first = linitial(series->reports);
	int later = list_length(series->reports) - 1;

	if (!first->ran)
		return NULL;
	if (later == 0)
		return psprintf("%s, after %s of planning", hwc_say_time(first->execution_ns),
						hwc_say_time(first->planning_ns));
	return psprintf("first run %s; then a median of %s over %d, from %s to %s (spread %.0f%%)",
					hwc_say_time(first->execution_ns), hwc_say_time(series->median_ns), later,
					hwc_say_time(series->min_ns), hwc_say_time(series->max_ns),
					100 * (series->max_ns - series->min_ns) / Max(series->median_ns, 1));
}

char *
hwc_say_comparison(const HwcSeries *hwc, const HwcSeries *stock)
{
	bool ran = hwc->shown->ran;
	double with = ran ? hwc->median_ns : hwc->shown->estimate_ns;
	double without = ran ? stock->median_ns : stock->shown->estimate_ns;

	return psprintf("hwc %s %.2f times as fast as stock, %s against %s%s", ran ? "is" : "should be",
					without / Max(with, 1), hwc_say_time(with), hwc_say_time(without),
					ran && list_length(hwc->reports) == 1
						? "; one run each, and hwc's came first, so try runs => 5"
						: "");
}

char *
hwc_say_prediction(const HwcReport *report)
{
	const HwcFigures *figures = &report->figures;
	const char *basis = "calibrated figures";

	if (!figures->calibrated)
		basis = psprintf("default figures%s%s; hwc_calibrate() measures this machine",
						 figures->problem[0] ? ", since " : "", figures->problem);
	if (!report->ran)
		return psprintf("%s from estimated rows, with %s", hwc_say_time(report->estimate_ns),
						basis);
	return psprintf("%s from actual rows and %s from estimated rows, with %s",
					hwc_say_time(report->prediction_ns), hwc_say_time(report->estimate_ns), basis);
}

char *
hwc_say_plan_choice(const HwcReport *report)
{
	StringInfoData text;
	ListCell *cell;

	if (report->choices == NIL)
		return NULL;
	initStringInfo(&text);
	foreach(cell, report->choices)
	{
		separate(&text, "; ");
		appendStringInfoString(&text, lfirst(cell));
	}
	return text.data;
}

static char *
list_causes(unsigned causes)
{
	StringInfoData text;

	initStringInfo(&text);
	for (int cause = 0; cause < HWC_NUM_CAUSES; cause++)
		if (causes & 1 << cause)
		{
			separate(&text, ", ");
			appendStringInfoString(&text, hwc_causes[cause].phrase);
		}
	return text.data;
}

char *
hwc_say_breakdown_source(const HwcReport *report)
{
	unsigned modelled = ~report->counted_causes & ((1 << HWC_NUM_CAUSES) - 1);

	if (!report->ran)
		return "modelled from estimated rows";
	if (modelled == 0)
		return "measured: counted events, times what each costs on this machine";
	return psprintf("modelled from the operators' own counts: %s; measured: %s",
					list_causes(modelled), list_causes(report->counted_causes));
}

char *
hwc_say_counters(const HwcReport *report)
{
	StringInfoData counted;
	StringInfoData text;
	double least = 1;

	if (!report->ran)
		return NULL;
	initStringInfo(&counted);
	for (int c = 0; c < HWC_NUM_COUNTERS; c++)
		if (hwc_was_opened(report, c) && (c != HWC_PAGE_FAULTS || report->counts_faults))
		{
			separate(&counted, ", ");
			appendStringInfoString(&counted, hwc_counter_names[c]);
			least = Min(least, report->coverage[c]);
		}

	initStringInfo(&text);
	if (report->problem.reason)
		appendStringInfo(&text, "Hardware counters are unavailable: %s. %s ",
						 report->problem.reason, report->problem.remedy);
	if (counted.len > 0)
		appendStringInfo(&text, "perf_event_open counted %s. ", counted.data);
	if (least < HWC_FULL_COVERAGE)
		appendStringInfo(
			&text,
			"They were multiplexed, some for only %.0f%% of the time. Each node's counts are "
			"scaled by its own share, or are not measured if it missed their turn. ",
			100 * least);
	appendStringInfo(&text, "CPU time%s and waits are the kernel's.",
					 report->counts_faults ? "" : ", page faults");
	return text.data;
}

char *
hwc_say_method(const HwcReport *report)
{
	const HwcMethod *method = &report->method;

	if (!report->ran)
		return NULL;
	return psprintf("of %s starts and ends of batches, phases and first calls, the clock was read "
					"at %.0f%% and the counters at %.0f%%; for the rest and for row-at-a-time "
					"nodes, %.0f samples of time and %.0f of events; overhead about %.1f%%",
					hwc_format_count(method->boundaries),
					100 * Min(method->clock_readings / Max(method->boundaries, 1), 1),
					100 * Min(method->counter_readings / Max(method->boundaries, 1), 1),
					report->spent.of[HWC_SAMPLES], method->overflows,
					100 * method->overhead_ns / Max(report->spent.of[HWC_WALL], 1));
}

char *
hwc_say_scaling(const HwcReport *report)
{
	double cores = report->figures.values[HWC_FIG_CORES];

	return psprintf("serial fraction %.1f%%%s; %.0f core%s", 100 * report->serial_fraction,
					report->workers_planned > 0 ? ""
					: report->may_be_parallel	? " if this plan were made parallel"
												: ", as the query cannot use workers",
					cores, cores == 1 ? "" : "s");
}

char *
hwc_say_critical_path(const HwcReport *report)
{
	StringInfoData path;
	ListCell *cell;

	initStringInfo(&path);
	foreach(cell, report->nodes)
		if (((HwcNodeReport *) lfirst(cell))->critical)
		{
			separate(&path, " > ");
			appendStringInfo(&path, "%d", ((HwcNodeReport *) lfirst(cell))->number);
		}
	return psprintf("nodes %s, %s", path.data, hwc_say_time(report->critical_ns));
}

char *
hwc_say_roofline(const HwcReport *report, const HwcNodeReport *node)
{
	const HwcRoofline *roofline = &node->roofline;

	return psprintf("%s-bound, at %.0f%% of the roof; %s (%s)",
					roofline->memory_bound ? "memory" : "compute", 100 * roofline->attained,
					isinf(roofline->intensity) ? "its data stays in the cache"
											   : psprintf("%s operations/byte, balance %s",
														  hwc_format_count(roofline->intensity),
														  hwc_format_count(roofline->balance)),
					node->counted_causes & 1 << HWC_CAUSE_EXECUTING ? "counted" : "modelled");
}

char *
hwc_say_cache(const HwcNodeReport *node)
{
	const HwcActual *actual = &node->actual;
	double served = actual->cached_pages + actual->skipped_pages;

	if (node->cache_refusal)
		return psprintf("not used for this table, since %s", node->cache_refusal);
	if (served + actual->heap_pages == 0)
		return NULL;
	return psprintf("%.0f pages read from it, %.0f skipped by their bounds, %.0f from the heap%s",
					actual->cached_pages, actual->skipped_pages, actual->heap_pages,
					actual->heap_pages > served ? "; those are not cached yet, or have changed"
												: "");
}

char *
hwc_say_removed(const HwcNodeReport *node)
{
	const struct
	{
		double rows;
		const char *by;
	} counts[] = {{node->removed_by_key_filter, "the key filter"},
				  {node->removed_by_recheck, "the recheck"},
				  {node->removed_by_join_filter, "the join filter"},
				  {node->removed_by_filter, "the filter"}};
	StringInfoData text;

	initStringInfo(&text);
	for (int c = 0; c < (int) lengthof(counts); c++)
		if (counts[c].rows > 0)
		{
			separate(&text, ", ");
			appendStringInfo(&text, "%s by %s", hwc_format_count(counts[c].rows), counts[c].by);
		}
	return text.len > 0 ? text.data : NULL;
}

char *
hwc_say_loops(const HwcReport *report, const HwcNodeReport *node)
{
	/* Each process of a parallel plan counts as a loop, which is no news. */
	return node->actual.loops > report->nprocesses ? hwc_format_count(node->actual.loops) : NULL;
}

char *
hwc_say_causes(const double *causes)
{
	unsigned said = 0;
	double total = 0;
	StringInfoData text;

	initStringInfo(&text);
	for (int cause = 0; cause < HWC_NUM_CAUSES; cause++)
		total += causes[cause];
	for (;;)
	{
		int largest = -1;

		for (int cause = 0; cause < HWC_NUM_CAUSES; cause++)
			if (!(said & 1 << cause) && causes[cause] > total * MIN_SHARE &&
				(largest < 0 || causes[cause] > causes[largest]))
				largest = cause;
		if (largest < 0)
			return text.data;
		said |= 1 << largest;
		separate(&text, ", ");
		appendStringInfo(&text, "%s %.0f%%", hwc_causes[largest].phrase,
						 100 * causes[largest] / total);
	}
}

char *
hwc_say_parts(List *parts)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, parts)
		appendStringInfo(&text, "%s%s %s", text.len > 0 ? ", " : "",
						 ((HwcPart *) lfirst(cell))->name,
						 hwc_say_time(((HwcPart *) lfirst(cell))->spent->of[HWC_WALL]));
	return parts ? text.data : NULL;
}

char *
hwc_say_counts(const HwcReport *report, const HwcAmounts *spent)
{
	StringInfoData text;

	if (!report->ran)
		return NULL;
	initStringInfo(&text);
	appendStringInfo(&text, "CPU %s", hwc_say_time(hwc_cpu_ns(spent)));
	appendStringInfoString(&text, hwc_say_events(report, spent));
	appendStringInfo(&text, ", waits %s", hwc_format_count(rint(spent->of[HWC_WAITS])));
	return text.data;
}
