/*
 * value_list.h
 *	  A list of constants in which a column's values are looked up, for IN and for CASE.
 */
#ifndef HWC_EXPR_VALUE_LIST_H
#define HWC_EXPR_VALUE_LIST_H

#include "vector/keys.h"

typedef struct HwcListEntry
{
	uint64 code;
	Datum value;
	int position; /* in the list as it was given */
} HwcListEntry;

typedef struct HwcValueList
{
	HwcKey sought; /* the left side of the equality operator */
	HwcKey listed; /* and its right side */
	int nentries;
	HwcListEntry *entries; /* in the order of their codes; NULLs are left out */
	HwcListEntry *sizes;   /* for strings: the same entries, with their sizes as codes */
	bool has_null;

	/* A hash table of the codes.  A slot has one more than the index of a code's first entry. */
	uint32 *slots;
	int slot_bits;
} HwcValueList;

#define HWC_NOT_LISTED (-1)

/* The operator's key kind must not be HWC_KIND_OPAQUE. */
extern HwcValueList *hwc_value_list_create(Oid equality, Oid collation, Oid sought_type,
										   Oid listed_type);

/* Replaces the contents.  The values are not copied, and must last as long as "memory". */
extern void hwc_value_list_fill(HwcValueList *list, Datum *values, const bool *nulls, int n,
								HwcScratch *memory);

/*
 * For each row, the first position in the list that holds its value, or HWC_NOT_LISTED.
 * Returns NULL if a value would have to be detoasted and that is not allowed.
 */
extern int *hwc_value_list_find(HwcValueList *list, const HwcColumn *column, int n,
								bool may_detoast, HwcScratch *scratch);

#endif
