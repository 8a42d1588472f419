/*
 * group_map.c
 *	  An array of groups, indexed by the keys of a row taken together as one number.
 *
 * Each key is a digit of that number: its dictionary code, or its distance from a base.  Equal
 * numbers prove equal keys, but not the reverse.  If there is a cell for every number, the map is
 * "dense".  Otherwise numbers are hashed to cells, and a cell holds the latest one that led to it.
 * That pays only for keys which the table would take longer to hash and compare than an integer.
 *
 * The digits hold until a batch brings another dictionary or a value outside their range.  They are
 * then laid out anew, and the cells are emptied.  If that happens too often, or few rows are found,
 * the map pauses, each time for longer.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "kernel/arith.h"
#include "kernel/group.h"
#include "kernel/hash.h"
#include "machine/phase.h"
#include "store/hash/group_map.h"

/* Emptying so many cells takes about as long as the map saves on one row. */
#define CELLS_PER_ROW 16

/* A dense map may have the larger of these.  One that is emptier than that wastes the cache. */
#define CELLS_PER_GROUP 32
#define ALWAYS_DENSE_CELLS 65536

#define MAX_HASHED_BITS 14
#define MAX_NUMBER_BITS 63

/* So few rows are not worth a map. */
#define MIN_ROWS 64

/* A hashed map is judged after every so many rows. */
#define REVIEW_ROWS 16384
#define MAX_PAUSE_ROWS 262144

/* A map that has failed three times gives its integers this many more bits than they need. */
#define PAUSE_BEFORE_WIDENING (7 * HWC_BATCH_ROWS)
#define MAX_SPARE_BITS 20

typedef enum DigitForm
{
	DIGIT_NONE, /* the column cannot be a digit */
	DIGIT_NULL, /* all its rows are NULL, as in a grouping set without this key */
	DIGIT_VALUE,
	DIGIT_DECIMAL,
	DIGIT_CODE
} DigitForm;

typedef struct Digit
{
	DigitForm form;
	uint64 source; /* the dictionary's id, or the scale */
	int128 base;
	bool has_null_bit;
	HwcDigitPlace place;
} Digit;

struct HwcGroupMap
{
	const HwcGroupTable *table;
	const HwcStorage *types;
	HwcBuffer *memory;
	uint64 rows_offered;

	/* Valid while there are cells */
	int number_bits;
	int cell_bits;
	uint32 *cells;		 /* a group, or HWC_NO_GROUP */
	uint64 *tags;		 /* the number in each cell; NULL if the map is dense */
	bool is_short_lived; /* has a dictionary been replaced? */

	/* Since the map was last judged */
	uint64 rows;
	uint64 strangers;

	int64 pause; /* rows still to be declined */
	int64 next_pause;
	Digit digits[FLEXIBLE_ARRAY_MEMBER];
};

HwcGroupMap *
hwc_group_map_create(const HwcGroupTable *table, const HwcStorage *types)
{
	HwcGroupMap *map = palloc0(offsetof(HwcGroupMap, digits) + sizeof(Digit) * table->nkeys);

	map->table = table;
	map->types = types;
	map->memory = hwc_buffer_create();
	return map;
}

static void
drop_cells(HwcGroupMap *map)
{
	hwc_buffer_release(map->memory);
	map->cells = NULL;
}

void
hwc_group_map_reset(HwcGroupMap *map)
{
	drop_cells(map);
	map->rows_offered = 0;
	map->pause = map->next_pause = 0;
}

Size
hwc_group_map_memory(const HwcGroupMap *map)
{
	return map->memory->size;
}

static Digit
digit_of(const HwcColumn *column, int n, HwcStorage type)
{
	if (column->dictionary)
		return (Digit){.form = DIGIT_CODE, .source = column->dictionary->id};
	if (column->decimals && column->decimals->narrow)
		return (Digit){.form = DIGIT_DECIMAL, .source = column->decimals->scale};
	if (type.by_value)
		return (Digit){.form = DIGIT_VALUE};
	if (column->nulls && memchr(column->nulls, false, n) == NULL)
		return (Digit){.form = DIGIT_NULL};
	return (Digit){.form = DIGIT_NONE};
}

static const int64 *
integers_of(const HwcColumn *column, const Digit *digit)
{
	return digit->form == DIGIT_DECIMAL ? column->decimals->narrow : (const int64 *) column->values;
}

/* False if the rows do not fit the digits as they are laid out. */
static bool
compute_numbers(const HwcGroupMap *map, const HwcColumn *columns, const Digit *wanted, int n,
				uint64 *numbers)
{
	memset(numbers, 0, sizeof(uint64) * n);
	for (int k = 0; k < map->table->nkeys; k++)
	{
		const HwcColumn *column = &columns[k];
		const Digit *digit = &map->digits[k];

		if (digit->form != wanted[k].form || digit->source != wanted[k].source)
			return false;
		if (digit->form == DIGIT_NULL)
			continue;
		if (column->nulls && !digit->has_null_bit)
			return false;
		if (digit->form == DIGIT_CODE)
		{
			if (column->dictionary->count > 1 << digit->place.bits)
				return false;
			hwc_place_codes(column->codes, column->nulls, n, digit->place, numbers);
		}
		else if (!hwc_place_integers(integers_of(column, digit), column->nulls, n,
									 (uint64) digit->base, digit->place, numbers))
			return false;
	}
	return true;
}

/* Centres the digit's range on the column's values and on the range of the "old" digit, if any. */
static void
cover_integers(Digit *digit, const Digit *old, const HwcColumn *column, int n)
{
	const int64 *values = integers_of(column, digit);
	int64 min = PG_INT64_MAX;
	int64 max = PG_INT64_MIN;
	int128 low;
	int128 high;

	if (column->nulls == NULL)
		hwc_extend_range(values, n, &min, &max);
	for (int i = 0; column->nulls && i < n; i++)
		if (!column->nulls[i])
		{
			min = Min(min, values[i]);
			max = Max(max, values[i]);
		}
	low = old ? Min(min, old->base) : Min(min, max);
	high = old ? Max(max, old->base + ((int128) 1 << old->place.bits) - 1) : max;

	while ((high - low) >> digit->place.bits != 0)
		digit->place.bits++;
	digit->base = low - (((int128) 1 << digit->place.bits) - 1 - (high - low)) / 2;
}

/* Makes digits of the "wanted" forms that hold these rows, and if possible the earlier ones. */
static void
lay_out_digits(HwcGroupMap *map, const HwcColumn *columns, const Digit *wanted, int n)
{
	map->number_bits = 0;
	map->is_short_lived = false;
	for (int k = 0; k < map->table->nkeys; k++)
	{
		Digit digit = wanted[k];
		const Digit *old = map->cells && map->digits[k].form == digit.form ? &map->digits[k] : NULL;
		bool same_source = old && old->source == digit.source;

		if (digit.form == DIGIT_CODE)
			digit.place.bits = (int) pg_ceil_log2_32(columns[k].dictionary->count);
		else if (digit.form != DIGIT_NULL)
			cover_integers(&digit, same_source ? old : NULL, &columns[k], n);
		digit.has_null_bit =
			digit.form != DIGIT_NULL && (columns[k].nulls != NULL || (old && old->has_null_bit));
		digit.place.shift = map->number_bits;
		map->number_bits += digit.place.bits + digit.has_null_bit;
		map->is_short_lived |= old && !same_source;
		map->digits[k] = digit;
	}
}

static bool
has_costly_key(const HwcGroupMap *map)
{
	for (int k = 0; k < map->table->nkeys; k++)
		if (map->digits[k].form != DIGIT_NULL && !hwc_kind_is_by_value(map->table->keys[k].kind))
			return true;
	return false;
}

/*
 * A key that keeps rising, such as the hour of a chart, leaves any range that fits it closely.  A
 * hashed map can give it a far wider one for nothing.
 */
static void
widen_digits(HwcGroupMap *map)
{
	int nkeys = map->table->nkeys;
	int spare = Min((MAX_NUMBER_BITS - map->number_bits) / nkeys, MAX_SPARE_BITS);

	map->number_bits = 0;
	for (Digit *digit = map->digits; digit < map->digits + nkeys; digit++)
	{
		if (digit->form == DIGIT_VALUE || digit->form == DIGIT_DECIMAL)
		{
			digit->base -= ((((int128) 1 << spare) - 1) << digit->place.bits) / 2;
			digit->place.bits += spare;
		}
		digit->place.shift = map->number_bits;
		map->number_bits += digit->place.bits + digit->has_null_bit;
	}
}

/* The number of bits that choose a cell, or -1 if no map suits the digits. */
static int
choose_cell_bits(const HwcGroupMap *map, Size most_bytes)
{
	uint64 repaid = CELLS_PER_ROW * map->rows_offered;
	uint64 filled = map->is_short_lived ? 0 : (uint64) CELLS_PER_GROUP * map->table->ngroups;
	uint64 dense = Min(Min(repaid, Max(filled, ALWAYS_DENSE_CELLS)), most_bytes / sizeof(uint32));
	uint64 hashed = Min(dense, most_bytes / (sizeof(uint32) + sizeof(uint64)));

	if (map->number_bits > MAX_NUMBER_BITS)
		return -1;
	if (UINT64CONST(1) << map->number_bits <= dense)
		return map->number_bits;
	if (hashed < MIN_ROWS || !has_costly_key(map))
		return -1;
	return Min(pg_leftmost_one_pos64(hashed), MAX_HASHED_BITS);
}

static void
make_cells(HwcGroupMap *map, int bits)
{
	Size count = (Size) 1 << bits;
	Size tag_bytes = bits < map->number_bits ? sizeof(uint64) * count : 0;
	Size size = tag_bytes + sizeof(uint32) * count;

	if (size != map->memory->size)
		hwc_buffer_release(map->memory);
	hwc_buffer_reserve(map->memory, size);
	hwc_buffer_touch(map->memory, size, 0);

	/* No number has all bits set, so an empty cell's tag matches none. */
	memset(map->memory->data, 0xFF, size);
	map->tags = tag_bytes > 0 ? (uint64 *) map->memory->data : NULL;
	map->cells = (uint32 *) (map->memory->data + tag_bytes);
	map->cell_bits = bits;
	map->rows = map->strangers = 0;
}

static void
begin_pause(HwcGroupMap *map)
{
	drop_cells(map);
	map->pause = map->next_pause;
	map->next_pause = Min(2 * map->next_pause + HWC_BATCH_ROWS, MAX_PAUSE_ROWS);
}

static bool
has_paid(const HwcGroupMap *map)
{
	return map->strangers <= map->rows * 2 / 3 && map->rows * CELLS_PER_ROW >> map->cell_bits > 0;
}

/* Lays the map out for rows that do not fit it.  False if it pauses instead. */
static bool
start_over(HwcGroupMap *map, const HwcColumn *columns, const Digit *wanted, int n, Size most_bytes)
{
	int bits = -1;

	if (map->cells == NULL || has_paid(map))
	{
		if (map->cells)
			map->next_pause /= 2;
		lay_out_digits(map, columns, wanted, n);
		if (map->cells == NULL && map->next_pause >= PAUSE_BEFORE_WIDENING &&
			map->number_bits < MAX_NUMBER_BITS && has_costly_key(map))
			widen_digits(map);
		bits = choose_cell_bits(map, most_bytes);
	}
	if (bits < 0)
		begin_pause(map);
	else
		make_cells(map, bits);
	return bits >= 0;
}

/* Enlarges a hashed map if there have been enough rows for that, and pauses one that is useless. */
static void
review_hashed_cells(HwcGroupMap *map, Size most_bytes)
{
	int bits = choose_cell_bits(map, most_bytes);

	if (bits >= 0 && bits > map->cell_bits)
		make_cells(map, bits);
	else if (!has_paid(map))
		begin_pause(map);
	map->rows = map->strangers = 0;
}

HWC_INLINE Size
cell_of(uint64 number, int cell_bits, bool is_hashed)
{
	return is_hashed ? number * HWC_MIX_A >> (64 - cell_bits) : number;
}

/*
 * Reads every row's cell.  Of the rows that find no group there, the first with each number is a
 * stranger.  It takes the cell, so that the others find its place among the strangers.
 */
HWC_INLINE void
look_up(HwcGroupMap *map, HwcMappedRows *rows, int n, bool is_hashed)
{
	uint32 *cells = map->cells;
	uint64 *tags = map->tags;
	int bits = map->cell_bits;
	uint32 all = 0;
	int nmissed = 0;
	int nstrangers = 0;

#pragma GCC unroll 4
	for (int i = 0; i < n; i++)
	{
		Size c = cell_of(rows->numbers[i], bits, is_hashed);

		all |= rows->groups[i] = cells[c] | -(uint32) (is_hashed && tags[c] != rows->numbers[i]);
	}
	for (int i = 0; all == HWC_NO_GROUP && i < n; i++)
	{
		rows->missed[nmissed] = i;
		nmissed += rows->groups[i] == HWC_NO_GROUP;
	}
	for (int m = 0; m < nmissed; m++)
	{
		int row = rows->missed[m];
		Size c = cell_of(rows->numbers[row], bits, is_hashed);
		bool is_stranger =
			(cells[c] == HWC_NO_GROUP) | (is_hashed && tags[c] != rows->numbers[row]);

		rows->groups[row] = cells[c] = is_stranger ? (uint32) nstrangers : cells[c];
		if (is_hashed)
			tags[c] = rows->numbers[row];
		rows->strangers[nstrangers] = row;
		nstrangers += is_stranger;
	}
	rows->nmissed = nmissed;
	rows->nstrangers = nstrangers;
}

bool
hwc_group_map_find(HwcGroupMap *map, const HwcColumn *columns, int n, Size most_bytes,
				   HwcMappedRows *rows)
{
	Digit wanted[HWC_MAX_GROUP_KEYS];

	map->rows_offered += n;
	if (map->cells && map->tags && map->rows >= REVIEW_ROWS)
		review_hashed_cells(map, most_bytes);
	if (map->pause > 0 || map->rows_offered < MIN_ROWS)
	{
		map->pause -= n;
		return false;
	}

	/* A flat batch, such as one of changed pages, leaves the map as it is for the next. */
	for (int k = 0; k < map->table->nkeys; k++)
		if ((wanted[k] = digit_of(&columns[k], n, map->types[k])).form == DIGIT_NONE)
			return false;

	hwc_mark_phase(HWC_PHASE_BUILD);
	while (map->cells == NULL || !compute_numbers(map, columns, wanted, n, rows->numbers))
		if (!start_over(map, columns, wanted, n, most_bytes))
			return false;
	if (map->tags)
		look_up(map, rows, n, true);
	else
		look_up(map, rows, n, false);
	map->rows += n;
	map->strangers += rows->nstrangers;
	return true;
}

void
hwc_group_map_learn(HwcGroupMap *map, HwcMappedRows *rows, const uint32 *groups)
{
	bool is_hashed = map->tags != NULL;

	/*
	 * Where several numbers have met in a cell, the last one's tag stands, and so does its group.
	 */
	for (int m = 0; m < rows->nmissed; m++)
	{
		int row = rows->missed[m];

		rows->groups[row] = groups[rows->groups[row]];
		map->cells[cell_of(rows->numbers[row], map->cell_bits, is_hashed)] = rows->groups[row];
	}
}
