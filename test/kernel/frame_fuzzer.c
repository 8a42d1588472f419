/*
 * frame_fuzzer.c
 *	  libFuzzer's entry point to the reader of frames, for scripts/fuzz.
 */
#include "frame_reading.h"

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	hwc_simd = size % 2 ? hwc_simd_best() : HWC_SIMD_PORTABLE;
	read_frames((const char *) data, size);
	return 0;
}
