/*
 * text.c
 *	  The report as lines of text: the verdict, the plan, and then the rest.
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "perf/format/formats.h"
#include "perf/format/lines.h"
#include "perf/format/text_plan.h"
#include "perf/report/commentary.h"
#include "perf/report/properties.h"
#include "perf/report/verdict.h"

/* A short report keeps to this, unless its words would leave a plan less than MIN_PLAN_LINES. */
#define SCREEN_LINES 40
#define MIN_PLAN_LINES 6

#define HWC_TITLE "== With hwc"
#define STOCK_TITLE "== Stock PostgreSQL"

static char *
list_symbols(void)
{
	StringInfoData legend;

	initStringInfo(&legend);
	for (int cause = 0; cause < HWC_NUM_CAUSES; cause++)
		appendStringInfo(&legend, "%s%c=%s", legend.len > 0 ? ", " : "", hwc_causes[cause].symbol,
						 hwc_causes[cause].phrase);
	return legend.data;
}

static char *
list_speedups(const char *title, const HwcReport *report, double (*law)(double, double))
{
	StringInfoData line;

	initStringInfo(&line);
	appendStringInfo(&line, "%*s%-25s", HWC_TOPIC_WIDTH, "", title);
	for (int s = 0; s < (int) lengthof(hwc_scaling_steps); s++)
	{
		int processes = hwc_scaling_steps[s];
		double speedup = law ? law(report->serial_fraction, processes) : 0;

		appendStringInfo(&line, "%14s",
						 law ? psprintf("%.1fx %3.0f%%", speedup, 100 * speedup / processes)
							 : psprintf("%d worker%s", processes - 1, processes > 2 ? "s" : ""));
	}
	return line.data;
}

static List *
add_side(List *lines, const HwcSeries *series)
{
	const HwcReport *report = series->shown;

	lines = lappend(list_concat(lines, hwc_whole_plan(report)), "");
	lines = hwc_add_topic(lines, "Bars", list_symbols());
	lines =
		hwc_add_topic(lines, "Left to core", report->hwc_enabled ? NULL : "all; hwc.enable is off");
	lines = hwc_add_topic(lines, "Time", hwc_say_runs(series));
	lines = hwc_add_topic(lines, "Prediction", hwc_say_prediction(report));
	lines = hwc_add_topic(lines, "Plan choice", hwc_say_plan_choice(report));
	lines = hwc_add_topic(
		lines, "Breakdown",
		psprintf("%s (%s)", hwc_say_causes(report->causes), hwc_say_breakdown_source(report)));
	lines = hwc_add_topic(lines, "Counters", hwc_say_counters(report));
	lines = hwc_add_topic(lines, "Method", hwc_say_method(report));
	lines = hwc_add_topic(lines, "Critical path", hwc_say_critical_path(report));
	lines = hwc_add_topic(lines, "Scaling", hwc_say_scaling(report));
	if (report->serial_fraction < 1)
	{
		lines = lappend(lines, list_speedups("speed-up, efficiency", report, NULL));
		lines = lappend(lines, list_speedups("fixed data (Amdahl)", report, hwc_amdahl));
		lines = lappend(lines, list_speedups("growing data (Gustafson)", report, hwc_gustafson));
	}
	return lines;
}

static List *
add_comparison_row(List *lines, const char *title, const char *stock, const char *hwc)
{
	return lappend(lines, psprintf("%-*s%12s%12s", 2 * HWC_TOPIC_WIDTH, title, stock, hwc));
}

static List *
add_comparison(List *lines, const HwcSeries *hwc, const HwcSeries *stock)
{
	lines = add_comparison_row(lines, "== Side by side", "stock", "hwc");
	if (hwc->shown->ran)
		lines = add_comparison_row(lines, "time", hwc_say_time(stock->median_ns),
								   hwc_say_time(hwc->median_ns));
	lines = add_comparison_row(lines, "prediction", hwc_say_time(stock->shown->prediction_ns),
							   hwc_say_time(hwc->shown->prediction_ns));
	lines = lappend(lines, "breakdown, added up over processes");
	for (int cause = 0; cause < HWC_NUM_CAUSES; cause++)
	{
		double without = stock->shown->causes[cause];
		double with = hwc->shown->causes[cause];

		if (without > 0 || with > 0)
			lines = add_comparison_row(
				lines,
				psprintf("  %s%s", hwc_causes[cause].phrase,
						 hwc->shown->counted_causes & 1 << cause ? "" : " (modelled)"),
				without > 0 ? hwc_say_time(without) : "-", with > 0 ? hwc_say_time(with) : "-");
	}
	return lines;
}

static List *
add_everything(List *lines, const HwcSeries *subject, const HwcSeries *stock)
{
	if (stock == NULL)
		return add_side(lines, subject);
	lines = add_side(lappend(lines, HWC_TITLE), subject);
	lines = add_side(list_concat(lines, list_make2("", STOCK_TITLE)), stock);
	return add_comparison(lappend(lines, ""), subject, stock);
}

static List *
summarize(const HwcSeries *series)
{
	const HwcReport *report = series->shown;
	bool is_counted = report->counted_causes & 1 << HWC_CAUSE_EXECUTING;
	List *lines = hwc_add_topic(list_make1(""), "Time", hwc_say_runs(series));

	lines = hwc_add_topic(lines, "Prediction", hwc_say_prediction(report));
	lines = hwc_add_short_paragraph(lines, psprintf("%-*s", HWC_TOPIC_WIDTH, "Plan choice:"),
									hwc_say_plan_choice(report), 2);
	lines =
		hwc_add_topic(lines, "Left to core", report->hwc_enabled ? NULL : "all; hwc.enable is off");
	lines = hwc_add_topic(
		lines, "Bars",
		psprintf("%s (%s)", list_symbols(), is_counted ? "from counted events" : "modelled"));
	return hwc_add_topic(lines, "More", "verbose => true shows every node, formula and counter");
}

/* With two plans, stock's gets a third of the room, and what hwc's does not need. */
static List *
add_screenful(List *lines, const HwcSeries *subject, const HwcSeries *stock, const char *verdict)
{
	List *summary = summarize(subject);
	int end = SCREEN_LINES - list_length(summary);
	int room;

	if (stock != NULL)
		lines = lappend(lines, HWC_TITLE);
	room = end - list_length(lines);
	if (stock != NULL)
		room -= Max(room / 3, MIN_PLAN_LINES + 1);
	lines = list_concat(lines, hwc_short_plan(subject->shown, verdict, Max(room, MIN_PLAN_LINES)));
	if (stock != NULL)
	{
		lines = lappend(lines, STOCK_TITLE);
		room = end - list_length(lines);
		lines = list_concat(lines, hwc_short_plan(stock->shown, "", Max(room, MIN_PLAN_LINES)));
	}
	return list_concat(lines, summary);
}

List *
hwc_format_text(List *sides, bool verbose)
{
	const HwcSeries *subject = linitial(sides);
	const HwcSeries *stock = list_length(sides) > 1 ? lsecond(sides) : NULL;
	char *bottleneck = psprintf("The bottleneck is %s.", hwc_say_bottleneck(subject->shown));
	char *remedy = hwc_say_remedy(subject->shown);
	List *lines = hwc_add_topic(NIL, "Verdict", bottleneck);

	lines = hwc_add_topic(lines, "Remedy", remedy);
	lines = hwc_add_topic(lines, "Comparison", stock ? hwc_say_comparison(subject, stock) : NULL);
	lines = lappend(lines, "");
	if (verbose)
		return add_everything(lines, subject, stock);
	return add_screenful(lines, subject, stock, psprintf("%s %s", bottleneck, remedy));
}
