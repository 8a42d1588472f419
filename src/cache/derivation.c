/*
 * derivation.c
 *	  Recognises the expressions whose results the cache keeps.
 *
 * Filling evaluates an expression on all rows of a range, also on those that the query would never
 * reach or may not see.  So it takes only built-in functions that are listed here.  They depend on
 * nothing but their arguments, have no effect, and hold nothing when they raise an error.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "cache/derivation.h"
#include "expr/functions/jsonb.h"
#include "expr/functions/regex.h"
#include "expr/shape.h"
#include "types/value.h"

#define MAX_CONSTANT_BYTES 256
#define CAST_NS 60

typedef struct Step
{
	Oid function;
	int ns;
	int gained_ns;	  /* the least by which its kernel is faster than core */
	bool has_pattern; /* is its second argument a regular expression? */
} Step;

static const Step steps[] = {
	{F_JSONB_OBJECT_FIELD, 25, 20},
	{F_JSONB_OBJECT_FIELD_TEXT, 25, 20},
	{F_JSONB_ARRAY_ELEMENT, 25, 20},
	{F_JSONB_ARRAY_ELEMENT_TEXT, 25, 20},
	{F_JSONB_EXTRACT_PATH, 40, 60},
	{F_JSONB_EXTRACT_PATH_TEXT, 40, 60},
	{F_JSONB_ARRAY_LENGTH, 40},
	{F_JSONB_TYPEOF, 40},
	{F_JSONB_CONTAINS, 40},
	{F_JSONB_EXISTS, 20, 20},
	{F_JSONB_EXISTS_ANY, 40, 40},
	{F_JSONB_EXISTS_ALL, 40, 40},
	{F_BOOL_JSONB, CAST_NS},
	{F_INT2_JSONB, CAST_NS},
	{F_INT4_JSONB, CAST_NS},
	{F_INT8_JSONB, CAST_NS},
	{F_FLOAT4_JSONB, CAST_NS},
	{F_FLOAT8_JSONB, CAST_NS},
	{F_NUMERIC_JSONB, CAST_NS},
	{F_JSON_OBJECT_FIELD, 500},
	{F_JSON_OBJECT_FIELD_TEXT, 500},
	{F_JSON_ARRAY_ELEMENT, 500},
	{F_JSON_ARRAY_ELEMENT_TEXT, 500},
	{F_JSON_EXTRACT_PATH, 500},
	{F_JSON_EXTRACT_PATH_TEXT, 500},
	{F_LOWER_TEXT, 40},
	{F_UPPER_TEXT, 40},
	{F_INITCAP, 200},
	{F_SPLIT_PART, 40, 20},
	{F_MD5_TEXT, 300},
	{F_MD5_BYTEA, 300},
	{F_TEXTREGEXEQ, 500, .has_pattern = true},
	{F_TEXTREGEXNE, 500, .has_pattern = true},
	{F_TEXTICREGEXEQ, 500, .has_pattern = true},
	{F_TEXTICREGEXNE, 500, .has_pattern = true},
	{F_REGEXP_LIKE_TEXT_TEXT, 500, .has_pattern = true},
	{F_SUBSTRING_TEXT_TEXT, 1000, .has_pattern = true},
	{F_REGEXP_SUBSTR_TEXT_TEXT, 1000, .has_pattern = true},
	{F_REGEXP_REPLACE_TEXT_TEXT_TEXT, 1000, .has_pattern = true},
	{F_REGEXP_REPLACE_TEXT_TEXT_TEXT_TEXT, 1000, .has_pattern = true},
};

/* In place of its row above, for a regular expression that needs nothing but its kernel */
static const Step plain_match = {.ns = 60, .gained_ns = 200};

/* The types whose input functions ignore all settings */
static const Oid parsed_types[] = {BOOLOID,	  INT2OID,	 INT4OID,	 INT8OID,
								   FLOAT4OID, FLOAT8OID, NUMERICOID, UUIDOID};

static const Step *
step_of(Oid function)
{
	for (const Step *step = steps; step < steps + lengthof(steps); step++)
		if (step->function == function)
			return step;
	return NULL;
}

static bool
is_parsing_cast(const CoerceViaIO *cast)
{
	Oid from = exprType((Node *) cast->arg);

	for (int t = 0; t < (int) lengthof(parsed_types); t++)
		if (cast->resulttype == parsed_types[t])
			return from == TEXTOID || from == VARCHAROID;
	return false;
}

/* Matching one of those can take exponential time. */
static bool
has_back_reference(const Const *pattern)
{
	for (const char *at = TextDatumGetCString(pattern->constvalue); (at = strchr(at, '\\')); at++)
		if (isdigit((unsigned char) at[1]))
			return true;
	return false;
}

static bool
describe_constant(StringInfo definition, const Const *constant)
{
	HwcStorage storage = {.length = (int16) constant->constlen};
	Size size;

	if (!IsA(constant, Const) || constant->constisnull)
		return false;
	if (constant->constbyval)
	{
		appendStringInfo(definition, " " UINT64_FORMAT, (uint64) constant->constvalue);
		return true;
	}
	if ((size = hwc_value_size(constant->constvalue, storage)) > MAX_CONSTANT_BYTES)
		return false;
	appendStringInfoChar(definition, ' ');
	enlargeStringInfo(definition, 2 * (int) size);
	definition->len += (int) hex_encode(DatumGetPointer(constant->constvalue), size,
										definition->data + definition->len);
	definition->data[definition->len] = '\0';
	return true;
}

/* The function that an expression calls or stands for, with its arguments; or InvalidOid. */
static Oid
call_of(const Expr *expr, List **args)
{
	if (IsA(expr, OpExpr))
	{
		*args = ((const OpExpr *) expr)->args;
		return ((const OpExpr *) expr)->opfuncid;
	}
	if (IsA(expr, FuncExpr))
	{
		*args = ((const FuncExpr *) expr)->args;
		return ((const FuncExpr *) expr)->funcid;
	}
	*args = hwc_jsonb_subscripts_as_path(expr);
	return *args != NIL ? F_JSONB_EXTRACT_PATH : InvalidOid;
}

/* Describes the outermost call of a chain, and returns its first argument; or NULL. */
static Expr *
describe_call(StringInfo definition, Expr *expr, HwcDerivation *derivation)
{
	const Step *step;
	List *args;

	if (IsA(expr, CoerceViaIO) && is_parsing_cast((CoerceViaIO *) expr))
	{
		appendStringInfo(definition, "(cast %u)", exprType((Node *) expr));
		derivation->row_ns += CAST_NS;
		return ((CoerceViaIO *) expr)->arg;
	}
	if ((step = step_of(call_of(expr, &args))) == NULL)
		return NULL;

	appendStringInfo(definition, "(%u %u", step->function, exprInputCollation((Node *) expr));
	for (int a = 1; a < list_length(args); a++)
		if (!describe_constant(definition, list_nth(args, a)))
			return NULL;
	appendStringInfoChar(definition, ')');
	if (step->has_pattern && has_back_reference(lsecond(args)))
		return NULL;

	if (IsA(expr, OpExpr) && step->has_pattern && hwc_regex_is_harmless((OpExpr *) expr))
		step = &plain_match;
	derivation->row_ns += step->ns;
	derivation->gained_ns += step->gained_ns;
	return linitial(args);
}

static bool
may_start_chain(const Expr *expr)
{
	List *args;

	return IsA(expr, CoerceViaIO) || step_of(call_of(expr, &args)) != NULL;
}

bool
hwc_find_derivation(Expr *expr, HwcDerivation *derivation)
{
	StringInfoData definition;

	if (!may_start_chain(expr))
		return false;
	initStringInfo(&definition);
	derivation->row_ns = derivation->gained_ns = 0;
	while (expr != NULL && !IsA(expr = hwc_strip_relabel(expr), Var))
		expr = describe_call(&definition, expr, derivation);
	derivation->column = (Var *) expr;
	derivation->definition = definition.data;
	if (expr != NULL && derivation->column->varattno > 0)
		return true;
	pfree(definition.data);
	return false;
}
