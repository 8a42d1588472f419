/*
 * writers.c
 *	  Finds the nodes that write or lock rows, and those that set them going.
 *
 * What is below a writer reads the statement's snapshot, which shows none of the statement's own
 * changes, so it may run ahead.  A node above one may not.  It decides how many rows are locked,
 * and how the changes of a data-modifying WITH take turns with those of the main statement, which a
 * unique index can tell.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "inspect/inspect.h"
#include "inspect/writers.h"
#include "node/node.h"

static bool
runs_writing_subplan(Node *node, HwcWriters *writers)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param))
		return ((Param *) node)->paramkind == PARAM_EXEC &&
			   bms_is_member(((Param *) node)->paramid, writers->parameters);
	return (IsA(node, SubPlan) && bms_is_member(((SubPlan *) node)->plan_id, writers->subplans)) ||
		   expression_tree_walker(node, runs_writing_subplan, writers);
}

bool
hwc_reaches_writer(Plan *plan, const HwcWriters *writers)
{
	ListCell *cell;

	check_stack_depth();
	if (writers == NULL)
		return false;
	if (hwc_is_writer(plan) ||
		(IsA(plan, CteScan) && bms_is_member(((CteScan *) plan)->ctePlanId, writers->subplans)) ||
		(writers->subplans != NULL && runs_writing_subplan((Node *) hwc_plan_expressions(plan),
														   unconstify(HwcWriters *, writers))))
		return true;
	foreach(cell, hwc_plan_children(plan))
		if (hwc_reaches_writer(*(Plan **) lfirst(cell), writers))
			return true;
	return false;
}

static List *
add_initplans(List *initplans, Plan *plan)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, hwc_plan_children(plan))
		initplans = add_initplans(initplans, *(Plan **) lfirst(cell));
	return list_concat(initplans, plan->initPlan);
}

static void
note_subplan(HwcWriters *writers, int plan_id, List *initplans)
{
	ListCell *cell;
	ListCell *parameter;

	writers->subplans = bms_add_member(writers->subplans, plan_id);
	foreach(cell, initplans)
		if (lfirst_node(SubPlan, cell)->plan_id == plan_id)
			foreach(parameter, lfirst_node(SubPlan, cell)->setParam)
				writers->parameters = bms_add_member(writers->parameters, lfirst_int(parameter));
}

const HwcWriters *
hwc_find_writers(const PlannedStmt *statement)
{
	HwcWriters *writers;
	List *initplans;
	ListCell *cell;

	if (!hwc_may_be_rechecked(statement))
		return NULL;
	writers = palloc0(sizeof(HwcWriters));
	initplans = add_initplans(NIL, statement->planTree);
	foreach(cell, statement->subplans)
		if (lfirst(cell))
			initplans = add_initplans(initplans, lfirst(cell));

	/* A subplan has a higher number than those that it runs. */
	foreach(cell, statement->subplans)
		if (lfirst(cell) && hwc_reaches_writer(lfirst(cell), writers))
			note_subplan(writers, foreach_current_index(cell) + 1, initplans);
	return writers;
}

/* For SET (a, b) = (SELECT ...), one output runs the subquery and others read its parameters. */
static bool
assigns_several_columns(const Plan *plan)
{
	ListCell *cell;

	foreach(cell, plan->targetlist)
	{
		const SubPlan *output = (const SubPlan *) lfirst_node(TargetEntry, cell)->expr;

		if (IsA(output, SubPlan) && output->subLinkType == MULTIEXPR_SUBLINK)
			return true;
	}
	return false;
}

const char *
hwc_writers_refusal(Plan *plan, const HwcWriters *writers)
{
	if (writers == NULL)
		return NULL;
	if (hwc_reaches_writer(plan, writers))
		return "it writes or locks rows, or reads from a node that does";
	if (assigns_several_columns(plan))
		return "it sets several columns from one subquery";

	/* Core's nodes in a recheck find the state of a WITH query in a parameter that they inherit. */
	if (IsA(plan, CteScan) || IsA(plan, RecursiveUnion) || IsA(plan, WorkTableScan))
		return "the recheck after a concurrent update would share its rows";
	return NULL;
}

void
hwc_show_null_constants(Plan *plan, List *planned)
{
	ListCell *output;
	ListCell *original;

	forboth(output, plan->targetlist, original, planned)
	{
		Expr *expr = lfirst_node(TargetEntry, original)->expr;

		if (IsA(expr, Const) && ((Const *) expr)->constisnull)
			lfirst_node(TargetEntry, output)->expr = expr;
	}
}
