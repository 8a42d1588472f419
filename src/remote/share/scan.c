/*
 * scan.c
 *	  HwcInboxScan: takes the place of a Function Scan of hwc_remote_share().
 *
 * It also times the query around it for the coordinator's EXPLAIN.  From when the first such node
 * is read until it ends, the process's CPU time is divided by the phases that operators mark.
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "expr/sets/set_call.h"
#include "inspect/inspect.h"
#include "machine/clock.h"
#include "machine/phase.h"
#include "model/walk.h"
#include "ops/expand/expand.h"
#include "ops/replace.h"
#include "remote/share/reader.h"
#include "remote/share/relation.h"

typedef struct ShareScanPlan
{
	Oid function;
	int shuffle;
	int input;
	List *types; /* an OidList of the columns' */
	List *typmods;
} ShareScanPlan;

typedef struct ShareScan
{
	HwcNode node;
	TupleDesc desc;
	HwcShareReader *reader; /* NULL until it is first read */
	MemoryContextCallback on_reset;
} ShareScan;

/* The node that is timing its query, if any */
static struct
{
	ShareScan *scan;
	bool is_partitioning;
	int64 since;
	int64 earlier_spills;
} timer;

/* A node adds to these totals just before its children end. */
static int64
spills_so_far(void)
{
	return hwc_totals_of("join")->spills + hwc_totals_of("agg")->spills;
}

static void
charge_time(void)
{
	HwcShardUsage *usage = &timer.scan->reader->share->usage;
	int64 now = hwc_read_clock(CLOCK_THREAD_CPUTIME_ID);

	*(timer.is_partitioning ? &usage->partition_ns : &usage->build_probe_ns) += now - timer.since;
	timer.since = now;
}

static void
note_phase(HwcPhase phase)
{
	bool is_partitioning = phase == HWC_PHASE_HISTOGRAM || phase == HWC_PHASE_PARTITION;

	if (is_partitioning == timer.is_partitioning)
		return;
	charge_time();
	timer.is_partitioning = is_partitioning;
}

static void
stop_timing(void *scan)
{
	if (timer.scan != scan)
		return;
	timer.scan = NULL;
	if (hwc_phase_hook == note_phase)
		hwc_phase_hook = NULL;
}

static void
start_timing(ShareScan *scan)
{
	if (hwc_phase_hook != NULL)
		return;
	scan->on_reset = (MemoryContextCallback){.func = stop_timing, .arg = scan};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &scan->on_reset);
	timer.scan = scan;
	timer.is_partitioning = true;
	timer.since = hwc_read_clock(CLOCK_THREAD_CPUTIME_ID);
	timer.earlier_spills = spills_so_far();
	hwc_phase_hook = note_phase;
}

static void
begin(HwcNode *node, int eflags)
{
	ShareScan *scan = (ShareScan *) node;
	const ShareScanPlan *plan = node->data;
	AclResult permission = hwc_function_aclcheck(plan->function, GetUserId());

	if (permission != ACLCHECK_OK)
		aclcheck_error(permission, OBJECT_FUNCTION, get_func_name(plan->function));
	scan->desc = CreateTemplateTupleDesc(list_length(plan->types));
	for (int c = 0; c < scan->desc->natts; c++)
		TupleDescInitEntry(scan->desc, (AttrNumber) (c + 1), psprintf("c%d", c + 1),
						   list_nth_oid(plan->types, c), list_nth_int(plan->typmods, c), 0);
	TupleDescFinalize(scan->desc);
	hwc_node_init_output(node, hwc_node_program(node, scan->desc, NULL), NULL);
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	ShareScan *scan = (ShareScan *) node;
	const ShareScanPlan *plan = node->data;

	if (scan->reader == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(node->css.ss.ps.state->es_query_cxt);

		scan->reader = hwc_share_reader_create(plan->shuffle, plan->input, scan->desc);
		start_timing(scan);
		MemoryContextSwitchTo(caller);
	}
	return hwc_share_reader_next(scan->reader);
}

static void
rescan(HwcNode *node)
{
	ShareScan *scan = (ShareScan *) node;

	if (scan->reader)
		hwc_share_reader_rewind(scan->reader);
}

static void
end(HwcNode *node)
{
	if (timer.scan != (ShareScan *) node)
		return;
	charge_time();
	timer.scan->reader->share->usage.spills += spills_so_far() - timer.earlier_spills;
	stop_timing(node);
}

static bool
is_share_scan(const Plan *plan)
{
	const FunctionScan *scan = (const FunctionScan *) plan;
	HwcShareCall call;

	return IsA(plan, FunctionScan) && !scan->funcordinality &&
		   hwc_is_share_call(scan->functions, &call);
}

static const HwcOperator share_scan_operator;

/* It is always faster than core's node, which first copies all rows into tuples. */
static Plan *
take_over(Plan *plan, const HwcPlace *place)
{
	Node *expressions = (Node *) list_make2(plan->targetlist, plan->qual);
	const FunctionScan *scan = (const FunctionScan *) plan;
	const RangeTblFunction *function;
	HwcShareCall call;
	CustomScan *node;

	if (!is_share_scan(plan) || !hwc_is_share_call(scan->functions, &call) ||
		place->cursor_reaches || hwc_effects_refusal(plan, place->effects) != NULL ||
		hwc_uses_special_columns(expressions) || hwc_uses_record(expressions))
		return NULL;
	function = linitial(scan->functions);
	node = hwc_make_node(plan, &share_scan_operator,
						 &(ShareScanPlan){.function = call.function,
										  .shuffle = call.shuffle,
										  .input = call.input,
										  .types = function->funccoltypes,
										  .typmods = function->funccoltypmods},
						 place);
	node->custom_relids = bms_make_singleton((int) scan->scan.scanrelid);
	return &node->scan.plan;
}

static void
predict(HwcWork *work)
{
	const ShareScanPlan *plan = work->data;
	double examined = hwc_predict_examined(work);

	hwc_formula_execute(work->formula, examined * list_length(plan->types), "values decoded",
						HWC_FIG_BATCH_COLUMN);
	hwc_predict_output(work, examined);
}

static const HwcNodeMethods methods = {
	.size = sizeof(ShareScan),
	.begin = begin,
	.produce = produce,
	.rescan = rescan,
	.end = end,
};

static const HwcPlanField fields[] = {
	HWC_SCALAR_FIELD(ShareScanPlan, function), HWC_SCALAR_FIELD(ShareScanPlan, shuffle),
	HWC_SCALAR_FIELD(ShareScanPlan, input),	   HWC_NODE_FIELD(ShareScanPlan, types),
	HWC_NODE_FIELD(ShareScanPlan, typmods),	   HWC_END_OF_FIELDS,
};

static const HwcOperator share_scan_operator = {
	.custom_scan = {"HwcInboxScan", hwc_node_create},
	.totals = HWC_REMOTE_TOTALS,
	.methods = &methods,
	.fields = fields,
	.data_size = sizeof(ShareScanPlan),
	.take_over = take_over,
	.predict = predict,
	.is_indivisible = true,
};

void
hwc_share_scan_init(void)
{
	hwc_register_operator(&share_scan_operator);
	hwc_function_scan_is_taken = is_share_scan;
}
