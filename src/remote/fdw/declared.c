/*
 * declared.c
 *	  Compares the declared types of the columns that a server computes with to their real ones.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "codec/layout.h"
#include "remote/fdw/declared.h"
#include "remote/fdw/table.h"

typedef struct Uses
{
	List *columns;	/* Vars that the server looks at */
	List *operands; /* of those, the ones that it does more with than compare them */
} Uses;

static bool
is_same_column(const Var *a, const Var *b)
{
	return a->varno == b->varno && a->varattno == b->varattno;
}

bool
hwc_columns_include(List *columns, const Var *column)
{
	ListCell *cell;

	foreach(cell, columns)
		if (is_same_column(lfirst(cell), column))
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

/*
 * A comparison is an operator with a negator.  That leaves out "<@", whose element must have
 * exactly the type of its range.
 */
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

List *
hwc_declared_columns(const HwcRemoteQuery *query)
{
	return uses_in(query).columns;
}

bool
hwc_declared_may_be_assumed(const HwcRemoteQuery *query)
{
	Uses uses = uses_in(query);
	ListCell *cell;

	foreach(cell, uses.columns)
	{
		Oid type = lfirst_node(Var, cell)->vartype;

		if (type != INT2OID && type != INT4OID && type != INT8OID)
			return false;
	}

	foreach(cell, query->conditions)
	{
		const Node *test = lfirst(cell);
		Oid comparison = IsA(test, OpExpr)				? ((const OpExpr *) test)->opno
						 : IsA(test, ScalarArrayOpExpr) ? ((const ScalarArrayOpExpr *) test)->opno
														: InvalidOid;

		if (get_oprrest(comparison) != F_EQSEL ||
			list_length(pull_var_clause(lfirst(cell), 0)) != 1)
			return false;
	}

	/* Strings can be sorted and grouped without an error. */
	return uses.operands == NIL && query->order == NIL && query->ngroup_keys == 0;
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

/* Is the remote collation deterministic?  For the default and for "C" there is no need to ask. */
static bool
is_deterministic(const char *collation, HwcConnection *connection)
{
	const HwcReply *reply;
	const char *answer;
	char *sql;

	if (collation == NULL || strcmp(collation, "\"default\"") == 0 ||
		strcmp(collation, "\"C\"") == 0)
		return collation != NULL;
	sql = psprintf(
		"SELECT bool_and(collisdeterministic) FROM pg_collation WHERE %s IN "
		"(quote_ident(collname), collnamespace::regnamespace || '.' || quote_ident(collname))",
		quote_literal_cstr(collation));
	reply = hwc_connection_ask(connection, sql);
	answer = reply->is_error ? NULL : hwc_reply_value(reply, 0);
	return answer && answer[0] == 't';
}

/* A narrower integer compares the same, and keeps its indexes, but overflows sooner. */
static bool
behaves_as_declared(HwcColumnType remote, const Var *column, bool only_compared)
{
	bool narrower = remote.type != column->vartype && !OidIsValid(column->varcollid);

	return hwc_type_fits_in(
			   remote, (HwcColumnType){.type = column->vartype, .typmod = column->vartypmod}) &&
		   (only_compared || !narrower);
}

/* Reading a time from text can depend on TimeZone, DateStyle, IntervalStyle and the clock. */
static bool
converts_alike(Oid remote, Oid declared)
{
	HwcCalendar from = hwc_type(remote)->calendar;
	HwcCalendar to = hwc_type(declared)->calendar;
	Oid element = get_element_type(declared);
	char category;
	bool preferred;

	get_type_category_preferred(OidIsValid(element) ? element : declared, &category, &preferred);
	return remote == declared ||
		   (from != HWC_CALENDAR_NONE && to != HWC_CALENDAR_NONE && to != HWC_CALENDAR_UTC) ||
		   (category != TYPCATEGORY_DATETIME && category != TYPCATEGORY_TIMESPAN &&
			category != TYPCATEGORY_RANGE);
}

/*
 * A cast cuts a string that is too long for the column, where reading it would raise an error.
 * Such a type's length function has a third argument that chooses between the two.  Returns that
 * function if the column reaches it by this path, and else InvalidOid.
 */
static Oid
cutting_function(const Var *column, CoercionPathType path)
{
	Oid function;

	if (column->vartypmod >= 0 &&
		find_typmod_coercion_function(column->vartype, &function) == path &&
		get_func_nargs(function) == 3)
		return function;
	return InvalidOid;
}

/* SQL cannot call the length function on each element of an array. */
static bool
would_cut_elements(HwcColumnType remote, const Var *column)
{
	return (remote.type != column->vartype || remote.typmod != column->vartypmod) &&
		   OidIsValid(cutting_function(column, COERCION_PATH_ARRAYCOERCE));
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

/* The remote columns whose collation is not the default, and so could conflict with another's */
typedef struct Collations
{
	List *columns;
	List *names;
	List *conflicting; /* of the columns */
} Collations;

/* What the collation of a node's result, or of a call's comparisons, is derived from */
static bool
find_collation_sources(Node *node, List **sources)
{
	if (node == NULL || IsA(node, SortGroupClause))
		return false;
	if (!IsA(node, List) && !IsA(node, TargetEntry) && !IsA(node, CaseWhen))
	{
		if (!type_is_collatable(exprType(node)))
			return false;
		if (IsA(node, Var) || exprType(node) == NAMEOID)
			*sources = lappend(*sources, node);
	}
	return expression_tree_walker(node, find_collation_sources, sources);
}

/* NULL for the default, which gives way to any other.  A name has "C" of itself. */
static const char *
remote_collation_of(Node *source, const Collations *collations)
{
	ListCell *column;
	ListCell *name;

	if (!IsA(source, Var))
		return "\"C\"";
	forboth(column, collations->columns, name, collations->names)
		if (is_same_column(lfirst(column), (Var *) source))
			return lfirst(name);
	return NULL;
}

/* The server sees the columns' own collations, not those that are declared or reconciled here. */
static bool
find_conflicts(Node *node, Collations *collations)
{
	List *sources = NIL;
	const char *first = NULL;
	bool conflict = false;
	ListCell *cell;

	if (node == NULL)
		return false;
	if (!IsA(node, List) && !IsA(node, JoinExpr))
		expression_tree_walker(node, find_collation_sources, &sources);
	foreach(cell, sources)
	{
		const char *name = remote_collation_of(lfirst(cell), collations);

		first = first ? first : name;
		conflict |= name && strcmp(name, first) != 0;
	}
	foreach(cell, sources)
		if (conflict && IsA(lfirst(cell), Var))
			collations->conflicting = add_column(collations->conflicting, lfirst(cell));
	return expression_tree_walker(node, find_conflicts, collations);
}

/* What the server has said of a column */
typedef struct RemoteColumn
{
	HwcColumnType type;
	char *collation; /* or NULL */
} RemoteColumn;

/* This is a copy, since another question on the connection may free the answer. */
static RemoteColumn *
read_answer(const HwcReply *answer, List *columns)
{
	RemoteColumn *remotes = palloc0(sizeof(RemoteColumn) * list_length(columns));
	int field = 0;
	ListCell *cell;

	foreach(cell, columns)
	{
		RemoteColumn *remote = &remotes[foreach_current_index(cell)];
		const char *name;

		remote->type.type = hwc_reply_type(answer, field++, &remote->type.typmod);
		if (OidIsValid(lfirst_node(Var, cell)->varcollid) &&
			(name = hwc_reply_value(answer, field++)) != NULL)
			remote->collation = pstrdup(name);
	}
	return remotes;
}

static List *
columns_in_conflict(const HwcRemoteQuery *query, List *columns, const RemoteColumn *remotes)
{
	Collations collations = {NIL};
	ListCell *cell;

	foreach(cell, columns)
	{
		char *name = remotes[foreach_current_index(cell)].collation;

		if (name && strcmp(name, "\"default\"") != 0)
		{
			collations.columns = lappend(collations.columns, lfirst(cell));
			collations.names = lappend(collations.names, name);
		}
	}
	if (collations.columns != NIL)
		find_conflicts((Node *) hwc_query_expressions(query), &collations);
	return collations.conflicting;
}

List *
hwc_declared_otherwise(const HwcRemoteQuery *query, const HwcReply *answer,
					   HwcConnection *connection)
{
	Uses uses = uses_in(query);
	const RemoteColumn *remotes = read_answer(answer, uses.columns);
	List *conflicting = columns_in_conflict(query, uses.columns, remotes);
	List *converted = NIL;
	ListCell *cell;

	foreach(cell, uses.columns)
	{
		Var *column = lfirst(cell);
		RemoteColumn remote = remotes[foreach_current_index(cell)];
		bool deterministic =
			!OidIsValid(column->varcollid) || is_deterministic(remote.collation, connection);

		if (deterministic && !hwc_columns_include(conflicting, column) &&
			behaves_as_declared(remote.type, column, !hwc_columns_include(uses.operands, column)))
			continue;
		if (!converts_alike(remote.type.type, column->vartype) ||
			would_cut_elements(remote.type, column))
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
	Oid coercion = cutting_function(column, COERCION_PATH_FUNC);

	if (OidIsValid(coercion))
		return psprintf("%s(%s::%s, %d, false)", quote_identifier(get_func_name(coercion)), text,
						format_type_with_typemod(column->vartype, -1), column->vartypmod);
	return psprintf("%s::%s", text, format_type_with_typemod(column->vartype, column->vartypmod));
}
