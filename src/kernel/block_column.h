/*
 * block_column.h
 *	  One column of a block of rows, as bytes that can be read without the other columns.
 *
 *	 block column = frame of the rows | frame of the distinct values, frame of each row's code
 *
 * The writer chooses between the two by their sizes.  Each frame has one column; see frame.h.  In
 * place of a first row it carries the block's number, so that one block cannot pass for another.
 *
 * The reader trusts nothing: whatever the bytes, it stays within them.
 */
#ifndef HWC_KERNEL_BLOCK_COLUMN_H
#define HWC_KERNEL_BLOCK_COLUMN_H

#include "kernel/frame.h"

/* A code takes one byte. */
#define HWC_DICTIONARY_ENTRIES 256

/* The most that hwc_block_column_write() may need. */
extern size_t hwc_block_column_bound(const HwcFrameColumn *column, int nrows);

/* Returns the number of bytes written. */
extern size_t hwc_block_column_write(char *to, uint64_t block, const HwcFrameColumn *column,
									 int nrows);

typedef struct HwcBlockColumn
{
	HwcFrameColumn values; /* one for each row, unless there are codes; "nulls" is by row */
	int nvalues;
	int64_t *codes; /* of strings in a dictionary, or NULL; below nvalues, even for a NULL */
} HwcBlockColumn;

/*
 * Returns NULL, or what is wrong with the bytes.  The caller points "codes", and the
 * values' "integers" and "nulls", at room for the rows.
 */
extern const char *hwc_block_column_read(HwcBlockColumn *column, const char *data, size_t size,
										 uint64_t block, int nrows);

#endif
