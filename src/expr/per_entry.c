/*
 * per_entry.c
 *	  Evaluates an expression on one column once for each distinct value.
 *
 * Each value has a slot: that of its dictionary entry, or for an integer its place in a window.
 * The expression is evaluated only on the first row that reaches a slot, so it never sees an entry
 * that core would not have shown it.  Its results form a dictionary of their own, which grows, and
 * lasts as long as the column's.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "expr/tree.h"

/* For fewer rows than this, looking for equal ones is not worth it. */
#define MIN_ROWS 8

/* Enough for an enum, or for the dates of twenty years. */
#define WINDOW_VALUES 8192

/* A new window waits for so many rows, at first and after integers have strayed from the last. */
#define ROWS_BEFORE_WINDOW 1024
#define ROWS_BETWEEN_WINDOWS (16 * WINDOW_VALUES)

/* The slot of a NULL.  The others follow. */
#define NULL_SLOT 0

/* What a slot holds */
#define UNSEEN 0
#define NULL_RESULT 1
#define FIRST_RESULT 2 /* plus the result's code */

#define MAX_SLOTS (PG_UINT16_MAX - FIRST_RESULT)

/* In place of a dictionary's id */
#define WINDOW_ID 0

typedef struct HwcEntryResults
{
	uint64 source; /* the id of the column's dictionary */
	uint64 scan;
	int64 rows_to_wait; /* before there are slots */

	int nslots;
	uint16 *slots;
	int64 window_start;
	HwcDictionary results;

	MemoryContext memory; /* of the slots and the results; made on demand */
	Size bytes;
	uint64 pass; /* the latest whose columns may point there */
} HwcEntryResults;

static void *
keep(HwcEntryResults *known, HwcProgram *program, Size size)
{
	void *memory = MemoryContextAlloc(known->memory, size);

	program->kept_bytes += known->memory->mem_allocated - known->bytes;
	known->bytes = known->memory->mem_allocated;
	return memory;
}

static void
give_up_slots(HwcEntryResults *known, int64 rows_to_wait)
{
	known->nslots = 0;
	known->rows_to_wait = rows_to_wait;
}

static bool
make_slots(HwcEntryResults *known, HwcProgram *program, int nslots)
{
	if (known->memory)
		MemoryContextReset(known->memory);
	program->kept_bytes -= known->bytes;
	known->bytes = 0;
	if (nslots > MAX_SLOTS ||
		!hwc_program_may_keep(program, (sizeof(uint16) + sizeof(Datum)) * nslots))
	{
		give_up_slots(known, PG_INT64_MAX);
		return false;
	}
	if (known->memory == NULL)
		known->memory = AllocSetContextCreate(GetMemoryChunkContext(known), "hwc entry results",
											  ALLOCSET_SMALL_SIZES);
	known->nslots = nslots;
	known->slots =
		memset(keep(known, program, sizeof(uint16) * nslots), UNSEEN, sizeof(uint16) * nslots);
	known->results = (HwcDictionary){.id = hwc_dictionary_id(),
									 .entries = keep(known, program, sizeof(Datum) * nslots)};
	return true;
}

/* Slots are made once as many rows have come as the dictionary has entries.  NULL until then. */
static HwcEntryResults *
results_for(HwcExpr *expr, const HwcColumn *column, const HwcEval *eval)
{
	HwcProgram *program = eval->program;
	HwcEntryResults *known = expr->entry_results;
	const HwcDictionary *dictionary = column->dictionary;
	uint64 source = dictionary ? dictionary->id : WINDOW_ID;
	int nslots = 1 + (dictionary ? dictionary->count : WINDOW_VALUES);
	int first = 0;

	if (known == NULL || known->source != source || known->scan != program->scan)
	{
		if (known == NULL)
			known = expr->entry_results =
				MemoryContextAllocZero(GetMemoryChunkContext(expr), sizeof(HwcEntryResults));
		known->source = source;
		known->scan = program->scan;
		give_up_slots(known, dictionary ? dictionary->count : ROWS_BEFORE_WINDOW);
	}
	if (known->nslots >= nslots)
		return known;
	if (known->nslots > 0)
		give_up_slots(known, nslots);
	if ((known->rows_to_wait -= eval->n) > 0 || known->pass == program->pass.number)
		return NULL;

	while (first < eval->n - 1 && hwc_is_null(column, eval->rows[first]))
		first++;
	if (dictionary == NULL)
		known->window_start = (int64) (column->values[eval->rows[first]] - WINDOW_VALUES / 2);
	return make_slots(known, program, nslots) ? known : NULL;
}

/* Finds the slot of each row.  Returns false if an integer is outside the window. */
static bool
find_slots(const HwcEntryResults *known, const HwcColumn *column, const HwcEval *eval,
		   uint16 *restrict slots)
{
	HwcColumn rows = hwc_column_gather(column, eval->rows, eval->n, eval->scratch);
	const uint8 *nulls = (const uint8 *) rows.nulls;
	uint64 start = known->window_start;
	uint64 all_bits = 0;
	int n = eval->n;

	if (rows.dictionary)
		for (int i = 0; i < n; i++)
			slots[i] = 1 + rows.codes[i];
	else
		for (int i = 0; i < n; i++)
		{
			uint64 distance = nulls && nulls[i] ? 0 : rows.values[i] - start;

			all_bits |= distance;
			slots[i] = 1 + distance;
		}
	for (int i = 0; nulls && i < n; i++)
		slots[i] = nulls[i] ? NULL_SLOT : slots[i];
	return all_bits < WINDOW_VALUES;
}

/* Gives the first n results to their slots.  Returns false if there is no room for them. */
static bool
add_results(const HwcExpr *expr, HwcProgram *program, const HwcColumn *column, const uint16 *slots,
			int n)
{
	HwcEntryResults *known = expr->entry_results;
	Datum *entries = unconstify(Datum *, known->results.entries);

	for (int i = 0; i < n; i++)
	{
		Datum value = column->values[i];

		if (hwc_is_null(column, i))
		{
			known->slots[slots[i]] = NULL_RESULT;
			continue;
		}
		if (!expr->type.by_value)
		{
			Size size = hwc_value_size(value, expr->type);

			if (!hwc_program_may_keep(program, size))
				return false;
			value =
				PointerGetDatum(memcpy(keep(known, program, size), DatumGetPointer(value), size));
		}
		known->slots[slots[i]] = FIRST_RESULT + known->results.count;
		entries[known->results.count++] = value;
	}
	return true;
}

/* Evaluates the expression on the first row of each slot that has no result yet. */
static HwcEntryOutcome
fill_slots(HwcExpr *expr, const HwcEval *eval, const uint16 *slots)
{
	HwcEntryResults *known = expr->entry_results;
	HwcRowNumber *rows = hwc_scratch_array(eval->scratch, HwcRowNumber, eval->n);
	uint16 *unseen = hwc_scratch_array(eval->scratch, uint16, eval->n);
	HwcEval distinct;
	HwcColumn column;
	int n = 0;

	/* A slot is marked for a moment, so that it is listed only once. */
	for (int i = 0; i < eval->n; i++)
		if (known->slots[slots[i]] == UNSEEN)
		{
			known->slots[slots[i]] = NULL_RESULT;
			rows[n] = eval->rows[i];
			unseen[n++] = slots[i];
		}
	for (int i = 0; i < n; i++)
		known->slots[unseen[i]] = UNSEEN;

	distinct = hwc_eval_select(eval, rows, n);
	distinct.rows_differ = true;
	if (!expr->evaluate(expr, &distinct, &column))
		return HWC_ENTRIES_FAILED;
	hwc_column_flatten(&column, n, eval->scratch);
	if (add_results(expr, eval->program, &column, unseen, hwc_eval_rows_done(&distinct)))
		return HWC_ENTRIES_USED;
	give_up_slots(known, PG_INT64_MAX);
	return HWC_ENTRIES_UNUSED;
}

/* Returns the least of what the slots hold. */
static int
read_slots(const uint16 *held, const uint16 *slots, int n, uint16 *restrict contents)
{
	uint16 least = PG_UINT16_MAX;

#pragma GCC unroll 4
	for (int i = 0; i < n; i++)
		contents[i] = held[slots[i]];
	for (int i = 0; i < n; i++)
		least = Min(least, contents[i]);
	return least;
}

/* Turns what the rows' slots hold into codes.  Slots that a cut has left unseen give NULL. */
static HwcColumn
column_of_results(const HwcEntryResults *known, uint16 *codes, bool has_nulls, const HwcEval *eval)
{
	int n = eval->n;
	bool *nulls = has_nulls ? hwc_scratch_array(eval->scratch, bool, n) : NULL;

	if (known->results.count == 0)
		return hwc_column_repeat((Datum) 0, true, n, eval->scratch);
	for (int i = 0; nulls && i < n; i++)
		nulls[i] = codes[i] < FIRST_RESULT;
	for (int i = 0; i < n; i++)
		codes[i] = Max(codes[i], FIRST_RESULT) - FIRST_RESULT;
	return (HwcColumn){.dictionary = &known->results, .codes = codes, .nulls = nulls};
}

HwcEntryOutcome
hwc_expr_per_entry(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	const HwcColumn *column = hwc_expr_column_in(expr->subject, eval->batch);
	HwcEntryResults *known;
	uint16 *slots;
	uint16 *contents;
	int least;

	/* Kernels on integers are faster than a look-up. */
	if (column == NULL || eval->n < MIN_ROWS || eval->rows_differ ||
		!(column->dictionary || (expr->subject->type.by_value && !expr->can_speculate)) ||
		(known = results_for(expr, column, eval)) == NULL)
		return HWC_ENTRIES_UNUSED;

	slots = hwc_scratch_array(eval->scratch, uint16, eval->n);
	if (!find_slots(known, column, eval, slots))
	{
		give_up_slots(known, ROWS_BETWEEN_WINDOWS);
		return HWC_ENTRIES_UNUSED;
	}
	known->pass = eval->program->pass.number;
	contents = hwc_scratch_array(eval->scratch, uint16, eval->n);
	if ((least = read_slots(known->slots, slots, eval->n, contents)) == UNSEEN)
	{
		HwcEntryOutcome outcome = fill_slots(expr, eval, slots);

		if (outcome != HWC_ENTRIES_USED)
			return outcome;
		least = read_slots(known->slots, slots, eval->n, contents);
	}
	*result = column_of_results(known, contents, least < FIRST_RESULT, eval);
	return HWC_ENTRIES_USED;
}
