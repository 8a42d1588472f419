/*
 * key.h
 *	  Sort columns as order-preserving 64-bit words.
 *
 * A value is a sequence of words that compare, as unsigned integers, in the
 * requested direction.  Integers and floats have one word, and so have numerics, which are
 * kept as scaled integers in an extra field.  Strings have one for every seven bytes, and the
 * other kinds two.  Whether a value is NULL is a word of its own.  Values that have
 * no words are "opaque", and only core's comparator knows their order.
 */
#ifndef HWC_STORE_SORT_KEY_H
#define HWC_STORE_SORT_KEY_H

#include "utils/sortsupport.h"

#include "store/rows/rows.h"
#include "types/type.h"

/* One item of an ORDER BY clause. */
typedef struct HwcSortClause
{
	int column;
	Oid ordering_op;
	Oid collation;
	bool nulls_first;
} HwcSortClause;

/* How the rows hold a key's values; see forms.h */
typedef struct HwcSortForm
{
	bool is_shared;		 /* another key has the same column, which therefore stays flat */
	bool may_have_codes; /* set by the owner */
	bool has_overflowed; /* has its dictionary refused a value, in any sort so far? */
	bool has_encoded;	 /* has some row a code, or just a word? */
	bool has_values;	 /* has some row the value itself? */
	struct HwcSortCodes *codes;
} HwcSortForm;

typedef struct HwcSortKey
{
	HwcSortClause clause;
	HwcStorage type;
	HwcKind natural_kind;
	HwcKind kind;	/* opaque once a value has arrived that the natural kind cannot hold */
	int word_field; /* the field that words are made from */
	int scale;		/* of a decimal's integers; -1 before the first value */
	uint64 flip;	/* all ones if descending */
	bool collated;	/* text under a collation other than C */
	bool is_enum;	/* so it is opaque by nature, but has words while its OIDs are in order */
	SortSupportData comparator;
	HwcSortForm form;

	/* Core's abbreviated keys, where it has some that it trusts */
	bool abbreviates;
	uint64 abbreviation_flip;
	SortSupportData abbreviator;
} HwcSortKey;

/* The keys of one sort, and the rows that they are found in. */
typedef struct HwcSortKeys
{
	HwcRowLayout layout;
	int count;
	HwcSortKey *keys;
	HwcScratch scratch; /* for values that have to be decoded before they are compared */
} HwcSortKeys;

/* Rows get the given columns, followed by the keys' extra fields. */
extern void hwc_sort_keys_init(HwcSortKeys *keys, const HwcSortClause *clauses, int nclauses,
							   const HwcStorage *types, int ncolumns);

/* Forgets what was learnt from the values so far. */
extern void hwc_sort_keys_reset(HwcSortKeys *keys);

/*
 * Checks that n new rows have words of the key's kind, and fills in its extra
 * field.  If they do not, the caller must make the key opaque before using them.
 * The key's column may have any form, and gets the one in which it is to be packed.
 */
extern bool hwc_sort_key_admit(HwcSortKeys *keys, HwcSortKey *key, HwcColumn *fields, int n,
							   HwcScratch *scratch);

static inline int
hwc_sort_key_field(const HwcSortKey *key)
{
	return key->kind == HWC_KIND_OPAQUE ? key->clause.column : key->word_field;
}

static inline bool
hwc_sort_key_is_string(const HwcSortKey *key)
{
	return hwc_kind_is_string(key->kind);
}

static inline bool
hwc_sort_key_is_one_word(const HwcSortKey *key)
{
	return hwc_kind_is_by_value(key->kind) || key->kind == HWC_KIND_NUMERIC;
}

/* Offsets count bytes.  This is the distance from one word to the next. */
#define HWC_SORT_WORD_STEP 7

/* A buffer of rows has this many bytes after its last, so that strings can be loaded as words. */
#define HWC_SORT_SLACK 8

/*
 * The word at "offset" of each value; NULLs get zero.  Do any values go on after it?
 * "has_slack" says that the values are in such a buffer.
 */
extern bool hwc_sort_key_words(const HwcSortKey *key, HwcColumn column, int n, Size offset,
							   bool has_slack, uint64 *words);

/* The word that places NULLs. */
extern void hwc_sort_key_null_words(const HwcSortKey *key, HwcColumn column, int n, uint64 *words);

/* Words for an opaque key that abbreviates.  Equal words do not mean equal values. */
extern void hwc_sort_key_abbreviate(HwcSortKey *key, HwcColumn column, int n, uint64 *words);

#define HWC_SORT_ALL_EQUAL SIZE_MAX

/*
 * Where n strings first differ from "model", or HWC_SORT_ALL_EQUAL.  They are
 * known to agree before "offset", and the caller needs no answer above "limit".
 */
extern Size hwc_sort_key_mismatch(const HwcSortKey *key, Datum model, const Datum *values, int n,
								  Size offset, Size limit);

/* Do two values have the same bytes?  Those that do not may still be equal. */
extern bool hwc_sort_same_image(HwcStorage type, Datum a, Datum b);

/* Compares two packed rows on keys "first" to "end" - 1, with core's comparators. */
extern int hwc_sort_compare_rows(HwcSortKeys *keys, int first, int end, const char *a,
								 const char *b);

#endif
