/*
 * identity.c
 *	  Fetches the identity of remote rows, and locks them.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/appendinfo.h"
#include "optimizer/optimizer.h"
#include "optimizer/prep.h"
#include "optimizer/tlist.h"

#include "compat.h"
#include "remote/fdw/identity.h"

static Var *
system_column(Index varno, AttrNumber attribute, Oid type)
{
	return makeVar((int) varno, attribute, type, -1, InvalidOid, 0);
}

void
hwc_identity_add_junk(PlannerInfo *root, Index varno, RangeTblEntry *entry, Relation table)
{
	add_row_identity_var(root, system_column(varno, SelfItemPointerAttributeNumber, TIDOID), varno,
						 HWC_JUNK_CTID);
	add_row_identity_var(root, system_column(varno, MinCommandIdAttributeNumber, CIDOID), varno,
						 HWC_JUNK_TABLE);
}

List *
hwc_identity_columns(Index varno)
{
	return list_make2(system_column(varno, TableOidAttributeNumber, OIDOID),
					  system_column(varno, SelfItemPointerAttributeNumber, TIDOID));
}

static bool
uses_ctid(List *exprs, Index varno)
{
	Bitmapset *used = NULL;

	pull_varattnos((Node *) exprs, varno, &used);
	return bms_is_member(SelfItemPointerAttributeNumber - FirstLowInvalidHeapAttributeNumber, used);
}

void
hwc_identity_plan(PlannerInfo *root, RelOptInfo *rel, List *conditions, HwcRemoteQuery *query)
{
	const PlanRowMark *mark = get_plan_rowmark(root->rowMarks, rel->relid);

	/*
	 * Core asks every member of a marked inheritance tree for its ctid, but never looks at ours.
	 * A remote view has none, so then only the statement's own uses count.
	 */
	if (mark && mark->prti != mark->rti)
		query->identifies = uses_ctid(list_make3(get_tlist_exprs(root->parse->targetList, false),
												 root->parse->returningList, root->parse->jointree),
									  mark->prti);
	else
		query->identifies = uses_ctid(list_make2(rel->reltarget->exprs, conditions), rel->relid);
	if (query->identifies)
		query->outputs = list_concat_copy(query->outputs, hwc_identity_columns(rel->relid));

	/*
	 * The target of an UPDATE or DELETE needs no lock.  The remote transaction keeps its snapshot,
	 * so it fails if another has changed a row between the scan and the write.
	 */
	if (mark)
	{
		query->lock = mark->strength;
		query->lock_wait = mark->waitPolicy;
	}
}

TupleDesc
hwc_identity_describe(TupleDesc table)
{
	AttrNumber n = (AttrNumber) table->natts;
	TupleDesc desc = CreateTemplateTupleDesc(n + 2);

	for (AttrNumber a = 1; a <= n; a++)
		TupleDescCopyEntry(desc, a, table, a);
	TupleDescInitEntry(desc, ++n, "tableoid", OIDOID, -1, 0);
	TupleDescInitEntry(desc, ++n, "ctid", TIDOID, -1, 0);
	TupleDescFinalize(desc);
	return desc;
}

TupleTableSlot *
hwc_identity_attach(TupleTableSlot *slot, const HwcBatch *batch, int row)
{
	const HwcColumn *table = &batch->columns[slot->tts_tupleDescriptor->natts];
	const HwcColumn *ctid = table + 1;
	HeapTuple tuple =
		heap_form_tuple(slot->tts_tupleDescriptor, slot->tts_values, slot->tts_isnull);

	if (hwc_is_null(table, row) || hwc_is_null(ctid, row))
		ereport(ERROR, errcode(ERRCODE_FDW_ERROR), errmsg("a remote row has no identity"));
	tuple->t_self = tuple->t_data->t_ctid = *(ItemPointer) DatumGetPointer(ctid->values[row]);
	HeapTupleHeaderSetCmin(tuple->t_data, DatumGetObjectId(table->values[row]));
	return ExecStoreHeapTuple(tuple, slot, false);
}
