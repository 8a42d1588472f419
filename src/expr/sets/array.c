/*
 * array.c
 *	  The kernel for unnest().  Elements that are passed by reference stay where they are.
 */
#include "postgres.h"

#include "access/tupmacs.h"
#include "utils/array.h"
#include "utils/fmgroids.h"

#include "expr/sets/set_call.h"

typedef struct Elements
{
	const char *next;
	const uint8 *present; /* NULL if none is NULL */
	int position;
	int count;
} Elements;

static bool
start_elements(HwcSetCall *call)
{
	ArrayType *array = hwc_set_call_varlena(call);

	*(Elements *) call->state = (Elements){
		.next = ARR_DATA_PTR(array),
		.present = ARR_NULLBITMAP(array),
		.count = ARR_NDIM(array) == 1 ? ARR_DIMS(array)[0]
									  : ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array))};
	return true;
}

static int
read_elements(HwcSetCall *call, int at, int most)
{
	Elements *elements = call->state;
	HwcStorage type = call->types[0];
	Datum *values = call->columns[0].values + at;
	const char *next = elements->next;
	int n = Min(most, elements->count - elements->position);

	for (int i = 0; i < n; i++)
	{
		int position = elements->position + i;

		if (elements->present && !(elements->present[position / 8] & 1 << position % 8))
		{
			call->columns[0].nulls[at + i] = true;
			values[i] = (Datum) 0;
			continue;
		}
		values[i] = type.by_value ? hwc_sign_extend(fetch_att(next, true, type.length), type.length)
								  : PointerGetDatum(next);
		next += TYPEALIGN(type.align, hwc_value_size(PointerGetDatum(next), type));
	}
	elements->next = next;
	elements->position += n;
	return n;
}

const HwcSetKernel hwc_array_set_kernels[] = {
	{.oid = F_UNNEST_ANYARRAY,
	 .start = start_elements,
	 .read = read_elements,
	 .state_size = sizeof(Elements),
	 .ncolumns = 1,
	 .cost = HWC_SET_CHEAP},
	{InvalidOid},
};
