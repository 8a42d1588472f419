/*
 * shipping.c
 *	  Decides whether an expression can be sent.
 *
 * Only immutable built-in functions of built-in types can.  Where they work on strings,
 * the answer may also depend on the database's encoding and locale, which are not known
 * until there is a connection.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "common/string.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/typcache.h"

#include "codec/layout.h"
#include "expr/functions/functions.h"
#include "inspect/caught.h"
#include "inspect/harm.h"
#include "remote/client/connection.h"
#include "remote/fdw/outer_values.h"
#include "remote/fdw/shipping.h"
#include "remote/fdw/subqueries.h"

typedef struct Call
{
	Oid function;
	Oid collation;
	List *arguments;
} Call;

typedef struct Verdict
{
	const Bitmapset *tables;
	HwcShipping shipping;
	Oid pinned; /* SQL allows only one explicit collation in an expression */
} Verdict;

static bool
is_built_in(Oid object)
{
	return object < FirstGenbkiObjectId;
}

/* Does a value's text mean the same everywhere? */
static bool
is_portable_type(Oid type)
{
	Oid element = get_element_type(type);
	char category;
	bool preferred;

	if (!is_built_in(type))
		return false;
	type = OidIsValid(element) ? element : type;
	get_type_category_preferred(type, &category, &preferred);

	/* The other numeric types are money and the names of catalog entries. */
	if (category == TYPCATEGORY_NUMERIC)
		return hwc_layout_of(type) != HWC_LAYOUT_TEXT;
	return category != TYPCATEGORY_COMPOSITE && category != TYPCATEGORY_PSEUDOTYPE &&
		   category != TYPCATEGORY_UNKNOWN && type != ACLITEMOID && type != XMLOID;
}

static bool
as_call(Node *node, Call *call)
{
	OpExpr *op = (OpExpr *) node;
	ScalarArrayOpExpr *any = (ScalarArrayOpExpr *) node;
	FuncExpr *function = (FuncExpr *) node;
	Aggref *aggregate = (Aggref *) node;

	if (IsA(node, OpExpr) || IsA(node, DistinctExpr) || IsA(node, NullIfExpr))
		*call = (Call){
			.function = get_opcode(op->opno), .collation = op->inputcollid, .arguments = op->args};
	else if (IsA(node, ScalarArrayOpExpr))
		*call = (Call){.function = get_opcode(any->opno),
					   .collation = any->inputcollid,
					   .arguments = any->args};
	else if (IsA(node, FuncExpr))
		*call = (Call){.function = function->funcid,
					   .collation = function->inputcollid,
					   .arguments = function->args};
	else if (IsA(node, Aggref))
		*call = (Call){.function = aggregate->aggfnoid,
					   .collation = aggregate->inputcollid,
					   .arguments = get_tlist_exprs(aggregate->args, true)};
	else
		return false;
	return true;
}

static bool
may_hold_strings(Node *expr)
{
	Oid type = exprType(expr);

	return type_is_collatable(type) || hwc_layout_of(type) == HWC_LAYOUT_TEXT;
}

/* A lone constant, such as the unit of date_trunc(), is not compared with anything. */
static bool
works_on_strings(Node *node, const Call *call)
{
	ListCell *cell;

	foreach(cell, call->arguments)
		if (!IsA(lfirst(cell), Const) && may_hold_strings(lfirst(cell)))
			return true;
	return may_hold_strings(node);
}

/*
 * These are labelled immutable.  But the first reads the session's time zone, and the others
 * look a name up in the server's zone files, or among the session's abbreviations.
 */
static bool
depends_on_time_zones(const Call *call)
{
	if (call->function == F_AGE_TIMESTAMPTZ_TIMESTAMPTZ ||
		call->function == F_TIMEZONE_TEXT_TIMESTAMP ||
		call->function == F_TIMEZONE_TEXT_TIMESTAMPTZ)
		return true;

	/* date_trunc(), date_add() and date_subtract() in a named zone */
	return list_length(call->arguments) == 3 && exprType(lthird(call->arguments)) == TEXTOID &&
		   get_func_rettype(call->function) == TIMESTAMPTZOID;
}

static HwcShipping
shipping_of_collation(Oid collation)
{
	if (collation == C_COLLATION_OID)
		return HWC_SHIP_IF_SAME_ENCODING;
	return !OidIsValid(collation) || collation == DEFAULT_COLLATION_OID ? HWC_SHIP_IF_SAME_LOCALE
																		: HWC_SHIP_NEVER;
}

/* The columns' collations conflict here, which may be an error, but perhaps not on the server. */
static bool
lacks_collation(const Call *call)
{
	ListCell *cell;

	foreach(cell, call->arguments)
		if (!OidIsValid(call->collation) && type_is_collatable(exprType(lfirst(cell))))
			return true;
	return false;
}

/* Sets *pins if the call's collation matters. */
static HwcShipping
shipping_of_call(Node *node, const Call *call, bool *pins)
{
	*pins = false;
	if (!is_built_in(call->function) || func_volatile(call->function) != PROVOLATILE_IMMUTABLE ||
		depends_on_time_zones(call) || lacks_collation(call) ||
		(OidIsValid(call->collation) && !get_collation_isdeterministic(call->collation)))
		return HWC_SHIP_NEVER;
	if (!works_on_strings(node, call))
		return HWC_SHIP_ALWAYS;

	switch (call->function)
	{
		case F_COUNT_ANY:
		case F_TEXTEQ:
		case F_TEXTNE:
		case F_BPCHAREQ:
		case F_BPCHARNE:
		case F_NAMEEQ:
		case F_NAMENE:
		case F_NAMEEQTEXT:
		case F_TEXT_BPCHAR:
		case F_JSONB_OBJECT_FIELD:
		case F_JSONB_OBJECT_FIELD_TEXT:
		case F_JSONB_CONTAINS:
		case F_JSONB_EXISTS:
			return HWC_SHIP_ALWAYS;
		case F_TEXTLIKE:
		case F_TEXTNLIKE:
		case F_BPCHARLIKE:
		case F_BPCHARNLIKE:
		case F_STARTS_WITH:
		case F_LENGTH_TEXT:
		case F_TEXTCAT:
		case F_SUBSTR_TEXT_INT4_INT4:
		case F_SUBSTRING_TEXT_INT4_INT4:
			return HWC_SHIP_IF_SAME_ENCODING;
		default:
			*pins = OidIsValid(call->collation);
			return shipping_of_collation(call->collation);
	}
}

/* Does DISTINCT or GROUP BY on this expression use its type's own, built-in equality? */
static bool
has_usual_equality(Node *expr, Oid equality)
{
	Oid collation = exprCollation(expr);

	return OidIsValid(equality) && is_built_in(equality) &&
		   equality == lookup_type_cache(exprType(expr), TYPECACHE_EQ_OPR)->eq_opr &&
		   (!OidIsValid(collation) || get_collation_isdeterministic(collation));
}

/* An aggregate can be sent if its result is small, and does not depend on the order of the rows. */
static bool
is_portable_aggregate(const Aggref *aggregate)
{
	static const char *const names[] = {
		"avg",		   "bit_and", "bit_or",	 "bit_xor",	 "bool_and", "bool_or",
		"count",	   "every",	  "max",	 "min",		 "stddev",	 "stddev_pop",
		"stddev_samp", "sum",	  "var_pop", "var_samp", "variance"};
	const char *name = get_func_name(aggregate->aggfnoid);

	/* Only PostgreSQL 18 has the extremes of bytea. */
	if (aggregate->aggkind != AGGKIND_NORMAL || aggregate->aggorder != NIL ||
		aggregate->agglevelsup > 0 || aggregate->aggtype == BYTEAOID)
		return false;
	if (aggregate->aggdistinct != NIL &&
		!has_usual_equality((Node *) linitial_node(TargetEntry, aggregate->args)->expr,
							linitial_node(SortGroupClause, aggregate->aggdistinct)->eqop))
		return false;
	for (int n = 0; n < (int) lengthof(names); n++)
		if (strcmp(name, names[n]) == 0)
			return true;
	return false;
}

static bool
is_not_of_the_clock(Node *node, void *context)
{
	Call call;

	if (node == NULL || IsA(node, Const))
		return false;
	if (!IsA(node, SQLValueFunction) &&
		!((IsA(node, FuncExpr) || IsA(node, OpExpr)) && as_call(node, &call) &&
		  is_built_in(call.function) && func_volatile(call.function) != PROVOLATILE_VOLATILE))
		return true;
	return hwc_type(exprType(node))->calendar == HWC_CALENDAR_NONE ||
		   expression_tree_walker(node, is_not_of_the_clock, context);
}

bool
hwc_is_local_time(Node *node)
{
	return !IsA(node, Const) && !is_not_of_the_clock(node, NULL);
}

static void
work_out(void *time)
{
	evaluate_expr(time, exprType(time), -1, InvalidOid);
}

/* A local time is worked out whether or not a row needs it, so it must not be out of range. */
static bool
can_work_out(Node *time)
{
	ErrorData *error;

	/* Before PostgreSQL 17, a parallel operation can have no subtransaction. */
	if (IsInParallelMode())
		return false;
	error = hwc_catch_error(work_out, time);

	if (error && ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_DATA_EXCEPTION &&
		error->sqlerrcode != ERRCODE_FEATURE_NOT_SUPPORTED)
		ReThrowError(error);
	return error == NULL;
}

/* Could this constant or parameter hold a character that some encoding lacks? */
static bool
may_go_beyond_ascii(Node *node)
{
	const Const *constant = (const Const *) node;
	Oid output;
	bool is_varlena;

	if (!(IsA(node, Param) || hwc_is_computed_key(node) ||
		  (IsA(node, Const) && !constant->constisnull)) ||
		!may_hold_strings(node))
		return false;
	if (!IsA(node, Const))
		return true;
	getTypeOutputInfo(constant->consttype, &output, &is_varlena);
	return !pg_is_ascii(OidOutputFunctionCall(output, constant->constvalue));
}

/* An element of an array in a parameter, such as PL/pgSQL's keys[i].  Fetching it raises no error.
 */
static bool
is_element_of_parameter(const SubscriptingRef *element)
{
	return IsA(element->refexpr, Param) && element->refassgnexpr == NULL &&
		   element->reflowerindexpr == NIL && OidIsValid(element->refelemtype) &&
		   element->refcontainertype == get_array_type(element->refelemtype);
}

static bool
is_portable_node(Node *node, const Bitmapset *tables)
{
	switch (nodeTag(node))
	{
		case T_Var:
			return bms_is_member(((Var *) node)->varno, tables) &&
				   ((Var *) node)->varlevelsup == 0 && ((Var *) node)->varattno > 0;
		case T_Aggref:
			return is_portable_aggregate((Aggref *) node);
		case T_Param:
			return ((Param *) node)->paramkind == PARAM_EXTERN ||
				   ((Param *) node)->paramkind == PARAM_EXEC;
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
			return is_built_in(((OpExpr *) node)->opno);
		case T_ScalarArrayOpExpr:
			return is_built_in(((ScalarArrayOpExpr *) node)->opno);
		case T_FuncExpr:
			return !((FuncExpr *) node)->funcretset;
		case T_CaseExpr:
			return ((CaseExpr *) node)->arg == NULL;
		case T_SubscriptingRef:
			return is_element_of_parameter((SubscriptingRef *) node);
		case T_ArrayExpr:
		case T_BoolExpr:
		case T_BooleanTest:
		case T_CoalesceExpr:
		case T_Const:
		case T_NullTest:
		case T_RelabelType:
			return true;
		default:
			return false;
	}
}

/* Returns true if the expression can never be sent, and otherwise collects what that takes. */
static bool
find_obstacle(Node *node, Verdict *verdict)
{
	Call call;
	bool pins;

	check_stack_depth();
	if (node == NULL || IsA(node, SortGroupClause))
		return false;
	if (hwc_is_local_time(node))
		return !can_work_out(node);
	if (!IsA(node, List) && !IsA(node, TargetEntry) &&
		!(is_portable_node(node, verdict->tables) && is_portable_type(exprType(node))))
		return true;
	if (may_go_beyond_ascii(node))
		verdict->shipping = Max(verdict->shipping, HWC_SHIP_IF_ENCODABLE);
	if (hwc_is_computed_key(node))
		return false;
	if (as_call(node, &call))
	{
		HwcShipping shipping = shipping_of_call(node, &call, &pins);

		/* The remote planner would evaluate this at once, whether or not any row needs it. */
		if (!contain_var_clause(node) && !contain_agg_clause(node) &&
			!hwc_function_is_harmless(call.function, call.collation, call.arguments))
			return true;
		verdict->shipping = Max(verdict->shipping, shipping);
		if (pins && OidIsValid(verdict->pinned) && verdict->pinned != call.collation)
			return true;
		if (pins)
			verdict->pinned = call.collation;
	}
	return expression_tree_walker(node, find_obstacle, verdict);
}

HwcShipping
hwc_shipping_met(const HwcConnection *connection)
{
	if (connection->same_locale)
		return HWC_SHIP_IF_SAME_LOCALE;
	if (connection->encoding == GetDatabaseEncoding())
		return HWC_SHIP_IF_SAME_ENCODING;

	/* SQL_ASCII takes any bytes.  Some other encodings have codes that Unicode lacks. */
	if (connection->encoding == PG_SQL_ASCII ||
		(connection->encoding == PG_UTF8 && GetDatabaseEncoding() == PG_LATIN1))
		return HWC_SHIP_IF_ENCODABLE;
	return HWC_SHIP_ALWAYS;
}

void
hwc_shipping_require(HwcShipping needs, const HwcConnection *connection)
{
	if (hwc_shipping_met(connection) >= needs)
		return;
	ResetPlanCache();
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("the encoding or locale of server \"%s\" has changed since the query was planned",
			   connection->server_name),
		errhint("Run the query again."));
}

bool
hwc_is_encodable(const char *text, const HwcConnection *connection)
{
	int length = (int) strlen(text);
	Size room = (Size) length * MAX_CONVERSION_GROWTH + 1;
	Oid conversion;

	if (hwc_shipping_met(connection) >= HWC_SHIP_IF_ENCODABLE || pg_is_ascii(text))
		return true;
	if (GetDatabaseEncoding() == PG_SQL_ASCII)
		return pg_verify_mbstr(connection->encoding, text, length, true);
	conversion = FindDefaultConversionProc(GetDatabaseEncoding(), connection->encoding);
	return OidIsValid(conversion) && AllocSizeIsValid(room) &&
		   pg_do_encoding_conversion_buf(conversion, GetDatabaseEncoding(), connection->encoding,
										 (unsigned char *) unconstify(char *, text), length,
										 palloc(room), (int) room, true) == length;
}

HwcShipping
hwc_shipping_of(Expr *expr, const Bitmapset *tables)
{
	Verdict verdict = {.tables = tables};

	return find_obstacle((Node *) expr, &verdict) ? HWC_SHIP_NEVER : verdict.shipping;
}

HwcShipping
hwc_shipping_of_group_key(Expr *key, Oid equality, const Bitmapset *tables)
{
	/* A lone parameter among the outputs would hide from core that the scan depends on it. */
	if (!contain_var_clause((Node *) key) || !has_usual_equality((Node *) key, equality))
		return HWC_SHIP_NEVER;
	return hwc_shipping_of(key, tables);
}

HwcShipping
hwc_shipping_of_sort_key(Expr *key, Oid family, Oid collation, const Bitmapset *tables)
{
	HwcShipping shipping = hwc_shipping_of(key, tables);

	if (shipping == HWC_SHIP_NEVER || !is_built_in(family) ||
		family != lookup_type_cache(exprType((Node *) key), TYPECACHE_BTREE_OPFAMILY)->btree_opf)
		return HWC_SHIP_NEVER;
	return may_hold_strings((Node *) key) ? Max(shipping, shipping_of_collation(collation))
										  : shipping;
}

Expr *
hwc_with_collation(Expr *expr, Oid collation)
{
	CollateExpr *pin;

	if (!OidIsValid(collation) || !type_is_collatable(exprType((Node *) expr)))
		return expr;
	pin = makeNode(CollateExpr);
	pin->arg = expr;
	pin->collOid = collation;
	pin->location = -1;
	return (Expr *) pin;
}

void
hwc_pin_collation(Node *node, Node *original)
{
	Call call;
	bool pins = false;
	ListCell *cell;

	if (as_call(original, &call))
		shipping_of_call(original, &call, &pins);
	if (!pins || !as_call(node, &call))
		return;
	if (IsA(node, Aggref))
		foreach(cell, ((Aggref *) node)->args)
			lfirst_node(TargetEntry, cell)->expr =
				hwc_with_collation(lfirst_node(TargetEntry, cell)->expr, call.collation);
	else
		foreach(cell, call.arguments)
			lfirst(cell) = hwc_with_collation(lfirst(cell), call.collation);
}

/* To the server, every parameter is a value. */
bool
hwc_may_raise(Expr *expr)
{
	return contain_leaked_vars((Node *) expr) &&
		   !hwc_expr_is_harmless_given((Node *) expr, hwc_executor_parameters((Node *) expr));
}
