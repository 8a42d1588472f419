/*
 * limit.c
 *	  Turns hwc.cache_size into bytes, and keeps count of what parallel queries have reserved.
 *
 * We cannot tell how much of its reservation a query has already taken.  That part counts twice,
 * which errs on the query's side.
 */
#include "postgres.h"

#include "storage/ipc.h"

#include "cache/arena.h"
#include "cache/limit.h"
#include "machine/control_groups.h"
#include "settings.h"

#define DEFAULT_SHARE_OF_MEMORY 10

/* Parallel queries fail without room in /dev/shm.  Even a size that is set leaves them this. */
#define SPARED_BYTES (UINT64CONST(1) << 30)

typedef struct Reservation
{
	MemoryContextCallback on_reset;
	uint64 bytes;
} Reservation;

/* This process's part of the arena's count */
static uint64 own_reserved_bytes;

const char *
hwc_cache_obstacle(void)
{
	return hwc_cache_size == 0 ? "hwc.cache_size is 0" : hwc_arena_obstacle();
}

uint64
hwc_cache_configured_bytes(void)
{
	static uint64 memory;

	if (hwc_cache_size >= 0)
		return (uint64) hwc_cache_size << 10;
	if (memory == 0)
		memory = hwc_memory_limit();
	return memory / DEFAULT_SHARE_OF_MEMORY;
}

uint64
hwc_cache_available_bytes(void)
{
	uint64 room = hwc_arena_room() + hwc_arena_used();

	return hwc_cache_size < 0 || room < 2 * SPARED_BYTES ? room / 2 : room - SPARED_BYTES;
}

uint64
hwc_cache_limit(void)
{
	uint64 configured = hwc_cache_configured_bytes();
	uint64 available = hwc_cache_available_bytes();

	return Min(configured, available);
}

static void
give_back(uint64 bytes)
{
	bytes = Min(bytes, own_reserved_bytes);
	own_reserved_bytes -= bytes;
	pg_atomic_sub_fetch_u64(&hwc_arena->reserved_bytes, (int64) bytes);
}

static void
end_reservation(void *reservation)
{
	give_back(((Reservation *) reservation)->bytes);
}

/* A process that is terminated does not delete all its memory contexts. */
static void
end_all_reservations(int code, Datum argument)
{
	give_back(own_reserved_bytes);
}

void
hwc_cache_reserve(uint64 bytes, MemoryContext context)
{
	static bool is_registered;
	Reservation *reservation = MemoryContextAlloc(context, sizeof(Reservation));

	if (!is_registered)
		on_shmem_exit(end_all_reservations, 0);
	is_registered = true;

	*reservation =
		(Reservation){.on_reset = {.func = end_reservation, .arg = reservation}, .bytes = bytes};
	MemoryContextRegisterResetCallback(context, &reservation->on_reset);
	own_reserved_bytes += bytes;
	pg_atomic_add_fetch_u64(&hwc_arena->reserved_bytes, (int64) bytes);
}

uint64
hwc_cache_unreserved_bytes(void)
{
	uint64 reserved = pg_atomic_read_u64(&hwc_arena->reserved_bytes);
	uint64 room = hwc_arena_room() + hwc_arena_used();

	return room - Min(reserved, room);
}

uint64
hwc_cache_ceiling(void)
{
	uint64 limit = hwc_cache_limit();
	uint64 unreserved = hwc_cache_unreserved_bytes();

	return Min(limit, unreserved);
}
