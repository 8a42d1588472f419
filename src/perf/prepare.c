/*
 * prepare.c
 *	  Finds the query in a user's statement, and what its executor needs.
 *
 * EXECUTE gets the plan that it would really get, generic or not.  CREATE TABLE AS and its kin fill
 * their table, as they do under EXPLAIN ANALYZE.  REFRESH fills a new heap, but stops short of
 * putting it in the view's place and indexing it, so it never keeps the view's readers waiting.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "commands/createas.h"
#include "commands/matview.h"
#include "commands/prepare.h"
#include "commands/tablecmds.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "parser/analyze.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_param.h"
#include "parser/parse_type.h"
#include "rewrite/rewriteHandler.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/rel.h"

#include "compat.h"
#include "inspect/caught.h"
#include "perf/prepare.h"
#include "perf/statement.h"

/*
 * A receiver that writes to a table.  If hwc's plan fails and the statement starts over, the first
 * attempt's subtransaction is aborted before the executor's resources are released.  A table that
 * was created in it must be closed by then, so the subtransaction has to own what the writer holds.
 */
typedef struct Writer
{
	DestReceiver receiver;
	DestReceiver *table;
} Writer;

static ResourceOwner
switch_to_transaction_owner(void)
{
	ResourceOwner caller = CurrentResourceOwner;

	CurrentResourceOwner = CurTransactionResourceOwner;
	return caller;
}

static void
start_writing(DestReceiver *writer, int operation, TupleDesc columns)
{
	DestReceiver *table = ((Writer *) writer)->table;
	ResourceOwner caller = switch_to_transaction_owner();

	table->rStartup(table, operation, columns);
	CurrentResourceOwner = caller;
}

static bool
write_row(TupleTableSlot *slot, DestReceiver *writer)
{
	DestReceiver *table = ((Writer *) writer)->table;
	ResourceOwner caller = switch_to_transaction_owner();
	bool wants_more = table->receiveSlot(slot, table);

	CurrentResourceOwner = caller;
	return wants_more;
}

static void
end_writing(DestReceiver *writer)
{
	DestReceiver *table = ((Writer *) writer)->table;
	ResourceOwner caller = switch_to_transaction_owner();

	table->rShutdown(table);
	CurrentResourceOwner = caller;
}

static DestReceiver *
writer_for(DestReceiver *table)
{
	Writer *writer = palloc(sizeof(Writer));

	*writer = (Writer){.receiver = {.rStartup = start_writing,
									.receiveSlot = write_row,
									.rShutdown = end_writing,
									.mydest = table->mydest},
					   .table = table};
	return &writer->receiver;
}

static void
refuse(const char *what)
{
	ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("cannot measure %s", what),
					errhint("Give a SELECT, INSERT, UPDATE, DELETE, MERGE, EXECUTE, CREATE TABLE "
							"AS, or CREATE or REFRESH MATERIALIZED VIEW.")));
}

static void
refuse_no_data(void)
{
	ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot measure a statement WITH NO DATA, which runs no query"),
					errhint("Leave those words out.  The statement is rolled back anyway.")));
}

/* Takes a list of Query or of PlannedStmt. */
static void *
only_statement(List *statements)
{
	if (list_length(statements) != 1)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot measure a statement that rules rewrite into %d statements",
							   list_length(statements))));
	return linitial(statements);
}

static Query *
only_query(List *queries)
{
	Query *query = only_statement(queries);

	if (query->commandType == CMD_UTILITY)
		refuse(CreateCommandName((Node *) query));
	return query;
}

static Expr *
analyze_argument(ParseState *parse, Node *argument, Oid type)
{
	Node *given = transformExpr(parse, copyObjectImpl(argument), EXPR_KIND_EXECUTE_PARAMETER);
	Node *converted = coerce_to_target_type(parse, given, exprType(given), type, -1,
											COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);

	if (converted == NULL)
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("an argument of EXECUTE has type %s, where %s is expected",
							   format_type_be(exprType(given)), format_type_be(type)),
						parser_errposition(parse, exprLocation(given))));
	assign_expr_collations(parse, converted);
	return (Expr *) converted;
}

/* The arguments are expressions, which may have parameters of their own. */
static ParamListInfo
evaluate_arguments(List *arguments, const Oid *types, const HwcGivenStatement *given)
{
	ParamListInfo values = makeParamList(list_length(arguments));
	ParseState *parse = make_parsestate(NULL);
	EState *estate = CreateExecutorState();
	Oid *own_types = NULL;
	int nown = 0;
	List *expressions = NIL;
	ListCell *cell;

	parse->p_sourcetext = given->text;
	setup_parse_variable_parameters(parse, &own_types, &nown);
	foreach(cell, arguments)
		expressions = lappend(
			expressions, analyze_argument(parse, lfirst(cell), types[foreach_current_index(cell)]));
	estate->es_param_list_info = hwc_bind_parameters(given, own_types, nown);
	foreach(cell, ExecPrepareExprList(expressions, estate))
	{
		ParamExternData *value = &values->params[foreach_current_index(cell)];

		*value = (ParamExternData){.pflags = PARAM_FLAG_CONST,
								   .ptype = types[foreach_current_index(cell)]};
		value->value =
			ExecEvalExprSwitchContext(lfirst(cell), GetPerTupleExprContext(estate), &value->isnull);
	}
	values = copyParamList(values);
	FreeExecutorState(estate);
	return values;
}

static void
prepare_execute(HwcPrepared *prepared, const ExecuteStmt *statement, const HwcGivenStatement *given)
{
	const CachedPlanSource *source = FetchPreparedStatement(statement->name, true)->plansource;
	int count = source->num_params;

	/* An argument may call a function that deallocates the statement, so keep no pointer. */
	Oid *types = palloc(sizeof(Oid) * count);

	for (int p = 0; p < count; p++)
		types[p] = source->param_types[p];
	if (statement->params == NIL)
		prepared->parameters = hwc_bind_parameters(given, types, count);
	else if (list_length(statement->params) == count)
		prepared->parameters = evaluate_arguments(statement->params, types, given);
	else
		ereport(
			ERROR,
			(errcode(ERRCODE_SYNTAX_ERROR),
			 errmsg("wrong number of parameters for prepared statement \"%s\"", statement->name),
			 errdetail("It needs %d, and EXECUTE has %d.", count, list_length(statement->params))));
	prepared->source = FetchPreparedStatement(statement->name, true)->plansource;
	prepared->text = pstrdup(prepared->source->query_string);
}

/* Returns the query that fills the table, which may be an EXECUTE. */
static Query *
prepare_new_table(HwcPrepared *prepared, CreateTableAsStmt *statement, bool executes)
{
	if (statement->into->skipData)
		refuse_no_data();
	if (executes)
		PreventCommandIfReadOnly(CreateCommandName((Node *) statement));

	/* With IF NOT EXISTS there would be nothing to measure, so that is an error too. */
	statement->if_not_exists = false;
	CreateTableAsRelExists(statement);
	prepared->receiver = writer_for(CreateIntoRelDestReceiver(statement->into));
	return castNode(Query, statement->query);
}

/*
 * Returns the view's query.  That runs with the owner's rights, and the report tells of the rows
 * that it reads, so the right to maintain the view is not enough.
 */
static Query *
prepare_refresh(HwcPrepared *prepared, const RefreshMatViewStmt *statement, bool executes)
{
	LOCKMODE lock = executes ? ExclusiveLock : AccessShareLock;
	Relation view;
	Query *query;
	Oid user;
	int context;

	if (statement->skipData)
		refuse_no_data();
	if (executes)
		PreventCommandIfReadOnly("REFRESH MATERIALIZED VIEW");
	view = table_open(
		RangeVarGetRelidExtended(statement->relation, lock, 0, RangeVarCallbackOwnsRelation, NULL),
		NoLock);
	if (view->rd_rel->relkind != RELKIND_MATVIEW)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"%s\" is not a materialized view", RelationGetRelationName(view))));
	if (view->rd_rules == NULL || view->rd_rules->numLocks != 1)
		elog(ERROR, "materialized view \"%s\" has no query", RelationGetRelationName(view));
	query = copyObjectImpl(only_query(view->rd_rules->rules[0]->actions));

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(view->rd_rel->relowner, context | SECURITY_RESTRICTED_OPERATION);
	hwc_restrict_search_path();
	if (executes)
		prepared->receiver = writer_for(CreateTransientRelDestReceiver(
			make_new_heap(RelationGetRelid(view), view->rd_rel->reltablespace, view->rd_rel->relam,
						  view->rd_rel->relpersistence, lock)));
	table_close(view, NoLock);
	AcquireRewriteLocks(query, true, false);
	return query;
}

/* pg_stat_statements shows an EXECUTE as its PREPARE.  Returns the types that it declares. */
static Oid *
unwrap_prepare(RawStmt *raw, int *ntypes)
{
	const PrepareStmt *statement = castNode(PrepareStmt, raw->stmt);
	Oid *types = palloc(sizeof(Oid) * list_length(statement->argtypes));
	ListCell *cell;

	foreach(cell, statement->argtypes)
		types[(*ntypes)++] = typenameTypeId(NULL, lfirst(cell));
	raw->stmt = statement->query;
	return types;
}

static Node *
utility_of(const Query *query, NodeTag tag)
{
	return query->utilityStmt && nodeTag(query->utilityStmt) == tag ? query->utilityStmt : NULL;
}

static bool
find_last_parameter(Node *node, int *last)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXTERN)
		*last = Max(*last, ((Param *) node)->paramid);
	if (!IsA(node, Query))
		return expression_tree_walker(node, find_last_parameter, last);
	if (((Query *) node)->utilityStmt != NULL)
		return find_last_parameter((Node *) UtilityContainsQuery(((Query *) node)->utilityStmt),
								   last);
	return query_tree_walker((Query *) node, find_last_parameter, last, 0);
}

/* Also returns the types of the statement's parameters. */
static Query *
analyze(const HwcGivenStatement *given, Oid **types, int *ntypes)
{
	RawStmt *raw = hwc_parse_one_statement(given->text);
	Query *query;

	*types = NULL;
	*ntypes = 0;
	if (IsA(raw->stmt, PrepareStmt))
		*types = unwrap_prepare(raw, ntypes);
	if (*ntypes > 0 || !given->has_numbers)
		return parse_analyze_varparams(raw, given->text, types, ntypes, NULL);

	*types = palloc(sizeof(Oid) * given->nvalues);
	for (; *ntypes < given->nvalues; (*ntypes)++)
		(*types)[*ntypes] = hwc_type_as_number(given->values[*ntypes]);
	query = parse_analyze_varparams(raw, given->text, types, ntypes, NULL);

	/* A value too many must not pass for a parameter. */
	*ntypes = 0;
	find_last_parameter((Node *) query, ntypes);
	return query;
}

static void
analyze_and_bind(void *given)
{
	Oid *types;
	int ntypes;

	analyze(given, &types, &ntypes);
	hwc_bind_parameters(given, types, ntypes);
}

static void
try_and_roll_back(void *given)
{
	hwc_roll_back_after(analyze_and_bind, given);
}

/* Any fault of the statement or its values may be due to types.  The real run will report it. */
static bool
has_fitting_types(HwcGivenStatement *given)
{
	ErrorData *error = hwc_catch_error(try_and_roll_back, given);
	int category = error ? ERRCODE_TO_CATEGORY(error->sqlerrcode) : 0;

	if (error != NULL && category != ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION &&
		category != ERRCODE_DATA_EXCEPTION)
		ReThrowError(error);
	return error == NULL;
}

void
hwc_choose_parameter_types(HwcGivenStatement *given)
{
	if (given->nvalues == 0 || has_fitting_types(given))
		return;
	given->has_numbers = true;
	if (!has_fitting_types(given))
		given->has_numbers = false;
}

void
hwc_prepare(HwcPrepared *prepared, const HwcGivenStatement *given, bool executes)
{
	Query *query;
	Node *utility;
	Oid *types;
	int ntypes;

	*prepared = (HwcPrepared){.text = given->text, .receiver = None_Receiver};
	query = analyze(given, &types, &ntypes);
	if ((utility = utility_of(query, T_CreateTableAsStmt)) != NULL)
		query = prepare_new_table(prepared, (CreateTableAsStmt *) utility, executes);
	if ((utility = utility_of(query, T_ExecuteStmt)) != NULL)
	{
		prepare_execute(prepared, (ExecuteStmt *) utility, given);
		return;
	}
	if ((utility = utility_of(query, T_RefreshMatViewStmt)) != NULL)
		query = prepare_refresh(prepared, (RefreshMatViewStmt *) utility, executes);
	prepared->query = only_query(pg_rewrite_query(query));
	prepared->parameters = hwc_bind_parameters(given, types, ntypes);
}

static bool
may_be_parallel(Query *query)
{
	return query->commandType == CMD_SELECT && !query->hasModifyingCTE &&
		   max_parallel_hazard(query) != PROPARALLEL_UNSAFE;
}

PlannedStmt *
hwc_plan_prepared(HwcPrepared *prepared)
{
	const CachedPlan *plan;
	Query *query;

	if (prepared->source == NULL)
	{
		prepared->may_be_parallel = may_be_parallel(prepared->query);
		return hwc_plan_query(prepared->query, prepared->text, CURSOR_OPT_PARALLEL_OK,
							  prepared->parameters);
	}

	plan = GetCachedPlan(prepared->source, prepared->parameters, CurrentResourceOwner, NULL);
	query = only_query(prepared->source->query_list);
	if (prepared->receiver != None_Receiver && query->commandType != CMD_SELECT)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("prepared statement is not a SELECT")));
	prepared->may_be_parallel = may_be_parallel(query);
	return only_statement(plan->stmt_list);
}
