/*
 * ways.c
 *	  Chooses how a picker serves its owners, and fills the store that they search.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "kernel/hash.h"
#include "ops/index_scan/index_scan.h"
#include "ops/lateral/state.h"
#include "settings.h"

/* For fewer owners, core's look-ups are done before a batch has been set up. */
#define MIN_BATCH_OWNERS 4

/* Eight times the bits that would do for a batch of keys, since most rows are to fail. */
#define BLOOM_WORDS 1024

static HwcKeyedRows *
create_store(HwcPicker *picker, int nkeys, HwcKey *keys, const HwcStorage *key_types)
{
	const HwcPickerPlan *plan = picker->plan;
	HwcSortClause *order = palloc(sizeof(HwcSortClause) * list_length(plan->order));

	for (int o = 0; o < list_length(plan->order); o++)
		order[o] = (HwcSortClause){.column = list_nth_int(plan->order, o),
								   .ordering_op = list_nth_oid(plan->operators, o),
								   .collation = list_nth_oid(plan->collations, o),
								   .nulls_first = list_nth_int(plan->nulls_first, o)};
	return hwc_keyed_rows_create(
		&(HwcKeyedSpec){.ncolumns = picker->ncolumns,
						.types = picker->types,
						.nkeys = nkeys,
						.keys = keys,
						.key_types = key_types,
						.norder = list_length(plan->order),
						.order = order,
						.reverses_ties = plan->reverses_ties,
						.has_ranges = plan->bounds != NIL,
						.rows_per_key =
							plan->bounds == NIL && plan->others == NIL ? plan->count : 0},
		get_hash_memory_limit());
}

static void
prepare_by_key(void *argument)
{
	HwcPicker *picker = argument;
	HwcKey *keys = palloc(sizeof(HwcKey) * picker->nkeys);
	HwcStorage *key_types = palloc(sizeof(HwcStorage) * picker->nkeys);

	for (int k = 0; k < picker->nkeys; k++)
	{
		const OpExpr *equality = list_nth(picker->plan->equalities, k);

		hwc_key_init_unhashed(&keys[k], equality->opno, equality->inputcollid,
							  exprType(linitial(equality->args)));
		key_types[k] = picker->types[picker->operands[k].column];
	}
	picker->by_key = create_store(picker, picker->nkeys, keys, key_types);
}

static void
prepare_by_owner(void *argument)
{
	HwcPicker *picker = argument;
	HwcKey *key = palloc(sizeof(HwcKey));

	*key = (HwcKey){.kind = HWC_KIND_SIGNED, .length = sizeof(int64)};
	picker->by_owner = create_store(picker, 1, key, NULL);
	picker->batch_look_up = hwc_node_of(
		hwc_input_init_child(picker->node, picker->plan->batch_look_up, picker->eflags));
	hwc_index_scan_serve(picker->batch_look_up, HWC_MATCH_ALL, NULL);
}

static void
evaluate_operand(HwcPicker *picker, const HwcPickerOperand *operand, HwcColumn *column)
{
	int n = picker->end - picker->first;

	if (picker->owners != NULL && operand->parameter >= 0)
	{
		*column = hwc_column_from(picker->owners->columns[operand->parameter], picker->first);
		return;
	}
	*column = (HwcColumn){.values = hwc_scratch_array(&picker->owner_memory, Datum, n),
						  .nulls = hwc_scratch_array(&picker->owner_memory, bool, n)};
	for (int i = 0; i < n; i++)
	{
		Datum value;

		hwc_picker_set_parameters(picker, picker->first + i);
		value = ExecEvalExprSwitchContext(operand->expr, picker->econtext, &column->nulls[i]);
		if (column->nulls[i])
			column->values[i] = (Datum) 0;
		else if (operand->type.by_value)
			column->values[i] = hwc_sign_extend(value, operand->type.length);
		else
			column->values[i] = hwc_value_import(value, operand->type, &picker->owner_memory);
		ResetExprContext(picker->econtext);
	}
	if (n == 1 && !column->nulls[0])
		column->nulls = NULL;
}

static void
evaluate_operands(HwcPicker *picker)
{
	hwc_scratch_reset(&picker->owner_memory);
	for (int o = 0; o < picker->noperands; o++)
		evaluate_operand(picker, &picker->operands[o], &picker->values[o]);
}

static void
finish_store(HwcPicker *picker)
{
	HwcNodeStats *stats = &picker->node->stats;
	HwcKeyedReport report;

	hwc_keyed_rows_finish(picker->store);
	report = hwc_keyed_rows_report(picker->store);
	stats->spills += report.disk_bytes > 0;
	stats->disk_bytes += report.disk_bytes;
	hwc_node_note_memory(picker->node, report.peak_memory);
}

/* Stores the source's rows: all, or those whose codes the Bloom filter may have. */
static void
store_source(HwcPicker *picker, const uint64 *bloom)
{
	hwc_keyed_rows_start(picker->store);
	for (const HwcBatch *batch; (batch = hwc_input_next(&picker->source, true)) != NULL;)
	{
		uint32 hashes[HWC_BATCH_ROWS];
		HwcRowNumber passed[HWC_BATCH_ROWS];
		HwcColumn *columns;
		HwcKeyedBatch keys;
		int n = batch->nrows;

		hwc_scratch_reset(&picker->scratch);
		columns = hwc_scratch_array(&picker->scratch, HwcColumn, picker->nkeys);
		for (int k = 0; k < picker->nkeys; k++)
			columns[k] = batch->columns[picker->operands[k].column];
		keys = hwc_keyed_batch(picker->store, columns, n, &picker->scratch);
		if (bloom != NULL)
		{
			hwc_hash_column(keys.codes, n, 0, true, hashes);
			n = hwc_bloom_select(bloom, BLOOM_WORDS, hashes, hwc_all_rows, n, passed);
		}
		hwc_keyed_rows_add(picker->store, &keys, batch->columns, bloom ? passed : hwc_all_rows, n);
	}
	finish_store(picker);
	hwc_input_rescan(&picker->source);
}

static void
seek_by_key(HwcPicker *picker)
{
	if (picker->by_key == NULL)
		hwc_compile_as(picker->role, prepare_by_key, picker);
	picker->store = picker->by_key;
	evaluate_operands(picker);
	picker->sought = hwc_keyed_batch(picker->store, picker->values, picker->end - picker->first,
									 &picker->owner_memory);
}

static void
keep_rows(HwcPicker *picker)
{
	if (picker->by_owner != NULL)
		hwc_keyed_rows_release(picker->by_owner);
	store_source(picker, NULL);
	picker->is_kept = true;
	picker->node->stats.sums[HWC_PICKER_KEPT_ROWS] += hwc_keyed_rows_report(picker->store).rows;
}

static void
pass_for_owners(HwcPicker *picker)
{
	int64 began = hwc_picker_clock();
	int n = picker->end - picker->first;
	uint64 bloom[BLOOM_WORDS] = {0};
	uint32 hashes[HWC_BATCH_ROWS];

	seek_by_key(picker);
	hwc_hash_column(picker->sought.codes, n, 0, true, hashes);
	hwc_bloom_add(bloom, BLOOM_WORDS, hashes, n);
	store_source(picker, bloom);
	picker->wasted_ns += (double) (hwc_picker_clock() - began);
}

/* The owners' numbers as their keys. */
static HwcKeyedBatch
keys_of_owners(HwcPicker *picker, const HwcRowNumber *owners, int n, HwcScratch *scratch)
{
	HwcColumn *column = hwc_scratch_array(scratch, HwcColumn, 1);

	*column = (HwcColumn){.values = hwc_scratch_array(scratch, Datum, n)};
	for (int i = 0; i < n; i++)
		column->values[i] = owners[i];
	return hwc_keyed_batch(picker->store, column, n, scratch);
}

static void
look_up_batch(HwcPicker *picker)
{
	int n = picker->end - picker->first;
	int64 began;

	if (picker->by_owner == NULL)
		hwc_compile_as(picker->role, prepare_by_owner, picker);
	began = hwc_picker_clock();
	picker->store = picker->by_owner;
	evaluate_operands(picker);
	picker->sought = keys_of_owners(picker, hwc_all_rows + picker->first, n, &picker->owner_memory);

	hwc_keyed_rows_start(picker->store);
	hwc_index_scan_look_up(picker->batch_look_up, picker->owners, picker->first, picker->end,
						   false);
	for (const HwcBatch *batch; (batch = hwc_node_next_batch(picker->batch_look_up, true)) != NULL;)
	{
		HwcRowNumber owners[HWC_BATCH_ROWS];
		HwcKeyedBatch keys;

		hwc_index_scan_owners(picker->batch_look_up, owners);
		hwc_scratch_reset(&picker->scratch);
		keys = keys_of_owners(picker, owners, batch->nrows, &picker->scratch);
		hwc_keyed_rows_add(picker->store, &keys, batch->columns, hwc_all_rows, batch->nrows);
	}
	finish_store(picker);
	picker->wasted_ns += (double) (hwc_picker_clock() - began) - n * picker->search_ns;
}

/* Under SERIALIZABLE, reading more of the table than core would can cause an error. */
static bool
is_time_to_keep(const HwcPicker *picker)
{
	if (picker->plan->table_rows == 0 ||
		(IsolationIsSerializable() && OidIsValid(picker->plan->index)))
		return false;
	return hwc_force ? picker->has_served : picker->wasted_ns >= picker->keeping_ns;
}

void
hwc_picker_choose_way(HwcPicker *picker)
{
	MemoryContext caller = MemoryContextSwitchTo(picker->econtext->ecxt_per_query_memory);
	int n = picker->end - picker->first;
	int way = HWC_PICKED_BY_LOOK_UP;

	if (picker->is_kept || is_time_to_keep(picker))
	{
		way = HWC_PICKED_FROM_KEPT;
		seek_by_key(picker);
		if (!picker->is_kept)
			keep_rows(picker);
	}
	else if (picker->look_up == NULL)
	{
		way = HWC_PICKED_BY_PASS;
		pass_for_owners(picker);
	}
	else if (picker->plan->batch_look_up != NULL && n >= MIN_BATCH_OWNERS)
		look_up_batch(picker);
	else
		picker->store = NULL;
	picker->has_served = true;
	picker->node->stats.sums[way] += n;
	MemoryContextSwitchTo(caller);
}
