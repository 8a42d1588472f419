/*
 * key_ranges.c
 *	  Finds the least and the greatest of a join's keys, and writes them as a condition.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "codec/pinning.h"
#include "remote/fdw/key_ranges.h"
#include "vector/key_filter.h"

/* So many keys are listed in 8 MB, and more are unlikely to lie in a narrow range. */
#define MAX_KEYS (1 << 20)

/* The type in which a bound of such a column is written, or InvalidOid */
static Oid
bound_type(Oid column)
{
	if (column == INT2OID || column == INT4OID || column == INT8OID)
		return INT8OID;
	return hwc_type(column)->calendar != HWC_CALENDAR_NONE ? column : InvalidOid;
}

static char *
literal(int64 value, Oid type)
{
	int level = NewGUCNestLevel();
	Oid output;
	bool is_varlena;
	char *text;

	hwc_pin_setting("datestyle", "ISO");
	getTypeOutputInfo(type, &output, &is_varlena);
	text = OidOutputFunctionCall(output, Int64GetDatum(value));
	AtEOXact_GUC(true, level);
	return psprintf("%s::%s", quote_literal_cstr(text), format_type_be(type));
}

/*
 * A row that the server passes over raises no error, which only some joins allow.  The rows for a
 * batch of keys outlast the filter, since the join may be built anew for each key.
 */
static bool
can_list_keys(const HwcRemoteScan *scan)
{
	const HwcKeyFilter *filter = scan->filter;

	return filter && filter->list_keys && filter->exprs == NULL && !scan->probing && !scan->keys &&
		   filter->build_rows * filter->keys.nkeys <= MAX_KEYS &&
		   (!scan->cursor->computes || filter->reach == HWC_REACH_ANYWHERE);
}

void
hwc_remote_scan_bound_keys(HwcRemoteScan *scan)
{
	HwcKeyFilter *filter = scan->filter;
	Datum *keys;
	int nrows;
	ListCell *cell;

	scan->cursor->ranges = NIL;
	if (!can_list_keys(scan))
		return;
	keys = palloc(sizeof(Datum) * filter->build_rows * filter->keys.nkeys);
	if ((nrows = filter->list_keys(filter, keys)) == 0)
		return;

	foreach(cell, scan->filter_columns)
	{
		int k = foreach_current_index(cell);
		Oid type = bound_type(scan->cursor->result->columns[lfirst_int(cell)].decoder.type->oid);
		int64 min = PG_INT64_MAX;
		int64 max = PG_INT64_MIN;
		HwcColumnRange *range;

		if (!OidIsValid(type) || filter->keys.keys[k].kind != HWC_KIND_SIGNED)
			continue;
		for (int row = 0; row < nrows; row++)
		{
			min = Min(min, DatumGetInt64(keys[row * filter->keys.nkeys + k]));
			max = Max(max, DatumGetInt64(keys[row * filter->keys.nkeys + k]));
		}
		range = palloc(sizeof(HwcColumnRange));
		*range = (HwcColumnRange){
			.column = lfirst_int(cell), .min = literal(min, type), .max = literal(max, type)};
		scan->cursor->ranges = lappend(scan->cursor->ranges, range);
	}
}
