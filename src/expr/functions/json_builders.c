/*
 * json_builders.c
 *	  Kernels for json_build_object(), json_build_array() and to_json(), and the same for jsonb.
 *
 * An object's keys have to be constant strings.  Any other call, such as one whose NULL key raises
 * an error, is declined.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"

#include "expr/json/json.h"

/* The variant is a format and one of these. */
#define VALUE 0x00
#define OBJECT 0x10
#define ARRAY 0x20
#define FORMAT_MASK 0x0F

typedef struct Builder
{
	bool declines;
	int nmembers;
	int *arguments; /* of the members */
	HwcJsonEncoder **encoders;
	HwcJsonLayout *layout; /* NULL for a lone value */
} Builder;

static bool
read_key(const Node *argument, HwcText *key)
{
	const Const *constant = (const Const *) argument;
	const char *value;

	if (!IsA(argument, Const) || constant->constisnull)
		return false;
	value = DatumGetPointer(constant->constvalue);
	if (constant->consttype == UNKNOWNOID)
		*key = (HwcText){.data = value, .size = strlen(value)};
	else if (constant->consttype == TEXTOID || constant->consttype == VARCHAROID)
		*key = (HwcText){.data = VARDATA_ANY(value), .size = VARSIZE_ANY_EXHDR(value)};
	else
		return false;
	return key->size <= HWC_MAX_COPIED_BYTES;
}

/* False if the call is not for this kernel. */
static bool
describe(Builder *builder, const FuncExpr *call, int variant)
{
	HwcJsonFormat format = variant & FORMAT_MASK;
	int step = variant & OBJECT ? 2 : 1;
	HwcText keys[FUNC_MAX_ARGS];

	if (!IsA(call, FuncExpr) || call->funcvariadic || list_length(call->args) % step != 0)
		return false;
	builder->nmembers = list_length(call->args) / step;
	builder->arguments = palloc(sizeof(int) * builder->nmembers);
	builder->encoders = palloc(sizeof(HwcJsonEncoder *) * builder->nmembers);
	for (int m = 0; m < builder->nmembers; m++)
	{
		const Node *member = list_nth(call->args, builder->arguments[m] = (m + 1) * step - 1);

		if (((variant & OBJECT) && !read_key(list_nth(call->args, m * step), &keys[m])) ||
			!hwc_json_can_encode(exprType(member), format) ||
			(exprType(member) == UNKNOWNOID && !IsA(member, Const)))
			return false;
		builder->encoders[m] = hwc_json_encoder_create(exprType(member), format);
	}
	if (variant & OBJECT)
		builder->layout = hwc_json_object_layout(format, HWC_JSON_SPACED, keys, builder->nmembers);
	else if (variant & ARRAY)
		builder->layout = hwc_json_array_layout(format, HWC_JSON_SPACED);
	return true;
}

static const Builder *
builder_for(const HwcCall *call)
{
	const FmgrInfo *function = call->function->flinfo;

	if (*call->state == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(function->fn_mcxt);
		Builder *builder = palloc0(sizeof(Builder));

		builder->declines = !describe(builder, (const FuncExpr *) function->fn_expr, call->variant);
		*call->state = builder;
		MemoryContextSwitchTo(caller);
	}
	return *call->state;
}

/* One row's result from its members, which lie "stride" apart.  NULL if it is declined. */
static inline const void *
value_of(const HwcCall *call, const Builder *builder, const HwcJsonItem *members, int stride,
		 const HwcJsonRoom *room)
{
	HwcJsonItem item =
		builder->layout ? hwc_json_join(builder->layout, members, builder->nmembers, stride, room)
						: members[0];

	if (item.type == HWC_JSON_DECLINED)
		return NULL;
	return builder->layout ? item.data - VARHDRSZ
						   : hwc_json_value_of(item, call->variant & FORMAT_MASK, room);
}

static bool
build(HwcCall *call)
{
	const Builder *builder = builder_for(call);
	HwcJsonRoom room = hwc_json_room_for_batch(call->scratch);
	HwcJsonItem *members;
	int n = call->n;

	if (builder->declines)
		return false;

	/* The rows past a cut have no valid arguments. */
	while (n > 0 && hwc_is_null(call->result, n - 1))
		n--;
	members = hwc_scratch_array(call->scratch, HwcJsonItem, (Size) n * builder->nmembers);
	for (int m = 0; m < builder->nmembers && n > 0; m++)
	{
		HwcColumn column = *call->all_args[builder->arguments[m]];

		hwc_json_encode(builder->encoders[m], &column, n, &room, members + (Size) m * n);
	}
	for (int i = 0; i < n; i++)
	{
		if (hwc_is_null(call->result, i))
			continue;
		call->result->values[i] = PointerGetDatum(value_of(call, builder, members + i, n, &room));
		if (call->result->values[i] == 0)
			hwc_leave_to_core(call, i);
	}
	return true;
}

const HwcFunction hwc_json_builders[] = {
	{F_JSON_BUILD_OBJECT_ANY, build, HWC_JSON | OBJECT},
	{F_JSONB_BUILD_OBJECT_ANY, build, HWC_JSONB | OBJECT},
	{F_JSON_BUILD_ARRAY_ANY, build, HWC_JSON | ARRAY},
	{F_JSONB_BUILD_ARRAY_ANY, build, HWC_JSONB | ARRAY},
	{F_TO_JSON, build, HWC_JSON | VALUE},
	{F_TO_JSONB, build, HWC_JSONB | VALUE},
	{F_ROW_TO_JSON_RECORD, build, HWC_JSON | VALUE},
	{F_ARRAY_TO_JSON_ANYARRAY, build, HWC_JSON | VALUE},
	{InvalidOid},
};
