/*
 * field_dictionary.h
 *	  The values behind the codes in one field of packed rows.
 *
 * A column's dictionary lasts no longer than its batch, and the next batch may bring another.  So
 * rows hold codes of this dictionary, into which entries are copied when a row first uses them.
 * It has a fixed size.  Values that it has no room for are stored in their rows.
 */
#ifndef HWC_STORE_ROWS_FIELD_DICTIONARY_H
#define HWC_STORE_ROWS_FIELD_DICTIONARY_H

#include "vector/column.h"

typedef struct HwcFieldDictionary HwcFieldDictionary;

#define HWC_NO_CODE PG_UINT16_MAX

/* For a variable-length type.  It takes up to "bytes"; NULL if that is too little to be useful. */
extern HwcFieldDictionary *hwc_field_dictionary_create(HwcStorage type, Size bytes,
													   MemoryContext context);

/* What one takes that is made with these "bytes". */
extern Size hwc_field_dictionary_size(Size bytes);

extern const HwcDictionary *hwc_field_dictionary_entries(const HwcFieldDictionary *field);

/* The code for one value, or HWC_NO_CODE. */
extern HwcCode hwc_field_dictionary_code(HwcFieldDictionary *field, Datum value);

/*
 * codes[i] becomes the code for row selection[i] of a dictionary column, or HWC_NO_CODE if the row
 * is NULL or its value has no entry.  A row gets the same answer again, until another batch has
 * been translated.
 */
extern void hwc_field_dictionary_translate(HwcFieldDictionary *field, const HwcColumn *column,
										   const HwcRowNumber *selection, int n, HwcCode *codes);

#endif
