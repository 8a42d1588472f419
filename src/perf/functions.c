/*
 * functions.c
 *	  hwc_explain_perf(), hwc_perf() and hwc_perf_timeline().
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/tuplestore.h"

#include "compat.h"
#include "machine/clock.h"
#include "perf/format/formats.h"
#include "perf/report/parts.h"
#include "perf/report/properties.h"
#include "perf/run.h"

PG_FUNCTION_INFO_V1(hwc_explain_perf);
PG_FUNCTION_INFO_V1(hwc_perf);
PG_FUNCTION_INFO_V1(hwc_perf_timeline);

/* Where each function has its argument "parameters", which is also how many it had in 1.0. */
#define EXPLAIN_PARAMETERS 4
#define PERF_PARAMETERS 2
#define TIMELINE_PARAMETERS 1

#define EXPLAIN_VERBOSE 5

/*
 * Each function has a short form, from version 1.0, and a long one.  Whoever revokes the short
 * one means both, so the long one asks for the right to the short one too.
 */
static void
check_right_to_short_form(Oid function, int nargs)
{
	static const Oid types[] = {TEXTOID, INT4OID, BOOLOID, TEXTOID};
	char *name = get_func_name(function);
	Oid short_form = GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
									 PointerGetDatum(buildoidvector(types, nargs)),
									 ObjectIdGetDatum(get_func_namespace(function)));

	if (!OidIsValid(short_form) || hwc_function_aclcheck(short_form, GetUserId()) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, name);
}

/* The functions are not strict but raise an error for NULL, lest no rows look like a report. */
static HwcGivenStatement *
check_arguments(FunctionCallInfo fcinfo, int parameters)
{
	static const char *const names[] = {"query", "runs", "compare", "format", NULL, "verbose"};
	bool is_long_form = PG_NARGS() > parameters;

	if (is_long_form)
		check_right_to_short_form(fcinfo->flinfo->fn_oid, parameters);
	for (int a = 0; a < Min(PG_NARGS(), (int) lengthof(names)); a++)
		if (PG_ARGISNULL(a) && a != parameters)
			ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
							errmsg("%s must not be null", names[a])));
	return hwc_given_statement(
		text_to_cstring(PG_GETARG_TEXT_PP(0)),
		is_long_form && !PG_ARGISNULL(parameters) ? PG_GETARG_ARRAYTYPE_P(parameters) : NULL);
}

Datum
hwc_explain_perf(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const HwcGivenStatement *given = check_arguments(fcinfo, EXPLAIN_PARAMETERS);
	bool verbose = PG_NARGS() > EXPLAIN_VERBOSE && PG_GETARG_BOOL(EXPLAIN_VERBOSE);
	char *format = text_to_cstring(PG_GETARG_TEXT_PP(3));
	bool as_json = pg_strcasecmp(format, "json") == 0;
	bool as_html = pg_strcasecmp(format, "html") == 0;
	List *sides;
	List *rows;
	ListCell *cell;

	if (!as_json && !as_html && pg_strcasecmp(format, "text") != 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("unrecognized format \"%s\"", format),
						errhint("The formats are \"text\", \"json\" and \"html\".")));

	sides = hwc_run_for_reports(given, PG_GETARG_INT32(1), PG_GETARG_BOOL(2));
	if (as_json || as_html)
		rows = list_make1(as_json ? hwc_format_json(sides) : hwc_format_html(given, sides));
	else
		rows = hwc_format_text(sides, verbose);

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	foreach(cell, rows)
		tuplestore_putvalues(result->setResult, result->setDesc,
							 &(Datum){CStringGetTextDatum(lfirst(cell))}, &(bool){false});
	return (Datum) 0;
}

static Datum
datum_of(const HwcProperty *property, Oid type)
{
	switch (type)
	{
		case BOOLOID:
			return BoolGetDatum(property->number != 0);
		case INT4OID:
			return Int32GetDatum((int32) property->number);
		case INT8OID:
			return DirectFunctionCall1(dtoi8, Float8GetDatum(property->number));
		case FLOAT8OID:
			return Float8GetDatum(property->number);
		case JSONBOID:
			return DirectFunctionCall1(jsonb_in, CStringGetDatum(property->text));
		case TEXTOID:
			return CStringGetTextDatum(property->text);
		default:
			elog(ERROR, "unexpected type of column \"%s\"", property->name);
	}
}

/* Each column takes the property of its name, and is NULL if there is none. */
static void
put_row(ReturnSetInfo *result, List *properties)
{
	TupleDesc desc = result->setDesc;
	Datum *values = palloc0(sizeof(Datum) * desc->natts);
	bool *nulls = memset(palloc(desc->natts), true, desc->natts);
	ListCell *cell;

	for (int a = 0; a < desc->natts; a++)
		foreach(cell, properties)
			if (namestrcmp(&TupleDescAttr(desc, a)->attname,
						   ((HwcProperty *) lfirst(cell))->name) == 0)
			{
				values[a] = datum_of(lfirst(cell), TupleDescAttr(desc, a)->atttypid);
				nulls[a] = false;
			}
	tuplestore_putvalues(result->setResult, desc, values, nulls);
}

static char *
parts_as_json(const HwcReport *report, const HwcNodeReport *node, List *parts)
{
	StringInfoData json;
	ListCell *cell;

	if (parts == NIL)
		return NULL;
	initStringInfo(&json);
	foreach(cell, parts)
	{
		const HwcPart *part = lfirst(cell);

		appendStringInfo(&json, "%s\"%s\": {", json.len == 0 ? "{" : ", ", part->name);
		hwc_append_json_members(&json, hwc_spent_properties(report, node, part->spent));
		appendStringInfoChar(&json, '}');
	}
	appendStringInfoChar(&json, '}');
	return json.data;
}

/* The node's time in another run; negative if that run had another plan, or no time for it. */
static double
time_in_run(const HwcNodeReport *node, const HwcReport *run)
{
	const HwcNodeReport *same =
		node->number <= list_length(run->nodes) ? list_nth(run->nodes, node->number - 1) : NULL;

	if (same == NULL || strcmp(same->label, node->label) != 0 || same->spent.of[HWC_WALL] == 0)
		return -1;
	return same->spent.of[HWC_WALL] / HWC_NS_PER_MS;
}

static List *
add_spread(List *properties, const HwcSeries *series, const HwcNodeReport *node)
{
	double first = time_in_run(node, linitial(series->reports));
	double least = time_in_run(node, series->shown);
	double most = least;
	ListCell *cell;

	for_each_from(cell, series->reports, 1)
	{
		double ms = time_in_run(node, lfirst(cell));

		least = Min(least, ms);
		most = Max(most, ms);
	}
	if (first >= 0)
		properties = hwc_add_number(properties, "first_ms", first);
	if (least >= 0)
		properties = hwc_add_number(hwc_add_number(properties, "min_ms", least), "max_ms", most);
	return properties;
}

Datum
hwc_perf(PG_FUNCTION_ARGS)
{
	const HwcGivenStatement *given = check_arguments(fcinfo, PERF_PARAMETERS);
	const HwcSeries *series = linitial(hwc_run_for_reports(given, PG_GETARG_INT32(1), false));
	const HwcReport *report = series->shown;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, report->nodes)
	{
		const HwcNodeReport *node = lfirst(cell);
		List *row = list_concat(hwc_node_identity(report, node), hwc_node_properties(report, node));

		row = hwc_add_text(row, "phases", parts_as_json(report, node, hwc_phases_of(node)));
		row = hwc_add_text(row, "processes",
						   parts_as_json(report, node, hwc_processes_of(report, node)));
		put_row((ReturnSetInfo *) fcinfo->resultinfo, add_spread(row, series, node));
	}
	return (Datum) 0;
}

static void
put_measures(ReturnSetInfo *result, const HwcReport *report, const HwcTimelineEntry *entry)
{
	double slice_ms = report->slice_ns / HWC_NS_PER_MS;
	List *place = hwc_add_count(NIL, "slice", entry->slice);
	ListCell *cell;

	place = hwc_add_number(place, "start_ms", entry->slice * slice_ms);
	place = hwc_add_number(place, "end_ms", (entry->slice + 1) * slice_ms);
	place = hwc_add_text(place, "process", hwc_process_name(entry->process));
	place = hwc_add_count(place, "node_id", entry->node->number);
	place = hwc_add_text(place, "node", entry->node->label);
	place = hwc_add_text(place, "phase", hwc_phase_name(entry->phase));

	foreach(cell, hwc_spent_properties(report, entry->node, &entry->amounts))
	{
		const HwcProperty *measure = lfirst(cell);
		List *row = hwc_add_text(list_copy(place), "measure", measure->name);

		row = hwc_add_number(row, "value", measure->number);
		put_row(result, hwc_add_text(row, "source", measure->modelled ? "modelled" : "measured"));
	}
}

Datum
hwc_perf_timeline(PG_FUNCTION_ARGS)
{
	const HwcGivenStatement *given = check_arguments(fcinfo, TIMELINE_PARAMETERS);
	const HwcSeries *series = linitial(hwc_run_for_reports(given, 1, false));

	InitMaterializedSRF(fcinfo, 0);
	for (int e = 0; e < series->shown->ntimeline; e++)
		put_measures((ReturnSetInfo *) fcinfo->resultinfo, series->shown,
					 &series->shown->timeline[e]);
	return (Datum) 0;
}
