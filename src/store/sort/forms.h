/*
 * forms.h
 *	  Lets the keys of a sort stay dictionary codes or scaled integers in its rows.
 *
 * Text that arrives with a small dictionary is stored as codes of the key's own one, and each entry
 * of that is ranked once.  A numeric that arrives scaled is stored only as its key's word.  Either
 * can stop at any batch, so one sort's rows may have both forms.  Code that needs a key's values
 * therefore gets them from here.
 */
#ifndef HWC_STORE_SORT_FORMS_H
#define HWC_STORE_SORT_FORMS_H

#include "store/sort/key.h"

/* For the sort that the keys begin: has every row so far been given a code? */
static inline bool
hwc_sort_key_is_coded(const HwcSortKey *key)
{
	return key->form.has_encoded && !key->form.has_values && key->form.codes != NULL;
}

/* Gives a column of text the key's codes, if it can.  Otherwise the column must become flat. */
extern bool hwc_sort_key_encode(HwcSortKeys *keys, HwcSortKey *key, HwcColumn *column, int n,
								HwcScratch *scratch);

/* Are there so few entries to rank that this pays for sorting so many rows? */
extern bool hwc_sort_key_ranks_pay(const HwcSortKey *key, Size rows);

/* Ranks the entries of a coded key unless that has been done, and returns how many it ranked. */
extern int hwc_sort_key_rank(HwcSortKeys *keys, HwcSortKey *key);

/* After that: a flat column that has each row's rank, and 0 for NULL. */
extern HwcColumn hwc_sort_key_ranks(const HwcSortKeys *keys, const HwcSortKey *key,
									char *const *rows, int n, HwcScratch *scratch);

/* One of the sort's columns, in any form. */
extern HwcColumn hwc_sort_decode(const HwcSortKeys *keys, int column, char *const *rows, int n,
								 HwcScratch *scratch);

/* The field that a key is sorted on, as a flat column. */
extern HwcColumn hwc_sort_key_decode(const HwcSortKeys *keys, const HwcSortKey *key,
									 char *const *rows, int n, HwcScratch *scratch);

/* The key's values in a few rows, as a flat column.  A numeric lasts until the next call. */
extern HwcColumn hwc_sort_key_values(HwcSortKeys *keys, const HwcSortKey *key, char *const *rows,
									 int n);

#endif
