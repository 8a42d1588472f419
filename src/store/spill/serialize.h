/*
 * serialize.h
 *	  A column as a string of bytes that can be moved in memory or written to disk.
 *
 * The bytes start at a MAXALIGNed address, and their size is MAXALIGNed.  They hold neither
 * the type nor the number of rows, and only the process that wrote them may read them.
 */
#ifndef HWC_STORE_SPILL_SERIALIZE_H
#define HWC_STORE_SPILL_SERIALIZE_H

#include "vector/batch.h"

extern Size hwc_serialized_size(const HwcColumn *column, HwcStorage type, int n);
extern void hwc_serialize_column(const HwcColumn *column, HwcStorage type, int n, char *to);

/* The result points into both the bytes and the scratch. */
extern HwcColumn hwc_deserialize_column(char *from, HwcStorage type, int n, HwcScratch *scratch);

#endif
