/*
 * operator.c
 *	  The registered operators.  The lists are filled when the library is loaded, and never freed.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "node/node.h"
#include "node/operator.h"

/* Core does not say how many tags it has.  There are under 500. */
#define MAX_TAGS 1024

List *hwc_operators;

static const HwcOperator *operator_by_tag[MAX_TAGS];

void
hwc_register_operator(const HwcOperator *op)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	hwc_operators = lappend(hwc_operators, unconstify(HwcOperator *, op));
	MemoryContextSwitchTo(caller);

	for (Size r = 0; r < lengthof(op->replaces); r++)
		if (op->replaces[r] != T_Invalid && operator_by_tag[op->replaces[r]] == NULL)
			operator_by_tag[op->replaces[r]] = op;
	RegisterCustomScanMethods(&op->custom_scan);
	hwc_totals_of(op->totals);
}

const HwcOperator *
hwc_operator_of(const Plan *plan)
{
	const CustomScan *scan = (const CustomScan *) plan;

	if (IsA(plan, CustomScan) && scan->methods->CreateCustomScanState == hwc_node_create)
		return (const HwcOperator *) scan->methods;
	return NULL;
}

const HwcOperator *
hwc_operator_for(const Plan *plan)
{
	Assert(nodeTag(plan) < MAX_TAGS);
	return operator_by_tag[nodeTag(plan)];
}

bool
hwc_has_trait(const Plan *plan, HwcTrait trait)
{
	const HwcOperator *op = hwc_operator_for(plan);

	return op != NULL && op->has_trait != NULL && op->has_trait(plan, trait);
}

int
hwc_planned_workers(const Plan *plan)
{
	const HwcOperator *op = hwc_operator_of(plan);

	if (IsA(plan, Gather))
		return ((const Gather *) plan)->num_workers;
	if (IsA(plan, GatherMerge))
		return ((const GatherMerge *) plan)->num_workers;
	return op != NULL && op->planned_workers != NULL ? op->planned_workers(plan) : 0;
}
