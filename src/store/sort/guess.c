/*
 * guess.c
 *	  Puts collated text nearly in order, without asking the collation.
 *
 * Most collations, on most text, compare character by character and look at case
 * and accents only if all else is equal.  So the characters of a sample are
 * collated once, and strings are radix sorted on their characters' ranks.
 *
 * That is only a guess: contractions, expansions and characters outside the sample
 * all defeat it.  The caller always follows it with a merge sort on core's
 * comparator, which alone decides the order.  A good guess leaves that sort one
 * comparison per row.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "kernel/hash.h"
#include "kernel/sort.h"
#include "store/sort/forms.h"
#include "store/sort/guess.h"
#include "store/sort/merge.h"

#define MIN_SAMPLE 64
#define MAX_SAMPLE 1024
#define ROWS_PER_SAMPLE 4

#define MAX_CHARACTERS 255
#define TABLE_SLOTS 512
#define ASCII 128

/* Each level walks its strings from the start, so the depth needs a limit. */
#define MAX_DEPTH_CHARACTERS 200

/* Abbreviations are the better way if more than one row in this many is misplaced. */
#define ROWS_PER_MISTAKE 8

#define PREFETCH_ROWS 16

/*
 * The sample's characters, each as its bytes padded with zeros.  An ASCII character's slot
 * is its code, and the others are hashed.
 */
typedef struct HwcAlphabet
{
	int encoding;
	int count;
	int rank_bits;
	uint32 characters[ASCII + TABLE_SLOTS];
	uint8 ranks[ASCII + TABLE_SLOTS]; /* from 1; characters without one are skipped */
	SortSupport support;
} HwcAlphabet;

/* Reads one character.  Returns its slot, or the empty one where it belongs. */
static inline int
next_character(const HwcAlphabet *alphabet, const char **next, const char *end, uint32 *character)
{
	int length;

	if (likely(!IS_HIGHBIT_SET(**next)))
		return (int) (*character = *(const uint8 *) (*next)++);

	length = pg_encoding_mblen(alphabet->encoding, *next);
	length = (int) Min(Min(length, end - *next), MAX_MULTIBYTE_CHAR_LEN);
	*character = 0;
	memcpy(character, *next, length);
	*next += length;
	for (uint32 probe = hwc_hash_int32(*character, 0) >> 16;; probe++)
	{
		int slot = ASCII + (int) (probe % TABLE_SLOTS);

		if (alphabet->characters[slot] == *character || alphabet->characters[slot] == 0)
			return slot;
	}
}

/* A row's text.  A toasted one counts as empty. */
static inline const char *
row_text(const HwcSortOrder *order, int key, uint64 item, const char **end, bool *isnull)
{
	const HwcSortKey *sort_key = &order->keys->keys[key];
	char *row = hwc_sort_item_row(order, item);
	Datum value = hwc_row_value(&order->keys->layout, sort_key->clause.column, row, isnull);

	if (unlikely(sort_key->form.has_encoded))
		value = hwc_sort_key_values(order->keys, sort_key, &row, 1).values[0];
	if (*isnull || hwc_is_toasted(value))
		return *end = "";
	*end = (char *) DatumGetPointer(value) + VARSIZE_ANY(DatumGetPointer(value));
	return VARDATA_ANY(DatumGetPointer(value));
}

/* Collates two texts in ascending order, each of an optional character and an optional digit. */
static int
collate(const HwcAlphabet *alphabet, uint32 a, char a_digit, uint32 b, char b_digit)
{
	uint32 characters[2] = {a, b};
	char digits[2] = {a_digit, b_digit};
	int32 texts[2][3];

	for (int i = 0; i < 2; i++)
	{
		char *bytes = memcpy(VARDATA(texts[i]), &characters[i], sizeof(uint32));
		Size length = strnlen(bytes, sizeof(uint32));

		bytes[length] = digits[i];
		SET_VARSIZE(texts[i], VARHDRSZ + length + (digits[i] != 0));
	}
	return alphabet->support->comparator(PointerGetDatum(texts[0]), PointerGetDatum(texts[1]),
										 alphabet->support);
}

static int
compare_slots(uint64 a, uint64 b, void *context)
{
	const HwcAlphabet *alphabet = context;

	return collate(alphabet, alphabet->characters[a], 0, alphabet->characters[b], 0);
}

/*
 * Sorts the characters and ranks them.  Appended digits reveal how the collation treats each.
 * A character c is ignored, and gets no rank, if "c0" < "5" < "c9".  It is a mere variant of
 * the character b before it, as in case or accent, and shares its rank, unless "b9" < "c0".
 */
static void
rank_characters(HwcAlphabet *alphabet)
{
	uint64 slots[MAX_CHARACTERS];
	uint64 spare[MAX_CHARACTERS];
	uint32 previous = 0;
	int rank = 0;
	int n = 0;

	for (int slot = 0; slot < ASCII + TABLE_SLOTS; slot++)
		if (alphabet->characters[slot] != 0)
			slots[n++] = slot;
	hwc_merge_sort(slots, n, spare, &(HwcItemOrder){.compare = compare_slots, .context = alphabet});

	for (int i = 0; i < n; i++)
	{
		uint32 character = alphabet->characters[slots[i]];

		if (collate(alphabet, character, '9', 0, '5') > 0 &&
			collate(alphabet, character, '0', 0, '5') < 0)
			continue;
		rank += previous == 0 || collate(alphabet, previous, '9', character, '0') < 0;
		alphabet->ranks[slots[i]] = rank;
		previous = character;
	}
	alphabet->rank_bits = hwc_bit_width(Max(rank, 2) - 1);
}

/* False if the sample has too many different characters. */
static bool
collect_characters(HwcAlphabet *alphabet, const HwcSortOrder *order, int key, const uint64 *sample,
				   Size n)
{
	for (Size i = 0; i < n; i++)
	{
		const char *end;
		bool isnull;
		const char *next = row_text(order, key, sample[i], &end, &isnull);

		for (int depth = 0; next < end && depth < MAX_DEPTH_CHARACTERS; depth++)
		{
			uint32 character;
			int slot = next_character(alphabet, &next, end, &character);

			alphabet->count += alphabet->characters[slot] != character;
			alphabet->characters[slot] = character;
			if (alphabet->count > MAX_CHARACTERS)
				return false;
		}
	}
	return true;
}

/* The ranks of "width" characters, after "skip" of them.  Sets "more" if others follow. */
static inline uint64
guess_word(const HwcAlphabet *alphabet, const char *next, const char *end, int skip, int width,
		   bool *more)
{
	int bits = alphabet->rank_bits;
	int taken = -skip;
	uint64 word = 0;

	while (next < end && taken < width)
	{
		uint32 character;
		int rank = alphabet->ranks[next_character(alphabet, &next, end, &character)];

		if (rank != 0 && taken++ >= 0)
			word = word << bits | (rank - 1);
	}
	*more |= next < end;
	return word << (width - Max(taken, 0)) * bits;
}

/* Radix sorts on the characters after the first "skip", and then each tied group on the next. */
static void
sort_on_guesses(HwcSortOrder *order, int key, uint64 *items, Size n, int skip)
{
	const HwcAlphabet *alphabet = order->rankings[key].alphabet;
	int width = (64 - order->row_bits) / alphabet->rank_bits;
	uint64 row_mask = hwc_sort_row_mask(order);
	uint64 flip = alphabet->support->ssup_reverse ? PG_UINT64_MAX : 0;
	uint64 null_word = alphabet->support->ssup_nulls_first ? 0 : PG_UINT64_MAX;
	bool more = false;

	for (Size i = 0; i < n; i++)
	{
		const char *end;
		bool isnull;
		const char *text = row_text(order, key, items[i], &end, &isnull);
		uint64 word = guess_word(alphabet, text, end, skip, width, &more) ^ flip;

		CHECK_FOR_INTERRUPTS();
		if (i + PREFETCH_ROWS < n)
			hwc_sort_prefetch_item(order, items[i + PREFETCH_ROWS]);
		items[i] = (isnull ? null_word : word) << order->row_bits | (items[i] & row_mask);
	}
	hwc_sort_order_radix(order, items, n);
	if (!more || skip + width >= MAX_DEPTH_CHARACTERS)
		return;

	for (Size first = 0, end; first < n; first = end)
	{
		for (end = first + 1; end < n && hwc_sort_items_tie(order, items[first], items[end]); end++)
			;
		if (end - first > 1)
			sort_on_guesses(order, key, items + first, end - first, skip + width);
	}
}

static bool
guesses_well(HwcSortOrder *order, int key, uint64 *sample, Size n)
{
	Size mistakes = 0;

	sort_on_guesses(order, key, sample, n, 0);
	for (Size i = 1; i < n; i++)
		mistakes += hwc_sort_compare_rows(order->keys, key, key + 1,
										  hwc_sort_item_row(order, sample[i - 1]),
										  hwc_sort_item_row(order, sample[i])) > 0;
	return mistakes <= n / ROWS_PER_MISTAKE;
}

bool
hwc_sort_can_guess(HwcSortOrder *order, int key)
{
	HwcSortKey *sort_key = &order->keys->keys[key];
	HwcSortRanking *ranking = &order->rankings[key];
	Size n = Min(order->count / ROWS_PER_SAMPLE, MAX_SAMPLE);
	uint64 sample[MAX_SAMPLE];

	if (ranking->alphabet != NULL || !sort_key->collated || n < MIN_SAMPLE)
		return ranking->can_guess;

	ranking->alphabet = MemoryContextAllocZero(order->scratch.owner, sizeof(HwcAlphabet));
	ranking->sampled_from = order->count;
	ranking->alphabet->encoding = GetDatabaseEncoding();
	ranking->alphabet->support = &sort_key->comparator;
	for (Size i = 0; i < n; i++)
		sample[i] = hwc_sort_items(order)[i * (order->count / n)];
	if (!collect_characters(ranking->alphabet, order, key, sample, n))
		return false;
	rank_characters(ranking->alphabet);
	ranking->can_guess = !sort_key->abbreviates || guesses_well(order, key, sample, n);
	return ranking->can_guess;
}

void
hwc_sort_guess(HwcSortOrder *order, int key, uint64 *items, Size n)
{
	sort_on_guesses(order, key, items, n, 0);
}
