/*
 * calibrate.c
 *	  hwc_calibrate(), and the function behind the view hwc_machine.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

#include "machine/clock.h"
#include "perf/calibrate/disk.h"
#include "perf/calibrate/hardware.h"
#include "perf/calibrate/rounds.h"
#include "perf/calibrate/row_costs.h"
#include "perf/statement.h"

#define ROUNDS 30

/* No round starts later than this, so that even a busy machine is done in about ten seconds. */
#define TIME_LIMIT (6 * HWC_NS_PER_SECOND)

PG_FUNCTION_INFO_V1(hwc_calibrate);
PG_FUNCTION_INFO_V1(hwc_machine_figures);

static void
measure_all(void *arg)
{
	HwcFigures *figures = arg;
	int64 deadline = hwc_now() + TIME_LIMIT;
	HwcLoops *loops;
	HwcProbes *probes;

	hwc_set_locally("temp_file_limit", "-1");
	hwc_calibrate_disk(figures);
	loops = hwc_prepare_loops(figures);
	probes = hwc_prepare_probes(deadline);

	/* Each round times everything once, so that no figure depends on one moment's load. */
	for (int round = 0; hwc_has_time_for_round(round, ROUNDS, deadline); round++)
	{
		hwc_time_loops(loops);
		hwc_time_probes(probes, round);
	}
	hwc_finish_loops(loops, figures);
	hwc_scale_defaults(figures);
	hwc_solve_probes(probes, figures);
}

/* Only roles that were granted EXECUTE get here. */
Datum
hwc_calibrate(PG_FUNCTION_ARGS)
{
	HwcFigures figures;

	hwc_default_figures(&figures);
	hwc_roll_back_after(measure_all, &figures);
	hwc_write_figures(&figures);
	hwc_reload_figures();
	PG_RETURN_VOID();
}

Datum
hwc_machine_figures(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const HwcFigures *figures = hwc_reload_figures();

	if (figures->problem[0])
		ereport(NOTICE, (errmsg("using default figures, since %s", figures->problem),
						 errhint("hwc_calibrate() measures this machine.")));
	InitMaterializedSRF(fcinfo, 0);
	for (int f = 0; f < HWC_NUM_FIGURES; f++)
	{
		const HwcFigureInfo *info = &hwc_figure_info[f];
		Datum values[] = {CStringGetTextDatum(info->name), Float8GetDatum(figures->values[f]),
						  CStringGetTextDatum(info->unit),
						  CStringGetTextDatum(hwc_origin_names[figures->origins[f]]),
						  CStringGetTextDatum(info->description)};
		bool nulls[lengthof(values)] = {0};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}
