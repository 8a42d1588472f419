/*
 * ways.c
 *	  Chooses how a picker serves its owners, and fills the store that they search.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "kernel/hash.h"
#include "machine/figures.h"
#include "ops/index_scan/index_scan.h"
#include "ops/lateral/state.h"
#include "settings.h"
#include "store/keyed/cutoffs.h"

/* For fewer owners, core's look-ups are done before a batch has been set up. */
#define MIN_BATCH_OWNERS 4

/* So many look-ups in batches tell what one costs. */
#define MIN_TIMED_OWNERS 256

/* Their Bloom filter should stay in the processor's cache. */
#define MAX_ANNOUNCED (1 << 17)

/* A sparse Bloom filter pays, since most of the table's rows are to fail it. */
#define OWNERS_PER_BLOOM_WORD 2

/* Sorting a row takes about as long as reading so many in a pass. */
#define SCANNED_PER_SORTED 16

/* The cutoffs of a pass get this part of the memory. */
#define CUTOFFS_SHARE 8

/* Some rows of a batch of the source. */
typedef struct SourceRows
{
	const HwcBatch *batch;
	HwcKeyedBatch keys;
	int n;
	HwcRowNumber selection[HWC_BATCH_ROWS];
} SourceRows;

static Size
store_memory(void)
{
	Size limit = get_hash_memory_limit();

	return limit - limit / HWC_ANNOUNCED_SHARE - limit / CUTOFFS_SHARE;
}

/* How many of a key's first rows can be picked at all; 0 if any can. */
static int64
rows_per_key(const HwcPickerPlan *plan)
{
	return plan->bounds == NIL && plan->others == NIL ? plan->count : 0;
}

void
hwc_picker_init_ways(HwcPicker *picker)
{
	const HwcPickerPlan *plan = picker->plan;
	int width = picker->source.child->plan->plan_width;
	double owners = hwc_picker_rows_in_memory(width) / (double) plan->count;
	Bitmapset *flat = plan->order ? bms_make_singleton(linitial_int(plan->order)) : NULL;

	picker->keeping_ns = hwc_picker_keeping_ns(plan->table_rows, width);
	picker->search_ns = hwc_picker_search_ns(plan->table_rows, width);
	picker->pass_ns = plan->table_rows * hwc_figures()->values[HWC_FIG_SCAN_ROW];
	picker->most_announced = (int) Max(HWC_BATCH_ROWS, Min(owners, MAX_ANNOUNCED));

	/* A pass then decodes the other columns only for the rows that it stores. */
	for (int k = 0; k < picker->nkeys; k++)
		flat = bms_add_member(flat, picker->operands[k].column);
	hwc_stage_keep_forms(&picker->source.stage, flat);
}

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
	return hwc_keyed_rows_create(&(HwcKeyedSpec){.ncolumns = picker->ncolumns,
												 .types = picker->types,
												 .nkeys = nkeys,
												 .keys = keys,
												 .key_types = key_types,
												 .norder = list_length(plan->order),
												 .order = order,
												 .reverses_ties = plan->reverses_ties,
												 .has_ranges = plan->bounds != NIL,
												 .rows_per_key = rows_per_key(plan)},
								 store_memory());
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

/* Reads the source's next batch, and lists its rows: all, or those that the Bloom filter passes. */
static bool
read_source(HwcPicker *picker, const uint64 *bloom, SourceRows *rows)
{
	HwcColumn *columns;
	uint32 hashes[HWC_BATCH_ROWS];

	if ((rows->batch = hwc_input_next(&picker->source, true)) == NULL)
	{
		hwc_input_rescan(&picker->source);
		return false;
	}
	hwc_scratch_reset(&picker->scratch);
	columns = hwc_scratch_array(&picker->scratch, HwcColumn, picker->nkeys);
	for (int k = 0; k < picker->nkeys; k++)
		columns[k] = rows->batch->columns[picker->operands[k].column];
	rows->n = rows->batch->nrows;
	rows->keys = hwc_keyed_batch(picker->store, columns, rows->n, &picker->scratch);
	if (bloom == NULL)
	{
		memcpy(rows->selection, hwc_all_rows, sizeof(hwc_all_rows));
		return true;
	}
	hwc_hash_column(rows->keys.codes, rows->n, 0, true, hashes);
	rows->n = hwc_bloom_select(bloom, picker->bloom_words, hashes, hwc_all_rows, rows->n,
							   rows->selection);
	return true;
}

static const HwcColumn *
leading_column(const HwcPicker *picker, const SourceRows *rows)
{
	return &rows->batch->columns[linitial_int(picker->plan->order)];
}

/* A NULL has the code of some value, whose cutoff it must not move.  Returns the rows left. */
static int
drop_null_keys(const HwcPicker *picker, SourceRows *rows)
{
	for (int k = 0; k < picker->nkeys; k++)
	{
		const bool *nulls = rows->keys.keys[k].nulls;
		int n = 0;

		if (nulls == NULL)
			continue;
		for (int i = 0; i < rows->n; i++)
			if (!nulls[rows->selection[i]])
				rows->selection[n++] = rows->selection[i];
		rows->n = n;
	}
	return rows->n;
}

/*
 * Where most of a key's rows will not be among its first, a further pass costs less than sorting.
 */
static HwcKeyCutoffs *
find_cutoffs(HwcPicker *picker)
{
	const HwcPickerPlan *plan = picker->plan;
	HwcOrdering ordering = hwc_ordering(get_opcode(linitial_oid(plan->operators)), InvalidOid);
	double spared = picker->nannounced * (picker->rows_per_owner - (double) plan->count);
	HwcKeyCutoffs *cutoffs;
	SourceRows rows;

	if (rows_per_key(plan) == 0 || plan->count > HWC_MAX_CUTOFF_ROWS ||
		ordering.kind != HWC_KIND_SIGNED || !picker->sought.codes_decide ||
		(spared * SCANNED_PER_SORTED < plan->table_rows && !hwc_force))
		return NULL;
	cutoffs = hwc_key_cutoffs_create((int) plan->count, ordering.descending, picker->nannounced,
									 get_hash_memory_limit() / CUTOFFS_SHARE);
	while (read_source(picker, picker->bloom, &rows))
		if (rows.keys.codes_decide)
			hwc_key_cutoffs_count(cutoffs, rows.keys.codes, leading_column(picker, &rows),
								  rows.selection, drop_null_keys(picker, &rows));
	return cutoffs;
}

/* Returns how many rows the Bloom filter has passed.  It and the cutoffs are optional. */
static double
store_source(HwcPicker *picker, const uint64 *bloom, const HwcKeyCutoffs *cutoffs)
{
	double passed = 0;
	SourceRows rows;

	if (picker->by_owner != NULL)
		hwc_keyed_rows_release(picker->by_owner);
	hwc_keyed_rows_start(picker->store);
	while (read_source(picker, bloom, &rows))
	{
		passed += rows.n;
		if (cutoffs != NULL && rows.keys.codes_decide)
			rows.n = hwc_key_cutoffs_select(cutoffs, rows.keys.codes, leading_column(picker, &rows),
											rows.selection, rows.n);
		hwc_keyed_rows_add(picker->store, &rows.keys, rows.batch->columns, rows.selection, rows.n);
	}
	finish_store(picker);
	return passed;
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
	store_source(picker, NULL, NULL);
	picker->is_kept = true;
	picker->node->stats.sums[HWC_PICKER_KEPT_ROWS] += hwc_keyed_rows_report(picker->store).rows;
}

static void
begin_announcing(HwcPicker *picker, int most)
{
	if (picker->bloom == NULL)
		picker->bloom =
			MemoryContextAlloc(picker->econtext->ecxt_per_query_memory,
							   sizeof(uint64) * picker->most_announced / OWNERS_PER_BLOOM_WORD);
	picker->bloom_words = most / OWNERS_PER_BLOOM_WORD;
	memset(picker->bloom, 0, sizeof(uint64) * picker->bloom_words);
	picker->nannounced = 0;
}

static void
announce_current_owners(HwcPicker *picker)
{
	int n = picker->end - picker->first;
	uint32 hashes[HWC_BATCH_ROWS];

	seek_by_key(picker);
	hwc_hash_column(picker->sought.codes, n, 0, true, hashes);
	hwc_bloom_add(picker->bloom, picker->bloom_words, hashes, n);
	picker->nannounced += n;
}

static void
pass_for_announced(HwcPicker *picker)
{
	int64 began = hwc_picker_clock();
	HwcKeyCutoffs *cutoffs = find_cutoffs(picker);

	picker->rows_per_owner = store_source(picker, picker->bloom, cutoffs) / picker->nannounced;
	if (cutoffs != NULL)
		pfree(cutoffs);
	picker->pass_ns = (double) (hwc_picker_clock() - began);
	picker->wasted_ns += picker->pass_ns - picker->nannounced * picker->search_ns;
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
	double ns;

	if (picker->by_owner == NULL)
		hwc_compile_as(picker->role, prepare_by_owner, picker);
	if (picker->by_key != NULL)
		hwc_keyed_rows_release(picker->by_key);
	began = hwc_picker_clock();
	picker->store = picker->by_owner;
	evaluate_operands(picker);
	picker->sought = keys_of_owners(picker, hwc_all_rows + picker->first, n, &picker->owner_memory);

	hwc_keyed_rows_start(picker->store);
	picker->rows_per_owner = 0;
	hwc_index_scan_look_up(picker->batch_look_up, picker->owners, picker->first, picker->end,
						   false);
	for (const HwcBatch *batch; (batch = hwc_node_next_batch(picker->batch_look_up, true)) != NULL;)
	{
		HwcRowNumber owners[HWC_BATCH_ROWS];
		HwcKeyedBatch keys;

		picker->rows_per_owner += (double) batch->nrows / n;
		hwc_index_scan_owners(picker->batch_look_up, owners);
		hwc_scratch_reset(&picker->scratch);
		keys = keys_of_owners(picker, owners, batch->nrows, &picker->scratch);
		hwc_keyed_rows_add(picker->store, &keys, batch->columns, hwc_all_rows, batch->nrows);
	}
	finish_store(picker);

	ns = (double) (hwc_picker_clock() - began);
	picker->batch_ns += ns;
	picker->batch_owners += n;
	picker->wasted_ns += ns - n * picker->search_ns;
}

/* Under SERIALIZABLE, reading more of the table than core would can cause an error. */
static bool
may_read_table(const HwcPicker *picker)
{
	return picker->plan->table_rows > 0 &&
		   !(IsolationIsSerializable() && OidIsValid(picker->plan->index));
}

static bool
is_time_to_keep(const HwcPicker *picker)
{
	return may_read_table(picker) &&
		   (hwc_force ? picker->has_served : picker->wasted_ns >= picker->keeping_ns);
}

static bool
pass_pays_for(const HwcPicker *picker, int nowners)
{
	return picker->look_up == NULL ||
		   (picker->batch_owners >= MIN_TIMED_OWNERS &&
			nowners * picker->batch_ns / (double) picker->batch_owners > picker->pass_ns);
}

bool
hwc_picker_wants_owners(HwcPicker *picker, bool eager)
{
	picker->has_announced_rows = false;
	if (!eager || picker->is_kept || picker->nkeys == 0 || !may_read_table(picker) ||
		is_time_to_keep(picker) || !pass_pays_for(picker, picker->most_announced))
		return false;
	begin_announcing(picker, picker->most_announced);
	return true;
}

bool
hwc_picker_announce(HwcPicker *picker, const HwcBatch *owners)
{
	MemoryContext caller = MemoryContextSwitchTo(picker->econtext->ecxt_per_query_memory);

	picker->owners = owners;
	picker->first = 0;
	picker->owner = picker->end = owners->nrows;
	announce_current_owners(picker);
	MemoryContextSwitchTo(caller);
	return picker->nannounced < picker->most_announced;
}

void
hwc_picker_settle(HwcPicker *picker)
{
	MemoryContext caller = MemoryContextSwitchTo(picker->econtext->ecxt_per_query_memory);

	picker->has_announced_rows =
		picker->nannounced > 0 && pass_pays_for(picker, picker->nannounced);
	if (picker->has_announced_rows)
		pass_for_announced(picker);
	MemoryContextSwitchTo(caller);
}

void
hwc_picker_choose_way(HwcPicker *picker)
{
	MemoryContext caller = MemoryContextSwitchTo(picker->econtext->ecxt_per_query_memory);
	int n = picker->end - picker->first;
	int way = HWC_PICKED_BY_LOOK_UP;

	if (picker->has_announced_rows)
	{
		way = HWC_PICKED_BY_PASS;
		seek_by_key(picker);
	}
	else if (picker->is_kept || is_time_to_keep(picker))
	{
		way = HWC_PICKED_FROM_KEPT;
		seek_by_key(picker);
		if (!picker->is_kept)
			keep_rows(picker);
	}
	else if (picker->look_up == NULL)
	{
		way = HWC_PICKED_BY_PASS;
		begin_announcing(picker, HWC_BATCH_ROWS);
		announce_current_owners(picker);
		pass_for_announced(picker);
	}
	else if (picker->plan->batch_look_up != NULL && n >= MIN_BATCH_OWNERS)
		look_up_batch(picker);
	else
		picker->store = NULL;
	picker->has_served = true;
	picker->node->stats.sums[way] += n;
	MemoryContextSwitchTo(caller);
}
