/*
 * prune.c
 *	  Tests conditions against the bounds of blocks.
 *
 * A comparison becomes a range of order keys that holds every value for which it is true,
 * and perhaps more.  A condition that is not understood keeps all blocks.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "codec/prune.h"
#include "expr/interpreted.h"
#include "types/key_range.h"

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
	HwcKeyComparison comparison;
	HwcOperand *operand;
	ExprState *value;
} HwcBlockTest;

static const HwcExtent all_keys = {.min = PG_INT64_MIN, .max = PG_INT64_MAX};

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
	Oid value_type = kind == TEST_VALUE ? exprType(right) : get_element_type(exprType(right));
	HwcBlockTest test = {.kind = kind};

	if (column == NULL || depends_on_row_or_run(right, parent) ||
		!hwc_key_comparison_init(&test.comparison, operator_id, collation, column->vartype,
								 exprType(left), value_type))
		return NULL;
	test.attribute = column->varattno;
	test.operand = palloc(sizeof(HwcOperand));
	*test.operand =
		(HwcOperand){.expr = right, .guard = IsA(right, Const) ? NIL : list_copy(guard)};
	pruner->operands = lappend(pruner->operands, test.operand);
	test.value = parent ? hwc_init_interpreted((Expr *) right, parent) : NULL;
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

/* The ranges of keys that match the operand, or any of its elements. */
static int
evaluate_ranges(const HwcBlockTest *test, ExprContext *econtext, HwcExtent **result)
{
	bool isnull;
	Datum value = ExecEvalExpr(test->value, econtext, &isnull);
	Datum *values = &value;
	bool *nulls = &isnull;
	int nvalues = 1;
	HwcExtent *ranges;
	int n = 0;

	if (test->kind == TEST_ELEMENTS && !isnull)
	{
		Oid type = test->comparison.value_type->oid;
		int16 length;
		bool by_value;
		char align;

		get_typlenbyvalalign(type, &length, &by_value, &align);
		deconstruct_array(DatumGetArrayTypeP(value), type, length, by_value, align, &values, &nulls,
						  &nvalues);
	}
	*result = ranges = palloc(sizeof(HwcExtent) * nvalues);
	for (int i = 0; i < nvalues; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!nulls[i])
			ranges[n++] = hwc_key_range(&test->comparison, values[i]).possible;
	}
	return hwc_ranges_sort(ranges, n);
}

static void
test_column(const HwcBlockTest *test, ExprContext *econtext, const HwcBounds *bounds,
			uint32 nblocks, bool *wanted)
{
	HwcExtent *ranges = unconstify(HwcExtent *, &all_keys);
	int nranges = test->value ? evaluate_ranges(test, econtext, &ranges) : 1;
	int first;

	for (uint32 b = 0; b < nblocks; b++)
		wanted[b] =
			wanted[b] && (test->kind == TEST_NULL
							  ? bounds[b].has_nulls != 0
							  : hwc_ranges_overlapping(ranges, nranges, bounds[b], &first) > 0);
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
