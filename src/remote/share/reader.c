/*
 * reader.c
 *	  Decodes the packets in a share's inbox, one sender after the other.
 *
 * They come from other servers, so each frame is checked like one of a remote result.  A sender's
 * frames are numbered and end in an empty one, so that none can go missing.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "remote/share/reader.h"

static uint64 last_reader_number;

static bool
has_columns(TupleDesc desc, const HwcInputSetup *setup)
{
	if (desc->natts != Max(setup->ncolumns, 1))
		return false;
	for (int c = 0; c < setup->ncolumns; c++)
		if (TupleDescAttr(desc, c)->atttypid != setup->types[c].type)
			return false;
	return true;
}

HwcShareReader *
hwc_share_reader_create(int shuffle, int input, TupleDesc desc)
{
	HwcShuffleShare *share = hwc_share_get(shuffle, HWC_SHARE_SENT, input);
	const HwcInputSetup *setup = &share->setup.inputs[input];
	HwcShareReader *reader = palloc(sizeof(HwcShareReader));
	List *attributes = NIL;

	if (!has_columns(desc, setup))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("input %d of exchange %d has other columns", input, shuffle));
	for (int a = 1; a <= setup->ncolumns; a++)
		attributes = lappend_int(attributes, a);
	*reader = (HwcShareReader){.number = ++last_reader_number,
							   .share = share,
							   .generation = share->generation,
							   .input = input,
							   .frames = hwc_result_reader_create(desc, attributes)};
	if (setup->ncolumns == 0)
		reader->frames->batch.columns[0] = hwc_null_column;
	return reader;
}

void
hwc_share_reader_rewind(HwcShareReader *reader)
{
	reader->sender = 0;
	reader->packet = NULL;
}

/* Turns to the sender's packet with this number, from 1.  Another reader may have moved the inbox.
 */
static void
turn_to_packet(HwcShareReader *reader, int64 number)
{
	HwcShareInput *input = &reader->share->inputs[reader->input];

	if (number == 1 || input->inbox_reader != reader->number)
	{
		input->inbox_reader = reader->number;
		reader->packets = 0;
		hwc_inbox_open(input->inbox, reader->sender);
	}
	for (; reader->packets < number; reader->packets++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!hwc_inbox_next(input->inbox, &reader->packet, &reader->size))
			ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
					errmsg("rows of exchange %d have not arrived", reader->share->number));
	}
}

/* The next batch of the present sender, or NULL after its last. */
static HwcBatch *
next_of_sender(HwcShareReader *reader, int encoding)
{
	const char *at;
	HwcBatch *batch;

	if (reader->packet == NULL)
	{
		hwc_result_reader_start(reader->frames, encoding);
		reader->packets = reader->size = reader->offset = 0;
	}
	if (reader->offset == reader->size)
	{
		turn_to_packet(reader, reader->packets + 1);
		reader->offset = 0;
	}
	else if (reader->share->inputs[reader->input].inbox_reader != reader->number)
		turn_to_packet(reader, reader->packets);

	hwc_message_require(reader->offset < reader->size);
	at = reader->packet + reader->offset;
	batch = hwc_result_reader_next_merged(reader->frames, &at, reader->packet + reader->size);
	reader->offset = (int) (at - reader->packet);
	return batch;
}

HwcBatch *
hwc_share_reader_next(HwcShareReader *reader)
{
	const HwcShuffleSetup *setup = &reader->share->setup;

	if (reader->generation != reader->share->generation)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("exchange %d has ended while it was being read", reader->share->number));
	for (; reader->sender <= setup->nparticipants; reader->sender++, reader->packet = NULL)
	{
		int encoding = setup->inputs[reader->input].encodings[reader->sender];
		HwcBatch *batch = encoding == HWC_SENDS_NOTHING ? NULL : next_of_sender(reader, encoding);

		if (batch)
			return batch;
	}
	return NULL;
}
