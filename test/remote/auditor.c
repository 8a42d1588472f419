/*
 * auditor.c
 *	  Stands in for pgaudit and for a masking extension, in image_rights_test.py.
 *
 * It reports each table and its columns that core's permission check is asked about, refuses
 * the table "forbidden", and accepts any security label.
 */
#include "postgres.h"

#include "commands/seclabel.h"
#include "executor/executor.h"
#include "utils/lsyscache.h"

#include "compat.h"

PG_MODULE_MAGIC;

#if PG_VERSION_NUM >= 160000
#define HOOK_PARAMETERS List *range_table, List *entries, bool raise
typedef RTEPermissionInfo Entry;
#else
#define HOOK_PARAMETERS List *entries, bool raise
typedef RangeTblEntry Entry;
#endif

static bool
audit(HOOK_PARAMETERS)
{
	bool allowed = true;
	ListCell *cell;

	foreach(cell, entries)
	{
		const Entry *entry = lfirst(cell);
		char *line;

		if (entry->requiredPerms != ACL_SELECT)
			continue;
		line = get_rel_name(entry->relid);
		allowed &= strcmp(line, "forbidden") != 0;
		for (int c = -1; (c = bms_next_member(entry->selectedCols, c)) >= 0;)
			line = psprintf("%s %d", line, c + FirstLowInvalidHeapAttributeNumber);
		elog(NOTICE, "%s", line);
	}
	return allowed;
}

static void
accept_label(const ObjectAddress *object, const char *label)
{
}

void
_PG_init(void)
{
	ExecutorCheckPerms_hook = audit;
	register_label_provider("auditor", accept_label);
}
