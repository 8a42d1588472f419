/*
 * cost.c
 *	  The figures of Seq Scan and HwcScan.
 */
#include "postgres.h"

#include "model/walk.h"
#include "ops/scan/scan.h"

void
hwc_predict_scan(HwcWork *work)
{
	HwcRelationSize table = hwc_table_size(work->predictor, ((Scan *) work->plan)->scanrelid);
	HwcScanFigures scan = hwc_scan_figures(work);
	double tuples = work->actual ? work->actual->examined
								 : hwc_scan_passes(work) * work->request.fraction * table.tuples;

	hwc_cost_table_scan(work->formula, &scan, &table, tuples);
	hwc_predict_tuples(work, tuples);
}
