/*
 * tempfile.h
 *	  Temporary files that are written and read in large pieces.
 *
 * They are core's temporary files without BufFile's 8 kB buffer in between, so
 * temp_tablespaces and temp_file_limit apply and an abort removes them.
 */
#ifndef HWC_STORE_SPILL_TEMPFILE_H
#define HWC_STORE_SPILL_TEMPFILE_H

#include "storage/fd.h"

/* A private file, which FileClose() deletes. */
extern File hwc_tempfile_create(void);

/* Both transfer all of size or raise an error. */
extern void hwc_tempfile_write(File file, const void *data, Size size, off_t offset);
extern void hwc_tempfile_read(File file, void *data, Size size, off_t offset);

#endif
