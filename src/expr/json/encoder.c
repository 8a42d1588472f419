/*
 * encoder.c
 *	  Chooses how a type is written as json or jsonb, and takes arrays and records apart.
 *
 * The choice follows core's json_categorize_type().  Output functions are called only where they
 * are known to raise no error, which leaves users' base types to core.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_coerce.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "expr/json/json.h"

/* Longer values are declined, so that no item comes near the limits of either format. */
#define MAX_VALUE_BYTES ((Size) 32 << 20)

/* Records are taken apart in slices of about this many fields. */
#define SLICE_FIELDS 2048

#define LABEL_SLOTS 64

typedef enum Kind
{
	UNSUPPORTED,
	BOOLEAN,
	INTEGER,
	NUMERIC,
	FLOAT,
	TIME,
	STRING,
	LITERAL, /* of type unknown */
	UUID,
	ENUM,
	PRINTED,  /* a string from the output function */
	VERBATIM, /* already in the format */
	JSONB_AS_TEXT,
	ARRAY,
	RECORD
} Kind;

typedef struct Label
{
	Oid value;
	NameData name;
} Label;

/* The row type of the first record that an encoder meets.  It declines any other. */
typedef struct RowType
{
	Oid type;
	int32 typmod;
	TupleDesc desc;
	int nfields; /* without the dropped ones; -1 if one of them has no encoder */
	int *attributes;
	HwcJsonEncoder **fields;
} RowType;

struct HwcJsonEncoder
{
	Kind kind;
	HwcJsonFormat format;
	bool is_key;
	Oid type; /* without domains */
	int16 length;
	bool by_value;
	char align;
	FmgrInfo output;
	FmgrInfo *to_json; /* made on demand */

	Label *labels; /* of an enum: those last seen, by their values */
	HwcJsonEncoder *element;
	RowType *row;
	HwcJsonLayout *layout;
};

static bool
has_cast_to_json(Oid type)
{
	Oid function;

	return find_coercion_pathway(JSONOID, type, COERCION_EXPLICIT, &function) == COERCION_PATH_FUNC;
}

static Kind
kind_of(Oid type, HwcJsonFormat format)
{
	switch (type = getBaseType(type))
	{
		case BOOLOID:
			return BOOLEAN;
		case INT2OID:
		case INT4OID:
		case INT8OID:
			return INTEGER;
		case NUMERICOID:
			return NUMERIC;
		case FLOAT4OID:
		case FLOAT8OID:
			return FLOAT;
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return TIME;
		case BPCHAROID:
		case TEXTOID:
		case VARCHAROID:
			return STRING;
		case UNKNOWNOID:
			return LITERAL;
		case UUIDOID:
			return UUID;
		case CHAROID:
		case CIDROID:
		case INETOID:
		case INTERVALOID:
		case MACADDROID:
		case NAMEOID:
		case OIDOID:
		case TIMEOID:
		case TIMETZOID:
			return PRINTED;
		case JSONOID:
			return format == HWC_JSON ? VERBATIM : UNSUPPORTED;
		case JSONBOID:
			return format == HWC_JSONB ? VERBATIM : JSONB_AS_TEXT;
		default:
			if (OidIsValid(get_element_type(type)))
				return hwc_json_can_encode(get_element_type(type), format) ? ARRAY : UNSUPPORTED;
			if (type_is_rowtype(type))
				return RECORD;
			return type_is_enum(type) && !has_cast_to_json(type) ? ENUM : UNSUPPORTED;
	}
}

bool
hwc_json_can_encode(Oid type, HwcJsonFormat format)
{
	return kind_of(type, format) != UNSUPPORTED;
}

bool
hwc_json_can_encode_keys(Oid type)
{
	Kind kind = kind_of(type, HWC_JSON);

	return kind == INTEGER || kind == TIME || kind == STRING || kind == LITERAL || kind == UUID ||
		   kind == ENUM || kind == PRINTED;
}

HwcJsonEncoder *
hwc_json_encoder_create(Oid type, HwcJsonFormat format)
{
	HwcJsonEncoder *encoder = palloc(sizeof(HwcJsonEncoder));
	Oid output;
	bool is_varlena;

	type = getBaseType(type);
	*encoder = (HwcJsonEncoder){.kind = kind_of(type, format), .format = format, .type = type};
	get_typlenbyvalalign(type, &encoder->length, &encoder->by_value, &encoder->align);
	getTypeOutputInfo(type, &output, &is_varlena);
	fmgr_info(output, &encoder->output);
	if (encoder->kind == ENUM)
		encoder->labels = palloc0(sizeof(Label) * LABEL_SLOTS);
	if (encoder->kind == ARRAY)
	{
		encoder->element = hwc_json_encoder_create(get_element_type(type), format);
		encoder->layout = hwc_json_array_layout(format, HWC_JSON_DENSE);
	}
	return encoder;
}

HwcJsonEncoder *
hwc_json_key_encoder_create(Oid type, HwcJsonFormat format)
{
	HwcJsonEncoder *encoder = hwc_json_encoder_create(type, format);

	encoder->is_key = true;
	return encoder;
}

bool
hwc_json_is_structured(const HwcJsonEncoder *encoder)
{
	return encoder->kind == ARRAY || encoder->kind == RECORD;
}

static inline HwcJsonItem
keyword(const char *text, uint32 type, HwcJsonFormat format)
{
	return (HwcJsonItem){.data = text, .size = format == HWC_JSON ? strlen(text) : 0, .type = type};
}

static inline bool
is_at_hand(Datum varlena, Size most)
{
	return !hwc_is_toasted(varlena) && VARSIZE_ANY(DatumGetPointer(varlena)) <= most;
}

static inline HwcText
contents_of(Datum varlena)
{
	return (HwcText){.data = VARDATA_ANY(DatumGetPointer(varlena)),
					 .size = VARSIZE_ANY_EXHDR(DatumGetPointer(varlena))};
}

/* The value with a full header, which is aligned.  NULL if it is declined. */
static void *
unpacked(Datum varlena, const HwcJsonRoom *room)
{
	HwcText contents;
	char *copy;

	if (!is_at_hand(varlena, MAX_VALUE_BYTES))
		return NULL;
	if (!VARATT_IS_SHORT(DatumGetPointer(varlena)))
		return DatumGetPointer(varlena);
	contents = contents_of(varlena);
	if ((copy = hwc_json_alloc(room, VARHDRSZ + contents.size)) == NULL)
		return NULL;
	SET_VARSIZE(copy, VARHDRSZ + contents.size);
	memcpy(VARDATA(copy), contents.data, contents.size);
	return copy;
}

static inline HwcJsonItem
encode_copy(const HwcJsonEncoder *encoder, const char *string, const HwcJsonRoom *room)
{
	Size size = strlen(string);
	char *copy = hwc_json_alloc(room, size);

	if (copy == NULL)
		return hwc_json_declined;
	hwc_copy_bytes(copy, string, size);
	return hwc_json_string((HwcText){.data = copy, .size = size}, encoder->format, room);
}

static HwcJsonItem
encode_printed(HwcJsonEncoder *encoder, Datum value, const HwcJsonRoom *room)
{
	MemoryContext caller;
	HwcJsonItem item;
	char *printed;

	if (room->scratch->used >= room->limit)
		return hwc_json_declined;

	CHECK_FOR_INTERRUPTS();
	if (encoder->length == -1 && (value = PointerGetDatum(unpacked(value, room))) == 0)
		return hwc_json_declined;
	caller = MemoryContextSwitchTo(room->scratch->context);
	printed = OutputFunctionCall(&encoder->output, value);
	if (encoder->kind == NUMERIC || encoder->kind == FLOAT)
		item = hwc_json_number(printed, encoder->format, room);
	else
		item = encode_copy(encoder, printed, room);
	pfree(printed);
	MemoryContextSwitchTo(caller);
	return item;
}

static HwcJsonItem
encode_jsonb_as_text(Datum value, const HwcJsonRoom *room)
{
	const text *printed = hwc_is_toasted(value) ? NULL : hwc_jsonb_print(contents_of(value), room);

	return printed ? hwc_json_item_of(contents_of(PointerGetDatum(printed)), HWC_JSON)
				   : hwc_json_declined;
}

static inline HwcJsonItem
encode_label(HwcJsonEncoder *encoder, Oid value, const HwcJsonRoom *room)
{
	/* The values of an enum are mostly consecutive even numbers. */
	Label *label = &encoder->labels[value / 2 % LABEL_SLOTS];

	if (unlikely(label->value != value))
	{
		HeapTuple tuple = SearchSysCache1(ENUMOID, ObjectIdGetDatum(value));

		if (!HeapTupleIsValid(tuple))
			return hwc_json_declined;
		*label = (Label){.value = value, .name = ((Form_pg_enum) GETSTRUCT(tuple))->enumlabel};
		ReleaseSysCache(tuple);
	}
	return encode_copy(encoder, NameStr(label->name), room);
}

static inline HwcJsonItem
encode_integer(const HwcJsonEncoder *encoder, int64 value, const HwcJsonRoom *room)
{
	HwcJsonItem item =
		hwc_json_decimal(value, 0, encoder->is_key ? HWC_JSON : encoder->format, room);

	if (encoder->is_key)
		item.type = JENTRY_ISSTRING;
	return item;
}

static void
encode_numerics(HwcJsonEncoder *encoder, HwcColumn *column, int n, const HwcJsonRoom *room,
				HwcJsonItem *items)
{
	const HwcDecimals *decimals = hwc_column_decimals(column, n, room->scratch);

	for (int i = 0; i < n; i++)
	{
		if (hwc_is_null(column, i))
			continue;
		if (likely(decimals && decimals->narrow))
			items[i] =
				hwc_json_decimal(decimals->narrow[i], decimals->scale, encoder->format, room);
		else if (decimals && decimals->wide[i] == (int64) decimals->wide[i])
			items[i] = hwc_json_decimal((int64) decimals->wide[i], decimals->scales[i],
										encoder->format, room);
		else
		{
			hwc_column_flatten(column, n, room->scratch);
			items[i] = encode_printed(encoder, column->values[i], room);
		}
	}
}

static HwcJsonItem
encode_array(HwcJsonEncoder *encoder, Datum value, const HwcJsonRoom *room)
{
	HwcJsonEncoder *element = encoder->element;
	ArrayType *array = unpacked(value, room);
	Datum values[HWC_BATCH_ROWS];
	bool nulls[HWC_BATCH_ROWS];
	HwcJsonItem items[HWC_BATCH_ROWS];
	const uint8 *bitmap;
	const char *next;
	int count;

	if (array == NULL || ARR_NDIM(array) > 1 || room->scratch->used >= room->limit ||
		(count = ARR_NDIM(array) == 0 ? 0 : ARR_DIMS(array)[0]) > HWC_BATCH_ROWS)
		return hwc_json_declined;
	bitmap = ARR_NULLBITMAP(array);
	next = ARR_DATA_PTR(array);
	for (int e = 0; e < count; e++)
	{
		nulls[e] = bitmap && !(bitmap[e / BITS_PER_BYTE] & 1 << e % BITS_PER_BYTE);
		values[e] = nulls[e] ? (Datum) 0 : fetch_att(next, element->by_value, element->length);
		if (!nulls[e])
			next = (const char *) att_align_nominal(
				att_addlength_pointer(next, element->length, next), element->align);
	}
	if (count > 0)
		hwc_json_encode(element, &(HwcColumn){.values = values, .nulls = nulls}, count, room,
						items);
	return hwc_json_join(encoder->layout, items, count, 1, room);
}

static void
learn_row_type(HwcJsonEncoder *encoder, HeapTupleHeader record)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(encoder));
	RowType *row = palloc0(sizeof(RowType));
	HwcText *keys;

	row->type = HeapTupleHeaderGetTypeId(record);
	row->typmod = HeapTupleHeaderGetTypMod(record);
	row->desc = lookup_rowtype_tupdesc_copy(row->type, row->typmod);
	row->attributes = palloc(sizeof(int) * row->desc->natts);
	row->fields = palloc(sizeof(HwcJsonEncoder *) * row->desc->natts);
	keys = palloc(sizeof(HwcText) * row->desc->natts);
	for (int a = 0; a < row->desc->natts && row->nfields >= 0; a++)
	{
		Form_pg_attribute attribute = TupleDescAttr(row->desc, a);
		const char *name = NameStr(attribute->attname);

		if (attribute->attisdropped)
			continue;
		keys[row->nfields] = (HwcText){.data = name, .size = strlen(name)};
		row->attributes[row->nfields] = a;
		row->fields[row->nfields] = hwc_json_encoder_create(attribute->atttypid, encoder->format);
		row->nfields = row->fields[row->nfields]->kind == UNSUPPORTED ? -1 : row->nfields + 1;
	}
	if (row->nfields >= 0)
		encoder->layout =
			hwc_json_object_layout(encoder->format, HWC_JSON_DENSE, keys, row->nfields);
	encoder->row = row;
	MemoryContextSwitchTo(caller);
}

/* NULL if the record is declined. */
static HeapTupleHeader
open_record(HwcJsonEncoder *encoder, Datum value, const HwcJsonRoom *room)
{
	HeapTupleHeader record = unpacked(value, room);

	if (record == NULL)
		return NULL;
	if (encoder->row == NULL)
		learn_row_type(encoder, record);
	return encoder->row->nfields >= 0 && HeapTupleHeaderGetTypeId(record) == encoder->row->type &&
				   HeapTupleHeaderGetTypMod(record) == encoder->row->typmod
			   ? record
			   : NULL;
}

/* Turns some records into a column for each field, encodes those, and joins each row's items. */
static void
encode_fields(HwcJsonEncoder *encoder, const HeapTupleHeader *records, const HwcRowNumber *rows,
			  int n, const HwcJsonRoom *room, HwcJsonItem *items)
{
	const RowType *row = encoder->row;
	Size natts = row->desc->natts;
	Datum values[SLICE_FIELDS];
	bool nulls[SLICE_FIELDS];
	HwcJsonItem members[SLICE_FIELDS];

	for (int r = 0; r < n; r++)
		heap_deform_tuple(&(HeapTupleData){.t_len = HeapTupleHeaderGetDatumLength(records[r]),
										   .t_data = records[r]},
						  row->desc, values + r * natts, nulls + r * natts);
	for (int f = 0; f < row->nfields; f++)
	{
		Datum field_values[HWC_BATCH_ROWS];
		bool field_nulls[HWC_BATCH_ROWS];

		for (int r = 0; r < n; r++)
		{
			field_values[r] = values[r * natts + row->attributes[f]];
			field_nulls[r] = nulls[r * natts + row->attributes[f]];
		}
		hwc_json_encode(row->fields[f], &(HwcColumn){.values = field_values, .nulls = field_nulls},
						n, room, members + (Size) f * n);
	}
	for (int r = 0; r < n; r++)
		items[rows[r]] = hwc_json_join(encoder->layout, members + r, row->nfields, n, room);
}

static void
encode_records(HwcJsonEncoder *encoder, const HwcColumn *column, int n, const HwcJsonRoom *room,
			   HwcJsonItem *items)
{
	HeapTupleHeader records[HWC_BATCH_ROWS];
	HwcRowNumber rows[HWC_BATCH_ROWS];
	int count = 0;

	check_stack_depth();
	for (int i = 0; i < n; i++)
	{
		if (hwc_is_null(column, i))
			continue;
		items[i] = hwc_json_declined;
		rows[count] = i;
		records[count] = open_record(encoder, column->values[i], room);
		count += records[count] != NULL;
	}
	for (int first = 0, slice; first < count && room->scratch->used < room->limit; first += slice)
	{
		slice = Min(SLICE_FIELDS / Max(encoder->row->desc->natts, 1), count - first);
		encode_fields(encoder, records + first, rows + first, slice, room, items);
	}
}

static inline HwcJsonItem
encode_value(HwcJsonEncoder *encoder, Datum value, const HwcJsonRoom *room)
{
	switch (encoder->kind)
	{
		case BOOLEAN:
			return DatumGetBool(value) ? keyword("true", JENTRY_ISBOOL_TRUE, encoder->format)
									   : keyword("false", JENTRY_ISBOOL_FALSE, encoder->format);
		case INTEGER:
			return encode_integer(encoder, (int64) value, room);
		case STRING:
			return is_at_hand(value, MAX_VALUE_BYTES)
					   ? hwc_json_string(contents_of(value), encoder->format, room)
					   : hwc_json_declined;
		case LITERAL:
			return encode_copy(encoder, DatumGetCString(value), room);
		case UUID:
			return hwc_json_uuid((const uint8 *) DatumGetPointer(value), room);
		case ENUM:
			return encode_label(encoder, DatumGetObjectId(value), room);
		case VERBATIM:
			return is_at_hand(value, MAX_VALUE_BYTES)
					   ? hwc_json_item_of(contents_of(value), encoder->format)
					   : hwc_json_declined;
		case JSONB_AS_TEXT:
			return encode_jsonb_as_text(value, room);
		case ARRAY:
			return encode_array(encoder, value, room);
		default:
			return encode_printed(encoder, value, room);
	}
}

void
hwc_json_encode(HwcJsonEncoder *encoder, HwcColumn *column, int n, const HwcJsonRoom *room,
				HwcJsonItem *items)
{
	for (int i = 0; column->nulls && i < n; i++)
		if (column->nulls[i])
			items[i] = keyword("null", JENTRY_ISNULL, encoder->format);

	if (encoder->kind == NUMERIC)
		encode_numerics(encoder, column, n, room, items);
	else if (encoder->kind == TIME)
		hwc_json_times(encoder->type, column, n, room, items);
	else if (encoder->kind == RECORD)
		encode_records(encoder, column, n, room, items);
	else
		for (int i = 0; i < n; i++)
			if (!hwc_is_null(column, i))
				items[i] = encode_value(encoder, column->values[i], room);
}

/* Core's function learns its argument's type from the expression that calls it. */
static FmgrInfo *
prepare_to_json(const HwcJsonEncoder *encoder)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext((void *) encoder));
	bool is_text = encoder->format == HWC_JSON;
	FuncExpr *call = makeFuncExpr(is_text ? F_TO_JSON : F_TO_JSONB, is_text ? JSONOID : JSONBOID,
								  list_make1(makeNullConst(encoder->type, -1, InvalidOid)),
								  InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	FmgrInfo *function = palloc(sizeof(FmgrInfo));

	fmgr_info(call->funcid, function);
	fmgr_info_set_expr((Node *) call, function);
	MemoryContextSwitchTo(caller);
	return function;
}

HwcJsonItem
hwc_json_encode_unusual(HwcJsonEncoder *encoder, Datum value)
{
	HwcScratch scratch = {.context = CurrentMemoryContext};
	HwcJsonRoom room = {.scratch = &scratch, .limit = MAX_VALUE_BYTES};
	HwcJsonItem item = hwc_json_declined;

	if (encoder->length == -1)
		value = PointerGetDatum(PG_DETOAST_DATUM_PACKED(value));
	hwc_json_encode(encoder, &(HwcColumn){.values = &value}, 1, &room, &item);
	if (item.type != HWC_JSON_DECLINED)
		return item;

	if (encoder->to_json == NULL)
		encoder->to_json = prepare_to_json(encoder);
	return hwc_json_item_of(contents_of(FunctionCall1(encoder->to_json, value)), encoder->format);
}
