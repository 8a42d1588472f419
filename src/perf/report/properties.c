/*
 * properties.c
 *	  Names the figures of a report.  docs/reference/reports.md explains each name.
 */
#include "postgres.h"

#include <math.h>

#include "utils/json.h"

#include "machine/clock.h"
#include "perf/report/analysis.h"
#include "perf/report/commentary.h"
#include "perf/report/counts.h"
#include "perf/report/parts.h"
#include "perf/report/properties.h"
#include "perf/report/verdict.h"

const int hwc_scaling_steps[4] = {2, 3, 5, 9};

static List *
add(List *properties, HwcProperty property)
{
	if (property.kind == HWC_PROPERTY_TEXT ? property.text == NULL : !isfinite(property.number))
		return properties;
	return lappend(properties, memcpy(palloc(sizeof(property)), &property, sizeof(property)));
}

List *
hwc_add_number(List *properties, const char *name, double number)
{
	return add(properties,
			   (HwcProperty){.name = name, .kind = HWC_PROPERTY_NUMBER, .number = number});
}

List *
hwc_add_count(List *properties, const char *name, double count)
{
	return add(properties,
			   (HwcProperty){.name = name, .kind = HWC_PROPERTY_COUNT, .number = rint(count)});
}

List *
hwc_add_text(List *properties, const char *name, const char *text)
{
	return add(properties, (HwcProperty){.name = name, .kind = HWC_PROPERTY_TEXT, .text = text});
}

static List *
add_boolean(List *properties, const char *name, bool value)
{
	return add(properties,
			   (HwcProperty){.name = name, .kind = HWC_PROPERTY_BOOLEAN, .number = value});
}

static List *
add_time(List *properties, const char *name, double ns)
{
	return hwc_add_number(properties, psprintf("%s_ms", name), rint(ns) / HWC_NS_PER_MS);
}

static List *
add_causes(List *properties, const double *causes, unsigned counted)
{
	for (int cause = 0; cause < HWC_NUM_CAUSES; cause++)
	{
		properties = add_time(properties, hwc_causes[cause].name, causes[cause]);
		((HwcProperty *) llast(properties))->modelled = !(counted & 1 << cause);
	}
	return properties;
}

static List *
add_counts(List *properties, const HwcReport *report, const HwcAmounts *spent)
{
	properties = add_time(properties, "cpu", hwc_cpu_ns(spent));
	properties = hwc_add_counters(properties, report, spent);
	properties = hwc_add_count(properties, "waits", spent->of[HWC_WAITS]);
	return hwc_add_count(properties, "samples", spent->of[HWC_SAMPLES]);
}

List *
hwc_spent_properties(const HwcReport *report, const HwcNodeReport *node, const HwcAmounts *spent)
{
	double causes[HWC_NUM_CAUSES];
	unsigned counted = hwc_break_down(report, node, spent, causes);

	return add_causes(add_counts(add_time(NIL, "self", spent->of[HWC_WALL]), report, spent), causes,
					  counted);
}

List *
hwc_node_identity(const HwcReport *report, const HwcNodeReport *node)
{
	List *properties = hwc_add_count(NIL, "parent_id", node->parent ? node->parent->number : NAN);

	properties = hwc_add_count(properties, "depth", node->depth);
	properties = hwc_add_text(properties, "node", node->label);
	properties = hwc_add_text(properties, "node_type", node->type);
	properties = hwc_add_text(properties, "relation", node->relation);
	properties = hwc_add_text(properties, "run_time_choice", node->choice);
	properties = hwc_add_text(properties, "shuffles", node->shuffles);
	properties = hwc_add_text(properties, "rows_removed", hwc_say_removed(node));
	properties = hwc_add_count(properties, "estimated_rows", node->estimate.rows);
	properties = hwc_add_count(properties, "rows", report->ran ? node->actual.rows : NAN);
	return hwc_add_count(properties, "loops", report->ran ? node->actual.loops : NAN);
}

static List *
add_roofline(List *properties, const HwcRoofline *roofline)
{
	properties =
		hwc_add_text(properties, "bound_by", roofline->memory_bound ? "memory" : "compute");
	properties = hwc_add_number(properties, "operations_per_byte", roofline->intensity);
	properties = hwc_add_number(properties, "operations_per_ns", roofline->rate);
	properties = hwc_add_number(properties, "balance", roofline->balance);
	return hwc_add_number(properties, "share_of_roof", roofline->attained);
}

List *
hwc_node_properties(const HwcReport *report, const HwcNodeReport *node)
{
	List *properties = hwc_add_count(NIL, "node_id", node->number);
	bool timed = hwc_self_ns(report, node) > 0;

	/* A node that ran but has no time was missed by the samples, so its time is unknown. */
	if (report->ran && (timed || node->actual.loops == 0))
	{
		properties = list_concat(properties, hwc_spent_properties(report, node, &node->spent));
		properties = add_time(properties, "total", node->inclusive_ns);
		properties = hwc_add_text(properties, "top_down", hwc_say_top_down(report, &node->spent));
	}
	else if (!report->ran)
		properties = add_causes(properties, node->causes, node->counted_causes);
	properties =
		hwc_add_text(properties, "breakdown",
					 node->counted_causes & 1 << HWC_CAUSE_EXECUTING ? "measured" : "modelled");
	properties = add_time(properties, "predicted", hwc_formula_ns(&node->prediction.formula));
	properties = add_time(properties, "estimated", hwc_formula_ns(&node->estimate.formula));
	properties = hwc_add_text(properties, "formula", hwc_formula_text(&node->prediction.formula));
	properties =
		hwc_add_text(properties, "estimated_formula", hwc_formula_text(&node->estimate.formula));
	if (timed)
		properties = add_roofline(properties, &node->roofline);
	if (report->ran)
		properties = add_boolean(properties, "spilled", node->spilled);
	properties = add_boolean(properties, "critical", node->critical);
	properties = hwc_add_text(properties, "column_cache", hwc_say_cache(node));
	return hwc_add_text(properties, "left_to_core", node->refusal);
}

List *
hwc_flat_node_properties(const HwcReport *report, const HwcNodeReport *node)
{
	List *properties = hwc_node_properties(report, node);
	ListCell *cell;

	foreach(cell, list_concat(hwc_phases_of(node), hwc_processes_of(report, node)))
	{
		const HwcPart *part = lfirst(cell);
		List *own =
			add_counts(add_time(NIL, "self", part->spent->of[HWC_WALL]), report, part->spent);
		ListCell *item;

		foreach(item, own)
		{
			HwcProperty *property = lfirst(item);

			property->name = psprintf("%s_%s", part->name, property->name);
		}
		properties = list_concat(properties, own);
	}
	return properties;
}

static List *
add_runs(List *properties, const HwcSeries *series)
{
	const HwcReport *report = series->shown;

	properties = add_time(properties, "first_run",
						  ((const HwcReport *) linitial(series->reports))->execution_ns);
	properties = add_time(properties, "median", series->median_ns);
	properties = add_time(properties, "min", series->min_ns);
	properties = add_time(properties, "max", series->max_ns);
	properties = add_counts(properties, report, &report->spent);
	properties = hwc_add_count(properties, "processes", report->nprocesses);
	return add_time(properties, "overhead", report->method.overhead_ns);
}

static List *
add_scaling(List *properties, const HwcReport *report)
{
	double serial = report->serial_fraction;

	properties = hwc_add_number(properties, "serial_fraction", serial);
	for (int s = 0; s < (int) lengthof(hwc_scaling_steps); s++)
	{
		int processes = hwc_scaling_steps[s];

		properties = hwc_add_number(properties, psprintf("amdahl_%d", processes),
									hwc_amdahl(serial, processes));
		properties = hwc_add_number(properties, psprintf("gustafson_%d", processes),
									hwc_gustafson(serial, processes));
	}
	properties = add_time(properties, "critical_path", report->critical_ns);
	return hwc_add_text(properties, "critical_path", hwc_say_critical_path(report));
}

List *
hwc_series_properties(const HwcSeries *series)
{
	const HwcReport *report = series->shown;
	const double *figures = report->figures.values;
	List *properties = hwc_add_text(NIL, "side", series->name);

	properties = hwc_add_count(properties, "runs", report->ran ? list_length(series->reports) : 0);
	if (report->ran)
		properties = add_runs(properties, series);
	properties = add_time(properties, "predicted", report->prediction_ns);
	properties = add_time(properties, "estimated", report->estimate_ns);
	properties = add_boolean(properties, "calibrated", report->figures.calibrated);
	properties = hwc_add_text(properties, "plan_choice", hwc_say_plan_choice(report));
	properties = add_causes(properties, report->causes, report->counted_causes);
	properties = hwc_add_text(properties, "breakdown", hwc_say_breakdown_source(report));
	properties = hwc_add_number(properties, "peak_rate", figures[HWC_FIG_PEAK_RATE]);
	properties = hwc_add_number(properties, "bandwidth", figures[HWC_FIG_SEQUENTIAL]);
	properties = add_scaling(properties, report);
	properties = hwc_add_text(properties, "counters", hwc_say_counters(report));
	properties = hwc_add_text(properties, "method", hwc_say_method(report));
	properties = hwc_add_text(properties, "cause", hwc_name_cause(report));
	properties = hwc_add_text(properties, "remedy_sql", hwc_remedy_sql(report));
	properties = hwc_add_text(properties, "bottleneck", hwc_say_bottleneck(report));
	return hwc_add_text(properties, "remedy", hwc_say_remedy(report));
}

char *
hwc_property_label(const HwcProperty *property)
{
	char *label = psprintf("Perf_%s", property->name);

	for (char *c = label; *c; c++)
		if (*c == '_' || *c == ' ')
		{
			*c = ' ';
			if (strcmp(c + 1, "ms") != 0 && strcmp(c + 1, "ns") != 0)
				c[1] = (char) pg_ascii_toupper(c[1]);
		}
	return label;
}

void
hwc_append_json_value(StringInfo json, const HwcProperty *property)
{
	if (property->kind == HWC_PROPERTY_TEXT)
		escape_json(json, property->text);
	else if (property->kind == HWC_PROPERTY_BOOLEAN)
		appendStringInfoString(json, property->number != 0 ? "true" : "false");
	else
		appendStringInfo(json, "%.*g", property->kind == HWC_PROPERTY_COUNT ? 15 : 7,
						 property->number);
}

void
hwc_append_json_members(StringInfo json, List *properties)
{
	ListCell *cell;

	foreach(cell, properties)
	{
		const HwcProperty *property = lfirst(cell);

		appendStringInfo(json, "%s\"%s\": ", foreach_current_index(cell) > 0 ? ", " : "",
						 property->name);
		hwc_append_json_value(json, property);
	}
}
