/*
 * matcher.c
 *	  Decides between comparing and searching, and runs the join's conditions on the candidates.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "inspect/harm.h"
#include "ops/loop_join/matcher.h"

/* Indexing a row costs about as much as comparing it so often, and a search as so many pairs. */
#define PROBES_FOR_INDEX 8
#define MIN_INDEXED_ROWS 4

/* An index whose keys could not be computed is tried again after so many times more probe rows. */
#define RETRY_FACTOR 8

/* The memory limit is checked after this many rows. */
#define ROWS_PER_CHECK 256
#define FIRST_ROWS_PER_CHECK 8

static int
key_number(const HwcLoopKeys *keys, const Expr *source)
{
	ListCell *cell;

	foreach(cell, keys->sources)
		if (equal(lfirst(cell), source))
			return foreach_current_index(cell);
	return -1;
}

static void
add_key(HwcLoopKeys *keys, HwcProgram *program, Expr *source, bool takes_risk)
{
	if (key_number(keys, source) >= 0)
		return;
	if (!takes_risk && !hwc_expr_is_harmless((Node *) source))
		keys->speculative = bms_add_member(keys->speculative, list_length(keys->sources));
	keys->sources = lappend(keys->sources, source);
	keys->exprs = lappend(keys->exprs, hwc_expr_compile(program, source));
	keys->columns = bms_add_members(keys->columns, hwc_expr_columns(llast(keys->exprs)));
	keys->are_columns &= IsA(source, Var);
}

void
hwc_loop_conditions_init(HwcLoopConditions *conditions, const HwcLoopSide *sides,
						 HwcProgram *program, List *exprs, bool takes_risk)
{
	int nharmless = 0;
	ListCell *arm;
	ListCell *term;

	while (nharmless < list_length(exprs) && hwc_expr_is_harmless(list_nth(exprs, nharmless)))
		nharmless++;
	conditions->context = CurrentMemoryContext;
	conditions->sides = sides;
	hwc_stage_init(&conditions->harmless, program, list_truncate(list_copy(exprs), nharmless), NIL);
	hwc_stage_init(&conditions->others, program, list_copy_tail(exprs, nharmless), NIL);
	hwc_pairs_init(&conditions->pairs, sides);
	hwc_scratch_init(&conditions->key_scratch);

	conditions->arms = hwc_find_arms(exprs, takes_risk);
	for (int side = 0; side < HWC_NUM_SIDES; side++)
	{
		conditions->keys[side].are_columns = true;
		foreach(arm, conditions->arms)
			foreach(term, (List *) lfirst(arm))
				add_key(&conditions->keys[side], program,
						((HwcJoinTerm *) lfirst(term))->keys[side], takes_risk);
	}
}

void
hwc_loop_conditions_reset(HwcLoopConditions *conditions)
{
	conditions->npending = conditions->next_pending = 0;
	hwc_stage_reset(&conditions->harmless);
	hwc_stage_reset(&conditions->others);
	hwc_scratch_release(&conditions->pairs.scratch);
	hwc_scratch_release(&conditions->key_scratch);
}

void
hwc_matcher_init(HwcMatcher *matcher, HwcLoopConditions *conditions, HwcSideName side,
				 HwcSearchOrder order)
{
	*matcher = (HwcMatcher){.conditions = conditions, .side = side, .order = order};
}

static HwcSearchTerm *
search_term(const HwcMatcher *matcher, const HwcJoinTerm *term)
{
	const HwcLoopKeys *keys = matcher->conditions->keys;
	HwcSideName kept = matcher->side;
	HwcSearchTerm *result = palloc(sizeof(HwcSearchTerm));

	*result = (HwcSearchTerm){.opno = term->opno,
							  .collation = term->collation,
							  .kept_column = key_number(&keys[kept], term->keys[kept]),
							  .probe_column = key_number(&keys[!kept], term->keys[!kept]),
							  .probe_is_left = term->left != kept,
							  .kept_null_passes = term->null_passes[kept],
							  .probe_null_passes = term->null_passes[!kept],
							  .nulls_are_equal = term->nulls_are_equal};
	return result;
}

static void
set_up(HwcMatcher *matcher)
{
	const HwcLoopSide *side = &matcher->conditions->sides[matcher->side];
	MemoryContext caller = MemoryContextSwitchTo(matcher->conditions->context);
	List *arms = NIL;
	ListCell *arm;
	ListCell *term;

	foreach(arm, matcher->conditions->arms)
	{
		List *terms = NIL;

		foreach(term, (List *) lfirst(arm))
			terms = lappend(terms, search_term(matcher, lfirst(term)));
		arms = lappend(arms, terms);
	}
	matcher->search = hwc_search_create(arms, matcher->order);
	hwc_kept_init(&matcher->kept, side->types, side->nfields);
	MemoryContextSwitchTo(caller);
}

void
hwc_matcher_drop_index(HwcMatcher *matcher)
{
	hwc_search_clear(matcher->search);
	matcher->is_indexed = false;
	matcher->nprobes = 0;
	matcher->probes_for_index = PROBES_FOR_INDEX;
}

void
hwc_matcher_clear(HwcMatcher *matcher)
{
	if (matcher->search == NULL)
		return;
	hwc_search_clear(matcher->search);
	hwc_kept_clear(&matcher->kept);
	matcher->nrows = matcher->nmatched = 0;
	matcher->unmatched = NULL;
}

Size
hwc_matcher_memory(const HwcMatcher *matcher)
{
	if (matcher->search == NULL)
		return 0;

	/* The flags and the list of unmatched rows share the kept rows' context, once they exist. */
	return hwc_kept_memory(&matcher->kept) + hwc_search_memory(matcher->search, matcher->nrows) +
		   (matcher->side == HWC_OUTER ? (sizeof(bool) + sizeof(uint32)) * matcher->nrows : 0);
}

int
hwc_matcher_add(HwcMatcher *matcher, const HwcColumn *fields, int first, int end, Size limit)
{
	int next = first;

	if (matcher->search == NULL)
		set_up(matcher);
	while (next < end && matcher->nrows < HWC_MAX_KEPT_ROWS)
	{
		Size used = hwc_matcher_memory(matcher);
		int n = Min(end - next, FIRST_ROWS_PER_CHECK);

		/* Further rows are likely to be as wide as those so far. */
		if (matcher->nrows > 0 && used >= limit)
			break;
		if (matcher->nrows > 0)
			n = (int) Min((Size) Min(end - next, ROWS_PER_CHECK),
						  1 + (limit - used) / (used / matcher->nrows + 1));
		hwc_kept_append(&matcher->kept, fields, hwc_all_rows + next, n);
		matcher->nrows += n;
		next += n;
	}
	return next - first;
}

void
hwc_matcher_seal(HwcMatcher *matcher)
{
	if (matcher->search == NULL)
		set_up(matcher);
	if (matcher->side == HWC_INNER)
		hwc_kept_append_nulls(&matcher->kept);
	else
		matcher->matched = MemoryContextAllocExtended(matcher->kept.context, matcher->nrows,
													  MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	matcher->nsearched = matcher->nrows;
	matcher->wasted_pairs = 0;
	hwc_matcher_drop_index(matcher);
}

/* The keys of n rows of one side, or NULL if they cannot all be had. */
static const HwcColumn *
compute_keys(HwcLoopConditions *conditions, HwcSideName side, HwcPairHalf rows, int n)
{
	const HwcLoopKeys *keys = &conditions->keys[side];
	HwcBatch *batch = hwc_pairs_set(&conditions->pairs, side, rows, HWC_NULL_HALF, n);
	HwcEval eval = hwc_eval_begin(conditions->others.program, batch, hwc_all_rows, n, false,
								  &conditions->key_scratch);
	HwcColumn *columns = hwc_scratch_array(eval.scratch, HwcColumn, list_length(keys->exprs));
	ListCell *cell;

	for (int c = -1; (c = bms_next_member(keys->columns, c)) >= 0;)
		batch->load(batch, c, hwc_all_rows, n);
	foreach(cell, keys->exprs)
	{
		const HwcColumn *column;

		eval.speculative = bms_is_member(foreach_current_index(cell), keys->speculative);
		if (eval.speculative && !hwc_expr_can_speculate(lfirst(cell)))
			return NULL;
		column = hwc_expr_eval_in_form(lfirst(cell), &eval);
		if (column == NULL || hwc_eval_rows_done(&eval) < n)
			return NULL;
		columns[foreach_current_index(cell)] = *column;
	}
	return columns;
}

static bool
build_index(HwcMatcher *matcher)
{
	uint32 numbers[HWC_BATCH_ROWS];
	HwcPairHalf rows = {.kept = &matcher->kept, .numbers = numbers};

	hwc_search_begin_build(matcher->search, matcher->nsearched);
	for (uint32 first = 0; first < matcher->nsearched; first += HWC_BATCH_ROWS)
	{
		int n = (int) Min(matcher->nsearched - first, HWC_BATCH_ROWS);
		const HwcColumn *keys;

		for (int i = 0; i < n; i++)
			numbers[i] = matcher->unmatched ? matcher->unmatched[first + i] : first + i;
		if ((keys = compute_keys(matcher->conditions, matcher->side, rows, n)) == NULL)
		{
			hwc_search_clear(matcher->search);
			matcher->probes_for_index = RETRY_FACTOR * matcher->nprobes;
			return false;
		}
		hwc_search_add(matcher->search, keys, n);
	}
	hwc_search_end_build(matcher->search);
	matcher->nindexes++;
	return true;
}

static void
find_candidates(HwcMatcher *matcher)
{
	HwcPairHalf rows = {.fields = matcher->probe_fields, .rows = hwc_all_rows};
	const HwcColumn *keys = NULL;

	if (!matcher->is_indexed && matcher->conditions->arms != NIL &&
		matcher->nsearched >= MIN_INDEXED_ROWS && matcher->nprobes >= matcher->probes_for_index)
		matcher->is_indexed = build_index(matcher);
	if (matcher->is_indexed)
		keys = compute_keys(matcher->conditions, !matcher->side, rows, matcher->probe_rows);
	if (keys != NULL)
		hwc_search_probe(matcher->search, keys, matcher->probe_rows);
	else
		hwc_search_probe_all(matcher->search, matcher->probe_rows, matcher->nsearched);
}

void
hwc_matcher_probe(HwcMatcher *matcher, const HwcColumn *fields, int n)
{
	matcher->conditions->npending = matcher->conditions->next_pending = 0;
	matcher->probe_fields = fields;
	matcher->probe_rows = n;
	matcher->nprobes += n;
	find_candidates(matcher);
}

/* Takes the outer rows that have their match out of the search, which goes on where it was. */
static void
retire_matched_rows(HwcMatcher *matcher)
{
	int probe = Min(hwc_search_pending_probe(matcher->search), matcher->probe_rows);
	uint32 *unmatched = matcher->unmatched;
	uint32 n = 0;

	if (unmatched == NULL)
		unmatched = MemoryContextAllocHuge(matcher->kept.context, sizeof(uint32) * matcher->nrows);
	for (uint32 i = 0; i < matcher->nsearched; i++)
	{
		unmatched[n] = matcher->unmatched ? unmatched[i] : i;
		n += !matcher->matched[unmatched[n]];
	}
	matcher->unmatched = unmatched;
	matcher->nsearched = n;
	matcher->wasted_pairs = 0;
	matcher->is_indexed = false;
	find_candidates(matcher);
	hwc_search_restart(matcher->search, hwc_all_rows + probe, matcher->probe_rows - probe,
					   PG_UINT32_MAX);
}

static inline bool *
flag_of(const HwcMatcher *matcher, int pair)
{
	const HwcLoopConditions *conditions = matcher->conditions;

	return &matcher->matched[matcher->side == HWC_OUTER ? conditions->rows[pair]
														: conditions->probes[pair]];
}

/* Of n candidates, keeps those whose outer row still needs a match.  Returns how many. */
static int
drop_needless_pairs(HwcMatcher *matcher, int n)
{
	HwcLoopConditions *conditions = matcher->conditions;
	int nkept = 0;

	for (int i = 0; matcher->unmatched && i < n; i++)
		conditions->rows[i] = matcher->unmatched[conditions->rows[i]];
	for (int i = 0; matcher->ncandidates && i < n; i++)
		matcher->ncandidates[conditions->probes[i]]++;
	for (int i = 0; i < n; i++)
	{
		conditions->probes[nkept] = conditions->probes[i];
		conditions->rows[nkept] = conditions->rows[i];
		nkept += !*flag_of(matcher, i);
	}
	matcher->wasted_pairs += n - nkept;
	return nkept;
}

/* Returns how many candidates it has listed, or -1 at the end. */
static int
list_candidates(HwcMatcher *matcher)
{
	HwcLoopConditions *conditions = matcher->conditions;
	int n;

	if (conditions->single_match && matcher->side == HWC_INNER)
	{
		int probe = hwc_search_pending_probe(matcher->search);

		if (probe < HWC_BATCH_ROWS && matcher->matched[probe])
			hwc_search_skip_probe(matcher->search);
	}
	else if (matcher->wasted_pairs > (uint64) PROBES_FOR_INDEX * matcher->nsearched)
		retire_matched_rows(matcher);

	n = hwc_search_next(matcher->search, HWC_BATCH_ROWS, conditions->probes, conditions->rows);
	if (n == 0)
		return -1;
	return conditions->single_match ? drop_needless_pairs(matcher, n) : n;
}

static void
accept_pairs(HwcMatcher *matcher, const HwcRowNumber *pairs, int n)
{
	HwcLoopConditions *conditions = matcher->conditions;
	bool single_match = conditions->single_match;
	int nmatches = conditions->nmatches;
	uint32 nmatched = matcher->nmatched;

	for (int i = 0; i < n; i++)
	{
		bool *flag = flag_of(matcher, pairs[i]);
		bool is_first = !*flag;

		*flag = true;
		nmatched += is_first;
		conditions->match_pairs[nmatches] = pairs[i];
		conditions->match_probes[nmatches] = conditions->probes[pairs[i]];
		conditions->match_rows[nmatches] = conditions->rows[pairs[i]];
		nmatches += is_first || !single_match;
	}
	conditions->nmatches = nmatches;
	matcher->nmatched = nmatched;
}

/* Like hwc_stage_select(), for some of the candidates.  "passed" is not "pairs". */
static int
select_pairs(HwcLoopConditions *conditions, HwcStage *stage, const HwcRowNumber *pairs, int n,
			 bool speculative, HwcRowNumber *passed)
{
	if (n == 0 || stage->nconditions == 0)
	{
		memcpy(passed, pairs, sizeof(HwcRowNumber) * n);
		return n;
	}
	n = hwc_stage_select(stage, hwc_pairs_select(&conditions->pairs, pairs, n), speculative,
						 passed);
	conditions->removed += stage->removed;
	stage->removed = 0;
	return n;
}

/* Would core evaluate the conditions on all of the pending pairs? */
static bool
all_are_reached(const HwcMatcher *matcher, bool eager)
{
	const HwcLoopConditions *conditions = matcher->conditions;
	bool are_distinct = true;

	if (!eager || !conditions->single_match)
		return eager;

	/* It does if each belongs to another outer row.  Their flags are all unset, and show that. */
	for (int i = 0; i < conditions->npending; i++)
	{
		are_distinct &= !*flag_of(matcher, conditions->pending[i]);
		*flag_of(matcher, conditions->pending[i]) = true;
	}
	for (int i = 0; i < conditions->npending; i++)
		*flag_of(matcher, conditions->pending[i]) = false;
	return are_distinct;
}

static void
try_all_at_once(HwcMatcher *matcher, int n, bool eager)
{
	HwcLoopConditions *conditions = matcher->conditions;
	HwcRowNumber passed[HWC_BATCH_ROWS];

	hwc_pairs_set(&conditions->pairs, matcher->side,
				  (HwcPairHalf){.kept = &matcher->kept, .numbers = conditions->rows},
				  (HwcPairHalf){.fields = matcher->probe_fields, .rows = conditions->probes}, n);
	conditions->next_pending = 0;
	conditions->npending = select_pairs(conditions, &conditions->harmless, hwc_all_rows, n, false,
										conditions->pending);
	n = select_pairs(conditions, &conditions->others, conditions->pending, conditions->npending,
					 conditions->others.nconditions > 0 && !all_are_reached(matcher, eager),
					 passed);
	if (n >= 0)
	{
		conditions->npending = 0;
		accept_pairs(matcher, passed, n);
	}
}

/* Does just what core would.  A lazy consumer gets the first match that this finds. */
static void
try_one_by_one(HwcMatcher *matcher, bool eager)
{
	HwcLoopConditions *conditions = matcher->conditions;

	while (conditions->next_pending < conditions->npending && (eager || conditions->nmatches == 0))
	{
		HwcRowNumber pair = conditions->pending[conditions->next_pending++];
		HwcRowNumber passed;

		CHECK_FOR_INTERRUPTS();
		if (!(conditions->single_match && *flag_of(matcher, pair)) &&
			select_pairs(conditions, &conditions->others, hwc_all_rows + pair, 1, false, &passed))
			accept_pairs(matcher, &passed, 1);
	}
}

bool
hwc_matcher_next(HwcMatcher *matcher, bool eager)
{
	HwcLoopConditions *conditions = matcher->conditions;

	CHECK_FOR_INTERRUPTS();
	conditions->nmatches = 0;
	if (conditions->next_pending >= conditions->npending)
	{
		int n = list_candidates(matcher);

		if (n <= 0)
			return n == 0;
		try_all_at_once(matcher, n, eager);
	}
	try_one_by_one(matcher, eager);
	return true;
}

HwcBatch *
hwc_matcher_result(HwcMatcher *matcher, HwcPairs *pairs)
{
	HwcLoopConditions *conditions = matcher->conditions;

	/* The candidates already have the columns that the conditions read. */
	if (conditions->nmatches > conditions->pairs.count / 2)
		return hwc_pairs_select(&conditions->pairs, conditions->match_pairs, conditions->nmatches);
	return hwc_pairs_set(
		pairs, matcher->side,
		(HwcPairHalf){.kept = &matcher->kept, .numbers = conditions->match_rows},
		(HwcPairHalf){.fields = matcher->probe_fields, .rows = conditions->match_probes},
		conditions->nmatches);
}
