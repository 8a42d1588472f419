/*
 * split.c
 *	  Moves expressions out of one of core's nodes.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "inspect/inspect.h"
#include "inspect/parameters.h"
#include "ops/split.h"
#include "settings.h"

typedef struct Naming
{
	List *whole;
	List **columns;
} Naming;

/* Can it return any column that its expressions read, and the same rows each time? */
static bool
projects(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_Agg:
		case T_BitmapHeapScan:
		case T_CteScan:
		case T_FunctionScan:
		case T_HashJoin:
		case T_IndexOnlyScan:
		case T_IndexScan:
		case T_MergeJoin:
		case T_NamedTuplestoreScan:
		case T_NestLoop:
		case T_SeqScan:
		case T_SubqueryScan:
		case T_ValuesScan:
			return true;
		default:
			return false;
	}
}

bool
hwc_may_split(Plan *plan, const HwcPlace *place)
{
	Node *expressions = (Node *) list_make2(plan->targetlist, plan->qual);

	return projects(plan) && !place->cursor_reaches && !place->may_be_marked &&
		   (HWC_DISABLED_NODES(plan) == 0 || hwc_force) && !hwc_uses_special_columns(expressions) &&
		   !hwc_uses_record(expressions);
}

static Node *
name_columns(Node *node, Naming *naming)
{
	if (node == NULL)
		return NULL;
	if (hwc_is_column(node) || list_member_ptr(naming->whole, node))
		return (Node *) hwc_column_for(node, naming->columns, OUTER_VAR);
	return expression_tree_mutator(node, name_columns, naming);
}

Node *
hwc_name_columns(Node *expr, List *whole, List **columns)
{
	return name_columns(expr, &(Naming){.whole = whole, .columns = columns});
}

Plan *
hwc_variant_of(Plan *plan, List *filter, List *columns)
{
	Plan original = *plan;
	Plan *variant;

	plan->lefttree = plan->righttree = NULL;
	plan->initPlan = NIL;
	variant = copyObject(plan);
	*plan = original;

	variant->lefttree = plan->lefttree;
	variant->righttree = plan->righttree;
	variant->qual = filter;
	variant->targetlist = columns;
	variant->extParam = variant->allParam;
	return variant;
}
