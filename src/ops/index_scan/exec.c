/*
 * exec.c
 *	  HwcIndexScan: reads a run of index entries, and then fetches their tuples together.
 *
 * On its own it makes one search.  Under HwcIndexJoin it makes one for each outer row.  There it
 * also stands in for a Bitmap Heap Scan, which may have several indexes.  The processes of a
 * parallel scan divide the leaves of their one search as core's do.
 *
 * Its expressions name the table's columns, in an index-only scan too.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "pgstat.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "expr/functions/functions.h"
#include "node/explain.h"
#include "ops/index_scan/entry_union.h"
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
	IndexedBatch indexed; /* unused unless the scan is index-only */

	HwcIndexSearches *arms; /* one for each index */
	int narms;
	HwcEntryUnion *bitmap; /* or NULL */
	bool abandons_keys;	   /* has a consumer stopped early in a key with many entries? */
} IndexNode;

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
	int width = table_columns + HWC_SYSTEM_COLUMNS;
	Bitmapset *wanted = NULL;
	ListCell *cell;

	scan->indexed = (IndexedBatch){{0, palloc0(sizeof(HwcColumn) * width), load_indexed},
								   &scan->tuples.heap.batch,
								   palloc0(sizeof(int) * width)};
	scan->indexed.positions[table_columns + HWC_CTID_COLUMN] =
		IndexRelationGetNumberOfAttributes(scan->arms->index) + HWC_CTID_COLUMN;
	foreach(cell, hwc_index_scan_plan(&scan->tuples.node)->columns)
		if (lfirst_int(cell) > 0)
			scan->indexed.positions[lfirst_int(cell) - 1] = foreach_current_index(cell);
	for (int c = -1; (c = bms_next_member(used, c)) >= 0;)
		wanted = bms_add_member(wanted, scan->indexed.positions[c]);
	hwc_heap_batch_init(&scan->tuples.heap, RelationGetDescr(scan->arms->index), wanted);
}

static bool
read_entries(HwcTupleScan *tuples, const HwcEntryRequest *request)
{
	IndexNode *scan = (IndexNode *) tuples;

	return scan->bitmap ? hwc_entry_union_read(scan->bitmap, tuples->entries, request)
						: hwc_index_searches_read(scan->arms, tuples->entries, request);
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
begin_searches(IndexNode *scan)
{
	HwcNode *node = &scan->tuples.node;
	const HwcIndexScanPlan *plan = hwc_index_scan_plan(node);
	ListCell *index;
	ListCell *keys;

	scan->arms = palloc(sizeof(HwcIndexSearches) * (1 + list_length(plan->more_indexes)));
	hwc_index_searches_begin(&scan->arms[scan->narms++], node, plan->index, plan->keys);
	forboth(index, plan->more_indexes, keys, plan->more_keys)
		hwc_index_searches_begin(&scan->arms[scan->narms++], node, lfirst_oid(index), lfirst(keys));
	if (plan->is_bitmap)
		scan->bitmap = hwc_entry_union_create(scan->arms, scan->narms);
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
	{
		/* The index may not exist.  EXPLAIN lists the keys' subqueries only if they are set up. */
		ExecInitQual(hwc_index_scan_plan(node)->shown, &state->ps);
		return;
	}

	begin_searches(scan);
	if (index_only)
		init_index_only(scan, desc->natts, used);
	else
		hwc_heap_batch_init(&scan->tuples.heap, desc, used);
	hwc_tuple_scan_init(&scan->tuples, scan->arms->index, index_only);
	scan->tuples.read = read_entries;
	node->resumes = hwc_index_scan_plan(node)->params != NIL;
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
	if (scan->bitmap)
		hwc_entry_union_start(scan->bitmap, outer, first, end);
	else
		hwc_index_searches_start(scan->arms, outer, first, end,
								 scan->abandons_keys && end - first == 1);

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

static HwcRelationSize
stated_size(Relation relation)
{
	double pages = Max(relation->rd_rel->relpages, 1);

	return (HwcRelationSize){.tuples = Max(relation->rd_rel->reltuples, pages), .pages = pages};
}

double
hwc_index_scan_spent_ns(HwcNode *node)
{
	IndexNode *scan = (IndexNode *) node;
	HwcRelationSize table = stated_size(node->css.ss.ss_currentRelation);
	double ns = 0;

	scan->arms->counts.pages = (double) scan->tuples.fetcher.pages_pinned;
	scan->arms->counts.tuples = (double) scan->tuples.fetcher.visits;
	for (HwcIndexSearches *arm = scan->arms; arm < scan->arms + scan->narms; arm++)
	{
		HwcRelationSize index = stated_size(arm->index);

		if (arm->prices.search == 0)
			arm->prices = hwc_price_look_ups(&table, &index, arm->reader != NULL, NBuffers);
		ns += hwc_price_counted(&arm->prices, &arm->counts);
	}
	return ns;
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
	if (pgstat_should_count_relation(scan->arms->index))
		HWC_TUPLES_FETCHED(scan->arms->index) += fetcher->fetched;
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
	hwc_index_searches_rescan(scan->arms);
}

static void
end(HwcNode *node)
{
	IndexNode *scan = (IndexNode *) node;

	if (scan->narms == 0)
		return;
	hwc_tuple_scan_end(&scan->tuples);
	for (int a = 0; a < scan->narms; a++)
		hwc_index_searches_end(&scan->arms[a]);
}

static void
explain_plan(HwcNode *node, List *ancestors, ExplainState *es)
{
	const HwcIndexScanPlan *plan = hwc_index_scan_plan(node);
	const char *name = get_rel_name(plan->index);
	bool text = es->format == EXPLAIN_FORMAT_TEXT;
	bool index_only = is_index_only(node);
	bool backward = ScanDirectionIsBackward(plan->direction);
	List *more_names = NIL;
	ListCell *cell;

	ExplainPropertyText("Index Name", text ? quote_identifier(name) : name, es);
	foreach(cell, plan->more_indexes)
		more_names = lappend(more_names, get_rel_name(lfirst_oid(cell)));
	if (more_names != NIL)
		ExplainPropertyList("Further Indexes", more_names, es);
	if (index_only || !text)
		ExplainPropertyBool("Index Only", index_only, es);
	if (backward || !text)
		ExplainPropertyText("Scan Direction", backward ? "Backward" : "Forward", es);
	if (plan->params == NIL)
		hwc_explain_conditions(node, "Index Cond", plan->shown, ancestors, es);
}

static void
explain_run(HwcNode *node, const HwcNodeStats *stats, ExplainState *es)
{
	if (is_index_only(node))
		ExplainPropertyInteger("Heap Fetches", NULL, stats->sums[HWC_INDEX_STAT_HEAP_FETCHES], es);
}

static Size
shared_size(HwcNode *node, int nworkers)
{
	const HwcIndexSearches *searches = ((IndexNode *) node)->arms;

	return hwc_index_shared_scan_size(searches->index, searches->nkeys,
									  node->css.ss.ps.state->es_snapshot);
}

static void
shared_attach(HwcNode *node, void *shared)
{
	hwc_btree_searcher_share(((IndexNode *) node)->arms->searcher, shared);
}

static void
shared_init(HwcNode *node, void *shared, dsm_segment *segment, int nworkers)
{
	hwc_index_share_scan(node->css.ss.ss_currentRelation, ((IndexNode *) node)->arms->index,
						 node->css.ss.ps.state->es_snapshot, shared);
	shared_attach(node, shared);
}

static void
shared_reset(HwcNode *node, void *shared)
{
	hwc_btree_searcher_reset_shared(((IndexNode *) node)->arms->searcher);
}

const HwcNodeMethods hwc_index_scan_methods = {
	.size = sizeof(IndexNode),
	.begin = begin,
	.produce = produce,
	.rescan = rescan,
	.end = end,
	.explain_plan = explain_plan,
	.explain_run = explain_run,
	.shared_size = shared_size,
	.shared_init = shared_init,
	.shared_reset = shared_reset,
	.shared_attach = shared_attach,
};
