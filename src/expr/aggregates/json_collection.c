/*
 * json_collection.c
 *	  Kernels for json_agg() and json_object_agg(), and the same for jsonb.
 *
 * The variant is the format.  An aggregate with two arguments makes an object.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "expr/aggregates/collection.h"
#include "expr/json/json.h"

/* A jsonb's entries come before its children, so the two grow apart. */
typedef struct BinaryState
{
	StringInfoData entries;
	StringInfoData children;
} BinaryState;

typedef struct Encoders
{
	HwcJsonEncoder *keys; /* NULL for an array */
	HwcJsonEncoder *values;
	bool breaks_lines; /* core starts a line for each array or record in a json array */
} Encoders;

static void
prepare(HwcTransition *transition)
{
	const List *types = transition->aggref->aggargtypes;
	Encoders *encoders = palloc0(sizeof(Encoders));

	encoders->values = hwc_json_encoder_create(llast_oid(types), transition->variant);
	if (list_length(types) == 2)
		encoders->keys = hwc_json_key_encoder_create(linitial_oid(types), transition->variant);
	else
		encoders->breaks_lines = hwc_json_is_structured(encoders->values);
	transition->prepared = encoders;
}

static inline void
append_text(const HwcTransition *transition, StringInfo text, const HwcJsonItem *key,
			HwcJsonItem value)
{
	const Encoders *encoders = transition->prepared;
	bool is_first = text->data == NULL;
	char *to;

	/* This leaves room for the closing bracket too. */
	if (is_first)
		text->len = VARHDRSZ;
	to = hwc_collection_reserve(transition, text,
								sizeof(",  :  }") + hwc_json_most_bytes(value) +
									(key ? hwc_json_most_bytes(*key) : 0));
	if (is_first)
		to = key ? hwc_json_write_token(to, "{ ") : hwc_json_write_token(to, "[");
	else if (encoders->breaks_lines && value.type != JENTRY_ISNULL)
		to = hwc_json_write_token(to, ", \n ");
	else
		to = hwc_json_write_token(to, ", ");
	if (key)
		to = hwc_json_write_token(hwc_json_write(to, *key), " : ");
	text->len = (int) (hwc_json_write(to, value) - text->data);
}

static void
check_binary_size(const HwcTransition *transition, Size size)
{
	if (likely(size <= JENTRY_OFFLENMASK))
		return;
	ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("total size of jsonb %s elements exceeds the maximum of %d bytes",
				   transition->nargs == 2 ? "object" : "array", JENTRY_OFFLENMASK));
}

static inline void
append_entry(const HwcTransition *transition, BinaryState *state, JEntry entry)
{
	HWC_STORE_AS(JEntry, hwc_collection_reserve(transition, &state->entries, sizeof(JEntry)),
				 entry);
	state->entries.len += sizeof(JEntry);
}

static inline void
append_element(const HwcTransition *transition, BinaryState *state, HwcJsonItem item)
{
	uint32 used = state->children.len;

	hwc_collection_reserve(transition, &state->children, hwc_json_most_bytes(item));
	append_entry(transition, state,
				 hwc_jsonb_write(state->children.data, &used,
								 (int) (state->entries.len / sizeof(JEntry)), item));
	state->children.len = (int) used;
	check_binary_size(transition, used);
}

/* An object's keys and values take turns, each with its length and no padding, until the end. */
static inline void
append_member(const HwcTransition *transition, BinaryState *state, HwcJsonItem item)
{
	hwc_copy_bytes(hwc_collection_reserve(transition, &state->children, item.size), item.data,
				   item.size);
	state->children.len += (int) item.size;
	append_entry(transition, state, item.type | item.size);
}

static inline void
append(const HwcTransition *transition, void *state, const HwcJsonItem *key, HwcJsonItem value)
{
	if (transition->variant == HWC_JSON)
		append_text(transition, state, key, value);
	else if (key == NULL)
		append_element(transition, state, value);
	else
	{
		append_member(transition, state, *key);
		append_member(transition, state, value);
	}
}

static HwcJsonItem *
encode(HwcJsonEncoder *encoder, HwcColumn *column, const HwcAggRows *rows)
{
	HwcJsonRoom room = hwc_json_room_for_batch(rows->scratch);
	HwcJsonItem *items = hwc_scratch_array(rows->scratch, HwcJsonItem, rows->n);

	hwc_json_encode(encoder, column, rows->n, &room, items);
	return items;
}

/* The versions differ in their words for this. */
static void
raise_for_null_key(HwcTransition *transition)
{
	transition->advance->args[1].isnull = transition->advance->args[2].isnull = true;
	hwc_core_call(transition, transition->advance, (NullableDatum){.isnull = true});
	elog(ERROR, "an object's key is null");
}

static HwcJsonItem
settled(HwcJsonItem item, HwcJsonEncoder *encoder, HwcColumn *column, const HwcAggRows *rows, int i)
{
	if (item.type != HWC_JSON_DECLINED)
		return item;
	hwc_column_flatten(column, rows->n, rows->scratch);
	return hwc_json_encode_unusual(encoder, column->values[i]);
}

static pg_noinline void
append_unusual(HwcTransition *transition, HwcAggRows *rows, int i, HwcJsonItem *key,
			   HwcJsonItem value)
{
	const Encoders *encoders = transition->prepared;
	MemoryContext per_row = transition->context->tmpcontext->ecxt_per_tuple_memory;
	MemoryContext caller = MemoryContextSwitchTo(per_row);

	if (key && key->type == JENTRY_ISNULL)
		raise_for_null_key(transition);
	if (key)
		*key = settled(*key, encoders->keys, &rows->columns[transition->args[0]], rows, i);
	value = settled(value, encoders->values,
					&rows->columns[transition->args[transition->nargs - 1]], rows, i);
	append(transition, hwc_agg_row_state(transition, rows, i), key, value);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(per_row);
}

static void
update(HwcTransition *transition, HwcAggRows *rows)
{
	const Encoders *encoders = transition->prepared;
	HwcRowNumber selected[HWC_BATCH_ROWS];
	int n = hwc_agg_filter_rows(transition, rows, selected);
	HwcJsonItem *keys =
		encoders->keys ? encode(encoders->keys, &rows->columns[transition->args[0]], rows) : NULL;
	HwcJsonItem *values =
		encode(encoders->values, &rows->columns[transition->args[transition->nargs - 1]], rows);

	for (int s = 0; s < n; s++)
	{
		int i = selected[s];
		HwcJsonItem *key = keys ? &keys[i] : NULL;

		CHECK_FOR_INTERRUPTS();
		if (unlikely(values[i].type == HWC_JSON_DECLINED || (key && key->type != JENTRY_ISSTRING)))
			append_unusual(transition, rows, i, key, values[i]);
		else
			append(transition, hwc_agg_row_state(transition, rows, i), key, values[i]);
	}
}

static bool
finish_text(HwcTransition *transition, void *state, Oid function, HwcScratch *scratch,
			NullableDatum *result)
{
	StringInfo text = state;
	char *end;

	*result = (NullableDatum){.value = PointerGetDatum(text->data), .isnull = text->data == NULL};
	if (text->data == NULL)
		return true;
	end = hwc_json_write_token(text->data + text->len, transition->nargs == 2 ? " }" : "]");
	SET_VARSIZE(text->data, end - text->data);
	return true;
}

static Jsonb *
make_array(const HwcTransition *transition, const BinaryState *state, HwcScratch *scratch)
{
	Size size = sizeof(Jsonb) + state->entries.len + state->children.len;
	Jsonb *array;

	check_binary_size(transition, size - VARHDRSZ);
	array = hwc_scratch_alloc(scratch, size);
	SET_VARSIZE(array, size);
	array->root.header = JB_FARRAY | state->entries.len / sizeof(JEntry);
	memcpy(array->root.children, state->entries.data, state->entries.len);
	memcpy((char *) array->root.children + state->entries.len, state->children.data,
		   state->children.len);
	return array;
}

/* Lists the keys that stay, in their order, and returns how many.  Each one's value follows it. */
static int
find_keys(const BinaryState *state, HwcJsonKey *keys, int count)
{
	const JEntry *entries = (const JEntry *) state->entries.data;
	const char *next = state->children.data;

	for (int k = 0; k < count; k++, entries += 2)
	{
		keys[k] = (HwcJsonKey){.text = {.data = next, .size = JBE_OFFLENFLD(entries[0])},
							   .member = 2 * k + 1};
		next += keys[k].text.size + JBE_OFFLENFLD(entries[1]);
	}
	return hwc_jsonb_sort_keys(keys, count);
}

static Jsonb *
make_object(const HwcTransition *transition, const BinaryState *state, HwcScratch *scratch)
{
	const JEntry *entries = (const JEntry *) state->entries.data;
	int count = (int) (state->entries.len / sizeof(JEntry) / 2);
	HwcJsonKey *keys = palloc_extended(sizeof(HwcJsonKey) * count, MCXT_ALLOC_HUGE);
	Size most = sizeof(Jsonb);
	uint32 used = 0;
	Jsonb *object;
	char *children;

	count = find_keys(state, keys, count);
	for (int k = 0; k < count; k++)
		most += 2 * sizeof(JEntry) + keys[k].text.size + sizeof(uint32) +
				JBE_OFFLENFLD(entries[keys[k].member]);
	object = hwc_scratch_alloc(scratch, most);
	object->root.header = JB_FOBJECT | count;
	children = (char *) &object->root.children[(Size) 2 * count];

	for (int c = 0; c < 2 * count; c++)
	{
		const HwcJsonKey *key = &keys[c < count ? c : c - count];
		JEntry entry = entries[key->member - (c < count)];

		object->root.children[c] =
			hwc_jsonb_write(children, &used, c,
							(HwcJsonItem){.data = key->text.data + (c < count ? 0 : key->text.size),
										  .size = JBE_OFFLENFLD(entry),
										  .type = entry & JENTRY_TYPEMASK});
	}
	check_binary_size(transition, children + used - VARDATA(object));
	SET_VARSIZE(object, children + used - (char *) object);
	pfree(keys);
	return object;
}

static bool
finish_binary(HwcTransition *transition, void *memory, Oid function, HwcScratch *scratch,
			  NullableDatum *result)
{
	const BinaryState *state = memory;

	*result = (NullableDatum){.isnull = state->entries.len == 0};
	if (!result->isnull)
		result->value =
			PointerGetDatum(transition->nargs == 2 ? make_object(transition, state, scratch)
												   : make_array(transition, state, scratch));
	return true;
}

const HwcAggKernel hwc_json_agg_kernel = {.state_size = sizeof(StringInfoData),
										  .order_matters = true,
										  .prepare = prepare,
										  .update = update,
										  .finish = finish_text};

const HwcAggKernel hwc_jsonb_agg_kernel = {.state_size = sizeof(BinaryState),
										   .order_matters = true,
										   .prepare = prepare,
										   .update = update,
										   .finish = finish_binary};
