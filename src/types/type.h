/*
 * type.h
 *	  One descriptor for each type, which says how it is compared, hashed, sorted, bounded and
 *	  encoded.
 *
 * A descriptor names the kind of a type's values, and core's functions that are known to treat
 * them as that kind prescribes.  Loops are written for kinds, never for types, so another type of
 * a known kind needs only a row in catalog.c.
 *
 * Most look-ups start from a function and not from a type.  That covers domains, and leaves users'
 * operator classes to their own functions.
 */
#ifndef HWC_TYPES_TYPE_H
#define HWC_TYPES_TYPE_H

#include "kernel/arith.h"

/* What can be told about equality and order from the bits of a value. */
typedef enum HwcKind
{
	HWC_KIND_OPAQUE,   /* nothing: only core's functions know */
	HWC_KIND_SIGNED,   /* an integer, passed by value */
	HWC_KIND_UNSIGNED, /* the same without a sign */
	HWC_KIND_FLOAT,	   /* real or double precision, by its length */
	HWC_KIND_NUMERIC,
	HWC_KIND_UUID,	 /* 16 bytes, which compare in order */
	HWC_KIND_BYTES,	 /* a varlena whose bytes compare in order */
	HWC_KIND_PADDED, /* the same, but trailing spaces do not count */
	HWC_KIND_INTERVAL,
	HWC_KIND_TIMETZ
} HwcKind;

/* How values are written for another server.  Both must agree, so a type's never changes. */
typedef enum HwcEncoding
{
	HWC_ENCODING_TEXT,	 /* by the type's output function */
	HWC_ENCODING_BINARY, /* by its send function */
	HWC_ENCODING_NATIVE	 /* as the integers or the bytes that its kind names */
} HwcEncoding;

/* Which integers are values of a by-value type.  All zeros if any that fits its length is. */
typedef struct HwcValidRange
{
	int64 min;
	int64 max;
	int64 infinity; /* valid too, as is its complement, minus infinity; 0 if there is none */
} HwcValidRange;

/* How an integer stands for a point on the calendar.  Core compares any of these with any other. */
typedef enum HwcCalendar
{
	HWC_CALENDAR_NONE,
	HWC_CALENDAR_DAYS,
	HWC_CALENDAR_LOCAL_TIME, /* microseconds, in no particular time zone */
	HWC_CALENDAR_UTC		 /* microseconds */
} HwcCalendar;

typedef struct HwcType
{
	Oid oid;
	HwcKind kind;
	bool is_text; /* so it has a character set, and a collation decides its comparisons */
	HwcCalendar calendar;

	/* Core's functions.  Those that are left out, or that the type lacks, are InvalidOid. */
	Oid comparisons[HWC_NUM_COMPARISONS];
	Oid mixed_equalities[2]; /* with a type of the same kind and another length on the right */
	Oid bytewise_less;		 /* for text: < and > that ignore the collation */
	Oid bytewise_greater;
	Oid smaller; /* the transition functions of min() and max() */
	Oid larger;

	HwcEncoding encoding;
	HwcValidRange valid; /* checked in what another server sends */
	Oid fits_in[2];		 /* other types of which each of its values is one too, bit for bit */
} HwcType;

/* All descriptors.  The last is for every other type, and has InvalidOid. */
extern const HwcType hwc_types[];

/* The descriptor of a base type. */
extern const HwcType *hwc_type(Oid oid);

/*
 * How values can be hashed and compared in place of this equality function.  Integers of either
 * sign are HWC_KIND_SIGNED here, since only their bits matter.
 */
extern HwcKind hwc_equality_kind(Oid function, Oid collation);

/* Is there a hash function for values of this type that agrees with the operator? */
extern bool hwc_can_hash(Oid equality, Oid type);

/*
 * Are values with this type modifier the same in every respect if the operator calls them equal?
 * 1.0 and 1.00 are not.
 */
extern bool hwc_equal_means_same(Oid equality, Oid collation, int32 typmod);

/* What the function behind an ORDER BY's operator means. */
typedef struct HwcOrdering
{
	HwcKind kind;	 /* opaque if "collated" */
	bool descending; /* not known for a function that no descriptor names */
	bool collated;	 /* is it text under another collation than C? */
} HwcOrdering;

extern HwcOrdering hwc_ordering(Oid function, Oid collation);

/* Is this an equality between types that a B-tree keeps in the order of signed integers? */
extern bool hwc_is_integer_equality(Oid function);

/* The type whose "smaller" or "larger" this function is, or else the last descriptor. */
extern const HwcType *hwc_type_of_extreme(Oid function);

static inline bool
hwc_kind_is_integer(HwcKind kind)
{
	return kind == HWC_KIND_SIGNED || kind == HWC_KIND_UNSIGNED;
}

static inline bool
hwc_kind_is_by_value(HwcKind kind)
{
	return hwc_kind_is_integer(kind) || kind == HWC_KIND_FLOAT;
}

static inline bool
hwc_kind_is_string(HwcKind kind)
{
	return kind == HWC_KIND_BYTES || kind == HWC_KIND_PADDED;
}

/* Core gives even OIDs to those values of an enum whose OIDs are in their order. */
static inline bool
hwc_enum_is_in_order(Datum value)
{
	return value % 2 == 0;
}

/*
 * XOR with this makes an integer of either kind compare as an int64.  Sign extension does no harm:
 * it keeps unsigned values in their order.
 */
static inline int64
hwc_kind_bias(HwcKind kind)
{
	return kind == HWC_KIND_UNSIGNED ? PG_INT64_MIN : 0;
}

#endif
