/*
 * shipping.c
 *	  Decides whether a condition can be sent.
 *
 * Only immutable built-in functions of built-in types can.  Where they work on strings,
 * the answer may also depend on the database's encoding and locale, which are not known
 * until there is a connection.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "batch/functions.h"
#include "remote/forms.h"
#include "remote/shipping.h"

typedef struct Call
{
	Oid function;
	Oid collation;
	List *arguments;
} Call;

typedef struct Verdict
{
	Index table;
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
		return hwc_form_of(type) != HWC_FORM_TEXT;
	return category != TYPCATEGORY_COMPOSITE && category != TYPCATEGORY_PSEUDOTYPE &&
		   category != TYPCATEGORY_UNKNOWN && type != ACLITEMOID && type != XMLOID;
}

static bool
as_call(Node *node, Call *call)
{
	OpExpr *op = (OpExpr *) node;
	ScalarArrayOpExpr *any = (ScalarArrayOpExpr *) node;
	FuncExpr *function = (FuncExpr *) node;

	if (IsA(node, OpExpr) || IsA(node, DistinctExpr) || IsA(node, NullIfExpr))
		*call = (Call){get_opcode(op->opno), op->inputcollid, op->args};
	else if (IsA(node, ScalarArrayOpExpr))
		*call = (Call){get_opcode(any->opno), any->inputcollid, any->args};
	else if (IsA(node, FuncExpr))
		*call = (Call){function->funcid, function->inputcollid, function->args};
	else
		return false;
	return true;
}

static bool
may_hold_strings(Node *expr)
{
	Oid type = exprType(expr);

	return type_is_collatable(type) || hwc_form_of(type) == HWC_FORM_TEXT;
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

/* Sets *pins if the call's collation matters. */
static HwcShipping
shipping_of_call(Node *node, const Call *call, bool *pins)
{
	*pins = false;
	if (!is_built_in(call->function) || func_volatile(call->function) != PROVOLATILE_IMMUTABLE ||
		(OidIsValid(call->collation) && !get_collation_isdeterministic(call->collation)))
		return HWC_SHIP_NEVER;
	if (!works_on_strings(node, call))
		return HWC_SHIP_ALWAYS;

	switch (call->function)
	{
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
			if (call->collation == C_COLLATION_OID)
				return HWC_SHIP_IF_SAME_ENCODING;
			return !*pins || call->collation == DEFAULT_COLLATION_OID ? HWC_SHIP_IF_SAME_LOCALE
																	  : HWC_SHIP_NEVER;
	}
}

static bool
is_portable_node(Node *node, Index table)
{
	switch (nodeTag(node))
	{
		case T_Var:
			return ((Var *) node)->varno == (int) table && ((Var *) node)->varlevelsup == 0 &&
				   ((Var *) node)->varattno > 0;
		case T_Param:
			return ((Param *) node)->paramkind == PARAM_EXTERN ||
				   ((Param *) node)->paramkind == PARAM_EXEC;
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
			return is_built_in(((OpExpr *) node)->opno);
		case T_ScalarArrayOpExpr:
			return is_built_in(((ScalarArrayOpExpr *) node)->opno);
		case T_CaseExpr:
			return ((CaseExpr *) node)->arg == NULL;
		case T_ArrayExpr:
		case T_BoolExpr:
		case T_BooleanTest:
		case T_CoalesceExpr:
		case T_Const:
		case T_FuncExpr:
		case T_NullTest:
		case T_RelabelType:
			return true;
		default:
			return false;
	}
}

static bool
find_obstacle(Node *node, Verdict *verdict)
{
	Call call;
	bool pins;

	check_stack_depth();
	if (node == NULL)
		return false;
	if (!IsA(node, List) &&
		!(is_portable_node(node, verdict->table) && is_portable_type(exprType(node))))
		return true;
	if (as_call(node, &call))
	{
		HwcShipping shipping = shipping_of_call(node, &call, &pins);

		/* The remote planner would evaluate this at once, whether or not any row needs it. */
		if (!contain_var_clause(node) &&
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
hwc_shipping_of(Expr *condition, Index table)
{
	Verdict verdict = {table};

	return find_obstacle((Node *) condition, &verdict) ? HWC_SHIP_NEVER : verdict.shipping;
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
	foreach(cell, call.arguments)
	{
		CollateExpr *pin;

		if (!type_is_collatable(exprType(lfirst(cell))))
			continue;
		pin = makeNode(CollateExpr);
		pin->arg = lfirst(cell);
		pin->collOid = call.collation;
		pin->location = -1;
		lfirst(cell) = pin;
	}
}
