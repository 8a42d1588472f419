/*
 * packer.h
 *	  Packs the rows that one sender has for a participant into packets of frames.
 */
#ifndef HWC_REMOTE_EXCHANGE_PACKER_H
#define HWC_REMOTE_EXCHANGE_PACKER_H

#include "remote/exchange/protocol.h"
#include "remote/server/result_writer.h"

typedef struct HwcPacker
{
	/* The owner sets these.  A packet is larger than "packet_size" only if one frame is. */
	void (*ship)(void *argument, const char *packet, int size);
	void *argument;
	int packet_size;

	HwcResultWriter *writer;
	StringInfoData packet;
} HwcPacker;

/*
 * For rows of these types, which the shards are to hold in the types of the setup's input.  It
 * lives in the current memory context, and must not be moved afterwards.
 */
extern void hwc_packer_init(HwcPacker *packer, const HwcColumnType *types,
							const HwcShuffleSetup *setup, int input);

extern void hwc_packer_add(HwcPacker *packer, const HwcBatch *batch);

/* Ships what is left, and the frame that ends the rows. */
extern void hwc_packer_finish(HwcPacker *packer);

#endif
