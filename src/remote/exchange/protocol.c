/*
 * protocol.c
 *	  Writes and reads the messages of a shuffle.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "remote/exchange/histogram.h"
#include "remote/exchange/protocol.h"
#include "remote/exchange/row_hash.h"

void
hwc_message_add_string(StringInfo out, const char *string)
{
	appendBinaryStringInfo(out, string, (int) strlen(string) + 1);
}

char *
hwc_message_string_on_coordinator(StringInfo in)
{
	const char *string = pq_getmsgrawstring(in);

	pg_verifymbstr(string, (int) strlen(string), false);
	return pstrdup(string);
}

static int
read_within(StringInfo in, int least, int most)
{
	int value = (int) pq_getmsgint(in, sizeof(int32));

	hwc_message_require(value >= least && value <= most);
	return value;
}

static int64
read_count(StringInfo in)
{
	int64 count = pq_getmsgint64(in);

	hwc_message_require(count >= 0 && count <= PG_INT64_MAX >> 16);
	return count;
}

/* The text of such a value depends on a server's catalogs or settings, or cannot be read back. */
static bool
belongs_to_one_server(Oid type)
{
	bool is_preferred;
	char category;

	get_type_category_preferred(type, &category, &is_preferred);
	return type == ACLITEMOID || type == XMLOID ||
		   (category == TYPCATEGORY_INTERNAL && type != CHAROID) ||
		   (category == TYPCATEGORY_NUMERIC && hwc_layout_of(type) == HWC_LAYOUT_TEXT);
}

static bool
is_on_all_servers(Oid type)
{
	Oid element;

	if (type >= FirstGenbkiObjectId || !SearchSysCacheExists1(TYPEOID, ObjectIdGetDatum(type)))
		return false;
	if (OidIsValid(element = get_element_type(type)))
		type = element;
	return get_typtype(type) != TYPTYPE_PSEUDO && !type_is_rowtype(type) &&
		   !belongs_to_one_server(type);
}

HwcColumnType
hwc_type_on_shards(HwcColumnType type)
{
	type.type = getBaseTypeAndTypmod(type.type, &type.typmod);
	return is_on_all_servers(type.type) ? type : (HwcColumnType){.type = TEXTOID, .typmod = -1};
}

static void
write_input(StringInfo out, const HwcInputSetup *input, int nsenders)
{
	ListCell *cell;

	pq_sendint32(out, input->ncolumns);
	for (int c = 0; c < input->ncolumns; c++)
	{
		pq_sendint32(out, input->types[c].type);
		pq_sendint32(out, input->types[c].typmod);
	}
	pq_sendint32(out, list_length(input->keys));
	foreach(cell, input->keys)
		pq_sendint32(out, lfirst_int(cell));
	pq_sendbyte(out, input->drops_null_keys);
	for (int s = 0; s < nsenders; s++)
		pq_sendint32(out, input->encodings[s]);
	pq_sendint32(out, list_length(input->queries));
	foreach(cell, input->queries)
		hwc_message_add_string(out, lfirst(cell));
}

static HwcInputSetup
read_input(StringInfo in, int nsenders)
{
	HwcInputSetup input = {.ncolumns = read_within(in, 0, MaxTupleAttributeNumber)};

	input.types = palloc(sizeof(HwcColumnType) * input.ncolumns);
	for (int c = 0; c < input.ncolumns; c++)
	{
		input.types[c].type = pq_getmsgint(in, sizeof(Oid));
		input.types[c].typmod = read_within(in, -1, PG_INT32_MAX);
		hwc_message_require(is_on_all_servers(input.types[c].type));
	}
	for (int n = read_within(in, 0, MaxTupleAttributeNumber); n > 0; n--)
	{
		input.keys = lappend_int(input.keys, read_within(in, 0, input.ncolumns - 1));
		hwc_message_require(hwc_row_hash_kind(input.types[llast_int(input.keys)].type) !=
							HWC_KIND_OPAQUE);
	}
	input.drops_null_keys = pq_getmsgbyte(in) != 0;
	input.encodings = palloc(sizeof(int) * nsenders);
	for (int s = 0; s < nsenders; s++)
		input.encodings[s] = read_within(in, HWC_SENDS_NOTHING, PG_ENCODING_BE_LAST);
	for (int n = read_within(in, 0, PG_INT32_MAX); n > 0; n--)
		input.queries = lappend(input.queries, pstrdup(pq_getmsgstring(in)));
	return input;
}

void
hwc_setup_write(StringInfo out, const HwcShuffleSetup *setup)
{
	pq_sendint32(out, setup->nparticipants);
	pq_sendint32(out, setup->self);
	pq_sendint64(out, setup->seed);
	pq_sendint32(out, setup->partition_bits);
	pq_sendbyte(out, setup->mixes_majors);
	pq_sendbyte(out, setup->is_rerun);
	pq_sendint32(out, setup->as_of);
	pq_sendint32(out, setup->ninputs);
	for (int i = 0; i < setup->ninputs; i++)
		write_input(out, &setup->inputs[i], setup->nparticipants + 1);
}

HwcShuffleSetup
hwc_setup_read(StringInfo in)
{
	HwcShuffleSetup setup = {.nparticipants = read_within(in, 1, HWC_MAX_PARTICIPANTS)};

	setup.self = read_within(in, 0, setup.nparticipants - 1);
	setup.seed = pq_getmsgint64(in);
	setup.partition_bits = read_within(in, 1, HWC_MAX_PARTITION_BITS);
	setup.mixes_majors = pq_getmsgbyte(in) != 0;
	setup.is_rerun = pq_getmsgbyte(in) != 0;
	setup.as_of = pq_getmsgint(in, sizeof(CommandId));
	setup.ninputs = read_within(in, 1, HWC_MAX_SHUFFLE_INPUTS);
	for (int i = 0; i < setup.ninputs; i++)
		setup.inputs[i] = read_input(in, setup.nparticipants + 1);
	pq_getmsgend(in);
	return setup;
}

void
hwc_orders_write(StringInfo out, const HwcOrders *orders, const HwcShuffleSetup *setup)
{
	for (int p = 0; p < setup->nparticipants; p++)
	{
		hwc_message_add_string(out, orders->servers[p]);
		hwc_message_add_string(out, orders->tickets[p]);
	}
	if (orders->routes == NULL)
		return;
	for (int p = 0; p < 1 << setup->partition_bits; p++)
		pq_sendint16(out, orders->routes[p]);
	pq_sendint32(out, orders->filter_words);
	if (orders->filter)
		pq_sendbytes(out, (char *) orders->filter, (int) (orders->filter_words * sizeof(uint64)));
}

HwcOrders
hwc_orders_read(StringInfo in, const HwcShuffleSetup *setup, int input)
{
	HwcOrders orders = {.servers = palloc(sizeof(char *) * setup->nparticipants),
						.tickets = palloc(sizeof(char *) * setup->nparticipants)};

	for (int p = 0; p < setup->nparticipants; p++)
	{
		orders.servers[p] = pstrdup(pq_getmsgstring(in));
		orders.tickets[p] = pstrdup(pq_getmsgstring(in));
	}
	if (setup->inputs[input].keys == NIL)
		return orders;

	orders.routes = palloc(sizeof(uint16) << setup->partition_bits);
	for (int p = 0; p < 1 << setup->partition_bits; p++)
	{
		int route = (int) pq_getmsgint(in, sizeof(uint16));

		hwc_message_require(route < setup->nparticipants ||
							(route >= HWC_ROUTE_STAY && route <= HWC_ROUTE_COPY));
		orders.routes[p] = route;
	}
	orders.filter_words = read_within(in, 0, in->len / (int) sizeof(uint64));
	if (orders.filter_words > 0)
	{
		orders.filter = palloc(orders.filter_words * sizeof(uint64));
		pq_copymsgbytes(in, (char *) orders.filter, (int) (orders.filter_words * sizeof(uint64)));
	}
	return orders;
}

void
hwc_receipt_write(StringInfo out, const HwcReceipt *receipt, int nparticipants)
{
	for (int p = 0; p < nparticipants; p++)
	{
		pq_sendint64(out, receipt->shipments[p].rows);
		pq_sendint64(out, receipt->shipments[p].bytes);
		pq_sendint32(out, receipt->shipments[p].carrier);
	}
	pq_sendint64(out, receipt->filtered_rows);
	pq_sendstring(out, receipt->obstacle);
}

HwcReceipt
hwc_receipt_read(StringInfo in, int nparticipants)
{
	HwcReceipt receipt = {.shipments = palloc(sizeof(HwcShipment) * nparticipants)};

	for (int p = 0; p < nparticipants; p++)
	{
		receipt.shipments[p].rows = read_count(in);
		receipt.shipments[p].bytes = read_count(in);
		receipt.shipments[p].carrier = read_within(in, 0, HWC_CARRIERS - 1);
	}
	receipt.filtered_rows = read_count(in);
	receipt.obstacle = hwc_message_string_on_coordinator(in);
	return receipt;
}

void
hwc_usage_write(StringInfo out, HwcShardUsage usage)
{
	pq_sendint64(out, usage.partition_ns);
	pq_sendint64(out, usage.build_probe_ns);
	pq_sendint64(out, usage.disk_bytes);
	pq_sendint64(out, usage.spills);
}

HwcShardUsage
hwc_usage_read(StringInfo in)
{
	HwcShardUsage usage = {.partition_ns = pq_getmsgint64(in)};

	usage.build_probe_ns = pq_getmsgint64(in);
	usage.disk_bytes = read_count(in);
	usage.spills = read_count(in);
	return usage;
}
