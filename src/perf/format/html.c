/*
 * html.c
 *	  The report as a page: page.html, with the figures put in as JSON.
 *
 * The page's script draws everything, and only ever sets the text of elements.
 */
#include "postgres.h"

#include "kernel/cpu.h"
#include "machine/clock.h"
#include "perf/format/formats.h"
#include "perf/report/commentary.h"
#include "perf/report/parts.h"
#include "perf/report/properties.h"

#define DATA_MARK "REPORT_DATA"

/* The Makefile gives the file's whole path. */
#ifndef HWC_PAGE_FILE
#define HWC_PAGE_FILE "src/perf/format/page.html"
#endif

__asm__(".pushsection .rodata\n"
		".globl hwc_page\n"
		".hidden hwc_page\n"
		"hwc_page: .incbin \"" HWC_PAGE_FILE "\"\n"
		".byte 0\n"
		".popsection");
extern const char hwc_page[] __attribute__((visibility("hidden")));

static void
append_object(StringInfo json, List *properties)
{
	appendStringInfoString(json, json->data[json->len - 1] == '[' ? "{" : ",\n{");
	hwc_append_json_members(json, properties);
	appendStringInfoChar(json, '}');
}

static List *
describe_run(const HwcReport *report)
{
	double ns = report->ran ? report->execution_ns : report->estimate_ns;
	List *properties = hwc_add_number(NIL, "ms", ns / HWC_NS_PER_MS);

	for (int cause = 0; cause < HWC_NUM_CAUSES; cause++)
		properties = hwc_add_number(properties, psprintf("%s_ms", hwc_causes[cause].name),
									report->causes[cause] / HWC_NS_PER_MS);
	return properties;
}

static List *
describe_entry(const HwcReport *report, const HwcTimelineEntry *entry)
{
	List *properties = hwc_spent_properties(report, entry->node, &entry->amounts);

	properties = hwc_add_count(properties, "slice", entry->slice);
	properties = hwc_add_text(properties, "process", hwc_process_name(entry->process));
	properties = hwc_add_count(properties, "node_id", entry->node->number);
	return hwc_add_text(properties, "phase", hwc_phase_name(entry->phase));
}

static List *
describe_node(const HwcReport *report, const HwcNodeReport *node)
{
	List *properties = hwc_node_identity(report, node);
	ListCell *cell;

	foreach(cell, node->conditions)
	{
		const HwcCondition *condition = lfirst(cell);

		properties =
			hwc_add_text(properties, psprintf("condition %s", condition->name), condition->text);
	}
	return list_concat(properties, hwc_node_properties(report, node));
}

static void
append_side(StringInfo json, const HwcSeries *series)
{
	const HwcReport *report = series->shown;
	List *summary = hwc_series_properties(series);
	ListCell *cell;

	summary = hwc_add_text(summary, "time", hwc_say_runs(series));
	summary = hwc_add_text(summary, "prediction", hwc_say_prediction(report));
	summary = hwc_add_text(summary, "scaling", hwc_say_scaling(report));
	summary = hwc_add_number(summary, "slice_ms", report->slice_ns / HWC_NS_PER_MS);
	summary = hwc_add_number(summary, "dependent_bandwidth",
							 HWC_CACHE_LINE / report->figures.values[HWC_FIG_MEMORY_LATENCY]);
	appendStringInfoChar(json, '{');
	hwc_append_json_members(json, summary);

	appendStringInfoString(json, ",\n\"each_run\": [");
	foreach(cell, series->reports)
		append_object(json, describe_run(lfirst(cell)));
	appendStringInfoString(json, "],\n\"nodes\": [");
	foreach(cell, report->nodes)
		append_object(json, describe_node(report, lfirst(cell)));
	appendStringInfoString(json, "],\n\"timeline\": [");
	for (int e = 0; e < report->ntimeline; e++)
		append_object(json, describe_entry(report, &report->timeline[e]));
	appendStringInfoString(json, "]}");
}

static char *
describe_report(const HwcGivenStatement *given, List *sides)
{
	List *heading = hwc_add_text(NIL, "query", given->text);
	StringInfoData json;
	ListCell *cell;

	heading = hwc_add_text(heading, "parameters", hwc_say_parameters(given));
	if (list_length(sides) > 1)
		heading = hwc_add_text(heading, "comparison",
							   hwc_say_comparison(linitial(sides), lsecond(sides)));
	initStringInfo(&json);
	appendStringInfoChar(&json, '{');
	hwc_append_json_members(&json, heading);

	appendStringInfoString(&json, ",\n\"causes\": [");
	for (int cause = 0; cause < HWC_NUM_CAUSES; cause++)
		append_object(&json, hwc_add_text(hwc_add_text(NIL, "name", hwc_causes[cause].name),
										  "phrase", hwc_causes[cause].phrase));
	appendStringInfoString(&json, "],\n\"sides\": [");
	foreach(cell, sides)
	{
		appendStringInfoString(&json, foreach_current_index(cell) > 0 ? ",\n" : "");
		append_side(&json, lfirst(cell));
	}
	appendStringInfoString(&json, "]}");
	return json.data;
}

char *
hwc_format_html(const HwcGivenStatement *given, List *sides)
{
	const char *mark = strstr(hwc_page, DATA_MARK);
	StringInfoData page;

	initStringInfo(&page);
	appendBinaryStringInfo(&page, hwc_page, (int) (mark - hwc_page));

	/* These characters occur only inside JSON strings, where "</script>" would end the script. */
	for (const char *c = describe_report(given, sides); *c; c++)
	{
		if (*c == '<' || *c == '>' || *c == '&')
			appendStringInfo(&page, "\\u%04x", *c);
		else
			appendStringInfoCharMacro(&page, *c);
	}
	appendStringInfoString(&page, mark + strlen(DATA_MARK));
	return page.data;
}
