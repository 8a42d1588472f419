/*
 * view.c
 *	  The rows of hwc_stat_statements, hwc_stat_reset(), and the test for a slower statement.
 */
#include "postgres.h"

#include <math.h>

#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

#include "admin/statements/view.h"

/* With so many calls, Welch's statistic passes this limit by chance in under 0.2% of the cases. */
#define MIN_CALLS 10
#define STANDARD_ERRORS 4

/* A smaller loss is not worth an exclusion. */
#define MIN_GAIN 0.95
#define MIN_LOSS_MS 0.05

#define NUM_COLUMNS 18

typedef struct Row
{
	Datum values[NUM_COLUMNS];
	bool nulls[NUM_COLUMNS];
	int count;
} Row;

PG_FUNCTION_INFO_V1(hwc_statement_statistics);
PG_FUNCTION_INFO_V1(hwc_stat_reset);

static double
variance_of_mean(const HwcTimes *times)
{
	return fmax(times->squares, 0) / (double) (times->calls - 1) / (double) times->calls;
}

bool
hwc_is_comparable(const HwcStatement *statement)
{
	return statement->hwc.calls >= MIN_CALLS && statement->stock.calls >= MIN_CALLS;
}

/*
 * The few samples of stock may all have missed the rare constants that make a statement slow.  So
 * they are taken to vary at least as much, for their mean, as hwc's executions do.
 */
bool
hwc_is_slower(const HwcStatement *statement)
{
	const HwcTimes *hwc = &statement->hwc;
	const HwcTimes *stock = &statement->stock;
	double gain;
	double variance;

	if (!hwc_is_comparable(statement))
		return false;
	gain = hwc_mean_ms(stock) / hwc_mean_ms(hwc);
	variance = variance_of_mean(hwc) +
			   fmax(variance_of_mean(stock), variance_of_mean(hwc) * gain * gain *
												 (double) hwc->calls / (double) stock->calls);
	return gain < MIN_GAIN && hwc_mean_ms(hwc) - hwc_mean_ms(stock) >
								  fmax(STANDARD_ERRORS * sqrt(variance), MIN_LOSS_MS);
}

static void
add_value(Row *row, Datum value)
{
	row->values[row->count++] = value;
}

static void
add_null(Row *row)
{
	row->nulls[row->count++] = true;
}

static void
add_times(Row *row, const HwcTimes *times)
{
	add_value(row, Int64GetDatum(times->calls));
	add_value(row, Float8GetDatum(times->total_ms));
	if (times->calls > 0)
		add_value(row, Float8GetDatum(hwc_mean_ms(times)));
	else
		add_null(row);
	add_value(row, Float8GetDatum(times->planning_ms));
}

/* Converting another database's text could fail, so only its ASCII characters are kept. */
static Datum
text_of(HwcStatement *statement)
{
	for (char *c = statement->text; statement->encoding != GetDatabaseEncoding() && *c; c++)
		if (IS_HIGHBIT_SET(*c))
			*c = '?';
	return CStringGetTextDatum(statement->text);
}

static void
report(ReturnSetInfo *result, HwcStatement *statement)
{
	Row row = {0};

	add_value(&row, ObjectIdGetDatum(statement->key.role));
	add_value(&row, ObjectIdGetDatum(statement->key.database));
	add_value(&row, Int64GetDatum(statement->key.id));
	add_value(&row, text_of(statement));
	add_times(&row, &statement->hwc);
	add_times(&row, &statement->stock);
	if (statement->hwc.total_ms > 0 && statement->stock.calls > 0)
		add_value(&row,
				  Float8GetDatum(hwc_mean_ms(&statement->stock) / hwc_mean_ms(&statement->hwc)));
	else
		add_null(&row);
	add_value(&row, Int64GetDatum(statement->accelerated_calls));
	add_value(&row, Int64GetDatum(statement->cached_pages));
	add_value(&row, Int64GetDatum(statement->heap_pages));
	add_value(&row, Int64GetDatum(statement->spills));
	if (statement->reason[0] != '\0')
		add_value(&row, CStringGetTextDatum(statement->reason));
	else
		add_null(&row);
	Assert(row.count == NUM_COLUMNS);
	tuplestore_putvalues(result->setResult, result->setDesc, row.values, row.nulls);
}

Datum
hwc_statement_statistics(PG_FUNCTION_ARGS)
{
	List *statements = hwc_visible_statements();
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, statements)
		report((ReturnSetInfo *) fcinfo->resultinfo, lfirst(cell));
	return (Datum) 0;
}

Datum
hwc_stat_reset(PG_FUNCTION_ARGS)
{
	hwc_forget_statements();
	PG_RETURN_VOID();
}
