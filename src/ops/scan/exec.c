/*
 * exec.c
 *	  HwcScan: a sequential scan that produces batches.
 *
 * The batches extract a column only when the node's output stage asks for it, so rows that the
 * filter rejects cost just the columns that the filter reads.
 *
 * Many scans are stopped after a few rows, by EXISTS, LIMIT or SELECT INTO, and no estimate says
 * which.  So for a parent that reads rows and may stop, the scan starts out like core's, one tuple
 * at a time.  It turns to batches, and sets them up, only once it has gone on for a while.
 *
 * Core's scan is always begun, and finds the pages of a table that the cache has not seen before.
 * For any other the cache's reader takes over: at once, or after the first pages if the scan may
 * be stopped.  The processes of a parallel scan all read in the way that the leader has chosen.
 *
 * If a join above has few keys, look-ups in an index take over the rest of the pass: see
 * look_ups.c.  In a parallel scan, the first process that finds them cheaper takes all pages that
 * are left.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"

#include "access/heap/locator.h"
#include "cache/reader.h"
#include "compat.h"
#include "node/explain.h"
#include "node/usage.h"
#include "ops/scan/look_ups.h"
#include "ops/scan/scan.h"
#include "settings.h"

#define FIRST_LAZY_ROWS 16

/* After so many tuples, the cost of a first batch is small beside the work done. */
#define SINGLE_TUPLES 512

/* The same for pages, and the cost of turning to the cache. */
#define PAGES_BEFORE_CACHE 8

/* A pass over fewer pages takes no longer than preparing look-ups. */
#define MIN_PAGES_FOR_LOOK_UPS 32

typedef enum CacheUse
{
	CACHE_UNDECIDED,
	CACHE_REFUSED,
	CACHE_TOLD, /* of the scan when that ends, so that the next one fills it */
	CACHE_READ
} CacheUse;

/* Core's parallel scan follows. */
typedef struct Shared
{
	int processes;
	CacheUse cache_use;
	HwcCacheProgress progress;
} Shared;

#define CORE_PART(shared) ((ParallelTableScanDesc) ((char *) (shared) + MAXALIGN(sizeof(Shared))))

typedef struct ScanNode
{
	HwcNode node;
	HwcHeapReader reader;
	HwcHeapBatch heap;
	Oid role; /* that started the executor */

	CacheUse cache_use;
	HwcDerivedColumns *derived; /* or NULL */
	HwcCacheReader *cache;		/* made on demand */
	bool reads_cache;			/* has that taken over? */
	double fill_page_ns;		/* see HwcCacheRequest */
	HwcCacheProgress progress;
	Shared *shared;
	BlockNumber table_pages;

	HwcLookUps *look_ups; /* NULL unless they are possible */
	bool has_weighed_look_ups;
	bool looks_up;		/* have they taken over the pages that the pass has not begun? */
	bool pass_is_over;	/* so that only they are left */
	int64 pages_before; /* the statistics at the last rescan */

	/* How far to read ahead of a consumer that may stop.  Both grow with each batch. */
	int lazy_rows;
	int lazy_pages;

	/* For single tuples; NULL if the scan always starts with batches */
	ProjectionInfo *projection;
	ExprState *filter;
	int64 produced_before; /* the statistic at the last rescan */
} ScanNode;

static Relation
relation_of(HwcNode *node)
{
	return node->css.ss.ss_currentRelation;
}

static Snapshot
snapshot_of(HwcNode *node)
{
	return node->css.ss.ps.state->es_snapshot;
}

static void
prepare_batches(void *argument)
{
	ScanNode *scan = argument;
	HwcNode *node = &scan->node;
	MemoryContext caller = MemoryContextSwitchTo(node->css.ss.ps.state->es_query_cxt);
	TupleDesc desc = RelationGetDescr(relation_of(node));
	HwcProgram *program = hwc_node_program(node, desc, NULL);

	hwc_heap_batch_init(&scan->heap, desc,
						hwc_program_columns(program, (Node *) hwc_node_output_exprs(node)));
	if (hwc_cache_is_on() && hwc_scan_plan(node)->may_use_cache)
		scan->derived = hwc_derived_columns_watch(program, relation_of(node), hwc_force);
	hwc_node_init_output(node, program, NULL);
	if (scan->derived)
		scan->heap.sources = hwc_derived_columns_settle(scan->derived);
	MemoryContextSwitchTo(caller);
}

/* The expressions get no parent node, which keeps the JIT from compiling them for a few rows. */
static void
prepare_single_tuples(ScanNode *scan)
{
	HwcNode *node = &scan->node;
	List *targetlist = NIL;
	ListCell *cell;

	foreach(cell, node->outputs)
	{
		Expr *output = lfirst(cell) ? lfirst(cell) : (Expr *) makeBoolConst(false, true);

		targetlist = lappend(targetlist,
							 makeTargetEntry(output, foreach_current_index(cell) + 1, NULL, false));
	}
	scan->projection =
		ExecBuildProjectionInfo(targetlist, node->css.ss.ps.ps_ExprContext, node->slot, NULL,
								RelationGetDescr(relation_of(node)));
	scan->filter = ExecInitQual(hwc_node_filter(node), NULL);
	node->before_batches = true;
}

static void
begin(HwcNode *node, int eflags)
{
	ScanNode *scan = (ScanNode *) node;

	scan->role = GetUserId();
	hwc_heap_reader_init(&scan->reader, relation_of(node), node->css.ss.ps.state,
						 &node->stats.sums[HWC_HEAP_PAGES]);
	if (hwc_scan_plan(node)->starts_with_tuples)
		prepare_single_tuples(scan);
	else
		prepare_batches(scan);
	scan->lazy_rows = FIRST_LAZY_ROWS;
	scan->lazy_pages = 1;
}

static void
start_reading(ScanNode *scan)
{
	if (scan->reader.scan == NULL)
		scan->reader.scan = hwc_table_beginscan(relation_of(&scan->node), snapshot_of(&scan->node));
}

static bool
has_gone_on(const ScanNode *scan)
{
	return scan->node.stats.produced - scan->produced_before >= SINGLE_TUPLES;
}

static bool
produce_row(HwcNode *node)
{
	ScanNode *scan = (ScanNode *) node;
	ExprContext *econtext = node->css.ss.ps.ps_ExprContext;

	start_reading(scan);
	while (!has_gone_on(scan))
	{
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(econtext);
		if ((econtext->ecxt_scantuple = hwc_heap_reader_next_tuple(&scan->reader)) == NULL)
			return false;
		node->stats.produced++;
		if (ExecQual(scan->filter, econtext))
			return ExecProject(scan->projection) != NULL;
		InstrCountFiltered1(node, 1);
	}
	scan->lazy_rows = SINGLE_TUPLES / 2;
	return false;
}

static void
decide_on_cache(ScanNode *scan)
{
	Relation table = relation_of(&scan->node);

	scan->table_pages = hwc_heap_reader_rest(&scan->reader).table_pages;
	if (!hwc_scan_plan(&scan->node)->may_use_cache ||
		!hwc_cache_admits(table, snapshot_of(&scan->node), scan->table_pages))
		scan->cache_use = CACHE_REFUSED;
	else
		scan->cache_use = hwc_force || hwc_cache_expects(table) ? CACHE_READ : CACHE_TOLD;
}

static HwcCacheReader *
cache_of(ScanNode *scan)
{
	HwcNode *node = &scan->node;
	MemoryContext caller = MemoryContextSwitchTo(node->css.ss.ps.state->es_query_cxt);

	if (scan->cache == NULL)
		scan->cache = hwc_cache_reader_create(
			(HwcCacheRequest){.table = relation_of(node),
							  .snapshot = snapshot_of(node),
							  .columns = hwc_stage_columns(&node->output),
							  .derived = scan->derived,
							  .heap = &scan->heap,
							  .feeds_batches = node->output.feeds_stage,
							  .has_filter = hwc_node_filter(node) != NIL,
							  .wants_locators = hwc_has_locator(node->outputs),
							  .fills_all = hwc_force,
							  .fill_page_ns = scan->fill_page_ns,
							  .page_counts = node->stats.sums});
	MemoryContextSwitchTo(caller);
	return scan->cache;
}

List *
hwc_scan_new_expressions(const HwcNode *node)
{
	const HwcDerivedColumns *derived = ((const ScanNode *) node)->derived;

	return derived ? derived->new_keys : NIL;
}

void
hwc_scan_limit_filling(HwcNode *node, double page_ns)
{
	((ScanNode *) node)->fill_page_ns = page_ns;
}

/* Under SERIALIZABLE, merely reading a page can cause an error, and the cache reads ahead. */
static bool
is_time_for_cache(const ScanNode *scan, bool eager)
{
	return hwc_heap_reader_is_between_pages(&scan->reader) && !scan->reader.finished &&
		   (eager || (!IsolationIsSerializable() &&
					  (hwc_force || scan->reader.pages >= PAGES_BEFORE_CACHE)));
}

static void
consider_cache(ScanNode *scan)
{
	if (scan->cache_use == CACHE_UNDECIDED)
		decide_on_cache(scan);
	if (scan->cache_use != CACHE_READ)
		return;
	if (scan->shared == NULL)
		hwc_cache_progress_init(&scan->progress, hwc_heap_reader_rest(&scan->reader), false);
	hwc_heap_reader_abandon(&scan->reader);
	hwc_cache_reader_start(cache_of(scan), scan->shared ? &scan->shared->progress : &scan->progress,
						   hwc_heap_reader_strategy(&scan->reader));
	scan->reads_cache = true;
}

static void
stop_reading(ScanNode *scan)
{
	if (scan->reads_cache)
		hwc_cache_reader_stop(scan->cache);
	scan->reads_cache = scan->looks_up = scan->pass_is_over = false;
	hwc_heap_reader_reset(&scan->reader);
	if (scan->look_ups)
		hwc_look_ups_reset(scan->look_ups);
}

static int64
pages_passed(const ScanNode *scan)
{
	const int64 *sums = scan->node.stats.sums;

	return sums[HWC_CACHED_PAGES] + sums[HWC_HEAP_PAGES] + sums[HWC_SKIPPED_PAGES];
}

/* Under SERIALIZABLE the pass has locked the table, and must find core's conflicts. */
static bool
may_look_up(ScanNode *scan)
{
	Relation table = relation_of(&scan->node);

	if (scan->cache_use == CACHE_UNDECIDED)
		decide_on_cache(scan);
	return hwc_scan_plan(&scan->node)->may_look_up && table->rd_rel->relhasindex &&
		   scan->table_pages >= MIN_PAGES_FOR_LOOK_UPS && !IsSystemRelation(table) &&
		   !IsolationIsSerializable();
}

static HwcHeapExtent
take_rest_of_pass(ScanNode *scan)
{
	if (scan->reads_cache)
		return hwc_cache_progress_take_rest(scan->shared ? &scan->shared->progress
														 : &scan->progress);
	if (scan->shared)
		return hwc_heap_reader_take_unassigned(&scan->reader);
	scan->pass_is_over = true;
	hwc_heap_reader_abandon(&scan->reader);
	return hwc_heap_reader_rest(&scan->reader);
}

static void
consider_look_ups(ScanNode *scan, bool eager)
{
	HwcPassProgress pass = {.pages = (double) (pages_passed(scan) - scan->pages_before),
							.processes = scan->shared ? scan->shared->processes : 1,
							.reads_cache = scan->reads_cache,
							.eager = eager};

	if (!scan->has_weighed_look_ups && may_look_up(scan))
		scan->look_ups = hwc_look_ups_create(&scan->node);
	scan->has_weighed_look_ups = true;
	pass.may_use_cache = scan->cache_use == CACHE_READ;

	if (scan->look_ups == NULL ||
		!(scan->reads_cache || scan->shared || hwc_heap_reader_is_between_pages(&scan->reader)) ||
		!hwc_look_ups_are_due(scan->look_ups, pass.pages, eager) ||
		!hwc_look_ups_search(scan->look_ups, pass))
		return;
	hwc_look_ups_take_over(scan->look_ups, take_rest_of_pass(scan));
	scan->looks_up = true;
}

static HwcBatch *
continue_pass(ScanNode *scan, int rows, int pages, bool eager)
{
	if (scan->reads_cache)
		return hwc_cache_reader_next(scan->cache, rows, eager);
	return hwc_heap_reader_next(&scan->reader, &scan->heap, rows, pages) ? &scan->heap.batch : NULL;
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	ScanNode *scan = (ScanNode *) node;
	int rows = eager ? HWC_BATCH_ROWS : scan->lazy_rows;
	int pages = eager ? HWC_MAX_PINNED_PAGES : scan->lazy_pages;
	HwcBatch *batch = NULL;

	if (node->output.program == NULL)
	{
		if (scan->reader.finished)
			return NULL;
		hwc_compile_as(scan->role, prepare_batches, scan);
	}
	start_reading(scan);

	/* Under SERIALIZABLE, merely reading a page can cause an error. */
	if (!IsolationIsSerializable())
		scan->lazy_pages = Min(scan->lazy_pages + 1, HWC_MAX_PINNED_PAGES);
	scan->lazy_rows = Min(4 * scan->lazy_rows, HWC_BATCH_ROWS);

	if (node->output.skipped)
		hwc_cache_reader_note_skipped(scan->cache);
	node->output.skipped = false;

	/* The processes of a parallel scan divide its pages in the way of the reader that they use. */
	if (!scan->reads_cache && scan->shared)
		consider_cache(scan);
	if (node->output.key_filters && !scan->looks_up && !scan->reader.finished)
		consider_look_ups(scan, eager);
	if (!scan->reads_cache && !scan->looks_up && is_time_for_cache(scan, eager))
		consider_cache(scan);

	if (!scan->pass_is_over)
		scan->pass_is_over = (batch = continue_pass(scan, rows, pages, eager)) == NULL;
	if (batch == NULL && scan->looks_up && hwc_look_ups_next(scan->look_ups, &scan->heap, rows))
		batch = &scan->heap.batch;
	if (batch == NULL)
	{
		stop_reading(scan);
		hwc_scratch_release(&scan->heap.scratch);
	}
	return batch;
}

static void
rescan(HwcNode *node)
{
	ScanNode *scan = (ScanNode *) node;

	/* The next scan is likely to be as long as this one was. */
	node->before_batches = scan->projection != NULL && !has_gone_on(scan) &&
						   !(scan->shared && scan->cache_use == CACHE_READ);
	scan->produced_before = node->stats.produced;
	scan->pages_before = pages_passed(scan);
	scan->lazy_rows = FIRST_LAZY_ROWS;
	scan->lazy_pages = 1;

	stop_reading(scan);
	if (scan->reader.scan)
		table_rescan(scan->reader.scan, NULL);
}

static void
end(HwcNode *node)
{
	ScanNode *scan = (ScanNode *) node;
	HwcNodeStats stats;
	int64 pages;

	stop_reading(scan);
	stats = hwc_node_total_stats(node);
	hwc_usage.cached_pages += stats.sums[HWC_CACHED_PAGES] + stats.sums[HWC_SKIPPED_PAGES];
	hwc_usage.heap_pages += stats.sums[HWC_HEAP_PAGES];
	pages = pages_passed(scan);
	if (scan->cache_use >= CACHE_TOLD && pages > 0 && node->output.program != NULL)
		hwc_cache_reader_conclude(cache_of(scan), Min((double) pages / scan->table_pages, 1),
								  scan->table_pages);
	if (scan->reader.scan)
		table_endscan(scan->reader.scan);
}

static void
explain_run(HwcNode *node, const HwcNodeStats *stats, ExplainState *es)
{
	ExplainPropertyInteger("Cached Pages", NULL, stats->sums[HWC_CACHED_PAGES], es);
	ExplainPropertyInteger("Heap Pages", NULL, stats->sums[HWC_HEAP_PAGES], es);
	ExplainPropertyInteger("Skipped Pages", NULL, stats->sums[HWC_SKIPPED_PAGES], es);
	hwc_look_ups_explain(stats, es);
}

static Size
shared_size(HwcNode *node, int nworkers)
{
	return MAXALIGN(sizeof(Shared)) +
		   table_parallelscan_estimate(relation_of(node), snapshot_of(node));
}

static void
join_scan(ScanNode *scan, Shared *shared)
{
	scan->shared = shared;
	scan->reader.scan = hwc_table_beginscan_parallel(relation_of(&scan->node), CORE_PART(shared));
}

static void
shared_attach(HwcNode *node, void *shared)
{
	ScanNode *scan = (ScanNode *) node;

	join_scan(scan, shared);
	scan->cache_use = scan->shared->cache_use;
	scan->table_pages = scan->shared->progress.extent.table_pages;
	node->before_batches &= scan->cache_use != CACHE_READ;
}

static void
shared_init(HwcNode *node, void *shared, dsm_segment *segment, int nworkers)
{
	ScanNode *scan = (ScanNode *) node;

	table_parallelscan_initialize(relation_of(node), CORE_PART(shared), snapshot_of(node));
	join_scan(scan, shared);
	decide_on_cache(scan);
	if (IsolationIsSerializable() && node->common.demand == HWC_DEMAND_SOME)
		scan->cache_use = CACHE_REFUSED;
	scan->shared->processes = nworkers + 1;
	scan->shared->cache_use = scan->cache_use;
	hwc_cache_progress_init(&scan->shared->progress, hwc_heap_reader_rest(&scan->reader), true);
	node->before_batches &= scan->cache_use != CACHE_READ;
}

static void
shared_reset(HwcNode *node, void *shared)
{
	HwcCacheProgress *progress = &((Shared *) shared)->progress;

	table_parallelscan_reinitialize(relation_of(node), CORE_PART(shared));
	hwc_cache_progress_init(progress, progress->extent, true);
}

const HwcNodeMethods hwc_scan_methods = {
	.size = sizeof(ScanNode),
	.begin = begin,
	.produce = produce,
	.produce_row = produce_row,
	.rescan = rescan,
	.end = end,
	.explain_run = explain_run,
	.shared_size = shared_size,
	.shared_init = shared_init,
	.shared_reset = shared_reset,
	.shared_attach = shared_attach,
};
