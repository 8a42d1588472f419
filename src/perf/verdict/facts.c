/*
 * facts.c
 *	  Reads a node's figures from the report, from EXPLAIN's JSON and from the executor.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/wait_event.h"

#include "inspect/inspect.h"
#include "node/node.h"
#include "perf/verdict/facts.h"

#define MAX_QUOTED_BYTES 70

static JsonbValue *
explained(const HwcNodeReport *node, const char *key, enum jbvType type)
{
	JsonbValue *value = getKeyJsonValueFromContainer(node->json, key, (int) strlen(key), NULL);

	return value && value->type == type ? value : NULL;
}

double
hwc_explained_number(const HwcNodeReport *node, const char *key)
{
	JsonbValue *value = explained(node, key, jbvNumeric);

	if (value == NULL)
		return 0;
	return DatumGetFloat8(DirectFunctionCall1(numeric_float8, NumericGetDatum(value->val.numeric)));
}

char *
hwc_explained_text(const HwcNodeReport *node, const char *key)
{
	JsonbValue *value = explained(node, key, jbvString);

	return value ? pnstrdup(value->val.string.val, value->val.string.len) : NULL;
}

double
hwc_tree_ns(const HwcNodeReport *node)
{
	double ns = node->own_ns;
	ListCell *cell;

	foreach(cell, node->children)
		ns += hwc_tree_ns(lfirst(cell));
	return ns;
}

double
hwc_repeated_ns(const HwcNodeReport *node)
{
	double ns = node->own_ns;
	ListCell *cell;

	if (node->actual.loops < HWC_MANY_LOOPS)
		return 0;
	foreach(cell, node->children)
		ns += hwc_repeated_ns(lfirst(cell));
	return ns;
}

double
hwc_working_ns(const HwcNodeReport *node)
{
	return Max(node->own_ns - node->spent.of[HWC_IO] - node->spent.of[HWC_ASLEEP], 0);
}

const HwcNodeReport *
hwc_input_of(const HwcNodeReport *node, int side)
{
	ListCell *cell;

	foreach(cell, node->children)
		if (!((const HwcNodeReport *) lfirst(cell))->subplan && side-- == 0)
			return lfirst(cell);
	return NULL;
}

double
hwc_rows_read(const HwcNodeReport *node)
{
	double rows = 0;
	ListCell *cell;

	foreach(cell, node->children)
		rows += ((const HwcNodeReport *) lfirst(cell))->actual.rows;
	return Max(Max(rows, node->actual.examined), node->removed_by_join_filter);
}

List *
hwc_expressions_of(const HwcNodeReport *node)
{
	HwcNode *batched = hwc_node_of(node->state);

	if (batched)
		return list_make2(hwc_node_output_exprs(batched), hwc_node_plan(batched)->custom_exprs);
	return hwc_plan_expressions(node->state->plan);
}

Relation
hwc_table_of(const HwcNodeReport *node)
{
	Relation table = node->relation ? ((ScanState *) node->state)->ss_currentRelation : NULL;

	return table && RELKIND_HAS_TABLE_AM(table->rd_rel->relkind) ? table : NULL;
}

char *
hwc_name_of_table(Oid table)
{
	return quote_qualified_identifier(get_namespace_name_or_temp(get_rel_namespace(table)),
									  get_rel_name(table));
}

char *
hwc_name_of_whole_table(Relation table)
{
	Oid id = RelationGetRelid(table);
	List *ancestors = table->rd_rel->relispartition ? get_partition_ancestors(id) : NIL;

	return hwc_name_of_table(ancestors ? llast_oid(ancestors) : id);
}

char *
hwc_abridge(const char *text)
{
	int length = pg_mbcliplen(text, (int) strcspn(text, "\n"), MAX_QUOTED_BYTES);

	return psprintf("%s%s", pnstrdup(text, length), text[length] ? "..." : "");
}

char *
hwc_join_words(List *words, const char *separator)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, words)
		appendStringInfo(&text, "%s%s", text.len > 0 ? separator : "", (char *) lfirst(cell));
	return text.data;
}

HwcNodeReport *
hwc_slowest_node(const HwcReport *report)
{
	HwcNodeReport *slowest = linitial(report->nodes);
	ListCell *cell;

	foreach(cell, report->nodes)
		if (((HwcNodeReport *) lfirst(cell))->own_ns > slowest->own_ns)
			slowest = lfirst(cell);
	return slowest;
}

bool
hwc_waits_for_own_processes(uint32 event)
{
	return HWC_WAIT_CLASS(event) == PG_WAIT_IPC && event != WAIT_EVENT_APPEND_READY;
}
