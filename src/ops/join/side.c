/*
 * side.c
 *	  Prepares and hashes the rows of one input of a join.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "kernel/hash.h"
#include "ops/join/side.h"

#define FEW_MATCHES 2

/* The most rows of an inner side whose strings are put in dictionaries. */
#define MAX_CODED_ROWS 2048

static Expr *
key_of(const OpExpr *clause, bool inner)
{
	Expr *key = list_nth(clause->args, inner);

	while (IsA(key, RelabelType))
		key = ((RelabelType *) key)->arg;
	return key;
}

/* Does the hash stand for the key?  It does for one integer of up to 32 bits. */
static bool
is_bijective(List *clauses)
{
	const OpExpr *clause = linitial(clauses);

	return list_length(clauses) == 1 &&
		   hwc_equality_kind(clause->opfuncid, clause->inputcollid) == HWC_KIND_SIGNED &&
		   get_typlen(exprType(linitial(clause->args))) <= (int) sizeof(int32) &&
		   get_typlen(exprType(lsecond(clause->args))) <= (int) sizeof(int32);
}

static Expr *
make_not_null(Expr *expr)
{
	NullTest *test = makeNode(NullTest);

	test->arg = expr;
	test->nulltesttype = IS_NOT_NULL;
	test->location = -1;
	return (Expr *) test;
}

static bool
is_read_repeatedly(const HwcNode *join, const PlanState *inner)
{
	return join->css.ss.ps.plan->plan_rows > FEW_MATCHES * inner->plan->plan_rows;
}

static Bitmapset *
numeric_positions(List *columns)
{
	Bitmapset *positions = NULL;
	ListCell *cell;

	foreach(cell, columns)
		if (getBaseType(exprType(lfirst(cell))) == NUMERICOID)
			positions = bms_add_member(positions, foreach_current_index(cell));
	return positions;
}

/* The fields of variable length other than keys and numerics. */
static Bitmapset *
string_fields(const HwcJoinSide *side, List *columns)
{
	Bitmapset *fields = NULL;

	for (int f = 0; f < side->layout.nfields; f++)
		if (side->layout.fields[f].type.length == -1)
			fields = bms_add_member(fields, f);
	for (int k = 0; k < side->keys.nkeys; k++)
		fields = bms_del_member(fields, side->keys.columns[k]);
	return bms_del_members(fields, numeric_positions(columns));
}

void
hwc_join_side_init(HwcJoinSide *side, HwcNode *join, PlanState *child, List *clauses,
				   const Bitmapset *payload, bool keeps_null_keys)
{
	TupleDesc desc = ExecGetResultType(child);
	bool inner = child == innerPlanState(join);
	HwcJoinKeys *keys = &side->keys;
	List *columns = NIL;
	List *conditions = NIL;
	Bitmapset *flat_columns = NULL;
	bool computes_keys = false;
	HwcStorage *types;
	int nfields;
	ListCell *cell;

	side->fills_table = inner;
	side->keeps_null_keys = keeps_null_keys;
	side->field_of = palloc(sizeof(int) * desc->natts);
	for (int c = -1; (c = bms_next_member(payload, c)) >= 0;)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, c);

		side->field_of[c] = list_length(columns);
		columns =
			lappend(columns, makeVar(inner ? INNER_VAR : OUTER_VAR, c + 1, attribute->atttypid,
									 attribute->atttypmod, attribute->attcollation, 0));
	}
	nfields = list_length(columns);

	keys->bijective = is_bijective(clauses);
	keys->keys = palloc(sizeof(HwcKey) * list_length(clauses));
	keys->columns = palloc(sizeof(int) * list_length(clauses));
	keys->memos = palloc(sizeof(HwcEntryMemo) * list_length(clauses));
	foreach(cell, clauses)
	{
		const OpExpr *clause = lfirst(cell);
		Expr *key = key_of(clause, inner);
		int k = keys->nkeys++;

		hwc_key_init(&keys->keys[k], clause->opno, clause->inputcollid, exprType((Node *) key),
					 inner);
		keys->memos[k] = hwc_entry_memo(sizeof(uint64));
		side->key_exprs = lappend(side->key_exprs, key);
		if (IsA(key, Var) && bms_is_member(((Var *) key)->varattno - 1, payload))
			keys->columns[k] = side->field_of[((Var *) key)->varattno - 1];
		else
		{
			keys->columns[k] = list_length(columns);
			columns = lappend(columns, key);
		}
		computes_keys |= !IsA(key, Var);
	}
	side->ncolumns = list_length(columns);

	/* Like core, evaluate no further keys of a row after one that is NULL. */
	side->drops_null_keys = !keeps_null_keys && !computes_keys;
	if (!keeps_null_keys && computes_keys)
		foreach(cell, side->key_exprs)
			conditions = lappend(conditions, make_not_null(lfirst(cell)));

	if (!keys->bijective || keeps_null_keys)
		nfields = list_length(columns);
	types = palloc(sizeof(HwcStorage) * nfields);
	for (int f = 0; f < nfields; f++)
		types[f] = hwc_storage_of(exprType(list_nth(columns, f)));
	hwc_layout_init(&side->layout, types, nfields, HWC_HASH_HEADER);
	side->layout.shared = join->css.ss.ps.plan->parallel_aware;

	hwc_input_init(&side->input, join, child, conditions, columns);
	for (int k = 0; k < keys->nkeys; k++)
		if (hwc_kind_is_by_value(keys->keys[k].kind))
			flat_columns = bms_add_member(flat_columns, keys->columns[k]);
	if (inner && is_read_repeatedly(join, child))
	{
		side->repeated_numerics = numeric_positions(columns);
		if (child->plan->plan_rows <= MAX_CODED_ROWS && !side->layout.shared)
			side->coded_fields = string_fields(side, columns);
	}
	hwc_stage_keep_forms(&side->input.stage, flat_columns);
	hwc_scratch_init(&side->scratch);
}

/*
 * A scaled integer in the table would be made a numeric again for each of its row's matches.  If
 * those are many, it is cheaper to do that once, before the row is stored.
 */
void
hwc_join_side_expect_flat_reads(HwcJoinSide *side)
{
	HwcStage *stage = &side->input.stage;

	hwc_stage_keep_forms(stage, bms_add_members(stage->flat_outputs, side->repeated_numerics));
}

/* Takes the rows in which this column is NULL out of the side's batch. */
static void
drop_nulls(HwcJoinSide *side, int key_column)
{
	HwcHashedBatch *batch = &side->batch;
	const bool *nulls = batch->columns[key_column].nulls;
	HwcRowNumber kept[HWC_BATCH_ROWS];
	int n = 0;

	if (nulls == NULL)
		return;
	for (int i = 0; i < batch->nrows; i++)
	{
		kept[n] = i;
		n += !nulls[i];
	}
	for (int c = 0; n > 0 && n < batch->nrows && c < side->ncolumns; c++)
		batch->columns[c] = hwc_column_gather(&batch->columns[c], kept, n, &side->scratch);
	batch->columns[key_column].nulls = NULL;
	batch->nrows = n;
}

/*
 * Presents flat strings as a dictionary with an entry for each row.  The table then keeps them in
 * the field's dictionary, and the many joined rows carry codes, which are cheap to copy and group.
 */
static void
code_strings(HwcJoinSide *side, HwcHashedBatch *batch)
{
	side->coded_rows += batch->nrows;
	if (side->coded_rows > MAX_CODED_ROWS)
		side->coded_fields = NULL;
	for (int f = -1; (f = bms_next_member(side->coded_fields, f)) >= 0;)
	{
		HwcColumn *column = &batch->columns[f];
		HwcDictionary *dictionary;

		if (column->values == NULL)
			continue;
		dictionary = hwc_scratch_array(&side->scratch, HwcDictionary, 1);
		*dictionary = (HwcDictionary){
			.id = hwc_dictionary_id(), .count = batch->nrows, .entries = column->values};
		*column =
			(HwcColumn){.nulls = column->nulls, .dictionary = dictionary, .codes = hwc_all_rows};
	}
}

/* A key in a dictionary is hashed once for each entry.  It stays there only for probes. */
static void
hash_keys(HwcJoinSide *side, HwcColumn *columns, int n)
{
	const HwcJoinKeys *keys = &side->keys;

	for (int k = 0; k < keys->nkeys; k++)
		if (!hwc_entry_memo_suits(&columns[keys->columns[k]]))
			hwc_column_flatten(&columns[keys->columns[k]], n, &side->scratch);
	if (!side->skips_hashes)
		hwc_join_keys_hash(keys, columns, n, side->hashes, &side->scratch);

	for (int k = 0; k < keys->nkeys; k++)
	{
		HwcColumn *column = &columns[keys->columns[k]];

		if (side->fills_table)
			hwc_column_flatten(column, n, &side->scratch);
		if (column->values && !side->has_toasted_keys)
			side->has_toasted_keys = hwc_key_is_toasted(&keys->keys[k], column, n);
	}
}

HwcHashedBatch *
hwc_join_side_next(HwcJoinSide *side, bool eager)
{
	HwcHashedBatch *batch = &side->batch;

	do
	{
		const HwcBatch *input = hwc_input_next(&side->input, eager);

		if (input == NULL)
		{
			hwc_scratch_release(&side->scratch);
			return NULL;
		}
		hwc_scratch_reset(&side->scratch);
		*batch = (HwcHashedBatch){
			.nrows = input->nrows, .columns = input->columns, .hashes = side->hashes};
		for (int k = 0; side->drops_null_keys && k < side->keys.nkeys; k++)
			drop_nulls(side, side->keys.columns[k]);
	} while (batch->nrows == 0);
	hash_keys(side, batch->columns, batch->nrows);
	if (side->coded_fields)
		code_strings(side, batch);

	/* Rows with a NULL key match nothing, so spread them over buckets and partitions. */
	for (int k = 0; side->keeps_null_keys && k < side->keys.nkeys; k++)
	{
		const bool *nulls = batch->columns[side->keys.columns[k]].nulls;

		for (int i = 0; nulls && i < batch->nrows; i++)
			if (nulls[i])
				side->hashes[i] = hwc_hash_mix(HWC_MIX_A, side->null_rows++) >> 32;
	}
	return batch;
}

const int64 *
hwc_join_side_integers(const HwcJoinSide *side, const HwcHashedBatch *batch, int64 *room)
{
	uint64 seed = side->keys.keys[0].seed;

	if (side->keys.columns[0] < side->layout.nfields || batch == &side->batch)
		return (const int64 *) batch->columns[side->keys.columns[0]].values;
	for (int i = 0, n = batch->nrows; i < n; i++)
		room[i] = hwc_unhash_int32(batch->hashes[i], seed);
	return room;
}
