/*
 * stored_test.h
 *	  A condition as a test on stored columns: what prefilter.c shares with stored_test.c.
 */
#ifndef HWC_EXPR_STORED_TEST_H
#define HWC_EXPR_STORED_TEST_H

#include "expr/tree.h"
#include "types/key_range.h"
#include "vector/stored.h"

/*
 * What a test can say about the rows of one batch.  A row passes if the condition is true.
 * The later a verdict is listed, the less it says.
 */
typedef enum HwcVerdict
{
	HWC_NONE_PASS,
	HWC_ALL_PASS,
	HWC_FLAGS_DECIDE, /* the test can flag the rows that pass */
	HWC_FLAGS_NARROW, /* it can flag those and some others */
	HWC_UNDECIDED,	  /* it knows nothing, except that the condition is harmless */
	HWC_BARRIER		  /* the condition might have an effect or raise an error */
} HwcVerdict;

typedef enum HwcTestKind
{
	HWC_TEST_OTHER,
	HWC_TEST_AND,
	HWC_TEST_OR,
	HWC_TEST_NULL,
	HWC_TEST_VALUES, /* a column against a constant or a list, or a boolean column */
	HWC_TEST_COLUMNS /* one column against another */
} HwcTestKind;

/* The rows that are not NULL and whose integer is in one of the ranges, or if "negated" in none. */
typedef struct HwcRowMatch
{
	const HwcStoredColumn *column; /* NULL if the test flags rows in another way */
	const HwcExtent *ranges;
	int nranges;
	bool negated;
	const bool *is_member; /* if set, it replaces the ranges */
} HwcRowMatch;

typedef struct HwcStoredTest
{
	HwcTestKind kind;
	HwcExpr *expr;
	bool negated; /* IS NOT NULL, <>, NOT IN, NOT */
	int nparts;
	struct HwcStoredTest *parts;

	int column;
	int other_column;
	HwcExpr *operand; /* a constant, the IN itself, or NULL for a boolean column */
	HwcKeyComparison comparison;

	struct HwcOperandKeys *keys;   /* made on demand */
	struct HwcEntryTruths *truths; /* likewise */

	/* For the current batch */
	HwcVerdict verdict;
	HwcRowMatch match;
	HwcExtent range; /* for "match" to point to */
} HwcStoredTest;

/* What the tests of one prefilter work with */
typedef struct HwcTestContext
{
	HwcProgram *program;
	HwcBatch *batch;
	MemoryContext memory; /* lasts as long as the tests */
	HwcScratch *scratch;
} HwcTestContext;

/* In the current memory context. */
extern void hwc_stored_test_init(HwcStoredTest *test, HwcExpr *condition);

/* Results that the batch does not have are computed, which may raise an error. */
static inline HwcVerdict
hwc_verdict_without_column(const HwcStoredTest *test)
{
	return test->expr->reads_stored_result ? HWC_BARRIER : HWC_UNDECIDED;
}

/* These two set the test's "match" if they return HWC_FLAGS_DECIDE. */
extern HwcVerdict hwc_judge_values(HwcStoredTest *test, const HwcTestContext *context);
extern HwcVerdict hwc_judge_entries(HwcStoredTest *test, const HwcTestContext *context);

#endif
