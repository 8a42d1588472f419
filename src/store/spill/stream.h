/*
 * stream.h
 *	  Streams of bytes in a temporary file: the one way in which hwc spills.
 *
 * A spill file holds any number of streams.  A stream grows at its end, and any number
 * of readers can read it meanwhile.  Neither has a buffer, so callers should append and
 * read in large pieces.  The memory that they take does not depend on the stream's length.
 *
 * The file is one of core's temporary files, so temp_tablespaces and temp_file_limit
 * apply, and an abort removes it.  Every function does all that it is asked to, or raises
 * an error.  Transfers check for interrupts.
 */
#ifndef HWC_STORE_SPILL_STREAM_H
#define HWC_STORE_SPILL_STREAM_H

#include "storage/fileset.h"

typedef struct HwcSpillFile HwcSpillFile;

/* A range of the file that holds consecutive bytes of one stream. */
typedef struct HwcFileExtent
{
	int64 offset;
	int64 size;
} HwcFileExtent;

/* A point between two bytes of a stream.  All zeros is the start. */
typedef struct HwcStreamPlace
{
	int64 position; /* the stream's bytes before it */
	int64 used;		/* those of them that are in "extent" */
	HwcFileExtent extent;
	HwcFileExtent previous;
} HwcStreamPlace;

/* All zeros is an empty stream.  It has no pointers, so a copy works in another process. */
typedef struct HwcStream
{
	HwcFileExtent first;
	HwcStreamPlace end;
} HwcStream;

typedef struct HwcStreamReader
{
	HwcSpillFile *file;
	const HwcStream *stream;
	HwcStreamPlace place;
	bool recycles; /* nobody will read again what it has passed, so appends may reuse the space */
} HwcStreamReader;

/* With this much room after the data, a read of whole extents takes one system call for each. */
#define HWC_STREAM_SLACK sizeof(HwcFileExtent)

/* These allocate in the current memory context.  The first append creates the file on disk. */
extern HwcSpillFile *hwc_spill_file_create(void);
extern HwcSpillFile *hwc_spill_file_create_shared(FileSet *fileset, const char *name);

/* Opens another process's shared file for reading.  It must have been appended to. */
extern HwcSpillFile *hwc_spill_file_open(FileSet *fileset, const char *name);

/* Frees "file", and deletes it from the disk unless it is shared. */
extern void hwc_spill_file_close(HwcSpillFile *file);

/* Makes all of the file's space free.  Its streams must not be used any more. */
extern void hwc_spill_file_reset(HwcSpillFile *file);

/* The most bytes that the file has held, which is its size on disk. */
extern int64 hwc_spill_file_size(const HwcSpillFile *file);

/* Unless a reader has recycled space in the file, the data becomes exactly one extent. */
extern void hwc_stream_append(HwcSpillFile *file, HwcStream *stream, const void *data, Size size);

static inline int64
hwc_stream_length(const HwcStream *stream)
{
	return stream->end.position;
}

static inline int64
hwc_stream_remaining(const HwcStreamReader *reader)
{
	return hwc_stream_length(reader->stream) - reader->place.position;
}

/* How many of the remaining bytes lie in one extent with the next. */
extern Size hwc_stream_contiguous(HwcStreamReader *reader);

/* Reads "size" bytes.  It may overwrite all "room" bytes at "data". */
extern void hwc_stream_read(HwcStreamReader *reader, void *data, Size size, Size room);

/* Takes a small read for each extent on the way.  A reader that recycles cannot go back. */
extern void hwc_stream_seek(HwcStreamReader *reader, int64 position);

/* Recycles the last extent of a stream that has been read to its end and will not grow. */
extern void hwc_stream_retire(HwcStreamReader *reader);

#endif
