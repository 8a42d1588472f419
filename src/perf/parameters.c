/*
 * parameters.c
 *	  Gives $1, $2 and so on their values, so that a statement of pg_stat_statements can be run.
 *
 * A value is bound as PREPARE and EXECUTE would bind it.  But pg_stat_statements also puts
 * parameters where SQL allows none: "date $1", "interval $2 day", "extract($3 from d)".  The parser
 * itself finds those places, by failing there, and each gets its value as a quoted literal.
 */
#include "postgres.h"

#include <ctype.h>

#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "inspect/caught.h"
#include "perf/parameters.h"

#define ARRAY_HINT "Give one value for each, as in parameters => ARRAY['42', NULL, '2024-01-31']."

HwcGivenStatement *
hwc_given_statement(const char *query, ArrayType *values)
{
	HwcGivenStatement *given = palloc0(sizeof(HwcGivenStatement));
	Datum *elements;
	bool *nulls;

	given->text = query;
	if (values == NULL)
		return given;
	if (ARR_NDIM(values) > 1)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("parameters must be an array of one dimension"),
						errhint("Give a value that is an array as text, such as '{1,2,3}'.")));
	deconstruct_array(values, TEXTOID, -1, false, TYPALIGN_INT, &elements, &nulls, &given->nvalues);
	given->has_values = true;
	given->values = palloc(sizeof(char *) * given->nvalues);
	for (int v = 0; v < given->nvalues; v++)
		given->values[v] = nulls[v] ? NULL : TextDatumGetCString(elements[v]);
	return given;
}

static void
refuse_count(const HwcGivenStatement *given, const char *needed)
{
	if (!given->has_values)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_PARAMETER),
						errmsg("the statement has parameters, but no values were given"),
						errdetail("It needs %s.", needed), errhint(ARRAY_HINT)));
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("wrong number of parameters"),
			 errdetail("The statement needs %s, and the array has %d.", needed, given->nvalues),
			 errhint(ARRAY_HINT)));
}

static void
parse_only(void *text)
{
	/* An outer callback would move the error's position.  Catching the error restores it. */
	ErrorContextCallback *outer = error_context_stack;

	error_context_stack = NULL;
	raw_parser(text, RAW_PARSE_DEFAULT);
	error_context_stack = outer;
}

/* The parameter at which the parser fails, or NULL.  The real parse reports other syntax errors. */
static const char *
misplaced_parameter(const char *text)
{
	ErrorData *error = strchr(text, '$') ? hwc_catch_error(parse_only, (void *) text) : NULL;
	const char *place;

	if (error == NULL)
		return NULL;
	if (error->sqlerrcode != ERRCODE_SYNTAX_ERROR)
		ReThrowError(error);
	place = text + pg_mbcharcliplen(text, (int) strlen(text), Max(error->cursorpos - 1, 0));
	FreeErrorData(error);
	return place[0] == '$' && isdigit((unsigned char) place[1]) ? place : NULL;
}

HwcGivenStatement *
hwc_with_literals(const HwcGivenStatement *given)
{
	HwcGivenStatement *result = memcpy(palloc(sizeof(*given)), given, sizeof(*given));
	const char *place;

	while ((place = misplaced_parameter(result->text)) != NULL)
	{
		const char *text = result->text;
		char *rest;
		long number = strtol(place + 1, &rest, 10);

		/* "$0" and "$1x" are plain syntax errors. */
		if (number == 0 || isalpha((unsigned char) *rest) || *rest == '_' || IS_HIGHBIT_SET(*rest))
			break;
		if (number > given->nvalues)
			refuse_count(given, psprintf("at least %ld", number));
		if (given->values[number - 1] == NULL)
			ereport(ERROR,
					(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					 errmsg("parameter $%ld stands for a literal, which cannot be null", number),
					 errhint("Write a cast instead, such as $%ld::date for date $%ld.", number,
							 number)));
		result->text = psprintf("%.*s %s %s", (int) (place - text), text,
								quote_literal_cstr(given->values[number - 1]), rest);
		result->last_literal = Max(result->last_literal, (int) number);
		if (text != given->text)
			pfree((char *) text);
	}
	return result;
}

Oid
hwc_type_as_number(const char *value)
{
	char *end;
	int64 integer;

	if (value == NULL || value[0] == '\0' || value[strspn(value, "0123456789+-.eE")] != '\0')
		return InvalidOid;
	errno = 0;
	integer = strtoll(value, &end, 10);
	if (*end == '\0' && errno == 0)
		return integer == (int32) integer ? INT4OID : INT8OID;
	(void) strtod(value, &end);
	return *end == '\0' ? NUMERICOID : InvalidOid;
}

typedef struct Conversion
{
	int number;
	Oid type;
	const char *type_name;
} Conversion;

static void
name_parameter(void *arg)
{
	const Conversion *conversion = arg;

	errcontext("parameter $%d, taken to be of type %s; a cast in the statement changes that",
			   conversion->number, conversion->type_name);
}

static Datum
convert(char *value, Conversion conversion)
{
	ErrorContextCallback on_error = {
		.previous = error_context_stack, .callback = name_parameter, .arg = &conversion};
	Oid function;
	Oid argument;
	Datum datum;

	conversion.type_name = format_type_be(conversion.type);
	error_context_stack = &on_error;
	getTypeInputInfo(conversion.type, &function, &argument);
	datum = OidInputFunctionCall(function, value, argument, -1);
	error_context_stack = on_error.previous;
	return datum;
}

ParamListInfo
hwc_bind_parameters(const HwcGivenStatement *given, const Oid *types, int ntypes)
{
	int needed = Max(ntypes, given->last_literal);
	ParamListInfo parameters;

	if (given->nvalues != needed)
		refuse_count(given, psprintf("%d", needed));
	if (ntypes == 0)
		return NULL;

	parameters = makeParamList(ntypes);
	for (int p = 0; p < ntypes; p++)
	{
		/* A parameter has no type if the text does not use it, or used it only for a literal. */
		Oid type = OidIsValid(types[p]) ? types[p] : TEXTOID;

		if (type == UNKNOWNOID)
			ereport(ERROR, (errcode(ERRCODE_INDETERMINATE_DATATYPE),
							errmsg("could not determine data type of parameter $%d", p + 1),
							errhint("Add a cast to the statement, such as $%d::text.", p + 1)));
		parameters->params[p] = (ParamExternData){
			.value = convert(given->values[p], (Conversion){.number = p + 1, .type = type}),
			.isnull = given->values[p] == NULL,
			.pflags = PARAM_FLAG_CONST,
			.ptype = type};
	}
	return parameters;
}

char *
hwc_say_parameters(const HwcGivenStatement *given)
{
	StringInfoData text;

	initStringInfo(&text);
	for (int v = 0; v < given->nvalues; v++)
		appendStringInfo(&text, "%s$%d = %s", v > 0 ? ", " : "", v + 1,
						 given->values[v] ? quote_literal_cstr(given->values[v]) : "NULL");
	return given->nvalues > 0 ? text.data : NULL;
}
