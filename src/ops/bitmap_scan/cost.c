/*
 * cost.c
 *	  The figures of Bitmap Heap Scan and HwcBitmapScan.
 */
#include "postgres.h"

#include "model/walk.h"
#include "ops/bitmap_scan/bitmap_scan.h"

void
hwc_predict_bitmap_scan(HwcWork *work)
{
	Plan *child = outerPlan(work->plan);
	HwcScanFigures scan = hwc_scan_figures(work);
	HwcBitmapFigures bitmap = {
		.table = hwc_table_size(work->predictor, ((Scan *) work->plan)->scanrelid),
		.bitmaps = Max(hwc_scan_passes(work), 1e-9)};
	double entries = hwc_predict_child(work, child, hwc_request(work, bitmap.bitmaps, 1));

	bitmap.tuples = work->actual ? work->actual->examined : entries * work->request.fraction;
	if (IsA(child, BitmapIndexScan))
		bitmap.clustered = hwc_index_order(((BitmapIndexScan *) child)->indexid, &bitmap.table);
	hwc_cost_bitmap_heap_scan(work->formula, &scan, &bitmap);
	hwc_predict_tuples(work, bitmap.tuples);
}
