/*
 * lifecycle.c
 *	  Reacts to the creation and the removal of the extension, and to DDL that outdates the cache.
 *
 * A preload entry for a missing library fails every login, so the entry must
 * go with the extension, however that is dropped.  Only object_access_hook
 * sees all the ways.  For connections that have not loaded the library, an
 * event trigger in the extension's script loads it first.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_class.h"
#include "catalog/pg_database.h"
#include "catalog/pg_db_role_setting.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_foreign_data_wrapper.h"
#include "commands/extension.h"
#include "tcop/tcopprot.h"

#include "admin/lifecycle.h"
#include "admin/preload.h"
#include "admin/rollback.h"
#include "cache/upkeep.h"

bool hwc_loaded_by_statement;

static object_access_hook_type previous_object_access_hook;
static bool created_in_this_transaction;

static bool
is_hwc(Oid extension)
{
	return extension == get_extension_oid("hwc", true);
}

/* The advice waits for the commit, because notices are suppressed while the script runs. */
static void
on_transaction_event(XactEvent event, void *arg)
{
	if (!created_in_this_transaction)
		return;
	created_in_this_transaction = false;

	if (event == XACT_EVENT_PRE_COMMIT && OidIsValid(get_extension_oid("hwc", true)) &&
		!hwc_is_preloaded(InvalidOid))
		ereport(NOTICE, (errmsg("hwc is loaded in this connection, but not in new ones"),
						 errhint("To load it in every new connection to this database, run: %s",
								 hwc_enable_command())));
}

/* Other connections should not pay for the callback at each commit. */
static void
note_creation(void)
{
	static bool is_listening;

	if (!is_listening)
		RegisterXactCallback(on_transaction_event, NULL);
	is_listening = created_in_this_transaction = true;
}

static void
on_object_access(ObjectAccessType access, Oid class_id, Oid object_id, int sub_id, void *arg)
{
	if (previous_object_access_hook != NULL)
		previous_object_access_hook(access, class_id, object_id, sub_id, arg);

	if (access == OAT_DROP && class_id == ExtensionRelationId && is_hwc(object_id))
	{
		hwc_remove_preloads();
		hwc_order_stop(InvalidOid);
		hwc_cache_drop(InvalidOid);
	}
	else if (access == OAT_POST_ALTER && class_id == DbRoleSettingRelationId)
		hwc_announce_new_defaults();
	else if (access == OAT_DROP && class_id == DatabaseRelationId)
		hwc_cache_note_dropped_database();
	else if ((access == OAT_DROP || access == OAT_TRUNCATE || access == OAT_POST_ALTER) &&
			 class_id == RelationRelationId)
		hwc_cache_note_altered_table(object_id);
	/* The library is loaded after the extension's row is made, so watch for its members instead. */
	else if (access == OAT_POST_CREATE && creating_extension && is_hwc(CurrentExtensionObject))
	{
		note_creation();

		/* An update makes no wrapper, and must not undo hwc_disable(). */
		if (class_id == ForeignDataWrapperRelationId)
			hwc_order_resumption(InvalidOid);
	}
}

void
hwc_lifecycle_init(void)
{
	hwc_loaded_by_statement = debug_query_string != NULL;
	previous_object_access_hook = object_access_hook;
	object_access_hook = on_object_access;
}
