/*
 * cursor.c
 *	  Fetches an image's directory, and then the wanted blocks in packets.
 *
 * A packet covers a range of blocks.  It has one extent for each column and each run of wanted
 * blocks, column after column.  As for a query's result, packets start small and single and then
 * grow, so that little is fetched in vain for a reader that stops.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/rel.h"

#include "remote/fdw/table.h"
#include "remote/published/cursor.h"
#include "remote/published/operands.h"

#define FIRST_PACKET_SIZE (8 << 10)
#define PACKET_GROWTH 4

/* Even a block without columns is work, which parallel workers should share. */
#define MIN_BLOCK_SIZE 1024

typedef struct Packet
{
	uint32 first;
	uint32 end;
	bool received;
	int nruns;
	HwcRdmaExtent extents[FLEXIBLE_ARRAY_MEMBER];
} Packet;

void
hwc_image_cursor_init(HwcImageCursor *cursor, Relation table, List *attributes, List *conditions,
					  PlanState *parent)
{
	Oid id = RelationGetRelid(table);
	TupleDesc desc = RelationGetDescr(table);
	List *names = NIL;
	ListCell *cell;

	foreach(cell, attributes)
		names = lappend(names, pstrdup(hwc_remote_column_name(id, (AttrNumber) lfirst_int(cell))));
	*cursor =
		(HwcImageCursor){.desc = desc,
						 .attributes = attributes,
						 .offsets = palloc(sizeof(uint64 *) * list_length(attributes)),
						 .bounds = palloc0(sizeof(HwcBounds *) * (desc->natts + 1)),
						 .block_bytes = palloc(sizeof(HwcColumnBytes) * list_length(attributes))};
	hwc_image_link_init(&cursor->link, hwc_remote_name_of(id), names);
	hwc_pruner_init(&cursor->pruner, conditions, parent);
	cursor->watches = hwc_operands_watch(&cursor->pruner, desc, parent);
}

static void
check_offsets(const uint64 *offsets, uint32 nblocks, uint64 area_size)
{
	bool valid = offsets[0] == hwc_area_data(nblocks) && offsets[nblocks] == area_size;

	for (uint32 b = 0; b < nblocks; b++)
		valid &= offsets[b] < offsets[b + 1] && offsets[b + 1] - offsets[b] <= HWC_MAX_EXTENT_BYTES;
	if (!valid)
		hwc_image_refuse_if("its directory is out of order");
}

/* The bounds follow the offsets, and are left out where no condition could use them. */
static void
fetch_directory(HwcImageCursor *cursor)
{
	HwcImageLink *link = &cursor->link;
	const HwcImage *image = link->image;
	HwcImageReader *reader = hwc_image_reader_create(image, cursor->desc, cursor->attributes);
	int ncolumns = image->nblocks > 0 ? image->ncolumns : 0;
	HwcRdmaExtent *extents = palloc(sizeof(HwcRdmaExtent) * ncolumns);
	const char *bytes;

	if (hwc_area_data(image->nblocks) * ncolumns > HWC_MAX_EXTENT_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("the image of %s has too many blocks for a scan of %d columns", link->table,
					   ncolumns));
	for (int c = 0; c < ncolumns; c++)
	{
		AttrNumber attribute = (AttrNumber) list_nth_int(cursor->attributes, c);
		bool prunes = bms_is_member(attribute, cursor->pruner.attributes) &&
					  hwc_image_reader_keeps_order(reader, attribute);

		extents[c] = (HwcRdmaExtent){
			.area = c, .size = (prunes ? hwc_area_data : hwc_area_bounds)(image->nblocks)};
	}
	hwc_image_link_request(link, extents, ncolumns);
	bytes = hwc_image_link_receive(link, extents, ncolumns);

	for (int c = 0; c < ncolumns; bytes += extents[c++].size)
	{
		uint64 *offsets = memcpy(palloc(extents[c].size), bytes, extents[c].size);

		check_offsets(offsets, image->nblocks, image->columns[c].size);
		cursor->offsets[c] = offsets;
		if (extents[c].size > hwc_area_bounds(image->nblocks))
			cursor->bounds[list_nth_int(cursor->attributes, c)] =
				(const HwcBounds *) &offsets[image->nblocks + 1];
	}
	cursor->wanted = palloc(image->nblocks);
	cursor->reader = reader;
}

void
hwc_image_cursor_start(HwcImageCursor *cursor, pg_atomic_uint32 *next_block)
{
	MemoryContext caller = MemoryContextSwitchTo(cursor->link.context);

	hwc_image_link_forget(&cursor->link);
	list_free_deep(cursor->packets);
	cursor->packets = NIL;
	if (cursor->reader == NULL)
		fetch_directory(cursor);
	MemoryContextSwitchTo(caller);

	hwc_operands_hold_back(cursor->watches);
	hwc_prune(&cursor->pruner, cursor->bounds, cursor->link.image->nblocks, cursor->wanted);
	cursor->next_block = next_block;
	cursor->packet_size = Min(FIRST_PACKET_SIZE, cursor->link.message_size);
	cursor->window = 0;
}

uint64
hwc_image_cursor_block_size(const HwcImageCursor *cursor, uint32 block)
{
	uint64 size = 0;

	for (int c = 0; c < cursor->link.ncolumns; c++)
		size += cursor->offsets[c][block + 1] - cursor->offsets[c][block];
	return size;
}

/* Where a packet that starts here should end.  It has a wanted block unless none is left. */
static uint32
end_of_packet(const HwcImageCursor *cursor, uint32 first, int *nruns)
{
	uint32 end = first;
	uint64 total = 0;

	for (*nruns = 0; end < cursor->link.image->nblocks; end++)
	{
		uint64 size;

		if (!cursor->wanted[end])
			continue;
		size = Max(hwc_image_cursor_block_size(cursor, end), MIN_BLOCK_SIZE);
		if (size > HWC_MAX_EXTENT_BYTES)
			hwc_image_refuse_if("a block is too large");
		if (total > 0 && total + size > (uint64) cursor->packet_size)
			break;
		*nruns += end == first || !cursor->wanted[end - 1];
		total += size;
	}
	return end;
}

static void
list_extents(const HwcImageCursor *cursor, Packet *packet)
{
	HwcRdmaExtent *extent = packet->extents;

	for (uint32 first = packet->first, end; first < packet->end; first = end + 1)
	{
		for (end = first; end < packet->end && cursor->wanted[end];)
			end++;
		for (int c = 0; end > first && c < cursor->link.ncolumns; c++)
			extent[(Size) c * packet->nruns] =
				(HwcRdmaExtent){.area = c,
								.size = cursor->offsets[c][end] - cursor->offsets[c][first],
								.offset = cursor->offsets[c][first]};
		extent += end > first;
	}
}

/*
 * Claims the next range of blocks, in competition with the other processes of a parallel scan, and
 * asks for the wanted ones.  Returns false if none is left.
 */
static bool
request_packet(HwcImageCursor *cursor)
{
	uint32 first = pg_atomic_read_u32(cursor->next_block);
	MemoryContext caller;
	Packet *packet;
	uint32 end;
	int nruns;

	do
		end = end_of_packet(cursor, first, &nruns);
	while (!pg_atomic_compare_exchange_u32(cursor->next_block, &first, end));
	if (nruns == 0)
		return false;

	caller = MemoryContextSwitchTo(cursor->link.context);
	packet =
		palloc(offsetof(Packet, extents) + sizeof(HwcRdmaExtent) * nruns * cursor->link.ncolumns);
	*packet = (Packet){.first = first, .end = end, .nruns = nruns};
	cursor->packets = lappend(cursor->packets, packet);
	MemoryContextSwitchTo(caller);

	list_extents(cursor, packet);
	hwc_image_link_request(&cursor->link, packet->extents, nruns * cursor->link.ncolumns);
	cursor->packet_size = Min(cursor->packet_size * PACKET_GROWTH, cursor->link.message_size);
	return true;
}

static void
receive_packet(HwcImageCursor *cursor, Packet *packet)
{
	HwcImageLink *link = &cursor->link;
	const HwcRdmaExtent *extent = packet->extents;
	const char *bytes = hwc_image_link_receive(link, extent, packet->nruns * link->ncolumns);

	for (int c = 0; c < link->ncolumns; c++)
	{
		cursor->block_bytes[c] = (HwcColumnBytes){.data = bytes};
		for (int run = 0; run < packet->nruns; run++)
			bytes += extent++->size;
	}
	packet->received = true;
	cursor->block = packet->first;

	while (list_length(cursor->packets) <= cursor->window && hwc_image_link_may_request(link) &&
		   request_packet(cursor))
		;
	cursor->window = Min(cursor->window + 1, link->queue_depth);
}

static HwcBatch *
read_block(HwcImageCursor *cursor, uint32 block)
{
	for (int c = 0; c < cursor->link.ncolumns; c++)
	{
		HwcColumnBytes *bytes = &cursor->block_bytes[c];

		bytes->data += bytes->size;
		bytes->size = cursor->offsets[c][block + 1] - cursor->offsets[c][block];
	}
	cursor->blocks_read++;
	return hwc_image_read_block(cursor->reader, block, cursor->block_bytes);
}

/* The layout of a packet follows from the flags, so those of requested blocks must stay. */
static void
prune_remaining_blocks(HwcImageCursor *cursor)
{
	uint32 nblocks = cursor->link.image->nblocks;
	uint32 first = ((const Packet *) llast(cursor->packets))->end;
	bool *wanted = palloc(nblocks);

	hwc_prune(&cursor->pruner, cursor->bounds, nblocks, wanted);
	memcpy(cursor->wanted + first, wanted + first, nblocks - first);
	pfree(wanted);
}

HwcBatch *
hwc_image_cursor_next(HwcImageCursor *cursor)
{
	CHECK_FOR_INTERRUPTS();

	/* Between calls, there is a packet only if a block of it was returned last. */
	if (cursor->packets != NIL && hwc_operands_release(cursor->watches, cursor->reader,
													   cursor->block - 1, cursor->block_bytes))
		prune_remaining_blocks(cursor);
	while (cursor->packets != NIL || request_packet(cursor))
	{
		Packet *packet = linitial(cursor->packets);

		if (!packet->received)
			receive_packet(cursor, packet);
		while (cursor->block < packet->end)
			if (cursor->wanted[cursor->block++])
				return read_block(cursor, cursor->block - 1);
		cursor->packets = list_delete_first(cursor->packets);
		pfree(packet);
	}
	return NULL;
}
