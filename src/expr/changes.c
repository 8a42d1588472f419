/*
 * changes.c
 *	  Compares neighbouring rows, also across batches.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "expr/changes.h"
#include "expr/functions/functions.h"

void
hwc_changes_init(HwcChanges *changes, Oid equal_operator, Oid collation, Oid type)
{
	hwc_function_check_rights(get_opcode(equal_operator), GetUserId());
	*changes = (HwcChanges){.type = hwc_storage_of(type), .last.isnull = true};
	hwc_key_init_unhashed(&changes->key, equal_operator, collation, type);
	hwc_scratch_init(&changes->memory);
}

void
hwc_changes_find(HwcChanges *changes, const HwcColumn *column, int n, bool *changed)
{
	HwcKey *key = &changes->key;
	bool has_codes = hwc_kind_is_by_value(key->kind);
	bool exact = true;
	const Datum *values = column->values;
	NullableDatum last = changes->last;

	if (has_codes)
	{
		hwc_scratch_reset(&changes->memory);
		values = (const Datum *) hwc_key_codes(key, column, n, &exact, &changes->memory);
	}
	for (int i = 0; i < n; i++)
	{
		NullableDatum next = {values[i], hwc_is_null(column, i)};

		if (unlikely(next.isnull || last.isnull))
			changed[i] |= next.isnull != last.isnull;
		else if (has_codes)
			changed[i] |= next.value != last.value;
		else if (!changed[i] && next.value != last.value)
			changed[i] = !hwc_key_equal(key, last.value, next.value);
		last = next;
	}
	if (!has_codes && !last.isnull)
	{
		hwc_scratch_reset(&changes->memory);
		last.value = hwc_value_import(last.value, changes->type, &changes->memory);
	}
	changes->last = last;
}
