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

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_class.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "compat.h"
#include "inspect/domains.h"
#include "inspect/effects.h"
#include "inspect/inspect.h"
#include "node/operator.h"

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

/* The catalog calls every aggregate immutable, whatever the functions that it is made of do. */
static char
volatility_of(Oid function)
{
	char volatility = func_volatile(function);
	HeapTuple tuple = function < FirstGenbkiObjectId
						  ? NULL
						  : SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function));

	if (HeapTupleIsValid(tuple))
	{
		Form_pg_aggregate aggregate = (Form_pg_aggregate) GETSTRUCT(tuple);
		const Oid parts[] = {aggregate->aggtransfn,		aggregate->aggfinalfn,
							 aggregate->aggcombinefn,	aggregate->aggserialfn,
							 aggregate->aggdeserialfn,	aggregate->aggmtransfn,
							 aggregate->aggminvtransfn, aggregate->aggmfinalfn};

		for (Size p = 0; p < lengthof(parts); p++)
			if (OidIsValid(parts[p]) && volatility != PROVOLATILE_VOLATILE &&
				func_volatile(parts[p]) != PROVOLATILE_IMMUTABLE)
				volatility = func_volatile(parts[p]);
		ReleaseSysCache(tuple);
	}
	return volatility;
}

static bool
count_function(Oid function, void *context)
{
	Calls *calls = context;

	if (volatility_of(function) == PROVOLATILE_VOLATILE)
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
	if (IsA(node, CoerceToDomain))
		count_in_expression((Node *) hwc_checks_of_domain(((CoerceToDomain *) node)->resulttype),
							calls);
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

	/* Without REPEATABLE, a sample draws other rows each time, like a volatile call. */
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

/* Starts on the rows of a catalog whose indexed "column" names the table. */
static SysScanDesc
scan_rows_about(Oid table, Relation catalog, Oid index, AttrNumber column)
{
	ScanKey key = palloc(sizeof(ScanKeyData));

	ScanKeyInit(key, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(table));
	return systable_beginscan(catalog, index, true, NULL, 1, key);
}

static void
count_in_stored_expression(Relation catalog, HeapTuple tuple, AttrNumber column, Calls *calls)
{
	bool isnull;
	Datum stored = heap_getattr(tuple, column, RelationGetDescr(catalog), &isnull);

	if (!isnull)
		count_in_expression(stringToNode(TextDatumGetCString(stored)), calls);
}

static void
count_in_checks(Oid table, Calls *calls)
{
	Relation catalog = table_open(ConstraintRelationId, AccessShareLock);
	SysScanDesc scan = scan_rows_about(table, catalog, ConstraintRelidTypidNameIndexId,
									   Anum_pg_constraint_conrelid);
	HeapTuple tuple;

	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		count_in_stored_expression(catalog, tuple, Anum_pg_constraint_conbin, calls);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

/* An AFTER trigger, such as a foreign key's, waits for the statement's end.  Its WHEN does not. */
static void
count_in_triggers(Oid table, int events, Calls *calls)
{
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	SysScanDesc scan =
		scan_rows_about(table, catalog, TriggerRelidNameIndexId, Anum_pg_trigger_tgrelid);
	HeapTuple tuple;

	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		int type = ((Form_pg_trigger) GETSTRUCT(tuple))->tgtype;

		if (!(type & events))
			continue;
		calls->visible |= !TRIGGER_FOR_AFTER(type);
		count_in_stored_expression(catalog, tuple, Anum_pg_trigger_tgqual, calls);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

/*
 * What storing a row sets off: triggers, CHECK constraints, and a foreign table's wrapper.  A
 * partition may not be locked, so only the catalog is asked about it.
 */
static void
count_in_target(Oid table, int events, Calls *calls)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(table));
	Form_pg_class form;

	if (!HeapTupleIsValid(tuple))
		return;
	form = (Form_pg_class) GETSTRUCT(tuple);
	calls->visible |= form->relkind == RELKIND_FOREIGN_TABLE;
	if (form->relhastriggers)
		count_in_triggers(table, events, calls);
	if (form->relchecks > 0)
		count_in_checks(table, calls);
	ReleaseSysCache(tuple);
}

/* Moving a row to another partition deletes and inserts it. */
static int
events_of(const ModifyTable *write)
{
	if (write->operation == CMD_DELETE)
		return TRIGGER_TYPE_DELETE;
	if (write->operation == CMD_UPDATE && !HWC_MAY_MOVE_ROWS(write))
		return TRIGGER_TYPE_UPDATE;
	if (write->operation == CMD_INSERT && write->onConflictAction != ONCONFLICT_UPDATE)
		return TRIGGER_TYPE_INSERT;
	return TRIGGER_TYPE_EVENT_MASK;
}

static void
count_in_write(const ModifyTable *write, const PlannedStmt *statement, Calls *calls)
{
	const RangeTblEntry *named = rt_fetch(write->nominalRelation, statement->rtable);
	bool routes_rows = named->relkind == RELKIND_PARTITIONED_TABLE &&
					   (write->operation == CMD_INSERT || write->operation == CMD_MERGE ||
						HWC_MAY_MOVE_ROWS(write));
	List *tables = routes_rows ? find_all_inheritors(named->relid, NoLock, NULL)
							   : list_make1_oid(named->relid);
	ListCell *cell;

	/* FOR PORTION OF also inserts what is left of each row. */
	calls->visible |= HWC_IS_FOR_PORTION(write);
	count_in_expression((Node *) list_make5(write->returningLists, write->onConflictSet,
											write->onConflictWhere, write->withCheckOptionLists,
											write->mergeActionLists),
						calls);
	count_in_expression((Node *) HWC_MERGE_JOIN_CONDITIONS(write), calls);
	foreach(cell, write->resultRelations)
		if (!routes_rows && lfirst_int(cell) != (int) write->nominalRelation)
			tables = lappend_oid(tables, rt_fetch(lfirst_int(cell), statement->rtable)->relid);
	foreach(cell, tables)
		count_in_target(lfirst_oid(cell), events_of(write), calls);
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

			/* Its triggers run whenever a node asks it for a row, like a volatile call. */
			if (IsA(lfirst(cell), ModifyTable))
			{
				count_in_write(lfirst(cell), statement, &calls);
				calls.count += calls.visible;
			}
		}
	effects.in_subplans = calls.count > 0;
	count_in_plan(statement->planTree, &calls);

	if (IsA(statement->planTree, ModifyTable))
		count_in_write((const ModifyTable *) statement->planTree, statement, &calls);
	effects.calls = calls.count;
	effects.visible = calls.visible;
	return effects;
}

bool
hwc_plan_may_call(Plan *plan, HwcEffects effects)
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
	return hwc_has_trait(plan, HWC_READS_ALL_INPUT) && !effects.repeated &&
		   !hwc_plan_may_call(plan, effects);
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
	return volatility_of(function) != PROVOLATILE_IMMUTABLE;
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
