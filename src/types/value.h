/*
 * value.h
 *	  How a value is stored, which is all that code needs to know to copy it.
 *
 * hwc's Datums are core's, with two more rules:
 *
 * - A by-value Datum is sign-extended from its type's width, so that integers,
 *   dates and timestamps of any width can be read as int64.
 * - A varlena may be short, compressed or stored out of line, but it is never
 *   an expanded object or another pointer into memory.  Copying its bytes
 *   therefore copies the value.
 *
 * hwc_value_import() establishes both for a Datum that comes from core.
 */
#ifndef HWC_TYPES_VALUE_H
#define HWC_TYPES_VALUE_H

#include "compat.h"
#include "machine/scratch.h"

StaticAssertDecl(sizeof(Datum) == sizeof(int64), "hwc needs a 64-bit platform");

typedef struct HwcStorage
{
	int16 length; /* pg_type.typlen */
	bool by_value;
	uint8 align; /* in bytes */
} HwcStorage;

/* Does this varlena have a one-byte header, with its data right behind it? */
static inline bool
hwc_is_short(const char *varlena)
{
	return VARATT_IS_1B(varlena) && !VARATT_IS_1B_E(varlena);
}

/* The same question about a by-reference value of any type. */
static inline bool
hwc_is_short_varlena(const char *value, HwcStorage type)
{
	return type.length == -1 && hwc_is_short(value);
}

/* Where a by-reference value starts, as in a tuple, if the one before it ends at "end". */
static inline uintptr_t
hwc_value_start(uintptr_t end, const char *value, HwcStorage type)
{
	return type.length == -1 && VARATT_IS_1B(value) ? end : TYPEALIGN(type.align, end);
}

/* Is this varlena compressed or out of line? */
static inline bool
hwc_is_toasted(Datum value)
{
	return VARATT_IS_EXTERNAL(DatumGetPointer(value)) ||
		   VARATT_IS_COMPRESSED(DatumGetPointer(value));
}

/* Is this by-reference value an expanded object, or another kind that batches do not hold? */
static inline bool
hwc_points_into_memory(Datum value, HwcStorage type)
{
	return type.length == -1 && unlikely(VARATT_IS_EXTERNAL(DatumGetPointer(value))) &&
		   !VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(value));
}

static inline Datum
hwc_sign_extend(Datum value, int length)
{
	int shift = 64 - 8 * length;

	return (Datum) ((int64) (value << shift) >> shift);
}

/* The bytes that a by-reference value takes. */
static inline Size
hwc_value_size(Datum value, HwcStorage type)
{
	if (type.length == -1)
		return VARSIZE_ANY(DatumGetPointer(value));
	return type.length > 0 ? (Size) type.length : strlen(DatumGetCString(value)) + 1;
}

extern HwcStorage hwc_storage_of(Oid type);
extern int hwc_alignment(char typalign);

/* A Datum from core, under a batch's rules.  By-reference values are copied. */
extern Datum hwc_value_import(Datum value, HwcStorage type, HwcScratch *scratch);

#endif
