/*
 * policy.c
 *	  Decides which columns of a range a scan puts into the cache.
 *
 * A column is filled once it has been scanned before, and only where the scan needs it in many
 * pages.  Others are filled along with those if that is cheap.  A statement spends on filling no
 * more than its scans gain on core's, so costly columns take a few scans.  Both amounts come from
 * counts and not from a clock, so the same queries always fill the same.  If even one range costs
 * more than that, it waits until earlier scans have gained as much together.
 *
 * A range with stale pages is made again as a whole.  That is done at once where the changes have
 * stopped, and otherwise about as often as reading those pages from the heap has cost as much.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "common/pg_prng.h"
#include "utils/lsyscache.h"

#include "cache/arena.h"
#include "cache/state.h"

/* What a scan in batches gains on core's for each row, attribute that it passes, and value */
#define GAINED_ROW_NS 10.0
#define GAINED_ATTRIBUTE_NS 3.0
#define GAINED_VALUE_NS 5.0
#define GAINED_VALUE_IN_ROWS_NS 2.0
#define GAINED_NUMERIC_NS 15.0

/* The least that a parent gains for each row by taking it in a batch */
#define GAINED_PARENT_NS 8.0

/* It also overlaps the cache misses of a page's tuples, and a cached page has none. */
#define GAINED_PAGE_NS 800.0
#define GAINED_MISS_NS 25.0
#define GAINED_CACHED_PAGE_NS 1000.0

/* It loses this for each row of a page that needs the tuple check. */
#define LOST_CHECK_NS 15.0

/* What filling takes for each value, and for each of its bytes if it is passed by reference */
#define FILL_INTEGER_NS 3.0
#define FILL_NUMERIC_NS 8.0
#define FILL_REFERENCE_NS 25.0
#define FILL_BYTE_NS 1.0
#define FILL_PIECE_NS 40000.0

/* Fetching an expression's argument, for a row that the query does not need */
#define FILL_ARGUMENT_NS 30.0

/* Filling also finds the digest of each page, which takes this long for it and each row. */
#define FILL_PAGE_NS 400.0
#define FILL_DIGEST_NS 7.5

/* A scan's first range also faults in its builders' memory: the values, and more for each row. */
#define FRESH_BYTE_NS 0.7
#define TOUCHED_ROW_BYTES 9

/* The size of an expression's result, until some have been computed */
#define GUESSED_RESULT_BYTES 24

/* An expression takes longer than its estimate in proportion as its argument is wider than this. */
#define USUAL_ARGUMENT_BYTES 64.0

/* What a cached column saves for each page that need not be read for it, and for each value */
#define SAVED_PAGE_NS 600.0
#define SAVED_VALUE_NS 4.0

/* A quiet range is made again if this share of it is stale, or else a few of them in each scan. */
#define STALE_SHARE 0.125
#define MIN_REPAIRS 8
#define REPAIRED_SHARE 0.0625

/* Making a range again takes as long as reading it from the heap so many times. */
#define REFILL_COST 2

/* Only a scan that has come this far is likely to go on, if its consumer may stop. */
#define LAZY_PAGES (4 * HWC_RANGE_PAGES)

#define foreach_column(column, reader)                                                             \
	for (HwcCacheColumn *column = (reader)->columns;                                               \
		 column < (reader)->columns + (reader)->ncolumns; (column)++)

/* What the scans of a statement have gained and not spent.  Small partitions need to pool that. */
static struct
{
	TimestampTz statement;
	double ns;
} balance;

static bool
is_numeric(const HwcCacheColumn *column)
{
	return hwc_type(column->type)->kind == HWC_KIND_NUMERIC;
}

/* A look-up in a jsonb does not go through all of it, so its width counts as 0. */
static int
argument_width(Relation table, const HwcDerivedColumn *derived)
{
	if (TupleDescAttr(RelationGetDescr(table), derived->source)->atttypid == JSONBOID)
		return 0;
	return get_attavgwidth(RelationGetRelid(table), (AttrNumber) (derived->source + 1));
}

void
hwc_policy_init(HwcCacheReader *reader)
{
	Relation table = reader->request.table;

	reader->history = hwc_history_of(reader->keys[HWC_HELD_PROOFS]);
	foreach_column(column, reader)
	{
		column->history = hwc_history_of(reader->keys[column->held]);
		column->row_bytes = column->history.row_bytes;
		if (column->derived)
			column->stated_width = argument_width(table, column->derived);
		else if (column->row_bytes == 0 && column->storage.length < 0)
			column->stated_width =
				get_attavgwidth(RelationGetRelid(table), (AttrNumber) (column->position + 1));
	}
}

double
hwc_policy_rows_per_page(const HwcCacheReader *reader)
{
	Form_pg_class table = reader->request.table->rd_rel;

	if (reader->pages > 0)
		return reader->rows / reader->pages;
	return table->relpages > 0 && table->reltuples > 0 ? table->reltuples / (double) table->relpages
													   : MaxHeapTuplesPerPage / 4.0;
}

/* An equal part of what the columns of fixed length leave of a row. */
static double
unstated_width(const HwcCacheReader *reader)
{
	TupleDesc desc = RelationGetDescr(reader->request.table);
	double left =
		BLCKSZ / Max(hwc_policy_rows_per_page(reader), 1) - MAXALIGN(SizeofHeapTupleHeader);
	int sharers = 0;

	for (int a = 0; a < desc->natts; a++)
		if (TupleDescAttr(desc, a)->attlen > 0)
			left -= TupleDescAttr(desc, a)->attlen;
		else
			sharers++;
	return Max(left / sharers, 1);
}

/* The bytes that a row takes in the cache, or is expected to. */
static double
row_bytes(const HwcCacheReader *reader, const HwcCacheColumn *column)
{
	if (column->row_bytes > 0)
		return column->row_bytes;
	if (column->storage.length > 0)
		return column->storage.by_value ? column->storage.length / 2.0 : column->storage.length;
	if (is_numeric(column))
		return 3;
	if (column->derived)
		return Max(column->stated_width, GUESSED_RESULT_BYTES);
	return column->stated_width > 0 ? column->stated_width : unstated_width(reader);
}

/* The bytes that a column, or for NULL the proofs, take for each of the table's pages. */
static double
page_bytes(const HwcCacheReader *reader, const HwcCacheColumn *column)
{
	double pages = Min(Max(reader->table_pages, 1), HWC_RANGE_PAGES);
	double piece = sizeof(HwcPageProof) * pages;

	/* The number of rows may be a guess that is far too high for their size. */
	if (column)
		piece = sizeof(HwcColumnPages) +
				Min(row_bytes(reader, column) * hwc_policy_rows_per_page(reader), BLCKSZ) * pages;

	return (double) hwc_arena_footprint(sizeof(HwcPiece) + (Size) piece) / pages;
}

static double
computing_ns(const HwcCacheColumn *column)
{
	if (column == NULL || column->derived == NULL)
		return 0;
	return column->derived->row_ns * Max(column->stated_width / USUAL_ARGUMENT_BYTES, 1);
}

static double
saved_ns(const HwcCacheColumn *column, HwcColumnUse use)
{
	return SAVED_PAGE_NS * use.pages + (SAVED_VALUE_NS + computing_ns(column)) * use.rows;
}

/* The share of the rows so far whose value the scan has needed. */
static double
needed_share(const HwcCacheReader *reader, const HwcCacheColumn *column)
{
	return reader->rows > 0 ? column->used.rows / reader->rows : 1;
}

/* What a column, or for NULL the proofs, would have saved lately for each of the table's pages. */
static double
recent_saving(const HwcCacheReader *reader, const HwcCacheColumn *column)
{
	double scans = column ? column->history.recent_scans : reader->history.recent_scans;
	HwcColumnUse whole = {.pages = 1, .rows = column ? hwc_policy_rows_per_page(reader) : 0};

	if (reader->request.fills_all)
		return Max(scans, 1) * saved_ns(column, whole);
	return scans * (column && reader->pages > 0 ? saved_ns(column, column->used) / reader->pages
												: saved_ns(column, whole));
}

/* Dense columns are of use only together, so they have one worth, and their proofs have it too. */
double
hwc_policy_worth(const HwcCacheReader *reader, const HwcCacheColumn *sparse)
{
	double saving = 0;
	double bytes = 0;

	if (sparse && !sparse->is_dense)
		return recent_saving(reader, sparse) / page_bytes(reader, sparse);
	foreach_column(column, reader)
		if (column->is_dense)
		{
			saving += recent_saving(reader, column);
			bytes += page_bytes(reader, column);
		}
	return bytes > 0 ? saving / bytes : recent_saving(reader, NULL) / page_bytes(reader, NULL);
}

/* An expression's results count only for the rows that the query does not need anyway. */
static double
fill_ns(const HwcCacheReader *reader, const HwcCacheColumn *column)
{
	double bytes = row_bytes(reader, column);
	double row_ns = column->storage.by_value ? FILL_INTEGER_NS
					: is_numeric(column)	 ? FILL_NUMERIC_NS
											 : FILL_REFERENCE_NS + FILL_BYTE_NS * bytes;

	if (column->derived)
		row_ns += (FILL_ARGUMENT_NS + computing_ns(column)) * (1 - needed_share(reader, column));
	if (column->builder == NULL)
		row_ns += FRESH_BYTE_NS * (TOUCHED_ROW_BYTES + bytes);
	return FILL_PIECE_NS + row_ns * hwc_policy_rows_per_page(reader) * reader->check.npages;
}

/* The proofs of a page that is not all-visible take a second pass over its tuples. */
static double
proving_ns(const HwcCacheReader *reader)
{
	int passes = 0;

	for (int p = 0; p < reader->check.npages; p++)
		passes += reader->check.bits[p] ? 1 : 2;
	return FILL_PIECE_NS + FILL_PAGE_NS * reader->check.npages +
		   FILL_DIGEST_NS * hwc_policy_rows_per_page(reader) * passes;
}

/* What the scan has gained on core's for each row so far. */
static double
gained_row_ns(const HwcCacheReader *reader)
{
	double value_ns = reader->request.feeds_batches ? GAINED_VALUE_NS : GAINED_VALUE_IN_ROWS_NS;
	double rows = Max(hwc_policy_rows_per_page(reader), 1);
	double cached_share = reader->served_pages / Max(reader->pages, 1);
	double examined_share = reader->examined_pages / Max(reader->pages, 1);
	double values_ns = 0;
	double attributes = 0;

	/* Core passes all attributes up to the last that it needs of a row. */
	foreach_column(column, reader)
	{
		double share = needed_share(reader, column);
		int attribute = column->derived ? column->derived->source : column->position;

		values_ns += share * (value_ns + (column->derived ? column->derived->gained_ns : 0));
		if (reader->request.feeds_batches && is_numeric(column))
			values_ns += share * GAINED_NUMERIC_NS;
		attributes = Max(attributes, share * (attribute + 1));
	}
	if (reader->request.feeds_batches && !reader->request.has_filter)
		values_ns += GAINED_PARENT_NS;
	return GAINED_ROW_NS + Min(GAINED_PAGE_NS / rows, GAINED_MISS_NS) +
		   cached_share * GAINED_CACHED_PAGE_NS / rows + GAINED_ATTRIBUTE_NS * attributes +
		   values_ns - examined_share * LOST_CHECK_NS;
}

void
hwc_policy_credit(HwcCacheReader *reader)
{
	if (balance.statement != GetCurrentStatementStartTimestamp())
		balance.ns = 0;
	balance.statement = GetCurrentStatementStartTimestamp();
	balance.ns += gained_row_ns(reader) * (reader->rows - reader->budget.credited_rows);
	reader->budget.credited_rows = reader->rows;
}

static bool
repair_is_due(HwcCacheReader *reader, int stale_pages)
{
	double share = (double) stale_pages / reader->check.npages;
	double repairs = Max(MIN_REPAIRS, REPAIRED_SHARE * reader->table_pages / HWC_RANGE_PAGES);

	if (stale_pages == 0 || reader->request.fills_all)
		return stale_pages > 0;
	if (!hwc_range_is_busy(&reader->check) &&
		(share >= STALE_SHARE || reader->budget.repairs++ < repairs))
		return true;

	/* A busy range gets this stale only if it changes faster than repairs can follow. */
	return pg_prng_double(&pg_global_prng_state) <
		   Min(share, 1 + STALE_SHARE - share) / REFILL_COST;
}

static bool
may_fill(const HwcCacheReader *reader, const HwcCacheColumn *column)
{
	return (column->history.is_known || reader->request.fills_all) &&
		   !column->history.cannot_be_filled;
}

/* Chooses what the scan needs to read the range from the cache.  False if it cannot have that. */
static bool
choose_needed(HwcCacheReader *reader)
{
	int stale_pages = 0;
	bool repairs;

	foreach_column(column, reader)
	{
		column->is_chosen = column->pages == NULL && column->is_dense;
		if (column->is_chosen && !may_fill(reader, column))
			return false;
		stale_pages = Max(stale_pages, column->stale_pages);
	}
	repairs = repair_is_due(reader, stale_pages);
	foreach_column(column, reader)
		column->is_chosen |=
			repairs && column->stale_pages > 0 && !column->history.cannot_be_filled;
	return true;
}

/* What the statement can have spared by the end of this scan. */
static double
spare_ns(const HwcCacheReader *reader)
{
	double pages_left = Max(reader->table_pages - reader->pages, reader->end - reader->next);

	return balance.ns + gained_row_ns(reader) * hwc_policy_rows_per_page(reader) * pages_left;
}

/* A scan that stands in for an index has less to spare.  Its first range has been allowed for. */
static bool
is_within_limit(const HwcCacheReader *reader, double ns)
{
	double page_ns = reader->request.fill_page_ns;

	return page_ns == 0 || reader->budget.spent_ns == 0 ||
		   reader->budget.spent_ns + ns <= page_ns * (reader->pages + reader->check.npages);
}

/* Adds the columns that few rows need, if the range then still takes no longer than in core. */
static double
choose_cheap(HwcCacheReader *reader, double ns)
{
	double with_all = ns;

	foreach_column(column, reader)
		if (column->pages == NULL && !column->is_chosen && may_fill(reader, column))
			with_all += fill_ns(reader, column);
	if (with_all >
			gained_row_ns(reader) * hwc_policy_rows_per_page(reader) * reader->check.npages ||
		!is_within_limit(reader, with_all))
		return ns;
	foreach_column(column, reader)
		column->is_chosen |= column->pages == NULL && may_fill(reader, column);
	return with_all;
}

/* The scan pays for a range afterwards, so the rest of it must gain enough for that. */
static bool
can_afford(HwcCacheReader *reader, double ns)
{
	int waits = INT_MAX;

	if (balance.ns < 0 || !is_within_limit(reader, ns))
		return false;
	if (ns <= spare_ns(reader))
		return true;
	foreach_column(column, reader)
		if (column->is_chosen)
		{
			column->was_too_dear = true;
			waits = Min(waits, column->was_filled ? 0 : column->history.waits);
		}
	return ns <= waits * spare_ns(reader) && !hwc_range_is_busy(&reader->check);
}

bool
hwc_policy_has_room(HwcCacheReader *reader, uint64 bytes)
{
	if (!reader->budget.is_full &&
		!hwc_hold_has_room(reader->hold, bytes, hwc_policy_worth(reader, NULL)))
		reader->budget.is_full = true;
	return !reader->budget.is_full;
}

static bool
has_room(HwcCacheReader *reader, double bytes_per_page)
{
	return hwc_policy_has_room(reader, (uint64) (bytes_per_page * reader->check.npages));
}

bool
hwc_policy_choose(HwcCacheReader *reader, bool eager)
{
	bool fills_all = reader->request.fills_all;
	double ns = 0;
	double new_bytes = 0;

	if ((!eager && !fills_all && reader->pages < LAZY_PAGES) || !choose_needed(reader))
		return false;
	foreach_column(column, reader)
		if (column->is_chosen)
		{
			ns += fill_ns(reader, column);
			new_bytes += column->pages ? 0 : page_bytes(reader, column);
		}
	if (ns == 0)
		return false;
	ns += proving_ns(reader);
	hwc_policy_credit(reader);
	if ((!fills_all && !can_afford(reader, ns)) ||
		(new_bytes > 0 && !has_room(reader, new_bytes + page_bytes(reader, NULL))))
		return false;

	if (new_bytes > 0)
		ns = choose_cheap(reader, ns);
	balance.ns -= ns;
	reader->budget.spent_ns += ns;
	return true;
}

bool
hwc_policy_wants_proofs(HwcCacheReader *reader)
{
	return (reader->history.is_known || reader->request.fills_all) &&
		   has_room(reader, page_bytes(reader, NULL));
}

void
hwc_cache_reader_conclude(HwcCacheReader *reader, double share, BlockNumber table_pages)
{
	uint64 pages = (uint64) reader->served_pages;
	double all_saved_ns = SAVED_PAGE_NS * reader->served_pages;
	double all_bytes;
	ListCell *cell;

	if (!reader->has_arena)
		return;
	reader->table_pages = table_pages;
	all_bytes = page_bytes(reader, NULL);
	foreach_column(column, reader)
		all_bytes += page_bytes(reader, column);
	hwc_history_advance(share, all_bytes * table_pages);

	foreach(cell, reader->request.derived ? reader->request.derived->new_keys : NIL)
		hwc_history_add(lfirst(cell), share, 0, 0);
	foreach_column(column, reader)
	{
		hwc_history_add(reader->keys[column->held], share, page_bytes(reader, column) * table_pages,
						column->row_bytes);
		if (column->was_filled || column->was_too_dear)
			hwc_history_set_waits(reader->keys[column->held],
								  column->was_filled ? 0 : column->history.waits + 1);
		if (column->served.pages > 0)
			hwc_hold_credit(reader->hold, column->held, column->hits,
							saved_ns(column, column->served));
		all_saved_ns += saved_ns(column, column->served);
	}
	hwc_history_add(reader->keys[HWC_HELD_PROOFS], share, page_bytes(reader, NULL) * table_pages,
					0);
	if (pages > 0)
		hwc_hold_credit(reader->hold, HWC_HELD_PROOFS, pages, all_saved_ns);
}
