/*
 * divide.c
 *	  Asks a node's operator to divide it, and provides what the operators' divide() share.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "inspect/harm.h"
#include "inspect/inspect.h"
#include "inspect/worker_safety.h"
#include "ops/divide.h"
#include "ops/divide_append.h"
#include "ops/window/window.h"

const HwcSplit hwc_any_split = {0};

HwcSite *
hwc_site_of(const Plan *plan, const HwcDivision *division)
{
	HwcSite *site = plan->plan_node_id < list_length(division->sites)
						? list_nth(division->sites, plan->plan_node_id)
						: NULL;

	return site != NULL && site->node == plan ? site : NULL;
}

static Plan *
ask_operator(Plan *plan, const HwcSplit *split, HwcDivision *division)
{
	const HwcOperator *op = hwc_operator_in_charge(plan);

	if (!hwc_worker_may_run(plan, division->statement))
		return NULL;
	if (IsA(plan, Append))
		return hwc_divide_append((Append *) plan, split, division);
	return op != NULL && op->divide != NULL ? op->divide(plan, split, division) : NULL;
}

Plan *
hwc_divide(Plan *plan, const HwcSplit *split, HwcDivision *division)
{
	HwcSite *site = hwc_site_of(plan, division);

	check_stack_depth();
	if (site == NULL)
		return NULL;
	if (split->in_order)
		return ask_operator(plan, split, division);

	if (site->part_workers != division->workers)
		site->part = ask_operator(plan, &hwc_any_split, division);
	site->part_workers = division->workers;
	return split->columns ? hwc_add_exchange(site->part, &site->place, split, division)
						  : site->part;
}

static void
relink(List *links, List *children)
{
	for (int c = 0; c < list_length(links); c++)
		*(Plan **) list_nth(links, c) = list_nth(children, c);
}

/* copyObject() is the only thing that knows every kind of node, so it gets one without children. */
Plan *
hwc_copy_node(const Plan *plan)
{
	List *links = hwc_plan_children(unconstify(Plan *, plan));
	List *children = NIL;
	Plan *copy;
	ListCell *cell;

	if (IsA(plan, CustomScan))
	{
		CustomScan *node = makeNode(CustomScan);

		*node = *(const CustomScan *) plan;
		node->custom_private = list_copy(node->custom_private);
		node->custom_exprs = list_copy(node->custom_exprs);
		node->custom_plans = list_copy(node->custom_plans);
		return &node->scan.plan;
	}

	foreach(cell, links)
	{
		children = lappend(children, *(Plan **) lfirst(cell));
		*(Plan **) lfirst(cell) = (Plan *) makeNode(Result);
	}
	copy = copyObject(unconstify(Plan *, plan));
	relink(links, children);
	relink(hwc_plan_children(copy), children);
	return copy;
}

static void
depend_on_rescan(Plan *plan, const HwcDivision *division)
{
	plan->allParam = bms_add_member(bms_copy(plan->allParam), division->rescan_param);
	plan->extParam = bms_add_member(bms_copy(plan->extParam), division->rescan_param);
}

Plan *
hwc_divided_copy(const Plan *plan, HwcDivision *division)
{
	Plan *copy = hwc_copy_node(plan);

	copy->plan_rows /= division->processes;
	depend_on_rescan(copy, division);
	return copy;
}

Plan *
hwc_divided_above(const Plan *plan, Plan *part, HwcDivision *division)
{
	Plan *copy;

	if (part == NULL)
		return NULL;
	copy = hwc_divided_copy(plan, division);
	outerPlan(copy) = part;
	return copy;
}

Plan *
hwc_enter_division(Plan *plan, HwcDivision *division)
{
	plan->plan_node_id = division->next_id++;
	depend_on_rescan(plan, division);
	return plan;
}

bool
hwc_is_divided(const Plan *plan, const HwcDivision *division)
{
	return bms_is_member(division->rescan_param, plan->allParam);
}

bool
hwc_split_for_outer_child(const Plan *plan, const HwcSplit *split, HwcSplit *below)
{
	List *outputs =
		IsA(plan, CustomScan) ? ((const CustomScan *) plan)->custom_scan_tlist : plan->targetlist;

	*below = (HwcSplit){.in_order = split->in_order};
	for (int k = 0; k < list_length(split->columns); k++)
	{
		const Expr *output =
			list_nth_node(TargetEntry, outputs, list_nth_int(split->columns, k) - 1)->expr;
		const Var *column = (const Var *) output;

		if (!IsA(output, Var) || column->varattno <= 0 ||
			(column->varno != OUTER_VAR && !IsA(plan, SubqueryScan)))
			continue;
		below->columns = lappend_int(below->columns, column->varattno);
		below->operators = lappend_oid(below->operators, list_nth_oid(split->operators, k));
		below->collations = lappend_oid(below->collations, list_nth_oid(split->collations, k));
	}
	return below->columns != NIL || split->columns == NIL;
}

Plan *
hwc_divide_row_by_row(Plan *plan, const HwcSplit *split, HwcDivision *division)
{
	List *children = hwc_plan_children(plan);
	HwcSplit below;
	Plan *part;
	Plan *copy;

	if (children == NIL || !hwc_split_for_outer_child(plan, split, &below) ||
		(part = hwc_divide(*(Plan **) linitial(children), &below, division)) == NULL)
		return NULL;
	copy = hwc_divided_copy(plan, division);
	*(Plan **) linitial(hwc_plan_children(copy)) = part;
	return copy;
}

/*
 * A table's physical order and a hash table's are promised to nobody.  With "tables_count" the
 * former counts, and that of a UNION ALL's members.  In a statement that writes it decides where
 * the new rows lie, which of two conflicting rows stays, and whether two statements that lock the
 * same rows can deadlock.
 */
static bool
has_order(const Plan *plan, bool tables_count, const HwcDivision *division)
{
	const HwcSite *site = hwc_site_of(plan, division);
	List *children = hwc_plan_children(unconstify(Plan *, plan));
	ListCell *cell;

	check_stack_depth();
	if (site == NULL)
		return true;
	switch (nodeTag(site->original))
	{
		case T_BitmapHeapScan:
		case T_SeqScan:
			return tables_count;
		case T_HashJoin:
			return tables_count && has_order(outerPlan(plan), tables_count, division);
		case T_Agg:
			return !hwc_has_trait(site->original, HWC_READS_ALL_INPUT);
		case T_SetOp:
			return ((const SetOp *) site->original)->strategy != SETOP_HASHED;
		case T_CteScan:
			return has_order(list_nth(division->statement->subplans,
									  ((const CteScan *) site->original)->ctePlanId - 1),
							 tables_count, division);
		case T_Append:
			foreach(cell, children)
				if (has_order(*(Plan **) lfirst(cell), tables_count, division))
					return true;
			return tables_count;
		case T_NestLoop:
		case T_Result:
		case T_SubqueryScan:
			return children != NIL &&
				   has_order(*(Plan **) linitial(children), tables_count, division);
		default:
			return true;
	}
}

bool
hwc_order_is_used(const Plan *plan, const HwcDivision *division)
{
	const HwcSite *site = hwc_site_of(plan, division);

	return site == NULL || (!site->place.ignores_order && !site->place.is_reordered &&
							has_order(plan, hwc_division_writes(division), division));
}

static bool
has_only_order_of_tables(const Plan *plan, const HwcDivision *division)
{
	return has_order(plan, true, division) && !has_order(plan, false, division);
}

bool
hwc_needs_serial_input(const HwcSite *site, const HwcDivision *division)
{
	if (division->core_has_workers)
		return false;
	if (IsA(site->original, WindowAgg))
		return hwc_window_shows_row_order((WindowAgg *) site->original) &&
			   has_only_order_of_tables(outerPlan(site->node), division);
	return hwc_has_trait(site->original, HWC_READS_ALL_INPUT) &&
		   !hwc_has_trait(site->original, HWC_IGNORES_INPUT_ORDER);
}

bool
hwc_division_takes_risk(HwcDivision *division)
{
	return division->takes_risk = division->may_take_risk;
}

/* Core starts workers only if the client asks for all rows. */
bool
hwc_may_produce_ahead(const Plan *plan, HwcDivision *division)
{
	const HwcSite *site = hwc_site_of(plan, division);

	if (site->place.demand != HWC_DEMAND_SOME)
		return true;
	if (site->place.lazy && !hwc_has_trait(site->original, HWC_READS_ALL_INPUT))
		return false;
	return hwc_plan_is_harmless(site->original) || hwc_division_takes_risk(division);
}

double
hwc_predict_instead(Plan *other, const Plan *serial, const HwcDivision *division)
{
	return hwc_predict_tree(division->survey, other, serial,
							hwc_is_divided(other, division) ? division->workers : 0);
}

Plan *
hwc_fastest_part(List *parts, const Plan *serial, const HwcDivision *division)
{
	Plan *best = NULL;
	double best_ns = 0;
	ListCell *cell;

	foreach(cell, parts)
	{
		double ns = lfirst(cell) ? hwc_predict_instead(lfirst(cell), serial, division) : 0;

		if (lfirst(cell) != NULL && (best == NULL || ns < best_ns))
		{
			best = lfirst(cell);
			best_ns = ns;
		}
	}
	return best;
}

List *
hwc_used_columns(const Plan *plan, const HwcPlace *place)
{
	List *columns = NIL;

	for (int resno = 1; resno <= list_length(plan->targetlist); resno++)
		if (place->all_used || bms_is_member(resno, place->used))
			columns = lappend_int(columns, resno);
	return columns;
}

/* The planner's width covers the columns that are read, but does not say which has how much. */
double
hwc_width_of_columns(const Plan *plan, List *columns)
{
	double fixed = 0;
	bool varies = false;
	ListCell *cell;

	foreach(cell, columns)
	{
		const TargetEntry *column = list_nth(plan->targetlist, lfirst_int(cell) - 1);
		int16 length = get_typlen(exprType((Node *) column->expr));

		fixed += length > 0 ? length : sizeof(Datum);
		varies |= length < 0;
	}
	return varies ? Max(fixed, plan->plan_width) : fixed;
}
