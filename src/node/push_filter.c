/*
 * push_filter.c
 *	  Takes a key filter down the tree of running nodes, to those that are to apply it.
 *
 * The filter's owner drops the rows that fail it in any case.  So the nodes below may return more
 * or fewer of those rows, and with any values in their other columns, as long as all rows that pass
 * stay what they were.  hwc's nodes know in pass_filter_on() what that allows them.  For core's,
 * which cannot apply a filter, it is known here.
 *
 * Dropping a row early also skips errors that it would have raised.  The filter's reach says how
 * far that is allowed.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"

#include "node/input.h"
#include "vector/key_filter.h"

static bool offer(PlanState *state, HwcKeyFilter *filter, List *keys);

/* The Vars that a node returns in the columns of "keys", or NIL if it computes any of them. */
static List *
trace(List *outputs, List *keys)
{
	List *vars = NIL;
	ListCell *cell;

	foreach(cell, keys)
	{
		Expr *output = list_nth(outputs, lfirst_node(Var, cell)->varattno - 1);

		if (IsA(output, TargetEntry))
			output = ((TargetEntry *) output)->expr;
		while (IsA(output, RelabelType))
			output = ((RelabelType *) output)->arg;
		if (!IsA(output, Var) || ((Var *) output)->varattno <= 0)
			return NIL;
		vars = lappend(vars, output);
	}
	return vars;
}

static void
add_to_stage(HwcStage *stage, const PlanState *source, HwcKeyFilter *filter, List *keys)
{
	hwc_stage_add_key_filter(stage, filter, keys, filter->reach > HWC_REACH_CHILD);
	filter->offered_rows = Max(filter->offered_rows, source->plan->plan_rows);
}

bool
hwc_node_offer_filter(HwcNode *node, HwcKeyFilter *filter, List *keys)
{
	/* Dropping a row skips the node's target list, where a volatile call could be. */
	if (node->output.program == NULL || !node->output.program->hoist_stable ||
		(keys = trace(node->outputs, keys)) == NIL)
		return false;
	if (filter->reach == HWC_REACH_CHILD || node->methods->pass_filter_on == NULL ||
		!node->methods->pass_filter_on(node, filter, keys))
		add_to_stage(&node->output, &node->css.ss.ps, filter, keys);
	return true;
}

static bool
offer_to_members(PlanState **members, int n, HwcKeyFilter *filter, List *keys)
{
	bool taken = false;

	for (int m = 0; m < n; m++)
		taken |= offer(members[m], filter, keys);
	return taken;
}

/* For a node that groups by n columns of "input". */
static bool
passes_grouping(const HwcKeyFilter *filter, List *keys, const Plan *input, int n,
				const AttrNumber *columns, const Oid *operators, const Oid *collations)
{
	List *group_keys = NIL;
	List *operator_list = NIL;
	List *collation_list = NIL;

	for (int k = 0; k < n; k++)
	{
		TargetEntry *column = list_nth(input->targetlist, columns[k] - 1);

		group_keys = lappend(group_keys, makeVarFromTargetEntry(OUTER_VAR, column));
		operator_list = lappend_oid(operator_list, operators[k]);
		collation_list = lappend_oid(collation_list, collations[k]);
	}
	return hwc_filter_keeps_groups_whole(filter, keys, group_keys, operator_list, collation_list);
}

static bool
passes_unique(const Unique *unique, const HwcKeyFilter *filter, List *keys)
{
	return passes_grouping(filter, keys, outerPlan(unique), unique->numCols, unique->uniqColIdx,
						   unique->uniqOperators, unique->uniqCollations);
}

/* The node and each member of its chain is a rollup, whose sets are prefixes of its columns. */
static bool
passes_agg(Agg *agg, const HwcKeyFilter *filter, List *keys)
{
	ListCell *cell;

	foreach(cell, lcons(agg, list_copy(agg->chain)))
	{
		const Agg *rollup = lfirst(cell);
		int shared = rollup->numCols;
		ListCell *set;

		foreach(set, rollup->groupingSets)
			shared = Min(shared, list_length(lfirst(set)));
		if (!passes_grouping(filter, keys, outerPlan(agg), shared, rollup->grpColIdx,
							 rollup->grpOperators, rollup->grpCollations))
			return false;
	}
	return true;
}

static bool
passes_join(const Join *join, List *keys)
{
	JoinType type = join->jointype;

	return (type == JOIN_INNER || type == JOIN_LEFT || type == JOIN_SEMI || type == JOIN_ANTI) &&
		   hwc_keys_are_outer(keys);
}

static bool
offer_to_store(PlanState *child, HwcKeyFilter *filter, List *keys)
{
	if (!hwc_filter_may_reach_store(filter) || !offer(child, filter, keys))
		return false;
	return filter->is_needed_first = true;
}

/* No Limit is ever passed, so a Sort that is reached has no bound. */
static bool
offer_below_core(PlanState *state, HwcKeyFilter *filter, List *keys)
{
	PlanState *child = outerPlanState(state);

	switch (nodeTag(state->plan))
	{
		case T_SubqueryScan:
			return offer(((SubqueryScanState *) state)->subplan, filter, keys);
		case T_Result:
			return child != NULL && offer(child, filter, keys);
		case T_MergeAppend:
			return offer_to_members(((MergeAppendState *) state)->mergeplans,
									((MergeAppendState *) state)->ms_nplans, filter, keys);
		case T_Unique:
			return passes_unique((const Unique *) state->plan, filter, keys) &&
				   offer(child, filter, keys);
		case T_NestLoop:
		case T_MergeJoin:
		case T_HashJoin:
			return passes_join((const Join *) state->plan, keys) && offer(child, filter, keys);
		case T_Agg:
			return passes_agg((Agg *) state->plan, filter, keys) &&
				   offer_to_store(child, filter, keys);
		case T_Material:
		case T_IncrementalSort:
		case T_Sort:
			return offer_to_store(child, filter, keys);
		default:
			return false;
	}
}

/* "keys" are Vars of the node's result.  Returns whether it, or any node below, took the filter. */
static bool
offer(PlanState *state, HwcKeyFilter *filter, List *keys)
{
	HwcNode *node = hwc_node_of(state);

	check_stack_depth();
	if (node)
		return hwc_node_offer_filter(node, filter, keys);
	if (IsA(state, AppendState))
		return offer_to_members(((AppendState *) state)->appendplans,
								((AppendState *) state)->as_nplans, filter, keys);
	return filter->reach == HWC_REACH_ANYWHERE &&
		   (keys = trace(state->plan->targetlist, keys)) != NIL &&
		   offer_below_core(state, filter, keys);
}

/* A source has room for one filter, so it gets only that of its own parent. */
bool
hwc_input_push_filter(HwcInput *input, HwcKeyFilter *filter, List *keys)
{
	bool taken;
	ListCell *cell;

	if (input->harmless)
		filter->reach = Max(filter->reach, HWC_REACH_STREAMS);
	taken = offer(input->child, filter, keys);
	foreach(cell, input->sources)
		taken |= ((HwcSource *) lfirst(cell))->accept_filter(lfirst(cell), filter, keys);
	return taken;
}

void
hwc_input_pass_filter(HwcInput *input, HwcKeyFilter *filter, List *keys)
{
	filter->was_passed_on = true;
	if (!offer(input->child, filter, keys) || input->sources != NIL)
		add_to_stage(&input->stage, input->child, filter, keys);
}

bool
hwc_filter_may_reach_store(const HwcKeyFilter *filter)
{
	return filter->reach == HWC_REACH_ANYWHERE && filter->is_steady;
}

bool
hwc_input_pass_filter_to_store(HwcInput *input, HwcKeyFilter *filter, List *keys)
{
	if (!hwc_filter_may_reach_store(filter))
		return false;
	filter->is_needed_first = true;
	hwc_input_pass_filter(input, filter, keys);
	return true;
}

bool
hwc_filter_keeps_groups_whole(const HwcKeyFilter *filter, List *keys, List *group_keys,
							  List *operators, List *collations)
{
	ListCell *cell;

	foreach(cell, keys)
	{
		bool is_grouped = false;

		for (int g = 0; g < list_length(group_keys) && !is_grouped; g++)
			is_grouped =
				list_nth_node(Var, group_keys, g)->varattno == lfirst_node(Var, cell)->varattno &&
				hwc_key_filter_respects(filter, foreach_current_index(cell),
										hwc_equality_kind(get_opcode(list_nth_oid(operators, g)),
														  list_nth_oid(collations, g)));
		if (!is_grouped)
			return false;
	}
	return true;
}

static bool
all_have_varno(List *keys, int varno)
{
	ListCell *cell;

	foreach(cell, keys)
		if (lfirst_node(Var, cell)->varno != varno)
			return false;
	return true;
}

bool
hwc_keys_are_outer(List *keys)
{
	return all_have_varno(keys, OUTER_VAR);
}

bool
hwc_keys_are_inner(List *keys)
{
	return all_have_varno(keys, INNER_VAR);
}
