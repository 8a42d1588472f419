/*
 * properties.h
 *	  A report's figures as named values, from which rows, JSON and EXPLAIN's output are made.
 *
 * What was not measured is left out of the list.
 */
#ifndef HWC_PERF_REPORT_PROPERTIES_H
#define HWC_PERF_REPORT_PROPERTIES_H

#include "lib/stringinfo.h"

#include "perf/report/series.h"

typedef enum HwcPropertyKind
{
	HWC_PROPERTY_NUMBER,
	HWC_PROPERTY_COUNT,
	HWC_PROPERTY_BOOLEAN,
	HWC_PROPERTY_TEXT
} HwcPropertyKind;

typedef struct HwcProperty
{
	const char *name; /* as a column: "self_ms" */
	HwcPropertyKind kind;
	double number; /* finite */
	const char *text;
	bool modelled; /* is it a cause of time that was modelled, not counted? */
} HwcProperty;

extern List *hwc_add_number(List *properties, const char *name, double number);
extern List *hwc_add_count(List *properties, const char *name, double count);
extern List *hwc_add_text(List *properties, const char *name, const char *text);

/* The time, counts and causes of a node, or of the part of it that "spent" is. */
extern List *hwc_spent_properties(const HwcReport *report, const HwcNodeReport *node,
								  const HwcAmounts *spent);

/* The node's name, place, rows and run-time choice, which EXPLAIN shows too. */
extern List *hwc_node_identity(const HwcReport *report, const HwcNodeReport *node);

/* Everything else about a node. */
extern List *hwc_node_properties(const HwcReport *report, const HwcNodeReport *node);

/* A node's properties and those of its parts in one list. */
extern List *hwc_flat_node_properties(const HwcReport *report, const HwcNodeReport *node);

extern List *hwc_series_properties(const HwcSeries *series);

/* The numbers of processes for which a speed-up is predicted. */
extern const int hwc_scaling_steps[4];

/* In the manner of EXPLAIN's keys: "Perf Self ms". */
extern char *hwc_property_label(const HwcProperty *property);
extern void hwc_append_json_value(StringInfo json, const HwcProperty *property);

/* "name": value, ... without the braces */
extern void hwc_append_json_members(StringInfo json, List *properties);

#endif
