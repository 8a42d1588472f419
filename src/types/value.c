/*
 * value.c
 *	  Looks up how a type is stored, and copies values from core.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "types/value.h"

int
hwc_alignment(char typalign)
{
	switch (typalign)
	{
		case TYPALIGN_DOUBLE:
			return ALIGNOF_DOUBLE;
		case TYPALIGN_INT:
			return ALIGNOF_INT;
		case TYPALIGN_SHORT:
			return ALIGNOF_SHORT;
		default:
			return 1;
	}
}

HwcStorage
hwc_storage_of(Oid type)
{
	HwcStorage result;
	char align;

	get_typlenbyvalalign(type, &result.length, &result.by_value, &align);
	result.align = hwc_alignment(align);
	return result;
}

Datum
hwc_value_import(Datum value, HwcStorage type, HwcScratch *scratch)
{
	Size size;

	if (type.by_value)
		return hwc_sign_extend(value, type.length);

	if (hwc_points_into_memory(value, type))
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch->context);
		struct varlena *flat = detoast_external_attr((struct varlena *) DatumGetPointer(value));

		MemoryContextSwitchTo(caller);
		scratch->used += TYPEALIGN(HWC_SCRATCH_ALIGN, VARSIZE_ANY(flat));
		return PointerGetDatum(flat);
	}

	size = hwc_value_size(value, type);
	return PointerGetDatum(memcpy(hwc_scratch_alloc(scratch, size), DatumGetPointer(value), size));
}
