/*
 * packer.c
 *	  Fills one packet at a time, and ships it once the next frame no longer fits.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "remote/exchange/packer.h"

void
hwc_packer_init(HwcPacker *packer, const HwcColumnType *types, const HwcShuffleSetup *setup,
				int input)
{
	int ncolumns = setup->inputs[input].ncolumns;
	HwcColumnType *theirs = palloc(sizeof(HwcColumnType) * ncolumns);

	/* Another major version could misread a binary value; see client/cursor.c. */
	for (int c = 0; c < ncolumns; c++)
	{
		theirs[c] = setup->inputs[input].types[c];
		if (setup->mixes_majors && hwc_layout_of(theirs[c].type) == HWC_LAYOUT_BINARY)
			theirs[c].type = InvalidOid;
	}
	initStringInfo(&packer->packet);
	packer->writer = hwc_result_writer_create(types, theirs, ncolumns);
	packer->writer->packet = &packer->packet;
}

static void
ship_first(HwcPacker *packer, int size)
{
	StringInfo packet = &packer->packet;

	packer->ship(packer->argument, packet->data, size);
	packet->len -= size;
	memmove(packet->data, packet->data + size, packet->len);
}

/* "earlier" is the size of the packet before the frames that were just added. */
static void
ship_if_full(HwcPacker *packer, int earlier)
{
	if (packer->packet.len > packer->packet_size && earlier > 0)
		ship_first(packer, earlier);
	if (packer->packet.len >= packer->packet_size)
		ship_first(packer, packer->packet.len);
}

void
hwc_packer_add(HwcPacker *packer, const HwcBatch *batch)
{
	for (int done = 0; done < batch->nrows;)
	{
		int earlier = packer->packet.len;

		CHECK_FOR_INTERRUPTS();
		done += hwc_result_writer_add(packer->writer, batch, done);
		ship_if_full(packer, earlier);
	}
}

void
hwc_packer_finish(HwcPacker *packer)
{
	int earlier = packer->packet.len;

	hwc_result_writer_finish(packer->writer);
	ship_if_full(packer, earlier);
	if (packer->packet.len > 0)
		ship_first(packer, packer->packet.len);
}
