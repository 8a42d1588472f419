/*
 * stage.h
 *	  Filters and projects batches, no further ahead than the consumer allows.
 *
 * Every operator evaluates its expressions through a stage.  The consumer says
 * with each request whether it is "eager": whether stock PostgreSQL would go on
 * to read every remaining row.  If so, anything may be evaluated ahead.  If not,
 * only speculation may, and what it cannot do is done one row per request.
 */
#ifndef HWC_EXPR_STAGE_H
#define HWC_EXPR_STAGE_H

#include "expr/condition_order.h"
#include "expr/expr.h"

struct HwcKeyFilter;

/* Expressions that are evaluated on the same rows. */
typedef struct HwcStep
{
	int nexprs;
	HwcExpr **exprs; /* NULL for an output that nobody reads */
	Bitmapset *columns;
	bool can_speculate;
	bool has_effects;
	bool only_columns; /* does it compute nothing? */
	int slice_rows;	   /* how many rows to evaluate at once */
	bool applied;	   /* a condition: have all pending rows passed it? */
} HwcStep;

typedef struct HwcStage
{
	HwcProgram *program;
	int nconditions;
	HwcStep *conditions;
	HwcConditionOrder *order;		/* or NULL to keep core's */
	struct HwcPrefilter *prefilter; /* made for the first source batch that has "peek" */
	HwcStep outputs;

	/* Results are flat and have no selection, unless the owner has asked for these. */
	bool keeps_forms;
	Bitmapset *flat_outputs;
	bool feeds_stage;

	struct HwcKeyFilters *key_filters; /* of joins, on some outputs; or NULL */

	int64 removed; /* by the conditions; the owner collects and clears this */
	bool skipped;  /* has the source batch been ruled out as a whole?  Likewise. */

	/* The source batch, and its rows that are still to be returned */
	HwcBatch *source;
	const HwcRowNumber *pending;
	int npending;
	HwcRowNumber *kept; /* holds the pending rows once some have been dropped */
	bool started;
	bool timed;	   /* for the order of the conditions */
	bool filtered; /* have the pending rows passed all conditions and the key filter? */
	bool stalled;  /* has speculation failed on them? */

	HwcEval eval; /* the latest, while its pass can go on */
	HwcScratch scratch;
	HwcBatch result;
	const HwcRowNumber *result_rows; /* in the source */
} HwcStage;

/* An output may be NULL, which yields a column of NULLs. */
extern void hwc_stage_init(HwcStage *stage, HwcProgram *program, List *conditions, List *outputs);

/* The columns of the source that it may load. */
extern Bitmapset *hwc_stage_columns(const HwcStage *stage);

/* Lets the outputs come in any form, except those at the given positions. */
extern void hwc_stage_keep_forms(HwcStage *stage, Bitmapset *flat_outputs);

/* For results that go to another stage, which takes any form and a selection too. */
extern void hwc_stage_precede_stage(HwcStage *stage);

/* The source must stay valid until hwc_stage_next() has returned NULL. */
extern void hwc_stage_feed(HwcStage *stage, HwcBatch *source);
extern HwcBatch *hwc_stage_next(HwcStage *stage, bool eager);

/*
 * For a stage without outputs: lists all rows of a batch that pass, and returns
 * how many.  If "speculative", returns -1 unless speculation is enough for that.
 */
extern int hwc_stage_select(HwcStage *stage, HwcBatch *source, bool speculative,
							HwcRowNumber *passed);

/* Drops the pending rows, the memory, and the values of parameters. */
extern void hwc_stage_reset(HwcStage *stage);

/* Makes a join's filter apply.  Its keys are among the outputs, and are plain Vars. */
extern void hwc_stage_add_key_filter(HwcStage *stage, struct HwcKeyFilter *filter, List *exprs,
									 bool harmless);

#endif
