/*
 * statement.c
 *	  Parses and runs a statement, discards its rows, and rolls its changes back.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "perf/statement.h"

void
hwc_roll_back_after(void (*work)(void *arg), void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;

	BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		MemoryContextSwitchTo(CurTransactionContext);
		work(arg);
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
		MemoryContextSwitchTo(caller);
		CurrentResourceOwner = owner;
		ReThrowError(error);
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(caller);
	CurrentResourceOwner = owner;
}

void
hwc_set_locally(const char *name, const char *value)
{
	set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
}

RawStmt *
hwc_parse_one_statement(const char *text)
{
	List *statements = pg_parse_query(text);

	if (list_length(statements) != 1)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("query must be exactly one statement, not %d", list_length(statements))));
	return linitial(statements);
}

Query *
hwc_parse_one_query(const char *text)
{
	return linitial(
		pg_analyze_and_rewrite_fixedparams(hwc_parse_one_statement(text), text, NULL, 0, NULL));
}

QueryDesc *
hwc_start_query_into(DestReceiver *receiver, PlannedStmt *statement, const char *text,
					 ParamListInfo parameters, int instrument, int eflags)
{
	QueryDesc *query;

	PushCopiedSnapshot(GetActiveSnapshot());
	UpdateActiveSnapshotCommandId();
	query = CreateQueryDesc(statement, text, GetActiveSnapshot(), InvalidSnapshot, receiver,
							parameters, NULL, instrument);
	ExecutorStart(query, eflags);
	return query;
}

QueryDesc *
hwc_start_query(PlannedStmt *statement, const char *text, int instrument, int eflags)
{
	return hwc_start_query_into(None_Receiver, statement, text, NULL, instrument, eflags);
}

void
hwc_run_to_end(QueryDesc *query)
{
	ExecutorRun(HWC_EXECUTOR_RUN_ALL(query));
	ExecutorFinish(query);
}

void
hwc_end_query(QueryDesc *query)
{
	ExecutorEnd(query);
	FreeQueryDesc(query);
	PopActiveSnapshot();
}
