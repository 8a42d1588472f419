/*
 * divide_append.c
 *	  Makes a part of an Append.
 *
 * A Parallel Append spreads the processes over its members.  It gives each of the first few, which
 * are not divided, to just one process.  Under a plain Append, all go through the members in order.
 */
#include "postgres.h"

#include "optimizer/cost.h"

#include "compat.h"
#include "inspect/worker_safety.h"
#include "ops/divide_append.h"

/* The model assumes that all processes end together, which a long member would prevent. */
static bool
may_go_to_one_process(Plan *member, double append_ns, const HwcDivision *division)
{
	return hwc_one_worker_may_run(member, division->statement) &&
		   hwc_predict_instead(member, member, division) * division->processes <= append_ns;
}

static bool
is_pruned_at_run_time(const Append *append)
{
	Append unpruned = *append;

	hwc_stop_pruning(&unpruned);
	return HWC_PRUNING(append) != HWC_PRUNING(&unpruned);
}

Plan *
hwc_divide_append(Append *append, const HwcSplit *split, HwcDivision *division)
{
	bool is_parallel = !split->in_order && enable_parallel_append;
	List *whole = NIL;
	List *parts = NIL;
	int first_movable = 0;
	double append_ns = 0;
	Append *copy;

	if (split->columns != NIL || append->appendplans == NIL)
		return NULL;

	/* Pruning knows the members by their positions, so those before a whole one stay whole too. */
	for (int m = 0; is_pruned_at_run_time(append) && m < list_length(append->appendplans); m++)
		if (hwc_divide(list_nth(append->appendplans, m), split, division) == NULL)
			first_movable = m + 1;

	for (int m = 0; m < list_length(append->appendplans); m++)
	{
		Plan *member = list_nth(append->appendplans, m);
		Plan *part = m < first_movable ? NULL : hwc_divide(member, split, division);

		if (part != NULL)
		{
			parts = lappend(parts, part);
			continue;
		}
		if (whole == NIL)
			append_ns = hwc_predict_instead(&append->plan, &append->plan, division);
		if (!is_parallel || !may_go_to_one_process(member, append_ns, division))
			return NULL;
		whole = lappend(whole, member);
	}
	copy = (Append *) hwc_divided_copy(&append->plan, division);
	copy->first_partial_plan = list_length(whole);
	copy->appendplans = list_concat(whole, parts);
	copy->plan.parallel_aware = is_parallel;
	return &copy->plan;
}
