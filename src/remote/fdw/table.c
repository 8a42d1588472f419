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
	bool is_published = hwc_table_options(table).published;
	bool is_target = bms_is_member((int) rel->relid, root->all_result_relids);
	Relation relation = table_open(table, NoLock);
	List *attributes = hwc_table_attributes(relation);
	Bitmapset *used = NULL;
	ListCell *cell;

	table_close(relation, NoLock);
	pull_varattnos((Node *) list_make2(rel->reltarget->exprs, conditions), rel->relid, &used);
#define IS_USED(attribute) bms_is_member((attribute) -FirstLowInvalidHeapAttributeNumber, used)
	if (is_published && mark && mark->strength != LCS_NONE)
		refuse(table, "lock rows in", "A published table is read-only.");

	/* Core asks every member of an inheritance tree for its ctid, and identity.c for the cmin. */
	for (int a = SelfItemPointerAttributeNumber; a > TableOidAttributeNumber; a--)
	{
		bool is_provided = a == SelfItemPointerAttributeNumber
							   ? !is_published || mark || is_target
							   : a == MinCommandIdAttributeNumber && is_target;

		if (IS_USED(a) && !is_provided)
			refuse(table, "read this system column of",
				   is_published ? "A published table has only tableoid."
								: "hwc_fdw provides only tableoid and ctid.");
	}

	foreach(cell, attributes)
		if (!IS_USED(lfirst_int(cell)) && !IS_USED(InvalidAttrNumber))
			attributes = foreach_delete_current(attributes, cell);
#undef IS_USED
	return attributes;
}
