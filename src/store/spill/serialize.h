/*
 * serialize.h
 *	  A column as a string of bytes that can be moved in memory or written to disk.
 *
 * The bytes start at a MAXALIGNed address, and their size is MAXALIGNed.  They hold neither
 * the type nor the number of rows, and only the process that wrote them may read them.
 *
 * A column comes back in the form that it had, except that a dictionary which saves no
 * space comes back flat.  A dictionary gets a new id.
 */
#ifndef HWC_STORE_SPILL_SERIALIZE_H
#define HWC_STORE_SPILL_SERIALIZE_H

#include "vector/column.h"

typedef struct HwcSerializer HwcSerializer;

/* Works out how to write a column, and how many bytes that takes.  The column must last. */
extern HwcSerializer *hwc_serializer_create(HwcColumn column, HwcStorage type, int n, Size *size,
											HwcScratch *scratch);
extern void hwc_serialize_column(const HwcSerializer *serializer, char *to);

/* The result points into both the bytes and the scratch. */
extern HwcColumn hwc_deserialize_column(char *from, HwcStorage type, int n, HwcScratch *scratch);

#endif
