/*
 * disk.c
 *	  Times reads from a temporary file that the kernel has been told to forget.
 *
 * These are the only hardware figures in elapsed time, since the process sleeps during a read.
 */
#include "postgres.h"

#include <fcntl.h>

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/wait_event.h"

#include "machine/clock.h"
#include "perf/calibrate/disk.h"
#include "perf/calibrate/rounds.h"

#define PAGES 1024
#define RANDOM_READS 16
#define ROUNDS 12
#define TIME_LIMIT (HWC_NS_PER_SECOND / 2)

/* Makes the next reads go to the disk.  "advice" says whether the kernel is to read ahead. */
static bool
forget(File file, int advice)
{
	return posix_fadvise(FileGetRawDesc(file), 0, 0, POSIX_FADV_DONTNEED) == 0 &&
		   posix_fadvise(FileGetRawDesc(file), 0, 0, advice) == 0;
}

/* Reads so many pages, "step" apart, and notes the time for each. */
static void
time_reads(File file, char *page, int count, int step, HwcRounds *rounds)
{
	int64 started = hwc_now();

	for (int p = 0; p < count; p++)
	{
		if (FileRead(file, page, BLCKSZ, (off_t) p * step * BLCKSZ, WAIT_EVENT_BUFFILE_READ) < 0)
			return;
		CHECK_FOR_INTERRUPTS();
	}
	hwc_note_round(rounds, (double) (hwc_now() - started) / count);
}

/* The contents are random, so that a file system cannot compress them. */
static bool
fill(File file, uint64 *page)
{
	pg_prng_state random;

	pg_prng_seed(&random, 1);
	for (int p = 0; p < PAGES; p++)
	{
		for (Size w = 0; w < BLCKSZ / sizeof(uint64); w++)
			page[w] = pg_prng_uint64(&random);
		if (FileWrite(file, (char *) page, BLCKSZ, (off_t) p * BLCKSZ, WAIT_EVENT_BUFFILE_WRITE) !=
			BLCKSZ)
			return false;
		CHECK_FOR_INTERRUPTS();
	}

	/* The kernel forgets only what it has written out.  FileSync() would obey "fsync = off". */
	return sync_file_range(FileGetRawDesc(file), 0, 0,
						   SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER) == 0;
}

void
hwc_calibrate_disk(HwcFigures *figures)
{
	int64 deadline = hwc_now() + TIME_LIMIT;
	File file = OpenTemporaryFile(false);
	void *page = palloc(BLCKSZ);
	HwcRounds in_order = {0};
	HwcRounds at_random = {0};

	if (fill(file, page))
		for (int round = 0; hwc_has_time_for_round(round, ROUNDS, deadline); round++)
		{
			if (forget(file, POSIX_FADV_RANDOM))
				time_reads(file, page, RANDOM_READS, PAGES / RANDOM_READS, &at_random);
			if (forget(file, POSIX_FADV_NORMAL))
				time_reads(file, page, PAGES, 1, &in_order);
		}
	FileClose(file);
	hwc_note_figure(figures, HWC_FIG_DISK_LATENCY, hwc_undisturbed_ns(&at_random),
					HWC_ORIGIN_MEASURED);
	hwc_note_figure(figures, HWC_FIG_DISK_READ, BLCKSZ / hwc_undisturbed_ns(&in_order),
					HWC_ORIGIN_MEASURED);
}
