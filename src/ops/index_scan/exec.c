/*
 * exec.c
 *	  HwcIndexScan: reads a run of index entries, and then fetches their tuples together.
 *
 * On its own it makes one search.  Under HwcIndexJoin it makes one for each outer
 * row: with hwc's own reader if the keys are integers, and otherwise with core's
 * access method, setting the parameters as a nested loop would.
 *
 * Its expressions name the table's columns, in an index-only scan too.
 */
#include "postgres.h"

#include "access/genam.h"
#include "executor/executor.h"
#include "executor/nodeIndexscan.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "pgstat.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "access/btree/reader.h"
#include "access/btree/search.h"
#include "expr/functions/functions.h"
#include "node/explain.h"
#include "ops/index_scan/index_scan.h"
#include "ops/index_scan/tuple_scan.h"

/* Reading so many entries in vain costs more than hwc's reader saves on a search. */
#define MANY_ENTRIES 64

/* The tuples of an index, under the numbers of the table's columns. */
typedef struct IndexedBatch
{
	HwcBatch batch;
	HwcBatch *source;
	int *positions;
} IndexedBatch;

typedef struct IndexNode
{
	HwcTupleScan tuples;
	Relation index;
	IndexedBatch indexed; /* unused unless the scan is index-only */

	ScanKey keys;
	int nkeys;
	IndexRuntimeKeyInfo *runtime_keys;
	int nruntime_keys;
	const HwcBatch *outer; /* under a join */

	HwcBtreeSearcher *searcher;
	HwcBtreeReader *reader; /* if it can stand in for the searcher */
	bool reads_directly;	/* does it, in the current look-up? */
	bool abandons_keys;		/* has a consumer stopped early in a key with many entries? */
	HwcLookUpCounts counts; /* apart from the fetcher's */
} IndexNode;

static Oid
index_of(HwcNode *node)
{
	return hwc_index_scan_plan(node)->index;
}

static ScanDirection
direction_of(HwcNode *node)
{
	return hwc_index_scan_plan(node)->direction;
}

static bool
is_index_only(HwcNode *node)
{
	return hwc_index_scan_plan(node)->columns != NIL;
}

static void
load_indexed(HwcBatch *batch, int column, const HwcRowNumber *rows, int n)
{
	IndexedBatch *indexed = (IndexedBatch *) batch;

	indexed->source->load(indexed->source, indexed->positions[column], rows, n);
	batch->columns[column] = indexed->source->columns[indexed->positions[column]];
}

static void
init_index_only(IndexNode *scan, int table_columns, const Bitmapset *used)
{
	Bitmapset *wanted = NULL;
	ListCell *cell;

	scan->indexed = (IndexedBatch){{0, palloc0(sizeof(HwcColumn) * table_columns), load_indexed},
								   &scan->tuples.heap.batch,
								   palloc0(sizeof(int) * table_columns)};
	foreach(cell, hwc_index_scan_plan(&scan->tuples.node)->columns)
		if (lfirst_int(cell) > 0)
			scan->indexed.positions[lfirst_int(cell) - 1] = foreach_current_index(cell);
	for (int c = -1; (c = bms_next_member(used, c)) >= 0;)
		wanted = bms_add_member(wanted, scan->indexed.positions[c]);
	hwc_heap_batch_init(&scan->tuples.heap, RelationGetDescr(scan->index), wanted);
}

static void
set_keys(ScanState *state, int row, ExprContext *context)
{
	IndexNode *scan = (IndexNode *) state;
	HwcNode *node = &scan->tuples.node;
	ListCell *parameter;
	ListCell *source;

	forboth(parameter, hwc_index_scan_plan(node)->params, source,
			hwc_index_scan_plan(node)->sources)
	{
		const HwcColumn *column = &scan->outer->columns[lfirst_int(source)];
		ParamExecData *value = &context->ecxt_param_exec_vals[lfirst_int(parameter)];

		value->value = column->values[row];
		value->isnull = hwc_is_null(column, row);
	}
	ResetExprContext(context);
	ExecIndexEvalRuntimeKeys(context, scan->runtime_keys, scan->nruntime_keys);
}

static int64
pages_visited(void)
{
	return pgBufferUsage.shared_blks_hit + pgBufferUsage.shared_blks_read +
		   pgBufferUsage.local_blks_hit + pgBufferUsage.local_blks_read;
}

static bool
read_entries(HwcTupleScan *tuples, const HwcEntryRequest *request)
{
	IndexNode *scan = (IndexNode *) tuples;
	int64 pages = pages_visited();
	bool more = scan->reads_directly ? hwc_btree_read(scan->reader, tuples->entries, request)
									 : hwc_btree_search(scan->searcher, tuples->entries, request);

	scan->counts.index_pages += (double) (pages_visited() - pages);
	scan->counts.entries += tuples->entries->count;
	return more;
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
operand_of(HwcNode *node, int key)
{
	return lsecond(list_nth_node(OpExpr, hwc_index_scan_plan(node)->keys, key)->args);
}

static bool
check_function(Oid function, void *context)
{
	hwc_function_check_rights(function, GetUserId());
	return false;
}

/* An index never calls its conditions' functions, but core checks the right to execute them. */
static bool
check_rights(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return check_functions_in_node(node, check_function, NULL) ||
		   expression_tree_walker(node, check_rights, context);
}

static void
begin(HwcNode *node, int eflags)
{
	IndexNode *scan = (IndexNode *) node;
	ScanState *state = &node->css.ss;
	TupleDesc desc = RelationGetDescr(state->ss_currentRelation);
	HwcProgram *program = hwc_node_program(node, desc, NULL);
	Bitmapset *used = hwc_program_columns(program, (Node *) hwc_node_output_exprs(node));
	bool index_only = is_index_only(node);

	hwc_node_init_output(node, program, NULL);
	check_rights((Node *) hwc_index_scan_plan(node)->shown, NULL);
	if (eflags & EXEC_FLAG_EXPLAIN_ONLY)
		return;

	scan->index = index_open(
		index_of(node),
		exec_rt_fetch(hwc_node_plan(node)->scan.scanrelid, state->ps.state)->rellockmode);
	if (index_only)
		init_index_only(scan, desc->natts, used);
	else
		hwc_heap_batch_init(&scan->tuples.heap, desc, used);
	hwc_tuple_scan_init(&scan->tuples, scan->index, index_only);

	ExecIndexBuildScanKeys(&state->ps, scan->index, hwc_index_scan_plan(node)->keys, false,
						   &scan->keys, &scan->nkeys, &scan->runtime_keys, &scan->nruntime_keys,
						   NULL, NULL);
	node->resumes = hwc_index_scan_plan(node)->params != NIL;
	if (node->resumes &&
		hwc_btree_can_read(scan->index, hwc_index_scan_plan(node)->keys, direction_of(node)))
		scan->reader = hwc_btree_reader_create(scan->index, state->ss_currentRelation, scan->nkeys);
	scan->tuples.read = read_entries;
	scan->searcher = hwc_btree_searcher_create(&(HwcSearchSpec){.state = state,
																.index = scan->index,
																.direction = direction_of(node),
																.index_only = index_only,
																.keys = scan->keys,
																.nkeys = scan->nkeys,
																.set_keys = set_keys});
	hwc_btree_searcher_reset(scan->searcher, 0, node->resumes ? 0 : 1);
}

/* A key is an outer column, or else has one value for all rows.  A NULL matches nothing. */
static void
give_keys_to_reader(IndexNode *scan, int first, int end)
{
	HwcNode *node = &scan->tuples.node;
	const HwcColumn *columns[HWC_MAX_BTREE_KEYS];
	int64 values[HWC_MAX_BTREE_KEYS];

	hwc_btree_reader_reset(scan->reader);
	set_keys(&node->css.ss, first, node->css.ss.ps.ps_ExprContext);
	for (int k = 0; k < scan->nkeys; k++)
	{
		int source = source_of(node, operand_of(node, k));

		columns[k] = source < 0 ? NULL : &scan->outer->columns[source];
		if (columns[k])
			continue;
		if (scan->keys[k].sk_flags & SK_ISNULL)
			return;
		values[k] = (int64) hwc_sign_extend(scan->keys[k].sk_argument,
											get_typlen(exprType(operand_of(node, k))));
	}

	for (int row = first; row < end; row++)
	{
		bool any_null = false;

		for (int k = 0; k < scan->nkeys; k++)
			if (columns[k])
			{
				values[k] = (int64) columns[k]->values[row];
				any_null |= hwc_is_null(columns[k], row);
			}
		if (!any_null)
			hwc_btree_reader_add(scan->reader, row, values);
	}
}

void
hwc_index_scan_serve(HwcNode *node, HwcMatches matches, const bool *done)
{
	HwcTupleScan *tuples = (HwcTupleScan *) node;

	tuples->matches = matches;
	tuples->done = matches == HWC_MATCH_ALL ? NULL : done;
}

void
hwc_index_scan_look_up(HwcNode *node, const HwcBatch *outer, int first, int end, bool one_visible)
{
	IndexNode *scan = (IndexNode *) node;

	hwc_tuple_scan_restart(&scan->tuples);
	scan->tuples.fetcher.one_per_owner = one_visible;
	scan->outer = outer;

	/* The reader takes all of a key's entries on a leaf, even for a consumer that wants one. */
	scan->reads_directly = scan->reader && !(scan->abandons_keys && end - first == 1);
	if (scan->reads_directly)
		give_keys_to_reader(scan, first, end);
	else
		hwc_btree_searcher_reset(scan->searcher, first, end);
	scan->counts.searches += end - first;

	/* EXPLAIN shows a loop for each outer row, as under a nested loop. */
	if (node->css.ss.ps.instrument)
	{
		InstrEndLoop(node->css.ss.ps.instrument);
		node->css.ss.ps.instrument->nloops += end - first - 1;
	}
}

void
hwc_index_scan_owners(const HwcNode *node, HwcRowNumber *owners)
{
	const HwcTupleScan *tuples = (const HwcTupleScan *) node;

	for (int i = 0; i < node->output.result.nrows; i++)
		owners[i] = tuples->owners[node->output.result_rows[i]];
}

HwcLookUpCounts
hwc_index_scan_counts(const HwcNode *node)
{
	const IndexNode *scan = (const IndexNode *) node;
	HwcLookUpCounts counts = scan->counts;

	counts.pages = (double) scan->tuples.fetcher.pages_pinned;
	counts.tuples = (double) scan->tuples.fetcher.visits;
	return counts;
}

static HwcRelationSize
stated_size(Relation relation)
{
	return (HwcRelationSize){
		.tuples = Max(relation->rd_rel->reltuples, Max(relation->rd_rel->relpages, 1)),
		.pages = Max(relation->rd_rel->relpages, 1)};
}

HwcLookUpPrices
hwc_index_scan_prices(const HwcNode *node)
{
	const IndexNode *scan = (const IndexNode *) node;
	HwcRelationSize table = stated_size(node->css.ss.ss_currentRelation);
	HwcRelationSize index = stated_size(scan->index);

	return hwc_price_look_ups(&table, &index, scan->reader != NULL, NBuffers);
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	IndexNode *scan = (IndexNode *) node;
	HwcHeapFetcher *fetcher = &scan->tuples.fetcher;
	MemoryContext caller = MemoryContextSwitchTo(node->css.ss.ps.state->es_query_cxt);
	bool found = hwc_tuple_scan_next(&scan->tuples, eager);

	MemoryContextSwitchTo(caller);
	node->stats.sums[HWC_INDEX_STAT_HEAP_FETCHES] = fetcher->visits;
	if (pgstat_should_count_relation(scan->index))
		HWC_TUPLES_FETCHED(scan->index) += fetcher->fetched;
	fetcher->fetched = 0;

	if (!found)
		return NULL;
	if (scan->indexed.source == NULL)
		return &scan->tuples.heap.batch;
	scan->indexed.batch.nrows = scan->tuples.heap.batch.nrows;
	return &scan->indexed.batch;
}

static void
rescan(HwcNode *node)
{
	IndexNode *scan = (IndexNode *) node;

	scan->abandons_keys |= scan->tuples.nselected - scan->tuples.position >= MANY_ENTRIES;
	hwc_tuple_scan_restart(&scan->tuples);
	hwc_btree_searcher_reset(scan->searcher, 0, node->resumes ? 0 : 1);
}

static void
end(HwcNode *node)
{
	IndexNode *scan = (IndexNode *) node;

	if (scan->index == NULL)
		return;
	hwc_tuple_scan_end(&scan->tuples);
	hwc_btree_searcher_end(scan->searcher);
	index_close(scan->index, NoLock);
}

static void
explain_plan(HwcNode *node, List *ancestors, ExplainState *es)
{
	const char *name = get_rel_name(index_of(node));
	bool text = es->format == EXPLAIN_FORMAT_TEXT;
	bool index_only = is_index_only(node);
	bool backward = ScanDirectionIsBackward(direction_of(node));

	ExplainPropertyText("Index Name", text ? quote_identifier(name) : name, es);
	if (index_only || !text)
		ExplainPropertyBool("Index Only", index_only, es);
	if (backward || !text)
		ExplainPropertyText("Scan Direction", backward ? "Backward" : "Forward", es);
	if (hwc_index_scan_plan(node)->params == NIL)
		hwc_explain_conditions(node, "Index Cond", hwc_index_scan_plan(node)->shown, ancestors, es);
}

static void
explain_run(HwcNode *node, const HwcNodeStats *stats, ExplainState *es)
{
	if (is_index_only(node))
		ExplainPropertyInteger("Heap Fetches", NULL, stats->sums[HWC_INDEX_STAT_HEAP_FETCHES], es);
}

const HwcNodeMethods hwc_index_scan_methods = {
	.size = sizeof(IndexNode),
	.begin = begin,
	.produce = produce,
	.rescan = rescan,
	.end = end,
	.explain_plan = explain_plan,
	.explain_run = explain_run,
};
