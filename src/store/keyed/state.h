/*
 * state.h
 *	  What the files that fill and search an HwcKeyedRows share.
 *
 * Each packed row starts with its keys' code and, if searches have ranges, its "rank": the first
 * ordering column as an integer that ascends.  Rows are sorted by that position.  The "window"
 * holds all of them, or else one block from the disk.
 */
#ifndef HWC_STORE_KEYED_STATE_H
#define HWC_STORE_KEYED_STATE_H

#include "store/keyed/keyed_rows.h"
#include "store/sort/sorter.h"
#include "store/spill/stream.h"

typedef struct HwcKeyedPosition
{
	int64 code;
	int64 rank;
} HwcKeyedPosition;

typedef struct HwcKeyedBlock
{
	HwcKeyedPosition last;
	HwcStreamPlace place;
	Size size;
} HwcKeyedBlock;

typedef struct HwcKeyedWindow
{
	char *bytes;
	Size size;
	Size capacity;
	uint32 *offsets; /* of the rows */
	int nrows;
	int max_rows;
} HwcKeyedWindow;

struct HwcKeyedRows
{
	HwcKeyedSpec spec;
	MemoryContext context;
	Size memory;
	int nstored_keys; /* follow the columns; none if a code is the key itself */
	HwcRowLayout layout;
	bool orders_by_integer;
	int64 rank_flip; /* all ones if that order descends */
	HwcKeyedReport report;

	/* While rows are added.  The sorter's columns are the fields, the code and the arrival. */
	HwcSorter *sorter;
	HwcColumn *sorted_columns;
	int64 arrived;
	Size arrived_bytes;
	HwcScratch scratch;

	HwcKeyedWindow window;
	HwcSpillFile *file;
	HwcStream stream;
	HwcKeyedBlock *blocks;
	int nblocks;
	int max_blocks;
	int loaded_block; /* or -1 */

	/* The current search */
	const HwcKeyedBatch *sought;
	int sought_row;
	HwcKeyedPosition last_sought;
	int next_row; /* in the window; -1 once the search has ended */
};

static inline HwcKeyedPosition
hwc_keyed_position(const char *row, bool has_ranges)
{
	return (HwcKeyedPosition){.code = HWC_LOAD_AS(int64, row),
							  .rank = has_ranges ? HWC_LOAD_AS(int64, row + sizeof(int64)) : 0};
}

#endif
