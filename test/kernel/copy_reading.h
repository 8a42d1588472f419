/*
 * copy_reading.h
 *	  Reads any bytes as the rows of a binary COPY.  For copy_rows_test.c and the fuzzer.
 */
#ifndef HWC_COPY_READING_H
#define HWC_COPY_READING_H

#include <stdlib.h>

#include "kernel/copy_rows.h"
#include "testing.h"

/* Tries each column as each kind.  Whichever takes it, the last must end where its row does. */
static inline void
read_copy_rows(const char *data, size_t size, int ncolumns)
{
	const char *end = data + size;
	int64_t integers[HWC_FRAME_ROWS];
	bool nulls[HWC_FRAME_ROWS];
	HwcCopyRows rows;

	for (const char *start = data;
		 hwc_copy_rows_find(&rows, &data, end, ncolumns, HWC_FRAME_ROWS) == NULL && rows.nrows > 0;
		 start = data)
	{
		char *room = malloc((size_t) (data - start));

		CHECK(start < data && data <= end);
		for (int c = 0; c < ncolumns; c++)
		{
			HwcFrameColumn column = {.nulls = nulls, .integers = integers};
			bool is_read = hwc_copy_rows_read_decimals(&rows, &column);

			for (int width = 1; width <= 8 && !is_read; width *= 2)
				is_read = hwc_copy_rows_read_integers(&rows, width, &column);
			if (!is_read)
				hwc_copy_rows_read_strings(&rows, room, &column);
			CHECK(column.string_bytes <= (size_t) (data - start));
		}
		CHECK(rows.fields[rows.nrows - 1] == data);
		free(room);
	}
}

#endif
