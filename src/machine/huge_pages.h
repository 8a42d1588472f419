/*
 * huge_pages.h
 *	  Huge pages for files in /dev/shm.
 *
 * Most kernels give those none by default.  But a process then takes a fault for every few small
 * pages that it reads, and has to unmap them all before it can exit.  A parallel worker is a new
 * process each time, and its leader waits for both.
 */
#ifndef HWC_MACHINE_HUGE_PAGES_H
#define HWC_MACHINE_HUGE_PAGES_H

#include "machine/buffer.h"

/* Maps a file for reading and writing, at an address that suits huge pages.  NULL if that fails. */
extern char *hwc_map_shared_file(int file, off_t offset, Size length);

/* Is it worth asking for one now? */
extern bool hwc_huge_pages_are_possible(void);

/*
 * Asks the kernel to move HWC_HUGE_PAGE aligned bytes of such a mapping into one page.  At least
 * one small page must be there, and holes between them are filled with zeros.
 */
extern bool hwc_make_huge_page(char *start);

#endif
