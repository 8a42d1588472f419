/*
 * containers.c
 *	  Joins items into arrays and objects.  utils/jsonb.h describes the format of jsonb.
 *
 * A layout has all that is the same in every row: the keys are escaped or sorted once.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/json.h"

#include "expr/json/json.h"

struct HwcJsonLayout
{
	HwcJsonFormat format;
	bool is_object;
	Size key_bytes; /* the most that all keys take */

	/* For json */
	HwcText separator;
	HwcText *labels; /* of an object: what comes before each value */

	/* For a jsonb object */
	int nkeys;
	HwcJsonKey *keys;
	JEntry *key_entries;
	HwcText all_keys;
};

/* Of equal keys, the last member's comes first. */
static inline int
compare_keys(const HwcJsonKey *a, const HwcJsonKey *b)
{
	int order = hwc_jsonb_compare_keys(a->text, b->text);

	return order != 0 ? order : b->member - a->member;
}

#define ST_SORT sort_keys
#define ST_ELEMENT_TYPE HwcJsonKey
#define ST_COMPARE(a, b) compare_keys(a, b)
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

int
hwc_jsonb_sort_keys(HwcJsonKey *keys, int count)
{
	int kept = 0;

	sort_keys(keys, count);
	for (int k = 0; k < count; k++)
		if (kept == 0 || hwc_jsonb_compare_keys(keys[kept - 1].text, keys[k].text) != 0)
			keys[kept++] = keys[k];
	return kept;
}

HwcJsonLayout *
hwc_json_array_layout(HwcJsonFormat format, HwcJsonSpacing spacing)
{
	HwcJsonLayout *layout = palloc(sizeof(HwcJsonLayout));

	*layout = (HwcJsonLayout){
		.format = format, .separator = {.data = ", ", .size = spacing == HWC_JSON_DENSE ? 1 : 2}};
	return layout;
}

static void
prepare_labels(HwcJsonLayout *layout, HwcJsonSpacing spacing, const HwcText *keys, int count)
{
	layout->labels = palloc(sizeof(HwcText) * count);
	for (int k = 0; k < count; k++)
	{
		StringInfoData label;

		initStringInfo(&label);
		if (k > 0)
			appendBinaryStringInfo(&label, layout->separator.data, (int) layout->separator.size);
		escape_json(&label, pnstrdup(keys[k].data, keys[k].size));
		appendStringInfoString(&label, spacing == HWC_JSON_DENSE ? ":" : " : ");
		layout->labels[k] = (HwcText){.data = pstrdup(label.data), .size = label.len};
		layout->key_bytes += label.len;
		pfree(label.data);
	}
}

static void
prepare_keys(HwcJsonLayout *layout, const HwcText *keys, int count)
{
	uint32 used = 0;
	char *bytes;

	layout->keys = palloc(sizeof(HwcJsonKey) * count);
	layout->key_entries = palloc(sizeof(JEntry) * count);
	for (int k = 0; k < count; k++)
	{
		layout->keys[k] = (HwcJsonKey){.text = keys[k], .member = k};
		layout->key_bytes += sizeof(JEntry) + keys[k].size;
	}
	layout->nkeys = hwc_jsonb_sort_keys(layout->keys, count);
	bytes = palloc(layout->key_bytes);
	for (int k = 0; k < layout->nkeys; k++)
	{
		HwcText key = layout->keys[k].text;

		layout->key_entries[k] = hwc_jsonb_write(
			bytes, &used, k,
			(HwcJsonItem){.data = key.data, .size = key.size, .type = JENTRY_ISSTRING});
	}
	layout->all_keys = (HwcText){.data = bytes, .size = used};
}

HwcJsonLayout *
hwc_json_object_layout(HwcJsonFormat format, HwcJsonSpacing spacing, const HwcText *keys, int count)
{
	HwcJsonLayout *layout = hwc_json_array_layout(format, spacing);

	layout->is_object = true;
	if (format == HWC_JSON)
		prepare_labels(layout, spacing, keys, count);
	else
		prepare_keys(layout, keys, count);
	return layout;
}

static inline char *
write_text(char *to, const HwcJsonLayout *layout, const HwcJsonItem *members, int count,
		   Size stride)
{
	*to++ = layout->is_object ? '{' : '[';
	for (int m = 0; m < count; m++)
	{
		HwcText lead = layout->is_object ? layout->labels[m] : layout->separator;

		if (m > 0 || layout->is_object)
		{
			hwc_copy_bytes(to, lead.data, lead.size);
			to += lead.size;
		}
		to = hwc_json_write(to, members[m * stride]);
	}
	*to++ = layout->is_object ? '}' : ']';
	return to;
}

static inline char *
write_binary_array(char *to, uint32 flags, const HwcJsonItem *members, int count, Size stride)
{
	JsonbContainer *array = (JsonbContainer *) to;
	char *children = (char *) &array->children[count];
	uint32 used = 0;

	array->header = flags | JB_FARRAY | count;
	for (int m = 0; m < count; m++)
		array->children[m] = hwc_jsonb_write(children, &used, m, members[m * stride]);
	return children + used;
}

static inline char *
write_binary_object(char *to, const HwcJsonLayout *layout, const HwcJsonItem *members, Size stride)
{
	JsonbContainer *object = (JsonbContainer *) to;
	int count = layout->nkeys;
	char *children = (char *) &object->children[(Size) 2 * count];
	uint32 used = layout->all_keys.size;

	object->header = JB_FOBJECT | count;
	hwc_copy_bytes(children, layout->all_keys.data, used);
	for (int k = 0; k < count; k++)
	{
		object->children[k] = layout->key_entries[k];
		object->children[count + k] =
			hwc_jsonb_write(children, &used, count + k, members[layout->keys[k].member * stride]);
	}
	return children + used;
}

HwcJsonItem
hwc_json_join(const HwcJsonLayout *layout, const HwcJsonItem *members, int count, Size stride,
			  const HwcJsonRoom *room)
{
	/* Brackets and separators take no more than jsonb's header and entries. */
	Size most = VARHDRSZ + sizeof(uint32) + sizeof(JEntry) * count + layout->key_bytes;
	char *value;
	char *end;

	for (int m = 0; m < count; m++)
	{
		if (unlikely(members[m * stride].type == HWC_JSON_DECLINED))
			return hwc_json_declined;
		most += hwc_json_most_bytes(members[m * stride]);
	}
	if ((value = hwc_json_alloc(room, most)) == NULL)
		return hwc_json_declined;

	if (layout->format == HWC_JSON)
		end = write_text(VARDATA(value), layout, members, count, stride);
	else if (layout->is_object)
		end = write_binary_object(VARDATA(value), layout, members, stride);
	else
		end = write_binary_array(VARDATA(value), 0, members, count, stride);
	SET_VARSIZE(value, end - value);
	return (HwcJsonItem){
		.data = VARDATA(value), .size = end - VARDATA(value), .type = JENTRY_ISCONTAINER};
}

/* A jsonb value wraps a scalar in an array of one element. */
void *
hwc_json_value_of(HwcJsonItem item, HwcJsonFormat format, const HwcJsonRoom *room)
{
	char *value = hwc_json_alloc(room, sizeof(Jsonb) + sizeof(JEntry) + hwc_json_most_bytes(item));
	char *end;

	if (value == NULL)
		return NULL;
	if (format == HWC_JSON || item.type == JENTRY_ISCONTAINER)
		end = hwc_json_write(VARDATA(value), item);
	else
		end = write_binary_array(VARDATA(value), JB_FSCALAR, &item, 1, 1);
	SET_VARSIZE(value, end - value);
	return value;
}

HwcJsonItem
hwc_json_item_of(HwcText contents, HwcJsonFormat format)
{
	const Size wrapping = sizeof(uint32) + sizeof(JEntry);

	if (format == HWC_JSON || !(HWC_LOAD_AS(uint32, contents.data) & JB_FSCALAR))
		return (HwcJsonItem){
			.data = contents.data, .size = contents.size, .type = JENTRY_ISCONTAINER};
	return (HwcJsonItem){.data = contents.data + wrapping,
						 .size = contents.size - wrapping,
						 .type =
							 HWC_LOAD_AS(JEntry, contents.data + sizeof(uint32)) & JENTRY_TYPEMASK};
}
