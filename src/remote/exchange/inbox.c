/*
 * inbox.c
 *	  Keeps each sender's packets in shared memory, and those that do not fit in a temporary file.
 *
 *	 segment's file = Shared, an area for each sender
 *	 area, or temporary file = size, packet, size, packet, ...
 *
 * The segment's file is sparse, and each area has room for the whole limit.  It is written and read
 * like any file.  That spares the page faults, and a full /dev/shm only makes a write fail.
 *
 * A delivering backend attaches for one packet at a time, so it keeps nothing alive once the owner
 * has gone.  A ticket names a segment and a secret.  Before anyone attaches to that segment, a lock
 * that the owner holds must show that it is an inbox of the same role and database.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "lib/ilist.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lock.h"
#include "storage/sharedfileset.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "machine/segment_file.h"
#include "remote/exchange/inbox.h"
#include "remote/server/serve.h"

#define SECRET_BYTES 16

/* A ticket is the segment's handle and the secret, in hexadecimal digits. */
#define HANDLE_DIGITS 8
#define TICKET_DIGITS (HANDLE_DIGITS + 2 * SECRET_BYTES)

/* SQL can only take advisory locks of the kinds 1 and 2. */
#define INBOX_LOCK_KIND 0x6869

/* Core's parallel queries fail if /dev/shm is full, so an inbox takes a share of what is left. */
#define SHARE_OF_ROOM 4

/* Core maps all areas when it attaches, and they must fit the address space. */
#define MAX_FILE_LENGTH ((uint64) 1 << 42)

/* The bytes of a sender.  Once it has some on disk, all later ones go there too. */
typedef struct Lengths
{
	uint64 in_memory;
	uint64 on_disk;
} Lengths;

typedef struct Shared
{
	char ticket[TICKET_DIGITS + 1];
	dsm_handle handle;
	int nsenders;
	uint64 memory_limit;
	int temp_file_limit; /* the owner's, which holds for all senders together */
	pg_atomic_uint64 in_memory;
	pg_atomic_uint64 on_disk;
	SharedFileSet files;
	Lengths senders[FLEXIBLE_ARRAY_MEMBER];
} Shared;

struct HwcInbox
{
	dlist_node node;
	MemoryContext context;
	MemoryContextCallback on_reset;
	dsm_segment *segment; /* NULL if there was none to be had, so that only the owner can deliver */
	Shared *shared;		  /* NULL once it is closed */
	LOCKTAG lock;
	bool is_locked;

	/* For reading */
	int sender;
	Lengths read;
	char *packet;
	Size room;
};

static dlist_head inboxes = DLIST_STATIC_INIT(inboxes);

PG_FUNCTION_INFO_V1(hwc_remote_has_inbox);
PG_FUNCTION_INFO_V1(hwc_remote_deliver);

static Size
shared_size(int nsenders)
{
	return offsetof(Shared, senders) + sizeof(Lengths) * nsenders;
}

static off_t
area_of(const Shared *shared, int sender)
{
	return (off_t) (shared_size(shared->nsenders) + shared->memory_limit * sender);
}

static LOCKTAG
lock_of(dsm_handle handle)
{
	LOCKTAG lock;

	SET_LOCKTAG_ADVISORY(lock, MyDatabaseId, GetUserId(), handle, INBOX_LOCK_KIND);
	return lock;
}

static void
close_inbox(void *argument)
{
	HwcInbox *inbox = argument;
	Shared *shared = inbox->shared;

	if (shared == NULL)
		return;
	inbox->shared = NULL;
	dlist_delete(&inbox->node);
	if (inbox->is_locked)
		LockRelease(&inbox->lock, ExclusiveLock, true);
	if (inbox->segment)
		dsm_detach(inbox->segment);
	else
		SharedFileSetDeleteAll(&shared->files);
}

/* Core would detach only after the statistics, which count temporary files, have shut down. */
static void
close_all(int status, Datum argument)
{
	while (!dlist_is_empty(&inboxes))
		close_inbox(dlist_head_element(HwcInbox, node, &inboxes));
}

static void
create_plain_segment(void *argument)
{
	HwcInbox *inbox = argument;

	inbox->segment =
		dsm_create(shared_size(inbox->shared->nsenders), DSM_CREATE_NULL_IF_MAXSEGMENTS);
}

HwcInbox *
hwc_inbox_create(int nsenders, Size limit)
{
	static bool registered = false;
	HwcInbox *inbox = palloc0(sizeof(HwcInbox));
	Size size = shared_size(nsenders);
	Shared *shared = palloc0(size);
	char secret[SECRET_BYTES];

	if (!pg_strong_random(secret, sizeof(secret)))
		ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR), errmsg("could not make a random ticket"));
	hex_encode(secret, sizeof(secret), shared->ticket + HANDLE_DIGITS);
	shared->nsenders = nsenders;
	shared->temp_file_limit = temp_file_limit;
	SharedFileSetInit(&shared->files, NULL);

	if (!registered)
		before_shmem_exit(close_all, 0);
	registered = true;
	inbox->context = CurrentMemoryContext;
	inbox->shared = shared;
	inbox->on_reset = (MemoryContextCallback){.func = close_inbox, .arg = inbox};
	dlist_push_head(&inboxes, &inbox->node);
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &inbox->on_reset);

	if ((inbox->segment = hwc_segment_create_with_file(size)) != NULL)
		shared->memory_limit = Min(limit, MAX_FILE_LENGTH / Max(nsenders, 1));
	else
		hwc_try_shared_allocation(create_plain_segment, inbox);
	if (inbox->segment)
	{
		shared->handle = dsm_segment_handle(inbox->segment);
		inbox->shared = shared = memcpy(dsm_segment_address(inbox->segment), shared, size);
		SharedFileSetInit(&shared->files, inbox->segment);
	}
	hex_encode((char *) &shared->handle, sizeof(dsm_handle), shared->ticket);
	pg_atomic_init_u64(&shared->in_memory, 0);
	pg_atomic_init_u64(&shared->on_disk, 0);

	if (inbox->segment)
	{
		inbox->lock = lock_of(shared->handle);
		LockAcquire(&inbox->lock, ExclusiveLock, true, false);
		inbox->is_locked = true;
	}
	return inbox;
}

char *
hwc_inbox_ticket(const HwcInbox *inbox)
{
	return pstrdup(inbox->shared->ticket);
}

int64
hwc_inbox_bytes_on_disk(const HwcInbox *inbox)
{
	return (int64) pg_atomic_read_u64(&inbox->shared->on_disk);
}

/* False if the limit or /dev/shm leaves no room. */
static bool
append_in_memory(Shared *shared, int sender, const char *packet, int size)
{
	Lengths *lengths = &shared->senders[sender];
	uint64 bytes = sizeof(size) + size;
	off_t offset = area_of(shared, sender) + (off_t) lengths->in_memory;
	uint64 used = pg_atomic_read_u64(&shared->in_memory);
	uint64 limit = Min(shared->memory_limit, hwc_segment_room(-1) / SHARE_OF_ROOM);
	bool written;
	int file;

	do
		if (used + bytes > limit)
			return false;
	while (!pg_atomic_compare_exchange_u64(&shared->in_memory, &used, used + bytes));

	if ((file = hwc_segment_open_transient_file(shared->handle)) < 0)
		return false;
	written = pwrite(file, &size, sizeof(size), offset) == sizeof(size) &&
			  pwrite(file, packet, size, offset + (off_t) sizeof(size)) == size;
	CloseTransientFile(file);
	if (written)
		lengths->in_memory += bytes;
	return written;
}

static File
open_on_disk(Shared *shared, int sender, bool create)
{
	char name[16];
	File file;

	pg_ltoa(sender, name);
	file = create ? FileSetCreate(&shared->files.fs, name)
				  : FileSetOpen(&shared->files.fs, name, O_RDWR);
	if (file <= 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not open a temporary file of an exchange: %m"));
	return file;
}

static void
write_on_disk(File file, const char *data, int size, uint64 offset)
{
	if (FileWrite(file, unconstify(char *, data), size, (off_t) offset, WAIT_EVENT_BUFFILE_WRITE) ==
		size)
		return;
	if (errno == 0)
		errno = ENOSPC;
	ereport(ERROR, errcode_for_file_access(),
			errmsg("could not write to file \"%s\": %m", FilePathName(file)));
}

static void
append_on_disk(Shared *shared, int sender, const char *packet, int size)
{
	uint64 offset = shared->senders[sender].on_disk;
	uint64 total = pg_atomic_add_fetch_u64(&shared->on_disk, (int64) sizeof(size) + size);
	File file;

	if (shared->temp_file_limit >= 0 && total > (uint64) shared->temp_file_limit * 1024)
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("temporary file size exceeds \"temp_file_limit\" (%dkB)",
					   shared->temp_file_limit));
	file = open_on_disk(shared, sender, offset == 0);
	write_on_disk(file, (char *) &size, sizeof(size), offset);
	if (size > 0)
		write_on_disk(file, packet, size, offset + sizeof(size));
	FileClose(file);
	shared->senders[sender].on_disk = offset + sizeof(size) + size;
}

static void
check_sender(const Shared *shared, int sender)
{
	if (sender < 0 || sender >= shared->nsenders)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the exchange has no sender %d", sender));
}

static void
append(Shared *shared, int sender, const char *packet, int size)
{
	check_sender(shared, sender);
	if (shared->senders[sender].on_disk > 0 || !append_in_memory(shared, sender, packet, size))
		append_on_disk(shared, sender, packet, size);
}

void
hwc_inbox_deliver(HwcInbox *inbox, int sender, const char *packet, int size)
{
	append(inbox->shared, sender, packet, size);
}

void
hwc_inbox_open(HwcInbox *inbox, int sender)
{
	check_sender(inbox->shared, sender);
	inbox->sender = sender;
	inbox->read = (Lengths){0};
}

static void
read_exactly(int file, void *to, int size, off_t offset)
{
	ssize_t done = pread(file, to, size, offset);

	if (done < 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not read the packets of an exchange: %m"));
	if (done != size)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("the packets of an exchange end too early"));
}

/* Returns the size, which two backends that deliver as the same sender could have garbled. */
static int
read_packet(HwcInbox *inbox, int file, off_t start, uint64 *position, uint64 length)
{
	int size;

	read_exactly(file, &size, sizeof(size), start + (off_t) *position);
	*position += sizeof(size);
	if (size < 0 || *position + size > length)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("a packet of an exchange has an invalid size"));
	if (inbox->packet == NULL || (Size) size > inbox->room)
	{
		char *larger = MemoryContextAlloc(inbox->context, size);

		if (inbox->packet)
			pfree(inbox->packet);
		inbox->packet = larger;
		inbox->room = size;
	}
	read_exactly(file, inbox->packet, size, start + (off_t) *position);
	*position += size;
	return size;
}

bool
hwc_inbox_next(HwcInbox *inbox, const char **packet, int *size)
{
	Shared *shared = inbox->shared;
	Lengths lengths = shared->senders[inbox->sender];

	CHECK_FOR_INTERRUPTS();
	if (inbox->read.in_memory < lengths.in_memory)
	{
		int file = hwc_segment_open_transient_file(shared->handle);

		if (file < 0)
			ereport(ERROR, errcode_for_file_access(),
					errmsg("could not open shared memory segment %u: %m", shared->handle));
		*size = read_packet(inbox, file, area_of(shared, inbox->sender), &inbox->read.in_memory,
							lengths.in_memory);
		CloseTransientFile(file);
	}
	else if (inbox->read.on_disk < lengths.on_disk)
	{
		File file = open_on_disk(shared, inbox->sender, false);

		*size = read_packet(inbox, FileGetRawDesc(file), 0, &inbox->read.on_disk, lengths.on_disk);
		FileClose(file);
	}
	else
		return false;
	*packet = inbox->packet;
	return true;
}

/* Does another backend of this role and database have an inbox in that segment? */
static bool
is_inbox(dsm_handle handle)
{
	LOCKTAG lock = lock_of(handle);

	if (LockAcquire(&lock, ShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&lock, ShareLock, false);
	return false;
}

/* Compares in constant time, so that the secret cannot be guessed digit by digit. */
static bool
has_ticket(const Shared *shared, const char *ticket)
{
	int difference = 0;

	for (int i = 0; i < TICKET_DIGITS; i++)
		difference |= shared->ticket[i] ^ ticket[i];
	return difference == 0;
}

/* The segment of the ticket's inbox, or NULL.  An error detaches it too. */
static dsm_segment *
attach(const char *ticket)
{
	dsm_segment *segment;
	dsm_handle handle;

	if (strlen(ticket) != TICKET_DIGITS || strspn(ticket, "0123456789abcdef") != TICKET_DIGITS)
		return NULL;
	hex_decode(ticket, HANDLE_DIGITS, (char *) &handle);
	if (!is_inbox(handle) || (segment = dsm_attach(handle)) == NULL)
		return NULL;

	/* The owner may have left in between, and the handle have gone to another segment. */
	if (is_inbox(handle) && has_ticket(dsm_segment_address(segment), ticket))
		return segment;
	dsm_detach(segment);
	return NULL;
}

/* hwc_remote_has_inbox(ticket) */
Datum
hwc_remote_has_inbox(PG_FUNCTION_ARGS)
{
	dsm_segment *segment = attach(text_to_cstring(PG_GETARG_TEXT_PP(0)));

	if (segment == NULL)
		PG_RETURN_BOOL(false);
	dsm_detach(segment);
	PG_RETURN_BOOL(true);
}

/* hwc_remote_deliver(packet, request, ticket, sender) */
Datum
hwc_remote_deliver(PG_FUNCTION_ARGS)
{
	StringInfoData packet = hwc_packet_receive(PG_GETARG_BYTEA_PP(0), PG_GETARG_INT64(1));
	dsm_segment *segment = attach(text_to_cstring(PG_GETARG_TEXT_PP(2)));
	Shared *shared;

	if (segment == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("this role has no exchange with that ticket"),
				errdetail("The backend that was to read the rows may have ended."));
	shared = dsm_segment_address(segment);
	SharedFileSetAttach(&shared->files, segment);
	append(shared, PG_GETARG_INT32(3), packet.data, packet.len);
	dsm_detach(segment);
	PG_RETURN_VOID();
}
