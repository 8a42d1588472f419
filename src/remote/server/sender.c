/*
 * sender.c
 *	  HwcSend: feeds the batches of a query to a result writer.
 *
 * To the executor the node returns one row without columns per packet, so an
 * ordinary portal can hold the query between requests.  It reads lazily: the reader
 * may stop at any row, and an error must come after exactly the rows before it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "tcop/pquery.h"
#include "utils/timestamp.h"

#include "inspect/harm.h"
#include "node/input.h"
#include "ops/replace.h"
#include "remote/filter.h"
#include "remote/server/sender.h"

/* Rows that come slowly are sent after this long, however few. */
#define MAX_DELAY_MS 50

typedef struct Sender
{
	HwcNode node;
	HwcInput input;
	List *columns; /* Vars of the child */
	HwcBatch *batch;
	int next_row;
	HwcBatch one_row;
	bool filtered;

	/* The request that is being served */
	HwcResultWriter *writer;
	int rows;
	int bytes;
} Sender;

static void
begin(HwcNode *node, int eflags)
{
	Sender *sender = (Sender *) node;
	Plan *child = outerPlan(hwc_node_plan(node));
	ListCell *cell;

	foreach(cell, child->targetlist)
		if (!lfirst_node(TargetEntry, cell)->resjunk)
			sender->columns =
				lappend(sender->columns, makeVarFromTargetEntry(OUTER_VAR, lfirst(cell)));
	sender->one_row.nrows = 1;

	outerPlanState(node) = hwc_input_init_child(node, child, eflags);
	hwc_input_init(&sender->input, node, outerPlanState(node), NIL, sender->columns);
	hwc_stage_keep_forms(&sender->input.stage, NULL);
	sender->input.harmless = hwc_plan_is_harmless(IsA(child, Limit) ? outerPlan(child) : child);
	hwc_node_init_output(node, hwc_node_program(node, NULL, NULL), NULL);
}

/* Encodes some more rows.  False at the end. */
static bool
encode_rows(Sender *sender)
{
	if (sender->batch == NULL || sender->next_row == sender->batch->nrows)
	{
		sender->next_row = 0;
		if ((sender->batch = hwc_input_next(&sender->input, false)) == NULL)
			return false;
	}
	sender->next_row += hwc_result_writer_add(sender->writer, sender->batch, sender->next_row);
	return true;
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	Sender *sender = (Sender *) node;
	HwcResultWriter *writer = sender->writer;
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), MAX_DELAY_MS);
	uint64 first;

	if (writer == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_CURSOR_STATE),
				errmsg("only hwc_remote_fetch() can read this cursor"));
	first = writer->rows;
	do
	{
		if (!encode_rows(sender))
			return NULL;
	} while (writer->rows - first < (uint64) sender->rows && writer->packet->len < sender->bytes &&
			 GetCurrentTimestamp() < deadline);
	return &sender->one_row;
}

static void
rescan(HwcNode *node)
{
	elog(ERROR, "HwcSend cannot be rescanned");
}

static const HwcNodeMethods methods = {
	.size = sizeof(Sender),
	.begin = begin,
	.produce = produce,
	.rescan = rescan,
};

static const HwcOperator sender_operator = {
	.custom_scan = {"HwcSend", hwc_node_create},
	.totals = HWC_REMOTE_TOTALS,
	.methods = &methods,
};

void
hwc_sender_plan(PlannedStmt *statement)
{
	HwcPlace place = {.statement = statement, .demand = HWC_DEMAND_SOME, .all_used = true};

	statement->planTree =
		&hwc_make_node(&(Plan){.lefttree = statement->planTree}, &sender_operator, NULL, &place)
			 ->scan.plan;
}

bool
hwc_sender_run(Portal portal, HwcResultWriter *writer, int rows, int bytes)
{
	Sender *sender = (Sender *) portal->queryDesc->planstate;
	bool ended;

	sender->writer = writer;
	sender->rows = rows;
	sender->bytes = bytes;
	ended = PortalRunFetch(portal, FETCH_FORWARD, 1, None_Receiver) == 0;
	sender->writer = NULL;
	sender->node.stats.rows = (int64) writer->rows;
	return ended;
}

void
hwc_sender_filter(Portal portal, const HwcResultWriter *writer, StringInfo bytes)
{
	Sender *sender = (Sender *) portal->queryDesc->planstate;
	MemoryContext caller;
	HwcKeyFilter *filter;
	List *columns;
	List *keys = NIL;
	ListCell *cell;

	if (sender->filtered || (Size) bytes->len > get_hash_memory_limit())
		return;
	sender->filtered = true;

	caller = MemoryContextSwitchTo(portal->queryDesc->estate->es_query_cxt);
	filter = hwc_filter_read(bytes, writer->columns, writer->ncolumns, &columns);
	if (filter)
	{
		foreach(cell, columns)
			keys = lappend(keys, list_nth(sender->columns, lfirst_int(cell)));
		if (!hwc_input_push_filter(&sender->input, filter, keys))
			hwc_stage_add_key_filter(&sender->input.stage, filter, keys, false);
	}
	MemoryContextSwitchTo(caller);
}
