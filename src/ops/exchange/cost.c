/*
 * cost.c
 *	  The figures of HwcExchange.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"

#include "cost/flow.h"
#include "cost/sorts.h"
#include "model/groups.h"
#include "model/walk.h"
#include "ops/divide.h"
#include "ops/exchange/exchange.h"

/* Strings of which one has at least this share of the rows are taken to come with a dictionary. */
#define DICTIONARY_SHARE 0.001

/* All rows with the commonest key go to one process.  Without statistics, keys count as many. */
static double
share_of_commonest_key(const HwcWork *work, List *keys)
{
	const Plan *child = outerPlan(work->plan);
	double share = keys != NIL;
	ListCell *cell;

	foreach(cell, keys)
	{
		Bitmapset *column = bms_make_singleton(lfirst_int(cell));
		double rows = hwc_estimate_largest_group(work->predictor, child, column);

		share *= rows < child->plan_rows ? rows / child->plan_rows : 0;
	}
	return share;
}

/*
 * An exchange spells such strings out, so that the nodes above it work on bytes and not on codes.
 */
static int
count_dictionaries(const HwcWork *work, List *columns)
{
	const Plan *child = outerPlan(work->plan);
	int count = 0;
	ListCell *cell;

	foreach(cell, columns)
	{
		const TargetEntry *column = list_nth(child->targetlist, lfirst_int(cell) - 1);

		count += TypeCategory(exprType((Node *) column->expr)) == TYPCATEGORY_STRING &&
				 share_of_commonest_key(work, list_make1_int(column->resno)) >= DICTIONARY_SHARE;
	}
	return count;
}

void
hwc_predict_exchange(HwcWork *work)
{
	const HwcExchangePlan *data = work->data;
	Plan *child = outerPlan(work->plan);
	HwcExchangeFigures exchange = {
		.rows = hwc_predict_child(work, child, hwc_request(work, work->request.loops, 1)),
		.columns = list_length(data->columns),
		.width = hwc_width_of_columns(child, data->columns),
		.memory = HWC_HASH_MEM_BYTES * work->request.processes};
	ListCell *cell;

	foreach(cell, data->keys)
		hwc_count_key(
			&exchange.keys,
			(Node *) list_nth_node(TargetEntry, child->targetlist, lfirst_int(cell) - 1)->expr);
	hwc_cost_exchange(work->formula, &exchange);
	hwc_formula_execute(work->formula, exchange.rows * count_dictionaries(work, data->columns),
						"strings spelled out", HWC_FIG_STORE_ROW);
	if (data->order.columns != NIL)
		hwc_cost_ranges(work->formula,
						&(HwcRangeFigures){.rows = exchange.rows,
										   .columns = exchange.columns,
										   .width = exchange.width,
										   .ranges = data->npartitions,
										   .keys = hwc_order_figures(&data->order),
										   .memory = HWC_WORK_MEM_BYTES * work->request.processes});
	work->predictor->largest_share = share_of_commonest_key(work, data->keys);
}
