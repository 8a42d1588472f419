/*
 * explain.c
 *	  What EXPLAIN shows of a picker.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "node/explain.h"
#include "ops/lateral/state.h"

static char *
describe_key(HwcNode *node, const HwcPickerPlan *plan, int key, List *ancestors, ExplainState *es)
{
	Plan *source = innerPlan(hwc_node_plan(node));
	int varno = source ? INNER_VAR : OUTER_VAR;
	List *columns = (source ? source : outerPlan(hwc_node_plan(node)))->targetlist;
	Var *column = makeVarFromTargetEntry(varno, list_nth(columns, list_nth_int(plan->order, key)));
	bool nulls_first = list_nth_int(plan->nulls_first, key);
	bool descending = false;
	const char *nulls = nulls_first ? " NULLS FIRST" : " NULLS LAST";

	get_equality_op_for_ordering_op(list_nth_oid(plan->operators, key), &descending);
	return psprintf("%s%s%s", hwc_explain_deparse(node, (Node *) column, ancestors, es),
					descending ? " DESC" : "", nulls_first == descending ? "" : nulls);
}

void
hwc_explain_picker(HwcNode *node, const HwcPickerPlan *plan, List *ancestors, ExplainState *es)
{
	List *keys = NIL;

	for (int k = 0; k < list_length(plan->order); k++)
		keys = lappend(keys, describe_key(node, plan, k, ancestors, es));
	hwc_explain_conditions(node, "Search Cond", plan->shown, ancestors, es);
	if (keys != NIL)
		ExplainPropertyList("Sort Key", keys, es);
	ExplainPropertyInteger("Rows per Search", NULL, plan->count, es);
	if (OidIsValid(plan->index))
	{
		const char *name = get_rel_name(plan->index);

		ExplainPropertyText("Index Name",
							es->format == EXPLAIN_FORMAT_TEXT ? quote_identifier(name) : name, es);
	}
}

void
hwc_explain_picking(HwcNode *node, const HwcNodeStats *stats, ExplainState *es)
{
	const int64 *sums = stats->sums;
	StringInfoData ways;

	initStringInfo(&ways);
	if (sums[HWC_PICKED_BY_LOOK_UP] > 0)
		appendStringInfo(&ways, "%lld look-ups", (long long) sums[HWC_PICKED_BY_LOOK_UP]);
	if (sums[HWC_PICKED_BY_PASS] > 0)
		appendStringInfo(&ways, "%spasses over the table for %lld rows",
						 ways.len > 0 ? " and " : "", (long long) sums[HWC_PICKED_BY_PASS]);
	if (ways.len == 0)
		return;
	ExplainPropertyText(
		"Run-Time Choice",
		sums[HWC_PICKED_FROM_KEPT] == 0
			? psprintf("%s, since keeping the table's rows would not have paid", ways.data)
			: psprintf("%lld searches among %lld kept rows after %s, which had cost as much",
					   (long long) sums[HWC_PICKED_FROM_KEPT],
					   (long long) sums[HWC_PICKER_KEPT_ROWS], ways.data),
		es);
	if (stats->peak_memory > 0)
		hwc_explain_resources(stats, es);
}
