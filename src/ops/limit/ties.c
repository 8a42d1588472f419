/*
 * ties.c
 *	  Compares rows with the last one that a LIMIT counts.
 *
 * The planner has seen to it that the comparisons raise no error, so they may run ahead.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "expr/functions/functions.h"
#include "ops/limit/ties.h"

typedef struct TieKey
{
	int column;
	HwcStorage type;
	Oid collation;
	FmgrInfo equal;
	NullableDatum last;
} TieKey;

struct HwcTies
{
	HwcScratch values;	/* of the remembered row */
	HwcScratch garbage; /* of one comparison */
	int nkeys;
	TieKey keys[FLEXIBLE_ARRAY_MEMBER];
};

HwcTies *
hwc_ties_create(const HwcLimitPlan *plan, TupleDesc desc)
{
	int nkeys = list_length(plan->tie_columns);
	HwcTies *ties = palloc0(offsetof(HwcTies, keys) + sizeof(TieKey) * nkeys);

	hwc_scratch_init(&ties->values);
	hwc_scratch_init(&ties->garbage);
	ties->nkeys = nkeys;
	for (int k = 0; k < nkeys; k++)
	{
		TieKey *key = &ties->keys[k];
		Oid function = get_opcode(list_nth_oid(plan->tie_operators, k));

		key->column = list_nth_int(plan->tie_columns, k) - 1;
		key->type = hwc_storage_of(TupleDescAttr(desc, key->column)->atttypid);
		key->collation = list_nth_oid(plan->tie_collations, k);
		hwc_function_check_rights(function, GetUserId());
		fmgr_info(function, &key->equal);
	}
	return ties;
}

void
hwc_ties_remember(HwcTies *ties, const HwcBatch *batch, int row)
{
	hwc_scratch_reset(&ties->values);
	for (TieKey *key = ties->keys; key < ties->keys + ties->nkeys; key++)
	{
		const HwcColumn *column = &batch->columns[key->column];

		key->last.isnull = hwc_is_null(column, row);
		if (!key->last.isnull)
			key->last.value = hwc_value_import(column->values[row], key->type, &ties->values);
	}
}

static bool
is_tie(HwcTies *ties, const HwcBatch *batch, int row)
{
	for (TieKey *key = ties->keys; key < ties->keys + ties->nkeys; key++)
	{
		const HwcColumn *column = &batch->columns[key->column];

		if (hwc_is_null(column, row) != key->last.isnull ||
			(!key->last.isnull &&
			 !DatumGetBool(FunctionCall2Coll(&key->equal, key->collation, column->values[row],
											 key->last.value))))
			return false;
	}
	return true;
}

int
hwc_ties_end(HwcTies *ties, const HwcBatch *batch, int row)
{
	MemoryContext caller = MemoryContextSwitchTo(ties->garbage.context);

	for (; row < batch->nrows && is_tie(ties, batch, row); row++)
	{
		CHECK_FOR_INTERRUPTS();
		hwc_scratch_reset(&ties->garbage);
	}
	MemoryContextSwitchTo(caller);
	return row;
}
