/*
 * choice.h
 *	  The state of a search among the plans of one query, which the files that conduct it share.
 *
 * Everything is in the planner's memory context.
 */
#ifndef HWC_PLAN_CHOICE_H
#define HWC_PLAN_CHOICE_H

#include "inspect/refusal.h"
#include "model/scarcity.h"
#include "plan/leaning.h"
#include "plan/shape.h"

/*
 * Further planning may take a share of the query's predicted time.  The first holds for the time
 * that is usual for so many tables, and the second for what the first planning actually took.
 */
#define HWC_PLANNING_SHARE 0.03
#define HWC_MAX_PLANNING_SHARE 0.1

#define HWC_MAX_PLANNINGS 12

#define HWC_WITH_JOINS "with joins for subqueries"

typedef struct HwcCandidate
{
	PlannedStmt *statement;
	const HwcScarcity *scarcity;
	bool has_raised_estimates; /* does it expect more rows of a join than core does? */
	bool has_first_nodes; /* is it the first plan without its workers?  That needs no margin. */
	double price;		  /* once it has filled the cache, if it is going to */

	/* Of its next run */
	double next_price;
	double pages;
} HwcCandidate;

typedef struct HwcChoice
{
	const HwcPlanning *planning;
	HwcQuerySurvey survey;
	const Query *query; /* as the best plan has it */
	Bitmapset *scanned; /* the tables that the first plan reads */
	PlannedStmt *stock; /* the first plan with core's nodes */
	double stock_ns;
	double planning_ns; /* what one planning should take */

	HwcCacheView cache;
	double largest_table; /* in pages, of those that the cache may take; 0 if it plays no part */
	double last_run_ns;	  /* 0 if the query is not known to have run */

	HwcCandidate first;
	HwcCandidate best;
	double first_in_doubt; /* 0 until it is needed */
	double scarce_limit;   /* what another plan may take if rows are scarce */
	double scarce_stock_ns;
	int budget;		 /* further plannings */
	int safe_budget; /* those that are repaid even if rows are scarce */
	HwcPrices prices;
} HwcChoice;

/* candidate.c.  Replaces the nodes of one of core's plans, and prices it. */
extern HwcCandidate hwc_make_candidate(const HwcChoice *choice, PlannedStmt *statement);

/* Sets the limits that keep the statement from losing to stock if rows turn out to be scarce. */
extern void hwc_limit_risk(HwcChoice *choice);

extern bool hwc_copes_with_few_rows(const HwcChoice *choice, HwcCandidate candidate);

/* Makes the candidate the best if it is, by a safe margin.  Returns whether it did. */
extern bool hwc_consider(HwcChoice *choice, HwcCandidate candidate, const char *name);

/* Plans and considers the query.  The result's statement is NULL if it could not be considered. */
extern HwcCandidate hwc_try_leaning(HwcChoice *choice, const Query *query, HwcLeaning leaning,
									const char *name);

/* The view for the run that comes first. */
extern HwcCacheView hwc_next_run(HwcCacheView cache);

/* Does its next run take much longer than the later ones? */
extern bool hwc_fills_cache(HwcCandidate candidate);

/* Does it return its first row as soon as the first plan, or gain enough to make up for that? */
extern bool hwc_may_start_late(HwcCandidate candidate, HwcCandidate first);

/* Might a LIMIT, or else the reader if it "may_stop", end a scan early? */
extern bool hwc_may_stop_a_scan(Plan *plan, bool may_stop);

extern bool hwc_may_drop_workers(const PlannedStmt *statement);

/* for_cache.c.  Decides whether plans count on the cache as it is, or as they would fill it. */
extern void hwc_view_cache(HwcChoice *choice);

extern void hwc_try_cache(HwcChoice *choice, bool stock_is_movable);

/* Sees to it that the best plan fills what it counts on, and is made again when that changes. */
extern void hwc_commit_to_cache(const HwcChoice *choice);

#endif
