/*
 * columns.c
 *	  Edits the target lists of a finished plan.
 *
 * A node either passes its children's rows on whole, so that its columns are theirs, or projects
 * them, or scans a table.  A node of any other kind is left as it is, with all below it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "inspect/inspect.h"
#include "ops/limit/columns.h"

/* An array of a node that names columns of its child */
typedef struct Keys
{
	int count;
	AttrNumber **columns;
} Keys;

/* What a node reads of its children, apart from its target list */
typedef struct Reading
{
	Keys keys[2];
	List *expressions; /* their addresses, as Node ** */
} Reading;

typedef struct Renumbering
{
	const Bitmapset *outer; /* the dropped columns */
	const Bitmapset *inner;
} Renumbering;

static bool
scans_table(const Plan *plan)
{
	return IsA(plan, SeqScan) || IsA(plan, IndexScan) || IsA(plan, BitmapHeapScan);
}

static bool
passes_rows(Plan *plan)
{
	ListCell *cell;

	switch (nodeTag(plan))
	{
		case T_Append:
		case T_Hash:
		case T_IncrementalSort:
		case T_Limit:
		case T_Material:
		case T_Memoize:
		case T_MergeAppend:
		case T_Sort:
		case T_Unique:
			foreach(cell, hwc_plan_children(plan))
				if (list_length((*(Plan **) lfirst(cell))->targetlist) !=
					list_length(plan->targetlist))
					return false;
			return true;
		default:
			return false;
	}
}

/* A run condition names columns of the window's own result. */
static bool
projects_rows(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_Gather:
		case T_GatherMerge:
		case T_Group:
		case T_HashJoin:
		case T_MergeJoin:
		case T_NestLoop:
			return true;
		case T_Agg:
			return ((const Agg *) plan)->numCols > 0 && ((const Agg *) plan)->groupingSets == NIL;
		case T_Result:
			return outerPlan(plan) != NULL;
		case T_WindowAgg:
			return ((const WindowAgg *) plan)->runCondition == NIL;
		default:
			return false;
	}
}

#define KEYS(Type, count, columns) ((Keys){((Type *) plan)->count, &((Type *) plan)->columns})
#define FIELD(Type, name) (&((Type *) plan)->name)

static Reading
reading_of(Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_Agg:
			return (Reading){.keys = {KEYS(Agg, numCols, grpColIdx)}};
		case T_GatherMerge:
			return (Reading){.keys = {KEYS(GatherMerge, numCols, sortColIdx)}};
		case T_Group:
			return (Reading){.keys = {KEYS(Group, numCols, grpColIdx)}};
		case T_IncrementalSort:
		case T_Sort:
			return (Reading){.keys = {KEYS(Sort, numCols, sortColIdx)}};
		case T_Limit:
			return (Reading){.keys = {KEYS(Limit, uniqNumCols, uniqColIdx)}};
		case T_MergeAppend:
			return (Reading){.keys = {KEYS(MergeAppend, numCols, sortColIdx)}};
		case T_Unique:
			return (Reading){.keys = {KEYS(Unique, numCols, uniqColIdx)}};
		case T_WindowAgg:
			return (Reading){.keys = {KEYS(WindowAgg, partNumCols, partColIdx),
									  KEYS(WindowAgg, ordNumCols, ordColIdx)}};
		case T_Hash:
			return (Reading){.expressions = list_make1(FIELD(Hash, hashkeys))};
		case T_HashJoin:
			return (Reading){.expressions =
								 list_make3(FIELD(Join, joinqual), FIELD(HashJoin, hashclauses),
											FIELD(HashJoin, hashkeys))};
		case T_MergeJoin:
			return (Reading){.expressions =
								 list_make2(FIELD(Join, joinqual), FIELD(MergeJoin, mergeclauses))};
		case T_NestLoop:
		{
			Reading reading = {.expressions = list_make1(FIELD(Join, joinqual))};
			ListCell *cell;

			foreach(cell, ((NestLoop *) plan)->nestParams)
				reading.expressions =
					lappend(reading.expressions, &lfirst_node(NestLoopParam, cell)->paramval);
			return reading;
		}
		default:
			return (Reading){0};
	}
}

/* The columns of the child with this varno that the node reads, apart from its target list. */
static Bitmapset *
columns_read(Plan *plan, int varno)
{
	Reading reading = reading_of(plan);
	Bitmapset *read = hwc_attributes_of((Node *) plan->qual, varno);
	ListCell *cell;

	for (Size a = 0; varno == OUTER_VAR && a < lengthof(reading.keys); a++)
		for (int k = 0; k < reading.keys[a].count; k++)
			read = bms_add_member(read, (*reading.keys[a].columns)[k]);
	foreach(cell, reading.expressions)
		read = bms_join(read, hwc_attributes_of(*(Node **) lfirst(cell), varno));
	return read;
}

/* NULL if the node computes that column. */
static Var *
plain_column(const Plan *plan, int column)
{
	Var *var = (Var *) list_nth_node(TargetEntry, plan->targetlist, column - 1)->expr;

	return IsA(var, Var) && var->varattno > 0 ? var : NULL;
}

static Plan *
child_named(const Plan *plan, int varno)
{
	return varno == INNER_VAR ? innerPlan(plan) : outerPlan(plan);
}

/* A group's key is at hand in any case, and a column that tells its rows apart would hinder it. */
static bool
is_grouped_by(Plan *plan, const Var *var)
{
	return (IsA(plan, Agg) || IsA(plan, Group)) &&
		   bms_is_member(var->varattno, columns_read(plan, OUTER_VAR));
}

static List *
origins_in_children(Plan *plan, int column)
{
	List *all = NIL;
	ListCell *cell;

	foreach(cell, hwc_plan_children(plan))
	{
		List *origins = hwc_origins_of(*(Plan **) lfirst(cell), column);

		if (origins == NIL)
			return NIL;
		all = list_concat(all, origins);
	}
	return all;
}

List *
hwc_origins_of(Plan *plan, int column)
{
	Var *var = plain_column(plan, column);
	HwcColumnOrigin *origin;

	check_stack_depth();

	/* What is below another Limit is that node's business, or a lateral join's. */
	if (var == NULL || IsA(plan, Limit))
		return NIL;
	if (passes_rows(plan))
		return origins_in_children(plan, column);
	if (projects_rows(plan) && !is_grouped_by(plan, var))
		return hwc_origins_of(child_named(plan, var->varno), var->varattno);
	if (!scans_table(plan))
		return NIL;
	origin = palloc(sizeof(HwcColumnOrigin));
	*origin = (HwcColumnOrigin){.scan = (Scan *) plan, .column = var};
	return list_make1(origin);
}

static Expr *
add_to_child(Plan *child, int varno, int column, Expr *(*make)(const Scan *) )
{
	hwc_add_column_beside(child, column, make);
	return (Expr *) makeVarFromTargetEntry(varno, llast(child->targetlist));
}

int
hwc_add_column_beside(Plan *plan, int column, Expr *(*make)(const Scan *) )
{
	const Var *var = plain_column(plan, column);
	AttrNumber added = (AttrNumber) (list_length(plan->targetlist) + 1);
	Expr *expr = NULL;
	ListCell *cell;

	check_stack_depth();
	if (scans_table(plan))
		expr = make((const Scan *) plan);
	else if (projects_rows(plan))
		expr = add_to_child(child_named(plan, var->varno), var->varno, var->varattno, make);
	else
		foreach(cell, hwc_plan_children(plan))
			expr = add_to_child(*(Plan **) lfirst(cell), OUTER_VAR, column, make);
	plan->targetlist =
		lappend(list_copy(plan->targetlist), makeTargetEntry(expr, added, NULL, false));
	return added;
}

bool
hwc_can_drop_column(Plan *plan, int column)
{
	ListCell *cell;

	check_stack_depth();
	if (!passes_rows(plan))
		return (scans_table(plan) || projects_rows(plan)) && plain_column(plan, column) != NULL;
	if (bms_is_member(column, columns_read(plan, OUTER_VAR)))
		return false;
	foreach(cell, hwc_plan_children(plan))
		if (!hwc_can_drop_column(*(Plan **) lfirst(cell), column))
			return false;
	return true;
}

int
hwc_column_after(const Bitmapset *dropped, int column)
{
	int after = column;

	for (int c = -1; (c = bms_next_member(dropped, c)) >= 0 && c < column;)
		after--;
	return after;
}

static Node *
renumber(Node *node, Renumbering *dropped)
{
	Var *var;

	if (node == NULL)
		return NULL;
	node = expression_tree_mutator(node, renumber, dropped);
	var = (Var *) node;
	if (IsA(node, Var))
		var->varattno = (AttrNumber) hwc_column_after(
			var->varno == INNER_VAR ? dropped->inner : dropped->outer, var->varattno);
	return node;
}

/* Arrays and expressions may be shared with other nodes, so they are replaced. */
static void
renumber_node(Plan *plan, Renumbering dropped)
{
	Reading reading = reading_of(plan);
	ListCell *cell;

	for (Keys *keys = reading.keys; keys < reading.keys + lengthof(reading.keys); keys++)
	{
		AttrNumber *columns;

		if (keys->count == 0)
			continue;
		columns = palloc(sizeof(AttrNumber) * keys->count);
		for (int k = 0; k < keys->count; k++)
			columns[k] = (AttrNumber) hwc_column_after(dropped.outer, (*keys->columns)[k]);
		*keys->columns = columns;
	}
	foreach(cell, list_concat(reading.expressions, list_make2(&plan->targetlist, &plan->qual)))
		*(Node **) lfirst(cell) = renumber(*(Node **) lfirst(cell), &dropped);
}

/* Drops what a projecting node does not read of one child, and returns those columns. */
static Bitmapset *
narrow_child(Plan *plan, int varno)
{
	Plan *child = child_named(plan, varno);
	Bitmapset *read =
		bms_join(columns_read(plan, varno), hwc_attributes_of((Node *) plan->targetlist, varno));
	Bitmapset *dropped = NULL;

	for (int c = 1; child != NULL && c <= list_length(child->targetlist); c++)
		if (!bms_is_member(c, read) && hwc_can_drop_column(child, c))
			dropped = bms_add_member(dropped, c);
	if (dropped != NULL)
		hwc_drop_columns(child, dropped);
	return dropped;
}

static void
remove_entries(Plan *plan, const Bitmapset *dropped)
{
	List *kept = NIL;
	ListCell *cell;

	foreach(cell, plan->targetlist)
	{
		TargetEntry *entry = flatCopyTargetEntry(lfirst(cell));

		if (bms_is_member(entry->resno, dropped))
			continue;
		kept = lappend(kept, entry);
		entry->resno = (AttrNumber) list_length(kept);
	}

	/* The plan does not say how wide each column is. */
	plan->plan_width = (int) ((int64) plan->plan_width * list_length(kept) /
							  Max(list_length(plan->targetlist), 1));
	plan->targetlist = kept;
}

void
hwc_drop_columns(Plan *plan, const Bitmapset *dropped)
{
	ListCell *cell;

	check_stack_depth();
	remove_entries(plan, dropped);
	if (scans_table(plan))
		return;
	if (projects_rows(plan))
	{
		renumber_node(plan, (Renumbering){.outer = narrow_child(plan, OUTER_VAR),
										  .inner = narrow_child(plan, INNER_VAR)});
		return;
	}
	foreach(cell, hwc_plan_children(plan))
		hwc_drop_columns(*(Plan **) lfirst(cell), dropped);
	renumber_node(plan, (Renumbering){.outer = dropped});
}
