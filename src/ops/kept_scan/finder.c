/*
 * finder.c
 *	  Keeps an HwcKeptScan's rows, in memory if they fit, and searches them.
 *
 * In memory there is one copy of the rows, with an index for each arm.  On disk each arm has a
 * copy that is sorted by its equalities, and the rows' numbers merge the arms' results.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "machine/clock.h"
#include "ops/kept_scan/finder.h"
#include "ops/kept_scan/kept_scan.h"
#include "store/keyed/keyed_rows.h"
#include "store/search/search.h"

/*
 * Putting all matches of an inequality in order is wasted on a reader that stops at the first.  So
 * a lazy search asks for a few candidates, and then again for so many times more.
 */
#define FIRST_CANDIDATES 16
#define CANDIDATES_GROWTH 4

/* A batch of rows that were copied from the disk ends early if they are wide. */
#define MAX_COPIED_BYTES ((Size) 256 << 10)

typedef struct Operand
{
	ExprState *expr;
	HwcStorage type;
	Datum value;
	bool isnull;
} Operand;

typedef struct DiskArm
{
	HwcKeyedRows *rows;
	int nkeys;
	HwcSearchTerm **terms; /* the equalities */
	HwcColumn *keys;
	HwcKeyedBatch sought;
	char *head; /* the search's next row */
} DiskArm;

struct HwcFinder
{
	HwcNode *node;
	int ncolumns;
	HwcStorage *types; /* and then that of a row's number */
	List *arms;		   /* of Lists of HwcSearchTerms */
	int64 nrows;

	int noperands;
	Operand *operands;
	HwcColumn *probe; /* a column of one row for each operand */
	HwcScratch probe_memory;

	HwcKeptRows kept;
	HwcSearch *search;
	uint32 asked;  /* for so many candidates */
	uint32 listed; /* of those */
	uint32 unseen; /* the first row that has not been returned or passed */

	bool is_on_disk;
	DiskArm *disk_arms; /* made on demand */
	HwcScratch copies;
};

static HwcSearchTerm *
add_term(HwcFinder *finder, const OpExpr *comparison)
{
	bool probe_is_left = !IsA(linitial(comparison->args), Var);
	Expr *source = list_nth(comparison->args, !probe_is_left);
	const Var *column = list_nth(comparison->args, probe_is_left);
	HwcSearchTerm *term = palloc(sizeof(HwcSearchTerm));
	Operand *operand = &finder->operands[finder->noperands];

	*operand = (Operand){.expr = ExecInitExpr(source, NULL),
						 .type = hwc_storage_of(exprType((Node *) source))};
	finder->probe[finder->noperands] = (HwcColumn){.values = &operand->value};
	*term = (HwcSearchTerm){.opno = comparison->opno,
							.collation = comparison->inputcollid,
							.kept_column = column->varattno - 1,
							.probe_column = finder->noperands++,
							.probe_is_left = probe_is_left};
	return term;
}

HwcFinder *
hwc_finder_create(HwcNode *node)
{
	HwcFinder *finder = palloc0(sizeof(HwcFinder));
	TupleDesc desc = ExecGetResultType(outerPlanState(node));
	int nterms = 0;
	ListCell *arm;
	ListCell *comparison;

	finder->node = node;
	finder->ncolumns = desc->natts;
	finder->types = palloc(sizeof(HwcStorage) * (desc->natts + 1));
	for (int c = 0; c <= desc->natts; c++)
		finder->types[c] =
			hwc_storage_of(c < desc->natts ? TupleDescAttr(desc, c)->atttypid : INT8OID);

	foreach(arm, hwc_kept_scan_plan(node)->arms)
		nterms += list_length(lfirst(arm));
	finder->operands = palloc(sizeof(Operand) * nterms);
	finder->probe = palloc(sizeof(HwcColumn) * nterms);
	foreach(arm, hwc_kept_scan_plan(node)->arms)
	{
		List *terms = NIL;

		foreach(comparison, (List *) lfirst(arm))
			terms = lappend(terms, add_term(finder, lfirst(comparison)));
		finder->arms = lappend(finder->arms, terms);
	}

	hwc_kept_init(&finder->kept, finder->types, finder->ncolumns);
	finder->search = hwc_search_create(finder->arms, HWC_SEARCH_AS_KEPT);
	hwc_scratch_init(&finder->probe_memory);
	hwc_scratch_init(&finder->copies);
	return finder;
}

void
hwc_finder_clear(HwcFinder *finder)
{
	hwc_kept_clear(&finder->kept);
	hwc_search_clear(finder->search);
	for (int a = 0; finder->is_on_disk && a < list_length(finder->arms); a++)
		hwc_keyed_rows_release(finder->disk_arms[a].rows);
	finder->is_on_disk = false;
	finder->nrows = 0;
}

static HwcKeeping
keep_in_memory(HwcFinder *finder, HwcInput *source, int64 deadline)
{
	HwcKeptRows *kept = &finder->kept;

	for (const HwcBatch *batch; (batch = hwc_input_next(source, true)) != NULL;)
	{
		Size bytes;

		hwc_kept_append(kept, batch->columns, hwc_all_rows, batch->nrows);
		bytes = hwc_kept_memory(kept) + hwc_search_memory(finder->search, kept->count);
		if (bytes > get_hash_memory_limit() || kept->count >= HWC_MAX_KEPT_ROWS)
			return HWC_KEEPING_TOO_LARGE;
		if (hwc_now() > deadline)
			return HWC_KEEPING_TOO_SLOW;
		hwc_node_note_memory(finder->node, bytes);
	}
	hwc_search_build(finder->search, kept);
	finder->nrows = kept->count;
	return HWC_KEPT_IN_MEMORY;
}

/* Returns false if the arm has no equality by which rows can be found on disk. */
static bool
init_disk_arm(HwcFinder *finder, DiskArm *arm, List *terms)
{
	int narms = list_length(finder->arms);
	TupleDesc desc = ExecGetResultType(outerPlanState(finder->node));
	HwcKey *keys = palloc(sizeof(HwcKey) * list_length(terms));
	HwcStorage *key_types = palloc(sizeof(HwcStorage) * list_length(terms));
	ListCell *cell;

	*arm = (DiskArm){.terms = palloc(sizeof(HwcSearchTerm *) * list_length(terms)),
					 .keys = palloc(sizeof(HwcColumn) * list_length(terms))};
	foreach(cell, terms)
	{
		HwcSearchTerm *term = lfirst(cell);

		if (!hwc_keyed_rows_accept(hwc_equality_kind(get_opcode(term->opno), term->collation)))
			continue;
		hwc_key_init_unhashed(&keys[arm->nkeys], term->opno, term->collation,
							  TupleDescAttr(desc, term->kept_column)->atttypid);
		key_types[arm->nkeys] = finder->types[term->kept_column];
		arm->terms[arm->nkeys++] = term;
	}
	if (arm->nkeys == 0)
		return false;
	arm->rows = hwc_keyed_rows_create(&(HwcKeyedSpec){.ncolumns = finder->ncolumns + (narms > 1),
													  .types = finder->types,
													  .nkeys = arm->nkeys,
													  .keys = keys,
													  .key_types = key_types},
									  get_hash_memory_limit() / narms);
	return true;
}

static bool
prepare_disk(HwcFinder *finder)
{
	DiskArm *arms = finder->disk_arms;
	ListCell *cell;

	if (arms != NULL)
		return true;
	arms = palloc(sizeof(DiskArm) * list_length(finder->arms));
	foreach(cell, finder->arms)
		if (!init_disk_arm(finder, &arms[foreach_current_index(cell)], lfirst(cell)))
			return false;
	finder->disk_arms = arms;
	return true;
}

static void
add_to_disk(HwcFinder *finder, const HwcBatch *batch)
{
	HwcScratch *scratch = &finder->copies;
	HwcColumn *columns;
	Datum numbers[HWC_BATCH_ROWS];

	hwc_scratch_reset(scratch);
	columns = hwc_scratch_array(scratch, HwcColumn, finder->ncolumns + 1);
	memcpy(columns, batch->columns, sizeof(HwcColumn) * finder->ncolumns);
	columns[finder->ncolumns] = (HwcColumn){.values = numbers};
	for (int i = 0; i < batch->nrows; i++)
		numbers[i] = Int64GetDatum(finder->nrows++);

	for (int a = 0; a < list_length(finder->arms); a++)
	{
		DiskArm *arm = &finder->disk_arms[a];
		HwcKeyedBatch keys;

		for (int k = 0; k < arm->nkeys; k++)
			arm->keys[k] = columns[arm->terms[k]->kept_column];
		keys = hwc_keyed_batch(arm->rows, arm->keys, batch->nrows, scratch);
		hwc_keyed_rows_add(arm->rows, &keys, columns, hwc_all_rows, batch->nrows);
	}
}

static HwcKeeping
keep_on_disk(HwcFinder *finder, HwcInput *source, int64 deadline)
{
	HwcNodeStats *stats = &finder->node->stats;
	Size memory = 0;

	finder->is_on_disk = true;
	for (int a = 0; a < list_length(finder->arms); a++)
		hwc_keyed_rows_start(finder->disk_arms[a].rows);
	for (const HwcBatch *batch; (batch = hwc_input_next(source, true)) != NULL;)
	{
		add_to_disk(finder, batch);
		if (hwc_now() > deadline)
			return HWC_KEEPING_TOO_SLOW;
	}
	for (int a = 0; a < list_length(finder->arms); a++)
	{
		HwcKeyedReport report;

		hwc_keyed_rows_finish(finder->disk_arms[a].rows);
		report = hwc_keyed_rows_report(finder->disk_arms[a].rows);
		stats->spills += report.disk_bytes > 0;
		stats->disk_bytes += report.disk_bytes;
		memory += report.peak_memory;
	}
	hwc_node_note_memory(finder->node, memory);
	return HWC_KEPT_ON_DISK;
}

HwcKeeping
hwc_finder_keep(HwcFinder *finder, HwcInput *source, int64 deadline)
{
	HwcKeeping outcome = keep_in_memory(finder, source, deadline);

	/* Reading the first rows again is cheaper than holding them twice. */
	if (outcome == HWC_KEEPING_TOO_LARGE && prepare_disk(finder))
	{
		hwc_finder_clear(finder);
		hwc_input_rescan(source);
		outcome = keep_on_disk(finder, source, deadline);
	}
	if (outcome != HWC_KEPT_IN_MEMORY && outcome != HWC_KEPT_ON_DISK)
		hwc_finder_clear(finder);
	return outcome;
}

int64
hwc_finder_rows(const HwcFinder *finder)
{
	return finder->nrows;
}

static void
evaluate_operands(HwcFinder *finder)
{
	ExprContext *econtext = finder->node->css.ss.ps.ps_ExprContext;

	if (finder->probe_memory.used > 0)
		hwc_scratch_reset(&finder->probe_memory);
	for (int o = 0; o < finder->noperands; o++)
	{
		Operand *operand = &finder->operands[o];
		Datum value = ExecEvalExprSwitchContext(operand->expr, econtext, &operand->isnull);

		finder->probe[o].nulls = operand->isnull ? &operand->isnull : NULL;
		if (operand->isnull)
			operand->value = (Datum) 0;
		else if (operand->type.by_value)
			operand->value = hwc_sign_extend(value, operand->type.length);
		else
			operand->value = hwc_value_import(value, operand->type, &finder->probe_memory);
	}
}

static void
seek_on_disk(HwcFinder *finder, DiskArm *arm)
{
	for (int k = 0; k < arm->nkeys; k++)
		arm->keys[k] = finder->probe[arm->terms[k]->probe_column];
	arm->sought = hwc_keyed_batch(arm->rows, arm->keys, 1, &finder->probe_memory);
	hwc_keyed_rows_seek(arm->rows, &arm->sought, 0, HWC_WHOLE_RANGE);
	arm->head = hwc_keyed_rows_next(arm->rows);
}

static void
ask_for_candidates(HwcFinder *finder, uint64 count)
{
	finder->asked = (uint32) Min(count, PG_UINT32_MAX);
	finder->listed = 0;
	hwc_search_restart(finder->search, hwc_all_rows, 1, finder->asked);
}

void
hwc_finder_seek(HwcFinder *finder, bool eager)
{
	/* Without a row to compare them with, core would not evaluate the operands. */
	if (finder->nrows == 0)
		return;
	evaluate_operands(finder);
	for (int a = 0; finder->is_on_disk && a < list_length(finder->arms); a++)
		seek_on_disk(finder, &finder->disk_arms[a]);
	if (finder->is_on_disk)
		return;
	hwc_search_probe(finder->search, finder->probe, 1);
	ask_for_candidates(finder, eager ? PG_UINT32_MAX : FIRST_CANDIDATES);
	finder->unseen = 0;
}

static int
next_in_memory(HwcFinder *finder, int most, char **rows)
{
	HwcRowNumber probes[HWC_BATCH_ROWS];
	uint32 numbers[HWC_BATCH_ROWS];
	int n = 0;

	while (n == 0)
	{
		int listed = hwc_search_next(finder->search, most, probes, numbers);

		if (listed == 0 && finder->listed < finder->asked)
			return 0;
		CHECK_FOR_INTERRUPTS();
		finder->listed += listed;
		if (listed == 0)
			ask_for_candidates(finder, (uint64) finder->asked * CANDIDATES_GROWTH);
		for (int i = 0; i < listed; i++)
			if (numbers[i] >= finder->unseen)
			{
				rows[n++] = finder->kept.rows[numbers[i]];
				finder->unseen = numbers[i] + 1;
			}
	}
	return n;
}

static int64
number_of_head(const HwcFinder *finder, const DiskArm *arm)
{
	bool isnull;

	if (arm->head == NULL)
		return PG_INT64_MAX;
	if (list_length(finder->arms) == 1)
		return 0;
	return DatumGetInt64(
		hwc_row_value(hwc_keyed_rows_layout(arm->rows), finder->ncolumns, arm->head, &isnull));
}

/* The earliest of the arms' next rows, or NULL.  Every arm that has it moves on. */
static char *
next_on_disk(HwcFinder *finder, const HwcRowLayout **layout)
{
	int64 earliest = PG_INT64_MAX;
	char *row = NULL;

	for (int a = 0; a < list_length(finder->arms); a++)
		earliest = Min(earliest, number_of_head(finder, &finder->disk_arms[a]));
	for (int a = 0; earliest < PG_INT64_MAX && a < list_length(finder->arms); a++)
	{
		DiskArm *arm = &finder->disk_arms[a];

		if (number_of_head(finder, arm) != earliest)
			continue;
		if (row == NULL)
		{
			row = hwc_keyed_rows_hold(arm->rows, arm->head, &finder->copies);
			*layout = hwc_keyed_rows_layout(arm->rows);
		}
		arm->head = hwc_keyed_rows_next(arm->rows);
	}
	return row;
}

int
hwc_finder_next(HwcFinder *finder, int most, char **rows, const HwcRowLayout **layout)
{
	int n = 0;

	*layout = &finder->kept.layout;
	if (finder->nrows == 0)
		return 0;
	if (!finder->is_on_disk)
		return next_in_memory(finder, most, rows);

	/* Each arm has a layout of its own. */
	if (list_length(finder->arms) > 1)
		most = 1;
	hwc_scratch_reset(&finder->copies);
	while (n < most && finder->copies.used < MAX_COPIED_BYTES &&
		   (rows[n] = next_on_disk(finder, layout)) != NULL)
		n++;
	return n;
}
