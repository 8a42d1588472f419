/*
 * exec.c
 *	  HwcAdaptiveScan: chooses one of its children, and passes that one's batches on.
 *
 * The children of a parallel scan divide the rows in different ways.  So the first process that
 * reaches a choice makes it for all.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "storage/spin.h"

#include "node/explain.h"
#include "node/input.h"
#include "ops/adaptive_scan/adaptive_scan.h"
#include "ops/scan/scan.h"

typedef enum Way
{
	BY_INDEX,
	BY_PASS,
	UNDECIDED
} Way;

/* The operator's sums in HwcNodeStats: how often each way was chosen, and then this */
#define STAT_ENTRIES UNDECIDED

typedef struct Shared
{
	slock_t lock;
	bool has_choice;
	HwcScanChoice choice;
} Shared;

typedef struct AdaptiveNode
{
	HwcNode node;
	HwcInput inputs[UNDECIDED];
	HwcScanChooser *chooser;
	Way way;
	Shared *shared;
} AdaptiveNode;

static void
init_input(AdaptiveNode *scan, Way way, PlanState *child, const Bitmapset *used)
{
	HwcInput *input = &scan->inputs[way];
	List *outputs = NIL;
	ListCell *cell;

	foreach(cell, child->plan->targetlist)
		outputs = lappend(outputs, bms_is_member(foreach_current_index(cell), used)
									   ? makeVarFromTargetEntry(
											 way == BY_PASS ? INNER_VAR : OUTER_VAR, lfirst(cell))
									   : NULL);
	hwc_input_init(input, &scan->node, child, NIL, outputs);
	hwc_stage_precede_stage(&input->stage);
	input->harmless = hwc_adaptive_scan_plan(&scan->node)->harmless;
}

static void
begin(HwcNode *node, int eflags)
{
	AdaptiveNode *scan = (AdaptiveNode *) node;
	HwcProgram *program;
	Bitmapset *used;

	outerPlanState(node) = hwc_input_init_child(node, outerPlan(hwc_node_plan(node)), eflags);
	innerPlanState(node) = hwc_input_init_child(node, innerPlan(hwc_node_plan(node)), eflags);
	program = hwc_node_program(node, ExecGetResultType(outerPlanState(node)), NULL);
	used = hwc_program_columns(program, (Node *) hwc_node_output_exprs(node));
	init_input(scan, BY_INDEX, outerPlanState(node), used);
	init_input(scan, BY_PASS, innerPlanState(node), used);
	hwc_node_init_output(node, program, NULL);
	scan->way = UNDECIDED;
	if (!(eflags & EXEC_FLAG_EXPLAIN_ONLY))
		scan->chooser = hwc_scan_chooser_create(node);
}

/* Returns false if another process has been first, and then replaces the choice with that one's. */
static bool
agree_on(Shared *shared, HwcScanChoice *choice)
{
	bool is_first;

	SpinLockAcquire(&shared->lock);
	is_first = !shared->has_choice;
	if (is_first)
		shared->choice = *choice;
	shared->has_choice = true;
	*choice = shared->choice;
	SpinLockRelease(&shared->lock);
	return is_first;
}

static Way
choose(AdaptiveNode *scan)
{
	Shared *shared = scan->shared;
	HwcScanChoice choice = {0};

	/* A stale look at the flag only costs a needless count. */
	if (shared == NULL || !shared->has_choice)
		choice = hwc_scan_chooser_choose(scan->chooser);
	if (shared == NULL || agree_on(shared, &choice))
	{
		scan->node.stats.sums[choice.is_pass ? BY_PASS : BY_INDEX]++;
		scan->node.stats.sums[STAT_ENTRIES] += choice.entries;
	}
	if (!choice.is_pass)
		return BY_INDEX;
	hwc_scan_limit_filling(hwc_node_of(innerPlanState(scan)), choice.fill_page_ns);
	return BY_PASS;
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	AdaptiveNode *scan = (AdaptiveNode *) node;

	if (scan->way == UNDECIDED)
		scan->way = choose(scan);
	return hwc_input_next(&scan->inputs[scan->way], eager);
}

static bool
pass_filter_on(HwcNode *node, struct HwcKeyFilter *filter, List *keys)
{
	for (Way way = BY_INDEX; way < UNDECIDED; way++)
		hwc_input_pass_filter(&((AdaptiveNode *) node)->inputs[way], filter, keys);
	return true;
}

static void
rescan(HwcNode *node)
{
	AdaptiveNode *scan = (AdaptiveNode *) node;

	if (scan->way != UNDECIDED)
		hwc_input_rescan(&scan->inputs[scan->way]);
	scan->way = UNDECIDED;
}

static void
end(HwcNode *node)
{
	AdaptiveNode *scan = (AdaptiveNode *) node;

	if (scan->chooser)
		hwc_scan_chooser_end(scan->chooser);
}

static void
explain_run(HwcNode *node, const HwcNodeStats *stats, ExplainState *es)
{
	const int64 *sums = stats->sums;
	const char *way = sums[BY_PASS] == 0	? "the index"
					  : sums[BY_INDEX] == 0 ? "a pass"
											: "either way in turn";

	ExplainPropertyText("Run-Time Choice",
						psprintf("%s, after counting %s in the index", way,
								 hwc_explain_count(sums[STAT_ENTRIES], "row")),
						es);
}

static Size
shared_size(HwcNode *node, int nworkers)
{
	return sizeof(Shared);
}

static void
shared_attach(HwcNode *node, void *shared)
{
	((AdaptiveNode *) node)->shared = shared;
}

static void
shared_init(HwcNode *node, void *shared, dsm_segment *segment, int nworkers)
{
	SpinLockInit(&((Shared *) shared)->lock);
	((Shared *) shared)->has_choice = false;
	shared_attach(node, shared);
}

static void
shared_reset(HwcNode *node, void *shared)
{
	((Shared *) shared)->has_choice = false;
}

const HwcNodeMethods hwc_adaptive_scan_methods = {
	.size = sizeof(AdaptiveNode),
	.begin = begin,
	.produce = produce,
	.pass_filter_on = pass_filter_on,
	.rescan = rescan,
	.end = end,
	.explain_run = explain_run,
	.shared_size = shared_size,
	.shared_init = shared_init,
	.shared_reset = shared_reset,
	.shared_attach = shared_attach,
};
