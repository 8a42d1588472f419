/*
 * key_filters.h
 *	  The filters that joins have pushed into one stage.
 *
 * They run after the stage's conditions.  If nobody could tell that the conditions were skipped,
 * they may also rule out a batch by its bounds, or run first.
 */
#ifndef HWC_EXPR_KEY_FILTERS_H
#define HWC_EXPR_KEY_FILTERS_H

#include "expr/expr.h"

struct HwcKeyFilter;
typedef struct HwcKeyFilters HwcKeyFilters;

/* They live in the current memory context.  "has_conditions" is said of the stage. */
extern HwcKeyFilters *hwc_key_filters_create(bool has_conditions);

/* "keys" are Vars of the program.  "harmless" says that the stage's conditions are. */
extern void hwc_key_filters_add(HwcKeyFilters *filters, struct HwcKeyFilter *filter,
								const HwcProgram *program, List *keys, bool harmless);

/*
 * The next filter from *position on whose keys can be listed, and which may run before the
 * conditions; or NULL.  Sets *columns to where the batch has those keys.
 */
extern struct HwcKeyFilter *hwc_key_filters_next_listable(const HwcKeyFilters *filters,
														  int *position, const int **columns);

/* Do the bounds of the batch show that none of its rows has a match? */
extern bool hwc_key_filters_exclude(HwcKeyFilters *filters, HwcBatch *batch);

/*
 * Offers the *n flagged rows of a batch with stored columns to a filter that takes them as vectors.
 * If there is one, lists those that pass it, sets *n to their number, and returns true.
 */
extern bool hwc_key_filters_select(HwcKeyFilters *filters, HwcBatch *batch, const bool *flags,
								   int *n, HwcRowNumber *kept);

/*
 * One is called for each batch before its conditions, and the other for the rows that pass those,
 * all at once or in parts.  Both return how many rows are left.  If that is fewer than n, they list
 * them in "kept", which may overlap "rows".
 */
extern int hwc_key_filters_before(HwcKeyFilters *filters, HwcBatch *batch, const HwcRowNumber *rows,
								  int n, HwcRowNumber *kept);
extern int hwc_key_filters_after(HwcKeyFilters *filters, HwcBatch *batch, const HwcRowNumber *rows,
								 int n, HwcRowNumber *kept);

#endif
