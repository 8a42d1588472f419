/*
 * search.h
 *	  Finds a short string in a long run of bytes.
 */
#ifndef HWC_KERNEL_SEARCH_H
#define HWC_KERNEL_SEARCH_H

#include "kernel/cpu.h"

/* The first occurrence of "wanted", which is not empty, or NULL. */
extern const char *hwc_search(const char *text, size_t size, const char *wanted,
							  size_t wanted_size);

#endif
