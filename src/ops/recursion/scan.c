/*
 * scan.c
 *	  HwcWorkTableScan: reads the working table of the HwcRecursiveUnion above it.
 */
#include "postgres.h"

#include "node/explain.h"
#include "ops/recursion/recursion.h"
#include "ops/recursion/work_table.h"

typedef struct ScanNode
{
	HwcNode node;
	const HwcIteration *iteration;
	HwcBatch batch;
} ScanNode;

static void
begin(HwcNode *node, int eflags)
{
	ScanNode *scan = (ScanNode *) node;
	const HwcWorkTableScanPlan *plan = node->data;
	Datum shared = node->css.ss.ps.state->es_param_exec_vals[plan->param].value;

	scan->iteration = (const HwcIteration *) DatumGetPointer(shared);
	scan->batch.columns = palloc(sizeof(HwcColumn) * scan->iteration->desc->natts);
	hwc_node_init_output(node, hwc_node_program(node, scan->iteration->desc, NULL), NULL);
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	ScanNode *scan = (ScanNode *) node;
	const HwcBatch *rows = hwc_work_table_read(scan->iteration->working);

	if (rows == NULL)
		return NULL;
	scan->batch.nrows = rows->nrows;
	memcpy(scan->batch.columns, rows->columns, sizeof(HwcColumn) * scan->iteration->desc->natts);
	return &scan->batch;
}

static void
rescan(HwcNode *node)
{
	hwc_work_table_rewind(((ScanNode *) node)->iteration->working);
}

static void
explain_plan(HwcNode *node, List *ancestors, ExplainState *es)
{
	ExplainPropertyText("CTE Name", strVal(((const HwcWorkTableScanPlan *) node->data)->name), es);
}

const HwcNodeMethods hwc_work_table_scan_methods = {
	.size = sizeof(ScanNode),
	.begin = begin,
	.produce = produce,
	.rescan = rescan,
	.explain_plan = explain_plan,
};
