/*
 * sample.c
 *	  Fetches a few rows from each of some pages that are spread over a table.
 *
 * The values are passed to the user's own functions, so there is a sample only if the user could
 * select the whole column.  Rights that come from a view's owner do not count.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "perf/findings/sample.h"

#define PAGES 32

static bool
may_read(Relation relation, AttrNumber column)
{
	Oid table = RelationGetRelid(relation);

	return check_enable_rls(table, InvalidOid, true) != RLS_ENABLED &&
		   DatumGetBool(DirectFunctionCall2(has_schema_privilege_id,
											ObjectIdGetDatum(RelationGetNamespace(relation)),
											CStringGetTextDatum("USAGE"))) &&
		   (pg_class_aclcheck(table, GetUserId(), ACL_SELECT) == ACLCHECK_OK ||
			pg_attribute_aclcheck(table, column, GetUserId(), ACL_SELECT) == ACLCHECK_OK);
}

static void
fetch_values(Relation relation, HwcColumnSample *sample)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(relation), sample->column - 1);
	TupleTableSlot *slot = table_slot_create(relation, NULL);
	uint64 blocks = RelationGetNumberOfBlocks(relation);
	uint64 pages = Min(blocks, PAGES);

	sample->type = attribute->atttypid;
	for (uint64 page = 0; page < pages; page++)
		for (uint64 offset = FirstOffsetNumber; offset <= HWC_SAMPLE_ROWS / pages; offset++)
		{
			NullableDatum *value = &sample->values[sample->count];
			ItemPointerData row;

			CHECK_FOR_INTERRUPTS();
			ItemPointerSet(&row, (BlockNumber) (page * blocks / pages), (OffsetNumber) offset);
			if (!table_tuple_fetch_row_version(relation, &row, GetActiveSnapshot(), slot))
				continue;
			value->value = slot_getattr(slot, sample->column, &value->isnull);
			if (!value->isnull)
				value->value = datumCopy(value->value, attribute->attbyval, attribute->attlen);
			sample->count++;
		}
	ExecDropSingleTupleTableSlot(slot);
}

HwcColumnSample *
hwc_sample_column(Oid table, AttrNumber column)
{
	HwcColumnSample *sample = palloc0(sizeof(HwcColumnSample));
	Relation relation = table_open(table, NoLock);

	sample->table = table;
	sample->column = column;

	/* In a serializable transaction, reading more rows could make it fail later. */
	if (relation->rd_tableam == GetHeapamTableAmRoutine() && !IsolationIsSerializable() &&
		column <= RelationGetNumberOfAttributes(relation) && may_read(relation, column))
		fetch_values(relation, sample);
	table_close(relation, NoLock);
	return sample;
}
