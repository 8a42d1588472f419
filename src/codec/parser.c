/*
 * parser.c
 *	  Calls a type's input function, which checks the text as it would a user's.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "codec/parser.h"
#include "codec/pinning.h"

void
hwc_parser_init(HwcParser *parser, HwcColumnType type)
{
	Oid function;

	*parser = (HwcParser){.type = type, .storage = hwc_storage_of(type.type)};
	getTypeInputInfo(type.type, &function, &parser->io_parameter);
	fmgr_info(function, &parser->input);
}

char *
hwc_local_string(const char *text, int length, int encoding)
{
	char *local = pg_any_to_server(text, length, encoding);

	return local == text ? pnstrdup(text, length) : local;
}

void
hwc_parse(HwcParser *parser, HwcColumn *column, const HwcRowNumber *rows, int n)
{
	/* An array's text says NULL for a null element, whatever array_nulls is here. */
	int level = Array_nulls ? 0 : NewGUCNestLevel();

	if (level > 0)
		hwc_pin_setting("array_nulls", "on");
	for (int i = 0; i < n; i++)
	{
		Datum *value = &column->values[rows[i]];

		/* A NULL is passed on too, since a domain may forbid it. */
		char *text = hwc_is_null(column, rows[i]) ? NULL : DatumGetCString(*value);

		CHECK_FOR_INTERRUPTS();
		*value =
			hwc_parsed_value(parser, InputFunctionCall(&parser->input, text, parser->io_parameter,
													   parser->type.typmod));
	}
	if (level > 0)
		AtEOXact_GUC(true, level);
}
