/*
 * joins.c
 *	  Formulas for joins.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "inspect/inspect.h"
#include "model/walk.h"
#include "node/input.h"
#include "ops/join/join.h"
#include "ops/scan/scan.h"

/* The share of rows without a match that a key filter lets through. */
#define FALSE_POSITIVES 0.05

/* What a row takes in HwcRadixJoin's table, beyond its values. */
#define BATCH_ENTRY_OVERHEAD 12

/* Extracting so many columns of an outer row takes the time that HwcRadixJoin saves on it. */
#define WIDE_COLUMNS 64

/* A hash table, as one process sees it. */
typedef struct Table
{
	double bytes;
	double in_memory; /* share */
} Table;

static Table
table_of(const HwcWork *work, double rows, double builds, double row_bytes, bool shared)
{
	double sharers = shared ? work->request.processes : 1;
	double bytes = rows / Max(builds / sharers, 1) * row_bytes;
	double limit = (double) get_hash_memory_limit() * sharers;

	return (Table){Min(bytes, limit), hwc_share(limit, bytes)};
}

bool
hwc_join_returns_wide_rows(const Plan *join)
{
	Bitmapset *used;

	if (list_length(outerPlan(join)->targetlist) <= WIDE_COLUMNS)
		return false;

	/* Stepping over a column is about half the work of extracting it. */
	used = hwc_attributes_of((Node *) join->targetlist, OUTER_VAR);
	return (bms_num_members(used) + bms_prev_member(used, -1)) / 2 > WIDE_COLUMNS;
}

/* The pairs that reach the join's own conditions. */
static double
candidates(const HwcWork *work, JoinType type, List *conditions, double outer_rows)
{
	if (work->actual)
		return work->actual->examined;
	if (conditions == NIL)
		return hwc_predict_examined(work);
	return type == JOIN_SEMI || type == JOIN_ANTI ? outer_rows : 2 * hwc_predict_examined(work);
}

static void
return_pairs(HwcWork *work, List *conditions, double pairs)
{
	double columns = list_length(hwc_work_outputs(work));

	hwc_predict_conditions(work, conditions, pairs, work->rows);
	if (work->batched)
		hwc_formula_execute(work->formula, pairs * columns, "values", HWC_FIG_BATCH_COLUMN);
	else
	{
		hwc_formula_execute(work->formula, pairs, "pairs", HWC_FIG_ROW);
		hwc_formula_execute(work->formula, work->rows * columns, "columns", HWC_FIG_COLUMN);
	}
	hwc_predict_output(work, Min(pairs, hwc_predict_examined(work)));
}

/* Hashes or compares the keys of one side: 0 for the outer, 1 for the inner. */
static void
evaluate_keys(HwcWork *work, List *clauses, int side, double rows)
{
	ListCell *cell;

	foreach(cell, clauses)
	{
		Node *key = list_nth(lfirst_node(OpExpr, cell)->args, side);

		hwc_predict_expression(work, key, rows);
		hwc_predict_key(work, exprType(key), rows);
	}
}

static double
outer_key_order(const HwcWork *work, List *clauses)
{
	return hwc_column_order(work->predictor, work->plan,
							linitial(linitial_node(OpExpr, clauses)->args));
}

void
hwc_predict_loop(HwcWork *work, JoinType type, bool inner_unique, List *keys, List *conditions)
{
	Plan *inner = innerPlan(work->plan);
	double outer_rows = hwc_predict_streaming_child(work);
	HwcRequest request =
		hwc_request(work, outer_rows * Max(work->predictor->prediction->doubt, 1), 1);
	ListCell *cell;

	/* The search ends at the first match: soon with an index, and half way without. */
	if (type == JOIN_SEMI || type == JOIN_ANTI || inner_unique)
	{
		double returned = hwc_share(work->rows, outer_rows);
		double matched = type == JOIN_ANTI ? 1 - returned : returned;
		double searched = keys ? hwc_share(2, inner->plan_rows + 1) : 0.5;

		request.fraction = matched * searched + (1 - matched);
	}

	request.looks_up = work->batched;
	request.keys_in_order = 0;
	foreach(cell, keys)
	{
		double order = hwc_column_order(work->predictor, work->plan, lfirst(cell));

		request.keys_in_order = Max(request.keys_in_order, order);
	}
	if (!work->batched)
		foreach(cell, ((NestLoop *) work->plan)->nestParams)
			work->predictor->changes[lfirst_node(NestLoopParam, cell)->paramno] = request.loops;

	hwc_formula_execute(work->formula, outer_rows, "loops",
						work->batched ? HWC_FIG_BATCH_PROBE_ROW : HWC_FIG_STORE_ROW);
	return_pairs(work, conditions, hwc_predict_child(work, inner, request));
}

void
hwc_predict_nested_loop(HwcWork *work)
{
	const NestLoop *loop = (const NestLoop *) work->plan;
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, loop->nestParams)
		keys = lappend(keys, lfirst_node(NestLoopParam, cell)->paramval);
	hwc_predict_loop(work, loop->join.jointype, loop->join.inner_unique, keys, loop->join.joinqual);
}

void
hwc_predict_merge_join(HwcWork *work)
{
	const MergeJoin *join = (const MergeJoin *) work->plan;
	double outer_rows = hwc_predict_streaming_child(work);
	double inner_rows = hwc_predict_child(
		work, innerPlan(join), hwc_request(work, work->request.loops, work->request.fraction));

	hwc_formula_execute(work->formula, outer_rows + inner_rows, "rows merged", HWC_FIG_PROBE_ROW);
	evaluate_keys(work, join->mergeclauses, 0, outer_rows);
	evaluate_keys(work, join->mergeclauses, 1, inner_rows);
	return_pairs(work, join->join.joinqual,
				 candidates(work, join->join.jointype, join->join.joinqual, outer_rows));
}

void
hwc_predict_hash(HwcWork *work)
{
	double rows = hwc_predict_streaming_child(work);
	double row_bytes = MAXALIGN(work->plan->plan_width) + HWC_TUPLE_OVERHEAD;
	Table table = table_of(work, rows, work->request.loops, row_bytes, work->plan->parallel_aware);
	double spilled = rows * (1 - table.in_memory);

	hwc_formula_execute(work->formula, rows + spilled, "rows inserted", HWC_FIG_BUILD_ROW);
	hwc_formula_random(work->formula, rows / 2, table.bytes / row_bytes * sizeof(void *),
					   HWC_ACCESS_DEPENDENT);
	hwc_formula_allocate(work->formula, table.bytes, HWC_ACCESS_DEPENDENT);
	hwc_formula_spill(work->formula, spilled * (row_bytes - 2 * sizeof(void *)));
}

void
hwc_predict_hash_join(HwcWork *work)
{
	const HashJoin *join = (const HashJoin *) work->plan;
	Plan *hash = innerPlan(join);
	double builds = hwc_predict_rebuilds(work, hash);
	double inner_rows = hwc_predict_child(work, hash, hwc_request(work, builds, 1));
	double probes = hwc_predict_streaming_child(work);
	double pairs = candidates(work, join->join.jointype, join->join.joinqual, probes);
	double row_bytes = MAXALIGN(hash->plan_width) + HWC_TUPLE_OVERHEAD;
	Table table = table_of(work, inner_rows, builds, row_bytes, hash->parallel_aware);
	double spilled = probes * (1 - table.in_memory);

	/* Equal keys in a row find the bucket and its chain in the cache. */
	double in_order = outer_key_order(work, join->hashclauses);
	double cold = in_order * Min(probes, Max(inner_rows, probes / 4)) + (1 - in_order) * probes;

	evaluate_keys(work, join->hashclauses, 0, probes + pairs);
	evaluate_keys(work, join->hashclauses, 1, inner_rows);
	hwc_formula_execute(work->formula, probes, "probes", HWC_FIG_PROBE_ROW);
	hwc_formula_mispredict(work->formula, cold);

	/* The bucket, then a chain of about half an entry besides the matches. */
	hwc_formula_random(work->formula, cold, table.bytes / row_bytes * sizeof(void *),
					   HWC_ACCESS_DEPENDENT);
	hwc_formula_random(work->formula, cold / 2 + pairs * hwc_share(cold, probes), table.bytes,
					   HWC_ACCESS_DEPENDENT);

	hwc_formula_execute(work->formula, 2 * spilled, "rows stored or read", HWC_FIG_STORE_ROW);
	hwc_formula_spill(work->formula, spilled * (outerPlan(join)->plan_width + 3 * sizeof(void *)));
	return_pairs(work, join->join.joinqual, pairs);
}

/* Would the node drop the rows that a join's key filter rejects? */
static bool
takes_key_filter(const Plan *plan)
{
	if (IsA(plan, Append) && ((const Append *) plan)->appendplans != NIL)
		return takes_key_filter(llast(((const Append *) plan)->appendplans));
	return hwc_plan_is_source(plan) ||
		   (IsA(plan, CustomScan) &&
			((const CustomScan *) plan)->methods == &hwc_scan_operator.custom_scan);
}

/* A scan below the join drops most rows without a match before it takes them apart. */
static double
predict_probe_side(HwcWork *work, JoinType type, double *filtered)
{
	Plan *outer = outerPlan(work->plan);
	HwcRequest request = hwc_request(work, work->request.loops, work->request.fraction);
	double rows;

	if (takes_key_filter(outer) && type != JOIN_LEFT && type != JOIN_FULL && type != JOIN_ANTI)
		request.kept = Min(hwc_share(work->plan->plan_rows, outer->plan_rows) + FALSE_POSITIVES, 1);
	rows = hwc_predict_child(work, outer, request);

	*filtered = request.kept < 1 ? request.loops * request.fraction * outer->plan_rows : 0;
	return rows;
}

void
hwc_predict_batch_join(HwcWork *work)
{
	JoinType type = ((const HwcJoinPlan *) work->data)->type;
	List *clauses = ((const HwcJoinPlan *) work->data)->clauses;
	List *conditions = ((const HwcJoinPlan *) work->data)->conditions;
	Plan *inner = innerPlan(work->plan);
	double builds = hwc_predict_rebuilds(work, inner);
	double inner_rows = hwc_predict_child(work, inner, hwc_request(work, builds, 1));
	double filtered;
	double probes = predict_probe_side(work, type, &filtered);
	double pairs = candidates(work, type, conditions, probes);
	double row_bytes = inner->plan_width + BATCH_ENTRY_OVERHEAD;
	Table table = table_of(work, inner_rows, builds, row_bytes, work->plan->parallel_aware);
	double spilled = 1 - table.in_memory;

	hwc_formula_execute(work->formula, inner_rows * (1 + spilled), "rows inserted",
						HWC_FIG_BATCH_BUILD_ROW);
	evaluate_keys(work, clauses, 1, inner_rows);
	hwc_formula_execute(work->formula, inner_rows * list_length(inner->targetlist), "values",
						HWC_FIG_BATCH_COLUMN);
	hwc_formula_allocate(work->formula, table.bytes, HWC_ACCESS_PREFETCHED);

	hwc_formula_execute(work->formula, filtered, "keys filtered", HWC_FIG_BATCH_COLUMN);
	hwc_formula_execute(work->formula, probes * (1 + spilled), "probes", HWC_FIG_BATCH_PROBE_ROW);
	evaluate_keys(work, clauses, 0, probes + pairs);

	/* Partitioning, where the join chooses it, costs about as much as the misses it saves. */
	hwc_formula_random(work->formula,
					   inner_rows + (probes + pairs) * (1 - outer_key_order(work, clauses)),
					   table.bytes, HWC_ACCESS_PREFETCHED);

	/* Core spills an outer row whole.  Here each value is packed, and read back. */
	hwc_formula_execute(work->formula,
						2 * spilled * probes * list_length(outerPlan(work->plan)->targetlist),
						"values", HWC_FIG_BATCH_COLUMN);
	hwc_formula_spill(work->formula, spilled * (inner_rows * inner->plan_width +
												probes * outerPlan(work->plan)->plan_width));
	return_pairs(work, conditions, pairs);
}

void
hwc_predict_memoize(HwcWork *work)
{
	const Memoize *memoize = (const Memoize *) work->plan;
	double calls = work->request.loops;
	double entry_bytes =
		(work->plan->plan_rows + 1) * (work->plan->plan_width + HWC_TUPLE_OVERHEAD);
	double bytes = memoize->est_entries * entry_bytes;
	double misses = Min(calls, memoize->est_entries * work->request.processes);
	double stored;

	/* The estimate is capped at what fits, so a full cache may be missed by most calls. */
	if (memoize->est_entries == 0 || bytes > (double) get_hash_memory_limit() / 2)
		misses = (misses + calls) / 2;
	stored = hwc_predict_child(work, outerPlan(memoize),
							   hwc_request(work, misses, work->request.fraction));

	hwc_formula_execute(work->formula, 2 * calls, "lookups", HWC_FIG_GROUP_ROW);
	hwc_formula_random(work->formula, 3 * calls, Min(bytes, stored * entry_bytes),
					   HWC_ACCESS_DEPENDENT);
	hwc_formula_execute(work->formula, 2 * stored, "rows stored", HWC_FIG_STORE_ROW);
	hwc_formula_execute(work->formula, work->rows, "rows", HWC_FIG_ROW);
}
