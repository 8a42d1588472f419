/*
 * system_columns.h
 *	  Where a batch of a table's rows has ctid and tableoid.
 *
 * They follow the table's own columns.  The other system columns tell of transactions and change
 * while a row is visible, so a scan that reads those stays with core.
 */
#ifndef HWC_VECTOR_SYSTEM_COLUMNS_H
#define HWC_VECTOR_SYSTEM_COLUMNS_H

#include "vector/column.h"

typedef enum HwcSystemColumn
{
	HWC_CTID_COLUMN,
	HWC_TABLEOID_COLUMN,
	HWC_SYSTEM_COLUMNS
} HwcSystemColumn;

/* For a position in a batch of a table with "natts" attributes. */
static inline bool
hwc_is_system_column(int position, int natts)
{
	return position >= natts && position < natts + HWC_SYSTEM_COLUMNS;
}

static inline HwcColumn
hwc_tableoid_column(Oid table, int n, HwcScratch *scratch)
{
	return hwc_column_repeat(hwc_sign_extend(ObjectIdGetDatum(table), sizeof(Oid)), false, n,
							 scratch);
}

#endif
