/*
 * replace.c
 *	  Builds the part of a replacement node that all operators share, and judges whether it pays.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "node/input.h"
#include "ops/replace.h"
#include "ops/whole_rows.h"
#include "settings.h"

/*
 * A node is taken even at a predicted loss of this share of the time below it.  Estimates
 * are often far too low, and leaving a large node to core costs more than taking a small one.
 */
#define INSURANCE 0.005

/* In a plan that takes this long, that share exceeds the set-up of a node or two. */
#define DWARFING_NS 1e7

List *
hwc_references_to(List *targetlist, int varno)
{
	List *references = NIL;
	ListCell *cell;

	foreach(cell, targetlist)
	{
		TargetEntry *reference = flatCopyTargetEntry(lfirst(cell));

		reference->expr = (Expr *) makeVarFromTargetEntry(varno, lfirst(cell));
		references = lappend(references, reference);
	}
	return references;
}

Plan
hwc_plan_above(Plan *child, NodeTag type)
{
	return (Plan){.type = type,
				  .startup_cost = child->total_cost,
				  .total_cost = child->total_cost,
				  .plan_rows = child->plan_rows,
				  .plan_width = child->plan_width,
				  .parallel_safe = child->parallel_safe,
				  .targetlist = hwc_references_to(child->targetlist, OUTER_VAR),
				  .lefttree = child,
				  .extParam = child->extParam,
				  .allParam = child->extParam};
}

List *
hwc_parameter_list(const Bitmapset *parameters)
{
	List *list = NIL;

	for (int p = -1; (p = bms_next_member(parameters, p)) >= 0;)
		list = lappend_int(list, p);
	return list;
}

/* The positions of the conditions that later ones may overtake at run time. */
static List *
harmless_conditions(List *conditions)
{
	List *positions = NIL;

	for (int c = 0; c < list_length(conditions) - 1; c++)
		if (hwc_expr_is_harmless(list_nth(conditions, c)))
			positions = lappend_int(positions, c);
	return positions;
}

CustomScan *
hwc_make_node(Plan *plan, const HwcOperator *op, const void *data, const HwcPlace *place)
{
	CustomScan *node = makeNode(CustomScan);
	Plan *copy = &node->scan.plan;
	HwcCommonPlan common = {.demand = place->demand,
							.hoist_stable = place->effects.calls == 0,
							.counts_workers = place->under_gather,
							.filter = plan->qual,
							.overtakable = harmless_conditions(plan->qual)};
	ListCell *cell;

	/* Nothing recomputes the node's id, costs, initplans and parameter sets. */
	*copy = *plan;
	NodeSetTag(copy, T_CustomScan);
	copy->qual = NIL;
	copy->targetlist = hwc_references_to(plan->targetlist, INDEX_VAR);

	foreach(cell, plan->targetlist)
	{
		TargetEntry *entry = lfirst(cell);

		/*
		 * A scan may list every column.  An unused expression stays, since it may raise an error.
		 */
		if (!place->all_used && !bms_is_member(entry->resno, place->used) &&
			(IsA(entry->expr, Var) || IsA(entry->expr, Const)))
			common.unused = lappend_int(common.unused, entry->resno);
	}

	node->methods = &op->custom_scan;
	node->custom_scan_tlist = plan->targetlist;
	hwc_store_plan_data(node, &common, data);
	return node;
}

CustomScan *
hwc_make_scan(Scan *scan, const HwcOperator *op, const void *data, const HwcPlace *place)
{
	Plan expanded = hwc_expand_whole_rows(scan, place->statement);
	CustomScan *node = hwc_make_node(&expanded, op, data, place);

	node->scan.scanrelid = scan->scanrelid;
	node->custom_relids = bms_make_singleton((int) scan->scanrelid);
	return node;
}

List *
hwc_inputs_of(Plan *replacement)
{
	if (hwc_operator_of(replacement)->makes_inner_child)
		return list_make1(&replacement->lefttree);
	return hwc_plan_children(replacement);
}

void
hwc_find_used_columns(Plan *parent, int varno, HwcPlace *place)
{
	place->used = hwc_attributes_of((Node *) hwc_plan_expressions(parent), varno);

	/* Attribute 0 stands for the whole row or a system column. */
	place->all_used = bms_is_member(0, place->used);
}

bool
hwc_streams_batches(Plan *plan)
{
	if (hwc_plan_is_harmless(plan))
		return true;
	if (!hwc_runs_in_batches((Node *) hwc_plan_expressions(plan)))
		return false;
	if (IsA(plan, Append) && ((Append *) plan)->appendplans != NIL)
		return hwc_streams_batches(llast(((Append *) plan)->appendplans));
	return IsA(plan, SeqScan) || hwc_plan_is_source(plan) ||
		   ((IsA(plan, HashJoin) ||
			 (IsA(plan, NestLoop) && ((NestLoop *) plan)->nestParams == NIL)) &&
			hwc_streams_batches(outerPlan(plan)));
}

bool
hwc_take_risk(const HwcPlace *place)
{
	return place->risk->is_taken = place->risk->is_allowed;
}

static bool
returns_stored_rows(Plan *plan)
{
	ListCell *cell;

	check_stack_depth();
	if (hwc_has_trait(plan, HWC_READS_ALL_INPUT))
		return true;
	if (!IsA(plan, Append) && !IsA(plan, SubqueryScan) && !IsA(plan, Agg) && !IsA(plan, WindowAgg))
		return false;
	foreach(cell, hwc_plan_children(plan))
		if (!returns_stored_rows(*(Plan **) lfirst(cell)))
			return false;
	return true;
}

bool
hwc_may_run_ahead(Plan *query, const HwcPlace *place)
{
	return (returns_stored_rows(query) || IsA(query, RecursiveUnion)) &&
		   (place->risk->is_allowed || hwc_plan_cannot_fail(query));
}

bool
hwc_may_be_stopped(const HwcPlace *place)
{
	return place->demand == HWC_DEMAND_SOME ||
		   (place->demand == HWC_DEMAND_CLIENT && hwc_reader_may_stop());
}

bool
hwc_dwarfs_setup(const Plan *plan, const HwcPlace *place)
{
	return hwc_surveyed_ns(place->survey, plan) > DWARFING_NS;
}

Plan *
hwc_if_faster(Plan *plan, CustomScan *replacement, const HwcPlace *place)
{
	Plan *node = &replacement->scan.plan;
	List *inputs = NIL;
	ListCell *cell;

	if (hwc_force)
		return node;
	if (hwc_loops_may_be_brief(place->survey, plan))
		return hwc_refuse(plan, "it runs repeatedly, perhaps on far fewer rows than estimated");

	/* This does not apply to rows for the client, which takes them apart in any case. */
	if (!place->feeds_batches && place->demand == HWC_DEMAND_ALL &&
		hwc_guesses_whole_tuples(place->survey, plan))
		return hwc_refuse(plan, "its parent copies whole tuples, perhaps far more than estimated");
	foreach(cell, hwc_inputs_of(node))
		inputs = lappend(inputs, *(Plan **) lfirst(cell));
	if (hwc_predict_in_place(place->survey, node, inputs, place->feeds_batches) <
		hwc_predict_in_place(place->survey, plan, inputs, place->feeds_batches) +
			INSURANCE * hwc_surveyed_ns(place->survey, plan))
		return node;
	return hwc_refuse(plan, "for the estimated rows, core should be as fast");
}
