/*
 * regex_automaton.h
 *	  Tests many UTF8 strings against one regular expression.
 */
#ifndef HWC_EXPR_FUNCTIONS_REGEX_AUTOMATON_H
#define HWC_EXPR_FUNCTIONS_REGEX_AUTOMATON_H

#include "regex/regex.h"

#include "expr/functions/text.h"

typedef struct HwcAutomaton HwcAutomaton;

typedef enum HwcMatch
{
	HWC_NO_MATCH,
	HWC_MATCH,
	HWC_MAY_MATCH /* only core can tell */
} HwcMatch;

/* Would the expression's automaton confirm matches, and not only rule them out? */
extern bool hwc_automaton_is_exact(const regex_t *regex);

/*
 * An automaton in the current memory context, or NULL if the expression is too large.  It keeps no
 * pointer into core's compiled form, which each of the calls below is given again.
 */
extern HwcAutomaton *hwc_automaton_create(const regex_t *regex);

/* ASCII text that every matching string contains.  It may be empty. */
extern HwcText hwc_automaton_literal(HwcAutomaton *automaton, const regex_t *regex);

extern void hwc_automaton_match(HwcAutomaton *automaton, const regex_t *regex, const HwcText *texts,
								int n, HwcMatch *matches);

#endif
