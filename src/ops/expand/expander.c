/*
 * expander.c
 *	  Fills batches with the rows of sets, which it computes or finds in the cache.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ops/expand/expander.h"

/* A batch ends early once its values, or the arguments that they lie in, take this much. */
#define MAX_BATCH_BYTES ((Size) 256 << 10)

#define FIRST_LAZY_ROWS 16

void
hwc_expander_init(HwcExpander *expander, List *sources, bool has_ordinality,
				  const Bitmapset *wanted, EState *estate)
{
	int first = 0;
	ListCell *cell;

	expander->has_ordinality = has_ordinality;
	expander->ncolumns = has_ordinality;
	foreach(cell, sources)
	{
		HwcSetCall *call = hwc_set_call_create(lfirst(cell), estate);

		expander->calls = lappend(expander->calls, call);
		expander->input_exprs = list_concat(expander->input_exprs, call->inputs);
		expander->ncolumns += call->desc->natts;
	}

	expander->inputs = palloc(sizeof(HwcColumn) * list_length(expander->input_exprs));
	expander->lengths = palloc(sizeof(int) * list_length(sources));
	expander->is_wanted = palloc(sizeof(bool) * expander->ncolumns);
	expander->buffers = palloc(sizeof(HwcColumn) * expander->ncolumns);
	for (int c = 0; c < expander->ncolumns; c++)
	{
		expander->is_wanted[c] = bms_is_member(c, wanted);
		expander->buffers[c] = (HwcColumn){.values = palloc(sizeof(Datum) * HWC_BATCH_ROWS),
										   .nulls = palloc0(sizeof(bool) * HWC_BATCH_ROWS)};
	}
	hwc_scratch_init(&expander->held);
	hwc_scratch_init(&expander->results);
	hwc_scratch_init(&expander->flattened);
	expander->lazy_rows = FIRST_LAZY_ROWS;

	foreach(cell, expander->calls)
	{
		HwcSetCall *call = lfirst(cell);

		call->columns = expander->buffers + first;
		call->is_wanted = expander->is_wanted + first;
		call->held = &expander->held;
		call->results = &expander->results;
		first += call->desc->natts;
	}
}

void
hwc_expander_feed(HwcExpander *expander, const HwcColumn *inputs, int nrows)
{
	hwc_scratch_reset(&expander->flattened);
	for (int i = 0; i < list_length(expander->input_exprs); i++)
	{
		expander->inputs[i] = inputs[i];
		if (inputs[i].dictionary == NULL)
			hwc_column_flatten(&expander->inputs[i], nrows, &expander->flattened);
	}
	expander->nrows = nrows;
	expander->row = 0;
}

static void
add_results(HwcExpander *expander, int n)
{
	HwcRowNumber *owners = expander->owners + expander->count;
	HwcRowNumber row = (HwcRowNumber) expander->row;

	for (int i = 0; i < n; i++)
		owners[i] = row;
	expander->count += n;
}

/* Takes the rows whose sets are short and known by their codes, without a branch on the length. */
static void
replay_short_sets(HwcExpander *expander, int capacity)
{
	const HwcColumn *input = expander->inputs;
	const HwcSetRange *by_code = hwc_set_cache_by_code(expander->cache, input);
	const HwcSetKernel *kernel = ((HwcSetCall *) linitial(expander->calls))->kernel;
	bool null_gives_none = list_length(expander->calls) == 1 && kernel != NULL;
	int count = expander->count;
	int row = expander->row;

	if (by_code == NULL || (input->nulls != NULL && !null_gives_none))
		return;
	for (; row < expander->nrows; row++)
	{
		HwcSetRange range = by_code[input->codes[row]];

		range.count &= (uint32) hwc_is_null(input, row) - 1;
		if (range.count > HWC_SHORT_SET_ROWS || count + (int) range.count > capacity)
			break;
		for (int i = 0; i < HWC_SHORT_SET_ROWS; i++)
			expander->owners[count + i] = (HwcRowNumber) row;
		for (int i = 0; i < HWC_SHORT_SET_ROWS; i++)
			expander->positions[count + i] = range.first + i;
		count += (int) range.count;
	}
	hwc_set_cache_count_hits(expander->cache, row - expander->row);
	expander->count = count;
	expander->row = row;
}

static void
replay(HwcExpander *expander, int most)
{
	HwcSetRange *range = &expander->replayed;
	int n = (int) Min(range->count, (uint32) most);

	if (expander->is_flat)
		hwc_set_cache_copy(expander->cache, range->first, expander->buffers, expander->count, n);
	else
		for (int i = 0; i < n; i++)
			expander->positions[expander->count + i] = range->first + i;
	add_results(expander, n);
	range->first += n;
	range->count -= n;
	expander->row += range->count == 0;
}

/* Returns false if speculation failed. */
static bool
start_calls(HwcExpander *expander, bool speculative)
{
	const HwcColumn *input = expander->inputs;
	ListCell *cell;

	expander->calls_core = expander->takes_memory = false;
	foreach(cell, expander->calls)
	{
		HwcSetCall *call = lfirst(cell);

		for (int i = 0; i < list_length(call->inputs); i++, input++)
			call->args[call->input_positions[i]] =
				(NullableDatum){.value = hwc_column_value(input, expander->row),
								.isnull = hwc_is_null(input, expander->row)};
		if (!hwc_set_call_start(call, speculative))
			return false;
		expander->calls_core |= call->reader != NULL && call->reader != call->kernel;
		expander->takes_memory |= call->reader != NULL && call->reader->copies;
	}
	expander->ordinal = 0;
	expander->computed_sets++;
	return expander->is_computing = true;
}

static bool
open_set(HwcExpander *expander, bool speculative)
{
	if (expander->cache != NULL)
	{
		HwcSetRange range = hwc_set_cache_find(expander->cache, expander->inputs, expander->row);

		if (range.count != HWC_UNKNOWN_SET)
		{
			expander->replayed = range;
			return true;
		}
	}
	return start_calls(expander, speculative);
}

static void
flatten_results(HwcExpander *expander)
{
	for (int i = 0; i < expander->count; i++)
		hwc_set_cache_copy(expander->cache, expander->positions[i], expander->buffers, i, 1);
	expander->is_flat = true;
}

static int
read_together(HwcExpander *expander, int at, int most)
{
	int longest = 0;
	ListCell *cell;

	foreach(cell, expander->calls)
	{
		HwcSetCall *call = lfirst(cell);
		int n = hwc_set_call_read(call, at, most);

		longest = Max(longest, n);
		expander->lengths[foreach_current_index(cell)] = n;
	}
	foreach(cell, expander->calls)
	{
		HwcSetCall *call = lfirst(cell);

		for (int i = at + expander->lengths[foreach_current_index(cell)]; i < at + longest; i++)
			for (int c = 0; c < call->desc->natts; c++)
			{
				call->columns[c].values[i] = (Datum) 0;
				call->columns[c].nulls[i] = true;
			}
	}
	return longest;
}

static void
compute(HwcExpander *expander, int most)
{
	int at = expander->count;
	int n;

	if (!expander->is_flat)
		flatten_results(expander);
	n = list_length(expander->calls) == 1 ? hwc_set_call_read(linitial(expander->calls), at, most)
										  : read_together(expander, at, most);
	for (int i = 0; expander->has_ordinality && i < n; i++)
		expander->buffers[expander->ncolumns - 1].values[at + i] = ++expander->ordinal;
	add_results(expander, n);
	if (expander->cache != NULL)
		hwc_set_cache_record(expander->cache, expander->buffers, at, n, n < most);
	expander->is_computing = n == most;
	expander->row += n < most;
}

static bool
has_open_set(const HwcExpander *expander)
{
	return expander->is_computing || expander->replayed.count > 0;
}

static void
drop_results(HwcExpander *expander)
{
	for (int c = 0; expander->is_flat && c < expander->ncolumns; c++)
		memset(expander->buffers[c].nulls, false, sizeof(bool) * expander->count);
	expander->count = 0;
	expander->is_flat = false;
	hwc_scratch_reset(&expander->results);
	if (!expander->is_computing)
		hwc_scratch_reset(&expander->held);
	if (expander->cache != NULL)
		hwc_set_cache_tidy(expander->cache, expander->replayed.count == 0);
}

/*
 * Each turn opens the next row's set if none is open, and takes some of its rows.  A lazy consumer
 * needs just one row, or one empty set if it is a left join.  All after the first turn is therefore
 * speculation, and one of core's functions gets a single turn.
 */
int
hwc_expander_next(HwcExpander *expander, bool eager)
{
	int capacity = eager ? HWC_BATCH_ROWS : expander->lazy_rows;
	int first_row = expander->row;

	expander->lazy_rows = Min(2 * expander->lazy_rows, HWC_BATCH_ROWS);
	drop_results(expander);
	while (expander->count < capacity && expander->results.used < MAX_BATCH_BYTES)
	{
		if (!has_open_set(expander))
		{
			if (expander->cache != NULL && !expander->is_flat)
				replay_short_sets(expander, capacity);
			if (hwc_expander_is_done(expander) || expander->count == capacity ||
				expander->held.used > MAX_BATCH_BYTES ||
				!open_set(expander, !eager && expander->row > first_row))
				break;
		}
		CHECK_FOR_INTERRUPTS();
		if (!expander->is_computing)
		{
			replay(expander, capacity - expander->count);
			continue;
		}
		compute(expander, expander->takes_memory ? 1 : capacity - expander->count);
		if (!eager && expander->calls_core)
			break;
	}
	return expander->count;
}

HwcColumn
hwc_expander_column(HwcExpander *expander, int c)
{
	HwcColumn column = expander->buffers[c];

	if (!expander->is_flat)
		return hwc_set_cache_gather(expander->cache, c, expander->positions, expander->count,
									&expander->results);
	if (memchr(column.nulls, true, expander->count) == NULL)
		column.nulls = NULL;
	return column;
}

void
hwc_expander_stop(HwcExpander *expander)
{
	ListCell *cell;

	foreach(cell, expander->calls)
		hwc_set_call_stop(lfirst(cell));
	expander->row = expander->nrows = 0;
	expander->is_computing = false;
	expander->replayed.count = 0;
	expander->lazy_rows = FIRST_LAZY_ROWS;
	hwc_scratch_release(&expander->held);
	hwc_scratch_release(&expander->results);
	hwc_scratch_release(&expander->flattened);
}
