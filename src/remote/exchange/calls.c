/*
 * calls.c
 *	  Calls the functions of protocol.h on the shards, over their usual connections.
 */
#include "postgres.h"

#include "remote/exchange/shuffle.h"

char *
hwc_shuffle_call_sql(const HwcShuffle *shuffle, int participant, const char *name, const char *more)
{
	return psprintf("SELECT %s.hwc_remote_shuffle_%s(%d%s)",
					shuffle->participants[participant].schema, name, shuffle->number, more);
}

void
hwc_shuffle_call(HwcShuffle *shuffle, int participant, const char *name, const char *more,
				 const StringInfoData *message)
{
	char *sql = hwc_shuffle_call_sql(shuffle, participant, name, more);
	HwcArgument argument = {0};

	if (message)
		argument = (HwcArgument){.value = message->data, .size = message->len};
	hwc_reader_send(&shuffle->participants[participant].reader, sql, &argument, message != NULL,
					true);
	shuffle->figures.coordinator_bytes += argument.size;
	pfree(sql);
}

void
hwc_shuffle_await_all(HwcShuffle *shuffle)
{
	HwcReader **readers = palloc(sizeof(HwcReader *) * shuffle->nparticipants);
	int failed;

	for (int p = 0; p < shuffle->nparticipants; p++)
		readers[p] = &shuffle->participants[p].reader;
	if ((failed = hwc_readers_await(readers, shuffle->nparticipants)) >= 0)
	{
		hwc_shuffle_answer(shuffle, failed);
		hwc_connection_check(readers[failed]->connection);
	}
	pfree(readers);
}

static void
name_server(void *name)
{
	errcontext("exchange of rows on server \"%s\"", (const char *) name);
}

StringInfoData
hwc_shuffle_answer(HwcShuffle *shuffle, int participant)
{
	HwcParticipant *shard = &shuffle->participants[participant];
	const HwcReply *reply = hwc_reader_receive(&shard->reader);
	ErrorContextCallback context = {
		.previous = error_context_stack, .callback = name_server, .arg = shard->name};
	const char *data;
	int size = 0;

	error_context_stack = &context;
	hwc_reply_check(reply, shard->name, NULL);
	error_context_stack = context.previous;

	if ((data = hwc_reply_packet(reply, &size)) == NULL || size < 0)
		return (StringInfoData){0};
	shuffle->figures.coordinator_bytes += size;
	return (StringInfoData){.data = (char *) data, .len = size, .maxlen = size};
}
