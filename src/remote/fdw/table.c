/*
 * table.c
 *	  Finds the columns of a foreign table that a scan has to fetch.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "foreign/foreign.h"
#include "optimizer/optimizer.h"
#include "optimizer/prep.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "remote/fdw/table.h"
#include "remote/options.h"

List *
hwc_table_attributes(Relation table)
{
	List *attributes = NIL;

	for (int a = 0; a < RelationGetNumberOfAttributes(table); a++)
		if (!TupleDescAttr(RelationGetDescr(table), a)->attisdropped)
			attributes = lappend_int(attributes, a + 1);
	return attributes;
}

static void
refuse(Oid table, const char *what, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot %s foreign table \"%s\"", what, get_rel_name(table)),
			errdetail_internal("%s", detail));
}

List *
hwc_attributes_to_fetch(PlannerInfo *root, RelOptInfo *rel, Oid table, List *conditions)
{
	const PlanRowMark *mark = get_plan_rowmark(root->rowMarks, rel->relid);
	Relation relation = table_open(table, NoLock);
	List *attributes = hwc_table_attributes(relation);
	Bitmapset *used = NULL;
	ListCell *cell;

	table_close(relation, NoLock);
	pull_varattnos((Node *) list_make2(rel->reltarget->exprs, conditions), rel->relid, &used);
#define IS_USED(attribute) bms_is_member((attribute) -FirstLowInvalidHeapAttributeNumber, used)
	if (mark && mark->strength != LCS_NONE)
		refuse(table, "lock rows in", "hwc_fdw is read-only.");

	/* Core asks every member of an inheritance tree for its ctid, but never looks at ours. */
	if (mark == NULL && !bms_is_member((int) rel->relid, root->all_result_relids))
		for (int a = SelfItemPointerAttributeNumber; a > TableOidAttributeNumber; a--)
			if (IS_USED(a))
				refuse(table, "read this system column of", "hwc_fdw provides only tableoid.");

	foreach(cell, attributes)
		if (!IS_USED(lfirst_int(cell)) && !IS_USED(InvalidAttrNumber))
			attributes = foreach_delete_current(attributes, cell);
#undef IS_USED
	return attributes;
}
