/*
 * probe.c
 *	  Turns a batch of outer rows into batches of joined rows.
 *
 * The index gives each outer row a range of candidates.  Candidates are listed
 * as pairs, their keys are compared unless the index has proved them equal, and
 * the join's other conditions filter the rest.  Joined rows come out in the order
 * of the outer rows.
 *
 * Core evaluates the conditions on a pair only when it gets there: not beyond a
 * LIMIT, and not after the one match that a semi join needs.  Where that matters
 * we first try a whole batch with kernels alone, which cannot raise an error.  If they
 * decline, the probe turns "cautious" and takes the pairs one at a time, as core would.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "machine/phase.h"
#include "ops/join/probe.h"

#define NO_MATCH PG_UINT32_MAX

/* A semi join needs only the first of an entry's candidates, so not too many are compared ahead. */
#define MAX_PROVED_CANDIDATES 64

typedef struct Range
{
	uint32 begin;
	uint32 end;
} Range;

static void
load_column(HwcBatch *batch, int column, const HwcRowNumber *rows, int n)
{
	HwcPairBatch *pairs = (HwcPairBatch *) batch;
	const HwcProbe *probe = pairs->probe;
	const HwcJoinSide *inner = probe->table->side;
	HwcColumn *result = &batch->columns[column];
	bool is_second = column >= probe->first_columns;
	int own = is_second ? column - probe->first_columns : column;

	if (hwc_column_is_set(result))
		return;
	if (is_second != probe->rules.is_swapped)
		*result = hwc_rows_decode(&inner->layout, inner->field_of[own], pairs->inner_rows,
								  batch->nrows, &pairs->scratch);
	else if (pairs->outer_rows)
		*result = hwc_column_gather(&probe->input->columns[probe->outer->field_of[own]],
									pairs->outer_rows, batch->nrows, &pairs->scratch);
	else
		*result = hwc_null_column;
}

static HwcBatch *
make_pairs(HwcProbe *probe, const HwcRowNumber *outer_rows, char *const *inner_rows, int n)
{
	HwcPairBatch *pairs = &probe->pairs;

	/* If each outer row appears once, its columns need no copy. */
	if (outer_rows && outer_rows[0] + n <= HWC_BATCH_ROWS &&
		memcmp(outer_rows, hwc_all_rows + outer_rows[0], sizeof(HwcRowNumber) * n) == 0)
		outer_rows = hwc_all_rows + outer_rows[0];

	hwc_scratch_reset(&pairs->scratch);
	memset(pairs->batch.columns, 0, sizeof(HwcColumn) * probe->ncolumns);
	pairs->batch.nrows = n;
	pairs->outer_rows = outer_rows;
	pairs->inner_rows = inner_rows;
	return &pairs->batch;
}

void
hwc_probe_set_outer(HwcProbe *probe, HwcJoinRules rules, HwcJoinSide *outer)
{
	probe->rules = rules;
	probe->outer = outer;
	if (probe->null_row)
		pfree(probe->null_row);
	probe->null_row = hwc_row_of_nulls(&probe->table->side->layout);
}

void
hwc_probe_init(HwcProbe *probe, HwcJoinRules rules, HwcJoinSide *outer, HwcJoinTable *table,
			   HwcProgram *program, List *conditions)
{
	probe->table = table;
	hwc_probe_set_outer(probe, rules, outer);
	probe->first_columns = program->first_columns;
	probe->ncolumns = program->first_columns + program->inner->natts;
	probe->batch_rows = hwc_rows_per_batch(outer->layout.nfields + table->side->layout.nfields);
	probe->entry_ranges = hwc_entry_memo(sizeof(Range));
	hwc_stage_init(&probe->condition, program, conditions, NIL);

	probe->pairs.probe = probe;
	probe->pairs.batch.load = load_column;
	probe->pairs.batch.columns = palloc(sizeof(HwcColumn) * probe->ncolumns);
	hwc_scratch_init(&probe->pairs.scratch);
}

void
hwc_probe_reset(HwcProbe *probe)
{
	probe->input = NULL;
	probe->nready = 0;
	hwc_stage_reset(&probe->condition);
	hwc_scratch_release(&probe->pairs.scratch);
}

void
hwc_probe_forget_table(HwcProbe *probe)
{
	hwc_entry_memo_forget(&probe->entry_ranges);
	probe->entries_proved = true;
}

/* The operator takes its arguments in the plan's order. */
static inline bool
keys_are_equal(const HwcProbe *probe, int k, Datum outer, Datum inner)
{
	if (probe->rules.is_swapped)
		return hwc_key_equal(&probe->table->side->keys.keys[k], inner, outer);
	return hwc_key_equal(&probe->outer->keys.keys[k], outer, inner);
}

/* Empties the range if no candidate has the key.  Returns false if only some might. */
static bool
prove_range(HwcProbe *probe, Datum key, uint32 hash, Range *range)
{
	const HwcJoinTable *table = probe->table;
	const HwcJoinSide *inner = table->side;
	bool any = false;
	bool all = true;

	if (probe->rules.single_match && range->end - range->begin > MAX_PROVED_CANDIDATES)
		return false;
	for (uint32 e = range->begin; e < range->end; e++)
	{
		const char *row = table->rows + (Size) table->index.refs[e] * sizeof(uint32);
		bool isnull;
		Datum value;
		bool equal;

		if (table->index.hashes[e] != hash)
			continue;
		value = hwc_row_value(&inner->layout, inner->keys.columns[0], row, &isnull);
		equal = !isnull && keys_are_equal(probe, 0, key, value);
		any |= equal;
		all &= equal;
	}
	if (!any)
		range->end = range->begin;
	return all || !any;
}

/* Looks up and compares a lone key once for each entry of its dictionary. */
static void
locate_by_entry(HwcProbe *probe, const HwcColumn *key)
{
	const HwcHashedBatch *input = probe->input;
	const HwcCode *codes = key->codes;
	uint32 hashes[HWC_BATCH_ROWS];
	HwcNewEntries entries;
	Range *ranges;

	hwc_entry_memo_visit(&probe->entry_ranges, key, hwc_all_rows, input->nrows, &entries);
	ranges = probe->entry_ranges.results;
	for (int i = 0; i < entries.count; i++)
		hashes[i] = input->hashes[entries.rows[i]];
	if (entries.count > 0)
		hwc_hash_index_locate(&probe->table->index, hashes, entries.count, probe->prefetch,
							  probe->begin, probe->end);
	for (int i = 0; i < entries.count; i++)
	{
		Range *range = &ranges[entries.codes[i]];

		*range = (Range){.begin = probe->begin[i], .end = probe->end[i]};
		probe->entries_proved =
			probe->entries_proved && prove_range(probe, entries.values[i], hashes[i], range);
	}

	for (int i = 0, n = input->nrows; i < n; i++)
	{
		Range range = ranges[codes[i]];

		probe->begin[i] = range.begin;
		probe->end[i] = range.end;
	}
	probe->proved = probe->entries_proved;
}

/* Gives each row its range of candidates. */
static void
locate(HwcProbe *probe)
{
	const HwcJoinSide *outer = probe->outer;
	const HwcHashedBatch *input = probe->input;
	const HwcHashIndex *index = &probe->table->index;
	const HwcColumn *key = hwc_join_side_key(outer, input, 0);
	int64 room[HWC_BATCH_ROWS];

	probe->proved = outer->keys.bijective || index->hashes == NULL;
	if (index->hashes == NULL)
		hwc_direct_locate(index, hwc_join_side_integers(outer, input, room), input->nrows,
						  probe->begin, probe->end);
	else if (outer->keys.nkeys == 1 && key != NULL && hwc_entry_memo_suits(key))
		locate_by_entry(probe, key);
	else
		hwc_hash_index_locate(index, input->hashes, input->nrows, probe->prefetch, probe->begin,
							  probe->end);
}

static void
drop_candidates(HwcProbe *probe, const bool *flags)
{
	for (int i = 0, n = probe->input->nrows; flags && i < n; i++)
		probe->end[i] = flags[i] ? probe->begin[i] : probe->end[i];
}

void
hwc_probe_start(HwcProbe *probe, const HwcHashedBatch *input, const bool *earlier, bool last_chance,
				bool prefetch)
{
	const HwcJoinSide *outer = probe->outer;
	int n = input->nrows;

	hwc_mark_phase(HWC_PHASE_PROBE);
	probe->input = input;
	probe->prefetch = prefetch;
	probe->last_chance = last_chance;
	probe->cautious = false;
	probe->position = 0;

	locate(probe);
	for (int k = 0; outer->keeps_null_keys && k < outer->keys.nkeys; k++)
		drop_candidates(probe, hwc_join_side_key(outer, input, k)->nulls);
	if (probe->rules.single_match)
		drop_candidates(probe, earlier);

	if (earlier)
		memcpy(probe->matched, earlier, n);
	else
		memset(probe->matched, false, n);
	probe->candidates = hwc_count_candidates(probe->begin, probe->end, n);
	if (probe->rules.single_match && probe->candidates.several)
		memset(probe->first_match, 0xff, sizeof(uint32) * n);
}

/* Turns the candidates' entries into the addresses of their rows, if those hold anything. */
static void
find_rows(HwcProbe *probe, int n)
{
	const uint32 *refs = probe->table->index.refs;
	const uint32 *entries = probe->pair_entries;
	char *base = probe->table->rows;
	char **rows = probe->pair_inner;
	HwcPartitionSize size = probe->table->contents.size;
	uint32 row_size = probe->table->side->layout.fixed_size;
	Size reach;

	if (probe->table->side->layout.nfields == 0)
		return;
	if (probe->table->shape.in_order)
		for (int i = 0; i < n; i++)
			rows[i] = base + (Size) entries[i] * row_size;
	else
		for (int i = 0; i < n; i++)
			rows[i] = base + (Size) refs[entries[i]] * sizeof(uint32);
	if (!probe->prefetch)
		return;
	reach = Min(size.bytes / Max(size.rows, 1), (Size) HWC_CACHE_LINE) - 1;
	for (int i = 0; i < n; i++)
	{
		__builtin_prefetch(rows[i] + HWC_HASH_HEADER);
		__builtin_prefetch(rows[i] + reach);
	}
}

static int
keep_pairs(HwcProbe *probe, int n, const HwcRowNumber *kept, int nkept)
{
	for (int i = 0; nkept < n && i < nkept; i++)
	{
		probe->pair_outer[i] = probe->pair_outer[kept[i]];
		probe->pair_entries[i] = probe->pair_entries[kept[i]];
		probe->pair_inner[i] = probe->pair_inner[kept[i]];
	}
	return nkept;
}

/* Keeps the pairs whose key k is equal.  If the index has proved that, only NULLs are dropped. */
static int
compare_key(HwcProbe *probe, int k, int n, bool proved)
{
	HwcJoinSide *inner = probe->table->side;
	HwcKey *key = &probe->outer->keys.keys[k];
	HwcScratch *scratch = &probe->pairs.scratch;
	HwcRowNumber kept[HWC_BATCH_ROWS];
	HwcColumn left;
	HwcColumn right;
	int nkept = 0;

	hwc_scratch_reset(scratch);
	right = hwc_rows_decode(&inner->layout, inner->keys.columns[k], probe->pair_inner, n, scratch);
	left = proved ? right
				  : hwc_column_gather(hwc_join_side_key(probe->outer, probe->input, k),
									  probe->pair_outer, n, scratch);
	hwc_column_flatten(&left, n, scratch);

	if (hwc_kind_is_by_value(key->kind))
	{
		bool exact = true;
		const uint64 *a = hwc_key_codes(key, &left, n, &exact, scratch);
		const uint64 *b = hwc_key_codes(&inner->keys.keys[k], &right, n, &exact, scratch);

		for (int i = 0; i < n; i++)
		{
			kept[nkept] = i;
			nkept += (a[i] == b[i]) & !hwc_is_null(&right, i);
		}
	}
	else
		for (int i = 0; i < n; i++)
		{
			kept[nkept] = i;
			nkept += !hwc_is_null(&right, i) &&
					 keys_are_equal(probe, k, left.values[i], right.values[i]);
		}
	return keep_pairs(probe, n, kept, nkept);
}

/* Is an inner row done after its first match?  Core's own right anti join goes on with it. */
static bool
skips_matched_rows(const HwcJoinRules *rules)
{
	return rules->emit_inner_once ||
		   (rules->is_swapped && rules->fill_inner && !rules->emit_matches);
}

/* Reduces n candidates to the matches and returns their number, or -1 if speculation fails. */
static int
find_matches(HwcProbe *probe, int n, bool speculative)
{
	const HwcJoinTable *table = probe->table;
	bool proved = probe->proved;
	HwcRowNumber kept[HWC_BATCH_ROWS];
	int nkept = 0;

	CHECK_FOR_INTERRUPTS();
	find_rows(probe, n);
	if (!proved || table->contents.null_keys)
		for (int k = 0; k < probe->outer->keys.nkeys && n > 0; k++)
			n = compare_key(probe, k, n, proved);

	if (skips_matched_rows(&probe->rules) && probe->condition.nconditions > 0)
	{
		for (int i = 0; i < n; i++)
		{
			kept[nkept] = i;
			nkept += !table->matched[probe->pair_entries[i]];
		}
		n = keep_pairs(probe, n, kept, nkept);
	}
	if (n == 0 || probe->condition.nconditions == 0)
		return n;

	nkept = hwc_stage_select(&probe->condition,
							 make_pairs(probe, probe->pair_outer, probe->pair_inner, n),
							 speculative, kept);
	return nkept < 0 ? -1 : keep_pairs(probe, n, kept, nkept);
}

/* Sets the inner rows' flags, and returns how many of the matches are to be returned. */
static int
record_matches(HwcProbe *probe, int n)
{
	uint8 *flags = probe->table->matched;
	HwcRowNumber kept[HWC_BATCH_ROWS];
	int nkept = 0;

	if (probe->rules.fill_outer || !probe->last_chance)
		for (int i = 0; i < n; i++)
			probe->matched[probe->pair_outer[i]] = true;

	/* Other processes may set the same flags.  Reading first keeps the cache lines shared. */
	for (int i = 0; flags && i < n; i++)
	{
		uint8 *flag = &flags[probe->pair_entries[i]];

		if (__atomic_load_n(flag, __ATOMIC_RELAXED))
			continue;
		if (!probe->rules.emit_inner_once)
			__atomic_store_n(flag, true, __ATOMIC_RELAXED);
		else if (!__atomic_exchange_n(flag, true, __ATOMIC_RELAXED))
			kept[nkept++] = i;
	}
	if (probe->rules.emit_inner_once)
		return keep_pairs(probe, n, kept, nkept);
	return probe->rules.emit_matches ? n : 0;
}

/*
 * Makes n matches ready to be returned.  An outer or anti join merges in, by their order, the outer
 * rows from "first" on that have no candidate left and no match.
 */
static void
publish(HwcProbe *probe, int n, int first)
{
	HwcRowNumber unmatched[HWC_BATCH_ROWS];
	int nunmatched = 0;
	int m = 0;
	int u = 0;

	if (probe->rules.fill_outer && probe->last_chance)
		for (int row = first; row < probe->position; row++)
		{
			unmatched[nunmatched] = row;
			nunmatched += !probe->matched[row];
		}
	probe->nready = n + nunmatched;
	probe->ready_outer = nunmatched > 0 ? probe->merged_outer : probe->pair_outer;
	probe->ready_inner = nunmatched > 0 ? probe->merged_inner : probe->pair_inner;

	for (int i = 0; nunmatched > 0 && i < n + nunmatched; i++)
	{
		bool is_match = m < n && (u == nunmatched || probe->pair_outer[m] < unmatched[u]);

		probe->merged_outer[i] = is_match ? probe->pair_outer[m] : unmatched[u];
		probe->merged_inner[i] = is_match ? probe->pair_inner[m] : probe->null_row;
		m += is_match;
		u += !is_match;
	}
}

/* Lists the next candidates, up to "most", and returns how many. */
static int
list_candidates(HwcProbe *probe, int most)
{
	int n = probe->input->nrows;

	/* Along a foreign key, each row has just one. */
	if (probe->position == 0 && n <= most && probe->candidates.rows == n &&
		!probe->candidates.several)
	{
		memcpy(probe->pair_outer, hwc_all_rows, sizeof(HwcRowNumber) * n);
		memcpy(probe->pair_entries, probe->begin, sizeof(uint32) * n);
		return probe->position = n;
	}
	return hwc_hash_index_expand(&probe->table->index, probe->input->hashes, probe->begin,
								 probe->end, &probe->position, n, most, probe->pair_outer,
								 probe->pair_entries);
}

/*
 * Lists the next batch of candidates, and reduces it to the matches.  If the conditions cannot be
 * evaluated ahead, it puts the candidates back, and the next calls take them singly.
 */
static void
join_all_matches(HwcProbe *probe, bool eager)
{
	/* Core's right semi join skips the conditions for an inner row that has matched. */
	bool exact_order = !eager || (probe->rules.emit_inner_once && !probe->rules.is_swapped);
	bool singly = exact_order && probe->cautious;
	int first = probe->position;
	uint32 saved[HWC_BATCH_ROWS];
	int n;

	if (exact_order && !singly && probe->condition.nconditions > 0)
		memcpy(saved, probe->begin, sizeof(uint32) * probe->input->nrows);
	n = list_candidates(probe, singly ? 1 : HWC_BATCH_ROWS);
	n = find_matches(probe, n, exact_order && !singly);
	if (n >= 0)
	{
		publish(probe, record_matches(probe, n), first);
		return;
	}

	memcpy(probe->begin, saved, sizeof(uint32) * probe->input->nrows);
	probe->position = first;
	probe->cautious = true;
}

/*
 * Finds the first match of each row up to "stop", in rounds.  A round tries "stride" candidates of
 * each row that has not matched yet.  The stride doubles, so a row with many candidates takes few
 * rounds, and one that matches early wastes few tries.  False if speculation failed.
 */
static bool
find_first_matches(HwcProbe *probe, int stop)
{
	const uint32 *stored = probe->table->index.hashes;
	const uint32 *hashes = probe->input->hashes;
	uint32 *begin = probe->begin;
	uint32 *end = probe->end;
	HwcRowNumber *pair_outer = probe->pair_outer;
	uint32 *pair_entries = probe->pair_entries;
	HwcRowNumber open[HWC_BATCH_ROWS];
	int nopen = 0;

	for (int row = probe->position; row < stop; row++)
	{
		open[nopen] = row;
		nopen += begin[row] != end[row];
	}
	for (uint32 stride = 1; nopen > 0;)
	{
		int n = 0;
		int still_open = 0;

		for (int i = 0; i < nopen; i++)
		{
			int row = open[i];
			uint32 e = begin[row];
			uint32 last = e + Min(stride, end[row] - e);

			do
			{
				pair_outer[n] = row;
				pair_entries[n] = e;
				n += stored == NULL || stored[e] == hashes[row];
			} while (unlikely(++e < last));
		}
		if ((n = find_matches(probe, n, !probe->cautious)) < 0)
			return false;

		/* Along a foreign key, every first candidate is a match. */
		if (stride == 1 && n == nopen)
		{
			for (int i = 0; i < n; i++)
			{
				probe->first_match[open[i]] = pair_entries[i];
				begin[open[i]] = end[open[i]];
			}
			break;
		}

		/* Backwards, so that a row's first match is the one that stays. */
		while (n-- > 0)
		{
			int row = probe->pair_outer[n];

			probe->first_match[row] = probe->pair_entries[n];
			begin[row] = end[row];
		}
		for (int i = 0; i < nopen; i++)
		{
			int row = open[i];

			begin[row] += Min(stride, end[row] - begin[row]);
			open[still_open] = row;
			still_open += begin[row] != end[row];
		}
		nopen = still_open;
		if (!probe->cautious && nopen > 0)
			stride = Min(2 * stride, (uint32) (HWC_BATCH_ROWS / nopen));
	}
	return true;
}

/* For outer rows that may have several candidates, but are done after their first match. */
static void
join_first_matches(HwcProbe *probe, bool eager)
{
	const HwcJoinTable *table = probe->table;
	int first = probe->position;
	int stop = probe->cautious && !eager ? first + 1 : probe->input->nrows;
	bool any_candidate_matches =
		probe->proved && !table->contents.null_keys && probe->condition.nconditions == 0;
	int n = 0;

	if (!any_candidate_matches && !find_first_matches(probe, stop))
	{
		probe->cautious = true;
		return;
	}
	for (int row = first; row < stop; row++)
	{
		probe->pair_outer[n] = row;
		probe->pair_entries[n] =
			any_candidate_matches ? probe->begin[row] : probe->first_match[row];
		n += any_candidate_matches ? probe->begin[row] != probe->end[row]
								   : probe->first_match[row] != NO_MATCH;
	}
	if (probe->rules.emit_matches)
		find_rows(probe, n);
	probe->position = stop;
	publish(probe, record_matches(probe, n), first);
}

HwcBatch *
hwc_probe_next(HwcProbe *probe, bool eager)
{
	HwcBatch *batch;
	int n;

	while (probe->nready == 0)
	{
		if (probe->input == NULL || probe->position == probe->input->nrows)
		{
			probe->input = NULL;
			return NULL;
		}
		if (probe->rules.single_match && probe->candidates.several)
			join_first_matches(probe, eager);
		else
			join_all_matches(probe, eager);
	}

	n = Min(probe->nready, probe->batch_rows);
	batch = make_pairs(probe, probe->ready_outer, probe->ready_inner, n);
	probe->ready_outer += n;
	probe->ready_inner += n;
	probe->nready -= n;
	return batch;
}

HwcBatch *
hwc_probe_unmatched(HwcProbe *probe, uint64 *entry)
{
	const uint8 *matched = probe->table->matched;
	uint64 nentries = probe->table->contents.size.rows;
	uint64 e = *entry;
	int n = 0;

	while (n == 0 && e < nentries)
	{
		uint64 stop = Min(nentries, e + 16 * HWC_BATCH_ROWS);

		CHECK_FOR_INTERRUPTS();
		for (; e < stop && n < probe->batch_rows; e++)
		{
			probe->pair_entries[n] = e;
			n += !matched[e];
		}
	}
	*entry = e;
	if (n == 0)
		return NULL;
	find_rows(probe, n);
	return make_pairs(probe, NULL, probe->pair_inner, n);
}
