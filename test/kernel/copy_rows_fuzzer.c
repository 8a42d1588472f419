/*
 * copy_rows_fuzzer.c
 *	  libFuzzer's entry point to the reader of binary COPY, for scripts/fuzz.
 */
#include "copy_reading.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	read_copy_rows((const char *) data, size, size >= 2 ? data[1] : 0);
	return 0;
}
