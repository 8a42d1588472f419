/*
 * jsonb_format.h
 *	  Reads jsonb's stored format, which utils/jsonb.h describes, in place.
 *
 * The loads are unaligned.  That saves the copy that core makes of every value with a short header.
 */
#ifndef HWC_EXPR_FUNCTIONS_JSONB_FORMAT_H
#define HWC_EXPR_FUNCTIONS_JSONB_FORMAT_H

#include "utils/jsonb.h"

#include "expr/functions/text.h"

/* An object with more keys than this is searched by halves. */
#define HWC_JSONB_FEW_KEYS 16

typedef struct HwcJsonbContainer
{
	uint32 header;
	int count; /* of elements or pairs */
	const char *entries;
	const char *data;
} HwcJsonbContainer;

typedef struct HwcJsonbValue
{
	uint32 type; /* JENTRY_ISSTRING and so on */
	HwcText bytes;
} HwcJsonbValue;

static inline HwcJsonbContainer
hwc_jsonb_open(const char *bytes)
{
	uint32 header = HWC_LOAD_AS(uint32, bytes);
	int count = (int) (header & JB_CMASK);
	const char *entries = bytes + sizeof(uint32);

	return (HwcJsonbContainer){header, count, entries,
							   entries + sizeof(JEntry) * count * (header & JB_FOBJECT ? 2 : 1)};
}

static inline JEntry
hwc_jsonb_entry(const HwcJsonbContainer *container, int index)
{
	return HWC_LOAD_AS(JEntry, container->entries + sizeof(JEntry) * index);
}

/* Where a child that begins at "start" ends.  An entry holds either that offset or a length. */
static inline uint32
hwc_jsonb_end(JEntry entry, uint32 start)
{
	return JBE_OFFLENFLD(entry) + (JBE_HAS_OFF(entry) ? 0 : start);
}

/* An object's children are all its keys, followed by all its values in the same order. */
static inline HwcJsonbValue
hwc_jsonb_child(const HwcJsonbContainer *container, int index)
{
	JEntry entry = hwc_jsonb_entry(container, index);
	uint32 start = 0;
	uint32 end;

	for (int i = index - 1; i >= 0; i--)
	{
		start += JBE_OFFLENFLD(hwc_jsonb_entry(container, i));
		if (JBE_HAS_OFF(hwc_jsonb_entry(container, i)))
			break;
	}
	end = hwc_jsonb_end(entry, start);
	if (JBE_ISNUMERIC(entry) || JBE_ISCONTAINER(entry))
		start = INTALIGN(start);
	return (HwcJsonbValue){entry & JENTRY_TYPEMASK, {container->data + start, end - start}};
}

/* An object's keys are in the order of their sizes, and then of their bytes. */
static inline int
hwc_jsonb_compare_keys(HwcText a, HwcText b)
{
	return a.size == b.size ? memcmp(a.data, b.data, a.size) : a.size < b.size ? -1 : 1;
}

/* The position of a key among an object's, or -1. */
static inline int
hwc_jsonb_key_position(const HwcJsonbContainer *object, HwcText key)
{
	uint32 start = 0;

	for (int low = 0, high = object->count; object->count > HWC_JSONB_FEW_KEYS;)
	{
		int middle = (low + high) / 2;
		int order = hwc_jsonb_compare_keys(hwc_jsonb_child(object, middle).bytes, key);

		if (order == 0)
			return middle;
		if (order < 0)
			low = middle + 1;
		else
			high = middle;
		if (low == high)
			return -1;
	}
	for (int i = 0; i < object->count; i++)
	{
		uint32 end = hwc_jsonb_end(hwc_jsonb_entry(object, i), start);

		if (hwc_same_text((HwcText){object->data + start, end - start}, key))
			return i;
		start = end;
	}
	return -1;
}

/* Returns false if the container is no object, or lacks the key. */
static inline bool
hwc_jsonb_find_value(const HwcJsonbContainer *container, HwcText key, HwcJsonbValue *value)
{
	int position = container->header & JB_FOBJECT ? hwc_jsonb_key_position(container, key) : -1;

	if (position >= 0)
		*value = hwc_jsonb_child(container, container->count + position);
	return position >= 0;
}

#endif
