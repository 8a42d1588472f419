/*
 * overflow.h
 *	  Packed rows in a temporary file, from which those with a given hash can be read back.
 *
 * Rows are added, then the file is finished, and then it is read.  It lives in the memory context
 * that it was made in.
 */
#ifndef HWC_OPS_SUBQUERY_OVERFLOW_H
#define HWC_OPS_SUBQUERY_OVERFLOW_H

#include "lib/stringinfo.h"

#include "store/rows/rows.h"

typedef struct HwcOverflow HwcOverflow;

/* What a layout for it has to leave free at the start of each row. */
#define HWC_OVERFLOW_HEADER sizeof(uint32)

extern HwcOverflow *hwc_overflow_create(const HwcRowLayout *layout, Size memory);
extern void hwc_overflow_destroy(HwcOverflow *overflow);

/* hashes[i] belongs to row rows[i] of the columns. */
extern void hwc_overflow_add(HwcOverflow *overflow, const HwcColumn *columns,
							 const HwcRowNumber *rows, const uint32 *hashes, int n);

/* Of identical rows it keeps only two.  Returns the size of the file. */
extern int64 hwc_overflow_finish(HwcOverflow *overflow);

/* The block at which to start reading for a hash. */
extern int hwc_overflow_seek(const HwcOverflow *overflow, uint32 hash);

/* Appends the block's rows that have the hash.  Returns whether the next block may have more. */
extern bool hwc_overflow_read(HwcOverflow *overflow, int block, uint32 hash, StringInfo rows);

#endif
