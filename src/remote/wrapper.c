/*
 * wrapper.c
 *	  hwc_fdw_handler().
 */
#include "postgres.h"

#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "remote/wrapper.h"

PG_FUNCTION_INFO_V1(hwc_fdw_handler);

static List *
refuse_to_modify(PlannerInfo *root, ModifyTable *plan, Index table, int subplan)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot change foreign table \"%s\"",
				   get_rel_name(planner_rt_fetch(table, root)->relid)),
			errdetail("hwc_fdw is read-only."), errhint("Use postgres_fdw to write."));
}

Datum
hwc_fdw_handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	hwc_foreign_planning(routine);
	hwc_foreign_scanning(routine);
	hwc_foreign_analyzing(routine);
	hwc_foreign_importing(routine);
	routine->PlanForeignModify = refuse_to_modify;
	PG_RETURN_POINTER(routine);
}

List *
hwc_table_attributes(Relation table)
{
	List *attributes = NIL;

	for (int a = 0; a < RelationGetNumberOfAttributes(table); a++)
		if (!TupleDescAttr(RelationGetDescr(table), a)->attisdropped)
			attributes = lappend_int(attributes, a + 1);
	return attributes;
}
