/*
 * timing_loops.c
 *	  Loops that the compiler must leave as they are written.
 */
#include "kernel/timing_loops.h"

/* The compiler has to have the value in a register here, and knows nothing of it afterwards. */
#define OPAQUE(value) __asm__ volatile("" : "+r"(value))

#define ADD(sum, step)                                                                             \
	do                                                                                             \
	{                                                                                              \
		(sum) += (step);                                                                           \
		OPAQUE(sum);                                                                               \
	} while (0)

#define ADDITIONS_PER_TURN 32
#define CHAINS 8

void
hwc_loop_dependent_additions(size_t count)
{
	uint64_t sum = 0;
	uint64_t step = 1;

	OPAQUE(step);
	for (size_t i = 0; i < count; i += ADDITIONS_PER_TURN)
#pragma GCC unroll 32
		for (int a = 0; a < ADDITIONS_PER_TURN; a++)
			ADD(sum, step);
}

void
hwc_loop_independent_additions(size_t count)
{
	uint64_t sums[CHAINS] = {0};
	uint64_t step = 1;

	OPAQUE(step);
	for (size_t i = 0; i < count; i += ADDITIONS_PER_TURN)
#pragma GCC unroll 32
		for (int a = 0; a < ADDITIONS_PER_TURN; a++)
			ADD(sums[a % CHAINS], step);
}

void
hwc_loop_branches(const uint8_t *flags, size_t count)
{
	uint64_t taken = 0;

	for (size_t i = 0; i < count; i++)
		if (flags[i])
			ADD(taken, 1);
}

/* Modulo a power of two, this generator passes through every number once. */
static inline size_t
next_line(size_t line, size_t count)
{
	return (line * 6364136223846793005U + 1442695040888963407U) & (count - 1);
}

static inline void **
address_of(char *memory, size_t line, size_t stride)
{
	return (void **) (memory + line * stride + (line ^ line >> 6) * HWC_CACHE_LINE % stride);
}

void *
hwc_link_lines(char *memory, size_t count, size_t stride)
{
	for (size_t line = 0; line < count; line++)
		*address_of(memory, line, stride) = address_of(memory, next_line(line, count), stride);
	return memory;
}

void *
hwc_loop_dependent_loads(void *start, size_t steps)
{
	while (steps-- > 0)
		start = *(void *volatile *) start;
	return start;
}

void
hwc_loop_sequential_loads(const char *memory, size_t lines)
{
	for (size_t line = 0; line < lines; line++)
		(void) *(const volatile char *) (memory + line * HWC_CACHE_LINE);
}

void
hwc_loop_random_loads(const char *memory, size_t lines, size_t count)
{
	for (size_t line = 0; count > 0; count--, line = next_line(line, lines))
		(void) *(const volatile char *) (memory + line * HWC_CACHE_LINE);
}
