/*
 * parameters.h
 *	  A statement as the user gives it, with the values of its parameters as text.
 */
#ifndef HWC_PERF_PARAMETERS_H
#define HWC_PERF_PARAMETERS_H

#include "nodes/params.h"
#include "utils/array.h"

typedef struct HwcGivenStatement
{
	const char *text;
	bool has_values; /* was there an array, even an empty one? */
	int nvalues;
	char **values;	  /* NULL stands for SQL's NULL */
	int last_literal; /* the highest parameter that has been written into the text */
	bool has_numbers; /* do values that look like numbers get the types of such literals? */
} HwcGivenStatement;

/* "values" may be NULL. */
extern HwcGivenStatement *hwc_given_statement(const char *query, ArrayType *values);

/* Writes a value into the text wherever the grammar takes only a literal, as in "interval $1". */
extern HwcGivenStatement *hwc_with_literals(const HwcGivenStatement *given);

/* The type that the value would have as a number in SQL's text, or InvalidOid if it is none. */
extern Oid hwc_type_as_number(const char *value);

/* Converts the values to the types that parsing has found.  Raises an error if they do not fit. */
extern ParamListInfo hwc_bind_parameters(const HwcGivenStatement *given, const Oid *types,
										 int ntypes);

/* "$1 = 'a', $2 = NULL", or NULL if there are no values. */
extern char *hwc_say_parameters(const HwcGivenStatement *given);

#endif
