/*
 * analyze.c
 *	  Samples a foreign table for ANALYZE, with the rights of its owner.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "common/pg_prng.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "remote/client/cursor.h"
#include "remote/client/pool.h"
#include "remote/estimates/estimates.h"
#include "remote/fdw/analyze.h"
#include "remote/fdw/deparse.h"
#include "remote/fdw/table.h"

/* The server sends about this many times the rows that are wanted. */
#define OVERSAMPLING 2

static HwcConnection *
connection_of(Relation table)
{
	return hwc_connection_get(GetForeignTable(RelationGetRelid(table))->serverid,
							  table->rd_rel->relowner);
}

/* A number from the remote table's entry in pg_class */
static double
remote_figure(Relation table, const char *expression)
{
	char *sql = psprintf("SELECT %s FROM pg_class WHERE oid = %s::regclass", expression,
						 quote_literal_cstr(hwc_remote_name_of(RelationGetRelid(table))));
	HwcCursor *cursor = hwc_cursor_for_text(connection_of(table), sql, 1);
	const HwcBatch *batch = hwc_cursor_next(cursor);
	const char *text = batch ? hwc_batch_text(batch, 0, 0) : NULL;

	hwc_cursor_close(cursor);
	return text ? strtod(text, NULL) : 0;
}

static HeapTuple
form_row(TupleDesc desc, const HwcBatch *batch, int row, Datum *values, bool *nulls)
{
	for (int c = 0; c < desc->natts; c++)
	{
		nulls[c] = batch->columns[c].values == NULL || hwc_is_null(&batch->columns[c], row);
		values[c] = nulls[c] ? (Datum) 0 : batch->columns[c].values[row];
	}
	return heap_form_tuple(desc, values, nulls);
}

static int
acquire_sample(Relation table, int elevel, HeapTuple *sample, int wanted, double *total,
			   double *dead)
{
	TupleDesc desc = RelationGetDescr(table);
	List *attributes = hwc_table_attributes(table);
	double share = (double) wanted * OVERSAMPLING / Max(remote_figure(table, "reltuples"), 1);
	HwcRemoteQuery query = hwc_query_of_table(RelationGetRelid(table), 1, attributes);
	char *sql = hwc_deparse_query(&query, NIL, NULL);
	HwcCursor *cursor = hwc_cursor_create(desc, attributes);
	Datum *values = palloc(sizeof(Datum) * desc->natts);
	bool *nulls = palloc(sizeof(bool) * desc->natts);
	const HwcBatch *batch;
	uint64 seen = 0;

	if (share < 1)
		sql = psprintf("%s WHERE random() < %.17g", sql, share);
	cursor->is_bulk = true;
	hwc_cursor_open(cursor, connection_of(table), sql, wanted);
	while ((batch = hwc_cursor_next(cursor)) != NULL)
	{
		hwc_result_reader_flatten(cursor->result);
		for (int row = 0; row < batch->nrows; row++, seen++)
		{
			bool full = seen >= (uint64) wanted;
			uint64 place = full ? pg_prng_uint64_range(&pg_global_prng_state, 0, seen) : seen;

			if (place >= (uint64) wanted)
				continue;
			if (full)
				heap_freetuple(sample[place]);
			sample[place] = form_row(desc, batch, row, values, nulls);
		}
	}

	*total = (double) seen / Min(share, 1);
	*dead = 0;
	seen = Min(seen, (uint64) wanted);
	ereport(elevel, errmsg("\"%s\": about %.0f rows, of which %d are in the sample",
						   RelationGetRelationName(table), *total, (int) seen));
	return (int) seen;
}

static bool
prepare(Relation table, AcquireSampleRowsFunc *acquire, BlockNumber *pages)
{
	*pages = hwc_pages_at_analysis(RelationGetRelid(table), table->rd_rel->relowner);
	*acquire = acquire_sample;
	return true;
}

void
hwc_foreign_analyzing(FdwRoutine *routine)
{
	routine->AnalyzeForeignTable = prepare;
}
