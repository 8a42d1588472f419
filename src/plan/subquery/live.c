/*
 * live.c
 *	  Tells the subqueries that core has planned from those that it has folded or pruned away.
 *
 * Planning is not harmless: it evaluates constant expressions, which may raise errors, and
 * checks the rights on views.  Core never looks at a subquery in a CASE arm that cannot be
 * taken, in an unused column of a view, or after a false condition, but it would look at a join
 * made of one.  So a subquery is rewritten only if core's own plan scans every table in it.
 *
 * To recognise the tables in the plan, they are numbered beforehand.  The number is kept in
 * RangeTblEntry.enrtuples, which only a trigger's transition tables use, and which the planner
 * copies to the final range table and to the entries of partitions.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "inspect/inspect.h"
#include "plan/subquery/subquery.h"

#define WALK_TABLES (QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES)

static bool
is_table(const RangeTblEntry *entry)
{
	return entry->rtekind == RTE_RELATION || entry->rtekind == RTE_CTE;
}

typedef struct Numbering
{
	int count;
	List *repeated; /* subqueries that get no numbers */
} Numbering;

static bool
collect_subqueries(Node *node, List **subqueries)
{
	if (node == NULL || IsA(node, Query))
		return false;
	if (IsA(node, SubLink))
		*subqueries = lappend(*subqueries, ((SubLink *) node)->subselect);
	return expression_tree_walker(node, collect_subqueries, subqueries);
}

/*
 * Core turns "(a AND b) OR (a AND c)" into "a AND (b OR c)" if the two a's are equal(), which
 * numbers would prevent.  So a subquery that a condition repeats gets none, and is not rewritten.
 */
static void
note_repeated_subqueries(Node *condition, Numbering *numbering)
{
	List *subqueries = NIL;

	collect_subqueries(condition, &subqueries);
	for (int a = 0; a < list_length(subqueries); a++)
	{
		CHECK_FOR_INTERRUPTS();
		for (int b = 0; b < list_length(subqueries); b++)
			if (a != b && equal(list_nth(subqueries, a), list_nth(subqueries, b)))
			{
				numbering->repeated = lappend(numbering->repeated, list_nth(subqueries, a));
				break;
			}
	}
}

static bool
find_disjunctions(Node *node, Numbering *numbering)
{
	if (node == NULL || IsA(node, Query))
		return false;

	/* NOT turns the ANDs below it into ORs. */
	if (!is_orclause(node) && !is_notclause(node))
		return expression_tree_walker(node, find_disjunctions, numbering);
	note_repeated_subqueries(node, numbering);
	return false;
}

static bool
number_tables(Node *node, Numbering *numbering)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		Query *query = (Query *) node;

		if (list_member_ptr(numbering->repeated, query))
			return false;
		if (query->hasSubLinks)
			query_tree_walker(query, find_disjunctions, numbering, QTW_IGNORE_JOINALIASES);
		return query_tree_walker(query, number_tables, numbering, WALK_TABLES);
	}
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, number_tables, numbering);

	/* PostgreSQL 15 adds entries for each view, which no FROM clause names and no node scans. */
	if (is_table((RangeTblEntry *) node) && ((RangeTblEntry *) node)->relkind != RELKIND_VIEW)
		((RangeTblEntry *) node)->enrtuples = ++numbering->count;
	return false;
}

void
hwc_number_tables(Query *query)
{
	number_tables((Node *) query, &(Numbering){0});
}

static Bitmapset *
add_scanned(Bitmapset *scanned, Plan *plan, List *range_table)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(plan, SeqScan) || IsA(plan, IndexScan) || IsA(plan, IndexOnlyScan) ||
		IsA(plan, BitmapHeapScan) || IsA(plan, CteScan))
		scanned = bms_add_member(
			scanned, (int) rt_fetch(((Scan *) plan)->scanrelid, range_table)->enrtuples);
	foreach(cell, hwc_plan_children(plan))
		scanned = add_scanned(scanned, *(Plan **) lfirst(cell), range_table);
	return scanned;
}

Bitmapset *
hwc_scanned_tables(const PlannedStmt *statement)
{
	Bitmapset *scanned = add_scanned(NULL, statement->planTree, statement->rtable);
	ListCell *cell;

	foreach(cell, statement->subplans)
		if (lfirst(cell))
			scanned = add_scanned(scanned, lfirst(cell), statement->rtable);
	return scanned;
}

typedef struct Evidence
{
	const Bitmapset *scanned;
	List *ctes;
	bool any_table;
} Evidence;

/* Core puts a WITH query in the place of its only reference, so its tables speak for that. */
static bool
was_inlined(const RangeTblEntry *reference, const Evidence *evidence)
{
	const CommonTableExpr *named = NULL;
	ListCell *cell;

	foreach(cell, evidence->ctes)
		if (strcmp(lfirst_node(CommonTableExpr, cell)->ctename, reference->ctename) == 0)
		{
			if (named != NULL)
				return false;
			named = lfirst(cell);
		}
	return named != NULL && named->cterefcount == 1 && !named->cterecursive &&
		   named->ctematerialized != CTEMaterializeAlways &&
		   hwc_was_planned(named->ctequery, evidence->scanned,
						   list_delete_ptr(list_copy(evidence->ctes), (void *) named));
}

static bool
has_dropped_table(Node *node, Evidence *evidence)
{
	const RangeTblEntry *entry = (const RangeTblEntry *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		evidence->ctes =
			list_concat_unique_ptr(list_copy(evidence->ctes), ((Query *) node)->cteList);
		return query_tree_walker((Query *) node, has_dropped_table, evidence, WALK_TABLES);
	}
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, has_dropped_table, evidence);
	if (!is_table(entry) || entry->enrtuples == 0)
		return false;

	evidence->any_table = true;
	return !bms_is_member((int) entry->enrtuples, evidence->scanned) &&
		   !(entry->rtekind == RTE_CTE && was_inlined(entry, evidence));
}

bool
hwc_was_planned(Node *node, const Bitmapset *scanned, List *ctes)
{
	Evidence evidence = {.scanned = scanned, .ctes = ctes};

	return !has_dropped_table(node, &evidence) && evidence.any_table;
}
