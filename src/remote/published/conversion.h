/*
 * conversion.h
 *	  Converts an image's values, through their text, to the reader's type and encoding.
 */
#ifndef HWC_REMOTE_PUBLISHED_CONVERSION_H
#define HWC_REMOTE_PUBLISHED_CONVERSION_H

#include "codec/parser.h"

typedef struct HwcConversion
{
	bool from_text; /* the image has the values' text, so nothing needs to be printed */
	int encoding;	/* of that */
	FmgrInfo output;
	HwcParser parser;
} HwcConversion;

extern void hwc_conversion_init(HwcConversion *conversion, const HwcType *stored, int encoding,
								HwcColumnType type);

/*
 * Both columns have "nrows" rows in any form, and are valid at the n selected ones.  No other row
 * is converted, and so none can raise an error.
 */
extern HwcColumn hwc_convert(HwcConversion *conversion, HwcColumn from, int nrows,
							 const HwcRowNumber *rows, int n, HwcScratch *scratch);

#endif
