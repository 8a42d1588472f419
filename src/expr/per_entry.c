/*
 * per_entry.c
 *	  Evaluates an expression on one column once for each distinct value.
 *
 * Each value has a slot: that of its dictionary entry, or for an integer its place in a window.
 * The expression is evaluated only on the first row that reaches a slot, so it never sees an entry
 * that core would not have shown it.  Its results form a dictionary of their own, which grows, and
 * lasts as long as the column's.
 *
 * A user's function is dear enough for more effort.  Scaled numerics then count as integers, the
 * window widens to hold them all, and equal results share a code.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "expr/tree.h"
#include "kernel/byte_map.h"

/* For fewer rows than this, looking for equal ones is not worth it. */
#define MIN_ROWS 8

/* Enough for an enum, or for the dates of twenty years. */
#define WINDOW_VALUES 8192

/* A wider window has at most so many values, and no more than this for each row so far. */
#define MAX_WINDOW_VALUES (1 << 22)
#define WINDOW_VALUES_PER_ROW 256

/* Results share their codes until there are half as many as this map has slots. */
#define RESULT_MAP_BITS 12
#define MAX_PROBES 16

/* A new window waits for so many rows, at first and after integers have strayed from the last. */
#define ROWS_BEFORE_WINDOW 1024
#define ROWS_BETWEEN_WINDOWS (16 * WINDOW_VALUES)

/* The slot of a NULL.  The others follow. */
#define NULL_SLOT 0

/* What a slot holds */
#define UNSEEN 0
#define NULL_RESULT 1
#define FIRST_RESULT 2 /* plus the result's code */

#define MAX_RESULTS (PG_UINT16_MAX - FIRST_RESULT)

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
	int scale; /* of the numerics in the window */
	int64 rows_seen;

	HwcDictionary results;
	int capacity;
	HwcStorage type;
	HwcByteMap codes; /* of the results; without slots unless equal ones are to share theirs */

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
	if (nslots > MAX_RESULTS ||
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
	known->capacity = nslots;
	known->codes.slots = NULL;
	known->results = (HwcDictionary){.id = hwc_dictionary_id(),
									 .entries = keep(known, program, sizeof(Datum) * nslots)};
	return true;
}

static const int64 *
integers_of(const HwcColumn *rows)
{
	return rows->decimals ? rows->decimals->narrow : (const int64 *) rows->values;
}

/*
 * Slots are made once as many rows have come as the dictionary has entries.  NULL until then.
 * "rows" has the subject's values for the evaluation.
 */
static HwcEntryResults *
results_for(HwcExpr *expr, const HwcColumn *rows, const HwcEval *eval)
{
	HwcProgram *program = eval->program;
	HwcEntryResults *known = expr->entry_results;
	const HwcDictionary *dictionary = rows->dictionary;
	uint64 source = dictionary ? dictionary->id : WINDOW_ID;
	int scale = rows->decimals ? rows->decimals->scale : 0;
	int nslots = 1 + (dictionary ? dictionary->count : WINDOW_VALUES);
	int first = 0;

	if (known == NULL || known->source != source || known->scale != scale ||
		known->scan != program->scan)
	{
		if (known == NULL)
			known = expr->entry_results =
				MemoryContextAllocZero(GetMemoryChunkContext(expr), sizeof(HwcEntryResults));
		known->source = source;
		known->scale = scale;
		known->scan = program->scan;
		known->type = expr->type;
		known->rows_seen = 0;
		give_up_slots(known, dictionary ? dictionary->count : ROWS_BEFORE_WINDOW);
	}
	known->rows_seen += eval->n;
	if (known->nslots >= nslots)
		return known;
	if (known->nslots > 0)
		give_up_slots(known, nslots);
	if ((known->rows_to_wait -= eval->n) > 0 || known->pass == program->pass.number)
		return NULL;

	if (!make_slots(known, program, nslots))
		return NULL;
	if (dictionary != NULL)
		return known;

	while (first < eval->n - 1 && hwc_is_null(rows, first))
		first++;
	known->window_start = (int64) ((uint64) integers_of(rows)[first] - WINDOW_VALUES / 2);
	if (expr->is_dear)
		known->codes = hwc_byte_map(keep(known, program, sizeof(uint32) << RESULT_MAP_BITS),
									RESULT_MAP_BITS, 0);
	return known;
}

/* Finds the slot of each row.  Returns false if an integer is outside the window. */
static bool
find_slots(const HwcEntryResults *known, const HwcColumn *rows, int n, uint32 *restrict slots)
{
	const uint8 *nulls = (const uint8 *) rows->nulls;
	const int64 *integers = integers_of(rows);
	uint64 start = known->window_start;
	uint64 all_bits = 0;

	if (rows->dictionary)
		for (int i = 0; i < n; i++)
			slots[i] = 1 + rows->codes[i];
	else
		for (int i = 0; i < n; i++)
		{
			uint64 distance = nulls && nulls[i] ? 0 : integers[i] - start;

			all_bits |= distance;
			slots[i] = 1 + distance;
		}
	for (int i = 0; nulls && i < n; i++)
		slots[i] = nulls[i] ? NULL_SLOT : slots[i];

	/* A window's size is a power of two. */
	return rows->dictionary || all_bits < (uint64) known->nslots - 1;
}

/* Makes the window hold these rows too, with room on both sides.  False if it would be too wide. */
static bool
widen_window(HwcEntryResults *known, HwcProgram *program, const HwcColumn *rows, int n)
{
	uint16 *earlier = known->slots;
	int64 held = known->nslots - 1;
	int64 least = 0; /* both from the window's start */
	int64 greatest = held - 1;
	int64 size;
	int64 shift;

	for (int i = 0; i < n; i++)
		if (!hwc_is_null(rows, i))
		{
			int64 distance = (int64) ((uint64) integers_of(rows)[i] - known->window_start);

			least = Min(least, distance);
			greatest = Max(greatest, distance);
		}
	if (least < -MAX_WINDOW_VALUES || greatest > MAX_WINDOW_VALUES)
		return false;
	size = (int64) pg_nextpower2_64(greatest - least + 1);
	if (size > Min(MAX_WINDOW_VALUES, WINDOW_VALUES_PER_ROW * known->rows_seen) ||
		!hwc_program_may_keep(program, sizeof(uint16) * size))
		return false;

	shift = (size - (greatest - least + 1)) / 2 - least;
	known->nslots = (int) size + 1;
	known->window_start = (int64) ((uint64) known->window_start - shift);
	known->slots = memset(keep(known, program, sizeof(uint16) * known->nslots), UNSEEN,
						  sizeof(uint16) * known->nslots);
	known->slots[NULL_SLOT] = earlier[NULL_SLOT];
	memcpy(known->slots + 1 + shift, earlier + 1, sizeof(uint16) * held);
	pfree(earlier);
	return true;
}

static inline HwcBytes
bytes_of(const Datum *value, HwcStorage type)
{
	return type.by_value
			   ? (HwcBytes){.data = (const char *) value, .size = sizeof(Datum)}
			   : (HwcBytes){.data = DatumGetPointer(*value), .size = hwc_value_size(*value, type)};
}

static inline HwcBytes
bytes_of_result(const void *results, uint32 code)
{
	const HwcEntryResults *known = results;

	return bytes_of(&known->results.entries[code], known->type);
}

/* The earlier array stays, since a column of this pass may still be reading it. */
static bool
grow_results(HwcEntryResults *known, HwcProgram *program)
{
	int capacity = Min(2 * known->capacity, MAX_RESULTS);

	if (capacity == known->capacity || !hwc_program_may_keep(program, sizeof(Datum) * capacity))
		return false;
	known->results.entries = memcpy(keep(known, program, sizeof(Datum) * capacity),
									known->results.entries, sizeof(Datum) * known->capacity);
	known->capacity = capacity;
	return true;
}

/* The code of a result, which is added if need be.  -1 if there is no room for it. */
static int
code_for(HwcEntryResults *known, HwcProgram *program, Datum value)
{
	HwcBytes bytes = bytes_of(&value, known->type);
	HwcByteMapProbe probe = {.vacancy = NULL};
	int code = known->results.count;
	uint32 hash = 0;

	if (known->codes.slots != NULL && code < 1 << (RESULT_MAP_BITS - 1))
	{
		hash = hwc_byte_map_hash(&known->codes, bytes);
		probe = hwc_byte_map_find(&known->codes, bytes, hash, MAX_PROBES, bytes_of_result, known);
		if (probe.found)
			return (int) probe.entry;
	}
	if (code == known->capacity && !grow_results(known, program))
		return -1;
	if (!known->type.by_value)
	{
		if (!hwc_program_may_keep(program, bytes.size))
			return -1;
		value = PointerGetDatum(memcpy(keep(known, program, bytes.size), bytes.data, bytes.size));
	}
	unconstify(Datum *, known->results.entries)[known->results.count++] = value;
	if (probe.vacancy != NULL)
		hwc_byte_map_add(&known->codes, probe.vacancy, hash, code);
	return code;
}

/* Gives the first n results to their slots.  Returns false if there is no room for them. */
static bool
add_results(const HwcExpr *expr, HwcProgram *program, const HwcColumn *column, const uint32 *slots,
			int n)
{
	HwcEntryResults *known = expr->entry_results;

	for (int i = 0; i < n; i++)
	{
		int code = hwc_is_null(column, i) ? 0 : code_for(known, program, column->values[i]);

		if (code < 0)
			return false;
		known->slots[slots[i]] = hwc_is_null(column, i) ? NULL_RESULT : FIRST_RESULT + code;
	}
	return true;
}

/* Evaluates the expression on the first row of each slot that has no result yet. */
static HwcEntryOutcome
fill_slots(HwcExpr *expr, const HwcEval *eval, const uint32 *slots)
{
	HwcEntryResults *known = expr->entry_results;
	HwcRowNumber *rows = hwc_scratch_array(eval->scratch, HwcRowNumber, eval->n);
	uint32 *unseen = hwc_scratch_array(eval->scratch, uint32, eval->n);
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
read_slots(const uint16 *held, const uint32 *slots, int n, uint16 *restrict contents)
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

/* Gets the subject's values for the evaluation.  False if they are not to be looked up. */
static bool
gather_subject(const HwcExpr *expr, const HwcEval *eval, HwcColumn *rows)
{
	const HwcColumn *column = hwc_expr_column_in(expr->subject, eval->batch);
	bool takes_numerics = expr->is_dear && expr->subject->is_numeric;
	const HwcDecimals *decimals;

	/* Most kernels on integers are faster than a look-up. */
	if (column == NULL || eval->n < MIN_ROWS || eval->rows_differ ||
		expr->kind == HWC_EXPR_DOCUMENT ||
		!(column->dictionary || takes_numerics ||
		  (expr->subject->type.by_value && (!expr->can_speculate || expr->prefers_look_up))))
		return false;
	*rows = hwc_column_gather(column, eval->rows, eval->n, eval->scratch);
	if (rows->dictionary || !takes_numerics)
		return true;
	decimals = hwc_column_decimals(rows, eval->n, eval->scratch);
	return decimals != NULL && decimals->narrow != NULL;
}

HwcEntryOutcome
hwc_expr_per_entry(HwcExpr *expr, const HwcEval *eval, HwcColumn *result)
{
	HwcEntryResults *known;
	HwcColumn rows;
	uint32 *slots;
	uint16 *contents;
	int least;

	if (!gather_subject(expr, eval, &rows) || (known = results_for(expr, &rows, eval)) == NULL)
		return HWC_ENTRIES_UNUSED;

	slots = hwc_scratch_array(eval->scratch, uint32, eval->n);
	while (!find_slots(known, &rows, eval->n, slots))
		if (!expr->is_dear || !widen_window(known, eval->program, &rows, eval->n))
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
