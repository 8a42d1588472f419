/*
 * tempfile.c
 *	  Whole reads and writes on core's temporary files.
 */
#include "postgres.h"

#include "commands/tablespace.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "utils/wait_event.h"

#include "store/spill/tempfile.h"

/* Keeps the time between checks for a cancel short. */
#define MAX_TRANSFER ((Size) 4 << 20)

/* Block boundaries that a transfer crosses, for EXPLAIN (BUFFERS). */
static int64
blocks_crossed(off_t offset, Size size)
{
	return (offset + size + BLCKSZ - 1) / BLCKSZ - (offset + BLCKSZ - 1) / BLCKSZ;
}

File
hwc_tempfile_create(void)
{
	PrepareTempTablespaces();
	return OpenTemporaryFile(false);
}

void
hwc_tempfile_write(File file, const void *data, Size size, off_t offset)
{
	pgBufferUsage.temp_blks_written += blocks_crossed(offset, size);
	for (Size done = 0; done < size;)
	{
		ssize_t written;

		CHECK_FOR_INTERRUPTS();
		written = FileWrite(file, (char *) data + done, Min(size - done, MAX_TRANSFER),
							offset + done, WAIT_EVENT_BUFFILE_WRITE);
		if (written <= 0)
			ereport(ERROR, (errcode_for_file_access(),
							errmsg("could not write to file \"%s\": %m", FilePathName(file))));
		done += written;
	}
}

void
hwc_tempfile_read(File file, void *data, Size size, off_t offset)
{
	pgBufferUsage.temp_blks_read += blocks_crossed(offset, size);
	for (Size done = 0; done < size;)
	{
		ssize_t read;

		CHECK_FOR_INTERRUPTS();
		read = FileRead(file, (char *) data + done, Min(size - done, MAX_TRANSFER), offset + done,
						WAIT_EVENT_BUFFILE_READ);
		if (read < 0)
			ereport(ERROR, (errcode_for_file_access(),
							errmsg("could not read file \"%s\": %m", FilePathName(file))));
		if (read == 0)
			ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
							errmsg("could not read file \"%s\": read only %zu of %zu bytes",
								   FilePathName(file), done, size)));
		done += read;
	}
}
