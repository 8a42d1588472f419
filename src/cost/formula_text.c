/*
 * formula_text.c
 *	  Writes a formula out, with its numbers rounded to about two digits.
 */
#include "postgres.h"

#include <math.h>

#include "lib/stringinfo.h"

#include "cost/formula.h"

/* What fits on an envelope: the terms that make up this share, and no more than so many. */
#define SHOWN_SHARE 0.95
#define SHOWN_TERMS 5

char *
hwc_format_count(double count)
{
	int exponent;

	if (count < 0.095)
		return psprintf("%.1g", count);
	if (count < 9.95)
		return psprintf("%.2g", count);
	if (count < 99999.5)
		return psprintf("%.0f", count);
	exponent = (int) floor(log10(count / 0.995));
	return psprintf("%.2ge%d", Max(count / pow(10, exponent), 1), exponent);
}

static char *
format_scaled(double value, const char *const *units)
{
	for (; value >= 999.5 && units[1] != NULL; units++)
		value /= 1000;
	return psprintf("%s %s", hwc_format_count(value), *units);
}

char *
hwc_format_bytes(double bytes)
{
	static const char *const units[] = {"B", "kB", "MB", "GB", "TB", NULL};

	return format_scaled(bytes, units);
}

static char *
format_duration(double ns)
{
	static const char *const units[] = {"ns", "us", "ms", "s", NULL};

	return format_scaled(ns, units);
}

static int
larger_term_first(const void *a, const void *b)
{
	double first = ((const HwcTerm *) a)->count * ((const HwcTerm *) a)->each_ns;
	double second = ((const HwcTerm *) b)->count * ((const HwcTerm *) b)->each_ns;

	return (first < second) - (first > second);
}

char *
hwc_formula_text(const HwcFormula *formula)
{
	HwcTerm terms[HWC_MAX_TERMS];
	double total = hwc_formula_ns(formula);
	double shown = 0;
	StringInfoData text;

	if (formula->nterms == 0)
		return pstrdup("no work");
	memcpy(terms, formula->terms, sizeof(HwcTerm) * formula->nterms);
	qsort(terms, formula->nterms, sizeof(HwcTerm), larger_term_first);

	initStringInfo(&text);
	for (int t = 0; t < Min(formula->nterms, SHOWN_TERMS) && shown < total * SHOWN_SHARE; t++)
	{
		const HwcTerm *term = &terms[t];

		appendStringInfoString(&text, t > 0 ? " + " : "");
		if (term->is_bytes)
			appendStringInfo(&text, "%s %s / %s GB/s", hwc_format_bytes(term->count), term->noun,
							 hwc_format_count(1 / term->each_ns));
		else
			appendStringInfo(&text, "%s %s x %s", hwc_format_count(term->count), term->noun,
							 format_duration(term->each_ns));
		shown += term->count * term->each_ns;
	}
	if (shown < total * 0.995)
		appendStringInfo(&text, " + %s other", format_duration(total - shown));
	return text.data;
}
