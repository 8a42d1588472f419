/*
 * deparse.c
 *	  Writes a remote query.  Core's own deparser does the expressions, and all quoting.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "codec/pinning.h"
#include "inspect/harm.h"
#include "remote/fdw/declared.h"
#include "remote/fdw/deparse.h"
#include "remote/fdw/outer_values.h"
#include "remote/fdw/subqueries.h"
#include "remote/fdw/table.h"

typedef struct Table
{
	Oid id;
	Alias *alias;  /* with the names of the columns that the query uses, each once */
	List *columns; /* a Var for each of those */
	bool converts; /* is it read through a subquery, whose columns are c1, c2, ...? */
} Table;

typedef struct Deparser
{
	const HwcRemoteQuery *query;
	List *converted;
	List *items; /* if any, the SQL that stands for each table */
	List *keys;	 /* the values that are columns of "keys" */
	ExprContext *econtext;
	List *opaque; /* Params whose values the remote planner must not see */
	Table *tables;
	bool qualifies; /* do columns name their table? */
	List *context;	/* for core's deparser */
	StringInfoData sql;
} Deparser;

static void write_conditions(Deparser *deparser, const char *keyword, List *conditions);

static Table *
table_of(const Deparser *deparser, int varno)
{
	return &deparser->tables[hwc_query_position(deparser->query, varno)];
}

static char *
converted_name(const Var *column)
{
	return psprintf("%c%d", column->varattno < 0 ? 's' : 'c', abs(column->varattno));
}

/* Also adds the column to its table's, if it is new. */
static Var *
translate_column(Var *var, Deparser *deparser)
{
	Table *table = table_of(deparser, var->varno);
	char *name = table->converts ? converted_name(var)
								 : pstrdup(hwc_remote_column_name(table->id, var->varattno));
	List **names = &table->alias->colnames;
	int position = 0;

	while (position < list_length(*names) && strcmp(strVal(list_nth(*names, position)), name) != 0)
		position++;
	if (position == list_length(*names))
	{
		*names = lappend(*names, makeString(name));
		table->columns = lappend(table->columns, var);
	}
	return makeVar((int) (table - deparser->tables) + 1, (AttrNumber) (position + 1), var->vartype,
				   var->vartypmod, var->varcollid, 0);
}

static Node *
value_of(Node *expr, ExprContext *econtext)
{
	Const *value = makeNullConst(exprType(expr), -1, get_typcollation(exprType(expr)));

	value->constvalue =
		ExecEvalExpr(ExecInitExprWithParams((Expr *) expr, econtext->ecxt_param_list_info),
					 econtext, &value->constisnull);
	return (Node *) value;
}

static Node *
insert_values(Node *node, ExprContext *econtext)
{
	if (node && (IsA(node, Param) || hwc_is_computed_key(node)))
		return value_of(node, econtext);
	return expression_tree_mutator(node, insert_values, econtext);
}

/*
 * Given constants, the remote planner would fold 10 / coalesce($1, a), or try the pattern of
 * a ~ $1 on its statistics, and so raise an error that no row does.  This finds such parameters.
 */
static bool
find_opaque(Node *node, Deparser *deparser)
{
	List *parameters;

	if (node == NULL)
		return false;
	if (IsA(node, List) || IsA(node, JoinExpr) || IsA(node, RangeTblRef) || IsA(node, BoolExpr))
		return expression_tree_walker(node, find_opaque, deparser);
	parameters = hwc_parameters_in(node);
	if (parameters != NIL && !hwc_expr_is_harmless(insert_values(node, deparser->econtext)))
		deparser->opaque = list_concat(deparser->opaque, parameters);
	return false;
}

/* (SELECT value), which is not evaluated until the query runs */
static Node *
as_subquery(Node *value)
{
	SubLink *link = makeNode(SubLink);
	Query *query = makeNode(Query);

	query->commandType = CMD_SELECT;
	query->jointree = makeFromExpr(NIL, NULL);
	query->targetList = list_make1(makeTargetEntry((Expr *) value, 1, "value", false));
	link->subLinkType = EXPR_SUBLINK;
	link->subselect = (Node *) query;
	link->location = -1;
	return (Node *) link;
}

/* For any other kind of Param, core's deparser would look for the plan node that sets it. */
static Node *
as_external(const Param *original)
{
	Param *param = copyObject((Param *) original);

	param->paramkind = PARAM_EXTERN;
	return (Node *) param;
}

/* A copy of the expression for core's deparser, with remote columns and parameters' values. */
static Node *
translate_node(Node *node, Deparser *deparser)
{
	Node *original = node;
	ListCell *cell;

	if (node == NULL)
		return NULL;
	foreach(cell, deparser->keys)
		if (equal(lfirst(cell), node))
			return (Node *) makeVar(list_length(deparser->query->tables) + 1,
									(AttrNumber) (foreach_current_index(cell) + 1), exprType(node),
									-1, exprCollation(node), 0);
	if (hwc_is_computed_key(node))
		return deparser->econtext ? value_of(node, deparser->econtext)
								  : translate_node((Node *) ((RelabelType *) node)->arg, deparser);
	if (IsA(node, Var))
		return (Node *) translate_column((Var *) node, deparser);
	if (IsA(node, Param) && list_member(deparser->opaque, node))
		return as_subquery(value_of(node, deparser->econtext));
	if (deparser->econtext && (IsA(node, Param) || hwc_is_local_time(node)))
		return value_of(node, deparser->econtext);
	if (IsA(node, Param))
		return as_external((Param *) node);

	node = expression_tree_mutator(node, translate_node, deparser);
	if (IsA(node, Const))
		((Const *) node)->constcollid = get_typcollation(((Const *) node)->consttype);

	/* The deparser expects certain arguments in SQL's special forms, such as EXTRACT. */
	if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcformat == COERCE_SQL_SYNTAX)
		((FuncExpr *) node)->funcformat = COERCE_EXPLICIT_CALL;
	hwc_pin_collation(node, original);
	return node;
}

/* The remote session has the same settings; see remote/client/handshake.c. */
static int
pin_settings(void)
{
	int level = NewGUCNestLevel();

	hwc_pin_setting("search_path", "pg_catalog, pg_temp");
	hwc_pin_setting("datestyle", "ISO");
	hwc_pin_setting("intervalstyle", "postgres");
	hwc_pin_setting("extra_float_digits", "3");
	hwc_pin_setting("standard_conforming_strings", "on");
	return level;
}

/* Core's deparser has to be told all names beforehand. */
static void
name_columns(Deparser *deparser)
{
	const HwcRemoteQuery *query = deparser->query;
	PlannedStmt *statement = makeNode(PlannedStmt);
	List *aliases = NIL;
	ListCell *cell;

	deparser->tables = palloc(sizeof(Table) * list_length(query->tables));
	foreach(cell, query->tables)
	{
		int t = foreach_current_index(cell);
		RangeTblEntry *entry = makeNode(RangeTblEntry);

		/* For an entry of this kind, the deparser takes all names from the alias. */
		entry->rtekind = RTE_NAMEDTUPLESTORE;
		entry->eref = makeAlias(psprintf("r%d", t + 1), NIL);
		statement->rtable = lappend(statement->rtable, entry);
		aliases = lappend(aliases, entry->eref->aliasname);
		deparser->tables[t] = (Table){
			.id = lfirst_oid(cell), .alias = entry->eref, .converts = deparser->items != NIL};
	}
	if (deparser->keys != NIL)
	{
		RangeTblEntry *entry = copyObject((RangeTblEntry *) linitial(statement->rtable));

		entry->eref = makeAlias("keys", NIL);
		for (int k = 1; k <= list_length(deparser->keys); k++)
			entry->eref->colnames = lappend(entry->eref->colnames, makeString(psprintf("k%d", k)));
		statement->rtable = lappend(statement->rtable, entry);
		aliases = lappend(aliases, entry->eref->aliasname);
	}
	foreach(cell, deparser->converted)
		table_of(deparser, lfirst_node(Var, cell)->varno)->converts = true;
	foreach(cell, pull_var_clause((Node *) hwc_query_expressions(query), PVC_RECURSE_AGGREGATES))
		translate_column(lfirst(cell), deparser);
	deparser->context = deparse_context_for_plan_tree(statement, aliases);
}

static void
write_expression(Deparser *deparser, const char *before, Node *expr)
{
	appendStringInfoString(&deparser->sql, before);
	appendStringInfoString(&deparser->sql,
						   deparse_expression(translate_node(expr, deparser), deparser->context,
											  deparser->qualifies, true));
}

static void
write_table(Deparser *deparser, const Table *table)
{
	StringInfo sql = &deparser->sql;
	ListCell *cell;

	if (deparser->items != NIL)
	{
		appendStringInfoString(sql, list_nth(deparser->items, (int) (table - deparser->tables)));
		return;
	}
	if (table->converts)
	{
		foreach(cell, table->columns)
		{
			const Var *column = lfirst(cell);
			const char *value =
				quote_identifier(hwc_remote_column_name(table->id, column->varattno));

			if (hwc_columns_include(deparser->converted, column))
				value = hwc_conversion_sql(value, column);
			appendStringInfo(sql, "%s%s AS %s", foreach_current_index(cell) > 0 ? ", " : "(SELECT ",
							 value, converted_name(column));
		}
		appendStringInfo(sql, " FROM %s)", hwc_remote_name_of(table->id));
	}
	else
		appendStringInfoString(sql, hwc_remote_name_of(table->id));
	if (deparser->qualifies)
		appendStringInfo(sql, " %s", table->alias->aliasname);
}

static void
write_from(Deparser *deparser, Node *from)
{
	const JoinExpr *join = (const JoinExpr *) from;

	check_stack_depth();
	if (IsA(from, RangeTblRef))
	{
		write_table(deparser, table_of(deparser, ((RangeTblRef *) from)->rtindex));
		return;
	}
	appendStringInfoChar(&deparser->sql, '(');
	write_from(deparser, join->larg);
	appendStringInfoString(&deparser->sql, join->jointype == JOIN_INNER	 ? " JOIN "
										   : join->jointype == JOIN_LEFT ? " LEFT JOIN "
																		 : " FULL JOIN ");
	write_from(deparser, join->rarg);
	write_conditions(deparser, " ON ", (List *) join->quals);
	appendStringInfoString(&deparser->sql, join->quals ? ")" : " ON true)");
}

/* The remote planner prices a conversion and an array's elements, which the local one did not. */
static bool
is_dearer_on_server(Node *node, List *converted)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return hwc_columns_include(converted, (Var *) node);
	if (IsA(node, ScalarArrayOpExpr) &&
		hwc_parameters_in(lsecond(((ScalarArrayOpExpr *) node)->args)) != NIL)
		return true;
	return expression_tree_walker(node, is_dearer_on_server, converted);
}

static Bitmapset *
tables_of(Node *expr)
{
	Bitmapset *tables = NULL;
	ListCell *cell;

	foreach(cell, pull_var_clause(expr, PVC_RECURSE_AGGREGATES))
		tables = bms_add_member(tables, lfirst_node(Var, cell)->varno);
	return tables;
}

/*
 * Conditions are evaluated in the order of their prices.  If that could put one that may raise an
 * error before an earlier one of the same table, a CASE keeps it behind.
 */
static Node *
keep_in_order(const Deparser *deparser, List *conditions, int position)
{
	Node *condition = list_nth(conditions, position);
	List *guards = NIL;
	CaseExpr *guarded;
	CaseWhen *arm;

	for (int c = 0; c < position; c++)
	{
		Node *earlier = list_nth(conditions, c);

		if (!IsA(earlier, JoinExpr) && is_dearer_on_server(earlier, deparser->converted) &&
			bms_is_subset(tables_of(earlier), tables_of(condition)))
			guards = lappend(guards, earlier);
	}
	if (guards == NIL || !hwc_may_raise((Expr *) condition))
		return condition;
	arm = makeNode(CaseWhen);
	arm->expr = make_ands_explicit(guards);
	arm->result = (Expr *) condition;
	guarded = makeNode(CaseExpr);
	guarded->casetype = BOOLOID;
	guarded->args = list_make1(arm);
	guarded->defresult = (Expr *) makeBoolConst(false, false);
	return (Node *) guarded;
}

static void
write_conditions(Deparser *deparser, const char *keyword, List *conditions)
{
	ListCell *cell;

	foreach(cell, conditions)
	{
		const char *before = foreach_current_index(cell) > 0 ? " AND " : keyword;
		const JoinExpr *exists = lfirst(cell);

		if (!IsA(exists, JoinExpr))
		{
			write_expression(deparser, before,
							 keep_in_order(deparser, conditions, foreach_current_index(cell)));
			continue;
		}
		appendStringInfo(&deparser->sql, "%s%sEXISTS (SELECT FROM ", before,
						 exists->jointype == JOIN_ANTI ? "NOT " : "");
		write_from(deparser, exists->rarg);
		write_conditions(deparser, " WHERE ", (List *) exists->quals);
		appendStringInfoChar(&deparser->sql, ')');
	}
}

static void
write_order(Deparser *deparser, List *order)
{
	ListCell *cell;

	foreach(cell, order)
	{
		const SortBy *key = lfirst(cell);
		bool descends = key->sortby_dir == SORTBY_DESC;
		bool nulls_first = key->sortby_nulls == SORTBY_NULLS_FIRST;

		write_expression(deparser, foreach_current_index(cell) > 0 ? ", " : " ORDER BY ",
						 key->node);
		if (descends)
			appendStringInfoString(&deparser->sql, " DESC");
		if (nulls_first != descends)
			appendStringInfoString(&deparser->sql, nulls_first ? " NULLS FIRST" : " NULLS LAST");
	}
}

static void
write_lock(StringInfo sql, const HwcRemoteQuery *query)
{
	static const char *const strengths[] = {[LCS_NONE] = "",
											[LCS_FORKEYSHARE] = " FOR KEY SHARE",
											[LCS_FORSHARE] = " FOR SHARE",
											[LCS_FORNOKEYUPDATE] = " FOR NO KEY UPDATE",
											[LCS_FORUPDATE] = " FOR UPDATE"};

	appendStringInfoString(sql, strengths[query->lock]);
	if (query->lock != LCS_NONE && query->lock_wait != LockWaitBlock)
		appendStringInfoString(sql, query->lock_wait == LockWaitSkip ? " SKIP LOCKED" : " NOWAIT");
}

static char *
write_query(Deparser deparser)
{
	const HwcRemoteQuery *query = deparser.query;
	StringInfo sql = &deparser.sql;
	int level;
	ListCell *cell;

	if (deparser.econtext)
		find_opaque((Node *) hwc_query_expressions(query), &deparser);
	level = pin_settings();

	/* A bare name in ORDER BY could be taken for an output's. */
	deparser.qualifies = list_length(query->tables) > 1 || query->order != NIL ||
						 deparser.converted != NIL || deparser.keys != NIL;
	name_columns(&deparser);

	initStringInfo(sql);
	appendStringInfoString(sql, "SELECT");
	foreach(cell, query->outputs)
		write_expression(&deparser, foreach_current_index(cell) > 0 ? ", " : " ", lfirst(cell));
	appendStringInfoString(sql, " FROM ");
	write_from(&deparser, query->from);
	write_conditions(&deparser, " WHERE ", query->conditions);
	for (int k = 1; k <= query->ngroup_keys; k++)
		appendStringInfo(sql, "%s%d", k > 1 ? ", " : " GROUP BY ", k);
	write_conditions(&deparser, " HAVING ", query->having);
	write_order(&deparser, query->order);
	if (query->limit > 0)
		appendStringInfo(sql, " LIMIT %d", query->limit);
	write_lock(sql, query);

	AtEOXact_GUC(true, level);
	return sql->data;
}

char *
hwc_deparse_query(const HwcRemoteQuery *query, List *converted, ExprContext *econtext)
{
	return write_query((Deparser){.query = query, .converted = converted, .econtext = econtext});
}

char *
hwc_deparse_query_over(const HwcRemoteQuery *query, List *items, ExprContext *econtext)
{
	return write_query((Deparser){.query = query, .items = items, .econtext = econtext});
}

/* Only a numbering keeps the order of a subquery's rows for certain. */
char *
hwc_deparse_for_keys(const HwcRemoteQuery *query, List *converted, const HwcKeyBatch *batch,
					 ExprContext *econtext)
{
	char *inner = write_query((Deparser){
		.query = query, .converted = converted, .keys = batch->keys, .econtext = econtext});
	int ncolumns = list_length(query->outputs) + (query->order != NIL);
	int level = pin_settings();
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "SELECT ");
	for (int c = 1; c <= list_length(query->outputs); c++)
		appendStringInfo(&sql, "found.c%d, ", c);
	appendStringInfoString(&sql, "keys.n FROM unnest(");
	foreach(cell, batch->arrays)
		appendStringInfo(&sql, "%s%s", foreach_current_index(cell) > 0 ? ", " : "",
						 deparse_expression(lfirst(cell), NIL, false, true));
	appendStringInfoString(&sql, ") WITH ORDINALITY keys (");
	for (int k = 1; k <= list_length(batch->keys); k++)
		appendStringInfo(&sql, "k%d, ", k);
	if (query->order != NIL)
		inner = psprintf("SELECT *, row_number() OVER () FROM (%s) sorted", inner);
	appendStringInfo(&sql, "n), LATERAL (%s) found", inner);
	for (int c = 1; c <= ncolumns; c++)
		appendStringInfo(&sql, "%sc%d%s", c > 1 ? ", " : " (", c, c == ncolumns ? ")" : "");
	if (query->order != NIL)
		appendStringInfo(&sql, " ORDER BY found.c%d", ncolumns);

	AtEOXact_GUC(true, level);
	return sql.data;
}

char *
hwc_deparse_parts(const HwcRemoteQuery *query, ExprContext *econtext, List **outputs)
{
	Deparser deparser = {.query = query, .econtext = econtext};
	int level;
	ListCell *cell;

	if (econtext)
		find_opaque((Node *) hwc_query_expressions(query), &deparser);
	level = pin_settings();
	name_columns(&deparser);

	*outputs = NIL;
	initStringInfo(&deparser.sql);
	foreach(cell, query->outputs)
	{
		write_expression(&deparser, "", lfirst(cell));
		*outputs = lappend(*outputs, pstrdup(deparser.sql.data));
		resetStringInfo(&deparser.sql);
	}
	write_conditions(&deparser, " WHERE ", query->conditions);

	AtEOXact_GUC(true, level);
	return deparser.sql.data;
}
