/*
 * reason.c
 *	  Finds the costliest node that hwc has refused, and gives its reason a number.
 *
 * There are only so many reasons and kinds of node, so the texts last as long as the process.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "admin/statements/reason.h"
#include "inspect/inspect.h"
#include "inspect/recent_refusals.h"
#include "node/operator.h"

/* A node with less of the statement's cost is not worth a mention. */
#define MIN_SHARE 0.05

typedef struct Reason
{
	const char *subject; /* NULL for a whole tree */
	const char *clause;
	char *text;
} Reason;

typedef struct Search
{
	uint64 since;
	Cost cost;
	Reason reason;
} Search;

static List *reasons;

/* NULL for nodes that only pass rows on. */
static const char *
subject_of(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_Append:
		case T_Gather:
		case T_GatherMerge:
		case T_Hash:
			return NULL;
		case T_SeqScan:
			return "Seq Scan";
		case T_IndexScan:
		case T_IndexOnlyScan:
			return "Index Scan";
		case T_BitmapHeapScan:
		case T_BitmapIndexScan:
			return "Bitmap Scan";
		case T_FunctionScan:
			return "Function Scan";
		case T_CteScan:
			return "CTE Scan";
		case T_NestLoop:
			return "Nested Loop";
		case T_HashJoin:
			return "Hash Join";
		case T_MergeJoin:
			return "Merge Join";
		case T_Sort:
		case T_IncrementalSort:
			return "Sort";
		case T_Agg:
		case T_Group:
			return "Aggregate";
		case T_WindowAgg:
			return "WindowAgg";
		default:
			return "another node";
	}
}

static void
search_below(Plan *plan, Search *search)
{
	const HwcRecentRefusal *refusal;
	Cost cost;
	ListCell *cell;

	check_stack_depth();
	if (plan == NULL)
		return;
	refusal = hwc_is_batched(plan) ? NULL : hwc_recent_refusal_of(plan, search->since);
	cost = plan->total_cost;
	if (refusal == NULL || !refusal->is_for_tree)
		foreach(cell, hwc_plan_children(plan))
		{
			Plan *child = *(Plan **) lfirst(cell);

			cost -= child->total_cost;
			search_below(child, search);
		}
	if (refusal != NULL && cost >= search->cost && (refusal->is_for_tree || subject_of(plan)))
	{
		search->cost = cost;
		search->reason = (Reason){.subject = refusal->is_for_tree ? NULL : subject_of(plan),
								  .clause = refusal->reason};
	}
}

static int
number_of(Reason reason)
{
	MemoryContext caller;
	Reason *kept;
	ListCell *cell;

	foreach(cell, reasons)
	{
		kept = lfirst(cell);
		if (kept->subject == reason.subject && kept->clause == reason.clause)
			return foreach_current_index(cell) + 1;
	}
	caller = MemoryContextSwitchTo(TopMemoryContext);
	kept = palloc(sizeof(Reason));
	*kept = reason;
	kept->text =
		reason.subject ? psprintf("%s: %s", reason.subject, reason.clause) : pstrdup(reason.clause);
	reasons = lappend(reasons, kept);
	MemoryContextSwitchTo(caller);
	return list_length(reasons);
}

int
hwc_main_reason(const PlannedStmt *statement, uint64 since)
{
	Search search = {.since = since, .cost = MIN_SHARE * statement->planTree->total_cost};
	ListCell *cell;

	if (hwc_refusal_count == since)
		return 0;
	search_below(statement->planTree, &search);
	foreach(cell, statement->subplans)
		search_below(lfirst(cell), &search);
	return search.reason.clause ? number_of(search.reason) : 0;
}

const char *
hwc_reason_text(int number)
{
	return number > 0 ? ((const Reason *) list_nth(reasons, number - 1))->text : "";
}
