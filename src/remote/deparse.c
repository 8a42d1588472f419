/*
 * deparse.c
 *	  Writes a remote query.  Core's own deparser does the conditions, and all quoting.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "foreign/foreign.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "remote/deparse.h"
#include "remote/options.h"
#include "remote/shipping.h"

typedef struct Translation
{
	Relation table;
	ExprContext *econtext;
	List *names; /* of the remote columns that the conditions use, each once */
} Translation;

char *
hwc_remote_table_name(Relation table)
{
	List *options = GetForeignTable(RelationGetRelid(table))->options;

	return quote_qualified_identifier(
		hwc_option_value(options, "schema_name", get_namespace_name(RelationGetNamespace(table))),
		hwc_option_value(options, "table_name", RelationGetRelationName(table)));
}

static const char *
remote_column_name(Relation table, AttrNumber attribute)
{
	return hwc_option_value(
		GetForeignColumnOptions(RelationGetRelid(table), attribute), "column_name",
		NameStr(TupleDescAttr(RelationGetDescr(table), attribute - 1)->attname));
}

static Var *
translate_column(const Var *var, Translation *translation)
{
	String *name = makeString(pstrdup(remote_column_name(translation->table, var->varattno)));
	int position = 0;

	translation->names = list_append_unique(translation->names, name);
	while (!equal(list_nth(translation->names, position), name))
		position++;
	return makeVar(1, (AttrNumber) (position + 1), var->vartype, var->vartypmod, var->varcollid, 0);
}

static Node *
translate_parameter(Param *param, ExprContext *econtext)
{
	Const *value;

	/* Any other kind would make the deparser look for the plan node that sets it. */
	if (econtext == NULL)
	{
		param = copyObject(param);
		param->paramkind = PARAM_EXTERN;
		return (Node *) param;
	}
	value = makeNullConst(param->paramtype, -1, get_typcollation(param->paramtype));
	value->constvalue =
		ExecEvalExpr(ExecInitExprWithParams((Expr *) param, econtext->ecxt_param_list_info),
					 econtext, &value->constisnull);
	return (Node *) value;
}

static Node *
translate_node(Node *node, Translation *translation)
{
	Node *original = node;

	if (node == NULL)
		return NULL;
	if (IsA(node, Var))
		return (Node *) translate_column((Var *) node, translation);
	if (IsA(node, Param))
		return translate_parameter((Param *) node, translation->econtext);

	node = expression_tree_mutator(node, translate_node, translation);
	if (IsA(node, Const))
		((Const *) node)->constcollid = get_typcollation(((Const *) node)->consttype);

	/* The deparser expects certain arguments in SQL's special forms, such as EXTRACT. */
	if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcformat == COERCE_SQL_SYNTAX)
		((FuncExpr *) node)->funcformat = COERCE_EXPLICIT_CALL;
	hwc_pin_collation(node, original);
	return node;
}

/* The remote session has the same settings; see handshake.c. */
static int
pin_settings(void)
{
	static const char *const settings[][2] = {{"search_path", "pg_catalog, pg_temp"},
											  {"datestyle", "ISO"},
											  {"intervalstyle", "postgres"},
											  {"extra_float_digits", "3"},
											  {"standard_conforming_strings", "on"}};
	int level = NewGUCNestLevel();

	for (int i = 0; i < (int) lengthof(settings); i++)
		set_config_option(settings[i][0], settings[i][1], PGC_USERSET, PGC_S_SESSION,
						  GUC_ACTION_SAVE, true, 0, false);
	return level;
}

static char *
deparse_conditions(Relation table, List *conditions, ExprContext *econtext)
{
	Translation translation = {table, econtext};
	Node *condition = translate_node((Node *) make_ands_explicit(conditions), &translation);
	RangeTblEntry *entry = makeNode(RangeTblEntry);
	PlannedStmt *statement = makeNode(PlannedStmt);
	int level = pin_settings();
	char *sql;

	/* Of a table of this kind, the deparser needs only the names. */
	entry->rtekind = RTE_NAMEDTUPLESTORE;
	entry->eref = makeAlias("remote", translation.names);
	statement->rtable = list_make1(entry);
	sql = deparse_expression(
		condition, deparse_context_for_plan_tree(statement, list_make1(entry->eref->aliasname)),
		false, true);
	AtEOXact_GUC(true, level);
	return sql;
}

char *
hwc_deparse_select(Relation table, List *attributes, List *conditions, int limit,
				   ExprContext *econtext)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "SELECT");
	foreach(cell, attributes)
		appendStringInfo(&sql, "%s %s", foreach_current_index(cell) > 0 ? "," : "",
						 quote_identifier(remote_column_name(table, lfirst_int(cell))));
	appendStringInfo(&sql, " FROM %s", hwc_remote_table_name(table));
	if (conditions != NIL)
		appendStringInfo(&sql, " WHERE %s", deparse_conditions(table, conditions, econtext));
	if (limit > 0)
		appendStringInfo(&sql, " LIMIT %d", limit);
	return sql.data;
}
