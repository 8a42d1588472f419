/*
 * grouping_sets.c
 *	  Each member of an Agg's chain has some keys, and its sets are prefixes of them.
 */
#include "postgres.h"

#include "ops/agg/grouping_sets.h"

static int
add_key(Agg *keys, const Agg *member, int k)
{
	for (int known = 0; known < keys->numCols; known++)
		if (keys->grpColIdx[known] == member->grpColIdx[k] &&
			keys->grpOperators[known] == member->grpOperators[k])
			return known;
	keys->grpColIdx[keys->numCols] = member->grpColIdx[k];
	keys->grpOperators[keys->numCols] = member->grpOperators[k];
	keys->grpCollations[keys->numCols] = member->grpCollations[k];
	return keys->numCols++;
}

static void
add_member(HwcGroupingSets *result, const Agg *member)
{
	int before = result->keys->numCols;
	List *positions = NIL;
	ListCell *cell;

	for (int k = 0; k < member->numCols; k++)
		positions = lappend_int(positions, add_key(result->keys, member, k));
	foreach(cell, member->groupingSets)
		result->sets =
			lappend(result->sets, list_truncate(list_copy(positions), list_length(lfirst(cell))));

	result->groups += (double) member->numGroups;
	if (result->keys->numCols > before)
		result->finest_groups =
			(double) member->numGroups *
			(result->keys->numCols == member->numCols ? 1 : result->finest_groups);
}

HwcGroupingSets
hwc_grouping_sets(const Agg *agg)
{
	HwcGroupingSets result = {makeNode(Agg), .finest_groups = 1};
	int most = agg->numCols;
	ListCell *cell;

	foreach(cell, agg->chain)
		most += lfirst_node(Agg, cell)->numCols;
	outerPlan(result.keys) = outerPlan(agg);
	result.keys->grpColIdx = palloc(sizeof(AttrNumber) * most);
	result.keys->grpOperators = palloc(sizeof(Oid) * most);
	result.keys->grpCollations = palloc(sizeof(Oid) * most);

	add_member(&result, agg);
	result.need_order = agg->aggstrategy == AGG_SORTED && agg->numCols > 0;
	foreach(cell, agg->chain)
	{
		const Agg *member = lfirst(cell);

		/* One that sorts for itself has a Sort as its child. */
		add_member(&result, member);
		result.need_order |= member->aggstrategy == AGG_SORTED && outerPlan(member) == NULL;
	}
	return result;
}
