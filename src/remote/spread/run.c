/*
 * run.c
 *	  Runs the shuffles that the members of a plan need, and writes their queries.
 *
 * The steps run from the bottom up when a member first needs its query, and again after a rescan
 * with changed parameters.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/plancache.h"

#include "remote/client/pool.h"
#include "remote/fdw/declared.h"
#include "remote/fdw/deparse.h"
#include "remote/spread/local.h"
#include "remote/spread/spread.h"
#include "remote/spread/steps.h"

/* Members begin in their order, with no others between them, so each finds its first here. */
static HwcSpread *latest;

static HwcSpreadStep *make_step(HwcSpread *spread, List *servers, List *inputs);

static TupleDesc
describe_columns(List *columns)
{
	TupleDesc desc = ExecTypeFromExprList(columns);

	for (int c = 0; c < desc->natts; c++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, c);

		namestrcpy(&column->attname, psprintf("c%d", c + 1));
		if (OidIsValid(column->attcollation))
			column->attcollation = DEFAULT_COLLATION_OID;
	}
	return desc;
}

static void
init_input(HwcSpread *spread, HwcStepInput *input, const List *packed)
{
	HwcSpreadInput plan = hwc_spread_input_of(packed);
	ListCell *cell;

	*input = (HwcStepInput){.plan = plan, .desc = describe_columns(plan.columns)};
	if (plan.servers == NIL)
		input->carrier = spread->nlocals++;
	if (plan.inputs != NIL)
		input->step = make_step(spread, plan.servers, plan.inputs);
	foreach(cell, plan.servers)
	{
		HwcStepSource *source = palloc0(sizeof(HwcStepSource));

		source->server = lfirst_oid(cell);
		hwc_unpack_fields(hwc_query_fields,
						  list_nth(plan.queries, input->step ? 0 : foreach_current_index(cell)),
						  NIL, &source->query);
		if (input->step)
			source->query = hwc_query_over_inputs(source->query, plan.inputs);
		input->sources = lappend(input->sources, source);
	}
}

static HwcSpreadStep *
make_step(HwcSpread *spread, List *servers, List *inputs)
{
	HwcSpreadStep *step = palloc0(sizeof(HwcSpreadStep));

	check_stack_depth();
	step->ninputs = list_length(inputs);
	step->participants = servers;
	for (int i = 0; i < step->ninputs; i++)
	{
		init_input(spread, &step->inputs[i], list_nth(inputs, i));
		step->participants = list_union_oid(step->participants, step->inputs[i].plan.servers);
	}
	step->shuffle = hwc_shuffle_create(step->participants, spread->user);
	spread->steps = lappend(spread->steps, step);
	return step;
}

static int
participant_of(const HwcSpreadStep *step, Oid server)
{
	ListCell *cell;

	foreach(cell, step->participants)
		if (lfirst_oid(cell) == server)
			return foreach_current_index(cell);
	elog(ERROR, "server %u takes no part in the shuffle", server);
}

static char *query_sql(const HwcSpreadStep *step, const HwcRemoteQuery *query, Oid server,
					   ExprContext *econtext);

char *
hwc_step_source_sql(const HwcStepInput *input, const HwcStepSource *source, ExprContext *econtext)
{
	if (input->step)
		return query_sql(input->step, &source->query, source->server, econtext);
	return hwc_deparse_query(&source->query, source->converted, econtext);
}

/* An item for FROM, with the rows that an input has on this server before any shuffle */
static char *
subquery_sql(const HwcStepInput *input, Oid server, const char *alias, ExprContext *econtext)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	foreach(cell, input->sources)
		if (((const HwcStepSource *) lfirst(cell))->server == server)
			appendStringInfo(&sql, "%s%s", sql.len > 0 ? " UNION ALL " : "(",
							 hwc_step_source_sql(input, lfirst(cell), econtext));
	appendStringInfo(&sql, ") %s", alias);
	for (int c = 1; c <= input->desc->natts; c++)
		appendStringInfo(&sql, "%sc%d", c > 1 ? ", " : "(", c);
	appendStringInfoChar(&sql, ')');
	return sql.data;
}

static char *
query_sql(const HwcSpreadStep *step, const HwcRemoteQuery *query, Oid server, ExprContext *econtext)
{
	List *items = NIL;
	int moved = 0;

	check_stack_depth();
	for (int i = 0; i < step->ninputs; i++)
	{
		const HwcStepInput *input = &step->inputs[i];
		char *alias = psprintf("r%d", i + 1);

		items =
			lappend(items, input->plan.movement == HWC_ROWS_STAY
							   ? subquery_sql(input, server, alias, econtext)
							   : hwc_shuffle_relation(step->shuffle, participant_of(step, server),
													  moved++, input->desc, alias));
	}
	return hwc_deparse_query_over(query, items, econtext);
}

/* Servers compute with all that a source returns, so even a bare column must be as declared. */
static void
learn_types(HwcStepSource *source, HwcConnection *connection, MemoryContext lasting)
{
	HwcRemoteQuery query = source->query;
	RowExpr *row = makeNode(RowExpr);
	char *question;

	row->args = query.outputs;
	query.outputs = list_make1(row);
	query.ngroup_keys = 0;
	if ((question = hwc_declared_question(&query)) != NULL)
	{
		const HwcReply *answer = hwc_connection_ask(connection, question);
		List *converted;
		MemoryContext caller;

		hwc_reply_check(answer, connection->server_name, question);
		converted = hwc_declared_otherwise(&query, answer, connection);
		caller = MemoryContextSwitchTo(lasting);
		source->converted = list_copy(converted);
		MemoryContextSwitchTo(caller);
	}
	source->types_known = true;
}

static void
prepare_sources(const HwcSpread *spread, const HwcStepInput *input)
{
	ListCell *cell;

	foreach(cell, input->step ? NIL : input->sources)
	{
		HwcStepSource *source = lfirst(cell);
		HwcConnection *connection = hwc_connection_get(source->server, spread->user);

		if (connection->peer < HWC_PEER_FULL || hwc_shipping_met(connection) < spread->query.needs)
		{
			ResetPlanCache();
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("server \"%s\" has changed since the query was planned",
						   connection->server_name),
					errhint("Run the query again."));
		}
		if (!source->types_known)
			learn_types(source, connection, MemoryContextGetParent(spread->work));
	}
}

static HwcShuffleInput
shuffle_input(const HwcSpread *spread, const HwcSpreadStep *step, const HwcStepInput *input,
			  ExprContext *econtext)
{
	HwcShuffleInput moved = {.desc = input->desc,
							 .is_broadcast = input->plan.movement == HWC_ROWS_BROADCAST,
							 .keys = input->plan.keys,
							 .may_copy = input->plan.may_copy,
							 .may_filter = input->plan.may_filter,
							 .rows = input->plan.rows};
	ListCell *cell;

	foreach(cell, input->sources)
	{
		const HwcStepSource *source = lfirst(cell);
		HwcShuffleSource *query = palloc(sizeof(HwcShuffleSource));

		*query = (HwcShuffleSource){.participant = participant_of(step, source->server),
									.sql = hwc_step_source_sql(input, source, econtext)};
		moved.sources = lappend(moved.sources, query);
	}
	if (input->sources == NIL)
	{
		const HwcRemoteScan *carrier = list_nth(spread->members, input->carrier);

		moved.next_local = hwc_local_rows_next;
		moved.argument = hwc_local_rows_create(outerPlanState(carrier->state));
	}
	return moved;
}

static void
run_steps(HwcSpread *spread, ExprContext *econtext)
{
	MemoryContext caller = MemoryContextSwitchTo(spread->work);
	ListCell *cell;

	foreach(cell, spread->steps)
	{
		const HwcSpreadStep *step = lfirst(cell);
		HwcShuffleInput moved[HWC_MAX_STEP_INPUTS];
		int nmoved = 0;

		for (int i = 0; i < step->ninputs; i++)
		{
			prepare_sources(spread, &step->inputs[i]);
			if (step->inputs[i].plan.movement != HWC_ROWS_STAY)
				moved[nmoved++] = shuffle_input(spread, step, &step->inputs[i], econtext);
		}
		hwc_shuffle_run(step->shuffle, moved, nmoved);
		MemoryContextReset(spread->work);
	}
	MemoryContextSwitchTo(caller);
	spread->has_run = spread->is_current = true;
}

/* Core puts off the rescan of a member whose parameters have changed, until that is read. */
static void
catch_up_on_rescans(const HwcSpread *spread)
{
	MemoryContext caller = MemoryContextSwitchTo(MemoryContextGetParent(spread->work));
	ListCell *cell;

	foreach(cell, spread->members)
	{
		PlanState *member = &((HwcRemoteScan *) lfirst(cell))->state->ss.ps;

		if (member->chgParam != NULL)
			ExecReScan(member);
	}
	MemoryContextSwitchTo(caller);
}

static char *
member_sql(HwcRemoteScan *scan, ExprContext *econtext)
{
	HwcSpread *spread = scan->spread;

	if (econtext != NULL)
	{
		catch_up_on_rescans(spread);
		if (!spread->is_current)
			run_steps(spread, econtext);
	}
	return query_sql(spread->top, &spread->query, scan->plan->fs_server, econtext);
}

/* A member cannot tell from its own parameters whether its last batch is still true. */
static void
rescan(ForeignScanState *state)
{
	HwcRemoteScan *scan = state->fdw_state;
	HwcSpread *spread = scan->spread;

	if (state->ss.ps.chgParam != NULL)
		spread->is_current = false;
	scan->started = false;
	spread->plain.ReScanForeignScan(state);
}

/* The shuffles end with the last member, when no query reads their rows any more. */
static void
end(ForeignScanState *state)
{
	HwcRemoteScan *scan = state->fdw_state;
	const HwcSpread *spread = scan->spread;
	ListCell *cell;

	spread->plain.EndForeignScan(state);
	if (scan == llast(spread->members))
		foreach(cell, spread->steps)
			hwc_shuffle_end(((const HwcSpreadStep *) lfirst(cell))->shuffle);
}

static HwcSpread *
make_spread(const HwcRemoteScan *first, const HwcSpreadPlan *plan)
{
	HwcSpread *spread = palloc0(sizeof(HwcSpread));

	spread->user = first->query.user;
	spread->query = hwc_query_over_inputs(first->query, plan->inputs);
	spread->plain = *first->state->fdwroutine;
	spread->work =
		AllocSetContextCreate(CurrentMemoryContext, "hwc shuffle requests", ALLOCSET_DEFAULT_SIZES);
	spread->top = make_step(spread, plan->servers, plan->inputs);
	return spread;
}

void
hwc_spread_begin(ForeignScanState *state)
{
	HwcRemoteScan *scan = hwc_remote_scan_of(&state->ss.ps);
	HwcSpreadPlan plan;

	if (scan == NULL || scan->query.spread == NIL)
		return;
	plan = hwc_spread_plan_of(&scan->query);
	if (plan.position == 0)
		latest = make_spread(scan, &plan);
	Assert(plan.position == list_length(latest->members));
	latest->members = lappend(latest->members, scan);
	scan->spread = latest;
	scan->write_sql = member_sql;
	scan->types_known = true;

	/* Each scan has a copy of the callbacks; see wrapper.c. */
	state->fdwroutine->ReScanForeignScan = rescan;
	state->fdwroutine->EndForeignScan = end;
	state->fdwroutine->ExplainForeignScan = hwc_spread_explain;
}
