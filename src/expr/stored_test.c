/*
 * stored_test.c
 *	  Recognises the conditions that stored columns can answer, and judges those on one column.
 *
 * A comparison with constants becomes ranges of keys.  The bounds of a batch are compared with
 * those, and where the keys are the stored integers themselves, so are its rows.  A constant is
 * used only once it is at hand: it is the stage that evaluates it, when a row first needs it.
 *
 * Any condition on a column with a small dictionary is speculated on for all entries.  That can
 * neither raise an error nor show a value to a user's function.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "expr/stored_test.h"

/* Each range takes a pass over the integers.  Looking each row up is faster than more passes. */
#define MAX_CODE_RANGES 6
#define MAX_VALUE_RANGES 24

/* The keys that match a test's operand */
typedef struct HwcOperandKeys
{
	uint64 scan; /* of the program, for whose constants they were found */
	HwcExtent *ranges;
	int nranges;
	HwcExtent certain; /* if there is one value */
	bool is_exact;
	bool has_null;
} HwcOperandKeys;

/* A condition's results for the entries of a dictionary */
typedef struct HwcEntryTruths
{
	uint64 dictionary;
	int count;
	uint64 scan;
	uint64 constants_found; /* if that changes, speculation may succeed after all */
	bool are_known;
	bool null_passes;
	int npassing;
	int nranges; /* of consecutive codes that pass; only the first ones are stored */
	HwcExtent ranges[MAX_CODE_RANGES];
	bool passes[HWC_BATCH_ROWS];
} HwcEntryTruths;

typedef struct EntryBatch
{
	HwcBatch batch;
	const HwcStoredColumn *column;
} EntryBatch;

static bool
is_column(const HwcExpr *expr)
{
	return expr->kind == HWC_EXPR_COLUMN || expr->kind == HWC_EXPR_STORED;
}

static HwcKeyComparison
integer_comparison(HwcComparison how)
{
	const HwcType *type = hwc_type(INT8OID);

	return (HwcKeyComparison){
		.column_type = type, .value_type = type, .how = how, .scale = HWC_NOT_SCALED};
}

static Oid
base_type_of(void *expr)
{
	return getBaseType(exprType(expr));
}

/* "compared" is the column as the operator sees it.  A test for <> is that for =, negated. */
static bool
describe_operator(HwcStoredTest *test, Oid operator_id, Oid collation, HwcExpr *column,
				  Node *compared, Oid value_type)
{
	Oid stored_type = base_type_of(column->source);

	if (!OidIsValid(operator_id))
		return false;
	test->column = column->column;
	if (hwc_key_comparison_init(&test->comparison, operator_id, collation, stored_type,
								base_type_of(compared), getBaseType(value_type)))
		return true;

	/* Enums and unsigned integers have no keys, but are equal if their stored integers are. */
	test->comparison = integer_comparison(HWC_EQ);
	return hwc_equality_kind(get_opcode(operator_id), collation) == HWC_KIND_SIGNED &&
		   hwc_type(stored_type)->kind != HWC_KIND_FLOAT;
}

static bool
describe_comparison(HwcStoredTest *test, const OpExpr *op)
{
	HwcExpr *const *args = test->expr->args;
	int left = is_column(args[0]) ? 0 : 1;
	Oid operator_id = left == 0 ? op->opno : get_commutator(op->opno);
	Node *compared = list_nth(op->args, left);
	Oid value_type = exprType(list_nth(op->args, 1 - left));

	/* A user's operator may name any other as its commutator or negator. */
	test->operand = args[1 - left];
	if (!is_column(args[left]) || op->opno >= FirstGenbkiObjectId ||
		(test->operand->kind != HWC_EXPR_CONSTANT && !is_column(test->operand)))
		return false;
	if (describe_operator(test, operator_id, op->inputcollid, args[left], compared, value_type))
		return true;
	test->negated = true;
	return describe_operator(test, get_negator(operator_id), op->inputcollid, args[left], compared,
							 value_type);
}

static HwcTestKind
kind_of_call(HwcStoredTest *test)
{
	const HwcExpr *expr = test->expr;
	const HwcKeyComparison *comparison = &test->comparison;

	if (!IsA(expr->source, OpExpr) || expr->nargs != 2 || !expr->repeatable ||
		!describe_comparison(test, (const OpExpr *) expr->source))
		return HWC_TEST_OTHER;
	if (test->operand->kind == HWC_EXPR_CONSTANT)
		return HWC_TEST_VALUES;
	test->other_column = test->operand->column;
	return comparison->column_type->calendar == comparison->value_type->calendar &&
				   (comparison->column_type->kind == HWC_KIND_SIGNED ||
					comparison->column_type->kind == HWC_KIND_NUMERIC)
			   ? HWC_TEST_COLUMNS
			   : HWC_TEST_OTHER;
}

static HwcTestKind
kind_of_list(HwcStoredTest *test)
{
	const ScalarArrayOpExpr *in = (const ScalarArrayOpExpr *) test->expr->source;
	HwcExpr *sought = test->expr->args[0];

	test->operand = test->expr;
	test->negated = test->expr->negated;
	return is_column(sought) &&
				   describe_operator(test, in->useOr ? in->opno : get_negator(in->opno),
									 in->inputcollid, sought, linitial(in->args),
									 get_base_element_type(exprType(lsecond(in->args))))
			   ? HWC_TEST_VALUES
			   : HWC_TEST_OTHER;
}

void
hwc_stored_test_init(HwcStoredTest *test, HwcExpr *condition)
{
	HwcExprKind kind = condition->kind;
	const HwcExpr *subject =
		kind == HWC_EXPR_NOT || kind == HWC_EXPR_IS_NULL ? condition->args[0] : condition;

	check_stack_depth();
	*test = (HwcStoredTest){.kind = HWC_TEST_OTHER, .expr = condition};
	if (is_column(subject))
	{
		test->kind = kind == HWC_EXPR_IS_NULL ? HWC_TEST_NULL : HWC_TEST_VALUES;
		test->column = subject->column;
		test->negated = kind == HWC_EXPR_NOT || condition->negated;
		test->comparison = integer_comparison(HWC_EQ);
	}
	else if (kind == HWC_EXPR_CALL)
		test->kind = kind_of_call(test);
	else if (kind == HWC_EXPR_IN)
		test->kind = kind_of_list(test);
	else if (kind == HWC_EXPR_AND || kind == HWC_EXPR_OR)
	{
		test->kind = kind == HWC_EXPR_AND ? HWC_TEST_AND : HWC_TEST_OR;
		test->parts = palloc(sizeof(HwcStoredTest) * condition->nargs);
		for (; test->nparts < condition->nargs; test->nparts++)
			hwc_stored_test_init(&test->parts[test->nparts], condition->args[test->nparts]);
	}
}

static bool
operand_is_at_hand(const HwcStoredTest *test, HwcProgram *program)
{
	if (test->operand == NULL)
		return true;
	return test->operand->kind == HWC_EXPR_IN ? hwc_list_is_at_hand(test->operand, program)
											  : hwc_constant_is_at_hand(test->operand, program);
}

static void
find_keys(const HwcStoredTest *test, const HwcTestContext *context)
{
	HwcOperandKeys *keys = test->keys;
	const HwcExpr *operand = test->operand;
	const HwcValueList *list = operand ? operand->list : NULL;
	NullableDatum value = {.value = BoolGetDatum(true)};
	MemoryContext caller = MemoryContextSwitchTo(context->scratch->context);
	HwcExtent *ranges;
	int n;

	if (operand)
		value = list ? operand->args[1]->constant : operand->constant;
	n = value.isnull ? 0 : list ? list->nentries : 1;
	if (keys->ranges)
		pfree(keys->ranges);
	ranges = MemoryContextAllocHuge(context->memory, sizeof(HwcExtent) * n);
	*keys = (HwcOperandKeys){.scan = context->program->scan,
							 .ranges = ranges,
							 .certain = {.min = PG_INT64_MAX, .max = PG_INT64_MIN},
							 .is_exact = true,
							 .has_null = value.isnull || (list && list->has_null)};
	for (int i = 0; i < n; i++)
	{
		HwcKeyRange range =
			hwc_key_range(&test->comparison, list ? list->entries[i].value : value.value);

		CHECK_FOR_INTERRUPTS();
		ranges[i] = range.possible;
		keys->certain = range.certain;
		keys->is_exact &=
			range.certain.min == range.possible.min && range.certain.max == range.possible.max;
	}
	keys->nranges = hwc_ranges_sort(ranges, n);
	MemoryContextSwitchTo(caller);
}

static const HwcOperandKeys *
keys_for(HwcStoredTest *test, const HwcStoredColumn *column, const HwcTestContext *context)
{
	int scale = column->form == HWC_STORED_DECIMAL ? column->scale : HWC_NOT_SCALED;

	if (test->keys == NULL)
		test->keys = MemoryContextAllocZero(context->memory, sizeof(HwcOperandKeys));
	else if (test->keys->scan == context->program->scan && test->comparison.scale == scale)
		return test->keys;
	test->comparison.scale = scale;
	find_keys(test, context);
	return test->keys;
}

HwcVerdict
hwc_judge_values(HwcStoredTest *test, const HwcTestContext *context)
{
	const HwcStoredColumn *column;
	const HwcOperandKeys *keys;
	bool all_match;
	int first;
	int n;

	if (!operand_is_at_hand(test, context->program))
		return HWC_BARRIER;
	if ((column = context->batch->peek(context->batch, test->column)) == NULL)
		return hwc_verdict_without_column(test);
	keys = keys_for(test, column, context);

	/* Nothing differs from NULL, and even NULL is missing from an empty list. */
	if (test->negated && keys->has_null)
		return HWC_NONE_PASS;
	if (test->negated && test->expr->kind == HWC_EXPR_IN && test->expr->list->nentries == 0)
		return HWC_ALL_PASS;

	n = hwc_ranges_overlapping(keys->ranges, keys->nranges, column->bounds, &first);
	all_match = keys->certain.min <= column->bounds.min && column->bounds.max <= keys->certain.max;
	if (test->negated ? all_match : n == 0)
		return HWC_NONE_PASS;
	test->match = (HwcRowMatch){.column = column, .negated = true};
	if (test->negated ? n == 0 : all_match)
		return column->nulls ? HWC_FLAGS_DECIDE : HWC_ALL_PASS;

	if (!keys->is_exact || n > MAX_VALUE_RANGES)
		return HWC_UNDECIDED;
	test->match = (HwcRowMatch){
		.column = column, .ranges = keys->ranges + first, .nranges = n, .negated = test->negated};
	return HWC_FLAGS_DECIDE;
}

/* Stored results are read only from a batch that can show them. */
static const HwcStoredColumn *
peek_at_entries(HwcBatch *batch, int column)
{
	return ((EntryBatch *) batch)->column;
}

/* Evaluates the condition on a batch that has each entry once, and then a NULL. */
static bool
speculate_on_entries(const HwcStoredTest *test, const HwcStoredColumn *column,
					 const HwcTestContext *context)
{
	const HwcDictionary *dictionary = column->dictionary;
	HwcEntryTruths *truths = test->truths;
	HwcScratch *scratch = context->scratch;
	int position = test->expr->subject->column;
	int n = dictionary->count;
	EntryBatch source = {.batch = {.nrows = n + 1, .peek = peek_at_entries}, .column = column};
	HwcEval eval =
		hwc_eval_begin(context->program, &source.batch, hwc_all_rows, n + 1, true, scratch);
	HwcColumn entries = hwc_column_repeat((Datum) 0, true, n + 1, scratch);
	const HwcColumn *result;

	memcpy(entries.values, dictionary->entries, sizeof(Datum) * n);
	memset(entries.nulls, false, n);
	source.batch.columns = hwc_scratch_array(scratch, HwcColumn, position + 1);
	source.batch.columns[position] = entries;
	if ((result = hwc_expr_eval(test->expr, &eval)) == NULL || hwc_eval_rows_done(&eval) <= n)
		return false;

	truths->null_passes = !hwc_is_null(result, n) && result->values[n];
	truths->npassing = truths->nranges = 0;
	for (int code = 0; code < n; code++)
	{
		if (!(truths->passes[code] = !hwc_is_null(result, code) && result->values[code]))
			continue;
		truths->npassing++;
		if ((code == 0 || !truths->passes[code - 1]) && truths->nranges++ < MAX_CODE_RANGES)
			truths->ranges[truths->nranges - 1].min = code;
		if (truths->nranges <= MAX_CODE_RANGES)
			truths->ranges[truths->nranges - 1].max = code;
	}
	return true;
}

/* NULL if they are not to be had. */
static const HwcEntryTruths *
truths_for(HwcStoredTest *test, const HwcStoredColumn *column, const HwcTestContext *context)
{
	const HwcDictionary *dictionary = column->dictionary;
	const HwcProgram *program = context->program;
	HwcEntryTruths *truths = test->truths;

	if (truths == NULL || truths->dictionary != dictionary->id ||
		truths->count != dictionary->count || truths->scan != program->scan ||
		(!truths->are_known && truths->constants_found != program->constants_found))
	{
		if (dictionary->count >= context->batch->nrows)
			return NULL;
		if (truths == NULL)
			truths = test->truths = MemoryContextAlloc(context->memory, sizeof(HwcEntryTruths));
		truths->are_known = speculate_on_entries(test, column, context);
		truths->dictionary = dictionary->id;
		truths->count = dictionary->count;
		truths->scan = program->scan;
		truths->constants_found = program->constants_found;
	}
	return truths->are_known ? truths : NULL;
}

HwcVerdict
hwc_judge_entries(HwcStoredTest *test, const HwcTestContext *context)
{
	const HwcExpr *expr = test->expr;
	const HwcStoredColumn *column = NULL;
	const HwcEntryTruths *truths = NULL;

	if (expr->subject && expr->can_speculate)
		column = context->batch->peek(context->batch, expr->subject->column);
	if (column && column->form == HWC_STORED_CODE)
		truths = truths_for(test, column, context);
	if (truths == NULL)
		return expr->never_raises ? HWC_UNDECIDED : HWC_BARRIER;

	if (column->nulls && truths->null_passes)
		return HWC_UNDECIDED;
	if (truths->npassing == 0)
		return HWC_NONE_PASS;
	if (truths->npassing == truths->count && column->nulls == NULL)
		return HWC_ALL_PASS;
	test->match = (HwcRowMatch){.column = column};
	if (truths->nranges > MAX_CODE_RANGES)
		test->match.is_member = truths->passes;
	else
	{
		test->match.ranges = truths->ranges;
		test->match.nranges = truths->nranges;
	}
	return HWC_FLAGS_DECIDE;
}
