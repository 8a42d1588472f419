/*
 * regex.c
 *	  Kernels for regular expressions with a constant pattern, in UTF8 databases.
 *
 * Strings that lack a literal part of the pattern are ruled out first, and an automaton decides the
 * others.  It says only whether there is a match.  So for the functions that take a match apart,
 * the kernel answers for the strings without one, and core gets the rest.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"

#include "expr/functions/literal_filter.h"
#include "expr/functions/regex.h"
#include "expr/functions/regex_automaton.h"

/* The automaton is made once a pattern has met so many rows, and its literal found for so many. */
#define MIN_MATCHED_ROWS 16
#define MIN_FILTERED_ROWS 32

/* A variant says what a string without a match gives ... */
#define GIVES_FALSE 0
#define GIVES_TRUE 1
#define GIVES_ZERO 2
#define GIVES_NULL 3
#define GIVES_STRING 4
#define GIVES(variant) ((variant) &0x0F)

/* ... and has these flags. */
#define ANY_CASE 0x10
#define HAS_OPTIONS 0x20 /* as its last argument */

/* The kernel's state.  It starts over when a rescan brings another pattern. */
typedef struct Matcher
{
	MemoryContext memory; /* of the pattern and the automaton */
	text *pattern;
	int flags;
	int rows;				 /* that have come with this pattern, until there are enough */
	HwcAutomaton *automaton; /* NULL while the pattern is left to core */
} Matcher;

/*
 * Core's compiled form from its own cache, which may drop it when another pattern is compiled. NULL
 * if the pattern is invalid.  That error leaves nothing behind, so it needs no subtransaction.
 */
static const regex_t *
compile(text *pattern, int flags, Oid collation)
{
	MemoryContext caller = CurrentMemoryContext;
	uint32 holdoffs = InterruptHoldoffCount;
	const regex_t *volatile regex = NULL;

	PG_TRY();
	{
		regex = RE_compile_and_cache(pattern, flags, collation);
	}
	PG_CATCH();
	{
		if (geterrcode() != ERRCODE_INVALID_REGULAR_EXPRESSION)
			PG_RE_THROW();
		MemoryContextSwitchTo(caller);
		FlushErrorState();
		InterruptHoldoffCount = holdoffs;
	}
	PG_END_TRY();
	return regex;
}

static int
flags_of(int variant)
{
	return REG_ADVANCED | REG_NOSUB | (variant & ANY_CASE ? REG_ICASE : 0);
}

/* Only the options for case, and that for replacing all matches, are known here. */
static bool
apply_options(const HwcCall *call, int *flags)
{
	HwcText options;

	if (!hwc_constant_text(call, call->function->nargs - 1, &options))
		return false;
	for (Size at = 0; at < options.size; at++)
		if (options.data[at] == 'i')
			*flags |= REG_ICASE;
		else if (options.data[at] != 'g' || GIVES(call->variant) != GIVES_STRING)
			return false;
	return true;
}

static Matcher *
matcher_for(const HwcCall *call, HwcText pattern, int flags)
{
	MemoryContext home = call->function->flinfo->fn_mcxt;
	Matcher *matcher = *call->state;
	MemoryContext caller;
	HwcText known;

	if (matcher == NULL)
	{
		*call->state = matcher = MemoryContextAllocZero(home, sizeof(Matcher));
		matcher->memory = AllocSetContextCreate(home, "hwc regex", ALLOCSET_SMALL_SIZES);
	}
	if (matcher->pattern != NULL && matcher->flags == flags &&
		hwc_get_text(PointerGetDatum(matcher->pattern), &known) && hwc_same_text(known, pattern))
		return matcher;

	*matcher = (Matcher){.memory = matcher->memory, .flags = flags};
	MemoryContextReset(matcher->memory);
	caller = MemoryContextSwitchTo(matcher->memory);
	matcher->pattern = cstring_to_text_with_len(pattern.data, (int) pattern.size);
	MemoryContextSwitchTo(caller);
	return matcher;
}

/* The call's automaton and core's compiled form of its pattern, or NULL to decline the batch. */
static HwcAutomaton *
automaton_for(const HwcCall *call, const regex_t **regex)
{
	int flags = flags_of(call->variant);
	HwcText pattern;
	Matcher *matcher;
	bool is_due;

	if (!hwc_constant_text(call, 1, &pattern) ||
		((call->variant & HAS_OPTIONS) && !apply_options(call, &flags)))
		return NULL;
	matcher = matcher_for(call, pattern, flags);
	is_due = matcher->rows < MIN_MATCHED_ROWS && (matcher->rows += call->n) >= MIN_MATCHED_ROWS;
	if ((matcher->automaton == NULL && !is_due) ||
		(*regex = compile(matcher->pattern, flags, call->function->fncollation)) == NULL)
		return NULL;
	if (is_due)
	{
		MemoryContext caller = MemoryContextSwitchTo(matcher->memory);

		matcher->automaton = hwc_automaton_create(*regex);
		MemoryContextSwitchTo(caller);
	}
	return matcher->automaton;
}

static inline void
set_result(HwcCall *call, int row, HwcMatch match)
{
	int without = GIVES(call->variant);

	if (without <= GIVES_TRUE && match != HWC_MAY_MATCH)
		call->result->values[row] = (match == HWC_MATCH) ^ without;
	else if (match != HWC_NO_MATCH)
		hwc_leave_to_core(call, row);
	else if (without == GIVES_NULL)
		hwc_result_set_null(call, row);
	else
		call->result->values[row] = without == GIVES_STRING ? call->args[0]->values[row] : 0;
}

static bool
match(HwcCall *call)
{
	const regex_t *regex;
	HwcAutomaton *automaton = automaton_for(call, &regex);
	HwcLiteralFilter filter = {0};
	HwcText texts[HWC_BATCH_ROWS];
	HwcMatch found[HWC_BATCH_ROWS];
	HwcMatch matches[HWC_BATCH_ROWS];
	HwcRowNumber rows[HWC_BATCH_ROWS];
	int nrows = call->n;
	int n = 0;

	if (automaton == NULL)
		return false;
	if (call->n >= MIN_FILTERED_ROWS)
		filter.literal = hwc_automaton_literal(automaton, regex);

	/* Core could read the literal into the bytes of a damaged string. */
	for (int i = 0; i < nrows; i++)
	{
		matches[i] = HWC_MAY_MATCH;
		if (hwc_is_null(call->result, i) || !hwc_scanned_text(call, i, &texts[n]))
			continue;
		if (hwc_may_contain_literal(&filter, call, i, texts[n]) || !hwc_is_sound_utf8(texts[n]))
			rows[n++] = (HwcRowNumber) i;
		else
			matches[i] = HWC_NO_MATCH;
	}

	if (n > 0)
		hwc_automaton_match(automaton, regex, texts, n, found);
	for (int c = 0; c < n; c++)
		matches[rows[c]] = found[c];
	for (int i = 0; i < nrows; i++)
		if (!hwc_is_null(call->result, i))
			set_result(call, i, matches[i]);
	return true;
}

/* Is the pattern valid, and does the automaton decide every string?  Under ANY it is an array. */
static bool
is_plain_pattern(const HwcFunction *entry, Oid collation, const Const *pattern)
{
	const regex_t *regex =
		pattern->constisnull || pattern->consttype != TEXTOID
			? NULL
			: compile(DatumGetTextPP(pattern->constvalue), flags_of(entry->variant), collation);

	return regex != NULL && hwc_automaton_is_exact(regex);
}

/* Might it change from row to row, or from one rescan to the next? */
static bool
varies(Node *node, void *context)
{
	if (node == NULL)
		return false;
	return IsA(node, Var) || (IsA(node, Param) && ((Param *) node)->paramkind != PARAM_EXTERN) ||
		   expression_tree_walker(node, varies, context);
}

/* A statement's parameter or a stable expression is taken to hold a usual pattern. */
static bool
suits(const HwcFunction *entry, Oid collation, List *args)
{
	Node *pattern = lsecond(args);

	return IsA(pattern, Const) ? is_plain_pattern(entry, collation, (Const *) pattern)
							   : !varies(pattern, NULL);
}

bool
hwc_regex_is_harmless(const OpExpr *op)
{
	const HwcFunction *entry = hwc_function_lookup(op->opfuncid, op->inputcollid);

	return entry != NULL && entry->suits == suits && !(entry->variant & HAS_OPTIONS) &&
		   IsA(lsecond(op->args), Const) && suits(entry, op->inputcollid, op->args);
}

#define FLAGS (HWC_BYTEWISE | HWC_NEEDS_UTF8 | HWC_OFTEN_DECLINES)
#define TEST FLAGS, .suits = suits
#define SCREEN (FLAGS | HWC_ONLY_SCREENS)

const HwcFunction hwc_regex_functions[] = {
	{F_TEXTREGEXEQ, match, GIVES_FALSE, TEST},
	{F_TEXTREGEXNE, match, GIVES_TRUE, TEST},
	{F_TEXTICREGEXEQ, match, GIVES_FALSE | ANY_CASE, TEST},
	{F_TEXTICREGEXNE, match, GIVES_TRUE | ANY_CASE, TEST},
	{F_BPCHARREGEXEQ, match, GIVES_FALSE, TEST},
	{F_BPCHARREGEXNE, match, GIVES_TRUE, TEST},
	{F_BPCHARICREGEXEQ, match, GIVES_FALSE | ANY_CASE, TEST},
	{F_BPCHARICREGEXNE, match, GIVES_TRUE | ANY_CASE, TEST},
	{F_REGEXP_LIKE_TEXT_TEXT, match, GIVES_FALSE, TEST},
	{F_REGEXP_LIKE_TEXT_TEXT_TEXT, match, GIVES_FALSE | HAS_OPTIONS, TEST},
	{F_REGEXP_COUNT_TEXT_TEXT, match, GIVES_ZERO, SCREEN},
	{F_REGEXP_INSTR_TEXT_TEXT, match, GIVES_ZERO, SCREEN},
	{F_SUBSTRING_TEXT_TEXT, match, GIVES_NULL, SCREEN},
	{F_REGEXP_SUBSTR_TEXT_TEXT, match, GIVES_NULL, SCREEN},
	{F_REGEXP_MATCH_TEXT_TEXT, match, GIVES_NULL, SCREEN},
	{F_REGEXP_MATCH_TEXT_TEXT_TEXT, match, GIVES_NULL | HAS_OPTIONS, SCREEN},
	{F_REGEXP_REPLACE_TEXT_TEXT_TEXT, match, GIVES_STRING, SCREEN},
	{F_REGEXP_REPLACE_TEXT_TEXT_TEXT_TEXT, match, GIVES_STRING | HAS_OPTIONS, SCREEN},
	{InvalidOid},
};
