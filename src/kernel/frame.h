/*
 * frame.h
 *	  Up to 1024 rows, column by column, as bytes that can be stored or sent.
 *
 *	 frame	 = HwcFrameHeader, column...
 *	 column	 = HwcColumnHeader, [one bit per row: is it NULL], one integer per row, [bytes]
 *
 * The integers are stored as their distance from the smallest, in 0, 1, 2, 4 or 8
 * bytes.  In a column of strings they are the lengths, and the strings follow
 * without gaps.  Nothing is aligned and there are no offsets.  Numbers are in the
 * writer's byte order, which the reader checks by the magic number.
 *
 * The reader trusts nothing: whatever the bytes, it stays within them.
 */
#ifndef HWC_KERNEL_FRAME_H
#define HWC_KERNEL_FRAME_H

#include "kernel/cpu.h"

#define HWC_FRAME_MAGIC 0x46435748 /* "HWCF" */

/* Servers compare this number, so it also covers their requests and their Bloom filters' hashes. */
#define HWC_FRAME_VERSION 1

#define HWC_FRAME_ROWS 1024

/* What a column's integers or strings stand for.  These numbers are part of the format. */
typedef enum HwcFrameLayout
{
	HWC_LAYOUT_INTEGER, /* the bits of a by-value type */
	HWC_LAYOUT_DECIMAL, /* a numeric times 10^scale */
	HWC_LAYOUT_BYTES,	/* the bytes of a string, or of a value of fixed length */
	HWC_LAYOUT_BINARY,	/* what the type's send function returns */
	HWC_LAYOUT_TEXT,	/* what its output function returns */
	HWC_NUM_LAYOUTS
} HwcFrameLayout;

#define HWC_LAYOUT_HAS_STRINGS(layout) ((layout) >= HWC_LAYOUT_BYTES)

typedef struct HwcFrameHeader
{
	uint32_t magic;
	uint16_t version;
	uint16_t ncolumns;
	uint32_t nrows;		/* 0 ends a result, and has no columns */
	uint32_t size;		/* with this header */
	uint64_t first_row; /* how many rows came before, so that no frame can go missing */
} HwcFrameHeader;

typedef struct HwcColumnHeader
{
	uint8_t layout; /* an HwcFrameLayout */
	uint8_t scale;
	uint8_t width; /* of each integer */
	uint8_t has_nulls;
	uint32_t string_bytes;
	int64_t base;
} HwcColumnHeader;

typedef struct HwcFrameColumn
{
	HwcFrameLayout layout;
	int scale;
	bool *nulls;		 /* NULL if there are none */
	int64_t *integers;	 /* the values, or the strings' lengths; a NULL's length is 0 */
	size_t string_bytes; /* the sum of the lengths */
	union
	{
		const char **strings; /* to write */
		const char *bytes;	  /* as read: the strings, one after the other */
	};
} HwcFrameColumn;

/* The most that hwc_frame_write() may need.  The caller keeps this below 4 GiB. */
extern size_t hwc_frame_bound(const HwcFrameColumn *columns, int ncolumns, int nrows);

/* Returns the frame's size. */
extern size_t hwc_frame_write(char *to, uint64_t first_row, const HwcFrameColumn *columns,
							  int ncolumns, int nrows);

typedef struct HwcFrameReader
{
	HwcFrameHeader header;
	const char *at;
	const char *end;
	int columns_left;
} HwcFrameReader;

/*
 * These return NULL, or what is wrong with the frame.  For a column, the caller
 * points "integers" and "nulls" at room for the frame's rows.
 */
extern const char *hwc_frame_open(HwcFrameReader *reader, const char *data, size_t size);
extern const char *hwc_frame_read_column(HwcFrameReader *reader, HwcFrameColumn *column);

/* Are all bytes between 1 and 127, and so the same valid text in every server encoding? */
extern bool hwc_is_plain_ascii(const char *bytes, size_t size);

#endif
