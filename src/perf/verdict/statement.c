/*
 * statement.c
 *	  Finds time that belongs to no node: planning, JIT compilation and triggers.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "compat.h"
#include "machine/clock.h"
#include "perf/report/commentary.h"
#include "perf/verdict/conditions.h"

/* A connection's first statements take some milliseconds to fill the catalog caches. */
#define SLOW_PLANNING_NS (10 * HWC_NS_PER_MS)
#define MANY_PARTITIONS 50

/* A foreign key's action is slow if it takes this long for each row. */
#define SLOW_ACTION_NS 100000

typedef struct Fired
{
	const Trigger *trigger;
	double calls;
} Fired;

bool
hwc_find_jit(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	finding->ns = facts->jit_ns;
	finding->evidence =
		psprintf("JIT compilation of %s functions, for %s", hwc_format_count(facts->jit_functions),
				 hwc_say_time(facts->jit_ns));
	finding->advice = "Turn JIT off for this query, or raise jit_above_cost";
	finding->sql = "SET jit = off;";
	return facts->jit_ns > 0;
}

bool
hwc_find_planning(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	int partitions = 0;
	ListCell *cell;

	finding->ns = facts->report->planning_cpu_ns;
	if (finding->ns < SLOW_PLANNING_NS)
		return false;
	foreach(cell, facts->statement->rtable)
		partitions += lfirst_node(RangeTblEntry, cell)->rtekind == RTE_RELATION &&
					  get_rel_relispartition(lfirst_node(RangeTblEntry, cell)->relid);
	finding->evidence =
		psprintf("planning%s, for %s",
				 partitions >= MANY_PARTITIONS ? psprintf(" over %d partitions", partitions) : "",
				 hwc_say_time(finding->ns));
	finding->advice = partitions >= MANY_PARTITIONS
						  ? "Compare the partition key itself with a constant, so that the planner "
							"can leave partitions out, or have fewer of them"
						  : "Prepare the statement, so that its plan is used again. A connection's "
							"first plan is the slowest, and runs => 3 shows the later ones";
	return true;
}

static List *
fired_triggers(const EState *estate)
{
	List *tables = list_concat(list_concat_copy(estate->es_opened_result_relations,
												estate->es_tuple_routing_result_relations),
							   estate->es_trig_target_relations);
	List *all = NIL;
	ListCell *cell;

	foreach(cell, tables)
	{
		const ResultRelInfo *table = lfirst(cell);

		for (int t = 0; table->ri_TrigInstrument && t < table->ri_TrigDesc->numtriggers; t++)
		{
			Fired *fired = palloc(sizeof(Fired));

			*fired = (Fired){&table->ri_TrigDesc->triggers[t],
							 HWC_TRIGGER_CALLS(&table->ri_TrigInstrument[t])};
			if (fired->calls > 0)
				all = lappend(all, fired);
		}
	}
	return all;
}

/* BEFORE triggers run in the node that writes, and AFTER triggers are charged to the top node. */
static double
time_in_triggers(const HwcReport *report)
{
	double ns = 0;
	ListCell *cell;

	foreach(cell, report->nodes)
	{
		const HwcNodeReport *node = lfirst(cell);

		if (node->parent == NULL || node->tag == T_ModifyTable)
			ns += Min(node->spent.of[HWC_IN_ROUTINES], node->own_ns);
	}
	return ns;
}

/* The SQL for an index on the referencing columns, or NULL if one starts with any of them. */
static char *
index_for_foreign_key(Oid constraint)
{
	HeapTuple tuple = SearchSysCache1(CONSTROID, ObjectIdGetDatum(constraint));
	AttrNumber columns[INDEX_MAX_KEYS];
	AttrNumber referenced[INDEX_MAX_KEYS];
	int count;
	Relation table;
	List *names = NIL;
	bool is_indexed = false;
	char *sql;

	if (tuple == NULL)
		return NULL;
	DeconstructFkConstraintRow(tuple, &count, columns, referenced, NULL, NULL, NULL, NULL, NULL);
	table = relation_open(((Form_pg_constraint) GETSTRUCT(tuple))->conrelid, AccessShareLock);
	ReleaseSysCache(tuple);
	for (int c = 0; c < count; c++)
	{
		is_indexed |= hwc_column_is_indexed(table, columns[c]);
		names = lappend(names, (void *) quote_identifier(
								   get_attname(RelationGetRelid(table), columns[c], false)));
	}
	sql = psprintf("CREATE INDEX ON %s (%s);", hwc_name_of_whole_table(table),
				   hwc_join_words(names, ", "));
	relation_close(table, AccessShareLock);
	return is_indexed ? NULL : sql;
}

bool
hwc_find_unindexed_foreign_key(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	List *triggers = fired_triggers(facts->estate);
	List *names = NIL;
	List *indexes = NIL;
	double calls = 0;
	ListCell *cell;

	foreach(cell, triggers)
	{
		const Fired *fired = lfirst(cell);
		char *sql = RI_FKey_trigger_type(fired->trigger->tgfoid) == RI_TRIGGER_PK
						? index_for_foreign_key(fired->trigger->tgconstraint)
						: NULL;

		if (sql == NULL || strstr(hwc_join_words(indexes, " "), sql))
			continue;
		names = lappend(names, get_constraint_name(fired->trigger->tgconstraint));
		indexes = lappend(indexes, sql);
		calls += fired->calls;
	}
	finding->ns = time_in_triggers(facts->report);
	finding->evidence = psprintf("foreign key %s, which scans the referencing table %s times",
								 hwc_join_words(names, " and "), hwc_format_count(calls));
	finding->advice = "Index the referencing columns";
	finding->sql = hwc_join_words(indexes, " ");
	return calls > 0 && finding->ns > calls * SLOW_ACTION_NS;
}

/* The user's own triggers come before those of foreign keys, which do little for each row. */
static double
suspicion(const Fired *fired)
{
	return fired->calls * (fired->trigger->tgisinternal ? 1 : 10);
}

bool
hwc_find_triggers(const HwcCase *facts, const HwcNodeReport *node, HwcFinding *finding)
{
	List *triggers = fired_triggers(facts->estate);
	const Fired *worst = NULL;
	const char *others;
	ListCell *cell;

	foreach(cell, triggers)
		if (worst == NULL || suspicion(lfirst(cell)) > suspicion(worst))
			worst = lfirst(cell);
	if (worst == NULL)
		return false;
	others = list_length(triggers) > 1 ? psprintf(", and %d more", list_length(triggers) - 1) : "";
	finding->ns = time_in_triggers(facts->report);
	if (RI_FKey_trigger_type(worst->trigger->tgfoid) != RI_TRIGGER_NONE)
	{
		finding->evidence = psprintf("foreign key %s, which is checked %s times%s",
									 get_constraint_name(worst->trigger->tgconstraint),
									 hwc_format_count(worst->calls), others);
		finding->advice = "For a bulk change, drop the constraint and add it again afterwards, "
						  "which checks all rows in one join";
		return true;
	}
	finding->evidence =
		psprintf("trigger %s, which calls %s %s times%s", quote_identifier(worst->trigger->tgname),
				 format_procedure(worst->trigger->tgfoid), hwc_format_count(worst->calls), others);
	finding->advice = TRIGGER_FOR_ROW(worst->trigger->tgtype)
						  ? "Give the trigger a WHEN condition, or make it FOR EACH STATEMENT with "
							"a transition table"
						  : "Report on the statements inside the trigger's function";
	return true;
}
