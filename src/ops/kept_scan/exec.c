/*
 * exec.c
 *	  HwcKeptScan: serves restarts by searching rows that it has kept, once that pays.
 *
 * At first each restart is a pass over a child, as in core.  When the passes have taken as long as
 * keeping the source's rows would, the node keeps them, and searches them from then on.  Either way
 * it gets rows in the source's order, and applies its whole filter to them.  So each condition sees
 * some of the rows that it would in core, and no other.
 *
 * A change of one of the source's own parameters drops the rows, and the count starts anew.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"

#include "machine/clock.h"
#include "machine/figures.h"
#include "node/explain.h"
#include "ops/kept_scan/finder.h"
#include "ops/kept_scan/kept_scan.h"
#include "settings.h"

/* Setting up the search, and each search, take about as long as keeping so many rows. */
#define SETUP_ROWS 500
#define SEARCH_ROWS 16

/* Nobody can tell from fewer that the node is restarted again and again. */
#define MIN_PASSES 2

/* A source of unknown size that no pass has finished is tried for this part of the passes' time. */
#define TRIAL_SHARE 8

#define FOUND_AT_ONCE 16

enum
{
	STAT_PASSES,
	STAT_SEARCHES,
	STAT_KEPT_ROWS,
	STAT_TOO_LARGE
};

typedef enum Phase
{
	RESTARTED,
	PASSING,
	SEARCHING,
	FINISHED
} Phase;

/* What has been learnt since the source's parameters last changed. */
typedef struct History
{
	int64 passes;
	int64 spent_ns;
	int64 retry_ns; /* no attempt to keep the rows before this much is spent */
	bool has_finished_pass;
	bool is_kept;
} History;

typedef struct KeptScan
{
	HwcNode node;
	Oid role; /* that started the executor */
	int ncolumns;
	double row_ns; /* to keep a row */
	Phase phase;
	History history;
	int timing;		 /* how many passes the current one stands for */
	int64 clock;	 /* up to which the current pass has been counted */
	int64 pass_rows; /* that it has returned */

	HwcInput source;
	HwcInput direct;   /* the inner child, for batches */
	HwcFinder *finder; /* made on demand */

	/* For batches */
	HwcBatch batch;
	HwcScratch scratch;
	int lazy_rows;

	/* For single rows: what is left of the source's batch or of the finder's rows */
	const HwcBatch *passing;
	char *found[FOUND_AT_ONCE];
	const HwcRowLayout *layout;
	int next;
	int end;
	TupleTableSlot *candidate;
	ExprState *filter;
	ExprState *pass_filter;
	ProjectionInfo *projection;
} KeptScan;

static void
init_input(KeptScan *scan, HwcInput *input, PlanState *child, int varno)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, child->plan->targetlist)
		columns = lappend(columns, makeVarFromTargetEntry(varno, lfirst(cell)));
	hwc_input_init(input, &scan->node, child, NIL, columns);
	input->harmless = hwc_kept_scan_plan(&scan->node)->harmless;
}

static void
prepare_batches(void *argument)
{
	KeptScan *scan = argument;
	HwcNode *node = &scan->node;
	MemoryContext caller = MemoryContextSwitchTo(node->css.ss.ps.state->es_query_cxt);
	TupleDesc desc = ExecGetResultType(outerPlanState(node));

	if (innerPlanState(node) != NULL)
		init_input(scan, &scan->direct, innerPlanState(node), INNER_VAR);
	hwc_node_init_output(node, hwc_node_program(node, desc, NULL), NULL);
	scan->batch.columns = palloc(sizeof(HwcColumn) * scan->ncolumns);
	hwc_scratch_init(&scan->scratch);
	MemoryContextSwitchTo(caller);
}

/* The expressions get no parent node, which keeps the JIT from compiling them. */
static void
prepare_rows(KeptScan *scan)
{
	HwcNode *node = &scan->node;
	PlanState *state = &node->css.ss.ps;

	scan->candidate = ExecInitExtraTupleSlot(state->state, ExecGetResultType(outerPlanState(node)),
											 &TTSOpsVirtual);
	ExecStoreAllNullTuple(scan->candidate);
	scan->filter = ExecInitQual(hwc_node_filter(node), NULL);
	scan->pass_filter = ExecInitQual(hwc_kept_scan_plan(node)->pass_filter, NULL);
	scan->projection = ExecBuildProjectionInfo(hwc_node_plan(node)->custom_scan_tlist,
											   state->ps_ExprContext, node->slot, NULL, NULL);
	node->before_batches = true;
}

static void
begin(HwcNode *node, int eflags)
{
	KeptScan *scan = (KeptScan *) node;
	Plan *plan = node->css.ss.ps.plan;

	/* A function scan that is told so keeps its rows for the next pass. */
	int flags = (eflags & ~(EXEC_FLAG_BACKWARD | EXEC_FLAG_MARK)) | EXEC_FLAG_REWIND;

	scan->role = GetUserId();
	scan->row_ns = hwc_figures()->values[HWC_FIG_STORE_ROW];
	scan->ncolumns = list_length(outerPlan(plan)->targetlist);
	outerPlanState(node) = ExecInitNode(outerPlan(plan), node->css.ss.ps.state, flags);
	innerPlanState(node) = hwc_input_init_child(node, innerPlan(plan), eflags);
	init_input(scan, &scan->source, outerPlanState(node), OUTER_VAR);
	if (hwc_kept_scan_plan(node)->gives_rows)
		prepare_rows(scan);
	else
		prepare_batches(scan);
}

static bool
is_time_to_keep(const KeptScan *scan)
{
	const HwcKeptScanPlan *plan = hwc_kept_scan_plan(&scan->node);
	const History *history = &scan->history;
	double cost_ns;

	/* Under SERIALIZABLE, merely reading a row can cause an error. */
	if (history->passes == 0 || history->spent_ns < history->retry_ns ||
		!(history->has_finished_pass || (plan->harmless && !IsolationIsSerializable())))
		return false;
	cost_ns =
		(plan->table_rows + SETUP_ROWS + (double) history->passes * SEARCH_ROWS) * scan->row_ns;
	return hwc_force || (history->passes >= MIN_PASSES && (double) history->spent_ns >= cost_ns);
}

static void
create_finder(void *argument)
{
	KeptScan *scan = argument;

	scan->finder = hwc_finder_create(&scan->node);
}

static void
keep_rows(KeptScan *scan)
{
	HwcNode *node = &scan->node;
	History *history = &scan->history;
	MemoryContext caller = MemoryContextSwitchTo(node->css.ss.ps.state->es_query_cxt);
	bool is_trial =
		!hwc_force && !history->has_finished_pass && hwc_kept_scan_plan(node)->table_rows == 0;
	HwcKeeping outcome;

	if (scan->finder == NULL)
		hwc_compile_as(scan->role, create_finder, scan);
	outcome =
		hwc_finder_keep(scan->finder, &scan->source,
						is_trial ? hwc_now() + history->spent_ns / TRIAL_SHARE : PG_INT64_MAX);
	MemoryContextSwitchTo(caller);

	history->is_kept = outcome == HWC_KEPT_IN_MEMORY || outcome == HWC_KEPT_ON_DISK;
	history->retry_ns = outcome == HWC_KEEPING_TOO_LARGE ? PG_INT64_MAX : 2 * history->spent_ns;
	node->stats.sums[STAT_KEPT_ROWS] += hwc_finder_rows(scan->finder);
	node->stats.sums[STAT_TOO_LARGE] += outcome == HWC_KEEPING_TOO_LARGE;
	if (!history->is_kept)
		hwc_input_rescan(&scan->source);
}

/* Chooses how to serve a restart. */
static void
start(KeptScan *scan, bool eager)
{
	if (!scan->history.is_kept && is_time_to_keep(scan))
		keep_rows(scan);
	scan->next = scan->end = 0;
	scan->lazy_rows = FOUND_AT_ONCE;
	if (scan->history.is_kept)
	{
		scan->phase = SEARCHING;
		scan->node.stats.sums[STAT_SEARCHES]++;
		hwc_finder_seek(scan->finder, eager);
		return;
	}
	scan->phase = PASSING;
	scan->node.stats.sums[STAT_PASSES]++;
	scan->history.passes++;
	scan->pass_rows = 0;
	scan->timing = hwc_sampling_weight(scan->history.passes);
	if (scan->timing > 0)
		scan->clock = hwc_now();
}

/*
 * Reading the clock only when the rows have doubled misses at most half of a pass that is stopped.
 */
static inline void
count_pass(KeptScan *scan, int rows)
{
	int64 before = scan->pass_rows;

	scan->pass_rows += rows;
	if (scan->timing > 0 && (rows == 0 || (before ^ scan->pass_rows) > before))
	{
		int64 now = hwc_now();

		scan->history.spent_ns += scan->timing * (now - scan->clock);
		scan->clock = now;
	}
	scan->history.has_finished_pass |= rows == 0;
}

static HwcBatch *
next_of_pass(KeptScan *scan, bool eager)
{
	HwcBatch *batch = hwc_input_next(innerPlanState(scan) ? &scan->direct : &scan->source, eager);

	count_pass(scan, batch ? batch->nrows : 0);
	return batch;
}

static HwcBatch *
next_of_search(KeptScan *scan, bool eager)
{
	char *rows[HWC_BATCH_ROWS];
	int most = eager ? HWC_BATCH_ROWS : scan->lazy_rows;

	scan->lazy_rows = Min(4 * scan->lazy_rows, HWC_BATCH_ROWS);
	scan->batch.nrows = hwc_finder_next(scan->finder, most, rows, &scan->layout);
	if (scan->batch.nrows == 0)
		return NULL;
	hwc_scratch_reset(&scan->scratch);
	for (int c = 0; c < scan->ncolumns; c++)
		scan->batch.columns[c] =
			hwc_rows_decode(scan->layout, c, rows, scan->batch.nrows, &scan->scratch);
	return &scan->batch;
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	KeptScan *scan = (KeptScan *) node;

	if (scan->phase == FINISHED)
		return NULL;
	if (node->output.program == NULL)
		hwc_compile_as(scan->role, prepare_batches, scan);
	if (scan->phase == RESTARTED)
		start(scan, eager);
	return scan->phase == PASSING ? next_of_pass(scan, eager) : next_of_search(scan, eager);
}

static TupleTableSlot *
next_found_row(KeptScan *scan)
{
	TupleTableSlot *slot = scan->candidate;

	if (scan->next == scan->end)
	{
		scan->next = 0;
		scan->end = hwc_finder_next(scan->finder, FOUND_AT_ONCE, scan->found, &scan->layout);
		if (scan->end == 0)
			return NULL;
	}
	for (int c = 0; c < scan->ncolumns; c++)
		slot->tts_values[c] =
			hwc_row_value(scan->layout, c, scan->found[scan->next], &slot->tts_isnull[c]);
	scan->next++;
	return slot;
}

static TupleTableSlot *
next_source_row(KeptScan *scan)
{
	TupleTableSlot *slot = scan->candidate;

	if (scan->next == scan->end)
	{
		scan->passing = next_of_pass(scan, hwc_kept_scan_plan(&scan->node)->is_read_whole);
		if (scan->passing == NULL)
			return NULL;
		scan->next = 0;
		scan->end = scan->passing->nrows;
	}
	for (int c = 0; c < scan->ncolumns; c++)
	{
		slot->tts_values[c] = scan->passing->columns[c].values[scan->next];
		slot->tts_isnull[c] = hwc_is_null(&scan->passing->columns[c], scan->next);
	}
	scan->next++;
	return slot;
}

static TupleTableSlot *
next_direct_row(KeptScan *scan)
{
	TupleTableSlot *slot = ExecProcNode(innerPlanState(scan));

	count_pass(scan, !TupIsNull(slot));
	return TupIsNull(slot) ? NULL : slot;
}

static bool
produce_row(HwcNode *node)
{
	KeptScan *scan = (KeptScan *) node;
	ExprContext *econtext = node->css.ss.ps.ps_ExprContext;

	if (scan->phase == RESTARTED)
		start(scan, hwc_kept_scan_plan(node)->is_read_whole);
	for (;;)
	{
		ResetExprContext(econtext);
		if (scan->phase == SEARCHING)
			econtext->ecxt_outertuple = next_found_row(scan);
		else
			econtext->ecxt_outertuple =
				innerPlanState(node) ? next_direct_row(scan) : next_source_row(scan);
		if (econtext->ecxt_outertuple == NULL)
			break;
		node->stats.produced++;
		if (ExecQual(scan->phase == SEARCHING ? scan->filter : scan->pass_filter, econtext))
			return ExecProject(scan->projection) != NULL;
		InstrCountFiltered1(node, 1);
		CHECK_FOR_INTERRUPTS();
	}
	scan->phase = FINISHED;
	return false;
}

static void
rescan(HwcNode *node)
{
	KeptScan *scan = (KeptScan *) node;
	PlanState *direct = innerPlanState(node);
	bool source_has_changed = outerPlanState(node)->chgParam != NULL;

	scan->phase = RESTARTED;
	node->before_batches = node->output.program == NULL;
	if (source_has_changed)
	{
		if (scan->history.is_kept)
			hwc_finder_clear(scan->finder);
		scan->history = (History){0};
	}
	if (scan->history.is_kept)
		return;

	if (direct == NULL || source_has_changed)
		hwc_input_rescan(&scan->source);

	/* The source may not be read for a while, and its next change has to be told from this one. */
	if (source_has_changed)
		ExecReScan(outerPlanState(node));
	if (scan->direct.child != NULL)
		hwc_input_rescan(&scan->direct);
	else if (direct != NULL && direct->chgParam == NULL)
		ExecReScan(direct);
}

static void
end(HwcNode *node)
{
	KeptScan *scan = (KeptScan *) node;

	if (scan->finder != NULL)
		hwc_finder_clear(scan->finder);
}

static const char *
describe_choice(const int64 *sums)
{
	long long passes = sums[STAT_PASSES];

	if (sums[STAT_SEARCHES] > 0)
		return psprintf("%lld searches among %lld kept rows after %lld %s, which had cost as much",
						(long long) sums[STAT_SEARCHES], (long long) sums[STAT_KEPT_ROWS], passes,
						passes == 1 ? "pass" : "passes");
	if (sums[STAT_TOO_LARGE] > 0)
		return "a pass for each restart, since the rows do not fit in memory";
	return "a pass for each restart, since keeping the rows would not have paid";
}

static void
explain_run(HwcNode *node, const HwcNodeStats *stats, ExplainState *es)
{
	ExplainPropertyText("Run-Time Choice", describe_choice(stats->sums), es);
	if (stats->sums[STAT_SEARCHES] > 0)
		hwc_explain_resources(stats, es);
}

const HwcNodeMethods hwc_kept_scan_methods = {
	.size = sizeof(KeptScan),
	.begin = begin,
	.produce = produce,
	.produce_row = produce_row,
	.rescan = rescan,
	.end = end,
	.explain_run = explain_run,
};
