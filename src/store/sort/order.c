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

#include "kernel/cpu.h"
#include "kernel/sort.h"
#include "kernel/sort_field.h"
#include "store/sort/forms.h"
#include "store/sort/opaque.h"
#include "store/sort/order.h"
#include "store/sort/ties.h"

#define MAX_PARTS 16

/* Earlier keys may settle everything, so a later one is ranked only if its values are few. */
#define ROWS_PER_CHEAP_RANK 256

#define MIN_ROUND_ROWS 32
#define FEW_RUNS 8
#define MIN_ROWS_TO_RESAMPLE 8192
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
	int room; /* the high bits of an item */
	int nparts;
	Part parts[MAX_PARTS];
} Round;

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
		int n = hwc_sort_next_rows(order, round->items + done, round->count - done, rows);
		HwcColumn column = hwc_sort_decode_key(order, place.key, rows, n);

		if (column.nulls)
			return place;
		model = done == 0 ? column.values[0] : model;
		mismatch = hwc_sort_key_mismatch(key, model, column.values, n, place.offset, mismatch);
		if (mismatch < place.offset + HWC_SORT_WORD_STEP)
			return place;
	}
	return mismatch == HWC_SORT_ALL_EQUAL ? (HwcSortPlace){.key = place.key + 1}
										  : (HwcSortPlace){.key = place.key, .offset = mismatch};
}

static HwcSortPlace
place_after(const Part *part)
{
	if (part->continues)
		return (HwcSortPlace){.key = part->place.key,
							  .offset = part->place.offset + HWC_SORT_WORD_STEP};
	return (HwcSortPlace){.key = part->place.key + 1};
}

static int
null_bits(const Part *part)
{
	return part->has_nulls && part->has_values;
}

/* Adds n rows, from position "first" in the round, to what is known about a part. */
static void
survey_part(HwcSortOrder *order, Part *part, char **rows, int n, Size first)
{
	HwcColumn column = hwc_sort_decode_key(order, part->place.key, rows, n);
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
	round->parts[round->nparts++] = (Part){.place = place, .summary = HWC_SORT_EMPTY_SUMMARY};
	return true;
}

/*
 * The first pass of a round: finds how many bits of each part vary.  The first batch of rows
 * adds parts until the room is used up.  Later batches can only widen those parts, which
 * may push the last ones out for good.
 */
static void
survey_round(HwcSortOrder *order, Round *round)
{
	char *rows[HWC_BATCH_ROWS];

	for (Size done = 0; done < round->count; done += HWC_BATCH_ROWS)
	{
		int n = hwc_sort_next_rows(order, round->items + done, round->count - done, rows);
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

/* The second pass: sets the high bits.  Returns the first place that they do not cover. */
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
		int n = hwc_sort_next_rows(order, items, round->count - done, rows);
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
			column = hwc_sort_decode_key(order, part->place.key, rows, n);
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

/* Sorts a large group that agrees before "place".  Returns the first place still to compare. */
static HwcSortPlace
run_round(HwcSortOrder *order, uint64 *items, Size count, HwcSortPlace place)
{
	Round round = {.items = items, .count = count, .room = 64 - order->row_bits, .nparts = 1};
	HwcSortPlace end = {.key = order->keys->count};
	bool abbreviated = false;

	while (place.key < end.key && hwc_sort_order_has_strings(order, place.key))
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
		hwc_sort_spare_words(order, count);
	}

	round.parts[0] = (Part){.place = place,
							.abbreviated = abbreviated,
							.continues = abbreviated,
							.summary = HWC_SORT_EMPTY_SUMMARY};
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
	order->ranges[order->depth++] = (HwcSortRange){.end = end, .next = next};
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

/*
 * Settles at least one more item.
 *
 * The loop looks at the innermost range, from the first unsettled item up to a batch ahead.
 * If all those items tie, their whole group gets a round and becomes a new range.  Otherwise
 * the groups that end within that reach are small, and ties.c settles them.  So the work is
 * done just before the rows are read, and not at all for rows that never are.
 */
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
	for (int k = 0; k < order->keys->count; k++)
		order->rankings[k].by_codes = hwc_sort_key_is_coded(&order->keys->keys[k]) &&
									  hwc_sort_key_ranks_pay(&order->keys->keys[k], count);
	order->count = order->needed = count;
	order->row_bits = hwc_bit_width(extent / HWC_SORT_ROW_UNIT);
	order->row_span = order->keys->layout.fixed_size;
	if (order->keys->layout.variable && count > 0)
		order->row_span = Min(bytes / count * 5 / 4, MAX_PREFETCH);
	order->settled = 0;
	order->depth = 0;
	push_range(order, count, (HwcSortPlace){0});
}

/* Numbers the groups that agree on the presorted keys, and puts that in the high bits. */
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
	push_range(order, order->count, (HwcSortPlace){.key = presorted});
}

void
hwc_sort_order_first_key(HwcSortOrder *order)
{
	hwc_sort_order_radix(order, hwc_sort_items(order), order->count);
	push_range(order, order->count, (HwcSortPlace){.key = 1});
}

/*
 * A radix sort of all rows beats a merge, so the runs are ignored unless the first key needs
 * the comparator.  For collated text, guessing is also faster unless the runs are few.
 */
void
hwc_sort_order_runs(HwcSortOrder *order, const Size *starts, int nruns)
{
	const HwcSortKey *key = &order->keys->keys[0];

	if (key->kind != HWC_KIND_OPAQUE || (key->collated ? nruns > FEW_RUNS : key->abbreviates) ||
		hwc_sort_order_rank(order, 0, HWC_SORT_ROWS_PER_RANK))
		return;
	hwc_sort_merge_runs(order, starts, nruns);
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
