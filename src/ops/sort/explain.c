/*
 * explain.c
 *	  HwcSort's lines in EXPLAIN.  Keys are shown as core shows them.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "node/explain.h"
#include "ops/sort/sort.h"
#include "store/sort/key.h"

/* What ORDER BY would need after an expression of this type to get the clause. */
static char *
describe_order(HwcSortClause clause, Oid type)
{
	TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	bool descending = clause.ordering_op == entry->gt_opr;
	StringInfoData text;

	initStringInfo(&text);
	if (OidIsValid(clause.collation) && clause.collation != get_typcollation(type))
		appendStringInfo(&text, " COLLATE %s",
						 quote_identifier(get_collation_name(clause.collation)));
	if (descending)
		appendStringInfoString(&text, " DESC");
	else if (clause.ordering_op != entry->lt_opr)
	{
		appendStringInfo(&text, " USING %s", get_opname(clause.ordering_op));
		(void) get_equality_op_for_ordering_op(clause.ordering_op, &descending);
	}
	if (clause.nulls_first != descending)
		appendStringInfoString(&text, clause.nulls_first ? " NULLS FIRST" : " NULLS LAST");
	return text.data;
}

static Node *
column_of(HwcNode *node, HwcSortClause clause)
{
	List *child_outputs = outerPlan(hwc_node_plan(node))->targetlist;

	return (Node *) makeVarFromTargetEntry(OUTER_VAR, list_nth(child_outputs, clause.column));
}

char *
hwc_explain_sort_key(HwcNode *node, HwcSortClause clause, List *ancestors, ExplainState *es)
{
	Node *column = column_of(node, clause);

	return psprintf("%s%s", hwc_explain_deparse(node, column, ancestors, es),
					describe_order(clause, exprType(column)));
}

void
hwc_sort_explain_plan(HwcNode *node, List *ancestors, ExplainState *es)
{
	int npresorted = hwc_sort_plan(node)->presorted;
	const HwcSievePlan *sieve = &hwc_sort_plan(node)->sieve;
	List *keys = NIL;
	List *presorted = NIL;

	for (int k = 0; k < list_length(hwc_sort_plan(node)->columns); k++)
	{
		HwcSortClause clause = hwc_sort_node_clause(node, k);

		keys = lappend(keys, hwc_explain_sort_key(node, clause, ancestors, es));
		if (k < npresorted)
			presorted = lappend(presorted,
								hwc_explain_deparse(node, column_of(node, clause), ancestors, es));
	}
	ExplainPropertyList("Sort Key", keys, es);
	if (presorted != NIL)
		ExplainPropertyList("Presorted Key", presorted, es);
	if (sieve->rows > 0)
		ExplainPropertyInteger("Rows per Group", NULL, sieve->rows, es);
}

static void
explain_count(const char *label, int64 count, ExplainState *es)
{
	if (count > 0 || es->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyInteger(label, NULL, count, es);
}

void
hwc_sort_explain_run(HwcNode *node, const HwcNodeStats *stats, ExplainState *es)
{
	const int64 *sums = stats->sums;
	int64 cut_off = hwc_sort_plan(node)->has_cutoff ? sums[HWC_SORT_SPARED_ROWS] : 0;
	const char *method = sums[HWC_SORT_TOP_N] > 0 ? "top-N radix" : "radix";

	ExplainPropertyText("Sort Method", sums[HWC_SORT_EXTERNAL] > 0 ? "external merge" : method, es);
	explain_count("Rows Removed by Group", sums[HWC_SORT_SPARED_ROWS] - cut_off, es);
	explain_count("Rows Removed by Cutoff", cut_off, es);
	explain_count("Sorted Runs", sums[HWC_SORT_RUNS], es);
	explain_count("Ranked Values", sums[HWC_SORT_RANKED_VALUES], es);
	explain_count("Compared Rows", sums[HWC_SORT_COMPARED_ROWS], es);
	hwc_explain_resources(stats, es);
}
