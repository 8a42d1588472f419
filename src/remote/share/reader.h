/*
 * reader.h
 *	  Reads a shard's share of an input of a shuffle, as batches.
 */
#ifndef HWC_REMOTE_SHARE_READER_H
#define HWC_REMOTE_SHARE_READER_H

#include "remote/client/result_reader.h"
#include "remote/share/share.h"

typedef struct HwcShareReader
{
	uint64 number;
	HwcShuffleShare *share;
	uint64 generation;
	int input;
	HwcResultReader *frames;

	/* Its place.  It is between senders while "packet" is NULL. */
	int sender;
	int64 packets; /* of that sender, including the present one */
	const char *packet;
	int size;
	int offset;
} HwcShareReader;

/*
 * "desc" has to have the input's columns, or any one if it has none.  That one is then NULL.  The
 * reader lives in the current memory context.
 */
extern HwcShareReader *hwc_share_reader_create(int shuffle, int input, TupleDesc desc);

/* NULL at the end.  Raises an error if the share has been freed meanwhile. */
extern HwcBatch *hwc_share_reader_next(HwcShareReader *reader);

extern void hwc_share_reader_rewind(HwcShareReader *reader);

#endif
