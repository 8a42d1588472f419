/*
 * key_series.h
 *	  Finds the entries of a long series of keys, by equality on a B-tree's leading columns.
 */
#ifndef HWC_ACCESS_BTREE_KEY_SERIES_H
#define HWC_ACCESS_BTREE_KEY_SERIES_H

#include "access/btree/reader.h"

typedef struct HwcKeySeries
{
	/* Set by the caller */
	Relation table;
	Relation index;
	Snapshot snapshot;
	int ncolumns;
	Datum *values; /* of one key after the other, and of the index's types; none is NULL */
	int nkeys;

	int started; /* keys so far; the latest may have more entries */

	HwcBtreeReader *reader; /* or else core's scan */
	int given;				/* keys that the reader has been given, and those before its latest */
	int given_before;
	IndexScanDesc scan;
	ScanKeyData scan_keys[HWC_MAX_BTREE_KEYS];
	bool is_in_key;
} HwcKeySeries;

/* The equality function of a column of an index, from 0; or InvalidOid. */
extern Oid hwc_btree_equality(Relation index, int column);

/* Sorts the keys in place and drops repeated ones.  All else is in the current memory context. */
extern void hwc_key_series_begin(HwcKeySeries *series);

/* Replaces the entries with the next ones, which may be none.  False at the end. */
extern bool hwc_key_series_next(HwcKeySeries *series, HwcEntries *entries);

extern void hwc_key_series_end(HwcKeySeries *series);

#endif
