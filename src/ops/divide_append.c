/*
 * divide_append.c
 *	  Makes a part of an Append whose members can all be divided.
 *
 * The members keep their positions, by which partitions are pruned.  A Parallel Append spreads the
 * processes over them.  Under a plain one, all go through the members in order.
 */
#include "postgres.h"

#include "optimizer/cost.h"

#include "ops/divide_append.h"

Plan *
hwc_divide_append(Append *append, const HwcSplit *split, HwcDivision *division)
{
	List *parts = NIL;
	Append *copy;
	ListCell *cell;

	if (split->columns != NIL || append->appendplans == NIL)
		return NULL;
	foreach(cell, append->appendplans)
	{
		Plan *part = hwc_divide(lfirst(cell), split, division);

		if (part == NULL)
			return NULL;
		parts = lappend(parts, part);
	}
	copy = (Append *) hwc_divided_copy(&append->plan, division);
	copy->appendplans = parts;
	copy->first_partial_plan = 0;
	copy->plan.parallel_aware = !split->in_order && enable_parallel_append;
	return &copy->plan;
}
