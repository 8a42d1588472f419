/*
 * key_list.h
 *	  Looks up a long IN list of integers with hwc's B-tree reader.
 */
#ifndef HWC_OPS_INDEX_SCAN_KEY_LIST_H
#define HWC_OPS_INDEX_SCAN_KEY_LIST_H

#include "access/btree/reader.h"

typedef struct HwcKeyList HwcKeyList;

/*
 * For a forward scan.  NULL unless the conditions are equalities that the reader can look up, one
 * of them with an array.  "keys" are the scan keys for those.  It lives in the current memory
 * context.
 */
extern HwcKeyList *hwc_key_list_create(Relation index, Relation table, List *conditions,
									   const ScanKeyData *keys);

/* Takes the values that the scan keys have now.  False if core's search suits them better. */
extern bool hwc_key_list_start(HwcKeyList *list);

/* Adds entries in the index's order, perhaps none.  False at the end. */
extern bool hwc_key_list_read(HwcKeyList *list, HwcEntries *entries,
							  const HwcEntryRequest *request);

#endif
