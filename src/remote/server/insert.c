/*
 * insert.c
 *	  hwc_remote_insert(), which inserts the rows of a packet from another server.
 *
 * The rows are put into a tuplestore, and an ordinary INSERT ... SELECT reads them from there.  So
 * core does all that it does for any INSERT, with the caller's rights.  The tuplestore has the base
 * types of the table's columns, and the statement applies lengths and domains.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/queryenvironment.h"
#include "utils/tuplestore.h"
#include "utils/varlena.h"

#include "codec/decoder.h"
#include "compat.h"
#include "remote/server/bulk.h"
#include "remote/server/serve.h"

#define SOURCE_NAME "hwc_rows"

typedef struct Column
{
	HwcDecoder decoder;

	/* A value of another type than the table's is converted through its text. */
	bool converts;
	FmgrInfo output;
	HwcParser parser;
} Column;

PG_FUNCTION_INFO_V1(hwc_remote_insert);

static void
refuse_if(const char *problem)
{
	if (problem)
		ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION),
				errmsg("invalid rows from the remote server: %s", problem));
}

/* "sent" is InvalidOid for text. */
static void
init_column(Column *column, Oid sent, Oid wanted, const HwcByteSource *source)
{
	HwcColumnType theirs = {.type = sent, .typmod = -1};
	HwcColumnType ours = {.type = wanted, .typmod = -1};
	Oid function;
	bool is_varlena;

	column->converts = OidIsValid(sent) && !hwc_type_fits_in(theirs, ours);
	refuse_if(OidIsValid(sent) && hwc_layout_of(sent) == HWC_LAYOUT_TEXT ? "a type is unknown"
																		 : NULL);
	hwc_decoder_init(&column->decoder, column->converts ? theirs : ours, source);
	if (!column->converts)
		return;
	getTypeOutputInfo(sent, &function, &is_varlena);
	fmgr_info(function, &column->output);
	hwc_parser_init(&column->parser, ours);
}

static HwcColumn
read_column(Column *column, HwcFrameReader *frame, HwcScratch *scratch)
{
	int n = (int) frame->header.nrows;
	HwcFrameColumn from = {.nulls = hwc_scratch_array(scratch, bool, n),
						   .integers = hwc_scratch_array(scratch, int64, n)};
	HwcColumn result;
	MemoryContext caller;

	refuse_if(hwc_frame_read_column(frame, &from));
	result = hwc_decode(&column->decoder, &from, n, scratch);
	hwc_column_flatten(&result, n, scratch);
	if (!column->converts)
		return result;

	caller = MemoryContextSwitchTo(scratch->context);
	for (int row = 0; row < n; row++)
		if (!hwc_is_null(&result, row))
			result.values[row] =
				CStringGetDatum(OutputFunctionCall(&column->output, result.values[row]));
	hwc_parse(&column->parser, &result, hwc_all_rows, n);
	MemoryContextSwitchTo(caller);
	return result;
}

static Tuplestorestate *
read_packet(const StringInfoData *packet, Column *columns, TupleDesc desc)
{
	Tuplestorestate *store = tuplestore_begin_heap(false, false, work_mem);
	HwcColumn *batch = palloc(sizeof(HwcColumn) * desc->natts);
	Datum *values = palloc(sizeof(Datum) * desc->natts);
	bool *nulls = palloc(sizeof(bool) * desc->natts);
	HwcFrameReader frame = {.end = packet->data};
	HwcScratch scratch;

	hwc_scratch_init(&scratch);
	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		refuse_if(hwc_frame_open(&frame, frame.end, packet->data + packet->len - frame.end));
		refuse_if(frame.header.first_row != (uint64) tuplestore_tuple_count(store)
					  ? "rows are missing or repeated"
					  : NULL);
		if (frame.header.nrows == 0)
			return store;
		refuse_if(frame.header.ncolumns != desc->natts ? "a frame has other columns" : NULL);

		hwc_scratch_reset(&scratch);
		for (int c = 0; c < desc->natts; c++)
			batch[c] = read_column(&columns[c], &frame, &scratch);
		for (int row = 0; row < (int) frame.header.nrows; row++)
		{
			for (int c = 0; c < desc->natts; c++)
			{
				values[c] = batch[c].values[row];
				nulls[c] = hwc_is_null(&batch[c], row);
			}
			tuplestore_putvalues(store, desc, values, nulls);
		}
	}
}

/* Also locks the table, so that the types stay as they are. */
static TupleDesc
describe_source(const RangeVar *name, const char *columns)
{
	List *names;
	Oid id = RangeVarGetRelid(name, RowExclusiveLock, false);
	TupleDesc desc;
	ListCell *cell;

	if (!SplitIdentifierString(pstrdup(columns), ',', &names) || names == NIL ||
		list_length(names) > MaxHeapAttributeNumber)
		refuse_if("the list of columns is malformed");
	desc = CreateTemplateTupleDesc(list_length(names));
	foreach(cell, names)
	{
		AttrNumber attribute = get_attnum(id, lfirst(cell));

		if (attribute <= 0)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("column \"%s\" of relation \"%s\" does not exist", (char *) lfirst(cell),
						   name->relname));
		TupleDescInitEntry(desc, (AttrNumber) (foreach_current_index(cell) + 1), lfirst(cell),
						   getBaseType(get_atttype(id, attribute)), -1, 0);
	}
	TupleDescFinalize(desc);
	return desc;
}

static char *
statement_for(const RangeVar *table, TupleDesc source, bool skips_conflicts)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "INSERT INTO %s",
					 quote_qualified_identifier(table->schemaname, table->relname));
	for (int c = 0; c < source->natts; c++)
		appendStringInfo(&sql, "%s%s", c > 0 ? ", " : " (",
						 quote_identifier(NameStr(TupleDescAttr(source, c)->attname)));
	appendStringInfo(&sql, ") SELECT * FROM " SOURCE_NAME "%s",
					 skips_conflicts ? " ON CONFLICT DO NOTHING" : "");
	return sql.data;
}

/*
 * hwc_remote_insert(packet, request, table, columns, types, encoding, skip_conflicts).  The names
 * are written as in SQL.  It returns the number of inserted rows, and whether each row that is sent
 * to this table in this transaction is sure to be inserted or to cause an error.
 */
Datum
hwc_remote_insert(PG_FUNCTION_ARGS)
{
	StringInfoData packet = hwc_packet_receive(PG_GETARG_BYTEA_PP(0), PG_GETARG_INT64(1));
	RangeVar *table = makeRangeVarFromNameList(textToQualifiedNameList(PG_GETARG_TEXT_PP(2)));
	const oidvector *types = (const oidvector *) PG_GETARG_POINTER(4);
	HwcByteSource source = {.encoding = pg_char_to_encoding(NameStr(*PG_GETARG_NAME(5))),
							.refuse = refuse_if};
	TupleDesc desc = describe_source(table, text_to_cstring(PG_GETARG_TEXT_PP(3)));
	Column *columns = palloc(sizeof(Column) * desc->natts);
	EphemeralNamedRelationData rows = {
		.md = {.name = SOURCE_NAME, .tupdesc = desc, .enrtype = ENR_NAMED_TUPLESTORE}};
	QueryEnvironment *environment = create_queryEnv();
	HwcInserted inserted;
	TupleDesc result;

	if (get_call_result_type(fcinfo, NULL, &result) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	refuse_if(PG_VALID_BE_ENCODING(source.encoding) ? NULL : "the encoding is unknown");
	if (types->ndim != 1 || types->dataoffset != 0 || types->dim1 != desc->natts)
		refuse_if("the types do not match the columns");
	for (int c = 0; c < desc->natts; c++)
		init_column(&columns[c], types->values[c], TupleDescAttr(desc, c)->atttypid, &source);

	rows.reldata = read_packet(&packet, columns, desc);
	rows.md.enrtuples = (double) tuplestore_tuple_count(rows.reldata);
	register_ENR(environment, &rows);
	inserted = hwc_bulk_insert(statement_for(table, desc, PG_GETARG_BOOL(6)), environment);
	tuplestore_end(rows.reldata);

	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(
		BlessTupleDesc(result),
		(Datum[]){Int64GetDatum((int64) inserted.rows), BoolGetDatum(inserted.keeps_all)},
		(bool[]){false, false})));
}
