/*
 * first_groups.c
 *	  Estimates how much of a table an index scan reads for the groups that a LIMIT lets through.
 *
 * Core takes all groups to be of one size.  But the first twenty tenants, say, are often the oldest
 * and the largest, and the statistics show that.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_statistic.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/sortsupport.h"

#include "compat.h"
#include "inspect/inspect.h"
#include "plan/paths/paths.h"

typedef struct CommonValue
{
	Datum value;
	double share;
} CommonValue;

static int
compare_common_values(const void *a, const void *b, void *order)
{
	return ApplySortComparator(((const CommonValue *) a)->value, false,
							   ((const CommonValue *) b)->value, false, order);
}

static CommonValue *
sort_common_values(const AttStatsSlot *common, SortSupport order)
{
	CommonValue *sorted = palloc(sizeof(CommonValue) * common->nvalues);

	for (int v = 0; v < common->nvalues; v++)
		sorted[v] = (CommonValue){.value = common->values[v], .share = common->numbers[v]};
	qsort_arg(sorted, common->nvalues, sizeof(CommonValue), compare_common_values, order);
	return sorted;
}

/* The share of the histogram that comes before a value, or all of it if there is none. */
static double
share_before(const AttStatsSlot *histogram, Datum value, SortSupport order)
{
	int before = 0;

	for (int b = 0; b < histogram->nvalues; b++)
		before += ApplySortComparator(histogram->values[b], false, value, false, order) < 0;
	return histogram->nvalues > 0 ? (double) before / histogram->nvalues : 1;
}

/* The share of the rows that have the first "fraction" of a column's distinct values. */
static double
share_of_first_values(VariableStatData *column, SortSupport order, double fraction)
{
	bool is_guess;
	double distinct = get_variable_numdistinct(column, &is_guess);
	double wanted = fraction * distinct;
	double rare_share = 1 - ((Form_pg_statistic) GETSTRUCT(column->statsTuple))->stanullfrac;
	double share = 0;
	AttStatsSlot common;
	AttStatsSlot histogram;
	CommonValue *sorted;
	double rare;
	int taken = 0;

	if (!get_attstatsslot(&common, column->statsTuple, STATISTIC_KIND_MCV, InvalidOid,
						  ATTSTATSSLOT_VALUES | ATTSTATSSLOT_NUMBERS))
		return fraction;
	get_attstatsslot(&histogram, column->statsTuple, STATISTIC_KIND_HISTOGRAM, InvalidOid,
					 ATTSTATSSLOT_VALUES);
	sorted = sort_common_values(&common, order);
	rare = Max(distinct - common.nvalues, 0);
	while (taken < common.nvalues &&
		   taken + 1 + rare * share_before(&histogram, sorted[taken].value, order) <= wanted)
	{
		CHECK_FOR_INTERRUPTS();
		share += sorted[taken++].share;
	}
	for (int v = 0; v < common.nvalues; v++)
		rare_share -= sorted[v].share;
	free_attstatsslot(&histogram);
	free_attstatsslot(&common);
	return share + Max(rare_share, 0) * Min((wanted - taken) / Max(rare, 1), 1);
}

/* The same for the column that a key orders by.  0 if it has no statistics that may be used. */
static double
share_of_first_keys(PlannerInfo *root, const RelOptInfo *rel, const PathKey *key, double fraction)
{
	const EquivalenceMember *member = linitial(key->pk_eclass->ec_members);
	Node *conditions = (Node *) extract_actual_clauses(rel->baserestrictinfo, false);
	Oid before = get_opfamily_member(key->pk_opfamily, member->em_datatype, member->em_datatype,
									 HWC_PATHKEY_DESCENDS(key) ? BTGreaterStrategyNumber
															   : BTLessStrategyNumber);
	SortSupportData order = {.ssup_cxt = CurrentMemoryContext,
							 .ssup_collation = key->pk_eclass->ec_collation};
	VariableStatData column;
	double share = 0;

	examine_variable(root, (Node *) member->em_expr, 0, &column);
	if (HeapTupleIsValid(column.statsTuple) && IsA(column.var, Var) && OidIsValid(before))
	{
		/* A condition on the column may rule out its common values. */
		share = fraction;
		if (!bms_is_member(((Var *) column.var)->varattno,
						   hwc_attributes_of(conditions, (int) rel->relid)) &&
			statistic_proc_security_check(&column, get_opcode(before)))
		{
			PrepareSortSupportFromOrderingOp(before, &order);
			share = share_of_first_values(&column, &order, fraction);
		}
	}
	ReleaseVariableStats(column);
	return share;
}

double
hwc_share_of_first_groups(PlannerInfo *root, const RelOptInfo *rel)
{
	const Query *query = root->parse;
	double groups;

	/* A "tuple_fraction" of 1 or more is a number of rows. */
	if (root->parent_root != NULL || rel->reloptkind != RELOPT_BASEREL ||
		bms_membership(root->all_baserels) != BMS_SINGLETON || root->group_pathkeys == NIL ||
		query->groupingSets != NIL || query->hasTargetSRFs || query->limitCount == NULL ||
		root->tuple_fraction < 1 ||
		(root->sort_pathkeys && linitial(root->sort_pathkeys) != linitial(root->group_pathkeys)))
		return 0;
	groups =
		estimate_num_groups(root, get_sortgrouplist_exprs(query->groupClause, query->targetList),
							rel->rows, NULL, NULL);
	return share_of_first_keys(root, rel, linitial(root->group_pathkeys),
							   Min(root->tuple_fraction / groups, 1));
}
