/*
 * searches.c
 *	  Turns an index's conditions, and a join's outer rows, into searches.
 *
 * Under HwcIndexJoin there is one for each outer row: with hwc's own reader if the keys are
 * integers, and otherwise with core's access method, setting the parameters as a nested loop would.
 */
#include "postgres.h"

#include "access/genam.h"
#include "executor/executor.h"
#include "executor/instrument.h"
#include "executor/nodeIndexscan.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "ops/index_scan/searches.h"

static void
set_keys(void *argument, int row, ExprContext *context)
{
	HwcIndexSearches *searches = argument;
	HwcNode *node = searches->node;
	ListCell *parameter;
	ListCell *source;

	forboth(parameter, hwc_index_scan_plan(node)->params, source,
			hwc_index_scan_plan(node)->sources)
	{
		const HwcColumn *column = &searches->outer->columns[lfirst_int(source)];
		ParamExecData *value = &context->ecxt_param_exec_vals[lfirst_int(parameter)];

		value->value = column->values[row];
		value->isnull = hwc_is_null(column, row);
	}
	ResetExprContext(context);
	ExecIndexEvalRuntimeKeys(context, searches->runtime_keys, searches->nruntime_keys);
}

void
hwc_index_searches_begin(HwcIndexSearches *searches, HwcNode *node, Oid index, List *conditions)
{
	const HwcIndexScanPlan *plan = hwc_index_scan_plan(node);
	ScanState *state = &node->css.ss;
	LOCKMODE lock =
		exec_rt_fetch(hwc_node_plan(node)->scan.scanrelid, state->ps.state)->rellockmode;

	*searches = (HwcIndexSearches){
		.node = node, .index = index_open(index, lock), .conditions = conditions};
	ExecIndexBuildScanKeys(&state->ps, searches->index, conditions, false, &searches->keys,
						   &searches->nkeys, &searches->runtime_keys, &searches->nruntime_keys,
						   NULL, NULL);
	if (plan->params != NIL && hwc_btree_can_read(searches->index, conditions, plan->direction))
		searches->reader =
			hwc_btree_reader_create(searches->index, state->ss_currentRelation, searches->nkeys);
	if (plan->params == NIL && !state->ps.plan->parallel_aware &&
		!ScanDirectionIsBackward(plan->direction))
		searches->list = hwc_key_list_create(searches->index, state->ss_currentRelation, conditions,
											 searches->keys);
	searches->searcher =
		hwc_btree_searcher_create(&(HwcSearchSpec){.state = state,
												   .index = searches->index,
												   .direction = plan->direction,
												   .index_only = plan->columns != NIL,
												   .keys = searches->keys,
												   .nkeys = searches->nkeys,
												   .set_keys = set_keys,
												   .argument = searches});
	hwc_index_searches_rescan(searches);
}

void
hwc_index_searches_rescan(HwcIndexSearches *searches)
{
	hwc_btree_searcher_reset(searches->searcher, 0,
							 hwc_index_scan_plan(searches->node)->params == NIL ? 1 : 0);
	searches->is_at_start = true;
}

void
hwc_index_searches_end(HwcIndexSearches *searches)
{
	hwc_btree_searcher_end(searches->searcher);
	index_close(searches->index, NoLock);
}

/* The outer column that an operand is, or -1. */
static int
source_of(HwcNode *node, const Node *operand)
{
	ListCell *parameter;
	ListCell *source;

	if (!IsA(operand, Param) || ((const Param *) operand)->paramkind != PARAM_EXEC)
		return -1;
	forboth(parameter, hwc_index_scan_plan(node)->params, source,
			hwc_index_scan_plan(node)->sources)
		if (lfirst_int(parameter) == ((const Param *) operand)->paramid)
			return lfirst_int(source);
	return -1;
}

static const Node *
operand_of(const HwcIndexSearches *searches, int key)
{
	return lsecond(list_nth_node(OpExpr, searches->conditions, key)->args);
}

/* A key is an outer column, or else has one value for all rows.  A NULL matches nothing. */
static void
give_keys_to_reader(HwcIndexSearches *searches, int first, int end)
{
	HwcNode *node = searches->node;
	const HwcColumn *columns[HWC_MAX_BTREE_KEYS];
	int64 values[HWC_MAX_BTREE_KEYS];

	hwc_btree_reader_reset(searches->reader);
	set_keys(searches, first, node->css.ss.ps.ps_ExprContext);
	for (int k = 0; k < searches->nkeys; k++)
	{
		int source = source_of(node, operand_of(searches, k));

		columns[k] = source < 0 ? NULL : &searches->outer->columns[source];
		if (columns[k])
			continue;
		if (searches->keys[k].sk_flags & SK_ISNULL)
			return;
		values[k] = (int64) hwc_sign_extend(searches->keys[k].sk_argument,
											get_typlen(exprType(operand_of(searches, k))));
	}

	for (int row = first; row < end; row++)
	{
		bool any_null = false;

		for (int k = 0; k < searches->nkeys; k++)
			if (columns[k])
			{
				values[k] = (int64) columns[k]->values[row];
				any_null |= hwc_is_null(columns[k], row);
			}
		if (!any_null)
			hwc_btree_reader_add(searches->reader, row, values);
	}
}

void
hwc_index_searches_start(HwcIndexSearches *searches, const HwcBatch *outer, int first, int end,
						 bool wants_few)
{
	searches->outer = outer;
	searches->reads_directly = searches->reader && !wants_few;
	if (searches->reads_directly)
		give_keys_to_reader(searches, first, end);
	else
		hwc_btree_searcher_reset(searches->searcher, first, end);
	searches->counts.searches += end - first;
}

static int64
pages_visited(void)
{
	return pgBufferUsage.shared_blks_hit + pgBufferUsage.shared_blks_read +
		   pgBufferUsage.local_blks_hit + pgBufferUsage.local_blks_read;
}

static bool
read_entries(HwcIndexSearches *searches, HwcEntries *entries, const HwcEntryRequest *request)
{
	if (searches->list != NULL && searches->is_at_start)
	{
		set_keys(searches, 0, searches->node->css.ss.ps.ps_ExprContext);
		searches->reads_list = hwc_key_list_start(searches->list);
		searches->is_at_start = false;
	}
	if (searches->reads_list)
		return hwc_key_list_read(searches->list, entries, request);
	return searches->reads_directly ? hwc_btree_read(searches->reader, entries, request)
									: hwc_btree_search(searches->searcher, entries, request);
}

bool
hwc_index_searches_read(HwcIndexSearches *searches, HwcEntries *entries,
						const HwcEntryRequest *request)
{
	int64 pages = pages_visited();
	bool more = read_entries(searches, entries, request);

	searches->counts.index_pages += (double) (pages_visited() - pages);
	searches->counts.entries += entries->count;
	return more;
}
