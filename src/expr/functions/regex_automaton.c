/*
 * regex_automaton.c
 *	  Turns core's compiled regular expression into a table of transitions.
 *
 * No pattern is parsed here.  Core compiles it into a nondeterministic automaton, the NFA, over
 * "colors", which are sets of characters that the pattern does not tell apart.  A string matches if
 * the NFA reaches its final state on a color for the start, the string's colors, and one for the
 * end.  Core finds the sets of NFA states anew for each string.  Here each set that is met becomes
 * a state with a row in a table, which lasts for the query, so that a byte takes one look-up.
 *
 * The NFA has only an approximation of back references, and lookaround constraints are taken to
 * hold.  With either, it can rule strings out but cannot confirm a match.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "expr/functions/regex_automaton.h"

/* It comes last because of its many short macros. */
#include "regex/regguts.h"

#define MAX_NFA_STATES 4096
#define MAX_COLORS 250

/* The states take up to an eighth of work_mem, within these bounds. */
#define LEAST_FULL_BYTES ((Size) 32 << 10)
#define MOST_FULL_BYTES ((Size) 512 << 10)
#define MAX_STATES 8192
#define FIRST_CAPACITY 16
#define BUCKETS 1024

/* Only an NFA of up to this size is searched for a literal, which takes quadratic time. */
#define MAX_SEARCHED_STATES 256
#define MAX_LITERAL_BYTES 32
#define MIN_LITERAL_BYTES 3

/* A look-up waits for the one before it, so this many strings are matched side by side. */
#define LANES 4

/* After so many bytes, a run checks whether the outcome is settled. */
#define STRIDE 8

/* A run checks for interrupts after so many strides. */
#define STRIDES_PER_CHECK 4096

/* The first states have no set, and lead only to themselves. */
enum
{
	UNKNOWN, /* what a transition leads to until it has been worked out */
	FAILED,
	MATCHED,
	FIRST_OPEN
};

/* A state is named by the offset of its row in the table. */
typedef uint16 State;

struct HwcAutomaton
{
	bool is_exact;

	/*
	 * The table has a column for each color, and a last one that stays UNKNOWN in all open states.
	 * That one is for the bytes that are not ASCII.
	 */
	uint8 columns[PG_UINT8_MAX + 1];
	int width;
	State *table;
	State start;

	int count; /* of the states */
	int capacity;
	int set_words;
	uint64 *sets; /* a bit for each NFA state; one more set follows, to work in */
	bool is_full; /* then no more transitions are worked out */

	/* A hash table of the sets, whose chains end with UNKNOWN */
	uint16 buckets[BUCKETS];
	uint16 *chain;

	bool knows_literal;
	Size literal_size;
	char literal[MAX_LITERAL_BYTES];
};

static struct guts *
guts_of(const regex_t *regex)
{
	return (struct guts *) regex->re_guts;
}

static inline State
state_named(const HwcAutomaton *automaton, int number)
{
	return (State) (number * automaton->width);
}

static inline uint64 *
set_of(const HwcAutomaton *automaton, int number)
{
	return automaton->sets + (Size) number * automaton->set_words;
}

static inline bool
set_has(const uint64 *set, int member)
{
	return set[member / 64] >> (member % 64) & 1;
}

static inline void
set_add(uint64 *set, int member)
{
	set[member / 64] |= UINT64CONST(1) << (member % 64);
}

/* Adds to "to" where the arcs of this color lead.  COLORLESS stands for lookaround constraints. */
static bool
follow_arcs(const struct guts *guts, const uint64 *from, color wanted, uint64 *to)
{
	const struct cnfa *nfa = &guts->search;
	bool is_character = wanted != COLORLESS && !(guts->cmap.cd[wanted].flags & PSEUDO);
	bool has_grown = false;

	for (int word = 0; word * 64 < nfa->nstates; word++)
		for (uint64 bits = from[word]; bits != 0; bits &= bits - 1)
			for (const struct carc *arc = nfa->states[word * 64 + pg_rightmost_one_pos64(bits)];
				 arc->co != COLORLESS; arc++)
				if (wanted == COLORLESS ? arc->co >= nfa->ncolors
										: arc->co == wanted || (arc->co == RAINBOW && is_character))
				{
					has_grown |= !set_has(to, arc->to);
					set_add(to, arc->to);
				}
	return has_grown;
}

static bool
make_room(HwcAutomaton *automaton)
{
	Size row_bytes = sizeof(State) * automaton->width;
	Size set_bytes = sizeof(uint64) * automaton->set_words;
	Size limit = Min(Max((Size) work_mem * 1024 / 8, LEAST_FULL_BYTES), MOST_FULL_BYTES);
	Size most = Min(limit / (row_bytes + set_bytes + sizeof(uint16)),
					(Size) PG_UINT16_MAX / automaton->width);
	Size capacity = Min(Min(2 * (Size) automaton->capacity, MAX_STATES), most);

	automaton->is_full = capacity <= (Size) automaton->capacity;
	if (automaton->is_full)
		return false;
	automaton->table = repalloc(automaton->table, row_bytes * capacity);
	automaton->sets = repalloc(automaton->sets, set_bytes * (capacity + 1));
	automaton->chain = repalloc(automaton->chain, sizeof(uint16) * capacity);
	automaton->capacity = (int) capacity;
	return true;
}

/* The state that follows a set on a color.  UNKNOWN if it is new, and there is no room for it. */
static State
successor(HwcAutomaton *automaton, const struct guts *guts, int number, color next)
{
	Size set_bytes = sizeof(uint64) * automaton->set_words;
	uint64 *set = memset(set_of(automaton, automaton->count), 0, set_bytes);
	uint16 *bucket;

	CHECK_FOR_INTERRUPTS();
	if (!follow_arcs(guts, set_of(automaton, number), next, set))
		return state_named(automaton, FAILED);
	while ((guts->search.flags & HASLACONS) && follow_arcs(guts, set, COLORLESS, set))
		continue;
	if (set_has(set, guts->search.post))
		return state_named(automaton, MATCHED);

	bucket =
		&automaton->buckets[hash_bytes((const unsigned char *) set, (int) set_bytes) % BUCKETS];
	for (int s = *bucket; s != UNKNOWN; s = automaton->chain[s])
		if (memcmp(set_of(automaton, s), set, set_bytes) == 0)
			return state_named(automaton, s);

	if (automaton->count == automaton->capacity && !make_room(automaton))
		return UNKNOWN;
	automaton->chain[automaton->count] = *bucket;
	*bucket = (uint16) automaton->count;
	memset(automaton->table + state_named(automaton, automaton->count), UNKNOWN,
		   sizeof(State) * automaton->width);
	return state_named(automaton, automaton->count++);
}

/* The magic number lies behind the NFA, so it would show a change in their layout. */
static bool
is_supported(const struct guts *guts)
{
	return guts->cmap.magic == CMMAGIC && guts->search.nstates <= MAX_NFA_STATES &&
		   guts->search.ncolors <= MAX_COLORS;
}

bool
hwc_automaton_is_exact(const regex_t *regex)
{
	return is_supported(guts_of(regex)) && !(regex->re_info & (REG_UBACKREF | REG_ULOOKAROUND));
}

HwcAutomaton *
hwc_automaton_create(const regex_t *regex)
{
	const struct guts *guts = guts_of(regex);
	const struct cnfa *nfa = &guts->search;
	HwcAutomaton *automaton;

	if (!is_supported(guts))
		return NULL;
	automaton = palloc(sizeof(HwcAutomaton));
	*automaton = (HwcAutomaton){.is_exact = hwc_automaton_is_exact(regex),
								.width = nfa->ncolors + 1,
								.count = FIRST_OPEN,
								.capacity = FIRST_CAPACITY,
								.set_words = (nfa->nstates + 63) / 64};
	automaton->table = palloc(sizeof(State) * automaton->width * FIRST_CAPACITY);
	automaton->sets = palloc0(sizeof(uint64) * automaton->set_words * (FIRST_CAPACITY + 1));
	automaton->chain = palloc(sizeof(uint16) * FIRST_CAPACITY);

	memset(automaton->columns, nfa->ncolors, sizeof(automaton->columns));
	for (int byte = 1; !IS_HIGHBIT_SET(byte); byte++)
		automaton->columns[byte] = (uint8) guts->cmap.locolormap[byte];
	for (int i = 0; i < FIRST_OPEN * automaton->width; i++)
		automaton->table[i] = state_named(automaton, i / automaton->width);

	/* UNKNOWN has no use for its set, so that holds the NFA's initial state. */
	set_add(set_of(automaton, UNKNOWN), nfa->pre);
	automaton->start = successor(automaton, guts, UNKNOWN, nfa->bos[1]);
	return automaton;
}

/* Spells out the single ASCII characters that are the only way on from an NFA state. */
static Size
spell_from(const struct guts *guts, const char *characters, int state, char *literal)
{
	Size size = 0;

	for (const struct carc *arc = guts->search.states[state];
		 size < MAX_LITERAL_BYTES && arc->co >= 0 && arc->co < guts->search.ncolors &&
		 arc[1].co == COLORLESS && characters[arc->co] != '\0';
		 arc = guts->search.states[arc->to])
		literal[size++] = characters[arc->co];
	return size;
}

/* Does every way from the NFA's initial state to its final one pass this state? */
static bool
is_unavoidable(const struct cnfa *nfa, int state)
{
	bool seen[MAX_SEARCHED_STATES] = {0};
	int pending[MAX_SEARCHED_STATES] = {nfa->pre};
	int npending = 1;

	seen[nfa->pre] = seen[state] = true;
	while (npending > 0)
		for (const struct carc *arc = nfa->states[pending[--npending]]; arc->co != COLORLESS; arc++)
			if (!seen[arc->to])
			{
				seen[arc->to] = true;
				pending[npending++] = arc->to;
			}
	return !seen[nfa->post];
}

static void
find_literal(HwcAutomaton *automaton, const struct guts *guts)
{
	char characters[MAX_COLORS] = {0}; /* for the colors that have just one */
	char literal[MAX_LITERAL_BYTES];

	for (int byte = 1; !IS_HIGHBIT_SET(byte); byte++)
	{
		const struct colordesc *members = &guts->cmap.cd[automaton->columns[byte]];

		if (members->nschrs == 1 && members->nuchrs == 0)
			characters[automaton->columns[byte]] = (char) byte;
	}
	for (int state = 0; state < guts->search.nstates; state++)
	{
		Size size = spell_from(guts, characters, state, literal);

		if (size >= MIN_LITERAL_BYTES && size > automaton->literal_size &&
			is_unavoidable(&guts->search, state))
			memcpy(automaton->literal, literal, automaton->literal_size = size);
	}
}

HwcText
hwc_automaton_literal(HwcAutomaton *automaton, const regex_t *regex)
{
	if (!automaton->knows_literal && guts_of(regex)->search.nstates <= MAX_SEARCHED_STATES)
		find_literal(automaton, guts_of(regex));
	automaton->knows_literal = true;
	return (HwcText){automaton->literal, automaton->literal_size};
}

static inline bool
is_open(const HwcAutomaton *automaton, unsigned state)
{
	return state >= state_named(automaton, FIRST_OPEN);
}

/* One transition from an open state, which is worked out if need be. */
static inline State
step(HwcAutomaton *automaton, const struct guts *guts, State state, color next)
{
	State result = automaton->table[state + next];

	if (unlikely(result == UNKNOWN) && !automaton->is_full)
	{
		result = successor(automaton, guts, state / automaton->width, next);
		automaton->table[state + next] = result;
	}
	return result;
}

/* Runs a string a character at a time.  UNKNOWN if it is damaged, or the table is full. */
static State
run_characters(HwcAutomaton *automaton, const regex_t *regex, HwcText text)
{
	struct guts *guts = guts_of(regex);
	const unsigned char *at = (const unsigned char *) text.data;
	const unsigned char *end = at + text.size;
	State state = automaton->start;

	if (!hwc_is_sound_utf8(text))
		return UNKNOWN;
	while (at < end && is_open(automaton, state))
	{
		pg_wchar code = *at;

		CHECK_FOR_INTERRUPTS();
		if (IS_HIGHBIT_SET(code))
			code = utf8_to_unicode(at);
		at += 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
		state = step(automaton, guts, state, GETCOLOR(&guts->cmap, code));
	}
	return state;
}

/* Runs the bytes of several strings from "at" to "end" by the table alone, or until all settle. */
static pg_attribute_always_inline void
run_bytes(const HwcAutomaton *automaton, const HwcText *texts, int lanes, Size at, Size end,
		  unsigned *states)
{
	const State *table = automaton->table;
	const uint8 *columns = automaton->columns;

	while (at < end)
	{
		unsigned highest = 0;

		if (at / STRIDE % STRIDES_PER_CHECK == STRIDES_PER_CHECK - 1)
			CHECK_FOR_INTERRUPTS();
		for (int lane = 0; lane < lanes; lane++)
			highest = Max(highest, states[lane]);
		if (!is_open(automaton, highest))
			return;
		for (Size stop = Min(at + STRIDE, end); at < stop; at++)
#pragma GCC unroll 4
			for (int lane = 0; lane < lanes; lane++)
				states[lane] = table[states[lane] + columns[(uint8) texts[lane].data[at]]];
	}
}

/* Finishes a string whose first "done" bytes have led to this state. */
static pg_attribute_always_inline HwcMatch
finish(HwcAutomaton *automaton, const regex_t *regex, const HwcText *text, Size done,
	   unsigned state)
{
	const struct guts *guts = guts_of(regex);

	run_bytes(automaton, text, 1, done, text->size, &state);
	if (state == UNKNOWN)
		state = run_characters(automaton, regex, *text);
	if (is_open(automaton, state))
		state = step(automaton, guts, state, guts->search.eos[1]);
	if (state == state_named(automaton, MATCHED))
		return automaton->is_exact ? HWC_MATCH : HWC_MAY_MATCH;
	return state == UNKNOWN ? HWC_MAY_MATCH : HWC_NO_MATCH;
}

void
hwc_automaton_match(HwcAutomaton *automaton, const regex_t *regex, const HwcText *texts, int n,
					HwcMatch *matches)
{
	int i = 0;

	/* The color of a rare character can depend on its class in the collation. */
	pg_set_regex_collation(regex->re_collation);
	for (; i + LANES <= n; i += LANES)
	{
		unsigned states[LANES];
		Size common = SIZE_MAX;

		for (int lane = 0; lane < LANES; lane++)
		{
			states[lane] = automaton->start;
			common = Min(common, texts[i + lane].size);
		}
		run_bytes(automaton, texts + i, LANES, 0, common, states);
		for (int lane = 0; lane < LANES; lane++)
			matches[i + lane] = finish(automaton, regex, &texts[i + lane], common, states[lane]);
	}
	for (; i < n; i++)
		matches[i] = finish(automaton, regex, &texts[i], 0, automaton->start);
}
