/*
 * returned.c
 *	  Asks for the columns that RETURNING needs, and reads them as their declared types.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "remote/fdw/table.h"
#include "remote/options.h"
#include "remote/write/returned.h"

List *
hwc_returned_attributes(Relation table, List *vars)
{
	List *attributes = NIL;
	ListCell *cell;

	foreach(cell, vars)
	{
		AttrNumber attribute = lfirst_node(Var, cell)->varattno;

		if (attribute == InvalidAttrNumber)
			attributes = list_concat_unique_int(attributes, hwc_table_attributes(table));
		else if (attribute >= SelfItemPointerAttributeNumber)
			attributes = list_append_unique_int(attributes, attribute);
	}
	list_sort(attributes, list_int_cmp);
	return attributes;
}

char *
hwc_returned_clause(Oid table, List *attributes)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	foreach(cell, attributes)
		appendStringInfo(
			&sql, "%s%s", sql.len > 0 ? ", " : " RETURNING ",
			quote_identifier(hwc_remote_column_name(table, (AttrNumber) lfirst_int(cell))));
	return sql.data;
}

HwcReturned
hwc_returned_create(TupleDesc desc, List *attributes)
{
	HwcReturned returned = {
		.attributes = attributes,
		.parsers = palloc(sizeof(HwcParser) * list_length(attributes)),
		.slot = MakeSingleTupleTableSlot(CreateTupleDescCopy(desc), &TTSOpsVirtual)};
	ListCell *cell;

	foreach(cell, attributes)
	{
		HwcColumnType type = {.type = TIDOID, .typmod = -1};

		if (lfirst_int(cell) > 0)
			type = (HwcColumnType){.type = TupleDescAttr(desc, lfirst_int(cell) - 1)->atttypid,
								   .typmod = TupleDescAttr(desc, lfirst_int(cell) - 1)->atttypmod};
		hwc_parser_init(&returned.parsers[foreach_current_index(cell)], type);
	}
	return returned;
}

TupleTableSlot *
hwc_returned_row(HwcReturned *returned, const HwcReply *reply, int row, int field)
{
	TupleTableSlot *slot = ExecClearTuple(returned->slot);
	ListCell *cell;

	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts);
	foreach(cell, returned->attributes)
	{
		const char *text = hwc_reply_field(reply, row, field++);
		bool isnull = text == NULL;
		Datum value = CStringGetDatum(
			isnull ? NULL : hwc_local_string(text, (int) strlen(text), GetDatabaseEncoding()));

		hwc_parse(&returned->parsers[foreach_current_index(cell)],
				  &(HwcColumn){.values = &value, .nulls = &isnull}, hwc_all_rows, 1);
		if (lfirst_int(cell) > 0)
		{
			slot->tts_values[lfirst_int(cell) - 1] = value;
			slot->tts_isnull[lfirst_int(cell) - 1] = isnull;
		}
		else if (!isnull)
			slot->tts_tid = *(ItemPointer) DatumGetPointer(value);
	}
	return ExecStoreVirtualTuple(slot);
}
