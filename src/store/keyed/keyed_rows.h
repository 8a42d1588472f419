/*
 * keyed_rows.h
 *	  Any number of rows, sorted by their keys so that those of one key can be read in order.
 *
 * The calls come in this order: start, add..., finish, and then any number of searches.  Rows
 * beyond the memory limit go to disk, where a search reads one small block.
 */
#ifndef HWC_STORE_KEYED_KEYED_ROWS_H
#define HWC_STORE_KEYED_KEYED_ROWS_H

#include "store/sort/key.h"
#include "vector/keys.h"

typedef struct HwcKeyedRows HwcKeyedRows;

typedef struct HwcKeyedSpec
{
	int ncolumns;
	const HwcStorage *types;

	/* Of kinds that hwc_keyed_rows_accept().  There may be none. */
	int nkeys;
	HwcKey *keys;
	const HwcStorage *key_types;

	/* The order among a key's rows.  Those that tie keep the order of their arrival. */
	int norder;
	const HwcSortClause *order;
	bool reverses_ties;

	bool has_ranges;	/* do searches bound the first ordering column, a signed integer? */
	int64 rows_per_key; /* no search reads more; or 0 */
} HwcKeyedSpec;

/* The keys of some rows or searches. */
typedef struct HwcKeyedBatch
{
	const HwcColumn *keys; /* flat */
	const uint64 *codes;
	bool codes_decide; /* do equal codes prove equal keys? */
} HwcKeyedBatch;

/* Both ends are included. */
typedef struct HwcKeyedRange
{
	int64 low;
	int64 high;
} HwcKeyedRange;

#define HWC_WHOLE_RANGE ((HwcKeyedRange){.low = PG_INT64_MIN, .high = PG_INT64_MAX})

typedef struct HwcKeyedReport
{
	int64 rows;
	Size peak_memory;
	int64 disk_bytes;
	bool is_on_disk; /* then a row is valid only until the next is asked for */
} HwcKeyedReport;

static inline bool
hwc_keyed_rows_accept(HwcKind kind)
{
	return kind != HWC_KIND_OPAQUE && kind != HWC_KIND_FLOAT;
}

/* It lives in the current memory context, and keeps the spec's arrays. */
extern HwcKeyedRows *hwc_keyed_rows_create(const HwcKeyedSpec *spec, Size memory);

/* The result lives in "scratch". */
extern HwcKeyedBatch hwc_keyed_batch(const HwcKeyedRows *rows, const HwcColumn *keys, int n,
									 HwcScratch *scratch);

/* Drops all rows. */
extern void hwc_keyed_rows_start(HwcKeyedRows *rows);

/* Copies the selected rows that a search can find.  The first ordering column must be flat. */
extern void hwc_keyed_rows_add(HwcKeyedRows *rows, const HwcKeyedBatch *keys,
							   const HwcColumn *columns, const HwcRowNumber *selection, int n);
extern void hwc_keyed_rows_finish(HwcKeyedRows *rows);

/* Starts a search for one row of "keys", which must stay valid.  A NULL finds nothing. */
extern void hwc_keyed_rows_seek(HwcKeyedRows *rows, const HwcKeyedBatch *keys, int row,
								HwcKeyedRange range);

/* The search's next row, or NULL.  The first fields of its layout are the columns. */
extern char *hwc_keyed_rows_next(HwcKeyedRows *rows);
extern const HwcRowLayout *hwc_keyed_rows_layout(const HwcKeyedRows *rows);

/* A row that outlives the search, by being copied into "scratch" if it has to be. */
extern char *hwc_keyed_rows_hold(const HwcKeyedRows *rows, char *row, HwcScratch *scratch);

extern HwcKeyedReport hwc_keyed_rows_report(const HwcKeyedRows *rows);

/* Frees the rows and closes the temporary files. */
extern void hwc_keyed_rows_release(HwcKeyedRows *rows);

#endif
