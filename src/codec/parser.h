/*
 * parser.h
 *	  Turns the text that another server has printed into values of a batch.
 */
#ifndef HWC_CODEC_PARSER_H
#define HWC_CODEC_PARSER_H

#include "fmgr.h"

#include "codec/layout.h"
#include "vector/column.h"

typedef struct HwcParser
{
	HwcColumnType type;
	HwcStorage storage;
	FmgrInfo input;
	Oid io_parameter;
} HwcParser;

extern void hwc_parser_init(HwcParser *parser, HwcColumnType type);

/* A C string in this database's encoding.  Raises core's error if the text has no such form. */
extern char *hwc_local_string(const char *text, int length, int encoding);

/* Replaces the C strings in the selected rows with values, in the current memory context. */
extern void hwc_parse(HwcParser *parser, HwcColumn *column, const HwcRowNumber *rows, int n);

/* What the type's input or receive function has returned, under a batch's rules. */
static inline Datum
hwc_parsed_value(const HwcParser *parser, Datum value)
{
	return parser->storage.by_value ? hwc_sign_extend(value, parser->storage.length) : value;
}

#endif
