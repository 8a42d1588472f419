/*
 * cost.c
 *	  The figures of Sort, Incremental Sort and HwcSort.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "cost/sorts.h"
#include "model/walk.h"
#include "ops/sort/sort.h"

/* Values seldom need all their bits, so a row of this many bytes tends to fit one word. */
#define MAX_COMPACT_WIDTH 16

/* For the same reason, about so many keys do. */
#define KEYS_PER_WORD 3

static const Expr *
child_column(const HwcWork *work, int resno)
{
	return list_nth_node(TargetEntry, outerPlan(work->plan)->targetlist, resno - 1)->expr;
}

/*
 * Predicts the child, of whose rows a cutoff may skip a share.  The caller has counted the keys;
 * "resno" and "collation" are the first's.
 */
static void
read_input(HwcWork *work, int resno, Oid collation, double skipped, HwcSortFigures *sort)
{
	Plan *child = outerPlan(work->plan);
	double loops = hwc_predict_rebuilds(work, child);

	sort->passes = sort->incremental ? 1 : Max(loops, 1);
	sort->rows = sort->incremental
					 ? hwc_predict_streaming_child(work)
					 : hwc_predict_child(work, child, hwc_request(work, loops, 1 - skipped));
	sort->passes = Max(sort->passes, work->common.partitions);
	sort->returned = work->rows;
	sort->bounded = work->request.bounded;
	sort->in_order = sort->keys.all == 1 && hwc_column_order(work->predictor, outerPlan(work->plan),
															 child_column(work, resno)) == 1;
	sort->by_string = OidIsValid(collation);
	sort->collated = sort->by_string && !hwc_collation_is_c(collation);
	sort->width = work->plan->plan_width;
	sort->columns = list_length(work->plan->targetlist);
	sort->memory = HWC_WORK_MEM_BYTES;
}

void
hwc_predict_core_sort(HwcWork *work)
{
	const Sort *plan = (const Sort *) work->plan;
	HwcSortFigures sort = {.incremental = IsA(plan, IncrementalSort)};

	for (int k = 0; k < plan->numCols; k++)
		hwc_count_key(&sort.keys, (const Node *) child_column(work, plan->sortColIdx[k]));
	read_input(work, plan->sortColIdx[0], plan->collations[0], 0, &sort);
	hwc_cost_sort(work->formula, &sort);
}

static bool
is_number(Oid type)
{
	return type == NUMERICOID || get_typbyval(type);
}

/* A scan skips the cached batches whose bounds show that no row beats the cutoff. */
static double
skipped_share(const HwcWork *work)
{
	const HwcSortPlan *data = work->data;
	const CustomScan *scan = (const CustomScan *) outerPlan(work->plan);
	HwcOutlook *outlook = work->predictor->prediction->cache.outlook;
	const HwcTableOutlook *table;
	const Var *key;
	double wanted = fmin(work->request.fraction, 1);

	if (!data->has_cutoff || !work->request.bounded || !(wanted > 0) || outlook == NULL ||
		!IsA(scan, CustomScan) || hwc_kind_of(&scan->scan.plan) != T_SeqScan)
		return 0;
	key = (const Var *) list_nth_node(TargetEntry, scan->custom_scan_tlist,
									  linitial_int(data->columns) - 1)
			  ->expr;
	if (!IsA(key, Var) || key->varattno <= 0 || !is_number(key->vartype) ||
		(table = hwc_outlook_table(
			 outlook, hwc_table_size(work->predictor, scan->scan.scanrelid).id)) == NULL)
		return 0;

	/* Of rows in random order, wanted * (1 - log(wanted)) are among the best when they arrive. */
	return hwc_outlook_share(table, key->varattno) *
		   exp(-HWC_BATCH_ROWS * wanted * (1 - log(wanted)));
}

static bool
has_compact_rows(const HwcWork *work)
{
	const HwcSortPlan *data = work->data;
	double width = 0;
	ListCell *cell;

	if (data->bound != NIL || data->sieve.rows > 0 || data->presorted > 0)
		return false;
	foreach(cell, hwc_work_outputs(work))
	{
		Node *output = (Node *) lfirst_node(TargetEntry, cell)->expr;

		if (IsA(output, Const))
			continue;
		if (!is_number(exprType(output)))
			return false;
		width += exprType(output) == NUMERICOID ? sizeof(int32) : get_typlen(exprType(output));
	}
	for (int k = 0; k < list_length(data->columns); k++)
	{
		HwcKind kind = hwc_ordering(get_opcode(list_nth_oid(data->operators, k)),
									list_nth_oid(data->collations, k))
						   .kind;

		if (kind != HWC_KIND_SIGNED && kind != HWC_KIND_NUMERIC)
			return false;
	}
	return width <= MAX_COMPACT_WIDTH;
}

/* Numbers and the codes of cached strings share a word, and are sorted in the same passes. */
static void
count_packed_keys(const HwcWork *work, HwcKeyCounts *keys)
{
	const HwcSortPlan *data = work->data;
	ListCell *cell;

	*keys = (HwcKeyCounts){0};
	foreach(cell, data->columns)
	{
		TargetEntry *key = list_nth(outerPlan(work->plan)->targetlist, lfirst_int(cell) - 1);

		keys->of[hwc_operation_on_key(work, (Node *) makeVarFromTargetEntry(OUTER_VAR, key))]++;
	}
	keys->all = list_length(data->columns) - keys->of[HWC_OPERATION_SIMPLE] +
				(keys->of[HWC_OPERATION_SIMPLE] + KEYS_PER_WORD - 1) / KEYS_PER_WORD;
}

void
hwc_predict_sort(HwcWork *work)
{
	const HwcSortPlan *data = work->data;
	const Plan *child = outerPlan(work->plan);
	HwcSortFigures sort = {.incremental = data->presorted > 0};
	HwcSieveFigures sieve = {.expected = data->sieve.groups * data->sieve.rows,
							 .measured = work->actual != NULL,
							 .input_width = child->plan_width,
							 .memory = HWC_HASH_MEM_BYTES};
	ListCell *cell;

	foreach(cell, data->columns)
		hwc_count_key(&sort.keys, (const Node *) child_column(work, lfirst_int(cell)));
	read_input(work, linitial_int(data->columns), linitial_oid(data->collations),
			   skipped_share(work), &sort);
	sort.is_compact = has_compact_rows(work);
	if (hwc_is_for_report(work))
		count_packed_keys(work, &sort.keys);
	if (work->actual && !work->actual->has_spilled)
		sort.memory = HWC_MAX_ROWS;
	if (hwc_collects_core_rows(work, child))
		hwc_cost_sort_unpacking(work->formula, sort.rows * list_length(child->targetlist));
	work->rows = hwc_cost_batch_sort(work->formula, &sort, data->sieve.rows > 0 ? &sieve : NULL);
}
