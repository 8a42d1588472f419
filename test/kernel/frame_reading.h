/*
 * frame_reading.h
 *	  Reads any bytes as frames, as hwc_fdw would.  For frame_test.c and the fuzzer.
 */
#ifndef HWC_FRAME_READING_H
#define HWC_FRAME_READING_H

#include <string.h>

#include "kernel/frame.h"
#include "testing.h"

/* Whatever the reader accepts must lie within the frame, and be the same when written again. */
static inline void
check_accepted_column(const HwcFrameColumn *column, int n, const char *start, const char *end)
{
	const char *strings[HWC_FRAME_ROWS];
	const char *at = column->bytes;
	int64_t integers[HWC_FRAME_ROWS];
	bool nulls[HWC_FRAME_ROWS];
	HwcFrameColumn copy = *column;
	HwcFrameColumn again = {.nulls = nulls, .integers = integers};
	HwcFrameReader reader;
	char *frame = test_alloc(hwc_frame_bound(column, 1, n), 1);

	CHECK(column->layout < HWC_NUM_LAYOUTS && start <= at && at <= end);
	for (int i = 0; i < n && HWC_LAYOUT_HAS_STRINGS(column->layout); at += column->integers[i++])
	{
		CHECK(column->integers[i] >= 0 && column->integers[i] <= end - at);
		strings[i] = at;
	}
	CHECK((size_t) (at - column->bytes) == column->string_bytes);

	copy.strings = strings;
	CHECK(hwc_frame_open(&reader, frame, hwc_frame_write(frame, 0, &copy, 1, n)) == NULL);
	CHECK(hwc_frame_read_column(&reader, &again) == NULL);
	CHECK(memcmp(again.bytes, column->bytes, column->string_bytes) == 0);
	for (int i = 0; i < n; i++)
		CHECK(column->nulls && column->nulls[i] ? nulls[i] : integers[i] == column->integers[i]);
	free(frame);
}

/* Returns whether all of it is valid. */
static inline bool
read_frames(const char *data, size_t size)
{
	const char *end = data + size;
	HwcFrameReader reader;
	bool valid = true;

	for (; valid && data < end; data = reader.end)
	{
		if (hwc_frame_open(&reader, data, end - data) != NULL)
			return false;
		CHECK(data < reader.end && reader.end <= end);
		for (int c = 0, n = (int) reader.header.nrows; valid && c < reader.header.ncolumns; c++)
		{
			bool *nulls = test_alloc(n, sizeof(bool));
			HwcFrameColumn column = {.nulls = nulls, .integers = test_alloc(n, sizeof(int64_t))};

			if ((valid = hwc_frame_read_column(&reader, &column) == NULL))
				check_accepted_column(&column, n, data, reader.end);
			free(nulls);
			free(column.integers);
		}
	}
	return valid;
}

#endif
