/*
 * known.h
 *	  What this backend has been told about remote tables.
 *
 * Each function asks the table's server only if the answer is not known yet.
 */
#ifndef HWC_REMOTE_ESTIMATES_KNOWN_H
#define HWC_REMOTE_ESTIMATES_KNOWN_H

#include "remote/estimates/questions.h"

/* It stays valid until the next call of hwc_know_table() for the same table. */
typedef struct HwcKnownTable HwcKnownTable;

/* Drops what is too old, and learns the table's size anew. */
extern HwcKnownTable *hwc_know_table(Oid table, Oid user);

/* NULL unless hwc_know_table() has been called for them, and so for a table that is not ours */
extern HwcKnownTable *hwc_find_known_table(Oid table, Oid user);
extern bool hwc_knows_any_table(void);

extern void hwc_forget_table(Oid table);

/* As hwc_ask_estimate() */
extern HwcRemoteEstimate hwc_known_estimate(HwcKnownTable *known, const Bitmapset *keys);

/* 0 if it is unknown */
extern int32 hwc_known_width(HwcKnownTable *known, AttrNumber attribute);

/* A copy of the column's row of pg_statistic, or NULL */
extern HeapTuple hwc_known_statistics(HwcKnownTable *known, AttrNumber attribute);

#endif
