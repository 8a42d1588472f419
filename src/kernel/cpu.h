/*
 * cpu.h
 *	  Run-time choice between the portable form of each kernel and the AVX2 or NEON one.
 *
 * The library is compiled for the baseline CPU.  Only functions marked
 * HWC_TARGET_AVX2 may use more, and only when hwc_simd says so.  NEON is
 * part of Arm's baseline, so there the compiler vectorises the portable form too.
 */
#ifndef HWC_KERNEL_CPU_H
#define HWC_KERNEL_CPU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HWC_CACHE_LINE 64

typedef enum HwcSimd
{
	HWC_SIMD_PORTABLE,
	HWC_SIMD_AVX2,
	HWC_SIMD_NEON
} HwcSimd;

/* The path that kernels take.  Every path gives the same results. */
extern HwcSimd hwc_simd;

/* The fastest path that this processor supports.  Its only other choice is the portable one. */
extern HwcSimd hwc_simd_best(void);
extern const char *hwc_simd_name(HwcSimd simd);

#define HWC_INLINE static inline __attribute__((always_inline))

#if defined(__x86_64__)
#define HWC_HAVE_AVX2 1
#define HWC_TARGET_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt")))
#elif defined(__aarch64__) && defined(__ARM_NEON) && defined(__AARCH64EL__)
#define HWC_HAVE_NEON 1
#endif

/*
 * Defines the function "name" from the inline function name_body(), which is compiled once for each
 * instruction set; hwc_simd chooses at each call.  "params" is the parameter list and "args" the
 * same names as arguments.  This is for loops that the compiler vectorises by itself.
 */
#ifdef HWC_HAVE_AVX2
#define HWC_KERNEL(type, name, params, args)                                                       \
	static HWC_TARGET_AVX2 type name##_avx2 params                                                 \
	{                                                                                              \
		return name##_body args;                                                                   \
	}                                                                                              \
	type name params                                                                               \
	{                                                                                              \
		return hwc_simd == HWC_SIMD_AVX2 ? name##_avx2 args : name##_body args;                    \
	}
#else
#define HWC_KERNEL(type, name, params, args)                                                       \
	type name params                                                                               \
	{                                                                                              \
		return name##_body args;                                                                   \
	}
#endif

#endif
