/*
 * source.c
 *	  Plans and runs the sources of a shuffle, under HwcFeed, which hands each batch to a function.
 *
 * They run with the caller's rights and snapshot, but as of the command that the setup gives.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "tcop/tcopprot.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "node/input.h"
#include "ops/replace.h"
#include "plan/planner.h"
#include "remote/server/serve.h"
#include "remote/share/source.h"

typedef struct Feed
{
	HwcNode node;
	HwcInput input;
	HwcConsumer consume;
	void *argument;
} Feed;

/* Keeps the batches that it passes on. */
typedef struct Keeper
{
	HwcSpool *spool;
	HwcConsumer consume;
	void *argument;
} Keeper;

static void
begin(HwcNode *node, int eflags)
{
	Feed *feed = (Feed *) node;
	Plan *child = outerPlan(hwc_node_plan(node));
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, child->targetlist)
		if (!lfirst_node(TargetEntry, cell)->resjunk)
			columns = lappend(columns, makeVarFromTargetEntry(OUTER_VAR, lfirst(cell)));
	outerPlanState(node) = hwc_input_init_child(node, child, eflags);
	hwc_input_init(&feed->input, node, outerPlanState(node), NIL, columns);
	hwc_stage_keep_forms(&feed->input.stage, NULL);
	hwc_node_init_output(node, hwc_node_program(node, NULL, NULL), NULL);
}

static HwcBatch *
produce(HwcNode *node, bool eager)
{
	Feed *feed = (Feed *) node;
	const HwcBatch *batch;

	while ((batch = hwc_input_next(&feed->input, true)) != NULL)
	{
		node->stats.rows += batch->nrows;
		feed->consume(feed->argument, batch);
	}
	return NULL;
}

static void
rescan(HwcNode *node)
{
	elog(ERROR, "HwcFeed cannot be rescanned");
}

static const HwcNodeMethods methods = {
	.size = sizeof(Feed),
	.begin = begin,
	.produce = produce,
	.rescan = rescan,
};

static const HwcOperator feed_operator = {
	.custom_scan = {"HwcFeed", hwc_node_create},
	.totals = HWC_REMOTE_TOTALS,
	.methods = &methods,
};

/*
 * A foreign table may declare another type than its remote column has.  The value that counts is
 * the one that the coordinator would have read from its text.
 */
static Expr *
as_type(Expr *column, HwcColumnType type)
{
	HwcColumnType own = {.typmod = exprTypmod((Node *) column)};
	CoerceViaIO *conversion;

	own.type = getBaseTypeAndTypmod(exprType((Node *) column), &own.typmod);
	if (hwc_type_fits_in(own, type))
		return column;
	conversion = makeNode(CoerceViaIO);
	conversion->arg = column;
	conversion->resulttype = type.type;
	conversion->resultcollid = get_typcollation(type.type);
	conversion->coerceformat = COERCE_EXPLICIT_CAST;
	conversion->location = -1;
	return (Expr *) coerce_to_target_type(NULL, (Node *) conversion, type.type, type.type,
										  type.typmod, COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST,
										  -1);
}

static Query *
analyze_source(const char *sql, const HwcInputSetup *setup)
{
	Query *query = hwc_analyze_select(psprintf("SELECT * FROM (%s\n) source", sql));
	ListCell *cell;

	/* The text could have closed the parenthesis, and gone on with clauses that name columns. */
	if (list_length(query->targetList) < setup->ncolumns || query->setOperations ||
		query->sortClause || query->groupClause || query->windowClause || query->rowMarks)
		ereport(ERROR, errcode(ERRCODE_INVALID_CURSOR_DEFINITION),
				errmsg("a query does not return the columns of its exchange"));
	query->targetList = list_truncate(query->targetList, setup->ncolumns);
	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst(cell);

		hwc_message_require(!entry->resjunk);
		entry->expr = as_type(entry->expr, setup->types[foreach_current_index(cell)]);
	}
	return query;
}

static Query *
with_keys_only(Query *whole, const HwcInputSetup *setup)
{
	Query *query = copyObject(whole);
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		TargetEntry *entry = lfirst(cell);
		Node *expr = (Node *) entry->expr;

		if (!list_member_int(setup->keys, foreach_current_index(cell)))
			entry->expr = (Expr *) makeNullConst(exprType(expr), -1, exprCollation(expr));
	}
	return query;
}

static PlannedStmt *
plan_source(Query *query, const char *sql)
{
	return hwc_plan_query(copyObject(query), sql, CURSOR_OPT_NO_SCROLL | HWC_CURSOR_OPT_BATCHES,
						  NULL);
}

static void
run_plan(PlannedStmt *statement, const char *sql, HwcConsumer consume, void *argument)
{
	HwcPlace place = {.statement = statement, .demand = HWC_DEMAND_ALL, .all_used = true};
	QueryDesc *query;

	statement->planTree =
		&hwc_make_node(&(Plan){.lefttree = statement->planTree}, &feed_operator, NULL, &place)
			 ->scan.plan;
	query = CreateQueryDesc(statement, sql, GetActiveSnapshot(), InvalidSnapshot, None_Receiver,
							NULL, NULL, 0);
	ExecutorStart(query, 0);
	((Feed *) query->planstate)->consume = consume;
	((Feed *) query->planstate)->argument = argument;
	ExecutorRun(HWC_EXECUTOR_RUN_ALL(query));
	ExecutorFinish(query);
	ExecutorEnd(query);
	FreeQueryDesc(query);
}

/* A filter is worth evaluating again only to spare its rows the disk. */
static bool
is_plain_scan(const Plan *plan, bool may_filter)
{
	ListCell *cell;

	check_stack_depth();
	if (!IsA(plan, Append))
		return hwc_kind_of(plan) == T_SeqScan &&
			   (may_filter ||
				(hwc_is_batched(plan) ? hwc_common_plan(plan).filter : plan->qual) == NIL);
	foreach(cell, ((const Append *) plan)->appendplans)
		if (!is_plain_scan(lfirst(cell), may_filter))
			return false;
	return true;
}

static bool
is_cheap_to_repeat(const Query *query, const PlannedStmt *statement, Size memory)
{
	const Plan *plan = statement->planTree;

	return statement->subplans == NIL && !contain_volatile_functions((Node *) query) &&
		   is_plain_scan(plan, plan->plan_rows * plan->plan_width > (double) memory);
}

static void
keep(void *argument, const HwcBatch *batch)
{
	Keeper *keeper = argument;
	ResourceOwner caller = hwc_share_enter();

	hwc_spool_append(keeper->spool, batch->columns, batch->nrows);
	hwc_share_leave(caller);
	keeper->consume(keeper->argument, batch);
}

static void
read_kept(HwcSpool *spool, HwcConsumer consume, void *argument)
{
	HwcSpoolCursor *cursor = MemoryContextAlloc(spool->owner, sizeof(HwcSpoolCursor));

	hwc_spool_add_cursor(spool, cursor);
	while (cursor->end < spool->nrows)
	{
		hwc_spool_seek(spool, cursor, cursor->end);
		consume(argument, &(HwcBatch){.nrows = (int) (cursor->end - cursor->first),
									  .columns = cursor->columns});
	}
	hwc_spool_remove_cursor(spool, cursor);
}

void
hwc_sources_read_keys(HwcShuffleShare *share, int input, HwcConsumer consume, void *argument)
{
	const HwcInputSetup *setup = &share->setup.inputs[input];
	HwcShareInput *sources = &share->inputs[input];
	Keeper keeper = {.spool = &sources->kept, .consume = consume, .argument = argument};
	ListCell *cell;

	read_kept(&sources->kept, consume, argument);
	foreach(cell, sources->queries)
	{
		const char *sql = lfirst(cell);
		Query *query = analyze_source(sql, setup);
		PlannedStmt *statement = plan_source(query, sql);

		if (is_cheap_to_repeat(query, statement, hwc_share_memory_limit(share)))
			run_plan(plan_source(with_keys_only(query, setup), sql), sql, consume, argument);
		else
		{
			run_plan(statement, sql, keep, &keeper);
			sources->queries = foreach_delete_current(sources->queries, cell);
		}
	}
}

void
hwc_sources_read_rows(HwcShuffleShare *share, int input, HwcConsumer consume, void *argument)
{
	HwcShareInput *sources = &share->inputs[input];
	ListCell *cell;

	read_kept(&sources->kept, consume, argument);
	share->usage.disk_bytes += sources->kept.disk_bytes;
	hwc_spool_clear(&sources->kept);
	MemoryContextReset(sources->kept.context);
	foreach(cell, sources->queries)
	{
		const char *sql = lfirst(cell);

		run_plan(plan_source(analyze_source(sql, &share->setup.inputs[input]), sql), sql, consume,
				 argument);
	}
}
