/*
 * questions.c
 *	  Reads sizes from a server's EXPLAIN, and the statistics of columns from its pg_stats.
 *
 * Both work without hwc, and show only what the remote user may see.  EXPLAIN also knows about
 * views, partitions, tables that were never analysed, and which indexes a search can use.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_type.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/sortsupport.h"
#include "utils/typcache.h"

#include "remote/estimates/inquiry.h"
#include "remote/estimates/questions.h"

typedef struct Question
{
	Oid table;
	const Bitmapset *keys;
	AttrNumber attribute;
	void *answer;
	HwcPeer peer;
} Question;

/* A row of pg_statistic in the making */
typedef struct Row
{
	Datum values[Natts_pg_statistic];
	bool nulls[Natts_pg_statistic];
	int nslots;
} Row;

static bool
inquire(Question question, Oid user, char *(*write)(const HwcConnection *, void *),
		void (*read)(const HwcReply *, void *))
{
	return hwc_inquire(&(HwcInquiry){.server = GetForeignTable(question.table)->serverid,
									 .user = user,
									 .write = write,
									 .read = read,
									 .argument = &question});
}

/* 0 for a NULL, and for anything else that the planner could not compute with */
static double
number_in(const char *text)
{
	double number = text ? strtod(text, NULL) : 0;

	return isfinite(number) ? number : 0;
}

/* A subquery hides the key's value from the planner, which then estimates for an average one. */
static char *
write_explain(const HwcConnection *connection, void *argument)
{
	Question *question = argument;
	const char *before = "WHERE";
	char *sql =
		psprintf("EXPLAIN (FORMAT JSON) SELECT FROM %s", hwc_remote_name_of(question->table));

	question->peer = connection->peer;
	for (int key = -1; (key = bms_next_member(question->keys, key)) >= 0; before = "AND")
		sql = psprintf(
			"%s %s %s = (SELECT NULL::%s)", sql, before,
			quote_identifier(hwc_remote_column_name(question->table, (AttrNumber) key)),
			format_type_be_qualified(getBaseType(get_atttype(question->table, (AttrNumber) key))));
	return sql;
}

/* The top node's figures come first. */
static double
figure_in_plan(const char *plan, const char *label)
{
	const char *place = plan ? strstr(plan, label) : NULL;

	return place ? Max(number_in(place + strlen(label)), 0) : 0;
}

static void
read_explain(const HwcReply *reply, void *argument)
{
	const char *plan = hwc_reply_value(reply, 0);

	*(HwcRemoteEstimate *) ((Question *) argument)->answer =
		(HwcRemoteEstimate){.rows = clamp_row_est(figure_in_plan(plan, "\"Plan Rows\":")),
							.cost = figure_in_plan(plan, "\"Total Cost\":"),
							.keeps_history = ((Question *) argument)->peer == HWC_PEER_FULL};
}

bool
hwc_ask_estimate(Oid table, Oid user, const Bitmapset *keys, HwcRemoteEstimate *estimate)
{
	return inquire((Question){.table = table, .keys = keys, .answer = estimate}, user,
				   write_explain, read_explain);
}

static char *
write_image_rows(const HwcConnection *connection, void *argument)
{
	if (connection->peer != HWC_PEER_FULL)
		return NULL;
	return psprintf("SELECT %s.hwc_remote_image_rows(%s)", connection->schema,
					quote_literal_cstr(hwc_remote_name_of(((Question *) argument)->table)));
}

static void
read_image_rows(const HwcReply *reply, void *argument)
{
	if (hwc_reply_value(reply, 0) != NULL)
		*(double *) ((Question *) argument)->answer =
			clamp_row_est(number_in(hwc_reply_value(reply, 0)));
}

bool
hwc_ask_image_rows(Oid table, Oid user, double *rows)
{
	return inquire((Question){.table = table, .answer = rows}, user, write_image_rows,
				   read_image_rows);
}

static char *
stats_of_table(Oid table)
{
	const RangeVar *name = hwc_remote_relation_of(table);

	return psprintf("pg_stats WHERE schemaname = %s AND tablename = %s",
					quote_literal_cstr(name->schemaname), quote_literal_cstr(name->relname));
}

/* The answer is a list of pairs: an attribute's number, and its width. */
static char *
write_widths(const HwcConnection *connection, void *argument)
{
	Oid table = ((Question *) argument)->table;
	Relation relation = table_open(table, NoLock);
	StringInfoData names;

	initStringInfo(&names);
	for (int a = 0; a < RelationGetNumberOfAttributes(relation); a++)
		appendStringInfo(
			&names, "%s%s", a > 0 ? ", " : "",
			TupleDescAttr(RelationGetDescr(relation), a)->attisdropped
				? "NULL"
				: quote_literal_cstr(hwc_remote_column_name(table, (AttrNumber) (a + 1))));
	table_close(relation, NoLock);
	return psprintf("SELECT string_agg(array_position(ARRAY[%s]::name[], attname) || ' ' || "
					"avg_width, ' ' ORDER BY inherited) FROM %s",
					names.data, stats_of_table(table));
}

static void
read_widths(const HwcReply *reply, void *argument)
{
	const Question *question = argument;
	char *at = unconstify(char *, hwc_reply_value(reply, 0));
	long attribute;

	while (at != NULL && (attribute = strtol(at, &at, 10)) > 0 && attribute <= question->attribute)
	{
		long width = strtol(at, &at, 10);

		((int32 *) question->answer)[attribute] = (int32) Max(0, Min(width, BLCKSZ));
	}
}

bool
hwc_ask_widths(Oid table, Oid user, int32 *widths)
{
	Relation relation = table_open(table, NoLock);
	AttrNumber last = RelationGetNumberOfAttributes(relation);

	table_close(relation, NoLock);
	return inquire((Question){.table = table, .attribute = last, .answer = widths}, user,
				   write_widths, read_widths);
}

static Row
start_row(double null_share, double width, double distinct)
{
	Row row = {.nslots = 0};

	for (int s = 0; s < STATISTIC_NUM_SLOTS; s++)
		row.nulls[Anum_pg_statistic_stanumbers1 - 1 + s] =
			row.nulls[Anum_pg_statistic_stavalues1 - 1 + s] = true;
	row.values[Anum_pg_statistic_stanullfrac - 1] =
		Float4GetDatum((float4) Max(0, Min(null_share, 1)));
	row.values[Anum_pg_statistic_stawidth - 1] = Int32GetDatum((int32) Max(0, Min(width, BLCKSZ)));
	row.values[Anum_pg_statistic_stadistinct - 1] = Float4GetDatum((float4) Max(distinct, -1));
	return row;
}

static void
add_slot(Row *row, int16 kind, Oid comparison, Oid collation, ArrayType *numbers, ArrayType *values)
{
	int s = row->nslots++;

	row->values[Anum_pg_statistic_stakind1 - 1 + s] = Int16GetDatum(kind);
	row->values[Anum_pg_statistic_staop1 - 1 + s] = ObjectIdGetDatum(comparison);
	row->values[Anum_pg_statistic_stacoll1 - 1 + s] = ObjectIdGetDatum(collation);
	row->values[Anum_pg_statistic_stanumbers1 - 1 + s] = PointerGetDatum(numbers);
	row->nulls[Anum_pg_statistic_stanumbers1 - 1 + s] = numbers == NULL;
	row->values[Anum_pg_statistic_stavalues1 - 1 + s] = PointerGetDatum(values);
	row->nulls[Anum_pg_statistic_stavalues1 - 1 + s] = false;
}

static HeapTuple
finish_row(Row *row)
{
	Relation catalog = table_open(StatisticRelationId, AccessShareLock);
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(catalog), row->values, row->nulls);

	table_close(catalog, AccessShareLock);
	return tuple;
}

HeapTuple
hwc_bare_statistics(double distinct)
{
	Row row = start_row(0, 0, distinct);

	return finish_row(&row);
}

static char *
write_statistics(const HwcConnection *connection, void *argument)
{
	const Question *question = argument;

	return psprintf(
		"SELECT null_frac, avg_width, n_distinct, most_common_freqs, most_common_vals, "
		"histogram_bounds FROM %s AND attname = %s ORDER BY inherited DESC LIMIT 1",
		stats_of_table(question->table),
		quote_literal_cstr(hwc_remote_column_name(question->table, question->attribute)));
}

/* NULL unless the text is a list without NULLs */
static ArrayType *
parse_list(const char *text, Oid type, int32 typmod)
{
	ArrayType *list;

	if (text == NULL)
		return NULL;
	list = DatumGetArrayTypeP(OidInputFunctionCall(F_ARRAY_IN, pstrdup(text), type, typmod));
	return ARR_NDIM(list) == 1 && !array_contains_nulls(list) ? list : NULL;
}

static int
compare_bounds(const void *a, const void *b, void *order)
{
	return ApplySortComparator(*(const Datum *) a, false, *(const Datum *) b, false, order);
}

/* The remote column may have another type or collation, and so another order. */
static ArrayType *
sort_bounds(ArrayType *bounds, const TypeCacheEntry *type, Oid collation)
{
	SortSupportData order = {.ssup_cxt = CurrentMemoryContext, .ssup_collation = collation};
	Datum *values;
	int n;

	deconstruct_array(bounds, type->type_id, type->typlen, type->typbyval, type->typalign, &values,
					  NULL, &n);
	PrepareSortSupportFromOrderingOp(type->lt_opr, &order);
	qsort_arg(values, n, sizeof(Datum), compare_bounds, &order);
	return construct_array(values, n, type->type_id, type->typlen, type->typbyval, type->typalign);
}

/* A type that is made of others could hold a domain, whose check would be shown the values. */
static bool
is_safe_to_parse(const TypeCacheEntry *type)
{
	return type->type_id < FirstNormalObjectId || type->typtype == TYPTYPE_ENUM ||
		   (type->typtype == TYPTYPE_BASE && !type_is_array(type->type_id));
}

static void
read_statistics(const HwcReply *reply, void *argument)
{
	const Question *question = argument;
	Row row = start_row(number_in(hwc_reply_value(reply, 0)), number_in(hwc_reply_value(reply, 1)),
						number_in(hwc_reply_value(reply, 2)));
	const TypeCacheEntry *type;
	Oid declared;
	int32 typmod;
	Oid collation;
	ArrayType *shares;
	ArrayType *common;
	ArrayType *bounds;

	if (hwc_reply_value(reply, 0) == NULL)
		return;

	/* This much stays if a value does not parse as the local type. */
	*(HeapTuple *) question->answer = finish_row(&row);

	get_atttypetypmodcoll(question->table, question->attribute, &declared, &typmod, &collation);
	type = lookup_type_cache(getBaseTypeAndTypmod(declared, &typmod),
							 TYPECACHE_EQ_OPR | TYPECACHE_LT_OPR);
	if (!is_safe_to_parse(type))
		return;
	shares = parse_list(hwc_reply_value(reply, 3), FLOAT4OID, -1);
	common = parse_list(hwc_reply_value(reply, 4), type->type_id, typmod);
	bounds = parse_list(hwc_reply_value(reply, 5), type->type_id, typmod);
	if (shares && common && ARR_DIMS(shares)[0] == ARR_DIMS(common)[0] && OidIsValid(type->eq_opr))
		add_slot(&row, STATISTIC_KIND_MCV, type->eq_opr, collation, shares, common);
	if (bounds && OidIsValid(type->lt_opr))
		add_slot(&row, STATISTIC_KIND_HISTOGRAM, type->lt_opr, collation, NULL,
				 sort_bounds(bounds, type, collation));
	*(HeapTuple *) question->answer = finish_row(&row);
}

bool
hwc_ask_statistics(Oid table, Oid user, AttrNumber attribute, HeapTuple *statistics)
{
	return inquire((Question){.table = table, .attribute = attribute, .answer = statistics}, user,
				   write_statistics, read_statistics);
}
