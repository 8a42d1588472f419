/*
 * key_list.c
 *	  Sorts an IN list, and feeds it to the reader a batch of keys at a time.
 *
 * Core either descends the tree for each value or compares every entry of a leaf with the list. The
 * reader guesses where in its leaf each key lies, and overlaps the cache misses of many keys.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "kernel/sort.h"
#include "ops/index_scan/key_list.h"
#include "store/sort/items.h"
#include "types/type.h"

/* For a shorter list, the reader saves less than it takes to set up. */
#define MIN_VALUES 64

/* Flipping it puts signed integers in the order of unsigned ones. */
#define SIGN_BIT (UINT64CONST(1) << 63)

struct HwcKeyList
{
	Relation index;
	Relation table;
	const ScanKeyData *keys;
	int nkeys;
	int listed;						 /* the key that has the array */
	int lengths[HWC_MAX_BTREE_KEYS]; /* of each operand, or of the array's elements */

	HwcBtreeReader *reader; /* made on first use */
	HwcScratch memory;		/* of the values */
	uint64 *values;			/* ascending, with their sign bits flipped */
	int count;
	int given; /* to the reader */
};

/* The operand, if the condition is an integer equality on this column of the index; or NULL. */
static const Node *
operand_for(const Node *condition, int column)
{
	const ScalarArrayOpExpr *any = (const ScalarArrayOpExpr *) condition;
	const OpExpr *op = (const OpExpr *) condition;
	List *args = NIL;

	if (IsA(condition, OpExpr) && hwc_is_integer_equality(op->opfuncid))
		args = op->args;
	else if (IsA(condition, ScalarArrayOpExpr) && hwc_is_integer_equality(any->opfuncid))
		args = any->args;
	if (args == NIL || !IsA(linitial(args), Var) ||
		linitial_node(Var, args)->varattno != column + 1)
		return NULL;

	/* Core's search evaluates it again if the list turns out short. */
	return IsA(lsecond(args), Const) || IsA(lsecond(args), Param) ? lsecond(args) : NULL;
}

HwcKeyList *
hwc_key_list_create(Relation index, Relation table, List *conditions, const ScanKeyData *keys)
{
	HwcKeyList list = {.index = index,
					   .table = table,
					   .keys = keys,
					   .nkeys = list_length(conditions),
					   .listed = -1};

	for (int k = 0; k < Min(list.nkeys, HWC_MAX_BTREE_KEYS); k++)
	{
		const Node *operand = operand_for(list_nth(conditions, k), k);
		bool is_array = IsA(list_nth(conditions, k), ScalarArrayOpExpr);

		if (operand == NULL || (is_array && list.listed >= 0))
			return NULL;
		if (is_array)
			list.listed = k;
		list.lengths[k] =
			get_typlen(is_array ? get_base_element_type(exprType(operand)) : exprType(operand));
	}
	if (list.listed < 0 || !hwc_btree_can_read_columns(index, list.nkeys))
		return NULL;
	hwc_scratch_init(&list.memory);
	return memcpy(palloc(sizeof(HwcKeyList)), &list, sizeof(HwcKeyList));
}

/* The elements are integers without gaps between them, and NULLs take no room. */
static void
sort_values(HwcKeyList *list, ArrayType *array, int nelements)
{
	const uint8 *not_null = ARR_NULLBITMAP(array);
	const char *data = ARR_DATA_PTR(array);
	int length = list->lengths[list->listed];
	int n = 0;

	list->values = hwc_scratch_array(&list->memory, uint64, nelements);
	for (int e = 0; e < nelements; e++)
		if (not_null == NULL || !att_isnull(e, not_null))
		{
			list->values[n++] = (uint64) hwc_load_int(data, length) ^ SIGN_BIT;
			data += length;
		}
	hwc_sort_u64(list->values, n,
				 hwc_scratch_alloc(&list->memory, hwc_sort_scratch_size(n, sizeof(uint64))),
				 hwc_sort_poll);

	list->count = list->given = 0;
	for (int v = 0; v < n; v++)
		if (v == 0 || list->values[v] != list->values[list->count - 1])
			list->values[list->count++] = list->values[v];
}

bool
hwc_key_list_start(HwcKeyList *list)
{
	MemoryContext caller;
	ArrayType *array;
	int nelements;

	for (int k = 0; k < list->nkeys; k++)
		if (list->keys[k].sk_flags & SK_ISNULL)
			return false;
	hwc_scratch_reset(&list->memory);
	caller = MemoryContextSwitchTo(list->memory.context);
	array = DatumGetArrayTypeP(list->keys[list->listed].sk_argument);
	MemoryContextSwitchTo(caller);
	if ((nelements = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array))) < MIN_VALUES)
		return false;

	if (list->reader == NULL &&
		(list->reader = hwc_btree_reader_create(list->index, list->table, list->nkeys)) == NULL)
		return false;
	hwc_btree_reader_reset(list->reader);
	sort_values(list, array, nelements);
	return true;
}

static void
give_keys(HwcKeyList *list)
{
	int end = Min(list->given + HWC_BATCH_ROWS, list->count);
	int64 key[HWC_MAX_BTREE_KEYS];

	for (int k = 0; k < list->nkeys; k++)
		key[k] = (int64) hwc_sign_extend(list->keys[k].sk_argument, list->lengths[k]);
	hwc_btree_reader_reset(list->reader);
	for (; list->given < end; list->given++)
	{
		key[list->listed] = (int64) (list->values[list->given] ^ SIGN_BIT);
		hwc_btree_reader_add(list->reader, 0, key);
	}
}

bool
hwc_key_list_read(HwcKeyList *list, HwcEntries *entries, const HwcEntryRequest *request)
{
	if (hwc_btree_read(list->reader, entries, request))
		return true;
	if (list->given == list->count)
		return false;
	give_keys(list);
	return true;
}
