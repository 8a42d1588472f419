/*
 * cost.c
 *	  Formulas for hwc's operators on indexes.
 *
 * They make the same visits as core's, but the cache misses of a batch overlap.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "access/btree/reader.h"
#include "model/walk.h"
#include "ops/index_join/index_join.h"
#include "ops/index_scan/index_scan.h"
#include "types/type.h"

/* Keys that hwc's own reader handles.  This does not check that the index suits it. */
static bool
has_integer_keys(const HwcWork *work)
{
	ListCell *cell;

	foreach(cell, ((const HwcIndexScanPlan *) work->data)->keys)
		if (!IsA(lfirst(cell), OpExpr) ||
			!hwc_is_integer_equality(((OpExpr *) lfirst(cell))->opfuncid))
			return false;
	return ((const HwcIndexScanPlan *) work->data)->params != NIL;
}

void
hwc_predict_batch_index_scan(HwcWork *work)
{
	hwc_predict_index_visits(work, ((const HwcIndexScanPlan *) work->data)->index,
							 ((const HwcIndexScanPlan *) work->data)->keys,
							 ((const HwcIndexScanPlan *) work->data)->columns != NIL,
							 has_integer_keys(work) ? HWC_ACCESS_PREFETCHED : HWC_ACCESS_DEPENDENT);
}

void
hwc_predict_index_join(HwcWork *work)
{
	List *sources = ((HwcIndexScanPlan *) hwc_operator_data(innerPlan(work->plan)))->sources;
	Plan *outer = outerPlan(work->plan);
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, sources)
		keys = lappend(
			keys, makeVarFromTargetEntry(OUTER_VAR, list_nth(outer->targetlist, lfirst_int(cell))));
	hwc_predict_loop(work, ((const HwcIndexJoinPlan *) work->data)->type, false, keys,
					 ((const HwcIndexJoinPlan *) work->data)->conditions);
}
