/*
 * rights.c
 *	  Applies the rules of SELECT to images.
 *
 * An image is read without a query, so nothing that works by rewriting queries can protect it.
 * Row security does that, and so do extensions that mask values.  Those keep their rules in
 * security labels, on tables, columns and roles.  Only a label's provider knows what it means,
 * so any label rules out an image.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_seclabel.h"
#include "catalog/pg_shseclabel.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "remote/published/rights.h"

/* The tables that this one inherits from directly */
static List *
parents_of(Relation inherits, Oid table)
{
	List *parents = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_inherits_inhrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(table));
	scan = systable_beginscan(inherits, InheritsRelidSeqnoIndexId, true, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		parents = lappend_oid(parents, ((Form_pg_inherits) GETSTRUCT(tuple))->inhparent);
	systable_endscan(scan);
	return parents;
}

/* All tables through which a row of this one can be read: its descendants, and their ancestors */
static List *
family_of(Oid table)
{
	Relation inherits = table_open(InheritsRelationId, AccessShareLock);
	List *family = find_all_inheritors(table, NoLock, NULL);

	/* The list grows while it is being read. */
	for (int i = 0; i < list_length(family); i++)
		family = list_concat_unique_oid(family, parents_of(inherits, list_nth_oid(family, i)));
	table_close(inherits, AccessShareLock);
	return family;
}

/* The first of these tables that has a label on itself or on a column, or InvalidOid */
static Oid
first_labelled(List *tables)
{
	Relation labels = table_open(SecLabelRelationId, AccessShareLock);
	Oid found = InvalidOid;

	for (int i = 0; i < list_length(tables) && !OidIsValid(found); i++)
	{
		ScanKeyData keys[2];
		SysScanDesc scan;

		ScanKeyInit(&keys[0], Anum_pg_seclabel_objoid, BTEqualStrategyNumber, F_OIDEQ,
					ObjectIdGetDatum(list_nth_oid(tables, i)));
		ScanKeyInit(&keys[1], Anum_pg_seclabel_classoid, BTEqualStrategyNumber, F_OIDEQ,
					ObjectIdGetDatum(RelationRelationId));
		scan = systable_beginscan(labels, SecLabelObjectIndexId, true, NULL, lengthof(keys), keys);
		if (HeapTupleIsValid(systable_getnext(scan)))
			found = list_nth_oid(tables, i);
		systable_endscan(scan);
	}
	table_close(labels, AccessShareLock);
	return found;
}

/* A provider may go by the login or by the current user, and by the roles that those are in. */
static Oid
labelled_role_of_session(void)
{
	Relation labels = table_open(SharedSecLabelRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(labels, InvalidOid, false, NULL, 0, NULL);
	Oid found = InvalidOid;
	HeapTuple tuple;

	while (!OidIsValid(found) && HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_shseclabel label = (Form_pg_shseclabel) GETSTRUCT(tuple);

		if (label->classoid == AuthIdRelationId &&
			(is_member_of_role_nosuper(GetUserId(), label->objoid) ||
			 is_member_of_role_nosuper(GetOuterUserId(), label->objoid) ||
			 is_member_of_role_nosuper(GetSessionUserId(), label->objoid)))
			found = label->objoid;
	}
	systable_endscan(scan);
	table_close(labels, AccessShareLock);
	return found;
}

static bool
has_row_security(Oid table)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(table));
	bool enabled;

	if (!HeapTupleIsValid(tuple))
		return false;
	enabled = ((Form_pg_class) GETSTRUCT(tuple))->relrowsecurity;
	ReleaseSysCache(tuple);
	return enabled;
}

bool
hwc_table_is_protected(Oid table)
{
	return has_row_security(table) || OidIsValid(first_labelled(family_of(table)));
}

static void
refuse(const char *kind, const char *name, const char *protection)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("%s \"%s\" has %s, which an image cannot enforce", kind, name, protection),
			errhint("Read the table through a foreign table without the option \"published\"."));
}

void
hwc_refuse_protected(Oid table)
{
	Oid labelled;

	if (has_row_security(table))
		refuse("table", get_rel_name(table), "row security");
	if (OidIsValid(labelled = first_labelled(family_of(table))))
		refuse("table", get_rel_name(labelled), "a security label");
	if (OidIsValid(labelled = labelled_role_of_session()))
		refuse("role", GetUserNameFromId(labelled, false), "a security label");
}

void
hwc_check_may_read(Oid table, const Bitmapset *columns)
{
	RangeTblEntry *entry = makeNode(RangeTblEntry);
	Bitmapset *selected = NULL;

	entry->rtekind = RTE_RELATION;
	entry->relid = table;
	entry->relkind = get_rel_relkind(table);
	entry->rellockmode = AccessShareLock;
	entry->inh = entry->inFromCl = true;
	entry->eref = makeAlias(get_rel_name(table), NIL);
	for (int number = -1; (number = bms_next_member(columns, number)) >= 0;)
		selected = bms_add_member(selected, number - FirstLowInvalidHeapAttributeNumber);

	/* A hook may refuse without raising an error. */
	if (!hwc_check_select(entry, selected))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(table));
}

/* There is no lock, so the table may be gone. */
bool
hwc_may_know_of_image(Oid table)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(table));
	Oid user = GetUserId();
	Form_pg_class class;
	bool is_missing = false;

	if (!HeapTupleIsValid(tuple))
		return false;
	class = (Form_pg_class) GETSTRUCT(tuple);
	if (has_privs_of_role(user, class->relowner))
		return true;
	return (pg_class_aclcheck_ext(table, user, ACL_SELECT, &is_missing) == ACLCHECK_OK ||
			pg_attribute_aclcheck_all(table, user, ACL_SELECT, ACLMASK_ANY) == ACLCHECK_OK) &&
		   hwc_schema_aclcheck(class->relnamespace, user) == ACLCHECK_OK &&
		   !hwc_table_is_protected(table) && !OidIsValid(labelled_role_of_session());
}
