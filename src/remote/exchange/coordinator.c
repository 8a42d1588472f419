/*
 * coordinator.c
 *	  Leads the shards through the steps of a shuffle, which protocol.h lists.
 *
 * This is the network-partitioned radix join of Barthels et al., "Rack-Scale In-Memory Join
 * Processing using RDMA" (SIGMOD 2015), up to where each shard has its partitions.  The rest is an
 * ordinary query on each.  remote/share/ is the shards' side.
 *
 * A shard keeps its share until it is told to free it, the shuffle's number is used again, or its
 * transaction ends.  Rolling back to a savepoint does not affect it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/pg_prng.h"
#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "machine/clock.h"
#include "remote/client/history.h"
#include "remote/client/pool.h"
#include "remote/exchange/assignment.h"
#include "remote/exchange/row_hash.h"
#include "remote/exchange/shuffle.h"

#define PARTITIONS_PER_PARTICIPANT 256

/* A key filter lets some 3% of the other keys pass. */
#define FILTER_BITS_PER_KEY 10

/* It has to drop at least this share of an input, and this many rows for each word that travels. */
#define MIN_FILTERED_SHARE 0.4
#define MIN_FILTERED_ROWS_PER_WORD 2

/* One execution of a shuffle.  It lives in a memory context of its own. */
typedef struct Run
{
	HwcShuffle *shuffle;
	const HwcShuffleInput *inputs;
	HwcShuffleSetup setup;
	HwcOrders orders[HWC_MAX_SHUFFLE_INPUTS];
	HwcAssignment assignment; /* of the inputs that have keys */
	int assigned_as[HWC_MAX_SHUFFLE_INPUTS];
	Size filter_limit; /* in bytes: each shard holds a key filter, and we hold one for each */
} Run;

/* The numbers of this backend's shuffles.  The lowest free one replaces any abandoned share. */
static Bitmapset *numbers_in_use;

bool
hwc_shuffle_takes_key(Oid type, Oid equality, Oid collation)
{
	HwcKind kind = hwc_row_hash_kind(getBaseType(type));

	return kind != HWC_KIND_OPAQUE && OidIsValid(equality) &&
		   kind == hwc_equality_kind(get_opcode(equality), collation);
}

static void
abandon(void *argument)
{
	HwcShuffle *shuffle = argument;

	for (int p = 0; p < shuffle->nparticipants; p++)
		hwc_reader_leave(&shuffle->participants[p].reader);
	numbers_in_use = bms_del_member(numbers_in_use, shuffle->number);
}

HwcShuffle *
hwc_shuffle_create(List *servers, Oid user)
{
	HwcShuffle *shuffle = palloc0(sizeof(HwcShuffle));
	int n = list_length(servers);

	shuffle->context = CurrentMemoryContext;
	shuffle->user = user;
	shuffle->nparticipants = shuffle->figures.nshards = n;
	shuffle->participants = palloc0(sizeof(HwcParticipant) * n);
	shuffle->figures.shards = palloc0(sizeof(HwcShardFigures) * n);
	for (int p = 0; p < n; p++)
	{
		HwcParticipant *participant = &shuffle->participants[p];

		participant->server = list_nth_oid(servers, p);
		participant->name = GetForeignServer(participant->server)->servername;
		shuffle->figures.shards[p] =
			(HwcShardFigures){.server = participant->name, .bytes_to = palloc0(sizeof(int64) * n)};
	}

	while (bms_is_member(shuffle->number, numbers_in_use))
		shuffle->number++;
	MemoryContextSwitchTo(TopMemoryContext);
	numbers_in_use = bms_add_member(numbers_in_use, shuffle->number);
	MemoryContextSwitchTo(shuffle->context);
	shuffle->on_reset = (MemoryContextCallback){.func = abandon, .arg = shuffle};
	MemoryContextRegisterResetCallback(shuffle->context, &shuffle->on_reset);
	return shuffle;
}

static const HwcConnection *
connection_of(const Run *run, int participant)
{
	return run->shuffle->participants[participant].reader.connection;
}

static void
join_connections(HwcShuffle *shuffle)
{
	for (int p = 0; p < shuffle->nparticipants; p++)
	{
		HwcParticipant *participant = &shuffle->participants[p];
		HwcConnection *connection = hwc_connection_get(participant->server, shuffle->user);

		if (connection->peer != HWC_PEER_FULL)
			ereport(
				ERROR, errcode(ERRCODE_FDW_UNABLE_TO_ESTABLISH_CONNECTION),
				errmsg("server \"%s\" cannot exchange rows with other servers", participant->name),
				errhint("Install hwc there, or run ALTER EXTENSION hwc UPDATE."));
		hwc_reader_leave(&participant->reader);
		hwc_reader_join(&participant->reader, connection);
		if (participant->schema == NULL)
			participant->schema = MemoryContextStrdup(shuffle->context, connection->schema);
		memset(participant->rows, 0, sizeof(participant->rows));
		memset(participant->keys, 0, sizeof(participant->keys));
	}
}

static HwcColumnType
column_on_shards(TupleDesc desc, int column)
{
	Form_pg_attribute attribute = TupleDescAttr(desc, column);

	return hwc_type_on_shards(
		(HwcColumnType){.type = attribute->atttypid, .typmod = attribute->atttypmod});
}

static HwcInputSetup
describe_input(const Run *run, const HwcShuffleInput *input)
{
	int n = run->shuffle->nparticipants;
	HwcInputSetup setup = {.ncolumns = input->desc->natts,
						   .types = palloc(sizeof(HwcColumnType) * input->desc->natts),
						   .keys = input->is_broadcast ? NIL : input->keys,
						   .drops_null_keys = input->may_filter,
						   .encodings = palloc(sizeof(int) * (n + 1))};
	ListCell *cell;

	for (int c = 0; c < setup.ncolumns; c++)
		setup.types[c] = column_on_shards(input->desc, c);
	for (int p = 0; p < n; p++)
		setup.encodings[p] = HWC_SENDS_NOTHING;
	setup.encodings[n] = input->next_local ? GetDatabaseEncoding() : HWC_SENDS_NOTHING;
	foreach(cell, input->sources)
	{
		int participant = ((const HwcShuffleSource *) lfirst(cell))->participant;

		setup.encodings[participant] = connection_of(run, participant)->encoding;
	}
	return setup;
}

static bool
has_text(const HwcInputSetup *input)
{
	for (int c = 0; c < input->ncolumns; c++)
		if (hwc_type(input->types[c].type)->is_text)
			return true;
	return false;
}

/* Equal strings would hash differently in another encoding, which may also lack characters. */
static void
require_our_encoding(const HwcConnection *connection)
{
	if (connection->encoding != GetDatabaseEncoding())
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("server \"%s\" has another encoding, so it cannot exchange strings",
					   connection->server_name));
}

/* The seed is secret so that nobody can store keys which all fall into one partition. */
static void
describe_run(Run *run, int ninputs)
{
	HwcShuffleSetup *setup = &run->setup;
	int n = run->shuffle->nparticipants;

	*setup =
		(HwcShuffleSetup){.nparticipants = n,
						  .partition_bits = Min(pg_ceil_log2_32(n * PARTITIONS_PER_PARTICIPANT),
												HWC_MAX_PARTITION_BITS),
						  .is_rerun = run->shuffle->figures.runs > 0,
						  .ninputs = ninputs};
	if (!pg_strong_random(&setup->seed, sizeof(setup->seed)))
		setup->seed = pg_prng_uint64(&pg_global_prng_state);
	for (int p = 0; p < n; p++)
		setup->mixes_majors |= !connection_of(run, p)->same_major;
	for (int i = 0; i < ninputs; i++)
	{
		setup->inputs[i] = describe_input(run, &run->inputs[i]);
		for (int p = 0; has_text(&setup->inputs[i]) && p < n; p++)
			require_our_encoding(connection_of(run, p));
	}
}

static List *
queries_for(const HwcShuffleInput *input, int participant)
{
	List *queries = NIL;
	ListCell *cell;

	foreach(cell, input->sources)
	{
		const HwcShuffleSource *source = lfirst(cell);

		if (source->participant == participant)
			queries = lappend(queries, source->sql);
	}
	return queries;
}

static void
prepare_assignment(Run *run)
{
	HwcAssignment *assignment = &run->assignment;
	int n = run->shuffle->nparticipants;

	*assignment = (HwcAssignment){.nparticipants = n, .partition_bits = run->setup.partition_bits};
	for (int i = 0; i < run->setup.ninputs; i++)
	{
		run->orders[i] = (HwcOrders){.servers = palloc(sizeof(char *) * n),
									 .tickets = palloc(sizeof(char *) * n)};
		if (run->setup.inputs[i].keys == NIL)
			continue;
		run->assigned_as[i] = assignment->ninputs;
		assignment->inputs[assignment->ninputs++] =
			(HwcAssignedInput){.histograms = palloc(sizeof(HwcBucket *) * n),
							   .total = hwc_histogram_create(assignment->partition_bits),
							   .kept_share = 1,
							   .may_copy = run->inputs[i].may_copy};
	}
}

static void
take_histograms(Run *run, int participant)
{
	StringInfoData answer = hwc_shuffle_answer(run->shuffle, participant);
	Size limit = pq_getmsgint64(&answer);
	int bits = run->setup.partition_bits;

	run->filter_limit = Min(run->filter_limit, limit);
	for (int i = 0; i < run->setup.ninputs; i++)
	{
		HwcAssignedInput *input = &run->assignment.inputs[run->assigned_as[i]];

		run->orders[i].servers[participant] = run->shuffle->participants[participant].name;
		run->orders[i].tickets[participant] = hwc_message_string_on_coordinator(&answer);
		if (run->setup.inputs[i].keys == NIL)
			continue;
		input->histograms[participant] = hwc_histogram_read(&answer, bits);
		hwc_histogram_merge(input->total, input->histograms[participant], bits);
	}
	pq_getmsgend(&answer);
}

static void
collect_histograms(Run *run)
{
	HwcShuffleSetup *setup = &run->setup;
	StringInfoData message;

	initStringInfo(&message);
	for (setup->self = 0; setup->self < setup->nparticipants; setup->self++)
	{
		for (int i = 0; i < setup->ninputs; i++)
			setup->inputs[i].queries = queries_for(&run->inputs[i], setup->self);
		setup->as_of = hwc_history_before_query(connection_of(run, setup->self));
		resetStringInfo(&message);
		hwc_setup_write(&message, setup);
		hwc_shuffle_call(run->shuffle, setup->self, "begin", ", $1", &message);
	}
	hwc_shuffle_await_all(run->shuffle);
	for (int p = 0; p < setup->nparticipants; p++)
		take_histograms(run, p);
}

/* A Bloom filter of the keys that any shard has in this input */
static uint64 *
collect_filter(HwcShuffle *shuffle, int input, uint32 nwords)
{
	uint64 *filter = palloc0(sizeof(uint64) * nwords);

	for (int p = 0; p < shuffle->nparticipants; p++)
		hwc_shuffle_call(shuffle, p, "keys", psprintf(", %d, %u", input, nwords), NULL);
	hwc_shuffle_await_all(shuffle);
	for (int p = 0; p < shuffle->nparticipants; p++)
	{
		StringInfoData answer = hwc_shuffle_answer(shuffle, p);
		const char *words = pq_getmsgbytes(&answer, (int) (sizeof(uint64) * nwords));

		pq_getmsgend(&answer);
		for (Size w = 0; w < nwords; w++)
			filter[w] |= HWC_LOAD_AS(uint64, words + w * sizeof(uint64));
	}
	return filter;
}

/* If the other input has fewer keys, the rest of this one's are sure to have no match. */
static void
consider_filter(Run *run, int input)
{
	HwcAssignedInput *own = &run->assignment.inputs[input];
	int npartitions = 1 << run->setup.partition_bits;
	double own_keys = hwc_buckets_distinct(own->total, npartitions);
	double other_keys = hwc_buckets_distinct(run->assignment.inputs[1 - input].total, npartitions);
	double dropped_share = 1 - other_keys / Max(own_keys, 1);

	/* A reply of one word would be taken for the size of a packet. */
	double nwords = other_keys * FILTER_BITS_PER_KEY / 64 + 2;

	if (!run->inputs[input].may_filter || dropped_share < MIN_FILTERED_SHARE ||
		nwords > Min(run->filter_limit / sizeof(uint64), HWC_MAX_FILTER_WORDS) ||
		hwc_buckets_rows(own->total, npartitions) * dropped_share <
			nwords * 2 * run->setup.nparticipants * MIN_FILTERED_ROWS_PER_WORD)
		return;
	run->orders[input].filter_words = (uint32) nwords;
	run->orders[input].filter = collect_filter(run->shuffle, 1 - input, (uint32) nwords);
	own->kept_share = 1 - dropped_share;
}

static void
assign(Run *run)
{
	HwcShuffle *shuffle = run->shuffle;

	for (int i = 0; run->assignment.ninputs == 2 && i < 2; i++)
		consider_filter(run, i);
	hwc_assign_partitions(&run->assignment);
	shuffle->figures.heavy_partitions += run->assignment.heavy_partitions;
	for (int i = 0; i < run->setup.ninputs; i++)
	{
		const HwcAssignedInput *input = &run->assignment.inputs[run->assigned_as[i]];

		if (run->setup.inputs[i].keys == NIL)
			continue;
		run->orders[i].routes = input->routes;
		for (int p = 0; p < shuffle->nparticipants; p++)
			shuffle->participants[p].keys[i] =
				hwc_assigned_keys(&run->assignment, run->assigned_as[i], p) * input->kept_share;
	}
}

/* Counts what a shard has sent, and carries the rows that it could not. */
static void
settle(HwcShuffle *shuffle, int input, int from, const HwcReceipt *receipt)
{
	HwcShuffleFigures *figures = &shuffle->figures;

	figures->filtered_rows += receipt->filtered_rows;
	if (receipt->obstacle[0] != '\0' && figures->relay_reason == NULL)
		figures->relay_reason = MemoryContextStrdup(
			shuffle->context,
			psprintf("on server \"%s\", %s", shuffle->participants[from].name, receipt->obstacle));
	for (int to = 0; to < shuffle->nparticipants; to++)
	{
		HwcShipment shipment = receipt->shipments[to];

		shuffle->participants[to].rows[input] += (double) shipment.rows;
		figures->shards[to].rows += shipment.rows;
		if (to == from)
			continue;
		figures->shards[from].bytes_to[to] += shipment.bytes;
		if (shipment.carrier == HWC_CARRIER_TCP)
			figures->tcp_bytes += shipment.bytes;
		else if (shipment.carrier == HWC_CARRIER_RDMA)
			figures->rdma_bytes += shipment.bytes;
		else if (shipment.carrier == HWC_CARRIER_COORDINATOR)
		{
			figures->relayed_bytes += shipment.bytes;
			hwc_shuffle_relay(shuffle, input, from, to);
		}
	}
}

static void
move_rows(Run *run)
{
	HwcShuffle *shuffle = run->shuffle;
	int n = shuffle->nparticipants;
	int ninputs = run->setup.ninputs;
	HwcReceipt *receipts = palloc(sizeof(HwcReceipt) * n * ninputs);
	StringInfoData message;

	initStringInfo(&message);
	for (int i = 0; i < ninputs; i++)
		hwc_orders_write(&message, &run->orders[i], &run->setup);
	for (int p = 0; p < n; p++)
		hwc_shuffle_call(shuffle, p, "send", ", $1", &message);
	hwc_shuffle_await_all(shuffle);
	for (int p = 0; p < n; p++)
	{
		StringInfoData answer = hwc_shuffle_answer(shuffle, p);

		for (int i = 0; i < ninputs; i++)
			receipts[p * ninputs + i] = hwc_receipt_read(&answer, n);
		pq_getmsgend(&answer);
	}

	for (int i = 0; i < ninputs; i++)
	{
		for (int p = 0; p < n; p++)
			settle(shuffle, i, p, &receipts[p * ninputs + i]);
		if (run->inputs[i].next_local)
			hwc_shuffle_send_local(shuffle, &run->setup, i, &run->inputs[i]);
	}
}

void
hwc_shuffle_run(HwcShuffle *shuffle, const HwcShuffleInput *inputs, int ninputs)
{
	MemoryContext context =
		AllocSetContextCreate(shuffle->context, "hwc shuffle run", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Run run = {.shuffle = shuffle,
			   .inputs = inputs,
			   .filter_limit = get_hash_memory_limit() / shuffle->nparticipants};
	int64 began;
	int64 assigned;

	Assert(ninputs <= HWC_MAX_SHUFFLE_INPUTS);
	join_connections(shuffle);
	began = hwc_now();
	describe_run(&run, ninputs);
	prepare_assignment(&run);
	collect_histograms(&run);
	if (run.assignment.ninputs > 0)
		assign(&run);
	assigned = hwc_now();
	move_rows(&run);

	shuffle->figures.runs++;
	shuffle->figures.histogram_ns += (double) (assigned - began);
	shuffle->figures.network_ns += (double) (hwc_now() - assigned);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

char *
hwc_shuffle_relation(const HwcShuffle *shuffle, int participant, int input, TupleDesc desc,
					 const char *alias)
{
	const HwcParticipant *shard = &shuffle->participants[participant];
	StringInfoData sql;

	initStringInfo(&sql);
	if (shard->schema)
		appendStringInfo(&sql, "%s.", shard->schema);
	appendStringInfo(&sql, "hwc_remote_share(%d, %d, %.0f, %.0f) %s (", shuffle->number, input,
					 shard->rows[input], Min(shard->keys[input], shard->rows[input]), alias);
	for (int c = 0; c < desc->natts; c++)
	{
		HwcColumnType type = column_on_shards(desc, c);

		appendStringInfo(&sql, "%sc%d %s", c > 0 ? ", " : "", c + 1,
						 format_type_with_typemod(type.type, type.typmod));
	}

	/* SQL has no empty list of columns. */
	appendStringInfoString(&sql, desc->natts > 0 ? ")" : "c1 boolean)");
	return sql.data;
}

void
hwc_shuffle_end(HwcShuffle *shuffle)
{
	for (int p = 0; p < shuffle->nparticipants; p++)
	{
		HwcReader *reader = &shuffle->participants[p].reader;
		char *sql;

		if (reader->connection == NULL)
			continue;
		sql = hwc_shuffle_call_sql(shuffle, p, "end", "");
		hwc_reader_leave_with(reader, sql);
		pfree(sql);
	}
}
