/*
 * testing.h
 *	  What the kernel tests share: checks, random numbers and the CPU paths.
 *
 * Each test/kernel/NAME_test.c is a program of its own, linked with the
 * kernels and without PostgreSQL.  The first failed check ends it.
 */
#ifndef HWC_TESTING_H
#define HWC_TESTING_H

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernel/cpu.h"

#define CHECK(condition) ((condition) ? (void) 0 : test_fail(#condition, __FILE__, __LINE__))

/* Runs the statement that follows once for each path that this processor has. */
#define FOR_EACH_SIMD                                                                              \
	for (hwc_simd = HWC_SIMD_PORTABLE; hwc_simd <= hwc_simd_best();                                \
		 hwc_simd = hwc_simd < hwc_simd_best() ? hwc_simd_best() : (HwcSimd) (hwc_simd + 1))

/* Fixed, unless HWC_TEST_SEED names another. */
static inline uint64_t
test_seed(void)
{
	const char *seed = getenv("HWC_TEST_SEED");

	return seed ? strtoull(seed, NULL, 0) : 1;
}

static inline _Noreturn void
test_fail(const char *condition, const char *file, int line)
{
	fprintf(stderr, "%s:%d: check failed: %s (path %s, HWC_TEST_SEED=%" PRIu64 ")\n", file, line,
			condition, hwc_simd_name(hwc_simd), test_seed());
	_Exit(EXIT_FAILURE);
}

/* 64 random bits: a Weyl sequence through a multiply-xorshift mixer. */
static inline uint64_t
test_random(void)
{
	static uint64_t state;
	uint64_t bits;

	if (state == 0)
		state = test_seed();
	bits = state += UINT64_C(0x9e3779b97f4a7c15);
	bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
	return bits ^ (bits >> 31);
}

/* A random number from 0 to bound - 1. */
static inline uint64_t
test_random_below(uint64_t bound)
{
	return test_random() % bound;
}

/* Zeroed memory of exactly this size, so that AddressSanitizer sees an overrun. */
static inline void *
test_alloc(size_t count, size_t size)
{
	void *memory = calloc(count ? count : 1, size);

	CHECK(memory != NULL);
	return memory;
}

#endif
