/*
 * order.c
 *	  Orders rows in rounds, each on as many key bits as an item holds.
 *
 * A round reads its rows twice.  The first pass finds which bits of the next few
 * words vary among them, and the second packs those bits into the items, which
 * the radix kernel then sorts.  The first round takes all rows and usually
 * settles nearly all.  A large group that still ties gets a round of its own,
 * and small groups go to ties.c.  Every round either splits its rows or
 * passes some words, so the work is linear in the size of the keys.
 *
 * All memory belongs to the context that is current at initialisation.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "kernel/cpu.h"
#include "kernel/sort.h"
#include "kernel/sort_field.h"
#include "store/sort/order.h"

#define MAX_PARTS 16

/* A key that may not be needed at all is ranked only if that takes hardly any comparisons. */
#define ROWS_PER_CHEAP_RANK 256

#define MIN_ROUND_ROWS 32
#define FEW_RUNS 8
#define MIN_ROWS_TO_GUESS 8
#define MIN_ROWS_TO_RESAMPLE 8192
#define MAX_RANK_SLOTS ((Size) 1 << 22)
#define MAX_PREFETCH ((Size) HWC_CACHE_LINE)

/* One word of one key, and the word that places its NULLs. */
typedef struct Part
{
	HwcSortPlace place;
	bool abbreviated; /* the words are abbreviations, kept in the spare array */
	bool continues;	  /* some value has another word */
	bool has_nulls;
	bool has_values;
	HwcSortSummary summary;
} Part;

typedef struct Round
{
	uint64 *items;
	Size count;
	int room; /* bits */
	int nparts;
	Part parts[MAX_PARTS];
} Round;

void
hwc_sort_poll(void)
{
	CHECK_FOR_INTERRUPTS();
}

void
hwc_sort_order_radix(HwcSortOrder *order, uint64 *items, Size n)
{
	hwc_buffer_reserve(order->kernel_space, hwc_sort_scratch_size(n, sizeof(uint64)));
	hwc_sort_u64(items, n, order->kernel_space->data, hwc_sort_poll);
}

void
hwc_sort_order_init(HwcSortOrder *order, HwcSortKeys *keys)
{
	*order = (HwcSortOrder){.keys = keys,
							.rows = hwc_buffer_create(),
							.items = hwc_buffer_create(),
							.spare = hwc_buffer_create(),
							.kernel_space = hwc_buffer_create(),
							.max_depth = 8};
	order->ranges = palloc(sizeof(HwcSortRange) * order->max_depth);
	order->rankings = palloc0(sizeof(HwcSortRanking) * keys->count);
	hwc_scratch_init(&order->scratch);
}

Size
hwc_sort_order_row_overhead(const HwcSortKeys *keys)
{
	Size opaque = 0;

	for (int k = 0; k < keys->count; k++)
		opaque += keys->keys[k].kind == HWC_KIND_OPAQUE;
	return sizeof(uint64) + (opaque > 0 ? sizeof(uint64) : 0) +
		   opaque * 2 * HWC_RANK_SLOT_BYTES / HWC_SORT_ROWS_PER_RANK;
}

Size
hwc_sort_order_overhead(const HwcSortKeys *keys, Size count)
{
	return count * hwc_sort_order_row_overhead(keys) + hwc_sort_scratch_size(count, sizeof(uint64));
}

/* Forgets what was learnt from the previous rows, before "count" others. */
static void
forget_rankings(HwcSortOrder *order, Size count)
{
	for (int k = 0; k < order->keys->count; k++)
	{
		HwcSortRanking *ranking = &order->rankings[k];

		hwc_sort_ranks_release(&ranking->ranks);
		ranking->failed_slots = ranking->compared = 0;
		if (ranking->alphabet && count >= Min(4 * ranking->sampled_from, MIN_ROWS_TO_RESAMPLE))
		{
			pfree(ranking->alphabet);
			*ranking = (HwcSortRanking){0};
		}
	}
}

void
hwc_sort_order_release(HwcSortOrder *order)
{
	forget_rankings(order, 0);
	hwc_buffer_release(order->rows);
	hwc_buffer_release(order->items);
	hwc_buffer_release(order->spare);
	hwc_buffer_release(order->kernel_space);
	hwc_scratch_release(&order->scratch);
	order->count = order->settled = 0;
}

void
hwc_sort_order_locate(const HwcSortOrder *order, const uint64 *items, int n, char **rows)
{
	uint64 row_mask = hwc_sort_row_mask(order);
	char *base = order->rows->data;
	Size last = order->row_span - 1;

	for (int i = 0; i < n; i++)
	{
		char *row = rows[i] = base + (items[i] & row_mask) * HWC_SORT_ROW_UNIT;

		__builtin_prefetch(row);
		__builtin_prefetch(row + last);
	}
}

/* The start of each pass over a long range: the next batch of its rows. */
static int
next_rows(HwcSortOrder *order, const uint64 *items, Size remaining, char **rows)
{
	int n = (int) Min(remaining, HWC_BATCH_ROWS);

	CHECK_FOR_INTERRUPTS();
	hwc_scratch_reset(&order->scratch);
	hwc_sort_order_locate(order, items, n, rows);
	return n;
}

static HwcColumn
decode_key(HwcSortOrder *order, int key, char **rows, int n)
{
	return hwc_rows_decode(&order->keys->layout, hwc_sort_key_field(&order->keys->keys[key]), rows,
						   n, &order->scratch);
}

static uint64 *
spare_words(HwcSortOrder *order, Size n)
{
	hwc_buffer_reserve(order->spare, n * sizeof(uint64));
	return (uint64 *) order->spare->data;
}

bool
hwc_sort_order_rank(HwcSortOrder *order, int key, Size rows_per_value)
{
	HwcSortRanking *ranking = &order->rankings[key];
	Size slots = Min(2 * order->count / rows_per_value, MAX_RANK_SLOTS);
	MemoryContext caller;
	char *rows[HWC_BATCH_ROWS];
	bool fits = true;

	if (ranking->ranks.entries)
		return true;
	if (slots < 2 || (slots = pg_prevpower2_size_t(slots)) <= ranking->failed_slots)
		return false;

	caller = MemoryContextSwitchTo(order->scratch.owner);
	hwc_sort_ranks_init(&ranking->ranks, &order->keys->keys[key], slots);
	for (Size done = order->settled; done < order->count && fits; done += HWC_BATCH_ROWS)
	{
		int n = next_rows(order, hwc_sort_items(order) + done, order->count - done, rows);

		fits = hwc_sort_ranks_add(&ranking->ranks, decode_key(order, key, rows, n), n);
	}
	MemoryContextSwitchTo(caller);

	if (fits)
	{
		hwc_sort_ranks_finish(&ranking->ranks, spare_words(order, slots));
		order->ranked_values += (int64) ranking->ranks.count;
	}
	else
	{
		hwc_sort_ranks_release(&ranking->ranks);
		ranking->failed_slots = slots;
	}
	return fits;
}

bool
hwc_sort_order_words(const HwcSortOrder *order, int key, HwcColumn column, int n, Size offset,
					 uint64 *words)
{
	if (order->keys->keys[key].kind != HWC_KIND_OPAQUE)
		return hwc_sort_key_words(&order->keys->keys[key], column, n, offset, true, words);
	hwc_sort_ranks_words(&order->rankings[key].ranks, column, n, words);
	return false;
}

typedef struct Comparison
{
	HwcSortOrder *order;
	int first_key;
} Comparison;

static int
compare_items(uint64 a, uint64 b, void *context)
{
	Comparison *comparison = context;
	HwcSortOrder *order = comparison->order;

	return hwc_sort_compare_rows(order->keys, comparison->first_key, order->keys->count,
								 hwc_sort_item_row(order, a), hwc_sort_item_row(order, b));
}

static void
prefetch_item(uint64 item, void *context)
{
	hwc_sort_prefetch_item(((Comparison *) context)->order, item);
}

static bool
are_in_order(const uint64 *items, Size n, Comparison *comparison)
{
	for (Size i = 1; i < n; i++)
		if (compare_items(items[i - 1], items[i], comparison) > 0)
			return false;
	return true;
}

void
hwc_sort_order_compare(HwcSortOrder *order, uint64 *items, Size n, int key)
{
	Comparison comparison = {order, key};

	order->rankings[key].compared += n;
	order->compared_rows += (int64) n;
	if (n >= MIN_ROWS_TO_GUESS && order->keys->keys[key].collated)
	{
		/* Guessing is wasted on sorted input.  Other input usually fails this test at once. */
		if (are_in_order(items, n, &comparison))
			return;
		if (hwc_sort_can_guess(order, key))
			hwc_sort_guess(order, key, items, n);
	}
	hwc_merge_sort(items, n, spare_words(order, n),
				   &(HwcItemOrder){compare_items, &comparison, prefetch_item});
}

/* Moves past the bytes that all of a round's strings share, or past the key if that is all. */
static HwcSortPlace
skip_common_prefix(HwcSortOrder *order, const Round *round, HwcSortPlace place)
{
	const HwcSortKey *key = &order->keys->keys[place.key];
	Size mismatch = HWC_SORT_ALL_EQUAL;
	char *rows[HWC_BATCH_ROWS];
	Datum model = (Datum) 0;

	for (Size done = 0; done < round->count; done += HWC_BATCH_ROWS)
	{
		int n = next_rows(order, round->items + done, round->count - done, rows);
		HwcColumn column = decode_key(order, place.key, rows, n);

		if (column.nulls)
			return place;
		model = done == 0 ? column.values[0] : model;
		mismatch = hwc_sort_key_mismatch(key, model, column.values, n, place.offset, mismatch);
		if (mismatch < place.offset + HWC_SORT_WORD_STEP)
			return place;
	}
	return mismatch == HWC_SORT_ALL_EQUAL ? (HwcSortPlace){place.key + 1}
										  : (HwcSortPlace){place.key, mismatch};
}

static HwcSortPlace
place_after(const Part *part)
{
	if (part->continues)
		return (HwcSortPlace){part->place.key, part->place.offset + HWC_SORT_WORD_STEP};
	return (HwcSortPlace){part->place.key + 1};
}

static int
null_bits(const Part *part)
{
	return part->has_nulls && part->has_values;
}

/* Adds n rows, from the round's first-th, to what is known about a part. */
static void
survey_part(HwcSortOrder *order, Part *part, char **rows, int n, Size first)
{
	HwcColumn column = decode_key(order, part->place.key, rows, n);
	uint64 buffer[HWC_BATCH_ROWS];
	uint64 *words = buffer;

	if (part->abbreviated)
	{
		words = (uint64 *) order->spare->data + first;
		hwc_sort_key_abbreviate(&order->keys->keys[part->place.key], column, n, words);
	}
	else
		part->continues |=
			hwc_sort_order_words(order, part->place.key, column, n, part->place.offset, words);
	hwc_sort_summarise(words, column.nulls, n, &part->summary);
	part->has_nulls |= column.nulls != NULL;
	part->has_values = part->summary.min <= part->summary.max;
}

/* Appends the part that follows the round's last one, if it can be used. */
static bool
add_part(HwcSortOrder *order, Round *round)
{
	HwcSortPlace place = place_after(&round->parts[round->nparts - 1]);

	if (round->nparts == MAX_PARTS || place.key == order->keys->count ||
		round->parts[0].abbreviated)
		return false;
	if (!hwc_sort_order_has_words(order, place.key) &&
		!hwc_sort_order_rank(order, place.key, ROWS_PER_CHEAP_RANK))
		return false;
	round->parts[round->nparts++] = (Part){place, .summary = HWC_SORT_EMPTY_SUMMARY};
	return true;
}

/*
 * The first batch decides which parts might fit.  Later ones can only widen the
 * parts, so those that get pushed out need no more attention.
 */
static void
survey_round(HwcSortOrder *order, Round *round)
{
	char *rows[HWC_BATCH_ROWS];

	for (Size done = 0; done < round->count; done += HWC_BATCH_ROWS)
	{
		int n = next_rows(order, round->items + done, round->count - done, rows);
		int bits = 0;

		for (int p = 0; p < round->nparts; p++)
		{
			Part *part = &round->parts[p];
			bool continued = part->continues;

			survey_part(order, part, rows, n, done);
			bits += null_bits(part) + hwc_sort_field(&part->summary, 64).width;

			/* A string that is longer than all before it displaces the following keys. */
			if (bits >= round->room || part->continues != continued)
				round->nparts = p + 1;
			if (bits < round->room && done == 0)
				add_part(order, round);
		}
	}
}

/* Replaces the high bits of the items.  Returns the place before which equal ones tie. */
static HwcSortPlace
pack_round(HwcSortOrder *order, Round *round)
{
	static const HwcSortField null_field = {.mask = 1, .width = 1, .whole = true};
	uint64 row_mask = hwc_sort_row_mask(order);
	HwcSortField fields[MAX_PARTS];
	uint64 buffer[HWC_BATCH_ROWS];
	char *rows[HWC_BATCH_ROWS];
	int last = round->nparts - 1;
	int bits = 0;

	/* The survey left only parts that start within the room. */
	for (int p = 0; p <= last; p++)
	{
		bits += null_bits(&round->parts[p]);
		fields[p] = hwc_sort_field(&round->parts[p].summary, round->room - bits);
		bits += fields[p].width;
	}

	for (Size done = 0; done < round->count; done += HWC_BATCH_ROWS)
	{
		uint64 *items = round->items + done;
		int n = next_rows(order, items, round->count - done, rows);
		int top = order->row_bits + bits;

		for (int i = 0; i < n; i++)
			items[i] &= row_mask;
		for (int p = 0; p <= last; p++)
		{
			const Part *part = &round->parts[p];
			const uint64 *words = buffer;
			HwcColumn column;

			if (null_bits(part) + fields[p].width == 0)
				continue;
			column = decode_key(order, part->place.key, rows, n);
			if (null_bits(part))
			{
				hwc_sort_key_null_words(&order->keys->keys[part->place.key], column, n, buffer);
				hwc_sort_place_field(buffer, n, &null_field, top--, items);
			}
			if (part->abbreviated)
				words = (uint64 *) order->spare->data + done;
			else
				hwc_sort_order_words(order, part->place.key, column, n, part->place.offset, buffer);
			hwc_sort_place_field(words, n, &fields[p], top, items);
			top -= fields[p].width;
		}
	}
	return fields[last].whole ? place_after(&round->parts[last]) : round->parts[last].place;
}

/* Sorts a large group of rows that tie before "place".  Returns where ties remain. */
static HwcSortPlace
run_round(HwcSortOrder *order, uint64 *items, Size count, HwcSortPlace place)
{
	Round round = {items, count, 64 - order->row_bits, 1};
	HwcSortPlace end = {order->keys->count};
	bool abbreviated = false;

	while (place.key < end.key && hwc_sort_key_is_string(&order->keys->keys[place.key]))
	{
		int key = place.key;

		place = skip_common_prefix(order, &round, place);
		if (place.key == key)
			break;
	}
	if (place.key == end.key)
		return end;

	if (!hwc_sort_order_has_words(order, place.key) &&
		!hwc_sort_order_rank(order, place.key, HWC_SORT_ROWS_PER_RANK))
	{
		abbreviated = hwc_sort_should_abbreviate(order, place);
		if (!abbreviated)
		{
			hwc_sort_order_compare(order, items, count, place.key);
			return end;
		}
		spare_words(order, count);
	}

	round.parts[0] = (Part){place, abbreviated, abbreviated, .summary = HWC_SORT_EMPTY_SUMMARY};
	survey_round(order, &round);
	place = pack_round(order, &round);
	hwc_sort_order_radix(order, items, count);
	return place;
}

static void
push_range(HwcSortOrder *order, Size end, HwcSortPlace next)
{
	if (order->depth > 0 && order->ranges[order->depth - 1].end == end)
		order->depth--;
	if (order->depth == order->max_depth)
	{
		order->ranges = repalloc(order->ranges, sizeof(HwcSortRange) * order->max_depth * 2);
		order->max_depth *= 2;
	}
	order->ranges[order->depth++] = (HwcSortRange){end, next};
}

/* The end of the group that starts at "first", among sorted items up to "end". */
static Size
group_end(const HwcSortOrder *order, Size first, Size end)
{
	const uint64 *items = hwc_sort_items(order);
	Size inside = first;

	while (end - inside > 1)
	{
		Size middle = inside + (end - inside) / 2;

		if (hwc_sort_items_tie(order, items[first], items[middle]))
			inside = middle;
		else
			end = middle;
	}
	return end;
}

/* Settles at least one more item. */
static void
settle_more(HwcSortOrder *order)
{
	uint64 *items = hwc_sort_items(order);
	Size first = order->settled;

	/* Ties among the rows that a LIMIT drops could be costly to settle. */
	Size reach = Min(first + HWC_BATCH_ROWS, Max(order->needed, first) + MIN_ROUND_ROWS);

	while (order->settled == first)
	{
		HwcSortRange range = order->ranges[order->depth - 1];
		Size end = Min(reach, range.end);

		CHECK_FOR_INTERRUPTS();
		if (range.end == first)
			order->depth--;
		else if (range.next.key == order->keys->count)
			order->settled = range.end;
		else if (end < range.end && hwc_sort_items_tie(order, items[first], items[end]))
		{
			end = group_end(order, first, range.end);
			push_range(order, end, run_round(order, items + first, end - first, range.next));
		}
		else
		{
			while (end < range.end && hwc_sort_items_tie(order, items[end - 1], items[end]))
				end--;
			hwc_sort_break_ties(order, items + first, (int) (end - first), range.next);
			order->settled = end;
		}
	}
}

void
hwc_sort_order_begin(HwcSortOrder *order, Size count, Size bytes, Size extent)
{
	forget_rankings(order, count);
	order->count = order->needed = count;
	order->row_bits = hwc_bit_width(extent / HWC_SORT_ROW_UNIT);
	order->row_span = order->keys->layout.fixed_size;
	if (order->keys->layout.variable && count > 0)
		order->row_span = Min(bytes / count * 5 / 4, MAX_PREFETCH);
	order->settled = 0;
	order->depth = 0;
	push_range(order, count, (HwcSortPlace){0});
}

/* The high bits become the number of each row's group. */
void
hwc_sort_order_presorted(HwcSortOrder *order, int presorted)
{
	uint64 *items = hwc_sort_items(order);
	uint64 group = 0;

	if (order->row_bits + hwc_bit_width(order->count) > 64)
		return;
	for (Size i = 1; i < order->count; i++)
	{
		group +=
			hwc_sort_compare_rows(order->keys, 0, presorted, hwc_sort_item_row(order, items[i - 1]),
								  hwc_sort_item_row(order, items[i])) != 0;
		items[i] |= group << order->row_bits;
	}
	push_range(order, order->count, (HwcSortPlace){presorted});
}

void
hwc_sort_order_first_key(HwcSortOrder *order)
{
	hwc_sort_order_radix(order, hwc_sort_items(order), order->count);
	push_range(order, order->count, (HwcSortPlace){1});
}

/* Knowing the runs only helps where comparators would do the work anyway, or little of it. */
void
hwc_sort_order_runs(HwcSortOrder *order, const Size *starts, int nruns)
{
	const HwcSortKey *key = &order->keys->keys[0];
	HwcItemOrder comparator = {compare_items, &(Comparison){order, 0}};

	if (key->kind != HWC_KIND_OPAQUE || (key->collated ? nruns > FEW_RUNS : key->abbreviates) ||
		hwc_sort_order_rank(order, 0, HWC_SORT_ROWS_PER_RANK))
		return;
	for (int width = 1; width < nruns; width *= 2)
		for (int r = 0; r + width < nruns; r += 2 * width)
			hwc_merge_pair(hwc_sort_items(order) + starts[r], starts[r + width] - starts[r],
						   starts[Min(r + 2 * width, nruns)] - starts[r],
						   spare_words(order, order->count), &comparator);
	order->compared_rows += (int64) order->count;
	order->settled = order->count;
}

int
hwc_sort_order_read(HwcSortOrder *order, Size first, int limit, char **rows)
{
	int n;

	if (first >= order->count)
		return 0;
	while (order->settled <= first)
		settle_more(order);
	n = (int) Min(order->settled - first, (Size) limit);
	hwc_sort_order_locate(order, hwc_sort_items(order) + first, n, rows);
	return n;
}
