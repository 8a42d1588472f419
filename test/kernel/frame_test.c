/*
 * frame_test.c
 *	  Random frames come back as they were, and damaged ones are read within bounds.
 */
#include "frame_reading.h"
#include "kernel/hash.h"

#define MAX_COLUMNS 4

static char letters[512];

static HwcFrameColumn
random_column(int n)
{
	HwcFrameColumn column = {test_random_below(HWC_NUM_LAYOUTS), (int) test_random_below(39)};
	uint64_t base = test_random() >> test_random_below(64);
	uint64_t mask = UINT64_MAX >> test_random_below(64) >> test_random_below(2);
	uint64_t null_share = test_random_below(4);

	column.nulls = null_share > 0 ? test_alloc(n, sizeof(bool)) : NULL;
	column.integers = test_alloc(n, sizeof(int64_t));
	column.strings = test_alloc(n, sizeof(char *));
	for (int i = 0; i < n; i++)
	{
		bool isnull = column.nulls && (column.nulls[i] = test_random_below(3) < null_share);

		if (!HWC_LAYOUT_HAS_STRINGS(column.layout))
			column.integers[i] = (int64_t) (isnull ? test_random() : base + (test_random() & mask));
		else if (!isnull)
		{
			column.integers[i] = (int64_t) test_random_below(1 + (mask & 255));
			column.strings[i] = letters + test_random_below(200);
			column.string_bytes += column.integers[i];
		}
	}
	return column;
}

static void
check_column(HwcFrameReader *reader, const HwcFrameColumn *written, int n)
{
	int64_t integers[HWC_FRAME_ROWS];
	bool nulls[HWC_FRAME_ROWS];
	HwcFrameColumn read = {.nulls = nulls, .integers = integers};
	const char *string;

	CHECK(hwc_frame_read_column(reader, &read) == NULL);
	CHECK(read.layout == written->layout && read.scale == written->scale);
	string = read.bytes;
	for (int i = 0; i < n; i++)
	{
		bool isnull = written->nulls && written->nulls[i];

		CHECK(isnull == (read.nulls && nulls[i]));
		CHECK(isnull || integers[i] == written->integers[i]);
		if (!isnull && HWC_LAYOUT_HAS_STRINGS(read.layout))
		{
			CHECK(memcmp(string, written->strings[i], integers[i]) == 0);
			string += integers[i];
		}
	}
}

static void
check_damage(const char *frame, size_t size)
{
	size_t shorter;
	char *copy;

	CHECK(size >= sizeof(HwcFrameHeader));
	shorter = 1 + test_random_below(size - 1);
	copy = memcpy(test_alloc(shorter, 1), frame, shorter);
	CHECK(!read_frames(copy, shorter));
	free(copy);

	/* Mostly in the headers at the front. */
	copy = memcpy(test_alloc(size, 1), frame, size);
	for (int round = 0; round < 6; round++)
	{
		size_t at = test_random_below(round % 3 && size > 48 ? 48 : size);

		copy[at] = (char) (test_random() >> test_random_below(64));
		read_frames(copy, size);
		copy[at] = frame[at];
	}
	free(copy);
}

static void
check_random_frame(void)
{
	int n = 1 + (int) test_random_below(test_random_below(8) ? 20 : HWC_FRAME_ROWS);
	int ncolumns = (int) test_random_below(MAX_COLUMNS + 1);
	uint64_t first_row = test_random();
	HwcFrameColumn columns[MAX_COLUMNS] = {{0}};
	HwcFrameReader reader;
	char *frame;
	size_t size;

	for (int c = 0; c < ncolumns; c++)
		columns[c] = random_column(n);
	frame = test_alloc(hwc_frame_bound(columns, ncolumns, n), 1);
	size = hwc_frame_write(frame, first_row, columns, ncolumns, n);

	CHECK(hwc_frame_open(&reader, frame, size) == NULL && reader.end == frame + size);
	CHECK(reader.header.first_row == first_row && (int) reader.header.nrows == n);
	for (int c = 0; c < ncolumns; c++)
	{
		check_column(&reader, &columns[c], n);
		free(columns[c].nulls);
		free(columns[c].integers);
		free(columns[c].strings);
	}
	check_damage(frame, size);
	free(frame);
}

/* Servers rely on these bytes and hash values.  To change them, raise HWC_FRAME_VERSION. */
static void
check_version_1(void)
{
	static const char expected[] = "HWCF\1\0\1\0\3\0\0\0\x2c\0\0\0\7\0\0\0\0\0\0\0"
								   "\1\2\1\1\0\0\0\0\xe8\3\0\0\0\0\0\0\2\5\5\0";
	HwcFrameColumn column = {HWC_LAYOUT_DECIMAL, 2, (bool[]){false, true, false},
							 (int64_t[]){1005, -1, 1000}};
	uint64_t codes[] = {hwc_hash_bytes("a string of some length", 23), hwc_pack_bytes("short", 5)};
	uint32_t hashes[] = {0, 0, hwc_hash_int32(7, 0)};
	uint64_t bloom[2] = {0};
	char frame[128];

	CHECK(hwc_frame_write(frame, 7, &column, 1, 3) == sizeof(expected) - 1);
	CHECK(memcmp(frame, expected, sizeof(expected) - 1) == 0);

	hwc_hash_column(codes, 2, 0, true, hashes);
	hwc_hash_column(codes, 2, 0, false, hashes);
	hwc_bloom_add(bloom, 2, hashes, 3);
	CHECK(bloom[0] == 0x240124000 && bloom[1] == 0x1008400);
}

static void
check_ascii(void)
{
	char text[100];

	memset(text, 'a', sizeof(text));
	for (int byte = 0; byte < 256; byte++)
	{
		size_t at = test_random_below(sizeof(text));

		text[at] = (char) byte;
		CHECK(hwc_is_plain_ascii(text, sizeof(text)) == (byte > 0 && byte < 128));
		CHECK(hwc_is_plain_ascii(text, at));
		text[at] = 'a';
	}
}

int
main(void)
{
	for (size_t i = 0; i < sizeof(letters); i++)
		letters[i] = (char) test_random();
	FOR_EACH_SIMD
	{
		check_version_1();
		check_ascii();
		for (int round = 0; round < 5000; round++)
			check_random_frame();
	}
	return 0;
}
