/*
 * catalog.c
 *	  Checks images against the catalog.
 *
 * Whoever alters a table may not have hwc loaded, so nothing relies on being told.  Every
 * use of an image compares fingerprints, and the hook on DROP only frees memory sooner.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_database.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_inherits.h"
#include "commands/extension.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "remote/published/catalog.h"
#include "remote/published/registry.h"
#include "remote/published/rights.h"

static object_access_hook_type previous_object_access_hook;

/* The caches serve without a lock.  All zeros if there is no such table. */
static FormData_pg_class
class_of(Oid table)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(table));
	FormData_pg_class class = {0};

	if (HeapTupleIsValid(tuple))
	{
		memcpy(&class, GETSTRUCT(tuple), CLASS_TUPLE_SIZE);
		ReleaseSysCache(tuple);
	}
	return class;
}

static uint64
mix(uint64 hash, const void *bytes, Size size)
{
	return hash_bytes_extended(bytes, (int) size, hash);
}

static uint64
mix_column(uint64 hash, Oid table, AttrNumber number)
{
	HeapTuple tuple = SearchSysCache2(ATTNUM, ObjectIdGetDatum(table), Int16GetDatum(number));

	if (HeapTupleIsValid(tuple))
	{
		Form_pg_attribute column = (Form_pg_attribute) GETSTRUCT(tuple);
		uint32 type[] = {column->atttypid, column->atttypmod, column->attcollation};

		hash = mix(hash, NameStr(column->attname), strlen(NameStr(column->attname)));
		hash = mix(hash, type, sizeof(type));
		ReleaseSysCache(tuple);
	}
	return hash;
}

uint64
hwc_table_fingerprint(Oid table)
{
	FormData_pg_class class = class_of(table);
	uint64 hash = 0;
	ListCell *cell;

	if (!OidIsValid(class.oid))
		return 0;
	for (AttrNumber number = 1; number <= class.relnatts; number++)
		hash = mix_column(hash, table, number);

	/* ALTER COLUMN ... USING can change every value and nothing else but the file. */
	foreach(cell, find_all_inheritors(table, NoLock, NULL))
	{
		Oid member[] = {lfirst_oid(cell), class_of(lfirst_oid(cell)).relfilenode};

		hash = mix(hash, member, sizeof(member));
	}
	return hash;
}

static void
discard(const HwcImageLabel *label)
{
	/* What a transaction sees of its own changes may yet be rolled back. */
	hwc_registry_discard(label, TransactionIdIsValid(GetTopTransactionIdIfAny()));
}

static void
find_readable_columns(Oid table, List *columns, int *positions)
{
	Bitmapset *numbers = NULL;
	ListCell *cell;

	foreach(cell, columns)
	{
		AttrNumber number = get_attnum(table, lfirst(cell));

		if (number <= 0)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("column \"%s\" of table \"%s\" does not exist",
						   (const char *) lfirst(cell), get_rel_name(table)),
					errhint("Make the foreign table's columns match the published table's."));
		numbers = bms_add_member(numbers, number);
		positions[foreach_current_index(cell)] = number - 1;
	}
	hwc_check_may_read(table, numbers);
}

static int
hint_to_publish(const RangeVar *name)
{
	return errhint("Its owner can publish it with SELECT hwc_publish(%s).",
				   quote_literal_cstr(quote_qualified_identifier(name->schemaname, name->relname)));
}

const HwcImage *
hwc_image_open(const RangeVar *name, uint64 id, List *columns, int *positions)
{
	/*
	 * An id comes from a scan that has the locks.  If that is a parallel query's leader on another
	 * connection, queueing behind an ALTER TABLE would be a deadlock that nobody detects.
	 */
	LOCKMODE mode = id == 0 ? AccessShareLock : NoLock;
	const HwcImage *image;
	HwcImageLabel label;
	Oid table;

	AcceptInvalidationMessages();
	if (!OidIsValid(table = RangeVarGetRelid(name, mode, true)))
	{
		hwc_image_sweep();
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation \"%s\" does not exist",
					   quote_qualified_identifier(name->schemaname, name->relname)),
				errhint("An image goes with its table.  Create the table, and publish it again "
						"with hwc_publish()."));
	}
	find_all_inheritors(table, mode, NULL);

	/* Core's permission check expects a lock, so take one if that needs no waiting. */
	if (mode == NoLock)
		(void) ConditionalLockRelationOid(table, AccessShareLock);
	find_readable_columns(table, columns, positions);
	hwc_refuse_protected(table);

	if ((image = hwc_registry_attach(table, id, &label)) == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table \"%s\" is not published", name->relname),
				errdetail("An image lasts until the server restarts or the table is altered."),
				hint_to_publish(name));

	/* An owner could make fingerprints collide, and so get positions beyond the image's columns. */
	if (label.fingerprint != hwc_table_fingerprint(table) ||
		image->ncolumns != class_of(table).relnatts)
	{
		if (mode != NoLock)
			discard(&label);
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("table \"%s\" was altered or rewritten after it was published", name->relname),
			hint_to_publish(name));
	}
	return image;
}

static bool
try_to_lock_with_children(Oid table, List **locked)
{
	ListCell *cell;

	check_stack_depth();
	if (!ConditionalLockRelationOid(table, AccessShareLock))
		return false;
	*locked = lappend_oid(*locked, table);
	if (OidIsValid(class_of(table).oid))
		foreach(cell, find_inheritance_children(table, NoLock))
			if (!try_to_lock_with_children(lfirst_oid(cell), locked))
				return false;
	return true;
}

/* While someone is changing a table, its image and our caches may be of different moments. */
static bool
is_known_to_be_stale(const HwcImageLabel *label)
{
	List *locked = NIL;
	bool stale = try_to_lock_with_children(label->table, &locked) &&
				 (label->fingerprint != hwc_table_fingerprint(label->table) ||
				  hwc_table_is_protected(label->table));
	ListCell *cell;

	foreach(cell, locked)
		UnlockRelationOid(lfirst_oid(cell), AccessShareLock);
	return stale;
}

static bool
is_among(const HwcImageLabel *label, List *labels)
{
	ListCell *cell;

	foreach(cell, labels)
		if (((const HwcImageLabel *) lfirst(cell))->id == label->id)
			return true;
	return false;
}

List *
hwc_image_sweep(void)
{
	List *labels = hwc_registry_list();
	List *stale = NIL;
	ListCell *cell;

	AcceptInvalidationMessages();
	foreach(cell, labels)
	{
		HwcImageLabel *label = lfirst(cell);

		if (label->database == MyDatabaseId
				? is_known_to_be_stale(label)
				: !SearchSysCacheExists1(DATABASEOID, ObjectIdGetDatum(label->database)))
		{
			discard(label);
			stale = lappend(stale, label);
		}
	}

	/* What made an image stale may have brought its successor. */
	labels = hwc_registry_list();
	foreach(cell, labels)
		if (((HwcImageLabel *) lfirst(cell))->database != MyDatabaseId ||
			is_among(lfirst(cell), stale))
			labels = foreach_delete_current(labels, cell);
	return labels;
}

/* InvalidOid stands for all of the database's tables. */
static void
discard_at_commit(Oid database, Oid table)
{
	ListCell *cell;

	foreach(cell, hwc_registry_list())
	{
		const HwcImageLabel *label = lfirst(cell);

		if (label->database == database && (label->table == table || !OidIsValid(table)))
			hwc_registry_discard(label, true);
	}
}

/* Finding the registry can fail for want of shared memory, which must not stop just any DROP. */
static void
on_object_access(ObjectAccessType access, Oid class_id, Oid object, int sub_id, void *argument)
{
	if (previous_object_access_hook != NULL)
		previous_object_access_hook(access, class_id, object, sub_id, argument);
	if (access != OAT_DROP)
		return;
	if (class_id == ExtensionRelationId && object == get_extension_oid("hwc", true))
		discard_at_commit(MyDatabaseId, InvalidOid);
	else if (class_id == DatabaseRelationId && hwc_registry_is_at_hand())
		discard_at_commit(object, InvalidOid);
	else if (class_id == RelationRelationId && hwc_registry_is_at_hand())
		discard_at_commit(MyDatabaseId, object);
}

void
hwc_image_init(void)
{
	previous_object_access_hook = object_access_hook;
	object_access_hook = on_object_access;
}
