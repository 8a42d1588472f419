/*
 * copy_rows.h
 *	  Reads rows in the format of binary COPY, column by column.
 *
 *	 row	 = int16 number of fields, field...
 *	 field	 = int32 length or -1 for NULL, bytes
 *	 trailer = int16 -1
 *
 * All numbers have their most significant byte first.  The reader trusts nothing: whatever the
 * bytes, it stays within them.
 */
#ifndef HWC_KERNEL_COPY_ROWS_H
#define HWC_KERNEL_COPY_ROWS_H

#include "kernel/frame.h"

/* What precedes the first row: a signature, no flags and no extension */
#define HWC_COPY_HEADER "PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0"
#define HWC_COPY_HEADER_SIZE (sizeof(HWC_COPY_HEADER) - 1)
#define HWC_COPY_TRAILER "\377\377"
#define HWC_COPY_TRAILER_SIZE (sizeof(HWC_COPY_TRAILER) - 1)

/* Some rows, and how far each has been read */
typedef struct HwcCopyRows
{
	int nrows;
	const char *fields[HWC_FRAME_ROWS]; /* of the current column */
} HwcCopyRows;

/*
 * Finds up to "most" rows at *data, which is at most HWC_FRAME_ROWS, checks their lengths and steps
 * over them.  It stops before a trailer.  Returns NULL, or what is wrong.
 */
extern const char *hwc_copy_rows_find(HwcCopyRows *rows, const char **data, const char *end,
									  int ncolumns, int most);

/*
 * Each of these reads the current column and moves to the next.  The caller points "integers" and
 * "nulls" at room for the rows.  If the fields are not of the kind, they stay where they are and
 * return false.
 */

/* Signed integers of 1, 2, 4 or 8 bytes, all of this width */
extern bool hwc_copy_rows_read_integers(HwcCopyRows *rows, int width, HwcFrameColumn *column);

/* Finite numerics of one scale, with up to 18 digits */
extern bool hwc_copy_rows_read_decimals(HwcCopyRows *rows, HwcFrameColumn *column);

/* Any fields.  "room" must hold as many bytes as the rows have. */
extern void hwc_copy_rows_read_strings(HwcCopyRows *rows, char *room, HwcFrameColumn *column);

#endif
