/*
 * reader.h
 *	  Looks up many keys in a B-tree whose leading columns are integers.
 */
#ifndef HWC_ACCESS_BTREE_READER_H
#define HWC_ACCESS_BTREE_READER_H

#include "access/btree/keys.h"
#include "access/index_entries.h"

typedef struct HwcBtreeReader HwcBtreeReader;

/* Whether a reader can look up values for so many of the index's leading columns. */
extern bool hwc_btree_can_read_columns(Relation index, int ncolumns);

/* Whether the conditions of an index scan are equalities that a reader can look up. */
extern bool hwc_btree_can_read(Relation index, List *conditions, ScanDirection direction);

/* For keys of ncolumns columns.  NULL if this transaction has to use core's access method. */
extern HwcBtreeReader *hwc_btree_reader_create(Relation index, Relation table, int ncolumns);

/* Starts on a new series of keys. */
extern void hwc_btree_reader_reset(HwcBtreeReader *reader);

/* Adds a key, unless a value is out of its column's range and so cannot match. */
extern void hwc_btree_reader_add(HwcBtreeReader *reader, int owner, const int64 *values);

/*
 * Adds entries, in the order of the keys and then of the index.  For HWC_MATCH_ANY, a key with
 * many entries is put off until the others have had their turn, and an entry may come twice.
 * Returns false if the keys are used up.
 */
extern bool hwc_btree_read(HwcBtreeReader *reader, HwcEntries *entries,
						   const HwcEntryRequest *request);

#endif
