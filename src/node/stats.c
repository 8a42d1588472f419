/*
 * stats.c
 *	  hwc_stats() and its rows, which last as long as the process.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "node/stats.h"

static List *all_totals;

HwcTotals *
hwc_totals_of(const char *name)
{
	MemoryContext caller;
	HwcTotals *totals;
	ListCell *cell;

	foreach(cell, all_totals)
		if (strcmp(((HwcTotals *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);

	caller = MemoryContextSwitchTo(TopMemoryContext);
	totals = palloc(sizeof(HwcTotals));
	*totals = (HwcTotals){.name = name};
	all_totals = lappend(all_totals, totals);
	MemoryContextSwitchTo(caller);
	return totals;
}

PG_FUNCTION_INFO_V1(hwc_stats);

Datum
hwc_stats(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, all_totals)
	{
		const HwcTotals *totals = lfirst(cell);
		Datum values[] = {CStringGetTextDatum(totals->name), Int64GetDatum(totals->executions),
						  Int64GetDatum(totals->rows), Int64GetDatum(totals->spills)};
		bool nulls[lengthof(values)] = {false};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}
