/*
 * changes.h
 *	  Finds the rows of a sorted stream at which a key differs from the row before.
 */
#ifndef HWC_EXPR_CHANGES_H
#define HWC_EXPR_CHANGES_H

#include "vector/keys.h"

typedef struct HwcChanges
{
	HwcKey key;
	HwcStorage type;
	NullableDatum last; /* of the batch before; NULL at first */
	HwcScratch memory;
} HwcChanges;

/* The operator need not be hashable. */
extern void hwc_changes_init(HwcChanges *changes, Oid equal_operator, Oid collation, Oid type);

/* Sets changed[i] where the value is a new one, and leaves the others.  NULLs are equal. */
extern void hwc_changes_find(HwcChanges *changes, const HwcColumn *column, int n, bool *changed);

#endif
