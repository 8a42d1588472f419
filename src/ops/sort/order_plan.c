/*
 * order_plan.c
 *	  Takes sort keys from core's plan to hwc's, and from there to the executor.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "node/explain.h"
#include "ops/sort/order_plan.h"
#include "ops/sort/sort.h"

const HwcPlanField hwc_order_fields[] = {
	HWC_NODE_FIELD(HwcOrderPlan, columns),
	HWC_NODE_FIELD(HwcOrderPlan, operators),
	HWC_NODE_FIELD(HwcOrderPlan, collations),
	HWC_NODE_FIELD(HwcOrderPlan, nulls_first),
	HWC_END_OF_FIELDS,
};

HwcOrderPlan
hwc_order_plan(int count, const AttrNumber *columns, const Oid *operators, const Oid *collations,
			   const bool *nulls_first)
{
	HwcOrderPlan order = {0};

	for (int k = 0; k < count; k++)
	{
		order.columns = lappend_int(order.columns, columns[k]);
		order.operators = lappend_oid(order.operators, operators[k]);
		order.collations = lappend_oid(order.collations, collations[k]);
		order.nulls_first = lappend_int(order.nulls_first, nulls_first[k]);
	}
	return order;
}

static int
position_of(int resno, List *carried)
{
	int position = 0;

	if (carried == NIL)
		return resno - 1;
	while (list_nth_int(carried, position) != resno)
		position++;
	return position;
}

HwcSortClause *
hwc_order_clauses(const HwcOrderPlan *order, List *carried)
{
	HwcSortClause *clauses = palloc(sizeof(HwcSortClause) * list_length(order->columns));

	for (int k = 0; k < list_length(order->columns); k++)
		clauses[k] =
			(HwcSortClause){.column = position_of(list_nth_int(order->columns, k), carried),
							.ordering_op = list_nth_oid(order->operators, k),
							.collation = list_nth_oid(order->collations, k),
							.nulls_first = list_nth_int(order->nulls_first, k)};
	return clauses;
}

HwcOrderFigures
hwc_order_figures(const HwcOrderPlan *order)
{
	HwcOrdering first =
		hwc_ordering(get_opcode(linitial_oid(order->operators)), linitial_oid(order->collations));

	return (HwcOrderFigures){.keys = list_length(order->columns),
							 .is_opaque = first.kind == HWC_KIND_OPAQUE,
							 .by_string = hwc_kind_is_string(first.kind),
							 .collated = first.collated};
}

void
hwc_explain_order(HwcNode *node, const char *label, const HwcOrderPlan *order, List *ancestors,
				  ExplainState *es)
{
	HwcSortClause *clauses = hwc_order_clauses(order, NIL);
	List *keys = NIL;

	for (int k = 0; k < list_length(order->columns); k++)
		keys = lappend(keys, hwc_explain_sort_key(node, clauses[k], ancestors, es));
	if (keys != NIL)
		ExplainPropertyList(label, keys, es);
}
