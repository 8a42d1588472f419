/*
 * declared.c
 *	  Compares the declared types of the columns that a server computes with to their real ones.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "remote/declared.h"
#include "remote/deparse.h"
#include "remote/forms.h"

typedef struct Uses
{
	List *columns;	/* Vars that the server looks at */
	List *operands; /* of those, the ones that it does more with than compare them */
} Uses;

bool
hwc_columns_include(List *columns, const Var *column)
{
	ListCell *cell;

	foreach(cell, columns)
		if (lfirst_node(Var, cell)->varno == column->varno &&
			lfirst_node(Var, cell)->varattno == column->varattno)
			return true;
	return false;
}

static List *
add_column(List *columns, Var *column)
{
	return hwc_columns_include(columns, column) ? columns : lappend(columns, column);
}

static bool find_uses(Node *node, Uses *uses);

static bool
find_compared(Node *node, Uses *uses)
{
	if (node && IsA(node, List))
		return expression_tree_walker(node, find_compared, uses);
	if (node == NULL || !IsA(node, Var))
		return find_uses(node, uses);
	uses->columns = add_column(uses->columns, (Var *) node);
	return false;
}

/* Those have a negator.  "<@" has none, and takes no other type than its range's. */
static bool
is_comparison(const Node *node)
{
	if (IsA(node, ScalarArrayOpExpr))
		return OidIsValid(get_negator(((const ScalarArrayOpExpr *) node)->opno));
	return IsA(node, OpExpr) && OidIsValid(get_negator(((const OpExpr *) node)->opno));
}

static bool
find_uses(Node *node, Uses *uses)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
	{
		uses->operands = add_column(uses->operands, (Var *) node);
		return find_compared(node, uses);
	}
	if (IsA(node, NullTest) || is_comparison(node))
		return expression_tree_walker(node, find_compared, uses);
	return expression_tree_walker(node, find_uses, uses);
}

static Uses
uses_in(const HwcRemoteQuery *query)
{
	HwcRemoteQuery rest = *query;
	Uses uses = {NIL};
	ListCell *cell;

	rest.outputs = NIL;
	find_compared((Node *) hwc_query_expressions(&rest), &uses);
	foreach(cell, query->outputs)
		if (foreach_current_index(cell) < query->ngroup_keys || !IsA(lfirst(cell), Var))
			find_compared(lfirst(cell), &uses);
	return uses;
}

/*
 * The answer has one row.  Each column gives it a NULL of its type, and a string column then
 * one more field: the name of its collation.
 */
char *
hwc_declared_question(const HwcRemoteQuery *query)
{
	List *columns = uses_in(query).columns;
	StringInfoData sql;
	ListCell *cell;

	if (columns == NIL)
		return NULL;
	initStringInfo(&sql);
	foreach(cell, columns)
	{
		const Var *column = lfirst(cell);
		char *value = psprintf("r%d.%s", column->varno,
							   quote_identifier(hwc_remote_column_name(
								   hwc_query_table(query, column->varno), column->varattno)));

		appendStringInfo(&sql, "%s%s", sql.len > 0 ? ", " : "SELECT ", value);
		if (OidIsValid(column->varcollid))
			appendStringInfo(&sql, ", pg_collation_for(%s::text)", value);
	}
	appendStringInfoString(&sql, " FROM (SELECT) one");
	foreach(cell, query->varnos)
		appendStringInfo(&sql, " LEFT JOIN %s r%d ON false",
						 hwc_remote_name_of(hwc_query_table(query, lfirst_int(cell))),
						 lfirst_int(cell));
	return sql.data;
}

/* Does the remote collation tell all different strings apart?  The usual ones spare a question. */
static bool
is_deterministic(const char *collation, HwcConnection *connection)
{
	const HwcReply *reply;
	const char *answer;
	char *sql;

	if (collation == NULL || strcmp(collation, "\"default\"") == 0 ||
		strcmp(collation, "\"C\"") == 0)
		return collation != NULL;
	sql = psprintf("SELECT collisdeterministic FROM pg_collation WHERE oid = to_regcollation(%s)",
				   quote_literal_cstr(collation));
	reply = hwc_connection_ask(connection, sql);
	answer = hwc_reply_is_error(reply) ? NULL : hwc_reply_value(reply, 0);
	return answer && answer[0] == 't';
}

/* A narrower integer compares the same, and keeps its indexes, but overflows sooner. */
static bool
behaves_as_declared(HwcColumnType remote, const Var *column, bool only_compared)
{
	bool narrower = remote.type != column->vartype && !OidIsValid(column->varcollid);

	return hwc_type_fits_in(remote, (HwcColumnType){column->vartype, column->vartypmod}) &&
		   (only_compared || !narrower);
}

/* Reading a time from text can depend on TimeZone, DateStyle, IntervalStyle and the clock. */
static bool
converts_alike(Oid remote, Oid declared)
{
	Oid element = get_element_type(declared);
	char category;
	bool preferred;

	get_type_category_preferred(OidIsValid(element) ? element : declared, &category, &preferred);
	return remote == declared ||
		   (hwc_is_calendar_type(remote) && hwc_is_calendar_type(declared) &&
			declared != TIMESTAMPTZOID) ||
		   (category != TYPCATEGORY_DATETIME && category != TYPCATEGORY_TIMESPAN &&
			category != TYPCATEGORY_RANGE);
}

/* A cast cuts the elements that are too long, and no function does it otherwise. */
static bool
would_cut_elements(const Var *column)
{
	Oid element = get_element_type(column->vartype);

	return column->vartypmod >= 0 && (element == VARCHAROID || element == BPCHAROID ||
									  element == VARBITOID || element == BITOID);
}

static void
refuse_conversion(Oid table, const Var *column)
{
	ereport(ERROR, errcode(ERRCODE_FDW_INVALID_DATA_TYPE),
			errmsg("column \"%s\" of foreign table \"%s\" has another type on its server",
				   get_attname(table, column->varattno, false), get_rel_name(table)),
			errdetail("Converting it to %s there could give other values than here.",
					  format_type_be(column->vartype)),
			errhint("Declare the column with its remote type, or set hwc.enable_pushdown to off."));
}

List *
hwc_declared_otherwise(const HwcRemoteQuery *query, const HwcReply *answer,
					   HwcConnection *connection)
{
	Uses uses = uses_in(query);
	List *converted = NIL;
	int field = 0;
	ListCell *cell;

	foreach(cell, uses.columns)
	{
		Var *column = lfirst(cell);
		HwcColumnType remote = {PQftype(answer->result, field), PQfmod(answer->result, field)};
		bool deterministic = !OidIsValid(column->varcollid) ||
							 is_deterministic(hwc_reply_value(answer, ++field), connection);

		field++;
		if (deterministic &&
			behaves_as_declared(remote, column, !hwc_columns_include(uses.operands, column)))
			continue;
		if (!converts_alike(remote.type, column->vartype) || would_cut_elements(column))
			refuse_conversion(hwc_query_table(query, column->varno), column);
		converted = lappend(converted, column);
	}
	return converted;
}

/*
 * Unlike a cast, concat() always calls the type's output function.  The default collation
 * is deterministic, and conflicts with no other column's.
 */
char *
hwc_conversion_sql(const char *value, const Var *column)
{
	char *text = psprintf("(CASE WHEN num_nulls(%s) = 0 THEN concat(%s) END COLLATE \"default\")",
						  value, value);
	Oid coercion;

	/* A cast would cut a string that is too long.  The third argument says that this is none. */
	if (column->vartypmod >= 0 &&
		find_typmod_coercion_function(column->vartype, &coercion) == COERCION_PATH_FUNC &&
		get_func_nargs(coercion) == 3)
		return psprintf("%s(%s::%s, %d, false)", quote_identifier(get_func_name(coercion)), text,
						format_type_with_typemod(column->vartype, -1), column->vartypmod);
	return psprintf("%s::%s", text, format_type_with_typemod(column->vartype, column->vartypmod));
}
