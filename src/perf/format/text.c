/*
 * text.c
 *	  The report as lines that fit psql at 100 columns.
 */
#include "postgres.h"

#include <math.h>

#include "mb/pg_wchar.h"

#include "perf/format/formats.h"
#include "perf/report/commentary.h"
#include "perf/report/parts.h"
#include "perf/report/properties.h"
#include "perf/report/verdict.h"

#define LINE_WIDTH 97
#define LABEL_WIDTH 42
#define BAR_WIDTH 16
#define HEADING_WIDTH 15

/* Deeper nodes are indented no further. */
#define MAX_DEPTH 12

/* A node with less than this share of the slowest node's time gets no details. */
#define DETAILED_SHARE 0.05

/* A table's name may hold characters that would move the cursor. */
static char *
printable(const char *text)
{
	char *copy = pstrdup(text);

	for (char *c = copy; *c; c += pg_mblen(c))
		if (pg_dsplen(c) < 0 || *c == '\t')
			memset(c, '?', pg_mblen(c));
	return copy;
}

static int
width_of(const char *text)
{
	int width = 0;

	for (; *text; text += pg_mblen(text))
		width += pg_dsplen(text);
	return width;
}

/* The bytes of text that fit, up to a space if there is one.  Formulas break before a term. */
static int
fitting_length(const char *text, int width)
{
	const char *end = text;
	const char *space = NULL;
	const char *term = NULL;

	for (; *end && (width -= pg_dsplen(end)) >= 0; end += pg_mblen(end))
	{
		space = *end == ' ' ? end : space;
		term = strncmp(end, " + ", 3) == 0 ? end : term;
	}
	if (*end && (term || space))
		end = term ? term : space;
	return (int) Max(end - text, pg_mblen(text));
}

/* Adds the heading, which must be ASCII, and the text, wrapped with a hanging indent. */
static List *
add_paragraph(List *lines, const char *heading, const char *text)
{
	int indent = (int) strlen(heading);

	if (text == NULL)
		return lines;
	for (text = printable(text); *text; heading = "")
	{
		int length = fitting_length(text, LINE_WIDTH - indent);

		lines = lappend(lines, psprintf("%-*s%.*s", indent, heading, length, text));
		text += length + (text[length] == ' ');
	}
	return lines;
}

static List *
add_topic(List *lines, const char *topic, const char *text)
{
	return add_paragraph(lines, psprintf("%-*s", HEADING_WIDTH, psprintf("%s:", topic)), text);
}

static char *
draw_bar(const double *causes, double full_ns, int width)
{
	char *bar = palloc0(width + 1);
	double sum = 0;

	for (int cause = 0; cause < HWC_NUM_CAUSES; cause++)
	{
		sum += causes[cause];
		for (int i = (int) strlen(bar); i < (int) rint(Min(sum / Max(full_ns, 1), 1) * width); i++)
			bar[i] = hwc_causes[cause].symbol;
	}
	return bar;
}

static List *
add_row(List *lines, const char *indent, const char *label, const char *figures)
{
	int room = LABEL_WIDTH - (int) strlen(indent) - width_of(label);

	if (room < 0)
	{
		lines = add_paragraph(lines, indent, label);
		return lappend(lines, psprintf("%*s%s", LABEL_WIDTH, "", figures));
	}
	return lappend(lines, psprintf("%s%s%*s%s", indent, label, room, "", figures));
}

static char *
format_figures(const char *rows, const char *time, const char *predicted, const char *estimated,
			   const char *bar)
{
	return psprintf(" %7s %9s %9s %9s%s%s", rows, time, predicted, estimated, bar[0] ? " " : "",
					bar);
}

static const char *
time_of(const HwcReport *report, const HwcNodeReport *node)
{
	if (!report->ran)
		return "-";
	if (node->spent.of[HWC_WALL] > 0)
		return hwc_say_time(node->spent.of[HWC_WALL]);
	return node->actual.loops > 0 ? "unsampled" : "never ran";
}

static List *
add_node(List *lines, const HwcReport *report, const HwcNodeReport *node, double longest_ns)
{
	int indent = 2 * Min(node->depth, MAX_DEPTH);
	char *margin = psprintf("%*s", indent + 6, "");

	lines =
		add_row(lines, psprintf("%3d %*s", node->number, indent, ""), printable(node->label),
				format_figures(
					hwc_format_count(rint(report->ran ? node->actual.rows : node->estimate.rows)),
					time_of(report, node),
					report->ran ? hwc_say_time(hwc_formula_ns(&node->prediction.formula)) : "-",
					hwc_say_time(hwc_formula_ns(&node->estimate.formula)),
					draw_bar(node->causes, longest_ns, BAR_WIDTH)));
	lines =
		add_paragraph(lines, psprintf("%s= ", margin), hwc_formula_text(&node->prediction.formula));
	if (hwc_self_ns(report, node) >= longest_ns * DETAILED_SHARE)
	{
		lines = add_paragraph(lines, psprintf("%sphases: ", margin),
							  hwc_say_parts(hwc_phases_of(node)));
		lines = add_paragraph(lines, psprintf("%sprocesses: ", margin),
							  hwc_say_parts(hwc_processes_of(report, node)));
		lines = add_paragraph(lines, psprintf("%smeasured: ", margin),
							  hwc_say_counts(report, &node->spent));
		lines =
			add_paragraph(lines, psprintf("%sroofline: ", margin), hwc_say_roofline(report, node));
	}
	lines = add_paragraph(lines, psprintf("%srun-time choice: ", margin), node->choice);
	lines = add_paragraph(lines, psprintf("%sshuffles: ", margin), node->shuffles);
	lines = add_paragraph(lines, psprintf("%scolumn cache: ", margin), hwc_say_cache(node));
	return add_paragraph(lines, psprintf("%sleft to core: ", margin),
						 report->hwc_enabled ? node->refusal : NULL);
}

static List *
add_plan(List *lines, const HwcReport *report)
{
	double longest_ns = 0;
	StringInfoData legend;
	ListCell *cell;

	foreach(cell, report->nodes)
		longest_ns = Max(longest_ns, hwc_self_ns(report, lfirst(cell)));
	lines = add_row(lines, "", "", psprintf("%19s%s", "", "-- predicted from --"));
	lines = add_row(lines, "    ", "node",
					format_figures("rows", "own time", "actual", "estimate", "breakdown"));
	foreach(cell, report->nodes)
		lines = add_node(lines, report, lfirst(cell), longest_ns);

	initStringInfo(&legend);
	for (int cause = 0; cause < HWC_NUM_CAUSES; cause++)
		appendStringInfo(&legend, "%s%c=%s", cause > 0 ? ", " : "", hwc_causes[cause].symbol,
						 hwc_causes[cause].phrase);
	lines = add_topic(lappend(lines, ""), "Bars", legend.data);
	return add_topic(lines, "Left to core", report->hwc_enabled ? NULL : "all; hwc.enable is off");
}

static char *
list_speedups(const char *title, const HwcReport *report, double (*law)(double, double))
{
	StringInfoData line;

	initStringInfo(&line);
	appendStringInfo(&line, "%*s%-25s", HEADING_WIDTH, "", title);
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

	lines = add_plan(lines, report);
	lines = add_topic(lines, "Time", hwc_say_runs(series));
	lines = add_topic(lines, "Prediction", hwc_say_prediction(report));
	lines = add_topic(lines, "Plan choice", hwc_say_plan_choice(report));
	lines = add_topic(
		lines, "Breakdown",
		psprintf("%s (%s)", hwc_say_causes(report->causes), hwc_say_breakdown_source(report)));
	lines = add_topic(lines, "Counters", hwc_say_counters(report));
	lines = add_topic(lines, "Method", hwc_say_method(report));
	lines = add_topic(lines, "Critical path", hwc_say_critical_path(report));
	lines = add_topic(lines, "Scaling", hwc_say_scaling(report));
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
	return lappend(lines, psprintf("%-*s%12s%12s", 2 * HEADING_WIDTH, title, stock, hwc));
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
	return add_topic(lines, "Comparison", hwc_say_comparison(hwc, stock));
}

List *
hwc_format_text(List *sides)
{
	const HwcSeries *subject = linitial(sides);
	List *lines = NIL;

	if (list_length(sides) == 1)
		lines = add_side(lines, subject);
	else
	{
		lines = add_side(list_make1("== Stock PostgreSQL"), lsecond(sides));
		lines = add_side(list_concat(lines, list_make2("", "== With hwc")), subject);
		lines = add_comparison(lappend(lines, ""), subject, lsecond(sides));
	}
	lines = add_topic(lappend(lines, ""), "Verdict",
					  psprintf("The bottleneck is %s.", hwc_say_bottleneck(subject->shown)));
	return add_topic(lines, "Remedy", hwc_say_remedy(subject->shown));
}
