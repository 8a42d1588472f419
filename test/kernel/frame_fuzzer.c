/*
 * frame_fuzzer.c
 *	  libFuzzer's entry point to the readers of frames and block columns, for scripts/fuzz.
 */
#include "frame_reading.h"
#include "kernel/block_column.h"

static void
read_as_block_column(const char *data, size_t size, int nrows)
{
	int64_t *integers = test_alloc(nrows, sizeof(int64_t));
	int64_t *codes = test_alloc(nrows, sizeof(int64_t));
	bool *nulls = test_alloc(nrows, sizeof(bool));
	HwcBlockColumn column = {.values = {.nulls = nulls, .integers = integers}, .codes = codes};

	if (hwc_block_column_read(&column, data, size, 0, nrows) == NULL)
		for (int i = 0; column.codes && i < nrows; i++)
			CHECK(column.codes[i] >= 0 && column.codes[i] < column.nvalues);
	free(integers);
	free(codes);
	free(nulls);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	hwc_simd = size % 2 ? hwc_simd_best() : HWC_SIMD_PORTABLE;
	read_frames((const char *) data, size);
	read_as_block_column((const char *) data, size, 2);
	return 0;
}
