/*
 * functions.c
 *	  What hwc knows about a function: its kernel, and whether it is safe to call early.
 *
 * The tables of kernels are entered into a static hash table by OID at the first lookup.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_proc.h"
#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "nodes/nodeFuncs.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "expr/functions/functions.h"

/* A power of two, and at least twice the number of kernels. */
#define NSLOTS 2048

/* The slot that holds the function's entry, or else the free one where it belongs. */
static const HwcFunction **
find_slot(Oid function)
{
	static const HwcFunction *slots[NSLOTS];
	uint32 s = murmurhash32(function) % NSLOTS;

	while (slots[s] != NULL && slots[s]->oid != function)
		s = (s + 1) % NSLOTS;
	return &slots[s];
}

static void
index_kernels(void)
{
	const HwcFunction *tables[] = {hwc_integer_functions,
								   hwc_time_arithmetic_functions,
								   hwc_time_zone_functions,
								   hwc_interval_functions,
								   hwc_rounding_functions,
								   hwc_comparison_functions,
								   hwc_array_functions,
								   hwc_numeric_functions,
								   hwc_text_functions,
								   hwc_datetime_functions,
								   hwc_float_functions,
								   hwc_case_functions,
								   hwc_jsonb_functions,
								   hwc_text_order_functions,
								   hwc_text_search_functions,
								   hwc_like_functions,
								   hwc_regex_functions,
								   hwc_json_builders,
								   hwc_make_comparison_functions()};

	for (Size t = 0; t < lengthof(tables); t++)
		for (const HwcFunction *entry = tables[t]; OidIsValid(entry->oid); entry++)
			*find_slot(entry->oid) = entry;
}

const HwcFunction *
hwc_function_lookup(Oid function, Oid collation)
{
	static bool indexed;
	const HwcFunction *entry;

	if (unlikely(!indexed))
	{
		index_kernels();
		indexed = true;
	}
	entry = *find_slot(function);
	if (entry && (entry->flags & HWC_NEEDS_UTF8) && GetDatabaseEncoding() != PG_UTF8)
		return NULL;
	if (entry && (entry->flags & HWC_BYTEWISE) &&
		!(OidIsValid(collation) && get_collation_isdeterministic(collation)))
		return NULL;
	return entry;
}

bool
hwc_function_has_kernel(Oid function, Oid collation, List *args)
{
	const HwcFunction *entry = hwc_function_lookup(function, collation);

	return entry != NULL && entry->kernel != NULL && !(entry->flags & HWC_ONLY_SCREENS) &&
		   (entry->suits == NULL || entry->suits(entry, collation, args));
}

bool
hwc_function_is_harmless(Oid function, Oid collation, List *args)
{
	const HwcFunction *entry = hwc_function_lookup(function, collation);
	ListCell *cell;

	if (entry && (entry->flags & HWC_NEVER_RAISES))
		return true;

	/*
	 * A leakproof function raises no error that depends on its arguments.  The mark is trusted only
	 * on built-in functions.  Even those fail on strings whose collation is undetermined.
	 */
	if (function >= FirstGenbkiObjectId || !get_func_leakproof(function) ||
		func_volatile(function) != PROVOLATILE_IMMUTABLE)
		return false;
	foreach(cell, args)
		if (!OidIsValid(collation) && type_is_collatable(exprType(lfirst(cell))))
			return false;
	return true;
}

void
hwc_function_check_rights(Oid function, Oid role)
{
	AclResult result = hwc_function_aclcheck(function, role);

	if (result != ACLCHECK_OK)
		aclcheck_error(result,
					   get_func_prokind(function) == PROKIND_AGGREGATE ? OBJECT_AGGREGATE
																	   : OBJECT_FUNCTION,
					   get_func_name(function));
	InvokeFunctionExecuteHook(function);
}
