/*
 * stats.c
 *	  hwc_stats().
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

#include "node/stats.h"

HwcTotals hwc_totals[HWC_NUM_OPERATORS];

PG_FUNCTION_INFO_V1(hwc_stats);

Datum
hwc_stats(PG_FUNCTION_ARGS)
{
	static const char *const names[HWC_NUM_OPERATORS] = {"scan", "join",   "sort",
														 "agg",	 "remote", "window"};
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, 0);
	for (int op = 0; op < HWC_NUM_OPERATORS; op++)
	{
		const HwcTotals *totals = &hwc_totals[op];
		Datum values[] = {CStringGetTextDatum(names[op]), Int64GetDatum(totals->executions),
						  Int64GetDatum(totals->rows), Int64GetDatum(totals->spills)};
		bool nulls[lengthof(values)] = {false};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}
