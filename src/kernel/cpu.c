/*
 * cpu.c
 *	  Detects which instruction sets the kernels may use.
 */
#include "kernel/cpu.h"

HwcSimd hwc_simd = HWC_SIMD_PORTABLE;

HwcSimd
hwc_simd_best(void)
{
#ifdef HWC_HAVE_AVX2
	/* The built-in also checks that the operating system saves the wide registers. */
	if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
		__builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt"))
		return HWC_SIMD_AVX2;
#endif
#ifdef HWC_HAVE_NEON
	return HWC_SIMD_NEON;
#else
	return HWC_SIMD_PORTABLE;
#endif
}

const char *
hwc_simd_name(HwcSimd simd)
{
	return simd == HWC_SIMD_AVX2 ? "avx2" : (simd == HWC_SIMD_NEON ? "neon" : "portable");
}
