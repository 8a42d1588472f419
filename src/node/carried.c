/*
 * carried.c
 *	  Leaves out the columns that nobody reads, and puts the others back in their places.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "node/carried.h"

void
hwc_carried_init(HwcCarried *carried, const Plan *child, List *columns)
{
	ListCell *cell;

	*carried =
		(HwcCarried){.ncolumns = list_length(columns),
					 .columns = columns,
					 .types = palloc(sizeof(HwcStorage) * list_length(columns)),
					 .spread.columns = palloc0(sizeof(HwcColumn) * list_length(child->targetlist))};
	foreach(cell, columns)
	{
		const TargetEntry *column = list_nth(child->targetlist, lfirst_int(cell) - 1);

		carried->types[foreach_current_index(cell)] =
			hwc_storage_of(exprType((Node *) column->expr));
	}
}

void
hwc_carried_read(const HwcCarried *carried, HwcInput *input, HwcNode *parent, Bitmapset *flat)
{
	PlanState *child = outerPlanState(parent);
	List *vars = NIL;
	ListCell *cell;

	foreach(cell, carried->columns)
		vars = lappend(vars, makeVarFromTargetEntry(OUTER_VAR, list_nth(child->plan->targetlist,
																		lfirst_int(cell) - 1)));
	hwc_input_init(input, parent, child, NIL, vars);
	hwc_stage_keep_forms(&input->stage, flat);

	/* A sort has done all its work by its first row. */
	input->harmless = IsA(child, SortState);
}

HwcBatch *
hwc_carried_spread(HwcCarried *carried, const HwcColumn *columns, int nrows)
{
	for (int c = 0; c < carried->ncolumns; c++)
		carried->spread.columns[list_nth_int(carried->columns, c) - 1] = columns[c];
	carried->spread.nrows = nrows;
	return &carried->spread;
}
