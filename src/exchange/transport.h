/*
 * transport.h
 *	  What carries an exchange's partitions from those who send rows to those who read them.
 *
 * A transport moves runs of packed rows, and knows nothing of their contents.  Every participant
 * calls join(), and if that returns true, send() any number of times and then finish().  After
 * that it may claim partitions and read them.
 */
#ifndef HWC_EXCHANGE_TRANSPORT_H
#define HWC_EXCHANGE_TRANSPORT_H

#include "store/rows/rows.h"

#define HWC_NO_PARTITION (-1)

typedef struct HwcTransport HwcTransport;

typedef struct HwcTransportMethods
{
	/* False if the others have sent everything, so that this participant must send nothing. */
	bool (*join)(HwcTransport *transport);

	/* Copies the rows. */
	void (*send)(HwcTransport *transport, int partition, HwcRun rows);

	/* Returns when everybody who has joined has finished. */
	void (*finish)(HwcTransport *transport);

	/* A partition that nobody else will get, or HWC_NO_PARTITION.  They come in ascending order. */
	int (*claim)(HwcTransport *transport);

	/* Turns to the start of a partition. */
	void (*open)(HwcTransport *transport, int partition);

	/* Its next rows, which last until the next call.  False at its end. */
	bool (*receive)(HwcTransport *transport, HwcRun *rows);
} HwcTransportMethods;

struct HwcTransport
{
	const HwcTransportMethods *methods;
	int npartitions;

	/* Of what this participant has sent */
	int64 bytes_in_memory;
	int64 bytes_on_disk;
};

#endif
