/*
 * json.c
 *	  The report as EXPLAIN's JSON, with further keys that hold no arrays or objects.
 *
 * Before PostgreSQL 18 there is no hook for a node's output, so the keys are put
 * into the finished text.  Each node there starts with its "Node Type" on a line
 * of its own, and no string can imitate that, since JSON escapes line breaks.
 */
#include "postgres.h"

#include "machine/clock.h"
#include "perf/format/formats.h"
#include "perf/report/properties.h"

#define NODE_START "\"Node Type\": "
#define QUERY_INDENT 4

/* Each member starts with a comma, so the one before must not end in one. */
static void
append_members(StringInfo json, List *properties, int indent)
{
	ListCell *cell;

	foreach(cell, properties)
	{
		appendStringInfo(json, ",\n%*s\"%s\": ", indent, "", hwc_property_label(lfirst(cell)));
		hwc_append_json_value(json, lfirst(cell));
	}
}

static void
append_time(StringInfo json, const char *key, double ns, int indent)
{
	appendStringInfo(json, ",\n%*s\"%s\": %.3f", indent, "", key, ns / HWC_NS_PER_MS);
}

static void
append_plan(StringInfo json, const HwcReport *report)
{
	int next_node = 0;

	for (const char *line = report->plan_json; *line;)
	{
		int length = 1 + (int) strcspn(line + 1, "\n");
		int indent = (int) strspn(line + 1, " ");

		if (next_node < list_length(report->nodes) &&
			strncmp(line + 1 + indent, NODE_START, strlen(NODE_START)) == 0)
		{
			const HwcNodeReport *node = list_nth(report->nodes, next_node++);

			/* Plan viewers draw their bars from "Actual Total Time", so supply that key too. */
			appendBinaryStringInfo(json, line, length - 1);
			if (report->ran)
				append_time(json, "Actual Total Time",
							node->inclusive_ns / Max(node->actual.loops, 1), indent);
			append_members(json, hwc_flat_node_properties(report, node), indent);
			appendStringInfoChar(json, ',');
		}
		else
			appendBinaryStringInfo(json, line, length);
		line += length;
	}
}

char *
hwc_format_json(List *sides)
{
	StringInfoData json;
	ListCell *cell;

	initStringInfo(&json);
	foreach(cell, sides)
	{
		const HwcSeries *series = lfirst(cell);

		appendStringInfoString(&json, json.len == 0 ? "[\n  {" : ",\n  {");
		append_plan(&json, series->shown);
		append_time(&json, "Planning Time", series->shown->planning_ns, QUERY_INDENT);
		if (series->shown->ran)
			append_time(&json, "Execution Time", series->shown->execution_ns, QUERY_INDENT);
		append_members(&json, hwc_series_properties(series), QUERY_INDENT);
		appendStringInfoString(&json, "\n  }");
	}
	appendStringInfoString(&json, "\n]");
	return json.data;
}
