/*
 * image_types.h
 *	  How an image stores the values of each type, and how it bounds them.
 *
 * An order key is an integer that never falls as the value rises, and is the same for
 * equal values.  For strings that is in the order of their bytes.
 */
#ifndef HWC_CODEC_IMAGE_TYPES_H
#define HWC_CODEC_IMAGE_TYPES_H

#include "kernel/frame.h"

/* The keys of types with the same order can be compared. */
typedef enum HwcOrder
{
	HWC_ORDER_NONE,
	HWC_ORDER_INTEGER, /* only here do different values always have different keys */
	HWC_ORDER_DATE,
	HWC_ORDER_TIMESTAMP,
	HWC_ORDER_TIMESTAMPTZ,
	HWC_ORDER_FLOAT,
	HWC_ORDER_NUMERIC,
	HWC_ORDER_BYTES,
	HWC_ORDER_PADDED /* trailing spaces do not count */
} HwcOrder;

typedef struct HwcStoredType
{
	Oid type;
	HwcForm form;
	HwcOrder order;
	bool has_encoding;
} HwcStoredType;

/* For most types this is the entry with InvalidOid, whose form is text. */
extern const HwcStoredType *hwc_stored_type(Oid type);

/* The value follows a batch's rules, and is neither NULL nor toasted. */
extern int64 hwc_order_key(const HwcStoredType *type, Datum value);

/* Makes output functions write text that any server reads alike.  Returns a GUC nest level. */
extern int hwc_pin_output_settings(void);

/* Sets one until its nest level ends. */
extern void hwc_pin_setting(const char *name, const char *value);

#endif
