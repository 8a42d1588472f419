/*
 * prune.c
 *	  Tests conditions against the bounds of blocks.
 *
 * A comparison becomes a range of order keys that holds every value for which it is true,
 * and perhaps more.  A condition that is not understood keeps all blocks.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/date.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "codec/prune.h"
#include "vector/batch.h"

/* More than any time zone's offset */
#define ZONE_SLACK (8 * USECS_PER_DAY)

typedef enum TestKind
{
	TEST_ALL,
	TEST_ANY,
	TEST_NULL,
	TEST_NOT_NULL,
	TEST_VALUE,
	TEST_ELEMENTS
} TestKind;

typedef struct HwcBlockTest
{
	TestKind kind;
	List *parts; /* TEST_ALL and TEST_ANY */
	AttrNumber attribute;

	/* TEST_VALUE and TEST_ELEMENTS */
	const HwcType *column_type;
	int strategy;
	HwcOperand *operand;
	ExprState *value;
	const HwcType *value_type;
} HwcBlockTest;

typedef struct Range
{
	int64 min;
	int64 max;
} Range;

static const Range all_keys = {PG_INT64_MIN, PG_INT64_MAX};

static HwcBlockTest *
make_test(HwcPruner *pruner, HwcBlockTest test)
{
	if (test.attribute > 0)
		pruner->attributes = bms_add_member(pruner->attributes, test.attribute);
	return memcpy(palloc(sizeof(test)), &test, sizeof(test));
}

static Var *
column_of(Node *node)
{
	if (IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	return IsA(node, Var) ? (Var *) node : NULL;
}

/* Do equal values of the two types have the same order key? */
static bool
have_same_keys(const HwcType *a, const HwcType *b)
{
	return hwc_has_order_keys(a) && hwc_has_order_keys(b) && a->kind == b->kind &&
		   a->calendar == b->calendar;
}

static bool
are_on_calendar(const HwcType *a, const HwcType *b)
{
	return a->calendar != HWC_CALENDAR_NONE && b->calendar != HWC_CALENDAR_NONE;
}

/* Does this comparison of text agree with the order of its bytes? */
static bool
follows_bytes(Oid collation, int strategy)
{
	return OidIsValid(collation) &&
		   (strategy == BTEqualStrategyNumber ? get_collation_isdeterministic(collation)
											  : hwc_collation_is_c(collation));
}

/* An operand cannot have a column, nor a parameter under a plain EXPLAIN, where none is set. */
static bool
depends_on_row_or_run(Node *node, PlanState *parent)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param))
		return parent && (parent->state->es_top_eflags & EXEC_FLAG_EXPLAIN_ONLY);
	return IsA(node, Var) || expression_tree_walker(node, depends_on_row_or_run, parent);
}

static HwcBlockTest *
compile_comparison(HwcPruner *pruner, TestKind kind, Oid operator_id, Oid collation, Node *left,
				   Node *right, List *guard, PlanState *parent)
{
	const Var *column = column_of(left);
	const HwcType *type = hwc_type(exprType(left));
	HwcBlockTest test = {.kind = kind, .column_type = type};

	if (column == NULL || !have_same_keys(type, hwc_type(column->vartype)) ||
		depends_on_row_or_run(right, parent))
		return NULL;
	test.attribute = column->varattno;
	test.strategy = get_op_opfamily_strategy(
		operator_id, lookup_type_cache(type->oid, TYPECACHE_BTREE_OPFAMILY)->btree_opf);
	test.value_type =
		hwc_type(kind == TEST_VALUE ? exprType(right) : get_element_type(exprType(right)));
	if (test.strategy == InvalidStrategy ||
		(type->is_text && !follows_bytes(collation, test.strategy)) ||
		!(have_same_keys(test.value_type, type) || are_on_calendar(test.value_type, type)))
		return NULL;
	test.operand = palloc(sizeof(HwcOperand));
	*test.operand =
		(HwcOperand){.expr = right, .guard = IsA(right, Const) ? NIL : list_copy(guard)};
	pruner->operands = lappend(pruner->operands, test.operand);
	test.value = parent ? ExecInitExpr((Expr *) right, parent) : NULL;
	return make_test(pruner, test);
}

static HwcBlockTest *compile(HwcPruner *pruner, Node *condition, List *guard, PlanState *parent);

static Node *
is_not_true(Node *condition)
{
	BooleanTest *test = makeNode(BooleanTest);

	test->arg = (Expr *) condition;
	test->booltesttype = IS_NOT_TRUE;
	test->location = -1;
	return (Node *) test;
}

static HwcBlockTest *
compile_list(HwcPruner *pruner, TestKind kind, List *conditions, List *guard, PlanState *parent)
{
	int earlier_operands = list_length(pruner->operands);
	List *parts = NIL;
	ListCell *cell;

	guard = list_copy(guard);
	foreach(cell, conditions)
	{
		HwcBlockTest *part = compile(pruner, lfirst(cell), guard, parent);

		if (part)
			parts = lappend(parts, part);
		else if (kind == TEST_ANY)
		{
			pruner->operands = list_truncate(pruner->operands, earlier_operands);
			return NULL;
		}

		/* Core goes on to the next part unless this one decides. */
		guard = lappend(guard, kind == TEST_ALL ? lfirst(cell) : is_not_true(lfirst(cell)));
	}
	return parts == NIL ? NULL : make_test(pruner, (HwcBlockTest){.kind = kind, .parts = parts});
}

/* NULL if the condition could hold in any block.  Without a parent, the test cannot be run. */
static HwcBlockTest *
compile(HwcPruner *pruner, Node *condition, List *guard, PlanState *parent)
{
	const BoolExpr *logic = (BoolExpr *) condition;
	const NullTest *null_test = (NullTest *) condition;
	const OpExpr *op = (OpExpr *) condition;
	const ScalarArrayOpExpr *in = (ScalarArrayOpExpr *) condition;

	check_stack_depth();
	if (is_andclause(condition) || is_orclause(condition))
		return compile_list(pruner, is_andclause(condition) ? TEST_ALL : TEST_ANY, logic->args,
							guard, parent);
	if (IsA(condition, NullTest) && !null_test->argisrow && IsA(null_test->arg, Var))
		return make_test(
			pruner,
			(HwcBlockTest){.kind = null_test->nulltesttype == IS_NULL ? TEST_NULL : TEST_NOT_NULL,
						   .attribute = ((Var *) null_test->arg)->varattno});
	if (IsA(condition, ScalarArrayOpExpr) && in->useOr)
		return compile_comparison(pruner, TEST_ELEMENTS, in->opno, in->inputcollid,
								  linitial(in->args), lsecond(in->args), guard, parent);
	if (!IsA(condition, OpExpr) || list_length(op->args) != 2)
		return NULL;
	if (column_of(linitial(op->args)))
		return compile_comparison(pruner, TEST_VALUE, op->opno, op->inputcollid, linitial(op->args),
								  lsecond(op->args), guard, parent);
	return compile_comparison(pruner, TEST_VALUE, get_commutator(op->opno), op->inputcollid,
							  lsecond(op->args), linitial(op->args), guard, parent);
}

bool
hwc_condition_may_prune(Node *condition)
{
	return compile(&(HwcPruner){0}, condition, NIL, NULL) != NULL;
}

void
hwc_pruner_init(HwcPruner *pruner, List *conditions, PlanState *parent)
{
	*pruner = (HwcPruner){.econtext = CreateExprContext(parent->state)};
	pruner->test = compile_list(pruner, TEST_ALL, conditions, NIL, parent);
}

/* For a date or a timestamp of another type than the column: the keys that could equal it. */
static Range
keys_near_moment(const HwcBlockTest *test, int64 value)
{
	HwcCalendar from = test->value_type->calendar;
	HwcCalendar to = test->column_type->calendar;
	int overflow = 0;
	int64 slack = from == HWC_CALENDAR_UTC ? ZONE_SLACK : 0;

	if (from == HWC_CALENDAR_DAYS)
		value = to == HWC_CALENDAR_UTC ? date2timestamptz_opt_overflow((DateADT) value, &overflow)
									   : date2timestamp_opt_overflow((DateADT) value, &overflow);
	else if (to == HWC_CALENDAR_UTC)
		value = timestamp2timestamptz_opt_overflow(value, &overflow);
	if (overflow != 0 || !IS_VALID_TIMESTAMP(value) || value >= END_TIMESTAMP - slack)
		return all_keys;
	if (to != HWC_CALENDAR_DAYS)
		return (Range){value - slack, value + slack};

	/* The division rounds up or down, and either gives a day that is next to the value. */
	return (Range){(value - slack) / USECS_PER_DAY, (value + slack) / USECS_PER_DAY};
}

/* The keys of all values for which the comparison with this one could be true. */
static Range
matching_keys(const HwcBlockTest *test, Datum value)
{
	HwcStorage type = hwc_storage_of(test->value_type->oid);
	bool same_keys = have_same_keys(test->value_type, test->column_type);
	bool exact = same_keys && test->column_type->kind == HWC_KIND_SIGNED;
	int64 key;
	Range range;

	if (type.by_value)
		value = hwc_sign_extend(value, type.length);
	else if (type.length == -1)
		value = PointerGetDatum(PG_DETOAST_DATUM_PACKED(value));
	key = hwc_order_key(test->value_type, type.length, value);
	range = same_keys ? (Range){key, key} : keys_near_moment(test, key);

	if (test->strategy == BTLessStrategyNumber && exact && key > PG_INT64_MIN)
		range.max--;
	if (test->strategy == BTGreaterStrategyNumber && exact && key < PG_INT64_MAX)
		range.min++;
	if (test->strategy < BTEqualStrategyNumber)
		range.min = PG_INT64_MIN;
	if (test->strategy > BTEqualStrategyNumber)
		range.max = PG_INT64_MAX;
	return range;
}

static int
compare_ranges(const void *a, const void *b)
{
	const Range *x = a;
	const Range *y = b;

	return x->max != y->max ? (x->max > y->max) - (x->max < y->max)
							: (x->min > y->min) - (x->min < y->min);
}

/*
 * The ranges of keys that match the operand, or any of its elements.  They are sorted by their
 * ends, and each start is lowered to the least start that follows.  So overlaps_any() need only
 * look at the first range that ends at or after a block's minimum.
 */
static int
evaluate_ranges(const HwcBlockTest *test, ExprContext *econtext, Range **result)
{
	bool isnull;
	Datum value = ExecEvalExpr(test->value, econtext, &isnull);
	Datum *values = &value;
	bool *nulls = &isnull;
	int nvalues = 1;
	Range *ranges;
	int n = 0;

	if (test->kind == TEST_ELEMENTS && !isnull)
	{
		Oid type = test->value_type->oid;
		int16 length;
		bool by_value;
		char align;

		get_typlenbyvalalign(type, &length, &by_value, &align);
		deconstruct_array(DatumGetArrayTypeP(value), type, length, by_value, align, &values, &nulls,
						  &nvalues);
	}
	*result = ranges = palloc(sizeof(Range) * nvalues);
	for (int i = 0; i < nvalues; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!nulls[i])
			ranges[n++] = matching_keys(test, values[i]);
	}
	qsort(ranges, n, sizeof(Range), compare_ranges);
	for (int i = n - 1; i > 0; i--)
		ranges[i - 1].min = Min(ranges[i - 1].min, ranges[i].min);
	return n;
}

static bool
overlaps_any(HwcBounds bounds, const Range *ranges, int n)
{
	int low = 0;

	for (int high = n; low < high;)
	{
		int middle = low + (high - low) / 2;

		if (ranges[middle].max < bounds.min)
			low = middle + 1;
		else
			high = middle;
	}
	return low < n && ranges[low].min <= bounds.max && bounds.min <= bounds.max;
}

static void
test_column(const HwcBlockTest *test, ExprContext *econtext, const HwcBounds *bounds,
			uint32 nblocks, bool *wanted)
{
	Range *ranges = unconstify(Range *, &all_keys);
	int nranges = test->value ? evaluate_ranges(test, econtext, &ranges) : 1;

	for (uint32 b = 0; b < nblocks; b++)
		wanted[b] =
			wanted[b] && (test->kind == TEST_NULL ? bounds[b].has_nulls != 0
												  : overlaps_any(bounds[b], ranges, nranges));
}

/* Clears the flags of the blocks that fail the test. */
static void
narrow(const HwcBlockTest *test, ExprContext *econtext, const HwcBounds *const *bounds,
	   uint32 nblocks, bool *wanted)
{
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (memchr(wanted, true, nblocks) == NULL)
		return;
	if (test->kind == TEST_ALL)
		foreach(cell, test->parts)
			narrow(lfirst(cell), econtext, bounds, nblocks, wanted);
	else if (test->kind == TEST_ANY)
	{
		bool *undecided = memcpy(palloc(nblocks), wanted, nblocks);
		bool *passed = palloc(nblocks);

		foreach(cell, test->parts)
		{
			narrow(lfirst(cell), econtext, bounds, nblocks, memcpy(passed, undecided, nblocks));
			for (uint32 b = 0; b < nblocks; b++)
				undecided[b] &= !passed[b];
		}
		for (uint32 b = 0; b < nblocks; b++)
			wanted[b] &= !undecided[b];
		pfree(undecided);
		pfree(passed);
	}
	else if (bounds[test->attribute] && !(test->operand && test->operand->held_back))
		test_column(test, econtext, bounds[test->attribute], nblocks, wanted);
}

void
hwc_prune(const HwcPruner *pruner, const HwcBounds *const *bounds, uint32 nblocks, bool *wanted)
{
	MemoryContext caller = MemoryContextSwitchTo(pruner->econtext->ecxt_per_tuple_memory);

	memset(wanted, true, nblocks);
	if (pruner->test)
		narrow(pruner->test, pruner->econtext, bounds, nblocks, wanted);
	MemoryContextSwitchTo(caller);
	ResetExprContext(pruner->econtext);
}
