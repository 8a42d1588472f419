/*
 * huge_pages.c
 *	  Aligns a shared mapping, and collapses its small pages.
 */
#include "postgres.h"

#include <sys/mman.h>

#include "machine/facilities.h"
#include "machine/huge_pages.h"

/* Linux 6.1 has it, but its C libraries may not. */
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

#define MAX_PAUSE 255

static enum
{
	UNKNOWN,
	POSSIBLE,
	IMPOSSIBLE
} possibility;

static int requests_to_skip;

char *
hwc_map_shared_file(int file, off_t offset, Size length)
{
	char *start = hwc_map_aligned(length, PROT_NONE);

	if (start == NULL || mmap(start, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file,
							  offset) != MAP_FAILED)
		return start;
	munmap(start, length);
	return NULL;
}

bool
hwc_huge_pages_are_possible(void)
{
	if (possibility == UNKNOWN)
		possibility = hwc_allows_huge_pages() ? POSSIBLE : IMPOSSIBLE;
	if (requests_to_skip == 0)
		return possibility == POSSIBLE;
	requests_to_skip--;
	return false;
}

/*
 * A search for free memory can take long, so each that fails in a row doubles the pause after it.
 */
bool
hwc_make_huge_page(char *start)
{
	static int pause_length;

	if (madvise(start, HWC_HUGE_PAGE, MADV_COLLAPSE) == 0)
	{
		pause_length = 0;
		return true;
	}
	if (errno == EINVAL)
		possibility = IMPOSSIBLE;
	requests_to_skip = pause_length;
	pause_length = Min(2 * pause_length + 1, MAX_PAUSE);
	return false;
}
