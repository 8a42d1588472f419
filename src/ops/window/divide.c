/*
 * divide.c
 *	  Divides a window among processes, by its partition key.
 */
#include "postgres.h"

#include "ops/divide.h"
#include "ops/window/window.h"

static bool
has_key(const HwcSplit *split, int column, Oid equality, Oid collation)
{
	for (int k = 0; k < list_length(split->columns); k++)
		if (list_nth_int(split->columns, k) == column &&
			list_nth_oid(split->operators, k) == equality &&
			list_nth_oid(split->collations, k) == collation)
			return true;
	return false;
}

/*
 * A parent that needs rows together too, such as another window, is served by the keys that both
 * have.  No parent can have all of a process's rows in order, since they come by partition.
 */
Plan *
hwc_divide_window(Plan *plan, const HwcSplit *split, HwcDivision *division)
{
	const WindowAgg *window = castNode(WindowAgg, hwc_site_of(plan, division)->original);
	HwcSplit below = {.in_order = true};
	HwcSplit asked;

	if (!hwc_split_for_outer_child(plan, split, &asked))
		return NULL;
	for (int k = 0; k < window->partNumCols; k++)
	{
		if (split->in_order && !has_key(&asked, window->partColIdx[k], window->partOperators[k],
										window->partCollations[k]))
			continue;
		below.columns = lappend_int(below.columns, window->partColIdx[k]);
		below.operators = lappend_oid(below.operators, window->partOperators[k]);
		below.collations = lappend_oid(below.collations, window->partCollations[k]);
	}
	if (below.columns == NIL)
		return NULL;
	return hwc_divided_above(plan, hwc_divide(outerPlan(plan), &below, division), division);
}
