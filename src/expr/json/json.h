/*
 * json.h
 *	  Writes columns as json or jsonb, with the bytes that core's to_json() and to_jsonb() give.
 *
 * Core looks up the category and the output function of each value's type, and builds a jsonb as a
 * tree.  Here an encoder knows its type, and turns a column into "items", which containers copy as
 * they are.  Nothing raises an error or detoasts.  An unusual value is declined, and so is any
 * container that holds it.
 *
 *	 encoder.c	   chooses by the type, and takes arrays and records apart
 *	 scalars.c	   numbers, strings and times
 *	 containers.c  joins items into arrays and objects
 *	 print.c	   the text of a jsonb
 */
#ifndef HWC_EXPR_JSON_JSON_H
#define HWC_EXPR_JSON_JSON_H

#include "expr/functions/jsonb_format.h"

typedef enum HwcJsonFormat
{
	HWC_JSON,
	HWC_JSONB
} HwcJsonFormat;

/*
 * One value.  For jsonb its bytes are those that a container stores.  For json they are its text,
 * except that a string, which is escaped, still lacks its quotes.
 */
typedef struct HwcJsonItem
{
	const char *data;
	uint32 size;
	uint32 type; /* JENTRY_ISSTRING and so on, or HWC_JSON_DECLINED */
} HwcJsonItem;

#define HWC_JSON_DECLINED JENTRY_TYPEMASK

static const HwcJsonItem hwc_json_declined = {.type = HWC_JSON_DECLINED};

/* Where items are made.  Those that do not fit are declined. */
typedef struct HwcJsonRoom
{
	HwcScratch *scratch;
	Size limit; /* on its "used" */
} HwcJsonRoom;

static inline HwcJsonRoom
hwc_json_room_for_batch(HwcScratch *scratch)
{
	return (HwcJsonRoom){.scratch = scratch, .limit = scratch->used + ((Size) 2 << 20)};
}

/* NULL if there is no room. */
static inline void *
hwc_json_alloc(const HwcJsonRoom *room, Size size)
{
	return room->scratch->used + size <= room->limit ? hwc_scratch_alloc(room->scratch, size)
													 : NULL;
}

/* encoder.c */
typedef struct HwcJsonEncoder HwcJsonEncoder;

/* Can an encoder be made for the type? */
extern bool hwc_json_can_encode(Oid type, HwcJsonFormat format);

/* Both live in the current memory context.  Those for an object's keys make only strings. */
extern HwcJsonEncoder *hwc_json_encoder_create(Oid type, HwcJsonFormat format);
extern HwcJsonEncoder *hwc_json_key_encoder_create(Oid type, HwcJsonFormat format);
extern bool hwc_json_can_encode_keys(Oid type);

/* Are its values arrays or records? */
extern bool hwc_json_is_structured(const HwcJsonEncoder *encoder);

/* The column may be scaled.  Items may point into its values. */
extern void hwc_json_encode(HwcJsonEncoder *encoder, HwcColumn *column, int n,
							const HwcJsonRoom *room, HwcJsonItem *items);

/*
 * The item of a value that was declined, in the current memory context.  This alone detoasts and
 * calls core's function, and so may raise an error.
 */
extern HwcJsonItem hwc_json_encode_unusual(HwcJsonEncoder *encoder, Datum value);

/* scalars.c */
extern HwcJsonItem hwc_json_string(HwcText text, HwcJsonFormat format, const HwcJsonRoom *room);
extern HwcJsonItem hwc_json_decimal(int64 value, int scale, HwcJsonFormat format,
									const HwcJsonRoom *room);
extern HwcJsonItem hwc_json_uuid(const uint8 *bytes, const HwcJsonRoom *room);

/* From what the output function of a numeric type has printed. */
extern HwcJsonItem hwc_json_number(const char *printed, HwcJsonFormat format,
								   const HwcJsonRoom *room);

/* For a column of dates, or of timestamps with or without a zone.  NULLs are passed over. */
extern void hwc_json_times(Oid type, const HwcColumn *column, int n, const HwcJsonRoom *room,
						   HwcJsonItem *items);

/* These write json's text, and return its end.  An escape takes up to six bytes. */
extern char *hwc_json_write_escaped(char *to, HwcText text);
extern char *hwc_json_write_decimal(char *to, int64 value, int scale);

static inline char *
hwc_json_write_token(char *to, const char *token)
{
	hwc_copy_bytes(to, token, strlen(token));
	return to + strlen(token);
}

/* print.c.  Takes the contents of a jsonb.  NULL if it is declined. */
extern text *hwc_jsonb_print(HwcText contents, const HwcJsonRoom *room);

/* containers.c */
typedef struct HwcJsonLayout HwcJsonLayout;

/* Core puts blanks between the arguments of a function, and none between the parts of a value. */
typedef enum HwcJsonSpacing
{
	HWC_JSON_SPACED,
	HWC_JSON_DENSE
} HwcJsonSpacing;

/* Both live in the current memory context. */
extern HwcJsonLayout *hwc_json_array_layout(HwcJsonFormat format, HwcJsonSpacing spacing);
extern HwcJsonLayout *hwc_json_object_layout(HwcJsonFormat format, HwcJsonSpacing spacing,
											 const HwcText *keys, int count);

/* A container of items that lie "stride" apart.  Its bytes follow a varlena's header. */
extern HwcJsonItem hwc_json_join(const HwcJsonLayout *layout, const HwcJsonItem *members, int count,
								 Size stride, const HwcJsonRoom *room);

/* Between items and values of type json or jsonb.  The first returns NULL for lack of room. */
extern void *hwc_json_value_of(HwcJsonItem item, HwcJsonFormat format, const HwcJsonRoom *room);
extern HwcJsonItem hwc_json_item_of(HwcText contents, HwcJsonFormat format);

/* A key of a jsonb object, and the number of the member that it came with. */
typedef struct HwcJsonKey
{
	HwcText text;
	int member;
} HwcJsonKey;

/* Puts keys in jsonb's order, and keeps the last member's of equal ones.  Returns how many. */
extern int hwc_jsonb_sort_keys(HwcJsonKey *keys, int count);

/* The most that an item takes in a container of either format, with its quotes or padding. */
static inline Size
hwc_json_most_bytes(HwcJsonItem item)
{
	return (Size) item.size + sizeof(uint32);
}

/* Returns the end of what it has written. */
static inline char *
hwc_json_write(char *to, HwcJsonItem item)
{
	bool quoted = item.type == JENTRY_ISSTRING;

	*to = '"';
	hwc_copy_bytes(to += quoted, item.data, item.size);
	to[item.size] = '"';
	return to + item.size + quoted;
}

/*
 * Writes child number "index" of a jsonb container, whose children start at "children" and have
 * taken *used bytes so far.  Returns its entry.
 */
static inline JEntry
hwc_jsonb_write(char *children, uint32 *used, int index, HwcJsonItem item)
{
	uint32 start = *used;
	uint32 aligned = start;

	if (item.type == JENTRY_ISNUMERIC || item.type == JENTRY_ISCONTAINER)
	{
		HWC_STORE_AS(uint32, children + start, 0);
		aligned = INTALIGN(start);
	}
	hwc_copy_bytes(children + aligned, item.data, item.size);
	*used = aligned + item.size;
	return item.type | (index % JB_OFFSET_STRIDE == 0 ? JENTRY_HAS_OFF | *used : *used - start);
}

#endif
