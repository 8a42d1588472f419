/*
 * rows.h
 *	  Packed rows: the form in which operators keep, share and spill batches.
 *
 * A row holds no pointers, so it can be moved, written to a file or, if its layout says so,
 * mapped by another process.  It consists of
 *
 *	 a header of the caller's, such as a hash value
 *	 its own size, if rows vary in size
 *	 the fixed-length fields, and a reference to each variable-length one
 *	 one NULL bit per field
 *	 the variable-length values
 *
 * Rows are written and read a column at a time, through an array of addresses.
 *
 * A variable-length field keeps the form of its column: a reference can be a dictionary's code, or
 * hold or lead to a scaled integer.  It is read back in that form if most rows that are read
 * together have it, and flat otherwise.  So a field that is only given flat columns always gives
 * flat ones.
 */
#ifndef HWC_STORE_ROWS_ROWS_H
#define HWC_STORE_ROWS_ROWS_H

#include "kernel/bytes.h"
#include "vector/batch.h"

typedef struct HwcRowField
{
	HwcStorage type;
	uint32 offset;
	struct HwcFieldDictionary *dictionary; /* made when the first dictionary column arrives */
} HwcRowField;

typedef struct HwcRowLayout
{
	int nfields;
	HwcRowField *fields;
	bool variable;		/* does any field vary in length? */
	uint32 size_offset; /* of the row's uint32 size, if variable */
	uint32 nulls_offset;
	uint32 fixed_size; /* the whole row, unless variable */
	uint32 align;	   /* 4 or 8; divides every row's address and size */

	/* For the fields' dictionaries */
	MemoryContext context;
	Size dictionary_bytes; /* for each */
	bool shared; /* set by the owner if other processes read the rows, which then hold no codes */
} HwcRowLayout;

/* Rows that follow each other in memory. */
typedef struct HwcRun
{
	char *start;
	char *end;
} HwcRun;

/* How many rows of so many columns to unpack at once, so that their arrays stay in the cache. */
extern int hwc_rows_per_batch(int ncolumns);

/* header_size is a multiple of 4.  The layout lives in the current memory context. */
extern void hwc_layout_init(HwcRowLayout *layout, const HwcStorage *types, int nfields,
							int header_size);

/* What the fields' dictionaries take now, and the most that they ever will. */
extern Size hwc_layout_memory(const HwcRowLayout *layout);
extern Size hwc_layout_memory_limit(const HwcRowLayout *layout);

static inline uint32
hwc_row_size(const HwcRowLayout *layout, const char *row)
{
	return layout->variable ? *(const uint32 *) (row + layout->size_offset) : layout->fixed_size;
}

/* One field of one row, if it was packed from a flat column.  A by-reference value points into the
 * row. */
static inline Datum
hwc_row_value(const HwcRowLayout *layout, int field, const char *row, bool *isnull)
{
	HwcStorage type = layout->fields[field].type;
	const char *place = row + layout->fields[field].offset;

	*isnull = (row[layout->nulls_offset + field / 8] >> (field % 8)) & 1;
	if (type.by_value)
		return (Datum) hwc_load_int(place, type.length);
	return PointerGetDatum(type.length > 0 ? place : row + HWC_LOAD_AS(uint32, place));
}

/* sizes[i] becomes the packed size of row selection[i] of the columns. */
extern void hwc_rows_measure(const HwcRowLayout *layout, const HwcColumn *columns,
							 const HwcRowNumber *selection, int n, uint32 *sizes);

/*
 * Packs row selection[i] of the columns at rows[i].  The header is left alone.  No other batch may
 * have been measured or packed since these rows were measured.
 */
extern void hwc_rows_encode(const HwcRowLayout *layout, const HwcColumn *columns,
							const HwcRowNumber *selection, int n, char *const *rows);

/* One field of n rows.  By-reference values point into the rows. */
extern HwcColumn hwc_rows_decode(const HwcRowLayout *layout, int field, char *const *rows, int n,
								 HwcScratch *scratch);

/* A row whose fields are all NULL, in the current memory context. */
extern char *hwc_row_of_nulls(const HwcRowLayout *layout);

/* Takes a batch's worth of rows off the front of a run; returns how many. */
extern int hwc_run_take(const HwcRowLayout *layout, HwcRun *run, char **rows);

#endif
