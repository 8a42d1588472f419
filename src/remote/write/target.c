/*
 * target.c
 *	  Writes rows as plain SQL, which any server understands.
 *
 * Values are literals without a type.  The server reads each as its own column's type, whatever
 * the foreign table declares.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "codec/pinning.h"
#include "remote/fdw/table.h"
#include "remote/options.h"
#include "remote/write/target.h"

Oid
hwc_target_user(ResultRelInfo *result, EState *estate)
{
	Oid user = HWC_RESULT_USER(result, estate);

	return OidIsValid(user) ? user : GetUserId();
}

void
hwc_target_check(Oid table)
{
	if (hwc_table_options(table).published)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot change foreign table \"%s\"", get_rel_name(table)),
				errdetail("A published table is read-only."),
				errhint("Write through a foreign table without the option \"published\"."));
}

/* Pinning the settings would be a noticeable part of a one-row statement. */
static bool
prints_alike(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID || type == NUMERICOID ||
		   type == BOOLOID || type == UUIDOID || type == OIDOID || type == TIDOID ||
		   hwc_type(type)->is_text;
}

static void
add_column(HwcWriteTarget *target, Oid table, AttrNumber attribute)
{
	HwcSentColumn *column = &target->columns[target->ncolumns++];
	Oid collation;
	Oid function;
	bool is_varlena;

	column->attribute = attribute;
	column->name = quote_identifier(hwc_remote_column_name(table, attribute));
	get_atttypetypmodcoll(table, attribute, &column->type.type, &column->type.typmod, &collation);
	column->type.type = getBaseTypeAndTypmod(column->type.type, &column->type.typmod);
	column->storage = hwc_storage_of(column->type.type);
	getTypeOutputInfo(column->type.type, &function, &is_varlena);
	fmgr_info(function, &column->output);
	target->depends_on_session |= !prints_alike(column->type.type);
}

HwcWriteTarget
hwc_target_describe(ResultRelInfo *result, EState *estate, CmdType operation)
{
	TupleDesc desc = RelationGetDescr(result->ri_RelationDesc);
	Oid table = RelationGetRelid(result->ri_RelationDesc);
	const Bitmapset *updated = operation == CMD_UPDATE ? ExecGetUpdatedCols(result, estate) : NULL;
	HwcWriteTarget target = {.operation = operation,
							 .name = hwc_remote_name_of(table),
							 .columns =
								 palloc(sizeof(HwcSentColumn) * (HWC_SENT_IDENTITY + desc->natts))};

	/* A trigger may change any column. */
	bool sends_all = operation == CMD_INSERT || (operation == CMD_UPDATE && result->ri_TrigDesc &&
												 result->ri_TrigDesc->trig_update_before_row);

	if (operation != CMD_INSERT)
	{
		add_column(&target, table, TableOidAttributeNumber);
		add_column(&target, table, SelfItemPointerAttributeNumber);
	}
	for (AttrNumber a = 1; a <= (AttrNumber) desc->natts; a++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, a - 1);
		bool is_set = bms_is_member(a - FirstLowInvalidHeapAttributeNumber, updated);

		/* A generated column is left to the server. */
		if (attribute->attgenerated && is_set)
			target.regenerated =
				lappend(target.regenerated, pstrdup(hwc_remote_column_name(table, a)));
		else if (!attribute->attgenerated && !attribute->attisdropped && (sends_all || is_set))
			add_column(&target, table, a);
	}
	return target;
}

char *
hwc_target_summary(CmdType operation, const char *name)
{
	return psprintf("%s %s",
					operation == CMD_INSERT	  ? "INSERT INTO"
					: operation == CMD_UPDATE ? "UPDATE"
											  : "DELETE FROM",
					name);
}

/* The remote session has standard_conforming_strings on.  A template's batch has no columns. */
static void
write_value(StringInfo sql, HwcWriteTarget *target, const HwcBatch *rows, int row, int column)
{
	const char *text;

	if (rows->columns == NULL)
	{
		appendStringInfo(sql, "$%d", column + 1);
		return;
	}
	if (hwc_is_null(&rows->columns[column], row))
	{
		appendStringInfoString(sql, "NULL");
		return;
	}
	text = OutputFunctionCall(&target->columns[column].output, rows->columns[column].values[row]);
	appendStringInfoChar(sql, '\'');
	for (const char *quote; (quote = strchr(text, '\'')) != NULL; text = quote + 1)
	{
		appendBinaryStringInfo(sql, text, (int) (quote - text));
		appendStringInfoString(sql, "''");
	}
	appendStringInfoString(sql, text);
	appendStringInfoChar(sql, '\'');
}

static void
write_rows(StringInfo sql, HwcWriteTarget *target, const HwcBatch *rows)
{
	for (int row = 0; row < rows->nrows; row++)
	{
		CHECK_FOR_INTERRUPTS();
		appendStringInfoString(sql, row > 0 ? ",(" : "(");
		for (int c = 0; c < target->ncolumns; c++)
		{
			if (c > 0)
				appendStringInfoChar(sql, ',');
			write_value(sql, target, rows, row, c);
		}
		appendStringInfoChar(sql, ')');
	}
}

static void
write_insert(StringInfo sql, HwcWriteTarget *target, const HwcBatch *rows)
{
	for (int c = 0; c < target->ncolumns; c++)
		appendStringInfo(sql, "%s%s", c > 0 ? ", " : " (", target->columns[c].name);
	if (target->ncolumns > 0)
	{
		appendStringInfoString(sql, ") VALUES ");
		write_rows(sql, target, rows);
	}
	else
		appendStringInfo(sql, " SELECT FROM generate_series(1, %d)", rows->nrows);
	if (target->skips_conflicts)
		appendStringInfoString(sql, " ON CONFLICT DO NOTHING");
}

static void
write_assignments(StringInfo sql, HwcWriteTarget *target, const HwcBatch *rows)
{
	const char *before = " SET ";
	ListCell *cell;

	for (int c = HWC_SENT_IDENTITY; c < target->ncolumns; c++, before = ", ")
	{
		appendStringInfo(sql, "%s%s = ", before, target->columns[c].name);
		if (rows->nrows == 1)
			write_value(sql, target, rows, 0, c);
		else
			appendStringInfo(sql, "v.column%d", c + 1);
	}
	foreach(cell, target->regenerated)
	{
		appendStringInfo(sql, "%s%s = DEFAULT", before, quote_identifier(lfirst(cell)));
		before = ", ";
	}
}

/*
 * A first row of NULLs gives the list the remote columns' types, and matches nothing.  The array
 * lets the server fetch the rows directly instead of scanning the table.
 */
static void
write_join(StringInfo sql, HwcWriteTarget *target, const HwcBatch *rows)
{
	HwcSentColumn *ctid = &target->columns[HWC_SENT_CTID];

	appendStringInfo(sql, " %s (VALUES (NULL::oid,NULL::tid",
					 target->operation == CMD_UPDATE ? "FROM" : "USING");
	for (int c = HWC_SENT_IDENTITY; c < target->ncolumns; c++)
		appendStringInfo(sql, ",(NULL::%s).%s", target->name, target->columns[c].name);
	appendStringInfoString(sql, "),");
	write_rows(sql, target, rows);
	appendStringInfoString(
		sql, ") v WHERE r.tableoid = v.column1 AND r.ctid = v.column2 AND r.ctid = ANY ('{");
	for (int row = 0; row < rows->nrows; row++)
		appendStringInfo(
			sql, "%s\"%s\"", row > 0 ? "," : "",
			OutputFunctionCall(&ctid->output, rows->columns[HWC_SENT_CTID].values[row]));
	appendStringInfoString(sql, "}')");
}

static void
write_change(StringInfo sql, HwcWriteTarget *target, const HwcBatch *rows)
{
	appendStringInfoString(sql, " r");
	write_assignments(sql, target, rows);
	if (rows->nrows > 1)
	{
		write_join(sql, target, rows);
		return;
	}
	appendStringInfoString(sql, " WHERE tableoid = ");
	write_value(sql, target, rows, 0, HWC_SENT_TABLE);
	appendStringInfoString(sql, " AND ctid = ");
	write_value(sql, target, rows, 0, HWC_SENT_CTID);
}

StringInfoData
hwc_target_statement(HwcWriteTarget *target, const HwcBatch *rows)
{
	int level = target->depends_on_session ? hwc_pin_output_settings() : 0;
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfoString(&sql, hwc_target_summary(target->operation, target->name));
	if (target->operation == CMD_INSERT)
		write_insert(&sql, target, rows);
	else
		write_change(&sql, target, rows);
	if (level > 0)
		AtEOXact_GUC(true, level);
	return sql;
}

char *
hwc_target_template(HwcWriteTarget *target)
{
	return hwc_target_statement(target, &(HwcBatch){.nrows = 1}).data;
}

char *
hwc_target_execution(HwcWriteTarget *target, const char *name, const HwcBatch *rows)
{
	int level = target->depends_on_session ? hwc_pin_output_settings() : 0;
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "EXECUTE %s", name);
	if (target->ncolumns > 0)
		write_rows(&sql, target, rows);
	if (level > 0)
		AtEOXact_GUC(true, level);
	return sql.data;
}
