/*
 * type.c
 *	  Finds a descriptor by its type, or by one of its functions.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "types/type.h"

/* A function that a descriptor leaves out matches nothing. */
static inline bool
names(Oid listed, Oid function)
{
	return listed == function && OidIsValid(function);
}

const HwcType *
hwc_type(Oid oid)
{
	const HwcType *type = hwc_types;

	while (OidIsValid(type->oid) && type->oid != oid)
		type++;
	return type;
}

static const HwcType *
type_of_equality(Oid function)
{
	const HwcType *type = hwc_types;

	while (OidIsValid(type->oid) && !names(type->comparisons[HWC_EQ], function) &&
		   !names(type->mixed_equalities[0], function) &&
		   !names(type->mixed_equalities[1], function))
		type++;
	return type;
}

HwcKind
hwc_equality_kind(Oid function, Oid collation)
{
	const HwcType *type = type_of_equality(function);

	if (type->is_text && !(OidIsValid(collation) && get_collation_isdeterministic(collation)))
		return HWC_KIND_OPAQUE;

	/* These can be sorted by their bits, but nothing hashes them so. */
	if (type->kind == HWC_KIND_INTERVAL || type->kind == HWC_KIND_TIMETZ)
		return HWC_KIND_OPAQUE;
	return hwc_kind_is_integer(type->kind) ? HWC_KIND_SIGNED : type->kind;
}

bool
hwc_can_hash(Oid equality, Oid type)
{
	Oid base = getBaseType(type);

	/* Core calls the equality of ranges hashable even if their bounds have no hash function. */
	if ((type_is_range(base) || type_is_multirange(base)) &&
		!OidIsValid(lookup_type_cache(base, TYPECACHE_HASH_PROC)->hash_proc))
		return false;
	return op_hashjoinable(equality, type);
}

bool
hwc_equal_means_same(Oid equality, Oid collation, int32 typmod)
{
	HwcKind kind = hwc_equality_kind(get_opcode(equality), collation);

	if (kind == HWC_KIND_NUMERIC || kind == HWC_KIND_PADDED)
		return typmod >= 0;
	return kind == HWC_KIND_SIGNED || kind == HWC_KIND_UUID || kind == HWC_KIND_BYTES;
}

bool
hwc_is_integer_equality(Oid function)
{
	const HwcType *type = type_of_equality(function);

	return type->kind == HWC_KIND_SIGNED && OidIsValid(type->comparisons[HWC_LT]);
}

HwcOrdering
hwc_ordering(Oid function, Oid collation)
{
	for (const HwcType *type = hwc_types; OidIsValid(type->oid); type++)
	{
		bool descending = names(type->comparisons[HWC_GT], function);

		if (descending || names(type->comparisons[HWC_LT], function))
		{
			bool collated =
				type->is_text && !(OidIsValid(collation) && hwc_collation_is_c(collation));

			return (HwcOrdering){.kind = collated ? HWC_KIND_OPAQUE : type->kind,
								 .descending = descending,
								 .collated = collated};
		}
		descending = names(type->bytewise_greater, function);
		if (descending || names(type->bytewise_less, function))
			return (HwcOrdering){.kind = type->kind, .descending = descending};
	}
	return (HwcOrdering){.kind = HWC_KIND_OPAQUE};
}

const HwcType *
hwc_type_of_extreme(Oid function)
{
	const HwcType *type = hwc_types;

	while (OidIsValid(type->oid) && !names(type->smaller, function) &&
		   !names(type->larger, function))
		type++;
	return type;
}
