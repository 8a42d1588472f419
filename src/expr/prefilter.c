/*
 * prefilter.c
 *	  Combines the tests on a batch's stored columns.
 *
 * A batch is first judged: each test gives its verdict from bounds and dictionaries, in core's
 * order and up to the first barrier.  Only if none rules the batch out are rows looked at.  Every
 * test that can then clears the flags of the rows that fail it, and one selection is made from the
 * flags that are left.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "expr/condition_order.h"
#include "expr/prefilter.h"
#include "expr/stored_test.h"
#include "kernel/flags.h"

/* Two columns are compared by the differences of their distances, which must fit 32 bits. */
#define MAX_COMPARED_WIDTH 2

typedef struct Condition
{
	bool overtakable;
	bool may_leak; /* so it must not see the values of rows that are hidden */
} Condition;

struct HwcPrefilter
{
	HwcTestContext context;
	int nconditions;
	Condition *conditions;
	HwcStoredTest *tests; /* one for each */
	int njudged;		  /* those before the first barrier */
};

HwcPrefilter *
hwc_prefilter_create(HwcProgram *program, int nconditions)
{
	HwcPrefilter *prefilter = palloc(sizeof(HwcPrefilter));

	*prefilter = (HwcPrefilter){.context = {.program = program, .memory = CurrentMemoryContext},
								.conditions = palloc(sizeof(Condition) * nconditions),
								.tests = palloc(sizeof(HwcStoredTest) * nconditions)};
	return prefilter;
}

void
hwc_prefilter_add(HwcPrefilter *prefilter, HwcExpr *condition, bool overtakable)
{
	prefilter->conditions[prefilter->nconditions] =
		(Condition){.overtakable = overtakable || condition->never_raises,
					.may_leak = hwc_condition_may_leak((Node *) condition->source,
													   prefilter->context.program->parent->state)};
	hwc_stored_test_init(&prefilter->tests[prefilter->nconditions++], condition);
}

static bool
has_flags(const HwcStoredTest *test)
{
	return test->verdict == HWC_FLAGS_DECIDE || test->verdict == HWC_FLAGS_NARROW;
}

static bool
is_one_range(const HwcStoredTest *test)
{
	return test->verdict == HWC_FLAGS_DECIDE && test->match.column && test->match.nranges == 1 &&
		   !test->match.negated;
}

/* Lets one test of a conjunction check both ends of a range, so that the other is spared. */
static void
merge_ranges(HwcStoredTest *earlier, HwcStoredTest *later)
{
	if (!is_one_range(earlier) || !is_one_range(later) ||
		earlier->match.column != later->match.column)
		return;
	later->range = (HwcExtent){.min = Max(earlier->match.ranges->min, later->match.ranges->min),
							   .max = Min(earlier->match.ranges->max, later->match.ranges->max)};
	later->match.ranges = &later->range;
	earlier->verdict = HWC_ALL_PASS;
}

static HwcVerdict judge(HwcStoredTest *test, const HwcTestContext *context);

static HwcVerdict
judge_parts(HwcStoredTest *test, const HwcTestContext *context)
{
	bool is_and = test->kind == HWC_TEST_AND;
	HwcVerdict decisive = is_and ? HWC_NONE_PASS : HWC_ALL_PASS;
	bool found[HWC_BARRIER + 1] = {0};

	check_stack_depth();
	for (int p = 0; p < test->nparts; p++)
	{
		HwcVerdict verdict = judge(&test->parts[p], context);

		if (verdict == HWC_BARRIER)
			return HWC_BARRIER;
		found[verdict] = true;
		if (is_and && p > 0)
			merge_ranges(&test->parts[p - 1], &test->parts[p]);
	}

	test->match.column = NULL;
	if (found[decisive])
		return decisive;
	if (found[HWC_UNDECIDED])
		return is_and && (found[HWC_FLAGS_DECIDE] || found[HWC_FLAGS_NARROW]) ? HWC_FLAGS_NARROW
																			  : HWC_UNDECIDED;
	if (found[HWC_FLAGS_NARROW])
		return HWC_FLAGS_NARROW;
	if (found[HWC_FLAGS_DECIDE])
		return HWC_FLAGS_DECIDE;
	return is_and ? HWC_ALL_PASS : HWC_NONE_PASS;
}

static HwcVerdict
judge_nulls(const HwcStoredTest *test, HwcBatch *batch)
{
	const HwcStoredColumn *column = batch->peek(batch, test->column);

	if (column == NULL)
		return hwc_verdict_without_column(test);
	if (column->nulls == NULL)
		return test->negated ? HWC_ALL_PASS : HWC_NONE_PASS;
	if (column->bounds.min > column->bounds.max)
		return test->negated ? HWC_NONE_PASS : HWC_ALL_PASS;
	return HWC_FLAGS_DECIDE;
}

/* Sets the test's range to the differences of the two distances for which a row matches. */
static HwcVerdict
judge_columns(HwcStoredTest *test, HwcBatch *batch)
{
	const HwcStoredColumn *a = batch->peek(batch, test->column);
	const HwcStoredColumn *b = a ? batch->peek(batch, test->other_column) : NULL;
	HwcComparison how = test->comparison.how;
	int128 gap;
	int64 equal;

	if (b == NULL)
		return hwc_verdict_without_column(test);
	if (a->form != b->form || a->scale != b->scale ||
		(a->form != HWC_STORED_VALUE && a->form != HWC_STORED_DECIMAL) ||
		Max(a->integers.width, b->integers.width) > MAX_COMPARED_WIDTH)
		return HWC_UNDECIDED;
	gap = (int128) b->integers.base - a->integers.base;
	equal = (int64) Max(Min(gap, PG_INT32_MAX), PG_INT32_MIN);
	test->range =
		(HwcExtent){.min = how == HWC_LT || how == HWC_LE ? PG_INT64_MIN : equal + (how == HWC_GT),
					.max = how == HWC_GT || how == HWC_GE ? PG_INT64_MAX : equal - (how == HWC_LT)};
	return HWC_FLAGS_DECIDE;
}

/* A dictionary is consulted where the bounds leave a condition open, and before its parts. */
static HwcVerdict
judge(HwcStoredTest *test, const HwcTestContext *context)
{
	HwcVerdict verdict = HWC_BARRIER;

	test->match.column = NULL;
	if (test->kind == HWC_TEST_NULL)
		verdict = judge_nulls(test, context->batch);
	else if (test->kind == HWC_TEST_COLUMNS)
		verdict = judge_columns(test, context->batch);
	else if (test->kind == HWC_TEST_VALUES)
		verdict = hwc_judge_values(test, context);

	if (verdict >= HWC_UNDECIDED)
	{
		HwcVerdict by_entries = hwc_judge_entries(test, context);

		verdict = Min(verdict, by_entries);
	}
	if (verdict >= HWC_UNDECIDED && test->nparts > 0)
	{
		HwcVerdict by_parts = judge_parts(test, context);

		verdict = Min(verdict, by_parts);
	}
	return test->verdict = verdict;
}

bool
hwc_prefilter_admits(HwcPrefilter *prefilter, HwcBatch *batch, HwcScratch *scratch)
{
	prefilter->context.batch = batch;
	prefilter->context.scratch = scratch;
	for (prefilter->njudged = 0; prefilter->njudged < prefilter->nconditions; prefilter->njudged++)
	{
		const Condition *condition = &prefilter->conditions[prefilter->njudged];
		HwcStoredTest *test = &prefilter->tests[prefilter->njudged];

		test->verdict = condition->may_leak ? HWC_BARRIER : judge(test, &prefilter->context);
		if (test->verdict == HWC_NONE_PASS)
			return false;
		if (test->verdict == HWC_BARRIER && !condition->overtakable)
			break;
		if (prefilter->njudged > 0)
			merge_ranges(test - 1, test);
	}
	return true;
}

static bool *
make_flags(bool value, const HwcTestContext *context)
{
	int n = context->batch->nrows;

	return memset(hwc_scratch_array(context->scratch, bool, n), value, n);
}

static void
drop_nulls(const HwcStoredColumn *column, int n, bool *flags)
{
	if (column->nulls)
		hwc_flags_update(column->nulls, n, HWC_DROP_MATCHES, flags);
}

static void
flag_match(const HwcRowMatch *match, const HwcTestContext *context, bool *flags)
{
	HwcPacked integers = match->column->integers;
	int n = context->batch->nrows;

	if (match->is_member)
		hwc_flag_members(integers, n, match->is_member, flags);
	else if (match->negated)
		for (int r = 0; r < match->nranges; r++)
			hwc_flag_range(integers, n, match->ranges[r], HWC_DROP_MATCHES, flags);
	else if (match->nranges == 1)
		hwc_flag_range(integers, n, match->ranges[0], HWC_KEEP_MATCHES, flags);
	else
	{
		bool matches[HWC_BATCH_ROWS] = {0};

		for (int r = 0; r < match->nranges; r++)
			hwc_flag_range(integers, n, match->ranges[r], HWC_ADD_MATCHES, matches);
		hwc_flags_update(matches, n, HWC_KEEP_MATCHES, flags);
	}
	drop_nulls(match->column, n, flags);
}

static void
flag_columns(const HwcStoredTest *test, HwcBatch *batch, bool *flags)
{
	const HwcStoredColumn *a = batch->peek(batch, test->column);
	const HwcStoredColumn *b = batch->peek(batch, test->other_column);
	uint32 differences[HWC_BATCH_ROWS];

	hwc_flag_range(hwc_subtract_distances(a->integers, b->integers, batch->nrows, differences),
				   batch->nrows, test->range, test->negated ? HWC_DROP_MATCHES : HWC_KEEP_MATCHES,
				   flags);
	drop_nulls(a, batch->nrows, flags);
	drop_nulls(b, batch->nrows, flags);
}

static void flag_rows(const HwcStoredTest *test, const HwcTestContext *context, bool *flags);

static void
flag_alternatives(const HwcStoredTest *test, const HwcTestContext *context, bool *flags)
{
	int n = context->batch->nrows;
	bool *any = make_flags(false, context);
	bool *part = make_flags(false, context);

	for (int p = 0; p < test->nparts; p++)
		if (has_flags(&test->parts[p]))
		{
			flag_rows(&test->parts[p], context, memcpy(part, flags, n));
			hwc_flags_update(part, n, HWC_ADD_MATCHES, any);
		}
	memcpy(flags, any, n);
}

static void
flag_conjunction(const HwcStoredTest *tests, int ntests, const HwcTestContext *context, bool *flags)
{
	for (int t = 0; t < ntests; t++)
		if (has_flags(&tests[t]) && memchr(flags, true, context->batch->nrows) != NULL)
			flag_rows(&tests[t], context, flags);
}

/* Clears the flags of the rows that the test shows to fail. */
static void
flag_rows(const HwcStoredTest *test, const HwcTestContext *context, bool *flags)
{
	HwcBatch *batch = context->batch;

	check_stack_depth();
	if (test->match.column)
		flag_match(&test->match, context, flags);
	else if (test->kind == HWC_TEST_AND)
		flag_conjunction(test->parts, test->nparts, context, flags);
	else if (test->kind == HWC_TEST_OR)
		flag_alternatives(test, context, flags);
	else if (test->kind == HWC_TEST_COLUMNS)
		flag_columns(test, batch, flags);
	else
		hwc_flags_update(batch->peek(batch, test->column)->nulls, batch->nrows,
						 test->negated ? HWC_DROP_MATCHES : HWC_KEEP_MATCHES, flags);
}

const bool *
hwc_prefilter_flags(HwcPrefilter *prefilter)
{
	int first = 0;
	bool *flags;

	while (first < prefilter->njudged && !has_flags(&prefilter->tests[first]))
		first++;
	if (first == prefilter->njudged)
		return NULL;
	hwc_scratch_reset(prefilter->context.scratch);
	flags = make_flags(true, &prefilter->context);
	flag_conjunction(prefilter->tests, prefilter->njudged, &prefilter->context, flags);
	return flags;
}

bool
hwc_prefilter_has_decided(const HwcPrefilter *prefilter, int condition)
{
	return condition < prefilter->njudged &&
		   prefilter->tests[condition].verdict <= HWC_FLAGS_DECIDE;
}
