/*
 * batch.h
 *	  The column batch that operators pass to each other.
 *
 * A batch belongs to its producer and is valid until the next one is asked for.
 * Consumers do not write to it.  Its Datums are core's, with two more rules:
 *
 * - A by-value Datum is sign-extended from its type's width, so that integers,
 *   dates and timestamps of any width can be read as int64.
 * - A varlena may be short, compressed or stored out of line, but it is never
 *   an expanded object or another pointer into memory.  Copying its bytes
 *   therefore copies the value.
 *
 * hwc_value_import() establishes both for a Datum that comes from core.
 */
#ifndef HWC_BATCH_H
#define HWC_BATCH_H

#include "compat.h"
#include "batch/scratch.h"

#define HWC_BATCH_ROWS 1024

StaticAssertDecl(sizeof(Datum) == sizeof(int64), "hwc needs a 64-bit platform");

typedef struct HwcColumn
{
	Datum *values; /* the value of a NULL is unspecified */
	bool *nulls;   /* NULL if there are none */

	/*
	 * A numeric column as integers, once someone has asked; see decimal.h.  A batch
	 * that goes to an HwcStage may have this form alone.
	 */
	struct HwcDecimals *decimals;
} HwcColumn;

/* Row numbers within a batch, in ascending order. */
typedef uint16 HwcRowNumber;

typedef struct HwcBatch
{
	int nrows; /* 1 to HWC_BATCH_ROWS */
	HwcColumn *columns;

	/*
	 * Set where fetching a column costs something, so that rows which a filter
	 * rejects are never fetched.  Makes the column valid at the selected rows.
	 * Each selection is a subset of the one before.  Only an operator's own
	 * HwcStage sees such a batch; those between operators are complete.
	 */
	void (*load)(struct HwcBatch *batch, int column, const HwcRowNumber *rows, int n);
} HwcBatch;

typedef struct HwcType
{
	int16 length; /* pg_type.typlen */
	bool by_value;
	uint8 align; /* in bytes */
} HwcType;

/* 0, 1, 2, ...: the selection of all rows.  A pointer into it selects a range. */
extern const HwcRowNumber hwc_all_rows[HWC_BATCH_ROWS];

static inline bool
hwc_rows_are_range(const HwcRowNumber *rows)
{
	return (uintptr_t) rows - (uintptr_t) hwc_all_rows < sizeof(hwc_all_rows);
}

static inline bool
hwc_is_null(const HwcColumn *column, int row)
{
	return column->nulls != NULL && column->nulls[row];
}

/* The column without its first rows, and without any decimal form. */
static inline HwcColumn
hwc_column_from(HwcColumn column, int first)
{
	return (HwcColumn){column.values + first, column.nulls ? column.nulls + first : NULL};
}

/* Does this varlena have a one-byte header, with its data right behind it? */
static inline bool
hwc_is_short(const char *varlena)
{
	return VARATT_IS_1B(varlena) && !VARATT_IS_1B_E(varlena);
}

/* Is this varlena compressed or out of line? */
static inline bool
hwc_is_toasted(Datum value)
{
	return VARATT_IS_EXTERNAL(DatumGetPointer(value)) ||
		   VARATT_IS_COMPRESSED(DatumGetPointer(value));
}

/* Is this by-reference value an expanded object, or another kind that batches do not hold? */
static inline bool
hwc_points_into_memory(Datum value, HwcType type)
{
	return type.length == -1 && unlikely(VARATT_IS_EXTERNAL(DatumGetPointer(value))) &&
		   !VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(value));
}

static inline Datum
hwc_sign_extend(Datum value, int length)
{
	int shift = 64 - 8 * length;

	return (Datum) ((int64) (value << shift) >> shift);
}

/* The bytes that a by-reference value takes. */
static inline Size
hwc_value_size(Datum value, HwcType type)
{
	if (type.length == -1)
		return VARSIZE_ANY(DatumGetPointer(value));
	return type.length > 0 ? (Size) type.length : strlen(DatumGetCString(value)) + 1;
}

extern HwcType hwc_type(Oid type);
extern int hwc_alignment(char typalign);

/* A Datum from core, under a batch's rules.  By-reference values are copied. */
extern Datum hwc_value_import(Datum value, HwcType type, HwcScratch *scratch);

/* The given rows of a column, which may repeat, as a dense column. */
extern HwcColumn hwc_column_gather(const HwcColumn *column, const HwcRowNumber *rows, int n,
								   HwcScratch *scratch);

/* A column of n equal values. */
extern HwcColumn hwc_column_repeat(Datum value, bool isnull, int n, HwcScratch *scratch);

#endif
