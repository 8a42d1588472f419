/*
 * effects.c
 *	  Keeps volatile calls, and whatever could observe them, in core's order.
 *
 * Core finishes one row before it starts the next.  A batch evaluates one expression for many
 * rows, and reads ahead of its parent.  That shows once a volatile function changes a setting,
 * a sequence or a table: to stable functions, to other volatile calls, to the client's output
 * functions, and in the number of calls that were made before an error.  So a node stays with
 * core if it, or anything that runs in step with it, makes such a call or could observe one.
 *
 * The input of a sort or a hashed aggregate does not run in step with the nodes above.  If it
 * makes no volatile call and is read only once, nothing can happen between its rows.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "plan/effects.h"
#include "plan/inspect.h"

typedef struct Calls
{
	int count;
	bool visible;
	bool uses_subplan;
} Calls;

/* Volatile functions whose only effect is on their own later results. */
static bool
is_self_contained(Oid function)
{
	static const Oid known[] = {F_CLOCK_TIMESTAMP, F_GEN_RANDOM_UUID, F_TIMEOFDAY,
								HWC_RANDOM_FUNCTIONS};

	for (Size k = 0; k < lengthof(known); k++)
		if (known[k] == function)
			return true;
	return false;
}

static bool
count_function(Oid function, void *context)
{
	Calls *calls = context;

	if (func_volatile(function) == PROVOLATILE_VOLATILE)
	{
		calls->count++;
		calls->visible |= !is_self_contained(function);
	}
	return false;
}

static bool
count_in_expression(Node *node, Calls *calls)
{
	if (node == NULL)
		return false;
	if (IsA(node, NextValueExpr))
	{
		calls->count++;
		calls->visible = true;
	}
	calls->uses_subplan |= IsA(node, SubPlan);
	check_functions_in_node(node, count_function, calls);
	return expression_tree_walker(node, count_in_expression, calls);
}

static void
count_in_plan(Plan *plan, Calls *calls)
{
	ListCell *cell;

	check_stack_depth();
	count_in_expression((Node *) hwc_plan_expressions(plan), calls);
	calls->uses_subplan |= IsA(plan, CteScan);

	/* It draws other rows each time. */
	if (IsA(plan, SampleScan) && ((SampleScan *) plan)->tablesample->repeatable == NULL)
		calls->count++;
	foreach(cell, hwc_plan_children(plan))
		count_in_plan(*(Plan **) lfirst(cell), calls);
}

static Calls
calls_in(Plan *plan)
{
	Calls calls = {0};

	count_in_plan(plan, &calls);
	return calls;
}

/* The partitions are not locked, so only the catalog is asked about them. */
static bool
may_run_triggers(Oid table)
{
	List *tables = get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE
					   ? find_all_inheritors(table, NoLock, NULL)
					   : list_make1_oid(table);
	bool found = false;
	ListCell *cell;

	foreach(cell, tables)
	{
		HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(lfirst_oid(cell)));

		if (HeapTupleIsValid(tuple))
		{
			found |= ((Form_pg_class) GETSTRUCT(tuple))->relhastriggers;
			ReleaseSysCache(tuple);
		}
	}
	return found;
}

HwcEffects
hwc_statement_effects(const PlannedStmt *statement, bool is_cursor)
{
	HwcEffects effects = {.has_subplans = statement->subplans != NIL};
	Calls calls = {.visible = is_cursor};
	ListCell *cell;

	/* A foreign table may answer differently each time that a subquery reads it. */
	foreach(cell, statement->subplans)
		if (lfirst(cell))
		{
			count_in_plan(lfirst(cell), &calls);
			calls.count += hwc_plan_reads_foreign_table(lfirst(cell));
		}
	effects.in_subplans = calls.count > 0;
	count_in_plan(statement->planTree, &calls);

	if (IsA(statement->planTree, ModifyTable))
	{
		const ModifyTable *insert = (const ModifyTable *) statement->planTree;

		count_in_expression((Node *) list_make4(insert->returningLists, insert->onConflictSet,
												insert->onConflictWhere,
												insert->withCheckOptionLists),
							&calls);
		calls.visible |=
			may_run_triggers(rt_fetch(insert->nominalRelation, statement->rtable)->relid);
	}
	effects.calls = calls.count;
	effects.visible = calls.visible;
	return effects;
}

static bool
may_call(Plan *plan, HwcEffects effects)
{
	return effects.calls > 0 && (effects.in_subplans || calls_in(plan).count > 0);
}

static bool
may_restart(const Plan *parent, const Plan *child)
{
	return (IsA(parent, NestLoop) || IsA(parent, RecursiveUnion)) && child == innerPlan(parent);
}

/* Is all of the node's input read at one time, with no volatile call in between? */
static bool
isolates_input(Plan *plan, HwcEffects effects)
{
	return hwc_reads_all_input(plan) && !effects.repeated && !may_call(plan, effects);
}

HwcEffects
hwc_effects_below(Plan *parent, const Plan *child, HwcEffects above)
{
	if ((above.calls > 0 || above.visible) && isolates_input(parent, above))
		return (HwcEffects){0};
	above.repeated |= may_restart(parent, child);
	return above;
}

static bool
is_mutable(Oid function, void *context)
{
	return func_volatile(function) != PROVOLATILE_IMMUTABLE;
}

typedef struct Watch
{
	bool has_subplans;
	bool skips_aggregates;
} Watch;

/* Could the expression make a volatile call, or observe one? */
static bool
takes_part(Node *node, Watch *watch)
{
	if (node == NULL || (IsA(node, Aggref) && watch->skips_aggregates))
		return false;

	/* An executor parameter may stand for an initplan, which runs when it is first read. */
	if (IsA(node, Param))
		return ((Param *) node)->paramkind == PARAM_EXEC && watch->has_subplans;
	return IsA(node, SubPlan) || IsA(node, NextValueExpr) || IsA(node, SQLValueFunction) ||
		   IsA(node, CoerceToDomain) || IsA(node, XmlExpr) || HWC_IS_SQL_JSON(node) ||
		   check_functions_in_node(node, is_mutable, NULL) ||
		   expression_tree_walker(node, takes_part, watch);
}

/* The same for all that runs in step with the node's output. */
static bool
plan_takes_part(Plan *plan, HwcEffects effects)
{
	bool isolates = isolates_input(plan, effects);
	ListCell *cell;

	check_stack_depth();
	if (IsA(plan, CteScan) || IsA(plan, ForeignScan) || IsA(plan, CustomScan) ||
		takes_part((Node *) hwc_plan_expressions(plan), &(Watch){effects.has_subplans, isolates}))
		return true;
	if (isolates || (IsA(plan, Sort) && !effects.repeated))
		return false;
	foreach(cell, hwc_plan_children(plan))
	{
		Plan *child = *(Plan **) lfirst(cell);

		if (plan_takes_part(child, hwc_effects_below(plan, child, effects)))
			return true;
	}
	return false;
}

const char *
hwc_effects_refusal(Plan *plan, HwcEffects effects)
{
	if (effects.visible && plan_takes_part(plan, effects))
		return "it makes a volatile call, or could observe what happens between its rows";

	/* Two calls of random() draw from one series, and would notice that they do not take turns. */
	if (effects.calls > 1)
	{
		Calls calls = calls_in(plan);

		if (calls.count > 0 || calls.uses_subplan)
			return "batches would change the order of volatile calls";
	}
	return NULL;
}
