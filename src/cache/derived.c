/*
 * derived.c
 *	  Chooses and computes a scan's derived columns.
 *
 * An expression gets a column once an earlier scan has met it.  Until then the scan reads the
 * columns that it is computed from, so those are what is cached if its constants never repeat.  The
 * same goes for an expression that has raised an error while it was being filled: a cast that is
 * guarded by a condition is then computed from its cached argument.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/rel.h"

#include "cache/arena.h"
#include "cache/derived.h"
#include "cache/history.h"
#include "vector/system_columns.h"

#define MAX_DERIVED_COLUMNS 64

static HwcDerivedColumn *
column_with_key(const HwcDerivedColumns *derived, const HwcCacheKey *key)
{
	ListCell *cell;

	foreach(cell, derived->columns)
		if (hwc_cache_keys_equal(((HwcDerivedColumn *) lfirst(cell))->key, key))
			return lfirst(cell);
	return NULL;
}

static bool
is_worth_a_column(HwcDerivedColumns *derived, HwcCacheKey *key)
{
	HwcColumnHistory history = {.is_known = false};
	ListCell *cell;

	if (hwc_arena_attach())
		history = hwc_history_of(key);
	if (history.cannot_be_filled || history.is_known || derived->takes_all)
		return !history.cannot_be_filled;
	foreach(cell, derived->new_keys)
		if (hwc_cache_keys_equal(lfirst(cell), key))
			return false;
	derived->new_keys = lappend(derived->new_keys, key);
	return false;
}

static int
find_column(HwcStoredResults *results, Expr *expr, HwcExpr ***computation)
{
	HwcDerivedColumns *derived = (HwcDerivedColumns *) results;
	HwcDerivation derivation;
	HwcDerivedColumn *column;
	HwcCacheKey *key;

	if (!hwc_find_derivation(expr, &derivation))
		return -1;
	key = hwc_cache_key(derived->table, derivation.column->varattno, derivation.definition);
	if ((column = column_with_key(derived, key)) == NULL)
	{
		int count = list_length(derived->columns);

		if (count + list_length(derived->new_keys) >= MAX_DERIVED_COLUMNS ||
			!is_worth_a_column(derived, key))
			return -1;
		column = palloc(sizeof(HwcDerivedColumn));
		*column = (HwcDerivedColumn){.key = key,
									 .position = RelationGetNumberOfAttributes(derived->table) +
												 HWC_SYSTEM_COLUMNS + count,
									 .source = derivation.column->varattno - 1,
									 .type = exprType((Node *) expr),
									 .row_ns = derivation.row_ns,
									 .gained_ns = derivation.gained_ns};
		derived->columns = lappend(derived->columns, column);
	}
	*computation = &column->computation;
	return column->position;
}

HwcDerivedColumns *
hwc_derived_columns_watch(HwcProgram *program, Relation table, bool takes_all)
{
	HwcDerivedColumns *derived = palloc(sizeof(HwcDerivedColumns));

	*derived = (HwcDerivedColumns){
		.results.find = find_column, .program = program, .table = table, .takes_all = takes_all};
	program->stored_results = &derived->results;
	return derived;
}

int *
hwc_derived_columns_settle(HwcDerivedColumns *derived)
{
	int *sources = palloc(sizeof(int) * list_length(derived->columns));
	ListCell *cell;

	derived->program->stored_results = NULL;
	foreach(cell, derived->columns)
		sources[foreach_current_index(cell)] = ((HwcDerivedColumn *) lfirst(cell))->source;
	return sources;
}

/* Anything else, such as a cancel or a failed read, is not the value's fault. */
static bool
is_about_value(int code)
{
	return ERRCODE_TO_CATEGORY(code) == ERRCODE_DATA_EXCEPTION ||
		   ERRCODE_TO_CATEGORY(code) == ERRCODE_PROGRAM_LIMIT_EXCEEDED ||
		   code == ERRCODE_FEATURE_NOT_SUPPORTED || code == ERRCODE_INDETERMINATE_COLLATION;
}

/* No subtransaction is needed, because of the functions that derivation.c admits. */
int
hwc_derive(const HwcDerivedColumns *derived, const HwcDerivedColumn *column, const HwcBatch *batch,
		   int first, int n, HwcColumn *result, HwcScratch *scratch)
{
	MemoryContext context = CurrentMemoryContext;
	uint32 holdoffs = InterruptHoldoffCount;
	HwcEval eval = hwc_eval_begin(derived->program, batch, hwc_all_rows + first, n, false, scratch);
	volatile int done = 0;

	PG_TRY();
	{
		*result = *hwc_expr_eval(column->computation, &eval);
		hwc_column_flatten(result, eval.n, scratch);
		done = hwc_eval_rows_done(&eval);
	}
	PG_CATCH();
	{
		if (!is_about_value(geterrcode()))
			PG_RE_THROW();
		MemoryContextSwitchTo(context);
		FlushErrorState();
		InterruptHoldoffCount = holdoffs;
	}
	PG_END_TRY();
	return done;
}
