/*
 * versions.c
 *	  A set of remote rows' identities.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "remote/write/target.h"
#include "remote/write/versions.h"

/* It has no padding, so it can be hashed as bytes. */
typedef struct Version
{
	Oid table;
	BlockNumber block;
	uint32 offset;
} Version;

static Version
version_of(Oid table, Datum ctid)
{
	ItemPointer pointer = (ItemPointer) DatumGetPointer(ctid);

	return (Version){.table = table,
					 .block = ItemPointerGetBlockNumberNoCheck(pointer),
					 .offset = ItemPointerGetOffsetNumberNoCheck(pointer)};
}

HTAB *
hwc_versions_create(void)
{
	HASHCTL control = {
		.keysize = sizeof(Version), .entrysize = sizeof(Version), .hcxt = CurrentMemoryContext};

	return hash_create("hwc row versions", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

void
hwc_versions_add(HTAB *versions, const HwcReply *reply, int field)
{
	const char *table = hwc_reply_value(reply, field + HWC_SENT_TABLE);
	const char *ctid = hwc_reply_value(reply, field + HWC_SENT_CTID);
	Version version;

	if (table == NULL || ctid == NULL)
		return;
	version = version_of(atooid(table), DirectFunctionCall1(tidin, CStringGetDatum(ctid)));
	hash_search(versions, &version, HASH_ENTER, NULL);
}

bool
hwc_versions_include(HTAB *versions, const Datum *identity)
{
	Version version =
		version_of(DatumGetObjectId(identity[HWC_SENT_TABLE]), identity[HWC_SENT_CTID]);

	return hash_search(versions, &version, HASH_FIND, NULL) != NULL;
}
