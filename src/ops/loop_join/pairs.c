/*
 * pairs.c
 *	  Fetches the columns of pairs.  Each is fetched for all pairs at once, in the form that it has.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "ops/loop_join/pairs.h"

void
hwc_loop_side_init(HwcLoopSide *side, HwcNode *join, HwcSideName name, const Bitmapset *used)
{
	PlanState *child = name == HWC_OUTER ? outerPlanState(join) : innerPlanState(join);
	List *fields = NIL;

	side->ncolumns = list_length(child->plan->targetlist);
	side->field_of = palloc(sizeof(int) * side->ncolumns);
	side->types = palloc(sizeof(HwcStorage) * bms_num_members(used));
	for (int attribute = 0; (attribute = bms_next_member(used, attribute)) > 0;)
	{
		Var *field = makeVarFromTargetEntry(name == HWC_OUTER ? OUTER_VAR : INNER_VAR,
											list_nth(child->plan->targetlist, attribute - 1));

		fields = lappend(fields, field);
		side->types[side->nfields] = hwc_storage_of(field->vartype);
		side->field_of[attribute - 1] = side->nfields++;
	}
	hwc_input_init(&side->input, join, child, NIL, fields);
	hwc_stage_keep_forms(&side->input.stage, NULL);
}

static void
load_column(HwcBatch *batch, int column, const HwcRowNumber *rows, int n)
{
	HwcPairs *pairs = (HwcPairs *) batch;
	int outer_columns = pairs->sides[HWC_OUTER].ncolumns;
	HwcSideName name = column < outer_columns ? HWC_OUTER : HWC_INNER;
	int field = pairs->sides[name].field_of[name == HWC_OUTER ? column : column - outer_columns];
	const HwcPairHalf *half = &pairs->halves[name];
	HwcColumn *result = &batch->columns[column];

	if (hwc_column_is_set(result))
		return;
	if (half->kept != NULL)
		*result = hwc_kept_fetch(half->kept, field, half->numbers, pairs->count, &pairs->scratch);
	else if (half->rows != NULL)
		*result =
			hwc_column_gather(&half->fields[field], half->rows, pairs->count, &pairs->scratch);
	else
		*result = hwc_null_column;
}

static inline Size
size_of_columns(const HwcLoopSide *sides)
{
	return sizeof(HwcColumn) * (sides[HWC_OUTER].ncolumns + sides[HWC_INNER].ncolumns);
}

void
hwc_pairs_init(HwcPairs *pairs, const HwcLoopSide *sides)
{
	*pairs = (HwcPairs){.batch = {.columns = palloc(size_of_columns(sides)), .load = load_column},
						.sides = sides};
	hwc_scratch_init(&pairs->scratch);
}

HwcBatch *
hwc_pairs_set(HwcPairs *pairs, HwcSideName name, HwcPairHalf half, HwcPairHalf other, int n)
{
	hwc_scratch_reset(&pairs->scratch);
	memset(pairs->batch.columns, 0, size_of_columns(pairs->sides));
	pairs->halves[name] = half;
	pairs->halves[!name] = other;
	pairs->count = n;
	return hwc_pairs_select(pairs, NULL, n);
}
