/*
 * registry.c
 *	  Keeps each image in a dynamic shared memory segment, and a list of them all.
 *
 * The list is small enough for the spare room in core's shared memory, so hwc need not be
 * preloaded.  Core removes the segments and clears the list when the server stops or
 * recovers from a crash.  No image can thus outlive its server start or reach another cluster.
 *
 * A table's current image is pinned.  Any other lasts for as long as a backend has it
 * mapped, and counts against hwc.max_published_memory until then.
 *
 * What a backend does with an image is a claim.  It lives in the memory of its transaction
 * or subtransaction, and so ends with that.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "storage/dsm.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "compat.h"
#include "cost/formula.h"
#include "remote/published/registry.h"
#include "settings.h"

/* Core allows five segments for each backend, and parallel queries need some. */
#define MAX_IMAGES Min(2 * MaxBackends, 512)

typedef struct Slot
{
	HwcImageLabel label;
	dsm_handle handle; /* invalid until the publisher commits */
	int users;
	bool current;
} Slot;

typedef struct Registry
{
	LWLock lock;
	Slot slots[FLEXIBLE_ARRAY_MEMBER];
} Registry;

typedef enum Intent
{
	TO_READ,
	TO_PUBLISH,
	TO_WITHDRAW,
	TO_DISCARD
} Intent;

typedef struct Claim
{
	dlist_node node;
	MemoryContextCallback on_end;
	Intent intent;
	HwcImageLabel label;
	Slot *slot; /* of which it is a user */
	dsm_segment *segment;
} Claim;

static Registry *registry;
static dlist_head claims = DLIST_STATIC_INIT(claims);

#define foreach_slot(slot)                                                                         \
	for (Slot *slot = registry->slots; slot < registry->slots + MAX_IMAGES; (slot)++)

static void on_transaction_event(XactEvent event, void *argument);

static void
lock_registry(LWLockMode mode)
{
	if (registry == NULL)
	{
		Size size = offsetof(Registry, slots) + sizeof(Slot) * MAX_IMAGES;
		Registry *shared;
		bool found;

		LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
		shared = ShmemInitStruct("hwc images " CppAsString2(HWC_IMAGE_VERSION), size, &found);
		if (!found)
		{
			memset(shared, 0, size);
			LWLockInitialize(&shared->lock, hwc_new_tranche("hwc_images"));
		}
		LWLockRelease(AddinShmemInitLock);
		hwc_join_tranche(shared->lock.tranche, "hwc_images");
		RegisterXactCallback(on_transaction_event, NULL);
		registry = shared;
	}
	LWLockAcquire(&registry->lock, mode);
}

static void
unlock_registry(void)
{
	LWLockRelease(&registry->lock);
}

bool
hwc_registry_is_at_hand(void)
{
	return registry != NULL;
}

static bool
is_in_use(const Slot *slot)
{
	return slot->current || slot->users > 0;
}

/* An id of 0 means the current image. */
static Slot *
find_slot(Oid database, Oid table, uint64 id)
{
	foreach_slot(slot)
		if (is_in_use(slot) && slot->handle != DSM_HANDLE_INVALID &&
			slot->label.database == database && slot->label.table == table &&
			(id == 0 ? slot->current : slot->label.id == id))
			return slot;
	return NULL;
}

static void
end_claim(void *argument)
{
	Claim *claim = argument;

	dlist_delete(&claim->node);
	if (claim->slot)
	{
		lock_registry(LW_EXCLUSIVE);
		claim->slot->users--;
		unlock_registry();
	}
	if (claim->segment)
		dsm_detach(claim->segment);
}

static Claim *
add_claim(Intent intent, const HwcImageLabel *label)
{
	MemoryContext context = intent == TO_READ ? TopTransactionContext : CurTransactionContext;
	Claim *claim = MemoryContextAlloc(context, sizeof(Claim));

	*claim =
		(Claim){.on_end = {.func = end_claim, .arg = claim}, .intent = intent, .label = *label};
	dlist_push_tail(&claims, &claim->node);
	MemoryContextRegisterResetCallback(context, &claim->on_end);
	return claim;
}

/* Retires the table's current image, if it has this id or the id is 0. */
static void
replace_current(const HwcImageLabel *label, uint64 id, const Claim *successor)
{
	dsm_handle retired = DSM_HANDLE_INVALID;
	Slot *slot;

	if (successor)
		dsm_pin_segment(successor->segment);
	lock_registry(LW_EXCLUSIVE);
	if ((slot = find_slot(label->database, label->table, id)) != NULL && slot->current)
	{
		slot->current = false;
		retired = slot->handle;
	}
	if (successor)
	{
		successor->slot->current = true;
		successor->slot->handle = dsm_segment_handle(successor->segment);
	}
	unlock_registry();
	if (retired != DSM_HANDLE_INVALID)
		dsm_unpin_segment(retired);
}

static void
on_transaction_event(XactEvent event, void *argument)
{
	dlist_iter iter;

	dlist_foreach(iter, &claims)
	{
		const Claim *claim = dlist_container(Claim, node, iter.cur);

		if (event == XACT_EVENT_COMMIT && claim->intent != TO_READ)
			replace_current(&claim->label, claim->intent == TO_DISCARD ? claim->label.id : 0,
							claim->intent == TO_PUBLISH ? claim : NULL);
		else if (event == XACT_EVENT_PRE_PREPARE &&
				 (claim->intent == TO_PUBLISH || claim->intent == TO_WITHDRAW))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot PREPARE a transaction that has published or unpublished a "
						   "table"));
	}
}

/* Takes a slot for the claim, if there is one. */
static void
find_room(const HwcImageLabel *label, Claim *claim)
{
	uint64 limit = (uint64) hwc_max_published_memory * 1024;
	uint64 used = 0;
	Slot *vacant = NULL;

	lock_registry(claim ? LW_EXCLUSIVE : LW_SHARED);
	foreach_slot(slot)
	{
		if (is_in_use(slot))
			used += slot->label.size;
		else if (vacant == NULL)
			vacant = slot;
	}
	if (claim && vacant && used + label->size <= limit)
	{
		*vacant = (Slot){.label = *label, .handle = DSM_HANDLE_INVALID, .users = 1};
		claim->slot = vacant;
	}
	unlock_registry();

	if (vacant == NULL)
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("cannot publish table \"%s\", because this server has %d images already",
					   get_rel_name(label->table), MAX_IMAGES),
				errhint("Call hwc_unpublish() for another table."));
	if (used + label->size > limit)
		ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("the image of table \"%s\" does not fit in hwc.max_published_memory (%dkB)",
					   get_rel_name(label->table), hwc_max_published_memory),
				errdetail("It needs at least %s, and other images take %s.",
						  hwc_format_bytes((double) label->size), hwc_format_bytes((double) used)),
				errhint("Raise the setting, or call hwc_unpublish() first.  An image that is being "
						"replaced counts until the commit, and until its readers' transactions "
						"end."));
}

void
hwc_registry_check_room(const HwcImageLabel *label)
{
	find_room(label, NULL);
}

HwcImage *
hwc_registry_create(const HwcImageLabel *label)
{
	Claim *claim = add_claim(TO_PUBLISH, label);

	find_room(label, claim);
	claim->segment = dsm_create(label->size, 0);
	dsm_pin_mapping(claim->segment);
	return dsm_segment_address(claim->segment);
}

static Claim *
find_earlier_read(Oid table, uint64 id)
{
	dlist_iter iter;

	dlist_foreach(iter, &claims)
	{
		Claim *claim = dlist_container(Claim, node, iter.cur);

		if (claim->intent == TO_READ && claim->segment && claim->label.table == table &&
			(id == 0 || claim->label.id == id))
			return claim;
	}
	return NULL;
}

const HwcImage *
hwc_registry_attach(Oid table, uint64 id, HwcImageLabel *label)
{
	Claim *claim = find_earlier_read(table, id);
	Slot *slot;

	if (claim == NULL)
	{
		claim = add_claim(TO_READ, &(HwcImageLabel){0});

		/* A segment is let go only after its slot, so it cannot vanish under this lock. */
		lock_registry(LW_EXCLUSIVE);
		if ((slot = find_slot(MyDatabaseId, table, id)) != NULL &&
			(claim->segment = dsm_attach(slot->handle)) != NULL)
		{
			dsm_pin_mapping(claim->segment);
			claim->label = slot->label;
			claim->slot = slot;
			slot->users++;
		}
		unlock_registry();
	}
	*label = claim->label;
	return claim->segment ? dsm_segment_address(claim->segment) : NULL;
}

List *
hwc_registry_list(void)
{
	List *labels = NIL;

	lock_registry(LW_SHARED);
	foreach_slot(slot)
		if (slot->current)
			labels = lappend(
				labels, memcpy(palloc(sizeof(HwcImageLabel)), &slot->label, sizeof(HwcImageLabel)));
	unlock_registry();
	return labels;
}

bool
hwc_registry_withdraw(Oid table)
{
	bool published;
	dlist_iter iter;

	lock_registry(LW_SHARED);
	published = find_slot(MyDatabaseId, table, 0) != NULL;
	unlock_registry();

	dlist_foreach(iter, &claims)
	{
		const Claim *claim = dlist_container(Claim, node, iter.cur);

		if (claim->label.table == table &&
			(claim->intent == TO_PUBLISH || claim->intent == TO_WITHDRAW))
			published = claim->intent == TO_PUBLISH;
	}
	add_claim(TO_WITHDRAW, &(HwcImageLabel){.database = MyDatabaseId, .table = table});
	return published;
}

void
hwc_registry_discard(const HwcImageLabel *label, bool at_commit)
{
	if (at_commit)
		add_claim(TO_DISCARD, label);
	else
		replace_current(label, label->id, NULL);
}
