/*
 * scatter.c
 *	  Divides each batch among the participants, and packs each one's rows.
 *
 * An outbox sends in the background, so partitioning goes on while packets are in flight.  The
 * rows that stay here take the same way into this shard's own inbox.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "kernel/hash.h"
#include "remote/exchange/histogram.h"
#include "remote/exchange/outbox.h"
#include "remote/exchange/packer.h"
#include "remote/exchange/row_hash.h"
#include "remote/share/scatter.h"
#include "remote/share/source.h"

/* For packets that go through no outbox */
#define LOCAL_PACKET_SIZE (256 << 10)
#define MIN_PACKET_SIZE (16 << 10)

/* The way to one participant: an outbox, or else an inbox of this shard's. */
typedef struct Outlet
{
	HwcOutbox *outbox;
	HwcInbox *inbox;
	int sender; /* the number under which that inbox takes the packets */
	HwcShipment *shipment;
	HwcPacker packer;
} Outlet;

/*
 * A batch's rows are first sorted into lanes: one for each participant, then one for the rows that
 * are spread and one for those that are copied.
 */
typedef struct Scatter
{
	HwcShuffleShare *share;
	int input;
	const HwcOrders *orders;
	HwcReceipt receipt;
	int nparticipants;
	Outlet *outlets;

	HwcRowHasher *hasher;
	uint16 *lane_of_partition;
	HwcRowNumber (*lanes)[HWC_BATCH_ROWS];
	HwcRowNumber **lane_ends;
	int next_to_spread;
	HwcColumn *columns;
	HwcScratch scratch;
} Scatter;

static void
ship(void *argument, const char *packet, int size)
{
	Outlet *outlet = argument;

	outlet->shipment->bytes += size;
	if (outlet->outbox)
		hwc_outbox_send(outlet->outbox, packet, size);
	else
		hwc_inbox_deliver(outlet->inbox, outlet->sender, packet, size);
}

/* Everybody starts with its neighbour, so that no receiver gets all the first packets. */
static int
participant_at(const Scatter *scatter, int step)
{
	return (scatter->share->setup.self + 1 + step) % scatter->nparticipants;
}

static void
ship_to_all(void *argument, const char *packet, int size)
{
	Scatter *scatter = argument;

	for (int step = 0; step < scatter->nparticipants; step++)
		ship(&scatter->outlets[participant_at(scatter, step)], packet, size);
}

static HwcInbox *
inbox_for_relaying(HwcShuffleShare *share, int input)
{
	MemoryContext caller = MemoryContextSwitchTo(share->context);
	struct ResourceOwnerData *owner = hwc_share_enter();

	if (share->inputs[input].relayed == NULL)
		share->inputs[input].relayed =
			hwc_inbox_create(share->setup.nparticipants, hwc_share_memory_limit(share));
	hwc_share_leave(owner);
	MemoryContextSwitchTo(caller);
	return share->inputs[input].relayed;
}

static void
open_outlet(Scatter *scatter, int to)
{
	HwcShuffleShare *share = scatter->share;
	Outlet *outlet = &scatter->outlets[to];
	Size affordable = hwc_share_memory_limit(share) / scatter->nparticipants;
	const char *problem = NULL;
	Size size = LOCAL_PACKET_SIZE;

	*outlet = (Outlet){.sender = to, .shipment = &scatter->receipt.shipments[to]};
	if (to == share->setup.self)
		outlet->inbox = share->inputs[scatter->input].inbox;
	else if ((outlet->outbox =
				  hwc_outbox_open(scatter->orders->servers[to], scatter->orders->tickets[to],
								  share->setup.self, &problem)) != NULL)
		size = hwc_outbox_packet_size(outlet->outbox);
	else
	{
		outlet->inbox = inbox_for_relaying(share, scatter->input);
		outlet->shipment->carrier = HWC_CARRIER_COORDINATOR;
		scatter->receipt.obstacle = pstrdup(problem);
	}
	outlet->packer = (HwcPacker){.ship = ship,
								 .argument = outlet,
								 .packet_size = (int) Min(size, Max(affordable, MIN_PACKET_SIZE))};
}

static void
init_packer(Scatter *scatter, HwcPacker *packer)
{
	const HwcShuffleSetup *setup = &scatter->share->setup;

	hwc_packer_init(packer, setup->inputs[scatter->input].types, setup, scatter->input);
}

static void
pack_batch(void *packer, const HwcBatch *batch)
{
	hwc_packer_add(packer, batch);
}

/* Each row is encoded once for all. */
static void
broadcast(Scatter *scatter)
{
	HwcPacker packer = {.ship = ship_to_all, .argument = scatter, .packet_size = PG_INT32_MAX};

	for (int p = 0; p < scatter->nparticipants; p++)
		packer.packet_size = Min(packer.packet_size, scatter->outlets[p].packer.packet_size);
	init_packer(scatter, &packer);
	hwc_sources_read_rows(scatter->share, scatter->input, pack_batch, &packer);
	hwc_packer_finish(&packer);
	for (int p = 0; p < scatter->nparticipants; p++)
		scatter->receipt.shipments[p].rows = (int64) packer.writer->rows;
}

/* Leaves only the rows whose keys the other input may have, with their hash values. */
static int
apply_filter(Scatter *scatter, const HwcRowNumber **rows, const uint32 **hashes, int n)
{
	HwcRowNumber *kept = hwc_scratch_array(&scatter->scratch, HwcRowNumber, HWC_BATCH_ROWS);
	uint32 *kept_hashes = hwc_scratch_array(&scatter->scratch, uint32, n);

	n = hwc_bloom_select(scatter->orders->filter, scatter->orders->filter_words, *hashes,
						 hwc_all_rows, n, kept);
	for (int i = 0; i < n; i++)
	{
		kept_hashes[i] = (*hashes)[kept[i]];
		kept[i] = (*rows)[kept[i]];
	}
	*rows = kept;
	*hashes = kept_hashes;
	return n;
}

static void
fill_lanes(Scatter *scatter, const HwcRowNumber *rows, const uint32 *hashes, int n)
{
	const uint16 *lane_of_partition = scatter->lane_of_partition;
	HwcRowNumber **ends = scatter->lane_ends;
	int bits = scatter->share->setup.partition_bits;

	for (int lane = 0; lane < scatter->nparticipants + 2; lane++)
		ends[lane] = scatter->lanes[lane];
#pragma GCC unroll 4
	for (int i = 0; i < n; i++)
		*ends[lane_of_partition[hwc_partition_of(hashes[i], bits)]]++ = rows[i];
}

/* No row is in two lanes, so there is room. */
static void
add_lane(Scatter *scatter, int to, int from)
{
	Size n = scatter->lane_ends[from] - scatter->lanes[from];

	memcpy(scatter->lane_ends[to], scatter->lanes[from], sizeof(HwcRowNumber) * n);
	scatter->lane_ends[to] += n;
}

static void
pack_lane(Scatter *scatter, const HwcBatch *batch, int to)
{
	HwcPacker *packer = &scatter->outlets[to].packer;
	int n = (int) (scatter->lane_ends[to] - scatter->lanes[to]);

	if (n == 0)
		return;
	hwc_scratch_reset(&scatter->scratch);
	for (int c = 0; c < packer->writer->ncolumns; c++)
		scatter->columns[c] =
			hwc_column_gather(&batch->columns[c], scatter->lanes[to], n, &scatter->scratch);
	hwc_packer_add(packer, &(HwcBatch){.nrows = n, .columns = scatter->columns});
}

static void
partition_batch(void *argument, const HwcBatch *batch)
{
	Scatter *scatter = argument;
	int nparticipants = scatter->nparticipants;
	const HwcRowNumber *rows;
	const uint32 *hashes;
	int n = hwc_row_hash(scatter->hasher, batch, &rows, &hashes);

	hwc_scratch_reset(&scatter->scratch);
	if (scatter->orders->filter)
		n = apply_filter(scatter, &rows, &hashes, n);
	scatter->receipt.filtered_rows += batch->nrows - n;
	fill_lanes(scatter, rows, hashes, n);

	add_lane(scatter, scatter->next_to_spread, nparticipants);
	scatter->next_to_spread = (scatter->next_to_spread + 1) % nparticipants;
	for (int to = 0; to < nparticipants; to++)
	{
		add_lane(scatter, to, nparticipants + 1);
		pack_lane(scatter, batch, to);
	}
}

static int
lane_of_route(const HwcShuffleSetup *setup, int route)
{
	if (route == HWC_ROUTE_STAY)
		return setup->self;
	return route < HWC_ROUTE_STAY ? route : setup->nparticipants + (route == HWC_ROUTE_COPY);
}

static void
partition(Scatter *scatter)
{
	const HwcShuffleSetup *setup = &scatter->share->setup;
	int n = scatter->nparticipants;

	scatter->hasher = hwc_row_hasher_create(setup, scatter->input);
	scatter->lane_of_partition = palloc(sizeof(uint16) << setup->partition_bits);
	for (int p = 0; p < 1 << setup->partition_bits; p++)
		scatter->lane_of_partition[p] = lane_of_route(setup, scatter->orders->routes[p]);
	scatter->lanes = palloc(sizeof(*scatter->lanes) * (n + 2));
	scatter->lane_ends = palloc(sizeof(HwcRowNumber *) * (n + 2));
	scatter->next_to_spread = setup->self;
	scatter->columns = palloc(sizeof(HwcColumn) * setup->inputs[scatter->input].ncolumns);
	hwc_scratch_init(&scatter->scratch);
	for (int p = 0; p < n; p++)
		init_packer(scatter, &scatter->outlets[p].packer);

	hwc_sources_read_rows(scatter->share, scatter->input, partition_batch, scatter);
	for (int step = 0; step < n; step++)
	{
		Outlet *outlet = &scatter->outlets[participant_at(scatter, step)];

		hwc_packer_finish(&outlet->packer);
		outlet->shipment->rows = (int64) outlet->packer.writer->rows;
	}
}

HwcReceipt
hwc_scatter_input(HwcShuffleShare *share, int input, const HwcOrders *orders)
{
	int n = share->setup.nparticipants;
	Scatter scatter = {.share = share,
					   .input = input,
					   .orders = orders,
					   .receipt = {.shipments = palloc0(sizeof(HwcShipment) * n), .obstacle = ""},
					   .nparticipants = n};
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext context;

	if (share->setup.inputs[input].encodings[share->setup.self] == HWC_SENDS_NOTHING)
		return scatter.receipt;
	context = AllocSetContextCreate(caller, "hwc scatter", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(context);
	scatter.outlets = palloc(sizeof(Outlet) * n);
	for (int step = 0; step < n; step++)
		open_outlet(&scatter, participant_at(&scatter, step));

	if (orders->routes)
		partition(&scatter);
	else
		broadcast(&scatter);

	for (int p = 0; p < n; p++)
	{
		HwcOutbox *outbox = scatter.outlets[p].outbox;

		if (outbox == NULL)
			continue;
		hwc_outbox_finish(outbox);
		scatter.receipt.shipments[p].carrier =
			hwc_outbox_uses_rdma(outbox) ? HWC_CARRIER_RDMA : HWC_CARRIER_TCP;
	}
	MemoryContextSwitchTo(caller);
	scatter.receipt.obstacle = pstrdup(scatter.receipt.obstacle);
	MemoryContextDelete(context);
	return scatter.receipt;
}
