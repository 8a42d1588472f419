/*
 * bulk.c
 *	  Inserts rows in groups, as COPY does.
 *
 * Core plans the statement and starts its executor, which checks the rights and sets up defaults
 * and conversions.  If nothing can watch the rows go in, this file then takes them from the plan in
 * the place of the ModifyTable node.  That needs one WAL record and one lock for a page of rows.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "executor/nodeModifyTable.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "remote/server/bulk.h"

#define GROUP_ROWS 1000

/* Could a trigger, a policy, a view's check or a default's function tell when rows go in? */
static bool
may_group_rows(const Query *query, const PlanState *root)
{
	const ModifyTableState *state = (const ModifyTableState *) root;
	const ResultRelInfo *result;

	if (query->commandType != CMD_INSERT || query->onConflict || !IsA(root, ModifyTableState))
		return false;
	result = state->resultRelInfo;
	return result->ri_RelationDesc->rd_rel->relkind == RELKIND_RELATION &&
		   result->ri_TrigDesc == NULL && result->ri_WithCheckOptions == NIL &&
		   !contain_volatile_functions_not_nextval((Node *) outerPlan(root->plan)->targetlist) &&
		   ExecGetResultType(outerPlanState(root))->natts ==
			   RelationGetNumberOfAttributes(result->ri_RelationDesc);
}

static void
check_row(ResultRelInfo *result, TupleTableSlot *slot, EState *estate)
{
	const TupleConstr *constraints = RelationGetDescr(result->ri_RelationDesc)->constr;

	slot->tts_tableOid = RelationGetRelid(result->ri_RelationDesc);
	if (constraints && constraints->has_generated_stored)
		ExecComputeStoredGenerated(result, estate, slot, CMD_INSERT);
	if (constraints)
		ExecConstraints(result, slot, estate);
	if (result->ri_RelationDesc->rd_rel->relispartition)
		ExecPartitionCheck(result, slot, estate, true);
}

static void
insert_group(ResultRelInfo *result, TupleTableSlot **slots, int n, EState *estate,
			 BulkInsertState bulk)
{
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));

	table_multi_insert(result->ri_RelationDesc, slots, n, estate->es_output_cid, 0, bulk);
	MemoryContextSwitchTo(caller);

	/* A deferrable constraint would have a trigger, so no index asks for a later check. */
	for (int row = 0; row < n && result->ri_NumIndices > 0; row++)
	{
		hwc_insert_index_tuples(result, slots[row], estate);
		ResetPerTupleExprContext(estate);
	}
	estate->es_processed += n;
}

static void
insert_in_groups(ModifyTableState *state)
{
	EState *estate = state->ps.state;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	ResultRelInfo *result = state->resultRelInfo;
	TupleDesc desc = CreateTupleDescCopyConstr(RelationGetDescr(result->ri_RelationDesc));
	TupleTableSlot **slots = palloc0(sizeof(TupleTableSlot *) * GROUP_ROWS);
	BulkInsertState bulk = GetBulkInsertState();
	TupleTableSlot *row;
	int n = 0;

	ExecOpenIndices(result, false);
	while (row = ExecProcNode(outerPlanState(state)), !TupIsNull(row))
	{
		ResetPerTupleExprContext(estate);

		/* These share a copy of the descriptor, which has no reference count to keep. */
		if (slots[n] == NULL)
			slots[n] = hwc_alloc_table_slot(&estate->es_tupleTable, desc,
											table_slot_callbacks(result->ri_RelationDesc));
		check_row(result, ExecCopySlot(slots[n], row), estate);
		if (++n == GROUP_ROWS)
		{
			insert_group(result, slots, n, estate, bulk);
			n = 0;
		}
	}
	if (n > 0)
		insert_group(result, slots, n, estate, bulk);
	FreeBulkInsertState(bulk);
	table_finish_bulk_insert(result->ri_RelationDesc, 0);
	MemoryContextSwitchTo(caller);
}

/* "is_alone" if no rule has added to the statement or replaced it. */
static HwcInserted
run(Query *query, const char *sql, QueryEnvironment *environment, bool is_alone)
{
	PlannedStmt *statement = hwc_plan_query(query, sql, 0, NULL);
	HwcInserted inserted;
	QueryDesc *desc;

	CommandCounterIncrement();
	PushCopiedSnapshot(GetTransactionSnapshot());
	UpdateActiveSnapshotCommandId();
	desc = CreateQueryDesc(statement, sql, GetActiveSnapshot(), InvalidSnapshot, None_Receiver,
						   NULL, environment, 0);
	ExecutorStart(desc, 0);
	if ((inserted.keeps_all = is_alone && may_group_rows(query, desc->planstate)))
		insert_in_groups((ModifyTableState *) desc->planstate);
	else
		ExecutorRun(HWC_EXECUTOR_RUN_ALL(desc));
	inserted.rows = desc->estate->es_processed;
	ExecutorFinish(desc);
	ExecutorEnd(desc);
	FreeQueryDesc(desc);
	PopActiveSnapshot();
	return inserted;
}

HwcInserted
hwc_bulk_insert(const char *sql, QueryEnvironment *environment)
{
	List *queries = pg_analyze_and_rewrite_fixedparams(linitial(pg_parse_query(sql)), sql, NULL, 0,
													   environment);
	HwcInserted inserted = {0};
	ListCell *cell;

	foreach(cell, queries)
	{
		Query *query = lfirst(cell);
		HwcInserted result;

		/* A rule may have a NOTIFY. */
		if (query->commandType == CMD_UTILITY)
		{
			ProcessUtility(linitial(pg_plan_queries(list_make1(query), sql, 0, NULL)), sql, false,
						   PROCESS_UTILITY_QUERY, NULL, environment, None_Receiver, NULL);
			continue;
		}
		result = run(query, sql, environment,
					 list_length(queries) == 1 && query->querySource == QSRC_ORIGINAL &&
						 query->jointree->quals == NULL);
		if (query->canSetTag)
			inserted = result;
	}
	CommandCounterIncrement();
	return inserted;
}
